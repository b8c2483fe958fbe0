"""Sharing running totals between replicas, through a store that only adds numbers under keys.

`shared_keys` has the keys of the totals. Other keys state a fact, such as an item's provider: see
`facts`. Items' showings have keys of their own: see `shared_stock`.
"""

import gc
import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import repeat, starmap
from types import NoneType
from typing import Any, NamedTuple, cast

import numpy as np

from evenrank.errors import InputError
from evenrank.kernels.live.totals import LISTS, SENT, SHARED, UNSENT, next_weight
from evenrank.limits import MAX_TALLIES
from evenrank.models.live.forgetting import Forgettings
from evenrank.models.live.market.compaction import NewCodes
from evenrank.models.live.replicas.facts import (
    Codes,
    Facts,
    Latest,
    Owners,
    Parts,
    Spellings,
    StatedLimits,
)
from evenrank.models.live.replicas.journal import BY_PROVIDER, Journal
from evenrank.models.live.replicas.market_facts import SettledDues, Updates
from evenrank.models.live.replicas.shared_ages import DepartedSums, Outdated, Sightings
from evenrank.models.live.replicas.shared_keys import (
    LISTS_KEY,
    Place,
    as_key,
    is_forgotten,
    keys_of,
    places_of,
)
from evenrank.models.live.replicas.shared_stock import Peaks, Restocks, SharedShowings
from evenrank.models.live.roster import Roster
from evenrank.models.live.snapshot import extent_of
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING, TABLES

# The kinds of fact, in the order in which an exchange applies them. A name's spelling has to come
# before anything else under that name.
FACTS: tuple[type[Facts], ...] = (
    Spellings,
    Forgettings,
    Owners,
    StatedLimits,
    Restocks,
    Peaks,
    Updates,
    Sightings,
    DepartedSums,
    SettledDues,  # Last, as it settles for what the others have changed.
)
_TURNS = {facts.kind: turn for turn, facts in enumerate(FACTS)}
# So many keys are taken in before requests get the state's lock again.
_PAGE = 2_000
# Replicas that each keep to the limit can pass it together, by what each met since they last spoke.
_MOST_SHARED_TALLIES = 2 * MAX_TALLIES

# A table's name, and a place in it.
_Cell = tuple[str, Place]


class _NewKeys(NamedTuple):
    """Keys of one table or kind of fact, each with its era and its parts after that."""

    keys: list[str]
    eras: list[Any]  # None, unless the table fades
    parts: list[Parts]


class _Outgoing(NamedTuple):
    """Changes that have been set aside, and are yet to be given their keys."""

    era: int
    roster: Roster
    cells: dict[str, tuple[tuple[np.ndarray, ...], np.ndarray]]  # by table, places and amounts
    facts: list[Parts]
    showings: list[tuple[Parts, float]]
    outdated: Outdated | None


class _NoRoomError(Exception):
    """The names of some keys would make the totals too large."""


