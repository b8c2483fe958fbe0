"""Merging the rows that repeat an item within a list, so that no item is counted twice."""

from dataclasses import replace

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.errors import note, option


def repeats_items(lists: Candidates) -> bool:
    """Whether some list holds an item twice. Rows of counts never do."""
    if lists.items is None or lists.counts is not None:
        return False
    return not np.diff(np.sort(lists.pairs)).all()


def merge_repeats(
    lists: Candidates, *, mean_label: bool = True, is_noted: bool = True
) -> tuple[np.ndarray, Candidates]:
    """Keep one row of each (list, item): a selected one if any is, and else the best placed.

    Returns the numbers of the kept rows, and their candidates. Those have their copies' mean
    `shown_at`, and their mean label. Without `mean_label` a kept row keeps its label, and ties go
    to the highest, as suits interactions. Without `is_noted`, the caller tells the user.
    """
    if not repeats_items(lists):
        return np.arange(len(lists)), lists
    pairs, labels = lists.pairs, lists.labels
    ties = [-values for values in (labels, lists.scores) if values is not None]
    chosen = [] if lists.decisions is None else [-lists.decisions]
    # A click's own row may lack the groups and features of its impression.
    events = [] if lists.is_click_event is None else [lists.is_click_event]
    best_first = np.lexsort([*events, *ties, -lists.order, *chosen, pairs])
    is_first = np.diff(pairs[best_first], prepend=-1) != 0
    kept = np.sort(best_first[is_first])
    copy_of = np.empty(len(lists), np.intp)
    copy_of[best_first] = np.searchsorted(kept, best_first[is_first])[np.cumsum(is_first) - 1]
    merged = replace(lists.take(kept), is_click_event=None)
    how = ""
    is_shown = np.ones(len(lists), bool)
    if lists.shown_at is not None:
        is_shown = np.isfinite(lists.shown_at)
        merged = replace(merged, shown_at=_mean(lists.shown_at, copy_of, is_shown, np.inf))
    if mean_label and labels is not None and (labels != labels[kept][copy_of])[is_shown].any():
        are_rates = bool(((labels == 0) | (labels == 1)).all())
        means = _mean(labels, copy_of, is_shown, 0.0)
        merged = replace(merged, labels=means, labels_are_rates=are_rates)
        how += (
            ", with the mean of its labels. If one query's list was shown many times, name the "
            f"column that tells those times apart with {option('impression')}"
        )
    if is_noted:
        note_repeats(len(pairs) - len(kept) - int(np.count_nonzero(events)), how)
    return kept, merged


def note_repeats(count: int, more: str = "") -> None:
    """Tell the user if any rows were merged. `more` goes on from the end of the sentence."""
    if count > 0:
        note(
            f"merged {count:,} rows that repeat an item within a query; the best-placed row of "
            f"each was kept{more}"
        )


def _mean(values: np.ndarray, copy_of: np.ndarray, counted: np.ndarray, none: float) -> np.ndarray:
    """The mean of the `counted` values for each kept row, or `none` if it has no such copy.

    Values are summed in ascending order, so that the order of the rows changes no bit.
    """
    rows = np.flatnonzero(counted)
    rows, size = rows[np.argsort(values[rows], kind="stable")], int(copy_of.max()) + 1
    totals = np.bincount(copy_of[rows], values[rows], size)
    counts = np.bincount(copy_of[rows], minlength=size)
    return np.divide(totals, counts, out=np.full(size, none), where=counts > 0)
