"""A recommender's evaluation from start to finish: split, train, audit, and pick the best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from evenrank.auditing.result import Audit
from evenrank.data.entity_reader import AttributeLike
from evenrank.data.frames import TableLike
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.data.roles import Outcomes, Roles
from evenrank.errors import InputError, check_choice, check_count, check_number, note, option
from evenrank.evaluation.recommender.audits import Auditor, score_pairs
from evenrank.evaluation.recommender.reading import Sources, read_with_market
from evenrank.evaluation.recommender.results import Measured, RecommenderEvaluation, mean_or_nan
from evenrank.evaluation.recommender.systems import ComparisonPlan, System, train_systems
from evenrank.evaluation.recommender.tradeoff import tradeoff_of
from evenrank.evaluation.sweep import preference, swept_targets, swept_values
from evenrank.fairness.target import TargetLike, resolve_target
from evenrank.keywords import DEFAULT_K, OutcomeKeywords, check_keywords
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.cost.figures import Cost
from evenrank.models.reranker.cost.ledger import Ledger
from evenrank.models.slim import BalancedSLIM
from evenrank.models.slim.correction import closed_items
from evenrank.models.slim.market import MarketColumns, capacities_by_id, stated_target
from evenrank.models.slim.settings import LARGEST_PENALTY
from evenrank.models.slim.splits import (
    METHODS,
    Split,
    given_split,
    has_timeline,
    random_split,
    time_split,
)

if TYPE_CHECKING:
    from distributed import Client

_FOLDS = 5


def evaluate_recommender(
    model: BalancedSLIM,
    table: TableLike | sparse.spmatrix | sparse.sparray,
    *,
    target: TargetLike | None = None,
    k: int | None = None,
    split: str | None = None,
    folds: int | None = None,
    test_share: float | None = None,
    test: TableLike | None = None,
    l1: float | Sequence[float] | None = None,
    l2: float | Sequence[float] | None = None,
    balance: float | Sequence[float] | None = None,
    pool: int | None = None,
    users: TableLike | None = None,
    items: TableLike | None = None,
    group: AttributeLike | None = None,
    user_group: AttributeLike | None = None,
    category: AttributeLike | None = None,
    provider: AttributeLike | None = None,
    by: AttributeLike | None = None,
    unknown: str | Sequence[str] | None = None,
    protected: str | None = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    favorable: Outcomes | None = None,
    timestamp: str | None = None,
    timezone: str | None = None,
    where: str | None = None,
    derive: Mapping[str, str] | None = None,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    client: "Client | None" = None,
    **keywords: object,
) -> RecommenderEvaluation:
    """`evenrank.evaluate` for a recommender, which documents the arguments.

    `keywords` are those of `OutcomeKeywords`, each as one value or as a list to sweep.
    """
    check_keywords("evaluate", keywords, OutcomeKeywords)
    method = _asked_method(split, folds, test_share, has_test=test is not None)
    is_swept = swept_values("capacity", keywords.get("capacity")) is not None
    given = MarketColumns(
        group=group,
        user_group=user_group,
        category=category,
        provider=provider,
        by=by,
        capacity=None if is_swept else capacities_by_id(keywords),
        unknown=unknown,
    )
    target = getattr(model, "target_", None) if target is None else target
    targets = []
    if any(value is not None for value in (target, pool, *keywords.values())):
        base = resolve_target(target, {})  # So that a file is read once.
        targets = swept_targets(keywords, partial(stated_target, base, k, given=given))
        k = targets[0].k
    plan = ComparisonPlan(
        params=model,
        k=DEFAULT_K if k is None else check_count("k", k),
        l1=_penalties("l1", l1),
        l2=_penalties("l2", l2),
        balance=_penalties("balance", balance),
        targets=targets,
        pool=pool,
        client=client,
    )

    sources = Sources(
        interactions=table,
        test=test,
        users=users,
        items=items,
        roles=Roles(
            user=user, item=item, rating=rating, timestamp=timestamp, timezone=timezone
        ).overridden({"favorable": favorable, "where": where, "derive": derive}),
        header=columns,
        encoding=encoding,
    )
    data, market = read_with_market(
        sources,
        given,
        targets[0] if targets else None,
        use_genres=True,
        timed=None if method is None else method != "random",
        dated=model.half_life is not None,
        repeats=model.repeats,
    )
    if method is None:
        method = "time" if has_timeline(data, model.repeats) else "random"
        data = data if method == "time" else data.rated_until()
    settings = MetricSettings(protected, random_state=model.random_state, n_jobs=model.n_jobs)
    auditor = Auditor(data, plan.k, settings, market)
    if test is not None:
        held_out = given_split(data)
    elif method == "random":
        held_out = random_split(data, _FOLDS if folds is None else folds, model.random_state)
    else:
        per_user = method == "user-time"
        held_out = time_split(data, test_share, per_user=per_user, repeats=model.repeats)
    return compare_systems(held_out, plan, auditor)


def _asked_method(
    split: str | None, folds: int | None, test_share: float | None, *, has_test: bool
) -> str | None:
    """The method that the arguments ask for, or None if the log's times are to decide.

    A test table needs no times, and so counts as "random".
    """
    if split is not None:
        split = check_choice("split", split, METHODS)
    if has_test and split not in (None, "random"):
        raise InputError(f"give {option('test')} or {option('split')}, but not both")
    if split is None and (has_test or folds is not None):
        split = "random"
    if test_share is not None and split == "random":
        by_time = f"{option('split', 'time')} or {option('split', 'user-time')}"
        raise InputError(f"{option('test_share')} goes with {by_time}")
    return "time" if split is None and test_share is not None else split


def compare_systems(split: Split, plan: ComparisonPlan, auditor: Auditor) -> RecommenderEvaluation:
    """Train the plan's systems on each fold of the auditor's data, and audit their lists."""
    relevant = split.relevant(auditor.data, plan.params.min_rating, plan.params.repeats)
    data = split.visible(auditor.data)
    auditor = replace(auditor, data=data)
    if not any(mask.any() for mask in relevant):
        raise InputError("no held-out interaction counts as liked, so there is nothing to find")
    _note_cold_starts(data, split)
    drawn = auditor.drawn_pairs(relevant[0])
    scorer = None if drawn is None else partial(score_pairs, drawn)
    systems = train_systems(data, auditor.market, split.folds, plan, scorer)

    audits: dict[System, Audit] = {}

    def measure(system: System) -> Measured:
        if system not in audits:
            audits[system] = auditor.held_out(system.lists, system.eligible, relevant)
        return Measured(system, audits[system], _item_coverage(system, auditor.market))

    asked = [system for system in systems if system.asked]
    tested = asked[0]
    if len(asked) > 1:
        tested = max(asked, key=lambda system: _preference(measure(system)))
    # The tested system gets the full audit, which also yields that of its baseline.
    baseline, ever_trained = tested.baseline, ~np.logical_and.reduce(split.folds)
    assert baseline is not None
    full = auditor.held_out(
        tested.lists, tested.eligible, relevant, baseline.lists, ever_trained, tested.target
    )
    audits |= {tested: full, baseline: full.baseline or full}
    measured = [measure(system) for system in systems]

    pairwise, model = None, tested.model or tested
    if drawn is not None and model.pair_scores is not None:
        unbalanced = None if model.baseline is None else model.baseline.pair_scores
        pairwise = auditor.pairwise(drawn, model.pair_scores, unbalanced)
    return RecommenderEvaluation(
        data=data,
        split=split.description,
        k=plan.k,
        systems=measured,
        tested=measured[systems.index(tested)],
        cost=_held_out_cost(tested, auditor, relevant),
        pairwise=pairwise,
        tradeoff=tradeoff_of(data, plan, measured[1:]) if plan.is_sweep else None,
    )


def _held_out_cost(system: System, auditor: Auditor, relevant: Sequence[np.ndarray]) -> Cost | None:
    """What any target costs over all folds, against the lists of the model that it re-ranks."""
    if system.model is None:
        return None
    before, after = (auditor.ndcg(each.lists, relevant) for each in (system.model, system))
    return Ledger.of_folds([fix.ledger for fix in system.fixes if fix.ledger], before, after).cost


def _penalties(name: str, given: float | Sequence[float] | None) -> list[float]:
    """The distinct values to try for a parameter; none if the model's own is to be used."""
    if given is None:
        return []
    values = swept_values(name, given) or [given]
    return list(dict.fromkeys(check_number(name, value, high=LARGEST_PENALTY) for value in values))


def _preference(measured: Measured) -> tuple[float, ...]:
    """A sort key that is largest for the system to headline. NDCG settles any tie."""
    accuracy, system = np.nan_to_num(measured.ndcg), measured.system
    if system.target is None:
        return (accuracy,)
    return *preference(system.target, system.satisfied, measured.headline.verdict), accuracy


def _note_cold_starts(data: Interactions, split: Split) -> None:
    held_out = split.folds[0]
    cold = np.setdiff1d(data.user_codes[held_out], data.user_codes[~held_out])
    if len(cold):
        where = " of the first fold" if len(split.folds) > 1 else ""
        note(
            f"{len(cold):,} users in the test data{where} have no training interactions; "
            "every system gives them the most popular items"
        )


def _item_coverage(system: System, market: Marketplace) -> float:
    """The share of the items on offer that a fold's lists hold, as a mean over the folds."""
    on_offer = np.setdiff1d(np.arange(len(market.items)), closed_items(market))
    shown = [int(np.isin(on_offer, lists.items).sum()) for lists in system.lists]
    return mean_or_nan(shown) / (len(on_offer) or np.nan)
