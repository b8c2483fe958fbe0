"""A re-ranking's cost in NDCG, which is measured as the audit measures it."""

import warnings
from dataclasses import replace

import numpy as np

from evenrank.auditing.reading import join_tables
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.ids import lookup_ids
from evenrank.errors import EvenrankWarning
from evenrank.evaluation.reranker import with_labels
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.of_accuracy import ndcg_by_list
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.tallies import Chosen


def with_ndcg(table: CandidateTable, result: Reranking, test: CandidateTable | None) -> Reranking:
    """The `result` with NDCG in its cost, if there is a `test` or the `table` has labels."""
    k, ledger = result.offsets.target.k, result.ledger
    assert ledger is not None
    with warnings.catch_warnings():
        # The audit says all that there is to say about these tables.
        warnings.simplefilter("ignore", EvenrankWarning)
        table = with_labels(table)
        if test is None and table.candidates.labels is None:
            return result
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
