"""Compares a ranker or a regressor with its unconstrained model: held out, or as it was trained."""

from evenrank.evaluation.ranker.result import RankerEvaluation
from evenrank.evaluation.ranker.run import RankerEvaluationKeywords, evaluate_ranker

__all__ = ["RankerEvaluation", "RankerEvaluationKeywords", "evaluate_ranker"]
