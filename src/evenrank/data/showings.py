"""Refusing a list that is several showings of one search, or several visits of one user.

Merging those would put each item in its best place ever, which is no list that anyone saw. Rows
that only repeat others, and a few items that were retrieved twice, are left to `repeats.py`.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.candidates import Candidates
from evenrank.data.columns import ALIASES, plain_name
from evenrank.data.fields import unnamed_fields
from evenrank.data.ids import distinct_values
from evenrank.data.role_columns import is_query_name
from evenrank.data.roles import Roles
from evenrank.data.runs import lay_out
from evenrank.errors import option, public_error
from evenrank.kernels.sorting import dense_ranks, sort_order

# A list was shown again if most of its items have several scores, and at least this many do.
_FEWEST_MOVED = 3
# So few ties may by chance come in the order 1, 2, 1, 2, or be parted by a column or in blocks.
_FEWEST_RESTARTED, _FEWEST_PARTED = 3, 20
_LISTS_SEARCHED = 200


class ListKey(NamedTuple):
    """How sure it is that a table's query column tells its lists apart.

    Attributes:
        is_named: Whether the user said so.
        user: That column, if it only holds users, who may each have made several visits.
    """

    is_named: bool
    user: str | None = None

    @classmethod
    def of(cls, named: Roles, found: Roles) -> Self:
        """From the columns that the user named, and those that were then found."""
        if named.query or named.impression:
            return cls(True)
        return cls(False, None if is_query_name(found.query or "query") else found.query)


class _Places(NamedTuple):
    """Where a table puts its items, without the rows that are not shown or only repeat another.

    Attributes:
        rows: Their numbers in the table, ascending.
        lists: Each one's list.
        values: Each one's rank, position or score.
        has_moved: Whether its item has another place in that list too.
    """

    rows: np.ndarray
    lists: np.ndarray
    values: np.ndarray
    has_moved: np.ndarray

    @classmethod
    def of(cls, lists: Candidates, values: np.ndarray, repeats_items: bool) -> Self:
        rows = np.flatnonzero(np.isfinite(values))
        has_moved = np.zeros(len(rows), bool)
        if repeats_items and len(rows):
            rows = rows[_first_of_each(lists.pairs[rows], values[rows])]
            has_moved = _is_shared(lists.pairs[rows])
        return cls(rows, lists.queries[rows], values[rows], has_moved)

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(*(values[kept] for values in self))


def check_showings(
    frame: pl.DataFrame,
    lists: Candidates,
    found: Roles,
    key: ListKey,
    *,
    repeats_items: bool,
    takes_impressions: bool,
) -> None:
    """Refuse lists that seem to have been shown several times.

    Args:
        frame: The table, with a row for each of `lists`.
        lists: Its candidates, before any are merged.
        found: The columns that were read.
        key: What tells the lists apart.
        repeats_items: Whether some list holds an item twice.
        takes_impressions: Whether the job can be given a column of impressions.
    """
    if not lists.has_top:
        return
    ranks, read = _ranks(lists), set(found.columns().values())
    unread = [column for column in frame if column.name not in read]
    unread += unnamed_fields(frame, _may_part_lists)
    sign = next(_signs(lists, ranks, unread, key, repeats_items), None)
    if sign is None:
        return
    what, column = sign
    what += f" under different values of {column!r}" if column else ""
    if column and column_names.is_page(column) and not repeats_items:
        raise public_error(f"{what}; number the ranks on through the pages of each list")
    if key.user:
        by_time = f", or their times or numbers with {option('impression')}" * takes_impressions
        raise public_error(
            f"lists are told apart by {key.user!r}, but {what}, as in several visits; name the "
            f"visits' ids with {option('query')}{by_time}. If each user has one list, give "
            f"{option('query')} that column, {key.user!r}"
        )
    if takes_impressions and found.query:
        advice = f"name the column that tells them apart with {option('impression')}"
    else:
        advice = f"name a column with an id for each with {option('query')}"
    if found.item and not repeats_items:
        advice += ". If they are pages of one list, number the ranks on through them instead"
    raise public_error(f"{what}, as in several lists or showings; {advice}")


def signs_of_visits(frame: pl.DataFrame, found: Roles) -> tuple[list[str], list[str]]:
    """The unread columns that could part a list into visits: by their ids, and by their times."""
    unread = [name for name in frame.columns if name not in found.columns().values()]
    return list(filter(_is_visit, unread)), list(filter(column_names.is_time, unread))


def are_few_repeats(n_repeats: int, n_shown: int) -> bool:
    """Whether so many repeats among one list's unmasked rows cannot make most of its items move."""
    return n_repeats < _FEWEST_MOVED or 2 * n_repeats <= n_shown - n_repeats


