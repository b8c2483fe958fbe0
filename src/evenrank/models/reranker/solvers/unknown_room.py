"""Keeps a recommender from meeting a ratio by handing slots to items of unknown group.

A ratio over a whole catalogue takes most of the popular items' slots away. Left alone, the popular
items with a blank group would inherit them, and the ratio of the true groups would stay far lower.

If the blanks are at random, their slots are shared among the true groups as the plain top k is. So
they give up as large a part of their slots as the leading group does. They cannot be lifted like a
group that trails, and the known groups make up for that by a tighter ratio.
"""

from typing import NamedTuple

import numpy as np


class Room(NamedTuple):
    """The `ratio` to hold among the known groups, and the `most` that the unknown may get."""

    ratio: float
    most: float


def tightest_ratio(ratio: float) -> float:
    """The most that is asked of the known groups: halfway to 1, which may fit no whole counts."""
    return (1 + ratio) / 2


def room_for_unknown(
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
    # With the leading rate as 1, the true ratio is (tighter + odds × plain) / (1 + odds).
    plain, odds = rates.min() / rates.max(), unknown_size / sizes.sum()
    needed = odds * (ratio - plain)
    added = min(needed, tightest_ratio(ratio) - ratio)  # Beyond it, the unknown give up more.
    tighter, leading_size = ratio + added, sizes[rates.argmax()]
    # What they have beyond their part of the catalogue is a few hits, perhaps all of one group.
    unknown_weight = added / needed * min(unknown_amount, odds * amounts.sum()) / rates.max()
    weights = leading_size + tighter * (sizes.sum() - leading_size) + unknown_weight
    most = (amounts.sum() + unknown_amount) * unknown_weight / weights
    return Room(tighter, float(np.floor(most)))
