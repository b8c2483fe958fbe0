"""Cuts a scope into windows, and prepares each for the audit's metrics with no later data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from evenrank.auditing.monitor.scopes import Scope, WindowSpan
from evenrank.auditing.monitor.units import UnitChooser, WindowUnits
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups, match_names, translate
from evenrank.data.runs import lay_out
from evenrank.data.truncation import Truncation
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import Measurement, MetricSettings, TargetParams
from evenrank.metrics.segments import in_segment
from evenrank.metrics.standing import named_reference
from evenrank.metrics.unit_sums import summing_units

# No group is too small to be the reference of a reading, since every two groups are tested. The
# target's own reference and least share are applied afterwards, by `policy`.
_EVERY_PAIR = TargetParams(min_group_share=0)
_GROWTH = 4

Kept = TypeVar("Kept")


def latest_runs(windows: Sequence[Kept]) -> Iterator[Sequence[Kept]]:
    """The latest window, and ever more up to all, so that a long past dilutes nothing new."""
    count = 1
    while count < len(windows):
        yield windows[-count:]
        count *= _GROWTH
    yield windows


class MonitorWindow(NamedTuple):
    """One window of a scope, ready to be measured.

    Attributes:
        number: Its place among the scope's windows.
        span: Its periods.
        measurement: Its lists, as the audit's metrics take them.
        units: Its independent units.
    """

    number: int
    span: WindowSpan
    measurement: Measurement
    units: WindowUnits

    @property
    def noun(self) -> str:
        """What it holds, for a sentence."""
        return "decisions" if self.span.by_people else "lists"


class WindowCutter:
    """Cuts the scopes of one log. Each window takes time in proportion to its own rows."""

    def __init__(self, data: AuditData, target: Target, settings: MetricSettings) -> None:
        """`data` must be in content order, so that the rows of each list stand together."""
        self._data, self._target, self._settings = data, target, settings
        self._candidates = _RowFinder(data.lists, np.arange(len(data.lists)))
        self._missed = None
        if data.missed is not None:
            self._missed = _RowFinder(data.missed, np.argsort(data.missed.queries, kind="stable"))

    @cached_property
    def references(self) -> dict[str, str]:
        """By attribute, the target's reference among the groups of the whole log."""
        if not (wanted := self._target.policy.reference):
            return {}
        lists, params = self._data.lists, TargetParams(reference=wanted)
        units = summing_units(lists, np.zeros(lists.n_queries, np.intp))
        whole = Measurement(self._data, lists, units, self._target.k, self._settings, params)
        attributes = [groups.attribute for groups in (*whole.groups, *whole.user_groups)]
        return {name: found for name in attributes if (found := named_reference(whole, name))}

    def windows(self, scope: Scope) -> Iterator[MonitorWindow]:
        if not scope.windows:
            return
        data, k = self._data, self._target.k
        assert data.pool is not None
        # A row's place in a top k depends on its whole list, and a decision does not.
        finder = self._candidates if data.lists.has_top else _RowFinder(data.lists, scope.rows)
        chooser, seen = UnitChooser(scope), _SeenGroups(list(self._target.shares))
        for number, span in enumerate(scope.windows):
            kept = scope.lists[span.lists]
            rows, lists = finder.take(kept)
            missed = None if self._missed is None else self._missed.take(kept)[1]
            vouched = self._target.policy.whole_pool or data.pool.complete[kept]
            if vouched is True:
                lists = replace(lists, cut_at=None)
            truncation = Truncation.of(lists, k, vouched=vouched)
            part = None
            if scope.segment is not None and lists.has_top:
                part = self._in_segment(AuditData(lists, missed=missed, pool=truncation), scope)
                lists, missed, truncation = part.lists, part.audit_data.missed, part.truncation
            if scope.log.evidence.is_hidden:  # The rows below k are no fair sample of the losers.
                truncation = replace(truncation, has_rates=False)
            lists, missed = seen.hide_unseen(lists, missed)
            if span.by_people:
                units = chooser.by_person(number, lists, rows)
            else:
                units = chooser.by_list(number, lists)
            measurement = Measurement(
                AuditData(lists, missed=missed, pool=truncation),
                lists,
                units.summing,
                k,
                self._settings,
                replace(_EVERY_PAIR, whole_pool=self._target.policy.whole_pool),
                part.segment if part else None,
            )
            yield MonitorWindow(number, span, measurement, units)

    def _in_segment(self, data: AuditData, scope: Scope) -> Measurement:
        """The segment's rows of a window, at their places in their whole lists."""
        # `in_segment` draws resamples that a monitor does not use, so it gets the fewest allowed.
        settings = replace(self._settings, resamples=50)
        units = summing_units(data.lists, np.arange(data.lists.n_queries))
        assert scope.segment is not None
        part = in_segment(
            Measurement(data, data.lists, units, self._target.k, settings), scope.segment
        )
        assert part is not None  # Every list of the scope has a row of its segment.
        return part


