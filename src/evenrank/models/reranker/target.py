"""The outcome that a user asks for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evenrank.errors import InputError, check_count, check_number

_LONGEST_LIST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Target:
    """Bounds on the top `k` of all lists together.

    `min_impact` and `min_exposure` bound the lowest group's rate over the highest group's.
    `equity` keeps E@k from 1 / (1 + equity) to 1 + equity, for `categories` or else for all.
    """

    k: int = 10
    min_impact: float | None = None
    min_exposure: float | None = None
    equity: float | None = None
    categories: Sequence[str] | None = None

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"k": check_count("k", self.k, 1, _LONGEST_LIST)}
        for name, high in [("min_impact", 1), ("min_exposure", 1), ("equity", 1_000)]:
            if (value := getattr(self, name)) is not None:
                checked[name] = check_number(f"{name} (--{name.replace('_', '-')})", value, 0, high)
        if len(checked) == 1:
            raise InputError(
                "state a target: min_impact (--min-impact), min_exposure (--min-exposure) "
                "or equity (--equity)"
            )
        if self.min_exposure is not None and len(checked) > 2:
            raise InputError(
                "min_exposure cannot be combined with min_impact or equity: it weighs positions "
                "and they do not, so no one set of offsets serves both. Choose one kind"
            )
        if self.categories is not None:
            if self.equity is None:
                raise InputError("choosing categories needs an equity target (--equity)")
            is_one = isinstance(self.categories, str) or not isinstance(self.categories, Iterable)
            names = [self.categories] if is_one else self.categories
            checked["categories"] = tuple(dict.fromkeys(map(str, names))) or None
        for name, value in checked.items():
            object.__setattr__(self, name, value)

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
