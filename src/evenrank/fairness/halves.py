"""Splits lists at random into a half to fit and a half to test, for a certificate.

Lists that depend on one another go to the same half, so that the test is of unseen data. Each
such cluster is a *unit*. The units are divided evenly, so the halves may differ in lists.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.dependence import joined, list_copies, row_copies
from evenrank.data.snapshots import with_snapshots
from evenrank.errors import InputError, note, option


class Halves(NamedTuple):
    """The two halves of some lists.

    Attributes:
        fitting: The lists to fit a model to.
        testing: The held-out lists.
        units: The unit of each list of `testing`, or of each row if `by_row`, numbered from 0.
        by_row: Whether the data is a single list, whose rows were split.
        size: The number of lists, or of rows if `by_row`, in both halves together.
    """

    fitting: Candidates
    testing: Candidates
    units: np.ndarray
    by_row: bool
    size: int


def split_in_halves(lists: Candidates, content: Sequence[np.ndarray], seed: int) -> Halves:
    """Split at random. A user's lists stay together, as do a search's, and copies of a list.

    Args:
        lists: The data.
        content: The numeric columns, each [rows], that are compared to find copies.
        seed: The seed of the split.
    """
    by_row = lists.n_queries == 1
    units = row_copies(content) if by_row else list_copies(lists, content)
    if repeats := len(units) - int(units.max()) - 1:
        noun = "rows" if by_row else "queries"
        note(f"{repeats:,} {noun} are copies of others, and add nothing to the certificate")
    if not by_row:
        units = joined(units, lists.users, with_snapshots(lists, lists.items).searches)
    count = int(units.max()) + 1
    if count < 2:
        raise InputError(
            f"{option('confidence')} tests on other queries than it fits, and these are all one "
            "user's or one search's, or copies of one"
        )
    shuffled_units = np.random.default_rng(seed).permutation(count)[units]
    # The odd units are tested, so halving their numbers leaves no gaps.
    is_tested = shuffled_units % 2 == 1
    fitting, testing = (
        lists.take(np.flatnonzero(is_in)) if by_row else lists.take_lists(is_in)
        for is_in in (~is_tested, is_tested)
    )
    return Halves(fitting, testing, shuffled_units[is_tested] // 2, by_row, len(units))
