"""From measured figures to checks, and the reasons why a figure within its bound may not pass."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evenrank.data.evidence import Evidence
from evenrank.data.groups import Groups
from evenrank.data.pool import Pool
from evenrank.errors import option
from evenrank.fairness.checks import PASS, Check, got_nothing
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.of_groups import NO_POOL
from evenrank.metrics.positions import ranks_as_positions
from evenrank.metrics.record import METRICS, Figure

SMALL_SHARE = 0.02


def check_target(evidence: Evidence, target: Target, settings: MetricSettings) -> tuple[Check, ...]:
    """The checks, with intervals, of the metrics that the target names and of nothing else."""
    m = Measurement.of(evidence.in_content_order(), target.k, settings)
    checks = check_figures(m, measure(m, (bound.metric for bound in target.bounds)), target)
    checks = [check for check in checks if target.asks_for(check.metric, check.category)]
    return (*checks, *unmeasured(target, checks))


def measure(m: Measurement, metrics: Iterable[str]) -> list[Figure]:
    # Pairs come last and need the most memory, so they are counted before anything else is held.
    measured = {name: m.figures(name) for name in reversed(list(metrics))}
    return [figure for figures in reversed(measured.values()) for figure in figures]


def check_figures(m: Measurement, figures: Iterable[Figure], target: Target) -> list[Check]:
    """A check for each cell of these figures, under the target's bound if it has one.

    Where the table can be read in two ways, a check passes only if it does in both.
    """
    checks = _cells(m, figures, target)
    for reading in (_with_whole_lists_alone, _with_ranks_as_positions):
        passed = {check.metric for check in checks if check.verdict == PASS}
        if passed and (found := reading(m, passed)):
            doubt, other, metrics = found
            again = _cells(other, measure(other, metrics), target) if other else []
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


def unmeasured(target: Target, checks: list[Check]) -> list[Check]:
    """An undefined check for each metric that the target names and the lists could not give."""
    measured = {check.metric for check in checks if check.bound is not None}
    why = "these lists do not allow it"
    return [
        Check(metric=name, bound=target.bound(name), value=np.nan, undefined=why)
        for name in target.metrics or ()
        if name not in measured
    ]


def group_sizes(m: Measurement) -> list[tuple[Groups, np.ndarray]]:
    """For each attribute, its unknown and then each group's rows or lists. People count once."""
    ranked = m.units.rows.once(np.ones(len(m.lists), bool))
    receiving = m.units.lists.once(np.ones(m.lists.n_queries, bool))
    return [
        (groups, np.bincount(groups.codes + 1, weights, len(groups.names) + 1))
        for attributes, weights in [(m.groups, ranked), (m.user_groups, receiving)]
        for groups in attributes
    ]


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
    rest = m.lists.take_lists(m.pool.whole)
    if not (rest.order > -np.inf).any():
        return doubt, None, metrics
    evidence = Evidence(rest, pool=Pool.of(rest, m.k, vouched=True))
    return doubt, Measurement.of(evidence, m.k, m.settings), metrics


def _with_ranks_as_positions(m: Measurement, passed: set[str]) -> _Reading | None:
    if (positions := m.shared(rank_gaps)) is None:
        return None
    lists = replace(m.lists, positions=positions)
    other = replace(m, lists=lists, evidence=replace(m.evidence, lists=lists))
    return rank_gaps_doubt(), other, [name for name in METRICS if name in passed]


def _cells(m: Measurement, figures: Iterable[Figure], target: Target) -> list[Check]:
    small, absent = set(), {}
    for place, (groups, sizes) in enumerate(m.shared(group_sizes)):
        for name, size in zip(groups.names, sizes[1:], strict=True):
            if size < SMALL_SHARE * sizes.sum():
                small.add((groups.attribute, name))
            if not size:
                absent[groups.attribute, name] = got_nothing([name], place < len(m.groups))

    def cells(figure: Figure) -> Iterator[Check]:
        estimate, bound = figure.estimate, target.bound(figure.metric) if figure.judged else None
        lows, highs = estimate.interval(m.settings.confidence)
        hides_pool = METRICS[figure.metric].needs_pool and not m.pool.has_rates
        lacking = {name: why for (of, name), why in absent.items() if of == figure.attribute}
        for cell, (group, versus) in enumerate(figure.keys):
            own = lacking.get(group or "") or lacking.get(versus or "")
            yield Check(
                metric=figure.metric,
                bound=bound,
                value=float(estimate.value[cell]),
                interval=(lows[cell], highs[cell]),
                group=group,
                versus=versus,
                category=figure.category,
                attribute=figure.attribute,
                n=round(estimate.n[cell]),
                small=any((figure.attribute, name) in small for name in (group, versus)),
                undefined=own or figure.undefined,
                doubt=next(iter(lacking.values()), NO_POOL if hides_pool else None),
                describe=partial(figure.sentence, cell, m.k),
            )

    return [check for figure in figures for check in cells(figure)]
