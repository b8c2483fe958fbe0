"""The choice of each list's top rows."""

from itertools import pairwise

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.fairness.target import Target
from evenrank.kernels.rerank import fill_slots
from evenrank.metrics.positions import position_weights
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


class Slots:
    """The first `k` positions of lists whose rows stand together, `lengths[l]` for list l."""

    def __init__(self, lengths: np.ndarray, k: int, n_jobs: int | None) -> None:
        self.lengths = np.minimum(lengths, k)
        self.row_starts = np.concatenate([[0], np.cumsum(lengths)])
        self.starts = np.concatenate([[0], np.cumsum(self.lengths)])
        self.n_jobs = None if n_jobs is None else thread_count(n_jobs)
        cuts = np.searchsorted(self.row_starts, range(0, self.row_starts[-1], _ROWS_PER_BLOCK))
        edges = sorted({*cuts.tolist(), len(lengths)})
        self._blocks = [slice(first, stop + 1) for first, stop in pairwise(edges)]

    def ranks(self) -> np.ndarray:
        """Each slot's position in its list, from 1."""
        return np.arange(1, self.starts[-1] + 1) - np.repeat(self.starts[:-1], self.lengths)

    def fill(
        self,
        scores: np.ndarray,
        draws: np.ndarray,
        cells: np.ndarray | None = None,
        cell_offsets: np.ndarray | None = None,
    ) -> np.ndarray:
        """The row in each slot, by descending score plus the offset of its cell."""
        if cells is None or cell_offsets is None:
            cells, cell_offsets = np.zeros(len(scores), np.int32), np.zeros(1)
        chosen = np.empty(self.starts[-1], np.int64)

        def fill_block(_: None, block: slice) -> None:
            scratch = np.empty(self.lengths[block].max())
            bounds = self.row_starts[block], self.starts[block]
            fill_slots(*bounds, scores, draws, cells, cell_offsets, scratch, chosen)

        n_jobs = self.n_jobs if len(self._blocks) > 1 else 1
        list(run_blocks(fill_block, None, self._blocks, n_jobs=n_jobs))
        return chosen

    def in_score_order(
        self, chosen: np.ndarray, scores: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """The same rows, with each list's sorted by their own scores."""
        within = Slots(self.lengths, len(chosen), self.n_jobs)
        return chosen[within.fill(scores[chosen], draws[chosen])]


def gather(lists: Candidates, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The row order that brings each list's rows together, their scores and draws, and lengths.

    Masked rows are left out, so that no offset can bring one back.
    """
    assert lists.tie_keys is not None
    # Sorting values is vectorised, and several times as fast as a stable argsort.
    packed = np.sort(lists.queries.astype(np.int64) << 32 | np.arange(len(lists)))
    order = packed & 0xFFFFFFFF
    lengths = np.bincount(lists.queries, minlength=lists.n_queries)
    if lists.masked is not None:
        order = order[~lists.masked[order]]
        lengths = np.bincount(lists.queries[order], minlength=lists.n_queries)
    merits = lists.order if lists.fine_scores is None else lists.fine_scores
    scores, draws = (
        merits.take(order).astype(np.float64, copy=False),
        draws_for(lists.tie_keys.take(order), seed),
    )
    return order, scores, draws, lengths


def slot_weights(ranks: np.ndarray, target: Target) -> np.ndarray:
    return position_weights(ranks) if target.by_position else np.ones(len(ranks))
