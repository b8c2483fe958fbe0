"""A plan by which frames with the same columns skip the table reader, if they hold a plain list.

The reader takes the first such frame. The plan keeps the columns that it found, provided that
their names alone decided it. `one_list` then answers later frames as it answers requests.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.candidate_table import CandidateTable, TableReader, with_ranks
from evenrank.data.categories import category_text, is_spaced
from evenrank.data.columns import find_column, lookup_column, usual_columns
from evenrank.data.decimal_commas import check_points, columns_among
from evenrank.data.entities import described_by, main_key
from evenrank.data.frames import Frame, to_series
from evenrank.data.ids import as_list_of_text
from evenrank.data.one_list import check_one_list, possible_list_ids
from evenrank.data.requests import ListKeys
from evenrank.data.reread_output import could_be_unused_rank, is_reordered
from evenrank.data.role_columns import has_rivals
from evenrank.data.roles import Roles
from evenrank.data.showings import signs_of_visits
from evenrank.errors import InputError
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.lists.list_order import NotPlain
from evenrank.models.live.lists.list_times import time_column
from evenrank.models.live.lists.one_list import PlainList, id_spellings, plain_cells
from evenrank.models.live.lists.side_tables import NoCell, SideTable
from evenrank.models.live.lists.stream import contradicts_listed
from evenrank.models.live.state import LiveState


class _LookUp(NamedTuple):
    """Attributes in a side `table`, whose column `key` has the ids of the frame's `main_key`."""

    names: Sequence[str]
    table: SideTable
    key: str
    main_key: str


def schema_of(frame: Frame, state: LiveState) -> Hashable:
    """All that a plan depends on. A plan checks the types of pandas' cells itself."""
    kinds = frame.dtypes if isinstance(frame, pl.DataFrame) else frame.index.names
    columns = frame.columns if isinstance(frame, pl.DataFrame) else frame.columns.tolist()
    return isinstance(frame, pl.DataFrame), tuple(columns), tuple(kinds), state.sides.layout


@dataclass(frozen=True, kw_only=True)
class FramePlan:
    """How to take one list from a frame. Build one with `of`.

    Attributes:
        found: The columns that the table reader found.
        keys: Those of the item and the order.
        frame_columns: By attribute, the frame's column of it.
        look_ups: The attributes that a side table gives, or has to agree with.
        constant: The columns that must have one value throughout.
        watched: The columns without a role that have to pass some check of the reader's.
        takes_repeats: As for `PlainList`.
        has_unused_rank: Whether the last column holds ranks that are not read.
        new_names: By column, its name in the result, as in `CandidateTable.names_beside_rank`.
    """

    found: Roles
    keys: ListKeys
    frame_columns: Mapping[str, str]
    look_ups: Sequence[_LookUp]
    constant: Sequence[str]
    watched: Sequence[str]
    takes_repeats: bool
    has_unused_rank: bool
    new_names: Mapping[str, str]

    @classmethod
    def of(cls, state: LiveState, source: Frame, table: CandidateTable) -> "FramePlan | None":
        """From a frame and the `table` that it was read as. None if its like need the reader."""
        roles, found, frame = state.settings.roles, table.roles, table.reader.main
        if table.source is not source or frame.columns != list(source.columns):
            return None
        if roles.derive and not _derives_only_on_sides(frame, table.reader):
            return None
        has_records = any(kind in (pl.Struct, pl.Object) for kind in frame.dtypes)
        if has_records or found.impression or has_rivals(frame, roles):
            return None
        renewal = state.settings.renewal
        if (
            renewal
            and renewal.span
            and time_column(state.settings, table, is_log=False) is not None
        ):
            return None
        # A recommender's output is read under other names.
        if any(name and not lookup_column(frame, name) for name in (roles.user, roles.item)):
            return None
        frame_columns = {
            name: column for name in roles.attributes if (column := lookup_column(frame, name))
        }
        masks = [] if found.score else list(usual_columns(frame, "score"))
        look_ups = _look_ups(state, frame, found, frame_columns)
        if look_ups is None or masks[1:]:
            return None
        visits, times = signs_of_visits(frame, found)
        search = roles.impression and (
            lookup_column(frame, roles.query) if roles.query else find_column(frame, "query")
        )
        constant = [found.query, search, *([] if roles.query or roles.impression else visits)]
        commas = columns_among([frame], state.settings.comma_columns)
        return cls(
            found=found,
            keys=ListKeys(None, found.item, found.score, found.rank, next(iter(masks), None)),
            frame_columns=frame_columns,
            look_ups=look_ups,
            constant=[name for name in constant if name],
            watched=[*{*possible_list_ids(frame, roles, found), *(each.name for each in commas)}],
            takes_repeats=not (visits or times),
            has_unused_rank=could_be_unused_rank(frame, found),
            new_names=table.names_beside_rank(),
        )

    def answer(self, state: LiveState, frame: Frame) -> Frame:
        """Count the frame's list, and return its chosen rows. Raises `NotPlain` before any change.

        The caller holds the state's lock.
        """
        keys = self.keys
        # Each is read once, as pandas takes longer to give a column than the kernel to answer.
        id_columns = {*self.constant, *(each.main_key for each in self.look_ups), keys.item}
        ids = {name: _cells(frame[name]) for name in id_columns if name}
        for cells in map(ids.__getitem__, self.constant):
            if cells[0] in (None, "") or cells.count(cells[0]) < len(cells):
                raise NotPlain
        columns = self._attributes(state, frame, ids)
        for name in filter(None, (keys.score, keys.rank, keys.mask)):
            columns[name] = frame[name].to_numpy()
        if keys.item:
            columns[keys.item] = ids[keys.item]
        self._check_unread(state, frame, columns)
        plain = PlainList(state, keys, columns, takes_repeats=self.takes_repeats)
        rows = plain.answer(check=partial(self._check_capacities, state), gives_notes=True)
        return with_ranks(frame, rows, np.arange(1, len(rows) + 1), self.new_names)

    def _attributes(
        self, state: LiveState, frame: Frame, ids: Mapping[str, list[Any]]
    ) -> dict[str, Any]:
        """By attribute, each row's cell, from the frame or by its `ids` from a side table."""
        roles, catalogue = state.settings.roles, state.catalogue
        columns: dict[str, Any] = {}
        for name, column in self.frame_columns.items():
            if name == roles.capacity:
                columns[name] = frame[column].to_list()
            else:
                columns[name] = _cells(frame[column], are_categories=name == roles.category)
        for names, table, key, main in self.look_ups:
            copies = len(frame) if main in self.constant else 1
            _, id_keys = id_spellings(ids[main][:1] if copies > 1 else ids[main])
            for name, found in table.look_up(key, names, id_keys).items():
                columns[name] = _joined(columns.get(name), found * copies)
        if roles.provider and roles.provider not in columns and not catalogue.knows_owners:
            raise NotPlain
        return columns

    def _check_capacities(self, state: LiveState, rows: StreamRows) -> None:
        """Decline a list that contradicts a listed capacity, or lacks a column that it needs."""
        if len(rows.capacities) and state.sides.items and contradicts_listed(state, rows).any():
            raise NotPlain
        name = state.settings.roles.capacity
        if name and name not in self.frame_columns and not state.catalogue.knows_limits(rows.items):
            raise NotPlain

    def _check_unread(self, state: LiveState, frame: Frame, columns: Mapping[str, Any]) -> None:
        """Decline a frame that the reader would refuse, or remark on, for its other columns."""
        settings, found = state.settings, self.found
        try:
            if self.watched:
                watched = pl.DataFrame([to_series(frame[name], name) for name in self.watched])
                check_points([watched], settings.comma_columns)
                check_one_list(watched, settings.roles, found, may_be_request=True)
        except InputError:
            raise NotPlain from None
        if self.has_unused_rank:
            order = columns[found.rank or str(found.score)]
            if order.dtype.kind not in "fi":
                raise NotPlain
            order = -order if found.rank or found.lower_is_better else order
            if is_reordered(to_series(frame["rank"]), order, np.zeros(len(order), np.int32)):
                raise NotPlain


