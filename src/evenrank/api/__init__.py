"""The public functions: `audit`, `monitor` and `evaluate`. Their results can display themselves."""
