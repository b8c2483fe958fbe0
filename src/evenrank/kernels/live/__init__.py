"""Lists that are answered one at a time, from running totals."""
