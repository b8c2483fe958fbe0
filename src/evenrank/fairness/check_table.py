"""`CheckTable`: many checks of one metric, whose verdicts are known before any check is built.

A target can have tens of thousands of checks, and most callers only ask how many of them pass.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, VERDICTS, Check
from evenrank.reasons import Reason

FAILS, IS_OPEN, PASSES = map(VERDICTS.index, (FAIL, INCONCLUSIVE, PASS))


@dataclass(frozen=True)
class CheckTable:
    """Checks with a bound, in a fixed order.

    Attributes:
        metric: Their metric.
        verdicts: int8[checks], each one's place in `VERDICTS`.
        check: Builds the check at a place.
    """

    metric: str
    verdicts: np.ndarray
    check: Callable[[int], Check]

    @classmethod
    def of(cls, metric: str, checks: Sequence[Check]) -> "CheckTable":
        """From checks that are built already."""
        verdicts = [VERDICTS.index(check.verdict) for check in checks]
        return cls(metric, np.array(verdicts, np.int8), checks.__getitem__)

    def __len__(self) -> int:
        return len(self.verdicts)

    def __iter__(self) -> Iterator[Check]:
        return map(self.check, range(len(self)))

    @property
    def all_pass(self) -> bool:
        """Whether every check passes."""
        return not np.count_nonzero(self.verdicts != PASSES)

    def misses(self) -> Iterator[Check]:
        """The checks that do not pass."""
        return map(self.check, np.flatnonzero(self.verdicts != PASSES).tolist())

    def with_doubt(self, doubt: Reason | None) -> "CheckTable":
        """With this doubt, if any, on each check that has none."""
        if doubt is None:
            return self

        def check(at: int) -> Check:
            built = self.check(at)
            return built if built.doubt else replace(built, doubt=doubt)

        return CheckTable(self.metric, np.minimum(self.verdicts, IS_OPEN), check)

    def withhold_passes(
        self, doubt_of: Callable[[Check], Reason | None], among: np.ndarray | bool = True
    ) -> "CheckTable":
        """With any doubt that `doubt_of` gives for a check that passes, and is marked in `among`.

        Each of those is built, so `among` should mark only the ones that could be in doubt.
        """
        withheld = {}
        for at in np.flatnonzero((self.verdicts == PASSES) & among).tolist():
            if doubt := doubt_of(check := self.check(at)):
                withheld[at] = replace(check, doubt=doubt)
        if not withheld:
            return self
        verdicts = self.verdicts.copy()
        verdicts[list(withheld)] = IS_OPEN
        return CheckTable(self.metric, verdicts, lambda at: withheld.get(at) or self.check(at))
