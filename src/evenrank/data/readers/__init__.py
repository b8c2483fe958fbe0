"""The file formats, behind `tables.read_table`."""
