"""All that a recommender has learnt, and what is derived from it on first use."""

from dataclasses import dataclass
from functools import cached_property

from evenrank.fairness.checks import Check
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.correction import Correction, recheck
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.lister import Lister
from evenrank.models.slim.single import Directory


@dataclass(frozen=True)
class RecommenderState:
    fitted: FittedSlim
    correction: Correction | None = None
    reranking: Reranking | None = None  # not kept in a model file

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        if self.reranking is not None or self.correction is None:
            return self.reranking.outcomes if self.reranking else ()
        pool = Lister.of(self.fitted).everyone(self.correction.pool, n_jobs=None, client=None)
        return recheck(self.fitted.problem, pool, self.correction)

    @cached_property
    def lister(self) -> Lister:
        return Lister.of(self.fitted, self.correction)

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.fitted)
