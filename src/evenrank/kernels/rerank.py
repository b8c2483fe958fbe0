"""Top rows of many lists under score offsets, and the cheapest swaps away from them.

List `l` owns rows `starts[l]:starts[l + 1]` and slots `slot_starts[l]:slot_starts[l + 1]`.
`chosen[slot]` is the row that fills a slot. Rows of one cell count alike toward every target.
"""

import numpy as np

from evenrank.runtime.jit import kernel


@kernel(inline="always")
def _sift_down(
    values: np.ndarray, rows: np.ndarray, size: int, value: float, row: int, draws: np.ndarray
) -> None:
    """Replace the root of a heap that keeps its worst row on top."""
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
    """Fill each list's slots by descending `scores + cell_offsets[cells]`, then by `draws`.

    `values` is scratch space for the longest list's slots. O(n log k) for a list of n rows.
    """
    for owner in range(len(starts) - 1):
        first = starts[owner]
        rows = chosen[slot_starts[owner] : slot_starts[owner + 1]]
        size = len(rows)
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
        for row in range(first + size, starts[owner + 1]):
            value = scores[row] + cell_offsets[cells[row]]
            if value > values[0] or (value == values[0] and draws[row] > draws[rows[0]]):
                _sift_down(values, rows, size, value, row, draws)
        for last in range(size - 1, 0, -1):
            worst = rows[0]
            _sift_down(values, rows, last, values[last], rows[last], draws)
            rows[last] = worst


@kernel()
def descend_by_gaps(starts: np.ndarray, values: np.ndarray) -> None:
    """Turn each row's gap to the row above into its score, counted down from 0 in each list."""
    for owner in range(len(starts) - 1):
        score = 0.0
        for row in range(starts[owner], starts[owner + 1]):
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
    """Add each slot, and its weight, to its row's cell in two rows. Returns Σ weight × score."""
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
    partners: np.ndarray,
) -> None:
    """Give each row the closest row of another cell with which a swap changes their weights.

    A row that was left out looks up to the chosen ones. A chosen row looks up too if that gains
    it weight, and otherwise down to the rows left out. `partners` stays -1 where there is none.
    """
    for owner in range(len(starts) - 1):
        last = above_last = best = next_best = -1
        for slot in range(slot_starts[owner], slot_starts[owner + 1]):
            row = chosen[slot]
            if last >= 0 and cells[last] != cells[row]:
                above_last = last
            if above_last >= 0 and row_weights[above_last] > row_weights[row]:
                partners[row] = above_last
            last = row
        for row in range(starts[owner], starts[owner + 1]):
            if row_weights[row] > 0:
                continue
            partners[row] = last if cells[last] != cells[row] else above_last
            if best < 0 or values[row] > values[best]:
                if best >= 0 and cells[best] != cells[row]:
                    next_best = best
                best = row
            elif cells[row] != cells[best] and (next_best < 0 or values[row] > values[next_best]):
                next_best = row
        for slot in range(slot_starts[owner], slot_starts[owner + 1]):
            row = chosen[slot]
            if best >= 0 and partners[row] < 0:
                partners[row] = best if cells[best] != cells[row] else next_best


@kernel()
def hash_texts(starts: np.ndarray, content: np.ndarray, hashes: np.ndarray) -> None:
    """FNV-1a of each `content[starts[i]:starts[i + 1]]`: the same in every release and process."""
    for text in range(len(hashes)):
        mixed = np.uint64(0xCBF29CE484222325)
        for at in range(starts[text], starts[text + 1]):
            mixed = (mixed ^ np.uint64(content[at])) * np.uint64(0x100000001B3)
        hashes[text] = mixed
