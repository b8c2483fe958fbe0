"""Notices a gap within lists, which the pooled ratios that the monitor tests cannot show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.watch import CheckName, RateWatch
from evenrank.auditing.monitor.windows import MonitorWindow, latest_runs
from evenrank.metrics.strata import Cells, Strata
from evenrank.metrics.within_lists import POOLED_RATIOS, hidden_gap, strata_of_lists
from evenrank.reasons import Reason


class GapsWithinLists:
    """Keeps what each group got in each list of a scope, window by window."""

    def __init__(self, scope: Scope, watch: RateWatch) -> None:
        groups = scope.log.data.lists.groups
        self._watch = watch
        self._names = {each.attribute: each.names for each in groups.attributes} if groups else {}
        self._windows: dict[CheckName, list[Cells]] = defaultdict(list)

    def add(self, window: MonitorWindow) -> None:
        """Count a window that the watch has just tested."""
        for metric in {check.metric for check in self._watch.figures}.intersection(POOLED_RATIOS):
            for strata in strata_of_lists(window.measurement, metric):
                cells, attribute = strata.cells(), strata.groups.attribute
                groups = cells.groups.recode(self._names[attribute])
                self._windows[CheckName(metric, attribute)].append(cells._replace(groups=groups))

    def doubts(self) -> dict[CheckName, Reason]:
        """For each check with no alarm, any gap in its latest windows or in all of them."""
        watch = self._watch
        return {
            check: doubt
            for check in watch.bounds
            if check not in watch.breaches and (doubt := self._doubt(check))
        }

    def _doubt(self, check: CheckName) -> Reason | None:
        windows, policy = self._windows[check], self._watch.compared
        if not windows:
            return None
        names, least = windows[0].groups.names, self._watch.bounds[check][None].low
        compared = np.array([not policy.is_aside(check.attribute, name) for name in names])
        named = policy.references.get(check.attribute or "")
        reference = None if named is None else names.index(named)
        for run in latest_runs(windows):
            if gap := hidden_gap(_joined(run), compared, least, reference=reference):
                return gap.doubt
        return None


def _joined(windows: Sequence[Cells]) -> Strata:
    """The lists of several windows, numbered one after another."""
    starts = np.cumsum([0, *(cells.strata.max() + 1 for cells in windows[:-1])])
    codes = np.concatenate([cells.groups.codes for cells in windows])
    return Strata(
        np.concatenate([cells.selected for cells in windows]),
        np.concatenate([cells.people for cells in windows]),
        replace(windows[0].groups, codes=codes),
        np.concatenate([cells.strata + at for cells, at in zip(windows, starts, strict=True)]),
        reference=0,
    )
