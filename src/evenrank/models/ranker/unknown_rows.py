"""A sample's rows of unknown group: their entry in `results_`, and the doubts that it raises."""

import numpy as np

from evenrank import reasons
from evenrank.fairness.bound import Bound
from evenrank.fairness.unknown_groups import Selection, UnknownRows, too_many_unknown
from evenrank.fairness.unknown_pairs import unknown_pairs_differ
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.results import SampleResult, UnknownResult
from evenrank.reasons import Reason


def add_unknown(result: SampleResult, table: RateTable, scores: np.ndarray) -> None:
    """Give a sample's `result` the entry "unknown", if it has such rows. `scores` go by row."""
    groups = table.examples.groups
    if groups is None or not (is_blank := groups.is_blank).any():
        return
    entry = UnknownResult(rows=int(is_blank.sum()), other_rows=int((~is_blank).sum()))
    if unknown_pairs_differ(table.examples, is_blank, scores):
        entry["pairs_differ"] = True
    if table.top:
        unknown = UnknownRows.count(
            is_blank, table.top.selected(scores), items=table.examples.items
        )
        entry["chosen"] = unknown.selection.unknown_chosen
        entry["others_chosen"] = unknown.selection.known_chosen
        entry["differ"] = unknown.differ
    result["unknown"] = entry


def unknown_doubt(result: SampleResult, bound: Bound) -> Reason | None:
    """Why those rows withhold a pass from the impact ratio, or from a gap between ranked groups."""
    if (entry := result.get("unknown")) is None:
        return None
    rows, other_rows = entry["rows"], entry["other_rows"]
    if bound.metric != "impact_ratio":
        differ = reasons.UNKNOWN_PAIRS_DIFFER if entry.get("pairs_differ") else None
        return too_many_unknown(rows, rows + other_rows) or differ
    selection = Selection(rows, entry["chosen"], other_rows, entry["others_chosen"])
    sizes = np.array([group["rows"] for group in result["impact"]["groups"]])
    rates = np.array([group["rate"] or 0.0 for group in result["impact"]["groups"]])
    return UnknownRows(selection, entry["differ"]).doubt(bound, rates * sizes, sizes)
