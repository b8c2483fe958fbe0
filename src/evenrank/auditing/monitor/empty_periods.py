"""Periods in which the log has no rows. They are a blind spot, as a system may run unlogged."""

from collections.abc import Iterator

import numpy as np

from evenrank.data.parsing.periods import Periods, period_text
from evenrank.errors import in_a_row, plural

# An empty stretch is no accident once the rest of the log would have given it this many lists.
_MISSED_LISTS = 10
_MOST_STRETCHES = 3


def empty_period_sentences(periods: Periods, n_lists: int) -> Iterator[str]:
    """A sentence on the empty stretches between the `periods` of a log of `n_lists` lists."""
    missing = periods.missing
    other_periods = len(periods.values) + missing.sum() - missing
    if not len(gaps := np.flatnonzero(missing * n_lists >= _MISSED_LISTS * other_periods)):
        return
    stretches = [
        f"between {period_text(periods.values[gap])} and {period_text(periods.values[gap + 1])}"
        for gap in gaps[:_MOST_STRETCHES].tolist()
    ]
    if more := len(gaps[_MOST_STRETCHES:]):
        stretches.append(f"in {plural(more, 'more stretch', 'more stretches')}")
    yield (
        f"The log has no rows for {plural(int(missing[gaps].sum()), 'period')}, "
        f"{in_a_row(stretches, 'and')}, so a slip there goes unseen."
    )
