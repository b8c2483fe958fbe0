"""The most relevant lists that meet an outcome target."""

from evenrank.models.reranker.estimator import Reranker
from evenrank.models.reranker.fix import Fix, fix_lists
from evenrank.models.reranker.lists import Lists
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.rates import Outcome
from evenrank.models.reranker.target import Target

__all__ = ["Fix", "Lists", "Offsets", "Outcome", "Reranker", "Target", "fix_lists"]
