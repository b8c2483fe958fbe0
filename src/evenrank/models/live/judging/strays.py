"""The stray groups in running totals, and what they and the forgotten ones do to the checks."""

import math

import numpy as np

from evenrank import reasons
from evenrank.data.groups import CROSSED
from evenrank.data.names import name_key
from evenrank.fairness.check_table import CheckTable
from evenrank.kernels.live.totals import PLACES, ROWS
from evenrank.models.live.roster import GROUP_AXES, Forgetting
from evenrank.models.live.snapshot import Snapshot
from evenrank.reasons import Reason

# Forgotten rows or lists that are fewer than either of these could not have been a real group's.
_FEWEST_DOUBTFUL, _LEAST_DOUBTFUL_SHARE = 30, 0.01


def attribute_of(snapshot: Snapshot, axis: str) -> str:
    """The column of an axis of groups, as its checks name it."""
    return CROSSED.join(getattr(snapshot.settings.roles, axis))


def group_sizes(snapshot: Snapshot, axis: str) -> dict[str, float]:
    """By name and in the order of their codes, each group's rows or each user group's lists."""
    table, kind = ("groups", ROWS) if axis == "group" else ("users", 0)
    return dict(zip(snapshot.names[axis], snapshot.recent(table)[0, kind].tolist(), strict=True))


def unaccepted(snapshot: Snapshot, axis: str) -> dict[str, float]:
    """The `group_sizes` of those that can be forgotten: only lists have named them."""
    roster = snapshot.roster
    return {
        name: size
        for name, size in group_sizes(snapshot, axis).items()
        if (key := (axis, name_key(name))) not in roster.accepted
        and (size or key not in roster.forgotten)
    }


def strays(snapshot: Snapshot, axis: str) -> dict[str, float]:
    """The `group_sizes` of the strays."""
    return unaccepted(snapshot, axis) if axis in snapshot.roster.fitted_axes else {}


def without_forgotten(codes: np.ndarray, snapshot: Snapshot, axis: str) -> np.ndarray:
    """Those `codes` of groups that are not forgotten, or have come back since."""
    roster = snapshot.roster
    if not roster.forgotten:
        return codes
    gone = roster.forgotten.keys() - roster.accepted
    is_kept = [
        bool(size) or (axis, name_key(name)) not in gone
        for name, size in group_sizes(snapshot, axis).items()
    ]
    return codes[np.array(is_kept, bool)[codes]]


def still_doubtful(forgetting: Forgetting, snapshot: Snapshot) -> float:
    """What its `doubtful` rows or lists weigh now."""
    age, window = max(snapshot.lists - forgetting.lists, 0), snapshot.settings.window
    return forgetting.doubtful * (math.exp(-age / window) if window else 1)


def with_stray_doubts(tables: list[CheckTable], snapshot: Snapshot) -> list[CheckTable]:
    """The checks, of which none about some groups passes while one of those is a stray.

    Nor does it while much of the traffic is of groups that were forgotten at a miss.
    """
    found = {attribute_of(snapshot, axis): _doubt(snapshot, axis) for axis in GROUP_AXES}
    doubts = {attribute: doubt for attribute, doubt in found.items() if doubt}
    if not doubts:
        return tables
    return [table.with_doubt(doubts.get(table.check(0).attribute or "")) for table in tables]


def _doubt(snapshot: Snapshot, axis: str) -> Reason | None:
    if names := strays(snapshot, axis):
        return reasons.stray_groups(list(names))
    forgotten = [each for (along, _), each in snapshot.roster.forgotten.items() if along == axis]
    doubtful = sum(still_doubtful(each, snapshot) for each in forgotten)
    if doubtful < _FEWEST_DOUBTFUL:
        return None
    totals = snapshot.recent("scopes")[0, :, 0]
    traffic = totals[ROWS] if axis == "group" else totals[PLACES] / snapshot.settings.target.k
    return reasons.FORGOTTEN_TOO_MANY if doubtful > _LEAST_DOUBTFUL_SHARE * traffic else None
