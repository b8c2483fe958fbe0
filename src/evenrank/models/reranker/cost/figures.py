"""`Cost`: what a fix took from the lists, in figures that a shift of the scores leaves alone."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class CostTotals:
    """What some lists gave up, against their plain top k.

    Attributes:
        lists: The number of lists that have a candidate.
        slots: The rows of their plain top k.
        rows_changed: The chosen rows that were not among those. A new order is no change.
        most_changed: The most of them in one list.
        slots_emptied: By how many rows the lists became shorter.
        lists_over_half: The lists that keep less than half of their plain top k.
        loss: The score given up, as a share of the gap between the best top k and a random one.
            None if there is no gap.
        ndcg_before, ndcg_after: The mean NDCG@k. None if no list has one.
    """

    lists: int
    slots: int
    rows_changed: int
    most_changed: int
    slots_emptied: int
    lists_over_half: int
    loss: float | None
    ndcg_before: float | None
    ndcg_after: float | None


@dataclass(frozen=True, kw_only=True)
class PartCost(CostTotals):
    """The cost of one constraint, were it the whole target, and whether it would be met."""

    part: str
    satisfied: bool


@dataclass(frozen=True, kw_only=True)
class GroupCost(CostTotals):
    """The cost to one user group. None stands for the users of unknown group."""

    group: str | None


@dataclass(frozen=True, kw_only=True)
class FifthCost(CostTotals):
    """The cost to one fifth of the lists, from 1 for the lowest to 5."""

    fifth: int


@dataclass(frozen=True, kw_only=True)
class ProviderChange:
    """A provider's slots in the plain top k, and after the fix."""

    provider: str
    before: int
    after: int


@dataclass(frozen=True, kw_only=True)
class Cost(CostTotals):
    """The totals of all the lists, and how they divide.

    Attributes:
        max_changed: The limit on each list's changes that was in force. None is no limit.
        raised_from: The target's limit, if the fit had to raise it.
        lists_over_limit: The lists that caps or capacities took over `max_changed`.
        new_list_limit: The limit under which the offsets re-rank new lists, if capacities or a
            certificate needed a higher one.
        parts: Each constraint by itself. Empty if they were not solved.
        by_user_group: Empty without user groups.
        by_activity: By the users' past interactions. Empty if those are unknown.
        by_top_score: In that case, by the lists' best scores.
        gaining_providers, losing_providers: Those that gain and lose most slots.
    """

    max_changed: int | None
    raised_from: int | None
    lists_over_limit: int
    new_list_limit: int | None = None
    parts: list[PartCost]
    by_user_group: list[GroupCost]
    by_activity: list[FifthCost]
    by_top_score: list[FifthCost]
    gaining_providers: list[ProviderChange]
    losing_providers: list[ProviderChange]

    def to_dict(self) -> dict[str, Any]:
        """As `cost_` and the JSON give it."""
        return asdict(self)
