"""The live re-ranker's main loop.

For each list in turn: normalise its scores, drop the items that are out of capacity, add the
Lagrange multipliers and the prices of stock, choose the top k under the provider cap and the limit
on changes, and add the result to the totals.
"""

import numpy as np

from evenrank.kernels.changes import count_changes, limit_list
from evenrank.kernels.choosing import choose_list, could_hold
from evenrank.kernels.live.by_group import count_for_ratios
from evenrank.kernels.live.change_limit import (
    FORCED,
    RAISED,
    change_limit,
    raised_limit,
    stretch_offsets,
)
from evenrank.kernels.live.counting import (
    count_catalogue,
    count_items,
    count_scope,
    count_truncation,
    count_unknown_groups,
)
from evenrank.kernels.live.dues import count_dues
from evenrank.kernels.live.multipliers import ViolatedBounds, add_strain
from evenrank.kernels.live.offsets import (
    TO_LEASE,
    WITHOUT_LEASE,
    CodeTables,
    ItemFacts,
    StreamRows,
    add_category_multipliers,
    add_group_multipliers,
    add_provider_multipliers,
    provider_of,
)
from evenrank.kernels.live.ordering import in_order
from evenrank.kernels.live.scale import list_unit, score_range, to_effective_scores
from evenrank.kernels.live.stock import (
    PERIOD,
    add_pressure,
    add_prices,
    count_if_withheld,
    is_news,
    is_sold_out,
    period_of,
    showings,
)
from evenrank.kernels.live.totals import (
    DATED_LISTS,
    DATED_SHORT,
    EXPOSURE,
    FILLED,
    LEFT_SHORT,
    LISTS,
    SCALE_BINS,
    SCALES,
    SHORT,
    SLOTS,
    UNSEEN,
    UNSENT,
    WANTED,
    ControllerParams,
    TotalsView,
    cell,
    inner,
    leaf,
    lists_so_far,
    next_weight,
)
from evenrank.runtime.jit import kernel


@leaf
def _has_unseen_facts(rows: StreamRows, catalogue: ItemFacts, list_index: int) -> bool:
    """Whether a list may name a provider, an item or a capacity that the catalogue lacks."""
    for row in range(rows.starts[list_index], rows.starts[list_index + 1]):
        item = rows.items[row] if len(rows.items) else -1
        if len(rows.providers):
            provider = rows.providers[row]
            if provider >= 0 and catalogue.provider_sizes[provider] < 0:
                return True
            if item >= 0 and provider >= 0 and catalogue.owners[item] != provider:
                return True
            if item >= 0 and catalogue.owners[item] == UNSEEN and not catalogue.is_listed:
                return True
        if len(rows.capacities) and is_news(catalogue, item, rows.capacities[row]):
            return True
    return False


@leaf
def _states_no_stock(rows: StreamRows, row: int) -> bool:
    """Whether a row has a capacity of 0. It is not chosen, even if an update gave it stock."""
    return len(rows.capacities) > 0 and rows.capacities[row] == 0


