"""The re-ranker, which chooses each list's top k so that a target holds over all the lists.

The way through it: `estimator.py` is the public class, and `fitted.py` prepares a table's lists.
`reranking.py` runs a fit: `tallies.py` says what each row counts toward, `solvers/` finds the
Lagrange multipliers and the rows, `offsets.py` keeps the multipliers for new lists, and `result.py`
holds what was reached.
"""

from evenrank.models.reranker.estimator import Reranker

__all__ = ["Reranker"]
