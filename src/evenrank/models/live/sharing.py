"""Sharing running totals between replicas, through a store that only adds numbers under keys.

The key of a total is the JSON text of `[table, era, scope, kind, name]`. It has names and not
codes, since each replica gives out its own codes. Under a window, later lists get larger weights
within an era, so the store never has to decay anything. Other tables have the era null.

Other keys state a fact, such as an item's provider: see `facts`. Items' showings have keys of their
own: see `shared_stock`.
"""

import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from evenrank.errors import InputError
from evenrank.kernels.live.totals import LISTS, MOST_PAIRED, SENT, SHARED, UNSENT, next_weight
from evenrank.limits import MAX_POSITION
from evenrank.models.live.facts import Codes, Facts, Limits, Owners, Spellings
from evenrank.models.live.forgetting import Forgettings, is_outdated, shared_name, split_name
from evenrank.models.live.market_facts import SettledDues, Updates
from evenrank.models.live.roster import Roster
from evenrank.models.live.shared_stock import Peaks, Restocks, SharedShowings
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING, PAIR_TABLES, TABLES

# A table's name and a cell's three codes.
_Place = tuple[str, int, int, int]
# The count of lists, by which a window ages.
_CLOCK: _Place = ("traffic", 0, LISTS, 0)
# The kinds of fact, in the order in which an exchange applies them. A name's spelling has to come
# before anything else under that name.
FACTS: tuple[type[Facts], ...] = (
    Spellings,
    Forgettings,
    Owners,
    Limits,
    Restocks,
    Peaks,
    Updates,
    SettledDues,  # Last, as it settles for what the others have changed.
)
_TURNS = {facts.kind: turn for turn, facts in enumerate(FACTS)}
# The axis that has the names of each table's axes.
_NAMED_BY = {
    table: tuple("group" if axis == "paired" else axis for axis in axes)
    for table, axes in TABLES.items()
}
_key = json.JSONEncoder(separators=(",", ":")).encode


