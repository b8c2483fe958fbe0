"""Turning a frame's columns into `Candidates`, with one candidate for each row.

This reads ids, order, labels and decisions. `candidate_table.py` calls it, and adds the side
tables, the merging of repeated rows, and the groups.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.candidates import Candidates
from evenrank.data.click_events import check_event_column, check_only_clicks_lack, rows_with_scores
from evenrank.data.clicks import PropensitySource, with_clicks
from evenrank.data.columns import (
    find_column,
    header_hint,
    lookup_column,
    named_column,
    usual_columns,
)
from evenrank.data.decisions import with_decisions
from evenrank.data.direction import check_against_positions, runs_against_labels
from evenrank.data.feedback import is_click_name
from evenrank.data.fields import column_listing
from evenrank.data.ids import as_text, encode_ids
from evenrank.data.labels import read_labels
from evenrank.data.long_form import list_form_hint
from evenrank.data.parsing.large_numbers import kept_apart
from evenrank.data.parsing.values import looks_numeric, numbers
from evenrank.data.positions import check_pages, whole_positions
from evenrank.data.reread_output import added_without_label
from evenrank.data.rivals import rivals_error
from evenrank.data.role_columns import find_roles
from evenrank.data.roles import ESTIMATE, NO_PROPENSITY, ORDER, PLACES, Roles
from evenrank.data.scores import mask_score, masks_in, numbers_or_masks, read_scores
from evenrank.errors import InputError, note, option


class ListCodes(NamedTuple):
    """Which list each row is in.

    Attributes:
        queries: [row], int32 positions in `ids`.
        ids: The lists' ids.
        searches: [list], a code for the search that it answers, if lists are impressions.
    """

    queries: np.ndarray
    ids: pl.Series
    searches: np.ndarray | None


def columns_to_read(frame: pl.DataFrame, roles: Roles, wanted: Sequence[str]) -> Roles:
    """`roles` with the frame's columns for the ids and for those `wanted` roles that are read.

    `wanted` is some of score, rank, position and label. Those that are not read become None.
    """
    unnamed = [role for role in ORDER if getattr(roles, role) is None]
    # A score or rank that the user named decides the order, so the other is not guessed. Beside
    # numbers selected, a column "score" is likelier a mean than each person's score.
    if len(unnamed) < len(ORDER) or (roles.count and roles.selected):
        wanted = [role for role in wanted if role not in unnamed]
    # A position replaces the rank. But beside a propensity it only says where the log put a row.
    is_rank = lookup_column(frame, roles.position or "") == find_column(frame, "rank", roles.rank)
    if "position" in wanted and roles.position and (not roles.weighs_clicks or is_rank):
        wanted = [role for role in wanted if role != "rank"]
    unread = [role for role in (*PLACES, "label") if role not in wanted]
    found = find_roles(frame, roles, *wanted).without(*unread)
    if roles.selected:
        return _without_unreadable_guesses(frame, roles, found)
    if not roles.has_top and not found.score:
        raise InputError(
            f"found no score column among {column_listing(frame)}; name one with "
            f"{option('score')}, or a column of decisions with {option('selected')}"
        )
    if {*ORDER} & {*wanted} and not (found.score or found.rank or found.position):
        ways = " or ".join(option(role) for role in PLACES if role in wanted)
        if "position" in wanted:
            ways += f", or a decision with {option('selected')}"
        raise InputError(
            f"found no score or rank column among {column_listing(frame)}; "
            f"name one with {ways}{list_form_hint(frame, roles) or header_hint(frame)}"
        )
    return found


def _without_unreadable_guesses(frame: pl.DataFrame, roles: Roles, found: Roles) -> Roles:
    """Decisions need no score, rank or label, so a guessed one that will not parse is dropped."""
    for role in (*ORDER, "label"):
        if (name := getattr(found, role)) and not getattr(roles, role):
            try:
                column, is_turned = frame[name], role == "score" and found.lower_is_better
                if role == "label" and not looks_numeric(column):
                    column = read_labels(column, found.favorable, decision=found.selected)[0]
                numbers_or_masks(column, is_turned, allow_missing=role == "rank")
            except InputError as error:
                note(f"went without a {role}, as {error}")
                found = found.without(role)
    return found


def read_candidates(
    frame: pl.DataFrame, found: Roles
) -> tuple[Candidates, pl.Series, pl.Series | None]:
    """A candidate for each row, the lists' ids, and the items' ids if there is an item column.

    `found` comes from `columns_to_read`.
    """
    queries, query_ids, searches = list_codes(frame, found)
    items, item_ids = encode_ids(frame[found.item]) if found.item else (None, None)
    positions, is_click_log = None, found.weighs_clicks
    if found.position:
        positions = read_positions(frame[found.position], _clicks_in(frame, found))
        if is_click_log:
            check_pages(frame, queries, found.position)
    scores = frame[found.score] if found.score else None
    if scores is not None and items is not None and found.label and scores.null_count():
        scores = scores.gather(rows_with_scores(scores, queries, items))
    lists = Candidates(
        queries=queries,
        n_queries=len(query_ids),
        searches=searches,
        items=items,
        scores=None if scores is None else read_scores(scores, found.lower_is_better),
        lower_is_better=bool(found.lower_is_better),
        ranks=_read_ranks(frame[found.rank]) if found.rank else None,
        positions=None if is_click_log else positions,
        shown_at=positions if is_click_log else None,
    )
    if found.label:
        labels, outcomes = read_labels(frame[found.label], found.favorable, decision=found.selected)
        if (is_unlabelled := added_without_label(frame, found.label)).any():
            values = numbers(labels, allow_missing=True)
            values = np.where(is_unlabelled, np.nanmin(values, initial=0), values)
            labels = pl.Series(labels.name, values, nan_to_null=True)
        lists = with_clicks(replace(lists, outcomes=outcomes), labels, propensity_in(frame, found))
        check_event_column(frame, lists)
        if found.score and frame[found.score].null_count():
            check_only_clicks_lack(frame[found.score], lists)
    lists = _with_masks(lists, frame, found)
    if not found.has_top:
        lists = with_decisions(lists, frame, found)
    check_against_positions(lists, found)
    if runs_against_labels(lists, found):
        lists = replace(lists, against_labels=True)
    return lists, query_ids, item_ids


def list_codes(frame: pl.DataFrame, found: Roles) -> ListCodes:
    """The list of each row of a frame, by the `found` query and impression columns."""
    return lists_of([frame[name] for name in (found.query, found.impression) if name], frame.height)


def lists_of(columns: Sequence[pl.Series], n_rows: int) -> ListCodes:
    """As `list_codes`, from the query column, the impression column, both or neither.

    With neither, all rows are one list. With both, a list's id is `query / impression`, since
    impressions may be numbered within each search.
    """
    if not columns:
        return ListCodes(np.zeros(n_rows, np.int32), pl.Series("query", ["all"]), None)
    queries, query_ids = encode_ids(columns[0])
    if len(columns) == 1:
        return ListCodes(queries, query_ids, None)
    impressions, impression_ids = encode_ids(columns[1])
    pairs, lists = np.unique(queries.astype(np.int64) << 32 | impressions, return_inverse=True)
    searches = pairs >> 32
    ids = pc.binary_join_element_wise(
        as_text(query_ids).take(searches),
        as_text(impression_ids).take(pairs & 0xFFFFFFFF),
        pa.scalar(" / ", pa.large_string()),
    )
    return ListCodes(lists.astype(np.int32), pl.Series(query_ids.name, ids), searches)


def propensity_in(frame: pl.DataFrame, roles: Roles) -> PropensitySource | None:
    """The propensity as `with_clicks` takes it: a column's name becomes that column."""
    given = roles.propensity
    if isinstance(given, str):
        return given if given in (ESTIMATE, NO_PROPENSITY) else frame[named_column(frame, given)]
    return None if given is None else tuple(given)


