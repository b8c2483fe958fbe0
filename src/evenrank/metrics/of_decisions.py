"""Metrics of a yes-or-no decision: significance tests of each gap, and rates among the qualified.

The impact ratio among the qualified compares true positive rates, as equal opportunity does.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenrank.metrics.intervals import Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import MetricResult, metric
from evenrank.metrics.significance import TwoByTwo, fisher_p, pooled_z
from evenrank.metrics.standing import against_reference

_NO_TEST = "it is the reference, or the two cannot differ"


def _tables(m: Measurement) -> Iterator[tuple[MetricResult, TwoByTwo]]:
    """For each attribute: its selection rates, and each group's 2×2 table with the reference."""
    if m.lists.has_top:  # The rows of a list compete for its places, so they are not independent.
        return
    for ratios in m.figures("impact_ratio"):
        if ratios.reference is not None and ratios.rates is not None:
            rates, at = ratios.rates.estimate, ratios.keys.index((ratios.reference, None))
            hits, trials = np.nan_to_num(rates.value) * rates.n, rates.n
            # Against itself, the reference has nobody to differ from.
            is_other = np.arange(len(trials)) != at
            yield ratios.rates, TwoByTwo(hits, trials, hits[at] * is_other, trials[at] * is_other)


@metric(
    "Z score",
    "A group’s selection rate less the reference’s, in standard errors under one common rate. "
    "Beyond ±1.96 is the rule of two standard deviations.",
    undefined=_NO_TEST,
    of_decisions={},
    is_test=True,
    table="rates",
)
def z_score(m: Measurement) -> Iterator[MetricResult]:
    for rates, tables in _tables(m):
        scores = pooled_z(tables)
        scores[~np.isfinite(scores)] = np.nan
        yield replace(rates, estimate=Estimate.exact(scores, tables.trials))


@metric(
    "p-value",
    "Fisher’s exact test, two-sided, that a group and the reference are selected at one rate. It "
    "takes people to be independent, is for one comparison, and does not enter the verdict.",
    undefined=_NO_TEST,
    of_decisions={},
    is_test=True,
    table="rates",
    column="p-value",
)
def p_value(m: Measurement) -> Iterator[MetricResult]:
    for rates, tables in _tables(m):
        counts = np.rint(tables).astype(np.int64).T.tolist()
        values = [fisher_p(*table) for table in counts]
        yield replace(rates, estimate=Estimate.exact(values, tables.trials))


@metric(
    "Rate among the qualified",
    "The share who were selected, of a group’s people with a label above 0.",
    undefined="none of the group is qualified",
    of_decisions={},
    table="rates",
    column="Of qualified",
)
def qualified_rate(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.decisions is not None and m.lists.labels is not None:
        chosen = np.where(m.lists.labels > 0, m.lists.decisions, np.nan)
        for groups in m.groups:
            yield MetricResult.by_group(groups, m.units.people.mean(chosen, groups))


@metric(
    "Impact ratio among the qualified",
    "A group’s rate among the qualified, divided by the reference group’s.",
    undefined="none of the group is qualified, or none of the qualified was selected",
    threshold="min_impact",
    uses_labels=True,
    sentence="among the qualified, {group} is selected at {value:.2f} times the rate of "
    "{highest_group}",
    of_decisions={},
)
def qualified_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    for rates, overall in zip(m.figures("qualified_rate"), m.figures("impact_ratio"), strict=False):
        yield replace(against_reference(m, rates), doubt=overall.doubt)
