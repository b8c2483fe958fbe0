"""Local search for the batch re-ranker: swaps of two rows within a list, and what they cost.

Lists are laid out as in `kernels.rerank`, with each one's rows by descending score. `providers`,
`cap` and `used` are as in `kernels.choosing`. A *tally* is a total over the chosen rows that a
constraint bounds, such as one group's slots or one provider's exposure.

`is_insider` [rows] is as in `kernels.changes`, and `limits` [lists] has the most changes of each
list. Both are empty if there is no limit.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.changes import count_changes
from evenrank.runtime.jit import kernel

_LEAST_GAIN = 1e-11
# The most positions that a row rises in one swap. It keeps a sweep over a very long list linear.
_LONGEST_RISE = 200
# The columns of `utility` [tallies, 8], a concave, piecewise linear function of each tally's COUNT.
# Its slope is BELOW under the bound LOW, WITHIN up to HIGH, and ABOVE after that. At a kink, any
# slope between the two sides is a supergradient, and the one nearest to MULTIPLIER is used.
# WEIGHTED is nonzero if the tally counts position weights.
COUNT, WEIGHTED, LOW, HIGH, BELOW, WITHIN, ABOVE, MULTIPLIER = range(8)


class Counting(NamedTuple):
    """Which tallies each row adds to when it is chosen.

    Attributes:
        cells: [rows]. Each row's cell.
        member_starts: [cells + 1]. Cell c adds to `members[member_starts[c]:member_starts[c + 1]]`.
        members: The tallies of all cells, ascending within each cell.
        weighted: [tallies]. Whether a row adds the weight of its position, or else 1.
    """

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
    is_insider: np.ndarray,
    limits: np.ndarray,
    counts: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
) -> None:
    """Add to `least` and `most` [tallies] the range that each tally could reach on its own.

    `weights_until[p]` is the total weight of the first p positions. One list gives a tally at most
    `caps[tally]` rows. `counts` [tallies] is scratch space that must be all 0.
    """
    cells, member_starts, members, weighted = counting
    insiders = np.zeros_like(counts)
    for list_index in range(len(starts) - 1):
        n, size = (
            starts[list_index + 1] - starts[list_index],
            slot_starts[list_index + 1] - slot_starts[list_index],
        )
        limit, n_insiders = limits[list_index] if len(limits) else size, 0
        for row in range(starts[list_index], starts[list_index + 1]):
            for at in range(member_starts[cells[row]], member_starts[cells[row] + 1]):
                counts[members[at]] += 1
            if len(limits) and is_insider[row]:
                n_insiders += 1
                for at in range(member_starts[cells[row]], member_starts[cells[row] + 1]):
                    insiders[members[at]] += 1
        for row in range(starts[list_index], starts[list_index + 1]):
            for at in range(member_starts[cells[row]], member_starts[cells[row] + 1]):
                tally = members[at]
                if counts[tally]:
                    best = min(counts[tally], size, caps[tally], insiders[tally] + limit)
                    others = min(n - counts[tally], size, n_insiders - insiders[tally] + limit)
                    if weighted[tally]:
                        most[tally] += weights_until[best]
                        least[tally] += weights_until[size] - weights_until[others]
                    else:
                        most[tally] += best
                        least[tally] += size - others
                    counts[tally] = insiders[tally] = 0


@kernel()
def find_regrets(
    starts: np.ndarray,
    is_chosen: np.ndarray,
    values: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    is_insider: np.ndarray,
    limits: np.ndarray,
    regrets: np.ndarray,
) -> None:
    """Fill `regrets` [rows] with the least loss of `values` at which each row could change sides.

    That is the cheapest swap within the cap that takes a chosen row out of its list, or brings
    another in. It is infinite if there is none. A list at its limit swaps no insider for an
    outsider, unless both are of a provider at the cap.
    """
    worst_of, best_of = np.full(len(used), np.inf), np.full(len(used), -np.inf)
    for list_index in range(len(starts) - 1):
        rows = range(starts[list_index], starts[list_index + 1])
        worst, best, worst_outsider, best_insider, changes = np.inf, -np.inf, np.inf, -np.inf, 0
        for row in rows:
            if is_chosen[row]:
                worst = min(worst, values[row])
                if len(limits) and not is_insider[row]:
                    worst_outsider, changes = min(worst_outsider, values[row]), changes + 1
                if cap and providers[row] >= 0:
                    used[providers[row]] += 1
                    worst_of[providers[row]] = min(worst_of[providers[row]], values[row])
        is_spent = len(limits) > 0 and changes >= limits[list_index]
        for row in rows:
            if is_chosen[row]:
                continue
            if cap and used[providers[row]] == cap:
                regrets[row] = worst_of[providers[row]] - values[row]
                best_of[providers[row]] = max(best_of[providers[row]], values[row])
            else:
                regrets[row], best = worst - values[row], max(best, values[row])
                if is_spent and is_insider[row]:
                    best_insider = max(best_insider, values[row])
                elif is_spent:
                    regrets[row] = worst_outsider - values[row]
        for row in rows:
            if is_chosen[row]:
                rival = best_insider if is_spent and is_insider[row] else best
                regrets[row] = values[row] - (max(rival, best_of[providers[row]]) if cap else rival)
        for row in range(starts[list_index], starts[list_index + 1] if cap else 0):
            used[providers[row]] = 0
            worst_of[providers[row]], best_of[providers[row]] = np.inf, -np.inf


@kernel(inline="always")
def _slope(utility: np.ndarray, tally: int) -> float:
    """The slope of a tally's utility at its present count."""
    count, low, high = utility[tally, COUNT], utility[tally, LOW], utility[tally, HIGH]
    left = utility[tally, BELOW if count <= low else ABOVE if count > high else WITHIN]
    right = utility[tally, ABOVE if count >= high else BELOW if count < low else WITHIN]
    return min(max(utility[tally, MULTIPLIER], right), left)


