"""The approximate solver: each target may use only its nearest candidates, by cosine."""

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.gram import gram_of
from evenrank.kernels.slim.gram_path import solve_with_gram
from evenrank.kernels.slim.problem import Problem, Solved, Targets, join, restrict
from evenrank.kernels.slim.products import overlaps_with

_RESERVED = 0.75  # The part of the places that is divided among the groups, by their shares.


def solve_among_nearest(problem: Problem, targets: Targets, count: int) -> Solved:
    """Solve each target on `count` candidates, fewer than there are, and from zero weights.

    The violations cover only those candidates.
    """
    return join([_solve_bundle(problem, each, count) for each in targets.bundles()])


def _choose(problem: Problem, targets: Targets, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to 16 targets' candidates, ascending, and their overlaps: two arrays [targets, count].

    First comes each group's nearest member, then the others for which it has reserved places,
    and then the nearest of the rest.
    """
    finalists = []
    for group, share in enumerate([*problem.shares, None]):
        members = np.flatnonzero(problem.groups[: len(problem.squares)] == group).astype(np.uint32)
        overlaps = overlaps_with(problem, targets, members)
        distances = overlaps * -(problem.squares[members] ** -0.5).astype(np.float32)
        lanes = np.flatnonzero(np.isin(targets.own, members))
        distances[lanes, np.searchsorted(members, targets.own[lanes])] = np.inf
        best = _smallest(distances, count)
        overlaps, distances = (np.take_along_axis(a, best, 1) for a in (overlaps, distances))
        tiers = np.full(best.shape, 2)
        if share is not None:
            tiers[:, : int(share * count * _RESERVED)], tiers[:, :1] = 1, 0
        tiers[np.isinf(distances)] = 3
        finalists.append((members[best], overlaps, distances, tiers))
    candidates, overlaps, distances, tiers = map(np.hstack, zip(*finalists, strict=True))
    winners = np.lexsort((distances, tiers))[:, :count]
    winners = np.take_along_axis(winners, np.take_along_axis(candidates, winners, 1).argsort(), 1)
    return np.take_along_axis(candidates, winners, 1), np.take_along_axis(overlaps, winners, 1)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's `count` smallest values, in order."""
    if count >= values.shape[1]:
        return values.argsort()
    places = np.argpartition(values, count)[:, :count]
    return np.take_along_axis(places, np.take_along_axis(values, places, 1).argsort(), 1)


def _solve_bundle(problem: Problem, targets: Targets, count: int) -> Solved:
    outside, zero = np.full(1, -1, np.int32), sparse.csr_matrix((1, count), dtype=np.float32)
    candidates, overlaps = _choose(problem, targets, count)
    parts = []
    for lane, chosen in enumerate(candidates):
        one = slice(lane, lane + 1)
        target = Targets(
            targets.rows,
            targets.ids[one],
            outside,
            targets.squares[one],
            targets.balanced[one],
            zero,
        )
        gram = gram_of(problem, chosen)
        parts.append(solve_with_gram(restrict(problem, chosen), gram, target, overlaps[lane]))
    solved = join(parts)
    local = solved.weights.tocoo()
    entries = local.data, candidates[local.row, local.col], solved.weights.indptr
    return solved._replace(weights=sparse.csr_matrix(entries, shape=targets.start.shape))
