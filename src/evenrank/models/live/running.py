"""Running the kernel over some lists, and doing between them what only Python can."""

from typing import TYPE_CHECKING

import numpy as np

from evenrank.data.runs import lay_out
from evenrank.kernels.live.answering import answer_lists
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.market.expiry import round_of_next, sweep

if TYPE_CHECKING:
    from evenrank.models.live.state import LiveState


def run_lists(
    state: "LiveState",
    rows: StreamRows,
    k: int,
    first: int,
    stop: int,
    chosen: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Answer lists `first` to `stop` of `rows`, which have been checked and given room.

    The results go into `chosen` and `lengths`, as `answer_lists` describes. The kernel stops
    at each list that has something new for the catalogue, which only Python can extend.
    With the state's `gate`, `rows` is one list.
    """
    while first < stop:
        now, lists_left = round_of_next(state)
        if state.journal:  # The replica sweeps, once it knows what the others have seen.
            lists_left = stop
        elif now > state.catalogue.ages.round:
            sweep(state, now)
        end = min(stop, first + lists_left)
        span = slice(rows.starts[first], rows.starts[end])
        state.catalogue.ages.note(rows, span, bool(state.settings.roles.capacity))
        _run_in_round(state, rows, k, first, end, chosen, lengths)
        first = end


def _run_in_round(
    state: "LiveState",
    rows: StreamRows,
    k: int,
    first: int,
    stop: int,
    chosen: np.ndarray,
    lengths: np.ndarray,
) -> None:
    totals, learnt, renewal = state.totals, -1, state.settings.renewal
    if renewal and renewal.span and not len(rows.moments):
        rows = rows._replace(moments=renewal.now())
    state.renew_stock(rows.moments[first:])
    if state.catalogue.offer.n_removed:
        state.catalogue.offer.mask_removed(rows, first, stop)
    if state.journal:
        state.journal.note(totals, state.params, rows, state.catalogue.owners)
    noted = first
    while True:
        state.settle_dues()
        market = state.catalogue.market(state.params.has_equal_shares)
        if state.gate:
            market = market._replace(allowances=state.gate.allowances(rows.items))
        first = answer_lists(
            totals.cells,
            totals.layout,
            totals.era,
            state.replicas,
            state.params,
            state.code_tables,
            market,
            rows,
            state.discounts,
            k,
            first,
            stop,
            learnt,
            chosen,
            lengths,
        )
        if first < 0:
            spent, first = -1 - first, -first
            shown = chosen[rows.starts[spent] :][: lengths[spent]]
            state.catalogue.refresh_offer(rows.items[shown])
            state.settle_dues()
        if first == stop and state.gate:
            items = rows.items[shown := chosen[: abs(lengths[0])]]
            if lengths[0] < 0:
                state.gate.lack(items)
                first = 0
                continue
            state.gate.spend(items)
            if state.journal:
                state.journal.spent = items
                if len(rows.capacities):
                    items = items[np.isnan(rows.capacities[shown])]
                state.journal.late.add(state, items)
        if len(state.catalogue.in_table) and noted < first:
            shown = _chosen_rows(chosen, rows.starts[noted:first], lengths[noted:first])
            state.catalogue.note_shown(rows.items[shown])
        if first == stop:
            return
        state.renew_stock(rows.moments[first:])
        state.catalogue.learn(rows, first, state.has_updated_providers)
        learnt = noted = first


def _chosen_rows(chosen: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rows that the kernel chose from the lists with these `starts` and `lengths`."""
    if len(starts) == 1:
        return chosen[starts[0] : starts[0] + lengths[0]]
    lists, places = lay_out(lengths)
    rows: np.ndarray = chosen[starts[lists] + places]
    return rows
