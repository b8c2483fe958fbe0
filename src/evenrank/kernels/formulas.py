"""Formulas that the live kernels share with the code for whole tables.

Python calls them as they are, with numbers or arrays. A kernel compiles them into itself.
"""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

Amount = TypeVar("Amount", float, np.ndarray)
# In standard errors.
_BY_CHANCE = 2
# Keeps 0 / 0 at 0, for a group with no rows.
_TINY = 1e-300


@register_jitable
def stratum_terms(
    hits: Amount, trials: Amount, other_hits: Amount, other_trials: Amount
) -> tuple[Amount, Amount, Amount, Amount]:
    """What one side of a 2×2 table adds to each of `metrics.strata.StratumSums`."""
    size = trials + other_trials
    weight = trials * other_trials / size
    spread = hits * trials * (other_trials - other_hits) / (size * size)
    return hits * other_trials / size, spread, weight, weight * weight / trials


@register_jitable
def beyond_chance(hits: Amount, trials: Amount, all_hits: float, all_trials: float) -> Amount:
    """A group's rate, less any distance from the rate of all groups that chance could have made.

    This is the non-negative garrote: a small distance vanishes, and a large one barely shrinks.
    """
    pooled = all_hits / all_trials
    excess = hits - pooled * trials
    noise = _BY_CHANCE**2 * pooled * (1 - pooled) * trials * (1 - trials / all_trials)
    kept = 1 - noise / np.maximum(excess * excess, noise + _TINY)
    return pooled + kept * excess / (trials + _TINY)


@register_jitable
def ratio_among_known(ratio: float, plain: float, odds: float) -> float:
    """The ratio that the known rows need, for the true groups to have `ratio`.

    The rows of unknown group keep the ratio `plain`. The leading group gets `odds` times as much
    through them as through its known rows. The true ratio is (known + odds × plain) / (1 + odds).
    """
    return ratio + odds * (ratio - plain)


@register_jitable
def changes_at(k: int, max_changed: int, target_k: int) -> int:
    """The limit on changes in a top `k`: the same part of it as in the target's, rounded up."""
    most = min(-(-max_changed * k // target_k), k)
    # Half of an odd k is rounded up once, not twice.
    return (
        min(most, (k + 1) // 2) if max_changed <= min((target_k + 1) // 2, target_k - 1) else most
    )
