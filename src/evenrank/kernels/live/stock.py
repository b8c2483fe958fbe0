"""Counting showings against each item's stock, and pacing a stock through its period.

A stock that renews has a *price*, which is taken off its item's effective score. After each list:

    price += step × (showings in this list − stock left / lists left in the period)

The step is large at first, so that the price is soon found, and again for the last of the stock,
so that it lasts. A price may sink a little below 0, where it counts as 0. Otherwise each showing
would put a price on an item that is in no danger of running out.

Only a list's own candidates are brought up to date. The sum of 1 / lists left, the *pressure*, is
kept once for all items, and an item remembers it as of its last update.
"""

import math

import numpy as np

from evenrank.kernels.live.offsets import ItemFacts
from evenrank.kernels.live.totals import (
    EXPOSURE,
    SENT,
    SHARED,
    SLOTS,
    UNSENT,
    ControllerParams,
    leaf,
)

# The columns of the ledger, which has a row for each item. The first three are the showings of its
# current stock, in the planes of `totals`. Then:
#   HELD_TO          its capacity when that stock was last shown, or 0
#   PEAK             the most of a capacity that any showing has used, or NEVER_SHOWN
#   MARKS            the sum of the marks below that its stock has
#   PRICE            its price, as of the next two
#   PRICED_PRESSURE  the pressure at its last update
#   PRICED_SHOWINGS  its showings at its last update
#   PAID             the sum of its price over this period's showings
HELD_TO, PEAK, MARKS, PRICE, PRICED_PRESSURE, PRICED_SHOWINGS, PAID, COLUMNS = range(3, 11)
NEVER_SHOWN = -1.0
# An update gave the stock; it came back after a 0; rows have counted it down to 1, or lowered it.
UPDATED, RESUMED, COUNTED_DOWN, LOWERED = 1, 2, 4, 8
# Why an item is withheld though it is said to have stock. They index `ItemFacts.withheld_rows`.
BY_UPDATE, BY_LOWERING, BY_RESUMING, CAUSES = range(4)

# The entries of the pace, which is one for all items:
#   PERIOD     the number of the current period, or NOT_STARTED
#   PRESSURE   the sum of 1 / lists left, over this period's lists
#   COUNTED    the lists that had been answered after the latest of them, or −1
#   BEGUN_AT   the part of this span that was over before the first list of all
#   ARRIVED    from here on, this span's lists in each of BINS equal parts of it
#   EXPECTED   likewise the usual number, from earlier spans
BINS = 24
PERIOD, PRESSURE, COUNTED, BEGUN_AT, ARRIVED, EXPECTED = 0, 1, 2, 3, 4, 4 + BINS
PACE_SIZE, NOT_STARTED = EXPECTED + BINS, -(2.0**52)
# Today's traffic is compared with the usual as if this part of a usual span had gone as usual.
_PRIOR = 0.05
# In a first span, what each earlier part counts for in the recent traffic.
_RECENCY = 0.6
# The terms of the step, and the range of a price. They were tuned by measurement.
_EARLY_STEP, _EARLY_SHOWINGS, _LATE_STEP, _STEADY_STEP = 0.3, 8.0, 0.1, 0.05
_STEPS_BELOW_ZERO, _HIGHEST_PRICE = 2.0, 4.0


@leaf
def showings(ledger: np.ndarray, item: int, replicas: float) -> float:
    """Those of an item's stock, assuming that all replicas did as this one since they shared."""
    return ledger[item, SHARED] + replicas * (ledger[item, SENT] + ledger[item, UNSENT])


@leaf
def is_sold_out(ledger: np.ndarray, item: int, limit: float) -> bool:
    """Whether an item was stated to have no stock: a capacity of 0, or one lowered to its use."""
    return limit == 0 or (limit < ledger[item, HELD_TO] and showings(ledger, item, 1.0) >= limit)


@leaf
def is_news(catalogue: ItemFacts, item: int, stated: float) -> bool:
    """Whether `RunningCapacities.take_stated` has something to record of a row's capacity."""
    limit = catalogue.limits[item]
    if np.isnan(stated) or stated == limit:
        return False
    marks = int(catalogue.ledger[item, MARKS])
    if marks & UPDATED:
        return False
    if stated > 0 and stated + showings(catalogue.ledger, item, 1.0) == limit:
        return stated == 1 and not marks & COUNTED_DOWN
    return True


@leaf
def count_if_withheld(catalogue: ItemFacts, item: int, stated: float) -> None:
    """Count a row whose item is spent, if that row or an earlier statement suggests otherwise."""
    ledger, limit = catalogue.ledger, catalogue.limits[item]
    if stated == 0 or showings(ledger, item, 1.0) < limit:
        return
    marks = int(ledger[item, MARKS])
    if marks & UPDATED:
        catalogue.withheld_rows[BY_UPDATE] += stated > 0 and stated != limit
    elif limit > 0 and (marks & LOWERED or limit < ledger[item, HELD_TO]):
        catalogue.withheld_rows[BY_LOWERING] += 1
    elif marks & RESUMED:
        catalogue.withheld_rows[BY_RESUMING] += 1


