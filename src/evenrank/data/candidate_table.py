"""Reading a user's table of lists as `Candidates`, and giving chosen rows back as such a table.

It takes two steps. `TableReader.read` gives a `CandidateTable` with the lists' ids, order and
labels. `CandidateTable.grouped` then adds the groups, categories, segments and providers that a
job needs, so that a job never fails on a column that it does not use.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenrank.data.applications import by_application, check_segments_of_repeats
from evenrank.data.candidate_rows import check_shared_positions, columns_to_read, read_candidates
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, ItemColumns, read_catalogue, stated_capacities
from evenrank.data.categories import category_text, encode_categories
from evenrank.data.clicks import as_logged
from evenrank.data.columns import (
    earlier_names,
    find_column,
    lookup_column,
    named_column,
    plain_name,
    usual_columns,
)
from evenrank.data.count_tables import plain_counts, refuse_wide_table
from evenrank.data.cutoffs import refuse_blank_scores
from evenrank.data.decimal_commas import check_points, columns_among, comma_columns
from evenrank.data.direction import with_direction
from evenrank.data.entities import EntityKind, attach_columns, side_key
from evenrank.data.entity_reader import read_side, side_source
from evenrank.data.fields import without_fields
from evenrank.data.frames import Frame, TableLike, frame_kind, is_frame, take_rows, to_kind
from evenrank.data.groups import (
    CROSSED,
    Groups,
    cross_columns,
    groups_named_in,
    groups_per_owner,
)
from evenrank.data.id_spelling import check_spelt_alike
from evenrank.data.ids import distinct_text, encode_ids
from evenrank.data.long_form import in_long_form, rows_of_empty_lists, users_without_lists
from evenrank.data.names import name_key
from evenrank.data.non_answers import note_non_answers, note_unused
from evenrank.data.one_list import check_one_list
from evenrank.data.persons import with_recurring_people
from evenrank.data.places import check_unnamed_positions, check_unshown_ranks
from evenrank.data.rank_conflicts import check_ranks_fit_scores, without_stale_run_ranks
from evenrank.data.readers.sources import is_path
from evenrank.data.readers.tables import read_table
from evenrank.data.repeats import merge_repeats, repeats_items
from evenrank.data.reread_output import note_unused_rank, under_given_names
from evenrank.data.role_columns import columns_named, opening_column, without_absent
from evenrank.data.roles import ORDER, ROLE_BY_NAME, Level, Roles
from evenrank.data.runs import is_constant_within
from evenrank.data.showings import ListKey, check_showings
from evenrank.data.sql.record import Rewriting
from evenrank.data.sql.tables import Rewriter
from evenrank.errors import listing

# Gives each candidate's cell of a named column. Its second argument says whether the column
# describes items, in which case a row may take the cell from another row of the same item.
ColumnSource = Callable[[str, bool], pl.Series]
_NO_LIMIT = 2**53


@dataclass(frozen=True)
class CandidateTable:
    """`Candidates` with the way back to the user's rows and ids.

    Attributes:
        candidates: The lists, without groups so far.
        frame: A row for each candidate, with any columns that were joined from side tables.
        rows: [candidate], its row in `source`. Rows that repeated an item are left out.
        source: The user's table, as the kind of frame that they gave, with a row for each item.
        roles: The columns that were found.
        query_ids: The id of each list, by its code.
        item_ids: The id of each item, by its code, if there is an item column.
        reader: The reader, which holds the side tables.
        also_naming: Frames of other rows, such as merged repeats. A group that only they name
            still counts, as a group with no candidates.
        opening: In a table of decisions with no query, a column of what people applied to.
    """

    candidates: Candidates
    frame: pl.DataFrame
    rows: np.ndarray
    source: Frame
    roles: Roles
    query_ids: pl.Series
    item_ids: pl.Series | None
    reader: "TableReader"
    also_naming: tuple[pl.DataFrame, ...] = ()
    opening: str | None = None

    def column(self, name: str, of_items: bool = True) -> pl.Series:
        """Each candidate's cell of a column of the table or a side table: a `ColumnSource`."""
        frame = self.reader.attach(self.frame, [name], self.roles)
        return frame[named_column(frame, name)]

    def grouped(
        self, roles: Roles, min_groups: int = 2, *, needs_catalogue: bool = False
    ) -> Candidates:
        """The candidates with the groups, categories, segments and market that `roles` names.

        With `needs_catalogue`, lists with items get a catalogue of those items even if no column
        of providers or capacities is named, as one capacity for all items requires.
        """
        lists = self.reader.with_groups(
            self.candidates,
            self.column,
            self.query_ids,
            self.item_ids,
            roles,
            self.also_naming,
            min_groups,
        )
        if needs_catalogue and lists.catalogue is None and self.item_ids is not None:
            catalogue = Catalogue(size=len(self.item_ids), item_ids=self.item_ids)
            return replace(lists, catalogue=catalogue)
        return lists

    def ranked(self, rows: np.ndarray, ranks: np.ndarray) -> Frame:
        """The user's rows for these candidates, with a new `rank`, as the kind of frame given."""
        return with_ranks(self.source, self.rows[rows], ranks, self.names_beside_rank())

    def names_beside_rank(self) -> dict[str, str]:
        """A name for each of the user's columns, such that a new `rank` can join them."""
        earlier = earlier_names(self.frame, "rank")
        if self.roles.item != "rank":  # A column of lists of items may be called `ranking`.
            earlier.pop(self.roles.item or "", None)
        return {name: earlier.get(name, name) for name in self.source.columns}


