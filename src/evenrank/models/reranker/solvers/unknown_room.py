"""Keeps a fit from meeting a target by handing slots to rows of unknown group.

A share's ceiling, or a recommender's ratio over its whole catalogue, takes many slots from the
leading group. Left alone, that group's rows with a blank would inherit them.

If the blanks are at random, their slots are shared among the true groups as the plain top k is. So
they give up as large a part of their slots as the leading group does, and the known groups get
tighter bounds that allow for the rest.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.formulas import ratio_among_known


class Room(NamedTuple):
    """The `ratio` to hold among the known groups, and the `most` that the unknown may get."""

    ratio: float
    most: float


def room_under_ceilings(
    ceilings: np.ndarray, amounts: np.ndarray, unknown_amount: float, total: float
) -> tuple[np.ndarray, float]:
    """The most that each group, and that the unknown, may get for the true groups to keep ceilings.

    Args:
        ceilings: [group], the most slots or exposure that the target allows; infinite for no limit.
        amounts: [group], what each gets in the plain top k.
        unknown_amount, total: What the unknown get there, and what all rows do.
    """
    known_shares = amounts / max(total - unknown_amount, 1e-9)
    is_over = known_shares * total > ceilings
    if not is_over.any():
        return ceilings, np.inf
    kept = (ceilings[is_over] / (known_shares[is_over] * total)).min()
    most = float(np.floor(kept * unknown_amount))
    return np.maximum(ceilings - np.ceil(known_shares * most), 0), most


def tightest_ratio(ratio: float) -> float:
    """The most that is asked of the known groups: halfway to 1, which may fit no whole counts."""
    return (1 + ratio) / 2


def room_under_ratio(
    ratio: float, amounts: np.ndarray, sizes: np.ndarray, unknown_amount: float, unknown_size: float
) -> Room:
    """The bounds under which the true groups should keep `ratio`, if the blanks are at random.

    Args:
        ratio: The target's.
        amounts: [group], the slots or the exposure of each compared group in the plain top k.
        sizes: [group], the denominators of their rates, all positive.
        unknown_amount, unknown_size: The same two for the items of unknown group.
    """
    rates = amounts / sizes
    if not unknown_size or len(rates) < 2 or rates.min() >= ratio * rates.max():
        return Room(ratio, np.inf)
    plain, odds = rates.min() / rates.max(), unknown_size / sizes.sum()
    needed = ratio_among_known(ratio, plain, odds) - ratio
    added = min(needed, tightest_ratio(ratio) - ratio)  # Beyond it, the unknown give up more.
    tighter, leading_size = ratio + added, sizes[rates.argmax()]
    # What they have beyond their part of the catalogue is a few hits, perhaps all of one group.
    unknown_weight = added / needed * min(unknown_amount, odds * amounts.sum()) / rates.max()
    weights = leading_size + tighter * (sizes.sum() - leading_size) + unknown_weight
    most = (amounts.sum() + unknown_amount) * unknown_weight / weights
    return Room(tighter, float(np.floor(most)))
