"""The pairwise error matrix, and the gap of each constraint."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from evenrank.auditing.evidence import Evidence, System
from evenrank.auditing.figures import OVERALL, Figure, Key, each_group
from evenrank.auditing.settings import Settings
from evenrank.auditing.units import Units
from evenrank.auditing.wording import gap_source
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.metrics.intervals import Estimate, difference, gap_to_best, largest
from evenrank.metrics.pair_index import PairCounts, PairIndex
from evenrank.metrics.pairwise import (
    ANY,
    CONSTRAINTS,
    Cell,
    cell_total,
    mirror_parity,
    parity_index,
)
from evenrank.metrics.resampling import Resampler, Sums

MOST_GROUPS = 50
_NO_PAIRS = "no two rows of one list with different labels fall in this cell"


class _Errors:
    """Pair counts for each unit of each layer, from which any cell's error rate follows."""

    def __init__(self, counts: Sequence[PairCounts], resampler: Resampler) -> None:
        self._counts, self._resampler = counts, resampler

    def of(self, cells: Sequence[Cell]) -> Estimate:
        sums = [
            Sums(*(np.stack([cell_total(table, cell) for cell in cells], -1) for table in tables))
            for tables in ((counts.wrong, counts.pairs) for counts in self._counts)
        ]
        return self._resampler.proportion(sums, of_pairs=True)


def pair_figures(
    evidence: Evidence, system: System, units: Units, settings: Settings, threads: int
) -> Iterator[Figure]:
    labels, queries = evidence.labels, evidence.queries
    if labels is None or not evidence.is_complete(system):
        return
    few = {name: each for name, each in evidence.groups.items() if len(each.names) <= MOST_GROUPS}
    ungrouped = Groups(np.full(len(queries), UNKNOWN, np.int32), ())
    for place, (name, groups) in enumerate((few or {"": ungrouped}).items()):
        index = PairIndex(queries, labels, groups.codes, len(groups.names), n_jobs=threads)
        errors = _Errors(_count(index, system, units.rows), units.rows)
        del index
        if place == 0:
            yield _error_figure(None, OVERALL, errors.of([(ANY, ANY)]))
        if groups.names:
            yield from _by_cell(name, groups, errors)
            index = parity_index(queries, groups.codes, len(groups.names), n_jobs=threads)
            mixed = list(map(mirror_parity, _count(index, system, units.rows)))
            del index
            for constraint, rule in CONSTRAINTS.items():
                source = errors if rule.uses_labels else _Errors(mixed, units.rows)
                yield from _gap(constraint, name, groups, source, settings.tolerance)
    if evidence.user_groups:
        index = PairIndex(queries, labels, ungrouped.codes, 0, n_jobs=threads)
        counts = index.count_by_unit(system.order, queries, evidence.n_queries)
        yield from _by_receiver(counts, evidence, units)


def _count(index: PairIndex, system: System, resampler: Resampler) -> list[PairCounts]:
    return [
        index.count_by_unit(system.order, layer.units, len(layer.draws), split=layer.splits_lists)
        for layer in resampler.layers
    ]


def _error_figure(name: str | None, keys: Sequence[Key], estimate: Estimate) -> Figure:
    return Figure("pairwise_error", name, keys, estimate, _NO_PAIRS, higher_is_better=False)


def _by_cell(name: str, groups: Groups, errors: _Errors) -> Iterator[Figure]:
    codes = range(len(groups.names))
    yield _error_figure(name, each_group(groups), errors.of([(code, ANY) for code in codes]))
    keys = list(product(groups.names, groups.names))
    yield _error_figure(name, keys, errors.of(list(product(codes, codes))))


def _gap(
    constraint: str, name: str, groups: Groups, errors: _Errors, tolerance: float
) -> Iterator[Figure]:
    rule = CONSTRAINTS[constraint]
    rates = rule.rates(len(groups.names))
    terms = [errors.of(cells) for cells in zip(*(rate.cells for rate in rates), strict=True)]
    summed = reduce(lambda total, term: difference(total, term.scaled(-1)), terms)
    keys = [
        (groups.names[rate.group], None if rate.versus is None else groups.names[rate.versus])
        for rate in rates
    ]
    compared = replace(_error_figure(name, keys, summed), metric=gap_source(f"{constraint}_gap"))
    if compared.metric != "pairwise_error":
        yield compared
    gap = largest(gap_to_best(summed))
    yield Figure(
        f"{constraint}_gap",
        name,
        OVERALL,
        gap if rule.uses_labels else replace(gap, n=gap.n / 2),  # Parity lists each pair twice.
        "a cell has no pairs",
        (0, tolerance),
        rates=compared,
    )


def _by_receiver(counts: PairCounts, evidence: Evidence, units: Units) -> Iterator[Figure]:
    pairs, wrong = counts.pairs.ravel(), counts.wrong.ravel()
    errors = np.divide(wrong, pairs, out=np.full(len(pairs), np.nan), where=pairs > 0)
    pooled = replace(units.lists, persons=None)  # Rates pool pairs, whoever receives them.
    for name, groups in evidence.user_groups.items():
        figure = _error_figure(name, each_group(groups), pooled.mean(errors, groups, weights=pairs))
        yield replace(figure, metric="user_pairwise_error")
