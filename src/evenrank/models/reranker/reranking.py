"""Meeting a target: offsets from the dual, an exact repair, and a check on held-out lists."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.data.evidence import Evidence
from evenrank.data.groups import match_names
from evenrank.data.pool import Pool
from evenrank.data.splits import random_folds
from evenrank.errors import TargetMissedWarning, check_count, listing, note, option
from evenrank.fairness.checks import FAIL, Check, all_pass, concern
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.dual import Dual, solve_dual, solve_nearest_dual
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.problem import SelectionProblem
from evenrank.models.reranker.ratios import RatioCheck
from evenrank.models.reranker.repair import approach, is_too_wide, repair, repair_in_turn
from evenrank.models.reranker.slots import Slots, gather, slot_weights
from evenrank.models.reranker.tallies import Tallies

# A category that is shown this many times keeps half of its fitted offsets.
_SHRINKAGE_ROWS = 10
_MISSES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Reranking:
    """Re-ranked lists: `rows` index the candidates, by list and then by `ranks`, from 1.

    The scores are means over the chosen rows, weighted by position under an exposure target.
    They are minus the ranks if `from_ranks`. If the offsets were `fitted` to these lists,
    `held_out` is for half of them, under offsets fitted to the other half, and
    `held_out_intervals` allows for chance in that half, if it was asked for.
    """

    rows: np.ndarray
    ranks: np.ndarray
    offsets: Offsets
    outcomes: tuple[RatioCheck, ...]
    score_before: float
    score_after: float
    lists: int
    lists_changed: int
    candidates: int
    fitted: bool = False
    held_out: tuple[RatioCheck, ...] = ()
    held_out_intervals: tuple[Check, ...] = ()
    from_ranks: bool = False

    @property
    def satisfied(self) -> bool:
        """Whether these lists meet the target."""
        return all_pass(self.outcomes)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows, ready for JSON."""
        return {
            "target": self.offsets.target.to_dict(),
            "satisfied": self.satisfied,
            "checks": [outcome.record() for outcome in self.outcomes],
            "outcomes": [outcome.to_dict() for outcome in self.outcomes],
            "held_out": [outcome.to_dict() for outcome in self.held_out],
            "score_before": self.score_before,
            "score_after": self.score_after,
            "lists": self.lists,
            "lists_changed": self.lists_changed,
            "offsets": self.offsets.to_records(),
        }


def rerank(
    lists: Candidates,
    target: Target,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    intervals: MetricSettings | None = None,
) -> Reranking:
    """Choose the top k of every list so that the target holds, giving up the least score."""
    seed = check_count("random_state", seed, 0)
    problem = SelectionProblem(lists, target, seed, n_jobs)
    chosen, dual = _meet(problem)
    if not target.by_position:
        chosen = np.sort(chosen)
    rows = problem.order[problem.untouched], problem.order[chosen]
    offsets = _offsets(problem, dual, seed)
    result = _describe(lists, problem.tallies, offsets, *rows, problem.slots.ranks())
    del problem
    result = replace(result, fitted=True)
    if (halves := _held_out(lists, target, seed, n_jobs)) is not None:
        new, applied = halves
        result = replace(result, held_out=applied.outcomes)
        if intervals is not None:
            pool = Pool.of(new, target.k, vouched=True)
            evidence = Evidence(new.with_lists(applied.rows, applied.ranks), pool=pool)
            result = replace(result, held_out_intervals=check_target(evidence, target, intervals))
    _warn(result)
    return result


def in_fitted_categories(lists: Candidates, offsets: Offsets) -> Candidates:
    if lists.categories is None or not offsets.categories:
        return lists
    # A fitted category may be absent here; code -1 selects the empty column that is added.
    membership = np.pad(lists.categories.membership, ((0, 0), (0, 1)))
    columns = match_names(offsets.categories, lists.categories.names)
    fitted = Categories(lists.categories.codes, membership[:, columns], offsets.categories)
    return replace(lists, categories=fitted)


def check_lists(
    lists: Candidates, target: Target, rows: np.ndarray, ranks: np.ndarray
) -> tuple[RatioCheck, ...]:
    """What these rows reach at these ranks."""
    tallies = Tallies(lists, target)
    reached = tallies.of_rows(rows, slot_weights(ranks, target))
    return tallies.checks(reached, reached)


def apply_offsets(lists: Candidates, offsets: Offsets, n_jobs: int | None) -> Reranking:
    """Re-rank lists to which the offsets were not fitted, and measure what that reaches."""
    lists = in_fitted_categories(lists, offsets)
    order, scores, draws, lengths = gather(lists, offsets.seed)
    untouched = order[Slots(lengths, offsets.target.k, n_jobs).fill(scores, draws)]
    chosen = offsets.apply(lists, n_jobs=n_jobs)
    return _describe(lists, Tallies(lists, offsets.target), offsets, untouched, *chosen)


