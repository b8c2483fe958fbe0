"""How far the mix of groups at the top of each list is from the mix in its pool."""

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

    `groups` and `run_ends` follow the lists, which begin at `starts`. Within a run of tied rows a
    group's count is hypergeometric, which gives the expectation over their orders exactly.
    `counts` [3, group] and `chances` [len(discounts) + 1] are scratch space.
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
