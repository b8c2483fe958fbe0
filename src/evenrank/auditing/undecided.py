"""Withholds a pass that rests on counting withdrawn or pending applications as rejected."""

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.fairness.checks import PASS, Check, withhold_passes
from evenrank.fairness.judging import check_figures, check_segments, measure
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement

# The other figures with a bound are of scores, and do not depend on what was decided.
_OF_DECISIONS = "impact_ratio", "adjusted_impact_ratio", "qualified_impact_ratio"


def with_undecided(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each that passes, and does not among the decided rows alone."""
    if m.lists.undecided is None:
        return checks
    passing = {check.metric for check in checks if check.verdict == PASS}
    if not (passed := [metric for metric in _OF_DECISIONS if metric in passing]):
        return checks
    lists = m.lists.take(np.flatnonzero(~m.lists.undecided))
    decided = Measurement.of(AuditData(lists), m.k, m.settings, m.params)
    again = check_figures(decided, measure(decided, passed), target.for_audit())
    again += check_segments(decided, again, target)
    held = {check.identity for check in again if check.verdict == PASS}
    doubt = reasons.UNDECIDED_AS_BAD
    return withhold_passes(
        checks,
        lambda check: doubt if check.metric in passed and check.identity not in held else None,
    )
