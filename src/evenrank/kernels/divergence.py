"""The sums behind NDKL: the KL divergence of each top-i's mix of groups from its pool's mix."""

import math

import numpy as np

from evenrank.runtime.jit import kernel

_NEGLIGIBLE = 1e-17


@kernel()
def discounted_divergence(
    groups: np.ndarray,
    run_ends: np.ndarray,
    starts: np.ndarray,
    pool_groups: np.ndarray,
    pool_starts: np.ndarray,
    discounts: np.ndarray,
    counts: np.ndarray,
    chances: np.ndarray,
    divergence: np.ndarray,
) -> None:
    """divergence[query] += Σ_i discounts[i] · E[KL(mix of the first i + 1 rows ‖ mix of the pool)].

    The expectation is over all orders of tied rows. It is exact, since within a run of ties the
    number of a group's rows among the first few is hypergeometric.

    Args:
        groups: [rows]. The group of each ranked row, by query and then by rank.
        run_ends: [rows]. The position in its list just after the row's run of ties.
        starts: [queries + 1]. Where each query begins in those two.
        pool_groups: [pool rows]. The group of each candidate, by query.
        pool_starts: [queries + 1]. Where each query begins in that.
        discounts: [depth]. The weight of each position.
        counts: [3, groups]. Scratch space, which must come zeroed.
        chances: [depth + 1]. Scratch space.
        divergence: [queries]. The result, which is added to.
    """
    in_pool, above, tied = counts[0], counts[1], counts[2]
    for query in range(len(divergence)):
        for group in range(len(in_pool)):
            in_pool[group] = above[group] = 0
        for row in range(pool_starts[query], pool_starts[query + 1]):
            in_pool[pool_groups[row]] += 1
        pool_size = pool_starts[query + 1] - pool_starts[query]
        start, place = starts[query], 0
        depth = min(starts[query + 1] - start, len(discounts))
        while place < depth:
            run_end = run_ends[start + place]
            for row in range(start + place, start + run_end):
                tied[groups[row]] += 1
            for group in range(len(in_pool)):
                if above[group] + tied[group] == 0:
                    continue
                # chances[count]: that `count` of the group's tied rows have been drawn so far.
                chances[0], fewest, most = 1.0, 0, 0
                for position in range(place, min(run_end, depth)):
                    left = run_end - position
                    most += 1
                    chances[most] = 0.0
                    for count in range(most, fewest, -1):
                        moved = chances[count - 1] * (tied[group] - count + 1) / left
                        chances[count] += moved
                        chances[count - 1] -= moved
                    while chances[most] < _NEGLIGIBLE:
                        most -= 1
                    while chances[fewest] < _NEGLIGIBLE:
                        fewest += 1
                    for count in range(fewest, most + 1):
                        share = (above[group] + count) / (position + 1)
                        if share > 0:
                            term = share * math.log(share * pool_size / in_pool[group])
                            divergence[query] += discounts[position] * chances[count] * term
                above[group] += tied[group]
                tied[group] = 0
            place = run_end
