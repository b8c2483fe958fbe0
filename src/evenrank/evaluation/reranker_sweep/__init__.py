"""A re-ranker's evaluation: one fit for each target of a sweep, all on the same table.

`run` is the entry point, and `results` holds what it finds.
"""
