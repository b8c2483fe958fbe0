"""Meeting a target: offsets from the dual, an exact repair, and a check on held-out lists."""

import math
import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from evenrank.data.categories import Categories
from evenrank.data.groups import match_names
from evenrank.data.splits import random_folds
from evenrank.errors import TargetMissedWarning, check_count, listing, note
from evenrank.models.reranker.dual import Dual, solve_dual, solve_nearest_dual
from evenrank.models.reranker.lists import Lists
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.problem import Problem
from evenrank.models.reranker.rates import Outcome
from evenrank.models.reranker.repair import approach, is_too_wide, repair, repair_in_turn
from evenrank.models.reranker.target import Target

# A category that is shown this many times keeps half of its fitted offsets.
_SHRINKAGE_ROWS = 10
_MISSES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Fix:
    """Re-ranked lists: `rows` index the candidates, by list and then by `ranks`, from 1.

    The scores are means over the chosen rows, weighted by position under an exposure target.
    They are minus the ranks if `from_ranks`. If the offsets were `fitted` to these lists,
    `held_out` is for half of them, under offsets fitted to the other half.
    """

    rows: np.ndarray
    ranks: np.ndarray
    offsets: Offsets
    outcomes: tuple[Outcome, ...]
    score_before: float
    score_after: float
    lists: int
    lists_changed: int
    fitted: bool = False
    held_out: tuple[Outcome, ...] = ()
    from_ranks: bool = False

    @property
    def satisfied(self) -> bool:
        """Whether these lists meet the target."""
        return not any(outcome.missed for outcome in self.outcomes)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows, ready for JSON."""
        return {
            "target": asdict(self.offsets.target),
            "satisfied": self.satisfied,
            "outcomes": [outcome.to_dict() for outcome in self.outcomes],
            "held_out": [outcome.to_dict() for outcome in self.held_out],
            "score_before": self.score_before,
            "score_after": self.score_after,
            "lists": self.lists,
            "lists_changed": self.lists_changed,
            "offsets": self.offsets.to_records(),
        }


def fix_lists(lists: Lists, target: Target, *, seed: int = 0, n_jobs: int | None = None) -> Fix:
    """Choose the top k of every list so that the target holds, giving up the least score."""
    seed = check_count("random_state (--seed)", seed, 0)
    problem = Problem(lists, target, seed, n_jobs)
    chosen, dual = _meet(problem)
    if not target.by_position:
        chosen = np.sort(chosen)
    fix = _describe(lists, problem, chosen, _offsets(problem, dual, seed))
    del problem
    fix = replace(fix, fitted=True, held_out=_held_out(lists, target, seed, n_jobs))
    _warn(fix)
    return fix


def apply_offsets(lists: Lists, offsets: Offsets, n_jobs: int | None) -> Fix:
    """Re-rank lists to which the offsets were not fitted, and measure what that reaches."""
    if lists.categories is not None and offsets.categories:
        # A fitted category may be absent here; code -1 selects the empty column that is added.
        membership = np.pad(lists.categories.membership, ((0, 0), (0, 1)))
        columns = match_names(offsets.categories, lists.categories.names)
        fitted = Categories(lists.categories.codes, membership[:, columns], offsets.categories)
        lists = replace(lists, categories=fitted)
    problem = Problem(lists, offsets.target, offsets.seed, n_jobs)
    places = np.empty_like(problem.order)
    places[problem.order] = np.arange(len(places))
    return _describe(lists, problem, places[offsets.apply(lists, n_jobs=n_jobs)[0]], offsets)


def note_shortfall(fix: Fix) -> None:
    """Say where new lists fall short. No fit has failed, so this is not a missed target."""
    if not fix.satisfied:
        note(
            f"the offsets leave these lists short of the target: {_misses(fix)}. "
            "Fit to these lists to meet it exactly"
        )


def _describe(lists: Lists, problem: Problem, chosen: np.ndarray, offsets: Offsets) -> Fix:
    rows = problem.order[chosen]
    changed = problem.owners[chosen[chosen != problem.untouched]]
    return Fix(
        rows=rows,
        ranks=problem.slots.ranks(),
        offsets=offsets,
        outcomes=problem.outcomes(chosen),
        score_before=_mean(lists.scores[problem.order[problem.untouched]], problem.weights),
        score_after=_mean(lists.scores[rows], problem.weights),
        lists=lists.count,
        lists_changed=int(np.count_nonzero(np.bincount(changed))),
    )


def _meet(problem: Problem) -> tuple[np.ndarray, Dual]:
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


def _shortfall(problem: Problem, chosen: np.ndarray) -> float:
    missed = [outcome for outcome in problem.outcomes(chosen) if outcome.missed]
    return sum(outcome.required - np.nan_to_num(outcome.reached) for outcome in missed)


def _offsets(problem: Problem, dual: Dual, seed: int) -> Offsets:
    rates = problem.rates
    shape = len(rates.category_names), len(rates.user_group_names)
    by_group, by_category = np.split(problem.spread * dual.offsets, [len(rates.group_names)])
    # An offset fitted to a handful of rows is mostly their noise.
    shown = problem.tallies_before[len(by_group) :].reshape(shape).sum(axis=1, keepdims=True)
    return Offsets(
        target=problem.target,
        groups=rates.group_names,
        by_group=by_group,
        categories=rates.category_names,
        user_groups=rates.user_group_names,
        by_category=by_category.reshape(shape) * shown / (shown + _SHRINKAGE_ROWS),
        jitter=float(problem.spread * dual.jitter) if dual.offsets.any() else 0.0,
        seed=seed,
    )


def _held_out(lists: Lists, target: Target, seed: int, n_jobs: int | None) -> tuple[Outcome, ...]:
    """One split, not two pooled: each half's error would cancel the other's and flatter both."""
    filled = np.flatnonzero(np.bincount(lists.codes))
    if len(filled) < 2:
        return ()
    is_held_out = np.arange(lists.count) % 2 == 1
    is_held_out[filled] = random_folds(len(filled), 2, seed) == 1
    problem = Problem(lists.take(~is_held_out), target, seed, n_jobs)
    dual = solve_nearest_dual(problem, solve_dual(problem, problem.ratios))
    offsets = _offsets(problem, dual, seed)
    return apply_offsets(lists.take(is_held_out), offsets, n_jobs).outcomes


def _mean(scores: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(scores, weights=weights)) if len(scores) else math.nan


def _misses(fix: Fix) -> str:
    missed = [str(outcome) for outcome in fix.outcomes if outcome.missed]
    more = [f"and {len(missed) - _MISSES_NAMED} more"] if len(missed) > _MISSES_NAMED else []
    return "; ".join(missed[:_MISSES_NAMED] + more)


def _warn(fix: Fix) -> None:
    target = fix.offsets.target
    never_shown = [
        outcome.category
        for outcome in fix.outcomes
        if outcome.category is not None and math.isnan(outcome.reached) and not outcome.missed
    ]
    if never_shown:
        note(f"E@{target.k} is undefined for {listing(never_shown)}: no group is shown any")
    if not fix.satisfied:
        warnings.warn(
            f"the target was missed. The best reached from these candidates: {_misses(fix)}. "
            "Give each list more candidates, or loosen the target",
            TargetMissedWarning,
            stacklevel=5,
        )
