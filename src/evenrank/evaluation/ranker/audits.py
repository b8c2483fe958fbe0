"""Audits a ranker's scores, as a second opinion beside the ranker's own checks."""

from dataclasses import replace

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.roles import Roles
from evenrank.data.truncation import Truncation
from evenrank.fairness.checks import Check
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.ranker.small_groups import reference_groups


def audit_scores(
    examples: Candidates,
    before: np.ndarray,
    after: np.ndarray,
    target: Target,
    tolerance: float,
    settings: MetricSettings,
) -> Audit:
    """The full audit of the scores `after` [row], with the scores `before` as its baseline.

    If the target has no constraint, the audit's default thresholds and `tolerance` stand in.
    """
    target = _for_rows(target, examples)
    if not target.constraints:
        target = target.replace(tolerance=tolerance).for_audit()
    data = _audit_data(examples, after, target)
    return judge(replace(data, baseline=data.lists.with_scores(before)), target, settings)


def check_scores(
    examples: Candidates, scores: np.ndarray, target: Target, settings: MetricSettings
) -> tuple[Check, ...]:
    """The target's checks alone, with intervals, on rows whose small groups are already unknown."""
    target = _for_rows(target, examples).replace(min_group_share=None)
    return check_target(_audit_data(examples, scores, target), target, settings)


def _for_rows(target: Target, examples: Candidates) -> Target:
    """The target for rows that are already read, which have only the groups that the fit uses."""
    references = reference_groups(target, examples.groups)
    references += reference_groups(target, examples.user_groups)
    return target.with_roles(Roles()).replace(reference=references or None)


def _audit_data(examples: Candidates, scores: np.ndarray, target: Target) -> AuditData:
    lists = replace(examples, features=()).with_scores(scores)
    if target.policy.whole_pool:
        return AuditData(lists, pool=Truncation.of(lists, target.k, vouched=True))
    return AuditData(lists)
