"""A live server's answers to GET /strays and POST /forget."""

from evenrank.models.live.forgetting import forget_group, forget_small_groups
from evenrank.models.live.roster import GROUP_AXES
from evenrank.models.live.strays import attribute_of, group_sizes, strays
from evenrank.server import schemas
from evenrank.server.figures import FEWEST_TO_SHOW
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.strays import public_strays


class LiveStrays:
    """The `StrayKeeper` of some running totals."""

    def __init__(self, ledger: SharedTotals) -> None:
        self._ledger = ledger

    def strays(self) -> list[schemas.Stray]:
        snapshot, found = self._ledger.state.snapshot(copies_items=False), []
        for axis in GROUP_AXES:
            sizes = group_sizes(snapshot, axis)
            large = [name for name, size in sizes.items() if size >= FEWEST_TO_SHOW]
            found += public_strays(attribute_of(snapshot, axis), strays(snapshot, axis), large)
        return found

    def forget(self, request: schemas.ForgetRequest) -> schemas.Change:
        if request.group is None:
            forget_small_groups(self._ledger.state, FEWEST_TO_SHOW)
        else:
            forget_group(self._ledger.state, request.group)
        return schemas.Change(stored=self._ledger.store_now())
