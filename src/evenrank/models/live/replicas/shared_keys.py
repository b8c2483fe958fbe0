"""The keys under which a store keeps the cells of the totals.

A key is the JSON text of `[table, era, scope, kind, name]`. It has names and not codes, since each
replica gives out its own codes. Under a window, later lists get larger weights within an era, so
the store never has to decay anything. Other tables have the era null. A group's name also says
how often it has been forgotten: see `forgetting`.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from evenrank.data.groups import UNKNOWN
from evenrank.errors import InputError
from evenrank.kernels.live.totals import LISTS, MOST_PAIRED
from evenrank.limits import MAX_POSITION
from evenrank.models.live.forgetting import is_outdated, shared_name, split_name
from evenrank.models.live.names import Names
from evenrank.models.live.replicas.journal import Footprint
from evenrank.models.live.roster import GROUP_AXES, Roster
from evenrank.models.live.snapshot import SPELLED_AXES
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING, TABLES

# A cell's scope, kind and name, as codes.
Place = tuple[int, ...]

as_key = json.JSONEncoder(separators=(",", ":")).encode
LISTS_KEY = as_key(["traffic", None, 0, LISTS, 0])
_NAMED_BY = {"scope": "segment", "paired": "group"}


def keys_of(
    state: LiveState, table: str, places: Sequence[np.ndarray], era: int, roster: Roster
) -> list[str]:
    """The keys of some cells, whose `places` are an array of codes for each of the table's axes."""
    columns = []
    for axis, codes in zip(TABLES[table], places, strict=True):
        column = codes.tolist()
        if (coder := _coder_of(state, axis)) is not None:
            names: Sequence[object] = [None, *coder.keys] if axis == "scope" else coder.keys
            if (named_by := _named_by(axis)) in GROUP_AXES:
                names = [shared_name(roster, named_by, key) for key in coder.keys]
            column = list(map(names.__getitem__, column))
        columns.append(column)
    start = table, era if table in FADING else None
    return [as_key(start + along) for along in zip(*columns, strict=True)]


def amounts_by_key(state: LiveState, footprint: Footprint, roster: Roster) -> dict[str, float]:
    """What one list added, under the keys of its era and of the `roster` at the time."""
    cells, amounts, layout, era = footprint
    tables = np.searchsorted(layout[:, 0], cells, "right") - 1
    by_key: dict[str, float] = {}
    for at in np.unique(tables).tolist():
        first, scope_stride, kind_stride = layout[at]
        scopes, rest = np.divmod(cells[tables == at] - first, scope_stride)
        places = scopes, *np.divmod(rest, kind_stride)
        keys = keys_of(state, list(TABLES)[at], places, era, roster)
        by_key.update(zip(keys, amounts[tables == at].tolist(), strict=True))
    return by_key


def places_of(state: LiveState, table: str, names: Sequence[Sequence[Any]]) -> list[Place | None]:
    """The reverse of `keys_of`, from the last three parts of each key. New names get codes.

    A total has no place if its group is unknown here, so that its rows count as blanks do, or if
    it is of two groups that another replica pairs, having met them sooner than this one.
    """
    columns, has_place = [], np.ones(len(names), bool)
    for axis, column in zip(TABLES[table], zip(*names, strict=True), strict=True):
        if (coder := _coder_of(state, axis)) is None:
            length = axis if isinstance(axis, int) else MAX_POSITION
            codes = np.array([at if type(at) is int and 0 <= at < length else -1 for at in column])
        else:
            is_spelled = _named_by(axis) in SPELLED_AXES
            codes = _codes_of_keys(coder, column) if is_spelled else coder.codes(column)
        if axis == "scope":
            has_place &= (codes != UNKNOWN) | np.array([name is None for name in column])
            codes = codes + 1
        elif axis in ("group", "user_group", "paired"):
            has_place &= (codes != UNKNOWN) & ((codes < MOST_PAIRED) | (axis != "paired"))
        elif codes.min() < 0:
            raise InputError(f"the shared totals are damaged, in their table {table!r}")
        columns.append(codes.tolist())
    places = zip(zip(*columns, strict=True), has_place.tolist(), strict=True)
    return [place if is_kept else None for place, is_kept in places]


def is_forgotten(key: str, roster: Roster) -> bool:
    """Whether a total is from before one of its groups was last forgotten."""
    table, _, *names = json.loads(key)
    return is_outdated(roster, list(map(_named_by, TABLES[table])), names)


def _coder_of(state: LiveState, axis: str | int) -> Names | None:
    return state.names.get(_named_by(axis))


def _named_by(axis: str | int) -> str:
    """The axis of `LiveState.names` that has the names along a table's axis, if any does."""
    return _NAMED_BY.get(str(axis), str(axis))


def _codes_of_keys(coder: Names, keys: Sequence[Any]) -> np.ndarray:
    """A known key is not read as a spelling, since to normalise it again can give another."""
    keys = [split_name(key)[0] for key in keys]
    known = {key: code for code, key in enumerate(coder.keys)}
    return np.array(
        [known[key] if isinstance(key, str) and key in known else coder.code(key) for key in keys]
    )
