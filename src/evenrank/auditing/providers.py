"""How the slots fall to providers, summed up in a size that does not grow with their number."""

from typing import TypedDict

import numpy as np

from evenrank.data.ids import id_text
from evenrank.fairness.constraints import ProviderFloor
from evenrank.fairness.target import Target
from evenrank.metrics import market
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_markets import filled_slots, provider_slots, worst_served
from evenrank.metrics.slots import lorenz

_MOST_NAMED = 20


class ServedProvider(TypedDict):
    """One provider. `served` is its `slots` over its `fair_slots`."""

    provider: str
    items: int
    slots: float
    fair_slots: float
    served: float


class LorenzCurve(TypedDict):
    """Points: a share of the providers, least shown first, and the share of slots they hold."""

    providers: list[float]
    slots: list[float]


class ProviderSummary(TypedDict):
    """A result's `providers`."""

    name: str | None  # the column
    count: int  # with an item on offer
    sold_out: int  # with none, and so in no figure
    items: int  # on which the fair shares rest
    slots: float  # filled, in all the lists
    shares: str  # the rule for fair shares
    below_floor: int | None  # None without a floor
    worst: list[ServedProvider]
    lorenz: LorenzCurve


def describe_providers(m: Measurement, target: Target) -> ProviderSummary | None:
    """The Lorenz curve and the worst-served providers. None if the lists have no providers."""
    slots, catalogue = m.shared(provider_slots), m.lists.catalogue
    if slots is None or catalogue is None:
        return None
    shares = catalogue.shares(m.params.provider_shares)
    total = float(m.shared(filled_slots).mean[0])
    served = market.served(slots.mean, shares, total)
    worst = [
        ServedProvider(
            provider=id_text(catalogue.provider_ids, code),
            items=int(catalogue.provider_sizes[code]),
            slots=float(slots.mean[code]),
            fair_slots=float(shares[code] * total),
            served=float(served[code]),
        )
        for code in worst_served(served, shares)[:_MOST_NAMED]
        if np.isfinite(served[code])
    ]
    below_floor = None
    if (constraint := target.find(ProviderFloor)) is not None:
        below_floor = int(np.count_nonzero(served < constraint.floor * (1 - 1e-12)))
    curve = LorenzCurve(providers=[], slots=[])
    if (on_offer := slots.mean[catalogue.has_offer]).any():
        of_providers, of_slots = lorenz(on_offer)
        curve = LorenzCurve(providers=of_providers.tolist(), slots=of_slots.tolist())
    return ProviderSummary(
        name=catalogue.attribute,
        count=len(on_offer),
        sold_out=catalogue.n_sold_out_providers,
        # `size` has only those behind the fair shares, and `n_items` has each of them once.
        items=min(catalogue.size, catalogue.n_items),
        slots=total,
        shares=m.params.provider_shares,
        below_floor=below_floor,
        worst=worst,
        lorenz=curve,
    )
