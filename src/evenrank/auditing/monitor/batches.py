"""Finds lists that were logged in batches, so that neither a period's end nor a visit parts them.

The rows of a later batch would otherwise be a list of their own, and look as if they were on top.
"""

import numpy as np

# Rows of one query that are stamped within so many seconds can be one write.
_BURST = 60
# A list's ranks can go on after so many seconds, as when its user turns the page.
_PAUSE = 30 * 60


def first_batch_rows(
    queries: np.ndarray, times: np.ndarray, ranks: np.ndarray | None, items: np.ndarray | None
) -> np.ndarray:
    """int[rows]: for each row, a row of its list's first batch.

    A batch is the rows of one query at one time. It belongs with the one before if its ranks go on
    from there, or if it is in a burst that repeats no rank or, without ranks, no item.

    Args:
        queries: A code for each row's query, [rows].
        times: Unix seconds, [rows].
        ranks: [rows], with NaN for none.
        items: Codes, [rows]. None if new items are no sign of one list, as among a user's visits.
    """
    order = np.lexsort([times, queries])
    pauses = np.where(np.diff(queries[order], prepend=-1), np.inf, np.diff(times[order], prepend=0))
    starts = np.flatnonzero(pauses)
    pauses, batch_of = pauses[starts], np.cumsum(pauses > 0) - 1
    is_joined = np.zeros(len(starts), bool)
    if (distinct := items if ranks is None else ranks) is not None:
        is_near = pauses <= _BURST
        burst_of = np.cumsum(~is_near) - 1
        is_one_list = np.bincount(burst_of, np.where(is_near, pauses, 0)) <= _BURST
        is_one_list &= ~has_repeats(burst_of[batch_of], distinct[order])
        if ranks is not None:  # Rows with no rank could be of any list.
            is_one_list &= np.bincount(burst_of[batch_of], np.isnan(ranks[order])) == 0
        is_joined = is_near & is_one_list[burst_of]
    if ranks is not None:
        lowest, highest = (extreme.reduceat(ranks[order], starts) for extreme in (np.fmin, np.fmax))
        goes_on = (pauses <= _PAUSE) & (lowest == np.append(np.nan, highest[:-1]) + 1)
        run_of = np.cumsum(~goes_on) - 1
        # Ranks that go on for longer number a queue, which the periods are meant to part.
        is_brief = np.bincount(run_of, np.where(goes_on, pauses, 0)) <= _PAUSE
        is_joined |= goes_on & is_brief[run_of]
    firsts = order[starts[~is_joined]][np.cumsum(~is_joined) - 1]
    rows = np.empty_like(order)
    rows[order] = firsts[batch_of]
    return rows


def may_have_batches(queries: np.ndarray, times: np.ndarray) -> bool:
    """Whether a query has two times near each other. It is quick, as it sorts only runs of rows."""
    starts = np.append(True, (np.diff(queries) != 0) | (np.diff(times) != 0))
    order = np.flatnonzero(starts)[np.lexsort([times[starts], queries[starts]])]
    pauses = np.diff(times[order])[np.diff(queries[order]) == 0]
    return bool(((pauses > 0) & (pauses <= _PAUSE)).any())


def has_repeats(lists: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    """bool[lists], whether two of its rows have the same value. NaN equals nothing."""
    repeats = np.zeros(lists.max(initial=-1) + 1, bool)
    if values is not None:
        order = np.lexsort([values, lists])
        is_repeat = (np.diff(lists[order]) == 0) & (np.diff(values[order]) == 0)
        repeats[lists[order[1:][is_repeat]]] = True
    return repeats
