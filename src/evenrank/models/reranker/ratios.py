"""The re-ranker's checks: in a family of rates, the lowest over the highest."""

import math
from dataclasses import dataclass, replace
from typing import Any

from evenrank.fairness.checks import FAIL, PASS, Check
from evenrank.fairness.target import Target
from evenrank.models.file import Stored


@dataclass(frozen=True, kw_only=True)
class RatioCheck(Check):
    """The `group` that is behind `versus` the one ahead, and the ratio `before` re-ranking."""

    before: float

    # The names under which `outcomes_` and `fix_` give these.
    reached = property(lambda self: self.value)
    behind = property(lambda self: self.group)
    ahead = property(lambda self: self.versus)

    @property
    def missed(self) -> bool:
        return self.verdict != PASS

    @property
    def name(self) -> str:
        metric = self.metric.replace("_", " ")
        return metric if self.category is None else f"{metric} of {self.category!r}"

    def to_dict(self) -> dict[str, Any]:
        """An entry of `outcomes_`, with None for an undefined ratio."""
        names = "metric", "category", "required", "before", "reached", "behind", "ahead", "missed"
        values = [getattr(self, name) for name in names]
        return {name: None if own != own else own for name, own in zip(names, values, strict=True)}

    def to_stored(self) -> dict[str, Any]:
        extras = "attribute", "n", "undefined", "doubt"
        return self.to_dict() | {name: getattr(self, name) for name in extras}

    def __str__(self) -> str:
        if math.isnan(self.value):
            return f"{self.name} is undefined, as {self.note}"
        if self.doubt and self.verdict != FAIL:
            return f"{self.name} cannot pass, as {self.doubt}"
        return (
            f"{self.name} is {self.value:.6g} ({self.group!r} against {self.versus!r}), "
            f"where {self.required:.6g} is required"
        )


def stored_checks(stored: Stored, name: str, target: Target) -> tuple[RatioCheck, ...]:
    """Read and check a field of what `to_stored` gave."""
    bounds, checks = {bound.metric: bound for bound in target.bounds}, []
    for record in stored.field(name, list):
        own = replace(stored, fields=record if isinstance(record, dict) else {})
        if (metric := own.field("metric", str)) not in bounds:
            stored.refuse("its results are not of its target")
        before, value = (own.field(key, float, None) for key in ("before", "reached"))
        checks.append(
            RatioCheck(
                metric=metric,
                bound=bounds[metric],
                before=math.nan if before is None else before,
                value=math.nan if value is None else value,
                group=own.field("behind", str, None),
                versus=own.field("ahead", str, None),
                n=own.field("n", int, None) or 0,
                **{
                    k: own.field(k, str, None)
                    for k in ("category", "attribute", "undefined", "doubt")
                },
            )
        )
    return tuple(checks)
