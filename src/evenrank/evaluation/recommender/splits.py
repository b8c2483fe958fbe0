"""Which interactions to hold out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.interactions import Interactions
from evenrank.data.splits import random_folds
from evenrank.errors import InputError, check_number

METHODS = ("random", "time", "user-time")


class Split(NamedTuple):
    """A mask of the held-out interactions for each fold, and the method in words.

    `rated_until` has, for each interaction, the time after which a new rating of it is unknown.
    """

    folds: list[np.ndarray]
    description: str
    rated_until: np.ndarray | None = None


def random_split(data: Interactions, folds: int, seed: int) -> Split:
    """Every interaction is held out once."""
    fold_of = random_folds(len(data), folds, seed)
    return Split([fold_of == fold for fold in range(folds)], f"{folds} random folds")


def time_split(data: Interactions, share: float, *, per_user: bool, repeats: bool = False) -> Split:
    """Hold out at most the latest `share`, of all interactions or of each user's.

    Those at the same moment stay on the same side, so the order of the rows plays no part. With
    `repeats`, a pair's later rows count toward the share too.
    """
    share = check_number("--test-share", share, 0.001, 0.999)
    assert data.times is not None
    users, times = data.user_codes, data.times
    if repeats and data.later:
        users = np.append(users, data.later.pairs // len(data.items))
        times = np.append(times, data.later.times)
    owners = users if per_user else np.zeros(len(users), np.int32)
    counts = np.bincount(owners)
    in_order = times[np.lexsort([times, owners])]
    last_trained = np.cumsum(counts) - 1 - np.floor(counts * share + 1e-9).astype(int)
    cuts = in_order[last_trained[owners]]
    is_after = times > cuts
    held_out, cuts = is_after[: len(data)], cuts[: len(data)]
    if not is_after.any():
        raise InputError(
            "the times do not tell any later interactions from earlier ones; use --split random"
        )
    whose = "each user's" if per_user else "all"
    description = f"the latest {100 * share:g}% of {whose} interactions"
    return Split([held_out], description, np.where(held_out, np.inf, cuts))


def given_split(data: Interactions) -> Split:
    """Hold out the rows that `read_interactions` took from its `test` table."""
    assert data.times is not None
    held_out = data.times > 0
    if not held_out.any() and not (data.later and data.later.times.any()):
        raise InputError("every liked pair in the test table is also in the training data")
    return Split([held_out], "the test table", np.where(held_out, np.inf, 0))


def wanted_in(data: Interactions, split: Split, params: Mapping[str, Any]) -> list[np.ndarray]:
    """The pairs that each fold's lists should find. With `repeats`, trained ones that recur too."""
    floor, limits = params["min_rating"], split.rated_until
    if params["repeats"] and limits is None:
        raise InputError(
            "a random split holds no repeat to find; that needs times, or a test table"
        )
    liked = (data if limits is None else data.rated_until(limits)).liked(floor)
    again = params["repeats"] and limits is not None and data.liked_again(limits, floor)
    return [held_out & liked | again for held_out in split.folds]
