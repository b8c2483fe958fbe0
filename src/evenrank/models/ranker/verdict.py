"""Whether a fit met its target, and the warnings that it calls for."""

import math

from evenrank.errors import DataWarning, EvenrankWarning, TargetMissedWarning
from evenrank.models.ranker.problem import Problem
from evenrank.models.ranker.rates import ERROR, RateName
from evenrank.models.ranker.training import Fit, Method

# Warn when the target costs more than this share of the unconstrained model's lead over chance.
_HEAVY_COST = 0.5
_ROWS_PER_LEAF = 5  # with fewer, warn that trees may have learnt the training rows


def miss(problem: Problem, method: Method, fit: Fit, tolerance: float) -> EvenrankWarning | None:
    """Why the target is not met, or None if it is."""
    if not problem.constraints:
        return None
    where = "validation" if problem.validation else "training"
    names = [name for name in problem.judge.table.names if name.constraint in problem.constraints]
    if empty := [name for name in names if not name.pairs]:
        return TargetMissedWarning(
            f"the target cannot be checked: the {where} data has no pairs for {_cells(empty)}. "
            "Merge small groups, add data, or choose another constraint"
        )
    if not fit.useful:
        return TargetMissedWarning(
            f"the target is not met: no model orders the {where} data better than chance with "
            "most pairs untied, and equal or random scores are no solution. "
            "Check the features and the label"
        )
    over = {name: gap for name, gap in fit.judged.gaps.items() if gap > tolerance}
    if not over:
        return None
    reached = " and ".join(f"the {name} gap is {gap:.4f}" for name, gap in over.items())
    remedies = [f"a tolerance of {math.ceil(max(over.values()) * 1000) / 1000:g} or more"]
    kept = "the closest useful model that was found"
    if method.kind == "proxy_lagrangian" and not method.mixture:
        kept = "the last step, as in the notebook"
        remedies.append("the default solver")
    remedies.append("more rounds (--rounds)" if method.kind == "trees" else "trees (--model trees)")
    if not method.mixture:
        remedies.append("a random mixture of models (--mixture)")
    return TargetMissedWarning(
        f"the tolerance of {tolerance:g} is not met: on the {where} data {reached}. "
        f"This is {kept}. Try {', or '.join(remedies)}"
    )


def cautions(problem: Problem, fit: Fit, baseline: Fit, tolerance: float) -> list[EvenrankWarning]:
    """What a user should know even when the target is met."""
    messages = []
    names = [name for name in problem.judge.table.names if name.constraint in problem.constraints]
    if sparse := [name for name in names if name.pairs and name.pairs * tolerance < 1]:
        messages.append(
            f"too few pairs for a tolerance of {tolerance:g} to mean anything, since one pair "
            f"moves a rate by more than that: {_cells(sparse)}"
        )
    n_leaves = int((fit.scorer.forest.columns < 0).sum())
    if names and not problem.validation and n_leaves * _ROWS_PER_LEAF > len(problem.train.labels):
        messages.append(
            f"trees with {n_leaves:,} leaves can learn {len(problem.train.labels):,} rows by "
            "heart, so the training gaps may not hold on new data; give a validation set "
            "(--validation)"
        )
    chance = 1.0 if problem.regression else 0.5
    before, after = (
        chance - (own.judged.loss if problem.regression else own.judged.rates[ERROR])
        for own in (baseline, fit)
    )
    if before > 0 and (cost := 1 - after / before) > _HEAVY_COST:
        messages.append(
            f"the target costs {min(cost, 1):.0%} of the unconstrained model's lead over chance; "
            "consider a wider tolerance or better features"
        )
    return [DataWarning(message) for message in messages]


def _cells(names: list[RateName], most: int = 4) -> str:
    described = [
        f"{name.constraint} {name.group!r}"
        + (f" over {name.versus!r}" if name.versus else "")
        + (f" ({name.pairs:,} pairs)" if name.pairs else "")
        for name in names[:most]
    ]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(described) + more
