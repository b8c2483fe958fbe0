"""Dropping a stray group from the running totals, in one process and on all replicas.

The totals of all rows stay, so the group's rows count as of unknown group. A store only adds, and a
subtraction would be made twice if two replicas forgot one group. So a group's keys say how often it
has been forgotten, and those of an earlier time are ignored and deleted.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from evenrank import reasons
from evenrank.data.groups import CROSSED, UNKNOWN, match_names
from evenrank.data.names import flags_as_in, name_key, one_as_text
from evenrank.errors import InputError, listing
from evenrank.fairness.checks import PASS, Check
from evenrank.models.live.judging.checks import judge_totals
from evenrank.models.live.judging.strays import (
    attribute_of,
    group_sizes,
    still_doubtful,
    unaccepted,
)
from evenrank.models.live.market.update_log import groups_on_offer
from evenrank.models.live.replicas.facts import Codes, Facts, Parts, Rank, is_stamp
from evenrank.models.live.roster import GROUP_AXES, Forgetting, GroupKey, Roster
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import TABLES

_OWN_DOUBTS = (reasons.stray_groups([]).code, reasons.FORGOTTEN_TOO_MANY.code)


def forgettable(state: LiveState, snapshot: Snapshot) -> dict[str, dict[str, float]]:
    """By axis, the `group_sizes` of those that only lists name, or that have been withdrawn."""
    withdrawn = _withdrawn(state)
    return {
        axis: unaccepted(snapshot, axis)
        | {
            name: size
            for name, size in group_sizes(snapshot, axis).items()
            if (axis, name_key(name)) in withdrawn
        }
        for axis in GROUP_AXES
    }


def forget_group(state: LiveState, group: object) -> int:
    """Forget the group and the user group of this name, and return how many there were.

    A crossed one may be given by its parts.
    """
    parts = group if isinstance(group, tuple | list) else [group]
    name = CROSSED.join(map(one_as_text, parts))
    with state.lock:
        snapshot, found, others = state.snapshot(copies_items=False), [], []
        for axis, sizes in forgettable(state, snapshot).items():
            names = list(sizes)
            others += names
            if (at := match_names([flags_as_in(name, names)], names)[0]) != UNKNOWN:
                found.append((axis, names[at]))
        if not found:
            advice = f"Those that can are {listing(others)}" if others else "None can"
            raise InputError(
                f"cannot forget {name!r}: {reasons.NO_SUCH_STRAY}. {advice}",
                public=str(reasons.NO_SUCH_STRAY),
            )
        _forget(state, snapshot, found)
        return len(found)


def forget_small_groups(state: LiveState, fewest: float) -> int:
    """Forget each group that can be, and has had fewer rows or lists than this. Gives how many."""
    with state.lock:
        snapshot = state.snapshot()
        small = [
            (axis, name)
            for axis, sizes in forgettable(state, snapshot).items()
            for name, size in sizes.items()
            if size < fewest
        ]
        _forget(state, snapshot, small)
        return len(small)


def _forget(state: LiveState, snapshot: Snapshot, groups: Sequence[tuple[str, str]]) -> None:
    """Forget these groups, each an axis and a name, of the state as it is in `snapshot`."""
    missed = {check.attribute for check in judge_totals(snapshot).checks if _is_missed(check)}
    sizes = {axis: group_sizes(snapshot, axis) for axis in GROUP_AXES}
    for axis, name in groups:
        key = axis, name_key(name)
        before = state.roster.forgotten.get(key, Forgetting())
        doubtful = still_doubtful(before, snapshot)
        if attribute_of(snapshot, axis) in missed:
            doubtful += sizes[axis][name]
        _take(state, key, Forgetting(before.times + 1, doubtful, snapshot.lists))


def _withdrawn(state: LiveState) -> frozenset[GroupKey]:
    """The groups that a side table or an update named, and that none of them names now."""
    if not (unlisted := state.roster.provisional - state.roster.listed):
        return unlisted
    groups = groups_on_offer(state.catalogue.updates.statements(), state.settings.roles.group)
    keys, codes = state.names["group"].keys, state.encode("group", groups).codes
    return unlisted - {("group", keys[code]) for code in codes if code != UNKNOWN}


def _is_missed(check: Check) -> bool:
    """Whether a check does not pass, and would not even with its strays accepted."""
    return check.verdict != PASS and not (check.doubt and check.doubt.code in _OWN_DOUBTS)


def _take(state: LiveState, group: GroupKey, forgetting: Forgetting) -> None:
    """Record a forgetting, unless a later one is known, and clear the totals from before it."""
    roster, (axis, key) = state.roster, group
    before = roster.forgotten.get(group, Forgetting())
    if forgetting <= before:
        return
    if group in roster.provisional:
        roster = roster.without(_withdrawn(state) & {group})
    state.roster = replace(roster, forgotten={**roster.forgotten, group: forgetting})
    if forgetting.times == before.times or key not in state.names[axis].keys:
        return
    code = state.names[axis].keys.index(key)
    for name, axes in TABLES.items():
        for at, along in enumerate(axes, start=1):
            if ("group" if along == "paired" else along) == axis:
                # A slice, since only the first groups are paired.
                state.totals.table(name).swapaxes(0, at)[code : code + 1] = 0


def shared_name(roster: Roster, axis: str, key: str) -> str | list[Any]:
    """A name as it stands in the key of a total: with how often it was forgotten, if it was."""
    times = roster.times_forgotten(axis, key) if roster.forgotten else 0
    return [key, times] if times else key


def split_name(name: Any) -> tuple[Any, int]:
    """The reverse of `shared_name`."""
    match name:
        case [str(key), int(times)]:
            return key, times
    return name, 0


def is_outdated(roster: Roster, axes: Sequence[object], names: Sequence[Any]) -> bool:
    """Whether a total under these `shared_name`s is from before one of them was last forgotten."""
    return any(
        times < roster.times_forgotten(str(axis), name_key(key))
        for axis, (key, times) in zip(axes, map(split_name, names), strict=True)
        if axis in GROUP_AXES
    )


class Forgettings(Facts):
    """`[axis, key, times, doubtful, lists]`: a group's latest `Forgetting`."""

    kind, n_parts = "forgot", 5

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._known: dict[GroupKey, Forgetting] = {}
        self._just_heard: set[GroupKey] = set()

    def unsent(self) -> Iterable[Parts]:
        state, heard, self._just_heard = self.state, self._just_heard, set()
        # The update that withdrew a group may have come in the same exchange, and after this fact.
        if heard & state.roster.provisional:
            state.roster = state.roster.without(_withdrawn(state) & heard)
        known, self._known = self._known, dict(self.state.roster.forgotten)
        return [(*group, *each) for group, each in self._known.items() if each != known.get(group)]

    def is_sound(self, parts: Parts) -> bool:
        axis, key, times, doubtful, lists = parts
        is_named = axis in GROUP_AXES and isinstance(key, str)
        return is_named and is_stamp(times) and is_stamp(lists) and 0 <= doubtful < math.inf

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        for axis, key, *figures in facts:
            group, forgetting = (axis, key), Forgetting(*figures)
            self._known[group] = max(forgetting, self._known.get(group, forgetting))
            self._just_heard.add(group)
            _take(self.state, group, forgetting)

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return tuple(parts[:2]), tuple(parts[2:])
