"""The recommender's top k: the best entries of each row of a sparse product `left @ right`.

The product is users by items: neighbour weights times interactions, or interactions times item
weights. It is never stored. Each row is summed into one dense array of `totals` (Gustavson's
method), and its best entries go through a heap. `seen`, users by items, has the items to leave out.

A heap holds int64 *keys*: a score's float32 bits in the upper half, and LAST_PLACE less the item's
place in the tie order in the lower. Non-negative floats sort as their bits do, so one integer
comparison orders by score and settles ties. An empty entry is -1.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.runtime.jit import kernel

if TYPE_CHECKING:
    from scipy import sparse

TAKEN = -1.0  # No score is negative, so this marks an item that must not be offered.
LAST_PLACE = 2**32 - 1


class SparseRows(NamedTuple):
    """A CSR matrix of non-negative values, in the one layout that the kernels are compiled for.

    Attributes:
        starts: int64 [rows + 1]. Row i has the entries `starts[i]:starts[i + 1]`.
        columns: uint32 [entries]. Unsigned, which spares Numba its test for negative indices.
        values: float32 [entries].
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: "sparse.csr_matrix") -> "SparseRows":
        """Convert a SciPy CSR matrix, sharing its columns and values if their types allow."""
        return cls(
            matrix.indptr.astype(np.int64),
            np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
            np.ascontiguousarray(matrix.data, np.float32),
        )

    @classmethod
    def stacked(cls, rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> "SparseRows":
        """A matrix of one or more rows, each given as its columns and its values."""
        columns, values = zip(*rows, strict=True)
        return cls(
            np.cumsum([0, *map(len, columns)], dtype=np.int64),
            np.concatenate(columns).astype(np.uint32),
            np.concatenate(values).astype(np.float32),
        )


class ItemOrder(NamedTuple):
    """The items that may be recommended, in the order that breaks ties.

    Attributes:
        order: uint32. Those items. The earlier one wins a tie.
        places: int32 [all items]. Each item's position in `order`, or -1 if it is not there.
    """

    order: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, order: np.ndarray, item_count: int) -> "ItemOrder":
        """Index an `order` of some of the `item_count` items."""
        places = np.full(item_count, -1, np.int32)
        places[order] = np.arange(len(order), dtype=np.int32)
        return cls(order.astype(np.uint32), places)


# The arguments that define the scores: (left, right, seen, item_order). See the module's docstring.
Product = tuple[SparseRows, SparseRows, SparseRows, ItemOrder]


def top_k(
    left: SparseRows,
    right: SparseRows,
    seen: SparseRows,
    item_order: ItemOrder,
    rows: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The k highest entries of `left[rows] @ right` that are offered and not in `seen[rows]`.

    Returns items int32[rows, k], best first and -1 where none is left, and scores float32[rows, k].
    """
    keys = np.full((len(rows), k), -1, np.int64)
    if k:
        totals = np.zeros(len(item_order.places), np.float32)
        queue = np.empty(2 * len(item_order.order), np.uint32)
        bits = totals.view(np.int32)
        _select(left, right, seen, item_order, rows.astype(np.int64), totals, bits, queue, keys)
    return decoded(keys, item_order)


def decoded(keys: np.ndarray, item_order: ItemOrder) -> tuple[np.ndarray, np.ndarray]:
    """Turn heaps of `keys` [rows, k] into items and scores [rows, k], as `top_k` returns them."""
    keys = np.sort(keys)[:, ::-1]
    filled = keys >= 0
    items = np.full(keys.shape, -1, np.int32)
    items[filled] = item_order.order[LAST_PLACE - (keys[filled] & LAST_PLACE)]
    return items, (np.maximum(keys, 0) >> 32).astype(np.int32).view(np.float32)


def entries(
    left: SparseRows, right: SparseRows, width: int, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The entries `(left @ right)[rows[i], columns[i]]`, as float32 [pairs].

    `width` is the product's number of columns. Sort the pairs by row: each change of row computes
    a whole row of the product.
    """
    nothing = SparseRows(np.zeros_like(left.starts), left.columns[:0], left.values[:0])
    every = ItemOrder.of(np.arange(width), width)
    return unseen_scores((left, right, nothing, every), rows, columns)


def unseen_scores(product: Product, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """As `entries`, but negative for an item that the row has seen, or that is not on offer."""
    found, totals = np.empty(len(rows), np.float32), np.zeros(len(product[3].places), np.float32)
    _gather(*product, rows.astype(np.int64), items.astype(np.int64), totals, found)
    return found


@kernel()
def _add_product(left: SparseRows, right: SparseRows, row: int, totals: np.ndarray) -> int:
    """Add `left[row] @ right` to `totals` [items]. Returns the number of terms added."""
    terms = 0
    for link in range(left.starts[row], left.starts[row + 1]):
        weight = left.values[link]
        start, stop = right.starts[left.columns[link]], right.starts[left.columns[link] + 1]
        for entry in range(np.uint64(start), np.uint64(stop)):
            totals[right.columns[entry]] += weight * right.values[entry]
        terms += stop - start
    return terms


@kernel()
def _select(
    left: SparseRows,
    right: SparseRows,
    seen: SparseRows,
    item_order: ItemOrder,
    rows: np.ndarray,
    totals: np.ndarray,
    bits: np.ndarray,
    queue: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill `keys` [rows, k] with a heap of each row's best items.

    `totals` [items] is all 0 before and after, and `bits` is the same memory as int32. `queue`
    [2 × items on offer] is scratch space.
    """
    for slot in range(len(rows)):
        row, heap = rows[slot], keys[slot]
        terms = _add_product(left, right, row, totals)
        history = seen.columns[seen.starts[row] : seen.starts[row + 1]]
        for item in history:
            totals[item] = TAKEN
        offered = item_order.order
        if 2 * terms < len(item_order.order):
            # Few items scored, so visit only those, and enough from the head of the tie order to
            # fill the list with zeros.
            count = min(len(heap) + len(history), len(item_order.order))
            for place in range(count):
                queue[place] = item_order.order[place]
            for link in range(left.starts[row], left.starts[row + 1]):
                source = left.columns[link]
                for entry in range(right.starts[source], right.starts[source + 1]):
                    queue[count] = right.columns[entry]
                    count += 1
            offered = queue[:count]
        for item in offered:
            key = (np.int64(bits[item]) << 32) + (LAST_PLACE - item_order.places[item])
            if key > heap[0] and item_order.places[item] >= 0:
                replace_least(heap, key)
            totals[item] = TAKEN
        for item in offered:
            totals[item] = 0
        for item in history:
            totals[item] = 0


@kernel()
def replace_least(heap: np.ndarray, key: np.int64) -> None:
    """Replace the smallest key of a min-heap with `key`, and restore the heap."""
    parent, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


@kernel()
def score_row(
    left: SparseRows, right: SparseRows, seen: SparseRows, row: int, totals: np.ndarray
) -> None:
    """Set `totals` [items] to `left[row] @ right`, with TAKEN for the items in `seen[row]`."""
    for item in range(len(totals)):
        totals[item] = 0
    _add_product(left, right, row, totals)
    for entry in range(seen.starts[row], seen.starts[row + 1]):
        totals[seen.columns[entry]] = TAKEN


@kernel()
def _gather(
    left: SparseRows,
    right: SparseRows,
    seen: SparseRows,
    item_order: ItemOrder,
    rows: np.ndarray,
    items: np.ndarray,
    totals: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` [pairs] for `unseen_scores`."""
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            score_row(left, right, seen, rows[pair], totals)
        found[pair] = totals[items[pair]] if item_order.places[items[pair]] >= 0 else TAKEN
