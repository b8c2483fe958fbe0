"""Whether a server is live, and where it keeps its totals, when the flags do not say.

A capacity and a floor bound totals over all requests, which no fitted offset can hold and which a
restart must not forget. So such a target is served live and with a state, unless it is told not to.
"""

from evenrank.fairness.constraints import Capacity, ProviderFloor
from evenrank.fairness.target import Target
from evenrank.models.base import FittedState, Model
from evenrank.models.reranker import Reranker
from evenrank.models.slim import BalancedSLIM

LIVE_KIND = "live reranker"
STATE_SUFFIX = ".state"


def bounds_totals(target: Target | None) -> bool:
    """Whether a target has a capacity or a provider's floor."""
    return target is not None and bool(target.find(Capacity) or target.find(ProviderFloor))


def is_live_by_default(model: Model[FittedState]) -> bool:
    """Whether a model is steered by running totals even without --live."""
    if isinstance(model, Reranker | BalancedSLIM):
        return bounds_totals(model.target_)
    return model.kind == LIVE_KIND
