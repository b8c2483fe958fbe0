"""Shortest paths where arcs may cost less than nothing, and no cycle does."""

import numpy as np

from evenrank.runtime.jit import kernel

FAR = 2**62


@kernel()
def shorten(
    starts: np.ndarray, heads: np.ndarray, costs: np.ndarray, distances: np.ndarray
) -> None:
    """Lower `distances` until no arc offers a shorter way, by Bellman and Ford's queue.

    The arcs of node v are `starts[v]:starts[v + 1]`. A node at FAR has not been reached.
    """
    count = len(distances)
    queue, is_queued = np.empty(count, np.int64), np.zeros(count, np.bool_)
    first = waiting = 0
    for node in range(count):
        if distances[node] < FAR:
            queue[waiting], is_queued[node] = node, True
            waiting += 1
    while waiting:
        node = queue[first]
        first, waiting, is_queued[node] = (first + 1) % count, waiting - 1, False
        for arc in range(starts[node], starts[node + 1]):
            head, distance = heads[arc], distances[node] + costs[arc]
            if distance < distances[head]:
                distances[head] = distance
                if not is_queued[head]:
                    queue[(first + waiting) % count], is_queued[head] = head, True
                    waiting += 1
