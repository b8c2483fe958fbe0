"""Exchanges of two rows of a list: what they cost, and a search that makes the gainful ones.

Lists are laid out as in `rerank`, with each one's rows by falling score, and caps are as in
`choosing`. The tallies of cell c are `members[member_starts[c]:member_starts[c + 1]]`, in order.
"""

from typing import NamedTuple

import numpy as np

from evenrank.runtime.jit import kernel

_LEAST_GAIN = 1e-11
# In positions. It keeps a sweep over a very long list linear.
_LONGEST_RISE = 200
# The columns of `worth`, by tally. A unit is worth BELOW under its LOW, WITHIN up to its HIGH, and
# ABOVE after that. At a kink, any slope between its two sides is right, and PRICE picks one.
COUNT, WEIGHTED, LOW, HIGH, BELOW, WITHIN, ABOVE, PRICE = range(8)


class Counting(NamedTuple):
    """Which tallies a row adds to. A `weighted` tally gets the weight of its position, not 1."""

    cells: np.ndarray
    member_starts: np.ndarray
    members: np.ndarray
    weighted: np.ndarray


@kernel()
def find_extremes(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    counting: Counting,
    weights_until: np.ndarray,
    caps: np.ndarray,
    counts: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
) -> None:
    """The `least` and the `most` that each tally could be, were it the only one.

    A list gives it at most `caps[tally]` rows.
    """
    cells, member_starts, members, weighted = counting
    for owner in range(len(starts) - 1):
        n, size = starts[owner + 1] - starts[owner], slot_starts[owner + 1] - slot_starts[owner]
        for row in range(starts[owner], starts[owner + 1]):
            for at in range(member_starts[cells[row]], member_starts[cells[row] + 1]):
                counts[members[at]] += 1
        for row in range(starts[owner], starts[owner + 1]):
            for at in range(member_starts[cells[row]], member_starts[cells[row] + 1]):
                tally = members[at]
                if counts[tally]:
                    best = min(counts[tally], size, caps[tally])
                    others = min(n - counts[tally], size)
                    if weighted[tally]:
                        most[tally] += weights_until[best]
                        least[tally] += weights_until[size] - weights_until[others]
                    else:
                        most[tally] += best
                        least[tally] += size - others
                    counts[tally] = 0


@kernel()
def find_regrets(
    starts: np.ndarray,
    is_chosen: np.ndarray,
    values: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    regrets: np.ndarray,
) -> None:
    """What each row's list would lose by its cheapest exchange, in or out. Infinite if none."""
    worst_of, best_of = np.full(len(used), np.inf), np.full(len(used), -np.inf)
    for owner in range(len(starts) - 1):
        rows = range(starts[owner], starts[owner + 1])
        worst, best = np.inf, -np.inf
        for row in rows:
            if is_chosen[row]:
                worst = min(worst, values[row])
                if cap and providers[row] >= 0:
                    used[providers[row]] += 1
                    worst_of[providers[row]] = min(worst_of[providers[row]], values[row])
        for row in rows:
            if is_chosen[row]:
                continue
            if cap and used[providers[row]] == cap:
                regrets[row] = worst_of[providers[row]] - values[row]
                best_of[providers[row]] = max(best_of[providers[row]], values[row])
            else:
                regrets[row], best = worst - values[row], max(best, values[row])
        for row in rows:
            if is_chosen[row]:
                regrets[row] = values[row] - (max(best, best_of[providers[row]]) if cap else best)
        for row in range(starts[owner], starts[owner + 1] if cap else 0):
            used[providers[row]] = 0
            worst_of[providers[row]], best_of[providers[row]] = np.inf, -np.inf


@kernel(inline="always")
def _slope(worth: np.ndarray, tally: int) -> float:
    count, low, high = worth[tally, COUNT], worth[tally, LOW], worth[tally, HIGH]
    left = worth[tally, BELOW if count <= low else ABOVE if count > high else WITHIN]
    right = worth[tally, ABOVE if count >= high else BELOW if count < low else WITHIN]
    return min(max(worth[tally, PRICE], right), left)


