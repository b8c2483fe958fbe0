"""Reads a baseline, a pool, a test table or a history, to go with a table of lists.

Each may spell its columns in that table's way or in a usual one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.clicks import as_logged
from evenrank.data.columns import find_column, lookup_column, named_column, usual_columns
from evenrank.data.entity_reader import check_counted_from_zero
from evenrank.data.feedback import is_in_words, liked_rows
from evenrank.data.frames import TableLike
from evenrank.data.ids import encode_ids
from evenrank.data.judgements import read_relevance
from evenrank.data.long_form import in_long_form
from evenrank.data.outcomes import NO, found_in, outcome_key
from evenrank.data.readers.sources import read_matrix
from evenrank.data.role_columns import find_roles, without_absent
from evenrank.data.roles import PLACES, Roles
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, about_file, log
from evenrank.kernels.sorting import dense_ranks


def read_other(
    main: CandidateTable,
    name: str,
    source: TableLike,
    choose_order: Callable[[pl.DataFrame, Roles], Roles] | None = None,
    *,
    is_rewritten: bool = False,
) -> CandidateTable:
    """Read another table of an audit, with the same kind of lists as the audited one.

    Args:
        main: The audited table.
        name: What the other is: "baseline", "pool", "test" or "history".
        source: The other table.
        choose_order: Chooses the column that orders a baseline. The others have no order.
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
        if name == "history":
            frame, roles = _without_past_queries(frame, roles, main)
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
        if choose_order is not None:
            roles = choose_order(frame, roles)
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


def _without_past_queries(
    history: pl.DataFrame, roles: Roles, main: CandidateTable
) -> tuple[pl.DataFrame, Roles]:
    """A history goes by user, if both tables have users: its queries are not those of the lists."""
    user = find_column(history, "user", roles.user)
    query = find_column(history, "query", roles.query or roles.user)
    if not (user and query) or user == query or roles.impression or not main.roles.query:
        return history, roles
    is_by_user = main.roles.query == find_column(main.frame, "user", main.roles.user)
    if is_by_user or QueriesOfUsers.of(main):
        return history.drop(query), replace(roles, query=user)
    return history, roles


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
