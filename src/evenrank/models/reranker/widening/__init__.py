"""Pool widening: more candidates for whoever a target leaves outside its limits.

A list's top-scoring items seldom include a small provider's or a rare category's, and then no
re-ranking of them can meet the target. Like column generation in linear programming, widening adds
only the (list, item) pairs that are likely to help, and the solver is run again.

`search.py` has that loop, and the `PairSource` that it asks for pairs: the recommender's is in
`models/slim/pair_source.py`, and that of a user's own model in `models/reranker/score_more/`.
`shortage.py` tells who lacks what, as the records of `needs.py`.
"""
