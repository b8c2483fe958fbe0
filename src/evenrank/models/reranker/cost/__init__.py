"""What a fix costs, and who pays.

`of_lists.py` measures each list against `plain_top.py`, which discounts `pins.py`. `ledger.py` adds
them up, by user group and by activity, to the `Cost` of `figures.py`. `accounting.py` gives a
re-ranking its ledger, and solves a target's parts.
"""
