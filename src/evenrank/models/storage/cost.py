"""The saved cost of a fit. It holds totals, and no list's or user's id."""

from typing import Annotated, Self

from pydantic import Field

from evenrank.data.small_groups import FEWEST_FOR_A_RATE
from evenrank.fairness.target import Target
from evenrank.models.reranker.cost.figures import (
    Cost,
    FifthCost,
    GroupCost,
    PartCost,
    ProviderChange,
)
from evenrank.models.storage.schema import Count, Record

_Figure = Annotated[float, Field(allow_inf_nan=False)] | None
_Count = Annotated[Count, Field(lt=2**63)]


class _TotalsRecord(Record):
    lists: _Count
    slots: _Count
    rows_changed: _Count
    most_changed: _Count
    slots_emptied: _Count
    lists_over_half: _Count
    loss: _Figure
    ndcg_before: _Figure
    ndcg_after: _Figure


class _PartRecord(_TotalsRecord):
    part: Annotated[str, Field(min_length=1)]
    satisfied: bool


class _GroupRecord(_TotalsRecord):
    group: str | None


class _FifthRecord(_TotalsRecord):
    fifth: Annotated[int, Field(ge=1, le=5)]


class _ProviderRecord(Record):
    provider: str
    before: _Count
    after: _Count


class CostRecord(_TotalsRecord):
    """A `Cost`."""

    max_changed: Count | None
    raised_from: Count | None
    lists_over_limit: _Count
    new_list_limit: Count | None = None
    parts: list[_PartRecord]
    by_user_group: list[_GroupRecord]
    by_activity: list[_FifthRecord]
    by_top_score: list[_FifthRecord]
    gaining_providers: list[_ProviderRecord]
    losing_providers: list[_ProviderRecord]

    @classmethod
    def of(cls, cost: Cost | None, target: Target) -> Self | None:
        """Only a file whose target is about providers names any."""
        if cost is None:
            return None
        record = cls(**cost.to_dict())
        if target.needs("provider"):
            return record
        return record.model_copy(update={"gaining_providers": [], "losing_providers": []})

    def without_small_groups(self) -> Self:
        """For a file that is no personal data: the cost to a few users is nearly each one's own."""
        large = [row for row in self.by_user_group if row.lists >= FEWEST_FOR_A_RATE]
        return self.model_copy(update={"by_user_group": large})

    def restore(self) -> Cost:
        rows = {
            "parts": PartCost,
            "by_user_group": GroupCost,
            "by_activity": FifthCost,
            "by_top_score": FifthCost,
            "gaining_providers": ProviderChange,
            "losing_providers": ProviderChange,
        }
        fields = self.model_dump()
        for name, kind in rows.items():
            fields[name] = [kind(**row) for row in fields[name]]
        return Cost(**fields)
