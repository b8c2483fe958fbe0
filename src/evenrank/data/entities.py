"""`Entities`: the ids of users or items with their attributes, and the joins on those ids.

Whatever form a user gives attributes in, `entity_reader.py` turns it into `Entities`. The methods
here then line the attributes up with the ids that a job works on. Ids match by their text, so the
number 7 is the id `7`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from evenrank.data.both_tables import completed
from evenrank.data.categories import Categories, encode_categories
from evenrank.data.columns import (
    find_column,
    lookup_column,
    named_column,
    require_column,
    usual_columns,
    with_fields,
)
from evenrank.data.fields import column_listing
from evenrank.data.frames import take_or_null
from evenrank.data.groups import Groups, cross_columns, groups_per_owner
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import distinct_text, encode_ids, lookup_ids
from evenrank.data.names import name_key
from evenrank.data.roles import Roles
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError, listing, option

EntityKind = Literal["user", "item"]


@dataclass(frozen=True)
class Entities:
    """Users or items, and rows of attributes that describe them.

    An entity may have several rows, as when the attributes are columns of a table of interactions.
    Its rows must then agree, except on categories, and an empty cell defers to the other rows.

    Attributes:
        kind: Whether they are users or items.
        ids: The distinct ids.
        codes: [row], the position in `ids` of the entity that each row describes.
        attributes: Columns with a cell for each row.
    """

    kind: EntityKind
    ids: pl.Series
    codes: np.ndarray
    attributes: Sequence[pl.Series]

    @classmethod
    def from_rows(cls, kind: EntityKind, keys: pl.Series, attributes: Sequence[pl.Series]) -> Self:
        """From each row's id, which may repeat, and the rows' attributes."""
        codes, ids = encode_ids(keys)
        return cls(kind, ids, codes, attributes)

    def positions(self, ids: pl.Series) -> np.ndarray:
        """The position in `self.ids` of each of `ids`, or -1 for an id that is not listed."""
        if ids is self.ids:
            return np.arange(len(ids))
        return lookup_ids(self.ids, ids)

    def values(self, positions: np.ndarray, *, exact: bool = False) -> list[pl.Series]:
        """Each attribute's value for the entities at these `positions`; null for -1.

        Rows of one entity may differ in letter case and spacing, unless `exact`.
        """
        return [
            take_or_null(column, self._stating_rows(column, exact)[positions])
            for column in self.attributes
        ]

    def groups(self, ids: pl.Series, min_groups: int = 2) -> Groups:
        """The group of each of `ids`, crossed over the attributes; unknown for an unlisted id.

        Groups that only other entities belong to are kept as `Groups.absent`.
        """
        by_row = cross_columns(self.attributes, min_groups=min_groups)
        by_entity = groups_per_owner(by_row, self.codes, self.ids, self.kind)
        groups = by_entity.take(self.positions(ids)).without_empty()
        examples = f"ids such as {listing(ids[:3])}; listed: {listing(self.ids[:3])}"
        groups.check_enough(min_groups, f"the data's {self.kind}s ({examples})")
        return groups.with_absent(by_entity.names)

    def categories(self, ids: pl.Series) -> Categories:
        """The categories of each of `ids`: all that any of its rows gives in the one attribute."""
        if len(self.attributes) != 1:
            names = listing(column.name for column in self.attributes)
            raise InputError(f"give one column of categories, not {names}")
        owners = self.codes if ids is self.ids else lookup_ids(ids, self.ids)[self.codes]
        categories = encode_categories(self.attributes[0]).merged_by(owners, len(ids))
        if not categories.membership.any():
            raise InputError(f"found no category for any {self.kind}, such as {listing(ids[:3])}")
        return categories

    def _stating_rows(self, column: pl.Series, exact: bool) -> np.ndarray:
        """A row that holds each entity's value, or -1. A last entry of -1 serves position -1."""
        row_of = np.full(len(self.ids) + 1, -1)
        if len(self.codes) == len(self.ids):
            row_of[self.codes] = np.arange(len(self.codes))
            return row_of
        meanings, spellings = distinct_text(column)
        rows = np.flatnonzero(np.array([bool(text) for text in spellings])[meanings])
        if not exact:
            keys = [name_key(text) for text in spellings]
            meanings = np.unique(keys, return_inverse=True)[1][meanings]
        row_of[self.codes[rows]] = rows
        conflicts = rows[meanings[rows] != meanings[row_of[self.codes[rows]]]]
        if len(conflicts):
            code = int(self.codes[conflicts[0]])
            both = listing(column.gather([conflicts[0], row_of[code]]))
            raise InputError(
                f"{self.kind} {self.ids[code]!r} has more than one {column.name!r}: {both}"
            )
        return row_of


