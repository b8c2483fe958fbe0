"""Finds features that are the protected group under another name, which `min_impact` forbids.

A score that sees the group could meet an impact ratio by a plain bonus for one group. Features that
are merely correlated with the group are allowed. A copy is recognised by Goodman and Kruskal's
lambda on the contingency table of the feature's values and the groups.
"""

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.candidates import Candidates
from evenrank.data.groups import CROSSED, Groups
from evenrank.data.ids import distinct_text
from evenrank.errors import InputError, flag_hint, listing, option

_SAMPLE_ROWS = 1_000  # enough to clear nearly every feature without reading all of it
_LEFTOVER_ERRORS = 0.05  # 1 − lambda under which one column is a copy of another, typos aside
_SPELLINGS = 4  # the values that may stand for each group, as titles do


def refuse_group_features(examples: Candidates) -> None:
    """Raise an InputError if a feature is the group's column, a copy of it or an indicator."""
    groups = examples.groups_or_unknown
    names, known = groups.attribute.split(CROSSED), np.flatnonzero(groups.codes >= 0)
    if found := [
        column.name
        for column in examples.features
        if column.name in names or _is_copy(column, groups, known)
    ]:
        raise InputError(
            f"{option('min_impact')} gives a score that never sees the group, but the group is in "
            f"the features, as {listing(found)}; leave that out{flag_hint('drop')}"
        )


def _is_copy(column: pl.Series, groups: Groups, known: np.ndarray) -> bool:
    """Whether the group determines the column, or the column's few values determine the group.

    `known` has the indices of the rows with a group. The test runs with and without blank cells.
    """
    few_values = _SPELLINGS * len(groups.names)
    sample = column.gather(known[:: len(known) // _SAMPLE_ROWS + 1])
    if 2 * len(distinct_text(sample)[1]) > max(len(sample), few_values):
        return False
    values, texts = distinct_text(column.gather(known))
    counts = sparse.csr_array((np.ones(len(known)), (values, groups.codes[known])))
    without_blanks = counts[np.flatnonzero(np.array(texts, object) != "")]
    return any(
        _column_predicts_row(table)
        or (table.shape[0] <= few_values and _column_predicts_row(table.T))
        for table in (counts, without_blanks)
        if table.sum() > 2 * len(groups.names)
    )


def _column_predicts_row(counts: sparse.csr_array) -> bool:
    """Whether knowing a case's column removes nearly all the errors in guessing its row."""
    total = counts.sum()
    errors_with, errors_without = total - counts.max(axis=0).sum(), total - counts.sum(axis=1).max()
    return bool(errors_with < _LEFTOVER_ERRORS * errors_without)
