"""Users' tables as arrays of dense codes: roles, ids, groups, candidates and interactions.

The layers above work on codes alone. `readers/` opens files, and `parsing/` interprets cells.
"""
