"""The saved state of a `BalancedSLIM`: its weights, its training data and any fitted target."""

from dataclasses import asdict, replace
from typing import Literal, Self

import numpy as np

from evenrank.data.catalogue import ItemPairs
from evenrank.data.ratings import LARGEST_RATING
from evenrank.data.roles import Roles
from evenrank.data.sql.logs import kept_by_model
from evenrank.errors import InputError
from evenrank.fairness.checks import all_pass
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target
from evenrank.models.neighbors import Solution
from evenrank.models.slim.correction import Correction, item_ratios
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.judged import with_ratios_recounted
from evenrank.models.slim.settings import SlimSettings
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.toplists import TopLists
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.cost import CostRecord
from evenrank.models.storage.market import GroupsRecord, MarketRecord, restore_groups
from evenrank.models.storage.offsets import OffsetsRecord, UnservedRecord, unserved_records
from evenrank.models.storage.schema import (
    CheckRecord,
    Count,
    FavorableRecord,
    ModelRecord,
    Number,
    Record,
    check_records,
    restore_checks,
    restore_target,
)
from evenrank.storage.migrations import Fields


class SettingsRecord(Record):
    """`SlimSettings`, which checks the ranges of these values itself."""

    neighbors: str
    l1: float
    l2: float
    balance: float
    shares: str | dict[str, float]
    balance_for: list[str] | None
    use_ratings: bool
    min_rating: float | None
    max_neighbors: int | None
    tol: float
    half_life: float | None
    damp: bool
    repeats: bool


class SolutionRecord(Record):
    """The solver's `Solution`. `gap` is null where it is infinite.

    Arrays:
        weights: Sparse, [users, users] or [items, items].
    """

    objective: Number
    violation: Number
    converged: bool
    gap: Number | None
    path: str

    @classmethod
    def of(cls, solution: Solution, arrays: ArrayWriter) -> Self:
        arrays.add_csr("weights", solution.weights)
        return cls(
            objective=solution.objective,
            violation=solution.violation,
            converged=bool(solution.converged),
            gap=solution.gap if np.isfinite(solution.gap) else None,
            path=solution.path,
        )

    def restore(self, arrays: ArrayReader, size: int) -> Solution:
        return Solution(
            # The top-k kernel relies on scores that are not negative.
            weights=arrays.csr("weights", np.float32, (size, size), 0),
            objective=self.objective,
            violation=self.violation,
            converged=self.converged,
            gap=np.inf if self.gap is None else self.gap,
            path=self.path,
        )


class CorrectionRecord(Record):
    """A `Correction`: what `meet` fitted. `checks` is null if they are to be counted on demand.

    Arrays:
        lists.items, lists.scores: [users, k], the known users' lists. -1 is an empty slot.
        lifted: [`lifted`], the items that were listed from beyond a user's best.
    """

    offsets: OffsetsRecord
    market: MarketRecord
    pool: int
    satisfied: bool
    checks: list[CheckRecord] | None
    unserved: list[UnservedRecord]
    lifted: Count | None
    is_relative: bool = False

    @classmethod
    def of(cls, correction: Correction, problem: SlimProblem, arrays: ArrayWriter) -> Self:
        arrays.add("lists.items", correction.lists.items)
        arrays.add("lists.scores", correction.lists.scores)
        if correction.lifted is not None:
            arrays.add("lifted", correction.lifted)
        # The market has the items and their providers.
        catalogue = replace(correction.offsets.catalogue, pairs=ItemPairs())
        return cls(
            offsets=OffsetsRecord.of(replace(correction.offsets, catalogue=catalogue), arrays),
            market=MarketRecord.of(correction.market, problem.market, arrays),
            pool=correction.pool,
            satisfied=correction.satisfied,
            checks=None if correction.checks is None else check_records(correction.checks),
            unserved=unserved_records(correction.unserved),
            lifted=None if correction.lifted is None else len(correction.lifted),
            is_relative=correction.is_relative,
        )

    def restore(self, arrays: ArrayReader, problem: SlimProblem, target: Target) -> Correction:
        offsets = self.offsets.restore(arrays, target)
        market = self.market.restore(arrays, problem.market, len(problem.users), target)
        if (catalogue := market.catalogue) is not None:
            if "provider" in offsets.tables:
                # The providers' sizes are stored once, with the offsets.
                sized = offsets.catalogue
                if not sized.provider_ids.equals(catalogue.provider_ids):
                    raise InputError("its offsets are not those of its providers")
                catalogue = replace(
                    catalogue,
                    size=sized.size,
                    provider_sizes=sized.provider_sizes,
                    sold_out=sized.sold_out,
                )
            market, offsets = replace(market, catalogue=catalogue), offsets.for_catalogue(catalogue)
        n_items = len(market.items)
        shape = len(problem.users), min(target.k, n_items)
        lists = TopLists(
            arrays.array("lists.items", np.int32, shape, -1, n_items),
            arrays.array("lists.scores", np.float32, shape, 0),
        )
        if not shape[1] <= self.pool <= n_items:
            raise InputError("its pool of candidates has an impossible size")
        checks = lifted = None
        if self.lifted is not None or "lifted" in arrays:
            lifted = arrays.array("lifted", np.int32, [self.lifted or 0], 0, n_items)
        # Checks can be counted again only from lists whose candidates were not widened.
        if self.checks is not None or lifted is not None:
            checks = restore_checks(self.checks or (), target)
            if not checks or self.satisfied != all_pass(checks):
                raise InputError("its verdict is not that of its checks")
        return Correction(
            offsets=offsets,
            pool=self.pool,
            market=market,
            lists=lists,
            satisfied=self.satisfied,
            checks=checks,
            unserved=tuple(record.restore() for record in self.unserved),
            lifted=lifted,
            is_relative=self.is_relative,
        )


