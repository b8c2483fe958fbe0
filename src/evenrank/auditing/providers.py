"""How the slots fall to providers, in a size that does not grow with their number."""

from typing import Any

import numpy as np

from evenrank.data.ids import id_text
from evenrank.fairness.target import Target
from evenrank.metrics import market
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_markets import filled_slots, provider_slots, worst_served
from evenrank.metrics.slots import lorenz

_MOST_NAMED = 20


def describe_providers(m: Measurement, target: Target) -> dict[str, Any] | None:
    """The Lorenz curve and the worst-served providers, as plain values."""
    if (slots := m.shared(provider_slots)) is None or (catalogue := m.lists.catalogue) is None:
        return None
    shares, total = catalogue.shares(target.provider_shares), float(m.shared(filled_slots).mean[0])
    served = market.served(slots.mean, shares, total)
    worst = [
        {
            "provider": id_text(catalogue.provider_ids, at),
            "items": int(catalogue.provider_sizes[at]),
            "slots": float(slots.mean[at]),
            "fair_slots": float(shares[at] * total),
            "served": float(served[at]),
        }
        for at in worst_served(served, shares)[:_MOST_NAMED]
        if np.isfinite(served[at])
    ]
    below = None
    if target.provider_floor is not None:
        below = int(np.count_nonzero(served < target.provider_floor * (1 - 1e-12)))
    curve = [side.tolist() for side in lorenz(slots.mean)] if slots.mean.any() else [[], []]
    return {
        "name": catalogue.attribute,
        "count": len(shares),
        "items": catalogue.n_items,
        "slots": total,
        "shares": target.provider_shares,
        "below_floor": below,
        "worst": worst,
        "lorenz": dict(zip(["providers", "slots"], curve, strict=True)),
    }
