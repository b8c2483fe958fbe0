"""What the live re-ranker and the live recommender have in common."""

import warnings

from evenrank.errors import TargetMissedWarning
from evenrank.fairness.checks import all_pass
from evenrank.fairness.target import Target
from evenrank.models.base import Model
from evenrank.models.live.checks import judge_totals
from evenrank.models.live.snapshot import KIND
from evenrank.models.live.state import LiveState


class LiveModel(Model[LiveState]):
    """Base class of the live models: a `LiveState`, and the verdict on its running totals."""

    # Both models save only their state, and so write the same kind of file.
    kind = KIND
    _state: LiveState
    _noun = "live model"

    def __init__(self, state: LiveState) -> None:
        self._state, self._has_warned = state, False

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
        return all_pass(self._state.checks)

    def _warn_if_newly_missed(self) -> None:
        """From list `settle` on, warn each time the totals go from meeting the target to not."""
        snapshot = self._state.snapshot()
        if snapshot.lists >= snapshot.settings.settle:
            judged = judge_totals(snapshot)
            is_missed = not all_pass(judged.checks)
            if is_missed and not self._has_warned:
                message = judged.describe_miss(snapshot.lists)
                warnings.warn(message, TargetMissedWarning, stacklevel=3)
            self._has_warned = is_missed

    def __repr__(self) -> str:
        settings = self._state.settings
        window = "" if settings.window is None else f", window={settings.window}"
        return f"<{self._noun} for {settings.target}; settle={settings.settle}{window}>"
