"""The re-ranker's checks, which know their figure from before re-ranking too."""

import math
from dataclasses import dataclass
from typing import Any

from evenrank.fairness.checks import FAIL, PASS, Check


@dataclass(frozen=True, kw_only=True)
class TallyCheck(Check):
    """For a ratio, the `group` that is behind `versus` the one ahead; else whom the figure is of.

    Of its `n` providers, items or lists, a number may be `outside` the bound. `fewest` is the
    size of the smaller of the two groups in a ratio.
    """

    before: float = math.nan
    outside: int | None = None
    fewest: int | None = None

    # The names under which `outcomes_` and `fix_` give these.
    reached = property(lambda self: self.value)
    behind = property(lambda self: self.group)
    ahead = property(lambda self: self.versus)

    @property
    def missed(self) -> bool:
        return self.verdict != PASS

    @property
    def name(self) -> str:
        whose = self.group if self.bound and self.bound.is_share else self.category
        name = self.metric.replace("_", " ") + f" of {whose!r}" * (whose is not None)
        return name if self.segment is None else f"{name} within {self.segment!r}"

    @property
    def shortfall(self) -> float:
        """How far the value is outside its bound; negative if it has room."""
        assert self.bound is not None
        is_ceiling = self.required == self.bound.high != self.bound.low
        return self.value - self.bound.high if is_ceiling else self.bound.low - self.value

    def to_dict(self) -> dict[str, Any]:
        """An entry of `outcomes_`, with None for an undefined figure."""
        names = ["metric", "category", "required", "before", "reached", "behind", "ahead", "missed"]
        names += ["segment"] * (self.segment is not None)
        names += ["outside", "n"] * (self.outside is not None)
        values = {name: getattr(self, name) for name in names}
        return {
            name: None if isinstance(own, float) and not math.isfinite(own) else own
            for name, own in values.items()
        }

    def __str__(self) -> str:
        assert self.bound is not None
        if math.isnan(self.value):
            return f"{self.name} is undefined, as {self.note}"
        if self.doubt and self.verdict != FAIL:
            return f"{self.name} cannot pass, as {self.doubt}"
        if self.versus is not None:
            return (
                f"{self.name} is {self.value:.6g} ({self.group!r} against {self.versus!r}), "
                f"where {self.required:.6g} is required"
            )
        whose = "" if self.bound.is_share or self.group is None else f" for {self.group!r}"
        many = f" ({self.outside:,} of {self.n:,} miss it)" if self.outside else ""
        return f"{self.name} is {self.value:.6g}{whose}, where {self.bound} is required{many}"
