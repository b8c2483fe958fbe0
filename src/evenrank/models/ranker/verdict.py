"""Whether a fit met its target, and the warnings that it calls for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.errors import EvenrankWarning, TargetMissedWarning, flag_hint, option
from evenrank.fairness.checks import FAIL, PASS, Check, all_pass, severity
from evenrank.fairness.target import Target
from evenrank.models.ranker.holdout import draw_lots
from evenrank.models.ranker.impact import IMPACT, impact_cautions, impact_checks
from evenrank.models.ranker.problem import OUT_OF_FOLD, Method, TrainingProblem
from evenrank.models.ranker.rates import CONTINUOUS, ERROR, USER_GROUP, RateName
from evenrank.models.ranker.training import Fit

HELD_OUT = "held_out"  # in `results_`, the half that a certificate tested
# Warn when the target costs more than this share of the unconstrained model's lead over chance.
_HEAVY_COST = 0.5
_ROWS_PER_LEAF = 5  # with fewer, warn that trees may have learnt the training rows
_PARTS = 20
_LEAKED_ERROR, _LEAK_ROWS = 0.005, 20  # the latter for each term
USELESS = (
    "no model orders the data better than chance with most pairs untied, and equal or random "
    "scores are no solution"
)


def attribute_names(examples: Candidates, constraints: Sequence[str]) -> dict[str, str]:
    """The column that each constraint's groups come from, and those of an impact ratio."""
    sides = {
        name: examples.user_groups if name == USER_GROUP else examples.groups
        for name in (*constraints, IMPACT)
    }
    return {name: own.attribute for name, own in sides.items() if own and name != CONTINUOUS}


def judged_set(results: Mapping[str, Any]) -> str:
    """The entry of `results_` that the verdict is about."""
    return next(
        (name for name in (HELD_OUT, "validation", OUT_OF_FOLD) if name in results), "train"
    )


def steering_set(results: Mapping[str, Any]) -> str:
    """The word for the data that steered a fit."""
    words = {"validation": "validation", OUT_OF_FOLD: "out-of-fold"}
    return next((word for name, word in words.items() if name in results), "training")


def ranker_target(
    constraints: Iterable[str], tolerance: float, min_impact: float | None, k: int
) -> Target:
    target = Target.of_pairs(constraints, tolerance, k)
    if min_impact is None:
        return target
    return target.replace(min_impact=min_impact)


def target_checks(
    results: Mapping[str, Any], tolerance: float, attributes: Mapping[str, str], *, useful: bool
) -> list[Check]:
    """Each constraint's gap and any impact ratios, on the data that the verdict is about."""
    figures = results[judged_set(results)]
    target, checks = Target.of_pairs(figures["gaps"], tolerance), []
    for bound, (name, gap) in zip(target.bounds, figures["gaps"].items(), strict=True):
        rates = [rate for rate in figures["rates"] if rate["constraint"] == name]
        empty = [RateName(*map(rate.get, RateName._fields)) for rate in rates if not rate["pairs"]]
        lack = "too few clicks" if "propensities" in figures else "no pairs"
        doubt = f"there are {lack} for {_cells(empty)}" if empty else None
        unseen = figures.get("unseen") if name != "parity" else None
        checks.append(
            Check(
                metric=bound.metric,
                bound=bound,
                value=math.nan if gap is None else float(gap),
                attribute=attributes.get(name),
                n=sum(rate["pairs"] for rate in rates),
                undefined=doubt,
                doubt=doubt or (unseen if useful else USELESS),
            )
        )
    if "impact" in figures:
        doubt = None if useful else USELESS
        checks += impact_checks(figures["impact"], attributes.get(IMPACT), doubt)
    return checks


def miss(
    problem: TrainingProblem, method: Method, checks: Sequence[Check], tolerance: float
) -> EvenrankWarning | None:
    """Why the target is not met, or None if it is."""
    where = steering_set(problem.samples)
    if all_pass(checks):
        return None
    ratios = [own for own in checks if own.metric == IMPACT]
    checks = [own for own in checks if own.metric != IMPACT]
    if not all_pass(ratios) and all(own.doubt != USELESS for own in ratios):
        also = miss(problem, method, checks, tolerance)
        missed = _impact_miss(min(ratios, key=severity), problem, method)
        return TargetMissedWarning(f"{missed}. Also, {also}" if also else missed)
    if lack := next((check.undefined for check in checks if check.undefined), None):
        return TargetMissedWarning(
            f"the target cannot be checked: in the {where} data {lack}. "
            "Merge small groups, add data, or choose another constraint"
        )
    if unseen := next((own.doubt for own in checks if own.doubt not in (None, USELESS)), None):
        return TargetMissedWarning(
            f"the target is not shown to be met: in the {where} data {unseen}. Show such rows now "
            "and then; or leave them out, for a claim about the shown rows alone"
        )
    if any(check.doubt for check in (*checks, *ratios)):
        return TargetMissedWarning(
            f"the target is not met: {USELESS}. Check the features and the label"
        )
    over = {own.metric.removesuffix("_gap"): own.value for own in checks if own.verdict != PASS}
    reached = " and ".join(f"the {name} gap is {gap:.4f}" for name, gap in over.items())
    remedies = [f"a tolerance of {math.ceil(max(over.values()) * 1000) / 1000:g} or more"]
    kept = "the closest useful model that was found"
    if method.kind == "proxy_lagrangian" and not method.mixture:
        kept = "the last step, as in the notebook"
        remedies.append("the default solver")
    more_rounds = f"more rounds ({option('n_rounds')})"
    remedies.append(more_rounds if method.kind == "trees" else option("model", "trees"))
    if not method.mixture and problem.can_mix and not ratios:
        remedies.append(f"a random mixture of models ({option('mixture', True)})")
    return TargetMissedWarning(
        f"the tolerance of {tolerance:g} is not met: on the {where} data {reached}. "
        f"This is {kept}. Try {', or '.join(remedies)}"
    )


