"""The registry of metrics: `Metric` describes one, and `MetricResult` holds what it measured."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

import numpy as np

from evenrank.data.groups import Groups
from evenrank.metrics.intervals import Bounds, Estimate, difference
from evenrank.reasons import Reason, group_name

if TYPE_CHECKING:
    from evenrank.metrics.measurement import Measurement

Key = tuple[str | None, str | None]  # names a cell: (group, versus)
OVERALL: Sequence[Key] = [(None, None)]  # the keys of a figure with one cell and no group

Compute = Callable[["Measurement"], Iterable["MetricResult"]]
Words = Mapping[str, str | float | None]  # the fields that a metric's sentence can use
Best = Literal["high", "low", "one"]


class DecisionWords(TypedDict, total=False):
    """The texts of a metric that differ for a table of decisions, which has no top k."""

    title: str
    definition: str
    undefined: str
    sentence: str
    column: str


class Traits(TypedDict, total=False):
    """The keywords of `@metric`. `Metric` describes them."""

    undefined: str
    best: Best
    threshold: str
    sentence: str | Callable[[Words], str]
    needs_pool: bool
    needs_catalogue: bool
    on_request: bool
    of_lists: bool
    table: str | None
    column: str
    in_brief: bool
    of_market: bool
    names_worst: bool
    by_segment: bool
    uses_labels: bool
    of_clicks: bool
    is_test: bool
    of_decisions: DecisionWords


@dataclass(frozen=True)
class Metric:
    """A metric's computation, texts and traits. In the texts, {k} stands for the list length.

    Attributes:
        name: Its name in findings and in `checks=`.
        compute: Yields its figures, or none if the lists lack what it needs.
        title: Its name in reports.
        definition: A sentence or two for a report's appendix.
        undefined: The usual reason why a cell has no value.
        best: Which values are good: high ones, low ones, or those near 1.
        threshold: The keyword of the target that bounds it, if any.
        sentence: States a cell's value: a template, or a function of the same fields. See
            `MetricResult.sentence` for those.
        needs_pool: Whether it divides by all the candidates, so that truncated lists flatter it.
        needs_catalogue: Whether it has to know every provider, also those that got nothing.
        on_request: Whether it is measured only for a target that names it.
        of_lists: Whether it depends on the lists. If not, it is the same for a baseline.
        table: The report's table of groups that shows it, if any.
        column: Its heading in the terminal's table of groups, if it is there.
        in_brief: Whether it is among the few figures that are shown before and after.
        of_market: Whether it is a fact about providers or items, which has no interval.
        names_worst: Whether it has a single cell, whose group is whoever fares worst.
        by_segment: Whether its bound must also hold within each segment.
        uses_labels: Whether its check rests on the labels, so that raw clicks cannot pass it.
        of_clicks: Whether weighted clicks can estimate it, as they can any sum of labels.
        is_test: Whether it is a test statistic, whose change from a baseline means nothing.
        of_decisions: None if it needs a top k. Otherwise, the texts that differ for decisions.
    """

    name: str
    compute: Compute
    title: str
    definition: str
    undefined: str = "the group has no candidates"
    best: Best = "high"
    threshold: str | None = None
    sentence: str | Callable[[Words], str] = "the {subject} is {value:.2f}"
    needs_pool: bool = False
    needs_catalogue: bool = False
    on_request: bool = False
    of_lists: bool = True
    table: str | None = "other"
    column: str | None = None
    in_brief: bool = False
    of_market: bool = False
    names_worst: bool = False
    by_segment: bool = True
    uses_labels: bool = False
    of_clicks: bool = True
    is_test: bool = False
    of_decisions: DecisionWords | None = None

    def worded(self, k: int | None) -> "Metric":
        """The metric itself, or with its texts for a table of decisions if `k` is None."""
        return self._for_decisions if k is None else self

    @cached_property
    def _for_decisions(self) -> "Metric":
        return self if self.of_decisions is None else replace(self, **self.of_decisions)

    def titled(self, k: int | None, *, mid_sentence: bool = False) -> str:
        """The title with `k` filled in. Mid-sentence it starts in lower case, unless an acronym."""
        text = self.worded(k).title.format(k=k)
        return text[0].lower() + text[1:] if mid_sentence and text[1].islower() else text


METRICS: dict[str, Metric] = {}


def metric(title: str, definition: str, **traits: Unpack[Traits]) -> Callable[[Compute], Compute]:
    """A decorator that registers a function as the metric of the same name."""

    def register(compute: Compute) -> Compute:
        METRICS[compute.__name__] = Metric(compute.__name__, compute, title, definition, **traits)
        return compute

    return register


@dataclass(frozen=True)
class MetricResult:
    """A figure: one metric over some cells, which are usually the groups of one attribute.

    Attributes:
        attribute: The column that the groups come from. None for an overall figure.
        keys: Each cell's (group, versus).
        estimate: The cells' values and intervals.
        category: The category of items that it is about, if any.
        rates: For a ratio to the reference or a gap, the figure whose cells it compares.
        undefined: Why a cell has no value, in place of the metric's usual reason.
        judged: Whether the metric's threshold applies to it.
        metric: The metric's name, which `Measurement.figures` fills in.
        between: For a figure whose keys are pairs of groups, the figure of the single groups.
        tie_range: Each cell's least and greatest value over all orders of tied rows. A check
            passes only if this whole range does. None if the mean over those orders is judged.
        doubt: Why it cannot pass, whatever its value.
        reference: The group that ratios are against.
        bases: bool[cells], the groups from which the reference was chosen.
        leads: For each compared group outside `bases`, the lowest rate of any group over its own.
            NaN for the other cells.
    """

    attribute: str | None
    keys: Sequence[Key]
    estimate: Estimate
    category: str | None = None
    rates: "MetricResult | None" = None
    undefined: Reason | None = None
    judged: bool = True
    metric: str = ""
    between: "MetricResult | None" = None
    tie_range: Bounds | None = None
    doubt: Reason | None = None
    reference: str | None = None
    bases: np.ndarray | None = None
    leads: Estimate | None = None

    @classmethod
    def by_group(
        cls,
        groups: Groups,
        estimate: Estimate,
        category: str | None = None,
        tie_range: Bounds | None = None,
    ) -> "MetricResult":
        """A figure with a cell for each group."""
        keys = [(name, None) for name in groups.names]
        return cls(groups.attribute, keys, estimate, category, tie_range=tie_range)

    @property
    def identity(self) -> tuple[str | None, ...]:
        """What pairs it with the same figure of a baseline."""
        key = OVERALL[0] if METRICS[self.metric].names_worst else self.keys[0]
        return self.metric, self.attribute, *key, self.category

    def change_from(self, before: "MetricResult") -> "MetricResult":
        """This figure less a baseline's, with a paired interval. No threshold applies to it."""
        change = difference(self.estimate, before.estimate)
        return replace(self, estimate=change, judged=False, rates=None, leads=None, tie_range=None)

    def sentence(self, cell: int, k: int | None) -> str:
        """State the value of a defined cell, in its metric's words.

        The metric's template can use k, value, category, subject, group and versus. If the figure
        has `rates`, it can also use lowest_rate, lowest_group and lowest_versus, and the same for
        highest, which are about the other cells of those rates.
        """
        value = self.estimate.value[cell]
        words: dict[str, str | float | None] = {
            "k": k,
            "value": value,
            "category": self.category,
            "subject": subject(self.metric, self.attribute, self.keys[cell][0], self.category, k),
            **self._named("", self.keys[cell]),
        }
        record = METRICS[self.metric].worded(k)
        if (rates := self.rates) is not None:
            values = rates.estimate.value
            rising = [at for at in np.argsort(values, kind="stable") if not np.isnan(values[at])]
            others = [at for at in rising if rates.keys[at] != self.keys[cell]] or rising
            for end, at in [("lowest_", others[0]), ("highest_", others[-1])]:
                words |= {f"{end}rate": values[at], **self._named(end, rates.keys[at])}
            if self.reference is not None and value == 1:
                title = record.titled(k, mid_sentence=True)
                if values[others[-1]] > values[cell]:
                    return f"{words['group']} is the reference of the {title}"
                return f"{words['group']} is not behind {words['highest_group']} in {title}"
        if self.reference is not None:
            words |= self._named("highest_", (self.reference, None))
        template = record.sentence
        return template.format(**words) if isinstance(template, str) else template(words)

    def _named(self, prefix: str, key: Key) -> dict[str, str]:
        group, versus = (group_name(name, self.attribute) for name in key)
        return {f"{prefix}group": group, f"{prefix}versus": versus}


def subject(
    name: str, attribute: str | None, group: str | None, category: str | None, k: int | None
) -> str:
    """Words that identify a figure of the metric `name`, for the middle of a sentence."""
    title = METRICS[name].titled(k, mid_sentence=True)
    if attribute is None:
        return title if group is None else f"{title} for “{group}”"
    if category is not None:
        return f"{title} of “{category}” by {attribute}"
    if group is None:
        return f"{title} by {attribute}"
    return f"{title} for {group_name(group, attribute)}"
