"""Pairwise metrics: how often a worse row is ranked above a better one, and groups' gaps in that.

`pairwise` defines the rates that each constraint holds equal, and `pair_index` counts the pairs.
This module counts them by unit of resampling, and registers a gap metric for each constraint.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from evenrank import reasons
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
from evenrank.metrics.standing import taking_part

MOST_GROUPS = 50  # An attribute with more gets no pairwise figures, which grow as its square.
_NO_PAIRS = "no two rows of one list with different labels fall in this cell"
_EMPTY_CELL = "a cell has no pairs"


class _Counts(NamedTuple):
    """The pairs by unit for each layer of resampling, and their drift; see `clicks`."""

    layers: list[PairCounts]
    drift: PairCounts | None = None


def _index(m: Measurement, groups: Groups) -> PairIndex:
    assert m.lists.labels is not None
    return PairIndex(
        m.lists.queries,
        m.lists.labels,
        groups.codes,
        len(groups.names),
        n_jobs=m.settings.n_jobs,
        weights=m.lists.pair_weights,
    )


def _finite_order(m: Measurement) -> np.ndarray:
    """The lists' order with no −inf: pairs are compared by subtraction, and −inf − −inf is NaN."""
    order = m.lists.order
    return order if order.min() > -np.inf else dense_ranks([order]).astype(float)


def _count(m: Measurement, index: PairIndex) -> list[PairCounts]:
    """The index's pairs under the lists' order, by unit, for each layer of resampling."""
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
    return lists.take(shown).is_complete and m.audit_data.lists.take(shown).is_complete


def _drift(
    m: Measurement, index: PairIndex, groups: Groups, units: np.ndarray, count: int
) -> PairCounts:
    """By unit: the slope of the pair counts in a factor that scales all its rows' propensities.

    With weighted clicks a and b, a pair weighs a·(1 − b). So the slope is −a·(1 − b) in the better
    row's propensity, and a·b in the worse row's. `units` has each row's unit, of `count`.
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
    if estimated is None:
        return _Counts(_count(m, index))
    places, n_places = estimated
    return _Counts(_count(m, index), _drift(m, index, groups, places, n_places))


def _labelled_pairs(m: Measurement) -> list[tuple[Groups, _Counts]]:
    """For each attribute, the counts of the pairs in one list whose labels differ."""
    if not _has_pairs(m):
        return []
    few = [groups for groups in m.groups if len(groups.names) <= MOST_GROUPS] or [_ungrouped(m)]
    return [(groups, _counts(m, groups)) for groups in few]


def _mixed_pairs(m: Measurement) -> list[tuple[Groups, _Counts]]:
    """For each attribute, the counts of the pairs in one list whose groups differ, for parity."""

    def count(groups: Groups) -> _Counts:
        queries, n_jobs = m.lists.queries, m.settings.n_jobs
        index = parity_index(queries, groups.codes, len(groups.names), n_jobs=n_jobs)
        return _Counts(list(map(mirror_parity, _count(m, index))))

    return [
        (groups, count(groups))
        for groups, _ in m.shared(_labelled_pairs)
        if groups.names and m.is_complete
    ]


def _errors(m: Measurement, counts: _Counts, cells: Sequence[Cell]) -> Estimate:
    """The share of pairs in the wrong order, in each of these cells."""

    def by_cell(table: np.ndarray) -> np.ndarray:
        return np.stack([cell_total(table, cell) for cell in cells], -1)

    def sums(by_unit: PairCounts) -> Sums:
        return Sums(hits=by_cell(by_unit.wrong), trials=by_cell(by_unit.pairs))

    drift = None if counts.drift is None else sums(counts.drift)
    return m.units.rows.proportion(list(map(sums, counts.layers)), of_pairs=True, drift=drift)


@metric(
    "Pairwise error",
    "Of the pairs in one list with different labels, the share in which the worse row is ranked "
    "above the better. A tie counts as half.",
    undefined=_NO_PAIRS,
    best="low",
    table=None,
    column="Pairwise error",
    in_brief=True,
    of_decisions={},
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
    """For each attribute, the rates that a constraint holds equal."""
    for groups, counts in m.shared(_labelled_pairs if rule.uses_labels else _mixed_pairs):
        if not (names := groups.names):
            continue
        rates = rule.rates(len(names))
        terms = [_errors(m, counts, cells) for cells in zip(*(r.cells for r in rates), strict=True)]
        summed = reduce(lambda total, term: total.plus(term), terms)
        keys = [(names[r.group], None if r.versus is None else names[r.versus]) for r in rates]
        name = "pairwise_error" if rule.rate_metric is None else rule.rate_metric.name
        yield MetricResult(groups.attribute, keys, summed, metric=name)


def _spread(m: Measurement, rates: MetricResult) -> MetricResult:
    """The highest less the lowest of the rates whose groups take part, as a single cell."""
    if len(cells := np.flatnonzero(taking_part(m, rates)).tolist()) < len(rates.keys):
        if len(cells) < 2:
            nothing = largest(rates.estimate.scaled(np.nan))
            return MetricResult(
                rates.attribute, OVERALL, nothing, rates=rates, undefined=reasons.TOO_FEW_LEFT
            )
        rates = replace(
            rates, keys=[rates.keys[at] for at in cells], estimate=rates.estimate.take(cells)
        )
    return MetricResult(rates.attribute, OVERALL, largest(gap_to_best(rates.estimate)), rates=rates)


def _gaps(rule: PairwiseCriterion, m: Measurement) -> Iterator[MetricResult]:
    for rates in _compared_rates(rule, m):
        gap = _spread(m, rates)
        if rule.uses_labels:
            yield replace(gap, doubt=m.shared(unseen_doubt))
        else:  # Parity counts each pair once for each of its two groups.
            yield replace(gap, estimate=replace(gap.estimate, n=gap.estimate.n / 2))


def _register(name: str, rule: PairwiseCriterion) -> None:
    """Register a constraint's gap as a metric, and its rates too if they are of a new kind."""
    if (rates := rule.rate_metric) is not None:
        METRICS[rates.name] = Metric(
            rates.name,
            partial(_compared_rates, rule),
            rates.title,
            rates.definition,
            undefined=_NO_PAIRS,
            best="low",
            table=None,
            of_decisions={},
        )
    METRICS[f"{name}_gap"] = Metric(
        f"{name}_gap",
        partial(_gaps, rule),
        f"{name.replace('_', '-').capitalize()} gap",
        f"The highest less the lowest of {rule.compares}.",
        undefined=_EMPTY_CELL,
        best="low",
        threshold="tolerance",
        uses_labels=rule.uses_labels,
        sentence=rule.sentence,
        in_brief=name == "cross_group",
        of_decisions={},
    )


