"""The state of a monitor, which takes one look after another."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.excess import Excess, FigureHistory
from evenrank.auditing.monitor.result import Reading
from evenrank.auditing.monitor.sequential import RunningEvidence, log_sum
from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS, Key, MetricResult


class CheckName(NamedTuple):
    metric: str
    attribute: str | None


class Tested(NamedTuple):
    """A side as it was last tested."""

    number: int
    check: CheckName
    category: str | None
    side: LinearInequality
    rival: Key | None
    error: float
    rival_rate: float


class Breach(NamedTuple):
    """The side that did most for an alarm at one look, and its rates `since` an earlier one."""

    look: int
    since: int
    tested: Tested
    rates: tuple[float, float]
    rates_metric: str


class Watch:
    """`figures` and `tested` are those of the latest look."""

    def __init__(self, target: Target, metrics: Sequence[str], threshold: float) -> None:
        self.target, self.metrics, self.threshold = target, metrics, threshold
        self.evidence = RunningEvidence()
        self.histories: dict[tuple[CheckName, str | None], FigureHistory] = {}
        self.breaches: dict[CheckName, Breach] = {}
        self.bounds: dict[CheckName, dict[str | None, Bound]] = {}
        self.figures: dict[CheckName, list[MetricResult]] = {}
        self.tested: list[Tested] = []
        self._known: dict[tuple[CheckName, str | None, LinearInequality], Tested] = {}
        self._looks = 0

    @property
    def is_alarmed(self) -> bool:
        return self.evidence.log_total >= math.log(self.threshold)

    def add(self, look: MonitorWindow) -> tuple[Reading, ...]:
        self.figures, self.tested, found = defaultdict(list), [], []
        for figure in (own for name in self.metrics for own in look.m.figures(name)):
            # E@k of item groups divides by a count of test items, which is no sum over lists.
            if figure.between and figure.category is None:
                continue
            if not (figure.judged and (bounds := self._bounds(figure))):
                continue
            check = CheckName(figure.metric, figure.attribute)
            self.bounds.setdefault(check, {}).update(bounds)
            self.figures[check].append(figure)
            if figure.undefined is None:
                found.append(self._test(check, figure))
        if self.tested:
            self._weigh(look, found)
            if self.is_alarmed:
                self._blame()
        self._looks += 1
        return tuple(self._worst(check, figures) for check, figures in self.figures.items())

    def _bounds(self, figure: MetricResult) -> dict[str | None, Bound]:
        """By group for shares, and else under None."""
        if bound := self.target.bound(figure.metric):
            return {None: bound}
        own = {group: self.target.bound(figure.metric, group) for group, _ in figure.keys}
        return {group: bound for group, bound in own.items() if bound}

    def _test(self, check: CheckName, figure: MetricResult) -> Excess:
        if (key := (check, figure.category)) not in self.histories:
            self.histories[key] = FigureHistory(figure, self.target)
        excess = self.histories[key].add(self._looks, figure)
        details = excess.rivals, excess.error.tolist(), excess.rival_rates.tolist()
        for side, rival, error, rate in zip(excess.sides, *details, strict=True):
            before = self._known.get((*key, side))
            number = before.number if before else len(self._known)
            tested = Tested(number, *key, side, rival, error, rate)
            self._known[*key, side] = tested
            self.tested.append(tested)
        return excess

    def _weigh(self, look: MonitorWindow, found: list[Excess]) -> None:
        """Checks share the weight equally, so that one of many sides does not drown the others."""
        counts = Counter(own.check for own in self.tested)
        self.evidence.add(
            look,
            np.array([own.number for own in self.tested]),
            np.array([1 / len(counts) / counts[own.check] for own in self.tested]),
            np.concatenate([own.z for own in found]),
            np.concatenate([own.variance for own in found]),
            np.concatenate([own.residuals for own in found], axis=1),
        )

    def _blame(self) -> None:
        """The check with most evidence, and any other that has enough for an alarm by itself."""
        logs, by_check = self.evidence.log_by_side, defaultdict(list)
        for own in self._known.values():
            by_check[own.check].append(own)
        totals = {
            check: float(log_sum(logs[[own.number for own in sides]]))
            for check, sides in by_check.items()
        }
        for place, check in enumerate(sorted(totals, key=totals.__getitem__, reverse=True)):
            if check in self.breaches or (place and totals[check] < math.log(self.threshold)):
                continue
            tested = max(by_check[check], key=lambda own: logs[own.number])
            since = self.evidence.likeliest_start(tested.number)
            history = self.histories[check, tested.category]
            rate, rival = (
                history.rate_since(since, key) for key in (tested.side.cell, tested.rival)
            )
            self.breaches[check] = Breach(
                self._looks, since, tested, (rate, rival), history.rates_metric
            )

    def _worst(self, check: CheckName, figures: Iterable[MetricResult]) -> Reading:
        bounds, cells = self.bounds[check], []
        for figure in figures:
            for key, value in zip(figure.keys, figure.estimate.value.tolist(), strict=True):
                if (bound := bounds.get(None) or bounds.get(key[0])) and not math.isnan(value):
                    cells.append((_badness(value, bound), key, figure.category, value))
        if not cells:
            return Reading(*check, None, None, None, None)
        _, (group, versus), category, value = max(cells, key=lambda cell: cell[0])
        if METRICS[check.metric].best == "one" and value > 1:
            group, versus, value = versus, group, 1 / value
        return Reading(*check, group, versus, category, value)


def limits(bound: Bound) -> list[float]:
    """The ends that a reading can overstep. E@k is read with the group that trails first."""
    if bound.is_share:
        return [end for end in (bound.low, bound.high) if 0 < end < 1]
    return [bound.required]


def _badness(value: float, bound: Bound) -> float:
    if bound.is_share:
        return -bound.room(value)
    best = METRICS[bound.metric].best
    return value if best == "low" else -value if value <= 1 else -1 / value
