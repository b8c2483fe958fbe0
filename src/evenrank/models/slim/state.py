"""All that a recommender has learnt, and what is derived from it on first use."""

from dataclasses import dataclass
from functools import cached_property

from evenrank.models.slim.correction import Correction
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.lister import Lister
from evenrank.models.slim.single import Directory


@dataclass(frozen=True)
class RecommenderState:
    fitted: FittedSlim
    correction: Correction | None = None

    @cached_property
    def lister(self) -> Lister:
        return Lister.of(self.fitted, self.correction)

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.fitted)
