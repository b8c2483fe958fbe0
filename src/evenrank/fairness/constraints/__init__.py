"""The kinds of constraint that a target can hold, one frozen class for each."""

from evenrank.fairness.constraints.accuracy import AccuracyRatio, PairwiseGaps
from evenrank.fairness.constraints.base import Constraint, Job, TalliedConstraint
from evenrank.fairness.constraints.capacity import Capacity
from evenrank.fairness.constraints.equity import Equity
from evenrank.fairness.constraints.providers import ProviderCap, ProviderFloor
from evenrank.fairness.constraints.ratios import ExposureRatio, ImpactRatio, RatioConstraint
from evenrank.fairness.constraints.shares import GroupShares

__all__ = [
    "KINDS",
    "AccuracyRatio",
    "Capacity",
    "Constraint",
    "Equity",
    "ExposureRatio",
    "GroupShares",
    "ImpactRatio",
    "Job",
    "PairwiseGaps",
    "ProviderCap",
    "ProviderFloor",
    "RatioConstraint",
    "TalliedConstraint",
]

# In the order in which a target holds, checks and describes them.
KINDS: tuple[type[Constraint], ...] = (
    ImpactRatio,
    ExposureRatio,
    AccuracyRatio,
    Equity,
    PairwiseGaps,
    GroupShares,
    ProviderFloor,
    Capacity,
    ProviderCap,
)
