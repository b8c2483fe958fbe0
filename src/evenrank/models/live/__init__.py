"""Live re-ranking: holding a target on a stream of lists by feedback control.

Each list is chosen by score plus offsets, and the offsets (Lagrange multipliers) follow from the
running totals of the lists before it. The control law is in `kernels.live`, and docs/live.md has
its formulas. This package keeps the state around it:

- `estimator` and `recommender` are the public classes, and `starting` builds their state.
- `state` is the core: it holds the lock and answers a list. `running` calls the kernel.
- `settings`, `names`, `totals` and `roster` are parts of that state, and `snapshot` copies it.
- `lists/` reads tables and requests, and `judging/` turns the totals into checks.
- `market/` has the catalogue, with its dues and its stock.
- `replicas/` exchanges totals with a store.
"""

from evenrank.models.live.estimator import LiveReranker

__all__ = ["LiveReranker"]
