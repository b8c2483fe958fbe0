"""The earlier periods in which a check could not be watched, even if it can be at the log's end."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from evenrank.auditing.monitor.blind_spots import check_title, doubt, lack, watched_attributes
from evenrank.auditing.monitor.excess import FigureHistory
from evenrank.auditing.monitor.scopes import Scope
from evenrank.auditing.monitor.watch import CheckName, RateWatch
from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.auditing.monitor.wording import periods_text
from evenrank.data.groups import Groups
from evenrank.errors import in_a_row, listing, option
from evenrank.fairness.bound import SHARE_METRICS
from evenrank.metrics.record import METRICS, Key

# An absence is no accident once the rest of the log would have had it in this many lists.
MISSED_LISTS = 10


class _Lapse(NamedTuple):
    """Why a check was not watched in some windows, and whether `unwatched` says so of the last."""

    why: str
    windows: list[int]
    is_told_of_latest: bool


class Lapses:
    """Counts, by window, the lists or units that told anything of each group, check and cell."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._sizes: list[float] = []  # each window's lists, or its people if they are the units
        self._truncated: list[int] = []
        self._partly_truncated: list[int] = []
        # By whether the groups are of what is ranked, attribute and group; then by window.
        self._groups: dict[tuple[bool, str, str], dict[int, float]] = defaultdict(dict)
        self._checks: dict[CheckName, dict[int, float]] = defaultdict(dict)
        self._cells: dict[CheckName, dict[Key, dict[int, float]]] = defaultdict(dict)

    def add(self, window: MonitorWindow, watch: RateWatch) -> None:
        """Count a window, once `watch` has taken it."""
        number, m = window.number, window.measurement
        self._sizes.append(m.people.sum() if window.span.by_people else m.lists.n_queries)
        if not m.truncation.has_rates:
            self._truncated.append(number)
        elif m.truncation.caveat:
            self._partly_truncated.append(number)
        for are_ranked, attributes in [(True, m.groups), (False, m.user_groups)]:
            for groups in attributes:
                sizes = _holders(window, groups) if are_ranked else groups.sizes
                for name, size in zip(groups.names, sizes.tolist(), strict=True):
                    self._groups[are_ranked, groups.attribute, name][number] = size
        for check, figures in watch.figures.items():
            for figure in figures:
                if figure.undefined is not None:
                    continue
                history, usable = watch.histories[check, figure.category], self._checks[check]
                usable[number] = max(usable.get(number, 0), _usable_units(check, history, window))
                if figure.category is None:
                    for cell, count in history.holders.items():
                        self._cells[check].setdefault(cell, {})[number] = count

    def sentences(self, watch: RateWatch, latest: MonitorWindow) -> Iterator[str]:
        yield from self._of_groups(watch, latest.number)
        by_reason = defaultdict(list)
        for check in watch.bounds:
            for why, windows, is_told in self._lapses(watch, check, latest):
                # What is said of the latest window already covers that one alone, or the whole log.
                is_covered = windows == [latest.number] or len(windows) > latest.number
                if windows and not (is_told and is_covered):
                    title = check_title(check, latest.measurement.top)
                    by_reason[self._when(windows), why].append(title)
        for (when, why), titles in by_reason.items():
            yield f"In {when}, a slip in the {in_a_row(titles, 'or')} could go unseen, as {why}."

    def _of_groups(self, watch: RateWatch, latest: int) -> Iterator[str]:
        """The groups that left and came back. One that has not is reported by `Presence`."""
        lists = self._scope.log.data.lists
        watched = {
            groups.attribute
            for side, role in [(lists.groups, "group"), (lists.user_groups, "user_group")]
            for groups in watched_attributes(watch, side, role)
        }
        absent = defaultdict(list)
        for (_, attribute, name), counts in self._groups.items():
            if attribute not in watched or watch.compared.is_aside(attribute, name):
                continue
            if runs := [run for run in self._absences(counts) if run[0] and run[-1] < latest]:
                when = self._when([window for run in runs for window in run])
                absent[attribute, when].append(name)
        for (attribute, when), names in absent.items():
            holder = "list" if lists.has_top else "decision"
            yield (
                f"By {attribute}, no {holder} held {listing(names, 4)} in {when}, which no ratio "
                "can show."
            )

    def _lapses(
        self, watch: RateWatch, check: CheckName, latest: MonitorWindow
    ) -> Iterator[_Lapse]:
        runs = self._absences(self._checks[check])
        for cell, counts in self._cells[check].items():
            if not any(watch.compared.is_aside(check.attribute, group) for group in cell):
                runs += [run for run in self._absences(counts) if run[0]]  # It may join midway.
        lacking = {window for run in runs for window in run}
        is_told = lack(watch, check, latest) is not None
        if not latest.measurement.lists.has_top:
            why = "the decisions lacked a group, anyone selected, or anyone rejected"
            yield _Lapse(why, sorted(lacking), is_told or doubt(watch, check, latest) is not None)
            return
        if METRICS[check.metric].needs_pool:
            lacking -= set(self._truncated)
            hidden = (
                "did not show who was passed over, as if cut to their top k: give all "
                f"candidates with {option('pool')}, or a smaller k"
            )
            yield _Lapse(f"the lists {hidden}", self._truncated, is_told_of_latest=True)
            yield _Lapse(
                f"some of the lists {hidden}", self._partly_truncated, is_told_of_latest=True
            )
        why = "the lists lacked a group, or the scores, labels or categories to compare"
        yield _Lapse(why, sorted(lacking), is_told)

    def _absences(self, by_window: Mapping[int, float]) -> list[range]:
        """The runs of windows with a count of 0, where chance cannot explain that."""
        counts = np.zeros(len(self._sizes))
        counts[list(by_window)] = list(by_window.values())
        edges = np.flatnonzero(np.diff(counts == 0, prepend=False, append=False)).reshape(-1, 2)
        before = np.append(0, np.cumsum(self._sizes))
        sizes = before[edges[:, 1]] - before[edges[:, 0]]
        expected = counts.sum() * sizes / np.maximum(before[-1] - sizes, 1)
        return [range(start, stop) for start, stop in edges[expected >= MISSED_LISTS].tolist()]

    def _when(self, windows: Sequence[int]) -> str:
        spans = (self._scope.windows[number] for number in windows)
        return periods_text(((span.first, span.last) for span in spans), self._scope.log.periods)


def _holders(window: MonitorWindow, groups: Groups) -> np.ndarray:
    """[groups]: the lists that hold each ranked group, as its rows can all come in one list."""
    m = window.measurement
    if window.span.by_people:
        return groups.totals(m.people)[1:]
    known, shape = groups.codes >= 0, (m.lists.n_queries, len(groups.names))
    pairs = m.lists.queries[known], groups.codes[known]
    held = csr_array((np.ones(len(pairs[0]), bool), pairs), shape)
    return np.bincount(held.indices, minlength=len(groups.names))


def _usable_units(check: CheckName, history: FigureHistory, window: MonitorWindow) -> int:
    """About how many units of the window could tell anything of a figure."""
    *_, second_most, most = 0, 0, *sorted(history.holders.values())
    if check.metric in SHARE_METRICS.values():
        return most
    if METRICS[check.metric].best == "low":
        return second_most
    # A ratio of 0 to 0 tells nothing, and decisions that reject nobody may lack the rejected.
    usable, m = min(second_most, history.hitters), window.measurement
    if m.lists.decisions is None:
        return usable
    return min(usable, round((m.people * (1 - m.lists.decisions)).sum()))
