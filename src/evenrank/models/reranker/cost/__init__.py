"""What a fix costs, and who pays.

`of_lists.py` measures each list, and `totals.py` has `Cost`, which adds lists up.
"""
