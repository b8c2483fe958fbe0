"""Looking up, by id, the columns that a live /rerank request leaves to --users and --items.

Whether a request is refused must not depend on a looked-up value, or a client could test guesses
at it. So a user's columns are resolved once for a list, what has to agree among the rows is checked
before that, and a value that could be refused later is refused when its table is read.

An item that its table lacks is refused, since its slots would escape every bound. A user who is
not listed gets no value, since a refusal would show who is.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from evenrank.data.columns import find_column, lookup_column
from evenrank.data.entities import described_by
from evenrank.data.names import name_key, one_as_text
from evenrank.data.roles import Roles
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, public_error
from evenrank.models.live.lists.side_tables import NoCell, SideTable, SideTables, looked_up
from evenrank.models.live.names import id_key
from evenrank.models.live.settings import LiveSettings
from evenrank.server.candidates import UNSENT, Rows
from evenrank.server.live.old_ids import OldIds, old_ids
from evenrank.server.live.stale_users import UserLookups

Cells = dict[str, list[Any]]


class ItemLookUps(NamedTuple):
    """The columns that the table of items may have, now or after a change of the catalogue.

    Attributes:
        roles: The model's columns.
        names: Their keys in a candidate.
        described: Those in which a blank, too, takes the table's value.
    """

    roles: Roles
    names: Sequence[str]
    described: Collection[str]

    @property
    def key(self) -> str:
        """The key of a candidate's item id."""
        return self.roles.item or "item"

    def fill(self, columns: Cells, table: SideTable | None) -> None:
        """Put the table's value into each cell that was not sent, or refuse the list."""
        ids, wanted = columns.get(self.key), {}
        for name in self.names:
            cells = columns[name]
            sent = set(cells)
            if table is None or not table.has(name):
                if UNSENT in sent:
                    raise public_error(f"candidates.{cells.index(UNSENT)}.{name}: Field required")
                continue
            blanks = _blanks(sent, name, self.roles) if name in self.described else set()
            if ids is None and UNSENT in sent:
                raise _needs_id(cells.index(UNSENT), name, self.key)
            if blanks or UNSENT in sent:
                wanted[name] = sent == {UNSENT}, blanks
        if table is None or ids is None or not wanted:
            return
        ids = ids if "".join(ids).isascii() else list(map(id_key, ids))
        for name, found in table.look_up(table.key(self.key), wanted, ids).items():
            is_unsent, blanks = wanted[name]
            is_whole = is_unsent and NoCell not in set(map(type, found))
            columns[name] = found if is_whole else _filled(name, columns[name], found, blanks)


def _filled(name: str, cells: list[Any], found: list[Any], blanks: Collection[object]) -> list[Any]:
    """The `cells`, with what was `found` in place of those that are unsent or blank."""
    filled = list(cells)
    for place, (cell, listed) in enumerate(zip(cells, found, strict=True)):
        if not isinstance(listed, NoCell):
            if cell is UNSENT or (listed and cell in blanks):
                filled[place] = listed
        elif cell is UNSENT:
            fault = "lacks its item" if listed is NoCell.UNLISTED else "gives its item several"
            raise public_error(f"candidates.{place} needs {name!r}, as the table of items {fault}")
    return filled


class UserColumns(NamedTuple):
    """The columns of the table of users.

    Attributes:
        roles: The model's columns.
        table: That table.
        names: Their keys in a candidate.
        keys: The keys that may hold the user's id. The first that any candidate has is used.
        crossings: Of the user group, and of the segment if a list has to be in one, the columns.
        lookups: Counts how many of the users that were looked up are listed.
    """

    roles: Roles
    table: SideTable
    names: Sequence[str]
    keys: tuple[str, ...]
    crossings: Sequence[Sequence[str]]
    lookups: UserLookups

    def fill(self, rows: Rows, columns: Cells) -> None:
        """Give every candidate these columns. One that any candidate states is not looked up."""
        user, unstated = self._user_of(rows), []
        for name in self.names:
            cells = columns[name]
            sent = dict.fromkeys(cells)
            blanks = {UNSENT, *_blanks(sent, name, self.roles)}
            if not (stated := [cell for cell in sent if cell not in blanks]):
                if user is None and list(sent) == [UNSENT]:
                    raise _needs_id(0, name, self.keys[0])
                unstated.append(name)
                columns[name] = [None] * len(cells)
            elif len(stated) < len(sent):
                columns[name] = [stated[0] if cell in blanks else cell for cell in cells]
        if not unstated or user is None:
            return
        for crossed in self.crossings:
            _check_sent_parts(columns, crossed, unstated)
        found = self.table.look_up(self.table.key(self.keys[0]), unstated, [user])
        for name, (value,) in found.items():
            columns[name] = [None if value is NoCell.UNLISTED else value] * len(rows)
        self.lookups.add(user, found[unstated[0]] != [NoCell.UNLISTED])

    def _user_of(self, rows: Rows) -> str | None:
        """The `id_key` of the list's one user, or None if no candidate has an id."""
        for key in self.keys:
            sent = set(map(dict.get, rows, repeat(key))) - {None}
            users = {id_key(one_as_text(user)) for user in sent}
            if len(users) > 1:
                raise public_error(
                    f"a list goes to one user, but its candidates differ in their {key!r}"
                )
            if users:
                return users.pop()
        return None


