"""Reads a log's tables as an audit's are, with each query of each period as a list of its own.

The audit's readers know one column of lists. So each row's period is replaced by the name of its
list, such as "17 in 2026-W09", and the column of periods is read as the query. Messages then name
only columns that the user wrote, and quote lists by those names.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.auditing.filtering import (
    list_of_each_row,
    refuse_cut_lists,
    with_dropped,
    with_earlier_places,
)
from evenrank.auditing.monitor.empty_periods import (
    empty_period_sentences,
    filtered_period_sentences,
    unread_periods_sentence,
)
from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.visits import Visits
from evenrank.auditing.ordering import OrderRule
from evenrank.auditing.pool_evidence import PoolEvidence
from evenrank.auditing.reading import join_tables
from evenrank.auditing.unserved import empty_lists
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_rows import list_codes
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.columns import earlier_name, find_column, lookup_column, named_column, plain_name
from evenrank.data.count_tables import plain_counts
from evenrank.data.entities import side_key
from evenrank.data.frames import TableLike, take_rows
from evenrank.data.ids import distinct_text, encode_ids, lookup_ids
from evenrank.data.log_times import with_time_of_day
from evenrank.data.long_form import in_long_form
from evenrank.data.one_list import check_one_list
from evenrank.data.other_tables import read_other
from evenrank.data.parsing.periods import (
    Periods,
    cut_periods,
    distinct_periods,
    in_stated_order,
    named_periods,
    period_text,
)
from evenrank.data.parsing.spans import Span
from evenrank.data.parsing.zones import Zone
from evenrank.data.role_columns import columns_named, find_roles
from evenrank.data.roles import PLACES, Roles
from evenrank.data.runs import lay_out
from evenrank.data.showings import ListKey
from evenrank.errors import InputError, about_file, note, plural
from evenrank.kernels.sorting import dense_ranks


class Log(NamedTuple):
    """A log's lists, with their periods.

    Attributes:
        data: All the lists, as an audit takes them.
        periods: The periods' values, in the order of time.
        period_of: int[lists], each list's index into `periods`.
        owners: int[lists], a code for whoever makes lists alike from one period to the next: the
            user, or else the query.
        list_names: Each list's name, to quote.
        unlisted: By role, "provider" or "capacity", if the table of items has its column:
            bool[items], whether that table lacks the item.
        blind_spots: Sentences on lists that could not be told apart, or given a period.
        evidence: Whether the log shows its candidates, or is only a re-ranker's output.
        timezone: The zone by whose clock its times were cut, if any.
    """

    data: AuditData
    periods: list[object]
    period_of: np.ndarray
    owners: np.ndarray
    list_names: pl.Series
    unlisted: Mapping[str, np.ndarray]
    blind_spots: list[str]
    evidence: PoolEvidence
    timezone: str | None


def read_log(
    reader: TableReader,
    source: TableLike,
    others: Mapping[str, TableLike],
    span: Span | None,
    plan: Plan,
    order_rule: OrderRule | None,
) -> Log:
    """Read a log under the reader's roles, which name its `period`.

    Args:
        reader: Has the roles and the side tables. Its roles are changed.
        source: The log.
        others: The "pool" and the "test" table, where they were given.
        span: The length of a period, if that column holds times to be cut.
        plan: Has the length of a list, and says whether slots are counted.
        order_rule: Chooses the column that orders the lists. None leaves that to the roles.
    """
    assert reader.roles.period is not None
    k, (frame, empty_rows) = plan.target.k, reader.rewritten_lists(reader.frame(source))
    frame = in_long_form(frame, reader.roles, needs_order=True)
    if reader.roles.count:  # The totals of two days look alike once their dates are replaced.
        frame = plain_counts(frame, reader.roles)
    period = named_column(frame, reader.roles.period)
    periods = _read_periods(frame, period, source, span, plan.target.roles.timezone)
    given = find_roles(frame, reader.roles).without("period")
    check_one_list(frame, reader.roles, given)
    key = ListKey.of(reader.roles, given)
    if not given.query:
        given = replace(given, query=given.impression, impression=None)
    user = find_column(frame, "user", given.user)
    frame = _with_user_columns(reader, frame, given)
    # A column of periods that has another role too must stay as it is.
    is_free = period not in {user, *columns_named(frame, given)}
    column = period if is_free else earlier_name(period, frame.columns)
    visits = None
    if given.has_top:
        is_named = bool(reader.roles.query or reader.roles.impression)
        has_list_ids = is_named or given.query not in (None, user)
        visits = Visits(frame, given, has_list_ids=has_list_ids, counts_slots=plan.counts_slots)
    lists = _ListNames(frame, given, periods, k, column, visits)
    periods = lists.periods
    # With the users' columns attached, no table needs its user ids any more.
    reader.roles = replace(given, query=column, user=column)
    if given.impression:  # Clicks on one item are compared over all periods of its search.
        reader.roles = replace(given, user=given.query, impression=column)
    frame = _with_column(frame, lists.names)
    ordered = None if order_rule is None else order_rule.roles_for(frame, reader.roles)
    table = reader.read(frame, [*PLACES, "label"], ordered, key=key, is_rewritten=True)
    saved_lists = _lists_before_where(reader, given, period, span, plan.target.roles.timezone)
    table = with_earlier_places(table, k, saved_lists)
    tables: dict[str, CandidateTable] = {}
    for name, other in others.items():
        with about_file(f"in the {name} table"):
            rows = in_long_form(reader.frame(other), given)
            rows = reader.rewritten_other(rows, holds_candidates=name == "pool")
            if user and lookup_column(rows, user):
                rows = _with_user_columns(reader, rows, given)
            rows = lists.matched(rows, user, period, span, is_pool=name == "pool")
        tables[name] = read_other(table, name, rows, is_rewritten=True)
    if empty_rows is not None:
        empty_rows = _with_user_columns(reader, empty_rows, given)
        tables |= empty_lists(table, lists.of_empty_cells(empty_rows, period, span))
    data, matched = join_tables(table, k, tables)
    if not plan.target.policy.whole_pool:
        refuse_cut_lists(table, saved_lists)
    evidence = with_dropped(PoolEvidence.of(data, matched, plan.target, order_rule), table)
    owners = data.lists.receivers
    if owners is None:
        owners = data.lists.searches
    if owners is None:
        served = _owners(table, given.query, None if user == given.item else user)
        owners = served.max() + 1 + np.arange(data.lists.n_queries)
        owners[lookup_ids(matched.query_ids, table.query_ids)] = served
    period_of = np.empty(data.lists.n_queries, np.int64)
    for each in matched.tables.values():
        row_of_list = np.empty(len(each.query_ids), np.int64)
        row_of_list[each.candidates.queries] = np.arange(len(each.candidates))
        names = each.frame[column].gather(row_of_list)
        period_of[lookup_ids(matched.query_ids, each.query_ids)] = lists.periods_of(names)
    traffic = len(period_of) if given.has_top else int(_people(data))
    return Log(
        data=evidence.applied_to(data),
        periods=periods.values,
        period_of=period_of,
        owners=owners,
        list_names=matched.query_ids,
        unlisted=_unlisted(reader, data.item_ids) if plan.counts_slots else {},
        blind_spots=[
            *empty_period_sentences(periods, traffic),
            *_filtered_periods(reader, period, span, periods, traffic),
            *(visits.blind_spots if visits else ()),
            *lists.blind_spots,
        ],
        evidence=evidence,
        timezone=periods.zone.name if periods.zone else None,
    )


def _read_periods(
    frame: pl.DataFrame, name: str, source: TableLike, span: Span | None, timezone: str | None
) -> Periods:
    """The periods in the column `name` of a log, which was read from `source`."""
    if span is not None:
        zone = None if timezone is None else Zone.named(timezone)
        return cut_periods(with_time_of_day(frame, name), span, zone)
    year = lookup_column(frame, "year")
    return named_periods(in_stated_order(frame[name], source), frame[year] if year else None)


def _people(data: AuditData) -> float:
    """How many people a log of decisions has."""
    counts = data.lists.counts
    return len(data.lists) if counts is None else float(counts.sum())


def _lists_before_where(
    reader: TableReader, roles: Roles, period: str, span: Span | None, zone: str | None
) -> np.ndarray | None:
    """[row of the log as saved], a code for its query and period. None if there is no `where`."""
    if reader.rewriter is None or (filtered := reader.rewriter.filtered) is None:
        return None
    try:
        periods = _read_periods(filtered.frame, period, None, span, zone).codes
    except InputError:  # A row may have been left out for its time.
        periods = distinct_text(filtered.frame[period])[0]
    return dense_ranks([list_of_each_row(filtered.frame, roles), periods])


def _filtered_periods(
    reader: TableReader, period: str, span: Span | None, kept: Periods, n_lists: int
) -> list[str]:
    """A sentence on the periods that `where` emptied, other than by asking for a time."""
    if reader.rewriter is None or (filtered := reader.rewriter.filtered) is None:
        return []
    roles = reader.rewriter.roles
    of_time = {*map(plain_name, roles.sources_of([period]))}
    is_asked = filtered.frame[period].is_not_null().to_numpy()
    for part, holds in zip(filtered.parts, filtered.holds, strict=True):
        if all(of_time & {*map(plain_name, roles.sources_of([name]))} for name in part.columns):
            is_asked = is_asked & holds
    if (is_kept := filtered.is_kept[is_asked]).all():
        return []
    zone = kept.zone.name if roles.timezone and kept.zone else None
    try:
        periods = _read_periods(filtered.frame.filter(is_asked), period, None, span, zone)
    except InputError:
        return [unread_periods_sentence(period)]
    return list(filtered_period_sentences(periods, is_kept, kept, n_lists))


def _unlisted(reader: TableReader, item_ids: pl.Series | None) -> dict[str, np.ndarray]:
    """See `Log.unlisted`."""
    items = reader.items
    if items is None or item_ids is None:
        return {}
    columns = {"provider": reader.roles.provider, "capacity": reader.roles.capacity}
    roles = [role for role, name in columns.items() if name and lookup_column(items, name)]
    if not roles:
        return {}
    listed = encode_ids(items[side_key(items, "item", item_ids.name)])[1]
    return dict.fromkeys(roles, lookup_ids(listed, item_ids) < 0)


def _with_user_columns(reader: TableReader, frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """The frame with the attributes that the table of users holds."""
    users = reader.users
    names = [name for name in roles.attributes if users is not None and lookup_column(users, name)]
    return reader.attach(frame, names, roles)


def _with_column(frame: pl.DataFrame, new: pl.Series) -> pl.DataFrame:
    """The frame with this column in the place of its namesake, or else at its end."""
    return pl.DataFrame({column.name: column for column in frame} | {new.name: new})


class _ListNames:
    """Tells a log's lists apart.

    Attributes:
        names: Each row's list, as text.
        periods: The log's periods, with each list in that of its first batch.
        blind_spots: A sentence, if a pool has queries that got no list and have no period.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        roles: Roles,
        periods: Periods,
        k: int,
        column: str,
        visits: Visits | None,
    ) -> None:
        """`column` is what to call the series of `names`. Decisions have no `visits`."""
        queries, distinct, _ = list_codes(frame, roles)
        if visits:
            periods = visits.with_batches_joined(queries, periods)
        self._frame, self._query, self.periods = frame, roles.query, periods
        ids = [str(query) for query in distinct]
        _, self._first_rows, lists = np.unique(
            periods.codes.astype(np.int64) * len(ids) + queries,
            return_index=True,
            return_inverse=True,
        )
        starts = np.zeros(frame.height)
        if periods.times is not None and visits:
            starts = visits.split(lists, periods.times, k)
            moments = np.unique(starts, return_inverse=True)[1]
            _, self._first_rows, lists = np.unique(
                lists * len(lists) + moments, return_index=True, return_inverse=True
            )
        when = [period_text(value) for value in periods.values]
        names = [
            f"{ids[query]} in {when[period]}"
            + (f" at {np.datetime64(int(visit), 'us')}" if visit else "")
            for query, period, visit in zip(
                queries[self._first_rows].tolist(),
                periods.codes[self._first_rows].tolist(),
                starts[self._first_rows].tolist(),
                strict=True,
            )
        ]
        self._distinct = pl.Series(column, names)
        self.names = self._distinct.gather(lists)
        self._unserved: dict[str, int] = {}  # the period of each query that got no list, by name
        self.blind_spots: list[str] = []
        if visits:
            visits.check(lists, self._distinct)

    def matched(
        self,
        other: pl.DataFrame,
        user: str | None,
        period: str,
        span: Span | None,
        *,
        is_pool: bool,
    ) -> pl.DataFrame:
        """Another table, with each row under every list of its query (or user) and its period.

        A query that got no list in one of the log's periods gets an empty one, as in an audit.
        """
        ours, theirs, ids = self._keys(other, user)
        our_periods, their_periods = self.periods.codes[self._first_rows], None
        n_periods = len(self.periods.values)
        if found := lookup_column(other, period):
            their_periods = self._places(other, found, span)
            ours = ours * n_periods + our_periods
            theirs = np.where(their_periods < 0, -1, theirs * n_periods + their_periods)
        elif len(np.unique(ours)) < len(np.unique(ours * n_periods + our_periods)):
            raise InputError(f"queries recur in several periods, so it needs the column {period!r}")
        order = np.argsort(ours, kind="stable")
        starts = np.searchsorted(ours[order], theirs, "left")
        counts = np.searchsorted(ours[order], theirs, "right") - starts
        if not counts.any():
            raise InputError("no row belongs to a list of the log; are the ids written alike?")
        rows, steps = lay_out(counts)
        names = self._distinct.gather(order[starts[rows] + steps])
        strays = np.flatnonzero(counts == 0)
        if len(strays) and their_periods is not None and ids is not None:
            unserved = strays[their_periods[strays] >= 0]
            names = pl.concat(
                [names, self._new_lists(ids.gather(unserved), their_periods[unserved])]
            )
            rows, strays = np.append(rows, unserved), strays[their_periods[strays] < 0]
        if len(strays) and their_periods is None and is_pool:
            self.blind_spots.append(
                f"The pool has {plural(len(strays), 'row')} of queries that got no list, who count "
                f"in no period until the pool has the column {period!r}."
            )
        elif len(strays):
            note(f"left out {len(strays):,} rows of a pool or test table that are in no period")
        return _with_column(pl.DataFrame([column.gather(rows) for column in other]), names)

    def of_empty_cells(
        self, rows: pl.DataFrame, period: str, span: Span | None
    ) -> pl.DataFrame | None:
        """Those of these rows that are in a period of the log, each under a new, empty list."""
        periods = self._places(rows, period, span)
        if not len(kept := np.flatnonzero(periods >= 0)):
            return None
        ids = pl.Series([f"empty list {number + 1}" for number in kept.tolist()])
        return _with_column(take_rows(rows, kept), self._new_lists(ids, periods[kept]))

    def _places(self, table: pl.DataFrame, period: str, span: Span | None) -> np.ndarray:
        """int[rows], each row's period among those of the log, or −1."""
        if span is None:
            codes, distinct, _ = distinct_periods(table[period])
            values = distinct.to_list()
        else:
            stated = cut_periods(with_time_of_day(table, period), span, self.periods.zone)
            codes, values = stated.codes, stated.values
        return lookup_ids(_as_texts(self.periods.values), _as_texts(values))[codes]

    def periods_of(self, names: pl.Series) -> np.ndarray:
        """int[names], the period of the list with each of these names."""
        known = pl.concat([self._distinct, pl.Series(values=[*self._unserved], dtype=pl.String)])
        periods = np.append(self.periods.codes[self._first_rows], [*self._unserved.values()])
        return periods.astype(np.int64)[lookup_ids(known, names)]

    def _new_lists(self, ids: pl.Series, periods: np.ndarray) -> pl.Series:
        """The names of the empty lists of these queries in these periods."""
        when = [period_text(value) for value in self.periods.values]
        codes, texts = distinct_text(ids)
        names = [f"{texts[code]} in {when[at]}" for code, at in zip(codes, periods, strict=True)]
        self._unserved.update(zip(names, periods.tolist(), strict=True))
        return pl.Series(self._distinct.name, names, pl.String)

    def _keys(
        self, other: pl.DataFrame, user: str | None
    ) -> tuple[np.ndarray, np.ndarray, pl.Series | None]:
        """Numbers for the log's lists and the other table's rows, equal where their ids match.

        Those rows' ids come third, if there are any.
        """
        shared = [name for name in (self._query, user) if name and lookup_column(other, name)]
        if not shared:
            if self._query:
                named_column(other, self._query)  # Says what is missing.
            return np.zeros(len(self._first_rows), np.int64), np.zeros(other.height, np.int64), None
        ours = self._frame[shared[0]].gather(self._first_rows)
        theirs = other[named_column(other, shared[0])]
        codes = [lookup_ids(ours, ids).astype(np.int64) for ids in (ours, theirs)]
        return codes[0], codes[1], theirs


def _as_texts(periods: list[object]) -> pl.Series:
    return pl.Series([period_text(value) for value in periods])


def _owners(table: CandidateTable, query: str | None, user: str | None) -> np.ndarray:
    """int[lists]: a code for each list's user, or for its query if its rows name no one user."""
    lists, n_lists = table.candidates.queries, table.candidates.n_queries
    queries = np.zeros(n_lists, np.int64)
    if query:
        queries[lists] = distinct_text(table.frame[query])[0]
    if user is None or user == query:
        return queries
    codes, ids = distinct_text(table.frame[user])
    users = np.empty(n_lists, np.int64)
    users[lists] = codes
    is_unclear = (codes != users[lists]) | (codes == (ids.index("") if "" in ids else -1))
    return np.where(np.bincount(lists, is_unclear, n_lists) > 0, len(ids) + queries, users)
