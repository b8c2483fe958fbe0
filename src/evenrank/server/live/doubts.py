"""Why a live server's checks cannot pass, whatever its totals: traffic that they may not count."""

from evenrank import reasons
from evenrank.fairness.constraints import Capacity
from evenrank.reasons import Reason
from evenrank.server.live.ledger import SharedTotals

# Of the lists that the totals weigh. Fewer that are missing cannot move a figure by much.
_HARMLESS_LOSS = 0.01


def doubt_of_all(ledger: SharedTotals, lists: int) -> Reason | None:
    """Why no check can pass, for totals of so many `lists`."""
    if ledger.store is None:
        return None
    if not ledger.is_in_step:
        return reasons.STORE_OUT_OF_REACH if ledger.store.is_shared else reasons.STATE_NOT_STORED
    if ledger.lacks_totals:
        return reasons.TOO_MANY_NAMES
    window = ledger.state.settings.window
    if ledger.runs.most_lost(lists, window) > _HARMLESS_LOSS * min(lists, window or lists):
        return reasons.REQUESTS_LOST
    return None


def doubts_by_metric(ledger: SharedTotals) -> dict[str, Reason]:
    """Why the checks of some metrics cannot pass."""
    capacity = ledger.state.settings.target.find(Capacity)
    if capacity is None:
        return {}
    if ledger.store is None:
        return {capacity.metric: reasons.NO_STATE}
    # One showing too many is a failure, so no loss is harmless.
    may_be_overspent = ledger.guard.may_have_lost_leases or ledger.runs.lacking > 0
    return {capacity.metric: reasons.LEASES_LOST} if may_be_overspent else {}
