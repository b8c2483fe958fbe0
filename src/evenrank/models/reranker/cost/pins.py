"""Tells the steps that lead to pinned rows, such as those scored ±1e9, from real ones.

Only the ratios of the steps between neighbouring scores count, so no shift or scale changes the
answer. Real steps come in all sizes, however heavy their tail. Pins leave a *void*: a wide range
of sizes that no step of any list has.
"""

import numpy as np

# The ratio across a void. One real step can stand far above all others, but hardly ever two.
_VOID, _VOID_UNDER_ONE = 100, 10_000
# One to the top and one to the foot. More are grades whose ties a little noise has split, or the
# steps of a user whose scores are all large.
_LEAPS_IN_A_LIST = 2


def drop_leaps(steps: np.ndarray, starts: np.ndarray) -> bool:
    """Set to 0 the steps that lead to or from pinned rows, and say whether there were any.

    Args:
        steps: [rows], how far each score is under the one before it in its list, or 0.
        starts: The first row of each list.
    """
    has_leaps = False
    while len(leaps := _largest_leaps(steps, starts)):  # Pins may come in several sizes.
        steps[leaps], has_leaps = 0, True
    return has_leaps


def unpinned(values: np.ndarray, highest: np.ndarray, widest: float) -> np.ndarray:
    """The `values` of rows that were added to lists, with the pinned at the nearer end of theirs.

    Each one's list has values from 0 to its `highest`, and no list has one over `widest`.
    """
    nearest = np.clip(values, 0, highest)
    return np.where(np.abs(values - nearest) > _VOID * widest, nearest, values)


def _largest_leaps(steps: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The rows whose steps lie above a void, if a list has few of those."""
    # A list with both pins and two real scores has one real step in three.
    most = min(_LEAPS_IN_A_LIST * len(starts), 2 * int(np.count_nonzero(steps)) // 3)
    if not most:
        return np.zeros(0, int)
    largest = -np.sort(np.partition(-steps, most)[: most + 1])
    is_void = largest[:-1] / _VOID > largest[1:]
    is_void[0] = largest[0] / _VOID_UNDER_ONE > largest[1]
    for least_leap in largest[:-1][is_void][::-1]:
        leaps = np.flatnonzero(steps >= least_leap)
        lists = np.unique(np.searchsorted(starts, leaps, side="right"))
        if len(leaps) <= _LEAPS_IN_A_LIST * len(lists):
            return leaps
    return np.zeros(0, int)