def most_have_moved(lists: Candidates, values: np.ndarray) -> bool:
    """Whether the items whose rows differ in their `values` make up most of their lists."""
    return _most_have_moved(lists, _Places.of(lists, values, True))


def _is_visit(name: str) -> bool:
    return column_names.is_visit(name) or column_names.is_visit(name.rpartition(".")[2])


def _may_part_lists(name: str) -> bool:
    return column_names.is_visit(name) or column_names.is_time(name) or column_names.is_page(name)


def _ranks(lists: Candidates) -> np.ndarray | None:
    """The places that order the lists, or None if scores do."""
    if lists.positions is not None:
        return lists.positions
    return lists.shown_at if lists.ranks is None and lists.scores is None else lists.ranks


def _signs(
    lists: Candidates,
    ranks: np.ndarray | None,
    unread: list[pl.Series],
    key: ListKey,
    repeats_items: bool,
) -> Iterator[tuple[str, str | None]]:
    """Words for each sign of several showings, with a column that would part them, if any does."""
    visits = [column for column in unread if _is_visit(column.name)]
    is_same_list = False
    if repeats_items:
        places = _Places.of(lists, lists.order if ranks is None else ranks, True)
        has_moved = bool(places.has_moved.any())
        is_same_list = not has_moved and _most_are_repeated(lists)
        if has_moved or key.user:
            times = [column for column in unread if column_names.is_time(column.name)]
            for column in (*visits, *times):
                if _parts_lists(lists, column) and _parts_copies(lists, column):
                    yield "a list repeats its items", column.name
        if has_moved and (
            key.user
            or _most_have_moved(lists, places)
            or (ranks is not None and _ranks_are_refilled(places))
        ):
            yield "a list has the same items in several places", None
    # The very same list, shown again, is one that was seen. But a user's visits each count.
    if key.user or not (key.is_named or is_same_list):
        for column in visits:
            if _parts_lists(lists, column):
                yield "a list has rows", column.name
    if ranks is not None and (tied := _tied_at_the_top(lists, ranks, repeats_items)) is not None:
        column_name = next((each.name for each in unread if _parts_ranks(tied, each)), None)
        if column_name or _count_up_again(tied) or _come_in_blocks(tied):
            yield "the ranks of a list start again", column_name


def _first_of_each(*keys: np.ndarray) -> np.ndarray:
    """The first row with each combination of the keys, ascending."""
    return np.sort(np.unique(dense_ranks(keys), return_index=True)[1])


def _is_shared(*keys: np.ndarray) -> np.ndarray:
    """bool[row], whether another row has the same keys."""
    codes = dense_ranks(keys)
    return np.bincount(codes)[codes] > 1


def _count(*keys: np.ndarray) -> int:
    """The number of distinct combinations of the keys."""
    return int(dense_ranks(keys).max()) + 1


def _most_have_moved(lists: Candidates, places: _Places) -> bool:
    if not places.has_moved.any():
        return False
    items = places.take(_first_of_each(lists.pairs[places.rows]))
    moved = np.bincount(items.lists, items.has_moved)
    is_reshown = (moved >= _FEWEST_MOVED) & (2 * moved > np.bincount(items.lists))
    # Where items are often retrieved twice, some short list has mostly such items by chance.
    return bool(2 * moved[is_reshown].sum() > moved.sum())


def _most_are_repeated(lists: Candidates) -> bool:
    """Whether the lists that repeat an item repeat nearly all of theirs."""
    is_repeated = _is_shared(lists.pairs)
    return bool(is_repeated[np.isin(lists.queries, lists.queries[is_repeated])].mean() > 0.9)


