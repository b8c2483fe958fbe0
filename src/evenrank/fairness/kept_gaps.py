"""Withholds the pass of measured lists that were re-ranked by group, and their blanks left out.

The estimate is the re-ranker's own, `UnknownRows.kept_gap`. The re-ranker knows that the unknown
got no offset, but an audit needs evidence: a new model that is blind to groups also departs from
the original order, and it closes the gap for the unknown too. Either of two signs will do:

- Within each group, and among the unknown, every list keeps its original order. That shows offsets
  or quotas in even a few lists.
- The unknown rose, or fell, plainly less than the known. Blanks at random move as the known do
  under any system that is blind. That takes more lists, but holds beside noise or other targets.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import Groups
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check, withhold_passes
from evenrank.fairness.unknown_checks import is_of_top, original_orders
from evenrank.fairness.unknown_groups import UnknownRows
from evenrank.kernels.sorting import sort_order
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS
from evenrank.metrics.row_outcomes import RowOutcomes
from evenrank.metrics.standing import set_aside
from evenrank.reasons import Reason


class _Original(NamedTuple):
    """[rows] thrice: the sort key of an original order, its top k and its exposure."""

    order: np.ndarray
    selected: np.ndarray
    exposure: np.ndarray


def with_kept_gaps(m: Measurement, checks: list[Check]) -> list[Check]:
    """The checks, with a doubt on each ratio's pass that a gap kept by the unknown would undo."""
    with_unknown = {groups.attribute: groups for groups in m.groups if groups.is_blank.any()}

    @cache
    def doubt(bound: Bound | None, attribute: str | None) -> Reason | None:
        groups = with_unknown.get(attribute or "")
        if not (groups and bound) or (before := original_amounts(m, bound.metric)) is None:
            return None
        compared = [(attribute, name) not in m.shared(set_aside) for name in groups.names]
        outcomes, in_order = RowOutcomes.of(m, bound.metric), partial(m.shared, keeps_order)
        tests = m.segment.among if m.segment else 1
        return kept_gap(bound, groups, compared, outcomes, before, in_order, tests)

    return withhold_passes(checks, lambda check: doubt(check.bound, check.attribute))


def kept_gap(
    bound: Bound,
    groups: Groups,
    compared: Sequence[bool],
    outcomes: RowOutcomes,
    before: np.ndarray,
    in_order: Callable[[], bool],
    tests: int,
    errors: float = 0.0,
) -> Reason | None:
    """`UnknownRows.kept_gap`, if these rows show that the unknown were not re-ranked.

    Args:
        bound: The ratio's bound.
        groups: The rows' groups.
        compared: [group], whether it takes part in the ratio.
        outcomes: What the rows got.
        before: Their `original_amounts`.
        in_order: Gives `keeps_order`.
        tests: As for `Selection.differs`.
        errors: As for `UnknownRows.kept_gap`.
    """
    count = partial(UnknownRows.count, groups.is_blank, people=outcomes.people, tests=tests)
    tallies, sizes = outcomes.tallies(groups)
    plain = np.array(outcomes._replace(selected=before, exposure=None).tallies(groups))
    unknown = count(outcomes.selected, exposure=outcomes.exposure)
    doubt = unknown.kept_gap(bound, tallies, plain, sizes * compared, errors)
    if doubt is None or in_order():
        return doubt
    change = outcomes.amounts - before
    moves = (count(np.maximum(way, 0), items=outcomes.items) for way in (change, -change))
    return doubt if any(each.differ and not each.selection.unknown_lead for each in moves) else None


def original_amounts(m: Measurement, metric: str) -> np.ndarray | None:
    """float[rows], what a ratio adds up, in the original order. None if no gap can be kept."""
    # A recommender gives the unknown an offset of their own.
    if not (METRICS[metric].needs_pool and is_of_top(metric)) or m.lists.eligible is not None:
        return None
    if (original := m.whole.shared(_original)) is None:
        return None
    amounts = original.exposure if metric == "exposure_ratio" else original.selected
    return amounts[_rows_in_whole(m)]


def keeps_order(m: Measurement) -> bool:
    """Whether no row passed one of its own list and group that was originally ahead of it."""
    if (original := m.whole.shared(_original)) is None:
        return True
    lists, codes = m.lists, m.lists.groups_or_unknown.codes
    rows = sort_order([lists.queries, codes, original.order[_rows_in_whole(m)], lists.order])
    queries, codes, order = lists.queries[rows], codes[rows], lists.order[rows]
    are_peers = (queries[1:] == queries[:-1]) & (codes[1:] == codes[:-1])
    return not (are_peers & (order[1:] < order[:-1])).any()


def _original(m: Measurement) -> _Original | None:
    """Of the other orders that the data has, the one nearest to the lists."""
    lists, found = m.lists, []
    spare = [] if lists.spare_scores is None else [lists.spare_scores]
    for order in [*original_orders(lists, m.audit_data.baseline), *spare] if lists.has_top else ():
        placement = Placement(lists.queries, order, lists.n_queries)
        found.append(_Original(order, placement.selected(m.k), placement.exposure(m.k)))
    exposure = m.placement.exposure(m.k) if found else 0
    return min(found, key=lambda each: np.abs(each.exposure - exposure).sum(), default=None)


def _rows_in_whole(m: Measurement) -> slice | np.ndarray:
    segments = m.whole.lists.segments
    return segments.codes == m.segment.code if m.segment and segments else slice(None)
