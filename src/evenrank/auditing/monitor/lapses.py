"""The periods in which a check could not be watched, even if it can be now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from evenrank.auditing.monitor.blind_spots import lack
from evenrank.auditing.monitor.watch import CheckName, Watch
from evenrank.auditing.monitor.windows import MonitorWindow
from evenrank.auditing.monitor.wording import check_title
from evenrank.data.parsing.periods import period_text
from evenrank.errors import in_a_row, listing, option
from evenrank.fairness.target import SHARE_METRICS
from evenrank.metrics.record import METRICS, Key

# An absence is no accident once the rest of the log would have had it in this many lists.
_MISSED_LISTS = 10
_MOST_STRETCHES = 6


class Lapses:
    """How many lists or users told anything of each group, check and cell, by look."""

    def __init__(self, periods: Sequence[Any]) -> None:
        self._periods = periods
        self._spans: list[tuple[int, int]] = []
        self._lists: list[int] = []
        self._cut: list[int] = []
        self._partly_cut: list[int] = []
        self._groups: dict[tuple[bool, str, str], dict[int, int]] = defaultdict(dict)
        self._checks: dict[CheckName, dict[int, int]] = defaultdict(dict)
        self._cells: dict[CheckName, dict[Key, dict[int, int]]] = defaultdict(dict)

    def add(self, look: MonitorWindow, watch: Watch) -> None:
        """Once `watch` has taken the look."""
        at, m = len(self._spans), look.m
        self._spans.append((look.first, look.last))
        self._lists.append(m.lists.n_queries)
        if not m.pool.has_rates:
            self._cut.append(at)
        elif m.pool.caveat:
            self._partly_cut.append(at)
        for are_ranked, attributes in [(True, m.groups), (False, m.user_groups)]:
            for groups in attributes:
                sizes = groups.sizes
                if are_ranked:  # A small group's rows can all come in one list.
                    known = groups.codes >= 0
                    pairs = m.lists.queries[known], groups.codes[known]
                    shape = m.lists.n_queries, len(sizes)
                    held = csr_array((np.ones(len(pairs[0]), bool), pairs), shape)
                    sizes = np.bincount(held.indices, minlength=len(sizes))
                for name, size in zip(groups.names, sizes.tolist(), strict=True):
                    self._groups[are_ranked, groups.attribute, name][at] = size
        for check, figures in watch.figures.items():
            for figure in (own for own in figures if own.undefined is None):
                history, told = watch.histories[check, figure.category], self._checks[check]
                holders = [0, 0, *sorted(history.holders.values())]
                if check.metric in SHARE_METRICS.values():
                    usable = holders[-1]
                elif METRICS[check.metric].best == "low":
                    usable = holders[-2]
                else:  # A ratio of 0 to 0 tells nothing.
                    usable = min(holders[-2], history.hitters)
                told[at] = max(told.get(at, 0), usable)
                if figure.category is None:
                    for cell, count in history.holders.items():
                        self._cells[check].setdefault(cell, {})[at] = count

    def sentences(self, watch: Watch, latest: MonitorWindow | None) -> Iterator[str]:
        if latest is None:
            return
        last = len(self._spans) - 1
        absent = defaultdict(list)
        for (_, attribute, name), held in self._groups.items():
            # One that has not come back is told as vanished.
            runs = [run for run in self._absences(held) if run[0] and run[-1] < last]
            if runs:
                absent[attribute, self._when([at for run in runs for at in run])].append(name)
        for (attribute, when), names in absent.items():
            yield (
                f"By {attribute}, no list held {listing(names, 4)} in {when}, which no ratio "
                "can show."
            )
        by_reason = defaultdict(list)
        for check in watch.bounds:
            for reason, looks, is_told in self._lapses(watch, check, latest):
                # What is said of the latest look already covers that one alone, or the whole log.
                if looks and not (is_told and (looks == [last] or len(looks) > last)):
                    by_reason[self._when(looks), reason].append(check_title(check, watch.target.k))
        for (when, reason), titles in by_reason.items():
            yield f"In {when}, a slip in the {in_a_row(titles, 'or')} could go unseen, as {reason}."

    def _lapses(
        self, watch: Watch, check: CheckName, latest: MonitorWindow
    ) -> Iterator[tuple[str, list[int], bool]]:
        """Each reason, its looks, and whether `unwatched` would tell it of the latest."""
        runs = self._absences(self._checks[check])
        for held in self._cells[check].values():
            # A group may join midway.
            runs += [run for run in self._absences(held) if run[0]]
        lacking = {at for run in runs for at in run}
        if METRICS[check.metric].needs_pool:
            lacking -= set(self._cut)
            hidden = (
                "did not show who was passed over, as if cut to their top k: give all "
                f"candidates with {option('pool')}, or a smaller k"
            )
            yield f"the lists {hidden}", self._cut, True
            yield f"some of the lists {hidden}", self._partly_cut, True
        reason = "the lists lacked a group, or the scores, labels or categories to compare"
        yield reason, sorted(lacking), lack(watch, check, latest) is not None

    def _absences(self, held: Mapping[int, int]) -> list[range]:
        """The runs of looks with none, where chance cannot explain that."""
        counts = np.zeros(len(self._lists))
        counts[list(held)] = list(held.values())
        edges = np.flatnonzero(np.diff(counts == 0, prepend=False, append=False)).reshape(-1, 2)
        before = np.append(0, np.cumsum(self._lists))
        lists = before[edges[:, 1]] - before[edges[:, 0]]
        expected = counts.sum() * lists / np.maximum(before[-1] - lists, 1)
        return [range(*own) for own in edges[expected >= _MISSED_LISTS].tolist()]

    def _when(self, looks: Sequence[int]) -> str:
        stretches: list[list[int]] = []
        for first, last in (self._spans[at] for at in looks):
            if stretches and stretches[-1][1] + 1 == first:
                stretches[-1][1] = last
            else:
                stretches.append([first, last])
        texts = [
            " to ".join(period_text(self._periods[at]) for at in sorted(set(ends)))
            for ends in stretches[:_MOST_STRETCHES]
        ]
        if more := sum(last + 1 - first for first, last in stretches[_MOST_STRETCHES:]):
            texts.append(f"{more:,} more")
        return f"period{'s' * (stretches[0][0] != stretches[-1][1])} {in_a_row(texts, 'and')}"
