"""From a user's table to `Candidates`, and from chosen rows back to the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import ItemColumns, read_catalogue
from evenrank.data.categories import encode_categories
from evenrank.data.clicks import as_logged, note_raw_clicks, weigh_clicks
from evenrank.data.columns import (
    earlier_name,
    find_column,
    header_hint,
    lookup_column,
    named_column,
    plain_name,
)
from evenrank.data.decisions import with_decisions
from evenrank.data.frames import frame_kind, is_frame, to_kind
from evenrank.data.groups import (
    CROSSED,
    Groups,
    encode_groups,
    groups_named_in,
    groups_per_owner,
    name_key,
)
from evenrank.data.ids import as_text, encode_ids
from evenrank.data.long_form import in_long_form, users_without_lists
from evenrank.data.non_answers import note_non_answers, note_unused
from evenrank.data.own_lists import note_unused_rank, under_given_names
from evenrank.data.parsing.large_numbers import kept_apart
from evenrank.data.parsing.values import numbers, refuse_row
from evenrank.data.propensities import ESTIMATE
from evenrank.data.readers.sources import has_sides
from evenrank.data.readers.tables import read_table
from evenrank.data.repeats import merge_repeats
from evenrank.data.roles import ORDER, PLACES, Roles
from evenrank.data.scores import note_unread_masks, numbers_or_masks, read_scores
from evenrank.data.sides import attach_columns, read_side, side_key
from evenrank.data.totals import without_totals
from evenrank.errors import InputError, listing, note, option
from evenrank.limits import MAX_POSITION


@dataclass(frozen=True)
class CandidateTable:
    """`frame` follows the `candidates`, and has their side columns. `rows` finds both in `source`.

    `roles` has the columns that were found, and the ids turn codes back into the user's own.
    """

    candidates: Candidates
    frame: pl.DataFrame
    rows: np.ndarray
    source: Any
    roles: Roles
    query_ids: pl.Series
    item_ids: pl.Series | None
    reader: "TableReader"
    also_naming: tuple[pl.DataFrame, ...] = ()  # other rows whose groups count, such as repeats

    def column(self, name: str, of_items: bool = True) -> pl.Series:
        frame = self.reader.attach(self.frame, [name], self.roles)
        return frame[named_column(frame, name)]

    def grouped(self, roles: Roles, min_groups: int = 2) -> Candidates:
        """The candidates, with the groups and categories that `roles` names."""
        own = self.candidates, self.column, self.query_ids, self.item_ids
        return self.reader.with_groups(*own, roles, self.also_naming, min_groups)

    def ranked(self, rows: np.ndarray, ranks: np.ndarray) -> Any:
        """These candidates with their own columns and `rank`, in the kind of frame that came in."""
        source, rows = self.source, self.rows[rows]
        names = {name: name for name in source.columns}
        if old_rank := lookup_column(self.frame, "rank"):
            names[old_rank] = earlier_name("rank", source.columns)
        if isinstance(source, pl.DataFrame):
            # Column by column, since Polars' own row selection hangs in a forked process.
            taken = {new: source[old].gather(rows) for old, new in names.items()}
            return pl.DataFrame({**taken, "rank": ranks})
        chosen = source.iloc[rows][list(names)].rename(columns=names)
        return chosen.reset_index(drop=True).assign(rank=ranks)


class TableReader:
    """Reads tables under one set of `roles`, with the side tables `users` and `items`."""

    sides_must_match = True  # A side table that knows none of a table's ids is then refused.

    def __init__(
        self, roles: Roles, users: Any = None, items: Any = None, encoding: str | None = None
    ) -> None:
        self.roles, self.encoding = roles, encoding
        self.users = read_side(users, "user", encoding, roles.user or roles.query)
        self.items = read_side(items, "item", encoding, roles.item, roles.provider)
        self._from_sides: set[str] = set()

    def frame(self, source: Any) -> pl.DataFrame:
        roles, users, user = self.roles, self.users, self.roles.user
        # The queries are the users if they are the only key to the table of users.
        if not user and roles.query and users is not None and not find_column(users, "user"):
            user = lookup_column(users, roles.query)
        frame = read_table(source, encoding=self.encoding, ids=roles.ids, named=roles.attributes)
        return under_given_names(frame, user, roles.item)

    def attach(self, frame: pl.DataFrame, names: Sequence[str], roles: Roles) -> pl.DataFrame:
        self._from_sides |= {plain_name(name) for name in names if not lookup_column(frame, name)}
        sides: Any = {"users": self.users, "items": self.items}
        return attach_columns(frame, names, roles, must_match=self.sides_must_match, **sides)

    def read(
        self,
        source: Any,
        parts: Sequence[str],
        roles: Roles | None = None,
        *,
        mean_label: bool = True,
    ) -> CandidateTable:
        """The ids, and those of the score, rank, position and label that are among `parts`.

        No query column means one list. Rows that repeat an item in a list are merged. A
        label that was named may be in another table.
        """
        self._adopt_sides(source)
        frame = as_read = saved = self.frame(source)
        # In a table of features, a list describes its row.
        if {*ORDER} & {*parts}:
            frame = as_read = in_long_form(saved, self.roles)
        if frame is not saved:
            self.users = users_without_lists(saved, self.roles, self.roles.attributes, self.users)
        roles = (roles or self.roles).optional_in(frame, "label")
        if roles.count:
            frame = without_totals(frame, roles)
        if frame is not saved or not is_frame(source):
            source = to_kind(frame, frame_kind(source))
        if from_index := frame.columns[: frame.width - len(source.columns)]:
            source = source.reset_index(from_index)
        found = _found_columns(frame, roles, parts)
        sides = [side for side in (self.users, self.items) if side is not None]
        offered = [name for name in roles.attributes if any(lookup_column(s, name) for s in sides)]
        frame = self.attach(frame, offered, found)
        candidates, query_ids, item_ids = _candidates(frame, found)
        note_unused_rank(as_read, candidates, found)
        if (found.rank or found.position) and not found.score:
            note_unread_masks(frame)
        rows, candidates = merge_repeats(candidates, mean_label=mean_label)
        if (
            candidates.scores is None
            and candidates.ranks is None
            and candidates.shown_at is not None
        ):
            candidates = as_logged(candidates)
        if candidates.positions is not None:
            _check_shared_positions(candidates, query_ids)
        table = CandidateTable(candidates, frame, rows, source, found, query_ids, item_ids, self)
        if len(rows) == frame.height:
            return table
        kept = pl.DataFrame([column.gather(rows) for column in frame])
        return replace(table, frame=kept, also_naming=(frame,))

    def _adopt_sides(self, source: Any) -> None:
        """A source with its own users and items stands in for a side table that was not given."""
        if self.roles.attributes and has_sides(source):
            if self.users is None:
                self.users = read_side(source, "user", self.encoding, self.roles.user)
            if self.items is None:
                self.items = read_side(source, "item", self.encoding, self.roles.item)

    def with_groups(
        self,
        candidates: Candidates,
        column: Callable[[str, bool], pl.Series],
        query_ids: pl.Series,
        item_ids: pl.Series | None,
        roles: Roles,
        others: Sequence[pl.DataFrame | None],
        min_groups: int = 2,
    ) -> Candidates:
        """Add the groups, categories and market that `roles` names. `column` gives rows' values."""

        stated: list[pl.Series] = []

        def crossed(names: Sequence[str], of_items: bool) -> Groups | None:
            stated.extend(columns := [column(own, of_items) for own in names])
            return self.groups(columns, of_items, others, min_groups)

        if roles.provider or roles.capacity:
            candidates = self.in_market(candidates, column, item_ids, roles)
        segments = {own.name: own for own in (column(name, False) for name in roles.by)}
        groups, by_row = crossed(roles.group, True), crossed(roles.user_group, False)
        if min_groups and stated:
            note_unused(self.roles.unknown, stated)
        return replace(
            candidates,
            groups=groups,
            segments=encode_groups(pl.DataFrame(segments), min_groups=0) if segments else None,
            user_groups=by_row and groups_per_owner(by_row, candidates.queries, query_ids, "user"),
            categories=encode_categories(column(roles.category, True)) if roles.category else None,
        )

    def in_market(
        self,
        candidates: Candidates,
        column: Callable[[str, bool], pl.Series],
        item_ids: pl.Series | None,
        roles: Roles,
    ) -> Candidates:
        """Add the providers and the catalogue that `roles` names."""
        codes = np.arange(len(candidates)) if candidates.items is None else candidates.items
        cells = (column(name, True) if name else None for name in (roles.provider, roles.capacity))
        listed = None
        if self.items is not None and item_ids is not None:
            columns = (
                lookup_column(self.items, own or "") for own in (roles.provider, roles.capacity)
            )
            listed = ItemColumns(
                *encode_ids(self.items[side_key(self.items, "item", item_ids.name)]),
                *(self.items[name] if name else None for name in columns),
            )
        catalogue, owners = read_catalogue(ItemColumns(codes, item_ids, *cells), listed)
        return replace(candidates, providers=owners, catalogue=catalogue)

    def groups(
        self,
        columns: Sequence[pl.Series],
        of_items: bool,
        others: Sequence[pl.DataFrame | None] = (),
        min_groups: int = 2,
    ) -> Groups | None:
        """The columns crossed, with every group that a side table or one of the `others` names."""
        if not (distinct := {column.name: column for column in columns}):
            return None
        names, (own, opposite) = list(distinct), [self.users, self.items][:: -1 if of_items else 1]
        tables = [*others, own]
        # The opposite side may have a column of this name about other people.
        if {*map(plain_name, names)} <= self._from_sides and not groups_named_in([own], names):
            tables.append(opposite)
        unknown = self.roles.unknown
        groups = encode_groups(
            pl.DataFrame(distinct), min_groups=0, with_parts=True, unknown=unknown
        )
        parts = [
            own.including(groups_named_in(tables, [own.attribute], unknown)) for own in groups.parts
        ]
        groups = groups.including(groups_named_in(tables, names, unknown))
        if min_groups:
            note_non_answers(replace(groups, parts=tuple(parts)))
        crossed = name_key(CROSSED.join(["_", *groups.names, "_"]))
        lost = [
            name
            for old, new in zip(groups.parts, parts, strict=True)
            for name in new.names[len(old.names) :]
            if f"{CROSSED}{name_key(name)}{CROSSED}" not in crossed
        ]
        groups = replace(groups.including(lost), parts=tuple(own for own in parts if own.names[1:]))
        groups.check_enough(min_groups, f"column {listing(names)}")
        return groups


