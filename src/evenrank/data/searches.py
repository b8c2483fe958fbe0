"""Finds the lists of a click log that answer one search.

An item is as relevant in each list of one search, which the estimate of propensities rests on. For
the same reason, those lists are not independent evidence.
"""

import numpy as np
from scipy.special import gammainc

from evenrank.data.candidates import Candidates
from evenrank.data.dependence import are_enough, joined
from evenrank.data.features import row_keys

# Of the sets of items that are taken to recur, about this share at most may do so by chance.
_FALSE_DISCOVERIES = 0.05


def recurring_searches(log: Candidates) -> np.ndarray:
    """[list], a dense code for its search. The log must have items.

    A query that was shown again is one search. Of the other lists, those with the same items are
    one, unless so few items are on offer that different searches would share them as often.
    """
    assert log.items is not None
    named = np.arange(log.n_queries) if log.searches is None else log.searches.astype(np.int64)
    pairs, showings = np.unique(named[log.queries] << 32 | log.items, return_counts=True)
    searches, items = pairs >> 32, pairs & 0xFFFFFFFF
    n_named = int(named.max()) + 1
    is_single = (np.bincount(searches, showings > 1, n_named) == 0)[searches]
    codes = np.arange(n_named)
    if is_single.any():
        singles, lists = np.unique(searches[is_single], return_inverse=True)
        codes[singles] = singles[_first_with_same_items(lists, items[is_single])]
    return joined(codes[named])


def _first_with_same_items(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """[list], the first list with the same items, or the list itself if that may be chance.

    The arguments have an entry for each distinct (list, item). A list's chance of holding a given
    set is at most about the product of the shares of the other sets that hold each of its items.
    Benjamini and Hochberg's rule then picks the sets that recur more often than that explains.
    """
    hashes = np.zeros(lists.max() + 1, np.uint64)
    np.add.at(hashes, lists, row_keys([items]))
    _, firsts, sets, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_first = firsts[sets[lists]] == lists
    holders, held = sets[lists[is_first]], items[is_first]
    with np.errstate(divide="ignore"):
        log_shares = np.log((np.bincount(held)[held] - 1) / len(firsts))
    by_chance = len(hashes) * np.exp(np.bincount(holders, log_shares))
    # A Poisson count reaches n with the chance gammainc(n, mean).
    p_values = np.where(counts > 1, gammainc(np.maximum(counts - 1, 1), by_chance), 1)
    rising = np.sort(p_values)
    passing = rising[rising <= _FALSE_DISCOVERIES * np.arange(1, len(rising) + 1) / len(rising)]
    recurs = p_values <= passing.max(initial=-1)
    return np.where(recurs[sets], firsts[sets], np.arange(len(hashes)))


def searches_by_items(log: Candidates) -> np.ndarray | None:
    """[list], a code shared by lists that are not independent, for a log that names no search.

    Those are the lists that common items link or, if that leaves too few clusters to resample, the
    `recurring_searches`. None if no lists are linked, or if those are too few as well.
    """
    if log.items is None:
        return None
    count = log.n_queries
    sets = count + np.arange(count)  # A list with no rows is a set of its own.
    sets[log.queries] = joined(log.queries, log.items)
    sets = joined(sets)  # Numbered by list, so that the order of the rows plays no part.
    if not are_enough(np.bincount(sets)):
        sets = recurring_searches(log)
    sizes = np.bincount(sets)
    return sets if are_enough(sizes) and len(sizes) < count else None
