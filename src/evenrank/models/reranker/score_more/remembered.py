"""A `score_more` that several fits to one table share, so that no pair is scored twice."""

from functools import cached_property

import numpy as np
import polars as pl

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.ids import lookup_ids
from evenrank.models.reranker.score_more.added_rows import AddedRows
from evenrank.models.reranker.score_more.user_model import ScoreMore, as_numbers
from evenrank.models.reranker.widening.pairs import are_among, pair_keys


class RememberedScores:
    """Answers as `score_more` does, and asks it only for the pairs that it has not yet scored."""

    def __init__(self, score_more: ScoreMore, table: CandidateTable) -> None:
        self._score_more, self._table = score_more, table
        self._keys, self._scores = np.zeros(0, np.int64), np.zeros(0)  # sorted by key

    @cached_property
    def _item_ids(self) -> pl.Series:
        return AddedRows(self._table).item_ids

    def __call__(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        keys = pair_keys(_codes(self._table.query_ids, queries), _codes(self._item_ids, items))
        if len(new := np.flatnonzero(~are_among(keys, self._keys))):
            scores = as_numbers(self._score_more(queries[new], items[new]), len(new))
            self._keys, places = np.unique(np.append(self._keys, keys[new]), return_index=True)
            self._scores = np.append(self._scores, scores)[places]
        return self._scores[np.searchsorted(self._keys, keys)]


def _codes(ids: pl.Series, given: np.ndarray) -> np.ndarray:
    """The codes of some of the `ids`, which were `given` as NumPy holds them."""
    codes = lookup_ids(pl.Series(ids.to_numpy()), pl.Series(given))
    assert (codes >= 0).all()
    return codes