def _found_columns(frame: pl.DataFrame, roles: Roles, parts: Sequence[str]) -> Roles:
    """`roles` with the frame's own columns for the `parts`, and None for those not to be read."""
    # The column that the user named is the one to order by.
    unnamed = [part for part in ORDER if getattr(roles, part) is None]
    parts = [part for part in parts if part not in unnamed or len(unnamed) == len(ORDER)]
    # Beside numbers selected, a column "score" is rather a mean than every person's own.
    if roles.count and roles.selected:
        parts = [part for part in parts if part not in unnamed]
    # Beside a propensity, a position only says where the logger put a row.
    is_rank = lookup_column(frame, roles.position or "") == find_column(frame, "rank", roles.rank)
    if "position" in parts and roles.position and (roles.propensity is None or is_rank):
        parts = [part for part in parts if part != "rank"]
    unread: dict[str, Any] = dict.fromkeys({*PLACES, "label"} - {*parts})
    found = replace(roles.found_in(frame, *parts), **unread)
    if roles.selected:
        return _without_unfit_guesses(frame, roles, found)
    if not roles.has_top and not found.score:
        raise InputError(
            f"found no score column among {listing(frame.columns, 30)}; name one with "
            f"{option('score')}, or a column of decisions with {option('selected')}"
        )
    if {*ORDER} & {*parts} and not any(getattr(found, part) for part in PLACES):
        ways = " or ".join(option(part) for part in PLACES if part in parts)
        decisions = f", or a decision with {option('selected')}" * ("position" in parts)
        raise InputError(
            f"found no score or rank column among {listing(frame.columns, 30)}; "
            f"name one with {ways}{decisions}{header_hint(frame)}"
        )
    return found


