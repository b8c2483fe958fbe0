"""Metrics of pairs: the error matrix, and the gap of each constraint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.groups import Groups
from evenrank.kernels.sorting import dense_ranks
from evenrank.metrics.clicks import estimated_places, unseen_doubt
from evenrank.metrics.intervals import Estimate, gap_to_best, largest
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.pair_index import PairCounts, PairIndex
from evenrank.metrics.pairwise import (
    ANY,
    CONSTRAINTS,
    Cell,
    PairwiseCriterion,
    cell_total,
    continuous_indexes,
    mirror_parity,
    parity_index,
)
from evenrank.metrics.record import METRICS, OVERALL, Metric, MetricResult, metric
from evenrank.metrics.resampling import Sums
from evenrank.metrics.standing import TOO_FEW_LEFT, taking_part

MOST_GROUPS = 50
_ERROR: dict[str, Any] = {
    "undefined": "no two rows of one list with different labels fall in this cell",
    "best": "low",
    "of_decisions": {},
}
_GAP: dict[str, Any] = _ERROR | {"undefined": "a cell has no pairs", "threshold": "tolerance"}


class _Counts(NamedTuple):
    """Pairs by unit in each layer, and their slopes in each estimated propensity's logarithm."""

    layers: list[PairCounts]
    drift: PairCounts | None = None


def _index(m: Measurement, groups: Groups) -> PairIndex:
    assert m.lists.labels is not None
    rows = m.lists.queries, m.lists.labels, groups.codes
    return PairIndex(
        *rows, len(groups.names), n_jobs=m.settings.n_jobs, weights=m.lists.pair_weights
    )


def _finite_order(m: Measurement) -> np.ndarray:
    """Pairs are compared by subtraction, under which two masked rows would not tie."""
    order = m.lists.order
    return order if order.min() > -np.inf else dense_ranks([order]).astype(float)


def _count(m: Measurement, index: PairIndex) -> list[PairCounts]:
    order = _finite_order(m)
    return [
        index.count_by_unit(order, layer.units, len(layer.draws), split=layer.splits_lists)
        for layer in m.units.rows.layers
    ]


def _ungrouped(m: Measurement) -> Groups:
    return replace(m.lists, groups=None).groups_or_unknown


def _has_pairs(m: Measurement) -> bool:
    """Whether every row that can be in a pair has a place. One that was never shown is in none."""
    lists = m.lists
    if lists.labels is None or lists.counts is not None:
        return False
    if m.is_complete or lists.propensities is None or lists.shown_at is None:
        return m.is_complete
    shown = np.flatnonzero(np.isfinite(lists.shown_at))
    return all(own.take(shown).is_complete for own in (lists, m.evidence.lists))


def _drift(
    m: Measurement, index: PairIndex, groups: Groups, units: np.ndarray, count: int
) -> PairCounts:
    """By unit, the slope of the pairs in a factor by which its rows' propensities all grow.

    A pair weighs a·(1 − b), so the slope is −a·(1 − b) in the better row and a·b in the worse.
    """
    lists, order = m.lists, _finite_order(m)
    assert lists.labels is not None
    rows = np.flatnonzero(lists.labels)
    both = np.column_stack([lists.labels[rows]] * 2)
    clicked = PairIndex(
        lists.queries[rows], both[:, 0], groups.codes[rows], len(groups.names), weights=both
    )
    # Under the reversed order, the worse row takes the better one's part.
    as_worse = clicked.count_by_unit(-order[rows], units[rows], count)
    as_better = index.count_by_unit(order, units, count)
    return PairCounts(*(np.swapaxes(as_worse, -1, -2) - np.array(as_better)))


def _counts(m: Measurement, groups: Groups) -> _Counts:
    index, estimated = _index(m, groups), m.shared(estimated_places)
    return _Counts(_count(m, index), estimated and _drift(m, index, groups, *estimated))


