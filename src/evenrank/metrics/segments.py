"""The `Measurement` of one segment, cut from that of all the lists.

A segment is a set of rows. It may hold entire lists, as when it is the users' region, or parts of
lists, as when it is the items' department. In a part, each row keeps its place in its full list.
"""

from dataclasses import replace

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.truncation import Truncation
from evenrank.metrics.measurement import Measurement, Segment
from evenrank.metrics.positions import Placement


def in_segment(m: Measurement, code: int) -> Measurement | None:
    """The measurement of the segment with this code. None if it has no rows."""
    segments, rows = m.lists.segments, m.shared(_rows_by_segment)[code]
    if segments is None or not len(rows):
        return None
    is_held, missed = np.zeros(m.lists.n_queries, bool), m.audit_data.missed
    is_held[m.lists.queries[rows]] = True
    is_part = m.lists.has_top and m.placement.pool_sizes[is_held].sum() > len(rows)
    if (empty := m.audit_data.empty) is not None and empty.segments is not None:
        is_held[empty.queries[empty.segments.codes == code]] = True
    if missed is not None:
        lost = np.zeros(0, int) if missed.segments is None else m.shared(_missed_by_segment)[code]
        if not is_part:
            # A test user with no list is in the segment too, and an entire list has all its misses.
            queries = missed.queries[lost]
            is_held[queries[m.placement.pool_sizes[queries] == 0]] = True
            lost = np.flatnonzero(is_held[missed.queries])
        missed = _take(missed, lost[is_held[missed.queries[lost]]], is_held)
    audited = _take(m.audit_data.lists, rows, is_held)
    lists = audited if m.lists is m.audit_data.lists else _take(m.lists, rows, is_held)
    placement = m.placement.part(rows, lists.queries, lists.n_queries) if is_part else None
    pool = _truncation(m, audited, is_held, placement)
    audit_data = AuditData(
        audited, missed=missed, pool=pool, empty=empty and empty.take_lists(is_held)
    )
    segment = Segment(m, code, segments.names[code], len(segments.names), placement)
    measured = Measurement.of(audit_data, m.k, m.settings, m.params)
    return replace(measured, lists=lists, segment=segment)


def shares_lists(lists: Candidates) -> bool:
    """Whether some list has rows of two segments, or rows with a segment and rows without."""
    assert lists.segments is not None
    of_list = np.zeros(lists.n_queries, np.int32)
    of_list[lists.queries] = lists.segments.codes
    return bool((of_list[lists.queries] != lists.segments.codes).any())


def _by_segment(rows: Candidates | None) -> list[np.ndarray]:
    """The row numbers of each segment."""
    assert rows is not None and rows.segments is not None
    codes, count = rows.segments.codes, len(rows.segments.names)
    order = np.argsort(codes.astype(np.int16), kind="stable")  # NumPy radix-sorts 16-bit keys.
    return np.split(order, np.searchsorted(codes[order], np.arange(count)))[1:]


def _rows_by_segment(m: Measurement) -> list[np.ndarray]:
    return _by_segment(m.lists)


def _missed_by_segment(m: Measurement) -> list[np.ndarray]:
    return _by_segment(m.audit_data.missed)


def _take(lists: Candidates, rows: np.ndarray, is_held: np.ndarray) -> Candidates:
    return replace(lists, segments=None).take(rows).take_lists(is_held)


def _truncation(
    m: Measurement, lists: Candidates, is_held: np.ndarray, part: Placement | None
) -> Truncation:
    """Each list is as complete as it was, but the segment's own rows have to include losers."""
    alone = Truncation.of(lists, m.k)
    if not lists.has_top:
        return alone
    if part is None:
        has_rates, places = alone.has_rates, m.shared(_places)[is_held]
    else:
        has_rates, places = bool((part.selected(m.k) < 1).any()), part.places(m.k)
    found = alone.with_complete(m.truncation.complete[is_held], places)
    has_rates &= m.truncation.has_rates
    return replace(found, has_rates=has_rates, has_added_rows=m.truncation.has_added_rows)


def _places(m: Measurement) -> np.ndarray:
    return m.placement.places(m.k)
