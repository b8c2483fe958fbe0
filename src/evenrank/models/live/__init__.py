"""A target held on live traffic, by feedback from running totals."""

from evenrank.models.live.estimator import LiveReranker

__all__ = ["LiveReranker"]
