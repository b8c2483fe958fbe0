"""The layout of a fitted model's `results_`: plain dicts, one for each sample that was measured.

They go unchanged into JSON output and model files, so an undefined figure is None and never NaN.
"""

from collections.abc import Collection
from typing import NotRequired, TypedDict

# The names of the samples.
TRAIN = "train"
OUT_OF_FOLD = "out_of_fold"  # training rows, each scored by trees that did not fit it
VALIDATION = "validation"
HELD_OUT = "held_out"  # the half of the data on which a certificate was tested


class RateResult(TypedDict):
    """One pairwise error rate of a constraint: of `group` as the better row, against `versus`."""

    constraint: str
    group: str | None
    versus: str | None
    pairs: int
    value: float | None
    column: NotRequired[str]  # present if the groups are those of one of several crossed columns


class GroupImpact(TypedDict):
    """A group's rate of reaching the top k, and its ratio to the highest group's rate."""

    group: str
    rows: int
    rate: float | None
    ratio: float | None


class ImpactResult(TypedDict):
    """The impact ratios in the top `k`, and the bound that is `required` of them."""

    k: int
    ratio: float | None  # the lowest of any group
    ratio_in_whole_lists: float | None  # the same over the lists that are surely not truncated
    stretched: NotRequired[bool]  # present if lists were split into parts that cannot share k
    cut_length: NotRequired[int]  # present if most lists are ranked and end at this length
    groups: list[GroupImpact]
    required: float | None


class UnknownResult(TypedDict):
    """The rows with no group, and under `min_impact` how many of them reach the top k."""

    rows: int
    other_rows: int
    chosen: NotRequired[float]
    others_chosen: NotRequired[float]
    differ: NotRequired[bool]  # whether the two are selected at plainly different rates
    pairs_differ: NotRequired[bool]  # whether their labels or their pairs' errors plainly differ


class SampleResult(TypedDict):
    """The figures of one model on one sample."""

    pairs: int
    error: float  # the share of pairs in the wrong order
    gaps: dict[str, float | None]  # by constraint
    rates: list[RateResult]
    impact: NotRequired[ImpactResult]  # under `min_impact`
    propensities: NotRequired[str]  # for clicks: where the propensities came from
    unseen: NotRequired[str | None]  # for clicks: why rows that were never shown prevent a pass
    click_errors: NotRequired[dict[str, float]]  # for judged clicks: each gap's standard error
    unknown: NotRequired[UnknownResult]  # for the judged sample, if it has such rows
    raw_clicks: NotRequired[str]  # the labels' column, if they are clicks that nothing corrects
    lists: NotRequired[int]  # for the out-of-fold sample: its number of lists
    tied: NotRequired[float]  # the share of pairs with equal scores
    mse: NotRequired[float | None]  # for a regressor
    # An evaluation adds these.
    mse_by_group: NotRequired[dict[str, float | None]]
    ndcg: NotRequired[float]
    dcg: NotRequired[float]


def judged_set(samples: Collection[str]) -> str:
    """The name of the sample that the verdict is about: the one furthest from the training."""
    return next((name for name in (HELD_OUT, VALIDATION, OUT_OF_FOLD) if name in samples), TRAIN)


def steering_set(samples: Collection[str]) -> str:
    """The word, for a message, for the data that steered a fit."""
    if VALIDATION in samples:
        return "validation"
    return "out-of-fold" if OUT_OF_FOLD in samples else "training"
