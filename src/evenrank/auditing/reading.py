"""Reads an audit's tables, and joins them by query and item into one `AuditData`.

Beside the audited table there may be a baseline (another system's lists), a pool (all the
candidates), a test table (held-out interactions) and a history (past interactions). Each may spell
its columns in the audited table's way or in a usual one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.auditing.history import describe_history
from evenrank.auditing.market_columns import with_market, with_segments
from evenrank.auditing.matching import MatchedTables
from evenrank.auditing.ordering import OrderRule
from evenrank.auditing.pool_evidence import masked_in, with_original_orders
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.clicks import as_logged
from evenrank.data.columns import find_column, lookup_column, named_column, usual_columns
from evenrank.data.entity_reader import check_counted_from_zero
from evenrank.data.feedback import is_in_words, liked_rows
from evenrank.data.frames import TableLike
from evenrank.data.groups import groups_per_owner
from evenrank.data.ids import distinct_values, encode_ids, id_text, lookup_ids
from evenrank.data.judgements import read_relevance
from evenrank.data.long_form import in_long_form
from evenrank.data.outcomes import NO, found_in, outcome_key
from evenrank.data.readers.sources import read_matrix
from evenrank.data.role_columns import find_roles, without_absent
from evenrank.data.roles import PLACES, Roles
from evenrank.data.stacked_counts import refuse_stacked_counts
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, about_file, log, option, plural
from evenrank.kernels.sorting import dense_ranks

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
    if strict_pool and "pool" in tables and roles.has_top:
        _check_listed_in_pool(data.lists, matched)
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


def read_other(
    main: CandidateTable,
    name: str,
    source: TableLike,
    order_rule: OrderRule | None = None,
    *,
    is_rewritten: bool = False,
) -> CandidateTable:
    """Read another table of an audit, with the same kind of lists as the audited one.

    Args:
        main: The audited table.
        name: What the other is: "baseline", "pool", "test" or "history".
        source: The other table.
        order_rule: Chooses the column that orders a baseline. The others have no order.
        is_rewritten: Whether `derive` and `where` have been applied to it.
    """
    with about_file(f"in the {name} table"):
        reader = main.reader
        frame = in_long_form(reader.frame(source), reader.roles, needs_order=name == "baseline")
        if not is_rewritten:
            frame = reader.rewritten_other(frame, holds_candidates=name in ("baseline", "pool"))
        if (matrix := read_matrix(source)) is not None:
            check_counted_from_zero(main.frame, "user", matrix.shape[0], reader.roles.user)
            check_counted_from_zero(main.frame, "item", matrix.shape[1], reader.roles.item)
        roles = without_absent(frame, reader.roles, "query", "user", "item", "label", *PLACES)
        if name == "pool" and not roles.has_top:
            _refuse_decisions_in_pool(frame, main.roles)
        if name != "baseline":
            roles = roles.without("selected", "cutoff")
        roles = replace(roles, favorable=_favorable_in(frame, roles, main, name))
        query = find_column(frame, "query", roles.query or roles.user)
        frame, roles = _with_users_and_queries(frame, roles, main, once=name == "history")

        if name == "history":
            roles = replace(roles, label=find_column(frame, "rating"))
        if roles.impression and not lookup_column(frame, roles.impression):
            frame = _for_each_impression(frame, main, query)
        unweighted = roles.without("propensity") if roles.weighs_clicks else roles
        if name == "test":
            return _read_test(reader, frame, unweighted, is_labelled=bool(main.roles.label))

        parts = list(PLACES) if name == "baseline" else []
        # Only the audited log's clicks are read, so that one estimate weighs them for both systems.
        if name == "history" or not roles.weighs_clicks:
            parts.append("label")
        if name != "baseline":
            # A label that only counts an interaction is not averaged over the copies of its row.
            return reader.read(
                frame, parts, unweighted, mean_label=name != "history", is_rewritten=True
            )
        if order_rule is not None:
            roles = replace(order_rule, has_pool=False).roles_for(frame, roles)
        return _as_logging_policy(reader.read(frame, parts, roles, is_rewritten=True), main)


def _favorable_in(
    frame: pl.DataFrame, roles: Roles, main: CandidateTable, name: str
) -> Sequence[str]:
    """The good values of another table's outcome, which is read as the audited table's is."""
    read = {outcome.role for outcome in main.candidates.outcomes}
    is_of_decisions_alone = main.roles.selected and "label" not in read and not roles.selected
    if not roles.favorable or name == "history" or is_of_decisions_alone:
        return ()
    column = lookup_column(frame, roles.selected or "") or find_column(frame, "label", roles.label)
    return found_in(frame[column], roles.favorable) if column and read else roles.favorable


def _refuse_decisions_in_pool(pool: pl.DataFrame, roles: Roles) -> None:
    if column := lookup_column(pool, roles.selected or roles.score or ""):
        raise InputError(
            f"a pool's rows count as not selected, and this one has a column {column!r} of its "
            "own; audit it in place of the table, or drop that column"
        )
    if roles.selected and {*map(outcome_key, roles.favorable)} == {NO}:
        raise InputError(
            f"a pool's rows have no decision, and where a no in column {roles.selected!r} is the "
            "good outcome, they could have had either; add them to the table with their outcome"
        )


def _with_users_and_queries(
    frame: pl.DataFrame, roles: Roles, main: CandidateTable, *, once: bool
) -> tuple[pl.DataFrame, Roles]:
    """Where the audited users make several queries, add whichever of the two `frame` lacks.

    A user's rows are repeated under each of that user's queries or, with `once`, put under one.
    """
    user = find_column(frame, "user", roles.user)
    query = find_column(frame, "query", roles.query or roles.user)
    if query and not user and (queries := QueriesOfUsers.of(main)):
        return frame.hstack([queries.users_of(frame[query])]), roles
    if user and user == query and (queries := QueriesOfUsers.of(main)):
        return queries.with_queries(frame, user, "query", once=once), replace(roles, query="query")
    return frame, roles


def _read_test(
    reader: TableReader, test: pl.DataFrame, roles: Roles, *, is_labelled: bool
) -> CandidateTable:
    """A test table by its labels. If it has none, by each reading of which rows are relevant.

    `favorable` is about its ratings only if neither table has labels. `is_labelled` says whether
    the audited one does.
    """
    label = find_column(test, "label", roles.label)
    if not label and roles.favorable and not is_labelled:
        label = find_column(test, "rating")
        roles = replace(roles, label=label)
    if label:
        if not roles.favorable and is_in_words(test[label]):
            test = test.drop(label).hstack([pl.Series(label, liked_rows(test[label]))])
        return reader.read(test, ["label"], roles, is_rewritten=True)
    roles = roles.without("favorable")
    found = find_roles(test, roles)
    ids = [name for name in (found.query, found.item, found.impression) if name]
    named = [lookup_column(test, name) for name in (*roles.ids, *roles.attributes)]
    taken = [*usual_columns(test, "query"), *usual_columns(test, "item"), *named]
    relevant, rivals = read_relevance(test, roles, ids, taken)
    labelled = test.hstack([pl.Series("label", relevant)])
    table = reader.read(labelled, ["label"], roles, mean_label=False, is_rewritten=True)
    if rivals and len(table.rows) < test.height:  # A repeated row is relevant if any copy is.
        copies = dense_ranks([encode_ids(test[name])[0] for name in ids])
        rivals = {name: np.bincount(copies, liked)[copies] > 0 for name, liked in rivals.items()}
    kept = {name: liked[table.rows] for name, liked in rivals.items()}
    return replace(table, candidates=replace(table.candidates, rival_labels=kept))


def _for_each_impression(
    frame: pl.DataFrame, main: CandidateTable, query: str | None
) -> pl.DataFrame:
    """For a table that has searches and no impressions: repeat each row under each impression.

    A search is a query that was shown several times, and each showing is an impression.
    """
    search, impression = main.roles.query, main.roles.impression
    assert impression is not None
    if not (search and query):
        # Nothing links the rows to lists but the column of impressions, which the table lacks.
        return frame.hstack([frame[named_column(frame, impression)]])  # This raises.
    impressions, ids = encode_ids(main.frame[impression])
    displayed = QueriesOfUsers.of_column(main.frame[search], impressions, ids)
    assert displayed is not None
    return displayed.with_queries(frame, query, impression, once=False)


def _as_logging_policy(baseline: CandidateTable, main: CandidateTable) -> CandidateTable:
    """A baseline with the audited scores is the same click log, so it is ordered as it was shown.

    It then stands for the logging policy, the system whose lists were clicked on.
    """
    logged, audited = baseline.candidates, main.candidates
    if (
        logged.shown_at is None
        or audited.scores is None
        or not np.array_equal(logged.order, audited.order)
    ):
        return baseline
    log.info("the baseline has the audited scores, so it is ordered as it was shown")
    return replace(baseline, candidates=as_logged(logged))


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


def _check_listed_in_pool(lists: Candidates, matched: MatchedTables) -> None:
    """Another batch's candidates would give every ratio the wrong denominator."""
    overlay = matched.overlay
    is_listed = lists.order > -np.inf
    is_stray = is_listed & ~overlay.holds("pool")[overlay.in_pool]
    if is_stray.any():
        assert lists.items is not None and matched.item_ids is not None
        row = int(is_stray.argmax())
        raise InputError(
            f"the pool lacks {plural(int(is_stray.sum()), 'listed row')}, such as item "
            f"{id_text(matched.item_ids, lists.items[row])!r} of list "
            f"{id_text(matched.query_ids, lists.queries[row])!r}; give the candidates that these "
            "lists were chosen from, with the ids written the same way"
        )
