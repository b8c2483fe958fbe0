"""`LiveReranker`: what `Reranker.live` returns."""

import warnings
from typing import Any, Self

from evenrank.data.readers.sources import with_header
from evenrank.data.roles import ORDER
from evenrank.errors import TargetMissedWarning
from evenrank.fairness.checks import all_pass
from evenrank.models.base import Model
from evenrank.models.live.checks import Standing, standing
from evenrank.models.live.snapshot import KIND
from evenrank.models.live.state import LiveState
from evenrank.models.live.stream import StreamReader, read_stream, take_in_sides
from evenrank.models.reranker.reranking import describe_misses


class LiveReranker(Model[LiveState]):
    """Answers lists one at a time, and steers each by the totals of those before it.

    `satisfied_` and `checks_` are about the lists so far, which a window weighs by their age.
    """

    kind = KIND
    _state: LiveState

    def __init__(
        self, state: LiveState, users: Any = None, items: Any = None, columns: Any = None
    ) -> None:
        self._state, self._columns, self._has_warned = state, columns, False
        reader = StreamReader(state.settings.roles, users, items)
        with state.all_or_nothing():
            take_in_sides(state, reader)
        self._users, self._items = reader.users, reader.items

    def transform(
        self, candidates: Any, *, users: Any = None, items: Any = None, columns: Any = None
    ) -> Any:
        """At most k rows of each list, with a column `rank`, in order of first appearance.

        Each list moves the totals, unless the call fails. Side tables that are given here replace
        earlier ones. From list `settle` on, it warns when the totals come to miss the target.
        """
        state = self._state
        with state.all_or_nothing():
            sides = self._users if users is None else users, self._items if items is None else items
            reader = StreamReader(state.settings.roles, *sides)
            source = with_header(candidates, self._columns if columns is None else columns)
            table = reader.read(source, ORDER)
            if users is not None or items is not None or reader.items is not self._items:
                take_in_sides(state, reader)
            stream = read_stream(state, table)
            chosen = table.ranked(*stream.answered(state, 0, len(stream)))
            self._warn_once()
            if users is not None or items is not None:
                self._users, self._items = reader.users, reader.items
            return chosen

    @property
    def satisfied_(self) -> bool:
        """Whether the lists so far are shown to meet the target."""
        return all_pass(self._state.checks)

    def _warn_once(self) -> None:
        snapshot = self._state.snapshot()
        if snapshot.lists >= snapshot.settings.settle:
            found = standing(snapshot)
            is_missed = not all_pass(found.checks)
            if is_missed and not self._has_warned:
                warnings.warn(shortfall(found, snapshot.lists), TargetMissedWarning, stacklevel=3)
            self._has_warned = is_missed

    def __repr__(self) -> str:
        settings = self._state.settings
        window = f", window={settings.window}" * (settings.window is not None)
        return f"<live re-ranker for {settings.target}; settle={settings.settle}{window}>"

    @classmethod
    def _from_state(cls, state: LiveState) -> Self:
        return cls(state)


def shortfall(found: Standing, lists: int) -> str:
    """What the totals miss, in words."""
    message = f"after {lists:,} lists the target is not met: {describe_misses(found.checks)}"
    if not found.out_of_reach:
        return message
    names = ", ".join(check.name for check in found.out_of_reach[:3])
    more = f" and {len(found.out_of_reach) - 3:,} more" * (len(found.out_of_reach) > 3)
    return (
        f"{message}. High offsets did not mend the {names}{more}, so it looks out of reach, and "
        "they are now mild. Give each list more candidates, or loosen the target"
    )
