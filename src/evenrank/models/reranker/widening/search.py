"""The loop that solves, widens the pools for whoever is short, and solves again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.fairness.target import Target
from evenrank.models.reranker.outcomes import distance_outside, is_missed
from evenrank.models.reranker.reranking import meet_target
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.tallies import Chosen
from evenrank.models.reranker.widening.shortage import Shortage
from evenrank.runtime.progress import stage

# Candidates to add for each slot that is lacking, after each miss.
BREADTHS = (2, 8, 32)


class PairSource(Protocol):
    """The candidates so far, with the model that can score more. It grows by making a copy."""

    @property
    def lists(self) -> Candidates:
        """The candidates, as the solver takes them. Their items are those of `market`."""

    @property
    def market(self) -> Marketplace:
        """All the items, and a user for each list."""

    @property
    def is_open(self) -> np.ndarray:
        """bool[items], whether it may be added to a list."""

    def widened(self, shortage: Shortage, breadth: int) -> Self:
        """With pairs for these needs: more of them, the greater the `breadth`."""

    def completed(self) -> Self:
        """With every pair if they are few, and otherwise as it is."""


Source = TypeVar("Source", bound=PairSource)


@dataclass(frozen=True)
class Attempt(Generic[Source]):
    """One solve: a source, the choice from its lists, and whether it ignored the limit."""

    source: Source
    reranking: Reranking
    is_unlimited: bool = False

    @property
    def fault(self) -> tuple[bool, int, float]:
        """Less is better: whether it missed, how many it left unserved, and by how much."""
        missed = [check for check in self.reranking.outcomes if is_missed(check)]
        distance = sum(distance_outside(check) for check in missed if not math.isnan(check.value))
        return bool(missed), len(self.reranking.unserved), distance


@dataclass(frozen=True, kw_only=True)
class PoolSearch:
    """Meets a target from pools that widen. `list_ids` name any lists that are left short."""

    target: Target
    seed: int
    n_jobs: int | None
    list_ids: pl.Series

    def run(self, first: Attempt[Source], breadths: Sequence[int] = BREADTHS) -> Attempt[Source]:
        """The first attempt that meets the target, or else the narrowest that came nearest.

        More candidates come before more changes, so the limit on a list's changes rises last. Once
        it leaves fewer slots than are lacking, the pools are judged with no limit, which takes one
        solve each and not a search for the least limit.
        """
        attempts, widest, stalls, is_unlimited = [first], first.source, 0, first.is_unlimited
        for breadth in breadths:
            last = attempts[-1]
            if last.reranking.satisfied or stalls > 1:
                break
            with stage("Widening the pools"):
                shortage = self.shortage(last.source, (last.reranking.rows, last.reranking.ranks))
                # Even if it gains no candidate, it remembers the pairs that were of no use.
                widest = widest.widened(shortage, breadth)
            if len(widest.lists) > len(last.source.lists):
                is_unlimited |= shortage.is_beyond_limit
                attempts.append(self.attempt(widest, is_unlimited=is_unlimited))
                stalls = 0 if _nearest(attempts) is attempts[-1] else stalls + 1
        kept = _nearest(attempts)
        if kept.reranking.satisfied and not kept.is_unlimited:
            return kept
        source = widest if kept.reranking.satisfied else widest.completed()
        unlimited = None
        if len(source.lists) == len(widest.lists):
            if self.target.change_limit is None:
                return kept
            if kept.is_unlimited:
                source, unlimited = kept.source, kept.reranking
        raised = Attempt(source, self.solved(source.lists, raises_limit=True, unlimited=unlimited))
        return _nearest([*(attempt for attempt in attempts if not attempt.is_unlimited), raised])

    def attempt(self, source: Source, *, is_unlimited: bool = False) -> Attempt[Source]:
        """Solve for the source's lists, at the target's limit on changes or with none."""
        search = (
            replace(self, target=self.target.replace(max_changed=None)) if is_unlimited else self
        )
        return Attempt(source, search.solved(source.lists), is_unlimited)

    def solved(
        self, lists: Candidates, *, raises_limit: bool = False, unlimited: Reranking | None = None
    ) -> Reranking:
        """`meet_target` for these lists."""
        return meet_target(
            lists,
            self.target,
            seed=self.seed,
            n_jobs=self.n_jobs,
            list_ids=self.list_ids,
            raises_limit=raises_limit,
            unlimited=unlimited,
        )

    def shortage(self, source: PairSource, chosen: Chosen, *, for_equity: bool = True) -> Shortage:
        """What these rows of the source's lists lack."""
        return Shortage(
            market=source.market,
            is_open=source.is_open,
            target=self.target,
            lists=source.lists,
            rows=chosen[0],
            ranks=chosen[1],
            seed=self.seed,
            for_equity=for_equity,
        )


def _nearest(attempts: Sequence[Attempt[Source]]) -> Attempt[Source]:
    """The first of those that came nearest."""
    return min(attempts, key=lambda attempt: attempt.fault)
