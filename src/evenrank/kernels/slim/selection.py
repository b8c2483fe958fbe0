"""Choosing the candidates that enter a working set."""

import numpy as np

from evenrank.kernels.slim.lanes import LANES, count_above, entry_kernel, inner_kernel, load, splat
from evenrank.kernels.slim.problem import BARRED

KEPT = np.float32(1e30)  # The score of a member that must stay.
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
    """A threshold within ±`highest` that about `wanted` scores pass, or more if they are tied.

    Counting is vectorised, which makes bisection several times faster than a partial sort.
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
    """Append to members[:size] the candidates above `threshold`, and return the new size.

    `members` must have one entry more than can be needed.
    """
    for start in range(0, len(scores), LANES):
        if count_above(load(scores, start), splat(threshold)):
            for lane in range(LANES):
                members[np.uintp(size)] = start + lane
                size += scores[np.uintp(start + lane)] > np.float32(threshold)
    return size


@entry_kernel
def add_missing_groups(
    scores: np.ndarray, groups: np.ndarray, members: np.ndarray, size: int, leaders: np.ndarray
) -> int:
    """Append the best candidate of each group that has no member, and return the new size.

    Without one, balance would force every weight to zero. `leaders` is scratch, one a group.
    """
    present, unseen, missing = -2, -1, 0
    for group in range(len(leaders)):
        leaders[group] = unseen
    for slot in range(size):
        leaders[groups[members[slot]]] = present
    leaders[len(leaders) - 1] = present  # The unknown need no member.
    for leader in leaders:
        missing += leader == unseen
    for candidate in range(len(scores) if missing else 0):
        leader = leaders[groups[candidate]]
        if leader != present and scores[candidate] > (BARRED if leader < 0 else scores[leader]):
            leaders[groups[candidate]] = candidate
    for leader in leaders:
        if leader >= 0:
            members[size] = leader
            size += 1
    return size