def _without_unfit_guesses(frame: pl.DataFrame, roles: Roles, found: Roles) -> Roles:
    """Decisions need no score or label, so one that was not named is used only if it is whole."""
    for part in (*ORDER, "label"):
        if (name := getattr(found, part)) and not getattr(roles, part):
            try:
                numbers_or_masks(frame[name], allow_missing=part == "rank")
            except InputError as error:
                note(f"went without a {part}, as {error}")
                found = replace(found, **{part: None})  # type: ignore[arg-type]
    return found


def list_codes(
    frame: pl.DataFrame, found: Roles
) -> tuple[np.ndarray, pl.Series, np.ndarray | None]:
    """Each row's list, the lists' ids, and each list's search if the two are named apart."""
    return lists_of([frame[own] for own in (found.query, found.impression) if own], frame.height)


def lists_of(
    columns: Sequence[pl.Series], n_rows: int
) -> tuple[np.ndarray, pl.Series, np.ndarray | None]:
    """As `list_codes`, from whichever of the query and the impression there are."""
    named = [encode_ids(own) for own in columns]
    if not named:
        return np.zeros(n_rows, np.int32), pl.Series("query", ["all"]), None
    if len(named) == 1:
        return *named[0], None
    # An impression may be numbered within its search.
    (searches, search_ids), (times, time_ids) = named
    pairs, queries = np.unique(searches.astype(np.int64) << 32 | times, return_inverse=True)
    parts = as_text(search_ids).take(pairs >> 32), as_text(time_ids).take(pairs & 0xFFFFFFFF)
    joined = pc.binary_join_element_wise(*parts, pa.scalar(" / ", pa.large_string()))
    return queries.astype(np.int32), pl.Series(search_ids.name, joined), pairs >> 32


