"""`where` and `derive`: SQL expressions over the user's columns.

`syntax.py` parses an expression, `evaluation.py` has Polars compute it, with the conversions of
`cells.py`, and `tables.py` applies a job's expressions to its tables. `hints.py` writes
expressions for messages.
"""
