"""`BalancedSLIM`: a sparse linear recommender with balanced neighbourhoods and outcome targets.

Training goes from `settings` to `fitted`, which calls the solver in `models.neighbors`. `top_k`
turns the weights into lists, for `single` (one user) and `batches` (many). `fit_target` makes all
users' lists meet a target, and its result is a `correction`. `model` is the public class.
"""

from evenrank.models.slim.model import BalancedSLIM

__all__ = ["BalancedSLIM"]
