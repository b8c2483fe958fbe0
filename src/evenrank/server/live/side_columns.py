"""Looking up, by id, the columns that a live /rerank request leaves to --users and --items.

Whether a request is refused must not depend on a looked-up value, or a client could test guesses
at it. So a user's columns are resolved once for a list, what has to agree among the rows is checked
before that, and a value that could be refused later is refused when its table is read.

An item that its table lacks is refused, since its slots would escape every bound. A user who is
not listed gets no value, since a refusal would show who is.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.columns import find_column, lookup_column
from evenrank.data.entities import Entities, side_key
from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import as_list_of_text, as_text
from evenrank.data.names import name_key, one_as_text
from evenrank.data.roles import Roles
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, public_error
from evenrank.limits import MAX_TALLIES
from evenrank.models.live.id_names import IdNames
from evenrank.models.live.names import id_key
from evenrank.models.live.settings import LiveSettings
from evenrank.server.live.stale_users import UserLookups
from evenrank.server.schemas import Candidate

Rows = Sequence[Candidate]
SEVERAL = object()


class ItemColumn(NamedTuple):
    """A column of the table of items.

    Attributes:
        name: Its key in a candidate.
        key: The key of a candidate's item id.
        ids: The codes of the listed items. All columns of a table share them.
        values: Its value for each code, which is `SEVERAL` for an item with two providers, say.
    """

    name: str
    key: str
    ids: IdNames
    values: list[object]

    def fill(self, rows: Rows) -> None:
        """Add this column to each candidate that lacks it. One that sends null keeps that."""
        name, key, values = self.name, self.key, self.values
        places = [place for place, row in enumerate(rows) if name not in row]
        sent = [rows[place].get(key) for place in places]
        for place, item, code in zip(places, sent, self.ids.find(sent).tolist(), strict=True):
            if item is None:
                raise _needs_id(place, name, key)
            if code == UNKNOWN or values[code] is SEVERAL:
                fault = "lacks its item" if code == UNKNOWN else "gives its item several"
                raise public_error(
                    f"candidates.{place} needs {name!r}, as the table of items {fault}"
                )
            rows[place][name] = values[code]


class UserColumns(NamedTuple):
    """The columns of the table of users.

    Attributes:
        keys: The keys that may hold the user's id. The first that any candidate has is used.
        values: For each column, its value by `id_key` of an id.
        crossed_groups: If the user group is crossed, its columns.
        crossed_segments: Likewise the segment's, if a list has to be in one segment.
        unknown: The values that name no group.
        lookups: Counts how many of the users that were looked up are listed.
    """

    keys: tuple[str, ...]
    values: dict[str, dict[str, object]]
    crossed_groups: Sequence[str]
    crossed_segments: Sequence[str]
    unknown: UnknownValues
    lookups: UserLookups

    def fill(self, rows: Rows) -> None:
        """Give every candidate these columns. One that any candidate sends is not looked up."""
        user, unsent = self._user_of(rows), []
        for name in self.values:
            sent = [row[name] for row in rows if name in row]
            if not sent:
                unsent.append(name)
            elif len(sent) < len(rows):
                value = next((cell for cell in sent if cell is not None), None)
                for row in rows:
                    row.setdefault(name, value)
        if not unsent:
            return
        if user is None:
            raise _needs_id(0, unsent[0], self.keys[0])
        _check_sent_parts(rows, self.crossed_groups, unsent, ignored=self.unknown)
        _check_sent_parts(rows, self.crossed_segments, unsent, ignored=None)
        self.lookups.add(user, user in self.values[unsent[0]])
        for name in unsent:
            value = self.values[name].get(user)
            for row in rows:
                row[name] = value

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


def _needs_id(place: int, name: str, key: str) -> InputError:
    return public_error(f"candidates.{place} needs {name!r}, or {key!r} to look it up")


def _check_sent_parts(
    rows: Rows, crossed: Sequence[str], unsent: Sequence[str], ignored: UnknownValues | None
) -> None:
    """If one of some `crossed` columns is to be looked up, refuse rows that differ in another.

    A crossed name with a missing part is no name, so a later check of whole names would refuse
    these rows only for a user who is listed. With `ignored`, those and blanks may differ.
    """
    if not any(name in unsent for name in crossed):
        return
    for name in crossed:
        if name in unsent:
            continue
        cells = {"" if row[name] is None else row[name] for row in rows}
        stated = [
            cell for cell in cells if ignored is None or (name_key(cell) and cell not in ignored)
        ]
        # The number 1.0 and the text "1.0" are one name to some later checks, and two to others.
        if len({(name_key(cell), name_key(one_as_text(cell))) for cell in stated}) > 1:
            raise public_error(f"a list has one {name!r}, but its candidates state several")


class SideColumns(NamedTuple):
    """All the columns that a candidate may leave out."""

    of_items: Sequence[ItemColumn]
    of_users: UserColumns | None

    @classmethod
    def read(
        cls,
        settings: LiveSettings,
        users: pl.DataFrame | None,
        items: pl.DataFrame | None,
        known: Sequence[str] = (),
    ) -> "SideColumns":
        """The attributes in use that the side tables have. As in a join, users come first.

        The `known` ids of a state that has read `items` only save the time of coding them again.
        """
        roles = settings.roles
        list_segments = roles.by if settings.target.needs_whole_lists else ()
        of_users = None if users is None else _user_columns(users, roles, list_segments)
        # A list's rows must agree on these, so a refusal would compare one item's with a guess.
        not_of_items = {*roles.user_group, *list_segments, *(of_users.values if of_users else ())}
        names = [name for name in roles.attributes if name not in not_of_items]
        of_items = [] if items is None else list(_item_columns(items, roles, names, known))
        return cls(of_items, of_users)

    @property
    def id_keys(self) -> dict[str, tuple[str, ...]]:
        """For each column, the keys that may hold the id to look it up by."""
        keys: dict[str, tuple[str, ...]] = {column.name: (column.key,) for column in self.of_items}
        if self.of_users is not None:
            keys |= dict.fromkeys(self.of_users.values, self.of_users.keys)
        return keys

    def fill(self, rows: Rows) -> None:
        """Add to each candidate the columns that it left out, or refuse the list."""
        for column in self.of_items:
            column.fill(rows)
        if self.of_users is not None:
            self.of_users.fill(rows)


def _user_columns(
    table: pl.DataFrame, roles: Roles, list_segments: Sequence[str]
) -> UserColumns | None:
    """The table's columns, or None if it has none in use. A user with two values is refused."""
    keys = _user_keys(table, roles)
    ids, values = table[side_key(table, "user", keys[0])], {}
    for name in roles.attributes:
        if name != roles.capacity and (column := lookup_column(table, name)):
            entities = Entities.from_rows("user", ids, [table[column]])
            (cells,) = entities.values(np.arange(len(entities.ids)))
            values[name] = dict(
                zip(_id_keys(entities.ids), _cells(cells, name, roles), strict=True)
            )
    if not values:
        return None
    return UserColumns(
        keys,
        values,
        crossed_groups=roles.user_group if len(roles.user_group) > 1 else (),
        crossed_segments=list_segments if len(list_segments) > 1 else (),
        unknown=UnknownValues(roles.unknown),
        lookups=UserLookups(),
    )


