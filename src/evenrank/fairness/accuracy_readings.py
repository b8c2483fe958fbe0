"""Other readings of what was relevant, and to whom. A check passes only if they uphold it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.feedback import is_feedback_name
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.label_reach import Reach
from evenrank.fairness.cells import cell_checks
from evenrank.fairness.checks import FAIL, PASS, Check, withhold_passes
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_accuracy import ndcg_by_list
from evenrank.metrics.of_categories import between_groups
from evenrank.metrics.record import METRICS, MetricResult
from evenrank.metrics.significance import TwoByTwo, pooled_z
from evenrank.metrics.standing import against_reference
from evenrank.reasons import Reason

# Users with no list are taken for left out by chance, up to this z between a group and the rest.
_UNEVEN_Z = 3.0
_HARMLESS_SHARE = 0.02
# The judged metrics that read a test table. Equity does so for groups of items.
_OF_RELEVANCE = ("ndcg_ratio", "equity")


def with_accuracy_doubts(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each that passes only in the reading that was measured."""
    checks = _with_users_who_got_nothing(m, checks, target)
    passed = {check.metric for check in checks if check.verdict == PASS}
    if m.gains is None or passed.isdisjoint(_OF_RELEVANCE):
        return checks

    def withhold(
        doubt: Reason, figures: Iterable[MetricResult], upholds: Callable[[Check], bool]
    ) -> list[Check]:
        return _withheld(m, checks, target, doubt, figures, upholds)

    for column in m.lists.rival_labels:
        other = _under_rival_labels(m, column)
        figures = [each for name in _OF_RELEVANCE if name in passed for each in other.figures(name)]
        # Any rare flag leaves too few rows to pass, which says nothing unless it is feedback.
        is_likely = column is None or is_feedback_name(column)
        upholds = _passes if is_likely else _is_in_bounds
        checks = withhold(reasons.other_relevance(column), figures, upholds)
    if "ndcg_ratio" in passed:
        checks = withhold(reasons.LISTS_LEFT_OUT, _with_doubtful_lists(m), _passes)
        checks = withhold(reasons.FEWER_HITS, _against_one_ideal(m), _does_not_fail)
    return checks


def _withheld(
    m: Measurement,
    checks: list[Check],
    target: Target,
    doubt: Reason,
    figures: Iterable[MetricResult],
    upholds: Callable[[Check], bool],
) -> list[Check]:
    """The checks, with the `doubt` on each pass that these other `figures` do not uphold."""
    lost = {check.identity for check in cell_checks(m, figures, target) if not upholds(check)}
    return withhold_passes(checks, lambda check: doubt if check.identity in lost else None)


def _passes(check: Check) -> bool:
    return check.verdict == PASS


def _does_not_fail(check: Check) -> bool:
    return check.verdict != FAIL


def _is_in_bounds(check: Check) -> bool:
    """Whether its value meets the bound, however wide its interval is."""
    return _passes(replace(check, interval=None))


def with_missing_labels(m: Measurement, checks: list[Check]) -> list[Check]:
    """The checks, with a doubt on those that compare by label, if many candidates have none.

    A pool of the rejected with no labels would make every qualified person one who was selected.
    """
    if m.whole.audit_data.unlabelled_share <= _HARMLESS_SHARE:
        return checks
    doubt = reasons.UNLABELLED_CANDIDATES
    return [
        replace(check, doubt=check.doubt or doubt) if METRICS[check.metric].uses_labels else check
        for check in checks
    ]


def with_rival_labels(rows: Candidates, column: str | None) -> Candidates:
    """The rows with one of their `rival_labels` for the test table's labels."""
    return replace(rows, test_labels=rows.rival_labels[column].astype(float), rival_labels={})


def _under_rival_labels(m: Measurement, column: str | None) -> Measurement:
    assert m.audit_data.missed is not None
    audit_data = replace(m.audit_data, missed=with_rival_labels(m.audit_data.missed, column))
    return replace(m, lists=with_rival_labels(m.lists, column), audit_data=audit_data)