def warn_of_shortfall(checks: Sequence[RatioCheck]) -> None:
    if not all_pass(checks):
        can_mend = any(check.verdict == FAIL for check in checks)
        warnings.warn(
            f"the offsets leave these lists short of the target: {_misses(checks)}"
            + ". Fitting to these lists meets it exactly, if they allow it" * can_mend,
            TargetMissedWarning,
            stacklevel=4,
        )


def _describe(
    lists: Candidates,
    tallies: Tallies,
    offsets: Offsets,
    untouched: np.ndarray,
    rows: np.ndarray,
    ranks: np.ndarray,
) -> Reranking:
    weights = slot_weights(ranks, offsets.target)
    return Reranking(
        rows=rows,
        ranks=ranks,
        offsets=offsets,
        outcomes=tallies.checks(*(tallies.of_rows(own, weights) for own in (untouched, rows))),
        score_before=_mean(lists.order[untouched], weights),
        score_after=_mean(lists.order[rows], weights),
        lists=lists.n_queries,
        candidates=len(lists),
        lists_changed=int(np.count_nonzero(np.bincount(lists.queries[rows[rows != untouched]]))),
    )


def _meet(problem: SelectionProblem) -> tuple[np.ndarray, Dual]:
    dual = solve_dual(problem, problem.ratios)
    if dual.constraints.hold(problem.tallies_before):
        return problem.untouched, dual
    if is_too_wide(problem):
        dual = solve_nearest_dual(problem, dual)
        return repair_in_turn(problem, dual), dual
    chosen = repair(problem, dual)
    if chosen is None:
        nearest = solve_nearest_dual(problem, dual)
        chosen, dual = approach(problem, nearest, nearest.ratios < problem.ratios), nearest
        if _shortfall(problem, chosen) >= _shortfall(problem, problem.untouched):
            chosen = problem.untouched
    return chosen, dual


def _shortfall(problem: SelectionProblem, chosen: np.ndarray) -> float:
    reached, before = problem.reached(chosen), problem.reached(problem.untouched)
    short = np.maximum(problem.ratios - np.nan_to_num(reached), 0)
    return float(short[~(np.isnan(reached) & np.isnan(before))].sum())


def _offsets(problem: SelectionProblem, dual: Dual, seed: int) -> Offsets:
    tallies = problem.tallies
    shape = len(tallies.category_names), len(tallies.user_group_names)
    by_group, by_category = np.split(problem.spread * dual.offsets, [len(tallies.group_names)])
    # An offset fitted to a handful of rows is mostly their noise.
    shown = problem.tallies_before[len(by_group) :].reshape(shape).sum(axis=1, keepdims=True)
    return Offsets(
        target=problem.target,
        groups=tallies.group_names,
        by_group=by_group,
        categories=tallies.category_names,
        user_groups=tallies.user_group_names,
        by_category=by_category.reshape(shape) * shown / (shown + _SHRINKAGE_ROWS),
        jitter=float(problem.spread * dual.jitter) if dual.offsets.any() else 0.0,
        seed=seed,
    )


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
    problem = SelectionProblem(lists.take_lists(~is_held_out), target, seed, n_jobs)
    dual = solve_nearest_dual(problem, solve_dual(problem, problem.ratios))
    offsets = _offsets(problem, dual, seed)
    new = lists.take_lists(is_held_out)
    return new, apply_offsets(new, offsets, n_jobs)


def _mean(scores: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(scores, weights=weights)) if len(scores) else math.nan


def _misses(checks: Sequence[RatioCheck]) -> str:
    missed = sorted((own for own in checks if own.missed), key=lambda own: concern(own.finding))
    more = [f"and {len(missed) - _MISSES_NAMED} more"] if len(missed) > _MISSES_NAMED else []
    return "; ".join([*map(str, missed[:_MISSES_NAMED]), *more])


def _warn(result: Reranking) -> None:
    never_shown = [own.category for own in result.outcomes if own.category and own.group is None]
    if never_shown:
        note(
            f"E@{result.offsets.target.k} is undefined for {listing(never_shown)}: no group is "
            f"shown any. To aim at the others alone, name them with {option('only_categories')}"
        )
    if result.satisfied:
        return
    message = f"the target is not shown to be met: {_misses(result.outcomes)}"
    if any(outcome.verdict == FAIL for outcome in result.outcomes):
        message = (
            "the target was missed. The best reached from these candidates: "
            f"{_misses(result.outcomes)}. Give each list more candidates, or loosen the target"
        )
    warnings.warn(message, TargetMissedWarning, stacklevel=6)
