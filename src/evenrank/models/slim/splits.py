"""Train/test splits of interactions, for tuning and evaluation: random, by time, or as given.

A (user, item) pair that occurs several times is wholly on one side, that of its first occurrence.
"""

from typing import NamedTuple

import numpy as np

from evenrank.data.interactions import Interactions
from evenrank.data.splits import random_folds
from evenrank.errors import InputError, check_number, option

METHODS = ("random", "time", "user-time")
_TEST_SHARE = 0.2


class Split(NamedTuple):
    """Which pairs are held out.

    Attributes:
        folds: For each fold, a mask of the held-out pairs; bool[pairs].
        description: The method in words, for reports.
        rated_until: For each pair, the time after which further ratings of it are hidden from
            training; float[pairs]. None for a random split.
    """

    folds: list[np.ndarray]
    description: str
    rated_until: np.ndarray | None = None

    def visible(self, data: Interactions) -> Interactions:
        """The pairs with only the ratings and dates that are known by the time of the split."""
        return data if self.rated_until is None else data.rated_until(self.rated_until)

    def relevant(
        self, data: Interactions, min_rating: float | None, repeats: bool
    ) -> list[np.ndarray]:
        """For each fold, a mask of the pairs that its lists should find: the held-out likings.

        With `repeats`, so are the training pairs that are liked again after the split.
        """
        if repeats and self.rated_until is None:
            raise InputError(
                "a random split holds no repeat to find; that needs times, or a test table"
            )
        liked = self.visible(data).liked(min_rating)
        masks = [held_out & liked for held_out in self.folds]
        if repeats and self.rated_until is not None:
            again = data.liked_again(self.rated_until, min_rating)
            masks = [mask | again for mask in masks]
        return masks


def random_split(data: Interactions, folds: int, seed: int) -> Split:
    """Cross-validation, in which every pair is held out once."""
    fold_of = random_folds(len(data), folds, seed)
    return Split([fold_of == fold for fold in range(folds)], f"{folds} random folds")


def time_split(
    data: Interactions, share: float | None, *, per_user: bool, repeats: bool = False
) -> Split:
    """Hold out at most the latest `share`, of all interactions or of each user's.

    Those at the same moment stay on the same side, so the order of the rows plays no part. With
    `repeats`, a pair's later occurrences count toward the share too. With no `share` it is a fifth,
    or the whole of the last moment if that alone has more, as in a log of three days.
    """
    is_default = share is None
    share = _TEST_SHARE if share is None else check_number("test_share", share, 0.001, 0.999)
    assert data.times is not None
    users, times = data.user_codes, data.times
    if repeats and data.later:
        users = np.append(users, data.later.pairs // len(data.items))
        times = np.append(times, data.later.times)
    # Each timeline is cut by itself: one for each user, or one for all.
    timelines = users if per_user else np.zeros(len(users), np.int32)
    counts = np.bincount(timelines)
    in_order = times[np.lexsort([times, timelines])]
    last_trained = np.cumsum(counts) - 1 - np.floor(counts * share + 1e-9).astype(int)
    cuts = in_order[last_trained[timelines]]
    is_after = times > cuts
    if is_default and not per_user and not is_after.any() and np.ptp(times):
        cuts = np.full(len(times), times[times < times.max()].max())
        is_after = times > cuts
        share = float(f"{is_after.mean():.2g}")
    if not is_after.any():
        raise InputError(
            "the times do not tell any later interactions from earlier ones; "
            f"use {option('split', 'random')}"
        )
    held_out, cuts = is_after[: len(data)], cuts[: len(data)]
    whose = "each user's" if per_user else "all"
    description = f"the latest {100 * share:g}% of {whose} interactions"
    return Split([held_out], description, np.where(held_out, np.inf, cuts))


def has_timeline(data: Interactions, repeats: bool) -> bool:
    """Whether the log has times that differ, so that it is split by time unless the user objects.

    A random split trains on what came after the held-out rows, which flatters a model.
    """
    if data.times is None:
        return False
    return bool(np.ptp(data.times) or (repeats and data.later and len(data.later.times)))


def given_split(data: Interactions) -> Split:
    """Hold out the rows of a test table, which `read_interactions` gave a time above 0."""
    assert data.times is not None
    held_out = data.times > 0
    if not held_out.any() and not (data.later and data.later.times.any()):
        raise InputError("every liked pair in the test table is also in the training data")
    return Split([held_out], "the test table", np.where(held_out, np.inf, 0))
