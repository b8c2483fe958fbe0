"""From measured figures to checks, and the reasons why a figure within its bound may not pass."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.groups import name_key
from evenrank.data.pool import Pool
from evenrank.errors import option
from evenrank.fairness.cells import cell_checks
from evenrank.fairness.checks import PASS, Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings, Terms
from evenrank.metrics.positions import ranks_as_positions
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.segments import in_segment

_OF_THE_CUT = ("impact_ratio", "adjusted_impact_ratio")


def check_target(
    evidence: AuditData, target: Target, settings: MetricSettings
) -> tuple[Check, ...]:
    """The checks, with intervals, of the metrics that the target names and of nothing else."""
    m = measurement(evidence, target, settings)
    metrics = dict.fromkeys(bound.metric for bound in target.bounds)
    checks = check_figures(m, measure(m, metrics), target)
    checks += check_segments(m, checks, target)
    checks = [check for check in checks if is_asked(check, target)]
    return (*checks, *unmeasured(target, checks))


def measurement(evidence: AuditData, target: Target, settings: MetricSettings) -> Measurement:
    terms = Terms(
        target.provider_shares, target.capacity, target.reference or (), target.min_group_share
    )
    return Measurement.of(evidence.in_content_order(), target.k, settings, terms)


def is_asked(check: Check, target: Target) -> bool:
    return target.asks_for(check.metric, check.category, check.group)


def measure(m: Measurement, metrics: Iterable[str]) -> list[MetricResult]:
    # Pairs come last and need the most memory, so they are counted before anything else is held.
    measured = {name: m.figures(name) for name in reversed(list(metrics))}
    return [figure for figures in reversed(measured.values()) for figure in figures]


def check_figures(m: Measurement, figures: Iterable[MetricResult], target: Target) -> list[Check]:
    """A check for each cell of these figures, under the target's bound if it has one.

    Where the table can be read in two ways, a check passes only if it does in both.
    """
    checks = cell_checks(m, figures, target)
    if not m.lists.has_top:
        return checks
    if m.whole.shared(scores_are_decisions):
        checks = [
            replace(check, doubt=decisions_doubt()) if check.metric in _OF_THE_CUT else check
            for check in checks
        ]
    for reading in (_with_whole_lists_alone, _with_ranks_as_positions):
        passed = {check.metric for check in checks if check.verdict == PASS}
        if passed and (found := reading(m, passed)):
            doubt, other, metrics = found
            again = cell_checks(other, measure(other, metrics), target) if other else []
            upheld = {check.finding.identity for check in again if check.verdict == PASS}
            checks = [
                replace(check, doubt=doubt)
                if check.metric in metrics
                and check.verdict == PASS
                and check.finding.identity not in upheld
                else check
                for check in checks
            ]
    return checks


def check_segments(m: Measurement, overall: Iterable[Check], target: Target) -> list[Check]:
    """Within each segment, the `overall` checks that the target asks for, and selection rates."""
    wanted = {
        check.finding.identity[:2]: check
        for check in overall
        if check.bound is not None and is_asked(check, target) and METRICS[check.metric].by_segment
    }
    if m.lists.segments is None or not wanted:
        return []
    rates = ["selection_rate", "z_score", "p_value"] * any(
        name == "impact_ratio" for name, _ in wanted
    )
    metrics = [*rates, *dict.fromkeys(check.metric for check in wanted.values())]
    checks = []
    for code, name in enumerate(m.lists.segments.names):
        own, why = [], "the segment has no candidates"
        if (part := in_segment(m, code)) is not None:
            figures = [figure for figure in measure(part, metrics) if figure.judged]
            own = check_figures(part, figures, target)
            own = [check for check in own if check.metric in rates or is_asked(check, target)]
            why = "its lists do not allow it"
            if part.lists.has_top and part.placement.is_part:
                why = "it is a figure of whole lists, and these span several segments"
        checks += own
        measured = {(check.metric, check.attribute) for check in own}
        checks += [
            _undefined(like, name, why) for key, like in wanted.items() if key not in measured
        ]
    return checks


def _undefined(like: Check, segment: str, why: str) -> Check:
    group = like.group if like.bound and like.bound.is_share else None
    whose: Any = {"metric": like.metric, "attribute": like.attribute, "group": group}
    return Check(**whose, segment=segment, bound=like.bound, value=np.nan, undefined=why)


def unmeasured(target: Target, checks: list[Check]) -> list[Check]:
    """An undefined check for each metric that the target names and the lists could not give."""
    judged = [check for check in checks if check.bound is not None and check.segment is None]
    measured = {check.metric for check in judged}
    shares = {name_key(check.group) for check in judged if check.bound and check.bound.is_share}
    lacking: list[Any] = [
        (bound, None)
        for name in target.named_metrics
        if name not in measured and (bound := target.bound(name))
    ]
    lacking += [
        (own, group) for group, own in target.shares.items() if name_key(group) not in shares
    ]
    return [
        Check(metric=own.metric, group=group, bound=own, value=np.nan, undefined=_lack(own.metric))
        for own, group in lacking
    ]


def _lack(metric: str) -> str:
    needs = {"adjusted_impact_ratio": "by", "qualified_impact_ratio": "label"}.get(metric)
    return "these lists do not allow it" + (f" without {option(needs)}" if needs else "")


def decisions_doubt() -> str:
    return (
        "the scores are all 0 or 1, and the top k is not those who score 1; if they are decisions, "
        f"name their column with {option('selected')}"
    )


def scores_are_decisions(m: Measurement) -> bool:
    scores = m.lists.scores
    if scores is None or m.lists.order is not scores or not m.groups:
        return False
    is_binary = (scores.min(), scores.max()) == (0, 1) and not (scores % 1).any()
    return is_binary and not np.array_equal(scores, m.selected)


def cut_doubt(pool: Pool) -> str | None:
    """Why a figure that depends on who was passed over cannot pass, if it cannot."""
    if not pool.looks_cut:
        return None
    return (
        f"in {pool.doubted_lists:,} lists every candidate is in the top k or tied with it, so they "
        f"may have been cut; if they are whole, say {option('whole_pool', True)}"
    )


def rank_gaps_doubt() -> str:
    return (
        "the ranks have gaps in the top k, which were closed up; if they are where rows were "
        f"shown, audit them with {option('position')}, and else number them from 1"
    )


def rank_gaps(m: Measurement) -> np.ndarray | None:
    return ranks_as_positions(m.lists, m.k)


# Why a check may not pass, the lists as read the other way, and the metrics that this bears on.
_Reading = tuple[str, Measurement | None, list[str]]


def _with_whole_lists_alone(m: Measurement, passed: set[str]) -> _Reading | None:
    metrics = [name for name in METRICS if name in passed and METRICS[name].needs_pool]
    if not (metrics and m.pool.is_in_doubt):
        return None
    doubt = (
        f"{m.pool.doubted_lists:,} lists may have been cut to their top k, and the others alone do "
        f"not show it; give all candidates with {option('pool')}"
    )
    return doubt, _read_again(m, _whole_lists), metrics


def _whole_lists(m: Measurement) -> Measurement | None:
    rest = m.lists.take_lists(m.pool.whole)
    if not (rest.order > -np.inf).any():
        return None
    evidence = AuditData(rest, pool=Pool.of(rest, m.k, vouched=True))
    return Measurement.of(evidence, m.k, m.settings, m.terms)


def _with_ranks_as_positions(m: Measurement, passed: set[str]) -> _Reading | None:
    if m.whole.shared(rank_gaps) is None:
        return None
    metrics = [name for name in METRICS if name in passed]
    return rank_gaps_doubt(), _read_again(m, _at_their_ranks), metrics


def _at_their_ranks(m: Measurement) -> Measurement:
    lists = replace(m.lists, positions=m.shared(rank_gaps))
    return replace(m, lists=lists, evidence=replace(m.evidence, lists=lists))


def _read_again(
    m: Measurement, reading: Callable[[Measurement], Measurement | None]
) -> Measurement | None:
    """A segment is cut from the other reading of all the lists, since places depend on them."""
    if m.segment is None:
        return reading(m)
    other = m.segment.whole.shared(reading)
    return other and in_segment(other, m.segment.code)
