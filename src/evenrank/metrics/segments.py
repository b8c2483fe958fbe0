"""The measurement of one segment of the lists."""

from dataclasses import replace

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.pool import Pool
from evenrank.metrics.measurement import Measurement, Segment
from evenrank.metrics.positions import Placement


def in_segment(m: Measurement, code: int) -> Measurement | None:
    """The segment's rows, at their places in their whole lists. None if it has none."""
    segments, rows = m.lists.segments, m.shared(_rows_by_segment)[code]
    if segments is None or not len(rows):
        return None
    held, missed = np.zeros(m.lists.n_queries, bool), m.evidence.missed
    held[m.lists.queries[rows]] = True
    is_part = m.lists.has_top and m.placement.pool_sizes[held].sum() > len(rows)
    if missed is not None:
        lost = np.zeros(0, int) if missed.segments is None else m.shared(_missed_by_segment)[code]
        if not is_part:
            # A test user with no list is in the segment too, and a whole list has all its misses.
            queries = missed.queries[lost]
            held[queries[m.placement.pool_sizes[queries] == 0]] = True
            lost = np.flatnonzero(held[missed.queries])
        missed = _taken(missed, lost[held[missed.queries[lost]]], held)
    audited = _taken(m.evidence.lists, rows, held)
    lists = audited if m.lists is m.evidence.lists else _taken(m.lists, rows, held)
    placement = m.placement.part(rows, lists.queries, lists.n_queries) if is_part else None
    evidence = AuditData(audited, missed=missed, pool=_pool(m, audited, held, placement))
    segment = Segment(m, code, segments.names[code], len(segments.names), placement)
    return replace(Measurement.of(evidence, m.k, m.settings, m.terms), lists=lists, segment=segment)


def shares_lists(lists: Candidates) -> bool:
    """Whether some list has rows of two segments, or of one and of none."""
    assert lists.segments is not None
    of_list = np.zeros(lists.n_queries, np.int32)
    of_list[lists.queries] = lists.segments.codes
    return bool((of_list[lists.queries] != lists.segments.codes).any())


def _by_segment(rows: Candidates | None) -> list[np.ndarray]:
    assert rows is not None and rows.segments is not None
    codes, count = rows.segments.codes, len(rows.segments.names)
    order = np.argsort(codes.astype(np.int16), kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(count)))[1:]


def _rows_by_segment(m: Measurement) -> list[np.ndarray]:
    return _by_segment(m.lists)


def _missed_by_segment(m: Measurement) -> list[np.ndarray]:
    return _by_segment(m.evidence.missed)


def _taken(lists: Candidates, rows: np.ndarray, held: np.ndarray) -> Candidates:
    return replace(lists, segments=None).take(rows).take_lists(held)


def _pool(m: Measurement, lists: Candidates, held: np.ndarray, part: Placement | None) -> Pool:
    """Each list is as whole as it was, but a segment's own rows have to show who lost."""
    own, whole = Pool.of(lists, m.k), m.pool.whole[held]
    if not lists.has_top:
        return own
    has_rates = own.has_rates if part is None else bool((part.selected(m.k) < 1).any())
    places = m.shared(_places)[held] if part is None else part.places(m.k)
    return replace(own.with_complete(whole, places), has_rates=m.pool.has_rates and has_rates)


def _places(m: Measurement) -> np.ndarray:
    return m.placement.places(m.k)
