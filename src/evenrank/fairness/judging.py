"""From measured figures to checks, with their intervals."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from evenrank.data.groups import Groups
from evenrank.fairness.checks import Check
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import NO_POOL
from evenrank.metrics.record import METRICS, Figure

SMALL_SHARE = 0.02


def measure(m: Measurement, metrics: Iterable[str]) -> list[Figure]:
    # Pairs come last and need the most memory, so they are counted before anything else is held.
    measured = {name: m.figures(name) for name in reversed(list(metrics))}
    return [figure for figures in reversed(measured.values()) for figure in figures]


def check_figures(m: Measurement, figures: Iterable[Figure], target: Target) -> list[Check]:
    """A check for each cell of these figures, under the target's bound if it has one."""
    small = {
        (groups.attribute, name)
        for groups, sizes in m.shared(group_sizes)
        for name, size in zip(groups.names, sizes[1:], strict=True)
        if size < SMALL_SHARE * sizes.sum()
    }
    return [check for figure in figures for check in _cells(m, figure, target, small)]


def group_sizes(m: Measurement) -> list[tuple[Groups, np.ndarray]]:
    """For each attribute, its unknown and then each group's rows or lists. People count once."""
    ranked = m.units.rows.once(np.ones(len(m.lists), bool))
    receiving = m.units.lists.once(np.ones(m.lists.n_queries, bool))
    return [
        (groups, np.bincount(groups.codes + 1, weights, len(groups.names) + 1))
        for attributes, weights in [(m.groups, ranked), (m.user_groups, receiving)]
        for groups in attributes
    ]


def _cells(
    m: Measurement, figure: Figure, target: Target, small: set[tuple[str, str]]
) -> Iterator[Check]:
    estimate, bound = figure.estimate, target.bound(figure.metric) if figure.judged else None
    lows, highs = estimate.interval(m.settings.confidence)
    hides_pool = METRICS[figure.metric].needs_pool and not m.evidence.has_pool
    for cell, (group, versus) in enumerate(figure.keys):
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
            undefined=figure.undefined,
            doubt=NO_POOL if hides_pool else None,
            describe=partial(figure.sentence, cell, m.k),
        )
