"""All that a `BalancedSLIM` has learnt, and what serving derives from it on first use."""

from dataclasses import dataclass
from functools import cached_property

from evenrank.errors import InputError, check_choice, check_count
from evenrank.fairness.checks import Check
from evenrank.keywords import DEFAULT_K
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.correction import Correction
from evenrank.models.slim.fit_target import check_stored_lists
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.single import IdIndex
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.tuning import Tuning
from evenrank.models.slim.workers import Workers


@dataclass(frozen=True)
class RecommenderState:
    """The trained weights and any outcome target. A model file keeps the first three attributes.

    Attributes:
        fitted: The training data and the weights.
        correction: What `meet` found, if it was called.
        cost: What that cost. None from a file of an earlier release.
        reranking: The figures of that call, for reports.
        tuning: What `fit(tune=True)` found.
    """

    fitted: FittedSlim
    correction: Correction | None = None
    cost: Cost | None = None
    reranking: Reranking | None = None
    tuning: Tuning | None = None

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The target's checks. If the state lacks them, computing them scores every user."""
        if self.correction is None:
            return ()
        if self.correction.checks is not None:
            return self.correction.checks
        best = TopKRecommender.of(self.fitted).for_all_users(self.correction.pool, Workers())
        return check_stored_lists(best, self.recommender)

    @cached_property
    def serving(self) -> FittedSlim:
        """The model with all the items that can be offered, and the groups of new users."""
        return self.fitted.in_market(self.correction.market) if self.correction else self.fitted

    @cached_property
    def recommender(self) -> TopKRecommender:
        """Makes the known users' lists, under any target."""
        return TopKRecommender.of(self.serving, self.correction)

    @cached_property
    def ids(self) -> IdIndex:
        """Finds the codes of single ids."""
        return IdIndex(self.serving)

    def checked_request(
        self, k: int | None, history: object, group: object, unknown: str
    ) -> tuple[int, bool]:
        """Check a request. Returns its list's length, and whether an unknown id is an error."""
        if group is not None and history is None:
            raise InputError("a group goes with a history; the model has its own users' groups")
        default = DEFAULT_K if self.correction is None else self.correction.offsets.target.k
        strict = check_choice("unknown", unknown, ("popular", "error")) == "error"
        return default if k is None else check_count("k", k), strict