def _blanks(cells: Collection[object], name: str, roles: Roles) -> set[object]:
    """Those of an attribute's distinct cells that were sent, and state no value."""
    unknown = tuple(roles.unknown) if name in (*roles.group, *roles.user_group) else None
    return {cell for cell in cells if cell is not UNSENT and _is_blank(cell, unknown)}


@lru_cache(maxsize=4096, typed=True)
def _is_blank(cell: object, unknown: tuple[str, ...] | None) -> bool:
    if cell is None or not name_key(cell):
        return True
    return unknown is not None and one_as_text(cell) in UnknownValues(unknown)


def _needs_id(place: int, name: str, key: str) -> InputError:
    return public_error(f"candidates.{place} needs {name!r}, or {key!r} to look it up")


def _check_sent_parts(columns: Cells, crossed: Sequence[str], unstated: Sequence[str]) -> None:
    """If one of some `crossed` columns is to be looked up, refuse rows that differ in another.

    A crossed name with a missing part is no name, so a later check of whole names would refuse
    these rows only for a user who is listed.
    """
    sent = [name for name in crossed if name not in unstated]
    for name in sent if len(sent) < len(crossed) else ():
        texts = ("" if cell is None else one_as_text(cell) for cell in columns[name])
        if len(set(map(name_key, set(texts)))) > 1:
            raise public_error(f"a list has one {name!r}, but its candidates state several")


class SideColumns(NamedTuple):
    """All the columns that a candidate may leave out."""

    of_items: ItemLookUps
    of_users: UserColumns | None
    old_ids: Sequence[OldIds]

    @classmethod
    def read(cls, settings: LiveSettings, sides: SideTables) -> "SideColumns":
        """Index the side tables for the attributes in use. As in a join, users come first."""
        roles = settings.roles
        list_segments = roles.by if settings.target.needs_whole_lists else ()
        of_users = _user_columns(sides.users, roles, list_segments) if sides.users else None
        # A list's rows must agree on these, so a refusal would compare one item's with a guess.
        not_of_items = {*roles.user_group, *list_segments, *(of_users.names if of_users else ())}
        names = [name for name in dict.fromkeys(roles.attributes) if name not in not_of_items]
        of_items = ItemLookUps(roles, names, described_by("item", roles))
        if items := sides.items:
            items.prepare(items.key(of_items.key), filter(items.has, names))
        return cls(of_items, of_users, list(old_ids(roles, sides.saved)))

    def id_keys(self, sides: SideTables) -> dict[str, tuple[str, ...]]:
        """For each column of these tables, the keys that may hold the id to look it up by."""
        listed = filter(sides.items.has, self.of_items.names) if sides.items else ()
        keys: dict[str, tuple[str, ...]] = dict.fromkeys(listed, (self.of_items.key,))
        if self.of_users is not None:
            keys |= dict.fromkeys(self.of_users.names, self.of_users.keys)
        return keys

    def fill(self, rows: Rows, columns: Cells, sides: SideTables) -> None:
        """Complete the `columns` of these candidates, or refuse the list."""
        for each in self.old_ids:
            each.refuse(rows)
        self.of_items.fill(columns, sides.items)
        if self.of_users is not None:
            self.of_users.fill(rows, columns)


def _user_columns(
    table: SideTable, roles: Roles, list_segments: Sequence[str]
) -> UserColumns | None:
    """The table's columns, or None if it has none in use. A user with two values is refused."""
    keys = _user_keys(table, roles)
    key, names = table.key(keys[0]), list(filter(table.has, looked_up(roles)))
    for name in names:
        table.refuse_ambiguous(key, name)
    crossings = [roles.user_group, list_segments]
    return UserColumns(roles, table, names, keys, crossings, UserLookups()) if names else None


def _user_keys(table: SideTable, roles: Roles) -> tuple[str, ...]:
    """The keys of a candidate that may hold an id of this table of users, the likeliest first."""
    user, query = roles.user or "user", roles.impression or roles.query or "query"
    has_users = lookup_column(table.frame, user) or find_column(table.frame, "user")
    if lookup_column(table.frame, query) and not has_users:
        return (query,)
    # Unless the target tells users from queries, a list's id is its user's, as in a batch.
    return (user,) if roles.user else (user, query)
