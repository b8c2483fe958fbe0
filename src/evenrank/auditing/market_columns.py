"""Gives the joined rows of an audit's tables their providers, capacities and segments.

A baseline or a pool may lack these columns. Its rows then take them from their item or their list,
and are refused if they cannot: rows that were left out would hide who lost.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.auditing.matching import MatchedTables
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.frames import take_or_null
from evenrank.data.groups import UNKNOWN, check_segments_named, encode_groups
from evenrank.data.ids import distinct_text
from evenrank.errors import InputError, note, option


def with_market(rows: Candidates, table: CandidateTable, matched: MatchedTables) -> Candidates:
    """Add each row's provider, and the catalogue. A test table's rows add nothing to it."""
    if not (table.roles.provider or table.roles.capacity):
        return rows
    pool = np.flatnonzero(matched.overlay.in_pool)

    def column(name: str, of_items: bool) -> pl.Series:
        values, covered = matched.column(name, of_items), matched.covered(name)
        if not matched.aligned and rows.items is not None:
            is_known = np.bincount(rows.items, covered) > 0
            if strangers := np.unique(rows.items[pool][~is_known[rows.items[pool]]]).size:
                raise InputError(
                    f"{strangers:,} items are only in a baseline or pool with no column {name!r}; "
                    f"add it there, or give a table of items with {option('items')}"
                )
        return values if len(pool) == len(rows) else values.gather(pool)

    items = None if rows.items is None else rows.items[pool]
    offered = Candidates(queries=rows.queries[pool], n_queries=rows.n_queries, items=items)
    offered = table.reader.in_market(offered, column, matched.item_ids, table.roles)
    providers = None
    if offered.providers is not None:
        providers = np.full(len(rows), UNKNOWN, np.int32)
        providers[pool] = offered.providers
    return replace(rows, providers=providers, catalogue=offered.catalogue)


def with_segments(rows: Candidates, names: Sequence[str], matched: MatchedTables) -> Candidates:
    """Add each row's segment, crossed over the columns `names`, if there are any."""
    if not names:
        return rows
    columns = [_segment_column(name, matched) for name in names]
    segments = encode_groups(pl.DataFrame({each.name: each for each in columns}), min_groups=0)
    check_segments_named(segments)
    return replace(rows, segments=segments)


def _segment_column(name: str, matched: MatchedTables) -> pl.Series:
    """Each joined row's cell. Rows of a table that lacks the column take their list's."""
    values, covered = matched.column(name, False), matched.covered(name)
    if matched.aligned or covered.all():
        return values
    queries, stated = matched.overlay.rows.queries, np.flatnonzero(covered)
    row_of = np.full(matched.overlay.rows.n_queries, -1)  # For each list, a row that has the cell.
    row_of[queries[stated]] = stated
    cells = distinct_text(values)[0]
    if (cells[stated] != cells[row_of[queries[stated]]]).any():
        row_of[:] = -1  # The column varies within lists, so a list does not tell it.
    source = np.where(covered, np.arange(len(covered)), row_of[queries])
    if lost := np.count_nonzero(matched.overlay.in_pool & (source < 0)):
        raise InputError(
            f"the {name!r} of {lost:,} candidates does not follow from their lists; "
            "add that column to the baseline or pool"
        )
    if guessed := np.count_nonzero(matched.overlay.in_pool & ~covered):
        note(f"{guessed:,} candidates from a table with no column {name!r} take that of their list")
    return take_or_null(values, source)
