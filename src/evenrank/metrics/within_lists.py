"""The one test for a gap within lists that a ratio over all the lists hides (Simpson's paradox).

A group that loses in every list can look even if it mostly applies where many are selected. So
each list is taken for a stratum, and every two groups are compared by Mantel and Haenszel's ratio.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import middle_scores
from evenrank.metrics.row_outcomes import RowOutcomes
from evenrank.metrics.strata import Strata
from evenrank.reasons import Reason

# The ratios of a rate per candidate, which can be compared within lists.
POOLED_RATIOS = (
    "impact_ratio",
    "adjusted_impact_ratio",
    "qualified_impact_ratio",
    "scoring_impact_ratio",
    "exposure_ratio",
)
_ALPHA = 0.05
# Two ratios have to differ by this factor to tell different stories.
LEAST_FACTOR = 1.1
# Lists lean both ways if their ratios spread this many times wider than by chance, at this z.
_UNEVEN_SPREAD, _UNEVEN_Z = 1.5, 3.5


class Gap(NamedTuple):
    """The code of the group that trails, and why its ratio cannot pass."""

    group: int
    doubt: Reason


def has_strata(lists: Candidates) -> bool:
    """Whether groups can be compared list by list.

    They cannot if the rows are one list, if each row is a list, or if all the lists draw on one
    catalogue, as a recommender's do. Any openings stand in for the lists.
    """
    if lists.openings is not None:
        return len(lists) > 0
    return 1 < lists.n_queries < len(lists) and lists.eligible is None


def strata_of_lists(m: Measurement, metric: str) -> Iterator[Strata]:
    """For each attribute, what its groups get in each list, for one of `POOLED_RATIOS`."""
    lists = m.lists
    if not has_strata(lists) or (
        metric == "scoring_impact_ratio" and m.shared(middle_scores) is None
    ):
        return
    outcomes, strata = RowOutcomes.of(m, metric), lists.queries
    if lists.openings is not None:
        strata = lists.openings
    people = m.people if outcomes.people is None else outcomes.people
    if metric == "adjusted_impact_ratio" and lists.segments is not None:
        cells = strata.astype(np.int64) << 32 | lists.segments.codes + 1
        strata = np.unique(cells, return_inverse=True)[1]
    for groups in m.groups:
        yield Strata(outcomes.amounts, people, groups, strata, 0)


@np.errstate(divide="ignore", invalid="ignore")
def hidden_gap(
    strata: Strata,
    compared: np.ndarray,
    least: float,
    *,
    claimed: np.ndarray | None = None,
    reference: int | None = None,
    is_counted: bool = False,
) -> Gap | None:
    """The widest gap within lists that is under `least`, and beyond chance from the pooled one.

    Args:
        strata: What the groups get in each list.
        compared: bool[groups], those that take part.
        least: The bound on the ratio.
        claimed: float[groups], the rates whose ratios are judged. By default, the pooled rates.
        reference: The group that every comparison has to include, if the user named one.
        is_counted: Whether the pooled ratio is judged with no interval. A fit puts that on its
            bound, where any difference would cross it, so the two must also be a tenth apart.
    """
    rates = strata.pooled_rates() if claimed is None else claimed
    codes = np.flatnonzero(compared).tolist()
    tests, found = len(codes) * (len(codes) - 1) // 2, []
    for base, within in zip(codes, strata.ratios_to(codes), strict=True):
        pooled = rates / rates[base]
        is_hidden = are_hidden(
            np.where(compared, within, np.nan),
            pooled,
            partial(_ratio_against, strata, base),
            least,
            tests,
            is_counted=is_counted,
        )
        found += [
            (float(within[group]), group, base)
            for group in np.flatnonzero(is_hidden).tolist()
            # A named reference that trails in the pooled rates too has nothing hidden.
            if reference in (None, base) or (reference == group and pooled[group] >= least)
        ]
    if not found:
        return None
    ratio, group, base = min(found)
    names = _named(strata.groups)
    return Gap(group, reasons.gap_within_lists(names[group], names[base], ratio))


def are_hidden(
    within: np.ndarray,
    pooled: np.ndarray,
    estimate_of: Callable[[np.ndarray], Estimate],
    least: float,
    tests: int,
    *,
    is_counted: bool,
) -> np.ndarray:
    """Marks the ratios `within` lists that are under `least`, and beyond chance from the `pooled`.

    `estimate_of` takes a mask, and gives the ratios with intervals, at least where it is set.
    `tests` comparisons share the level. `is_counted` is as for `hidden_gap`.
    """
    is_hidden = are_suspect(within, pooled, least, is_counted=is_counted)
    if is_hidden.any():
        is_hidden &= estimate_of(is_hidden).bounds(_ALPHA / max(tests, 1))[1] < pooled
    return is_hidden


def are_suspect(
    within: np.ndarray, pooled: np.ndarray, least: float, *, is_counted: bool
) -> np.ndarray:
    """Marks the ratios that `are_hidden` unless chance explains them."""
    return (within < least) & (within * (LEAST_FACTOR if is_counted else 1) < pooled)


def _ratio_against(strata: Strata, base: int, among: np.ndarray) -> Estimate:
    return strata.against(base, among).ratio()


def opposed_gap(strata: Strata, compared: np.ndarray, least: float) -> Gap | None:
    """Gaps that cancel: some lists favour a group and others the reference of the `strata`.

    They count if the spread is beyond chance, and a list one standard deviation out would miss
    `least`.
    """
    spread, z, deviation = strata.unevenness()
    is_wide = (spread > _UNEVEN_SPREAD) & (z > _UNEVEN_Z) & (np.exp(-deviation) < least) & compared
    is_wide[strata.reference] = False
    if not is_wide.any():
        return None
    group = int(np.where(is_wide, deviation, 0).argmax())
    names = _named(strata.groups)
    return Gap(group, reasons.opposed_gaps(names[group], names[strata.reference]))


def _named(groups: Groups) -> list[reasons.Group]:
    return [(name, groups.attribute) for name in groups.names]
