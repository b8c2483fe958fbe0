"""Each group's selection rate, which is the share of its rows that reach their list's top k.

`count` gives the exact rates, as an audit counts them. `soften` gives a differentiable surrogate
for the solvers: a soft top-k, in which a row is selected by a logistic curve of its score.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from evenrank.data.candidates import Candidates
from evenrank.data.truncation import Truncation
from evenrank.metrics.positions import Placement
from evenrank.models.ranker.results import GroupImpact, ImpactResult

# A list that leaves nobody out of its top k may be truncated, and looks fair under any model. If
# such lists matter, the ratio must also hold among the complete lists alone. So every rate is kept
# for two scopes.
ALL_LISTS = "top"
SCOPES = ALL_LISTS, "top_of_whole_lists"
_SOFTNESS = 0.4  # a logistic curve of this scale is about as steep as a ramp from −1 to 1
_ROUNDING_SHARE = 0.1
_MOST_STEPS, _PRECISION = 50, 1e-7


def is_stretched(counted: float, places: float) -> bool:
    """Whether rounding has moved a total of top-k `places` by more than a tenth, to `counted`.

    It happens when a list is split into parts, of which each gets a whole number of places.
    """
    return bool(abs(counted - places) > _ROUNDING_SHARE * places)


class SoftTopK(NamedTuple):
    """Surrogate selection rates and their gradient."""

    rates: np.ndarray  # [scope × group]
    # From multipliers [scope × group] to the derivative [row] of multipliers · rates.
    slopes: Callable[[np.ndarray], np.ndarray]


class SelectionRates:
    """Measures the groups' selection rates under any scores of one set of lists.

    Rates are flat arrays [scope × group], divided by the selection rate of all rows together, so
    that 1 is parity.

    Args:
        examples: The lists and each row's group.
        k: The places of a list.
        places: [list]. If the lists are parts of longer ones, each part's fractional share of k.
        whole_pool: The user's word that no list is truncated.

    Attributes:
        lengths: The rows of each list.
        ks: The places of each list, rounded.
        sizes: [scope, group]. A group's rows in all lists, and in those longer than their k.
        truncation: Which lists may be truncated, judging by their lengths alone.
    """

    def __init__(
        self, examples: Candidates, k: int, places: np.ndarray | None, whole_pool: bool
    ) -> None:
        self.whole_pool = whole_pool
        self._lists = Candidates(
            queries=examples.queries, n_queries=examples.n_queries, cut_at=examples.cut_at
        )
        self._groups, queries = examples.groups_or_unknown, examples.queries
        self.k, self.lengths = k, np.bincount(queries, minlength=examples.n_queries)
        places = np.full(examples.n_queries, k) if places is None else places
        self.ks = np.maximum(places.round(), 1).astype(int)
        self._is_stretched = is_stretched(
            np.minimum(self.lengths, self.ks).sum(), np.minimum(self.lengths, places).sum()
        )
        self._usual_k = int(np.median(self.ks))
        self._overall_rate = float(np.minimum(self.lengths, self.ks).sum() / len(queries))
        self._is_long = self.lengths > self.ks
        self.sizes = np.array([self._groups.sizes, self._by_group(self._is_long[queries])])
        self.truncation = self._truncation_under(np.arange(len(queries), dtype=float))

    @property
    def fewest_places(self) -> float:
        """The top-k places that the smallest group would get at parity."""
        return float(self._overall_rate * self.sizes[0].min())

    @property
    def standard_error(self) -> float:
        """Roughly the standard error of a ratio near 1, between two groups of the smallest size."""
        return float(np.sqrt(2 * (1 - self._overall_rate) / max(self.fewest_places, 1)))

    def _truncation_under(self, scores: np.ndarray) -> Truncation:
        """Which lists may be truncated. A tie across the k-th place can make a long list one."""
        return Truncation.of(
            self._lists.with_scores(scores), self._usual_k, vouched=self.whole_pool
        )

    def count(self, scores: np.ndarray) -> np.ndarray:
        """The exact rates under `scores` [row]. All are 0 if ties leave too few rows unselected."""
        truncation, selected = self._truncation_under(scores), self.selected(scores)
        of_all = of_complete = self._by_group(selected) / np.maximum(self.sizes[0], 1)
        if truncation.needs_retest:
            queries = self._lists.queries
            is_complete = (np.bincount(queries, selected == 0) > 0)[queries]
            sizes = np.maximum(self._by_group(is_complete), 1)
            of_complete = self._by_group(selected * is_complete) / sizes
        if not (truncation.has_rates and selected.min() == 0):
            return np.zeros(self.sizes.size)
        return np.concatenate([of_all, of_complete]) / self._overall_rate

    def tied_places(self, scores: np.ndarray) -> float:
        """The share of the top-k places that depend on how a tie is broken."""
        selected = self.selected(scores)
        return float(selected[selected < 1].sum() / selected.sum())

    def ratios(self, rates: np.ndarray) -> np.ndarray:
        """Impact ratios [scope, group]. NaN for a group with no rows, or if nobody is selected."""
        rates = np.where(self.sizes[0] > 0, rates.reshape(2, -1), np.nan)
        best = np.fmax.reduce(rates, axis=1, keepdims=True)
        return rates / np.where(best > 0, best, np.nan)

    def lowest_ratio(self, rates: np.ndarray) -> float:
        """The lowest impact ratio in either scope, or 0 if a scope has none."""
        return float(np.nan_to_num(np.fmin.reduce(self.ratios(rates), axis=1)).min())

    def describe(self, rates: np.ndarray, min_impact: float | None) -> ImpactResult:
        """The `impact` entry of `results_`."""
        ratios = self.ratios(rates)
        lowest, of_complete = map(_plain, np.fmin.reduce(ratios, axis=1))
        shares = np.where(np.isnan(ratios[0]), np.nan, rates[: len(ratios[0])] * self._overall_rate)
        by_group = zip(self._groups.names, self.sizes[0], shares, ratios[0], strict=True)
        groups = [
            GroupImpact(group=name, rows=int(size), rate=_plain(share), ratio=_plain(ratio))
            for name, size, share, ratio in by_group
        ]
        result = ImpactResult(
            k=self.k,
            ratio=lowest,
            ratio_in_whole_lists=of_complete,
            groups=groups,
            required=min_impact,
        )
        if self._is_stretched:
            result["stretched"] = True
        if self.truncation.cut_length:
            result["cut_length"] = self.truncation.cut_length
        return result

    def soften(self, scores: np.ndarray, width: float) -> SoftTopK:
        """Surrogate rates under `scores` [row], about as steep as a ramp of half-width `width`.

        A row counts as logistic((score − threshold) / scale), where each list's threshold is set so
        that its rows add up to k.
        """
        queries, scale = self._lists.queries, _SOFTNESS * width
        is_long, chances = self._is_long[queries], self._chances(scores / scale)
        density = is_long * chances * (1 - chances) / scale
        units = 1 / (np.maximum(self.sizes, 1) * self._overall_rate)
        in_all_lists, in_long_lists = np.where(is_long, chances, 1), is_long * chances
        rates = units * [self._by_group(in_all_lists), self._by_group(in_long_lists)]
        totals = np.maximum(self._by_list(density), 1e-300)

        def slopes(multipliers: np.ndarray) -> np.ndarray:
            by_group = (multipliers.reshape(2, -1) * units).sum(axis=0)
            by_row = np.append(by_group, 0)[self._groups.codes]  # The unknown's code is −1.
            # A list has k places, so what one row gains, the rows near its threshold lose.
            return density * (by_row - (self._by_list(density * by_row) / totals)[queries])

        return SoftTopK(rates.ravel(), slopes)

    def _chances(self, scores: np.ndarray) -> np.ndarray:
        """Each row's soft selection [row], given scores in units of the logistic scale.

        Newton's method finds the thresholds of all lists at once, on the log-odds of the selected
        share. It falls back to bisection where a step would leave the bracket.
        """
        queries, lengths = self._lists.queries, np.maximum(self.lengths, 1)
        wanted = logit(np.where(self._is_long, self.ks / lengths, 0.5))
        scores = scores - (self._by_list(scores) / lengths)[queries]
        spread = np.sqrt(self._by_list(scores**2))
        low, high = -spread - wanted, spread - wanted
        cuts = -wanted * np.sqrt(1 + spread**2 / (3 * lengths))
        cuts = np.clip(cuts, low, high)
        for _ in range(_MOST_STEPS):
            chances = expit(scores - cuts[queries])
            shares = np.clip(self._by_list(chances) / lengths, 1e-15, 1 - 1e-15)
            excess = self._is_long * (logit(shares) - wanted)
            is_open = np.abs(excess) > _PRECISION
            if not is_open.any():
                break
            low, high = np.where(excess > 0, cuts, low), np.where(excess < 0, cuts, high)
            steepness = self._by_list(chances * (1 - chances)) / (lengths * shares * (1 - shares))
            moved = cuts + excess / np.maximum(steepness, 1e-12)
            moved = np.where((low < moved) & (moved < high), moved, (low + high) / 2)
            cuts = np.where(is_open, moved, cuts)
        return chances

    def selected(self, scores: np.ndarray) -> np.ndarray:
        """[row]: 1 in the top k, 0 outside it, and a share for a tie across the k-th place."""
        queries, selected = self._lists.queries, np.zeros(len(scores))
        placement = Placement(queries, scores, self._lists.n_queries)
        for k in np.unique(self.ks):
            selected = np.where((self.ks == k)[queries], placement.selected(int(k)), selected)
        return selected

    def _by_list(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._lists.queries, values, self._lists.n_queries)

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return self._groups.totals(values)[1:]


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
