"""A fairness goal, as bounds on metrics."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from evenrank.data.groups import name_key
from evenrank.errors import InputError, check_count, check_number, option
from evenrank.metrics.record import METRICS

_LONGEST_LIST = 2**31 - 1
# Each threshold's largest value, and what an audit asks when the user does not.
_THRESHOLDS = {
    "min_impact": (1, 0.8),
    "min_exposure": (1, 0.8),
    "min_accuracy": (1, 0.8),
    "equity": (math.inf, 0.25),
    "tolerance": (2, 0.05),
}
_OF_LISTS = {"min_impact": "impact_ratio", "min_exposure": "exposure_ratio", "equity": "equity"}


class Bound(NamedTuple):
    """The range in which a metric has to lie."""

    metric: str
    low: float
    high: float

    @property
    def required(self) -> float:
        """The end that a figure can fall short of."""
        return self.high if METRICS[self.metric].best == "low" else self.low

    def __str__(self) -> str:
        return {
            "high": f"at least {self.low:g}",
            "low": f"at most {self.high:g}",
            "one": f"{self.low:.3g} to {self.high:.3g}",
        }[METRICS[self.metric].best]


@dataclass(frozen=True, kw_only=True)
class Target:
    """Thresholds on the top `k` of all lists together, from which its `bounds` follow.

    A threshold bounds each metric that names it, or only those among `metrics`. `equity` keeps E@k
    from 1 / (1 + equity) to 1 + equity, for `categories` or else for all. `whole_pool` is the
    user's word that no list was cut short.
    """

    k: int = 10
    min_impact: float | None = None
    min_exposure: float | None = None
    equity: float | None = None
    categories: Sequence[str] | None = None
    min_accuracy: float | None = None
    tolerance: float | None = None
    metrics: tuple[str, ...] | None = None
    whole_pool: bool = False

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"k": check_count("k", self.k, 1, _LONGEST_LIST)}
        for name, (high, _) in _THRESHOLDS.items():
            if (value := getattr(self, name)) is not None:
                checked[name] = check_number(name, value, 0, high)
        if self.categories is not None:
            is_one = isinstance(self.categories, str) or not isinstance(self.categories, Iterable)
            names = [self.categories] if is_one else self.categories
            checked["categories"] = tuple(dict.fromkeys(map(str, names))) or None
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def of_lists(cls, **stated: Any) -> "Target":
        """An outcome that re-ranking can meet."""
        asked = [metric for name, metric in _OF_LISTS.items() if stated.get(name) is not None]
        target = cls(**stated, metrics=tuple(asked))
        if not asked:
            raise InputError(f"state a target: {', '.join(map(option, _OF_LISTS))}")
        if target.by_position and len(asked) > 1:
            raise InputError(
                f"{option('min_exposure')} cannot be combined with another target: it weighs "
                "positions and they do not, so no one set of offsets serves both. Choose one kind"
            )
        if target.categories is not None and target.equity is None:
            raise InputError(f"choosing categories needs an equity target ({option('equity')})")
        return target

    @classmethod
    def of_pairs(cls, constraints: Iterable[str], tolerance: float, k: int = 10) -> "Target":
        """Each constraint's gap within a tolerance."""
        return cls(k=k, tolerance=tolerance, metrics=tuple(f"{name}_gap" for name in constraints))

    @property
    def bounds(self) -> tuple[Bound, ...]:
        names = METRICS if self.metrics is None else self.metrics
        return tuple(filter(None, map(self.bound, names)))

    def bound(self, metric: str) -> Bound | None:
        record = METRICS[metric]
        limit = getattr(self, record.threshold or "", None)
        if limit is None or (self.metrics is not None and metric not in self.metrics):
            return None
        if record.best == "one":
            return Bound(metric, 1 / (1 + limit), 1 + limit)
        return Bound(metric, limit, 1.0) if record.best == "high" else Bound(metric, 0, limit)

    def asks_for(self, metric: str, category: str | None) -> bool:
        """Whether such a figure is part of what the user asked."""
        if self.bound(metric) is None:
            return False
        if self.metrics is None or METRICS[metric].best != "one":
            return True
        chosen = self.categories is None or name_key(category) in map(name_key, self.categories)
        return category is not None and chosen

    def check_given(self, **given: object) -> None:
        """Refuse a lack of user groups, groups or categories, which are `given` in that order."""
        user_groups, groups, categories = given
        if self.group_ratio is not None and given[groups] is None:
            raise InputError(f"this target needs the group of what is ranked: {option(groups)}")
        if self.equity is not None and (given[user_groups] is None or given[categories] is None):
            raise InputError(
                f"an equity target needs {option(user_groups)} and {option(categories)}"
            )

    def for_audit(self) -> "Target":
        """Every metric, at the audit's own threshold where this target has none."""
        unset = {name: own for name, (_, own) in _THRESHOLDS.items() if getattr(self, name) is None}
        return replace(self, metrics=None, **unset)  # type: ignore[arg-type]

    def to_dict(self) -> dict[str, Any]:
        """The arguments of `of_lists`, with `whole_pool` only where it was said."""
        said = ["whole_pool"] if self.whole_pool else []
        return {name: getattr(self, name) for name in ("k", *_OF_LISTS, "categories", *said)}

    def thresholds(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("k", *_THRESHOLDS)}

    @property
    def group_ratio(self) -> float | None:
        """The bound on the groups of what is ranked, if there is one."""
        return self.min_impact if self.min_exposure is None else self.min_exposure

    @property
    def by_position(self) -> bool:
        """Whether higher positions count for more."""
        return self.min_exposure is not None

    def __str__(self) -> str:
        parts = []
        if self.group_ratio is not None:
            metric = "exposure" if self.by_position else "impact"
            parts.append(f"an {metric} ratio of at least {self.group_ratio:g}")
        if self.equity is not None:
            parts.append(f"E@{self.k} within {100 * self.equity:g}% of parity")
        return f"{' and '.join(parts)} in the top {self.k}"
