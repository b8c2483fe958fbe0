"""`Measurement`, the one argument of every metric: one system's lists, and how to measure them.

It also caches what several metrics need, such as the rows' places and other metrics' figures.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.label_reach import Reach, reach_of
from evenrank.data.truncation import Truncation
from evenrank.errors import InputError, check_choice, check_count, check_number, option
from evenrank.metrics.accuracy import GAINS, label_gains
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.units import Units, choose_units, counting_units
from evenrank.runtime.blocks import thread_count

Shared = TypeVar("Shared")


def check_confidence(confidence: object) -> float:
    """Return `confidence` if it is a usable level, and raise InputError if not."""
    return check_number("confidence", confidence, 0.5, 0.9999)


@dataclass
class MetricSettings:
    """The audit's own options, as opposed to the target's.

    Attributes:
        protected: The group to put in the numerator of equity.
        gain: How NDCG turns a label into a gain: "linear" or "exponential".
        confidence: The level of the intervals.
        resamples: The number of bootstrap resamples.
        random_state: The seed of the bootstrap.
        n_jobs: The threads that count pairs.
        exact: Judge the given lists as they are, and not as a sample of more lists. Nothing is
            resampled, no figure has an interval, and a group of any size can be the reference.
            A check then passes only if it does under every order of tied rows.
    """

    protected: str | None = None
    gain: str = "linear"
    confidence: float = 0.95
    resamples: int = 1000
    random_state: int = 0
    n_jobs: int | None = None
    exact: bool = False

    def __post_init__(self) -> None:
        self.protected = None if self.protected is None else str(self.protected)
        self.gain = check_choice("gain", self.gain, GAINS)
        self.confidence = check_confidence(self.confidence)
        self.resamples = check_count("resamples", self.resamples, 50, 20_000)
        self.random_state = check_count("random_state", self.random_state, 0)
        self.n_jobs = thread_count(self.n_jobs)
        if self.exact not in (True, False):
            raise InputError(f"{option('exact')} takes True or False, not {self.exact!r}")
        self.exact = bool(self.exact)

    def generator(self, stream: int) -> np.random.Generator:
        """One of several random streams, so that one more figure leaves the others' intervals."""
        return np.random.default_rng([self.random_state, stream])

    def to_dict(self) -> dict[str, object]:
        """The settings that bear on a result, for its JSON. `exact` is there only if it is set."""
        settings = asdict(self)
        del settings["n_jobs"]
        if not self.exact:
            del settings["exact"]
        return settings


@dataclass(frozen=True, kw_only=True)
class TargetParams:
    """What a target says that changes the figures themselves, and not only their bounds.

    The metrics lie in a layer under the target, so they are given these few values of it.

    Attributes:
        provider_shares: What a provider's fair share is: its share of the "catalogue", or "equal".
        capacity: The lists that an item may be in, or the name of the catalogue's column of that.
        reference: The groups that ratios are against, at most one for each attribute.
        min_group_share: Groups under this share are set aside, and any other can be the reference.
            With None, all take part, but the reference has to be large enough for a stable rate.
        whole_pool: Whether the user vouches that no list is truncated.
    """

    provider_shares: str = "catalogue"
    capacity: int | str | None = None
    reference: tuple[str, ...] = ()
    min_group_share: float | None = None
    whole_pool: bool = False


class Segment(NamedTuple):
    """Which segment a measurement is about.

    Attributes:
        whole: The measurement of all the lists.
        code: The segment's code there.
        name: Its name.
        among: The number of segments.
        placement: Its rows' places in their lists, if it shares lists with other segments.
    """

    whole: "Measurement"
    code: int
    name: str
    among: int
    placement: Placement | None


