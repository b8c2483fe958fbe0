"""Withholds the passes of measured lists that an unknown group, provider or capacity could undo.

The rules are those that a re-ranker applies to its counts: see `unknown_groups` for the first.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import Groups
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import PASS, Check, withhold_passes
from evenrank.fairness.constraints import Equity, ProviderFloor
from evenrank.fairness.target import Target
from evenrank.fairness.unknown_groups import UnknownRows, compares_ranked_groups, too_many_unknown
from evenrank.fairness.unknown_pairs import unknown_pairs_differ
from evenrank.metrics.market import unowned_fall_short
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_markets import filled_slots, provider_slots
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS
from evenrank.metrics.row_outcomes import RowOutcomes
from evenrank.metrics.standing import group_sizes, set_aside
from evenrank.reasons import Reason

# Another order can be the one that the lists were re-ranked from if its top k agrees with theirs
# by at least this Cohen's kappa. An unrelated order shows no difference whatever the blanks are.
_LEAST_AGREEMENT = 0.25


def is_of_top(metric: str) -> bool:
    """Whether a metric counts the rows of a top k, which re-ranking changes, and not the scores."""
    return metric != "scoring_impact_ratio"


def originally_selected(m: Measurement) -> np.ndarray | None:
    """float[rows], the top k before re-ranking. None unless the lists seem to be re-ranked."""
    if m.segment is not None:
        whole, segments = m.whole.shared(originally_selected), m.whole.lists.segments
        assert segments is not None
        return None if whole is None else whole[segments.codes == m.segment.code]
    lists = m.lists
    if not lists.has_top or (order := _original_order(lists, m.audit_data.baseline)) is None:
        return None
    before = Placement(lists.queries, order, lists.n_queries).selected(m.k)
    if lists.eligible is not None:  # A recommender's baseline is its own plain model.
        return before
    by_chance = before.mean() * m.selected.sum()
    at_best = min(before.sum(), m.selected.sum())
    agreed = np.minimum(before, m.selected).sum()
    return before if agreed - by_chance >= _LEAST_AGREEMENT * (at_best - by_chance) else None


def _original_order(lists: Candidates, baseline: Candidates | None) -> np.ndarray | None:
    return next(original_orders(lists, baseline), None)


def original_orders(lists: Candidates, baseline: Candidates | None) -> Iterator[np.ndarray]:
    """[rows], a sort key from each of the pool, the scores beside the ranks, and the baseline."""
    if lists.pool_order is not None:
        yield lists.pool_order
    scores = lists.scores
    if scores is not None and lists.order is not scores and lists.with_scores(scores).is_complete:
        yield scores
    if baseline is not None and baseline is not lists:
        yield baseline.order


def with_unknown_groups(m: Measurement, checks: list[Check]) -> list[Check]:
    """The checks, with a doubt on each pass that the rows of unknown group could undo."""
    if not any(check.verdict == PASS and compares_ranked_groups(check.metric) for check in checks):
        return checks
    ranked = m.shared(group_sizes)[: len(m.groups)]
    with_unknown = {groups.attribute: groups for groups, sizes in ranked if sizes[0]}
    doubts: dict[tuple[str | None, ...], Reason | None] = {}

    def doubt_of(check: Check) -> Reason | None:
        found, bound = with_unknown.get(check.attribute or ""), check.bound
        if not (found and bound and compares_ranked_groups(check.metric)):
            return None
        key = check.metric, check.attribute, check.group if bound.is_share else None
        if key not in doubts:
            doubts[key] = _doubt(m, found, bound, key[-1])
        return doubts[key]

    return withhold_passes(checks, doubt_of)


def _doubt(m: Measurement, groups: Groups, bound: Bound, share_of: str | None) -> Reason | None:
    metric = bound.metric
    if METRICS[metric].threshold == "tolerance":
        too_many = too_many_unknown(m.people[groups.is_blank].sum(), m.people.sum())
        differ = not too_many and groups.attribute in m.shared(_with_differing_pairs)
        return reasons.UNKNOWN_PAIRS_DIFFER if differ else too_many
    outcomes = RowOutcomes.of(m, metric)
    unknown = UnknownRows.count(
        groups.is_blank,
        **outcomes._asdict(),
        originally=lambda: m.shared(originally_selected) if is_of_top(metric) else None,
        tests=m.segment.among if m.segment else 1,
    )
    aside = m.shared(set_aside)
    compared = [
        name == share_of if bound.is_share else (groups.attribute, name) not in aside
        for name in groups.names
    ]
    tallies, group_rows = outcomes.tallies(groups)
    return unknown.doubt(bound, tallies[compared], group_rows[compared])


def _with_differing_pairs(m: Measurement) -> set[str]:
    """The attributes whose unknown rows keep a pairwise gap from passing."""

    def originally() -> np.ndarray | None:
        is_reranked = m.shared(originally_selected) is not None
        return _original_order(m.lists, m.audit_data.baseline) if is_reranked else None

    tests = m.segment.among if m.segment else 1
    return {
        groups.attribute
        for groups in m.groups
        if groups.is_blank.any()
        and unknown_pairs_differ(m.lists, groups.is_blank, m.lists.order, originally, tests)
    }


def with_unknown_items(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on those that lack items' providers, capacities or categories."""
    measured = {check.metric for check in checks}
    doubts: dict[str, Reason | None] = {}
    lists, item_ids = m.lists, m.audit_data.item_ids
    if lists.catalogue is None and item_ids is not None:  # One capacity for all items has none.
        lists = replace(lists, catalogue=Catalogue(size=len(item_ids), item_ids=item_ids))
    for constraint in target.constraints:
        if constraint.is_hard and constraint.metrics[0] in measured:
            doubts[constraint.metrics[0]] = constraint.doubt(lists, np.flatnonzero(m.selected), m.k)
    if (equity := target.find(Equity)) and equity.metric in measured:
        blanks = equity.doubt(lists, np.flatnonzero(m.selected), m.k)
        checks = withhold_passes(checks, lambda check: blanks if check.category else None)
    floor, catalogue = target.find(ProviderFloor), m.lists.catalogue
    if floor and catalogue and floor.metric in measured and (slots := m.shared(provider_slots)):
        shares, filled = catalogue.shares(floor.provider_shares), m.shared(filled_slots).mean[0]
        if unowned_fall_short(slots.mean, shares, filled, floor.floor):
            doubts[floor.metric] = reasons.UNOWNED_FALL_SHORT
        else:
            doubts[floor.metric] = floor.doubt(lists, np.flatnonzero(m.selected), m.k)
    return [
        replace(check, doubt=doubt) if (doubt := doubts.get(check.metric)) else check
        for check in checks
    ]