class RecommenderRecord(ModelRecord):
    """A `RecommenderState`. It has a `target` and a `correction` only after `meet`.

    `user_column` and `item_column` find the keys of side tables that a later target is given.

    Arrays:
        users, items: Their ids.
        history: Sparse, [users, items], the interactions that it was trained on.
        recent: [items], with a half-life: each item's count of interactions, weighted by age.
    """

    settings: SettingsRecord
    frame_kind: Literal["pandas", "polars"]
    user_column: str
    item_column: str
    user_groups: GroupsRecord | None
    item_groups: GroupsRecord | None
    solution: SolutionRecord
    correction: CorrectionRecord | None
    favorable: FavorableRecord | None = None
    expressions: Fields | None = None
    cost: CostRecord | None = None

    @classmethod
    def of(cls, state: RecommenderState, arrays: ArrayWriter) -> Self:
        problem, correction = state.fitted.problem, state.correction
        arrays.add_ids("users", problem.users)
        arrays.add_ids("items", problem.items)
        arrays.add_csr("history", problem.history)
        if problem.recent is not None:
            arrays.add("recent", problem.recent)
        return cls(
            target=correction.offsets.target.to_keywords() if correction else None,
            settings=SettingsRecord.model_validate(asdict(problem.settings)),
            frame_kind="pandas" if problem.kind == "pandas" else "polars",
            user_column=problem.users.name or "users",
            item_column=problem.items.name or "items",
            user_groups=GroupsRecord.of(problem.user_groups, "user_groups", arrays),
            item_groups=GroupsRecord.of(problem.item_groups, "item_groups", arrays),
            solution=SolutionRecord.of(state.fitted.solution, arrays),
            correction=CorrectionRecord.of(correction, problem, arrays) if correction else None,
            favorable=FavorableRecord.of(problem.outcome) if problem.outcome else None,
            expressions={**problem.expressions.stated()} or None,
            cost=CostRecord.of(state.cost, correction.offsets.target) if correction else None,
        )

    def restore(self, arrays: ArrayReader) -> RecommenderState:
        problem = self._problem(arrays)
        fitted = FittedSlim(problem, self.solution.restore(arrays, len(problem.predicted_ids)))
        if self.correction is None:
            if self.target is not None or "lists.items" in arrays:
                raise InputError("it lacks the offsets of its target")
            return RecommenderState(fitted)
        target = restore_target(self.target, Job.RECOMMENDER)
        correction = self.correction.restore(arrays, problem, target)
        state = RecommenderState(fitted, correction, self.cost.restore() if self.cost else None)
        if not item_ratios(target):
            return state
        return replace(state, correction=with_ratios_recounted(state.recommender))

    def _problem(self, arrays: ArrayReader) -> SlimProblem:
        settings = SlimSettings.checked(self.settings.model_dump())
        users = arrays.ids("users").alias(self.user_column)
        items = arrays.ids("items").alias(self.item_column)
        history = arrays.csr("history", np.float32, (len(users), len(items)), 0, 2 * LARGEST_RATING)
        if not history.data.any():
            raise InputError("it holds no interactions")
        recent = None
        if settings.half_life is not None:
            recent = arrays.array("recent", np.float32, [len(items)], 0, 2 * len(users))
            # The latest interaction alone weighs 1.
            if recent.sum() < 0.5:
                raise InputError("it holds no recent interactions")
        problem = SlimProblem(
            settings=settings,
            users=users,
            items=items,
            kind=self.frame_kind,
            history=history,
            user_groups=restore_groups(self.user_groups, "user_groups", arrays, len(users)),
            item_groups=restore_groups(self.item_groups, "item_groups", arrays, len(items)),
            recent=recent,
            outcome=self.favorable.restore("rating") if self.favorable else None,
            expressions=kept_by_model(Roles().overridden(self.expressions or {})),
        )
        if problem.groups is not None:
            # These raise InputError if the settings name a group that is not there.
            settings.wanted_shares(problem.groups, problem.active)
            settings.balanced_groups(problem.groups)
        return problem
