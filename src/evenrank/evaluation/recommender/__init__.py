"""Offline evaluation of a recommender beside its baselines, on held-out interactions.

`run` is the entry point, and `training` that of `train recommender`, which audits too.
`reading` reads the tables, `systems` trains each system on each fold, `audits` measures their
lists, `tradeoff` plots accuracy against fairness, and `results` holds it all.
"""
