"""Which groups of a stream are real, and which were forgotten.

A group is *accepted* if a fit, a share, a side table or an update names it. Once a fit has named
the groups of an axis, any other that a list brings is a *stray*. With no fit there is nothing to
tell a stray by. A table or an update can be corrected, so a group that only those named can be
forgotten once none of them does any more.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

GROUP_AXES = ("group", "user_group")
# One of the `GROUP_AXES`, and a name's key on it.
GroupKey = tuple[str, str]
# What names a group. Those of the target are those of its shares.
Source = Literal["fit", "target", "table", "update"]


class Forgetting(NamedTuple):
    """What is left of a group that was forgotten.

    Attributes:
        times: How often it was. Replicas keep the totals after each time apart.
        doubtful: The rows or lists that it lost while the target was missed, and that may thus
            have been the cause. Under a window, as they weighed then.
        lists: How many lists had been counted then.
    """

    times: int = 0
    doubtful: float = 0.0
    lists: int = 0


@dataclass(frozen=True)
class Roster:
    """It never changes, so a snapshot can share it.

    Attributes:
        fitted_axes: Those whose groups a fit has named.
        accepted: The groups that are known to be real.
        provisional: Those of them that only side tables and updates have named.
        listed: Those that the latest side tables name.
        forgotten: Those that have ever been forgotten.
    """

    fitted_axes: frozenset[str] = frozenset()
    accepted: frozenset[GroupKey] = frozenset()
    provisional: frozenset[GroupKey] = frozenset()
    listed: frozenset[GroupKey] = frozenset()
    forgotten: Mapping[GroupKey, Forgetting] = field(default_factory=dict)

    def accepting(self, axis: str, keys: Iterable[str], source: Source) -> Self:
        """With these groups accepted too. Those of a table replace the ones that were `listed`."""
        groups = frozenset((axis, key) for key in keys)
        roster = replace(self, accepted=self.accepted | groups)
        if source == "fit":
            roster = replace(roster, fitted_axes=self.fitted_axes | {axis})
        if source == "table":
            roster = replace(roster, listed=groups | {old for old in self.listed if old[0] != axis})
        if source in ("table", "update"):
            return replace(roster, provisional=self.provisional | (groups - self.accepted))
        return replace(roster, provisional=self.provisional - groups)

    def without(self, groups: frozenset[GroupKey]) -> Self:
        """With these `provisional` groups no longer accepted."""
        return replace(self, accepted=self.accepted - groups, provisional=self.provisional - groups)

    def times_forgotten(self, axis: str, key: str) -> int:
        """0 for a group that never was."""
        return self.forgotten.get((axis, key), Forgetting()).times