def _ratios(m: Measurement, means: MetricResult) -> MetricResult:
    return replace(against_reference(m, means), metric="ndcg_ratio")


def _ratios_of_means(m: Measurement, values: np.ndarray) -> Iterator[MetricResult]:
    for groups in m.user_groups:
        yield _ratios(m, MetricResult.by_group(groups, m.units.lists.mean(values, groups)))


def _with_doubtful_lists(m: Measurement) -> Iterator[MetricResult]:
    """With 0 for the lists that were left out, though they are empty or may be only a top k."""
    is_short = (m.reach == Reach.SHORT_POOL) | (m.placement.lengths == 0)
    if not is_short.any():
        return
    values = m.shared(ndcg_by_list)
    if (is_doubtful := is_short & np.isnan(values)).any():
        yield from _ratios_of_means(m, np.where(is_doubtful, 0, values))


def _with_users_who_got_nothing(m: Measurement, checks: list[Check], target: Target) -> list[Check]:
    """The checks, with a doubt on each pass that is lost once users with no list count as 0."""
    passed = {check.metric for check in checks if check.verdict == PASS}
    if passed.isdisjoint(_OF_RELEVANCE):
        return checks
    for groups in m.user_groups:
        for doubt, further in _further_users(m, groups):
            kept = groups.sizes / np.maximum(groups.sizes + further, 1)
            figures = _diluted(m, passed, groups.attribute, kept)
            checks = _withheld(m, checks, target, doubt, figures, _passes)
    return checks


def _further_users(m: Measurement, groups: Groups) -> Iterator[tuple[Reason, np.ndarray]]:
    """Readings in which each group has int[group] more users with no list, and their reasons.

    Users whom only the table of users names count if they lean to some group. If they do not, the
    lists are those of a sample of the users, and speak for the others. Users of unknown group count
    if they lack a list far more often than the known, as when only the lists tell the groups.
    """
    listed = groups.sizes.astype(float)
    if (unlisted := m.audit_data.unlisted_users.get(groups.attribute)) is not None:
        users = listed + unlisted
        z = pooled_z(TwoByTwo(listed, users, listed.sum() - listed, users.sum() - users))
        if (np.abs(z) > _UNEVEN_Z).any():
            yield reasons.USERS_WITHOUT_LISTS, unlisted
    is_unknown, is_empty = groups.codes == UNKNOWN, m.placement.lengths == 0
    empty, lists = np.bincount(is_unknown, is_empty, 2), np.bincount(is_unknown, minlength=2)
    if empty[1] > _HARMLESS_SHARE * lists.sum():
        z = pooled_z(TwoByTwo(empty[1:], lists[1:], empty[:1], lists[:1]))
        if z[0] > _UNEVEN_Z:
            for further in empty[1] * np.eye(len(listed)):
                yield reasons.NO_LIST_AND_NO_GROUP, further


def _diluted(
    m: Measurement, metrics: set[str], attribute: str, kept: np.ndarray
) -> Iterator[MetricResult]:
    """Those of the `metrics` that compare users' means, with each group's mean times `kept`."""

    def scaled(name: str) -> Iterator[MetricResult]:
        for means in m.figures(name):
            if means.attribute == attribute:
                yield replace(means, estimate=means.estimate.scaled(kept), tie_range=None)

    if "ndcg_ratio" in metrics:
        yield from (_ratios(m, means) for means in scaled("ndcg"))
    if "equity" in metrics:
        for means in scaled("category_count"):
            yield replace(between_groups(m, means), metric="equity")


def _against_one_ideal(m: Measurement) -> Iterator[MetricResult]:
    """By DCG, if only the top lists have labels.

    A list's ideal is then made of its own hits, so one hit can score as well as ten.
    """
    assert m.gains is not None
    if (m.reach >= Reach.TOP).all():
        dcg = m.placement.per_query(m.placement.exposure(m.k) * m.gains)
        yield from _ratios_of_means(m, dcg / (dcg.max() or 1))
