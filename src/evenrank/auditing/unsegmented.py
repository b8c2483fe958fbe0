"""Judges the rows whose segment is blank as one more segment, so that a blank hides no gap."""

from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN
from evenrank.fairness.cells import cell_checks
from evenrank.fairness.checks import FAIL, PASS, Check, withhold_passes
from evenrank.fairness.judging import is_asked, measure
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS
from evenrank.metrics.segments import in_segment


def with_unsegmented(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each overall one that passes, and fails among those rows.

    A few blanks can show nothing, so they need not pass. An exact audit leaves them out, as the
    fit that it checks does.
    """
    segments = m.lists.segments
    if segments is None or m.settings.exact or not (segments.codes == UNKNOWN).any():
        return checks
    passed = dict.fromkeys(
        check.metric
        for check in checks
        if check.verdict == PASS and METRICS[check.metric].by_segment and is_asked(check, target)
    )
    if not passed:
        return checks
    data = m.audit_data
    missed = data.missed and _with_blanks_named(data.missed)
    named = replace(m, lists=_with_blanks_named(m.lists), audit_data=replace(data, missed=missed))
    blank = in_segment(named, len(segments.names))
    assert blank is not None
    failed = {
        replace(check, segment=None).identity
        for check in cell_checks(blank, measure(blank, passed), target.for_audit())
        if check.verdict == FAIL
    }
    doubt = reasons.FAILS_WITHOUT_SEGMENT
    return withhold_passes(checks, lambda check: doubt if check.identity in failed else None)


def _with_blanks_named(rows: Candidates) -> Candidates:
    if (segments := rows.segments) is None:
        return rows
    codes = np.where(segments.codes == UNKNOWN, len(segments.names), segments.codes)
    return replace(rows, segments=replace(segments, codes=codes, names=(*segments.names, "")))
