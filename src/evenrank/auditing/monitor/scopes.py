"""The parts of a log that are watched apart: all traffic, and each segment.

A scope groups its periods into *windows*: a window is one period, or several small ones in a row,
and it is the step in which the statistical tests advance. Each scope has windows of its own, so a
small segment is tested less often, and not on too little data.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.reading import Log
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import joined

# A window closes once it holds this many lists, or this many people if they are the units.
FEWEST_LISTS = 20
# With fewer users or queries than this, what the lists of one have in common cannot be estimated.
FEWEST_OWNERS = 10
# What the traffic can reveal is stated for about this many periods, from as many recent windows.
HORIZON = 12
# More than this part of the traffic with no segment, or no provider, is a blind spot.
MOST_UNKNOWN = 0.1
# The part of the false-alarm rate that goes to all traffic, if there are segments too.
_OVERALL_SHARE = 0.5


class WindowSpan(NamedTuple):
    """The extent of one window.

    Attributes:
        first: Its first period, as an index into the log's.
        last: Its last period.
        lists: Its part of `Scope.lists`.
        by_people: Whether its independent units are people, and not lists.
    """

    first: int
    last: int
    lists: slice
    by_people: bool


@dataclass(frozen=True)
class Scope:
    """All traffic, or one segment of it, in the periods that are watched.

    Attributes:
        log: The whole log.
        segment: The segment's code, or None for all traffic.
        rows: int[rows], its rows among the log's candidates, ascending.
        lists: int[lists], the lists that hold those rows, in the order of their periods.
    """

    log: Log
    segment: int | None
    rows: np.ndarray
    lists: np.ndarray

    @property
    def name(self) -> str | None:
        """The segment's name, or None for all traffic."""
        segments = self.log.data.lists.segments
        return None if segments is None or self.segment is None else segments.names[self.segment]

    @cached_property
    def periods(self) -> np.ndarray:
        """int[lists], the period of each of `lists`."""
        return self.log.period_of[self.lists]

    @cached_property
    def owners(self) -> np.ndarray:
        """int[lists], the owner of each of `lists`, numbered in order of first appearance."""
        return joined(self.log.owners[self.lists]) if len(self.lists) else self.lists

    @property
    def n_owners(self) -> int:
        """The number of different `owners`."""
        return int(self.owners.max(initial=-1)) + 1

    def places_of(self, rows: np.ndarray) -> np.ndarray:
        """For some of its rows, the place of each one's list in `lists`."""
        by_code = np.argsort(self.lists)
        return by_code[np.searchsorted(self.lists[by_code], self.log.data.lists.queries[rows])]

    @cached_property
    def sizes(self) -> np.ndarray:
        """int[lists], what each list counts for: 1, or in a log of decisions its people."""
        candidates = self.log.data.lists
        if candidates.has_top:
            return np.ones(len(self.lists), np.int64)
        counts = None if candidates.counts is None else candidates.counts[self.rows]
        return np.bincount(self.places_of(self.rows), counts, len(self.lists)).astype(np.int64)

    def is_by_people(self, n_owners: int) -> bool:
        """As in an audit, decisions are independent unless they come in enough openings."""
        return not self.log.data.lists.has_top and n_owners < FEWEST_OWNERS

    @cached_property
    def windows(self) -> list[WindowSpan]:
        """Its windows. The lists after the last one are still waiting for enough others."""
        stops = np.flatnonzero(np.diff(self.periods, append=len(self.log.periods))) + 1
        people_before = np.append(0, np.cumsum(self.sizes))
        owners_so_far = np.maximum.accumulate(self.owners) + 1
        windows: list[WindowSpan] = []
        start = 0
        for stop in stops.tolist():
            by_people = self.is_by_people(owners_so_far[stop - 1])
            size = people_before[stop] - people_before[start] if by_people else stop - start
            if size >= FEWEST_LISTS:
                first, last = int(self.periods[start]), int(self.periods[stop - 1])
                windows.append(WindowSpan(first, last, slice(start, stop), by_people))
                start = stop
        return windows

    @property
    def periods_a_window(self) -> float:
        """How many periods a recent window took, on average."""
        recent = self.windows[-HORIZON:]
        if not recent:
            return 1
        earlier = self.windows[: -len(recent)]
        first = earlier[-1].last + 1 if earlier else recent[0].first
        return (recent[-1].last + 1 - first) / len(recent)

    def too_few_sentence(self) -> str:
        """The blind spot of a scope that has no window."""
        if self.is_by_people(self.n_owners):
            noun, count = "decisions", int(self.sizes.sum())
        else:
            noun, count = "lists", len(self.lists)
        return f"There are too few {noun}: {count:,}, and a first look takes {FEWEST_LISTS}."


def split_into_scopes(log: Log, n_periods: int) -> list[Scope]:
    """All traffic and then each segment, in the first `n_periods` of the log."""
    candidates, is_watched = log.data.lists, log.period_of < n_periods

    def in_time_order(lists: np.ndarray) -> np.ndarray:
        return lists[np.argsort(log.period_of[lists], kind="stable")]

    rows = np.flatnonzero(is_watched[candidates.queries])
    scopes = [Scope(log, None, rows, in_time_order(np.flatnonzero(is_watched)))]
    for code, segment_rows in enumerate(_by_segment(candidates, rows)):
        lists = np.unique(candidates.queries[segment_rows])
        scopes.append(Scope(log, code, segment_rows, in_time_order(lists)))
    return scopes


def _by_segment(candidates: Candidates, rows: np.ndarray) -> list[np.ndarray]:
    """These rows, split by segment. Those of an unknown segment count in all traffic only."""
    if (segments := candidates.segments) is None:
        return []
    rows = rows[np.argsort(segments.codes[rows], kind="stable")]
    return np.split(rows, np.searchsorted(segments.codes[rows], range(len(segments.names))))[1:]


def budget_shares(scopes: list[Scope]) -> Iterator[float]:
    """Each scope's part of the false-alarm rate. They add up to at most 1.

    A segment that appears later must not change what was said of earlier periods. So segments are
    grouped by the overall window in which they first appear, and the i-th such cohort, from 1,
    shares 1 / (i (i + 1)) of the segments' part.
    """
    overall, *segments = scopes
    yield _OVERALL_SHARE if segments else 1.0
    ends = [window.last for window in overall.windows]
    never = len(overall.log.periods)
    births = np.searchsorted(ends, [scope.periods.min(initial=never) for scope in segments])
    cohort_sizes = Counter(births.tolist())
    cohort_numbers = {birth: number for number, birth in enumerate(sorted(cohort_sizes), 1)}
    for birth in births.tolist():
        number = cohort_numbers[birth]
        yield (1 - _OVERALL_SHARE) / (number * (number + 1)) / cohort_sizes[birth]