@dataclass
class Measurement:
    """One system's lists under measurement. Metrics call it `m`.

    Attributes:
        audit_data: All the audit's data.
        lists: The lists to measure: `audit_data.lists`, or `audit_data.baseline`.
        units: What is resampled. A baseline shares them, so that differences are paired.
        k: The length of the top of a list.
        settings: The audit's options.
        params: The target's parameters.
        segment: Which segment this is, if it is not all the lists.
    """

    audit_data: AuditData
    lists: Candidates
    units: Units
    k: int
    settings: MetricSettings
    params: TargetParams = field(default_factory=TargetParams)
    segment: Segment | None = None
    _figures: dict[str, list[MetricResult]] = field(default_factory=dict, init=False)
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        audit_data: AuditData,
        k: int,
        settings: MetricSettings,
        params: TargetParams | None = None,
    ) -> "Measurement":
        """The measurement of `audit_data.lists`, with the units of resampling that suit them."""
        if settings.exact:
            units = counting_units(audit_data.lists)
        else:
            paired = audit_data.baseline is not None
            units = choose_units(
                audit_data.lists, settings.resamples, settings.generator(0), paired
            )
        return cls(audit_data, audit_data.lists, units, k, settings, params or TargetParams())

    def figures(self, name: str) -> list[MetricResult]:
        """A metric's figures, computed once. Empty if the lists lack what it needs."""
        if name not in self._figures:
            record = METRICS[name]
            suits_table = self.lists.has_top or record.of_decisions is not None
            suits_labels = record.of_clicks or self.lists.propensities is None
            figures = record.compute(self) if suits_table and suits_labels else ()
            if record.uses_labels and (column := self.lists.raw_clicks) is not None:
                raw = reasons.raw_clicks(column)
                figures = (replace(figure, doubt=figure.doubt or raw) for figure in figures)
            self._figures[name] = [replace(figure, metric=name) for figure in figures]
        return self._figures[name]

    def shared(self, work: Callable[["Measurement"], Shared]) -> Shared:
        """`work(self)`, computed once for all the metrics that ask."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]

    @property
    def confidence(self) -> float:
        """The level of its intervals. Segments share the error rate, by Bonferroni's rule."""
        level = self.settings.confidence
        return level if self.segment is None else 1 - (1 - level) / self.segment.among

    @property
    def whole(self) -> "Measurement":
        """The measurement of all the lists: itself, unless it is of a segment."""
        return self.segment.whole if self.segment else self

    @property
    def top(self) -> int | None:
        """The k to use in texts. None for a table of decisions, which has no top k."""
        return self.k if self.lists.has_top else None

    @cached_property
    def people(self) -> np.ndarray:
        """float[rows]: how many people each row counts for. One person's rows sum to 1."""
        return self.units.rows.once(np.ones(len(self.lists), bool))

    @property
    def groups(self) -> tuple[Groups, ...]:
        """The groups of the ranked rows: by each attribute alone, and then by all crossed."""
        return self.lists.groups.attributes if self.lists.groups else ()

    @property
    def user_groups(self) -> tuple[Groups, ...]:
        """As `groups`, for the users who receive the lists."""
        return self.lists.user_groups.attributes if self.lists.user_groups else ()

    @cached_property
    def is_complete(self) -> bool:
        """Whether every candidate has a place. A baseline's do only if the audited lists' do."""
        return self.lists.is_complete and self.audit_data.lists.is_complete

    @cached_property
    def placement(self) -> Placement:
        """Where each row stands in its list."""
        if self.segment is not None and self.segment.placement is not None:
            return self.segment.placement
        lists = self.lists
        return Placement(lists.queries, lists.order, lists.n_queries, lists.positions is not None)

    @cached_property
    def truncation(self) -> Truncation:
        """How much of the audited lists may be truncated."""
        found = self.audit_data.pool or Truncation.of(self.audit_data.lists, self.k)
        if not self.params.whole_pool:
            return found
        # With next to no losers a sample says nothing of the system, but a count is still a count.
        return replace(found.vouched_for(), has_rates=found.has_rates or self.settings.exact)

    @cached_property
    def selected(self) -> np.ndarray:
        """float[rows]: each row's chance of being in the top k, or its decision."""
        decisions = self.lists.decisions
        return self.placement.selected(self.k) if decisions is None else decisions

    @cached_property
    def gains(self) -> np.ndarray | None:
        """The gain of each candidate, and then of each missed test row. None without labels."""
        lists, missed, gain = self.lists, self.audit_data.missed, self.settings.gain
        if lists.labels_are_rates or lists.propensities is not None:
            gain = "linear"  # For a click and for none, either kind of gain is 1 and 0.
        if missed is None:
            return None if lists.labels is None else label_gains(lists.labels, gain)
        assert lists.test_labels is not None and missed.test_labels is not None
        labels = np.append(lists.test_labels, missed.test_labels)
        gains, judged = np.zeros(len(labels)), ~np.isnan(labels)
        gains[judged] = label_gains(labels[judged], gain)
        return gains

    @cached_property
    def reach(self) -> np.ndarray:
        """int[lists]: what each one's labels cover. A test table names all that is relevant."""
        if self.audit_data.missed is not None:
            return np.full(self.lists.n_queries, Reach.POOL)
        return reach_of(self.lists, self.k, vouched=self.params.whole_pool)

    def with_missed(self, column: Callable[[Candidates], np.ndarray | None]) -> np.ndarray:
        """A column of the candidates and then of the missed test rows, in the order of `gains`."""
        values = np.asarray(column(self.lists))
        missed = self.audit_data.missed
        return np.append(values, np.asarray(column(missed))) if missed else values
