"""The control law: each bound's Lagrange multiplier, as a function of its slack.

A bound's *slack* is how far the totals are inside it, in rows, and is negative when it is violated.
Its *urgency* is about −slack / width, where the width follows the totals' standard deviation. The
multiplier is exp(urgency) up to 1, and grows linearly after that, up to a limit. Its unit is a
typical list's range of scores (see `scale`).

A ratio may be impossible to meet, and would then cost accuracy for nothing. Its *strain* adds up
the lists in which it stayed violated without progress. Past an allowance, its multiplier is mild.

Nothing here depends on the order of codes, or on a name that has no total yet.
"""

import math

import numpy as np

from evenrank.kernels.live.ordering import in_order
from evenrank.kernels.live.totals import (
    LISTS,
    UNSENT,
    ControllerParams,
    TotalsView,
    decayed_total,
    inner,
    leaf,
    lifetime_total,
)
from evenrank.runtime.jit import kernel

# The violated ratio bounds whose full multiplier applied to the current list. Each has the cells of
# its two tallies, of their two sizes and of its strain; then its ratio, its slack before the list,
# and the fraction of the multiplier that the list's rows could feel.
ViolatedBounds = list[tuple[int, int, int, int, int, float, float, float]]


@inner
def largest_first(totals: TotalsView, sizes: int, precedence: np.ndarray) -> np.ndarray:
    """The codes of the groups with a size above 0, the largest first.

    `sizes` is the cell of group 0's size. The higher `precedence` [groups] wins a tie.
    """
    values, count = np.empty(len(precedence)), 0
    for group in range(len(values)):
        values[group] = decayed_total(totals, sizes + group)
        count += values[group] > 0
    return in_order(values, precedence)[:count]


@leaf
def _warm_up_progress(totals: TotalsView, params: ControllerParams) -> float:
    """How far the stream is toward `settle` lists, from just above 0 to 1."""
    return min(1.0, (lifetime_total(totals, LISTS) + 1) / params.settle)


@leaf
def _multiplier_for(urgency: float, params: ControllerParams) -> float:
    return math.exp(urgency) if urgency < 0 else min(1 + urgency, params.max_multiplier)


@leaf
def share_multiplier(
    totals: TotalsView,
    params: ControllerParams,
    slack: float,
    due: float,
    room: float,
    opposed: float,
) -> float:
    """The multiplier of a floor or a ceiling on a group's share.

    `due` is the bound in slots or exposure, and `room` its distance from the opposite bound.
    `opposed` is how far the ratios' offsets work against it. In a conflict both would climb to the
    highest multiplier and both be missed, so a share that is near its bound cancels theirs.
    """
    progress = _warm_up_progress(totals, params)
    width = min(params.width * math.sqrt(due / progress), params.room * room / progress)
    urgency = -slack / max(width, params.least_width) - params.warm_up * (1 - progress)
    multiplier = _multiplier_for(urgency + params.group_margin * progress, params)
    if opposed > params.deadlock:
        multiplier += opposed * min(math.e * multiplier, 1.0) ** 2
    return multiplier


@leaf
def floor_multiplier(
    totals: TotalsView, params: ControllerParams, slack: float, due: float, missed: float
) -> float:
    """The multiplier of a provider's floor of `due` slots.

    A provider is in few lists and cannot catch up at will, so it keeps more reserve than a group.
    For a newcomer, which has `missed` a part of the stream, that reserve would be much of its due,
    so it is limited. It has no warm-up of its own, as it is judged from its first list.
    """
    progress = _warm_up_progress(totals, params)
    width = params.floor_width * math.sqrt(due / progress)
    if missed > 0:
        width = min(width, params.newcomer_room * due / (progress * missed))
    width = max(width, params.least_width)
    return _multiplier_for(
        params.floor_margin * progress - slack / width - params.warm_up * (1 - progress), params
    )


@leaf
def rare_category_bonus(totals: TotalsView, params: ControllerParams, shown: float) -> float:
    """A bonus for a category that was `shown` so seldom that few integer counts meet its bound."""
    room = shown * max(1 - params.equity, params.tightest)
    return params.lift * math.exp(-room - params.warm_up * (1 - _warm_up_progress(totals, params)))


@kernel()
def allowance(lists: float, params: ControllerParams) -> float:
    """The strain beyond which a ratio counts as out of reach, after so many `lists`."""
    return params.patience * params.settle + params.probing * lists


@inner
def room_for_bounds(groups: int) -> np.ndarray:
    """Scratch space for one call of `add_ratio_multipliers`, with a row for each of its bounds."""
    return np.empty((2 * groups, 8))


