"""Keeping a live state in step with a store, and so with other replicas.

`sharing` sends and receives the totals, which add up, and `facts` has what does not. `journal`
tells it what has changed, and `gate` is where a store has a say in what is shown.
"""
