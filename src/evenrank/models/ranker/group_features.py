"""Finds features that are a protected attribute under another name.

They are no features by default, and `min_impact` forbids copies of the group outright: a score that
sees the group could meet an impact ratio by a plain bonus for one group. Features that are merely
correlated with the group are allowed. A copy is recognised by Goodman and Kruskal's lambda on the
contingency table of the feature's values and the groups.
"""

from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from evenrank.data.candidates import Candidates
from evenrank.data.groups import CROSSED, Groups
from evenrank.data.ids import distinct_text
from evenrank.data.unknown_values import is_plain_non_answer
from evenrank.errors import InputError, flag_hint, listing, option

# A contingency table. It is sparse only if it has more cells than there are rows.
_Counts: TypeAlias = np.ndarray | sparse.csr_array

_SAMPLE_ROWS = 1_000  # enough to clear nearly every feature without reading all of it
_LEFTOVER_ERRORS = 0.05  # 1 − lambda under which one column is a copy of another, typos aside
_SPELLINGS = 4  # the values that may stand for each group, as titles do
_NEUTRAL_SHARE = 0.25  # of the rows, which may have a value that any group has, such as "Dr"
_FEW_NEUTRAL, _MOST_NEUTRAL = 2, 0.8  # So few such values, as "U" and "X", may have this share.
_TYPOS = 0.005  # of the other rows then. The ends of a measurement's bands are less pure.
_ENOUGH_CASES = 20  # rows, or lists for a user group; with fewer, columns can agree by chance
_SAME_MEASURE = 0.999  # the correlation of an age with a year of birth


def refuse_group_features(examples: Candidates) -> None:
    """Raise an InputError if a feature is the group's column, a copy of it or an indicator."""
    groups = examples.groups_or_unknown
    if found := [
        column.name
        for column in examples.features
        if column.name in groups.attribute.split(CROSSED)
        or any(_is_copy(column, part, 2 * len(part.names) + 1) for part in groups.attributes)
    ]:
        raise InputError(
            f"{option('min_impact')} gives a score that never sees the group, but the group is in "
            f"the features, as {listing(found)}; leave that out{flag_hint('drop')}"
        )


def attribute_in(column: pl.Series, examples: Candidates) -> str | None:
    """The protected attribute that a feature is a copy of, or that was cut from it, if any."""
    protected = list(examples.groups.attributes if examples.groups else ())
    if examples.user_groups and examples.n_queries >= _ENOUGH_CASES:
        protected += examples.user_groups.take(examples.queries).attributes
    for groups in protected:
        if _is_copy(column, groups, _ENOUGH_CASES) or _is_cut_into(column, groups):
            return groups.attribute
    if examples.attribute is not None and _is_same_measure(column, examples.attribute):
        return "attribute"
    return None


def _is_copy(column: pl.Series, groups: Groups, fewest_rows: int) -> bool:
    """Whether the group determines the column, or the column's few values determine the group.

    The test runs on the rows that have a group, with and without those where the column is blank
    or a non-answer.
    """
    few_values = _SPELLINGS * len(groups.names)
    sample = _sample(len(column))
    sample = sample[groups.codes[sample] >= 0]
    if 2 * len(_coded(column.gather(sample))[1]) > max(len(sample), few_values):
        return False
    values, is_blank = _coded(column)
    counts = _contingency(values, len(is_blank), groups)
    return any(
        _column_predicts_row(table)
        or (np.count_nonzero(table.sum(axis=1)) <= few_values and _values_name_groups(table))
        for table in (counts, counts[np.flatnonzero(~is_blank)])
        if table.sum() >= fewest_rows
    )


def _sample(n_rows: int) -> np.ndarray:
    return np.arange(0, n_rows, n_rows // _SAMPLE_ROWS + 1)


def _coded(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code [row], and whether each code [value] is a blank or a non-answer."""
    if column.dtype.is_float():  # Spelling every number would take far longer.
        encoded = pc.dictionary_encode(pa.array(column.to_numpy()))
        return encoded.indices.to_numpy(), np.isnan(encoded.dictionary.to_numpy())
    codes, texts = distinct_text(column)
    return codes, np.array([not text or is_plain_non_answer(text) for text in texts], bool)


def _contingency(values: np.ndarray, n_values: int, groups: Groups) -> _Counts:
    """The rows of each [value, group], without those that have no group."""
    shape = n_values, len(groups.names) + 1
    if shape[0] * shape[1] > len(values):
        return sparse.csr_array((np.ones(len(values)), (values, groups.codes + 1)), shape)[:, 1:]
    counts = np.bincount(values * shape[1] + groups.codes + 1, minlength=shape[0] * shape[1])
    return counts.reshape(shape)[:, 1:]


def _values_name_groups(counts: _Counts) -> bool:
    """Whether the value tells the group: in all rows, in most, or in all but a few values'.

    `counts` is [value, group].
    """
    if _column_predicts_row(counts.T):
        return True
    table = counts if isinstance(counts, np.ndarray) else counts.toarray()
    telling = table[table.max(axis=1) >= (1 - _LEFTOVER_ERRORS) * table.sum(axis=1)]
    told, neutral_share = telling.sum(axis=0), _NEUTRAL_SHARE
    n_neutral = len(table) - len(telling)
    is_exact = telling.max(axis=1).sum() >= (1 - _TYPOS) * telling.sum()
    if is_exact and n_neutral <= _FEW_NEUTRAL and (told >= _ENOUGH_CASES).sum() > 1:
        neutral_share = _MOST_NEUTRAL
    covers_each_group = (told >= (1 - neutral_share) * table.sum(axis=0)).all()
    return bool(covers_each_group) and _column_predicts_row(telling.T)


def _column_predicts_row(counts: _Counts) -> bool:
    """Whether knowing a case's column removes nearly all the errors in guessing its row."""
    total = counts.sum()
    errors_with, errors_without = total - counts.max(axis=0).sum(), total - counts.sum(axis=1).max()
    return bool(errors_with < _LEFTOVER_ERRORS * errors_without)


def _is_cut_into(column: pl.Series, groups: Groups) -> bool:
    """Whether the groups are ranges of a number that do not overlap, as age bands are of age."""
    if not column.dtype.is_float():
        return False
    values = column.to_numpy()
    for rows in (_sample(len(values)), slice(None)):  # The sample clears most columns.
        is_known = (groups.codes[rows] >= 0) & ~np.isnan(values[rows])
        codes, known = groups.codes[rows][is_known], values[rows][is_known]
        lowest, highest = np.full((2, len(groups.names)), [[np.inf], [-np.inf]])
        np.minimum.at(lowest, codes, known)
        np.maximum.at(highest, codes, known)
        present = np.flatnonzero(lowest <= highest)
        ascending = present[np.argsort(lowest[present])]
        if (highest[ascending[:-1]] >= lowest[ascending[1:]]).any():
            return False
    # A few rows can lie at one end by chance.
    return bool((np.bincount(codes) >= _ENOUGH_CASES / 2).sum() > 1)


def _is_same_measure(column: pl.Series, attribute: np.ndarray) -> bool:
    """Whether a number is the continuous attribute in other units, or from another origin."""
    if not column.dtype.is_float():
        return False
    rows = _sample(len(column))
    pairs = np.array([column.to_numpy()[rows], attribute[rows]])
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    with np.errstate(all="ignore"):
        return pairs.shape[1] >= _ENOUGH_CASES and abs(np.corrcoef(pairs)[0, 1]) > _SAME_MEASURE
