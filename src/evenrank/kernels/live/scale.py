"""Scores in units of a typical list's range, so that prices need not know their scale."""

import math

import numpy as np

from evenrank.kernels.live.totals import (
    SCALE_BINS,
    SCALES,
    UNSENT,
    TotalsView,
    cell,
    inner,
    leaf,
    recent,
)

# A gap this many times the usual one parts sunk or pinned rows from the rest.
_CLIFF = 1e4
_MOST_GAPS = 41
# How far a list's unit may be from its own range, and the widest gap in those units.
_LEEWAY, _WIDEST_GAP = 16.0, 1e6
_LEAST_RANGE, _MOST_RANGE = 2.0**-1000, 2.0**700


@inner
def score_range(scores: np.ndarray, k: int) -> float:
    """The range of falling scores, between the cliffs on either side of their usual gap."""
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
def list_unit(ledger: TotalsView, own: float) -> float:
    """Count a list's range, and give the mean of those near the median of all.

    Ranges are counted and summed in bins that are each 16 times the last: unlike a median itself,
    those add up across replicas.
    """
    if not own:
        return 1.0
    counts, sums = cell(ledger, SCALES, 0, 0, 0), cell(ledger, SCALES, 0, 1, 0)
    place = min(max(math.frexp(own)[1] // 4 + SCALE_BINS // 2, 0), SCALE_BINS - 1)
    ledger.cells[UNSENT, counts + place] += ledger.weight
    ledger.cells[UNSENT, sums + place] += ledger.weight * own
    half = 0.0
    for place in range(SCALE_BINS):
        half += recent(ledger, counts + place) / 2
    middle, below = 0, recent(ledger, counts)
    while below < half and middle + 1 < SCALE_BINS:
        middle += 1
        below += recent(ledger, counts + middle)
    count, total = 0.0, 0.0
    for place in range(max(middle - 1, 0), min(middle + 2, SCALE_BINS)):
        count += recent(ledger, counts + place)
        total += recent(ledger, sums + place)
    return min(max(total / count, own / _LEEWAY), own * _LEEWAY)


@inner
def in_units(scores: np.ndarray, unit: float) -> np.ndarray:
    """Falling scores, from 0. Cliffs are lowered, so that rounding cannot swallow a price."""
    merits = np.zeros(len(scores))
    for row in range(1, len(scores)):
        merits[row] = merits[row - 1] - min((scores[row - 1] - scores[row]) / unit, _WIDEST_GAP)
    return merits
