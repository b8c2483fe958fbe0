"""An audit's tables, matched by their ids and read into `AuditData`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.auditing.market_columns import with_market, with_segments
from evenrank.auditing.matching import MatchedTables
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.categories import encode_categories
from evenrank.data.clicks import as_logged
from evenrank.data.columns import (
    find_column,
    lookup_column,
    named_column,
    plain_name,
    usual_columns,
)
from evenrank.data.frames import take_or_null
from evenrank.data.groups import Groups, encode_groups, groups_per_owner
from evenrank.data.ids import encode_ids, lookup_ids
from evenrank.data.judgements import note_unread_judgements, relevant_rows
from evenrank.data.long_form import in_long_form
from evenrank.data.matrix_sides import check_counted_from_zero
from evenrank.data.readers.sources import read_matrix
from evenrank.data.roles import PLACES, Roles
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, about_file, log, note, option
from evenrank.fairness.target import Target

# The arguments that speak of those who receive lists, or of a market.
OF_USERS_AND_MARKETS = (
    *("user_group", "category", "provider", "test", "history"),
    *("min_share", "max_share", "provider_floor", "capacity", "max_per_provider"),
)


def stated_arguments(roles: Roles, target: Target, tables: Mapping[str, Any]) -> set[str]:
    """The names of those that have a value."""
    return {
        name
        for name, value in (vars(roles) | vars(target) | dict(tables)).items()
        if value is not None and not (isinstance(value, list) and not value)
    }


def check_decisions(roles: Roles, target: Target, others: Mapping[str, Any]) -> None:
    """Refuse what needs a top k, or a row for each person, beside decisions or counts."""
    given = option("count" if roles.count else "selected" if roles.selected else "cutoff")
    stated = stated_arguments(roles, target, others)
    for name in (*OF_USERS_AND_MARKETS, "propensity"):
        if name in stated:
            raise InputError(
                f"{option(name)} is about each list's top k, and cannot go with {given}"
            )
    for name in ("person", "baseline", "pool") if roles.count else ():
        if name in stated:
            raise InputError(
                f"{option(name)} needs a row for each person, and cannot go with {given}"
            )
    if roles.count and roles.selected and plain_name(roles.count) == plain_name(roles.selected):
        raise InputError(
            f"{given} names the number who applied, and {option('selected')} another column"
        )
    if not roles.group:
        raise InputError(
            f"name the column of groups whose rates to compare, with {option('group')}"
        )
    if target.k != Target().k:
        note(f"with {given} there is no top k, so {option('k')} is not used")


def read_other(main: CandidateTable, name: str, source: Any) -> CandidateTable:
    """Read the "baseline", "pool", "test" or "history" of an audit."""
    with about_file(f"in the {name} table"):
        reader = main.reader
        frame = in_long_form(reader.frame(source), reader.roles)
        if (matrix := read_matrix(source)) is not None:
            for role, size in zip(("user", "item"), matrix.shape, strict=True):
                check_counted_from_zero(main.frame, role, size, reader.roles)
        roles = reader.roles.optional_in(frame, "query", "user", "item", "label", *PLACES)
        if name == "pool" and not roles.has_top:
            _refuse_own_decisions(frame, main.roles)
        if name != "baseline":
            roles = replace(roles, selected=None, cutoff=None)
        user = find_column(frame, "user", roles.user)
        query = find_column(frame, "query", roles.query or roles.user)
        if query and not user and (queries := QueriesOfUsers.of(main)):
            frame = frame.hstack([queries.users_of(frame[query])])
        elif user and user == query and (queries := QueriesOfUsers.of(main)):
            frame = queries.with_queries(frame, user, "query", once=name == "history")
            roles = replace(roles, query="query")
        is_counted = name == "history"
        if name == "history":
            roles = replace(roles, label=find_column(frame, "rating"))
        elif name == "test" and not find_column(frame, "label", roles.label):
            relevant = relevant_rows(frame, roles, ["rating", "score"])
            if relevant.all():
                ids = [*usual_columns(frame, "query"), *usual_columns(frame, "item"), *roles.ids]
                note_unread_judgements(frame, [*ids, *roles.attributes])
            frame = frame.hstack([pl.Series("label", relevant)])
            is_counted = True
        if roles.impression and not lookup_column(frame, roles.impression):
            frame = _for_each_impression(frame, main, query)
        # The audited log has the clicks, so that one estimate weighs them for both systems.
        parts = [*PLACES] * (name == "baseline") + ["label"] * (
            name == "history" or roles.propensity is None
        )
        if name != "baseline":
            roles = replace(roles, propensity=None)
        other = reader.read(frame, parts, roles, mean_label=not is_counted)
        return _as_the_logger(other, main) if name == "baseline" else other


def _refuse_own_decisions(pool: pl.DataFrame, roles: Roles) -> None:
    if own := lookup_column(pool, roles.selected or roles.score or ""):
        raise InputError(
            f"a pool's rows count as not selected, and this one has a column {own!r} of its own; "
            "audit it in place of the table, or drop that column"
        )


def _for_each_impression(
    frame: pl.DataFrame, main: CandidateTable, query: str | None
) -> pl.DataFrame:
    """A table by search, with each row under every list that was displayed for that search."""
    search, impression = main.roles.query, main.roles.impression
    assert impression is not None
    if not (search and query):
        return frame.hstack([frame[named_column(frame, impression)]])  # Says what is missing.
    times, ids = encode_ids(main.frame[impression])
    displayed = QueriesOfUsers.of_column(main.frame[search], times, ids)
    assert displayed is not None
    return displayed.with_queries(frame, query, impression, once=False)


def _as_the_logger(baseline: CandidateTable, main: CandidateTable) -> CandidateTable:
    """The log itself, as a baseline, stands for the system that wrote it."""
    own, audited = baseline.candidates, main.candidates
    if (
        own.shown_at is None
        or audited.scores is None
        or not np.array_equal(own.order, audited.order)
    ):
        return baseline
    log.info("the baseline has the audited scores, so it is ordered as it was shown")
    return replace(baseline, candidates=as_logged(own))


def read_evidence(table: CandidateTable, k: int, history: Any = None, **others: Any) -> AuditData:
    """Lay the `others`, a baseline, a pool and a test table if given, over the audited table."""
    reader, roles, tables = table.reader, table.roles, {"table": table}
    if roles.category is not None and not roles.user_group:
        raise InputError(f"categories are compared between users: give {option('user_group')} too")
    if roles.propensity is not None and table.candidates.propensities is None:
        raise InputError(f"name the audited table's column of clicks with {option('label')}")
    if roles.propensity is not None and others.get("test") is not None:
        raise InputError(
            f"{option('propensity')} weighs the table's own clicks, so leave out {option('test')}"
        )
    if history is not None and roles.category is None:
        raise InputError(f"the history is summed up by category: give {option('category')} too")
    for name, source in others.items():
        if source is not None:
            is_read = isinstance(source, CandidateTable)
            tables[name] = source if is_read else read_other(table, name, source)
    if (label := reader.roles.label) and not any(
        lookup_column(own.frame, label) for own in tables.values()
    ):
        named_column(table.frame, label)
    matched = MatchedTables(tables)
    past = None if history is None else read_other(table, "history", history)
    naming = [frame for own in tables.values() for frame in own.also_naming]
    naming += [
        own.frame for own in (*tables.values(), past) if own and own.frame is not table.frame
    ]
    of_groups = replace(roles, provider=None, capacity=None, by=())
    rows = reader.with_groups(
        matched.overlay.rows, matched.column, matched.query_ids, matched.item_ids, of_groups, naming
    )
    rows = with_segments(with_market(rows, table, matched), roles.by, matched)
    if (searches := table.candidates.searches) is not None:
        by_list = len(searches) + np.arange(rows.n_queries)
        by_list[lookup_ids(matched.query_ids, table.query_ids)] = searches
        rows = replace(rows, searches=by_list)
    if queries := QueriesOfUsers.of(table):
        rows = replace(rows, users=queries.by_query(matched.query_ids))
    evidence = matched.overlay.evidence(_with_persons(rows, matched, roles.person), k)
    history = _history(past, matched, evidence.lists) if past else None
    return replace(evidence, history=history, item_ids=matched.item_ids)


def _with_persons(rows: Candidates, matched: MatchedTables, name: str | None) -> Candidates:
    """A person column names who gets each list if it can, and else who is ranked."""
    if name is None:
        return rows
    column = matched.column(name, False)
    stated = column.is_not_null().to_numpy()
    if len(matched.tables) == 1 or not stated.any():
        encode_ids(column)  # Names the first empty cell.
    codes, ids = encode_ids(column.filter(stated))
    # Someone who is not named is taken for a new person.
    receivers = len(ids) + np.arange(rows.n_queries)
    receivers[rows.queries[stated]] = codes
    if np.array_equal(receivers[rows.queries[stated]], codes) and rows.n_queries > 1:
        return replace(rows, receivers=receivers)
    persons, in_pool = np.zeros(len(rows), np.int32), matched.overlay.in_pool
    persons[in_pool], ids = encode_ids(matched.column(name, True).filter(in_pool))
    if rows.groups is not None:
        groups_per_owner(rows.groups.take(in_pool), persons[in_pool], ids, "person")
    return replace(rows, persons=persons)


def _history(table: CandidateTable, matched: MatchedTables, lists: Candidates) -> Candidates:
    """Past interactions with their own groups and categories, or else with those of the lists."""
    past, roles = table.candidates, table.roles
    assert lists.user_groups is not None and roles.category is not None
    listed = lookup_ids(matched.query_ids, table.query_ids)

    def groups(names: list[str], audited: Groups) -> Groups:
        own = [found for name in names if (found := lookup_column(table.frame, name))]
        if len(own) < len(names):
            return audited.take(listed)
        by_row = encode_groups(table.frame[own], min_groups=0).recode(audited.names)
        by_user = groups_per_owner(by_row, past.queries, table.query_ids, "user")
        return replace(by_user, attribute=audited.attribute)

    crossed = groups(list(roles.user_group), lists.user_groups)
    crossed = replace(
        crossed, parts=tuple(groups([own.attribute], own) for own in lists.user_groups.parts)
    )
    if lookup_column(table.frame, roles.category):
        categories = encode_categories(table.column(roles.category))
    else:
        categories = encode_categories(_by_item(table, matched, roles.category))
        categories = categories.take(np.asarray(past.items))
    return replace(past, user_groups=crossed, categories=categories)


def _by_item(history: CandidateTable, matched: MatchedTables, name: str) -> pl.Series:
    if history.item_ids is None or matched.item_ids is None:
        raise InputError(f"the history needs a column {name!r}, or items that the lists have too")
    column = matched.column(name, True)
    stated = np.flatnonzero(column.is_not_null().to_numpy())
    row_of = np.full(len(matched.item_ids) + 1, -1)
    row_of[np.asarray(matched.overlay.rows.items)[stated]] = stated
    rows = row_of[lookup_ids(matched.item_ids, history.item_ids)]
    if (rows < 0).any():
        note(
            f"{(rows < 0).sum():,} items of the history have no known {name!r}, so profile shares "
            f"are too low; give a table of items with {option('items')}"
        )
    return take_or_null(column, rows)
