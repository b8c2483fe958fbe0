"""Shortest paths in a graph with negative arc costs but no negative cycle, for min-cost flow."""

import numpy as np

from evenrank.runtime.jit import kernel

FAR = 2**62


@kernel()
def shorten(
    starts: np.ndarray, heads: np.ndarray, costs: np.ndarray, distances: np.ndarray
) -> None:
    """Lower `distances` [nodes] in place to the shortest ones, by queue-based Bellman–Ford.

    Node v has the arcs `starts[v]:starts[v + 1]`, which lead to `heads` at the integer `costs`.
    Every node that starts below FAR is a source. A node that ends at FAR cannot be reached.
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
