"""Which groups of a stream are real, and which were forgotten.

A group is *accepted* if a fit, a side table or a share names it. Once a fit has named the groups of
an axis, any other that a list brings is a *stray*. With no fit there is nothing to tell a stray by.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

GROUP_AXES = ("group", "user_group")
# One of the `GROUP_AXES`, and a name's key on it.
GroupKey = tuple[str, str]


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
        forgotten: Those that have ever been forgotten.
    """

    fitted_axes: frozenset[str] = frozenset()
    accepted: frozenset[GroupKey] = frozenset()
    forgotten: Mapping[GroupKey, Forgetting] = field(default_factory=dict)

    def accepting(self, axis: str, keys: Iterable[str], *, is_fit: bool = False) -> Self:
        """With these groups accepted too."""
        return replace(
            self,
            fitted_axes=self.fitted_axes | {axis} if is_fit else self.fitted_axes,
            accepted=self.accepted | {(axis, key) for key in keys},
        )

    def times_forgotten(self, axis: str, key: str) -> int:
        """0 for a group that never was."""
        return self.forgotten.get((axis, key), Forgetting()).times