def with_ranks(
    source: Frame, rows: np.ndarray, ranks: np.ndarray, names: Mapping[str, str]
) -> Frame:
    """Some rows of a frame, with its columns under these `names`, and a last one of `ranks`."""
    if isinstance(source, pl.DataFrame):
        taken = take_rows(source, rows).get_columns()
        return pl.DataFrame([*taken, pl.Series("rank", ranks)], [*names.values(), "rank"])
    chosen = source.take(rows)
    chosen.index = range(len(rows))
    if any(old != new for old, new in names.items()):
        chosen = chosen.rename(columns=names)
    chosen.insert(len(names), "rank", ranks)
    return chosen


class TableReader:
    """Reads any number of tables of lists under one set of roles and side tables.

    Attributes:
        roles: The columns as the user named them.
        users: The side table of users, if there is one.
        items: The side table of items, if there is one.
        saved_sides: Those two as they were saved, before `derive` and `where`.
        encoding: That of text files.
        sides_must_match: Whether to refuse a side table that lists none of a table's ids.
        reads_requests: Whether a table may be one request to a fitted or running model. `where`
            then leaves out no row, unless the reader `filters` since the call itself gave it.
        chooses_order: Whether the table decides between its scores and its ranks. Offsets that
            were fitted to scores go by those.
        ranks_scores: Whether scores are ranked within lists. If not, the lists matter only where
            rows would be merged.
        counts_applications: Whether a person's scored rows may be separate applications. They then
            get ids of their own, so no other table can be matched with them.
        fitted_commas: The columns that a model's fit read with decimal commas. An unclear point in
            them is refused in the main table.
        has_spaced_categories: Whether spaces separate categories, as they did in a model's fit.
    """

    sides_must_match = True
    reads_requests = False
    chooses_order = True
    ranks_scores = True
    counts_applications = False
    fitted_commas: Sequence[str] = ()
    has_spaced_categories = False

    def __init__(
        self,
        roles: Roles,
        users: TableLike | None = None,
        items: TableLike | None = None,
        encoding: str | None = None,
        *,
        reads_requests: bool = False,
        filters: bool = False,
    ) -> None:
        self.roles, self.encoding = roles, encoding
        self.reads_requests |= reads_requests
        applied = roles.without("where") if self.reads_requests and not filters else roles
        self.rewriter = Rewriter.of(applied, is_request=self.reads_requests)
        self.users: pl.DataFrame | None = None
        self.items: pl.DataFrame | None = None
        self.saved_sides: dict[EntityKind, pl.DataFrame] = {}
        self._joined_columns: set[str] = set()
        self._converted: set[str] = set()
        self._main: pl.DataFrame | None = None
        self._read_sides(users, items)

    @property
    def main(self) -> pl.DataFrame:
        """The first table that was read, before `derive`, `where` or any join."""
        assert self._main is not None
        return self._main

    def comma_columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """Of these columns and their sources, those that were saved with decimal commas."""
        tables = [self.main, *self.saved_sides.values()]
        columns = columns_among(tables, self.roles.sources_of(names))
        converted = self._converted & {column.name for column in columns}
        return tuple(sorted({*converted, *comma_columns(columns)}))

    def expect_commas(self, names: Sequence[str]) -> None:
        """Set `fitted_commas`, and hold the side tables to them too."""
        self.fitted_commas = names
        check_points(self.saved_sides.values(), names, self._converted)

    def _take_as_main(self, frame: pl.DataFrame) -> None:
        self._main = frame
        check_points([frame], self.fitted_commas, self._converted)

    def frame(self, source: TableLike) -> pl.DataFrame:
        """A table as it was saved, before any reshaping or join."""
        roles, users, user = self.roles, self.users, self.roles.user
        # The queries are the users if they are the only key to the table of users.
        if not user and roles.query and users is not None and not find_column(users, "user"):
            user = lookup_column(users, roles.query)
        frame = read_table(
            source,
            encoding=self.encoding,
            ids=roles.ids,
            named=[*roles.attributes, *roles.sql_columns],
            fields=[*roles.column_names, *roles.sql_columns],
            count=roles.count,
            converted=self._converted,
        )
        if is_path(source):
            frame = without_stale_run_ranks(frame, roles)
        frame = under_given_names(frame, user, roles.item)
        if self._main is None:
            self._take_as_main(frame)
        return frame

    @property
    def rewriting(self) -> Rewriting:
        """What `derive` and `where` did to the main table."""
        return Rewriting() if self.rewriter is None else self.rewriter.record

    def rewritten(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The main table, with a row for each item, once `derive` and `where` are applied."""
        if (rewriter := self.rewriter) is None:
            return frame
        frame = rewriter.kept(self._derived(frame, is_main=True))
        self.users, self.items = rewriter.kept_side("user"), rewriter.kept_side("item")
        return frame

    def rewritten_other(self, frame: pl.DataFrame, *, holds_candidates: bool) -> pl.DataFrame:
        """Likewise a further table, after the main one. See `Rewriter.kept_of_other`."""
        if self.rewriter is None:
            return frame
        frame = self._derived(frame, is_main=False)
        return self.rewriter.kept_of_other(frame, holds_candidates=holds_candidates)

    def rewritten_lists(self, saved: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """A saved table of lists, `rewritten`, and its rows whose list of items is empty."""
        empty_rows = rows_of_empty_lists(saved, self.roles)
        if self.rewriter is None:
            return saved, empty_rows
        frame = self.rewritten(self._in_long_form(saved))
        if empty_rows is None:
            return frame, None
        empty_rows = self.rewritten_other(empty_rows, holds_candidates=False)
        return frame, empty_rows if empty_rows.height else None

    def _derived(self, frame: pl.DataFrame, *, is_main: bool) -> pl.DataFrame:
        """Counts are tidied once they are there, before a recoding can rename totals or blanks."""
        assert self.rewriter is not None
        count = self.roles.count
        is_counted = bool(count and lookup_column(frame, count))
        if is_counted:
            groups = self.roles.sources_of(self.roles.group)
            frame = plain_counts(frame, replace(self.roles, group=groups), is_before_where=True)
        frame = self.rewriter.derived(frame, is_main=is_main)
        if count and not is_counted:
            frame = plain_counts(frame, self.roles.without("derive"), is_before_where=True)
        return frame

    def attach(self, frame: pl.DataFrame, names: Sequence[str], roles: Roles) -> pl.DataFrame:
        """Join the columns `names` that `frame` lacks from the side tables, on `roles`' ids."""
        if self.rewriter is not None:
            self.rewriter.check_made(names, frame)
        self._joined_columns |= {
            plain_name(name) for name in names if not lookup_column(frame, name)
        }
        return attach_columns(
            frame,
            names,
            roles,
            users=self._side_to_join("user", frame, names, roles),
            items=self._side_to_join("item", frame, names, roles),
            must_match=self.sides_must_match,
        )

    def _side_to_join(
        self, kind: EntityKind, frame: pl.DataFrame, names: Sequence[str], roles: Roles
    ) -> pl.DataFrame | None:
        """The side table from which `attach`, with these arguments, takes its columns."""
        return self.users if kind == "user" else self.items

    def read(
        self,
        source: TableLike,
        parts: Sequence[str],
        roles: Roles | None = None,
        *,
        mean_label: bool = True,
        key: ListKey | None = None,
        is_rewritten: bool = False,
    ) -> CandidateTable:
        """Read a table's lists. With no query column, all rows are one list.

        Args:
            source: The table.
            parts: Which of score, rank, position and label to read. The label may be absent even
                if it was named, as it may be in another table.
            roles: The columns of this table, if they differ from the reader's.
            mean_label: Whether rows that repeat an item in a list are merged under their mean
                label, and not their highest.
            key: What told the lists apart, if the caller has since given them ids of its own.
            is_rewritten: Whether `derive` and `where` have been applied to it.
        """
        if self.roles.attributes or self.rewriter:
            self._read_sides(side_source(None, source, "user"), side_source(None, source, "item"))
        saved = self.frame(source)
        # Without an order the table holds features, and there a cell's list describes its row.
        frame = self._in_long_form(saved) if {*ORDER} & {*parts} else saved
        if self.rewriter is not None and not is_rewritten:
            kept = self.rewritten(frame)
            table = self.read(kept, parts, roles, mean_label=mean_label, key=key, is_rewritten=True)
            # What is written has the user's own cells, so that it can be read the same way again.
            cells = self.rewriter.with_earlier(frame, "rank")
            original = _as_given(source, cells, is_reshaped=cells is not saved)
            return replace(table, source=original, rows=self.rewriter.kept_rows(table.rows))
        roles = without_absent(frame, roles or self.roles, "label")
        if {*ORDER} & {*parts}:
            has_side_tables = self.users is not None or self.items is not None
            refuse_wide_table(frame, roles, has_side_tables=has_side_tables)
        if roles.count:
            frame = plain_counts(frame, roles)
        original = _as_given(source, frame, is_reshaped=frame is not saved)
        if tuple(parts) == ORDER:
            roles = _by_impression_alone(frame, roles)
        found = columns_to_read(frame, self._with_listed_item(frame, roles), parts)
        if {*ORDER} & {*parts}:
            found = with_direction(frame, self.roles, found)
        joined = self.attach(frame, self._side_attributes(roles), found)
        if found.score and not (found.has_top and self.ranks_scores):
            refuse_blank_scores(joined[found.score])
        candidates, query_ids, item_ids = read_candidates(joined, found)
        note_unused_rank(frame, candidates, found)
        has_repeats = repeats_items(candidates)
        if has_repeats and self.counts_applications and found.score and found.has_top:
            candidates, item_ids = by_application(joined, candidates, found)
            has_repeats = repeats_items(candidates)
        key = key or ListKey.of(roles, found)
        if self._is_request(candidates):  # One user's one request is one visit.
            key = key._replace(user=None)
        if {*ORDER} & {*parts}:
            ranks = candidates.ranks if candidates.positions is None else candidates.positions
            if self.ranks_scores or has_repeats or not found.score:
                check_one_list(frame, roles, found, ranks, may_be_request=self.reads_requests)
            check_showings(
                frame,
                candidates,
                found,
                key,
                repeats_items=has_repeats,
                takes_impressions="position" in parts,
            )
            if self.chooses_order:
                check_unshown_ranks(candidates, found)
                check_ranks_fit_scores(
                    frame, candidates, roles, found, may_be_request=self.reads_requests
                )
            if "position" in parts:  # A re-ranker makes a new order, whatever the old one was.
                check_unnamed_positions(frame, candidates, roles, found)
        rows = np.arange(len(candidates))
        table = CandidateTable(candidates, joined, rows, original, found, query_ids, item_ids, self)
        if not (candidates.has_top or key.is_named):
            table = replace(table, opening=opening_column(frame, roles))
        if has_repeats:
            if not self.reads_requests and {*ORDER} & {*parts}:
                check_segments_of_repeats(joined, candidates, found)
            table = _narrowed(table, *merge_repeats(candidates, mean_label=mean_label))
        if recurring := with_recurring_people(table.frame, table.candidates, roles, found):
            table = _narrowed(table, *recurring)
        return replace(table, candidates=_in_order(table.candidates, query_ids))

    def _is_request(self, candidates: Candidates) -> bool:
        return self.reads_requests and candidates.n_queries == 1

    def _read_sides(self, users: TableLike | None, items: TableLike | None) -> None:
        """Read those of the side tables that the reader does not have yet."""
        roles = self.roles
        named = roles.attributes
        if self.users is None:
            user = roles.user or roles.query
            side = read_side(
                users, "user", self.encoding, user, attributes=named, converted=self._converted
            )
            self.users = self._taken_in("user", side)
        if self.items is None:
            ids = roles.item, roles.provider
            side = read_side(
                items, "item", self.encoding, *ids, attributes=named, converted=self._converted
            )
            self.items = self._taken_in("item", side)

    def _taken_in(self, kind: EntityKind, side: pl.DataFrame | None) -> pl.DataFrame | None:
        """A side table with its derived columns."""
        if side is None:
            return None
        self.saved_sides[kind] = side
        return side if self.rewriter is None else self.rewriter.add_side(kind, side)

    def _in_long_form(self, saved: pl.DataFrame) -> pl.DataFrame:
        """A row for each item. Users whose list is empty live on in the side table of users."""
        frame = in_long_form(saved, self.roles, needs_order=True)
        if frame is not saved:
            if saved is self._main:
                self._take_as_main(frame)
            names, given = (
                self.roles.sources_of(self.roles.attributes),
                self.saved_sides.get("user"),
            )
            if (users := users_without_lists(saved, self.roles, names, given)) is not given:
                self.users = self._taken_in("user", users)
        return frame

    def _with_listed_item(self, frame: pl.DataFrame, roles: Roles) -> Roles:
        """Of several columns that could be the item, the one that the table of items has is it."""
        if self.items is None or roles.item or not roles.has_top:
            return roles
        usual = list(usual_columns(frame, "item"))
        listed = [name for name in usual if lookup_column(self.items, name)]
        is_free = len(listed) == 1 and listed[0] not in columns_named(frame, roles)
        return replace(roles, item=listed[0]) if len(usual) > 1 and is_free else roles

    def _side_attributes(self, roles: Roles) -> list[str]:
        """The named attributes that a side table has."""
        sides = [side for side in (self.users, self.items) if side is not None]
        return [name for name in roles.attributes if any(lookup_column(s, name) for s in sides)]

    def with_groups(
        self,
        candidates: Candidates,
        column: ColumnSource,
        query_ids: pl.Series,
        item_ids: pl.Series | None,
        roles: Roles,
        others: Sequence[pl.DataFrame | None],
        min_groups: int = 2,
    ) -> Candidates:
        """Add the groups, categories, segments and market that `roles` names.

        The candidates may come from several tables, so `column` supplies their cells. `others`
        and `min_groups` are as for `groups`.
        """

        def columns(role: str, names: Sequence[str]) -> list[pl.Series]:
            return [column(name, ROLE_BY_NAME[role].level is Level.ITEM) for name in names]

        if roles.provider or roles.capacity:
            candidates = self.in_market(candidates, column, item_ids, roles)
        segment_columns = _distinct(columns("by", roles.by))
        item_columns = columns("group", roles.group)
        groups = self.groups(item_columns, True, others, min_groups)
        user_columns = columns("user_group", roles.user_group)
        user_groups = self.groups(user_columns, False, others, min_groups)
        if min_groups and (item_columns or user_columns):
            note_unused(self.roles.unknown, [*item_columns, *user_columns])
        segments = cross_columns(segment_columns, min_groups=0) if segment_columns else None
        if user_groups is not None:
            user_groups = groups_per_owner(user_groups, candidates.queries, query_ids, "user")
        categories = None
        if roles.category:
            cells = column(roles.category, True)
            categories = encode_categories(
                category_text(cells, has_spaces=self.has_spaced_categories)
            )
        return replace(
            candidates,
            groups=groups,
            segments=segments,
            user_groups=user_groups,
            categories=categories,
        )

    def in_market(
        self, candidates: Candidates, column: ColumnSource, item_ids: pl.Series | None, roles: Roles
    ) -> Candidates:
        """Add each candidate's provider, and the catalogue, which a table of items completes."""
        offered = ItemColumns(
            codes=np.arange(len(candidates)) if candidates.items is None else candidates.items,
            ids=item_ids,
            providers=column(roles.provider, True) if roles.provider else None,
            capacities=column(roles.capacity, True) if roles.capacity else None,
        )
        listed = None
        if (items := self.items) is not None and item_ids is not None:
            codes, ids = encode_ids(items[side_key(items, "item", item_ids.name)])
            if self.sides_must_match:
                check_spelt_alike(item_ids, ids, "the table of items")
            provider = lookup_column(items, roles.provider or "")
            capacity = lookup_column(items, roles.capacity or "")
            listed = ItemColumns(
                codes=codes,
                ids=ids,
                providers=items[provider] if provider else None,
                capacities=items[capacity] if capacity else None,
            )
        if self._is_request(candidates) and (listed is None or listed.capacities is None):
            offered = _with_some_capacity(offered)
        catalogue, providers = read_catalogue(offered, listed)
        return replace(candidates, providers=providers, catalogue=catalogue)

    def groups(
        self,
        columns: Sequence[pl.Series],
        of_items: bool,
        others: Sequence[pl.DataFrame | None] = (),
        min_groups: int = 2,
    ) -> Groups | None:
        """Each row's group, crossed over `columns`, or None if there are no columns.

        A group that only a side table or one of the `others` names is included with no rows, so
        that a group which got nothing is still judged. Fewer than `min_groups` are refused, and
        a `min_groups` of 0 also silences the warning about non-answers.
        """
        if not (columns := _distinct(columns)):
            return None
        names, unknown = [column.name for column in columns], self.roles.unknown
        tables = [*others, *self._sides_naming(names, of_items)]
        found = cross_columns(columns, min_groups=0, with_parts=True, unknown=unknown)
        parts = tuple(
            part.including(groups_named_in(tables, [part.attribute], unknown))
            for part in found.parts
        )
        groups = replace(found.including(groups_named_in(tables, names, unknown)), parts=parts)
        if min_groups:
            note_non_answers(groups)
        groups = groups.including(_in_no_crossing(groups, found.parts))
        groups = replace(groups, parts=tuple(part for part in parts if len(part.names) > 1))
        groups.check_enough(min_groups, f"column {listing(names)}")
        return groups

    def _sides_naming(self, names: list[str], of_items: bool) -> list[pl.DataFrame | None]:
        """The side tables whose columns `names` are about the same people as the main table's."""
        side, opposite = (self.items, self.users) if of_items else (self.users, self.items)
        # The opposite table may have a column of this name about other people. It counts only if
        # the columns must have been joined from it.
        were_joined = {*map(plain_name, names)} <= self._joined_columns
        return [side, opposite] if were_joined and not groups_named_in([side], names) else [side]


def _with_some_capacity(offered: ItemColumns) -> ItemColumns:
    """A table with no capacity at all is refused as a mistake, but one such list has no limits."""
    column = offered.capacities
    if column is None or len(stated_capacities(offered.codes, column)[0]):
        return offered
    return offered._replace(capacities=pl.Series(column.name, np.full(len(column), _NO_LIMIT)))


def _as_given(source: TableLike, frame: pl.DataFrame, *, is_reshaped: bool) -> Frame:
    """The rows of `frame` as the kind of frame that the user gave; their own object if possible."""
    if is_reshaped or not is_frame(source):
        return to_kind(without_fields(frame), frame_kind(source))
    if isinstance(source, pl.DataFrame):
        return source
    # `read_table` made columns of the levels of a pandas index that it used.
    added = {*frame.columns} - {*source.columns}
    index_levels = [name for name in source.index.names if name in added]
    return source.reset_index(index_levels) if index_levels else source


def _by_impression_alone(frame: pl.DataFrame, roles: Roles) -> Roles:
    """For re-ranking: the impressions as the queries, unless they are numbered within a search.

    A list is then known by the same id as in a request, which need not name its search.
    """
    if not roles.impression:
        return roles
    impressions = distinct_text(frame[named_column(frame, roles.impression)])[0]
    search = lookup_column(frame, roles.query) if roles.query else find_column(frame, "query")
    if search and not is_constant_within(distinct_text(frame[search])[0], impressions):
        return replace(roles, query=search)
    return replace(roles, query=roles.impression, impression=None)


def _narrowed(table: CandidateTable, rows: np.ndarray, kept: Candidates) -> CandidateTable:
    """The table with only these of its `rows`, whose candidates are `kept`."""
    if len(rows) == table.frame.height:
        return replace(table, candidates=kept)
    return replace(
        table,
        candidates=kept,
        frame=take_rows(table.frame, rows),
        rows=table.rows[rows],
        also_naming=table.also_naming or (table.frame,),
    )


def _in_order(candidates: Candidates, query_ids: pl.Series) -> Candidates:
    """Order a click log with no score or rank as it was shown, and check any positions."""
    if candidates.scores is None and candidates.ranks is None and candidates.shown_at is not None:
        candidates = as_logged(candidates)
    if candidates.positions is not None:
        check_shared_positions(candidates, query_ids)
    return candidates


def _distinct(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Each column once, though it was named in several spellings."""
    return list({column.name: column for column in columns}.values())


def _in_no_crossing(groups: Groups, parts_with_rows: Sequence[Groups]) -> list[str]:
    """The groups of single columns that have no rows, and are part of no crossed group's name."""
    crossings = name_key(CROSSED.join(["_", *groups.names, "_"]))
    return [
        name
        for with_rows, part in zip(parts_with_rows, groups.parts, strict=True)
        for name in part.names[len(with_rows.names) :]
        if f"{CROSSED}{name_key(name)}{CROSSED}" not in crossings
    ]
