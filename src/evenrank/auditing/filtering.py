"""What `where` may not do to ranked lists: hide who was passed over, or move rows up unseen."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.auditing.pool_evidence import PoolEvidence
from evenrank.data.candidate_rows import lists_of
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.columns import find_column, lookup_column, plain_name
from evenrank.data.role_columns import without_absent
from evenrank.data.roles import PLACES, Roles
from evenrank.data.sql.cells import are_numbers, only_where, plain, to_numbers
from evenrank.data.sql.conditions import Filtered
from evenrank.errors import InputError, option, option_name
from evenrank.metrics.positions import ranks_as_positions

# So many rows that are all at the ends of their lists were not left out there by chance.
_LONG_TAIL = 20


def with_dropped(evidence: PoolEvidence, table: CandidateTable) -> PoolEvidence:
    """The evidence, with the counts of the table's rows that `where` left out."""
    rewriter = table.reader.rewriter
    return evidence if rewriter is None else replace(evidence, dropped=rewriter.dropped)


def refuse_cut_lists(
    table: CandidateTable, lists: np.ndarray | None = None, *, in_others: bool = True
) -> None:
    """Refuse a condition that cuts the lists short, as `rank <= 10` does.

    The rows that it leaves out were passed over, and every rate is of all who could be chosen.
    `lists` is as for `with_earlier_places`. With `in_others`, a pool or a baseline counts too.
    """
    rewriter = table.reader.rewriter
    if rewriter is None or rewriter.filtered is None:
        return
    _refuse_cut(rewriter.filtered, table.roles, lists)
    for filtered in rewriter.filtered_candidates if in_others else ():
        _refuse_cut(filtered, rewriter.roles, None)


def _refuse_cut(filtered: Filtered, roles: Roles, lists: np.ndarray | None) -> None:
    if roles.selected or (found := _order(filtered.frame, roles)) is None:
        return
    column, order = found
    queries = list_of_each_row(filtered.frame, roles) if lists is None else lists
    for part, holds in zip(filtered.parts, filtered.holds, strict=True):
        lowest_kept = np.full(queries.max() + 1, np.inf)
        np.fmin.at(lowest_kept, queries[holds], order[holds])
        is_lost = ~holds & ~np.isnan(order)
        is_below = order < lowest_kept[queries]
        if plain_name(column) in map(plain_name, roles.sources_of(part.columns)):
            is_cut = (is_lost & is_below).any()
        else:
            is_lost &= lowest_kept[queries] < np.inf
            is_cut = is_lost.sum() >= _LONG_TAIL and is_below[is_lost].all()
        if is_cut:
            raise InputError(
                f"{option_name('where')} leaves out the rows that {column!r} puts last, "
                f"which hides who was passed over; say who was selected with {option('k')} or "
                f"{option('cutoff')}. If those rows were never candidates, vouch for the rest with "
                f"{option('whole_pool', True)}"
            )


def with_earlier_places(
    table: CandidateTable, k: int, lists: np.ndarray | None = None
) -> CandidateTable:
    """The table with each row's rank before `where`, if that has moved a row into a top k.

    The ranks then have gaps, so a check passes only if it also does with no row moved up. `lists`
    is the list of each row before `where`, if the table's own ids do not tell.
    """
    rewriter, candidates = table.reader.rewriter, table.candidates
    filtered = None if rewriter is None else rewriter.filtered
    if filtered is None or not candidates.has_top or candidates.positions is not None:
        return table
    if (found := _order(filtered.frame, replace(table.roles, position=None))) is None:
        return table
    lost = np.flatnonzero(~filtered.is_kept & (found[1] > -np.inf))
    rows = np.append(np.flatnonzero(filtered.is_kept)[table.rows], lost)
    lists = list_of_each_row(filtered.frame, table.roles) if lists is None else lists
    queries, order = lists[rows], found[1][rows]
    kept = slice(len(table.rows))
    before, after = _places(queries, order)[kept], _places(queries[kept], order[kept])
    if not ((after <= k) & (before > after)).any():
        return table
    places = _places(candidates.queries, candidates.order) + before - after
    ranks = np.where(candidates.order > -np.inf, places, np.inf)
    if (stated := ranks_as_positions(candidates, k)) is not None:  # They had gaps before.
        ranks = np.maximum(ranks, stated)
    return replace(table, candidates=replace(candidates, ranks=ranks, is_filtered=True))


def _places(queries: np.ndarray, order: np.ndarray) -> np.ndarray:
    """[row], its place in its list from 1. Tied rows share the first of their places."""
    rows = pl.DataFrame({"query": queries, "order": order})
    places = rows.select(pl.col("order").rank("min", descending=True).over("query"))
    return places.to_series().cast(pl.Float64).to_numpy()


def _order(frame: pl.DataFrame, roles: Roles) -> tuple[str, np.ndarray] | None:
    """The column that orders a table, and [row], a key that is higher for better.

    A row with no place has −inf, and one with no score NaN. None if there is no such column.
    """
    roles = without_absent(frame, roles, *PLACES)
    named = [role for role in PLACES if getattr(roles, role)]
    for role in ["score"] if roles.cutoff is not None else (named or ["score", "rank"])[::-1]:
        if column := find_column(frame, role, getattr(roles, role)):
            with suppress(InputError):  # Reading the table will say what is wrong with it.
                values = _numbers(frame[column])
                if role != "score":
                    return column, np.where(np.isnan(values), -np.inf, -values)
                is_reversed = roles.lower_is_better and roles.is_direction_of(column)
                return column, -values if is_reversed else values
    return None


def _numbers(column: pl.Series) -> np.ndarray:
    """[row], with NaN for a word, which may be why its row was left out."""
    cells = plain(column)
    try:
        values = to_numbers(cells)
    except InputError:
        values = to_numbers(only_where(cells, are_numbers(cells)))
    return values.cast(pl.Float64).to_numpy()


def list_of_each_row(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """[row], a code for its list. A row that `where` leaves out need not have an id."""
    roles = without_absent(frame, roles, "query", "user")
    query = find_column(frame, "query", roles.query or roles.user)
    names = filter(None, [query, lookup_column(frame, roles.impression or "")])
    ids = [frame[name].cast(pl.String).fill_null("(none)") for name in names]
    return lists_of(ids, frame.height).queries
