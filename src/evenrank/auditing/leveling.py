"""Detects leveling down: a gap that narrowed only because the best-off group got worse."""

import numpy as np

from evenrank.metrics.record import METRICS, MetricResult
from evenrank.reasons import group_name

# The worst-off group must gain at least this share of the best-off group's loss to count as helped.
_TOKEN_GAIN = 0.1


def leveled_down(
    after: MetricResult, before: MetricResult, k: int | None, confidence: float
) -> str | None:
    """A sentence if a ratio or gap was leveled down from a baseline's, and else None.

    That is so if the spread of the groups' rates is narrower, the best-off group's loss is beyond
    chance, and the worst-off group's gain is neither beyond chance nor more than a token.
    """
    if after.rates is None or before.rates is None:
        return None
    sign = 1 if METRICS[after.rates.metric].best == "high" else -1  # Makes higher better.
    old, new = (sign * side.estimate.value for side in (before.rates, after.rates))
    cells = np.flatnonzero(np.isfinite(old) & np.isfinite(new))
    if len(cells) < 2 or np.ptp(new[cells]) >= np.ptp(old[cells]):
        return None
    best, worst = cells[old[cells].argmax()], cells[old[cells].argmin()]
    gains = after.rates.change_from(before.rates).estimate.scaled(sign)
    (_, least_gain_of_worst), (most_gain_of_best, _) = gains.take([best, worst]).interval(
        confidence
    )
    helped = least_gain_of_worst > 0 or gains.value[worst] > -_TOKEN_GAIN * gains.value[best]
    if most_gain_of_best >= 0 or helped:
        return None

    keys = after.rates.keys

    def move(cell: int) -> str:
        names = (group_name(name, after.attribute) for name in keys[cell] if name is not None)
        who = " against ".join(names)
        return f"{who} went from {sign * old[cell]:.3f} to {sign * new[cell]:.3f}"

    rate = METRICS[after.rates.metric].titled(k, mid_sentence=True)
    return (
        f"{METRICS[after.metric].titled(k)} by {after.attribute}: the gap narrowed only because "
        f"the best-off group got worse. In {rate}, {move(best)}, and {move(worst)}."
    )
