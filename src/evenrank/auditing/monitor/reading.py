"""A log's tables, read as an audit's are, with each query of each period as a list of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.auditing.reading import read_evidence, read_other
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import CandidateTable, TableReader, list_codes
from evenrank.data.columns import find_column, lookup_column, named_column
from evenrank.data.ids import distinct_text, lookup_ids
from evenrank.data.long_form import in_long_form
from evenrank.data.parsing.periods import Periods, Span, in_stated_order, period_text, read_periods
from evenrank.data.roles import PLACES, Roles
from evenrank.data.runs import lay_out
from evenrank.errors import InputError, about_file, note, option

_LIST = "list of the log"


class Log(NamedTuple):
    """For each list of the `evidence`, its place among the `periods` and a code for its owner.

    The owner is whoever makes lists alike from one period to the next: the user, or else the query.
    """

    evidence: AuditData
    periods: list[Any]
    period_of: np.ndarray
    owners: np.ndarray


def read_log(
    reader: TableReader, source: Any, period: str, span: Span | None, k: int, **others: Any
) -> Log:
    """`others` are a pool and a test table, if given."""
    frame = in_long_form(reader.frame(source), reader.roles)
    period = named_column(frame, period)
    periods = read_periods(in_stated_order(frame[period], source), span)
    given = reader.roles.found_in(frame)
    if not given.query:
        given = replace(given, query=given.impression, impression=None)
    user = find_column(frame, "user", given.user)
    frame = _with_sides(reader, frame, given)
    lists = _ListNames(frame, given, periods, k)
    # With its groups attached, no table needs its users any more.
    reader.roles = replace(given, query=_LIST, user=_LIST)
    if given.impression:  # Clicks on one item are compared over all periods of its search.
        reader.roles = replace(given, user=given.query, impression=_LIST)
    with _hiding_our_column():
        table = reader.read(pl.DataFrame([lists.names, *frame]), [*PLACES, "label"])
        tables: dict[str, CandidateTable] = {}
        for name, other in others.items():
            if other is not None:
                with about_file(f"in the {name} table"):
                    own = in_long_form(reader.frame(other), given)
                    own = lists.beside(own, user, period, span)
                tables[name] = read_other(table, name, own)
        evidence = read_evidence(table, k, **tables)
    rows = np.empty(len(table.query_ids), np.int64)
    rows[table.candidates.queries] = table.rows
    owners = evidence.lists.receivers
    if owners is None:
        owners = evidence.lists.searches
    if owners is None:
        owners = _owners(table, given.query, None if user == given.item else user)
    return Log(evidence, periods.values, periods.codes[rows], owners)


@contextmanager
def _hiding_our_column() -> Iterator[None]:
    """Messages list a table's columns, and the user never wrote this one."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(f"{_LIST!r}, ", "")) from None


def _with_sides(reader: TableReader, frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    users = reader.users
    offered = [own for own in roles.attributes if users is not None and lookup_column(users, own)]
    return reader.attach(frame, offered, roles)


class _ListNames:
    """The `names` of each row's list, which messages quote."""

    def __init__(self, frame: pl.DataFrame, roles: Roles, periods: Periods, k: int) -> None:
        self.frame, self.query, self.periods = frame, roles.query, periods
        queries, distinct, _ = list_codes(frame, roles)
        ids = [str(own) for own in distinct]
        _, self.firsts, lists = np.unique(
            periods.codes.astype(np.int64) * len(ids) + queries,
            return_index=True,
            return_inverse=True,
        )
        when = [period_text(own) for own in periods.values]
        visits = np.zeros(frame.height)
        if periods.times is not None:
            visits = _visits(lists, periods.times, k)
            moments = np.unique(visits, return_inverse=True)[1]
            _, self.firsts, lists = np.unique(
                lists * len(lists) + moments, return_index=True, return_inverse=True
            )
        parts = (own[self.firsts].tolist() for own in (queries, periods.codes, visits))
        names = [
            f"{ids[query]} in {when[period]}"
            + (f" at {np.datetime64(int(at), 'us')}" if at else "")
            for query, period, at in zip(*parts, strict=True)
        ]
        self.names = pl.Series(_LIST, names).gather(lists)

    def beside(
        self, other: pl.DataFrame, user: str | None, period: str, span: Span | None
    ) -> pl.DataFrame:
        """Another table, with each row under every list of its query (or user) and its period."""
        key = next((own for own in (self.query, user) if own and lookup_column(other, own)), None)
        ours, theirs = np.zeros(len(self.firsts), np.int64), np.zeros(other.height, np.int64)
        if key:
            keys = self.frame[key].gather(self.firsts)
            ours, theirs = (
                lookup_ids(keys, own).astype(np.int64)
                for own in (keys, other[named_column(other, key)])
            )
        elif self.query:
            named_column(other, self.query)  # Says what is missing.
        codes = self.periods.codes[self.firsts]
        if found := lookup_column(other, period):
            own = read_periods(other[found], span)
            known, wanted = (
                pl.Series([period_text(value) for value in each.values])
                for each in (self.periods, own)
            )
            places = lookup_ids(known, wanted)[own.codes]
            ours = ours * len(known) + codes
            theirs = np.where(places < 0, -1, theirs * len(known) + places)
        elif len(np.unique(ours)) < len(np.unique(ours * len(self.periods.values) + codes)):
            raise InputError(f"queries recur in several periods, so it needs the column {period!r}")
        order = np.argsort(ours, kind="stable")
        first, stop = (np.searchsorted(ours[order], theirs, side) for side in ("left", "right"))
        counts = stop - first
        if not counts.any():
            raise InputError("no row belongs to a list of the log; are the ids written alike?")
        if strays := np.count_nonzero(counts == 0):
            note(f"left out {strays:,} rows of a pool or test table that match no list of the log")
        rows, steps = lay_out(counts)
        lists = order[first[rows] + steps]
        names = self.names.gather(self.firsts[lists])
        return pl.DataFrame([names, *(column.gather(rows) for column in other)])


def _visits(lists: np.ndarray, times: np.ndarray, k: int) -> np.ndarray:
    """A row's time in microseconds if its query was answered again within the period, else 0."""
    moments = np.unique(times, return_inverse=True)[1]
    counts = np.bincount(np.unique(lists * len(lists) + moments) // len(lists))
    is_repeated = (counts > 1) & (np.bincount(lists) >= max(k, 2) * counts)
    advice = f"to decide that yourself, give a column of periods and no {option('every')}"
    if is_repeated.any():
        note(f"a query with a full list at each of several times has a list for each; {advice}")
    if (is_spread := (counts > 1) & ~is_repeated).any():
        note(
            f"{is_spread.sum():,} queries have a few rows at each of several times, which count as "
            f"one list in each period; {advice}"
        )
    return np.where(is_repeated[lists], np.round(times * 1e6), 0)


def _owners(table: CandidateTable, query: str | None, user: str | None) -> np.ndarray:
    lists, count = table.candidates.queries, table.candidates.n_queries
    owners = np.zeros(count, np.int64)
    if query:
        owners[lists] = distinct_text(table.frame[query])[0]
    if user is None or user == query:
        return owners
    codes, ids = distinct_text(table.frame[user])
    users = np.empty(count, np.int64)
    users[lists] = codes
    is_unclear = (codes != users[lists]) | (codes == (ids.index("") if "" in ids else -1))
    return np.where(np.bincount(lists, is_unclear, count) > 0, len(ids) + owners, users)
