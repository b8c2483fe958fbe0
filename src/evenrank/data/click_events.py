"""Reading a log of events, in which a click is a row of its own beside the row of its impression.

Averaged like two showings, the two rows would make half a click.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.candidates import Candidates
from evenrank.data.columns import plain_name
from evenrank.data.ids import distinct_values
from evenrank.data.parsing.values import refuse_row
from evenrank.data.repeats import repeats_items
from evenrank.errors import InputError, option
from evenrank.kernels.sorting import dense_ranks

_IMPRESSION_WORDS = {"impression", "impressions", "imp", "view", "viewed", "show", "shown"}
_CLICK_WORDS = {"click", "clicks", "clicked", "tap"}
# The share of a log's impressions that may have been logged twice.
_LOGGED_TWICE = 0.1


class ClickEvents(NamedTuple):
    """A log's clicks, moved to the impressions that they belong to.

    Attributes:
        clicks: [row], the share of its item's impressions at that place which were clicked.
        is_event: bool[row], whether it only records a click, and is no showing of its own.
    """

    clicks: np.ndarray
    is_event: np.ndarray


def click_events(
    log: Candidates, clicks: np.ndarray, places: np.ndarray | None = None
) -> ClickEvents | None:
    """The events of a log with these `clicks` and positions, [row]. None if it is no such log.

    It is one if, in the lists that were shown once, most clicked items also have a row with no
    click. A list was shown once if most of its items without a click have one row.
    """
    if log.n_queries < 2 or not repeats_items(log) or not np.isin(clicks, (0, 1)).all():
        return None
    is_click, pairs = clicks == 1, dense_ranks([log.pairs])
    n_clicks, n_others = np.bincount(pairs, is_click), np.bincount(pairs, ~is_click)
    lists = np.empty(len(n_clicks), np.intp)
    lists[pairs] = log.queries
    votes = np.where(n_clicks > 0, 0, np.where(n_others == 1, 1, -1))
    is_shown_once = np.bincount(lists, votes, log.n_queries) > 0
    is_clicked, n_impressions = n_clicks[is_shown_once[lists]] > 0, n_others[is_shown_once[lists]]
    if 2 * np.count_nonzero(n_impressions[is_clicked]) <= is_clicked.sum():
        return None
    if log.searches is None and _recur_without_clicks(is_clicked, n_impressions):
        return None
    cells = pairs
    if places is not None and np.isfinite(places[is_click]).all():
        cells = dense_ranks([pairs, places])
    n_clicks, n_others = np.bincount(cells, is_click)[cells], np.bincount(cells, ~is_click)[cells]
    # An impression that was logged twice, or a double click, is still one clicked showing.
    showings = np.where(is_shown_once[log.queries], 1, np.maximum(n_others, 1))
    return ClickEvents(np.minimum(n_clicks / showings, 1), is_click & (n_others > 0))


def _recur_without_clicks(is_clicked: np.ndarray, n_impressions: np.ndarray) -> bool:
    """Whether items have several rows because they were shown again, and not for being clicked.

    A search that recurs may keep its first items, which get the clicks, and vary the many others.
    The arrays are [item of a list]: whether it has a click, and how many rows without one.
    """
    is_paired, is_repeated = n_impressions[is_clicked] == 1, n_impressions > 1
    if 5 * is_repeated.sum() <= is_paired.sum():
        return False
    return bool(is_repeated.mean() > _LOGGED_TWICE or is_paired.mean() < 1 - _LOGGED_TWICE)


def rows_with_scores(scores: pl.Series, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    """[row], itself, or for an empty score a row of the same list and item that has one."""
    rows, is_blank = np.arange(len(scores)), scores.is_null().to_numpy()
    pairs = dense_ranks([queries, items])
    scored = np.full(pairs.max() + 1, -1)
    scored[pairs[~is_blank]] = rows[~is_blank]
    return np.where(is_blank & (scored[pairs] >= 0), scored[pairs], rows)


def check_only_clicks_lack(scores: pl.Series, log: Candidates) -> None:
    """Refuse an empty score, unless its row only records a click on another row's item."""
    is_refused = scores.is_null().to_numpy()
    if log.is_click_event is not None:
        is_refused = is_refused & ~log.is_click_event
    if is_refused.any():
        refuse_row(scores, int(is_refused.argmax()), "a finite number is needed", is_public=True)


def check_event_column(frame: pl.DataFrame, log: Candidates) -> None:
    """Refuse a log that names its events, if its showings are not told apart.

    `log` has a labelled candidate for each row of `frame`.
    """
    if log.labels is None or log.items is None:
        return
    for column in frame:
        is_text = column.dtype in TEXT_TYPES
        if not is_text or _IMPRESSION_WORDS.isdisjoint(_words(column.head(100))[1]):
            continue
        codes, words = _words(column)
        is_click = np.isin(words, list(_CLICK_WORDS))[codes]
        # Once its events are read, a click is on the row of its impression.
        if not is_click.any() or log.labels[~is_click].any() or not repeats_items(log):
            continue
        if np.isin(log.pairs[is_click], log.pairs[~is_click]).all():
            raise InputError(
                f"by column {column.name!r}, a click may be a row of its own beside its "
                f"impression, or one showing of several; name the column that tells a list's "
                f"showings apart with {option('impression')}"
            )


def _words(column: pl.Series) -> tuple[np.ndarray, list[str]]:
    codes, texts = distinct_values(column)
    return codes, [plain_name(text) for text in texts]
