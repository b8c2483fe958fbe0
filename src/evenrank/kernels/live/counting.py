"""Adding one answered list to the running totals.

All counts go to the UNSENT plane (see `totals`). `chosen` has the indices of the list's chosen rows
in `rows`, the top position first.
"""

import numpy as np

from evenrank.kernels.live.dues import is_passing
from evenrank.kernels.live.offsets import CodeTables, ItemFacts, StreamRows, provider_of
from evenrank.kernels.live.stock import count_showing
from evenrank.kernels.live.totals import (
    CAP_IN_DOUBT,
    CROWDING,
    EXPOSURE,
    GROUPS,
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
    SUSPECT_FULL,
    SUSPECT_LISTS,
    SUSPECT_PLACES,
    UNKNOWN_GAINED,
    UNKNOWN_LOST,
    UNOWNED_SLOTS,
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
    totals: TotalsView, tables: CodeTables, catalogue: ItemFacts, rows: StreamRows, list_index: int
) -> None:
    """Count the list's candidates by category, and those without an id by provider."""
    unsent, offered, offers = (
        totals.cells[UNSENT],
        totals.layout[OFFERED, 0],
        totals.layout[OFFERS, 0],
    )
    for row in range(rows.starts[list_index], rows.starts[list_index + 1]):
        if len(rows.kinds):
            kind = rows.kinds[row]
            for member in range(tables.kind_starts[kind], tables.kind_starts[kind + 1]):
                unsent[offered + tables.members[member]] += totals.weight
        if len(rows.providers) and is_passing(rows, catalogue, row):
            unsent[WITHOUT_ID] += 1
            if rows.providers[row] >= 0:
                unsent[offers + rows.providers[row]] += 1


@leaf
def count_truncation(totals: TotalsView, scope: int, scores: np.ndarray, size: int, k: int) -> None:
    """Count the evidence that a list was truncated to its top k before it arrived.

    The list has `size` rows, and `scores` has the unmasked ones' scores, descending. It is complete
    if it has a row that scores below its k-th. PLACES counts all lists' slots. SUSPECT_LISTS and
    SUSPECT_PLACES count the lists that are not complete and their slots, and SUSPECT_FULL those of
    them with at least k rows. JUST_OVER counts complete lists of k + 1 rows, and JUST_UNDER lists
    of k − 1.
    """
    unsent, first, places = (
        totals.cells[UNSENT],
        cell(totals, SCOPES, scope, 0, 0),
        min(len(scores), k),
    )
    if not places:
        return
    is_complete = len(scores) > k and scores[k - 1] > scores[-1]
    unsent[first + PLACES] += totals.weight * places
    unsent[first + JUST_OVER] += totals.weight * (is_complete and size == k + 1)
    unsent[first + JUST_UNDER] += totals.weight * (size == k - 1)
    if not is_complete:
        unsent[first + SUSPECT_PLACES] += totals.weight * places
        unsent[first + SUSPECT_LISTS] += totals.weight
        unsent[first + SUSPECT_FULL] += totals.weight * (size >= k)


@leaf
def count_scope(
    totals: TotalsView,
    tables: CodeTables,
    catalogue: ItemFacts,
    rows: StreamRows,
    list_index: int,
    scope: int,
    chosen: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """Count the list's candidates and its chosen rows that are in `scope`.

    They are counted by group, user group, category and provider. `discounts` [k] has the weight of
    each position.
    """
    unsent, weight = totals.cells[UNSENT], totals.weight
    scope_cells, sizes = cell(totals, SCOPES, scope, 0, 0), cell(totals, GROUPS, scope, ROWS, 0)
    user = rows.users[list_index] if len(rows.users) else -1
    if user >= 0:
        unsent[cell(totals, USERS, scope, 0, user)] += weight
    for row in range(rows.starts[list_index], rows.starts[list_index + 1]):
        if not scope or rows.segments[row] + 1 == scope:
            unsent[scope_cells + ROWS] += weight
            if len(rows.groups) and rows.groups[row] >= 0:
                unsent[sizes + rows.groups[row]] += weight
    for place, row in enumerate(chosen):
        if scope and rows.segments[row] + 1 != scope:
            continue
        unsent[scope_cells + SLOTS] += weight
        unsent[scope_cells + EXPOSURE] += weight * discounts[place]
        if len(rows.groups) and rows.groups[row] >= 0:
            unsent[cell(totals, GROUPS, scope, SLOTS, rows.groups[row])] += weight
            unsent[cell(totals, GROUPS, scope, EXPOSURE, rows.groups[row])] += (
                weight * discounts[place]
            )
        if user >= 0:
            kind = rows.kinds[row]
            for member in range(tables.kind_starts[kind], tables.kind_starts[kind + 1]):
                unsent[cell(totals, SHOWN, scope, tables.members[member], user)] += weight
        provider = provider_of(rows, catalogue, row) if len(rows.providers) else -1
        if provider >= 0:
            unsent[cell(totals, PROVIDERS, scope, 0, provider)] += weight


@leaf
def count_unknown_groups(
    totals: TotalsView,
    rows: StreamRows,
    list_index: int,
    scope: int,
    scores: np.ndarray,
    k: int,
    chosen: np.ndarray,
) -> None:
    """Count the slots that rows of unknown group gained or lost against the top k by score.

    `scores` has the unmasked rows' scores, descending. Rows that tie at the cut share its places.
    """
    places = min(len(scores), k)
    if not (places and len(rows.groups)):
        return
    cut, above, stop = scores[places - 1], places - 1, places
    while above and scores[above - 1] == cut:
        above -= 1
    while stop < len(scores) and scores[stop] == cut:
        stop += 1
    gain, tied = 0, 0
    for row in range(rows.starts[list_index], rows.starts[list_index + 1]):
        if rows.groups[row] < 0 and (not scope or rows.segments[row] + 1 == scope):
            gain -= rows.scores[row] > cut
            tied += rows.scores[row] == cut
    for row in chosen:
        gain += rows.groups[row] < 0 and (not scope or rows.segments[row] + 1 == scope)
    change = gain - tied * (places - above) / (stop - above)
    kind = UNKNOWN_GAINED if change > 0 else UNKNOWN_LOST
    totals.cells[UNSENT, cell(totals, SCOPES, scope, kind, 0)] += totals.weight * abs(change)


@leaf
def count_items(
    totals: TotalsView,
    params: ControllerParams,
    tables: CodeTables,
    catalogue: ItemFacts,
    rows: StreamRows,
    chosen: np.ndarray,
) -> None:
    """Count each chosen item against its capacity, and record the most rows of one provider."""
    unsent, most, unowned = totals.cells[UNSENT], 0, 0
    if params.has_capacity:
        for row in chosen:
            count_showing(catalogue.ledger, rows.items[row], catalogue.limits[rows.items[row]])
    if params.cap:
        for row in chosen:
            provider = provider_of(rows, catalogue, row)
            tables.used[provider] += provider >= 0
            unowned += provider < 0
            most = max(most, tables.used[provider])
        for row in chosen:
            tables.used[provider_of(rows, catalogue, row)] = 0
        unsent[totals.layout[CROWDING, 0] + most] += 1
        # At worst, they are all of the provider that has the most, as in `ProviderCap.doubt`.
        unsent[CAP_IN_DOUBT] += unowned > 0 and most + unowned > params.cap
        unsent[cell(totals, SCOPES, 0, UNOWNED_SLOTS, 0)] += totals.weight * unowned
