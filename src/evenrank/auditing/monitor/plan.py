"""Sorts a target's constraints by the test that watches them, and refuses those that none can."""

from dataclasses import dataclass

from evenrank.errors import InputError, listing, option
from evenrank.fairness.constraints import (
    AccuracyRatio,
    Capacity,
    GroupShares,
    Job,
    PairwiseGaps,
    ProviderCap,
    ProviderFloor,
)
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS

# The first needs a ranker's column, and the second is no quotient of sums over lists. Each
# segment's own impact ratio is watched in its place.
_NO_RATES = ("continuous_gap", "adjusted_impact_ratio")


@dataclass(frozen=True)
class Plan:
    """What a monitor watches.

    Attributes:
        target: The bounds and the policy.
        rate_metrics: The ratios, gaps and shares, which are tested window by window.
        floor: The providers' floor, which is tested on running totals.
        capacity: The items' capacity, which is counted exactly.
        cap: The cap on one provider's rows in a list, likewise.
    """

    target: Target
    rate_metrics: tuple[str, ...]
    floor: ProviderFloor | None
    capacity: Capacity | None
    cap: ProviderCap | None

    @classmethod
    def of(cls, target: Target) -> "Plan":
        """The plan for a target, or an InputError if some part of it cannot be watched."""
        target = target.for_job(Job.MONITOR)
        floor, capacity = target.find(ProviderFloor), target.find(Capacity)
        cap = target.find(ProviderCap)
        on_rates = [found for found in target.constraints if found not in (floor, capacity, cap)]
        for constraint in on_rates:
            compares = constraint.is_ratio or isinstance(constraint, AccuracyRatio | PairwiseGaps)
            if not (compares or isinstance(constraint, GroupShares)):
                raise InputError(
                    f"{Job.MONITOR} cannot hold {option(constraint.thresholds[0])}: it has no "
                    "sequential test of that; audit the log instead"
                )
        offered = [
            name
            for constraints in (
                [found for found in on_rates if not found.is_market],
                [found for found in on_rates if found.is_market],
            )
            for name in METRICS
            if name not in _NO_RATES and any(found.applies_to(name) for found in constraints)
        ]
        named = target.named_metrics
        if refused := [name for name in named if name in _NO_RATES]:
            raise InputError(f"a monitor cannot watch {refused[0]}; choose from {listing(offered)}")
        metrics = [
            name
            for name in offered
            if name in named or (_takes_every_metric(target) and _is_usual(target, name))
        ]
        return cls(target, tuple(metrics), floor, capacity, cap)

    @property
    def takes_every_metric(self) -> bool:
        """Whether it watches all that the log allows, and not only what the user named."""
        return _takes_every_metric(self.target)

    @property
    def named_rate_metrics(self) -> list[str]:
        """Those of `rate_metrics` that are a blind spot if the log does not allow them."""
        return [name for name in self.rate_metrics if name in self.target.named_metrics]

    @property
    def counts_slots(self) -> bool:
        """Whether it watches a floor, a capacity or a cap."""
        return bool(self.floor or self.capacity or self.cap)


def _takes_every_metric(target: Target) -> bool:
    return target.every_metric and target.policy.checks is None


def _is_usual(target: Target, metric: str) -> bool:
    """Whether an audit measures it unasked, and the target does not limit itself to others."""
    return not METRICS[metric].on_request and target.asks_for(metric, category=None)