@kernel(inline="always")
def _shift(
    member_starts: np.ndarray,
    members: np.ndarray,
    worth: np.ndarray,
    rising: int,
    falling: int,
    slots: float,
    weight: float,
    is_done: bool,
) -> float:
    """The worth of moving slots and weight from one cell's tallies to another's."""
    up, up_end = member_starts[rising], member_starts[rising + 1]
    down, down_end = member_starts[falling], member_starts[falling + 1]
    gain = 0.0
    while up < up_end or down < down_end:
        gains = members[up] if up < up_end else len(worth)
        loses = members[down] if down < down_end else len(worth)
        up, down = up + (gains <= loses), down + (loses <= gains)
        if gains != loses:
            tally = min(gains, loses)
            old, low, high = worth[tally, COUNT], worth[tally, LOW], worth[tally, HIGH]
            new = old + (weight if worth[tally, WEIGHTED] else slots) * (1 if gains < loses else -1)
            gain += worth[tally, BELOW] * (min(new, low) - min(old, low))
            gain += worth[tally, WITHIN] * (min(max(new, low), high) - min(max(old, low), high))
            gain += worth[tally, ABOVE] * (max(new - high, 0) - max(old - high, 0))
            if is_done:
                worth[tally, COUNT] = new
    return gain


@kernel()
def make_swaps(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    counting: Counting,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    worth: np.ndarray,
) -> int:
    """Offer each row once the best higher place of its list, and count the exchanges made.

    An exchange must add to the score plus the tallies' worth, or else restore the scores' order
    for free. Worth is concave, so its slopes bound a gain, and rule out nearly all exchanges.
    """
    cells, member_starts, members, weighted = counting
    made = longest = 0
    for owner in range(len(starts) - 1):
        longest = max(longest, starts[owner + 1] - starts[owner])
    values, bonuses, places = np.empty(longest), np.empty(longest), np.empty(longest, np.int64)
    for owner in range(len(starts) - 1):
        first, n = starts[owner], starts[owner + 1] - starts[owner]
        top, end = slot_starts[owner], slot_starts[owner + 1]
        if top == end:
            continue
        is_flat = weights[top] == weights[end - 1]
        for at in range(n):
            value, bonus, cell = scores[first + at], 0.0, cells[first + at]
            for member in range(member_starts[cell], member_starts[cell + 1]):
                if weighted[members[member]]:
                    value += _slope(worth, members[member])
                else:
                    bonus += _slope(worth, members[member])
            values[at], bonuses[at], places[at] = value, bonus, end
        lowest = np.inf
        for slot in range(top, end):
            at = chosen[slot] - first
            places[at], lowest = slot, min(lowest, weights[slot] * values[at] + bonuses[at])
            if cap:
                used[providers[first + at]] += 1
        for at in range(n):
            row, place = first + at, places[at]
            enters = 1.0 if place == end else 0.0
            reach = max(weights[top] * values[at], weights[end - 1] * values[at]) + bonuses[at]
            if (enters and reach < lowest - _LEAST_GAIN) or (is_flat and not enters):
                continue
            is_full = enters and cap and providers[row] >= 0 and used[providers[row]] == cap
            best, best_gain, held = -1, -1.0, 0.0 if enters else weights[place]
            for slot in range(top if is_flat else max(top, place - _LONGEST_RISE), place):
                rival, rise = chosen[slot], weights[slot] - held
                bound = rise * (values[at] - values[rival - first])
                bound += enters * (bonuses[at] - bonuses[rival - first])
                if bound < (-_LEAST_GAIN if row < rival else _LEAST_GAIN) or bound < best_gain:
                    continue
                if is_full and providers[rival] != providers[row]:
                    continue
                one, other = cells[row], cells[rival]
                gain = _shift(member_starts, members, worth, one, other, enters, rise, False)
                gain += rise * (scores[row] - scores[rival])
                if gain > best_gain and gain >= (0 if row < rival else _LEAST_GAIN):
                    best, best_gain = slot, gain
            if best < 0:
                continue
            rival, rise = chosen[best], weights[best] - held
            one, other, made = cells[row], cells[rival], made + 1
            _shift(member_starts, members, worth, one, other, enters, rise, True)
            chosen[best], places[at], places[rival - first] = row, best, place
            if not enters:
                chosen[place] = rival
            elif cap:
                used[providers[row]] += 1
                used[providers[rival]] -= 1
        for slot in range(top, end if cap else top):
            used[providers[chosen[slot]]] = 0
    return made
