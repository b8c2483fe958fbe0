"""A log cut into looks: a period, or several small ones, measured with no later data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from evenrank.auditing.monitor.reading import Log
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import are_enough, joined
from evenrank.data.groups import Groups, match_names, translate
from evenrank.data.pool import Pool
from evenrank.metrics.measurement import Measurement, MetricSettings, Terms
from evenrank.metrics.resampling import MOST_UNITS
from evenrank.metrics.unit_sums import summing_units

FEWEST_LISTS = 20

# Every two groups are tested, so any of them can be the reference of a reading.
_EVERY_PAIR = Terms(min_group_share=0)


class MonitorWindow(NamedTuple):
    """The periods from `first` to `last`.

    `units` numbers its independent units as every look does, or is None if its owners are too few
    and lists stand in for them. `overlaps` is how far each earlier look had the same owners, from
    0 to 1.
    """

    first: int
    last: int
    m: Measurement
    units: np.ndarray | None
    overlaps: np.ndarray


def cut_looks(
    log: Log, n_periods: int, k: int, settings: MetricSettings, named: Sequence[str] = ()
) -> Iterator[MonitorWindow]:
    """The looks among the first `n_periods`. The groups `named` are in all, even with no rows."""
    lasts = _last_periods(np.bincount(log.period_of, minlength=len(log.periods))[:n_periods])
    look_of = np.searchsorted(lasts, log.period_of)
    order = np.lexsort([np.arange(len(look_of)), log.period_of])
    edges = np.searchsorted(look_of[order], np.arange(len(lasts) + 1))
    owners = joined(log.owners[order])
    shares = _owner_shares(look_of[order], owners, len(lasts))
    by_owner = shares.T.tocsr()
    recur = np.diff(by_owner.indptr).max(initial=0) > 1
    evidence = log.evidence.in_content_order()
    lists, missed = (own and _Slicer(own, order) for own in (evidence.lists, evidence.missed))
    assert lists and evidence.pool is not None
    seen = _SeenGroups(named)
    for look, last in enumerate(lasts):
        start, stop = edges[look : look + 2]
        own = lists.between(start, stop)
        lost = missed.between(start, stop) if missed else None
        if evidence.missed is not None and not missed:
            lost = own.take(np.arange(0))
        own, lost = seen.only(own, lost)
        pool = Pool.of(own, k, vouched=evidence.pool.whole[order[start:stop]])
        units, codes = _units(owners[start:stop])
        m = Measurement(
            AuditData(own, missed=lost, pool=pool),
            own,
            summing_units(own, codes),
            k,
            settings,
            _EVERY_PAIR,
        )
        overlaps = np.zeros(look)
        if recur and units is not None:
            overlaps = (shares[look : look + 1] @ by_owner).toarray()[0, :look]
        yield MonitorWindow(lasts[look - 1] + 1 if look else 0, last, m, units, overlaps)


def _last_periods(sizes: np.ndarray) -> list[int]:
    lasts, held = [], 0
    for period, size in enumerate(sizes.tolist()):
        if (held := held + size) >= FEWEST_LISTS:
            lasts.append(period)
            held = 0
    return lasts


def _owner_shares(looks: np.ndarray, owners: np.ndarray, n_looks: int) -> csr_array:
    """[look, owner]: each owner's lists, in rows of unit length."""
    counts = csr_array((np.ones(len(looks)), (looks, owners)), (n_looks + 1, owners.max() + 1))
    lengths = np.sqrt(counts.power(2).sum(axis=1))
    counts.data /= np.repeat(lengths, np.diff(counts.indptr))
    return counts


def _units(owners: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """Many owners share units, as in an audit. An owner keeps one unit throughout."""
    units, codes, sizes = np.unique(owners % MOST_UNITS, return_inverse=True, return_counts=True)
    if are_enough(sizes):
        return units, codes
    return None, np.arange(len(owners)) % MOST_UNITS


class _Slicer:
    """Runs of lists in a given order, each in time that does not grow with the log."""

    def __init__(self, lists: Candidates, order: np.ndarray) -> None:
        self.lists, self.order, self.places = lists, order, np.argsort(order)
        places = self.places[lists.queries]
        self.rows = np.argsort(places, kind="stable")
        self.edges = np.append(0, np.cumsum(np.bincount(places, minlength=len(order))))

    def between(self, start: int, stop: int) -> Candidates:
        rows, kept = self.rows[self.edges[start] : self.edges[stop]], self.order[start:stop]
        whole = self.lists
        own = whole.take(rows)
        dense: dict[str, Any] = {
            name: np.unique(codes, return_inverse=True)[1]
            for name, codes in [
                ("persons", own.persons),
                ("receivers", None if whole.receivers is None else whole.receivers[kept]),
            ]
            if codes is not None
        }
        return replace(
            own,
            queries=(self.places[own.queries] - start).astype(np.int32),
            n_queries=len(kept),
            user_groups=whole.user_groups and whole.user_groups.take(kept),
            users=None,
            searches=None,
            **dense,
        )


class _SeenGroups:
    """Hides the groups that only later periods hold."""

    def __init__(self, named: Sequence[str]) -> None:
        self.named = named
        self.seen: dict[tuple[str, str], np.ndarray] = {}

    def only(self, lists: Candidates, missed: Candidates | None) -> tuple[Candidates, Any]:
        for side in ("groups", "user_groups"):
            groups = getattr(lists, side)
            for own in groups.attributes if groups else ():
                if (key := (side, own.attribute)) not in self.seen:
                    named = match_names(self.named if side == "groups" else (), own.names)
                    self.seen[key] = np.isin(np.arange(len(own.names)), named)
                self.seen[key] |= own.sizes > 0
        return self._recoded(lists), None if missed is None else self._recoded(missed)

    def _recoded(self, lists: Candidates) -> Candidates:
        sides: dict[str, Any] = {}
        for side in ("groups", "user_groups"):
            groups, kept = getattr(lists, side), []
            for own in groups.attributes if groups else ():
                if (seen := self.seen[side, own.attribute]).sum() > 1:
                    codes = translate(own.codes, np.where(seen, np.cumsum(seen) - 1, -1))
                    names = tuple(own.names[at] for at in np.flatnonzero(seen))
                    kept.append(Groups(codes, names, own.attribute))
            sides[side] = replace(kept[-1], parts=tuple(kept[:-1])) if kept else None
        return replace(lists, **sides)
