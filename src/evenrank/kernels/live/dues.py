"""Providers' dues, which accrue list by list. `models.live.market.dues` explains the tables."""

from evenrank.kernels.live.offsets import ItemFacts, StreamRows
from evenrank.kernels.live.totals import (
    ACCRUED,
    PASSING,
    UNSENT,
    ControllerParams,
    TotalsView,
    cell,
    leaf,
)


@leaf
def is_passing(rows: StreamRows, catalogue: ItemFacts, row: int) -> bool:
    """Whether a row stands in for an item, as it has no id and the catalogue cannot have it."""
    if len(rows.items) and rows.items[row] >= 0:
        return False
    provider = rows.providers[row]
    return not catalogue.is_listed or (provider >= 0 and catalogue.provider_sizes[provider] == 0)


@leaf
def count_dues(
    totals: TotalsView,
    params: ControllerParams,
    catalogue: ItemFacts,
    rows: StreamRows,
    list_index: int,
    scope: int,
    slots: int,
) -> None:
    """Divide a list's `slots` among all that is on offer."""
    unsent, first, stop = totals.cells[UNSENT], rows.starts[list_index], rows.starts[list_index + 1]
    passing = 0
    if not params.has_equal_shares:
        for row in range(first, stop):
            passing += is_passing(rows, catalogue, row)
    on_offer = catalogue.on_offer + passing
    if on_offer <= 0:
        return
    part = totals.weight * slots / on_offer
    unsent[cell(totals, ACCRUED, scope, 0, 0)] += part
    for row in range(first, stop if passing else first):
        if rows.providers[row] >= 0 and is_passing(rows, catalogue, row):
            unsent[cell(totals, PASSING, scope, 0, rows.providers[row])] += part
