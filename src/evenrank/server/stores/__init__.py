"""Where a live server's totals are kept: in a file, or in Redis for several replicas."""
