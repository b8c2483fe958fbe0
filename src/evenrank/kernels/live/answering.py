"""Answering lists in turn: price the rows, choose the best, and count them."""

import numpy as np

from evenrank.kernels.choosing import choose_list, could_hold
from evenrank.kernels.live.counting import count_catalogue, count_items, count_pool, count_scope
from evenrank.kernels.live.ordering import in_order
from evenrank.kernels.live.prices import Pressed, add_strain
from evenrank.kernels.live.pricing import (
    CodeTables,
    ItemFacts,
    StreamRows,
    price_categories,
    price_groups,
    price_providers,
    provider_of,
)
from evenrank.kernels.live.scale import in_units, list_unit, score_range
from evenrank.kernels.live.totals import (
    EXPOSURE,
    FILLED,
    ITEMS,
    LEFT_SHORT,
    LISTS,
    SLOTS,
    UNSEEN,
    UNSENT,
    WANTED,
    ControllerParams,
    TotalsView,
    inner,
    lasting,
    leaf,
    lists_so_far,
    next_weight,
)
from evenrank.runtime.jit import kernel


@leaf
def _brings_news(rows: StreamRows, market: ItemFacts, owner: int) -> bool:
    """Whether a list may tell of a provider, an item or a capacity that the catalogue lacks."""
    for row in range(rows.starts[owner], rows.starts[owner + 1]):
        item = rows.items[row] if len(rows.items) else -1
        if len(rows.providers):
            provider = rows.providers[row]
            if provider >= 0 and market.provider_sizes[provider] < 0:
                return True
            if item >= 0 and provider >= 0 and market.owners[item] != provider:
                return True
            if item >= 0 and market.owners[item] == UNSEEN and not market.is_listed:
                return True
        stated = rows.capacities[row] if len(rows.capacities) else np.nan
        if not np.isnan(stated) and stated != market.limits[item]:
            return True
    return False


