"""The balanced-neighbourhood recommender."""

from evenrank.models.slim.model import BalancedSLIM

__all__ = ["BalancedSLIM"]
