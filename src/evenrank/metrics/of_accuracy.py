"""Metrics of how well the lists serve their users: NDCG, precision, recall and coverage.

Each is a mean over lists, overall and for each user group. `accuracy` has the formulas. With
weighted clicks for labels, only DCG and precision can be estimated, as they are sums of labels.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evenrank import reasons
from evenrank.data.label_reach import Reach
from evenrank.errors import capitalised
from evenrank.metrics import accuracy, ties
from evenrank.metrics.clicks import drift_of_sum
from evenrank.metrics.intervals import Estimate, gap_to_best
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS, OVERALL, Metric, MetricResult, metric
from evenrank.metrics.standing import against_reference

_NOTHING_RELEVANT = "no list has anything relevant"
_NOT_COMPARABLE = "a group has nothing relevant, or none was found for any"

Formula = Callable[[Placement, np.ndarray, int], accuracy.Accuracy]


def _means(m: Measurement, values: np.ndarray) -> Iterator[MetricResult]:
    """The mean of values[list]: overall, and then for each attribute's user groups."""
    yield MetricResult(None, OVERALL, m.units.lists.mean(values))
    for groups in m.user_groups:
        yield MetricResult.by_group(groups, m.units.lists.mean(values, groups))


def _with_missed_rows(m: Measurement) -> Placement:
    """The placement with the relevant test rows that were no candidates, as rows in no list."""
    if m.gains is None or not m.gains[len(m.lists) :].any():
        return m.placement
    queries = m.with_missed(lambda rows: rows.queries)
    order = m.with_missed(lambda rows: rows.order)
    return Placement(queries, order, m.lists.n_queries, m.placement.positional)


def _measured(m: Measurement, measure: Formula) -> tuple[accuracy.Accuracy, np.ndarray]:
    """One formula of `accuracy` on the lists, and the gains that it was given."""
    assert m.gains is not None
    placement = m.shared(_with_missed_rows)
    gains = m.gains[: len(placement.queries)]
    if measure is not accuracy.ndcg and not m.lists.labels_are_rates:
        gains = gains > 0
    rows = measure(placement, gains, m.k).counting(m.reach)
    if measure is accuracy.recall:
        rows = rows._replace(defined=rows.defined & ~m.shared(_lacks_recall))
    return rows, gains


def _lacks_recall(m: Measurement) -> np.ndarray:
    """bool[lists]: those whose relevant items are unknown, and all if those are most of them.

    An empty list finds none of its relevant items, whatever they are.
    """
    is_shown = m.placement.lengths > 0
    is_unknown = is_shown & (m.reach >= Reach.TOP)
    return is_unknown | (2 * np.count_nonzero(is_unknown) > np.count_nonzero(is_shown))


def ndcg_by_list(m: Measurement) -> np.ndarray:
    """float[lists]: each one's NDCG, or NaN if it is left out."""
    return _measured(m, accuracy.ndcg)[0].per_query()


def _accuracies(m: Measurement, measure: Formula) -> Iterator[MetricResult]:
    """The means of one formula of `accuracy`. None for a segment that holds parts of lists."""
    if m.gains is None or m.placement.is_part:
        return
    rows, gains = _measured(m, measure)
    placement = rows.placement
    overall, *by_group = _means(m, rows.per_query())
    if placement is m.placement and placement.places(m.k).all() and m.units.splits_lists:
        # NDCG and recall are over the list's relevant rows, which a better row adds to.
        margin = placement.near_cut(m.k) if measure is accuracy.precision else None
        overall = replace(overall, estimate=_by_row(m, rows, gains, margin))
    yield overall
    if measure is accuracy.ndcg and m.shared(ties.has_open_ties):
        yield from _with_tie_ranges(m, by_group, rows.per_query(), gains[: len(m.lists)])
    else:
        yield from by_group


def _with_tie_ranges(
    m: Measurement, by_group: list[MetricResult], ndcg: np.ndarray, gains: np.ndarray
) -> Iterator[MetricResult]:
    """With each user group's NDCG if ties put the worse rows first, and if the better."""
    dcg = m.placement.per_query(m.placement.exposure(m.k) * gains)
    per_dcg = ndcg / np.where(dcg > 0, dcg, 1)
    extremes = ties.list_range(m, gains, by_position=True)
    for groups, figure in zip(m.user_groups, by_group, strict=True):
        low, high = (m.units.lists.mean(end * per_dcg, groups).value for end in extremes)
        yield replace(figure, tie_range=(low, high))