def _candidates(
    frame: pl.DataFrame, found: Roles
) -> tuple[Candidates, pl.Series, pl.Series | None]:
    """A candidate for each row, and the ids of the lists and of the items."""
    queries, query_ids, searches = list_codes(frame, found)
    items, item_ids = encode_ids(frame[found.item]) if found.item else (None, None)
    positions = read_positions(frame[found.position]) if found.position else None
    is_log = found.propensity is not None
    lists = Candidates(
        queries=queries,
        n_queries=len(query_ids),
        searches=searches,
        items=items,
        scores=read_scores(frame[found.score]) if found.score else None,
        ranks=_ranks(frame[found.rank]) if found.rank else None,
        positions=None if is_log else positions,
        shown_at=positions if is_log else None,
        labels=numbers(frame[found.label]) if found.label and not is_log else None,
    )
    if found.label and is_log:
        lists = weigh_clicks(lists, frame[found.label], propensity_in(frame, found))
    elif found.label and not found.position:
        note_raw_clicks(found.label)
    lists = _with_masks(lists)
    return lists if found.has_top else with_decisions(lists, frame, found), query_ids, item_ids


def propensity_in(frame: pl.DataFrame, roles: Roles) -> Any:
    """What `weigh_clicks` takes: a name becomes its column."""
    given = roles.propensity
    return (
        frame[named_column(frame, given)] if isinstance(given, str) and given != ESTIMATE else given
    )


def _with_masks(lists: Candidates) -> Candidates:
    """A row that scores −inf is in no list, whatever its rank or position."""
    if lists.scores is None or lists.scores.min() > -np.inf:
        return lists
    masked = lists.scores == -np.inf
    ranks, positions = (
        None if own is None else np.where(masked, np.inf, own)
        for own in (lists.ranks, lists.positions)
    )
    return replace(lists, masked=masked, ranks=ranks, positions=positions)


def _ranks(column: pl.Series) -> np.ndarray:
    ranks = numbers(column, allow_missing=True)
    empty = np.isnan(ranks)
    if empty.all():
        raise InputError(
            f"column {column.name!r} holds no rank; name a score with {option('score')}"
        )
    if empty.any():
        note(f"{empty.sum():,} rows with nothing in column {column.name!r} count as not shown")
    return np.where(empty, np.inf, kept_apart(column, ranks))


def read_positions(column: pl.Series) -> np.ndarray:
    positions = _ranks(column)
    fits = (positions >= 1) & (positions <= MAX_POSITION) & (positions == np.floor(positions))
    if (bad := np.isfinite(positions) & ~fits).any():
        refuse_row(
            column, int(bad.argmax()), f"a position is a whole number from 1 to {MAX_POSITION:,}"
        )
    return positions


def _check_shared_positions(lists: Candidates, query_ids: pl.Series) -> None:
    """Rows at one position are tied for it and for the next ones, which then have to be free."""
    shown = np.flatnonzero(lists.order > -np.inf)
    places = lists.queries[shown].astype(np.int64) << 32 | (-lists.order[shown]).astype(np.int64)
    places, counts = np.unique(places, return_counts=True)
    if (crowded := counts[:-1] > np.diff(places)).any():
        query, position = divmod(int(places[crowded.argmax()]), 2**32)
        raise InputError(
            f"list {query_ids[query]!r} has {counts[crowded.argmax()]} rows at position "
            f"{position}, and others right after it; if it was shown several times, name the "
            f"column that tells those times apart with {option('impression')}"
        )