@inner
def keep_violated(found: np.ndarray, violated: ViolatedBounds) -> None:
    """Add the bounds that `add_ratio_multipliers` has `found` to those of the current list."""
    for row in found:
        cells = int(row[0]), int(row[1]), int(row[2]), int(row[3]), int(row[4])
        violated.append((*cells, row[5], row[6], row[7]))


@leaf
def add_ratio_multipliers(
    totals: TotalsView,
    params: ControllerParams,
    ratio: float,
    tallies: int,
    sizes: int,
    strains: int,
    order: np.ndarray,
    present: np.ndarray,
    is_offered: bool,
    ahead: float,
    multipliers: np.ndarray,
    found: np.ndarray,
) -> int:
    """Add each group's offset under the bounds rate_a ≥ `ratio` · rate_b to `multipliers`.

    A group's rate is its tally over its size. Each group is compared with the highest and the
    lowest rate among larger groups. Those two bounds imply all others, and the noise of a small
    group cannot hide a gap between large ones.

    Args:
        totals: The running totals.
        params: The controller's parameters.
        ratio: The least ratio of two groups' rates.
        tallies: The cell of group 0's tally. The other groups' follow it.
        sizes: Likewise for the groups' sizes.
        strains: Likewise for their strains.
        order: The groups, from `largest_first`.
        present: bool [groups]. The groups that this list can affect.
        is_offered: Whether the list has a row that adds to these tallies.
        ahead: Rows to count as chosen already, in the tallies of the present groups.
        multipliers: [groups]. The offsets, which are added to.
        found: From `room_for_bounds`. It receives the violated bounds, for `keep_violated`. To
            append to a list here would make each of hundreds of calls count its references.

    Returns:
        The number of bounds in `found`.
    """
    progress, allowed = (
        _warm_up_progress(totals, params),
        allowance(lifetime_total(totals, LISTS), params),
    )
    highest, lowest, most, least, count = -1, -1, -np.inf, np.inf, 0
    for group in order:
        for side in range(2 if highest >= 0 else 0):
            a, b = (lowest, group) if side else (group, highest)
            if not (present[a] or present[b]):
                continue
            size = decayed_total(totals, sizes + group)
            of_a, of_b = (
                size / decayed_total(totals, sizes + a),
                size / decayed_total(totals, sizes + b),
            )
            x_a = of_a * (decayed_total(totals, tallies + a) + ahead * present[a])
            x_b = of_b * (decayed_total(totals, tallies + b) + ahead * present[b])
            slack, variance = x_a - ratio * x_b, of_a * x_a + ratio * ratio * of_b * x_b
            room = (1 - ratio) * (x_a + x_b) / 2
            # Steering within less room than this would swing from one end to the other.
            least_room = min(
                params.tightest * (x_a + x_b) / 2, params.least_room * math.sqrt(variance)
            )
            grace = max(least_room - room, 0.0)
            width = min(
                params.width * math.sqrt(variance / progress),
                params.room * (room + grace) / progress,
            )
            urgency = -(slack + grace) / max(width, params.least_width) - params.warm_up * (
                1 - progress
            )
            multiplier = _multiplier_for(urgency + params.group_margin * progress, params)
            if lifetime_total(totals, strains + group) > allowed:
                multiplier = min(multiplier, params.mild_multiplier)
            elif urgency > 0 and not ahead:
                felt = max(of_a * present[a], of_b * present[b]) * is_offered
                cells = tallies + a, tallies + b, sizes + a, sizes + b, strains + group
                for at in range(len(cells)):
                    found[count, at] = cells[at]
                found[count, 5], found[count, 6], found[count, 7] = ratio, slack, felt
                count += 1
            multipliers[a] += multiplier * of_a
            multipliers[b] -= multiplier * ratio * of_b
        rate = decayed_total(totals, tallies + group) / decayed_total(totals, sizes + group)
        if rate > most:
            highest, most = group, rate
        if rate < least:
            lowest, least = group, rate
    return count


@inner
def add_strain(totals: TotalsView, params: ControllerParams, violated: ViolatedBounds) -> None:
    """Update the strain of each violated bound, once the list is in the totals.

    It rises by a toll, falls by the rows by which the list closed the gap, and stays at least 0.
    """
    for tally_a, tally_b, size_a, size_b, strain, ratio, before, felt in violated:
        n_a, n_b = decayed_total(totals, size_a), decayed_total(totals, size_b)
        gap = decayed_total(totals, tally_a) / n_a - ratio * decayed_total(totals, tally_b) / n_b
        charge = (abs(min(n_a, n_b) * gap) - abs(before)) / totals.replicas + params.toll * felt
        totals.cells[UNSENT, strain] += max(
            charge, -lifetime_total(totals, strain) / totals.replicas
        )
