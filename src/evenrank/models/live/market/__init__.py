"""A live catalogue: what is on offer, what each provider is due, and each item's stock.

`catalogue` holds it all, with `offer`, `dues` and `capacities` as its parts. `updates` changes it,
and `shortfall` reads it. `expiry` forgets what has left or faded, and `compaction` frees its codes.
"""