def side_key(side: pl.DataFrame, kind: EntityKind, main_key: str) -> str:
    """A side table's column of ids: named like the main table's, or by a usual name, or `id`.

    Failing those, it is named like the last part of the main table's dotted name.
    """
    key = find_side_key(side, kind, main_key)
    if key is None:
        raise InputError(f"the table of {kind}s has no column {main_key!r}: {column_listing(side)}")
    return key


def find_side_key(side: pl.DataFrame, kind: EntityKind, main_key: str) -> str | None:
    """As `side_key`, but None if there is no such column."""
    key = lookup_column(side, main_key) or find_column(side, kind) or lookup_column(side, "id")
    return key or lookup_column(side, main_key.rpartition(".")[2])


def attach_columns(
    frame: pl.DataFrame,
    names: Sequence[str],
    roles: Roles,
    *,
    users: pl.DataFrame | None = None,
    items: pl.DataFrame | None = None,
    must_match: bool = True,
) -> pl.DataFrame:
    """Left-join the columns `names` that `frame` lacks, from the side tables `users` and `items`.

    An id that a side table does not list gets null. With `must_match`, a side table that lists
    none of the frame's ids is refused. Of a group, category or segment that `frame` has, the side
    table fills the empty cells, and may not contradict the others.
    """
    frame = with_fields(frame, names)
    missing = [name for name in dict.fromkeys(names) if lookup_column(frame, name) is None]
    searched = [frame]
    sides: dict[EntityKind, pl.DataFrame | None] = {
        "user": None if users is None else with_fields(users, names),
        "item": None if items is None else with_fields(items, names),
    }
    for kind, side in sides.items():
        if side is not None:
            frame = _completed_by(frame, [*{*names} - {*missing}], side, kind, roles)
    for kind, side in sides.items():
        if side is None or not missing:
            continue
        searched.append(side)
        found = {name: column for name in missing if (column := lookup_column(side, name))}
        if not found:
            continue
        keys = frame[main_key(frame, side, kind, roles)]
        columns = [side[column] for column in dict.fromkeys(found.values())]
        entities = Entities.from_rows(kind, side[side_key(side, kind, keys.name)], columns)
        positions = entities.positions(keys)
        if must_match and (positions < 0).all():
            encode_ids(keys)  # If the cause is that there are no ids, this says so.
            raise InputError(
                f"no id in the table of {kind}s ({listing(entities.ids[:3])}, ...) matches one in "
                f"column {keys.name!r} ({listing(keys[:3])}, ...)"
            )
        if must_match and (positions < 0).any():
            check_spelt_alike(keys, entities.ids, f"the table of {kind}s")
        frame = frame.with_columns(entities.values(positions))
        missing = [name for name in missing if name not in found]
    if missing:
        raise InputError(
            f"no column {listing(missing)}; found {column_listing(*searched)}. "
            f"A table of users or items can be given with {option('users')} or {option('items')}"
        )
    return frame


def described_by(kind: EntityKind, roles: Roles) -> list[str]:
    """The attributes whose empty cells a side table fills, in a table that has them too."""
    # The other side's table may have a column of the same name, about other people.
    groups = roles.group if kind == "item" else roles.user_group
    described = [*groups, *([roles.category] if kind == "item" and roles.category else [])]
    return described + [name for name in roles.by if name not in (*roles.group, *roles.user_group)]


def _completed_by(
    frame: pl.DataFrame, names: Sequence[str], side: pl.DataFrame, kind: EntityKind, roles: Roles
) -> pl.DataFrame:
    """The frame, with those of its columns `names` that describe this side completed from it."""
    groups = roles.group if kind == "item" else roles.user_group
    for name in described_by(kind, roles):
        if name not in names or not (column := lookup_column(side, name)):
            continue
        try:
            keys = frame[main_key(frame, side, kind, roles)]
            key = side_key(side, kind, keys.name)
        except InputError:  # With no ids to join on, the side table only names groups.
            return frame
        entities = Entities.from_rows(kind, side[key], [side[column]])
        [listed] = entities.values(entities.positions(keys))
        unknown = UnknownValues(roles.unknown) if name in groups else None
        cells = completed(frame[named_column(frame, name)], listed, keys, kind, unknown)
        frame = pl.DataFrame([cells if each.name == cells.name else each for each in frame])
    return frame


def main_key(frame: pl.DataFrame, side: pl.DataFrame, kind: EntityKind, roles: Roles) -> str:
    """The frame's column to join `side` on. A table of users may be keyed by query instead."""
    if kind == "item":
        return require_column(frame, "item", roles.item)
    shared = (name for name in usual_columns(frame, "user") if lookup_column(side, name))
    user = find_column(frame, "user", roles.user or next(shared, None))
    query = find_column(frame, "query", roles.query)
    is_by_query = query and lookup_column(side, query) and not find_column(side, "user")
    if user and (lookup_column(side, user) or not is_by_query):
        return user
    return require_column(frame, "query", roles.query)
