"""What one list adds to the totals."""

import numpy as np

from evenrank.kernels.live.pricing import CodeTables, ItemFacts, StreamRows, provider_of
from evenrank.kernels.live.totals import (
    CROWDING,
    DOUBTED_FULL,
    DOUBTED_LISTS,
    DOUBTED_PLACES,
    EXPOSURE,
    GROUPS,
    ITEMS,
    JUST_OVER,
    JUST_UNDER,
    OFFERED,
    OFFERS,
    PLACES,
    PROVIDERS,
    ROWS,
    SCOPES,
    SHOWN,
    SLOTS,
    UNSENT,
    USERS,
    WITHOUT_ID,
    ControllerParams,
    TotalsView,
    cell,
    leaf,
)


@leaf
def count_catalogue(
    ledger: TotalsView, known: CodeTables, market: ItemFacts, rows: StreamRows, owner: int
) -> None:
    """The categories on offer, and the rows that stand for items where there are no ids."""
    own, offered, offers = ledger.cells[UNSENT], ledger.layout[OFFERED, 0], ledger.layout[OFFERS, 0]
    for row in range(rows.starts[owner], rows.starts[owner + 1]):
        if len(rows.kinds):
            kind = rows.kinds[row]
            for member in range(known.kind_starts[kind], known.kind_starts[kind + 1]):
                own[offered + known.members[member]] += ledger.weight
        if len(rows.providers) and not (len(rows.items) and rows.items[row] >= 0):
            provider = rows.providers[row]
            if not market.is_listed or (provider >= 0 and not market.provider_sizes[provider]):
                own[WITHOUT_ID] += 1
                if provider >= 0:
                    own[offers + provider] += 1


@leaf
def count_pool(ledger: TotalsView, scope: int, scores: np.ndarray, size: int, k: int) -> None:
    """Whether a list of `size` rows, whose unmasked ones have these falling scores, is whole."""
    own, first, places = (
        ledger.cells[UNSENT],
        cell(ledger, SCOPES, scope, 0, 0),
        min(len(scores), k),
    )
    if not places:
        return
    is_whole = len(scores) > k and scores[k - 1] > scores[-1]
    own[first + PLACES] += ledger.weight * places
    own[first + JUST_OVER] += ledger.weight * (is_whole and size == k + 1)
    own[first + JUST_UNDER] += ledger.weight * (size == k - 1)
    if not is_whole:
        own[first + DOUBTED_PLACES] += ledger.weight * places
        own[first + DOUBTED_LISTS] += ledger.weight
        own[first + DOUBTED_FULL] += ledger.weight * (size >= k)


@leaf
def count_scope(
    ledger: TotalsView,
    known: CodeTables,
    market: ItemFacts,
    rows: StreamRows,
    owner: int,
    scope: int,
    chosen: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """A list's sizes, and the tallies of its `chosen` rows, as far as they are in the scope."""
    own, weight = ledger.cells[UNSENT], ledger.weight
    totals, sizes = cell(ledger, SCOPES, scope, 0, 0), cell(ledger, GROUPS, scope, ROWS, 0)
    user = rows.users[owner] if len(rows.users) else -1
    if user >= 0:
        own[cell(ledger, USERS, scope, 0, user)] += weight
    for row in range(rows.starts[owner], rows.starts[owner + 1]):
        if not scope or rows.segments[row] + 1 == scope:
            own[totals + ROWS] += weight
            if len(rows.groups) and rows.groups[row] >= 0:
                own[sizes + rows.groups[row]] += weight
    for place, row in enumerate(chosen):
        if scope and rows.segments[row] + 1 != scope:
            continue
        own[totals + SLOTS] += weight
        own[totals + EXPOSURE] += weight * discounts[place]
        if len(rows.groups) and rows.groups[row] >= 0:
            own[cell(ledger, GROUPS, scope, SLOTS, rows.groups[row])] += weight
            own[cell(ledger, GROUPS, scope, EXPOSURE, rows.groups[row])] += (
                weight * discounts[place]
            )
        if user >= 0:
            kind = rows.kinds[row]
            for member in range(known.kind_starts[kind], known.kind_starts[kind + 1]):
                own[cell(ledger, SHOWN, scope, known.members[member], user)] += weight
        provider = provider_of(rows, market, row) if len(rows.providers) else -1
        if provider >= 0:
            own[cell(ledger, PROVIDERS, scope, 0, provider)] += weight


@leaf
def count_items(
    ledger: TotalsView,
    law: ControllerParams,
    known: CodeTables,
    market: ItemFacts,
    rows: StreamRows,
    chosen: np.ndarray,
) -> None:
    """The capacity that a list uses, and the most rows that it has of one provider."""
    own, most = ledger.cells[UNSENT], 0
    if law.has_capacity:
        for row in chosen:
            own[ledger.layout[ITEMS, 0] + rows.items[row]] += 1
    if law.cap:
        for row in chosen:
            provider = provider_of(rows, market, row)
            known.used[provider] += provider >= 0
            most = max(most, known.used[provider])
        for row in chosen:
            known.used[provider_of(rows, market, row)] = 0
        own[ledger.layout[CROWDING, 0] + most] += 1
