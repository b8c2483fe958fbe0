"""Training every system of a comparison on each fold, and keeping what will be measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.errors import InputError, check_number, option
from evenrank.fairness.target import Target
from evenrank.limits import check_limit
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.result import Reranking
from evenrank.models.slim.correction import pool_size
from evenrank.models.slim.fit_target import check_market, fit_correction
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.inspection import Balance, measure_balance
from evenrank.models.slim.settings import SlimSettings
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists

POPULAR = "Most popular", "Recently popular"  # without a half-life, and with one
_MOST_SYSTEMS = 200


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`BalancedSLIM`'s `params`, and the values to try in place of three of them.

    Each pair of `l1` and `l2` is also tried unbalanced. Each of `targets` is met from each model
    that was asked for, starting from `pool` items.
    """

    params: Mapping[str, Any]
    k: int = 10
    l1: Sequence[float] = ()
    l2: Sequence[float] = ()
    balance: Sequence[float] = ()
    targets: Sequence[Target] = ()
    pool: int | None = None
    client: Any = None

    def values(self, name: str) -> list[Any]:
        return list(dict.fromkeys(getattr(self, name))) or [self.params[name]]


@dataclass(eq=False)
class System:
    """One way to make lists, and its results on each fold so far.

    `model` is the system whose scores a target re-ranks, and `baseline` the one to compare with.
    `settings` are the `params` with the defaults that the first fold's training data gave. A system
    that was not `asked` for is only there to compare with.
    """

    name: str
    params: Mapping[str, Any] | None = None
    target: Target | None = None
    model: "System | None" = None
    baseline: "System | None" = None
    settings: SlimSettings | None = None
    asked: bool = False
    pair_scores: np.ndarray | None = None
    lists: list[TopLists] = field(default_factory=list)
    balances: list[Balance] = field(default_factory=list)
    fixes: list[Reranking] = field(default_factory=list)


def compare(
    data: Interactions,
    market: Marketplace,
    folds: Sequence[np.ndarray],
    plan: Plan,
    score_pairs: Callable[[FittedSlim], np.ndarray] | None,
) -> list[System]:
    """Train on all but each fold in turn. `score_pairs` is given each model of the first fold."""
    for target in plan.targets:
        check_market(market, target)
        pool_size(plan.pool, target.k)
    systems = _line_up(data, plan)
    models = [system for system in systems if system.params and not system.target]
    how = {"n_jobs": plan.params["n_jobs"], "client": plan.client}
    # One held-out half in each fold has to pass, so they share the chance of an error.
    seed, confidence = plan.params["random_state"], 1 - 0.05 / len(folds)
    intervals = MetricSettings(confidence=confidence, random_state=seed, n_jobs=how["n_jobs"])
    for fold, held_out in enumerate(folds):
        training, weights = data.take(~held_out), None
        for model in models:
            assert model.params is not None
            problem = SlimProblem.of(training, model.params)
            # Each solve starts from the one before, whose settings are the nearest.
            fitted = problem.solve(
                warm_start=weights, memory_budget=plan.params["memory_budget"], **how
            )
            weights = fitted.solution.weights
            _record(
                model, fitted, [s for s in systems if s.model is model], market, plan, intervals
            )
            if fold == 0 and score_pairs is not None:
                model.pair_scores = score_pairs(fitted)
        systems[0].lists.append(TopKRecommender.of(fitted).without_scores().everyone(plan.k, **how))
    return systems


def _record(
    model: System,
    fitted: FittedSlim,
    fixed: list[System],
    market: Marketplace,
    plan: Plan,
    intervals: MetricSettings,
) -> None:
    n_jobs = plan.params["n_jobs"]
    size = pool_size(plan.pool, plan.k) if fixed else plan.k
    serving = fitted.in_market(market)
    best = TopKRecommender.of(serving).everyone(size, n_jobs=n_jobs, client=plan.client)
    model.lists.append(best.head(plan.k))
    balance = measure_balance(fitted)
    for system in [model, *fixed]:
        system.settings = system.settings or fitted.problem.settings
        system.balances += [] if balance is None else [balance]
    for system in fixed:
        assert system.target is not None
        correction, fix, _ = fit_correction(
            serving,
            best,
            market,
            system.target,
            is_pool_given=plan.pool is not None,
            seed=plan.params["random_state"],
            n_jobs=n_jobs,
            client=plan.client,
            intervals=intervals,
        )
        system.lists.append(correction.lists)
        system.fixes.append(fix)


def _line_up(data: Interactions, plan: Plan) -> list[System]:
    """Every system of the plan, checked before any is trained."""
    penalties = list(product(plan.values("l1"), plan.values("l2")))
    strengths = plan.values("balance")
    count = len(penalties) * len(strengths) * (1 + len(plan.targets))
    check_limit("settings to compare", count, _MOST_SYSTEMS, "Give fewer values.")
    systems = [System(POPULAR[plan.params["half_life"] is not None])]
    for l1, l2 in penalties:
        params = {**plan.params, "l1": l1, "l2": l2, "balance": 0}
        problem = SlimProblem.of(data, params)
        swept = [name for name in ("l1", "l2") if len(plan.values(name)) > 1]
        shown = [f"{name} {params[name]:g}" for name in swept]
        plain = System(_name(problem.name, shown), params, baseline=systems[0])
        systems.append(plain)
        if problem.groups is None and any(plan.balance):
            role = "user_group" if problem.on_users else "group"
            raise InputError(f"there is nothing to balance without {option(role)}")
        for strength in sorted(strengths) if problem.groups is not None else [0]:
            model = plain
            if strength:
                balanced = {**params, "balance": check_number("balance", strength)}
                own = [f"balance {strength:g}"] if len(strengths) > 1 else []
                model = System(_name("BN-SLIM", shown + own), balanced, baseline=plain)
                systems.append(model)
            model.asked = not plan.targets
            systems += [
                System(
                    f"{model.name} + {_brief(target)}",
                    model.params,
                    target,
                    model,
                    plain,
                    asked=True,
                )
                for target in plan.targets
            ]
    return systems


def _name(family: str, settings: list[str]) -> str:
    return f"{family} ({', '.join(settings)})" if settings else family


def _brief(target: Target) -> str:
    bounds = {"impact": target.min_impact, "exposure": target.min_exposure, "equity": target.equity}
    bounds |= {f"{group} ≥": share for group, share in (target.min_share or {}).items()}
    bounds |= {f"{group} ≤": share for group, share in (target.max_share or {}).items()}
    parts = [f"{name} {bound:g}" for name, bound in bounds.items() if bound is not None]
    if target.provider_floor is not None:
        parts.append(f"floor {target.provider_floor:g}")
    if target.capacity is not None:
        parts.append(f"capacity {target.capacity}")
    if target.max_per_provider is not None:
        parts.append(f"{target.max_per_provider} per provider")
    return ", ".join(parts)
