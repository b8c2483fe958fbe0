"""The scores and ranks of one plain list, and the order that the table reader finds in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.parsing.large_numbers import centered_by_list, has_large
from evenrank.data.requests import Columns, ListKeys, plain_numbers
from evenrank.data.rivals import score_steps
from evenrank.data.scores import mask_score, turned
from evenrank.data.showings import are_few_repeats
from evenrank.models.reranker.effective_score import unranked_last


class NotPlain(Exception):
    """The list needs the table reader. Nothing has been counted or said."""


@dataclass(frozen=True)
class ListOrder:
    """What orders a list. Each array is [rows], and it has scores or ranks or both.

    Attributes:
        scores: Higher for better, with −inf for a masked row.
        ranks: With infinity for a row that is masked or has none.
        masked: Where there are ranks, marks the masked rows. None if no column could mask one.
    """

    scores: np.ndarray | None
    ranks: np.ndarray | None = None
    masked: np.ndarray | None = None

    @classmethod
    def of(cls, keys: ListKeys, columns: Columns, lower_is_better: bool | None) -> "ListOrder":
        """From a list's columns. Raises `NotPlain` if the reader might have anything to say."""
        scores = masked = None
        if keys.score and keys.score in columns:
            scores = turned(_exact(columns[keys.score]), lower_is_better)
        if not keys.rank or keys.rank not in columns:
            return cls(scores)
        if scores is not None:
            if not scores.max() < np.inf:
                raise NotPlain
            masked = scores == -np.inf
        elif keys.mask and keys.mask in columns:
            masked = _exact(columns[keys.mask]) == mask_score(lower_is_better)
        ranks = _ranks(columns[keys.rank])
        ranks = ranks if masked is None else np.where(masked, np.inf, ranks)
        order, top = cls(scores, ranks, masked), ranks.min()
        # A tie for the top may mark the rows that were not shown, or several showings.
        is_tied = np.count_nonzero(ranks == top) > 1
        if is_tied and (top < 1 or np.count_nonzero(ranks == top + 1) > 1):
            raise NotPlain
        if scores is not None and order.is_contradicted:
            steps = score_steps(ranks, scores, np.zeros(len(ranks), np.int32))
            if steps.are_opposite:
                raise NotPlain
        return order

    @property
    def ranking(self) -> np.ndarray:
        """Minus the ranks if there are any, and else the scores."""
        if self.ranks is not None:
            return -self.ranks
        assert self.scores is not None
        return self.scores

    @property
    def has_distinct_ranks(self) -> bool:
        """Whether every row that is not masked has a rank of its own."""
        if self.ranks is None:
            return False
        ranks = self.ranks if self.masked is None else self.ranks[~self.masked]
        return len(set(ranks.tolist())) == len(ranks)

    @cached_property
    def is_contradicted(self) -> bool:
        """Whether a row is ranked above one with a higher score."""
        if self.scores is None or self.ranks is None:
            return False
        scores = self.scores[self.best_first()]
        return bool(np.count_nonzero(scores[1:] > scores[:-1]))

    def best_first(self) -> np.ndarray:
        """The rows by rank, then by score, and then as they came."""
        keys = None if self.scores is None else -self.scores, self.ranks
        return np.lexsort([key for key in keys if key is not None])

    def allows_repeats(self, n_repeats: int) -> bool:
        """Whether so many rows can repeat an item, and not suggest a second showing."""
        ranking = self.ranking
        if not ranking.max() < np.inf or (self.ranks is not None and has_ties(ranking)):
            return False
        return are_few_repeats(n_repeats, int(np.count_nonzero(ranking > -np.inf)))

    def take(self, rows: np.ndarray) -> "ListOrder":
        """That of some rows."""
        arrays = self.scores, self.ranks, self.masked
        return ListOrder(*(None if values is None else values[rows] for values in arrays))

    def effective_scores(self, by_rank: bool) -> np.ndarray:
        """float64[rows], with −inf for a masked row. `by_rank` chooses, if there are both."""
        if self.ranks is None:
            return self.ranking
        if self.scores is not None and not by_rank:
            return self.scores
        scores = -self.ranks if self.ranks.max() < np.inf else unranked_last(-self.ranks)
        return scores if self.masked is None else np.where(self.masked, -np.inf, scores)


def has_ties(scores: np.ndarray) -> bool:
    """Whether any two scores above −inf are equal."""
    ascending = np.sort(scores)
    return bool(np.count_nonzero(ascending[1:][ascending[1:] == ascending[:-1]] > -np.inf))


def _ranks(cells: Sequence[Any] | np.ndarray) -> np.ndarray:
    """float64[rows], with infinity for a None among finite ranks."""
    if isinstance(cells, np.ndarray) or None not in cells:
        if not np.isfinite(ranks := _exact(cells)).all():
            raise NotPlain
        return ranks
    stated = plain_numbers([cell for cell in cells if cell is not None] or [None])
    if stated is None or not np.isfinite(stated).all() or has_large(stated):
        raise NotPlain
    return np.array([np.inf if cell is None else cell for cell in cells], np.float64)


def _exact(cells: Sequence[Any] | np.ndarray) -> np.ndarray:
    """float64[rows], with the gaps of these numbers, even between large whole ones."""
    if (numbers := plain_numbers(cells)) is None:
        raise NotPlain
    floats = numbers.astype(np.float64, copy=False)
    if numbers.dtype.kind == "f" or not has_large(floats):
        return floats
    centered = centered_by_list(pl.Series(numbers), floats, np.zeros(len(floats), np.int32))
    assert centered is not None
    return centered
