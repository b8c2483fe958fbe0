"""The batch re-ranker's loops: the top k of many lists under score offsets, and nearby swaps.

All lists share flat arrays. List i has the candidate rows `starts[i]:starts[i + 1]` and the output
slots `slot_starts[i]:slot_starts[i + 1]`. `chosen` [slots] has the row that fills each slot.

`cells` [rows] has each row's *cell*. Rows of one cell count alike toward every constraint (they
have the same group, provider and so on), so they share one offset. `draws` [rows] breaks ties.
"""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel(inline="always")
def _sift_down(
    values: np.ndarray, rows: np.ndarray, size: int, value: float, row: int, draws: np.ndarray
) -> None:
    """Replace the root of a min-heap of `size` (value, row) pairs, and restore the heap."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        right = child + 1
        if right < size and (
            values[right] < values[child]
            or (values[right] == values[child] and draws[rows[right]] < draws[rows[child]])
        ):
            child = right
        if value < values[child] or (value == values[child] and draws[row] < draws[rows[child]]):
            break
        values[parent], rows[parent] = values[child], rows[child]
        parent = child
    values[parent], rows[parent] = value, row


@kernel()
def fill_slots(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    scores: np.ndarray,
    draws: np.ndarray,
    cells: np.ndarray,
    cell_offsets: np.ndarray,
    values: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill `chosen` with each list's best rows by `scores + cell_offsets[cells]`, the best first.

    The higher draw wins a tie. A heap makes it O(n log k) for a list of n rows. `values` is
    scratch space, with an entry for each slot of the longest list.
    """
    for list_index in range(len(starts) - 1):
        first = starts[list_index]
        rows = chosen[slot_starts[list_index] : slot_starts[list_index + 1]]
        size = len(rows)
        if not size:  # A capacity can leave a list with no slot.
            continue
        # Entering in reverse makes rows that are nearly sorted form the heap with few moves.
        for filled in range(size):
            row = first + size - 1 - filled
            value = scores[row] + cell_offsets[cells[row]]
            child = filled
            while child > 0:
                parent = (child - 1) // 2
                if values[parent] < value or (
                    values[parent] == value and draws[rows[parent]] < draws[row]
                ):
                    break
                values[child], rows[child] = values[parent], rows[parent]
                child = parent
            values[child], rows[child] = value, row
        for row in range(first + size, starts[list_index + 1]):
            value = scores[row] + cell_offsets[cells[row]]
            if value > values[0] or (value == values[0] and draws[row] > draws[rows[0]]):
                _sift_down(values, rows, size, value, row, draws)
        for last in range(size - 1, 0, -1):
            worst = rows[0]
            _sift_down(values, rows, last, values[last], rows[last], draws)
            rows[last] = worst


@kernel()
def descend_by_gaps(starts: np.ndarray, values: np.ndarray) -> None:
    """Turn `values` [rows] from gaps to the row above into scores, from 0 down in each list."""
    for list_index in range(len(starts) - 1):
        score = 0.0
        for row in range(starts[list_index], starts[list_index + 1]):
            score -= values[row]
            values[row] = score


@kernel()
def add_up_slots(
    chosen: np.ndarray,
    slot_weights: np.ndarray,
    scores: np.ndarray,
    cells: np.ndarray,
    by_cell: np.ndarray,
) -> float:
    """Tally a selection. Returns Σ slot_weights × the scores of the `chosen` rows.

    Adds to `by_cell` [2, cells] each cell's number of slots, and its sum of `slot_weights`.
    """
    total = 0.0
    for slot in range(len(chosen)):
        by_cell[0, cells[chosen[slot]]] += 1
        by_cell[1, cells[chosen[slot]]] += slot_weights[slot]
        total += slot_weights[slot] * scores[chosen[slot]]
    return total


@kernel()
def nearest_swaps(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    chosen: np.ndarray,
    row_weights: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
    among: np.ndarray,
    partners: np.ndarray,
) -> None:
    """Find each row's nearest swap partner in its list: a row of another cell and weight.

    `row_weights` [rows] has the weight of each row's position, or 0 if it was left out, and
    `values` [rows] its score with offsets. A row that was left out gets the lowest such chosen
    row. A chosen row gets the nearest above it if that has more weight, and otherwise the best row
    that was left out. `partners` [rows] must come filled with -1, which stays where there is none.
    Only the rows that `among` [rows] marks take part.
    """
    for list_index in range(len(starts) - 1):
        last = above_last = best = next_best = -1
        for slot in range(slot_starts[list_index], slot_starts[list_index + 1]):
            row = chosen[slot]
            if not among[row]:
                continue
            if last >= 0 and cells[last] != cells[row]:
                above_last = last
            if above_last >= 0 and row_weights[above_last] > row_weights[row]:
                partners[row] = above_last
            last = row
        for row in range(starts[list_index], starts[list_index + 1]):
            if row_weights[row] > 0 or last < 0 or not among[row]:
                continue
            partners[row] = last if cells[last] != cells[row] else above_last
            if best < 0 or values[row] > values[best]:
                if best >= 0 and cells[best] != cells[row]:
                    next_best = best
                best = row
            elif cells[row] != cells[best] and (next_best < 0 or values[row] > values[next_best]):
                next_best = row
        for slot in range(slot_starts[list_index], slot_starts[list_index + 1]):
            row = chosen[slot]
            if best >= 0 and partners[row] < 0 and among[row]:
                partners[row] = best if cells[best] != cells[row] else next_best


@kernel()
def hash_texts(starts: np.ndarray, content: np.ndarray, hashes: np.ndarray) -> None:
    """Set hashes[i] to the 64-bit FNV-1a hash of the bytes `content[starts[i]:starts[i + 1]]`.

    Unlike the hashes of Python and Polars, it is the same in every release and process.
    """
    for text in range(len(hashes)):
        mixed = np.uint64(0xCBF29CE484222325)
        for at in range(starts[text], starts[text + 1]):
            mixed = (mixed ^ np.uint64(content[at])) * np.uint64(0x100000001B3)
        hashes[text] = mixed
