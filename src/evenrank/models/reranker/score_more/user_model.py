"""Calling the user's `score_more`, and checking what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from evenrank.data.candidates import Candidates
from evenrank.data.ids import id_text
from evenrank.data.scores import mask_score, turned
from evenrank.errors import InputError, plural
from evenrank.models.reranker.slots import draws_for

# Takes the ids of queries and of items, and gives a score for each pair.
ScoreMore = Callable[[np.ndarray, np.ndarray], ArrayLike]

_FEWEST_CHECKED, _MOST_CHECKED = 4, 32
# Two scorings of a candidate may differ by this much: steadily, in deviations within a list; at
# random, in deviations of all the scores; and by rounding, as a share of a score.
_STEADY, _RANDOM, _ROUNDING = 0.2, 0.7, 1e-5


@dataclass(kw_only=True)
class UserModel:
    """The user's function, on codes and on scores of which higher is better.

    Attributes:
        query_ids, item_ids: The ids, by code.
        most_pairs: The most that it may be asked for, in all.
        pairs_scored: How many it has been asked for.
    """

    score_more: ScoreMore
    query_ids: pl.Series
    item_ids: pl.Series
    lower_is_better: bool
    most_pairs: int
    pairs_scored: int = 0

    @property
    def pairs_left(self) -> int:
        """How many more it may be asked for."""
        return self.most_pairs - self.pairs_scored

    def scores(self, lists: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Each pair's score, from one call. It is −inf for a pair that may not be shown."""
        self.pairs_scored += len(lists)
        answer = self.score_more(self.query_ids.to_numpy()[lists], self.item_ids.to_numpy()[items])
        given = as_numbers(answer, len(lists))
        scores = turned(given, self.lower_is_better)
        if len(bad := np.flatnonzero(np.isnan(scores) | (scores == np.inf))):
            raise InputError(
                f"score_more returned {given[bad[0]]} for {self._pair(lists, items, bad[0])}; give "
                f"a number, or {mask_score(self.lower_is_better)} if the pair may not be shown"
            )
        return scores

    def check_scale(self, candidates: Candidates, spread: float, seed: int) -> None:
        """Score a few candidates again, and refuse scores that plainly are not theirs.

        `spread` is the typical deviation of the scores within a list.
        """
        assert candidates.tie_keys is not None and candidates.items is not None
        rows = np.flatnonzero(np.isfinite(candidates.order))
        count = min(int(np.clip(len(rows) // 16, _FEWEST_CHECKED, _MOST_CHECKED)), len(rows))
        # Not the seed's own draws, which settle ties and so may go with the scores.
        draws = draws_for(candidates.tie_keys[rows], seed + 1)
        rows = rows[np.argpartition(draws, count - 1)[:count]]
        rows = rows[np.argsort(candidates.pairs[rows])]
        lists, items, known = (
            candidates.queries[rows],
            candidates.items[rows],
            candidates.order[rows],
        )
        again = self.scores(lists, items)
        # A few may differ for reasons of their own, such as rows that were pinned.
        compared = np.flatnonzero(np.isfinite(again))
        compared = compared[np.argsort(np.abs(again - known)[compared])]
        compared = compared[: len(compared) - len(compared) // 8]
        if len(compared) and _differ(known[compared], again[compared], spread):
            at = compared[-1]
            new, old = (turned(each[at], self.lower_is_better) for each in (again, known))
            raise InputError(
                f"score_more does not give the candidates' own scores: for "
                f"{self._pair(lists, items, at)} it returned {new:.6g}, where the table has "
                f"{old:.6g}. Both have to come from one model, on one scale"
            )

    def _pair(self, lists: np.ndarray, items: np.ndarray, at: int) -> str:
        query, item = id_text(self.query_ids, lists[at]), id_text(self.item_ids, items[at])
        return f"query {query!r} and item {item!r}"


def _differ(known: np.ndarray, again: np.ndarray, spread: float) -> bool:
    """Whether the second scores are shifted or stretched beyond chance, or are mostly noise."""
    errors, centered = again - known, known - known.mean()
    slope = errors @ centered / (centered @ centered) if centered.any() else 0.0
    steady = errors.mean() + slope * centered
    noise, rounding = np.std(errors - steady), _ROUNDING * np.abs(known).max()
    by_chance = 3 * noise * np.sqrt(2 / max(len(known) - 2, 1))
    is_shifted = np.sqrt(np.mean(steady**2)) > _STEADY * spread + by_chance + rounding
    return bool(is_shifted or noise > _RANDOM * max(known.std(), spread) + rounding)


def as_numbers(answer: object, count: int) -> np.ndarray:
    """The function's answer as float64[count]. One column of that length will do."""
    wanted = f"score_more was given {plural(count, 'pair')}, and must return a number for each"
    kind = type(answer).__name__
    if hasattr(answer, "detach"):  # A tensor, which may track gradients or be on another device.
        answer = answer.detach().cpu()
    try:
        values = np.asanyarray(answer)
        if values.dtype.kind not in "fiuO" or (
            values.dtype == object and any(isinstance(each, str | bytes) for each in values.flat)
        ):
            raise TypeError
        values = np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    except (TypeError, ValueError):
        raise InputError(f"{wanted}, but its {kind} does not hold just numbers") from None
    if values.shape not in [(count,), (count, 1)]:
        found = f"the shape {values.shape}" if values.ndim else f"a single {kind}"
        raise InputError(f"{wanted}, but it returned {found}")
    return values.ravel()
