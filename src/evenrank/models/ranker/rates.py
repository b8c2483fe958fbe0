"""Measures all the rates that a fit constrains, exactly or through smooth surrogates.

A `PairIndex` counts the pairs in the wrong order by cell, where a cell is (the better row's group,
the worse row's group). Every pairwise rate is linear in those counts:

    rates = matrix @ wrong + offset

Solvers see only that map, so a constraint that is added to `metrics.pairwise.CONSTRAINTS` works
with all of them. A pair's *margin* is the better row's score less the worse row's. Top-k selection
rates are not about pairs: they come from `SelectionRates`, and follow the pairwise rates.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.kernels import pairs as kernels
from evenrank.limits import MAX_CONSTRAINTS, check_limit
from evenrank.metrics.clicks import never_shown
from evenrank.metrics.pair_index import PairCounts, PairIndex, Window
from evenrank.metrics.pairwise import (
    ANY,
    CONSTRAINTS,
    Cell,
    continuous_indexes,
    mirror_parity,
    parity_index,
)
from evenrank.models.ranker.results import RateResult, SampleResult
from evenrank.models.ranker.scorer import linear_scores
from evenrank.models.ranker.top_k import SCOPES, SelectionRates

CONTINUOUS, USER_GROUP = "continuous", "user_group"
CONSTRAINT_NAMES = (*CONSTRAINTS, CONTINUOUS, USER_GROUP)
# Several group columns are held as their crossing. One column's rates under the other constraints
# are averages of the crossed groups', and so are bounded with them. Under these they are not.
HELD_BY_COLUMN = ("in_group", "symmetric")
ERROR = 0  # the overall pairwise error is always the first rate
_FEW_TERMS = 4  # with no more columns, BLAS is slower than a plain loop


class RateName(NamedTuple):
    """What a rate measures, and the number of `pairs` in its smallest cell. With 0 it is undefined.

    For a selection rate, `constraint` is its scope and `pairs` is its group's number of rows.
    `column` is set if the groups are those of one of several crossed columns.
    """

    constraint: str
    group: str | None
    versus: str | None
    pairs: int
    column: str | None = None


class _RateRow(NamedTuple):
    """One row of `RateTable.matrix`, before the indexes' cells are laid end to end."""

    name: RateName
    weights: dict[int, np.ndarray | float]  # for each index that it uses, a weight for each cell
    offset: float = 0.0


