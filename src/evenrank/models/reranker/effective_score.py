"""The one score by which a re-ranker orders a table's rows, and the keys that settle its ties.

A table may have scores, ranks or both. The *effective score* is the score, or else minus the rank.
A tie is settled by a seeded draw from the list's and the item's ids, so that it does not depend on
the order of the rows or on the other lists in the table.
"""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.ids import as_text
from evenrank.data.parsing.large_numbers import centered_by_list, has_large
from evenrank.data.scores import numbers_or_masks, turned
from evenrank.errors import InputError, note, option
from evenrank.kernels.rerank import hash_texts
from evenrank.kernels.sorting import sort_order
from evenrank.models.reranker.slots import draws_for

PAIRING = np.uint64(0x9E3779B97F4A7C15)


def goes_by_rank(lists: Candidates) -> bool:
    """Whether to use the ranks. Scores tell what a swap costs, so they win unless contradicted."""
    if lists.scores is None or lists.ranks is None:
        return lists.scores is None
    contradicted = bool(contradicted_lists(lists).any())
    if contradicted:
        note(
            f"the ranks contradict the scores, so the ranks were used; {option('score')} overrules"
        )
    return contradicted


def contradicted_lists(lists: Candidates) -> np.ndarray:
    """Whether each list ranks a row above one with a higher score."""
    scores, ranks, queries = lists.scores, lists.ranks, lists.queries
    assert scores is not None and ranks is not None
    order = sort_order([queries, ranks, -scores])
    rises = (scores[order[1:]] > scores[order[:-1]]) & (np.diff(queries[order]) == 0)
    return np.bincount(queries[order[1:][rises]], minlength=lists.n_queries) > 0


def scored(lists: Candidates, table: CandidateTable, by_rank: bool) -> Candidates:
    """The `lists` with effective scores, which are minus the ranks if `by_rank`."""
    ranks, scores = lists.ranks, lists.scores
    if by_rank and ranks is not None:
        scores = unranked_last(-ranks)
        if lists.masked is not None:
            scores[lists.masked] = -np.inf
    elif by_rank or scores is None:
        kind = "rank" if by_rank else "score"
        raise InputError(
            f"these offsets were fitted to {kind}s, so the table needs a {kind} column"
        )
    lists = lists.with_scores(scores)
    return replace(lists, fine_scores=_fine_scores(table, by_rank)) if has_large(scores) else lists


def with_effective_scores(
    lists: Candidates, table: CandidateTable, by_rank: bool, seed: int
) -> Candidates:
    """The `lists` as `scored`, and with keys for ties."""
    ranks, lists = lists.ranks, scored(lists, table, by_rank)
    scores = lists.order
    items = _places(lists) if table.item_ids is None else _hashes(table.item_ids)[lists.items]
    keys = _hashes(table.query_ids)[lists.queries] * PAIRING + items
    if not by_rank and ranks is not None:
        # Deal tied rows' keys anew, so that a better rank has a higher draw and more jitter.
        draws = draws_for(keys, seed)
        by_draw = keys[sort_order([lists.queries, scores, -draws])]
        keys[sort_order([lists.queries, scores, ranks, -draws])] = by_draw
    return replace(lists, tie_keys=keys)


def pair_tie_keys(query_ids: pl.Series, item_ids: pl.Series, lists: Candidates) -> np.ndarray:
    """The keys for ties of lists that have items, and no ranks to settle those."""
    return _hashes(query_ids)[lists.queries] * PAIRING + _hashes(item_ids)[lists.items]


def unranked_last(scores: np.ndarray) -> np.ndarray:
    """The scores, with each one that is not finite replaced by a number below all the others."""
    is_ranked = np.isfinite(scores)
    last = scores[is_ranked].min() if is_ranked.any() else 0
    return np.where(is_ranked, scores, min(last - 1, np.nextafter(last, -np.inf)))


def _fine_scores(table: CandidateTable, by_rank: bool) -> np.ndarray | None:
    """The effective scores less a constant in each list, or None if that would not help.

    An offset would be lost in the rounding of a large score, and only gaps within a list matter.
    """
    column = table.frame[str(table.roles.rank if by_rank else table.roles.score)]
    lower_is_better = not by_rank and table.roles.lower_is_better
    values = numbers_or_masks(column, lower_is_better, allow_missing=True)
    rows = np.flatnonzero(np.isfinite(values))
    centered = centered_by_list(column.gather(rows), values[rows], table.candidates.queries[rows])
    if centered is None:
        return None
    scores = np.full(len(values), -np.inf)
    scores[rows] = turned(centered, by_rank or lower_is_better)
    return unranked_last(scores)


def _places(lists: Candidates) -> np.ndarray:
    """A stand-in for item ids: each row's place in its list, whatever the order of the rows."""
    kinds = [each.codes for each in (lists.groups, lists.categories) if each is not None]
    # The sort is not stable, so rows that are alike would take turns by what else the table holds.
    order = sort_order([lists.queries, -lists.order, *kinds, np.arange(len(lists))])
    places = np.empty(len(order), np.uint64)
    places[order] = np.arange(len(order)) - np.searchsorted(*[lists.queries[order]] * 2)
    return places


def _hashes(ids: pl.Series) -> np.ndarray:
    """A hash of each id's text, which is the same in any table and for any type of column."""
    return text_hashes(as_text(ids))


def text_hashes(texts: pa.Array) -> np.ndarray:
    """uint64[texts], a hash of each of these large strings."""
    _, starts, content = texts.buffers()
    hashes = np.empty(len(texts), np.uint64)
    starts = np.frombuffer(starts, np.int64)[texts.offset :]
    hash_texts(starts.copy(), np.frombuffer(content or b"", np.uint8).copy(), hashes)
    return hashes
