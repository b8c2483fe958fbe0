"""The approximate solver: each target may use only its nearest candidates, by cosine."""

import numpy as np

from evenrank.kernels.blocks import spans
from evenrank.kernels.slim.gram import gram_of
from evenrank.kernels.slim.gram_path import solve_with_gram
from evenrank.kernels.slim.lanes import LANES
from evenrank.kernels.slim.problem import Problem, Solved, Targets, join, restrict
from evenrank.kernels.slim.products import overlaps_with
from evenrank.kernels.slim.sparse_path import examine, new_bundle, read_solution


def solve_among_nearest(problem: Problem, targets: Targets, count: int) -> Solved:
    """Solve each target on `count` candidates, fewer than there are.

    The violations cover all candidates; `converged` speaks only of the chosen ones.
    """
    reserved = [
        (np.flatnonzero(members), max(1, int(share * count * 0.75)))
        for members, share in zip(problem.membership, problem.shares, strict=True)
    ]
    bundles = (targets.take(slice(*span)) for span in spans(len(targets.ids), LANES))
    return join([_solve_bundle(problem, each, count, reserved) for each in bundles])


def _solve_bundle(
    problem: Problem, targets: Targets, count: int, reserved: list[tuple[np.ndarray, int]]
) -> Solved:
    bundle = new_bundle(problem, targets)
    bundle.weights[:] = 0
    used, converged = [], []
    for lane, overlaps in enumerate(overlaps_with(problem, targets)):
        likeness = overlaps * problem.scales[: len(overlaps)]
        chosen = _choose(likeness, targets.own[lane], count, reserved)
        target = targets.take(slice(lane, lane + 1))
        target = target._replace(own=np.full(1, -1, np.int32), start=target.start[:, chosen])
        solved, bundle.ledgers[lane] = solve_with_gram(
            restrict(problem, chosen), gram_of(problem, chosen), target, overlaps[chosen]
        )
        used.append(chosen[solved.weights.indices])
        bundle.weights[used[-1], lane] = solved.weights.data
        converged.append(solved.converged[0])
    members = np.unique(np.concatenate(used))
    examine(problem, targets, bundle, members)
    solved = read_solution(problem, bundle, members, len(targets.ids))
    return solved._replace(converged=np.array(converged))


def _choose(
    likeness: np.ndarray, own: int, count: int, reserved: list[tuple[np.ndarray, int]]
) -> np.ndarray:
    """Each group's best for its reserved places, and the best of the rest for the others."""
    if own >= 0:
        likeness[own] = -1
    # Each group's very best goes before all, in case the reserved places add up to too many.
    first_place = np.finfo(np.float32).max
    for members, places in reserved:
        best = members[_top(likeness[members], places)]
        best = best[best != own]
        if len(best):
            leader = best[likeness[best].argmax()]
            likeness[best], likeness[leader] = first_place / 2, first_place
    return np.sort(_top(likeness, count)).astype(np.uint32)


def _top(values: np.ndarray, count: int) -> np.ndarray:
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]
