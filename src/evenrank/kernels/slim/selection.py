"""Choosing which candidates enter a working set, by a threshold on their scores.

`scores` is float32 [padded candidates], higher for a more promising one. BARRED excludes a
candidate and KEPT forces it in.
"""

import numpy as np

from evenrank.kernels.slim.lanes import LANES, count_above, entry_kernel, inner_kernel, load, splat
from evenrank.kernels.slim.problem import BARRED

KEPT = np.float32(1e30)  # A score above any threshold, for a member that must stay.
MAX_ROUNDS = 60
ROUNDS_THAT_DROP = 12  # Later rounds only add members, which rules out a cycle.
_BISECTIONS = 14


@inner_kernel
def count_scores(scores: np.ndarray, threshold: float) -> int:
    """The number of scores above `threshold`."""
    count = 0
    for start in range(0, len(scores), LANES):
        count += count_above(load(scores, start), splat(threshold))
    return count


@entry_kernel
def threshold_for(scores: np.ndarray, wanted: int, highest: float) -> float:
    """A threshold within ±`highest` that about `wanted` scores exceed, or more if they are tied.

    It bisects: counting is vectorised, which makes that several times faster than a partial sort.
    """
    low, high = -highest, highest
    if count_scores(scores, low) <= wanted:
        return low
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        count = count_scores(scores, middle)
        if count < wanted:
            high = middle
        else:
            low = middle
            if count <= wanted + wanted // 8:
                break
    return low


@entry_kernel
def collect(scores: np.ndarray, threshold: float, members: np.ndarray, size: int) -> int:
    """Append the candidates that score above `threshold` to `members[:size]`. Returns the new size.

    The loop writes before it tests, to avoid a branch, so `members` needs one spare entry.
    """
    for start in range(0, len(scores), LANES):
        if count_above(load(scores, start), splat(threshold)):
            for lane in range(LANES):
                members[np.uintp(size)] = start + lane
                size += scores[np.uintp(start + lane)] > np.float32(threshold)
    return size


@entry_kernel
def add_missing_groups(
    scores: np.ndarray,
    groups: np.ndarray,
    members: np.ndarray,
    size: int,
    best_by_group: np.ndarray,
) -> int:
    """Append the best candidate of each group that has no member. Returns the new size.

    With a group missing, the balance term would force every weight to zero. `best_by_group`
    [groups + 1] is scratch space.
    """
    present, unseen, missing = -2, -1, 0
    for group in range(len(best_by_group)):
        best_by_group[group] = unseen
    for slot in range(size):
        best_by_group[groups[members[slot]]] = present
    best_by_group[len(best_by_group) - 1] = present  # The unknown group needs no member.
    for best in best_by_group:
        missing += best == unseen
    for candidate in range(len(scores) if missing else 0):
        best = best_by_group[groups[candidate]]
        if best != present and scores[candidate] > (BARRED if best < 0 else scores[best]):
            best_by_group[groups[candidate]] = candidate
    for best in best_by_group:
        if best >= 0:
            members[size] = best
            size += 1
    return size
