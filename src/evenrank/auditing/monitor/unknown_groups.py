"""Notices ranked rows of unknown group that could hide a slip, by the rule of `unknown_groups`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.watch import CheckName, RateWatch
from evenrank.auditing.monitor.windows import MonitorWindow, latest_runs
from evenrank.auditing.monitor.wording import periods_text
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.fairness.kept_gaps import keeps_order, kept_gap, original_amounts
from evenrank.fairness.unknown_checks import is_of_top, originally_selected
from evenrank.fairness.unknown_groups import UnknownRows, compares_ranked_groups, too_many_unknown
from evenrank.metrics.record import METRICS
from evenrank.metrics.row_outcomes import RowOutcomes
from evenrank.reasons import Reason

# A re-ranker aims at the bound, so by chance half of its windows fall short. These standard errors
# go to each group's rate.
_BY_CHANCE = 2


class _WindowRows(NamedTuple):
    """The rows of one window for one check. `codes` are those of the whole log's groups.

    `original` is the top k before re-ranking, and `before` the `original_amounts`.
    """

    window: int
    codes: np.ndarray
    outcomes: RowOutcomes
    original: np.ndarray | None
    before: np.ndarray | None
    keeps_order: bool


class UnknownGroups:
    """Keeps each window's outcomes, for the attributes that are unknown in some of the log."""

    def __init__(self, scope: Scope, watch: RateWatch) -> None:
        groups = scope.log.data.lists.groups
        self._scope, self._watch = scope, watch
        self._groups: dict[str | None, Groups] = {
            each.attribute: each
            for each in (groups.attributes if groups else ())
            if each.codes.min(initial=0) == UNKNOWN
        }
        self._windows: dict[CheckName, list[_WindowRows]] = defaultdict(list)

    def add(self, window: MonitorWindow) -> None:
        """Count a window that the watch has just tested."""
        m = window.measurement
        in_window: dict[str | None, Groups] = {groups.attribute: groups for groups in m.groups}
        for check in self._watch.figures:
            metric, attribute = check.metric, check.attribute
            if attribute in self._groups and attribute in in_window:
                if not compares_ranked_groups(metric):
                    continue
                codes = in_window[attribute].recode(self._groups[attribute].names).codes
                original = m.shared(originally_selected) if is_of_top(metric) else None
                outcomes, before = RowOutcomes.of(m, metric), original_amounts(m, metric)
                in_order = before is None or m.shared(keeps_order)
                rows = _WindowRows(window.number, codes, outcomes, original, before, in_order)
                self._windows[check].append(rows)

    def doubts(self) -> dict[CheckName, Reason]:
        """For each check with no alarm, any doubt in its latest windows or in all of them."""
        doubts = {}
        for check, windows in self._without_alarm():
            found = (self._doubt(check, run) for run in latest_runs(windows))
            if doubt := next(filter(None, found), None):
                doubts[check] = doubt
        return doubts

    def lapses(self, doubted: Sequence[CheckName]) -> Iterator[tuple[CheckName, str, Reason]]:
        """For each other check, the earlier periods that are in doubt by themselves, and why."""
        spans = self._scope.windows
        for check, windows in self._without_alarm():
            if check in doubted:
                continue
            found = {rows.window: why for rows in windows if (why := self._doubt(check, [rows]))}
            if found:
                ends = [(spans[number].first, spans[number].last) for number in found]
                yield check, periods_text(ends, self._scope.log.periods), found[max(found)]

    def _without_alarm(self) -> list[tuple[CheckName, list[_WindowRows]]]:
        return [pair for pair in self._windows.items() if pair[0] not in self._watch.breaches]

    def _doubt(self, check: CheckName, windows: Sequence[_WindowRows]) -> Reason | None:
        codes = np.concatenate([rows.codes for rows in windows])
        groups = replace(self._groups[check.attribute], codes=codes, parts=())
        columns = zip(*(rows.outcomes for rows in windows), strict=True)
        selected, exposure, people, items, _ = map(_joined, columns)
        assert selected is not None
        if METRICS[check.metric].threshold == "tolerance":
            sizes = groups.totals(people)
            return too_many_unknown(sizes[0], sizes.sum())
        outcomes = RowOutcomes(selected, exposure, people, items)
        tests, before = len(self._windows[check]), _before(windows)
        in_order = all(rows.keeps_order for rows in windows)
        unknown = UnknownRows.count(
            codes == UNKNOWN,
            **outcomes._asdict(),
            originally=lambda: _originally(windows),
            tests=tests,
        )
        tallies, sizes = outcomes.tallies(groups)
        is_compared = [not self._watch.compared.is_aside(check.attribute, n) for n in groups.names]
        for group, bound in self._watch.bounds.get(check, {}).items():
            cells = match_names([group], groups.names) if bound.is_share else np.array(is_compared)
            doubt = unknown.doubt(bound, tallies[cells], sizes[cells])
            if doubt is None and before is not None:
                doubt = kept_gap(
                    bound,
                    groups,
                    is_compared,
                    outcomes,
                    before,
                    lambda: in_order,
                    tests,
                    _BY_CHANCE,
                )
            if doubt:
                return doubt
        return None


def _joined(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None


def _originally(windows: Sequence[_WindowRows]) -> np.ndarray:
    """The top k before re-ranking. A window that was not re-ranked has its own."""
    return np.concatenate(
        [rows.outcomes.selected if rows.original is None else rows.original for rows in windows]
    )


def _before(windows: Sequence[_WindowRows]) -> np.ndarray | None:
    """As `_originally`, for what a ratio adds up. None if no window shows that."""
    if all(rows.before is None for rows in windows):
        return None
    return np.concatenate(
        [rows.outcomes.amounts if rows.before is None else rows.before for rows in windows]
    )
