"""The loop that solves, widens the pools for whoever is short, and solves again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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
    """One solve: a source, the choice from its lists, and whether the limit was free to rise."""

    source: Source
    reranking: Reranking
    raises_limit: bool = False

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

        More candidates come before more changes. So the limit on a list's changes rises only when
        widening is over, or when it leaves fewer slots than are lacking.
        """
        kept = last = first
        stalls = 0
        for breadth in breadths:
            if last.reranking.satisfied or stalls > 1:
                break
            with stage("Widening the pools"):
                shortage = self.shortage(last.source, (last.reranking.rows, last.reranking.ranks))
                source = last.source.widened(shortage, breadth)
            if len(source.lists) > len(last.source.lists):
                last = self.attempt(source, last.raises_limit or shortage.is_beyond_limit)
                if last.fault < kept.fault:
                    kept, stalls = last, 0
                else:
                    stalls += 1
        if kept.reranking.satisfied:
            return kept
        if len((source := last.source.completed()).lists) > len(last.source.lists):
            last = self.attempt(source, raises_limit=True)
        elif self.target.change_limit is not None and not last.raises_limit:
            last = self.attempt(last.source, raises_limit=True)
        return min(kept, last, key=lambda attempt: attempt.fault)

    def attempt(self, source: Source, raises_limit: bool = False) -> Attempt[Source]:
        """Solve for the source's lists."""
        return Attempt(source, self.solved(source.lists, raises_limit), raises_limit)

    def solved(self, lists: Candidates, raises_limit: bool = False) -> Reranking:
        """`meet_target` for these lists."""
        return meet_target(
            lists,
            self.target,
            seed=self.seed,
            n_jobs=self.n_jobs,
            list_ids=self.list_ids,
            raises_limit=raises_limit,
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
