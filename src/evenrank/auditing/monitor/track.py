"""The outcome of one test on one scope, in the form in which `run` merges them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from evenrank.auditing.monitor.result import Cause, Reading, WatchedCheck

_MOST_LOG_EVIDENCE = math.log(1e100)


class ErrorBudget(NamedTuple):
    """A test's part of the false-alarm rate, by Bonferroni's rule.

    Attributes:
        alpha: The chance of ever raising a false alarm, for all tests together.
        share: This test's part of it. The shares of all tests add up to at most 1.
    """

    alpha: float
    share: float = 1.0

    def part(self, share: float) -> "ErrorBudget":
        return ErrorBudget(self.alpha, self.share * share)

    @property
    def threshold(self) -> float:
        """The e-value at which this test raises an alarm."""
        return 1 / self.alpha / self.share

    def evidence(self, log_e_value: float) -> float:
        """This test's e-value on the scale that all tests share, where 1 / alpha is an alarm."""
        return self.share * math.exp(min(log_e_value, _MOST_LOG_EVIDENCE))


class Step(NamedTuple):
    """A test's state from the end of `period`, an index into the log's, until its next step."""

    period: int
    evidence: float
    alarm: bool
    readings: tuple[Reading, ...]


@dataclass
class Track:
    """What one test found.

    Attributes:
        initial_evidence: Its evidence before the first step.
        steps: In the order of their periods.
        checks: Its checks, as they stand at the end of the log.
        causes: Those of its alarms.
        blind_spots: Sentences, which do not name the segment.
        notes: Likewise.
        sensitivity: A sentence on what it can reveal, if it has one.
    """

    initial_evidence: float = 0.0
    steps: list[Step] = field(default_factory=list)
    checks: list[WatchedCheck] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sensitivity: str | None = None
