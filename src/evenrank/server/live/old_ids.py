"""Notices a side table whose ids are as requests send them, and not as `derive` makes them.

A batch derives such a table's ids once its lists show that it has to. A server has read its tables
before any request, so it refuses: a user would silently get no group, and an item be counted twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from evenrank.data.columns import plain_name
from evenrank.data.entities import EntityKind
from evenrank.data.frames import to_series
from evenrank.data.ids import as_list_of_text
from evenrank.data.names import one_as_text
from evenrank.data.roles import Roles
from evenrank.data.sql.derived_ids import derived_from, ready_key, saved_sources
from evenrank.errors import InputError, public_error
from evenrank.models.live.state import LiveState
from evenrank.server.schemas import Candidate


class OldIds(NamedTuple):
    """What the ids of one side table would be, if they were derived.

    Attributes:
        kind: Whether it lists users or items.
        name: The derived column of ids.
        derived: Those ids, none of which the table has.
    """

    kind: EntityKind
    name: str
    derived: frozenset[str]

    def refuse(self, rows: Sequence[Candidate]) -> None:
        """Refuse candidates, with their derived columns, that have one of these ids."""
        key = next((key for key in rows[0] if plain_name(key) == plain_name(self.name)), None)
        ids = {row.get(key or self.name) for row in rows} - {None}
        if not self.derived.isdisjoint(map(one_as_text, ids)):
            raise public_error(
                f"the table of {self.kind}s needs to have the ids as they are derived; give it "
                "those, or leave the ids out of the target's derivations"
            )


def old_ids(roles: Roles, tables: Mapping[EntityKind, pl.DataFrame]) -> Iterator[OldIds]:
    """One for each of these tables, as saved, whose ids are only taken to be derived already."""
    for kind, table in tables.items():
        for name, _ in roles.derive:
            if (key := ready_key(table, kind, name, roles, None)) is None:
                continue
            try:
                derived = derived_from(roles, name, table[key].drop_nulls().unique().to_frame())
            except InputError:
                continue  # They cannot be ids from before, then.
            if ready_key(table, kind, name, roles, derived) is None:
                yield OldIds(kind, name, frozenset(as_list_of_text(derived.drop_nulls())))


def refuse_old_item_ids(state: LiveState, ids: Sequence[object]) -> None:
    """Refuse a change to items that are known only under the ids that are derived from these."""
    roles = state.settings.roles
    item = roles.item or "item"
    if not ids or len(sources := saved_sources(roles, item)) != 1:
        return
    try:
        derived = derived_from(roles, item, to_series(list(ids), sources[0]).to_frame())
    except InputError:
        return
    with state.lock:
        is_known, is_known_derived = (
            state.items.find(each) >= 0 for each in (list(ids), as_list_of_text(derived))
        )
    if (is_known_derived & ~is_known).any():
        raise public_error("a change of the catalogue needs the items' ids as they are derived")
