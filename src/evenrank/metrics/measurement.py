"""One system's lists under measurement, and the work that its metrics share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.truncation import Truncation
from evenrank.errors import check_choice, check_count, check_number
from evenrank.metrics.accuracy import GAINS, label_gains
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.units import Units, choose_units
from evenrank.runtime.blocks import thread_count

Shared = TypeVar("Shared")


def check_confidence(confidence: Any) -> float:
    return check_number("confidence", confidence, 0.5, 0.9999)


@dataclass
class MetricSettings:
    """The choices that figures and their intervals depend on."""

    protected: str | None = None
    gain: str = "linear"
    confidence: float = 0.95
    resamples: int = 1000
    random_state: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        self.protected = None if self.protected is None else str(self.protected)
        self.gain = check_choice("gain", self.gain, GAINS)
        self.confidence = check_confidence(self.confidence)
        self.resamples = check_count("resamples", self.resamples, 50, 20_000)
        self.random_state = check_count("random_state", self.random_state, 0)
        self.n_jobs = thread_count(self.n_jobs)

    def generator(self, stream: int) -> np.random.Generator:
        """Separate streams, so that asking for one more figure leaves the others' intervals."""
        return np.random.default_rng([self.random_state, stream])


class Terms(NamedTuple):
    """The parts of a target that figures are measured against."""

    provider_shares: str = "catalogue"
    capacity: int | str | None = None
    reference: tuple[str, ...] = ()
    min_group_share: float | None = None


class Segment(NamedTuple):
    """Which part of the `whole` a measurement is of: one of `among` segments."""

    whole: "Measurement"
    code: int
    name: str
    among: int
    placement: Placement | None  # if it shares lists with other segments


@dataclass
class Measurement:
    """`lists` are those of the `evidence`, or of its baseline. Both share their `units`."""

    evidence: AuditData
    lists: Candidates
    units: Units
    k: int
    settings: MetricSettings
    terms: Terms = field(default_factory=Terms)
    segment: Segment | None = None
    _done: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, evidence: AuditData, k: int, settings: MetricSettings, terms: Terms | None = None
    ) -> "Measurement":
        paired = evidence.baseline is not None
        units = choose_units(evidence.lists, settings.resamples, settings.generator(0), paired)
        return cls(evidence, evidence.lists, units, k, settings, terms or Terms())

    def figures(self, name: str) -> list[MetricResult]:
        """A metric's figures: none if the lists lack what it needs."""
        if name not in self._done:
            record = METRICS[name]
            applies = self.lists.has_top or record.of_decisions is not None
            applies &= record.of_clicks or self.lists.propensities is None
            figures = record.compute(self) if applies else ()
            self._done[name] = [replace(each, metric=name) for each in figures]
        return self._done[name]

    def shared(self, work: Callable[["Measurement"], Shared]) -> Shared:
        """`work(self)`, done once for all the metrics that ask."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]

    @property
    def confidence(self) -> float:
        """The level of its intervals. Segments share the error rate, by Bonferroni's rule."""
        level = self.settings.confidence
        return level if self.segment is None else 1 - (1 - level) / self.segment.among

    @property
    def whole(self) -> "Measurement":
        """That of all the lists, of which this may be a segment."""
        return self.segment.whole if self.segment else self

    @property
    def top(self) -> int | None:
        """The k of its words, which a decision does not have."""
        return self.k if self.lists.has_top else None

    @cached_property
    def people(self) -> np.ndarray:
        """How many each row counts for."""
        return self.units.rows.once(np.ones(len(self.lists), bool))

    @property
    def groups(self) -> tuple[Groups, ...]:
        return self.lists.groups.attributes if self.lists.groups else ()

    @property
    def user_groups(self) -> tuple[Groups, ...]:
        return self.lists.user_groups.attributes if self.lists.user_groups else ()

    @cached_property
    def is_complete(self) -> bool:
        """Whether every candidate has a place. A baseline's do only if the audited lists' do."""
        return all(each.is_complete for each in (self.lists, self.evidence.lists))

    @cached_property
    def placement(self) -> Placement:
        if self.segment is not None and self.segment.placement is not None:
            return self.segment.placement
        lists = self.lists
        return Placement(lists.queries, lists.order, lists.n_queries, lists.positions is not None)

    @cached_property
    def truncation(self) -> Truncation:
        return self.evidence.pool or Truncation.of(self.evidence.lists, self.k)

    @property
    def pool(self) -> Truncation:  # BRIDGE
        return self.truncation

    @cached_property
    def selected(self) -> np.ndarray:
        decisions = self.lists.decisions
        return self.placement.selected(self.k) if decisions is None else decisions

    @cached_property
    def gains(self) -> np.ndarray | None:
        """Those of the candidates, and then those of the test rows that were missed."""
        lists, missed, gain = self.lists, self.evidence.missed, self.settings.gain
        if lists.labels_are_rates or lists.propensities is not None:
            gain = "linear"  # Of a click and of none, both gains are 1 and 0.
        if missed is None:
            return None if lists.labels is None else label_gains(lists.labels, gain)
        labels = np.append(lists.test_labels, missed.test_labels)  # type: ignore[arg-type]
        gains, judged = np.zeros(len(labels)), ~np.isnan(labels)
        gains[judged] = label_gains(labels[judged], gain)
        return gains

    def with_missed(self, values: Callable[[Candidates], Any]) -> np.ndarray:
        """An array that follows `gains`."""
        missed = self.evidence.missed
        return np.append(values(self.lists), values(missed)) if missed else values(self.lists)
