"""A fit from start to end: rows that meet the target, offsets for new lists, and a test of those.

The functions here take `Candidates`, so the recommender calls them too.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
import polars as pl

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, ItemPairs, in_fitted_catalogue, sold_out_sentence
from evenrank.data.categories import Categories
from evenrank.data.groups import UNKNOWN, match_names, translate
from evenrank.data.runs import places_in_runs
from evenrank.data.splits import random_folds
from evenrank.data.truncation import Truncation
from evenrank.errors import TargetMissedWarning, check_count, listing, note, option, plural
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, Check, all_pass
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.constraints.capacity import SLOTS_FILLED
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.outcomes import describe_misses
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.rising_limit import Shortcomings, at_least_limit, forced_by_capacities
from evenrank.models.reranker.slots import ChangeLimit, Slots, gather
from evenrank.models.reranker.small_groups import set_aside_in
from evenrank.models.reranker.solvers.problem import SelectionProblem
from evenrank.models.reranker.solvers.solve import DualSolution, choose_rows, find_multipliers
from evenrank.models.reranker.tallies import Aims, Chosen, Tallies
from evenrank.models.reranker.unserved import describe_unserved, find_unserved
from evenrank.runtime.progress import stage

# A category that is shown this many times keeps half of its fitted offsets.
_SHRINKAGE_ROWS = 10
# The causes of a miss that other candidates could remove.
_FOR_WANT_OF_ROWS = "no candidates", "too few", "no capacity", "no rivals", "no room"
# A ratio of exactly 1 may fit no whole counts.
_HIGHEST_AIM, _MOST_TIGHTENINGS = 0.995, 3


def rerank(
    lists: Candidates,
    target: Target,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    intervals: MetricSettings | None = None,
    list_ids: pl.Series | None = None,
    meet: Callable[..., Reranking] | None = None,
) -> Reranking:
    """Choose the top k of every list so that the target holds, giving up the least score.

    Args:
        lists: The candidates, with effective scores and keys for ties.
        target: What has to hold.
        seed: Settles ties, and picks the lists that are held out.
        n_jobs: Threads.
        intervals: If given, the held-out half is also checked with confidence intervals.
        list_ids: The lists' ids, to name any that a capacity leaves short.
        meet: Stands in for `meet_target`, and may add candidates.
    """
    result = (meet or meet_target)(lists, target, seed=seed, n_jobs=n_jobs, list_ids=list_ids)
    return concluded(result, result.offered, n_jobs=n_jobs, intervals=intervals, is_batch=True)


def meet_target(
    lists: Candidates,
    target: Target,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    list_ids: pl.Series | None = None,
    raises_limit: bool = True,
    unlimited: Reranking | None = None,
) -> Reranking:
    """`rerank` with no held-out check and no warning, for a caller who may try other lists.

    Without `raises_limit`, the target's limit on a list's changes holds even if it causes a miss.
    `unlimited` is the result for these lists with no limit, if the caller has it.
    """
    seed = check_count("random_state", seed, 0)
    problem = SelectionProblem(lists, target, seed, n_jobs, retests=True)
    without_retests = cache(lambda: SelectionProblem(lists, target, seed, n_jobs))

    def solved(max_changed: int | None) -> Reranking:
        if max_changed is None and unlimited is not None:
            return replace(unlimited, offsets=replace(unlimited.offsets, target=target))
        kept, result = problem, _solved(problem, max_changed, seed, n_jobs, list_ids)
        if result.has_retests and not result.satisfied:
            # Where the complete lists cannot meet a ratio, they must not keep all from it.
            kept = without_retests()
            result = _solved(kept, max_changed, seed, n_jobs, list_ids)
        return _making_up_for_unknown(kept, result, n_jobs, list_ids)

    if not raises_limit:
        return solved(target.change_limit)
    return at_least_limit(problem, solved, target.change_limit)


def _making_up_for_unknown(
    problem: SelectionProblem, result: Reranking, n_jobs: int | None, list_ids: pl.Series | None
) -> Reranking:
    """The `result`, solved again under tighter ratios while the unknown keep too wide a gap.

    What the unknown get depends on the others' offsets, so the ratio that is needed can move. A
    solution that leaves more checks unmet is not taken.
    """
    for _ in range(_MOST_TIGHTENINGS):
        withheld = [
            (check.metric, check.segment)
            for check in result.outcomes
            if check.doubt and check.doubt.code == "unknown_keep_gap"
        ]
        needed = problem.tallies.needed_ratios((result.rows, result.ranks)) if withheld else {}
        aims = {key: min(needed.get(key, 0), _HIGHEST_AIM) for key in withheld}
        raised = {key: aim for key, aim in aims.items() if aim > result.aims.get(key, 0)}
        if not raised:
            break
        tighter = problem.aiming_at({**result.aims, **raised})
        offsets = result.offsets
        retried = _solved(tighter, offsets.max_changed, offsets.seed, n_jobs, list_ids)
        if Shortcomings.of(retried)[:2] > Shortcomings.of(result)[:2]:
            break
        result = retried
    return result


def _solved(
    problem: SelectionProblem,
    max_changed: int | None,
    seed: int,
    n_jobs: int | None,
    list_ids: pl.Series | None,
) -> Reranking:
    lists, target = problem.tallies.lists, problem.target
    with stage("Meeting the target"):
        solution = find_multipliers(problem, max_changed)
        after = _within_capacity(solution.problem, choose_rows(solution))
    before = problem.order[problem.plain], problem.slots.ranks
    if any(constraint.is_hard for constraint in target.constraints):
        # The problem's own already obeys them.
        before = _plain_top_k(lists, target.k, seed, n_jobs)
    offsets = _for_new_lists(problem, solution, max_changed, seed)
    result = Reranking.of(problem.tallies, offsets, before, after)
    result = replace(result, by_score=problem.order)
    if not result.satisfied:
        # A cause is about the candidates, whatever the limit on changes.
        unlimited, totals = solution.problem.under(ChangeLimit()), problem.tallies.totals(*after)
        unserved = find_unserved(unlimited, solution.dual.bounds, totals)
        result = replace(result, unserved=tuple(unserved))
    result = result.with_fill_check(lists, list_ids)
    return replace(result, fitted=True, has_retests=problem.tallies.has_retests, aims=problem.aims)


def concluded(
    result: Reranking,
    lists: Candidates,
    *,
    n_jobs: int | None,
    intervals: MetricSettings | None,
    is_batch: bool = False,
) -> Reranking:
    """What `meet_target` gave for these lists, with its held-out check. A miss is warned of."""
    target = result.offsets.target
    with stage("Checking on held-out lists"):
        held_out = _held_out(lists, result, n_jobs)
    if held_out is not None:
        new_lists, applied = held_out
        result = replace(result, held_out=applied.outcomes)
        if intervals is not None:
            truncation = Truncation.of(new_lists, target.k, vouched=True)
            data = AuditData(new_lists.with_lists(applied.rows, applied.ranks), pool=truncation)
            checks = check_target(data, held_out_target(target), intervals)
            result = replace(result, held_out_intervals=checks)
    warn_of_misses(result, is_batch=is_batch)
    return result


def held_out_target(target: Target) -> Target:
    """The target for half of the lists. A column's capacities are halved in their catalogue."""
    if isinstance(target.capacity, int):
        return target.replace(capacity=(target.capacity + 1) // 2)
    return target


def fit_offsets(
    lists: Candidates, target: Target, fit: Reranking, aims: Aims, n_jobs: int | None
) -> Offsets:
    """The offsets alone, with no exact choice of rows, under the seed and the limit of a `fit`."""
    seed, max_changed = fit.offsets.seed, fit.offsets.max_changed
    problem = SelectionProblem(lists, target, seed, n_jobs, fit.has_retests).aiming_at(aims)
    return _for_new_lists(problem, find_multipliers(problem, max_changed), max_changed, seed)


def in_fitted_terms(lists: Candidates, offsets: Offsets) -> Candidates:
    """With the fit's categories and providers too, so that a batch is judged on those it lacks."""
    if lists.categories is not None and offsets.categories:
        given = lists.categories.names
        unseen = compress(given, match_names(given, offsets.categories) == UNKNOWN)
        names = (*offsets.categories, *unseen)
        # A fitted category may be absent here; code -1 selects the empty column that is added.
        membership = np.pad(lists.categories.membership, ((0, 0), (0, 1)))
        categories = Categories(
            lists.categories.codes, membership[:, match_names(names, given)], names
        )
        lists = replace(lists, categories=categories)
    batch, fitted = lists.catalogue, offsets.catalogue
    if "provider" not in offsets.tables or not batch or batch.is_listed or lists.providers is None:
        return lists
    catalogue, codes = in_fitted_catalogue(batch, fitted)
    return replace(lists, catalogue=catalogue, providers=translate(lists.providers, codes))


def check_lists(
    lists: Candidates, target: Target, rows: np.ndarray, ranks: np.ndarray
) -> tuple[Check, ...]:
    """The target's checks of these rows at these ranks."""
    chosen = rows, ranks
    return Tallies(lists, target).checks(chosen, chosen)


def apply_offsets(lists: Candidates, offsets: Offsets, n_jobs: int | None) -> Reranking:
    """Re-rank lists to which the offsets were not fitted, and measure what that reaches."""
    lists, target = in_fitted_terms(lists, offsets), offsets.target
    before = _plain_top_k(lists, target.k, offsets.seed, n_jobs)
    result = Reranking.of(
        Tallies(lists, target), offsets, before, offsets.apply(lists, None, n_jobs)
    )
    return result.with_fill_check(lists, None)


def _plain_top_k(lists: Candidates, k: int, seed: int, n_jobs: int | None) -> Chosen:
    """Each list's top k by score alone."""
    order, scores, draws, lengths = gather(lists, seed)
    slots = Slots(lengths, k, n_jobs)
    return order[slots.fill(scores, draws)], slots.ranks


def _within_capacity(problem: SelectionProblem, chosen: np.ndarray) -> Chosen:
    """A solver's choice as rows of the candidates, and their ranks.

    Should a search have left an item over its capacity, the item's lowest rows are dropped.
    """
    lists, target, ranks = problem.tallies.lists, problem.target, problem.slots.ranks
    rows = problem.order[chosen if target.by_position else np.sort(chosen)]
    if not (target.capacity and lists.catalogue) or lists.items is None:
        return rows, ranks
    items, limits = lists.items[rows], lists.catalogue.limits(target.capacity)
    if (np.bincount(items, minlength=len(limits)) <= limits).all():
        return rows, ranks
    by_item = np.lexsort([ranks, items])
    rows = rows[np.sort(by_item[places_in_runs(items[by_item]) < limits[items[by_item]]])]
    return rows, 1 + places_in_runs(lists.queries[rows])


def _group_sizes(lists: Candidates, target: Target) -> dict[str, int]:
    """As in `Offsets`."""
    sizes: dict[str, int] = {}
    for role, groups in [("group", lists.groups), ("user_group", lists.user_groups)]:
        if groups is not None and target.needs(role):
            for name, size in zip(groups.names, map(int, groups.sizes), strict=True):
                sizes[name] = min(size, sizes.get(name, size))
    return sizes


def _for_new_lists(
    problem: SelectionProblem, solution: DualSolution, max_changed: int | None, seed: int
) -> Offsets:
    """A solution's offsets, or if capacities force many lists over the limit, a higher limit's."""
    forced = forced_by_capacities(solution.problem)
    if max_changed is None or forced <= max_changed:
        return _offsets(solution, max_changed, seed)
    offsets = _offsets(find_multipliers(problem, forced), max_changed, seed)
    return replace(offsets, forced_changes=forced)


def _offsets(solution: DualSolution, max_changed: int | None, seed: int) -> Offsets:
    """The multipliers as tables of offsets, in the units of the user's scores."""
    problem, dual = solution.problem, solution.dual
    lists, target, blocks = problem.tallies.lists, problem.target, problem.tallies.blocks
    by_category = next((block for block in blocks if block.table == "category"), None)
    catalogue = lists.catalogue or Catalogue(size=0)
    if not any(each.table == "provider" for each in target.tallied):  # Only a floor keeps them.
        catalogue = replace(catalogue, pairs=ItemPairs())
    offsets = Offsets(
        target=target,
        tables={},
        groups=lists.groups.names if lists.groups and target.needs("group") else (),
        categories=tuple(map(str, by_category.categories)) if by_category else (),
        user_groups=tuple(by_category.names) if by_category else (),
        segments=lists.segments.names if lists.segments else (),
        catalogue=catalogue,
        jitter=float(problem.spread * dual.jitter) if dual.multipliers.any() else 0.0,
        seed=seed,
        set_aside=set_aside_in(lists),
        independent_rows=problem.tallies.unknown.independent_rows()
        if target.needs("group")
        else None,
        group_sizes=_group_sizes(lists, target),
        max_changed=max_changed,
    )
    offsets.tables.update({name: np.zeros(shape) for name, shape in offsets.shapes().items()})
    for block in blocks:
        amounts = problem.spread * block.of(dual.multipliers)
        if block.is_of_unknown:
            by_scope = np.zeros(1 + len(offsets.segments))
            offsets.for_unknown.setdefault(block.table, by_scope)[block.scope] += amounts.ravel()
            continue
        columns: slice | np.ndarray = slice(None)
        if block.table == "category":
            # An offset fitted to a handful of rows is mostly their noise.
            shown = block.of(problem.before.tallies).sum(axis=2, keepdims=True)
            amounts = amounts * shown / (shown + _SHRINKAGE_ROWS)
        elif block.table in ("group", "exposure"):  # A block may be of only some of the groups.
            columns = match_names(list(block.names), offsets.groups)
        offsets.tables[block.table][block.scope, :, columns] += amounts
    return offsets


def _held_out(
    lists: Candidates, fit: Reranking, n_jobs: int | None
) -> tuple[Candidates, Reranking] | None:
    """A random half of the lists, and what offsets fitted to the other half reach there.

    It is None for a single list. The halves do not also swap roles: pooled, each half's error
    would cancel the other's, and flatter both.
    """
    target, seed = fit.offsets.target, fit.offsets.seed
    offered = lists.queries if lists.masked is None else lists.queries[~lists.masked]
    filled = np.flatnonzero(np.bincount(offered))
    if len(filled) < 2:
        return None
    is_held_out = np.arange(lists.n_queries) % 2 == 1
    is_held_out[filled] = random_folds(len(filled), 2, seed) == 1
    if lists.catalogue is not None:
        catalogue = replace(lists.catalogue, is_listed=True).for_part(target.capacity, 1 / 2)
        lists = replace(lists, catalogue=catalogue)
    offsets = fit_offsets(lists.take_lists(~is_held_out), target, fit, fit.aims, n_jobs)
    new_lists = lists.take_lists(is_held_out)
    if fit.pairs_scored is not None and new_lists.is_added is not None:
        # Saved offsets get new lists as they come, with no model to widen them.
        new_lists = new_lists.take(np.flatnonzero(~new_lists.is_added))
    return new_lists, apply_offsets(new_lists, offsets, n_jobs)


def warn_of_shortfall(checks: Sequence[Check], missed: Sequence[Check]) -> None:
    """Warn if saved offsets `missed` some checks beyond chance, or if some cannot be judged."""
    if missed:
        message = (
            f"the offsets leave these lists short of the target: {describe_misses(missed)}. "
            "Fitting to these lists meets it exactly, if they allow it"
        )
    elif in_doubt := [check for check in checks if check.verdict == INCONCLUSIVE]:
        message = f"these lists are not shown to meet the target: {describe_misses(in_doubt)}"
    else:
        return
    warnings.warn(message, TargetMissedWarning, stacklevel=4)


def warn_of_misses(result: Reranking, *, is_batch: bool = False) -> None:
    """Warn if a fit missed its target, and point out sold-out providers and shortened lists.

    A batch has the user's own candidates, so its warning says how to get more.
    """
    target, outcomes = result.offsets.target, result.outcomes
    never_shown = [check.category for check in outcomes if check.category and check.group is None]
    if never_shown:
        note(
            f"E@{target.k} is undefined for {listing(dict.fromkeys(never_shown))}: no group is "
            f"shown any. To aim at the others alone, name them with {option('only_categories')}"
        )
    if result.providers_sold_out:
        note(sold_out_sentence(result.providers_sold_out))
    if result.lists_sold_out:
        note(
            f"{plural(result.lists_sold_out, 'list is', 'lists are')} short of candidates, as too "
            "many have a capacity of 0"
        )
    if (cap := target.find(ProviderCap)) and result.lists_shortened:
        out_of_capacity = sum(entry.metric == SLOTS_FILLED for entry in result.unserved)
        if capped := result.lists_shortened - out_of_capacity - result.lists_sold_out:
            note(
                f"{capped:,} lists are shorter than they were, since their candidates have too few "
                f"providers for {option('max_per_provider', cap.max_per_provider)}"
            )
    if all_pass(outcomes):
        return
    message = f"the target is not shown to be met: {describe_misses(outcomes)}"
    if any(check.verdict == FAIL for check in outcomes):
        message = "the target was missed"
        if causes := describe_unserved(result.unserved):
            message += f": {'; '.join(causes)}"
        message += f". The best reached from these candidates: {describe_misses(outcomes)}"
        if is_batch:
            message += _about_more_candidates(result)
    warnings.warn(message, TargetMissedWarning, stacklevel=7)


def _about_more_candidates(result: Reranking) -> str:
    """What `score_more` did, or could do, for a missed target: a further sentence, or nothing."""
    if result.pairs_scored is not None:
        return (
            f". score_more scored {plural(result.pairs_scored, 'pair')}. More candidates would "
            f"allow it more, and a list with fewer than {result.offsets.target.k} gets none"
        )
    has_ratio = any(METRICS[each.metric].needs_pool for each in result.offsets.target.tallied)
    if has_ratio or not any(entry.cause in _FOR_WANT_OF_ROWS for entry in result.unserved):
        return ""
    return ". In Python, score_more= lets your own model score further candidates"