class _RowFinder:
    """Takes lists out of some rows, which are given in the order of their lists' codes."""

    def __init__(self, candidates: Candidates, rows: np.ndarray) -> None:
        self._candidates, self._rows = candidates, rows
        self._queries = candidates.queries[rows]

    def take(self, kept: np.ndarray) -> tuple[np.ndarray, Candidates]:
        """The rows of these lists, and the lists, numbered from 0 in the order of `kept`."""
        # In the queries' own type, or NumPy would convert all of those for each search.
        codes, whole = kept.astype(self._queries.dtype), self._candidates
        starts = np.searchsorted(self._queries, codes, "left")
        queries, steps = lay_out(np.searchsorted(self._queries, codes, "right") - starts)
        rows = self._rows[starts[queries] + steps]
        taken = whole.take(rows)
        return rows, replace(
            taken,
            queries=queries.astype(np.int32),
            n_queries=len(kept),
            user_groups=whole.user_groups and whole.user_groups.take(kept),
            users=None,
            searches=None,
            cut_at=None if whole.cut_at is None else whole.cut_at[kept],
            label_reach=None if whole.label_reach is None else whole.label_reach[kept],
            persons=None if taken.persons is None else _dense(taken.persons),
            receivers=None if whole.receivers is None else _dense(whole.receivers[kept]),
        )


def _dense(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


class _SeenGroups:
    """Hides the groups that only later windows hold, so that those change no earlier figure."""

    def __init__(self, named: Sequence[str]) -> None:
        """The `named` groups of what is ranked are never hidden, even if they have no rows."""
        self._named = named
        # By whether the groups are of what is ranked, and by attribute: bool[groups].
        self._seen: dict[tuple[bool, str], np.ndarray] = {}

    def hide_unseen(
        self, lists: Candidates, missed: Candidates | None
    ) -> tuple[Candidates, Candidates | None]:
        """Count the groups of `lists` as seen, and return both tables without the others."""
        for are_ranked, side in [(True, lists.groups), (False, lists.user_groups)]:
            for groups in side.attributes if side else ():
                key = are_ranked, groups.attribute
                if key not in self._seen:
                    named = match_names(self._named if are_ranked else (), groups.names)
                    self._seen[key] = np.isin(np.arange(len(groups.names)), named)
                self._seen[key] |= groups.sizes > 0
        return self._recoded(lists), None if missed is None else self._recoded(missed)

    def _recoded(self, lists: Candidates) -> Candidates:
        return replace(
            lists,
            groups=self._seen_only(lists.groups, are_ranked=True),
            user_groups=self._seen_only(lists.user_groups, are_ranked=False),
        )

    def _seen_only(self, side: Groups | None, *, are_ranked: bool) -> Groups | None:
        """An attribute is left out until two of its groups have been seen."""
        kept = []
        for groups in side.attributes if side else ():
            seen = self._seen[are_ranked, groups.attribute]
            if seen.sum() > 1:
                codes = translate(groups.codes, np.where(seen, np.cumsum(seen) - 1, -1))
                names = tuple(groups.names[code] for code in np.flatnonzero(seen))
                kept.append(Groups(codes, names, groups.attribute))
        return replace(kept[-1], parts=tuple(kept[:-1])) if kept else None
