"""A re-ranking's cost in NDCG, which is measured as the audit measures it."""

import warnings
from dataclasses import replace

import numpy as np

from evenrank.auditing.reading import join_tables
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.frames import take_rows
from evenrank.data.ids import lookup_ids
from evenrank.errors import EvenrankWarning
from evenrank.evaluation.reranker import with_labels
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.of_accuracy import ndcg_by_list
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.added_rows import AddedRows
from evenrank.models.reranker.tallies import Chosen


def with_ndcg(table: CandidateTable, result: Reranking, test: CandidateTable | None) -> Reranking:
    """The `result` with NDCG in its cost, if there is a `test` or the `table` has labels.

    Rows that `score_more` added have no labels, so only a `test` can show them to be relevant.
    """
    k, ledger = result.offsets.target.k, result.ledger
    assert ledger is not None
    with warnings.catch_warnings():
        # The audit says all that there is to say about these tables.
        warnings.simplefilter("ignore", EvenrankWarning)
        table = with_labels(table)
        if test is None and table.candidates.labels is None:
            return result
        if len(result.offered) > len(table.candidates):
            table = _with_added_rows(table, result.offered)
        roles = table.roles.without("group", "user_group", "category", "provider", "by")
        audit_data, matched = join_tables(replace(table, roles=roles), k, {"test": test})
    original = Measurement.of(audit_data, k, MetricSettings(exact=True))
    lists = lookup_ids(matched.query_ids, table.query_ids)
    audited_rows = (np.cumsum(matched.overlay.in_pool) - 1)[matched.overlay.places["table"]]

    def ndcg_of(chosen: Chosen) -> np.ndarray:
        rows, ranks = chosen
        shown = audit_data.lists.with_lists(audited_rows[rows], ranks)
        return ndcg_by_list(replace(original, lists=shown))[lists]

    before, after = ndcg_by_list(original)[lists], ndcg_of((result.rows, result.ranks))
    return replace(result, ledger=ledger.with_ndcg(before, after, ndcg_of))


def _with_added_rows(table: CandidateTable, offered: Candidates) -> CandidateTable:
    """The table with the further rows of `offered`, which its own lists do not show.

    Each is a copy of a row of its list, with another item and no label.
    """
    own, item_ids = table.candidates, AddedRows(table).item_ids
    a_row = np.zeros(own.n_queries, np.int64)
    a_row[own.queries] = np.arange(len(own))
    rows = np.append(np.arange(len(own)), a_row[offered.queries[len(own) :]])

    def padded(values: np.ndarray | None, blank: float) -> np.ndarray | None:
        return None if values is None else np.append(values, np.full(len(rows) - len(own), blank))

    lists = replace(
        own.take(rows),
        items=offered.items,
        scores=padded(own.scores, -np.inf),
        ranks=padded(own.ranks, np.inf),
        labels=padded(own.labels, np.nan),
    )
    items = item_ids.gather(np.asarray(offered.items)).alias(str(table.roles.item))
    frame = take_rows(table.frame.drop(items.name), rows).hstack([items])
    return replace(table, candidates=lists, frame=frame, item_ids=item_ids)
