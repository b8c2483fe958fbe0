"""Pairwise error rates, and the one definition of each fairness constraint.

err(i, j) is the share of pairs, with the better row in group i and the worse in group j, that the
scores put in the wrong order. A constraint names rates that should be equal, and its gap is the
highest of them less the lowest. After Narasimhan, Cotter, Gupta and Wang, AAAI 2020.
"""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from evenrank.metrics.pair_index import PairCounts, PairIndex

ANY = slice(None)
Cell = tuple[int | slice, int | slice]  # (better group, worse group); ANY includes the unknown


class Rate(NamedTuple):
    """The sum of the error rates of some cells. `group` and `versus` say whose rate it is."""

    group: int
    versus: int | None
    cells: list[Cell]


class RateMetric(NamedTuple):
    """The texts with which a constraint's rates are registered as a metric."""

    name: str
    title: str
    definition: str


class PairwiseCriterion(NamedTuple):
    """One pairwise constraint.

    Attributes:
        rates: From the number of groups to the rates that should be equal.
        compares: Words for those rates, in the definition of the gap.
        sentence: The template that states the gap; see `MetricResult.sentence`.
        rate_metric: For rates that are not plain pairwise errors, their metric.
        uses_labels: If False, its counts come from `parity_index` and `mirror_parity`.
    """

    rates: Callable[[int], list[Rate]]
    compares: str
    sentence: str
    rate_metric: RateMetric | None = None
    uses_labels: bool = True


def _marginal(n_groups: int) -> list[Rate]:
    return [Rate(i, None, [(i, ANY)]) for i in range(n_groups)]


def _cross_group(n_groups: int) -> list[Rate]:
    return [Rate(i, j, [(i, j)]) for i, j in permutations(range(n_groups), 2)]


def _in_group(n_groups: int) -> list[Rate]:
    return [Rate(i, i, [(i, i)]) for i in range(n_groups)]


def _symmetric(n_groups: int) -> list[Rate]:
    return [Rate(i, None, [(i, ANY), (ANY, i)]) for i in range(n_groups)]


_OUTRANKED = "The share of pairs between two groups in which the second is higher, labels aside."
_SYMMETRIC = "A group’s pairwise error as the better row, plus its error as the worse."
CONSTRAINTS = {
    "marginal": PairwiseCriterion(
        _marginal,
        "the pairwise errors by the better row’s group",
        "better {highest_group} candidates are misranked in {highest_rate:.0%} of their pairs, "
        "and better {lowest_group} ones in {lowest_rate:.0%}",
    ),
    "cross_group": PairwiseCriterion(
        _cross_group,
        "the pairwise errors between two groups",
        "a better {highest_group} candidate is put below a worse {highest_versus} one in "
        "{highest_rate:.0%} of such pairs, and {lowest_group} below {lowest_versus} in "
        "{lowest_rate:.0%}",
    ),
    "in_group": PairwiseCriterion(
        _in_group,
        "the pairwise errors within one group",
        "pairs within {highest_group} are misranked {highest_rate:.0%} of the time, against "
        "{lowest_rate:.0%} within {lowest_group}",
    ),
    "parity": PairwiseCriterion(
        _cross_group,
        "the outranked rates",
        "{highest_versus} outranks {highest_group} in {highest_rate:.0%} of the pairs between them",
        RateMetric("outranked_rate", "Outranked rate", _OUTRANKED),
        uses_labels=False,
    ),
    "symmetric": PairwiseCriterion(
        _symmetric,
        "the symmetric errors",
        "errors for and against {highest_group} add up to {highest_rate:.0%}, and those of "
        "{lowest_group} to {lowest_rate:.0%}",
        RateMetric("symmetric_error", "Symmetric error", _SYMMETRIC),
    ),
}


def parity_index(
    queries: np.ndarray, groups: np.ndarray, n_groups: int, *, n_jobs: int | None = 1
) -> PairIndex:
    """Index every two rows of one query from different groups. The higher code counts as better."""
    return PairIndex(queries, groups, groups, n_groups, n_jobs=n_jobs)


def continuous_indexes(
    queries: np.ndarray, labels: np.ndarray, attribute: np.ndarray, n_jobs: int | None
) -> list[PairIndex]:
    """The three indexes that, with the plain one, give the errors by a continuous attribute.

    They hold the pairs by label among equal attributes, by attribute, and by attribute among equal
    labels. Three orders are involved (label, attribute and score), but counts over two suffice.
    Among pairs that differ in both label and attribute, let A be those scored against the label and
    B those against the attribute. Let e⁺ and e⁻ be the errors where the better row has the larger
    and the smaller attribute, and N⁻ the pairs of the second kind. Then A = e⁺ + e⁻ and
    B = e⁺ + N⁻ − e⁻.
    """
    orders = [
        (_subdivide(queries, attribute), labels),
        (queries, attribute),
        (_subdivide(queries, labels), attribute),
    ]
    ungrouped = np.full(len(queries), -1)
    return [PairIndex(lists, order, ungrouped, 0, n_jobs=n_jobs) for lists, order in orders]


def _subdivide(queries: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Codes that are equal where both the query and the value are."""
    return queries.astype(np.int64) * len(values) + np.unique(values, return_inverse=True)[1]


def mirror_parity(counts: PairCounts) -> PairCounts:
    """Complete a parity index's counts, so that wrong[..., i, j] is how often j outranks i."""
    pairs, wrong = counts
    return PairCounts(pairs + pairs.swapaxes(-1, -2), wrong + (pairs - wrong).swapaxes(-1, -2))


def cell_total(table: np.ndarray, cell: Cell) -> np.ndarray:
    """Sum table[..., better group, worse group] over a cell."""
    better, worse = (side if isinstance(side, slice) else slice(side, side + 1) for side in cell)
    return table[..., better, worse].sum(axis=(-2, -1))


def error_rate(counts: PairCounts, cell: Cell = (ANY, ANY)) -> np.ndarray:
    """wrong / pairs of a cell, by default overall. NaN where it has no pairs."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return cell_total(counts.wrong, cell) / cell_total(counts.pairs, cell)


def constraint_rates(name: str, counts: PairCounts) -> np.ndarray:
    """A constraint's rates as [..., rate], in the order of `CONSTRAINTS[name].rates`."""
    rates = CONSTRAINTS[name].rates(counts.pairs.shape[-1] - 1)
    values = [sum(error_rate(counts, cell) for cell in rate.cells) for rate in rates]
    return np.stack(values, axis=-1)


def gap(rates: np.ndarray) -> np.ndarray:
    """Highest less lowest of the defined rates on the last axis. NaN with fewer than two."""
    spread = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, spread, np.nan)
