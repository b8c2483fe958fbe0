"""Choosing a list's best rows where a plain top k will not do.

That is under a cap on each provider's rows, or with Lagrange multipliers on both slots and
exposure. Row i at position p is then worth `weights[p] * values[i] + bonuses[i]`: `values` are the
scores plus the multipliers on exposure, and `bonuses` the multipliers on slots.

`providers` has each row's provider, or -1. A `cap` of 0 means no cap. `used` [providers + 1] is
scratch space that must be all 0, and is left so. Its last entry takes the counts of provider -1.
"""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel(inline="always")
def _sift_down(heap: np.ndarray, size: int, at: int, keys: np.ndarray, draws: np.ndarray) -> None:
    """Sift `heap[at]` down a max-heap of rows, ordered by key and then by draw."""
    row = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            is_tied = keys[right] == keys[left]
            child += draws[right] > draws[left] if is_tied else keys[right] > keys[left]
        best = heap[child]
        if keys[best] < keys[row] or (keys[best] == keys[row] and draws[best] <= draws[row]):
            break
        heap[at], at = best, child
    heap[at] = row


@kernel()
def take_best(
    heap: np.ndarray,
    keys: np.ndarray,
    draws: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    taken: np.ndarray,
) -> tuple[int, int]:
    """Pop the best rows that the cap allows from `heap` into `taken`, counting them in `used`.

    `heap` may come in any order. Returns the number taken, and the number left in `heap`.
    """
    size, count = len(heap), 0
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(heap, size, at, keys, draws)
    while size and count < len(taken):
        row, size = heap[0], size - 1
        heap[0] = heap[size]
        _sift_down(heap, size, 0, keys, draws)
        if cap and providers[row] >= 0:
            if used[providers[row]] == cap:
                continue
            used[providers[row]] += 1
        taken[count] = row
        count += 1
    return count, size


@kernel()
def _assign(
    rows: np.ndarray,
    values: np.ndarray,
    bonuses: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill `chosen` with the subsequence of `rows` that is worth most, by dynamic programming.

    `rows` must be sorted by descending value. Position weights fall, so a best list is in that
    order too, and it only remains to decide which rows to skip.
    """
    size, spare = len(chosen), len(rows) - len(chosen)
    best = np.full(size + 1, -np.inf)
    best[0] = 0
    # takes[place, skipped]: whether `place` takes the next row, after `skipped` rows were left out.
    takes = np.zeros((size, spare + 1), np.bool_)
    for at in range(len(rows)):
        for place in range(min(at, size - 1), max(at - spare, 0) - 1, -1):
            utility = best[place] + weights[place] * values[rows[at]] + bonuses[rows[at]]
            if utility > best[place + 1] or at == place:
                best[place + 1], takes[place, at - place] = utility, True
    for place in range(size - 1, -1, -1):
        while not takes[place, spare]:
            spare -= 1
        chosen[place] = rows[place + spare]


@kernel()
def choose_list(
    values: np.ndarray,
    bonuses: np.ndarray,
    draws: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Fill `chosen` [k] with the indices of one list's best rows. Returns how many the cap allowed.

    `values`, `draws` and `providers` are [n], and `weights` is [k]. `bonuses` is [n], or empty to
    go by value alone. With both bonuses and a cap the result may not be optimal, since a provider
    is represented by the rows that are best at the last position.
    """
    n, size = len(values), min(len(chosen), len(values))
    heap, taken = np.empty(n, np.int64), np.empty(n, np.int64)
    keys = np.empty(n)
    for row in range(n):
        heap[row] = row
        keys[row] = weights[size - 1] * values[row] + bonuses[row] if len(bonuses) else values[row]
    size, left = take_best(heap, keys, draws, providers, cap, used, taken[:size])
    count = size
    if len(bonuses) and size:
        # A row that all of these beat at the first position too is beaten at every position.
        least, rivals = np.inf, 0
        for row in taken[:size]:
            least = min(least, weights[0] * values[row] + bonuses[row])
        for row in heap[:left]:
            if weights[0] * values[row] + bonuses[row] > least:
                heap[rivals] = row
                rivals += 1
        count += take_best(heap[:rivals], keys, draws, providers, cap, used, taken[size:])[0]
    for at in range(count if cap else 0):
        used[providers[taken[at]]] = 0
    if len(bonuses) and size:
        take_best(taken[:count], values, draws, providers, 0 * cap, used, heap[:count])
        _assign(heap[:count], values, bonuses, weights, chosen[:size])
    else:
        for at in range(size):
            chosen[at] = taken[at]
    return size


@kernel()
def choose_lists(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    scores: np.ndarray,
    draws: np.ndarray,
    cells: np.ndarray,
    cell_offsets: np.ndarray,
    cell_bonuses: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Run `choose_list` on every list, in the layout of `kernels.rerank`.

    A row's value is its score plus its cell's offset, and its bonus is its cell's. `cell_bonuses`
    may be empty. No list may have more slots than it can fill under the cap.
    """
    for list_index in range(len(starts) - 1):
        first, stop = starts[list_index], starts[list_index + 1]
        values = np.empty(stop - first)
        bonuses = np.empty(stop - first if len(cell_bonuses) else 0)
        for at in range(len(values)):
            values[at] = scores[first + at] + cell_offsets[cells[first + at]]
        for at in range(len(bonuses)):
            bonuses[at] = cell_bonuses[cells[first + at]]
        rows = chosen[slot_starts[list_index] : slot_starts[list_index + 1]]
        list_providers = providers[first:stop]
        for at in range(
            choose_list(
                values, bonuses, draws[first:stop], list_providers, cap, used, weights, rows
            )
        ):
            rows[at] += first


@kernel(_nrt=False, forceinline=True)
def could_hold(providers: np.ndarray, size: int, cap: int, used: np.ndarray) -> int:
    """How many of a list's `size` rows could be shown together under the cap."""
    if cap:
        for provider in providers:
            used[provider] += 1
            size -= provider >= 0 and used[provider] > cap
        for provider in providers:
            used[provider] = 0
    return size


@kernel()
def count_under_cap(
    starts: np.ndarray, providers: np.ndarray, cap: int, used: np.ndarray, counts: np.ndarray
) -> None:
    """Fill `counts` [lists] with `could_hold` of each list."""
    for list_index in range(len(starts) - 1):
        list_providers = providers[starts[list_index] : starts[list_index + 1]]
        counts[list_index] = could_hold(list_providers, len(list_providers), cap, used)