class Replica:
    """The link between one `LiveState` and the shared totals.

    A sync is `changes`, then the store's exchange, then `receive`. One thread makes these calls,
    while any others answer lists. What the state had counted before is sent with the first changes.

    Attributes:
        lacks_totals: Whether some totals were left out, as there was no room for their names.
    """

    def __init__(self, state: LiveState, replicas: int = 1) -> None:
        self.state, self.replicas, self.lacks_totals = state, replicas, False
        # The changes that await confirmation, and the same by key.
        self._batch: _Outgoing | None = None
        self._sent: dict[str, float] | None = None
        self._shared: dict[str, float] = {}
        self._cells: dict[str, tuple[_Cell, int]] = {}  # each key's cell and era
        # A cell has a key for each era, and for each spelling that the store has of its names.
        self._keys: dict[_Cell, dict[str, int]] = {}
        self._oldest_era, self._roster = math.inf, Roster()
        self._latest: Latest = {}
        self._superseded: list[str] = []
        self._lost_facts: list[str] = []
        with state.lock:
            self._journal = state.journal = Journal()
            self._facts = {facts.kind: facts(state) for facts in FACTS}
        self._showings = SharedShowings(state)
        self._sightings = cast(Sightings, self._facts[Sightings.kind])

    @property
    def replicas(self) -> int:
        """How many replicas are answering lists. It may change at any time."""
        return int(self.state.replicas)

    @replicas.setter
    def replicas(self, count: int) -> None:
        self.state.replicas = float(max(count, 1))

    def set_aside(self) -> _Outgoing:
        """Fix what the next `changes` will be. This is the only part of it that needs the lock."""
        state, cells = self.state, {}
        with state.lock:
            if self._batch is not None:
                return self._batch
            # With the batch, so that no key is both deleted and added to for a name that is back.
            outdated = self._sightings.sweep()
            providers = self._journal.providers.take(state.extent.provider)
            self._journal.offering = providers
            self._journal.shown = self._journal.items.take(state.extent.item)
            for name in TABLES:
                table = state.totals.table(name)
                if name in BY_PROVIDER:
                    scopes, kinds, among = np.nonzero(table[UNSENT][..., providers])
                    places: tuple[np.ndarray, ...] = scopes, kinds, providers[among]
                else:
                    places = np.nonzero(table[UNSENT] != 0)
                if len(places[0]):
                    cells[name] = places, table[UNSENT][places]
                    table[SENT][places], table[UNSENT][places] = cells[name][1], 0
            facts: list[Parts] = [
                (kind, None, *on) for kind, each in self._facts.items() for on in each.unsent()
            ]
            era, showings = int(state.totals.era[0]), self._showings.unsent()
            self._batch = _Outgoing(era, state.roster, cells, facts, showings, outdated)
            return self._batch

    def changes(self) -> dict[str, float]:
        """The amount to add under each key. It is repeated until `receive` confirms that it was.

        A store may write it in pages, so what other keys depend on comes first.
        """
        if self._sent is None:
            batch = self.set_aside()
            if outdated := batch.outdated:
                self._superseded += outdated.keys(self._latest)
                if outdated.codes:
                    self._renumber(outdated.codes)
            # Any replica may be the last that knows a fact, and to state it twice does no harm.
            lost, self._lost_facts = {*self._lost_facts}.difference(self._superseded), []
            sent = dict.fromkeys([*sorted(lost), *map(as_key, batch.facts)], 1.0)
            sent |= {as_key(parts): amount for parts, amount in batch.showings}
            for name in sorted(batch.cells, key=BY_PROVIDER.__contains__):
                places, amounts = batch.cells[name]
                keys = keys_of(self.state, name, places, batch.era, batch.roster)
                sent.update(zip(keys, amounts.tolist(), strict=True))
            self._sent = sent
        return self._sent

    def receive(self, shared: Mapping[str, float], *, has_changes: bool) -> None:
        """Take the store's totals for some keys. Other keys keep the totals that they had.

        A routine exchange is taken in at once, and a large one in pages, between which lists are
        answered.

        Args:
            shared: The total under each key. A page with a damaged one is refused, and changes
                nothing.
            has_changes: The totals include the last `changes`, all of whose keys must then be among
                them.
        """
        if not all(map(math.isfinite, shared.values())):
            raise InputError("the shared totals are damaged: one is not a finite number")
        keys = [key for key, total in shared.items() if total != self._shared.get(key)]
        keys.sort(key=_turn)
        self._lost_facts += [
            key for key in keys if not shared[key] and _turn(key) in range(len(FACTS))
        ]
        *pages, last = (keys[at : at + _PAGE] for at in range(0, len(keys) or 1, _PAGE))
        with _without_collection() if pages else nullcontext():
            for page in pages:
                new = self._new_keys(page)
                with self.state.lock:
                    self._take_page(page, new, shared, has_changes)
        while self._showings.backlog > _PAGE:
            with self.state.lock:
                self._showings.count(self._shared, _PAGE)
        new = self._new_keys(last)
        with self.state.lock:
            self._take_page(last, new, shared, has_changes)
            if has_changes and self._batch is not None:
                for name, (places, _) in self._batch.cells.items():
                    self.state.totals.table(name)[SENT][places] = 0
                self._batch = self._sent = None
            self._showings.receive(self._shared, has_changes)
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

    def _renumber(self, new: NewCodes) -> None:
        """Bring the indexes of keys to new codes. Keys whose name has none become stale."""
        self._superseded += self._showings.renumber(new.items.tolist())
        if new.providers[:-1].min(initial=0) >= 0:
            return
        codes, by_cell, self._keys = new.providers.tolist(), self._keys, {}
        for (table, place), eras in by_cell.items():
            cell = table, (*place[:2], codes[place[2]]) if table in BY_PROVIDER else place
            if cell[1][2] < 0:
                self._superseded += eras
            else:
                self._keys[cell] = eras
        self._cells = {
            key: (cell, era) for cell, eras in self._keys.items() for key, era in eras.items()
        }

    def _faded_keys(self) -> list[str]:
        """Forget and return the keys from before the previous era, whose weight is negligible."""
        oldest = int(self.state.totals.era[0]) - 1
        if self._oldest_era >= oldest:
            return []
        self._oldest_era = oldest
        stale = [
            key for key, (cell, era) in self._cells.items() if cell[0] in FADING and era < oldest
        ]
        for key in stale:
            cell, _ = self._cells.pop(key)
            del self._keys[cell][key], self._shared[key]
        return stale

    def _new_keys(self, keys: list[str]) -> dict[str, _NewKeys]:
        """Those that are new here, by kind. A key that no replica could have written is refused."""
        keys = [key for key in keys if key not in self._shared]
        if (by_kind := self._parsed(keys)) is None:
            key = next((key for key in keys if self._parsed([key]) is None), keys[0])
            raise InputError(
                f"the shared totals are damaged: {key[:60]!r} is not one of their keys"
            )
        return by_kind

    def _parsed(self, keys: list[str]) -> dict[str, _NewKeys] | None:
        """The keys by kind, or None if one is damaged. One call reads them all, for speed."""
        by_kind: dict[str, _NewKeys] = defaultdict(lambda: _NewKeys([], [], []))
        with suppress(ValueError, TypeError, LookupError):
            for key, parts in zip(keys, json.loads(f"[{','.join(keys)}]"), strict=True):
                of_kind, eras, all_parts = by_kind[parts[0]]
                of_kind.append(key)
                eras.append(parts[1])
                all_parts.append(parts[2:])
            if all(starmap(self._are_sound, by_kind.items())):
                return by_kind
        return None

    def _are_sound(self, kind: str, new: _NewKeys) -> bool:
        if set(map(type, new.eras)) != {int if kind in FADING else NoneType}:
            return False
        if kind in SharedShowings.kinds:
            return all(map(SharedShowings.is_sound, repeat(kind), new.parts))
        lengths = set(map(len, new.parts))
        if facts := self._facts.get(kind):
            return lengths == {facts.n_parts} and all(map(facts.is_sound, new.parts))
        return lengths == {len(TABLES[kind])}

    def _take_page(
        self,
        keys: list[str],
        new: dict[str, _NewKeys],
        shared: Mapping[str, float],
        has_changes: bool,
    ) -> None:
        """Take in the totals under some `keys`, of which those that are `new` have been parsed."""
        try:
            with self._room_for_names():
                codes = {kind: self._codes(kind, each.parts) for kind, each in new.items()}
        except _NoRoomError:
            keys, new, self.lacks_totals = [key for key in keys if key in self._shared], {}, True
        for kind, each in new.items():
            if kind in self._facts:
                self._apply(self._facts[kind], each, codes[kind])
            elif kind in SharedShowings.kinds:
                self._showings.learn(kind, each.keys, codes[kind], each.parts)
            else:
                self._learn(kind, each, codes[kind])
        self._shared |= {key: float(shared[key]) for key in keys}
        self._drop_forgotten(key for each in new.values() for key in each.keys)
        self._write_clock(has_changes)
        self._showings.note(keys)  # After the count of lists, by which a period may go.
        self._write({self._cells[key][0] for key in keys if key in self._cells}, has_changes)

    @contextmanager
    def _room_for_names(self) -> Iterator[None]:
        """Admit names past the limits on requests, or no replica could read what several wrote."""
        state = self.state
        limits = {coder: coder.limit for coder in state.names.values()}
        with state.new_names():
            try:
                for coder in limits:
                    coder.limit = sys.maxsize
                yield
            finally:
                for coder, limit in limits.items():
                    coder.limit = limit
            tallies = extent_of(state.names, 1).tallies
            if tallies > _MOST_SHARED_TALLIES:
                raise _NoRoomError
            state.shared_tallies = tallies

    def _codes(self, kind: str, parts: list[Parts]) -> list[Any]:
        """For each key of one kind, the codes of its names."""
        if kind in self._facts:
            return self._facts[kind].codes(parts)
        if kind in SharedShowings.kinds:
            return self._showings.codes(kind, parts)
        return places_of(self.state, kind, parts)

    def _learn(self, table: str, new: _NewKeys, places: list[Place | None]) -> None:
        """Index the keys of a table that are new to this replica."""
        eras = [era or 0 for era in new.eras]
        for key, era, place in zip(new.keys, eras, places, strict=True):
            if place is not None:
                self._cells[key] = (cell := (table, place)), era
                self._keys.setdefault(cell, {})[key] = era
                if table == "crowding":
                    self.state.make_room(place[2])
        if table in FADING:
            self._oldest_era = min(self._oldest_era, *new.eras)

    def _drop_forgotten(self, new_keys: Iterable[str]) -> None:
        """Make stale the totals that groups had before they were forgotten."""
        before, roster = self._roster, self.state.roster
        self._roster = roster
        if not roster.forgotten:
            return
        for key in list(new_keys if roster.forgotten == before.forgotten else self._cells):
            if key in self._cells and is_forgotten(key, roster):
                cell, _ = self._cells.pop(key)
                del self._keys[cell][key]
                self._superseded.append(key)

    def _apply(self, facts: Facts, new: _NewKeys, codes: list[Codes]) -> None:
        """Apply some facts. Of two keys about one subject, the superseded one becomes stale."""
        holding = []
        for at, rank in enumerate(map(facts.rank, codes, new.parts)):
            if rank is not None:
                subject, offered = (facts.kind, rank[0]), (rank[1], new.keys[at])
                if (other := self._latest.get(subject, offered)) != offered:
                    self._superseded.append(min(offered, other)[1])
                if offered < other:
                    continue
                self._latest[subject] = offered
            holding.append(at)
        facts.apply([codes[at] for at in holding], [new.parts[at] for at in holding])

    def _write_clock(self, has_changes: bool) -> None:
        """Write the count of lists, by which a window ages, and begin any new era."""
        totals, params = self.state.totals, self.state.params
        clock = totals.cells[: SENT + 1, LISTS].sum()
        if has_changes:
            totals.cells[SENT, LISTS] = 0
        # A window's clock never runs backwards, even if the store's does.
        least = clock - totals.cells[SENT, LISTS] if params.fading else 0
        totals.cells[SHARED, LISTS] = max(self._shared.get(LISTS_KEY, 0), least)
        next_weight(totals.cells, totals.layout, totals.era, params)

    def _write(self, changed: set[_Cell], has_changes: bool) -> None:
        """Write the changed totals into the state's SHARED plane, weighted for the present era."""
        totals, params = self.state.totals, self.state.params
        tables = {name: totals.table(name) for name in {name for name, _ in changed}}
        present, step = int(totals.era[0]), params.era_length * params.fading
        for name, place in changed - {("traffic", (0, LISTS, 0))}:
            eras, fades = self._keys[name, place].items(), name in FADING
            tables[name][SHARED, *place] = sum(
                self._shared[key] * math.exp(min(era - present, 1) * step * fades)
                for key, era in eras
            )
            if has_changes:
                tables[name][SENT, *place] = 0


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would walk the growing indexes again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _turn(key: str) -> int:
    """A key's place in an exchange: the clock, then each kind of fact, and then the totals."""
    return -1 if key == LISTS_KEY else _TURNS.get(key[2 : key.find('"', 2)], len(_TURNS))