@kernel(inline="always")
def _shift(
    member_starts: np.ndarray,
    members: np.ndarray,
    utility: np.ndarray,
    rising: int,
    falling: int,
    slots: float,
    weight: float,
    is_done: bool,
) -> float:
    """The gain in utility if `slots` and `weight` move from cell `falling` to cell `rising`.

    It merges the two cells' sorted tallies, and skips those in both. With `is_done`, it also
    updates the counts in `utility`.
    """
    up, up_end = member_starts[rising], member_starts[rising + 1]
    down, down_end = member_starts[falling], member_starts[falling + 1]
    gain = 0.0
    while up < up_end or down < down_end:
        gains = members[up] if up < up_end else len(utility)
        loses = members[down] if down < down_end else len(utility)
        up, down = up + (gains <= loses), down + (loses <= gains)
        if gains != loses:
            tally = min(gains, loses)
            old, low, high = utility[tally, COUNT], utility[tally, LOW], utility[tally, HIGH]
            new = old + (weight if utility[tally, WEIGHTED] else slots) * (
                1 if gains < loses else -1
            )
            gain += utility[tally, BELOW] * (min(new, low) - min(old, low))
            gain += utility[tally, WITHIN] * (min(max(new, low), high) - min(max(old, low), high))
            gain += utility[tally, ABOVE] * (max(new - high, 0) - max(old - high, 0))
            if is_done:
                utility[tally, COUNT] = new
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
    is_insider: np.ndarray,
    limits: np.ndarray,
    utility: np.ndarray,
) -> int:
    """One sweep of local search: try each row in the best higher slot. Returns the swaps made.

    It updates `chosen` and the counts in `utility`. `weights` [slots] has each slot's weight. A
    swap must raise the weighted score plus the tallies' utility, or else restore the order of the
    scores at no cost. Utility is concave, so its slopes bound a swap's gain from above, which rules
    out nearly all swaps without evaluating them.
    """
    cells, member_starts, members, weighted = counting
    made = longest = 0
    for list_index in range(len(starts) - 1):
        longest = max(longest, starts[list_index + 1] - starts[list_index])
    values, bonuses, places = np.empty(longest), np.empty(longest), np.empty(longest, np.int64)
    for list_index in range(len(starts) - 1):
        first, n = starts[list_index], starts[list_index + 1] - starts[list_index]
        top, end = slot_starts[list_index], slot_starts[list_index + 1]
        if top == end:
            continue
        is_flat = weights[top] == weights[end - 1]
        for at in range(n):
            value, bonus, cell = scores[first + at], 0.0, cells[first + at]
            for member in range(member_starts[cell], member_starts[cell + 1]):
                if weighted[members[member]]:
                    value += _slope(utility, members[member])
                else:
                    bonus += _slope(utility, members[member])
            values[at], bonuses[at], places[at] = value, bonus, end
        lowest, spare = np.inf, 1
        if len(limits):
            spare = limits[list_index] - count_changes(is_insider, chosen[top:end])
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
            needs_outsider = enters and spare <= 0 and not is_insider[row]
            best, best_gain, held = -1, -1.0, 0.0 if enters else weights[place]
            for slot in range(top if is_flat else max(top, place - _LONGEST_RISE), place):
                rival, rise = chosen[slot], weights[slot] - held
                bound = rise * (values[at] - values[rival - first])
                bound += enters * (bonuses[at] - bonuses[rival - first])
                if bound < (-_LEAST_GAIN if row < rival else _LEAST_GAIN) or bound < best_gain:
                    continue
                if is_full and providers[rival] != providers[row]:
                    continue
                if needs_outsider and is_insider[rival]:
                    continue
                one, other = cells[row], cells[rival]
                gain = _shift(member_starts, members, utility, one, other, enters, rise, False)
                gain += rise * (scores[row] - scores[rival])
                if gain > best_gain and gain >= (0 if row < rival else _LEAST_GAIN):
                    best, best_gain = slot, gain
            if best < 0:
                continue
            rival, rise = chosen[best], weights[best] - held
            one, other, made = cells[row], cells[rival], made + 1
            _shift(member_starts, members, utility, one, other, enters, rise, True)
            chosen[best], places[at], places[rival - first] = row, best, place
            if not enters:
                chosen[place] = rival
                continue
            if len(limits):
                spare += int(is_insider[row]) - int(is_insider[rival])
            if cap:
                used[providers[row]] += 1
                used[providers[rival]] -= 1
        for slot in range(top, end if cap else top):
            used[providers[chosen[slot]]] = 0
    return made
