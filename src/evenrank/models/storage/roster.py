"""The saved form of a live state's `Roster`."""

from typing import Annotated, Literal, Self

from pydantic import Field

from evenrank.models.live.roster import Forgetting, GroupKey, Roster
from evenrank.models.storage.schema import Count, Number, Record

_Axis = Literal["group", "user_group"]


class GroupRecord(Record):
    """A group, by its axis and its name's key."""

    axis: _Axis
    key: str


class ForgettingRecord(GroupRecord):
    """A group's `Forgetting`."""

    times: Count
    doubtful: Annotated[Number, Field(ge=0)]
    lists: Count


class RosterRecord(Record):
    """A `Roster`."""

    fitted_axes: list[_Axis]
    accepted: list[GroupRecord]
    forgotten: list[ForgettingRecord]
    provisional: list[GroupRecord] | None = None
    listed: list[GroupRecord] | None = None

    @classmethod
    def of(cls, roster: Roster) -> Self:
        return cls.model_validate(
            {
                "fitted_axes": sorted(roster.fitted_axes),
                "accepted": _records(roster.accepted),
                "provisional": _records(roster.provisional) or None,
                "listed": _records(roster.listed) or None,
                "forgotten": [
                    {"axis": axis, "key": key, **each._asdict()}
                    for (axis, key), each in sorted(roster.forgotten.items())
                ],
            }
        )

    def restore(self) -> Roster:
        return Roster(
            fitted_axes=frozenset(self.fitted_axes),
            accepted=_groups(self.accepted),
            provisional=_groups(self.provisional),
            listed=_groups(self.listed),
            forgotten={
                (each.axis, each.key): Forgetting(each.times, each.doubtful, each.lists)
                for each in self.forgotten
            },
        )


def _records(groups: frozenset[GroupKey]) -> list[GroupRecord]:
    return [GroupRecord.model_validate({"axis": axis, "key": key}) for axis, key in sorted(groups)]


def _groups(records: list[GroupRecord] | None) -> frozenset[GroupKey]:
    return frozenset((each.axis, each.key) for each in records or ())
