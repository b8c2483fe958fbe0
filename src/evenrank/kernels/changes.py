"""Holding a list's best rows to a limit on its changes.

A list's *insiders* are its plain top k, and its *changes* are the chosen rows that are not. From
the best choice with c changes, the best exchange of an outsider for an insider leads to the best
with c - 1, since the choices are the bases of a matroid, also under a cap.

Values, bonuses, weights and caps are as in `kernels.choosing`.
"""

import numpy as np

from evenrank.kernels.choosing import take_best
from evenrank.runtime.jit import kernel


@kernel(inline="always")
def count_changes(is_insider: np.ndarray, chosen: np.ndarray) -> int:
    """How many of the `chosen` rows are outsiders."""
    count = 0
    for row in chosen:
        count += not is_insider[row]
    return count


@kernel()
def _merged(
    chosen: np.ndarray, left_out: np.ndarray, values: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Two runs of rows, each by descending value and draw, as one."""
    rows, first, second = np.empty(len(chosen) + len(left_out), np.int64), 0, 0
    for at in range(len(rows)):
        takes_first = second == len(left_out)
        if first < len(chosen) and not takes_first:
            one, other = chosen[first], left_out[second]
            is_tied = values[one] == values[other]
            takes_first = draws[one] >= draws[other] if is_tied else values[one] > values[other]
        rows[at] = chosen[first] if takes_first else left_out[second]
        first, second = first + takes_first, second + (not takes_first)
    return rows


@kernel()
def _exchange_gains(
    rows: np.ndarray,
    is_chosen: np.ndarray,
    values: np.ndarray,
    bonuses: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Fill `gains` [2, rows], so that exchanging the rows s < t gains `gains[0, s] + gains[1, t]`.

    `rows` are by descending value. The chosen ones between s and t move by one position, which
    running sums account for.
    """
    place, last, if_lowered, if_raised = 0, len(weights) - 1, 0.0, 0.0
    for at, row in enumerate(rows):
        value = values[row]
        if not len(bonuses):
            gains[0, at] = gains[1, at] = -value if is_chosen[row] else value
            continue
        above, here = weights[max(place - 1, 0)], weights[min(place, last)]
        if is_chosen[row]:
            if_raised += (above - here) * value
            gains[0, at] = -here * value - bonuses[row] - if_raised
            gains[1, at] = -here * value - bonuses[row] + if_lowered
            place += 1
            if_lowered += (weights[min(place, last)] - here) * value
        else:
            gains[0, at] = here * value + bonuses[row] - if_lowered
            gains[1, at] = above * value + bonuses[row] + if_raised


@kernel()
def _best_exchange(
    rows: np.ndarray,
    is_chosen: np.ndarray,
    is_insider: np.ndarray,
    gains: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
) -> tuple[int, int]:
    """The insider to bring in and the outsider to take out, as places in `rows`; -1 for none."""
    best, pair, entering, leaving = -np.inf, (-1, -1), -1, -1
    for at, row in enumerate(rows):
        if is_chosen[row] == is_insider[row]:
            continue
        if is_chosen[row]:
            if entering >= 0 and gains[0, entering] + gains[1, at] >= best:
                best, pair = gains[0, entering] + gains[1, at], (entering, at)
            if leaving < 0 or gains[0, at] >= gains[0, leaving]:
                leaving = at
        elif cap and providers[row] >= 0 and used[providers[row]] == cap:
            for other, rival in enumerate(rows):
                if providers[rival] != providers[row] or is_insider[rival] or not is_chosen[rival]:
                    continue
                gain = gains[0, min(at, other)] + gains[1, max(at, other)]
                if gain > best:
                    best, pair = gain, (at, other)
        else:
            if leaving >= 0 and gains[0, leaving] + gains[1, at] > best:
                best, pair = gains[0, leaving] + gains[1, at], (at, leaving)
            if entering < 0 or gains[0, at] > gains[0, entering]:
                entering = at
    return pair


@kernel()
def limit_list(
    values: np.ndarray,
    bonuses: np.ndarray,
    draws: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    weights: np.ndarray,
    is_insider: np.ndarray,
    most: int,
    chosen: np.ndarray,
) -> None:
    """Turn the rows that `choose_list` has `chosen` into the best with at `most` so many changes.

    Where the cap forces more, they are as few as it allows. `chosen` must be full, and stays in
    the order of the values.
    """
    excess = count_changes(is_insider, chosen) - most
    if excess <= 0:
        return
    is_chosen, heap, count = np.zeros(len(values), np.bool_), np.empty(len(values), np.int64), 0
    for row in chosen:
        is_chosen[row] = True
    for row in range(len(values)):
        if is_insider[row] and not is_chosen[row]:
            heap[count] = row
            count += 1
    is_plain = not (cap or len(bonuses))
    left_out = np.empty(min(excess, count) if is_plain else count, np.int64)
    take_best(heap[:count], values, draws, providers, 0 * cap, used, left_out)
    rows = _merged(chosen, left_out, values, draws)
    if is_plain:  # The best insiders replace the worst outsiders.
        excess = len(left_out)
        for row in rows[::-1]:
            is_chosen[row] = is_insider[row] or not excess
            excess -= not is_chosen[row]
    else:
        gains = np.empty((2, len(rows)))
        for at in range(len(chosen) if cap else 0):
            used[providers[chosen[at]]] += 1
        for _ in range(excess):
            _exchange_gains(rows, is_chosen, values, bonuses, weights, gains)
            entering, leaving = _best_exchange(
                rows, is_chosen, is_insider, gains, providers, cap, used
            )
            if entering < 0:
                break
            is_chosen[rows[entering]], is_chosen[rows[leaving]] = True, False
            if cap:
                used[providers[rows[entering]]] += 1
                used[providers[rows[leaving]]] -= 1
    count = 0
    for row in rows:
        if cap:
            used[providers[row]] = 0
        if is_chosen[row]:
            chosen[count] = row
            count += 1


@kernel()
def limit_lists(
    starts: np.ndarray,
    slot_starts: np.ndarray,
    scores: np.ndarray,
    draws: np.ndarray,
    cells: np.ndarray,
    cell_offsets: np.ndarray,
    cell_bonuses: np.ndarray,
    providers: np.ndarray,
    cap: int,
    used: np.ndarray,
    weights: np.ndarray,
    is_insider: np.ndarray,
    most: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Run `limit_list` on what `choose_lists` has `chosen`. `most` has each list's limit."""
    for list_index in range(len(starts) - 1):
        rows = chosen[slot_starts[list_index] : slot_starts[list_index + 1]]
        if count_changes(is_insider, rows) <= most[list_index]:
            continue
        first, stop = starts[list_index], starts[list_index + 1]
        values = np.empty(stop - first)
        bonuses = np.empty(stop - first if len(cell_bonuses) else 0)
        for at in range(len(values)):
            values[at] = scores[first + at] + cell_offsets[cells[first + at]]
        for at in range(len(bonuses)):
            bonuses[at] = cell_bonuses[cells[first + at]]
        for at in range(len(rows)):
            rows[at] -= first
        limit_list(
            values,
            bonuses,
            draws[first:stop],
            providers[first:stop],
            cap,
            used,
            weights,
            is_insider[first:stop],
            most[list_index],
            rows,
        )
        for at in range(len(rows)):
            rows[at] += first
