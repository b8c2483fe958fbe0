"""Turns a fit's figures into the checks of its target, and words the warning for a miss."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.errors import TargetMissedWarning, option
from evenrank.fairness.checks import FAIL, Check, all_pass, severity
from evenrank.fairness.constraints import ImpactRatio, PairwiseGaps
from evenrank.fairness.target import Target
from evenrank.fairness.unknown_groups import compares_ranked_groups
from evenrank.metrics.pairwise import gap
from evenrank.models.ranker.impact import IMPACT, impact_checks
from evenrank.models.ranker.problem import SolverSettings, TrainingProblem
from evenrank.models.ranker.rates import CONTINUOUS, HELD_BY_COLUMN, USER_GROUP
from evenrank.models.ranker.results import RateResult, SampleResult, judged_set, steering_set
from evenrank.models.ranker.stated_target import min_impact_of, tolerance_of
from evenrank.models.ranker.unknown_rows import unknown_doubt
from evenrank.reasons import Reason

MET = "met"  # the headline in place of a pass, for rows that trained a model or chose it
LEAKED_ERROR = 0.005  # a pairwise error under this suggests that a feature gives the label away
# These doubts say only that a figure is imprecise. A check has one only if it has no other.
_IMPRECISION = ("too_few_pairs", "too_few_places", "clicks_too_rough")


def attribute_names(examples: Candidates, constraints: Sequence[str]) -> dict[str, str]:
    """The column that the groups come from, for each constraint and for the impact ratio."""
    names = {}
    for constraint in (*constraints, IMPACT):
        groups = examples.user_groups if constraint == USER_GROUP else examples.groups
        if groups and constraint != CONTINUOUS:
            names[constraint] = groups.attribute
    return names


def target_checks(
    results: Mapping[str, SampleResult],
    target: Target,
    attributes: Mapping[str, str],
    *,
    useful: bool,
    trust_features: bool = False,
    doubt: Reason | None = None,
) -> list[Check]:
    """The check of each gap, and then of each group's impact ratio, on the sample that is judged.

    Every doubt that the figures themselves raise is found here, so a loaded model has it too.

    Args:
        results: As in `results_`.
        target: The bounds.
        attributes: From `attribute_names`.
        useful: Whether the model beats chance without many ties. If not, no check passes.
        trust_features: The user's word that no feature is derived from the label.
        doubt: Any other reason why no check can pass.
    """
    result = results[judged_set(results)]
    if not useful:
        doubt = reasons.USELESS
    elif result["error"] < LEAKED_ERROR and not trust_features:
        doubt = doubt or reasons.NEARLY_PERFECT
    checks: list[Check] = []
    if gaps := target.find(PairwiseGaps):
        is_crossed = len(target.roles.group) > 1
        for name in gaps.constraint or ():
            checks += _gap_checks(name, gaps, result, attributes.get(name), doubt, is_crossed)
    if ratio := target.find(ImpactRatio):
        checks += impact_checks(ratio, result["impact"], attributes.get(IMPACT), doubt)
    return [
        replace(check, doubt=unknown_doubt(result, check.bound) or check.doubt)
        if check.bound and compares_ranked_groups(check.metric) and not may_be_biased(check)
        else check
        for check in checks
    ]


def may_be_biased(check: Check) -> bool:
    """Whether a check has a doubt that no interval around its figure allows for."""
    return check.doubt is not None and check.doubt.code not in _IMPRECISION


def satisfied(checks: Sequence[Check]) -> bool | None:
    """Whether every check passes. None if there is none, since then nothing was shown."""
    return all_pass(checks) if checks else None


def _gap_checks(
    name: str,
    gaps: PairwiseGaps,
    result: SampleResult,
    attribute: str | None,
    doubt: Reason | None,
    is_crossed: bool,
) -> Iterator[Check]:
    """One constraint's checks: for any columns that are held alone, and last for the groups."""
    by_column: dict[str | None, list[RateResult]] = {}
    for rate in result["rates"]:
        if rate["constraint"] == name:
            by_column.setdefault(rate.get("column"), []).append(rate)
    of_groups = by_column.pop(None, [])
    if is_crossed and name in HELD_BY_COLUMN and not by_column:
        doubt = doubt or reasons.COLUMNS_NOT_MEASURED
    # Parity uses no labels, so it is known even for rows that a click log never showed.
    if name != "parity" and (unseen := result.get("unseen")):
        doubt = doubt or reasons.recorded_never_shown(unseen)
    if name != "parity" and (clicks := result.get("raw_clicks")) is not None:
        doubt = doubt or reasons.raw_clicks(clicks)
    if (error := result.get("click_errors", {}).get(name, 0)) > gaps.tolerance:
        doubt = doubt or reasons.clicks_too_rough(2 * error)
    for column, rates in [*by_column.items(), (attribute, of_groups)]:
        pairs = {(name, rate["group"], rate["versus"]): rate["pairs"] for rate in rates}
        empty = [rate for rate, count in pairs.items() if not count]
        few = [rate for rate, count in pairs.items() if count * gaps.tolerance < 1]
        undefined = reasons.no_pairs(empty, "propensities" in result) if empty else None
        values = [rate["value"] for rate in rates if rate["value"] is not None]
        yield Check(
            metric=f"{name}_gap",
            bound=gaps.bound(f"{name}_gap"),
            value=float(gap(np.array([math.nan, *values]))),
            attribute=column,
            n=sum(pairs.values()),
            undefined=undefined,
            doubt=undefined or doubt or (reasons.too_few_pairs(few) if few else None),
        )