def _weighted_totals(m: Measurement, seen: np.ndarray) -> Iterator[MetricResult]:
    """The mean over all lists of Σ label · seen. To skip those with no click would bias it."""
    assert m.lists.labels is not None
    amounts, lists = m.lists.labels * seen, m.units.lists
    totals, once = m.placement.per_query(amounts), lists.once(np.ones(m.lists.n_queries, bool))
    for groups in (None, *m.user_groups):
        cells, count = (groups.codes[m.lists.queries], len(groups.names)) if groups else (0, 1)
        drift = drift_of_sum(m, amounts * once[m.lists.queries], cells, count)
        mean = lists.mean(totals, groups, top=totals.max() or 1, drift=drift)
        yield MetricResult.by_group(groups, mean) if groups else MetricResult(None, OVERALL, mean)


def _by_row(
    m: Measurement, rows: accuracy.Accuracy, gains: np.ndarray, margin: np.ndarray | None
) -> Estimate:
    """The overall mean with an interval from rows or people, where lists are too few to resample.

    With a `margin`, one more row in the top k pushes out one of those rows, not an average one.
    """
    placement, credit, basis, defined = rows
    totals = np.where(defined, placement.per_query(basis), np.inf)
    weights = basis / totals[placement.queries]
    values = np.divide(credit, weights, out=np.full(len(credit), np.nan), where=weights > 0)
    influence = np.zeros(len(credit))
    if margin is not None and (margin := margin * defined[placement.queries]).any():
        lead = credit.sum() / defined.sum() - np.average(gains, weights=margin)
        influence = lead * placement.centered(weights)
    return m.units.mean_by_row(placement, values, weights, influence)


@metric(
    "NDCG@{k}",
    "The gain in the top {k}, discounted by 1 / log₂(1 + rank), over that of the best possible "
    "list. A list that is empty, or is only a top {k} with no hit, scores 0. A whole pool with "
    "nothing relevant is left out.",
    column="NDCG@{k}",
    in_brief=True,
    of_clicks=False,
    undefined=_NOTHING_RELEVANT,
    table="accuracy",
)
def ndcg(m: Measurement) -> Iterator[MetricResult]:
    return _accuracies(m, accuracy.ndcg)


@metric(
    "DCG@{k}",
    "The weighted clicks in the top {k}, discounted by 1 / log₂(1 + rank): an estimate of the "
    "relevant items there.",
    column="DCG@{k}",
    in_brief=True,
    undefined=_NOTHING_RELEVANT,
    table="accuracy",
)
def dcg(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.propensities is not None and not m.placement.is_part:
        yield from _weighted_totals(m, m.placement.exposure(m.k))


@metric(
    "Precision@{k}",
    "Relevant items in the top {k}, over {k}.",
    column="Precision",
    undefined=_NOTHING_RELEVANT,
    table="accuracy",
)
def precision(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.propensities is None:
        yield from _accuracies(m, accuracy.precision)
    elif not m.placement.is_part:
        yield from _weighted_totals(m, m.selected / m.k)


@metric(
    "Recall@{k}",
    "Relevant items in the top {k}, over all of the relevant items.",
    column="Recall",
    of_clicks=False,
    undefined=_NOTHING_RELEVANT,
    table="accuracy",
)
def recall(m: Measurement) -> Iterator[MetricResult]:
    for means in _accuracies(m, accuracy.recall):
        is_unknown = m.shared(_lacks_recall).any()
        yield replace(means, undefined=reasons.RELEVANT_UNKNOWN) if is_unknown else means


@metric(
    "Coverage",
    "The share of users or queries that got a list.",
    undefined=_NOTHING_RELEVANT,
    table="accuracy",
)
def coverage(m: Measurement) -> Iterator[MetricResult]:
    return _means(m, (m.placement.lengths > 0).astype(float))


# Precision and recall also follow how much is relevant to each user, so NDCG alone is judged.
@metric(
    "NDCG ratio",
    "A group’s NDCG, divided by the reference group’s.",
    undefined=_NOT_COMPARABLE,
    threshold="min_accuracy",
    uses_labels=True,
    sentence="lists for {group} are {value:.2f} times as accurate as those for {highest_group}",
)
def ndcg_ratio(m: Measurement) -> Iterator[MetricResult]:
    return (against_reference(m, means) for means in m.figures("ndcg")[1:])


def _shortfalls(name: str, m: Measurement) -> Iterator[MetricResult]:
    """How far each user group's mean of the metric `name` is under the highest group's."""
    for means in m.figures(name)[1:]:
        yield replace(means, estimate=gap_to_best(means.estimate), tie_range=None)


for _name, _title in [("ndcg", "NDCG"), ("precision", "precision"), ("recall", "recall")]:
    METRICS[f"{_name}_gap"] = Metric(
        f"{_name}_gap",
        partial(_shortfalls, _name),
        f"{capitalised(_title)} gap",
        f"The highest group’s {_title} less this group’s.",
        undefined=_NOT_COMPARABLE,
        best="low",
        table="shortfall",
    )
