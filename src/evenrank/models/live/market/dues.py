"""What each provider is due under a floor, while the catalogue changes.

A list with s slots adds s·n/N to the fair slots of a provider that has n of the N items on offer.
Under equal shares, n is 1 or 0. The kernel keeps only the sum A of s/N, in the table "accrued", and

    fair slots = n·A + settled + passing

Whenever n changes, "settled" takes up the difference, so that the fair slots do not jump. A row
with no item id is on offer in its own list alone, and the kernel adds its part to "passing".

Replicas add up A and "passing". They could each see one change, so "settled" is not added up: it
lies in the SHARED plane, and is shared as a fact.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evenrank.kernels.live.totals import SHARED, SLOTS, WITHOUT_ID, ControllerParams
from evenrank.models.live.copying import Copyable
from evenrank.models.live.names import grown
from evenrank.models.live.totals import TRACE, Totals

if TYPE_CHECKING:
    from evenrank.models.live.market.catalogue import RunningCatalogue

# Gives one of the totals' tables, as [scope, kind, name].
Tables = Callable[[str], np.ndarray]
# A's rounding errors grow with the number of lists. This part of it allows for a billion.
ROUNDING = 1e-9


class Dues(Copyable):
    """The rates at which the providers' fair slots grow.

    Attributes:
        rates: int64[providers], each one's n. It is this process's own count, unless a replica with
            another catalogue has settled it since.
        counts: int64[providers], that own count.
        stamps: int64[providers], the time in microseconds at which each was settled, or 0.
        rate_total, count_total: The sums of `rates` and of `counts`.
        unshared: Those that were settled since other replicas were told. None if there are none.
    """

    def __init__(self) -> None:
        self.rates, self.counts, self.stamps = (np.zeros(0, np.int64) for _ in range(3))
        self.rate_total = self.count_total = 0
        self.unshared: set[int] | None = None

    def make_room(self, providers: int) -> None:
        """Grow the arrays to at least so many providers."""
        self.rates = grown(self.rates, providers, 0)
        self.counts = grown(self.counts, providers, 0)
        self.stamps = grown(self.stamps, providers, 0)

    def set_rates(self, providers: np.ndarray, rates: np.ndarray) -> None:
        """Give distinct providers these rates, and leave "settled" to the caller."""
        self.rate_total += int((rates - self.rates[providers]).sum())
        self.rates[providers] = rates

    def settle(self, catalogue: "RunningCatalogue", totals: Totals, is_equal: bool) -> None:
        """Bring the rates up to date with what is on offer. `is_equal` is for equal shares."""
        offer = catalogue.offer
        providers = offer.take_changed(catalogue)
        sizes = catalogue.provider_sizes[providers]
        counts = np.maximum(sizes, 0) - offer.withheld[providers]
        if is_equal:
            counts = ((counts > 0) | (offer.lacks_ids[providers] & (sizes == 0))).astype(np.int64)
        self.count_total += int((counts - self.counts[providers]).sum())
        self.counts[providers] = counts
        is_changed = counts != self.rates[providers]
        providers, counts = providers[is_changed], counts[is_changed]
        accrued, settled = totals.table("accrued").sum(axis=0)[:, 0], totals.table("settled")
        settled[SHARED, :, 0][:, providers] += accrued * (self.rates[providers] - counts)
        self.set_rates(providers, counts)
        # Later than any that is known, even if another replica's clock is ahead.
        self.stamps[providers] = np.maximum(self.stamps[providers] + 1, time.time_ns() // 1000)
        if self.unshared is not None:
            self.unshared.update(providers.tolist())


class Standing(NamedTuple):
    """The providers' totals, where the latest list has the weight 1.

    Attributes:
        got: [scope, provider], their slots.
        fair: [scope, provider], the slots of which a floor is a part.
        has_left: bool[provider], whether each has nothing on offer.
        faded: [scope, provider], under a window the last traces of fair slots. They are not owed.
    """

    got: np.ndarray
    fair: np.ndarray
    has_left: np.ndarray
    faded: np.ndarray


def standing(recent: Tables, dues: Dues, params: ControllerParams) -> Standing:
    """Read what the providers have got and are due from the `recent` tables."""
    got = recent("providers")[:, 0]
    rates = dues.rates[: got.shape[1]]
    gross = recent("accrued")[:, 0] * rates
    fair = np.maximum(gross + recent("settled")[:, 0] + recent("passing")[:, 0], 0)
    # Or a provider that has exactly its due could be found short.
    whole = np.rint(fair * params.floor) / params.floor
    fair = np.where(np.abs(fair - whole) <= ROUNDING * np.maximum(gross, fair), whole, fair)
    has_left = rates == 0
    if not params.has_equal_shares:
        has_left &= recent("offers")[0, 0] == 0
    faded = np.zeros(fair.shape)
    if params.fading:
        # What no longer grows fades along with the slots, and would stay short for ever.
        trace = np.where(has_left, TRACE / params.floor, (rates == 0) * TRACE / 100)
        faded = np.where(fair > trace, 0, fair)
    return Standing(got, fair - faded, has_left, faded)


def fair_slots_of_all_lists(
    tables: Tables, catalogue: "RunningCatalogue", is_equal: bool
) -> np.ndarray:
    """[scope, 1, provider], as if the catalogue had always been what it is now.

    Stored totals may lack "accrued". That is how they were judged, so it becomes their "settled".
    """
    offers = tables("offers")[0, 0]
    sizes = catalogue.provider_sizes[: len(offers)]
    if is_equal:
        shares = np.full(len(sizes), 1 / max(catalogue.n_providers, 1))
    else:
        shares = (sizes + offers) / max(catalogue.size + tables("traffic")[0, WITHOUT_ID, 0], 1)
    return tables("scopes")[:, [SLOTS]] * np.where(sizes >= 0, shares, 0)