def miss_warning(
    problem: TrainingProblem, solver: SolverSettings, target: Target, checks: Sequence[Check]
) -> TargetMissedWarning | None:
    """Why the `checks` do not all pass and what to try, or None if they do."""
    ratios = [check for check in checks if check.metric == IMPACT]
    gaps = [check for check in checks if check.metric != IMPACT]
    is_useless = any(check.doubt == reasons.USELESS for check in checks)
    messages = []
    if not all_pass(ratios) and all(check.doubt != reasons.USELESS for check in ratios):
        messages.append(_impact_miss(min(ratios, key=severity), problem, solver, target))
        if not all_pass(gaps):
            messages.append(_gap_miss(gaps, problem, solver, target, is_useless))
    elif not all_pass(checks):
        messages.append(_gap_miss(gaps, problem, solver, target, is_useless))
    return TargetMissedWarning(". Also, ".join(messages)) if messages else None


def _gap_miss(
    gaps: Sequence[Check],
    problem: TrainingProblem,
    solver: SolverSettings,
    target: Target,
    is_useless: bool,
) -> str:
    where = steering_set(problem.samples)
    if undefined := next((check.undefined for check in gaps if check.undefined), None):
        return (
            f"the target cannot be checked: in the {where} data {undefined}. "
            "Merge small groups, add data, or choose another constraint"
        )
    if is_useless:
        return f"the target is not met: {reasons.USELESS}. Check the features and the label"
    over = [check for check in gaps if check.verdict == FAIL]
    doubt = next((check.doubt for check in gaps if check.doubt), None)
    if not over:
        return f"the target is not shown to be met: in the {where} data {doubt}"
    also = f"; also, {doubt}" if doubt else ""
    ascending = sorted(over, key=lambda check: check.value)
    worst = {check.metric: check.value for check in [*over, *ascending]}
    reached = " and ".join(
        f"the {metric.removesuffix('_gap')} gap is {value:.4f}" for metric, value in worst.items()
    )
    widest = math.ceil(max(check.value for check in over) * 1000) / 1000
    remedies = [f"a tolerance of {widest:g} or more"]
    kept = "the closest useful model that was found"
    if solver.kind == "proxy_lagrangian" and not solver.mixture:
        kept = "the last step, as in the notebook"
        remedies.append("the default solver")
    more_rounds = f"more rounds ({option('n_rounds')})"
    remedies.append(more_rounds if solver.kind == "trees" else option("model", "trees"))
    if not solver.mixture and problem.can_mix and min_impact_of(target) is None:
        remedies.append(f"a random mixture of models ({option('mixture', True)})")
    return (
        f"the tolerance of {tolerance_of(target):g} is not met: on the {where} data {reached}. "
        f"This is {kept}. Try {', or '.join(remedies)}{also}"
    )


def _impact_miss(
    worst: Check, problem: TrainingProblem, solver: SolverSettings, target: Target
) -> str:
    top = problem.judging_sample.table.top
    assert top is not None
    wanted = f"an impact ratio of {problem.min_impact:g} in the top {top.k}"
    where = f"the {steering_set(problem.samples)} data"
    if worst.verdict != FAIL:
        return f"{wanted} is not shown on {where}: {worst.note}"
    remedies = [f"a lower {option('min_impact')}", "other features"]
    if solver.kind != "trees":
        remedies.append(option("model", "trees"))
    message = (
        f"{wanted} is not met: on {where} that of {worst.group!r} is {worst.value:.4f}. This is "
        f"the closest useful model that was found. Try {', or '.join(remedies)}"
    )
    if worst.doubt:
        message += f"; also, {worst.doubt}"
    if target.policy.reference:
        message += (
            ". A ranker bounds each ratio to the highest group, which is stricter than an audit "
            "against the target's reference"
        )
    return message
