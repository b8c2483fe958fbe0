"""When capacities renew: every so many lists, or in each span of a clock or of a log's times."""

import time
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evenrank.data.parsing.spans import Span
from evenrank.data.parsing.times import Times
from evenrank.data.parsing.zones import Zone
from evenrank.errors import InputError, check_count, option

_MOST_LISTS = 10**12


class Renewal(NamedTuple):
    """The length of a period. Build one with `of`.

    Attributes:
        every: As it was stated, with a number of lists as an int.
        span: The span of time, or None for a number of lists.
        timezone: The zone by whose clock spans are cut. By default that of a log's times, or UTC.
    """

    every: int | str
    span: Span | None = None
    timezone: str | None = None

    @classmethod
    def of(cls, every: int | str, timezone: str | None) -> "Renewal":
        """From a number of lists, which a command gives as text, or a span such as "1d"."""
        if not isinstance(every, str | bool):
            return cls(check_count("capacity_every", every, 1, _MOST_LISTS))
        if str(every).strip().isdecimal() and len(str(every)) < 20:
            return cls.of(int(every), timezone)
        try:
            return cls(every, Span.of(every), timezone)
        except InputError:
            raise InputError(
                f"{option('capacity_every')} takes a number of lists such as 3000, or a span such "
                f"as 30m, 6h, 1d, 1w or 1mo, not {every!r}"
            ) from None

    @property
    def lists(self) -> int:
        """The lists in a period, or 0 for a span."""
        return 0 if self.span else int(self.every)

    @property
    def meaning(self) -> object:
        """Its part of a fingerprint, which is the same for "1d" and "1 day"."""
        return [*self.span, self.timezone] if self.span else self.every

    @property
    def zone(self) -> Zone | None:
        return Zone.named(self.timezone) if self.timezone else None

    def __str__(self) -> str:
        return f"every {self.every}" if self.span else f"every {self.every:,} lists"

    def moments(self, unix: np.ndarray, zone: Zone | None) -> np.ndarray:
        """float64[times, 2]: the number of each time's span, and the part of it that has passed."""
        assert self.span is not None
        cut = self.span.cut(Times.in_zone(unix, "UTC"), zone)
        lengths = np.full(len(unix), self.span.seconds)
        if self.span.months:
            ends = cut.starts.astype("datetime64[s]").astype("datetime64[M]") + self.span.months
            lengths = ends.astype("datetime64[s]").astype(np.int64) - cut.starts
        return np.column_stack([cut.numbers, (unix + cut.offsets - cut.starts) / lengths])

    def period_of_next(self, lists: int, moments: np.ndarray | None) -> int:
        """That of the list after so many `lists`. It has the first of `moments`, or comes now."""
        if not self.span:
            return lists // self.lists
        return int((self.now() if moments is None else moments)[0, 0])

    def now(self) -> np.ndarray:
        """The `moments` of one list that comes now, by the clock."""
        second, fraction = divmod(time.time(), 1)
        number, passed, rate = _moment_at(self, second)
        return np.array([[number, passed + rate * fraction]])


@lru_cache(maxsize=8)
def _moment_at(renewal: Renewal, second: float) -> tuple[float, float, float]:
    """A whole second's span, the part of it that has passed, and the part that a second is."""
    times = np.array([second, second + 0.5])
    (number, passed), (_, later) = renewal.moments(times, renewal.zone).tolist()
    return number, passed, 2 * (later - passed)
