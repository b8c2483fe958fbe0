"""One reader for each file format. `tables.read_table` detects the format and calls one."""