class RateTable:
    """The overall pairwise error and the rates of some constraints, on one set of labelled rows.

    Args:
        constraints: Names from `CONSTRAINT_NAMES`.
        examples: The rows.
        n_jobs: Threads for counting.
        k: If given, the groups' selection rates in the top k are measured too.
        places, whole_pool: As in `SelectionRates`.

    Attributes:
        names: What each rate measures. Every array of rates is in this order.
        matrix: [rate, cell], over the cells of all pair indexes. A selection rate's row is zero.
        offset: [rate].
        n_pairs: The number of pairs.
        top: Measures the selection rates. None without `k`.
        top_k_slice: Where the selection rates are among all rates.
    """

    def __init__(
        self,
        constraints: Sequence[str],
        examples: Candidates,
        n_jobs: int,
        k: int | None = None,
        places: np.ndarray | None = None,
        whole_pool: bool = False,
    ) -> None:
        assert examples.labels is not None
        queries, labels, groups = examples.queries, examples.labels, examples.groups_or_unknown
        self.examples, self.n_jobs, self._constraint_names = examples, n_jobs, constraints
        self._labelled = partial(
            PairIndex, queries, labels, n_jobs=n_jobs, weights=examples.pair_weights
        )
        self._indexes = [self._labelled(groups.codes, len(groups.names))]
        weights, self.n_pairs = _averaging(self._indexes[0].pairs, [(ANY, ANY)])
        rows = [_RateRow(RateName("overall", None, None, self.n_pairs), {0: weights})]
        for name in constraints:
            if name in CONSTRAINTS:
                rows += self._group_rows(name, queries, groups)
            elif name == USER_GROUP and examples.user_groups:
                rows += self._user_group_rows(queries, examples.user_groups)
            elif name == CONTINUOUS and examples.attribute is not None:
                rows += self._continuous_rows(queries, labels, examples.attribute)
        if by_column := [name for name in constraints if name in HELD_BY_COLUMN]:
            for part in groups.parts:
                rows += self._column_rows(by_column, part)
        self.top = None if k is None else SelectionRates(examples, k, places, whole_pool)
        self.top_k_slice = slice(len(rows), None)
        for scope, sizes in zip(SCOPES, self.top.sizes if self.top else (), strict=False):
            by_group = zip(groups.names, sizes, strict=True)
            rows += [
                _RateRow(RateName(scope, name, None, int(size)), {}) for name, size in by_group
            ]
        self.names = [row.name for row in rows]
        self._families: dict[str, dict[str | None, list[int]]] = {}
        for position, rate in enumerate(self.names):
            families = self._families.setdefault(rate.constraint, {})
            families.setdefault(rate.column, []).extend([position] if rate.pairs else [])
        self.offset = np.array([row.offset for row in rows])
        self.matrix = np.zeros((len(rows), sum(index.size**2 for index in self._indexes)))
        for line, row in zip(self.matrix, rows, strict=True):
            for position, (_, cells) in enumerate(self._split(line)):
                cells[:] = row.weights.get(position, 0)

    def of_parts(self, parts: Sequence[np.ndarray]) -> "RateTable":
        """The same rates on subsets of the rows, given by index and laid end to end.

        No pair joins two subsets: a query that is in several becomes a list in each, with a
        proportional share of its top k.
        """
        rows = self.examples.take(np.concatenate(parts))
        part = np.repeat(np.arange(len(parts)), [len(indices) for indices in parts])
        lists, queries = np.unique(part * rows.n_queries + rows.queries, return_inverse=True)
        origins = lists % rows.n_queries  # the list that each new list is a part of
        rows = rows.renumbered(queries, origins)
        if not self.top:
            return RateTable(self._constraint_names, rows, self.n_jobs)
        places = self.top.ks[origins] * np.bincount(queries) / self.top.lengths[origins]
        return RateTable(
            self._constraint_names, rows, self.n_jobs, self.top.k, places, self.top.whole_pool
        )

    def defined(self, constraint: str, column: str | None = None) -> np.ndarray:
        """The positions of a constraint's rates that have pairs: the groups', or one column's."""
        return np.array(self._families.get(constraint, {}).get(column, []), np.intp)

    def columns(self, constraint: str) -> list[str | None]:
        """None for the groups, and then each crossed column that a constraint is also held for."""
        return list(self._families.get(constraint, [None]))

    def count(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """The exact 0/1 rates [rate] under `scores` [row], and the share of pairs that are tied."""
        counts = [index.wrong_and_tied(scores) for index in self._indexes]
        wrong = np.concatenate([cells.ravel() for cells, _ in counts])
        rates = self.matrix @ wrong + self.offset
        if self.top:
            rates[self.top_k_slice] = self.top.count(scores)
        return rates, float(counts[0][1].sum() / self.n_pairs)

    def impact(self, rates: np.ndarray) -> float:
        """The lowest impact ratio: 0 if it is undefined, and 1 if no top k is measured."""
        return self.top.lowest_ratio(rates[self.top_k_slice]) if self.top else 1.0

    def gaps(self, rates: np.ndarray, constraints: Sequence[str]) -> dict[str, float]:
        """Each constraint's gap, the widest of its `columns`. NaN with under two defined rates."""

        def widest(name: str) -> float:
            families = (rates[self.defined(name, column)] for column in self.columns(name))
            spreads = [np.ptp(family) for family in families if len(family) > 1]
            return float(max(spreads, default=np.nan))

        return {name: widest(name) for name in constraints}

    def describe(
        self, rates: np.ndarray, constraints: Sequence[str], min_impact: float | None = None
    ) -> SampleResult:
        """An entry of `results_`, with the gaps of these `constraints`."""
        records = [
            RateResult(
                constraint=name.constraint,
                group=name.group,
                versus=name.versus,
                pairs=name.pairs,
                value=float(value) if name.pairs else None,
            )
            for name, value in zip(self.names, rates, strict=True)
        ]
        for record, name in zip(records, self.names, strict=True):
            if name.column is not None:
                record["column"] = name.column
        gaps = self.gaps(rates, constraints)
        result: SampleResult = {
            "pairs": self.n_pairs,
            "error": float(rates[ERROR]),
            "gaps": {name: None if np.isnan(value) else value for name, value in gaps.items()},
            "rates": records[ERROR + 1 : self.top_k_slice.start],
        }
        if self.top:
            result["impact"] = self.top.describe(rates[self.top_k_slice], min_impact)
        if self.examples.propensities:
            result["propensities"] = self.examples.propensities.source
            result["unseen"] = self._never_shown
        if self.examples.raw_clicks is not None:
            result["raw_clicks"] = self.examples.raw_clicks
        return result

    @cached_property
    def _never_shown(self) -> str | None:
        """For clicks, why the rows that were never shown keep a gap from passing, if they do."""
        rows = self.examples
        reason = never_shown(rows, filter(None, [rows.groups]), filter(None, [rows.user_groups]))
        return None if reason is None else str(reason)

    def ramp(
        self, features: np.ndarray, weights: np.ndarray, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A linear model's surrogate rates [rate], and their Jacobian [rate, term].

        A pair with margin d counts as clip((width − d) / (2·width), 0, 1) of an error.
        """
        below, inside, differences = self.window_sums(features, weights, -width, width)
        slopes = -differences / (2 * width)
        wrong = below + inside / 2 + slopes @ weights
        rates, jacobian = self.matrix @ wrong + self.offset, self.matrix @ slopes
        if self.top:
            soft = self.top.soften(features @ weights, width)
            rates[self.top_k_slice] = soft.rates
            # Short lists do not move, so a group's two rates differ in slope by a factor alone.
            sizes = np.maximum(self.top.sizes, 1)
            of_all = [soft.slopes(unit) @ features for unit in np.eye(len(sizes.T), sizes.size)]
            of_complete = of_all * (sizes[0] / sizes[1])[:, None]
            jacobian[self.top_k_slice] = np.vstack([of_all, of_complete])
        return rates, jacobian

    def window_sums(
        self, features: np.ndarray, weights: np.ndarray, low: float, high: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sums over pairs by their margin under the linear model `features @ weights`.

        Returns:
            The pairs with a margin under `low` [cell]; those with a margin from `low` to `high`
            [cell]; and over the latter, the sum of the better row's features less the worse row's
            [cell, term].
        """

        def values_of(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
            block = features[rows]
            if len(weights) > _FEW_TERMS:
                return block @ weights, block
            return linear_scores(block, np.append(weights, 0)), block

        tables, scores = [], None
        for index in self._indexes:
            if index.has_few_pairs:
                tables.append(index.sum_listed(values_of, low, high))
                continue
            scores = values_of(slice(None))[0] if scores is None else scores
            parts = index.map_windows(scores, low, high, partial(_block_sums, features))
            tables.append(sum(parts, np.zeros(())).reshape(index.size**2, -1))
        table = np.concatenate(tables)
        return table[:, 0], table[:, 1], table[:, 2:]

    def row_slopes(
        self, scores: np.ndarray, multipliers: np.ndarray, low: float, high: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of `multipliers` · rates, if each pair's error has slope −1 in its margin.

        Only pairs with a margin from `low` to `high` count.

        Returns:
            The derivative by each score [row], and the total absolute weight of the row's pairs
            [row], which bounds that derivative and stands in for a second one.
        """
        totals = np.zeros((2, len(scores)))
        for index, cells in self._split(-multipliers @ self.matrix):
            if cells.any():
                for rows, part in index.map_windows(scores, low, high, partial(_weigh, cells)):
                    totals[:, rows] += part
        return totals[0], totals[1]

    def _split(self, line: np.ndarray) -> Iterator[tuple[PairIndex, np.ndarray]]:
        """Views of a vector over all cells, as one square table for each index."""
        start = 0
        for index in self._indexes:
            yield index, line[start : start + index.size**2].reshape(index.size, index.size)
            start += index.size**2

    def _group_rows(self, name: str, queries: np.ndarray, groups: Groups) -> Iterator[_RateRow]:
        """The rates of a constraint on the groups of what is ranked."""
        constraint, n_groups = CONSTRAINTS[name], len(groups.names)
        rates = constraint.rates(n_groups)
        advice = f"{name} on {n_groups} groups needs that many: merge groups, or use marginal."
        check_limit("constraints", 2 * len(rates), MAX_CONSTRAINTS, advice)
        pairs = self._indexes[0].pairs
        if not constraint.uses_labels:
            self._indexes.append(parity_index(queries, groups.codes, n_groups, n_jobs=self.n_jobs))
            mixed = self._indexes[-1].pairs
            pairs, mirrored = mirror_parity(PairCounts(mixed, np.zeros_like(mixed)))
        for rate in rates:
            weights, n_pairs = _averaging(pairs, rate.cells)
            versus = None if rate.versus is None else groups.names[rate.versus]
            label = RateName(name, groups.names[rate.group], versus, n_pairs)
            if constraint.uses_labels:
                yield _RateRow(label, {0: weights})
            else:  # The index counts i over j. The errors of j over i are the other such pairs.
                last = len(self._indexes) - 1
                yield _RateRow(
                    label, {last: weights - weights.T}, float(np.vdot(weights, mirrored))
                )

    def _column_rows(self, constraints: Sequence[str], groups: Groups) -> Iterator[_RateRow]:
        """The rates of some constraints on the groups of one of the crossed columns."""
        self._indexes.append(index := self._labelled(groups.codes, len(groups.names)))
        for name in constraints:
            for rate in CONSTRAINTS[name].rates(len(groups.names)):
                weights, n_pairs = _averaging(index.pairs, rate.cells)
                versus = None if rate.versus is None else groups.names[rate.versus]
                label = RateName(name, groups.names[rate.group], versus, n_pairs, groups.attribute)
                yield _RateRow(label, {len(self._indexes) - 1: weights})

    def _user_group_rows(self, queries: np.ndarray, groups: Groups) -> Iterator[_RateRow]:
        """The error in the lists that each group of users gets."""
        self._indexes.append(index := self._labelled(groups.codes[queries], len(groups.names)))
        for code, name in enumerate(groups.names):
            weights, n_pairs = _averaging(index.pairs, [(code, code)])
            yield _RateRow(
                RateName(USER_GROUP, name, None, n_pairs), {len(self._indexes) - 1: weights}
            )

    def _continuous_rows(
        self, queries: np.ndarray, labels: np.ndarray, attribute: np.ndarray
    ) -> Iterator[_RateRow]:
        """The error on pairs whose better row has the larger attribute, and the smaller.

        See `continuous_indexes`. It also holds for a ramp, which has f(d) + f(−d) = 1.
        """
        first = len(self._indexes)
        self._indexes += continuous_indexes(queries, labels, attribute, self.n_jobs)
        against, equal = (cells.sum() for cells in self._indexes[0].wrong_and_tied(attribute))
        smaller = int(against - equal / 2)
        larger = int(self.n_pairs - equal - smaller)
        for side, n_pairs, sign in [("larger", larger, 1), ("smaller", smaller, -1)]:
            half = 0.5 / n_pairs if n_pairs else 0.0
            yield _RateRow(
                RateName(CONTINUOUS, side, None, n_pairs),
                {0: half, first: -half, first + 1: sign * half, first + 2: -sign * half},
                -sign * half * smaller,
            )


def _averaging(pairs: np.ndarray, cells: list[Cell]) -> tuple[np.ndarray, int]:
    """Weights [group, group] that turn counts of errors into the sum of the `cells`' error rates.

    Also returns the number of pairs in the smallest of those cells.
    """
    weights = np.zeros_like(pairs)
    totals = [float(pairs[cell].sum()) for cell in cells]
    fewest = max(round(min(totals)), 0)  # A few weighted clicks can total under 0.
    if fewest:
        for cell, total in zip(cells, totals, strict=True):
            weights[cell] += 1 / total
    return weights, fewest


def _block_sums(features: np.ndarray, window: Window) -> np.ndarray:
    """One block's part of `window_sums`: [group, group, 2 + term]."""
    differences = np.zeros((*window.below.shape, features.shape[1]))
    kernels.sum_differences(
        window.as_better, window.as_worse, window.groups, features[window.rows], differences
    )
    return np.dstack([window.below, window.inside, differences])


def _weigh(cells: np.ndarray, window: Window) -> tuple[np.ndarray | slice, np.ndarray]:
    """One block's part of `row_slopes`: its rows, and their two sums [2, row]."""
    part = np.zeros((2, len(window.groups)))
    kernels.weigh_rows(window.as_better, window.as_worse, window.groups, cells, part[0], part[1])
    return window.rows, part
