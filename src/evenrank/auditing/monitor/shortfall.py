"""An e-process for each provider's running total of slots: evidence that it is under its floor.

For a Poisson count X whose mean is at least D, exp(−θX + (1 − e^−θ) D) is a supermartingale for
any θ > 0. That is Chernoff's bound on the lower tail, and it holds however small D is: a provider
with no slot has the e-value e^D at best. It is averaged over several θ.

Slots come in clumps, since a list can hold several of one provider and a user's lists can be alike.
For independent users whose slots come in clumps of size c, weighted by size, the same holds with
X / c and D / c (by Jensen's inequality). A user with n lists is given

    c = (clump within a list) · (1 + (n − 1) · (correlation of two lists of one user)).

Both are estimated from the log so far. A provider that is short shows too little of its own
clumps, so it is taken to be as clumped as the most clumped of all providers, and at least as
clumped as the caller says.
"""

import numpy as np

from evenrank.auditing.monitor.scopes import FEWEST_OWNERS
from evenrank.auditing.monitor.sequential import log_sum
from evenrank.auditing.monitor.slots import ListSlots, earlier_totals

# A small θ suits a slight shortfall in a large total, and a large one a total of nothing.
_THETAS = 2.0 ** np.arange(-7, 3)[:, None]
# Users are pooled by their number of lists, which is rounded up to the next of these.
_LIST_COUNTS = 2.0 ** (np.arange(32 * 4) / 4)


class RunningTotals:
    """Each provider's slots in the first lists of a scope, and how they clump.

    Attributes:
        slots: float[providers], so far.
        filled: All slots so far, also those of no known provider.
    """

    def __init__(self, entries: ListSlots, owners: np.ndarray, least_clumps: np.ndarray) -> None:
        """Start before the first list.

        Args:
            entries: The providers' slots in each list.
            owners: int[lists], the user or query of each, numbered in order of first appearance.
            least_clumps: float[providers], the least clump within a list to assume of each.
        """
        self._entries, self._owners, self._least_clumps = entries, owners, least_clumps
        n_providers = len(least_clumps)
        providers, amounts = entries.counts.owners, entries.counts.mean
        keys = owners[entries.lists].astype(np.int64) * n_providers + providers
        # What the entry's provider had in the earlier lists of the entry's owner.
        self._earlier_slots = earlier_totals(keys, amounts)
        # Only these can show a clump above 1, or a correlation above 0.
        self._clumped = np.unique(providers[amounts > 1])
        self._recurring = np.unique(providers[self._earlier_slots > 0])
        # The same owner's earlier lists, and the slots in those, for each list.
        self._earlier_lists = earlier_totals(owners, np.ones(len(owners)))
        self._earlier_filled = earlier_totals(owners, entries.filled)
        self.slots, self.filled = np.zeros(n_providers), 0.0
        self._n_lists = self._n_owners = 0
        # By provider: Σ slots² over lists, and Σ slots · slots over two lists of one owner.
        self._squares, self._products = np.zeros(n_providers), np.zeros(n_providers)
        self._list_pairs = 0.0  # the ordered pairs of lists that have one owner
        self._filled_by_count = np.zeros(len(_LIST_COUNTS))
        self._clump, self._discounted = 1.0, np.zeros_like(_THETAS)

    def advance(self, stop: int) -> None:
        """Count the lists before `stop`."""
        lists = slice(self._n_lists, stop)
        entries = slice(*np.searchsorted(self._entries.lists, [lists.start, stop]))
        providers = self._entries.counts.owners[entries]
        amounts = self._entries.counts.mean[entries]
        np.add.at(self.slots, providers, amounts)
        np.add.at(self._squares, providers, amounts**2)
        np.add.at(self._products, providers, 2 * amounts * self._earlier_slots[entries])

        filled, earlier_lists = self._entries.filled[lists], self._earlier_lists[lists]
        self.filled += float(filled.sum())
        self._n_lists = stop
        self._n_owners = max(self._n_owners, self._owners[lists].max(initial=-1) + 1)
        self._list_pairs += 2 * earlier_lists.sum()
        # With each new list, all of its owner's slots move to the pool of the next count.
        moved = self._earlier_filled[lists]
        old_pools, new_pools = np.searchsorted(_LIST_COUNTS, [earlier_lists, earlier_lists + 1])
        np.add.at(self._filled_by_count, old_pools, -moved)
        np.add.at(self._filled_by_count, new_pools, moved + filled)
        self._estimate_clumps()

    def _estimate_clumps(self) -> None:
        shown, n_lists = self._clumped[self.slots[self._clumped] > 0], self._n_lists
        slots, squares = self.slots[shown], self._squares[shown]
        # Variance over mean, so that a large provider's several slots in every list are no clump.
        self._clump = float((squares / slots - slots / n_lists).max(initial=1))
        correlation = 1.0  # until there are enough owners to tell
        if self._list_pairs and self._n_owners >= FEWEST_OWNERS:
            shown = self._recurring[self.slots[self._recurring] > 0]
            slots, squares = self.slots[shown], self._squares[shown]
            within_owners = self._products[shown] / self._list_pairs
            between_any = (slots**2 - squares) / (n_lists * (n_lists - 1))
            covariance_over_mean = (within_owners - between_any) / (slots / n_lists)
            correlation = min(covariance_over_mean.max(initial=0) / self._clump, 1)
        design_effects = 1 + correlation * (_LIST_COUNTS - 1)
        discounts = -np.expm1(-_THETAS * design_effects) / design_effects
        # [θ, 1]: Σ over owners of their slots times (1 − e^−θm) / m, for their design effect m.
        self._discounted = (discounts * self._filled_by_count).sum(axis=1, keepdims=True)

    def _clumps(self, providers: np.ndarray) -> np.ndarray:
        """The clump within a list: a provider's own size-weighted mean, if that is the larger."""
        slots = self.slots[providers]
        shown = self._squares[providers] / np.where(slots > 0, slots, 1)
        return np.maximum(shown, np.maximum(self._least_clumps[providers], self._clump))

    def log_e_values(
        self, providers: np.ndarray, owed: np.ndarray, slots: np.ndarray | float
    ) -> np.ndarray:
        """The evidence that these providers would give if they had so many `slots`.

        Args:
            providers: int[n].
            owed: float[n], the part of all slots that each is owed.
            slots: float[n], or one number for all.
        """
        exponents = (owed * self._discounted - _THETAS * slots) / self._clumps(providers)
        return log_sum(exponents, 0) - np.log(len(_THETAS))

    def alarming_slots(self, provider: int, owed: float, log_threshold: float) -> float:
        """A total at or below which this provider would reach the threshold. Negative if none."""
        needed = self._clumps(np.array([provider])) * (log_threshold + np.log(len(_THETAS)))
        return float(((owed * self._discounted - needed) / _THETAS).max())

    def due_for_an_alarm(self, log_threshold: float) -> float:
        """The slots that a provider with none must be due to reach the threshold, at most."""
        needed = self._least_clumps.max(initial=self._clump) * (
            log_threshold + np.log(len(_THETAS))
        )
        return float(needed * self.filled / self._discounted.max())
