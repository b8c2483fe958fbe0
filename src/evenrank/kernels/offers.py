"""Variants of the recommender's top k that find the candidates which fairness constraints need.

A plain top k passes over the items of small providers and rare groups. These functions select from
the same sparse product (see `topk`) under quotas, with bonuses, or across users for each provider.
An item's *owner* is whatever the quotas are for, usually its provider.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.topk import (
    LAST_PLACE,
    ItemOrder,
    Product,
    SparseRows,
    decoded,
    replace_least,
    score_row,
)
from evenrank.runtime.jit import kernel


class Quotas(NamedTuple):
    """A limit on how much may be chosen from each owner.

    Attributes:
        owners: int32 [items]. Each item's owner, or -1 for no limit.
        starts: int64 [owners + 1]. Owner o's quota is `starts[o + 1] - starts[o]`, and that
            slice of a flat array holds its heap.
    """

    owners: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, most: np.ndarray) -> "Quotas":
        """From each item's owner [items], and each owner's quota `most` [owners]."""
        return cls(owners.astype(np.int32), np.append(0, np.cumsum(most)).astype(np.int64))


_NO_QUOTAS = Quotas.of(np.zeros(0), np.zeros(0))
_NO_BONUSES, _NO_UNITS = np.zeros(0, np.float32), np.zeros(0)


def top_k_within(
    product: Product, rows: np.ndarray, k: int, quotas: Quotas
) -> tuple[np.ndarray, np.ndarray]:
    """As `top_k`, with no owner above its quota in any row. Quotas must be above 0."""
    return _top(product, rows, k, quotas, _NO_BONUSES, _NO_UNITS)


def top_k_with_bonuses(
    product: Product, rows: np.ndarray, k: int, bonuses: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """The top items [rows, k] by score plus `bonuses`, among the items with a positive score.

    `bonuses` is float32 [items], and not negative. A row's are multiplied by its entry of `units`,
    float [rows]. The result has -1 where no item is left.
    """
    return _top(product, rows, k, _NO_QUOTAS, bonuses, units)[0]


def _top(
    product: Product,
    rows: np.ndarray,
    k: int,
    quotas: Quotas,
    bonuses: np.ndarray,
    units: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    keys, totals = np.full((len(rows), k), -1, np.int64), _blank(product)
    if k:
        scratch = totals, totals.view(np.int32), np.full(quotas.starts[-1], -1, np.int64)
        _select(*product, rows.astype(np.int64), quotas, bonuses, units, *scratch, keys)
    return decoded(keys, product[3])


def cheapest_pairs(
    product: Product, rows: np.ndarray, units: np.ndarray, baselines: np.ndarray, quotas: Quotas
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each owner, the (row, item) pairs that would cost least to recommend, up to its quota.

    Those are the pairs with the highest gain: the score over its row's unit, less the row's
    baseline. `units` and `baselines` are float [rows]. Only a row's best item of each owner counts,
    and only with a positive score. Every item on offer must have an owner, with a quota above 0.

    Returns three arrays [pairs]: the rows, the items, and the gains.
    """
    gains, pairs = np.full(quotas.starts[-1], -np.inf), np.full(quotas.starts[-1], -1, np.int64)
    scratch = _blank(product), np.full(len(quotas.starts) - 1, -1, np.int64)
    _cheapest(*product, rows.astype(np.int64), units, baselines, quotas, *scratch, gains, pairs)
    found = pairs >= 0
    return pairs[found] >> 32, pairs[found] & LAST_PLACE, gains[found]


def _blank(product: Product) -> np.ndarray:
    """Zeroed totals for one row of the product, float32 [items]."""
    return np.zeros(len(product[3].places), np.float32)


@kernel()
def _select(
    left: SparseRows,
    right: SparseRows,
    seen: SparseRows,
    item_order: ItemOrder,
    rows: np.ndarray,
    quotas: Quotas,
    bonuses: np.ndarray,
    units: np.ndarray,
    totals: np.ndarray,
    bits: np.ndarray,
    by_owner: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill `keys` [rows, k] with a heap of each row's best items, as `topk._select` does.

    An item with an owner first competes in that owner's heap, a slice of `by_owner` as long as its
    quota. The survivors then compete in the row's heap.
    """
    for slot in range(len(rows)):
        heap = keys[slot]
        score_row(left, right, seen, rows[slot], totals)
        for place in range(len(item_order.order)):
            item = item_order.order[place]
            if totals[item] < 0 or (len(bonuses) and totals[item] == 0):
                continue
            if len(bonuses):
                totals[item] += bonuses[item] * units[slot]
            key = (np.int64(bits[item]) << 32) + (LAST_PLACE - place)
            owner = quotas.owners[item] if len(quotas.owners) else -1
            if owner < 0:
                if key > heap[0]:
                    replace_least(heap, key)
            elif key > by_owner[quotas.starts[owner]]:
                replace_least(by_owner[quotas.starts[owner] : quotas.starts[owner + 1]], key)
        for at in range(len(by_owner)):
            if by_owner[at] > heap[0]:
                replace_least(heap, by_owner[at])
            by_owner[at] = -1


@kernel()
def _cheapest(
    left: SparseRows,
    right: SparseRows,
    seen: SparseRows,
    item_order: ItemOrder,
    rows: np.ndarray,
    units: np.ndarray,
    baselines: np.ndarray,
    quotas: Quotas,
    totals: np.ndarray,
    best: np.ndarray,
    gains: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Keep each owner's best pairs in a min-heap: its slice of `gains`, and of `pairs`.

    A pair is packed as row << 32 | item. `best` [owners] is scratch space, filled with -1.
    """
    for slot in range(len(rows)):
        score_row(left, right, seen, rows[slot], totals)
        for item in item_order.order:
            if totals[item] > 0:
                owner = quotas.owners[item]
                if best[owner] < 0 or totals[item] > totals[best[owner]]:
                    best[owner] = item
        for owner in range(len(best)):
            if best[owner] >= 0:
                first, stop = quotas.starts[owner], quotas.starts[owner + 1]
                gain = totals[best[owner]] / units[slot] - baselines[slot]
                pair = (rows[slot] << 32) + best[owner]
                if gain > gains[first]:
                    _replace_least_pair(gains[first:stop], pairs[first:stop], gain, pair)
                best[owner] = -1


@kernel()
def _replace_least_pair(gains: np.ndarray, pairs: np.ndarray, gain: float, pair: int) -> None:
    """Replace the root of a min-heap of `gains`, and move `pairs` along with them."""
    parent, child = 0, 1
    while child < len(gains):
        if child + 1 < len(gains) and gains[child + 1] < gains[child]:
            child += 1
        if gains[child] >= gain:
            break
        gains[parent], pairs[parent] = gains[child], pairs[child]
        parent, child = child, 2 * child + 1
    gains[parent], pairs[parent] = gain, pair
