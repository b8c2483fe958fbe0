"""A long table of candidates, one row for each item of each query, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.categories import Categories, encode_categories
from evenrank.data.columns import find_column, named_column
from evenrank.data.groups import Groups, encode_groups, groups_per_owner
from evenrank.data.ids import encode_ids
from evenrank.data.sides import attach_columns
from evenrank.data.tables import read_table
from evenrank.data.values import numbers
from evenrank.errors import InputError, listing, note


@dataclass(frozen=True)
class Candidates:
    """Arrays that follow `frame`, whose rows are the source table's `rows`.

    `queries` and `items` are codes into `query_ids` and `item_ids`. A rank of infinity marks a
    candidate that is in no list. `columns` names the column that played each role.
    """

    frame: pl.DataFrame
    rows: np.ndarray
    queries: np.ndarray
    query_ids: pl.Series
    items: np.ndarray | None = None
    item_ids: pl.Series | None = None
    scores: np.ndarray | None = None
    ranks: np.ndarray | None = None
    labels: np.ndarray | None = None
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def order(self) -> np.ndarray:
        """Higher comes first, and −inf is in no list. Ranks decide where there are both."""
        if self.ranks is not None:
            return -self.ranks
        return np.full(len(self.rows), -np.inf) if self.scores is None else self.scores

    def with_ranks(self, ranks: np.ndarray) -> "Candidates":
        """The same candidates in other lists."""
        return replace(self, ranks=np.asarray(ranks, dtype=np.float64))

    def groups(self, names: str | Sequence[str]) -> Groups:
        """Each row's group, crossed over the named columns."""
        columns = [named_column(self.frame, name) for name in column_names(names)]
        return encode_groups(pl.DataFrame([self.frame[name] for name in dict.fromkeys(columns)]))

    def user_groups(self, names: str | Sequence[str]) -> Groups:
        """Each query's group."""
        return groups_per_owner(self.groups(names), self.queries, self.query_ids, "user")

    def categories(self, name: str) -> Categories:
        return encode_categories(self.frame[named_column(self.frame, name)])


def column_names(names: str | Sequence[str] | None) -> list[str]:
    """An argument that takes one column name or several, as a list."""
    given = [names] if isinstance(names, str) else [] if names is None else names
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(f"give a column's name or a list of names, not a {type(names).__name__}")
    return list(dict.fromkeys(given))


def user_column(frame: pl.DataFrame, roles: dict[str, str]) -> str | None:
    """The key to a table of users. One user may have made several queries."""
    return find_column(frame, "user") or roles.get("query")


def read_candidates(
    table: Any,
    *,
    columns: Sequence[str] = (),
    query: str | None = None,
    item: str | None = None,
    score: str | None = None,
    rank: str | None = None,
    label: str | None = None,
    users: Any = None,
    items: Any = None,
    encoding: str | None = None,
    ordered: bool = True,
    labelled: bool = True,
) -> Candidates:
    """Read a table, and bring in `columns` from the side tables if it lacks them.

    No query column means one list. An empty rank means that the row was not shown. An item that
    a query holds twice keeps its best-placed row. Without `ordered`, scores and ranks are ignored,
    and without `labelled`, labels are.
    """
    frame = read_table(table, encoding=encoding, ids=[query, item])
    named = {"query": query, "item": item}
    if labelled:
        named["label"] = label
    if ordered:
        named |= {"score": score, "rank": rank}
    found = {role: find_column(frame, role, name) for role, name in named.items()}
    if ordered and (score is None) != (rank is None):
        # The column that the user named is the one to order by.
        del found["rank" if rank is None else "score"]
    roles = {role: name for role, name in found.items() if name is not None}
    if ordered and not {"score", "rank"} & set(roles):
        raise InputError(
            f"found no score or rank column among {listing(frame.columns, 30)}; "
            "name one with --score or --rank"
        )
    frame = attach_columns(
        frame,
        columns,
        users=users,
        items=items,
        user=user_column(frame, roles),
        item=roles.get("item"),
        encoding=encoding,
    )
    if "query" in roles:
        queries, query_ids = encode_ids(frame[roles["query"]])
    else:
        queries, query_ids = np.zeros(frame.height, np.int32), pl.Series("query", ["all"])
    item_codes, item_ids = encode_ids(frame[roles["item"]]) if "item" in roles else (None, None)
    candidates = Candidates(
        frame,
        np.arange(frame.height),
        queries,
        query_ids,
        item_codes,
        item_ids,
        scores=numbers(frame[roles["score"]]) if "score" in roles else None,
        ranks=_ranks(frame[roles["rank"]]) if "rank" in roles else None,
        labels=numbers(frame[roles["label"]]) if "label" in roles else None,
        columns=roles,
    )
    return _without_repeats(candidates)


def _ranks(column: pl.Series) -> np.ndarray:
    ranks = numbers(column, allow_missing=True)
    empty = np.isnan(ranks)
    if empty.all():
        raise InputError(f"column {column.name!r} holds no rank; name a score column with --score")
    if empty.any():
        note(f"{empty.sum():,} rows with nothing in column {column.name!r} count as not shown")
    return np.where(empty, np.inf, ranks)


def _without_repeats(candidates: Candidates) -> Candidates:
    if candidates.items is None:
        return candidates
    pairs = candidates.queries.astype(np.int64) << 32 | candidates.items
    if np.diff(np.sort(pairs)).all():
        return candidates
    ties = [-values for values in (candidates.labels, candidates.scores) if values is not None]
    best_first = np.lexsort([*ties, -candidates.order, pairs])
    kept = np.sort(best_first[np.diff(pairs[best_first], prepend=-1) != 0])
    note(
        f"merged {len(pairs) - len(kept):,} rows that repeat an item within a query; "
        "the best-placed row of each was kept"
    )
    arrays: dict[str, Any] = {
        name: values[kept]
        for name, values in vars(candidates).items()
        if isinstance(values, np.ndarray)
    }
    frame = pl.DataFrame([column.gather(kept) for column in candidates.frame])
    return replace(candidates, frame=frame, **arrays)
