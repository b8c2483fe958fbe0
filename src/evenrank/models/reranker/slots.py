"""Fills each list's top k with its best rows, in compiled blocks, under any cap and limit."""

from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.target import Target
from evenrank.kernels.changes import limit_lists
from evenrank.kernels.choosing import choose_lists, count_under_cap
from evenrank.kernels.rerank import fill_slots
from evenrank.metrics.positions import discounts, position_weights
from evenrank.runtime.blocks import run_blocks, thread_count

_ROWS_PER_BLOCK = 250_000


def draws_for(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each key, by SplitMix64, so that no id is favoured in ties."""
    mixed = keys.astype(np.uint64)
    mixed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(11)) * 2.0**-53


class Cap(NamedTuple):
    """At most `most` rows of a list from one provider; 0 is no cap. `providers` has each row's."""

    providers: np.ndarray = np.zeros(0, np.int32)
    most: int = 0
    n_providers: int = 0

    @classmethod
    def of(cls, lists: Candidates, target: Target, order: np.ndarray) -> "Cap":
        """The target's cap on the rows that `order` lists, in that order."""
        cap = target.find(ProviderCap)
        if cap is None or lists.providers is None:
            return cls()
        providers = lists.providers.take(order).astype(np.int32, copy=False)
        return cls(providers, cap.max_per_provider, int(providers.max(initial=0)) + 1)

    def room(
        self, list_of_row: np.ndarray, free: np.ndarray, staying: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the cap leaves for the `free` rows, beside the chosen rows that are `staying`.

        Returns:
            Each free row's place among the pairs of a list and a provider, each pair's list, and
            how many more rows each pair may have. Rows with no provider have no limit.
        """
        keys, kept = (
            list_of_row[rows].astype(np.int64) << 32 | (self.providers[rows] + 1)
            for rows in (free, staying)
        )
        pairs, places = np.unique(keys, return_inverse=True)
        kept.sort()
        taken = np.searchsorted(kept, pairs, "right") - np.searchsorted(kept, pairs)
        return places, pairs >> 32, np.where(pairs & 0xFFFFFFFF, self.most - taken, len(free))

    def for_kernel(self) -> tuple[np.ndarray, int, np.ndarray]:
        """The kernels' arguments: each row's provider, the cap, and a counter for each provider."""
        return self.providers, self.most, np.zeros(self.n_providers + 1, np.int32)


class ChangeLimit(NamedTuple):
    """A limit on each list's *changes*: its chosen rows that are not *insiders*, its plain top k.

    Attributes:
        is_insider: bool[rows].
        most: [lists], the changes that each may have. Both are empty if there is no limit.
    """

    is_insider: np.ndarray = np.zeros(0, bool)
    most: np.ndarray = np.zeros(0, np.int64)

    @property
    def is_set(self) -> bool:
        """Whether there is a limit."""
        return len(self.most) > 0

    def spare(self, list_of_row: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[lists], the changes that are left beside these chosen rows; negative if too many."""
        outsiders = rows[~self.is_insider[rows]]
        return self.most - np.bincount(list_of_row[outsiders], minlength=len(self.most))

    def allowing(self, list_of_row: np.ndarray, rows: np.ndarray) -> "ChangeLimit":
        """With each list's limit raised as far as these chosen rows need."""
        return self._replace(most=self.most - np.minimum(self.spare(list_of_row, rows), 0))


class Slots:
    """The first `k` positions of some lists, whose rows stand together: `lengths[l]` for list l.

    `k` may be given for each list.

    Attributes:
        lengths: [lists], the number of slots, which is less than k if the rows or the cap allow no
            more.
        starts: [lists + 1], where each list's slots start.
        row_starts: [lists + 1], where each list's rows start.
        limit: What `fill` holds each list to, but for the changes that the cap forces.
    """

    def __init__(
        self, lengths: np.ndarray, k: int | np.ndarray, n_jobs: int | None, cap: Cap | None = None
    ) -> None:
        self.cap, self.row_starts = cap or Cap(), np.concatenate([[0], np.cumsum(lengths)])
        self.limit = ChangeLimit()
        if self.cap.most:
            lengths = np.zeros(len(lengths), np.int64)
            count_under_cap(self.row_starts, *self.cap.for_kernel(), lengths)
        self.lengths = np.minimum(lengths, k)
        self.starts = np.concatenate([[0], np.cumsum(self.lengths)])
        self.n_jobs = None if n_jobs is None else thread_count(n_jobs)
        cuts = np.searchsorted(self.row_starts, range(0, self.row_starts[-1], _ROWS_PER_BLOCK))
        edges = sorted({*cuts.tolist(), len(lengths)})
        self._blocks = [slice(first, stop + 1) for first, stop in pairwise(edges)]

    def limited(self, limit: ChangeLimit) -> "Slots":
        """The same slots under this limit."""
        slots = copy(self)
        slots.limit = limit
        return slots

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each slot's position in its list, from 1."""
        return np.arange(1, self.starts[-1] + 1) - np.repeat(self.starts[:-1], self.lengths)

    def fill(
        self,
        scores: np.ndarray,
        draws: np.ndarray,
        cells: np.ndarray | None = None,
        cell_offsets: np.ndarray | None = None,
        cell_bonuses: np.ndarray | None = None,
    ) -> np.ndarray:
        """The row in each slot, by descending score plus the offset of its cell.

        With `cell_bonuses`, that sum is weighted by position, and a bonus is not.
        """
        if cells is None or cell_offsets is None:
            cells, cell_offsets = np.zeros(len(scores), np.int32), np.zeros(1)
        bonuses = cell_bonuses if cell_bonuses is not None and cell_bonuses.any() else np.zeros(0)
        chosen = np.empty(self.starts[-1], np.int64)

        def fill_block(_: None, block: slice) -> None:
            longest = self.lengths[block].max()
            rows = self.row_starts[block], self.starts[block], scores, draws, cells, cell_offsets
            terms = bonuses, *self.cap.for_kernel(), discounts(longest)
            if self.cap.most or len(bonuses):
                choose_lists(*rows, *terms, chosen)
            else:
                fill_slots(*rows, np.empty(longest), chosen)
            if self.limit.is_set:
                limit_lists(*rows, *terms, self.limit.is_insider, self.limit.most[block], chosen)

        n_jobs = self.n_jobs if len(self._blocks) > 1 else 1
        list(run_blocks(fill_block, None, self._blocks, n_jobs=n_jobs))
        return chosen

    def in_score_order(
        self, chosen: np.ndarray, scores: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """The same rows, with each list's sorted by their own scores."""
        within = Slots(self.lengths, len(chosen), self.n_jobs)
        return chosen[within.fill(scores[chosen], draws[chosen])]


def gather(
    lists: Candidates, seed: int, target: Target | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Bring each list's rows together.

    Masked rows are left out, so that no offset can bring one back. So are items to which a `target`
    gives a capacity of 0.

    Returns:
        The rows' numbers in their new order, their scores and draws in that order, and each list's
        number of rows.
    """
    assert lists.tie_keys is not None
    # Sorting values is vectorised, and several times as fast as a stable argsort.
    packed = np.sort(lists.queries.astype(np.int64) << 32 | np.arange(len(lists)))
    order = packed & 0xFFFFFFFF
    if lists.masked is not None:
        order = order[~lists.masked[order]]
    if target and target.capacity and lists.catalogue and lists.items is not None:
        order = order[(lists.catalogue.limits(target.capacity) > 0)[lists.items[order]]]
    kept = lists.queries if len(order) == len(lists) else lists.queries[order]
    scores = lists.order if lists.fine_scores is None else lists.fine_scores
    scores, draws = (
        scores.take(order).astype(np.float64, copy=False),
        draws_for(lists.tie_keys.take(order), seed),
    )
    return order, scores, draws, np.bincount(kept, minlength=lists.n_queries)


def are_own(lists: Candidates, order: np.ndarray) -> np.ndarray:
    """For the rows that `order` lists, whether each can be an insider: widening did not add it."""
    return np.ones(len(order), bool) if lists.is_added is None else ~lists.is_added[order]


def slot_weights(ranks: np.ndarray, target: Target) -> np.ndarray:
    """What a slot at each rank counts for: its position weight if the target has any, or else 1."""
    return position_weights(ranks) if target.by_position else np.ones(len(ranks))
