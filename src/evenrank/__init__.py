"""Fair recommendation and ranking."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenrank.api.auditing import audit
    from evenrank.api.evaluating import evaluate
    from evenrank.api.monitoring import monitor
    from evenrank.fairness.target import Target
    from evenrank.models.loading import load
    from evenrank.models.ranker import FairRanker, FairRegressor
    from evenrank.models.ranker.objective import FairObjective
    from evenrank.models.reranker import Reranker
    from evenrank.models.slim import BalancedSLIM

__version__ = "0.1.0"
__all__ = [
    "BalancedSLIM",
    "FairObjective",
    "FairRanker",
    "FairRegressor",
    "Reranker",
    "Target",
    "audit",
    "evaluate",
    "load",
    "monitor",
]

# Imported on first use: scikit-learn and Numba take seconds, which `--help` must not pay.
_HOMES = {
    "BalancedSLIM": "models.slim",
    "FairObjective": "models.ranker.objective",
    "FairRanker": "models.ranker",
    "FairRegressor": "models.ranker",
    "Reranker": "models.reranker",
    "Target": "fairness.target",
    "audit": "api.auditing",
    "evaluate": "api.evaluating",
    "load": "models.loading",
    "monitor": "api.monitoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenrank' has no attribute {name!r}")
    return getattr(import_module(f"evenrank.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
