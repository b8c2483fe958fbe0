"""Widening a batch's pools with the user's own model, which can only score the pairs it is given.

`fit.py` starts it. `source.py` is the `PairSource`: `chooser.py` picks the pairs, by the
`guesses.py` of their scores, and `user_model.py` scores them. `new_pairs.py` says which pairs may
be added to a table's lists, and `added_rows.py` gives them the table's columns.
"""
