"""The constructor's arguments of a ranker, a regressor or an objective, as the user gave them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from evenrank.fairness.target import TargetLike

AUTO = "auto"
MonotoneSigns: TypeAlias = Mapping[str, int] | Mapping[int, int]


@dataclass(frozen=True, kw_only=True)
class RankerParameters:
    """See `FairRanker` for each. `state_target` and `check_settings` check them."""

    target: TargetLike | None = None
    constraint: str | Sequence[str] | None = AUTO
    tolerance: float | None = None
    min_impact: float | None = None
    min_group_share: float | None = None
    whole_pool: bool | None = None
    monotone: MonotoneSigns | None = None
    trust_features: bool = False
    k: int | None = None
    model: str = "linear"
    solver: str = AUTO
    robust: str | Sequence[str] | None = None
    mixture: bool = False
    n_rounds: int | None = None
    learning_rate: float | None = None
    max_leaves: int = 8
    n_jobs: int | None = None
    random_state: int = 0

    @property
    def is_constraint_given(self) -> bool:
        """Whether `constraint` was chosen. None is a choice: that of no pairwise constraint."""
        return not (isinstance(self.constraint, str) and self.constraint == AUTO)
