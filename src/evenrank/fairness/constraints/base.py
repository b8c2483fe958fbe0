"""The base classes of the constraints, and the jobs that may hold one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import lru_cache
from itertools import product
from math import nan
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN
from evenrank.errors import InputError, option
from evenrank.fairness.bound import Bound
from evenrank.fairness.check_table import IS_OPEN, PASSES, CheckTable
from evenrank.fairness.checks import VERDICTS, Check, all_pass, place_in_verdicts, withhold_passes
from evenrank.fairness.counts import Counts
from evenrank.fairness.unknown_groups import compares_ranked_groups
from evenrank.metrics.record import METRICS
from evenrank.reasons import Reason

LARGEST_COUNT = 2**31 - 1
# A certificate's search starts from a target that allows this part of the stated tolerance.
TIGHTENED_TOLERANCE = 0.1


class Job(Enum):
    """What can be asked to hold a target. The value is the subject of a refusal."""

    AUDIT = "an audit"
    MONITOR = "a monitor"
    BATCH = "re-ranking"
    RECOMMENDER = "a recommender"
    LIVE = "live re-ranking"
    SERVER = "a live server"
    RANKER = "a ranker"
    CERTIFICATE = "a certificate"

    def __str__(self) -> str:
        return f"{self.value} ({option('confidence')})" if self is Job.CERTIFICATE else self.value


def refused_by(*jobs: Job, because: str) -> dict[Job, str]:
    """Entries of `Constraint.refusals` that share one reason."""
    return dict.fromkeys(jobs, because)


NEEDS_LABELS = refused_by(
    Job.BATCH,
    Job.RECOMMENDER,
    Job.LIVE,
    Job.SERVER,
    because="it is measured against relevance labels, which are not known when a list is chosen",
)
NEEDS_WHOLE_SELECTION = refused_by(
    Job.RANKER,
    because="a ranker scores each row by its features alone, and this bounds what is chosen "
    "across rows and lists; re-rank the ranker's scores to meet it",
)

# The tables of offsets that a re-ranker fits, by what an offset is added for: a row's group (for
# a slot, or weighted by position), its category and its user's group, its provider, or its item.
OffsetTable = Literal["group", "exposure", "category", "provider", "item"]


class Contributions(NamedTuple):
    """Which of some rows count toward which tallies. A row may count in several categories."""

    rows: np.ndarray  # places among the rows that were asked about
    categories: np.ndarray | int
    names: np.ndarray


class Tally(NamedTuple):
    """What a constraint counts in given lists. The fields are those of `Counts`.

    `contributions` takes row numbers of the lists, and says what those rows count toward.
    """

    names: Sequence[str] | pl.Series
    sizes: np.ndarray
    contributions: Callable[[np.ndarray], Contributions]
    attribute: str | None = None
    categories: Sequence[str | None] = (None,)
    set_aside: np.ndarray | bool = False


def by_codes(codes: np.ndarray | None) -> Callable[[np.ndarray], Contributions]:
    """For a `Tally` in which each row counts toward the name of its code, unless UNKNOWN."""
    assert codes is not None

    def contributions(rows: np.ndarray) -> Contributions:
        known = np.flatnonzero(codes[rows] != UNKNOWN)
        return Contributions(known, 0, codes[rows[known]])

    return contributions


class Figures(NamedTuple):
    """What a constraint makes of some `Counts`, before the doubts that all constraints share.

    Attributes:
        checks: From a blank check, a segment and a category to their checks, as `_checks` is.
        values: [segment, category, bound], the values of those checks. With these, a check is
            built only if it is asked for, so it must have no interval and no `failure`.
        could_be_in_doubt: Marks the `values` whose checks may bring a doubt of their own.
    """

    checks: Callable[[Check, int, int], list[Check]]
    values: np.ndarray | None = None
    could_be_in_doubt: np.ndarray | bool = False


class SweepAxis(NamedTuple):
    """How a sweep plots a constraint: its `metric`, times `unit`, and for `group` if it has one."""

    label: str
    metric: str
    higher_is_better: bool
    unit: float = 1
    group: str | None = None


@dataclass(frozen=True, kw_only=True)
class Constraint(ABC):
    """One kind of fairness requirement, with its thresholds.

    A subclass's fields are named as its keywords in `evenrank.keywords`. It bounds every metric
    whose `threshold` is one of them. Jobs ask a constraint for its properties, never for its kind.
    """

    # The keywords that state it. Its other fields only qualify those.
    thresholds: ClassVar[tuple[str, ...]]
    # What an audit without a target applies, if it judges this kind unasked.
    audit_default: ClassVar[float | None] = None
    # The roles that the lists need for it, and the message if they lack one.
    roles: ClassVar[tuple[str, ...]] = ()
    missing_roles: ClassVar[str] = ""
    # The jobs that cannot hold it, each with its reason of principle.
    refusals: ClassVar[Mapping[Job, str]] = {}
    # Who is left short when it is missed.
    subject: ClassVar[str] = "group"
    # Whether it bounds the lowest rate against the highest, and not each rate by itself.
    is_ratio: ClassVar[bool] = False
    # Whether re-ranking keeps it at any cost, by making lists shorter.
    is_hard: ClassVar[bool] = False
    # Whether the lists with the lowest scores would pay for it all, so that `max_changed` is
    # half of k unless it is stated.
    limits_changes: ClassVar[bool] = False
    # Whether all rows of a list must be in one segment, as their choice moves its denominator.
    needs_whole_lists: ClassVar[bool] = False

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self | None:
        """The constraint of this kind that the keywords state, or None if they state none."""
        defaults = {field.name: field.default for field in fields(cls)}
        given = {name: keywords[name] for name in defaults if name in keywords}
        if given.keys() & cls.thresholds:
            return cls(**given)
        for name, value in given.items():
            if value != defaults[name]:
                needed = " or ".join(map(option, cls.thresholds))
                raise InputError(f"{option(name)} goes with {needed}")
        return None

    def keywords(self) -> dict[str, object]:
        """The keywords that state it, without those at their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def _set(self, name: str, checked: object) -> None:
        """For `__post_init__`, which replaces what was given with its checked form."""
        object.__setattr__(self, name, checked)

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """The metrics that a verdict on it is about."""

    @abstractmethod
    def bound(self, metric: str, group: str | None = None) -> Bound | None:
        """Its bound on a metric that it `applies_to`. Only a share's depends on the `group`."""

    @abstractmethod
    def clauses(self, k: int) -> list[str]:
        """What it requires of lists of length `k`, as one or more noun phrases."""

    @property
    def brief(self) -> str:
        """A few words that tell it from the others of a sweep."""
        name = self.thresholds[0]
        value = getattr(self, name)
        words = name.removeprefix("min_").replace("_", " ")
        return f"{words} {value}" if isinstance(value, str) else f"{words} {value:g}"

    @property
    def is_market(self) -> bool:
        """Whether it bounds shares, providers or items, and so is judged only when it is stated."""
        return self.audit_default is None

    @property
    def bounds(self) -> tuple[Bound, ...]:
        """The bounds on its `metrics`."""
        return tuple(filter(None, map(self.bound, self.metrics)))

    def applies_to(self, metric: str) -> bool:
        """Whether its threshold is the one for this metric."""
        return METRICS[metric].threshold in self.thresholds

    def asks_for(self, metric: str, category: str | None, every_metric: bool) -> bool:
        """Whether a figure that it bounds is part of the verdict. See `Target.every_metric`."""
        return True

    @property
    def is_specific(self) -> bool:
        """Whether it says more than an audit assumes, and so may not go unmeasured in silence."""
        return self.is_market or bool(self.keywords().keys() - set(self.thresholds))

    @property
    def by_position(self) -> bool:
        """Whether a row counts for more, the higher it stands in its list."""
        return False

    def refusal(self, job: Job) -> str | None:
        """Why a job cannot hold it, or None if it can."""
        return self.refusals.get(job)

    def doubt(self, lists: Candidates, rows: np.ndarray, k: int) -> Reason | None:
        """Why these chosen `rows` may break it unseen, for lack of a provider or a capacity."""
        return None

    def tightened(self) -> Self:
        """A stricter one, which leaves room for chance. A certificate's search starts from it."""
        return self

    @property
    def axis(self) -> SweepAxis | None:
        """How a sweep of its threshold is plotted, unless the sweep has its own way."""
        metric = METRICS[self.metrics[0]]
        return SweepAxis(metric.title, metric.name, metric.best == "high")

    def varied_part(self, others: Sequence[Self | None]) -> Self:
        """Itself, less any of its bounds that all the `others` of a sweep share."""
        return self

    @property
    def strictness(self) -> float:
        """Larger for the stricter of two constraints of its kind."""
        return sum(
            -bound.high if METRICS[bound.metric].best == "low" else bound.low
            for bound in self.bounds
        )


