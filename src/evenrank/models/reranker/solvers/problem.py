"""The optimisation problem that every solver works on: lists sorted once, on a common scale."""

from copy import copy
from functools import cached_property

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.errors import InputError
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.target import Target
from evenrank.kernels.rerank import add_up_slots, descend_by_gaps
from evenrank.kernels.swaps import Counting, find_extremes, find_regrets
from evenrank.limits import MAX_PLACEMENTS, check_limit
from evenrank.metrics.positions import discounts
from evenrank.models.reranker.slots import Cap, ChangeLimit, Slots, are_own, gather, slot_weights
from evenrank.models.reranker.tallies import Aims, Tallies

_LARGEST_SCORE = 1e150
_ROUNDING = 1e-11
# In typical gaps between neighbouring rows.
_LEAP = 1_000
# In typical ranges. A wider gap would drown the others in the solvers' rounding.
_WIDEST_GAP = 1e6
_TIE = 1e-9


class SelectionProblem:
    """Maximise Σ slot weight × score over the choice of rows, subject to the target.

    Rows are sorted by list and then by score, so that nothing depends on the order they came in. A
    *choice* is an array with the row in each slot, list after list.

    Attributes:
        tallies: What each row counts toward.
        aims: Tighter ratios than the target's, which make up for the rows of unknown group.
        order: [rows], each one's number among the candidates.
        scores: [rows], relative to the best of their list, in units of `spread`.
        spread: The range of a typical list's scores.
        draws: [rows], seeded numbers in [0, 1) that settle ties.
        cells: [rows], each one's cell in `tallies`.
        list_of_row: [rows], each one's list.
        slots: The slots to fill, and `weights` their position weights, or ones.
        plain: The best choice under any cap and limit alone. `best_total` is its score, and
            `before` its totals.
        finest_gap: The smallest gap between two scores that are not tied.
        widest: The range of the widest list, and at least 1.
    """

    def __init__(
        self,
        lists: Candidates,
        target: Target,
        seed: int,
        n_jobs: int | None,
        retests: bool = False,
    ) -> None:
        self.target, self.tallies = target, Tallies(lists, target, retests=retests)
        self.by_position = target.by_position
        self.aims: Aims = {}
        order, scores, draws, lengths = gather(lists, seed, target)
        if np.abs(scores).max(initial=0) > _LARGEST_SCORE:
            raise InputError(f"scores beyond ±{_LARGEST_SCORE:g} cannot be added up; rescale them")
        if self.by_position and not self.tallies.weighted.all():
            what = "pairs of a row and a position in one list, under targets on exposure and slots"
            longest = int(lengths.max(initial=0))
            check_limit(what, longest * min(longest, target.k), MAX_PLACEMENTS, "Lower k.")
        by_score = Slots(lengths, len(order), n_jobs).fill(scores, draws)
        self.order, self.draws, scores = order[by_score], draws[by_score], scores[by_score]
        self.cells = self.tallies.cells[self.order]
        self.slots = Slots(lengths, target.k, n_jobs, Cap.of(lists, target, self.order))
        self.list_of_row = np.repeat(np.arange(lists.n_queries, dtype=np.int32), lengths)

        gaps = -np.diff(scores, prepend=0)
        gaps[self.slots.row_starts[:-1][lengths > 0]] = 0
        self.spread = self._typical_range(scores, gaps)
        self.scores = np.minimum(gaps, _WIDEST_GAP * self.spread) / self.spread
        self.finest_gap = self.scores.min(initial=1, where=self.scores > _TIE)
        ties = np.count_nonzero(self.scores <= _TIE) - np.count_nonzero(lengths)
        self.has_ties = bool(ties > len(lengths) / 100)
        descend_by_gaps(self.slots.row_starts, self.scores)
        self.widest = max(1.0, -self.scores.min(initial=0))
        membership = self.tallies.membership
        starts, members = membership.indptr.astype(np.int64), membership.indices.astype(np.int64)
        self.counting = Counting(self.cells, starts, members, self.tallies.weighted)
        self._weigh_slots()

    def _weigh_slots(self) -> None:
        slots = self.slots
        self.weights = slot_weights(slots.ranks, self.target)
        plain = np.repeat(slots.row_starts[:-1], slots.lengths) + slots.ranks - 1
        if slots.cap.most:
            plain = slots.fill(-np.arange(len(self.scores), dtype=float), self.draws)
        self._start_from(plain)

    def _start_from(self, plain: np.ndarray) -> None:
        self.plain, self.best_total = plain, self.add_up(plain, self.scores)[0]
        self.before = self.tallies.totals(self.order[plain], self.slots.ranks)

    def aiming_at(self, aims: Aims) -> "SelectionProblem":
        """The same problem with these `aims`."""
        tighter = copy(self)
        tighter.aims = aims
        return tighter

    def shortened(self, lengths: np.ndarray) -> "SelectionProblem":
        """The same problem with only `lengths[l]` slots in list l, and no limit on changes."""
        shorter, slots = copy(self), self.slots
        vars(shorter).pop("extremes", None)
        shorter.slots = Slots(np.diff(slots.row_starts), lengths, slots.n_jobs, slots.cap)
        shorter._weigh_slots()
        return shorter

    def limited_to(self, max_changed: int) -> "SelectionProblem":
        """The same problem with so many changes in each list, or those that its cap forces."""
        is_own, starts = are_own(self.tallies.lists, self.order), self.slots.row_starts
        own_before = np.append(0, np.cumsum(is_own))
        places = own_before[:-1] - own_before[starts][self.list_of_row]
        most = np.full(len(self.slots.lengths), max_changed)
        limit = ChangeLimit(is_own & (places < self.target.k), most)
        plain = self.plain
        if (limit.spare(self.list_of_row, plain) < 0).any():
            # Rows that were added to a list may outscore its insiders.
            plain = self.slots.limited(limit).fill(self.scores, self.draws)
        limited = self.under(limit.allowing(self.list_of_row, plain))
        if plain is not self.plain:
            limited._start_from(plain)
        return limited

    def under(self, limit: ChangeLimit) -> "SelectionProblem":
        """The same problem under this limit on changes, which `plain` must keep."""
        limited = copy(self)
        vars(limited).pop("extremes", None)
        limited.slots = self.slots.limited(limit)
        return limited

    def flattened(
        self, dual_scores: np.ndarray, multipliers: np.ndarray, chosen: np.ndarray
    ) -> "SelectionProblem":
        """An approximation around `chosen` that has no positions, so that a flow solves it.

        A row that rises past chosen ones gains at the weight of the position that it has reached.
        Its new score is that piecewise linear gain, and includes the multipliers of exposure.
        """
        values, slots = dual_scores + self.by_cell(multipliers)[0][self.cells], self.slots
        weights = discounts(slots.lengths.max(initial=1))
        flat, slopes = copy(self), np.convolve(np.pad(weights, 1, "edge"), [0.5, 0.5], "valid")
        flat.scores, lengths = slopes[0] * values, slots.lengths[self.list_of_row]
        for place, fall in enumerate(-np.diff(slopes)):
            rivals = values[chosen.take(slots.starts[:-1] + place, mode="clip")][self.list_of_row]
            flat.scores -= fall * np.minimum(values, rivals) * (place < lengths)
        flat.by_position, flat.weights = False, np.ones(len(self.weights))
        flat.best_total = flat.add_up(flat.choose(flat.scores, 0 * multipliers), flat.scores)[0]
        return flat

    def _typical_range(self, scores: np.ndarray, gaps: np.ndarray) -> float:
        """The median range of a list's scores.

        It leaves out leaps, as to a row masked by -1e9, beside which all else would be a tie.
        """
        places = np.arange(len(gaps)) - self.slots.row_starts[self.list_of_row]
        is_real = gaps > _ROUNDING * np.abs(scores)
        near_cut = gaps[is_real & (places <= 2 * self.target.k)]
        leap = _LEAP * np.median(near_cut) if len(near_cut) else np.inf
        ranges = np.bincount(self.list_of_row, gaps * (is_real & (gaps < leap)))
        return float(np.median(ranges[ranges > 0])) if ranges.any() else 1.0

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that each tally could be, were it the only one."""
        slots, count = self.slots, self.tallies.count
        least, most = np.zeros(count), np.zeros(count)
        until = np.append(0, np.cumsum(discounts(slots.lengths.max(initial=0))))
        caps = np.full(count, self.target.k)
        if cap := self.target.find(ProviderCap):
            caps[self.tallies.of_table("provider")] = cap.max_per_provider
        lists = slots.row_starts, slots.starts, self.counting
        find_extremes(*lists, until, caps, *slots.limit, np.zeros(count, np.int64), least, most)
        return least, most

    def jittered(self, jitter: float) -> np.ndarray:
        """The scores plus `jitter` times each row's draw."""
        return self.scores + jitter * self.draws

    def add_up(self, chosen: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted sum of the chosen rows' scores, and their tallies."""
        by_cell = np.zeros((2, self.tallies.membership.shape[0]))
        total = add_up_slots(chosen, self.weights, scores, self.cells, by_cell)
        return total, self.tallies.of_cells(*by_cell)

    def by_cell(self, multipliers: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Each cell's offset, and where positions count, its bonus for a slot at any position."""
        membership, weighted = self.tallies.membership, self.tallies.weighted
        if not self.by_position or weighted.all():
            return membership @ multipliers, None
        return membership @ (multipliers * weighted), membership @ (multipliers * ~weighted)

    def choose(self, scores: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """The choice that each list makes by itself, given a multiplier for each tally."""
        return self.slots.fill(scores, self.draws, self.cells, *self.by_cell(multipliers))

    def values(self, scores: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """[rows], what each is worth, with its multipliers, in the last slot of a list."""
        offsets, bonuses = self.by_cell(multipliers)
        values = scores + offsets[self.cells]
        if self.by_position:
            values *= self.weights.min(initial=1)
        return values if bonuses is None else values + bonuses[self.cells]

    def marked(self, rows: np.ndarray) -> np.ndarray:
        """bool[rows], true for these."""
        marks = np.zeros(len(self.scores), bool)
        marks[rows] = True
        return marks

    def is_over_limit(self, rows: np.ndarray) -> np.ndarray:
        """bool[lists]: whether these rows give a list more changes than its limit."""
        if not self.slots.limit.is_set:
            return np.zeros(len(self.slots.lengths), bool)
        return self.slots.limit.spare(self.list_of_row, rows) < 0

    def regrets(self, is_chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[rows], what the cheapest swap that takes each one in or out would cost."""
        regrets, slots = np.empty(len(values)), self.slots
        rules = *slots.cap.for_kernel(), *slots.limit
        find_regrets(slots.row_starts, is_chosen, values, *rules, regrets)
        return regrets
