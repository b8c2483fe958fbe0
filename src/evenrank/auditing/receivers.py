"""Figures about those who receive the lists: accuracy, coverage and what they are shown."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank.auditing.evidence import Evidence, System
from evenrank.auditing.figures import OVERALL, Figure, each_group, equity_figure
from evenrank.auditing.settings import Settings
from evenrank.auditing.units import Units
from evenrank.limits import MAX_CATEGORY_CELLS, check_limit
from evenrank.metrics.accuracy import Accuracy, ndcg, precision, recall
from evenrank.metrics.exposure import category_totals
from evenrank.metrics.intervals import Estimate, gap_to_best, ratio_to_best
from evenrank.metrics.positions import Placement
from evenrank.metrics.resampling import Resampler

_ACCURACY = {"ndcg": ndcg, "precision": precision, "recall": recall}


def accuracy_figures(
    evidence: Evidence, system: System, placement: Placement, units: Units, settings: Settings
) -> Iterator[Figure]:
    relevance, lists = evidence.relevance, units.lists
    if relevance is not None:
        gains, judged = relevance.gains, placement
        if len(relevance.missed_gains):
            gains = np.append(gains, relevance.missed_gains)
            order = np.append(system.order, np.full(len(relevance.missed_gains), -np.inf))
            queries = np.append(evidence.queries, relevance.missed_queries)
            judged = Placement(queries, order, evidence.n_queries)
        for metric, measure in _ACCURACY.items():
            accuracy = measure(judged, gains, settings.k)
            overall, *by_group = _means(metric, accuracy.per_query(), evidence, lists)
            everyone_served = judged is placement and placement.lengths.all()
            if everyone_served and units.splits_lists:
                # NDCG and recall are over the list's relevant rows, which a better row adds to.
                margin = placement.near_cut(settings.k) if metric == "precision" else None
                overall = replace(overall, estimate=_by_row(accuracy, gains, margin, units))
            yield overall
            for figure in by_group:
                yield figure
                yield from _against_best(figure, settings)
    yield from _means("coverage", (placement.lengths > 0).astype(float), evidence, lists)


def _by_row(
    accuracy: Accuracy, gains: np.ndarray, margin: np.ndarray | None, units: Units
) -> Estimate:
    """With a `margin`, one more row in the top k pushes out one of those, not an average one."""
    placement, credit, basis, defined = accuracy
    totals = np.where(defined, placement.per_query(basis), np.inf)
    weights = basis / totals[placement.queries]
    values = np.divide(credit, weights, out=np.full(len(credit), np.nan), where=weights > 0)
    influence = np.zeros(len(credit))
    if margin is not None and (margin := margin * defined[placement.queries]).any():
        lead = credit.sum() / defined.sum() - np.average(gains > 0, weights=margin)
        influence = lead * placement.centered(weights)
    return units.mean_by_row(placement, values, weights, influence)


def _means(
    metric: str, values: np.ndarray, evidence: Evidence, lists: Resampler
) -> Iterator[Figure]:
    undefined = "no list has anything relevant"
    yield Figure(metric, None, OVERALL, lists.mean(values), undefined)
    for name, groups in evidence.user_groups.items():
        yield Figure(metric, name, each_group(groups), lists.mean(values, groups), undefined)


def _against_best(means: Figure, settings: Settings) -> Iterator[Figure]:
    compared = replace(means, undefined="a group has nothing relevant, or none was found for any")
    yield replace(compared, metric=f"{means.metric}_gap", estimate=gap_to_best(means.estimate))
    # Precision and recall also follow how much is relevant to each user, so NDCG alone is judged.
    if means.metric == "ndcg":
        yield replace(
            compared,
            metric="ndcg_ratio",
            estimate=ratio_to_best(means.estimate),
            band=(settings.min_accuracy, 1.0),
            rates=means,
        )


def category_figures(
    evidence: Evidence, placement: Placement, lists: Resampler, settings: Settings
) -> Iterator[Figure]:
    categories = evidence.categories
    if categories is None:
        return
    cells = len(categories.names) * sum(len(each.names) for each in evidence.user_groups.values())
    check_limit("pairs of a category and a user group", cells, MAX_CATEGORY_CELLS)
    selected = placement.selected(settings.k)
    counts = category_totals(evidence.queries, evidence.n_queries, categories, selected)
    most = min(settings.k, max(placement.longest, 1))
    for category, values in zip(categories.names, counts, strict=True):
        for name, groups in evidence.user_groups.items():
            means = lists.mean(values, groups, top=most)
            keys = each_group(groups)
            yield Figure("category_count", name, keys, means, "no lists", category=category)
            yield replace(equity_figure(name, groups, means.n, means, settings), category=category)