@dataclass(frozen=True, kw_only=True)
class TalliedConstraint(Constraint):
    """A constraint on tallies of the chosen rows over all lists, which offsets can steer."""

    # Whether it must also hold within each segment.
    by_segment: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        """Its one metric."""
        return self.metrics[0]

    @property
    @abstractmethod
    def table(self) -> OffsetTable:
        """The table that its Lagrange multipliers are added to, as offsets."""

    @abstractmethod
    def tally(self, lists: Candidates) -> Tally:
        """What it counts in these lists, which have its `roles`."""

    def limits(self, sizes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that each tally may be. A ratio has no such limits.

        Args:
            sizes: [segment, category, name], as in `Counts`.
            totals: [segment, 1, 1], all the slots, or all the exposure if `by_position`.
        """
        raise NotImplementedError

    def _checks(self, blank: Check, counts: Counts, segment: int, category: int) -> list[Check]:
        """Its checks in one segment and category: copies of `blank`, with their figures."""
        raise NotImplementedError

    def _figures(self, counts: Counts) -> Figures:
        """All its checks. A kind that can have thousands gives this, in place of `_checks`."""
        return Figures(lambda blank, *cell: self._checks(blank, counts, *cell))

    def judge(self, counts: Counts) -> CheckTable:
        """Its checks of some counts, by segment, then by category, and then by bound."""
        figures, bounds = self._figures(counts), self.bounds
        checks_in = self._builder(counts, figures)
        n_categories, n_bounds = len(counts.categories), len(bounds)
        if figures.values is None:
            cells = product(range(len(counts.segments)), range(n_categories))
            return CheckTable.of(self.metric, [each for cell in cells for each in checks_in(*cell)])

        def check(at: int) -> Check:
            cell, bound = divmod(at, n_bounds)
            return checks_in(*divmod(cell, n_categories))[bound]

        verdicts = np.empty(figures.values.shape, np.int8)
        for at, bound in enumerate(bounds):
            values = figures.values[..., at]
            verdicts[..., at] = place_in_verdicts(bound, values, values)
        if counts.doubt:
            verdicts = np.minimum(verdicts, IS_OPEN)
        # Only the check itself can tell whether a pass stands.
        could_be_open = self._could_be_in_doubt(counts)[:, None, None] | figures.could_be_in_doubt
        for at in np.flatnonzero((verdicts == PASSES) & could_be_open).tolist():
            verdicts.flat[at] = VERDICTS.index(check(at).verdict)
        return CheckTable(self.metric, verdicts.ravel(), check)

    def _builder(self, counts: Counts, figures: Figures) -> Callable[[int, int], list[Check]]:
        """A function from a segment and a category to their checks, with all doubts."""
        bound, metric = self.bounds[0], self.metric
        retests = counts.in_complete_lists and self._figures(counts.in_complete_lists)

        @lru_cache(maxsize=1)
        def checks_in(segment: int, category: int) -> list[Check]:
            blank = Check(
                metric=metric,
                bound=bound,
                value=nan,
                attribute=counts.attribute,
                segment=counts.segments[segment],
                category=counts.categories[category],
                undefined=reasons.NO_ROWS,
                doubt=counts.doubt,
            )
            if counts.truncation is not None and not counts.doubt:
                passes = not retests or all_pass(retests.checks(blank, segment, category))
                blank = replace(blank, doubt=self._pool_doubt(counts, segment, passes))
            checks = figures.checks(blank, segment, category)
            return self._with_unknown_groups(checks, counts, segment)

        return checks_in

    def _could_be_in_doubt(self, counts: Counts) -> np.ndarray:
        """bool[segment], whether truncated lists or unknown groups could withhold a pass."""
        could_be = np.zeros(len(counts.segments), bool)
        if counts.truncation is not None:
            could_be[:] = [bool(self._pool_doubt(counts, at, False)) for at in range(len(could_be))]
        if counts.unknown is not None and compares_ranked_groups(self.metric):
            could_be |= [unknown.has_any for unknown in counts.unknown]
        return could_be

    def _with_unknown_groups(
        self, checks: list[Check], counts: Counts, segment: int
    ) -> list[Check]:
        """One segment's checks, with a doubt on a pass that rows of unknown group could undo."""
        if counts.unknown is None or not compares_ranked_groups(self.metric):
            return checks
        unknown, tallies = counts.unknown[segment], counts.tallies[segment, 0]
        sizes = np.where(counts.set_aside_at(segment, 0), 0, counts.sizes_at(segment, 0))
        places = {id(check): at for at, check in enumerate(checks)}

        def doubt_of(check: Check) -> Reason | None:
            assert check.bound is not None
            # A ratio has one check, and shares have one for each name.
            names = slice(None) if self.is_ratio else [places[id(check)]]
            doubt = unknown.doubt(check.bound, tallies[names], sizes[names])
            if doubt or counts.plain is None:
                return doubt
            return unknown.kept_gap(check.bound, tallies, counts.plain[segment], sizes)

        return withhold_passes(checks, doubt_of)

    def _pool_doubt(self, counts: Counts, segment: int, passes_retest: bool) -> Reason | None:
        """Why lists that may have been truncated withhold a pass in one segment."""
        assert counts.truncation is not None
        return counts.truncation[segment].doubt(
            METRICS[self.metric],
            counts.caller,
            has_catalogue=counts.has_catalogue,
            passes_retest=passes_retest,
        )