@leaf
def _draw(seed: int, clock: float, row: int) -> float:
    """A reproducible tie-breaker in [0, 1): SplitMix64 of the seed, the list and the row."""
    mixed = (np.uint64(clock) << np.uint64(24)) + np.uint64(row)
    mixed = (mixed ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (mixed >> np.uint64(11)) * 2.0**-53


@inner
def _best_first(
    rows: StreamRows, list_index: int, seed: int, clock: float
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a list's unmasked rows, by descending score, and those scores."""
    first, count = rows.starts[list_index], 0
    list_scores = rows.scores[first : rows.starts[list_index + 1]].copy()
    draws, scores = np.empty(len(list_scores)), np.empty(len(list_scores))
    for at in range(len(list_scores)):
        draws[at] = rows.draws[first + at] if len(rows.draws) else _draw(seed, clock, at)
    order = in_order(list_scores, draws)
    while count < len(list_scores) and list_scores[order[count]] > -np.inf:
        scores[count] = list_scores[order[count]]
        order[count] += first
        count += 1
    return order[:count], scores[:count]


@inner
def _scopes(rows: StreamRows, list_index: int) -> list[int]:
    """The scopes that a list counts in: 0 for all traffic, and s + 1 for each of its segments s."""
    scopes = [0]
    for segment in rows.segments[rows.starts[list_index] : rows.starts[list_index + 1]]:
        if segment + 1 != scopes[-1] and segment + 1 not in scopes:
            scopes.append(segment + 1)
    return scopes


@inner
def _providers(rows: StreamRows, catalogue: ItemFacts, order: np.ndarray) -> np.ndarray:
    """The provider of each row in `order`, or an empty array if the stream has no providers."""
    providers = np.empty(len(order) if len(rows.providers) else 0, np.int32)
    for at in range(len(providers)):
        providers[at] = provider_of(rows, catalogue, order[at])
    return providers


@inner
def _items(rows: StreamRows, order: np.ndarray) -> np.ndarray:
    """The item of each row in `order`."""
    items = np.empty(len(order), np.int32)
    for at, row in enumerate(order):
        items[at] = rows.items[row]
    return items


@inner
def _on_offer(
    params: ControllerParams, rows: StreamRows, catalogue: ItemFacts, order: np.ndarray
) -> np.ndarray:
    """The rows of `order` that a list is expected to fill its slots from.

    An item that was stated to be sold out is not among them. One that earlier lists spent is.
    """
    if not params.has_capacity:
        return order
    offered, count = np.empty_like(order), 0
    for row in order:
        item = rows.items[row]
        if not (
            is_sold_out(catalogue.ledger, item, catalogue.limits[item])
            or _states_no_stock(rows, row)
        ):
            offered[count] = row
            count += 1
    return offered[:count]


@inner
def _row_multipliers(
    totals: TotalsView,
    params: ControllerParams,
    tables: CodeTables,
    catalogue: ItemFacts,
    rows: StreamRows,
    list_index: int,
    order: np.ndarray,
    k: int,
    violated: ViolatedBounds,
) -> np.ndarray:
    """The offsets of the rows in `order`, summed over bounds and scopes.

    Returns [2, rows]: the offset for a slot, and the offset for a unit of exposure.
    """
    multipliers, codes = np.zeros((2, len(order))), np.empty(len(order), np.int32)
    for scope in _scopes(rows, list_index):
        if len(rows.groups):
            for at, row in enumerate(order):
                is_in = not scope or rows.segments[row] + 1 == scope
                codes[at] = rows.groups[row] if is_in else -1
            add_group_multipliers(totals, params, tables, scope, codes, multipliers, violated)
        # Under equity or a floor, all rows of a list are in one segment.
        if params.equity and rows.users[list_index] >= 0:
            for at, row in enumerate(order):
                codes[at] = rows.kinds[row]
            user = int(rows.users[list_index])
            add_category_multipliers(
                totals, params, tables, scope, user, k, codes, multipliers[SLOTS], violated
            )
        if params.floor:
            providers = _providers(rows, catalogue, order)
            add_provider_multipliers(
                totals, params, catalogue, scope, providers, multipliers[SLOTS]
            )
    return multipliers


@inner
def _insiders(rows: StreamRows, list_index: int, top: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Which rows of `order` are in the list's plain `top` k."""
    first = rows.starts[list_index]
    is_top = np.zeros(rows.starts[list_index + 1] - first, np.bool_)
    for row in top:
        is_top[row - first] = True
    is_insider = np.empty(len(order), np.bool_)
    for at, row in enumerate(order):
        is_insider[at] = is_top[row - first]
    return is_insider


@inner
def _choose(
    params: ControllerParams,
    effective_scores: np.ndarray,
    multipliers: np.ndarray,
    pressures: np.ndarray,
    is_insider: np.ndarray,
    providers: np.ndarray,
    used: np.ndarray,
    discounts: np.ndarray,
    k: int,
    chosen: np.ndarray,
) -> tuple[int, int]:
    """Fill `chosen` with up to `k` indices into the descending `effective_scores`.

    Returns their number, and FORCED or RAISED if the list is over the limit on changes, or else -1.
    `pressures` and `is_insider` are as in `raised_limit`, or empty if there is no limit. Unless a
    bound depends on position, the chosen rows keep the order of their scores.
    """
    values, draws, has_bonuses = (
        np.empty(len(effective_scores)),
        np.empty(len(effective_scores)),
        False,
    )
    for at in range(len(effective_scores)):
        values[at] = (
            effective_scores[at] + multipliers[EXPOSURE if params.by_position else SLOTS, at]
        )
        has_bonuses |= params.by_position and multipliers[SLOTS, at] != 0
        draws[at] = -at
    bonuses = multipliers[SLOTS] if has_bonuses else np.empty(0)
    count = choose_list(values, bonuses, draws, providers, params.cap, used, discounts, chosen[:k])
    limit, excess, taken = change_limit(params, k), -1, chosen[:count]
    if limit < k and count_changes(is_insider, taken) > limit:
        raised = raised_limit(params, k, pressures, is_insider, taken)
        limit_list(
            values,
            bonuses,
            draws,
            providers,
            params.cap,
            used,
            discounts,
            is_insider,
            raised,
            taken,
        )
        changes = count_changes(is_insider, taken)
        if changes > limit:
            excess = FORCED if changes > raised else RAISED
    if not params.by_position:
        is_chosen = np.zeros(len(effective_scores), np.bool_)
        for at in chosen[:count]:
            is_chosen[at] = True
        count = 0
        for at in range(len(effective_scores)):
            if is_chosen[at]:
                chosen[count] = at
                count += 1
    return count, excess


@leaf
def _lacks_lease(rows: StreamRows, catalogue: ItemFacts, chosen: np.ndarray) -> bool:
    """Whether a chosen row's item has to be leased before it is shown."""
    lacks = False
    for row in chosen:
        lacks |= catalogue.allowances[rows.items[row]] == TO_LEASE
    return lacks


@leaf
def _sells_out(
    params: ControllerParams, catalogue: ItemFacts, rows: StreamRows, chosen: np.ndarray
) -> bool:
    """Whether a list took an item off offer for good, which changes what providers are due."""
    is_spent = False
    if params.floor and params.has_capacity and not params.renews:
        for row in chosen:
            item = rows.items[row]
            is_spent |= showings(catalogue.ledger, item, 1.0) >= catalogue.limits[item]
    return is_spent


@inner
def _answer(
    totals: TotalsView,
    params: ControllerParams,
    tables: CodeTables,
    catalogue: ItemFacts,
    rows: StreamRows,
    list_index: int,
    discounts: np.ndarray,
    k: int,
    chosen: np.ndarray,
) -> int:
    """Answer and count one list. Writes its rows to `chosen`, top first, and returns how many.

    If one of them has yet to be leased, nothing is counted, and their number is returned negated.
    """
    order, scores = _best_first(rows, list_index, params.seed, lists_so_far(totals.cells))
    unsent, first, stop = totals.cells[UNSENT], rows.starts[list_index], rows.starts[list_index + 1]
    # Numba infers the type of an empty list from this comprehension.
    violated = [(0, 0, 0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)]
    offered = _on_offer(params, rows, catalogue, order)
    wanted = min(
        could_hold(_providers(rows, catalogue, offered), len(offered), params.cap, tables.used), k
    )
    is_leased, scales = len(catalogue.allowances) > 0, totals.layout[SCALES, 0]
    earlier_scales = unsent[scales : scales + 2 * SCALE_BINS * is_leased].copy()
    if not is_leased:  # It steers only rows with no item id, which cannot be leased.
        count_catalogue(totals, tables, catalogue, rows, list_index)
    plain, n_groups, count = order[:k].copy(), len(tables.group_precedence), 0
    excess = -1
    if len(rows.given):
        for row in range(first, stop):
            if rows.given[row]:
                chosen[rows.given[row] - 1] = row
                count += 1
    else:
        list_range = score_range(scores, k)
        unit = list_unit(totals, list_range)
        effective_scores, left = to_effective_scores(scores, unit), 0
        top = (rows.unsteered if len(rows.unsteered) else offered)[:k].copy()
        # With leases there is no need to guess what the others have shown.
        replicas = 1.0 if is_leased else totals.replicas
        for at, row in enumerate(order):
            item = rows.items[row] if params.has_capacity else -1
            if is_leased and catalogue.allowances[item] == WITHOUT_LEASE:
                continue
            if _states_no_stock(rows, row):
                continue
            if item < 0 or showings(catalogue.ledger, item, replicas) < catalogue.limits[item]:
                order[left], effective_scores[left] = row, effective_scores[at]
                left += 1
        order, effective_scores = order[:left], effective_scores[:left]
        multipliers = _row_multipliers(
            totals, params, tables, catalogue, rows, list_index, order, k, violated
        )
        limited = order[: left if change_limit(params, k) < k else 0]
        is_insider, pressures = _insiders(rows, list_index, top, limited), np.empty(len(limited))
        for at in range(len(pressures)):
            pressures[at] = multipliers[SLOTS, at] + multipliers[EXPOSURE, at]
        stretch_offsets(multipliers, pressures, list_range / unit)
        if params.renews:
            add_prices(catalogue, _items(rows, order), multipliers)
        steering = effective_scores, multipliers, pressures, is_insider
        providers = _providers(rows, catalogue, order)
        count, excess = _choose(params, *steering, providers, tables.used, discounts, k, chosen)
        for at in range(count):
            chosen[at] = order[chosen[at]]
    if is_leased:
        if _lacks_lease(rows, catalogue, chosen[:count]):
            for at, amount in enumerate(earlier_scales):
                unsent[scales + at] = amount
            return -count
        count_catalogue(totals, tables, catalogue, rows, list_index)
    for scope in _scopes(rows, list_index):
        count_scope(totals, tables, catalogue, rows, list_index, scope, chosen[:count], discounts)
        count_truncation(totals, scope, scores, stop - first, k)
        count_unknown_groups(totals, rows, list_index, scope, scores, k, chosen[:count])
        if params.floor:
            count_dues(totals, params, catalogue, rows, list_index, scope, count)
        if params.impact or params.exposure:
            count_for_ratios(
                totals, params, n_groups, rows, list_index, scope, plain, chosen[:count], discounts
            )
    if params.has_capacity and not len(rows.given):
        for row in range(first, stop):
            if rows.scores[row] > -np.inf:
                stated = rows.capacities[row] if len(rows.capacities) else np.nan
                count_if_withheld(catalogue, rows.items[row], stated)
    count_items(totals, params, tables, catalogue, rows, chosen[:count])
    add_strain(totals, params, violated)
    if excess >= 0:
        tables.over_limit[excess] += 1
    unsent[LISTS] += 1
    unsent[WANTED] += wanted
    unsent[FILLED] += min(count, wanted)
    unsent[LEFT_SHORT] += count < wanted
    if params.has_capacity and params.fading:
        unsent[DATED_LISTS] += 1
        if count < wanted:
            unsent[DATED_SHORT] += 1
            unsent[cell(totals, SHORT, 0, 0, 0)] += totals.weight
            unsent[cell(totals, SHORT, 0, 1, 0)] += totals.weight * (wanted - count)
    if params.renews:
        passed = rows.moments[list_index, 1] if len(rows.moments) else 0.0
        add_pressure(catalogue.pace, params, lists_so_far(totals.cells), passed)
    return count


@kernel()
def answer_lists(
    cells: np.ndarray,
    layout: np.ndarray,
    era: np.ndarray,
    replicas: float,
    params: ControllerParams,
    tables: CodeTables,
    catalogue: ItemFacts,
    rows: StreamRows,
    discounts: np.ndarray,
    k: int,
    first: int,
    stop: int,
    registered: int,
    chosen: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Answer the lists `first:stop` of `rows` in order, and update the totals in `cells`.

    `cells`, `layout` and `replicas` are as in TotalsView, and `era` as in `next_weight`.
    `discounts` has the weight of each position. List i's answer is written to
    `chosen[rows.starts[i]:][:lengths[i]]`, as indices into `rows`. A negative length marks a list
    that was not counted, since it needs a lease.

    A kernel cannot grow the catalogue, so it stops before a list with facts that the catalogue
    lacks, and returns that list's index. The caller records them, and calls again with that index
    as `registered`. It also stops before the first list of a period, for the caller to renew the
    stock. Returns `stop` once all lists are answered.

    Under a floor it also stops after a list i that spends an item, for the caller to settle the
    dues, and returns -1 - i.
    """
    for list_index in range(first, stop):
        if list_index != registered and _has_unseen_facts(rows, catalogue, list_index):
            return list_index
        if params.renews and catalogue.pace[PERIOD] < period_of(
            params, rows.moments, list_index, lists_so_far(cells)
        ):
            return list_index
        totals = TotalsView(cells, layout, replicas, next_weight(cells, layout, era, params))
        list_chosen = chosen[rows.starts[list_index] : rows.starts[list_index + 1]]
        lengths[list_index] = _answer(
            totals, params, tables, catalogue, rows, list_index, discounts, k, list_chosen
        )
        if _sells_out(params, catalogue, rows, list_chosen[: max(lengths[list_index], 0)]):
            return -1 - list_index
    return stop
