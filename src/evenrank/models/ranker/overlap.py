"""Finds rows that are given as held out, and that the model was trained or chosen on."""

import numpy as np
import polars as pl

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import joined, list_copies, row_copies
from evenrank.data.features import row_keys
from evenrank.data.ids import as_text
from evenrank.data.snapshots import row_columns, snapshots
from evenrank.models.ranker.encoding import as_numbers
from evenrank.reasons import Reason

_NOTABLE_SHARE = 0.05  # of the held-out rows
_SAMPLED_ROWS = 10_000


def overlap_doubt(held_out: Candidates, *seen: Candidates | None) -> Reason | None:
    """A doubt if a notable share of the `held_out` rows are copies from any of the `seen` sets."""
    share = max(_copied_share(held_out, rows) for rows in seen if rows is not None)
    return reasons.held_out_were_seen(share) if share > _NOTABLE_SHARE else None


def _copied_share(held_out: Candidates, seen: Candidates) -> float:
    """The share of rows in lists that `seen` has too, by features and labels, or as snapshots.

    An item may well recur in new lists, so rows are compared alone only in a single list.
    """
    content = as_numbers(list(map(_end_to_end, seen.features, held_out.features)))
    content.append(np.append(np.asarray(seen.labels), np.asarray(held_out.labels)) + 0.0)
    if seen.n_queries > 1:
        queries = np.append(seen.queries, seen.n_queries + held_out.queries.astype(np.int64))
        lists = Candidates(queries=queries, n_queries=seen.n_queries + held_out.n_queries)
        found = [
            snapshots(queries, lists.n_queries, items, content[-1])
            for items in _item_marks(queries, content[:-1])
        ]
        return _share_among(joined(list_copies(lists, content), *found)[queries], len(seen))
    # Telling copies from coincidences is slow, and is needed only if rows are equal at all.
    is_suspect = _share_among(row_keys(content), len(seen)) > _NOTABLE_SHARE
    return _share_among(row_copies(content), len(seen)) if is_suspect else 0.0


def _item_marks(queries: np.ndarray, features: list[np.ndarray]) -> list[np.ndarray]:
    """Arrays [row] that may tell an item in both tables, each of which may number its ids anew.

    They are the features of rows together and, in case one of those ages, the finest alone.
    """
    if not (columns := row_columns(queries, features)):
        return []
    finest = max(columns, key=lambda column: len(np.unique(column[:_SAMPLED_ROWS])))
    return [row_keys(columns), finest]


def _share_among(codes: np.ndarray, n_seen: int) -> float:
    """Of the `codes` after the first `n_seen`, the share that are among those."""
    return float(np.isin(codes[n_seen:], codes[:n_seen]).mean())


def _end_to_end(first: pl.Series, second: pl.Series) -> pl.Series:
    """Two tables' columns of one feature, as numbers if both are, and else as text."""
    if first.dtype.is_numeric() and second.dtype.is_numeric():
        return pl.Series(np.append(first.to_numpy(), second.to_numpy()).astype(float))
    return pl.concat([pl.Series(as_text(column)) for column in (first, second)], rechunk=False)
