"""Rankers and regressors trained under pairwise fairness constraints."""

from evenrank.models.ranker.estimators import FairRanker, FairRegressor

__all__ = ["FairRanker", "FairRegressor"]
