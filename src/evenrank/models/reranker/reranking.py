"""Meeting a target: rows that meet it exactly, offsets for new lists, and a check of those."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.categories import Categories
from evenrank.data.groups import match_names, translate
from evenrank.data.ids import lookup_ids, stack_ids
from evenrank.data.pool import Pool
from evenrank.data.splits import random_folds
from evenrank.errors import TargetMissedWarning, check_count, listing, note, option
from evenrank.fairness.checks import FAIL, all_pass, severity
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.result import Chosen, Reranking
from evenrank.models.reranker.slots import Slots, gather
from evenrank.models.reranker.small_groups import set_aside_in
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.models.reranker.solvers.solve import DualSolution, choose_rows, find_prices
from evenrank.models.reranker.tallies import Tallies
from evenrank.models.reranker.unserved import describe_unserved, find_unserved
from evenrank.runtime.progress import stage

# A category that is shown this many times keeps half of its fitted offsets.
_SHRINKAGE_ROWS = 10
_MISSES_NAMED = 5


def rerank(
    lists: Candidates,
    target: Target,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    intervals: MetricSettings | None = None,
    list_ids: pl.Series | None = None,
) -> Reranking:
    """Choose the top k of every list so that the target holds, giving up the least score."""
    result = meet_target(lists, target, seed=seed, n_jobs=n_jobs, list_ids=list_ids)
    return concluded(result, lists, n_jobs=n_jobs, intervals=intervals)


def meet_target(
    lists: Candidates,
    target: Target,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    list_ids: pl.Series | None = None,
) -> Reranking:
    """`rerank` with no held-out check and no warning, for a caller who may try other lists."""
    seed = check_count("random_state", seed, 0)
    with stage("Meeting the target"):
        priced = find_prices(SelectionProblem(lists, target, seed, n_jobs))
        problem, after = priced.problem, _within_capacity(priced.problem, choose_rows(priced))
    before = problem.order[problem.plain], problem.slots.ranks
    if target.capacity is not None or target.max_per_provider is not None:
        before = _untouched(lists, target.k, seed, n_jobs)
    result = Reranking.of(problem.tallies, _offsets(priced, seed), before, after)
    if not result.satisfied:
        unserved = find_unserved(problem, priced.dual.goal, problem.tallies.counts(*after))
        result = replace(result, unserved=tuple(unserved))
    if target.capacity is not None:
        result = result.with_capacity_gaps(lists, list_ids)
    return replace(result, fitted=True)


def concluded(
    result: Reranking, lists: Candidates, *, n_jobs: int | None, intervals: MetricSettings | None
) -> Reranking:
    """What `meet_target` gave for these lists, with its held-out check. A miss is warned of."""
    target = result.offsets.target
    with stage("Checking on held-out lists"):
        halves = _held_out(lists, target, result.offsets.seed, n_jobs)
    if halves is not None:
        new, applied = halves
        result = replace(result, held_out=applied.outcomes)
        if intervals is not None:
            pool = Pool.of(new, target.k, vouched=True)
            evidence = AuditData(new.with_lists(applied.rows, applied.ranks), pool=pool)
            result = replace(result, held_out_intervals=check_target(evidence, target, intervals))
    warn_of_misses(result)
    return result


def fit_offsets(lists: Candidates, target: Target, seed: int, n_jobs: int | None) -> Offsets:
    """The offsets alone, with no exact choice of rows."""
    return _offsets(find_prices(SelectionProblem(lists, target, seed, n_jobs)), seed)


def in_fitted_terms(lists: Candidates, offsets: Offsets) -> Candidates:
    """With the fitted categories and providers, so that a batch is judged on those it lacks too."""
    if lists.categories is not None and offsets.categories:
        # A fitted category may be absent here; code -1 selects the empty column that is added.
        membership = np.pad(lists.categories.membership, ((0, 0), (0, 1)))
        columns = match_names(offsets.categories, lists.categories.names)
        fitted = Categories(lists.categories.codes, membership[:, columns], offsets.categories)
        lists = replace(lists, categories=fitted)
    own, known = lists.catalogue, offsets.catalogue
    if "provider" not in offsets.tables or not own or own.is_listed or lists.providers is None:
        return lists
    codes = lookup_ids(known.provider_ids, own.provider_ids)
    new = np.flatnonzero(codes < 0)
    codes[new] = len(known.provider_ids) + np.arange(len(new))
    catalogue = replace(
        own,
        is_listed=known.is_listed,
        size=known.size + int(own.provider_sizes[new].sum()),
        provider_ids=stack_ids([known.provider_ids, own.provider_ids.gather(new)]),
        provider_sizes=np.append(known.provider_sizes, own.provider_sizes[new]),
    )
    return replace(lists, catalogue=catalogue, providers=translate(lists.providers, codes))


def check_lists(
    lists: Candidates, target: Target, rows: np.ndarray, ranks: np.ndarray
) -> tuple[TallyCheck, ...]:
    """What these rows reach at these ranks."""
    return Tallies(lists, target).checks((rows, ranks), (rows, ranks))


def apply_offsets(lists: Candidates, offsets: Offsets, n_jobs: int | None) -> Reranking:
    """Re-rank lists to which the offsets were not fitted, and measure what that reaches."""
    lists, target = in_fitted_terms(lists, offsets), offsets.target
    before = _untouched(lists, target.k, offsets.seed, n_jobs)
    result = Reranking.of(
        Tallies(lists, target), offsets, before, offsets.apply(lists, None, n_jobs)
    )
    return result if target.capacity is None else result.with_capacity_gaps(lists, None)


def warn_of_shortfall(checks: Sequence[TallyCheck]) -> None:
    if any(check.missed for check in checks):
        can_mend = any(check.verdict == FAIL for check in checks)
        warnings.warn(
            f"the offsets leave these lists short of the target: {describe_misses(checks)}"
            + ". Fitting to these lists meets it exactly, if they allow it" * can_mend,
            TargetMissedWarning,
            stacklevel=4,
        )


def describe_misses(checks: Sequence[TallyCheck]) -> str:
    missed = sorted((own for own in checks if own.missed), key=severity)
    more = [f"and {len(missed) - _MISSES_NAMED} more"] if len(missed) > _MISSES_NAMED else []
    return "; ".join([*map(str, missed[:_MISSES_NAMED]), *more])


def _untouched(lists: Candidates, k: int, seed: int, n_jobs: int | None) -> Chosen:
    order, scores, draws, lengths = gather(lists, seed)
    slots = Slots(lengths, k, n_jobs)
    return order[slots.fill(scores, draws)], slots.ranks


def _within_capacity(problem: SelectionProblem, chosen: np.ndarray) -> Chosen:
    """The candidates' own rows. Should a search have left an item over its capacity, it is cut."""
    lists, target, ranks = problem.tallies.lists, problem.target, problem.slots.ranks
    rows = problem.order[chosen if target.by_position else np.sort(chosen)]
    if not (target.capacity and lists.catalogue) or lists.items is None:
        return rows, ranks
    items, limits = lists.items[rows], lists.catalogue.limits(target.capacity)
    if (np.bincount(items, minlength=len(limits)) <= limits).all():
        return rows, ranks
    by_item = np.lexsort([ranks, items])
    turns = np.arange(len(rows)) - np.searchsorted(*[items[by_item]] * 2)
    rows = rows[np.sort(by_item[turns < limits[items[by_item]]])]
    return rows, np.arange(1, len(rows) + 1) - np.searchsorted(*[lists.queries[rows]] * 2)


