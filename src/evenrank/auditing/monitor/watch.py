"""The state of the test of ratios, gaps and shares, which takes one window after another."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.excess import Excess, FigureHistory
from evenrank.auditing.monitor.policy import ComparedGroups
from evenrank.auditing.monitor.result import Reading
from evenrank.auditing.monitor.sequential import RunningEvidence, log_sum
from evenrank.auditing.monitor.units import unit_sums
from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.fairness.bound import Bound
from evenrank.fairness.inequalities import LinearInequality, compared_rates
from evenrank.fairness.target import Target
from evenrank.metrics.record import METRICS, Key, MetricResult


class CheckName(NamedTuple):
    """A check: one metric on one attribute, over all its groups and categories."""

    metric: str
    attribute: str | None


class Tested(NamedTuple):
    """An inequality as it was last tested.

    Attributes:
        number: Its number in the `RunningEvidence`.
        check: The check that it belongs to.
        category: Its category, for E@k.
        inequality: Its cell and its coefficients.
        rival: The cell that it compares with, or None for a share.
        error: The standard error of its excess in a recent window.
        rival_rate: The rival's recent rate.
    """

    number: int
    check: CheckName
    category: str | None
    inequality: LinearInequality
    rival: Key | None
    error: float
    rival_rate: float


class Breach(NamedTuple):
    """The inequality that did most for a check's alarm.

    Attributes:
        window: The window that raised the alarm.
        since: The window at which the slip most likely began.
        tested: The inequality.
        rate: Its cell's rate from `since` to `window`.
        rival_rate: Its rival's, or NaN.
        rates_metric: The metric of those rates.
    """

    window: int
    since: int
    tested: Tested
    rate: float
    rival_rate: float
    rates_metric: str


class RateWatch:
    """Tests the rate metrics of one scope.

    Attributes:
        evidence: The e-process of all its checks together.
        histories: By check and category, what is known of each figure.
        breaches: By check, the cause of its first alarm.
        bounds: Each check that has been measured, with its bound: by group for shares, and else
            under None.
        figures: By check, those of the latest window.
        tested: The inequalities that the latest window tested.
    """

    def __init__(
        self,
        target: Target,
        metrics: Sequence[str],
        compared: ComparedGroups,
        threshold: float,
        segment: str | None,
    ) -> None:
        self.target, self.metrics, self.compared = target, metrics, compared
        self.threshold, self.segment = threshold, segment
        self.evidence = RunningEvidence()
        self.histories: dict[tuple[CheckName, str | None], FigureHistory] = {}
        self.breaches: dict[CheckName, Breach] = {}
        self.bounds: dict[CheckName, dict[str | None, Bound]] = {}
        self.figures: dict[CheckName, list[MetricResult]] = {}
        self.tested: list[Tested] = []
        self._ever_tested: dict[tuple[CheckName, str | None, LinearInequality], Tested] = {}
        self._by_people = False
        # Every window asks for the same few.
        self._bound, self._asks_for = cache(target.bound), cache(target.asks_for)

    @property
    def is_alarmed(self) -> bool:
        return self.evidence.log_total >= math.log(self.threshold)

    def add(self, window: MonitorWindow) -> tuple[Reading, ...]:
        """Test the next window, and return each check's worst figure in it."""
        self.compared.add(window.measurement)
        if window.span.by_people != self._by_people:
            self._by_people = window.span.by_people
            for history in self.histories.values():
                history.forget_units()
        self.figures, self.tested, excesses = defaultdict(list), [], []
        for figure, bounds in self._bounded_figures(window):
            check = CheckName(figure.metric, figure.attribute)
            self.bounds.setdefault(check, {}).update(bounds)
            self.figures[check].append(figure)
            if figure.undefined is None:
                excesses.append(self._test(window, check, figure))
        if self.tested:
            self._weigh(window, excesses)
            if self.is_alarmed:
                self._blame(window.number)
        return tuple(self._worst(check) for check in self.figures)

    def values(self, figure: MetricResult) -> np.ndarray:
        """float[cells]: a figure's values under the target's policy."""
        return figure.estimate.value if self._is_share(figure) else self.compared.values(figure)

    def _is_share(self, figure: MetricResult) -> bool:
        """A share is asked for by its group's name, so it is watched however small that group."""
        return None not in self.bounds[CheckName(figure.metric, figure.attribute)]

    def _bounded_figures(
        self, window: MonitorWindow
    ) -> Iterator[tuple[MetricResult, dict[str | None, Bound]]]:
        """The figures that the target asks for, each with its bounds."""
        for metric in self.metrics:
            for figure in window.measurement.figures(metric):
                # E@k of item groups divides by a count of test items, which is no sum over lists.
                if not figure.judged or (figure.between and figure.category is None):
                    continue
                groups = [None] if self._bound(metric) else [key[0] for key in figure.keys]
                bounds = {
                    group: bound
                    for group in groups
                    if self._asks_for(metric, figure.category, group)
                    and (bound := self._bound(metric, group))
                }
                if bounds:
                    yield figure, bounds

    def _test(self, window: MonitorWindow, check: CheckName, figure: MetricResult) -> Excess:
        rates, category = compared_rates(figure), figure.category
        sums = unit_sums(rates, window.measurement.lists, window.number, window.span.by_people)
        if (check, category) not in self.histories:
            self.histories[check, category] = FigureHistory(figure, self.target, len(sums.scale))
        compared = self.compared.taking_part(rates) | self._is_share(figure)
        excess = self.histories[check, category].add(
            window.number, figure, sums, compared, self.compared.reference(figure)
        )
        for inequality, rival, error, rival_rate in zip(
            excess.inequalities,
            excess.rivals,
            excess.error.tolist(),
            excess.rival_rates.tolist(),
            strict=True,
        ):
            before = self._ever_tested.get((check, category, inequality))
            number = before.number if before else len(self._ever_tested)
            tested = Tested(number, check, category, inequality, rival, error, rival_rate)
            self._ever_tested[check, category, inequality] = tested
            self.tested.append(tested)
        return excess

    def _weigh(self, window: MonitorWindow, excesses: list[Excess]) -> None:
        """Checks share the weight equally, so that one with many groups does not drown others."""
        counts = Counter(tested.check for tested in self.tested)
        self.evidence.add(
            window.units,
            np.array([tested.number for tested in self.tested]),
            np.array([1 / len(counts) / counts[tested.check] for tested in self.tested]),
            np.concatenate([excess.z for excess in excesses]),
            np.concatenate([excess.variance for excess in excesses]),
            np.concatenate([excess.residuals for excess in excesses], axis=1),
        )

    def _blame(self, window: int) -> None:
        """Record the check with most evidence, and any other that has enough for an alarm alone."""
        logs, by_check = self.evidence.log_by_inequality, defaultdict(list)
        for tested in self._ever_tested.values():
            by_check[tested.check].append(tested)
        totals = {
            check: float(log_sum(logs[[tested.number for tested in inequalities]]))
            for check, inequalities in by_check.items()
        }
        for place, check in enumerate(sorted(totals, key=totals.__getitem__, reverse=True)):
            if check in self.breaches or (place and totals[check] < math.log(self.threshold)):
                continue
            worst = max(by_check[check], key=lambda tested: logs[tested.number])
            since = self.evidence.likeliest_start(worst.number)
            history = self.histories[check, worst.category]
            self.breaches[check] = Breach(
                window=window,
                since=since,
                tested=worst,
                rate=history.rate_since(since, worst.inequality.cell),
                rival_rate=history.rate_since(since, worst.rival),
                rates_metric=history.rates_metric,
            )

    def _worst(self, check: CheckName) -> Reading:
        bounds, cells = self.bounds[check], []
        for figure in self.figures[check]:
            for key, value in zip(figure.keys, self.values(figure).tolist(), strict=True):
                if (bound := bounds.get(None) or bounds.get(key[0])) and not math.isnan(value):
                    cells.append((_badness(value, bound), key, figure.category, value))
        if not cells:
            return Reading(check.metric, check.attribute, None, None, None, None, self.segment)
        _, (group, versus), category, value = max(cells, key=lambda cell: cell[0])
        if METRICS[check.metric].best == "one" and value > 1:
            group, versus, value = versus, group, 1 / value
        return Reading(check.metric, check.attribute, group, versus, category, value, self.segment)


def _badness(value: float, bound: Bound) -> float:
    """Higher for the value that is nearer to breaking the bound, or further beyond it."""
    if bound.is_share:
        return -bound.room(value)
    best = METRICS[bound.metric].best
    if best == "low":
        return value
    return -1 / value if best == "one" and value > 1 else -value