def _ranks_are_refilled(places: _Places) -> bool:
    """Whether a rank that an item had once went to another item at another time."""
    return bool((places.has_moved & _is_shared(places.lists, places.values)).any())


def _parts_lists(lists: Candidates, column: pl.Series) -> bool:
    """Whether the column splits some list, into parts of two rows or more on average.

    A column with a query's usual name is believed whatever the size of its parts.
    """
    codes, texts = distinct_values(column)
    most = len(lists) if plain_name(column.name) in ALIASES["query"] else len(lists) / 2
    return len(texts) > 1 and lists.n_queries < _count(lists.queries, codes) <= most


def _parts_copies(lists: Candidates, column: pl.Series) -> bool:
    """Whether most rows that repeat an item differ from its other rows in this column."""
    n_items = _count(lists.pairs)
    return 2 * (_count(lists.pairs, distinct_values(column)[0]) - n_items) >= len(lists) - n_items


def _tied_at_the_top(lists: Candidates, ranks: np.ndarray, repeats_items: bool) -> _Places | None:
    """All rows, copies too, of a few lists that have the top rank twice, and the next one twice.

    None unless most ties for the top are such: tied scores give 1, 1, 3, and seldom 1, 1, 2, 2.
    A list that only repeats its rows has no tie.
    """
    top = ranks.min()
    is_tied = np.bincount(lists.queries[ranks == top], minlength=lists.n_queries) > 1
    if repeats_items and is_tied.any():
        places = _Places.of(lists, ranks, True)
        ties = _is_shared(places.lists, places.values)
        is_tied &= np.bincount(places.lists, ties, lists.n_queries) > 0
    if not (np.isfinite(top) and is_tied.any()):
        return None
    seconds = np.bincount(lists.queries[ranks == top + 1], minlength=lists.n_queries)
    restarting = np.flatnonzero(is_tied & (seconds > 1))
    if 2 * len(restarting) <= np.count_nonzero(is_tied):
        return None
    searched = np.isin(lists.queries, restarting[:_LISTS_SEARCHED])
    return _Places.of(lists, np.where(searched, ranks, np.inf), False)


def _surplus(places: _Places) -> int:
    """The number of rows whose rank an earlier row of their list has."""
    return len(places.rows) - _count(places.lists, places.values)


def _parts_ranks(tied: _Places, column: pl.Series) -> bool:
    """Whether the column splits the lists into parts that each have a top rank, and no ties."""
    if _surplus(tied) < (
        _FEWEST_RESTARTED if column_names.is_visit(column.name) else _FEWEST_PARTED
    ):
        return False
    parts = dense_ranks([tied.lists, distinct_values(column.gather(tied.rows))[0]])
    tops = np.bincount(parts, tied.values == tied.values.min())
    return bool(tops.all()) and not _is_shared(parts, tied.values).any()


def _count_up_again(tied: _Places) -> bool:
    """Whether each list's ranks run 1, 2, 3 down the table, and then 1, 2, 3 again."""
    ranks = tied.values[np.argsort(tied.lists, kind="stable")]
    is_in_turn = (np.diff(ranks) == 1) | (ranks[1:] == ranks.min())
    return bool(is_in_turn.all()) and _surplus(tied) >= _FEWEST_RESTARTED


def _come_in_blocks(tied: _Places) -> bool:
    """Whether, down the table, each list has every rank once before it has any a second time.

    Only the ranks that it has as often as the top one count, as showings may differ in length.
    """
    codes = dense_ranks([tied.lists, tied.values])
    counts, turns = np.bincount(codes), np.empty(len(codes), np.int64)
    turns[sort_order([codes, tied.rows])] = lay_out(counts)[1]
    n_showings = np.bincount(tied.lists, tied.values == tied.values.min())[tied.lists]
    is_in_all = counts[codes] == n_showings
    in_order = sort_order([tied.lists[is_in_all], tied.rows[is_in_all]])
    blocks = dense_ranks([tied.lists[is_in_all], turns[is_in_all]])[in_order]
    return bool(
        (counts[codes] <= n_showings).all()
        and np.count_nonzero(turns[is_in_all]) >= _FEWEST_PARTED
        and (np.diff(blocks) >= 0).all()
    )
