"""The bounds of a sweep's targets: which is stricter, and which one the trade-off shows."""

import math
from collections.abc import Sequence

import numpy as np

from evenrank.data.groups import name_key
from evenrank.evaluation.frontier import Axis
from evenrank.evaluation.recommender.systems import System
from evenrank.fairness.target import Target

# Each threshold's metric and axis, in the order in which they are preferred. Equity has its own.
_AXES = {
    "equity": None,
    "min_exposure": ("exposure_ratio", Axis("Lowest exposure ratio", True)),
    "min_impact": ("impact_ratio", Axis("Lowest impact ratio", True)),
    "provider_floor": ("provider_floor", Axis("Fair share of the worst-served provider", True)),
    "min_share": None,
    "max_share": None,
    "capacity": ("capacity_used", Axis("Most lists that hold one item", False)),
    "max_per_provider": ("rows_per_provider", Axis("Most of a list from one provider", False)),
}


def strictness(target: Target) -> tuple[float, ...]:
    """Larger for the stricter of two targets that bound the same metrics."""
    ceilings = (target.capacity, target.max_per_provider)
    lows = sum(own.low for own in target.bounds)
    return lows, *(-own for own in ceilings if isinstance(own, int))


def bounded_axis(
    targets: Sequence[Target], systems: Sequence[System]
) -> tuple[Axis, list[float]] | None:
    """The figure that the sweep varies, or else one that it bounds, in the fitted lists."""
    stated = [name for name in _AXES if targets and getattr(targets[0], name) is not None]
    swept = [n for n in stated if any(getattr(own, n) != getattr(targets[0], n) for own in targets)]
    name, group = next(iter(swept or stated), "equity"), None
    if name == "equity":
        return None
    target = targets[0]
    if (found := _AXES[name]) is None:
        group = next(iter(getattr(target, name)))
        label = f"Share of the {target.share_of} for {group}"
        found = next(iter(target.shares.values())).metric, Axis(label, name == "min_share")
    metric, axis = found
    if name == "capacity" and isinstance(target.capacity, str):
        axis = Axis("Most of an item’s capacity used", False)
    if metric in target.market_metrics:
        axis = Axis(f"{axis.name}, as fitted", axis.higher_is_better)
    return axis, [_figure(own, systems, metric, group) for own in systems]


def _figure(system: System, systems: Sequence[System], metric: str, group: str | None) -> float:
    """What a target reached, or what it found in the model that it started from."""
    fixes = system.fixes or next((own.fixes for own in systems if own.model is system), [])
    figures = []
    for fix in fixes:
        capacity = fix.offsets.target.capacity
        unit = capacity if metric == "capacity_used" and isinstance(capacity, int) else 1
        figures += [
            unit * (own.value if system.fixes else own.before)
            for own in fix.outcomes
            if (own.metric, own.segment) == (metric, None)
            and (group is None or name_key(own.group) == name_key(group))
        ]
    return float(np.mean(figures)) if figures else math.nan
