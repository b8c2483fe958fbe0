"""The systems that an evaluation compares, and their training on each fold.

A system is one way to make lists: the popularity baseline, a model with some penalties, or such a
model re-ranked for a target. Only its lists and a few figures are kept, and not its weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.errors import InputError, check_number, option
from evenrank.evaluation.sweep import shared_among, target_label
from evenrank.fairness.target import Target
from evenrank.keywords import DEFAULT_K
from evenrank.limits import check_settings
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.correction import pool_size
from evenrank.models.slim.fit_cost import with_users_cost
from evenrank.models.slim.fit_target import check_market, fit_correction
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.inspection import Balance, measure_balance
from evenrank.models.slim.settings import SlimParams, SlimSettings
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.workers import Workers

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True, kw_only=True)
class ComparisonPlan:
    """What to compare.

    Attributes:
        params: The model's parameters.
        l1, l2, balance: Distinct values to try in place of its own, in every combination. Each
            pair of penalties is also tried unbalanced.
        targets: Each is met from each of those models, but for the unbalanced extra ones.
        pool: How many of each user's top-scoring items a target starts from.
    """

    params: SlimParams
    k: int = DEFAULT_K
    l1: Sequence[float] = ()
    l2: Sequence[float] = ()
    balance: Sequence[float] = ()
    targets: Sequence[Target] = ()
    pool: int | None = None
    client: "Client | None" = None

    @property
    def workers(self) -> Workers:
        """Where the training runs."""
        return Workers(self.params.n_jobs, self.client)

    @property
    def is_sweep(self) -> bool:
        """Whether anything has several values."""
        return any(len(values) > 1 for values in (self.l1, self.l2, self.balance, self.targets))


@dataclass(eq=False)
class System:
    """One way to make lists, and its results on the folds so far.

    Attributes:
        params: Its model's parameters. None for the popularity baseline.
        target: The target that it meets, if any.
        model: With a target, the system whose scores it re-ranks.
        baseline: The system to compare it with.
        asked: Whether the user asked for it. The others are only there to compare with.
        settings: The `params`, with the defaults that the first fold's training data gave.
        pair_scores: The first fold's scores for the pairs of the pairwise audit.
        lists: Every user's list, for each fold.
        eligible: For each fold, how many items of each group each user could be shown, if the
            items have groups.
        balances: The neighbourhoods' balance in each fold, if there are groups.
        fixes: The re-ranking in each fold, if there is a target.
    """

    name: str
    params: SlimParams | None = None
    target: Target | None = None
    model: "System | None" = None
    baseline: "System | None" = None
    asked: bool = False
    settings: SlimSettings | None = None
    pair_scores: np.ndarray | None = None
    lists: list[TopLists] = field(default_factory=list)
    eligible: list[np.ndarray] = field(default_factory=list)
    balances: list[Balance] = field(default_factory=list)
    fixes: list[Reranking] = field(default_factory=list)

    @property
    def satisfied(self) -> bool:
        """Whether its fitted lists met any target in every fold."""
        return all(fix.satisfied for fix in self.fixes)


def train_systems(
    data: Interactions,
    market: Marketplace,
    folds: Sequence[np.ndarray],
    plan: ComparisonPlan,
    score_pairs: Callable[[FittedSlim], np.ndarray] | None,
) -> list[System]:
    """Train every system of the plan on all but each fold in turn. The first is the baseline.

    `folds` are masks of the held-out pairs. `score_pairs` is given each model of the first fold.
    """
    for target in plan.targets:
        check_market(market, target)
        pool_size(plan.pool, target.k)
    systems = _line_up(data, plan)
    popular, params = systems[0], plan.params
    # Each target on each model is judged in every fold.
    intervals = shared_among(
        MetricSettings(random_state=params.random_state, n_jobs=params.n_jobs),
        len(folds) * sum(system.asked for system in systems),
    )
    for fold, held_out in enumerate(folds):
        training, weights = data.take(~held_out), None
        for model in systems:
            if model.params is None or model.target is not None:
                continue
            # Each solve starts from the one before, whose settings are the nearest.
            fitted = SlimProblem.of(training, model.params).solve(
                plan.workers, memory_budget=params.memory_budget, warm_start=weights
            )
            weights = fitted.solution.weights
            reranked = [system for system in systems if system.model is model]
            _record_fold(model, reranked, fitted, market, plan, intervals)
            if fold == 0 and score_pairs is not None:
                model.pair_scores = score_pairs(fitted)
        # Popularity does not depend on the weights, so the last model serves.
        by_popularity = TopKRecommender.of(fitted).by_popularity()
        popular.lists.append(by_popularity.for_all_users(plan.k, plan.workers))
        # Nor does what a user could be shown.
        offering = replace(
            TopKRecommender.of(fitted.in_market(market)), market=market.with_all_named()
        )
        if (eligible := offering.eligible(np.arange(len(data.users)))) is not None:
            for system in systems:
                system.eligible.append(eligible)
    return systems


def _record_fold(
    model: System,
    reranked: list[System],
    fitted: FittedSlim,
    market: Marketplace,
    plan: ComparisonPlan,
    intervals: MetricSettings,
) -> None:
    """Append one fold's results to a `model`, and to the systems that re-rank its scores."""
    size = pool_size(plan.pool, plan.k) if reranked else plan.k
    serving = fitted.in_market(market)
    best = TopKRecommender.of(serving).for_all_users(size, plan.workers)
    model.lists.append(best.head(plan.k))
    balance = measure_balance(fitted)
    for system in [model, *reranked]:
        system.settings = system.settings or fitted.problem.settings
        if balance is not None:
            system.balances.append(balance)
    for system in reranked:
        assert system.target is not None
        fit = fit_correction(
            serving,
            best,
            market,
            system.target,
            is_pool_given=plan.pool is not None,
            seed=plan.params.random_state,
            workers=plan.workers,
            intervals=intervals,
        )
        system.lists.append(fit.correction.lists)
        system.fixes.append(with_users_cost(fit.reranking, serving.problem, market))