@leaf
def count_showing(ledger: np.ndarray, item: int, limit: float) -> None:
    """Count a showing against the capacity in force."""
    ledger[item, UNSENT] += 1
    shown = showings(ledger, item, 1.0)
    ledger[item, HELD_TO] = limit
    ledger[item, PEAK] = max(ledger[item, PEAK], shown / limit if limit else np.inf)


@leaf
def _current_price(catalogue: ItemFacts, item: int) -> float:
    """Bring the price of an item that has stock left up to date, and return it.

    The showings since the last update include those of other replicas, so all have like prices.
    Those that are not yet shared are not guessed, as the pressure lacks their lists too.
    """
    ledger, limit, pressure = catalogue.ledger, catalogue.limits[item], catalogue.pace[PRESSURE]
    shown, price = showings(ledger, item, 1.0), float(ledger[item, PRICE])
    taken, left = shown - ledger[item, PRICED_SHOWINGS], limit - shown
    ledger[item, PAID] = max(ledger[item, PAID] + max(price, 0.0) * taken, 0.0)
    step = _EARLY_STEP / (shown + _EARLY_SHOWINGS) + _LATE_STEP / left
    step += _STEADY_STEP / math.sqrt(limit)
    price += step * (taken - left * (pressure - ledger[item, PRICED_PRESSURE]))
    ledger[item, PRICE] = price = min(max(price, -_STEPS_BELOW_ZERO * step), _HIGHEST_PRICE)
    ledger[item, PRICED_PRESSURE], ledger[item, PRICED_SHOWINGS] = pressure, shown
    return max(price, 0.0)


@leaf
def add_prices(catalogue: ItemFacts, items: np.ndarray, multipliers: np.ndarray) -> None:
    """Take the prices of `items` [n], which have stock left, off their `multipliers` [2, n].

    A row that some bound is pressing for pays less, and from a multiplier of 1 nothing. Else its
    price would rise with each showing that the bound wins, and the bound would stay behind.
    """
    for at, item in enumerate(items):
        if catalogue.limits[item] < np.inf:
            price = _current_price(catalogue, item)
            pressed = multipliers[SLOTS, at] + multipliers[EXPOSURE, at]
            multipliers[SLOTS, at] -= price * min(max(2 - 2 * pressed, 0.0), 1.0)


@leaf
def period_of(
    params: ControllerParams, moments: np.ndarray, list_index: int, lists: float
) -> float:
    """The period of the list that follows so many `lists`. `moments` is as in `StreamRows`."""
    return lists // params.period_lists if params.period_lists else float(moments[list_index, 0])


@leaf
def _lists_left_in_span(pace: np.ndarray, passed: float) -> float:
    """An estimate, once the part `passed` of the span is over.

    It is what usually comes in the rest, scaled by how this span compares so far. With no earlier
    span, traffic is taken to go on at its mean rate, or at its recent rate if that is higher.
    """
    begun, arrived, usual_so_far, usual_left = pace[BEGUN_AT], 0.0, 0.0, 0.0
    recent_lists, recent_time = 0.0, 0.0
    for part in range(BINS):
        over = min(max(passed * BINS - part, 0.0), 1.0)
        seen = max(over - min(max(begun * BINS - part, 0.0), 1.0), 0.0)
        arrived += pace[ARRIVED + part]
        usual_so_far += pace[EXPECTED + part] * seen
        usual_left += pace[EXPECTED + part] * (1 - over)
        if seen:
            recent_lists = _RECENCY * recent_lists + pace[ARRIVED + part]
            recent_time = _RECENCY * recent_time + seen / BINS
    if not recent_time:  # No time has passed, as in a log that has only dates.
        return usual_left - arrived
    if usual_so_far + usual_left <= 0:
        return float(max(arrived / (passed - begun), recent_lists / recent_time) * (1 - passed))
    prior = _PRIOR * (usual_so_far + usual_left)
    return usual_left * (arrived + prior) / (usual_so_far + prior)


@leaf
def add_pressure(pace: np.ndarray, params: ControllerParams, lists: float, passed: float) -> None:
    """Move the pace on to `lists` answered lists, by any replica. `passed` is of a span."""
    counted, pace[COUNTED] = pace[COUNTED], lists
    if params.period_lists:
        new = max(lists - max(counted, pace[PERIOD] * params.period_lists), 1.0)
        left = (pace[PERIOD] + 1) * params.period_lists - lists
    else:
        if counted < 0:  # Other replicas may have had even traffic so far.
            counted, pace[BEGUN_AT], pace[PRESSURE] = lists - 1, passed, -math.log1p(-passed)
        new = max(lists - counted, 1.0)
        pace[ARRIVED + min(int(passed * BINS), BINS - 1)] += new
        left = _lists_left_in_span(pace, passed)
    pace[PRESSURE] += new / max(left + (new - 1) / 2, 1.0)
