"""From estimates to findings: names, verdicts, and the reason for what is undefined."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from evenrank.auditing.settings import Band, Settings
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.metrics.intervals import Estimate, difference, ratio

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
_MOST_GROUPS_PAIRED = 8
_ROUNDING = 1e-9

Key = tuple[str | None, str | None]  # group, versus
Identity = tuple[str | None, ...]
OVERALL: Sequence[Key] = [(None, None)]


class Finding(NamedTuple):
    """One figure. A field is None where it does not apply or is undefined."""

    metric: str
    group: str | None
    versus: str | None
    category: str | None
    value: float | None
    low: float | None
    high: float | None
    n: int
    verdict: str | None
    attribute: str | None
    small: bool
    note: str | None

    @property
    def identity(self) -> Identity:
        """What tells it from an audit's other findings, and pairs it with a baseline's."""
        return self.metric, self.attribute, self.group, self.versus, self.category


@dataclass(frozen=True)
class Figure:
    """One metric over some cells. With a `band`, each cell is judged against it.

    `rates` is the figure whose cells this one compares, and `undefined` says why a cell might
    have no value. A `doubt` says why no cell can pass, whatever its interval.
    """

    metric: str
    attribute: str | None
    keys: Sequence[Key]
    estimate: Estimate
    undefined: str
    band: Band | None = None
    category: str | None = None
    rates: "Figure | None" = None
    higher_is_better: bool = True
    doubt: str | None = None

    @property
    def identity(self) -> Identity:
        return self.metric, self.attribute, *self.keys[0], self.category

    def findings(self, confidence: float, small: Collection[str]) -> Iterator[Finding]:
        estimate = self.estimate
        cells = zip(self.keys, estimate.value, *estimate.interval(confidence), strict=True)
        for (key, value, low, high), n in zip(cells, estimate.n, strict=True):
            if math.isnan(value):
                low, high = -math.inf, math.inf
            note = None if math.isfinite(value) else self.undefined
            if note is None and math.isinf(high):
                note = f"no upper bound: {self.undefined}"
            verdict = self.band and _verdict(low, high, self.band)
            if verdict == PASS and self.doubt:
                verdict, note = INCONCLUSIVE, self.doubt
            yield Finding(
                self.metric,
                *key,
                self.category,
                _finite(value),
                _finite(low),
                _finite(high),
                round(n),
                verdict,
                self.attribute,
                any(name in small for name in key),
                note,
            )

    def change_from(self, before: "Figure") -> "Figure":
        change = difference(self.estimate, before.estimate)
        return replace(self, estimate=change, band=None, rates=None)


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _verdict(low: float, high: float, band: Band) -> str:
    least, most = band[0] - _ROUNDING, band[1] + _ROUNDING
    if least <= low and high <= most:
        return PASS
    return FAIL if high < least or low > most else INCONCLUSIVE


def each_group(groups: Groups) -> list[Key]:
    return [(name, None) for name in groups.names]


def equity_figure(
    attribute: str, groups: Groups, sizes: np.ndarray, rates: Estimate, settings: Settings
) -> Figure:
    """The protected group's rate over each other group's.

    With no group named, it is the smaller of each pair; among many groups, each over the largest.
    """
    by_size = np.argsort(sizes, kind="stable").tolist()
    named = UNKNOWN
    if settings.protected is not None:
        named = int(match_names([settings.protected], groups.names)[0])
    if named != UNKNOWN:
        pairs = [(named, other) for other in range(len(sizes)) if other != named]
    elif len(sizes) <= _MOST_GROUPS_PAIRED:
        pairs = list(combinations(by_size, 2))
    else:
        pairs = [(group, by_size[-1]) for group in by_size[:-1]]
    above, below = np.transpose(pairs)
    return Figure(
        "equity",
        attribute,
        [(groups.names[group], groups.names[versus]) for group, versus in pairs],
        ratio(rates.take(above), rates.take(below)),
        "the second group was shown none of these, or too few to tell",
        settings.equity_band,
    )