def _line_up(data: Interactions, plan: ComparisonPlan) -> list[System]:
    """Every system of the plan, with its parameters checked before any is trained."""
    params = plan.params
    l1s: Sequence[float | None] = list(plan.l1) or [params.l1]
    l2s: Sequence[float | None] = list(plan.l2) or [params.l2]
    penalties = list(product(l1s, l2s))
    strengths = plan.balance or [params.balance]
    check_settings(len(penalties) * len(strengths) * (1 + len(plan.targets)))
    popular = System("Most popular" if params.half_life is None else "Recently popular")
    systems = [popular]
    for l1, l2 in penalties:
        unbalanced = replace(params, l1=l1, l2=l2, balance=0)
        problem = SlimProblem.of(data, unbalanced)
        if problem.groups is None and any(plan.balance):
            raise InputError(f"there is nothing to balance without {option(problem.group_role)}")
        swept = _if_swept("l1", l1, plan.l1) + _if_swept("l2", l2, plan.l2)
        plain = System(_name(problem.name, swept), unbalanced, baseline=popular)
        systems.append(plain)
        for strength in [0] if problem.groups is None else sorted(strengths):
            model = plain
            if strength:
                balanced = replace(unbalanced, balance=check_number("balance", strength))
                name = _name("BN-SLIM", swept + _if_swept("balance", strength, strengths))
                model = System(name, balanced, baseline=plain)
                systems.append(model)
            model.asked = not plan.targets
            for target in plan.targets:
                name = f"{model.name} + {target_label(target, plan.targets)}"
                systems.append(System(name, model.params, target, model, plain, asked=True))
    return systems


def _if_swept(name: str, value: float | None, values: Sequence[float]) -> list[str]:
    """A parameter's part of a system's name, which it has only if it takes several values."""
    return [f"{name} {value:g}"] if len(values) > 1 else []


def _name(family: str, settings: list[str]) -> str:
    return f"{family} ({', '.join(settings)})" if settings else family
