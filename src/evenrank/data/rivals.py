"""Choosing among the columns that have one role's usual names, such as `score` and `prediction`.

The likeliest is taken if the others would give the same lists and figures. Otherwise the choice
would decide the result, so it is left to the user. `rank_conflicts.py` does the same for a score
beside a rank.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.columns import named_column, plain_name, usual_columns
from evenrank.data.cutoffs import reaches_cutoff
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.roles import ORDER, ROLE_BY_NAME, Roles
from evenrank.data.scores import oriented_scores
from evenrank.errors import InputError, log, option, public_error
from evenrank.kernels.sorting import sort_order

# Ranks run against scores if the score rises at so many steps down the lists, and at this share of
# the steps where it changes. A re-ranker keeps each group's order, so most of its steps fall.
_FEWEST_RISES, _SHARE_OF_RISES = 3, 0.9
_LISTS_SAMPLED = 1000


def chosen_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str | None:
    """The column that plays `role`: the one named, or else as `guess_column` finds it."""
    if name is not None:
        return named_column(frame, name)
    return guess_column(frame, role, list(usual_columns(frame, role)))


def guess_column(
    frame: pl.DataFrame, role: str, usual: Sequence[str], roles: Roles | None = None
) -> str | None:
    """The likeliest of the `usual` columns for a role, or None if there are none.

    Scores are read in the direction of `roles`, and must also agree on who reaches any cutoff.

    Raises:
        InputError: If another of them would be read differently.
    """
    if not usual:
        return None
    first, *others = (frame[name] for name in _usable(frame, role, usual))
    for other in others:
        if difference := _difference(role, first, other, roles or Roles()):
            raise rivals_error(role, first.name, other.name, difference)
    if others or not plain_name(first.name).startswith((role, "user", "qid", "uid", "iid")):
        log.info("took column %r for the %s", first.name, role)
    return first.name


def rivals_error(role: str, first: str, other: str, difference: str) -> InputError:
    """The refusal to choose between two columns. `difference` says what "they" do."""
    return public_error(
        f"columns {first!r} and {other!r} could each be the {role}, and they {difference}; name "
        f"the right one with {option(role)}"
    )


class ScoreSteps(NamedTuple):
    """How often the score rises, and how often it falls, from one rank of a list to the next."""

    rises: int
    falls: int

    def rise_at(self, share: float) -> bool:
        """Whether it rises several times, and at this share of the steps where it changes."""
        return self.rises >= max(_FEWEST_RISES, share * (self.rises + self.falls))

    @property
    def are_opposite(self) -> bool:
        """Whether it rises nearly all the way down."""
        return self.rise_at(_SHARE_OF_RISES)


def run_against(ranks: np.ndarray, scores: np.ndarray, lists: np.ndarray) -> bool:
    """Whether the scores rise nearly all the way down the ranked lists. Each array is [row]."""
    return score_steps(ranks, scores, lists).are_opposite


def score_steps(ranks: np.ndarray, scores: np.ndarray, lists: np.ndarray) -> ScoreSteps:
    """Count the steps down a sample of the lists. Each array is [row]."""
    rows = np.flatnonzero(lists % (lists.max(initial=0) // _LISTS_SAMPLED + 1) == 0)
    rows = rows[np.isfinite(ranks[rows]) & np.isfinite(scores[rows])]
    rows = rows[sort_order([lists[rows], ranks[rows], scores[rows]])]
    above, below = rows[:-1], rows[1:]
    is_step = (lists[above] == lists[below]) & (ranks[above] < ranks[below])
    rises = np.count_nonzero(is_step & (scores[above] < scores[below]))
    falls = np.count_nonzero(is_step & (scores[above] > scores[below]))
    return ScoreSteps(int(rises), int(falls))


def _usable(frame: pl.DataFrame, role: str, usual: Sequence[str]) -> Sequence[str]:
    """Without the columns that cannot play the role, unless that leaves none."""
    if len(usual) == 1:
        return usual
    can_play = _holds_ids if ROLE_BY_NAME[role].is_id else _holds_numbers
    return [name for name in usual if can_play(frame[name])] or usual[:1]


def _holds_ids(column: pl.Series) -> bool:
    return not column.dtype.is_nested() and column.null_count() < len(column)


def _holds_numbers(column: pl.Series) -> bool:
    """A few bad cells are typos, and must not hand the role to another column."""
    return _holds_ids(column) and (looks_numeric(column) or _numbers(column) is not None)


def _numbers(column: pl.Series, lower_is_better: bool | None = None) -> np.ndarray | None:
    try:
        return oriented_scores(column, lower_is_better, allow_missing=True)
    except InputError:
        return None


def _difference(role: str, first: pl.Series, other: pl.Series, roles: Roles) -> str | None:
    """Words for how the two columns differ in this role, or None if they come to the same."""
    if ROLE_BY_NAME[role].is_id:
        # Codes go by first appearance, so they are equal if the same rows share an id.
        are_alike = np.array_equal(distinct_text(first)[0], distinct_text(other)[0])
        return None if are_alike else "tell different rows apart"
    is_turned = role == "score" and roles.lower_is_better
    ours, theirs = _numbers(first, is_turned), _numbers(other, is_turned)
    if ours is None or theirs is None:
        return "hold different values"
    if role not in ORDER:
        return None if np.array_equal(ours, theirs, equal_nan=True) else "hold different values"
    if not _keeps_order(ours, theirs):
        return "put the rows in different orders"
    if role != "score" or roles.cutoff is None:
        return None
    differ = reaches_cutoff(ours, first, roles) != reaches_cutoff(theirs, other, roles)
    return "put different rows over the cutoff" if differ.any() else None


def _keeps_order(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether `others` never reverse the order of `values`, nor break one of their ties.

    They may add ties, as a class does beside its probability.
    """
    is_placed = np.isfinite(values)
    if not np.array_equal(values[~is_placed], others[~np.isfinite(others)], equal_nan=True):
        return False
    values, others = values[is_placed], others[is_placed]
    order = np.argsort(values)
    steps, other_steps = np.diff(values[order]), np.diff(others[order])
    is_kept = np.where(steps > 0, other_steps >= 0, other_steps == 0)
    return bool(np.isfinite(others).all() and is_kept.all())