class Replica:
    """The link between one `LiveState` and the shared totals.

    A sync is `changes`, then the store's exchange, then `receive`. One thread makes these calls,
    while any others answer lists. What the state had counted before is sent with the first changes.
    """

    def __init__(self, state: LiveState, replicas: int = 1) -> None:
        self.state, self.replicas = state, replicas
        self._sent: dict[str, float] | None = None  # the changes that await confirmation
        self._shared: dict[str, float] = {}
        self._places: dict[str, tuple[_Place, int]] = {}  # each key's cell and era
        # A cell has a key for each era, and for each spelling that the store has of its names.
        self._keys: dict[_Place, dict[str, int]] = {}
        self._oldest_era, self._roster = math.inf, Roster()
        # By kind and subject, the rank and the key of the fact that holds.
        self._latest: dict[tuple[str, Hashable], tuple[tuple[Any, ...], str]] = {}
        self._superseded: list[str] = []
        with state.lock:
            self._facts = {facts.kind: facts(state) for facts in FACTS}
        self._showings = SharedShowings(state)

    @property
    def replicas(self) -> int:
        """How many replicas are answering lists. It may change at any time."""
        return int(self.state.replicas)

    @replicas.setter
    def replicas(self, count: int) -> None:
        self.state.replicas = float(max(count, 1))

    def changes(self) -> dict[str, float]:
        """The amount to add under each key. It is repeated until `receive` confirms that it was."""
        if self._sent is not None:
            return self._sent
        state, found = self.state, {}
        with state.lock:
            totals = state.totals
            for name in TABLES:
                unsent = totals.table(name)[UNSENT]
                places = np.nonzero(unsent != 0)
                found[name] = np.transpose(places), unsent[places]
            totals.cells[SENT], totals.cells[UNSENT] = totals.cells[UNSENT], 0
            era, roster = int(totals.era[0]), state.roster
            facts = [
                (kind, *parts) for kind, each in self._facts.items() for parts in each.unsent()
            ]
            showings = self._showings.unsent()
        self._sent = {
            _key([name, era if name in FADING else None, *self._names(name, place, roster)]): amount
            for name, (places, amounts) in found.items()
            for place, amount in zip(places.tolist(), amounts.tolist(), strict=True)
        } | {_key([fact, None, *about]): 1.0 for fact, *about in facts}
        self._sent |= {_key(parts): amount for parts, amount in showings}
        return self._sent

    def receive(self, shared: Mapping[str, float], *, has_changes: bool) -> None:
        """Take the store's totals for some keys. Other keys keep the totals that they had.

        Args:
            shared: The total under each key. Damaged ones are refused, and then nothing changes.
            has_changes: The totals include the last `changes`, all of whose keys must then be among
                them.
        """
        state = self.state
        updated = {
            key: float(total) for key, total in shared.items() if total != self._shared.get(key)
        }
        if not all(map(math.isfinite, updated.values())):
            raise InputError("the shared totals are damaged: one is not a finite number")
        new = {key: self._parsed(key) for key in updated if key not in self._shared}
        showings = {key: new.pop(key) for key in list(new) if new[key][0] in SharedShowings.kinds}
        facts = {key: parts for key, parts in new.items() if parts[0] in self._facts}
        facts = dict(sorted(facts.items(), key=lambda pair: _TURNS[pair[1][0]]))
        with state.lock:
            with state.new_names():
                codes = {key: self._facts[kind].codes(on) for key, (kind, _, *on) in facts.items()}
                items = [self._showings.code(kind, on) for kind, _, *on in showings.values()]
                places = {
                    key: self._place(parts[0], *parts[2:])
                    for key, parts in new.items()
                    if key not in facts and not self._is_of_no_group(parts[0], parts[2:])
                }
            for key, (kind, _, *parts) in facts.items():
                self._apply(key, self._facts[kind], codes[key], parts)
            self._learn({key: at for key, at in places.items() if _has_cell(at)}, new)
            self._drop_forgotten(places)
            changed = set()
            for key in updated.keys() & self._places.keys():
                place, era = self._places[key]
                self._keys.setdefault(place, {})[key] = era
                changed.add(place)
            self._shared |= updated
            self._write(changed, has_changes)
            for item, (key, (kind, _, *parts)) in zip(items, showings.items(), strict=True):
                self._showings.learn(key, item, kind, parts)
            self._showings.receive(self._shared, updated, has_changes)
            for each in self._facts.values():
                each.after_receiving()

    def shared(self) -> dict[str, float]:
        """The store's totals as they were last received, by key."""
        return dict(self._shared)

    def stale_keys(self) -> list[str]:
        """Forget the keys of superseded facts, stocks and eras, and return them for deletion."""
        superseded, self._superseded = self._superseded + self._showings.stale_keys(), []
        for key in superseded:
            self._shared.pop(key, None)
        return superseded + self._faded_keys()

    def _faded_keys(self) -> list[str]:
        """Forget and return the keys from before the previous era, whose weight is negligible."""
        oldest = int(self.state.totals.era[0]) - 1
        if self._oldest_era >= oldest:
            return []
        self._oldest_era = oldest
        stale = [
            key for key, (place, era) in self._places.items() if place[0] in FADING and era < oldest
        ]
        for key in stale:
            place, _ = self._places.pop(key)
            del self._keys[place][key], self._shared[key]
        return stale

    def _names(self, table: str, place: list[int], roster: Roster) -> Iterator[object]:
        """A cell's place in a table, with names for its codes."""
        names = self.state.names
        for axis, at in zip(_NAMED_BY[table], place, strict=True):
            if axis == "scope":
                yield names["segment"].keys[at - 1] if at else None
            elif axis in names:
                yield shared_name(roster, str(axis), names[str(axis)].keys[at])
            else:
                yield at

    def _is_of_no_group(self, table: str, along: list[Any]) -> bool:
        """Whether a total is of a group that is unknown here. Its rows then count as blanks do."""
        return any(
            axis in ("group", "user_group") and self.state.names[str(axis)].is_unknown(str(name))
            for axis, name in zip(_NAMED_BY.get(table, ()), along, strict=False)
        )

    def _place(self, table: str, *along: Any) -> _Place:
        """The reverse of `_names`. New names get codes."""
        names, codes = self.state.names, []
        for axis, name in zip(_NAMED_BY[table], along, strict=True):
            if axis == "scope":
                codes.append(1 + names["segment"].code(name))
            elif axis in names:
                codes.append(names[str(axis)].code(split_name(name)[0]))
            else:
                length = axis if isinstance(axis, int) else MAX_POSITION
                codes.append(name if type(name) is int and name < length else -1)
        if min(codes) < 0:
            raise InputError(f"the shared totals are damaged, in their table {table!r}")
        return table, codes[0], codes[1], codes[2]

    def _learn(self, places: dict[str, _Place], parts: dict[str, list[Any]]) -> None:
        """Index the keys of totals that are new to this replica."""
        for key, (table, _, _, count) in places.items():
            self._places[key] = places[key], parts[key][1] or 0
            if table in FADING:
                self._oldest_era = min(self._oldest_era, parts[key][1])
            elif table == "crowding":
                self.state.make_room(count)

    def _drop_forgotten(self, new_keys: Iterable[str]) -> None:
        """Make stale the totals that groups had before they were forgotten."""
        before, roster = self._roster, self.state.roster
        self._roster = roster
        if not roster.forgotten:
            return
        for key in list(new_keys if roster.forgotten == before.forgotten else self._places):
            table, _, *along = json.loads(key)
            if key in self._places and is_outdated(roster, _NAMED_BY[table], along):
                place, _ = self._places.pop(key)
                self._keys.get(place, {}).pop(key, None)
                self._superseded.append(key)

    def _apply(self, key: str, facts: Facts, codes: Codes, parts: list[Any]) -> None:
        """Apply a fact. Of two keys about one subject, the superseded one becomes stale."""
        if (rank := facts.rank(codes, parts)) is not None:
            subject, offered = (facts.kind, rank[0]), (rank[1], key)
            if (other := self._latest.get(subject, offered)) != offered:
                self._superseded.append(min(offered, other)[1])
            if offered < other:
                return
            self._latest[subject] = offered
        facts.apply(codes, parts)

    def _parsed(self, key: str) -> list[Any]:
        """The parts of a key. A key that no replica could have written is refused."""
        try:
            table, era, *along = parts = json.loads(key)
            facts = self._facts.get(table)
            is_sound = (type(era) is int if table in FADING else era is None) and (
                SharedShowings.is_sound(table, along)
                if table in SharedShowings.kinds
                else len(along) == (facts.n_parts if facts else len(TABLES[table]))
                and (facts is None or facts.is_sound(along))
            )
        except (ValueError, TypeError, KeyError):
            is_sound = False
        if not is_sound:
            raise InputError(
                f"the shared totals are damaged: {key[:60]!r} is not one of their keys"
            )
        return list(parts)

    def _write(self, changed: set[_Place], has_changes: bool) -> None:
        """Write the changed totals into the state's SHARED plane, weighted for the present era."""
        totals, params = self.state.totals, self.state.params
        clock = totals.cells[: SENT + 1, LISTS].sum()
        if has_changes:
            totals.cells[SENT], self._sent = 0, None
        # A window's clock never runs backwards, even if the store's does.
        least = clock - totals.cells[SENT, LISTS] if params.fading else 0
        totals.cells[SHARED, LISTS] = max(
            sum(self._shared[key] for key in self._keys.get(_CLOCK, ())), least
        )
        next_weight(totals.cells, totals.layout, totals.era, params)
        tables = {name: totals.table(name)[SHARED] for name in {place[0] for place in changed}}
        present, step = int(totals.era[0]), params.era_length * params.fading
        for place in changed - {_CLOCK}:
            eras, fades = self._keys[place].items(), place[0] in FADING
            tables[place[0]][place[1:]] = sum(
                self._shared[key] * math.exp(min(era - present, 1) * step * fades)
                for key, era in eras
            )


def _has_cell(place: _Place) -> bool:
    """False for two groups that another replica pairs, having met them sooner than this one."""
    return place[0] not in PAIR_TABLES or max(place[2:]) < MOST_PAIRED
