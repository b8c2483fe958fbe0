"""When rows of unknown group withhold the pass of a pairwise gap, by `unknown_groups`' test.

A gap over the known rows speaks for all if the blanks are at random. They are not if the unknown
are relevant at a plainly different rate, or are misranked so, as a pair's better row or its worse.
"""

from collections.abc import Callable

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.runs import is_constant_within
from evenrank.fairness.unknown_groups import Selection
from evenrank.metrics.pair_index import PairIndex

_TESTS = 3  # the labels, and the errors on each side of a pair
# The unknown can hardly move a gap if they hold under this share of each of the two outcomes.
_LEAST_SHARE = 0.01


def unknown_pairs_differ(
    lists: Candidates,
    is_unknown: np.ndarray,
    scores: np.ndarray,
    originally: Callable[[], np.ndarray | None] = lambda: None,
    tests: int = 1,
) -> bool:
    """Whether the unknown rows' labels, or their pairs' errors, differ plainly from the others'.

    Args:
        lists: The rows.
        is_unknown: [row], whether its group is unknown.
        scores: [row], the order that is judged.
        originally: Gives that order before re-ranking, or None if there was none. Re-ranking by
            itself changes the errors of the unknown, so they must differ there too.
        tests: As for `Selection.differs`.
    """
    if lists.labels is None:
        return False
    labels, tests = lists.labels, tests * _TESTS
    shown = np.ones(len(lists)) if lists.shown_at is None else np.isfinite(lists.shown_at) + 0.0
    is_relevant = labels > (0 if lists.propensities else labels.mean())
    if _differs(lists, is_unknown, shown, is_relevant * shown, tests):
        return True
    if lists.propensities:  # Weighted pairs are no trials: some count for less than nothing.
        return False
    index = PairIndex(lists.queries, labels, np.full(len(lists), -1), 0)

    def errors_differ(order: np.ndarray) -> bool:
        rows = np.arange(len(lists))
        as_better, halves = (
            np.array(index.count_by_unit(order, rows, len(rows), split=split))[..., 0, 0]
            for split in (False, True)
        )
        sides = as_better, 2 * halves - as_better
        return any(_differs(lists, is_unknown, pairs, wrong, tests) for pairs, wrong in sides)

    return errors_differ(scores) and ((before := originally()) is None or errors_differ(before))


def _differs(
    lists: Candidates, is_unknown: np.ndarray, trials: np.ndarray, hits: np.ndarray, tests: int
) -> bool:
    """Whether the rate of `hits` in `trials`, both [row], differs plainly for the unknown.

    A row's pairs go wrong together, and a group may be blank for a whole list, user or item. The
    design effect is therefore the largest that any of those units gives.
    """
    counts = Selection.of(is_unknown, hits / np.maximum(trials, 1), trials)
    if not counts.differs(tests):
        return False
    rate, share = hits.sum() / counts.rows, counts.unknown_rows / counts.rows
    if share * max(counts.rates[0] / rate, (1 - counts.rates[0]) / (1 - rate)) < _LEAST_SHARE:
        return False
    pooled, by_side = (hits - each * trials for each in (rate, np.where(is_unknown, *counts.rates)))
    variances = []
    of_lists = [
        codes[lists.queries] for codes in (lists.searches, lists.users) if codes is not None
    ]
    for units in (np.arange(len(lists)), lists.queries, lists.items, lists.persons, *of_lists):
        if units is None:
            continue
        variances.append(np.square(np.bincount(units, (is_unknown - share) * by_side)).sum())
        # A few blank units cannot show their own spread, so that of all the units stands in.
        if is_constant_within(is_unknown, units):
            variances.append(share * (1 - share) * np.square(np.bincount(units, pooled)).sum())
    if_independent = counts.rows * share * (1 - share) * rate * (1 - rate)
    return counts.differs(tests, max(max(variances) / if_independent, 1))
