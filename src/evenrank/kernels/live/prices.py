"""The control law: a price for each bound, which grows exponentially as its slack runs out.

Prices are in units of a list's range of scores. Nothing here depends on the order of codes, nor on
a name that has no total yet.
"""

import math

import numpy as np

from evenrank.kernels.live.ordering import in_order
from evenrank.kernels.live.totals import (
    LISTS,
    UNSENT,
    ControllerParams,
    TotalsView,
    inner,
    lasting,
    leaf,
    recent,
)
from evenrank.runtime.jit import kernel

# A broken bound at its full price: the cells of its two tallies, of their sizes and of its strain;
# and its ratio, its slack, and how much of the price the list feels.
Pressed = list[tuple[int, int, int, int, int, float, float, float]]


@inner
def largest_first(ledger: TotalsView, sizes: int, precedence: np.ndarray) -> np.ndarray:
    """The groups that have a size, whose cells start at `sizes`."""
    values, count = np.empty(len(precedence)), 0
    for group in range(len(values)):
        values[group] = recent(ledger, sizes + group)
        count += values[group] > 0
    return in_order(values, precedence)[:count]


@leaf
def _settled(ledger: TotalsView, law: ControllerParams) -> float:
    return min(1.0, (lasting(ledger, LISTS) + 1) / law.settle)


@leaf
def _price(urgency: float, law: ControllerParams) -> float:
    return math.exp(urgency) if urgency < 0 else min(1 + urgency, law.highest_price)


@leaf
def share_price(
    ledger: TotalsView, law: ControllerParams, slack: float, due: float, room: float
) -> float:
    """For a floor or a ceiling at `due`, with `room` up to the bound on its other side."""
    settled = _settled(ledger, law)
    width = min(law.width * math.sqrt(due / settled), law.room * room / settled)
    return _price(-slack / max(width, law.least_width) - law.warm_up * (1 - settled), law)


@leaf
def floor_price(ledger: TotalsView, law: ControllerParams, slack: float, due: float) -> float:
    """A provider is in few lists and cannot catch up at will, so this keeps a larger reserve."""
    settled = _settled(ledger, law)
    width = max(law.floor_width * math.sqrt(due / settled), law.least_width)
    return _price(law.floor_margin * settled - slack / width - law.warm_up * (1 - settled), law)


@leaf
def rare_lift(ledger: TotalsView, law: ControllerParams, shown: float) -> float:
    """For a category that is `shown` so seldom that few whole counts lie within its bound."""
    room = shown * max(1 - law.equity, law.tightest)
    return law.lift * math.exp(-room - law.warm_up * (1 - _settled(ledger, law)))


@kernel()
def allowance(lists: float, law: ControllerParams) -> float:
    """The strain beyond which a ratio is taken to be out of reach."""
    return law.patience * law.settle + law.probing * lists


@inner
def price_ratio(
    ledger: TotalsView,
    law: ControllerParams,
    ratio: float,
    tallies: int,
    sizes: int,
    strains: int,
    order: np.ndarray,
    present: np.ndarray,
    is_offered: bool,
    ahead: float,
    prices: np.ndarray,
    pressed: Pressed,
) -> None:
    """Add to the `prices` of the groups that are `present` in a list, if their tally `is_offered`.

    Those are for a row with so many of the same tally `ahead` of it, which are supposed chosen.

    Each group is held against the highest and the lowest rate among larger groups. Those two bounds
    imply all others, and the noise of a small group cannot hide a gap between large ones.
    """
    settled, allowed = _settled(ledger, law), allowance(lasting(ledger, LISTS), law)
    highest, lowest, most, least = -1, -1, -np.inf, np.inf
    for group in order:
        for side in range(2 if highest >= 0 else 0):
            a, b = (lowest, group) if side else (group, highest)
            if not (present[a] or present[b]):
                continue
            size = recent(ledger, sizes + group)
            of_a, of_b = size / recent(ledger, sizes + a), size / recent(ledger, sizes + b)
            x_a = of_a * (recent(ledger, tallies + a) + ahead * present[a])
            x_b = of_b * (recent(ledger, tallies + b) + ahead * present[b])
            slack, variance = x_a - ratio * x_b, of_a * x_a + ratio * ratio * of_b * x_b
            room = (1 - ratio) * (x_a + x_b) / 2
            # Steering within less room than this would swing from one end to the other.
            least_room = min(law.tightest * (x_a + x_b) / 2, law.least_room * math.sqrt(variance))
            grace = max(least_room - room, 0.0)
            width = min(
                law.width * math.sqrt(variance / settled), law.room * (room + grace) / settled
            )
            urgency = -(slack + grace) / max(width, law.least_width) - law.warm_up * (1 - settled)
            price = _price(urgency, law)
            if lasting(ledger, strains + group) > allowed:
                price = min(price, law.mild_price)
            elif urgency > 0 and not ahead:
                felt = max(of_a * present[a], of_b * present[b]) * is_offered
                cells = tallies + a, tallies + b, sizes + a, sizes + b, strains + group
                pressed.append((*cells, ratio, slack, felt))
            prices[a] += price * of_a
            prices[b] -= price * ratio * of_b
        rate = recent(ledger, tallies + group) / recent(ledger, sizes + group)
        if rate > most:
            highest, most = group, rate
        if rate < least:
            lowest, least = group, rate


@inner
def add_strain(ledger: TotalsView, law: ControllerParams, pressed: Pressed) -> None:
    """Once a list is counted, charge each pressed bound a toll, less the ground that it made up."""
    for tally_a, tally_b, size_a, size_b, strain, ratio, before, felt in pressed:
        n_a, n_b = recent(ledger, size_a), recent(ledger, size_b)
        gap = recent(ledger, tally_a) / n_a - ratio * recent(ledger, tally_b) / n_b
        charge = (abs(min(n_a, n_b) * gap) - abs(before)) / ledger.replicas + law.toll * felt
        ledger.cells[UNSENT, strain] += max(charge, -lasting(ledger, strain) / ledger.replicas)