for _name, _rule in CONSTRAINTS.items():
    _register(_name, _rule)


@metric(
    "Pairwise error for users",
    "The pairwise error in the lists that a group receives.",
    undefined=_NO_PAIRS,
    best="low",
    table="shortfall",
    of_decisions={},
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
            places, n_places = estimated
            units = places * (size + 1) + groups.codes[lists.queries] + 1
            slopes = _drift(m, index, everyone, units, n_places * (size + 1))
            drift = Sums(
                hits=slopes.wrong.reshape(-1, size + 1)[:, 1:],
                trials=slopes.pairs.reshape(-1, size + 1)[:, 1:],
            )
        # A group's rate pools all its pairs, so a user with many lists counts for more.
        layer = m.units.lists.layers[0]
        sums = Sums(
            hits=layer.sums(counts.wrong.ravel(), groups.codes, size),
            trials=layer.sums(counts.pairs.ravel(), groups.codes, size),
        )
        yield MetricResult.by_group(groups, m.units.lists.proportion([sums], drift=drift))


@metric(
    "User-group gap",
    "The highest less the lowest of the pairwise errors for users.",
    sentence="pairs are misranked {highest_rate:.0%} of the time in the lists of {highest_group}, "
    "against {lowest_rate:.0%} in those of {lowest_group}",
    undefined=_EMPTY_CELL,
    best="low",
    threshold="tolerance",
    on_request=True,
    uses_labels=True,
    of_decisions={},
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
    undefined=_EMPTY_CELL,
    best="low",
    threshold="tolerance",
    on_request=True,
    uses_labels=True,
    of_clicks=False,
    of_decisions={},
)
def continuous_gap(m: Measurement) -> Iterator[MetricResult]:
    """`pairwise.continuous_indexes` derives the two errors from the counts that are made here."""
    queries, labels, attribute = m.lists.queries, m.lists.labels, m.lists.attribute
    if labels is None or attribute is None or not m.is_complete:
        return
    indexes = [
        _index(m, _ungrouped(m)),
        *continuous_indexes(queries, labels, attribute, m.settings.n_jobs),
    ]
    by_attribute = _count(replace(m, lists=m.lists.with_scores(attribute)), indexes[0])
    by_order, sums = [_count(m, index) for index in indexes], []
    for against, *counts in zip(by_attribute, *by_order, strict=True):
        (pairs, wrong), (equal, wrong_if_equal), (_, above), (_, above_if_equal) = counts
        smaller = against.wrong - equal / 2
        both, lead = wrong - wrong_if_equal, above - above_if_equal - smaller
        hits = np.column_stack([(both + lead).ravel(), (both - lead).ravel()]) / 2
        trials = np.column_stack([(pairs - equal - smaller).ravel(), smaller.ravel()])
        sums.append(Sums(hits, trials))
    errors = m.units.rows.proportion(sums, of_pairs=True)
    keys = [("larger", None), ("smaller", None)]
    yield _spread(m, MetricResult("the attribute", keys, errors, metric="pairwise_error"))


PAIR_METRICS = list(METRICS)[list(METRICS).index("pairwise_error") :]