def _derives_only_on_sides(frame: pl.DataFrame, reader: TableReader) -> bool:
    """Whether the side tables were given every derived column, and the frame has no part in any."""
    roles, names = reader.roles, {name for name, _ in reader.roles.derive}
    if reader.rewriter is None or not names <= reader.rewriter.made_on_sides & {*roles.attributes}:
        return False
    return not any(lookup_column(frame, name) for name in roles.sources_of(list(names)))


def _look_ups(
    state: LiveState, frame: pl.DataFrame, found: Roles, frame_columns: Mapping[str, str]
) -> list[_LookUp] | None:
    """The look-ups that the reader's joins come to, or None if there is more to those."""
    roles, look_ups = state.settings.roles, []
    missing = [
        name for name in roles.attributes if name not in frame_columns and name != roles.capacity
    ]
    for table in filter(None, (state.sides.users, state.sides.items)):
        described = [name for name in described_by(table.kind, roles) if name in frame_columns]
        if not (names := list(filter(table.has, dict.fromkeys([*missing, *described])))):
            continue
        # The reader takes the names of groups from the table that it joins them from.
        if {*names} & {*(roles.group if table.kind == "user" else roles.user_group)}:
            return None
        try:
            main = main_key(frame, table.frame, table.kind, found)
            look_ups.append(_LookUp(names, table, table.key(main), main))
        except InputError:
            if {*names} & {*missing}:
                return None
        missing = [name for name in missing if name not in names]
    return look_ups


def _joined(stated: list[Any] | None, found: list[Any]) -> list[Any]:
    """An attribute as it was `found`, or the frame's `stated` cells if the side table agrees."""
    if NoCell.AMBIGUOUS in (distinct := set(found)):
        raise NotPlain
    if NoCell.UNLISTED in distinct:
        found = [None if cell is NoCell.UNLISTED else cell for cell in found]
    if stated is None or stated == found:
        return found
    pairs = set(zip(stated, found, strict=True))
    if any(listed and (cell is None or str(cell) != listed) for cell, listed in pairs):
        raise NotPlain
    return stated


def _cells(column: Any, *, are_categories: bool = False) -> list[Any]:
    """The `plain_cells` of a Polars or pandas column."""
    cells = column.to_list()
    if are_categories and (is_spaced(column.name) or not isinstance(cells[0], str | int)):
        try:
            return list(as_list_of_text(category_text(to_series(column))))
        except (InputError, pl.exceptions.PolarsError):
            raise NotPlain from None
    return plain_cells(cells, column)
