"""From a user's table to `Candidates`, and from chosen rows back to the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.categories import encode_categories
from evenrank.data.columns import lookup_column, named_column
from evenrank.data.frames import is_frame
from evenrank.data.groups import Groups, encode_groups, groups_per_owner
from evenrank.data.ids import encode_ids
from evenrank.data.readers.tables import read_table
from evenrank.data.roles import Roles
from evenrank.data.sides import attach_columns, read_side
from evenrank.data.values import numbers
from evenrank.errors import InputError, listing, note

ORDER = ("score", "rank")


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

    def column(self, name: str, of_items: bool = True) -> pl.Series:
        frame = self.reader.attach(self.frame, [name], self.roles)
        return frame[named_column(frame, name)]

    def grouped(self, roles: Roles, min_groups: int = 2) -> Candidates:
        """The candidates, with the groups and categories that `roles` names."""
        own = self.candidates, self.column, self.query_ids
        return self.reader.with_groups(*own, roles, min_groups)

    def ranked(self, rows: np.ndarray, ranks: np.ndarray) -> Any:
        """These candidates with their own columns and `rank`, in the kind of frame that came in."""
        source, rows = self.source, self.rows[rows]
        names = {name: name for name in source.columns}
        if old_rank := lookup_column(self.frame, "rank"):
            names.pop("original_rank", None)
            names[old_rank] = "original_rank"
        if isinstance(source, pl.DataFrame):
            # Column by column, since Polars' own row selection hangs in a forked process.
            taken = {new: source[old].gather(rows) for old, new in names.items()}
            return pl.DataFrame({**taken, "rank": ranks})
        chosen = source.iloc[rows][list(names)].rename(columns=names)
        return chosen.reset_index(drop=True).assign(rank=ranks)


class TableReader:
    """Reads tables under one set of `roles`, with the side tables `users` and `items`."""

    def __init__(
        self, roles: Roles, users: Any = None, items: Any = None, encoding: str | None = None
    ) -> None:
        self.roles, self.encoding = roles, encoding
        self.users = read_side(users, "user", encoding, roles.user or roles.query)
        self.items = read_side(items, "item", encoding, roles.item)

    def frame(self, source: Any) -> pl.DataFrame:
        return read_table(source, encoding=self.encoding, ids=self.roles.ids)

    def attach(self, frame: pl.DataFrame, names: Sequence[str], roles: Roles) -> pl.DataFrame:
        return attach_columns(frame, names, roles, users=self.users, items=self.items)

    def read(self, source: Any, parts: Sequence[str], roles: Roles | None = None) -> CandidateTable:
        """The ids, and those of the score, rank and label that are among `parts`.

        No query column means one list. An item that a query holds twice keeps its best row.
        """
        frame, roles = self.frame(source), roles or self.roles
        source = source if is_frame(source) else frame
        if from_index := frame.columns[: frame.width - len(source.columns)]:
            source = source.reset_index(from_index)
        # The column that the user named is the one to order by.
        unnamed = [part for part in ORDER if getattr(roles, part) is None]
        parts = [part for part in parts if part not in unnamed or len(unnamed) == len(ORDER)]
        unread: dict[str, Any] = dict.fromkeys({*ORDER, "label"} - {*parts})
        found = replace(roles.found_in(frame, *parts), **unread)
        if {*ORDER} & {*parts} and not any(getattr(found, part) for part in ORDER):
            raise InputError(
                f"found no score or rank column among {listing(frame.columns, 30)}; "
                "name one with --score or --rank"
            )
        sides = [side for side in (self.users, self.items) if side is not None]
        offered = [name for name in roles.attributes if any(lookup_column(s, name) for s in sides)]
        frame = self.attach(frame, offered, found)
        queries, query_ids = np.zeros(frame.height, np.int32), pl.Series("query", ["all"])
        if found.query:
            queries, query_ids = encode_ids(frame[found.query])
        items, item_ids = encode_ids(frame[found.item]) if found.item else (None, None)
        candidates = Candidates(
            queries=queries,
            n_queries=len(query_ids),
            items=items,
            scores=numbers(frame[found.score]) if found.score else None,
            ranks=_ranks(frame[found.rank]) if found.rank else None,
            labels=numbers(frame[found.label]) if found.label else None,
        )
        rows = distinct_rows(candidates)
        if len(rows) < frame.height:
            candidates = candidates.take(rows)
            frame = pl.DataFrame([column.gather(rows) for column in frame])
        return CandidateTable(candidates, frame, rows, source, found, query_ids, item_ids, self)

    def with_groups(
        self,
        candidates: Candidates,
        column: Callable[[str, bool], pl.Series],
        query_ids: pl.Series,
        roles: Roles,
        min_groups: int = 2,
    ) -> Candidates:
        """Add the groups and categories that `roles` names. `column` gives each row's value."""

        def crossed(names: Sequence[str], of_items: bool) -> Groups | None:
            columns = {own.name: own for own in (column(name, of_items) for name in names)}
            if not columns:
                return None
            return encode_groups(pl.DataFrame(columns), min_groups=min_groups, with_parts=True)

        groups, by_row = crossed(roles.group, True), crossed(roles.user_group, False)
        return replace(
            candidates,
            groups=groups,
            user_groups=by_row and groups_per_owner(by_row, candidates.queries, query_ids, "user"),
            categories=encode_categories(column(roles.category, True)) if roles.category else None,
        )


def distinct_rows(candidates: Candidates) -> np.ndarray:
    """The rows that are left when each list keeps one of each item: the best placed."""
    if candidates.items is None:
        return np.arange(len(candidates))
    pairs = candidates.pairs
    if np.diff(np.sort(pairs)).all():
        return np.arange(len(candidates))
    ties = [-values for values in (candidates.labels, candidates.scores) if values is not None]
    best_first = np.lexsort([*ties, -candidates.order, pairs])
    kept = np.sort(best_first[np.diff(pairs[best_first], prepend=-1) != 0])
    note(
        f"merged {len(pairs) - len(kept):,} rows that repeat an item within a query; "
        "the best-placed row of each was kept"
    )
    return kept


def _ranks(column: pl.Series) -> np.ndarray:
    ranks = numbers(column, allow_missing=True)
    empty = np.isnan(ranks)
    if empty.all():
        raise InputError(f"column {column.name!r} holds no rank; name a score column with --score")
    if empty.any():
        note(f"{empty.sum():,} rows with nothing in column {column.name!r} count as not shown")
    return np.where(empty, np.inf, ranks)
