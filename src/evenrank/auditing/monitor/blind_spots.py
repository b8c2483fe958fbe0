"""What the test of rates cannot see at the end of the log, so that silence is not good news.

`lapses` does the same for earlier periods.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenrank import reasons
from evenrank.auditing.monitor.policy import ComparedGroups
from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.watch import CheckName, RateWatch
from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.auditing.monitor.wording import unseen_slip
from evenrank.data.groups import Groups
from evenrank.data.parsing.periods import period_text
from evenrank.errors import listing, option
from evenrank.fairness.bound import SHARE_METRICS
from evenrank.fairness.constraints import Equity
from evenrank.fairness.inequalities import compared_rates
from evenrank.metrics.clicks import unseen_doubt
from evenrank.metrics.record import METRICS, subject

# An absence is no accident once the group's earlier share would have given it this many rows.
_MISSED_ROWS = 10


def check_title(check: CheckName, k: int | None) -> str:
    """A check's name for the middle of a sentence. `k` is None for decisions."""
    return subject(check.metric, check.attribute, None, None, k)


def watched_attributes(watch: RateWatch, groups: Groups | None, role: str) -> tuple[Groups, ...]:
    """The attributes in one role, unless the target has nothing to say of them.

    A target on providers or on user groups alone may still name a column of ranked groups.
    """
    if groups is None:
        return ()
    target, checked = watch.target, {check.attribute for check in watch.bounds}
    if target.every_metric or target.needs(role):
        return groups.attributes
    return tuple(part for part in groups.attributes if part.attribute in checked)


class _LastSeen(NamedTuple):
    """A group's last period, its rows until then, and all groups' rows until then."""

    period: int
    rows: float
    total: float


class Presence:
    """Notices the groups that are not in the traffic, or no longer. No ratio can show those."""

    def __init__(self, scope: Scope, compared: ComparedGroups) -> None:
        self._scope, self._compared = scope, compared
        # The keys begin with whether the groups are of what is ranked, and their attribute.
        self._totals: dict[tuple[bool, str], float] = defaultdict(float)
        self._seen: dict[tuple[bool, str, str], _LastSeen] = {}

    def add(self, window: MonitorWindow) -> None:
        m = window.measurement
        for are_ranked, attributes in [(True, m.groups), (False, m.user_groups)]:
            for groups in attributes:
                key, sizes = (are_ranked, groups.attribute), groups.totals(m.lists.counts)
                self._totals[key] += sizes.sum()
                for name, size in zip(groups.names, sizes[1:].tolist(), strict=True):
                    if size:
                        before = self._seen.get((*key, name))
                        rows = size + (before.rows if before else 0)
                        self._seen[*key, name] = _LastSeen(
                            window.span.last, rows, self._totals[key]
                        )

    def sentences(self, watch: RateWatch) -> Iterator[str]:
        lists = self._scope.log.data.lists
        for groups in watched_attributes(watch, lists.groups, "group"):
            yield from self._of_attribute(groups, are_ranked=True)
        for groups in watched_attributes(watch, lists.user_groups, "user_group"):
            yield from self._of_attribute(groups, are_ranked=False)

    def _of_attribute(self, groups: Groups, *, are_ranked: bool) -> Iterator[str]:
        scope, key = self._scope, (are_ranked, groups.attribute)
        lead = f"By {groups.attribute},"
        if scope.segment is not None:
            if not scope.windows:
                return
            groups = groups.take(scope.rows if are_ranked else scope.lists)
        names = [name for name in groups.names if not self._compared.is_aside(key[1], name)]
        if absent := [name for name in groups.empty if name in names]:
            yield f"{lead} {reasons.got_nothing(absent, are_ranked)}, which no ratio can show."
        elif scope.windows and not self._totals[key]:
            yield f"{lead} the periods that were measured hold only one group."
        vanished = defaultdict(list)
        for name in names:
            seen = self._seen.get((*key, name))
            if seen and seen.rows / seen.total * (self._totals[key] - seen.total) >= _MISSED_ROWS:
                vanished[seen.period].append(name)
        for period, gone in vanished.items():
            yield (
                f"{lead} {listing(gone, 4)} vanished from the traffic after period "
                f"{period_text(scope.log.periods[period])}, which no ratio can show."
            )


