"""Normalising scores to *effective scores*, whose unit is a typical list's range of scores.

Multipliers are added to effective scores, so the controller works alike for a model of any scale.
"""

import math

import numpy as np

from evenrank.kernels.live.totals import (
    SCALE_BINS,
    SCALES,
    UNSENT,
    TotalsView,
    cell,
    decayed_total,
    inner,
    leaf,
)

# A gap this many times the median gap is a cliff: the rows beyond it were pinned to the top or the
# bottom with an extreme score, and do not count toward the list's range.
_CLIFF = 1e4
_MOST_GAPS = 41
# The factor by which a list's unit may differ from its range, and the widest gap in that unit.
_LEEWAY, _WIDEST_GAP = 16.0, 1e6
_LEAST_RANGE, _MOST_RANGE = 2.0**-1000, 2.0**700


@inner
def score_range(scores: np.ndarray, k: int) -> float:
    """The range of one list's descending `scores`, without pinned rows. 0 if all are equal.

    It takes the median of the first few positive gaps, and extends from that gap in both
    directions up to the first cliff.
    """
    gaps, places = np.empty(_MOST_GAPS), np.empty(_MOST_GAPS, np.int64)
    count, most = 0, min(2 * k + 5, _MOST_GAPS)
    for row in range(1, len(scores)):
        gap = scores[row - 1] - scores[row]
        if gap > 0 and count < most:
            at = count
            while at and gaps[at - 1] > gap:
                gaps[at], places[at], at = gaps[at - 1], places[at - 1], at - 1
            gaps[at], places[at], count = gap, row, count + 1
    if not count:
        return 0.0
    cliff, last = _CLIFF * gaps[(count - 1) // 2], places[(count - 1) // 2]
    first = last - 1
    while first and scores[first - 1] - scores[first] <= cliff:
        first -= 1
    while last + 1 < len(scores) and scores[last] - scores[last + 1] <= cliff:
        last += 1
    return min(max(scores[first] - scores[last], _LEAST_RANGE), _MOST_RANGE)


@leaf
def list_unit(totals: TotalsView, list_range: float) -> float:
    """Record a list's range of scores, and return the unit to divide its scores by.

    The unit is the mean of the ranges near the median of all lists, kept within a factor of 16 of
    this list's. Ranges are counted and summed in a histogram whose bins grow by a factor of 16,
    since histograms add up across replicas and medians do not.
    """
    if not list_range:
        return 1.0
    counts, sums = cell(totals, SCALES, 0, 0, 0), cell(totals, SCALES, 0, 1, 0)
    place = min(max(math.frexp(list_range)[1] // 4 + SCALE_BINS // 2, 0), SCALE_BINS - 1)
    totals.cells[UNSENT, counts + place] += totals.weight
    totals.cells[UNSENT, sums + place] += totals.weight * list_range
    half = 0.0
    for place in range(SCALE_BINS):
        half += decayed_total(totals, counts + place) / 2
    middle, below = 0, decayed_total(totals, counts)
    while below < half and middle + 1 < SCALE_BINS:
        middle += 1
        below += decayed_total(totals, counts + middle)
    count, total = 0.0, 0.0
    for place in range(max(middle - 1, 0), min(middle + 2, SCALE_BINS)):
        count += decayed_total(totals, counts + place)
        total += decayed_total(totals, sums + place)
    return min(max(total / count, list_range / _LEEWAY), list_range * _LEEWAY)


@inner
def to_effective_scores(scores: np.ndarray, unit: float) -> np.ndarray:
    """Convert descending `scores` [n] to multiples of `unit`, counted down from 0.

    Huge gaps are capped, so that a multiplier added to the result is not lost to rounding.
    """
    effective_scores = np.zeros(len(scores))
    for row in range(1, len(scores)):
        effective_scores[row] = effective_scores[row - 1] - min(
            (scores[row - 1] - scores[row]) / unit, _WIDEST_GAP
        )
    return effective_scores