def _offsets(priced: DualSolution, seed: int) -> Offsets:
    problem, dual, _ = priced
    lists, target, layers = problem.tallies.lists, problem.target, problem.tallies.layers
    of_users = next((own for own in layers if own.table == "category"), None)
    offsets = Offsets(
        target=target,
        tables={},
        groups=lists.groups.names if lists.groups and target.is_on_groups else (),
        categories=tuple(map(str, of_users.categories)) if of_users else (),
        user_groups=tuple(of_users.names) if of_users else (),
        segments=lists.segments.names if lists.segments else (),
        catalogue=lists.catalogue or Catalogue(size=0),
        jitter=float(problem.spread * dual.jitter) if dual.prices.any() else 0.0,
        seed=seed,
        set_aside=set_aside_in(lists),
    )
    offsets.tables.update({name: np.zeros(shape) for name, shape in offsets.shapes().items()})
    for layer in layers:
        prices, columns = problem.spread * layer.of(dual.prices), slice(None)
        if layer.table == "category":
            # An offset fitted to a handful of rows is mostly their noise.
            shown = layer.of(problem.before.tallies).sum(axis=2, keepdims=True)
            prices = prices * shown / (shown + _SHRINKAGE_ROWS)
        elif layer.bounds[0].is_share:
            columns = match_names(list(layer.names), offsets.groups)  # type: ignore[assignment]
        offsets.tables[layer.table][layer.scope, :, columns] += prices
    return offsets


def _held_out(
    lists: Candidates, target: Target, seed: int, n_jobs: int | None
) -> tuple[Candidates, Reranking] | None:
    """One split, not two pooled: each half's error would cancel the other's and flatter both."""
    offered = lists.queries if lists.masked is None else lists.queries[~lists.masked]
    filled = np.flatnonzero(np.bincount(offered))
    if len(filled) < 2:
        return None
    is_held_out = np.arange(lists.n_queries) % 2 == 1
    is_held_out[filled] = random_folds(len(filled), 2, seed) == 1
    if lists.catalogue is not None:
        catalogue = replace(lists.catalogue, is_listed=True).for_part(target.capacity, 1 / 2)
        lists = replace(lists, catalogue=catalogue)
    offsets = fit_offsets(lists.take_lists(~is_held_out), target, seed, n_jobs)
    new = lists.take_lists(is_held_out)
    return new, apply_offsets(new, offsets, n_jobs)


def warn_of_misses(result: Reranking) -> None:
    target, outcomes = result.offsets.target, result.outcomes
    never_shown = [own.category for own in outcomes if own.category and own.group is None]
    if never_shown:
        note(
            f"E@{target.k} is undefined for {listing(dict.fromkeys(never_shown))}: no group is "
            f"shown any. To aim at the others alone, name them with {option('only_categories')}"
        )
    if capped := result.lists_shortened * (target.max_per_provider is not None):
        capped -= sum(own.metric == "slots_filled" for own in result.unserved)
    if capped:
        note(
            f"{capped:,} lists are shorter than they were, since their candidates have too few "
            f"providers for {option('max_per_provider', target.max_per_provider)}"
        )
    if all_pass(outcomes):
        return
    message = f"the target is not shown to be met: {describe_misses(outcomes)}"
    if any(outcome.verdict == FAIL for outcome in outcomes):
        causes = "; ".join(describe_unserved(result.unserved))
        message = (
            f"the target was missed{f': {causes}' * bool(causes)}. The best reached from these "
            f"candidates: {describe_misses(outcomes)}"
        )
    warnings.warn(message, TargetMissedWarning, stacklevel=7)
