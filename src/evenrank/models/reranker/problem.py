"""Lists made ready for fitting: sorted once, with scores on a common scale."""

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.errors import InputError
from evenrank.fairness.target import Target
from evenrank.kernels.rerank import add_up_slots, descend_by_gaps
from evenrank.limits import MAX_CONSTRAINTS, check_limit
from evenrank.models.reranker.slots import Slots, gather, slot_weights
from evenrank.models.reranker.tallies import Constraints, Tallies

_LARGEST_SCORE = 1e150
_ROUNDING = 1e-11
# In typical gaps between neighbouring rows.
_LEAP = 1_000
# In typical ranges. A wider gap would drown the others in the solvers' rounding.
_WIDEST_GAP = 1e6


class SelectionProblem:
    """Maximise Σ slot weight × score over the choice of rows, subject to the target.

    Rows are sorted by list and then by score, so that nothing depends on the order they came in;
    `order` leads back to it. `scores` are relative to the best of their list, in units of
    `spread`, the range of a typical list.
    """

    def __init__(self, lists: Candidates, target: Target, seed: int, n_jobs: int | None) -> None:
        order, scores, draws, lengths = gather(lists, seed)
        if np.abs(scores).max(initial=0) > _LARGEST_SCORE:
            raise InputError(f"scores beyond ±{_LARGEST_SCORE:g} cannot be added up; rescale them")
        self.target = target
        self.tallies = Tallies(lists, target)
        check_limit(
            "constraints (one for each ordered pair of groups, in each category)",
            sum(
                len(family.tallies) * (len(family.tallies) - 1) for family in self.tallies.families
            ),
            MAX_CONSTRAINTS,
            "Merge groups, or choose fewer categories.",
        )
        self._to_tallies = self.tallies.membership.T
        by_score = Slots(lengths, len(order), n_jobs).fill(scores, draws)
        self.order, self.draws, scores = order[by_score], draws[by_score], scores[by_score]
        self.cells = self.tallies.cells[self.order]
        self.slots = Slots(lengths, target.k, n_jobs)
        self.owners = np.repeat(np.arange(lists.n_queries, dtype=np.int32), lengths)

        gaps = -np.diff(scores, prepend=0)
        gaps[self.slots.row_starts[:-1][lengths > 0]] = 0
        self.spread = self._typical_range(scores, gaps)
        self.scores = np.minimum(gaps, _WIDEST_GAP * self.spread) / self.spread
        descend_by_gaps(self.slots.row_starts, self.scores)
        self.widest = max(1.0, -self.scores.min(initial=0))

        ranks = self.slots.ranks()
        self.weights = slot_weights(ranks, target)
        self.untouched = np.repeat(self.slots.row_starts[:-1], self.slots.lengths) + ranks - 1
        self.best_total, self.tallies_before = self.add_up(self.untouched, self.scores)
        self.ratios = np.array([family.bound.low for family in self.tallies.families])

    def _typical_range(self, scores: np.ndarray, gaps: np.ndarray) -> float:
        """Leaves out leaps, as to a row masked by -1e9, beside which all else would be a tie."""
        places = np.arange(len(gaps)) - self.slots.row_starts[self.owners]
        is_real = gaps > _ROUNDING * np.abs(scores)
        near_cut = gaps[is_real & (places <= 2 * self.target.k)]
        leap = _LEAP * np.median(near_cut) if len(near_cut) else np.inf
        ranges = np.bincount(self.owners, gaps * (is_real & (gaps < leap)))
        return float(np.median(ranges[ranges > 0])) if ranges.any() else 1.0

    def add_up(self, chosen: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted sum of the chosen rows' scores, and their tallies."""
        cell_totals = np.zeros(self.tallies.membership.shape[0])
        total = add_up_slots(chosen, self.weights, scores, self.cells, cell_totals)
        return total, self._to_tallies @ cell_totals

    def choose(self, scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The row in each slot, given an offset for each tally."""
        return self.slots.fill(scores, self.draws, self.cells, self.tallies.membership @ offsets)

    def constraints(self, ratios: np.ndarray) -> Constraints:
        """The linear constraints that hold each family to its entry of `ratios`."""
        return self.tallies.constraints(ratios, self.tallies_before, self.weights.min(initial=1))

    def reached(self, chosen: np.ndarray) -> np.ndarray:
        """Each family's ratio under a choice of rows; NaN where nobody is shown any."""
        return self.tallies.ratios(self.add_up(chosen, self.scores)[1])
