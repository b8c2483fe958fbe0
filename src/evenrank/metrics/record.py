"""What describes a metric, and the figures that it yields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evenrank.data.groups import Groups
from evenrank.metrics.intervals import Estimate, difference
from evenrank.reasons import group_name
from evenrank.reasons import within as within  # BRIDGE

Key = tuple[str | None, str | None]  # group, versus
OVERALL: Sequence[Key] = [(None, None)]


@dataclass(frozen=True)
class Metric:
    """All that is known about a metric. In its words, {k} stands for the length of a list."""

    name: str
    compute: Callable[[Any], Iterable["MetricResult"]]  # takes a Measurement
    title: str
    definition: str
    undefined: str = "the group has no candidates"  # why a cell might have no value
    best: Literal["high", "low", "one"] = "high"
    threshold: str | None = None  # the field of `Target` that bounds it
    sentence: str | Callable[[dict[str, Any]], str] = "the {subject} is {value:.2f}"
    needs_pool: bool = False  # says nothing of lists that hide who was passed over
    needs_catalogue: bool = False  # has to know every provider, also those that got nothing
    on_request: bool = False  # measured only for a target that names it
    of_lists: bool = True  # if not, it is the same for every system
    table: str | None = "other"  # the report's table of groups that has it
    column: str | None = None  # its heading in the terminal's table of groups
    in_brief: bool = False  # among the few figures that are shown before and after
    of_market: bool = False  # a fact about providers or items, which has no interval
    names_worst: bool = False  # its one figure has for its group whoever fares worst
    by_segment: bool = True  # whether its bound must also hold within each segment
    of_clicks: bool = True  # whether weighted clicks estimate it, as they do any sum of labels
    is_test: bool = False  # a statistic whose change from a baseline means nothing
    # If it does not need a top k: the words that differ where a decision takes that one's place.
    of_decisions: Mapping[str, Any] | None = None

    def worded(self, k: int | None) -> "Metric":
        """With the words for a decision if `k` is None."""
        return self._for_decisions if k is None else self

    @cached_property
    def _for_decisions(self) -> "Metric":
        return replace(self, **self.of_decisions or {})

    def titled(self, k: int | None, *, mid_sentence: bool = False) -> str:
        text = self.worded(k).title.format(k=k)
        return text[0].lower() + text[1:] if mid_sentence and text[1].islower() else text


METRICS: dict[str, Metric] = {}


def metric(title: str, definition: str, **traits: Any) -> Callable[[Any], Any]:
    """Register a function from a `Measurement` to figures, as the metric of its name."""

    def register(compute: Any) -> Any:
        METRICS[compute.__name__] = Metric(compute.__name__, compute, title, definition, **traits)
        return compute

    return register


@dataclass(frozen=True)
class MetricResult:
    """One metric over some cells. `rates` is the figure whose cells it compares."""

    attribute: str | None
    keys: Sequence[Key]
    estimate: Estimate
    category: str | None = None
    rates: "MetricResult | None" = None
    undefined: str | None = None  # in place of the metric's own reason
    judged: bool = True  # whether the metric's threshold applies to it
    metric: str = ""
    between: "MetricResult | None" = None  # the figure whose cells its keys pair up
    worst_case: float | None = None  # an exact value, if the ties at the cut fall badly
    doubt: str | None = None  # why it cannot pass, whatever its value
    reference: str | None = None  # the group that ratios are against
    bases: np.ndarray | None = None  # whether each cell could have been that group
    leads: Estimate | None = None  # for the others, the lowest rate of any group over their own

    @classmethod
    def by_group(
        cls, groups: Groups, estimate: Estimate, category: str | None = None
    ) -> "MetricResult":
        return cls(groups.attribute, [(name, None) for name in groups.names], estimate, category)

    @property
    def identity(self) -> tuple[str | None, ...]:
        key = OVERALL[0] if METRICS[self.metric].names_worst else self.keys[0]
        return self.metric, self.attribute, *key, self.category

    def compared(self, estimate: Estimate) -> "MetricResult":
        """A figure over the same cells that compares this one's."""
        return replace(self, estimate=estimate, rates=self)

    def change_from(self, before: "MetricResult") -> "MetricResult":
        change = difference(self.estimate, before.estimate)
        return replace(self, estimate=change, judged=False, rates=None, leads=None)

    def sentence(self, cell: int, k: int | None) -> str:
        """What a cell that has a value says, in its metric's words."""
        words = {
            "k": k,
            "value": self.estimate.value[cell],
            "category": self.category,
            "subject": subject(self.metric, self.attribute, self.keys[cell][0], self.category, k),
            **self._named("", self.keys[cell]),
        }
        if (rates := self.rates) is not None:
            values = rates.estimate.value
            rising = [at for at in np.argsort(values, kind="stable") if not np.isnan(values[at])]
            others = [at for at in rising if rates.keys[at] != self.keys[cell]] or rising
            for end, at in [("lowest_", others[0]), ("highest_", others[-1])]:
                words |= {f"{end}rate": values[at], **self._named(end, rates.keys[at])}
        record = METRICS[self.metric].worded(k)
        if self.reference is not None and words["value"] == 1:
            name = record.titled(k, mid_sentence=True)
            if words["highest_rate"] > values[cell]:
                return f"{words['group']} is the reference of the {name}"
            return f"{words['group']} is not behind {words['highest_group']} in {name}"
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
    """Which figure is meant, for the middle of a sentence."""
    title = METRICS[name].titled(k, mid_sentence=True)
    if attribute is None:
        return title if group is None else f"{title} for “{group}”"
    if category is not None:
        return f"{title} of “{category}” by {attribute}"
    if group is None:
        return f"{title} by {attribute}"
    return f"{title} for {group_name(group, attribute)}"