def _labelled_pairs(m: Measurement) -> list[tuple[Groups, _Counts]]:
    if not _has_pairs(m):
        return []
    few = [groups for groups in m.groups if len(groups.names) <= MOST_GROUPS] or [_ungrouped(m)]
    return [(groups, _counts(m, groups)) for groups in few]


def _mixed_pairs(m: Measurement) -> list[tuple[Groups, _Counts]]:
    def count(groups: Groups) -> _Counts:
        rows = m.lists.queries, groups.codes, len(groups.names)
        index = parity_index(*rows, n_jobs=m.settings.n_jobs)
        return _Counts(list(map(mirror_parity, _count(m, index))))

    return [
        (groups, count(groups))
        for groups, _ in m.shared(_labelled_pairs)
        if groups.names and m.is_complete
    ]


def _errors(m: Measurement, counts: _Counts, cells: Sequence[Cell]) -> Estimate:
    def sums(own: PairCounts) -> Sums:
        tables = own.wrong, own.pairs
        return Sums(
            *(np.stack([cell_total(table, cell) for cell in cells], -1) for table in tables)
        )

    drift = counts.drift and sums(counts.drift)
    return m.units.rows.proportion(list(map(sums, counts.layers)), of_pairs=True, drift=drift)


@metric(
    "Pairwise error",
    "Of the pairs in one list with different labels, the share in which the worse row is ranked "
    "above the better. A tie counts as half.",
    table=None,
    column="Pairwise error",
    in_brief=True,
    **_ERROR,
)
def pairwise_error(m: Measurement) -> Iterator[MetricResult]:
    for place, (groups, counts) in enumerate(m.shared(_labelled_pairs)):
        if place == 0:
            yield MetricResult(None, OVERALL, _errors(m, counts, [(ANY, ANY)]))
        if codes := range(len(groups.names)):
            yield MetricResult.by_group(groups, _errors(m, counts, [(code, ANY) for code in codes]))
            keys = list(product(groups.names, groups.names))
            yield MetricResult(
                groups.attribute, keys, _errors(m, counts, list(product(codes, codes)))
            )


def _compared_rates(rule: PairwiseCriterion, m: Measurement) -> Iterator[MetricResult]:
    for groups, counts in m.shared(_labelled_pairs if rule.uses_labels else _mixed_pairs):
        if not (names := groups.names):
            continue
        rates = rule.rates(len(names))
        terms = [_errors(m, counts, cells) for cells in zip(*(r.cells for r in rates), strict=True)]
        summed = reduce(lambda total, term: total.plus(term), terms)
        keys = [(names[r.group], None if r.versus is None else names[r.versus]) for r in rates]
        yield MetricResult(
            groups.attribute, keys, summed, metric=(rule.own_rates or ["pairwise_error"])[0]
        )


def _spread(m: Measurement, rates: MetricResult) -> MetricResult:
    if len(cells := np.flatnonzero(taking_part(m, rates)).tolist()) < len(rates.keys):
        if len(cells) < 2:
            nothing = largest(rates.estimate.scaled(np.nan))
            return MetricResult(
                rates.attribute, OVERALL, nothing, rates=rates, undefined=TOO_FEW_LEFT
            )
        rates = replace(
            rates, keys=[rates.keys[at] for at in cells], estimate=rates.estimate.take(cells)
        )
    return MetricResult(rates.attribute, OVERALL, largest(gap_to_best(rates.estimate)), rates=rates)


def _gaps(rule: PairwiseCriterion, m: Measurement) -> Iterator[MetricResult]:
    for gap in map(partial(_spread, m), _compared_rates(rule, m)):
        once = replace(gap.estimate, n=gap.estimate.n / 2)  # Parity lists each pair twice.
        yield (
            replace(gap, doubt=m.shared(unseen_doubt))
            if rule.uses_labels
            else replace(gap, estimate=once)
        )