def _impact_miss(worst: Check, problem: TrainingProblem, method: Method) -> str:
    assert problem.judge.table.top is not None
    wanted = f"an impact ratio of {problem.min_impact:g} in the top {problem.judge.table.top.k}"
    where = f"the {steering_set(problem.samples)} data"
    if worst.verdict != FAIL:
        return f"{wanted} is not shown on {where}: {worst.note}"
    remedies = [f"a lower {option('min_impact')}", "other features"]
    remedies += [option("model", "trees")] * (method.kind != "trees")
    return (
        f"{wanted} is not met: on {where} that of {worst.group!r} is {worst.value:.4f}. This is "
        f"the closest useful model that was found. Try {', or '.join(remedies)}"
        + f"; also, {worst.doubt}"
        * bool(worst.doubt)
    )


def cautions(
    problem: TrainingProblem, method: Method, fit: Fit, baseline: Fit, tolerance: float
) -> Iterator[str]:
    """What a user should know even when the target is met."""
    if problem.min_impact is not None and (top := problem.judge.table.top):
        scores = fit.scorer.scores(problem.judge.features, 0)
        yield from impact_cautions(top, scores, problem.min_impact)
    elif not problem.constraints:
        return
    names = [name for name in problem.judge.table.names if name.constraint in problem.constraints]
    weights = problem.judge.table.examples.pair_weights
    heaviest = 1 if weights is None else np.abs(weights).max(axis=0).prod()
    if sparse := [name for name in names if name.pairs and name.pairs * tolerance < heaviest]:
        yield (
            f"too few pairs for a tolerance of {tolerance:g} to mean anything, since one pair "
            f"moves a rate by more than that: {_cells(sparse)}"
        )
    if weights is not None:
        scores = fit.scorer.scores(problem.judge.features, 0)
        yield from filter(None, [click_noise(problem, scores, tolerance)])
    n_rows, n_terms = problem.train.features.shape
    n_leaves = int((fit.scorer.forest.columns < 0).sum())
    if problem.judge is problem.train and n_leaves * _ROWS_PER_LEAF > n_rows:
        yield (
            f"trees with {n_leaves:,} leaves can learn {n_rows:,} rows by heart, so the training "
            f"gaps may not hold on new data; give a validation set ({option('validation')}), or "
            f"grow fewer leaves ({option('max_leaves')}, {option('n_rounds')})"
        )
    elif 0 <= baseline.judged.rates[ERROR] < _LEAKED_ERROR and n_rows > _LEAK_ROWS * n_terms:
        yield (
            "the features order nearly every pair rightly, which closes any gap in errors; "
            f"if one of them is derived from the label, leave it out{flag_hint('drop')}"
        )
    chance = 1.0 if problem.regression else 0.5
    before, after = (
        chance - (own.loss if problem.regression else own.rates[ERROR])
        for own in (baseline.performances[judged_set(fit.performances)], fit.judged)
    )
    if before > 0 and (cost := 1 - after / before) > _HEAVY_COST:
        yield (
            f"the target costs {min(cost, 1):.0%} of the unconstrained model's lead over chance; "
            f"consider a {'looser target' if problem.min_impact else 'wider tolerance'} or better "
            "features"
        )
    if method.mixture and not problem.can_mix:
        yield "a mixture draws a model for each query, and there is one list, so this is one model"
    if len(fit.scorer.shares) > 1:
        drawn = _drawn_gap(problem, fit, method.seed)
        if drawn > tolerance >= fit.judged.worst_gap:
            yield (
                "the mixture meets the tolerance on average over its random draws, but this "
                f"seed's draws leave a gap of {drawn:.4f} on the {steering_set(problem.samples)} "
                "data; more queries bring it nearer the average"
            )


def click_noise(problem: TrainingProblem, scores: np.ndarray, tolerance: float) -> str | None:
    """Labels give a gap exactly, and clicks an estimate. Random parts of the log show its error."""
    table = problem.judge.table
    if table.examples.propensities is None or not problem.families:
        return None
    parts, rates = (draw_lots(table, 0) * _PARTS).astype(int), table.count(scores)[0]
    totals, variances = np.maximum([name.pairs for name in table.names], 1), np.zeros(len(rates))
    for part in np.unique(parts):
        if (own := table.of_parts([rows := np.flatnonzero(parts == part)])).n_pairs:
            shares = [name.pairs for name in own.names] / totals
            variances += (shares * (own.count(scores[rows])[0] - rates)) ** 2
    error = math.sqrt(max(np.sort(variances[family])[-2:].sum() for family in problem.families))
    if error <= tolerance:
        return None
    return (
        f"these clicks give a gap only to within about ±{2 * error:.2g}, so the true one may be "
        f"well over the tolerance of {tolerance:g}; a longer log narrows that"
    )


def _drawn_gap(problem: TrainingProblem, fit: Fit, seed: int) -> float:
    """The worst gap of the scores that a mixture really gives to the judging sample."""
    sample = problem.judge
    members = fit.scorer.draw(sample.features, sample.queries, seed)
    scores = np.array(fit.judged_scores)[members, np.arange(len(members))]
    return problem.assess(sample, scores).worst_gap


def _cells(names: list[RateName], most: int = 4) -> str:
    described = [
        f"{name.constraint} {name.group!r}"
        + (f" over {name.versus!r}" if name.versus else "")
        + (f" ({name.pairs:,} pairs)" if name.pairs else "")
        for name in names[:most]
    ]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(described) + more
