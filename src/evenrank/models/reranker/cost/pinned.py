"""Scores that can be averaged, though some rows are pinned by a score such as ±1e9."""

import numpy as np

from evenrank.kernels.rerank import descend_by_gaps
from evenrank.models.reranker.slots import Slots

# A step between neighbouring scores leads to a pinned row if it is this large, both in typical
# ranges and in the scores' own units. By the first test alone, real scores would look pinned
# beside ties that a little noise has split.
_PINNED = 100
# In typical steps near the cut. A larger step is no part of a typical range.
_LEAP = 1_000
# A sample of the lists spares sorting them all, if the widest is this far below its threshold.
_SAMPLED_LISTS, _MARGIN = 200, 10


def above_lowest(scores: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """Each score less the lowest of its list. List l is the next `sizes[l]` rows.

    A pinned row counts as the nearest one that is not.
    """
    sizes = sizes[sizes > 0]
    starts = np.cumsum(sizes) - sizes
    values = scores - np.repeat(np.minimum.reduceat(scores, starts), sizes)
    if (widest := values.max(initial=0)) <= _PINNED:
        return values
    is_sampled = np.arange(len(sizes)) % (1 + len(sizes) // _SAMPLED_LISTS) == 0
    sample = Slots(sizes[is_sampled], len(scores), 1)
    _, steps = _steps_down(scores[np.repeat(is_sampled, sizes)], sample)
    if _MARGIN * widest < _least_pinned_step(steps, sample, k):
        return values
    whole = Slots(sizes, len(scores), None)
    by_score, steps = _steps_down(scores, whole)
    steps[steps > _least_pinned_step(steps, whole, k)] = 0
    descend_by_gaps(whole.row_starts, steps)
    values[by_score] = steps - np.repeat(steps[starts + sizes - 1], sizes)
    return values


def _steps_down(scores: np.ndarray, lists: Slots) -> tuple[np.ndarray, np.ndarray]:
    """The rows by list and by score, and how far each lies below the one before it in its list."""
    by_score = lists.fill(scores, np.zeros(len(scores)))
    steps = -np.diff(scores[by_score], prepend=0)
    steps[lists.starts[:-1]] = 0
    return by_score, steps


def _least_pinned_step(steps: np.ndarray, lists: Slots, k: int) -> float:
    near_cut = steps[(steps > 0) & (lists.ranks <= 2 * k + 1)]
    if not len(near_cut):
        return _PINNED
    ordinary = steps * (steps < _LEAP * _lower_median(near_cut))
    ranges = np.add.reduceat(ordinary, lists.starts[:-1])
    return _PINNED * max(_lower_median(ranges[ranges > 0]), 1)


def _lower_median(values: np.ndarray) -> float:
    """Never the mean of an ordinary value and a leap."""
    return float(np.quantile(values, 0.5, method="lower"))
