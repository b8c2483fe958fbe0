"""What the live re-ranker and the live recommender have in common."""

import math
import warnings
from collections.abc import Sequence

import polars as pl

from evenrank.data.frames import TableLike
from evenrank.errors import TargetMissedWarning
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import LISTS
from evenrank.models.base import Model
from evenrank.models.live.forgetting import forget_group
from evenrank.models.live.judging.checks import judge_totals
from evenrank.models.live.market.item_keys import refuse_misspelt_columns
from evenrank.models.live.market.shortfall import Shortfall, shortfall
from evenrank.models.live.market.updates import ids_to_remove, read_rows, update_catalogue
from evenrank.models.live.snapshot import KIND
from evenrank.models.live.state import LiveState

_TALLIES_PER_LIST = 2000
_STEPS_IN_TOTALS, _LONGEST_STEP = 100, 10


class LiveModel(Model[LiveState]):
    """Base class of the live models: a `LiveState`, and the verdict on its running totals."""

    # Both models save only their state, and so write the same kind of file.
    kind = KIND
    _state: LiveState
    _noun = "live model"

    def __init__(self, state: LiveState) -> None:
        self._state, self._has_warned, self._judged_at = state, False, -math.inf

    @property
    def target_(self) -> Target:
        """The target that the running totals are steered to.

        Returns:
            The `Target`, with its columns.

        Example:
            >>> from evenrank import Reranker
            >>> Reranker(k=1, min_impact=0.9).live(group="sex").target_
            Target(k=1, min_impact=0.9, columns={'group': 'sex'})
        """
        return self._state.settings.target

    @property
    def satisfied_(self) -> bool:
        """Whether the lists so far are shown to meet the target.

        Returns:
            True if each of `checks_` passes. It says nothing about the lists to come.

        Example:
            >>> from evenrank import Reranker
            >>> Reranker(k=1, min_impact=0.9).live(group="sex").satisfied_  # no list yet
            False
        """
        return judge_totals(self._state.snapshot(copies_items=False)).is_met

    def update(self, items: TableLike | None = None, remove: object = ()) -> None:
        """Change the catalogue from the next list on. If the call fails, nothing changes.

        Args:
            items: Rows of a table of items, which are on offer from now on. They have an id and
                any of the provider, capacity, group and category. What a row leaves out stays as
                it was. A capacity is what is left from now on. A recommender takes only its own
                items, with the attributes that it knows.
            remove: The ids of items that are never to be chosen again, unless `items` brings them
                back; or a table that has them.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> live = Reranker(k=1, provider_floor=0.5).live(provider="seller")
            >>> live.update(items=pl.DataFrame({"item": [1, 2], "seller": ["a", "b"]}))
            >>> live.update(remove=[1])
            >>> live.transform(pl.DataFrame({"item": [1, 2], "score": [0.9, 0.2]}))["item"].item()
            2
        """
        if (rows := read_rows(self._state, items)) is not None:
            refuse_misspelt_columns(self._state.settings, rows)
        self._update(rows, ids_to_remove(self._state, remove))

    def _update(self, items: pl.DataFrame | None, remove: Sequence[object]) -> None:
        update_catalogue(self._state, items, remove)

    def shortfall(self, n: int = 20) -> list[Shortfall]:
        """The providers whose items a retriever should add to the next lists, under a floor.

        Args:
            n: The most providers to give.

        Returns:
            A dict for each provider on offer that is short of its floor or nearly so, the worst
            first: its id `provider`, the slots that it has `got`, and those that it is `due`.
            Under `by`, the figures are of the `segment` in which it fares worst.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> items = pl.DataFrame({"item": [1, 2], "seller": ["a", "b"]})
            >>> live = Reranker(k=1, provider_floor=0.5).live(provider="seller", items=items)
            >>> chosen = live.transform(pl.DataFrame({"item": [1], "score": [0.9]}))
            >>> live.shortfall(20)
            [{'provider': 'b', 'got': 0.0, 'due': 0.25}]
        """
        return shortfall(self._state, n)

    def forget(self, *, group: object) -> None:
        """Drop a stray group, such as a typing error, from the running totals.

        Its rows then count as of unknown group. It comes back if another list names it.

        Args:
            group: The name of a group or a user group, or the parts of a crossed one. One that a
                fit, a share, the latest side table or an update that still holds names is refused.

        Example:
            >>> import polars as pl
            >>> from evenrank import Reranker
            >>> live = Reranker(k=2, min_impact=0.9).live(group="sex")
            >>> _ = live.transform(pl.DataFrame({"sex": ["f", "m", "ff"], "score": [3, 2, 1]}))
            >>> live.forget(group="ff")
            >>> live.checks_[0]["value"]
            1.0
        """
        forget_group(self._state, group)

    def _warn_if_newly_missed(self) -> None:
        """From list `settle` on, warn each time the totals go from meeting the target to not.

        Totals take longer to judge than a list to answer. So they are judged in steps once one
        list is a small part of them, or if they are very large.
        """
        state = self._state
        with state.lock:
            lists, extent = int(state.totals.cells[:, LISTS].sum()), state.extent
            weighed = min(lists, state.settings.window or lists)
            step = max(
                min(weighed // _STEPS_IN_TOTALS, _LONGEST_STEP),
                extent._replace(item=0).tallies // _TALLIES_PER_LIST,  # Items take little time.
            )
            if lists < max(state.settings.settle, self._judged_at + step):
                return
            judged = judge_totals(state.snapshot(copies_items=False))
            is_missed = not judged.is_met
            if is_missed and not self._has_warned:
                warnings.warn(judged.describe_miss(lists), TargetMissedWarning, stacklevel=3)
            self._has_warned, self._judged_at = is_missed, lists

    def __repr__(self) -> str:
        settings = self._state.settings
        window = "" if settings.window is None else f", window={settings.window}"
        return f"<{self._noun} for {settings.target}; settle={settings.settle}{window}>"
