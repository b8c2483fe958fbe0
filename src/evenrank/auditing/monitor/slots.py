"""Who got the slots of each list in a scope, by the audit's rule for ties at the cut."""

from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.scopes import Scope
from evenrank.data.candidates import Candidates
from evenrank.metrics.market import rows_of_providers
from evenrank.metrics.positions import Placement
from evenrank.metrics.slots import SlotCounts, slots_by_list


class ListSlots(NamedTuple):
    """An entry for each list and each provider (or item) that can be in its top k, by list.

    Attributes:
        lists: int[entries], each entry's list, as its place in `Scope.lists`.
        counts: Each entry's provider, and its mean, fewest and most slots over the orders of ties.
        filled: float[lists], the slots that the scope's rows fill in each list.
    """

    lists: np.ndarray
    counts: SlotCounts
    filled: np.ndarray


class SlotCounter:
    """Places all rows of a log once, and then counts the slots of any scope."""

    def __init__(self, candidates: Candidates, k: int) -> None:
        is_positional = candidates.positions is not None
        self._k = k
        self._placement = Placement(
            candidates.queries, candidates.order, candidates.n_queries, is_positional
        )
        self._selected = self._placement.selected(k)

    def shown_rows(self, scope: Scope) -> np.ndarray:
        """The scope's rows that can be in a top k."""
        return scope.rows[self._selected[scope.rows] > 0]

    def count(self, scope: Scope, holders: np.ndarray) -> ListSlots:
        """`holders` has the provider or the item of each row of the log, or UNKNOWN."""
        rows = self.shown_rows(scope)
        places, n_lists = scope.places_of(rows), len(scope.lists)
        counts = slots_by_list(self._placement.part(rows, places, n_lists), self._k, holders[rows])
        # Both functions sort their entries by list and then by holder.
        lists = rows_of_providers(places, holders[rows])[0]
        return ListSlots(lists, counts, np.bincount(places, self._selected[rows], n_lists))


def earlier_totals(keys: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """For each entry, the sum of the `amounts` of the entries before it that have its key."""
    order = np.argsort(keys, kind="stable")
    before = np.cumsum(amounts[order]) - amounts[order]
    totals = np.empty(len(keys))
    totals[order] = before - before[np.searchsorted(keys[order], keys[order])]
    return totals
