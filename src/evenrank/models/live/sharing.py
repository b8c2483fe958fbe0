"""Totals that replicas share, through a store that need only add numbers up under keys.

A key is the JSON text of a table's name, an era, and the names along its three axes. Under a window
later lists count for more within an era, and so a store never has to fade anything. Other keys
state a fact, such as an item's provider, and their amounts mean nothing. The key of a capacity
says when it was stated, so that all replicas take the same one.
"""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from evenrank.errors import InputError
from evenrank.kernels.live.totals import LISTS, SENT, SHARED, UNSENT, next_weight
from evenrank.limits import MAX_POSITION
from evenrank.models.live.capacities import precedence
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING, TABLES

_Place = tuple[str, int, int, int]
_CLOCK: _Place = ("traffic", 0, LISTS, 0)
_SPELT = ("segment", "group", "user_group", "category")
_FACTS = {"name": 2, "owner": 2, "limit": 4}  # and the number of parts of each
_key = json.JSONEncoder(separators=(",", ":")).encode


class Replica:
    """A `state` as one of several. One thread calls these methods, while any others answer.

    Whatever the state had counted before is sent with the first changes.
    """

    def __init__(self, state: LiveState, replicas: int = 1) -> None:
        self.state, self.replicas = state, replicas
        self._sent: dict[str, float] | None = None
        self._shared: dict[str, float] = {}
        self._places: dict[str, tuple[_Place, int]] = {}
        self._by_era: dict[_Place, dict[int, float]] = {}
        self._spelt, self._oldest_era = dict.fromkeys(_SPELT, 0), math.inf
        self._latest_limits: dict[int, tuple[tuple[int, float, float], str]] = {}
        self._overruled: list[str] = []
        with state.lock:
            state.catalogue.news, state.catalogue.capacities.revised = [], set()

    @property
    def replicas(self) -> int:
        """How many are answering. It may change at any time."""
        return int(self.state.replicas)

    @replicas.setter
    def replicas(self, count: int) -> None:
        self.state.replicas = float(max(count, 1))

    def changes(self) -> dict[str, float]:
        """What to add to the store. It stays the same until `receive` is told that it was added."""
        if self._sent is not None:
            return self._sent
        state, found = self.state, {}
        with state.lock:
            totals, catalogue = state.totals, state.catalogue
            for name in TABLES:
                unsent = totals.table(name)[UNSENT]
                places = np.nonzero(unsent != 0)
                found[name] = np.transpose(places), unsent[places]
            totals.cells[SENT], totals.cells[UNSENT] = totals.cells[UNSENT], 0
            era, facts = int(totals.era[0]), list(self._facts())
            catalogue.news, catalogue.capacities.revised = [], set()
        self._sent = {
            _key([name, era if name in FADING else None, *self._names(name, place)]): amount
            for name, (places, amounts) in found.items()
            for place, amount in zip(places.tolist(), amounts.tolist(), strict=True)
        } | {_key([fact, None, *about]): 1.0 for fact, *about in facts}
        return self._sent

    def receive(self, shared: Mapping[str, float], *, has_changes: bool) -> None:
        """Take the store's totals for these keys; other keys keep theirs.

        `has_changes` says that they include the last `changes`, and then all of its keys must be
        among them.
        """
        state = self.state
        fresh = {key: float(own) for key, own in shared.items() if own != self._shared.get(key)}
        if not all(map(math.isfinite, fresh.values())):
            raise InputError("the shared totals are damaged: one is not a finite number")
        new = {key: _parsed(key) for key in fresh if key not in self._shared}
        # A name's spelling has to come before any total under it.
        new = dict(sorted(new.items(), key=lambda pair: pair[1][0] != "name"))
        with state.lock:
            with state.new_names():
                places = {key: self._place(parts[0], *parts[2:]) for key, parts in new.items()}
            self._learn(places, new)
            changed = set()
            for key in fresh.keys() & self._places.keys():
                place, era = self._places[key]
                self._by_era.setdefault(place, {})[era] = fresh[key]
                changed.add(place)
            self._shared |= fresh
            self._write(changed, has_changes)

    def shared(self) -> dict[str, float]:
        """The store's totals as they were last received, to fill a store that has lost them."""
        return dict(self._shared)

    def stale_keys(self) -> list[str]:
        """Overruled capacities and faded lists. They are forgotten, and the store may drop them."""
        overruled, self._overruled = self._overruled, []
        for key in overruled:
            self._shared.pop(key, None)
        return overruled + self._faded_keys()

    def _faded_keys(self) -> list[str]:
        oldest = int(self.state.totals.era[0]) - 1
        if self._oldest_era >= oldest:
            return []
        self._oldest_era = oldest
        stale = [
            key for key, (place, era) in self._places.items() if place[0] in FADING and era < oldest
        ]
        for key in stale:
            place, era = self._places.pop(key)
            del self._by_era[place][era], self._shared[key]
        return stale

    def _facts(self) -> Iterator[tuple[Any, ...]]:
        names, catalogue = self.state.names, self.state.catalogue
        for axis, count in self._spelt.items():
            yield from (("name", axis, name) for name in names[axis].names[count:])
            self._spelt[axis] = len(names[axis])
        items, providers = names["item"].keys, names["provider"].keys
        for item, owner in catalogue.news or ():
            yield "owner", items[item] if item >= 0 else "", providers[owner] if owner >= 0 else ""
        for at in catalogue.capacities.revised or ():
            yield "limit", items[at], *catalogue.capacities.statements[at].item()

    def _names(self, table: str, place: list[int]) -> Iterator[str | int | None]:
        names = self.state.names
        for axis, at in zip(TABLES[table], place, strict=True):
            if axis == "scope":
                yield names["segment"].keys[at - 1] if at else None
            else:
                yield names[str(axis)].keys[at] if axis in names else at

    def _place(self, table: str, *along: Any) -> _Place:
        names, codes = self.state.names, []
        if table == "name":
            return table, names[along[0]].code(along[1]), 0, 0
        if table in _FACTS:
            provider = names["provider"].code(along[1]) if table == "owner" else -1
            return table, names["item"].code(along[0]), provider, 0
        for axis, name in zip(TABLES[table], along, strict=True):
            if axis == "scope":
                codes.append(1 + names["segment"].code(name))
            elif axis in names:
                codes.append(names[str(axis)].code(name))
            else:
                length = axis if isinstance(axis, int) else MAX_POSITION
                codes.append(name if type(name) is int and name < length else -1)
        if min(codes) < 0:
            raise InputError(f"the shared totals are damaged, in their table {table!r}")
        return table, codes[0], codes[1], codes[2]

    def _learn(self, places: dict[str, _Place], parts: dict[str, list[Any]]) -> None:
        for key, (table, item, provider, count) in places.items():
            if table in TABLES:
                self._places[key] = places[key], parts[key][1] or 0
            if table in FADING:
                self._oldest_era = min(self._oldest_era, parts[key][1])
            elif table == "crowding":
                self.state.make_room(count)
            elif table == "owner":
                self.state.catalogue.add(item, provider)
            elif table == "limit" and item >= 0:
                self._learn_limit(key, item, tuple(parts[key][3:]))

    def _learn_limit(self, key: str, item: int, statement: tuple[int, float, float]) -> None:
        self.state.catalogue.capacities.take_shared(item, statement)
        latest = precedence(*statement), key
        if (other := self._latest_limits.get(item, latest)) != latest:
            self._overruled.append(min(latest, other)[1])
            latest = max(latest, other)
        self._latest_limits[item] = latest

    def _write(self, changed: set[_Place], has_changes: bool) -> None:
        totals, law = self.state.totals, self.state.law
        clock = totals.cells[: SENT + 1, LISTS].sum()
        if has_changes:
            totals.cells[SENT], self._sent = 0, None
        # A window's clock never runs backwards, even if the store's does.
        least = clock - totals.cells[SENT, LISTS] if law.fading else 0
        totals.cells[SHARED, LISTS] = max(sum(self._by_era.get(_CLOCK, {}).values()), least)
        next_weight(totals.cells, totals.layout, totals.era, law)
        tables = {name: totals.table(name)[SHARED] for name in {own[0] for own in changed}}
        present, step = int(totals.era[0]), law.era_length * law.fading
        for place in changed - {_CLOCK}:
            eras, fades = self._by_era[place].items(), place[0] in FADING
            tables[place[0]][place[1:]] = sum(
                own * math.exp(min(era - present, 1) * step * fades) for era, own in eras
            )


def _parsed(key: str) -> list[Any]:
    try:
        table, era, *along = parts = json.loads(key)
        is_sound = (
            len(along) == (_FACTS.get(table) or len(TABLES[table]))
            and (type(era) is int if table in FADING else era is None)
            and (table != "name" or along[0] in _SPELT)
            and (table != "limit" or (all(own >= 0 for own in along[1:]) and along[1] < 2**62))
        )
    except (ValueError, TypeError, KeyError):
        is_sound = False
    if not is_sound:
        raise InputError(f"the shared totals are damaged: {key[:60]!r} is not one of their keys")
    return list(parts)
