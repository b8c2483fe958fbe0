"""Where a live server keeps its running totals: an SQLite file, or Redis for several replicas."""
