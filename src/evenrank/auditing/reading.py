"""Reads an audit's tables, and joins them by query and item into one `AuditData`.

Beside the audited table there may be a baseline (another system's lists), a pool (all the
candidates), a test table (held-out interactions) and a history (past interactions).
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evenrank.auditing.history import describe_history
from evenrank.auditing.market_columns import with_market, with_segments
from evenrank.auditing.matching import MatchedTables
from evenrank.auditing.pool_evidence import masked_in, with_original_orders
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column, named_column
from evenrank.data.frames import TableLike
from evenrank.data.groups import groups_per_owner
from evenrank.data.ids import distinct_values, encode_ids, id_text, lookup_ids
from evenrank.data.other_tables import read_other
from evenrank.data.reread_output import added_rows, added_without_label
from evenrank.data.stacked_counts import refuse_stacked_counts
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, note, option, plural

# A table as the user gave it, or as `read_other` has already read it.
OtherTable = TableLike | CandidateTable


def read_audit_data(table: CandidateTable, k: int, **others: OtherTable | None) -> AuditData:
    """As `join_tables`, for a caller that needs the data alone."""
    return join_tables(table, k, others)[0]


def join_tables(
    table: CandidateTable,
    k: int,
    others: Mapping[str, OtherTable | None],
    *,
    strict_pool: bool = False,
) -> tuple[AuditData, MatchedTables]:
    """Join the audited table with the others, and add the rows' groups, providers and segments.

    Args:
        table: The audited lists.
        k: The length of a list's top, which tells whether the lists look truncated.
        others: The "baseline", "pool", "test" and "history", where there are such tables, and
            any `unserved.empty_lists`.
        strict_pool: Whether a pool is just what the lists were chosen from, as in re-ranking. It
            must then hold every listed row, and its scores of −inf mask their rows.

    Returns:
        The data, and the tables that it was joined from.
    """
    reader, roles = table.reader, table.roles
    sources = {name: source for name, source in others.items() if source is not None}
    _check_tables_fit_roles(table, set(sources))
    tables = {"table": table}
    for name, source in sources.items():
        if not isinstance(source, CandidateTable):
            source = read_other(table, name, source)
        tables[name] = source
    past = tables.pop("history", None)
    label = reader.roles.label
    if label and not any(lookup_column(each.frame, label) for each in tables.values()):
        named_column(table.frame, label)  # Raises, and lists the columns.
    matched = MatchedTables(tables)

    # A group that only another table names has no rows here, and has to be counted all the same.
    frames_with_groups = [frame for each in tables.values() for frame in each.also_naming]
    frames_with_groups += [
        each.frame for each in (*tables.values(), past) if each and each.frame is not table.frame
    ]
    rows = reader.with_groups(
        matched.overlay.rows,
        matched.column,
        matched.query_ids,
        matched.item_ids,
        roles.without("provider", "capacity", "by"),
        frames_with_groups,
    )
    rows = with_segments(with_market(rows, table, matched), roles.by, matched)
    rows = _with_persons(_with_searches_and_users(rows, table, matched), matched, roles.person)
    if table.opening:
        openings = distinct_values(matched.column(table.opening, of_items=False))[0]
        rows = replace(rows, openings=openings)
    data = matched.overlay.audit_data(replace(rows, cut_at=_cut_at(matched, k)), k)
    data, is_added = _with_added_unlabelled(data, table), _added_beyond_pool(matched)
    if data.pool and is_added.any():
        data = replace(data, pool=replace(data.pool, has_added_rows=True))
    if strict_pool and "pool" in tables and roles.has_top:
        _check_listed_in_pool(data.lists, matched, is_added)
        masked = masked_in(matched, "pool", data.lists)
        data = replace(data, lists=replace(data.lists, masked=masked))
    refuse_stacked_counts(data.lists)
    if data.lists.groups and data.lists.groups.is_blank.any():
        data = replace(data, lists=with_original_orders(data.lists, matched))
    history = describe_history(past, matched, data.lists) if past else None
    return replace(data, history=history, item_ids=matched.item_ids), matched


def _cut_at(matched: MatchedTables, k: int) -> np.ndarray:
    """[list], where it may have been cut: in whichever table has more of it, unless a pool does."""
    cut_at = matched.cut_at("table", k)
    if "baseline" in matched.tables:
        in_baseline = matched.cut_at("baseline", k)
        more = matched.sizes("baseline") - matched.sizes("table")
        cut_at = np.maximum(cut_at * (more <= 0), in_baseline * (more >= 0))
    return cut_at * (matched.sizes("pool") == 0) if "pool" in matched.tables else cut_at


def _check_tables_fit_roles(table: CandidateTable, given: set[str]) -> None:
    roles = table.roles
    if roles.category is not None and not roles.user_group:
        raise InputError(f"categories are compared between users: give {option('user_group')} too")
    if roles.weighs_clicks and table.candidates.propensities is None:
        raise InputError(f"name the audited table's column of clicks with {option('label')}")
    if roles.weighs_clicks and "test" in given:
        raise InputError(
            f"{option('propensity')} weighs the table's own clicks, so leave out {option('test')}"
        )
    if "history" in given and roles.category is None:
        raise InputError(f"the history is summed up by category: give {option('category')} too")


def _with_searches_and_users(
    rows: Candidates, table: CandidateTable, matched: MatchedTables
) -> Candidates:
    """Mark the lists that answer one search or go to one user: they are resampled together."""
    if (searches := table.candidates.searches) is not None:
        by_list = len(searches) + np.arange(rows.n_queries)  # A new search for any other list.
        by_list[lookup_ids(matched.query_ids, table.query_ids)] = searches
        rows = replace(rows, searches=by_list)
    if queries := QueriesOfUsers.of(table):
        rows = replace(rows, users=queries.by_query(matched.query_ids))
    return rows


def _with_recurring(rows: Candidates, matched: MatchedTables) -> Candidates:
    """Mark the people who were found to recur in the audited table. Any other row is one person."""
    found = matched.tables["table"].candidates.persons
    if found is None:
        return rows
    persons = len(found) + np.arange(len(rows))
    persons[matched.overlay.places["table"]] = found
    return replace(rows, persons=np.unique(persons, return_inverse=True)[1], counts_persons=False)


def _with_persons(rows: Candidates, matched: MatchedTables, name: str | None) -> Candidates:
    """Read the column of people, who each count once.

    They are who gets each list if there are several lists and none has two of them. Otherwise they
    are who is ranked.
    """
    if name is None:
        return _with_recurring(rows, matched)
    column = matched.column(name, of_items=False)
    stated = column.is_not_null().to_numpy()
    if len(matched.tables) == 1 or not stated.any():
        encode_ids(column)  # Raises at the first empty cell.
    codes, ids = encode_ids(column.filter(stated))
    receivers = len(ids) + np.arange(rows.n_queries)  # A new person for a list that names none.
    receivers[rows.queries[stated]] = codes
    if np.array_equal(receivers[rows.queries[stated]], codes) and rows.n_queries > 1:
        return replace(rows, receivers=receivers)
    persons, in_pool = np.zeros(len(rows), np.int32), matched.overlay.in_pool
    persons[in_pool], ids = encode_ids(matched.column(name, of_items=True).filter(in_pool))
    if rows.groups is not None:  # Raises if a person has two groups.
        groups_per_owner(rows.groups.take(in_pool), persons[in_pool], ids, "person")
    return replace(rows, persons=persons)


def _with_added_unlabelled(data: AuditData, table: CandidateTable) -> AuditData:
    """Count the rows that `score_more` added among those that have no label."""
    label = table.roles.label and lookup_column(table.frame, table.roles.label)
    if not label or not (count := int(added_without_label(table.frame, label).sum())):
        return data
    note(f"{count:,} rows that score_more added have no label, and count as irrelevant")
    # All of them are listed, so they weigh as a share of the listed rows.
    return replace(data, unlabelled_share=max(data.unlabelled_share, count / table.frame.height))


def _added_beyond_pool(matched: MatchedTables) -> np.ndarray:
    """bool[joined rows], whether it is marked as added by `score_more`, and no pool has it."""
    overlay = matched.overlay
    is_added = np.zeros(len(overlay.rows), bool)
    is_added[overlay.places["table"]] = added_rows(matched.tables["table"].frame)
    return is_added & ~overlay.holds("pool")


def _check_listed_in_pool(lists: Candidates, matched: MatchedTables, is_added: np.ndarray) -> None:
    """Another batch's candidates would give every ratio the wrong denominator."""
    overlay = matched.overlay
    is_listed = lists.order > -np.inf
    is_known = overlay.holds("pool") | is_added
    is_stray = is_listed & ~is_known[overlay.in_pool]
    if is_stray.any():
        assert lists.items is not None and matched.item_ids is not None
        row = int(is_stray.argmax())
        raise InputError(
            f"the pool lacks {plural(int(is_stray.sum()), 'listed row')}, such as item "
            f"{id_text(matched.item_ids, lists.items[row])!r} of list "
            f"{id_text(matched.query_ids, lists.queries[row])!r}; give the candidates that these "
            "lists were chosen from, with the ids written the same way"
        )
