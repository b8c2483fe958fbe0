"""`StreamReader`: the table reader of a live re-ranker."""

from collections.abc import Sequence
from typing import Self

import polars as pl

from evenrank.data.candidate_table import TableReader
from evenrank.data.columns import lookup_column
from evenrank.data.entities import EntityKind, described_by, main_key
from evenrank.data.ids import as_text
from evenrank.data.one_list import LONGEST_REQUEST
from evenrank.data.roles import Roles
from evenrank.errors import InputError, option
from evenrank.models.live.lists.side_tables import (
    Found,
    NoCell,
    SideTable,
    SideTables,
    id_keys,
    looked_up,
)
from evenrank.models.live.settings import LiveSettings


class StreamReader(TableReader):
    """A `TableReader` that accepts side tables which know none of a call's ids.

    A call may hold only users or items that are newer than those tables.
    """

    sides_must_match = False
    reads_requests = True
    _known: SideTables | None = None

    def as_fitted(self, settings: LiveSettings) -> Self:
        """Itself, set to order lists and to split categories as the model does."""
        self.chooses_order = settings.by_rank is not False
        self.has_spaced_categories = settings.has_spaced_categories
        return self

    def knowing(self, sides: SideTables) -> Self:
        """Itself, with the side tables that a state has taken in. It only looks ids up in those."""
        self._known = sides
        return self

    def rewritten(self, frame: pl.DataFrame) -> pl.DataFrame:
        """As for any table, but the side tables' ids are fixed before the first request comes."""
        frame = super().rewritten(frame)
        for kind in self.rewriter.rekeyed if self.rewriter else ():
            raise InputError(
                f"live re-ranking needs the table of {kind}s to have the ids as they are derived; "
                f"give it those, or leave the ids out of {option('derive')}"
            )
        return frame

    def _table(self, kind: EntityKind) -> SideTable | None:
        """The state's table of this kind, unless the call has brought another."""
        if self._known is None or self.saved_sides.get(kind) is not self._known.saved.get(kind):
            return None
        return self._known.users if kind == "user" else self._known.items

    def _side_attributes(self, roles: Roles) -> list[str]:
        listed, items = super()._side_attributes(roles), self._table("item")
        return [name for name in looked_up(roles) if name in listed or (items and items.has(name))]

    def _side_to_join(
        self, kind: EntityKind, frame: pl.DataFrame, names: Sequence[str], roles: Roles
    ) -> pl.DataFrame | None:
        """Only the rows of the frame's own ids, with any changes to them."""
        whole, table = super()._side_to_join(kind, frame, names, roles), self._table(kind)
        if table is None or (frame.height > LONGEST_REQUEST and not table.changes):
            return whole
        described = described_by(kind, roles)
        wanted = [name for name in names if name in described or not lookup_column(frame, name)]
        if not (wanted := [name for name in wanted if name != roles.capacity and table.has(name)]):
            return whole
        try:
            cells = frame[main_key(frame, table.frame, kind, roles)]
            key = table.key(cells.name)
        except InputError:  # The join says so, if it needs those ids.
            return whole
        ids = list(dict.fromkeys(id_keys(pl.Series(as_text(cells).drop_null().unique()))))
        found = table.look_up(key, wanted, ids)
        columns = {name: _values(table, name, ids, cells) for name, cells in found.items()}
        columns[key] = list(ids)
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))

    def _sides_naming(self, names: list[str], of_items: bool) -> list[pl.DataFrame | None]:
        """Without a table that the state has taken in, as it has the groups of that."""
        sides = super()._sides_naming(names, of_items)
        return sides if self._table("item" if of_items else "user") is None else sides[1:]


def _values(table: SideTable, name: str, ids: list[str], found: list[Found]) -> list[str | None]:
    """What was `found` of an attribute, as text or None. An id that has several is refused."""
    if NoCell.AMBIGUOUS in found:
        raise InputError(
            f"{table.kind} {ids[found.index(NoCell.AMBIGUOUS)]!r} has more than one {name!r} in "
            f"the table of {table.kind}s"
        )
    return [cell if isinstance(cell, str) else None for cell in found]
