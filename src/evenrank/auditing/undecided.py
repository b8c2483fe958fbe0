"""Withholds a pass that rests on counting withdrawn or pending applications as rejected."""

import numpy as np

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.fairness.checks import PASS, Check, withhold_passes
from evenrank.fairness.judging import check_figures, check_segments, measure
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement


def with_undecided(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each that passes, and does not among the decided rows alone."""
    passed = dict.fromkeys(check.metric for check in checks if check.verdict == PASS)
    if m.lists.undecided is None or not passed:
        return checks
    lists = m.lists.take(np.flatnonzero(~m.lists.undecided))
    decided = Measurement.of(AuditData(lists), m.k, m.settings, m.params)
    again = check_figures(decided, measure(decided, passed), target.for_audit())
    again += check_segments(decided, again, target)
    held = {check.identity for check in again if check.verdict == PASS}
    doubt = reasons.UNDECIDED_AS_BAD
    return withhold_passes(checks, lambda check: None if check.identity in held else doubt)