for _name, _rule in CONSTRAINTS.items():
    if _rule.own_rates is not None:
        _own, *_words = _rule.own_rates
        METRICS[_own] = Metric(
            _own, partial(_compared_rates, _rule), _words[0], _words[1], table=None, **_ERROR
        )
    METRICS[f"{_name}_gap"] = Metric(
        f"{_name}_gap",
        partial(_gaps, _rule),
        f"{_name.replace('_', '-').capitalize()} gap",
        f"The highest less the lowest of {_rule.compares}.",
        sentence=_rule.sentence,
        in_brief=_name == "cross_group",
        **_GAP,
    )


@metric(
    "Pairwise error for users",
    "The pairwise error in the lists that a group receives.",
    table="shortfall",
    **_ERROR,
)
def user_pairwise_error(m: Measurement) -> Iterator[MetricResult]:
    lists = m.lists
    if not (m.user_groups and _has_pairs(m)):
        return
    everyone, estimated = _ungrouped(m), m.shared(estimated_places)
    index = _index(m, everyone)
    counts = index.count_by_unit(_finite_order(m), lists.queries, lists.n_queries)
    for groups in m.user_groups:
        size, drift = len(groups.names), None
        if estimated is not None:
            units = estimated[0] * (size + 1) + groups.codes[lists.queries] + 1
            slopes = _drift(m, index, everyone, units, estimated[1] * (size + 1))
            drift = Sums(*(own.reshape(-1, size + 1)[:, 1:] for own in slopes[::-1]))
        # Rates pool pairs, whoever receives them.
        sums = Sums(
            *(m.units.lists.layers[0].sums(own.ravel(), groups.codes, size) for own in counts[::-1])
        )
        yield MetricResult.by_group(groups, m.units.lists.proportion([sums], drift=drift))


@metric(
    "User-group gap",
    "The highest less the lowest of the pairwise errors for users.",
    sentence="pairs are misranked {highest_rate:.0%} of the time in the lists of {highest_group}, "
    "against {lowest_rate:.0%} in those of {lowest_group}",
    on_request=True,
    **_GAP,
)
def user_group_gap(m: Measurement) -> Iterator[MetricResult]:
    for rates in m.figures("user_pairwise_error"):
        yield replace(_spread(m, rates), doubt=m.shared(unseen_doubt))


@metric(
    "Continuous gap",
    "The difference between the pairwise errors where the better row has the larger value of a "
    "continuous attribute, and where it has the smaller.",
    sentence="pairs are misranked {highest_rate:.0%} of the time where the better row has the "
    "{highest_group} value, against {lowest_rate:.0%} where it has the {lowest_group}",
    on_request=True,
    of_clicks=False,
    **_GAP,
)
def continuous_gap(m: Measurement) -> Iterator[MetricResult]:
    queries, labels, attribute = m.lists.queries, m.lists.labels, m.lists.attribute
    if labels is None or attribute is None or not m.is_complete:
        return
    indexes = [
        _index(m, _ungrouped(m)),
        *continuous_indexes(queries, labels, attribute, m.settings.n_jobs),
    ]
    by_attribute = _count(replace(m, lists=m.lists.with_scores(attribute)), indexes[0])
    sums = []
    for against, *counts in zip(by_attribute, *(_count(m, own) for own in indexes), strict=True):
        (pairs, wrong), (equal, wrong_if_equal), (_, above), (_, above_if_equal) = counts
        smaller = against.wrong - equal / 2
        both, lead = wrong - wrong_if_equal, above - above_if_equal - smaller
        hits, trials = [(both + lead) / 2, (both - lead) / 2], [pairs - equal - smaller, smaller]
        sums.append(
            Sums(*(np.column_stack([own.ravel() for own in side]) for side in (hits, trials)))
        )
    errors = m.units.rows.proportion(sums, of_pairs=True)
    keys = [("larger", None), ("smaller", None)]
    yield _spread(m, MetricResult("the attribute", keys, errors, metric="pairwise_error"))


PAIR_METRICS = list(METRICS)[list(METRICS).index("pairwise_error") :]
