"""All that a recommender has learnt, and what is derived from it on first use."""

from dataclasses import dataclass
from functools import cached_property

from evenrank.fairness.checks import Check
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.correction import Correction, Pairs
from evenrank.models.slim.fit_target import recheck
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.single import IdIndex
from evenrank.models.slim.top_k import TopKRecommender


@dataclass(frozen=True)
class RecommenderState:
    fitted: FittedSlim
    correction: Correction | None = None
    # A model file keeps neither of these.
    reranking: Reranking | None = None
    added: Pairs | None = None  # to the users' best items, for the target

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        if self.correction is None:
            return ()
        if self.correction.checks is not None:
            return self.correction.checks
        pool = TopKRecommender.of(self.fitted).everyone(
            self.correction.pool, n_jobs=None, client=None
        )
        return recheck(pool, self.correction)

    @cached_property
    def serving(self) -> FittedSlim:
        """With all the items that can be offered, and the groups that new users can be in."""
        return self.fitted.in_market(self.correction.market) if self.correction else self.fitted

    @cached_property
    def lister(self) -> TopKRecommender:
        return TopKRecommender.of(self.serving, self.correction)

    @cached_property
    def directory(self) -> IdIndex:
        return IdIndex(self.serving)
