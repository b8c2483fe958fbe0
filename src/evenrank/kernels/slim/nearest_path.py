"""The approximate solver behind `max_neighbors`: SLIM on a shortlist of nearest neighbours.

Each predicted row may use only the candidates nearest to it by cosine similarity, with places
reserved for each group so that balance stays possible. The Gram path solves that small problem.
"""

import numpy as np
from scipy import sparse

from evenrank.kernels.slim.gram import gram_of
from evenrank.kernels.slim.gram_path import solve_with_gram
from evenrank.kernels.slim.problem import PredictedRows, Problem, Solved, join, restrict
from evenrank.kernels.slim.products import overlaps_with

_RESERVED = 0.75  # The fraction of the shortlist that is divided among the groups, by share.


def solve_among_nearest(problem: Problem, predicted: PredictedRows, count: int) -> Solved:
    """Fit each predicted row on a shortlist of `count` candidates, starting from zero weights.

    `count` is less than the number of candidates. The violations cover only the shortlist.
    """
    return join([_solve_bundle(problem, each, count) for each in predicted.bundles()])


def _choose(
    problem: Problem, predicted: PredictedRows, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Shortlist candidates for up to 16 rows. Returns them, ascending, and their overlaps R·r.

    Both are [predicted, count]. Candidates are taken by tier, and by distance within a tier: 0 is
    each group's nearest, 1 the rest of its reserved places, 2 all others, and 3 the row itself.
    """
    finalists = []
    for group, share in enumerate([*problem.shares, None]):
        members = np.flatnonzero(problem.groups[: len(problem.squares)] == group).astype(np.uint32)
        overlaps = overlaps_with(problem, predicted, members)
        distances = overlaps * -(problem.squares[members] ** -0.5).astype(np.float32)
        lanes = np.flatnonzero(np.isin(predicted.self_index, members))
        distances[lanes, np.searchsorted(members, predicted.self_index[lanes])] = np.inf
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
    """The column indices of each row's `count` smallest values, the smallest first."""
    if count >= values.shape[1]:
        return values.argsort()
    places = np.argpartition(values, count)[:, :count]
    return np.take_along_axis(places, np.take_along_axis(values, places, 1).argsort(), 1)


def _solve_bundle(problem: Problem, predicted: PredictedRows, count: int) -> Solved:
    """Solve up to 16 rows on their shortlists, and map the weights back to all candidates."""
    outside, zero = np.full(1, -1, np.int32), sparse.csr_matrix((1, count), dtype=np.float32)
    candidates, overlaps = _choose(problem, predicted, count)
    parts = []
    for lane, chosen in enumerate(candidates):
        one = slice(lane, lane + 1)
        single = PredictedRows(
            predicted.rows,
            predicted.ids[one],
            outside,
            predicted.squares[one],
            predicted.balanced[one],
            zero,
        )
        gram = gram_of(problem, chosen)
        parts.append(solve_with_gram(restrict(problem, chosen), gram, single, overlaps[lane]))
    solved = join(parts)
    local = solved.weights.tocoo()
    entries = local.data, candidates[local.row, local.col], solved.weights.indptr
    return solved._replace(weights=sparse.csr_matrix(entries, shape=predicted.start.shape))
