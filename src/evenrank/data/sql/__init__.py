"""`where` and `derive`: SQL expressions over the user's columns.

`syntax.py` gives an expression's tree, by way of sqlglot (`parser.py`, `translation.py`).
`evaluation.py` has Polars compute it, with `functions.py`, `operands.py` and the conversions of
`cells.py` and `clocks.py`; `doubts.py` and `blanks.py` refuse what is likely a slip. `tables.py`
applies a job's expressions to its tables, and `hints.py` writes some for messages.

Polars' own SQL is not used, as it accepts subqueries, which can read files, and gives no tree by
which to convert a column of text for what it is compared with.
"""
