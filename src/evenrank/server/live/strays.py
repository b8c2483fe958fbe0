"""A live server's answers to GET /strays and POST /forget."""

from evenrank.data.names import name_key
from evenrank.models.live.forgetting import forget_group, forget_small_groups, forgettable
from evenrank.models.live.judging.strays import attribute_of, group_sizes
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.state import LiveState
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.strays import public_strays


class LiveStrays:
    """The `StrayKeeper` of some running totals."""

    def __init__(self, ledger: SharedTotals) -> None:
        self._ledger = ledger

    def strays(self) -> list[schemas.Stray]:
        state = self._ledger.state
        snapshot, found = state.snapshot(copies_items=False), []
        for axis, doubtful in suspects(state, snapshot).items():
            sizes = group_sizes(snapshot, axis)
            large = [name for name, size in sizes.items() if size >= FEWEST_TO_SHOW]
            found += public_strays(attribute_of(snapshot, axis), doubtful, large)
        return found

    def forget(self, request: schemas.ForgetRequest) -> schemas.Forgotten:
        if request.group is None:
            count = forget_small_groups(self._ledger.state, FEWEST_TO_SHOW)
        else:
            count = forget_group(self._ledger.state, request.group)
        return schemas.Forgotten(stored=self._ledger.store_now(), forgotten=count)


def suspects(state: LiveState, snapshot: Snapshot) -> dict[str, dict[str, float]]:
    """By axis, the sizes of the groups that /strays lists. Only the strays withhold a pass.

    The others are those that the side table with their column lacks, and small ones that a table or
    an update named and has taken back. With neither a fit nor a table, a large one is likely real.
    """
    with state.lock:
        found, roster = forgettable(state, snapshot), snapshot.roster
    with_known_groups = roster.fitted_axes | {axis for axis, _ in roster.listed}
    return {
        axis: {
            name: size
            for name, size in sizes.items()
            if axis in with_known_groups
            or ((axis, name_key(name)) in roster.provisional and size < FEWEST_TO_SHOW)
        }
        for axis, sizes in found.items()
    }