def _user_keys(table: pl.DataFrame, roles: Roles) -> tuple[str, ...]:
    """The keys of a candidate that may hold an id of this table of users, the likeliest first."""
    user, query = roles.user or "user", roles.impression or roles.query or "query"
    has_users = lookup_column(table, user) or find_column(table, "user")
    if lookup_column(table, query) and not has_users:
        return (query,)
    # Unless the target tells users from queries, a list's id is its user's, as in a batch.
    return (user,) if roles.user else (user, query)


def _item_columns(
    table: pl.DataFrame, roles: Roles, names: Sequence[str], known: Sequence[str]
) -> Iterator[ItemColumn]:
    """Those of the columns `names` that a table of items has."""
    key = roles.item or "item"
    columns = {name: column for name in names if (column := lookup_column(table, name))}
    listed, ids = _with_ids(table[side_key(table, "item", key)]), IdNames("items", MAX_TALLIES)
    if not columns:
        return
    ids.codes(known)
    codes = ids.column_codes(listed)
    if np.count_nonzero(np.bincount(codes + 1)[1:]) < len(ids):  # Some known items are not listed.
        ids = IdNames(ids.what, ids.limit)
        codes = ids.column_codes(listed)
    for name, column in columns.items():
        # The catalogue has the capacities. Stating one again would undo a request's change to it.
        values: list[object] = [None] * len(ids)
        if name != roles.capacity:
            meaning = id_key if name == roles.provider else name_key
            values = _by_item(codes, _cells(table[column], name, roles), meaning)
        yield ItemColumn(name, key, ids, values)


def _by_item(codes: np.ndarray, cells: list[object], meaning: Callable[[str], str]) -> list[object]:
    """Each item's value, from rows with these `codes`. An empty cell defers to another row's."""
    rows = np.flatnonzero(codes != UNKNOWN)
    firsts = np.full(codes.max(initial=UNKNOWN) + 1, len(codes))
    np.minimum.at(firsts, codes[rows], rows)
    values = list(map(cells.__getitem__, firsts.tolist()))
    for row in rows[firsts[codes[rows]] != rows].tolist():
        cell, known = cells[row], values[codes[row]]
        if known in (None, ""):
            values[codes[row]] = cell
        elif cell not in (None, "") and meaning(str(cell)) != meaning(str(known)):
            values[codes[row]] = SEVERAL
    return values


def _with_ids(ids: pl.Series) -> pl.Series:
    """A side table's column of ids. A missing id is refused."""
    if ids.has_nulls():
        raise InputError(f"column {ids.name!r} of a side table has a row with no id")
    return ids


def _id_keys(ids: pl.Series) -> list[str]:
    """The `id_key` of each row's id."""
    return list(map(id_key, as_list_of_text(_with_ids(ids))))


def _cells(column: pl.Series, name: str, roles: Roles) -> list[object]:
    """A column's values as a candidate would send them. Only categories may come in lists."""
    dtype = column.dtype
    if not dtype.is_nested():
        encoded = pc.dictionary_encode(as_text(column), null_encoding="encode")
        distinct = np.array(encoded.dictionary.to_pylist(), object)  # Equal cells share their text.
        return distinct[encoded.indices.to_numpy()].tolist()
    if name == roles.category and isinstance(dtype, pl.List | pl.Array):
        return column.cast(pl.List(pl.String)).to_list()
    raise InputError(f"column {column.name!r} of a side table must hold one name in each row")
