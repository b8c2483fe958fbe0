"""The periods in which segments were not logged, measured against all traffic.

A segment's own tests see only its rows, so they cannot tell that those have stopped. Nor can a log
show why they stopped: a closed market looks like one whose rows go under another name.
"""

from dataclasses import replace

import numpy as np

from evenrank.auditing.monitor.lapses import MISSED_LISTS
from evenrank.auditing.monitor.result import NO_ALARM, NOT_WATCHED
from evenrank.auditing.monitor.scopes import MOST_UNKNOWN, Scope
from evenrank.auditing.monitor.track import Track
from evenrank.auditing.monitor.wording import periods_text
from evenrank.data.groups import UNKNOWN
from evenrank.data.parsing.periods import period_text


class SegmentGaps:
    """Adds to segments' tracks what only all traffic shows.

    Traffic is counted in lists, or in people where those are the independent units.
    """

    def __init__(self, overall: Scope) -> None:
        self._overall = overall
        self._by_people = overall.is_by_people(overall.n_owners)
        traffic = np.bincount(overall.periods, self._sizes(overall))
        self._traffic_before = np.append(0, np.cumsum(traffic))  # [periods + 1]
        self._last_period = len(traffic) - 1
        self._unlabelled = self._unlabelled_spans()

    def marked(self, scope: Scope, track: Track) -> Track:
        """The track with the scope's gaps. Its checks are not watched if one lasts to the end."""
        if scope.segment is None or not scope.windows:
            return track
        periods, said = scope.log.periods, []
        absences = self._absences(scope)
        is_blind_at_end = any(
            last == self._last_period for _, last in [*absences, *self._unlabelled]
        )
        if absences and absences[-1][1] == self._last_period:
            last_seen = period_text(periods[absences.pop()[0] - 1])
            said.append(f"The traffic vanished after period {last_seen}, so no slip can be seen.")
        if absences:
            when = periods_text(absences, periods)
            said.append(f"There was no traffic in {when}, so a slip then could go unseen.")
        checks = track.checks
        if is_blind_at_end:
            checks = [
                check._replace(status=NOT_WATCHED, reveals=None)
                if check.status == NO_ALARM
                else check
                for check in checks
            ]
        return replace(track, checks=checks, blind_spots=[*said, *track.blind_spots])

    def unlabelled_sentences(self) -> list[str]:
        """The blind spot of the rows that have no segment, if they are many."""
        segments = self._overall.log.data.lists.segments
        if segments is None or not self._unlabelled:
            return []
        when = periods_text(self._unlabelled, self._overall.log.periods)
        return [
            f"In {when}, a slip within a segment could go unseen, as over {MOST_UNKNOWN:.0%} of "
            f"the traffic has no {segments.attribute}: fill in that column."
        ]

    def _sizes(self, scope: Scope) -> np.ndarray:
        return scope.sizes if self._by_people else np.ones(len(scope.lists))

    def _absences(self, scope: Scope) -> list[tuple[int, int]]:
        """The first and last period of each absence that chance cannot explain.

        A segment may join midway, so its rate is taken from its first period on.
        """
        before, present = self._traffic_before, np.unique(scope.periods)
        starts, stops = present + 1, np.append(present[1:], self._last_period + 1)
        missed = before[stops] - before[starts]
        rest = before[-1] - before[present[0]] - missed
        is_absence = self._sizes(scope).sum() * missed / np.maximum(rest, 1) >= MISSED_LISTS
        return list(zip(starts[is_absence].tolist(), (stops[is_absence] - 1).tolist(), strict=True))

    def _unlabelled_spans(self) -> list[tuple[int, int]]:
        """The first and last period of each run of windows in which many rows have no segment."""
        overall, candidates = self._overall, self._overall.log.data.lists
        if candidates.segments is None:
            return []
        # The periods after the last window count as one more.
        lasts = np.unique([*(window.last for window in overall.windows), self._last_period])
        firsts = np.append(0, lasts[:-1] + 1)
        rows, window_of = overall.rows, np.searchsorted(lasts, overall.log.period_of)
        lists = candidates.queries[rows]
        people = np.ones(len(rows)) if candidates.counts is None else candidates.counts[rows]
        is_unknown = candidates.segments.codes[rows] == UNKNOWN
        unknown = np.bincount(window_of[lists], people * is_unknown, len(lasts))
        is_many = unknown > MOST_UNKNOWN * np.bincount(window_of[lists], people, len(lasts))
        units = unknown
        if not self._by_people:
            units = np.bincount(window_of[np.unique(lists[is_unknown])], minlength=len(lasts))
        runs = np.flatnonzero(np.diff(is_many, prepend=False, append=False)).reshape(-1, 2)
        return [
            (int(firsts[start]), int(lasts[stop - 1]))
            for start, stop in runs.tolist()
            if units[start:stop].sum() >= MISSED_LISTS
        ]