@leaf
def _draw(seed: int, clock: float, row: int) -> float:
    """SplitMix64 of a row's place in the stream."""
    mixed = (np.uint64(clock) << np.uint64(24)) + np.uint64(row)
    mixed = (mixed ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (mixed >> np.uint64(11)) * 2.0**-53


@inner
def _best_first(
    rows: StreamRows, owner: int, seed: int, clock: float
) -> tuple[np.ndarray, np.ndarray]:
    """A list's rows that are not masked, and their scores."""
    first, count = rows.starts[owner], 0
    own = rows.scores[first : rows.starts[owner + 1]].copy()
    draws, scores = np.empty(len(own)), np.empty(len(own))
    for at in range(len(own)):
        draws[at] = rows.draws[first + at] if len(rows.draws) else _draw(seed, clock, at)
    order = in_order(own, draws)
    while count < len(own) and own[order[count]] > -np.inf:
        scores[count] = own[order[count]]
        order[count] += first
        count += 1
    return order[:count], scores[:count]


@inner
def _scopes(rows: StreamRows, owner: int) -> list[int]:
    scopes = [0]
    for segment in rows.segments[rows.starts[owner] : rows.starts[owner + 1]]:
        if segment + 1 != scopes[-1] and segment + 1 not in scopes:
            scopes.append(segment + 1)
    return scopes


@inner
def _providers(rows: StreamRows, market: ItemFacts, order: np.ndarray) -> np.ndarray:
    providers = np.empty(len(order) if len(rows.providers) else 0, np.int32)
    for at in range(len(providers)):
        providers[at] = provider_of(rows, market, order[at])
    return providers


@inner
def _prices(
    ledger: TotalsView,
    law: ControllerParams,
    known: CodeTables,
    market: ItemFacts,
    rows: StreamRows,
    owner: int,
    order: np.ndarray,
    k: int,
    pressed: Pressed,
) -> np.ndarray:
    """Each row's price for a slot, and the one for its exposure."""
    prices, codes = np.zeros((2, len(order))), np.empty(len(order), np.int32)
    for scope in _scopes(rows, owner):
        if len(rows.groups):
            for at, row in enumerate(order):
                is_in = not scope or rows.segments[row] + 1 == scope
                codes[at] = rows.groups[row] if is_in else -1
            price_groups(ledger, law, known, scope, codes, prices, pressed)
        # For these targets, all rows of a list are in one segment.
        if law.equity and rows.users[owner] >= 0:
            for at, row in enumerate(order):
                codes[at] = rows.kinds[row]
            user = int(rows.users[owner])
            price_categories(ledger, law, known, scope, user, k, codes, prices[SLOTS], pressed)
        if law.floor:
            providers = _providers(rows, market, order)
            price_providers(ledger, law, market, scope, providers, prices[SLOTS])
    return prices


@inner
def _choose(
    law: ControllerParams,
    merits: np.ndarray,
    prices: np.ndarray,
    providers: np.ndarray,
    used: np.ndarray,
    discounts: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Fill `chosen` with places among the falling `merits`, and count them."""
    values, draws, has_bonuses = np.empty(len(merits)), np.empty(len(merits)), False
    for at in range(len(merits)):
        values[at] = merits[at] + prices[EXPOSURE if law.by_position else SLOTS, at]
        has_bonuses |= law.by_position and prices[SLOTS, at] != 0
        draws[at] = -at
    bonuses = prices[SLOTS] if has_bonuses else np.empty(0)
    count = choose_list(values, bonuses, draws, providers, law.cap, used, discounts, chosen)
    if not law.by_position:
        is_chosen = np.zeros(len(merits), np.bool_)
        for at in chosen[:count]:
            is_chosen[at] = True
        count = 0
        for at in range(len(merits)):
            if is_chosen[at]:
                chosen[count] = at
                count += 1
    return count


@inner
def _answer(
    ledger: TotalsView,
    law: ControllerParams,
    known: CodeTables,
    market: ItemFacts,
    rows: StreamRows,
    owner: int,
    discounts: np.ndarray,
    k: int,
    chosen: np.ndarray,
) -> int:
    order, scores = _best_first(rows, owner, law.seed, lists_so_far(ledger.cells))
    own, first, stop = ledger.cells[UNSENT], rows.starts[owner], rows.starts[owner + 1]
    pressed = [(0, 0, 0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)]
    wanted = min(could_hold(_providers(rows, market, order), len(order), law.cap, known.used), k)
    count_catalogue(ledger, known, market, rows, owner)
    count = 0
    if len(rows.given):
        for row in range(first, stop):
            if rows.given[row]:
                chosen[rows.given[row] - 1] = row
                count += 1
    else:
        merits, left = in_units(scores, list_unit(ledger, score_range(scores, k))), 0
        for at, row in enumerate(order):
            item = rows.items[row] if law.has_capacity else -1
            if item < 0 or lasting(ledger, ledger.layout[ITEMS, 0] + item) < market.limits[item]:
                order[left], merits[left] = row, merits[at]
                left += 1
        order, merits = order[:left], merits[:left]
        prices = _prices(ledger, law, known, market, rows, owner, order, k, pressed)
        providers = _providers(rows, market, order)
        count = _choose(law, merits, prices, providers, known.used, discounts, chosen[:k])
        for at in range(count):
            chosen[at] = order[chosen[at]]
    for scope in _scopes(rows, owner):
        count_scope(ledger, known, market, rows, owner, scope, chosen[:count], discounts)
        count_pool(ledger, scope, scores, stop - first, k)
    count_items(ledger, law, known, market, rows, chosen[:count])
    add_strain(ledger, law, pressed)
    own[LISTS] += 1
    own[WANTED] += wanted
    own[FILLED] += count
    own[LEFT_SHORT] += count < wanted
    return count


@kernel()
def answer_lists(
    cells: np.ndarray,
    layout: np.ndarray,
    era: np.ndarray,
    replicas: float,
    law: ControllerParams,
    known: CodeTables,
    market: ItemFacts,
    rows: StreamRows,
    discounts: np.ndarray,
    k: int,
    first: int,
    stop: int,
    learnt: int,
    chosen: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Answer lists `first` to `stop`. List l gets the rows `chosen[starts[l]:][:lengths[l]]`.

    It stops at a list that brings news, unless that is list `learnt`, and says where it stopped.
    """
    for owner in range(first, stop):
        if owner != learnt and _brings_news(rows, market, owner):
            return owner
        ledger = TotalsView(cells, layout, replicas, next_weight(cells, layout, era, law))
        own = chosen[rows.starts[owner] : rows.starts[owner + 1]]
        lengths[owner] = _answer(ledger, law, known, market, rows, owner, discounts, k, own)
    return stop