def doubt(watch: RateWatch, check: CheckName, window: MonitorWindow) -> reasons.Reason | None:
    """Why a check may miss any slip in this window. It can still raise an alarm."""
    m, metric = window.measurement, METRICS[check.metric]
    if truncated := m.truncation.doubt(metric, "monitor"):
        return truncated
    if metric.uses_labels and m.lists.raw_clicks is not None:
        return reasons.raw_clicks(m.lists.raw_clicks)
    if metric.uses_labels and metric.threshold == "tolerance":
        return m.shared(unseen_doubt)
    if not m.lists.has_top:
        return next((figure.doubt for figure in watch.figures.get(check, ())), None)
    return None


def unwatched(watch: RateWatch, latest: MonitorWindow, named: Sequence[str]) -> Iterator[str]:
    """The checks that the latest window cannot test. The `named` metrics must be among them."""
    m, by_reason = latest.measurement, defaultdict(list)
    for check in watch.bounds:
        if reason := doubt(watch, check, latest) or lack(watch, check, latest):
            by_reason[str(reason)].append(check_title(check, m.top))
    measured = {check.metric for check in watch.bounds}
    absent = _absent_categories(watch, latest)
    for check in (CheckName(name, None) for name in named):
        if absent and METRICS[check.metric].best == "one":
            why = f"no candidate is in {listing(absent, 4)}"
        elif check.metric not in measured:
            why = str(doubt(watch, check, latest) or _lack_of_columns(latest))
        else:
            continue
        by_reason[why].append(check_title(check, m.top))
    for why, titles in by_reason.items():
        yield unseen_slip(titles, why)
    if not by_reason and not watch.bounds:
        yield (
            "The log allows no comparison: that takes two groups of what is ranked, or two of "
            "users together with categories or labels."
        )
    caveat = m.truncation.caveat
    if m.truncation.has_rates and caveat and any(METRICS[name].needs_pool for name in measured):
        yield (
            f"In the latest look, in {caveat}, which hides a slip in a ratio: give all "
            f"candidates with {option('pool')}, or a smaller k."
        )


def _lack_of_columns(window: MonitorWindow) -> str:
    if window.measurement.segment is not None and window.measurement.placement.is_part:
        return "its rows do not allow that figure, or it is a figure of whole lists"
    return "the log lacks the groups, scores or labels for that"


def _absent_categories(watch: RateWatch, window: MonitorWindow) -> list[str]:
    """Those that the target names, and that are nowhere in the log."""
    equity, categories = watch.target.find(Equity), window.measurement.lists.categories
    return equity.absent_among(categories.names) if equity and categories else []


def lack(watch: RateWatch, check: CheckName, window: MonitorWindow) -> str | None:
    """What the window lacks for a test of this check, if anything."""
    m, latest = window.measurement, f"the latest {window.noun}"
    is_share = check.metric in SHARE_METRICS.values()
    needed = 1 if is_share else 2
    for groups in (*m.groups, *m.user_groups):
        if groups.attribute == check.attribute and np.count_nonzero(groups.sizes) < needed:
            return f"{latest} do not hold two groups"
    if not (figures := watch.figures.get(check)):
        return f"{latest} do not allow that figure"
    if not is_share and watch.compared.taking_part(compared_rates(figures[0])).sum() < 2:
        return str(reasons.TOO_FEW_LEFT)
    if all(np.isnan(figure.estimate.value).all() for figure in figures):
        why = figures[0].undefined or METRICS[check.metric].worded(m.top).undefined
        return f"it is undefined in {latest}: {why}"
    waiting = [
        figure.category or " against ".join(filter(None, cell))
        for figure in figures
        if figure.undefined is None
        for cell in watch.histories[check, figure.category].waiting
    ]
    if waiting:
        named = listing(dict.fromkeys(waiting), 4)
        return f"too few {window.noun} so far tell anything of {named}"
    if not (errors := [tested.error for tested in watch.tested if tested.check == check]):
        return "no value can break its bound"
    if not any(0 < error < np.inf for error in errors):
        return f"{latest} lack the groups that it compares"
    return None
