"""The arrays of a live model's capacities, their showings and their prices.

Arrays:
    limits: [items], each item's capacity, or -1 for none.
    stock.items: [used], the items that have been shown, priced or restocked.
    stock.ledger: [used, columns], their rows of the ledger, with -2 for infinity.
    stock.numbers, stock.updated, stock.turns, stock.counted_down, stock.sizes: [used], their
        current stocks.
    stock.pace: The period, and how far it has come.
    totals.items: [1, 1, items], each item's showings, in a file that has none of the former.
"""

import numpy as np

from evenrank.errors import InputError
from evenrank.kernels.live.stock import (
    BEGUN_AT,
    COLUMNS,
    HELD_TO,
    PACE_SIZE,
    PEAK,
    PERIOD,
    PRICE,
)
from evenrank.kernels.live.totals import UNSENT
from evenrank.models.live.market.capacities import RunningCapacities
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter

_INFINITY, _LARGEST = -2, 2**53


def add_capacities(capacities: RunningCapacities, n_items: int, arrays: ArrayWriter) -> None:
    """Write those of the first `n_items` items."""
    capacities, blank = capacities.resumed(), RunningCapacities(np.inf, np.zeros(1))
    is_used = (capacities.ledger != blank.ledger).any(axis=1) | (capacities.stocks != blank.stocks)
    items = np.flatnonzero(is_used[:n_items])
    ledger, stocks = capacities.ledger[items], capacities.stocks[items]
    arrays.add_capacities("limits", capacities.limits[:n_items])
    arrays.add("stock.items", items)
    arrays.add("stock.ledger", np.where(np.isinf(ledger), _INFINITY, ledger))
    arrays.add("stock.numbers", stocks["number"].copy())
    arrays.add("stock.updated", stocks["is_updated"].astype(np.uint8))
    arrays.add("stock.turns", stocks["turns"].copy())
    arrays.add("stock.counted_down", stocks["is_counted_down"].astype(np.uint8))
    arrays.add("stock.lowered", stocks["is_lowered"].astype(np.uint8))
    arrays.add("stock.sizes", stocks["size"].copy())
    arrays.add("stock.pace", capacities.pace)


def read_capacities(
    arrays: ArrayReader, capacity: int | str | None, n_items: int
) -> RunningCapacities:
    """The reverse of `add_capacities`, under a target with this `capacity`."""
    usual = float(capacity) if isinstance(capacity, int) else np.inf
    limits = arrays.capacities("limits", n_items)
    if "stock.items" not in arrays:
        # Items had capacities of their own only if the target named a column of them.
        has_limit = np.isfinite(limits) & isinstance(capacity, str)
        return _from_showings(RunningCapacities(usual, np.where(has_limit, limits, usual)), arrays)
    capacities = RunningCapacities(usual, np.where(np.isfinite(limits), limits, usual))
    items = arrays.array("stock.items", np.int64, [None], 0, n_items)
    ledger = arrays.array("stock.ledger", np.float64, [len(items), COLUMNS], _INFINITY)
    pace = arrays.array("stock.pace", np.float64, [PACE_SIZE], -_LARGEST, _LARGEST)
    may_be_negative = [HELD_TO, PEAK, PRICE]
    is_sound = (
        (np.delete(ledger, may_be_negative, axis=1) >= 0).all()
        and (ledger[:, PRICE] >= -1).all()
        and (np.delete(ledger, HELD_TO, axis=1) < _LARGEST).all()  # That one is a capacity.
        and np.delete(pace, PERIOD).min() >= -1
        and 0 <= pace[BEGUN_AT] < 1
    )
    if not is_sound:
        raise InputError("its stock has a value out of range")
    capacities.ledger[items], capacities.pace[:] = (
        np.where(ledger <= _INFINITY, np.inf, ledger),
        pace,
    )
    stocks, shape = capacities.stocks, items.shape
    stocks["number"][items] = arrays.array("stock.numbers", np.int64, shape, 0, 2**62)
    stocks["is_updated"][items] = arrays.array("stock.updated", np.uint8, shape, 0, 2)
    stocks["turns"][items] = arrays.array("stock.turns", np.int64, shape, 0, 2**62)
    stocks["is_counted_down"][items] = arrays.array("stock.counted_down", np.uint8, shape, 0, 2)
    stocks["is_lowered"][items] = arrays.array("stock.lowered", np.uint8, shape, 0, 2)
    stocks["size"][items] = arrays.array("stock.sizes", np.float64, shape, 0)
    return capacities


def _from_showings(capacities: RunningCapacities, arrays: ArrayReader) -> RunningCapacities:
    """Fill in a file that has only each item's showings. They are of its first stock."""
    n_items = len(capacities.limits)
    shown = arrays.array("totals.items", np.float64, [1, 1, n_items], 0, _LARGEST)[0, 0]
    capacities.ledger[:, UNSENT] = shown
    capacities.stocks["turns"] = (shown > 0) & (capacities.limits == 0)
    capacities.judge_showings(np.arange(n_items))
    return capacities
