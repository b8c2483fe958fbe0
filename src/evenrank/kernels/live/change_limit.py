"""The limit on one live list's changes, and how it rises. `kernels.changes` has the terms.

It goes by the list's multipliers, so it needs no total of its own. A multiplier of 1 outweighs the
scores of a typical list, and under a limit a bound has it while one width of its reserve is left.
Up to there, a bound gets its rows within the limit. As more of the reserve goes, it opens the
further places one by one, so that many lists give one more row before any gives them all. If it
waited until the bound was broken, a bound that needs those places would stay broken.
"""

import numpy as np

from evenrank.kernels.formulas import changes_at
from evenrank.kernels.live.ordering import in_order
from evenrank.kernels.live.totals import EXPOSURE, SLOTS, ControllerParams, inner, leaf

# Why a list went over the limit: a cap or the stock forced it to, or a bound was running short.
FORCED, RAISED = range(2)


@leaf
def change_limit(params: ControllerParams, k: int) -> int:
    """The changes that a list of `k` rows starts with. It is `k` if there is no limit."""
    return changes_at(k, params.max_changed, params.k)


@leaf
def stretch_offsets(multipliers: np.ndarray, pressures: np.ndarray, list_range: float) -> None:
    """Scale `multipliers` [2, n] up to a list whose range of scores is over a typical list's 1.

    `pressures` [n] has their sums. As one nears 1, it comes to outweigh this list's scores too.
    Else the lists with small scores would go over the limit while these had changed nothing.
    """
    for at in range(len(pressures) if list_range > 1 else 0):
        factor = 1 + (list_range - 1) * min(pressures[at] ** 2, 1.0)
        multipliers[SLOTS, at] *= factor
        multipliers[EXPOSURE, at] *= factor


@inner
def raised_limit(
    params: ControllerParams,
    k: int,
    pressures: np.ndarray,
    is_insider: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """The limit for a list that would have `chosen` these rows, with more changes, if it had none.

    The changes, from the most pressed for, are paired with the insiders that they displace, from
    the least. A pair beyond the limit counts if their `pressures` [n] are far enough apart.
    """
    is_chosen, gained, lost = np.zeros(len(pressures), np.bool_), np.empty(k), np.empty(k)
    n_gained, n_lost, missing = 0, 0, k
    for row in chosen:
        is_chosen[row] = True
    for row, pressure in enumerate(pressures):
        missing -= is_insider[row]
        if is_chosen[row] and not is_insider[row]:
            gained[n_gained], n_gained = pressure, n_gained + 1
        elif is_insider[row] and not is_chosen[row]:
            lost[n_lost], n_lost = -pressure, n_lost + 1
    gained, lost = gained[:n_gained], lost[:n_lost]
    by_gain, by_loss = in_order(gained, gained), in_order(lost, lost)
    raised = limit = change_limit(params, k)
    # An insider that is out of stock has no pressure, and its place needs no pair.
    for pair in range(max(limit, missing), n_gained):
        needed = params.rise_from + params.rise_over * (pair - limit) / (k - limit)
        if gained[by_gain[pair]] + lost[by_loss[pair - missing]] > needed:
            raised = pair + 1
    return raised
