"""The most relevant lists that meet an outcome target."""

from evenrank.models.reranker.estimator import Reranker

__all__ = ["Reranker"]