def _with_masks(lists: Candidates, frame: pl.DataFrame, found: Roles) -> Candidates:
    """Take the rows that score −inf out of their lists, whichever column orders those."""
    if lists.scores is not None:
        masked = lists.scores == -np.inf if lists.scores.min() == -np.inf else None
    else:
        is_placed = found.rank or found.position
        masked = unread_masks(frame, found.lower_is_better) if is_placed else None
    if masked is None:
        return lists
    ranks, positions = (
        None if places is None else np.where(masked, np.inf, places)
        for places in (lists.ranks, lists.positions)
    )
    return replace(lists, masked=masked, ranks=ranks, positions=positions)


def unread_masks(frame: pl.DataFrame, lower_is_better: bool | None) -> np.ndarray | None:
    """bool[row], the masking scores in a table that is read for its ranks. None if it has none."""
    masks = {name: masks_in(frame[name], lower_is_better) for name in usual_columns(frame, "score")}
    first = next((name for name, masked in masks.items() if masked.any()), None)
    if first is None:
        return None
    for name, masked in masks.items():
        if not np.array_equal(masked, masks[first]):
            difference = f"mask different rows with {mask_score(lower_is_better)}"
            raise rivals_error("score", first, name, difference)
    return masks[first]


def _read_ranks(column: pl.Series) -> np.ndarray:
    """Floats in the order of the ranks, with infinity for an empty cell: a row not shown."""
    ranks = numbers(column, allow_missing=True)
    empty = np.isnan(ranks)
    if empty.all():
        raise InputError(
            f"column {column.name!r} holds no rank; name a score with {option('score')}"
        )
    if empty.any():
        note(f"{empty.sum():,} rows with nothing in column {column.name!r} count as not shown")
    return np.where(empty, np.inf, kept_apart(column, ranks))


def read_positions(column: pl.Series, clicks: pl.Series | None) -> np.ndarray:
    """Whole positions from 1, as floats, with infinity for a row that was not shown.

    The rows' `clicks`, if there are any, can show that the column counts from 0.
    """
    return whole_positions(column, _read_ranks(column), clicks)


def _clicks_in(frame: pl.DataFrame, found: Roles) -> pl.Series | None:
    """The column of clicks, also where it is not read, as in a baseline."""
    if found.label and found.propensity is not None:
        return frame[found.label]
    return next((column for column in frame if is_click_name(column.name)), None)


def check_shared_positions(lists: Candidates, query_ids: pl.Series) -> None:
    """Refuse positions such as 1, 1, 2, which suggest that a list was shown more than once.

    Rows at one position are tied for it and for the next ones, so 1, 1, 3 is accepted.
    """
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
