"""The range in which a metric has to lie."""

import math
from typing import NamedTuple

from evenrank.metrics.record import METRICS

# The metric of a group's share, by what it is a share of.
SHARE_METRICS = {"slots": "slot_share", "exposure": "exposure_share"}


class Bound(NamedTuple):
    """`metric` has to lie from `low` to `high`, both included."""

    metric: str
    low: float
    high: float

    @property
    def is_share(self) -> bool:
        """Whether it bounds one group's share, which has no best value and two binding ends."""
        return self.metric in SHARE_METRICS.values()

    @property
    def ceiling(self) -> float:
        """The highest value that passes. A ratio to a named reference group may exceed 1."""
        if METRICS[self.metric].best == "high" and not self.is_share:
            return math.inf
        return self.high

    @property
    def required(self) -> float:
        """The end that results report as the requirement."""
        is_upper_limit = METRICS[self.metric].best == "low" or (self.is_share and not self.low)
        return self.high if is_upper_limit else self.low

    def room(self, share: float) -> float:
        """A share's distance to the nearest end, negative if outside. 0 and 1 never bind."""
        above_low = share - self.low if self.low else math.inf
        below_high = self.high - share if self.high < 1 else math.inf
        return min(above_low, below_high)

    def __str__(self) -> str:
        if self.is_share and self.high < 1:
            return f"{self.low:g} to {self.high:g}" if self.low else f"at most {self.high:g}"
        return {
            "high": f"at least {self.low:g}",
            "low": f"at most {self.high:g}",
            "one": f"{self.low:.3g} to {self.high:.3g}",
        }[METRICS[self.metric].best]
