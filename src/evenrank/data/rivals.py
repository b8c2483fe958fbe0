"""Choosing among the columns that have one role's usual names, such as `score` and `prediction`.

The likeliest is taken if the others would give the same lists and figures. Otherwise the choice
would decide the result, so it is left to the user.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.data.columns import named_column, plain_name, usual_columns
from evenrank.data.ids import distinct_text
from evenrank.data.parsing.values import looks_numeric
from evenrank.data.roles import ORDER, ROLE_BY_NAME
from evenrank.data.scores import numbers_or_masks
from evenrank.errors import InputError, log, option, public_error


def chosen_column(frame: pl.DataFrame, role: str, name: str | None = None) -> str | None:
    """The column that plays `role`: the one named, or else as `guess_column` finds it."""
    if name is not None:
        return named_column(frame, name)
    return guess_column(frame, role, list(usual_columns(frame, role)))


def guess_column(
    frame: pl.DataFrame, role: str, usual: Sequence[str], cutoff: float | None = None
) -> str | None:
    """The likeliest of the `usual` columns for a role, or None if there are none.

    Beside a `cutoff`, scores must also agree on who reaches it.

    Raises:
        InputError: If another of them would be read differently.
    """
    if not usual:
        return None
    first, *others = (frame[name] for name in _usable(frame, role, usual))
    for other in others:
        if difference := _difference(role, first, other, cutoff):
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


def _numbers(column: pl.Series) -> np.ndarray | None:
    try:
        return numbers_or_masks(column, allow_missing=True)
    except InputError:
        return None


def _difference(role: str, first: pl.Series, other: pl.Series, cutoff: float | None) -> str | None:
    """Words for how the two columns differ in this role, or None if they come to the same."""
    if ROLE_BY_NAME[role].is_id:
        # Codes go by first appearance, so they are equal if the same rows share an id.
        are_alike = np.array_equal(distinct_text(first)[0], distinct_text(other)[0])
        return None if are_alike else "tell different rows apart"
    ours, theirs = _numbers(first), _numbers(other)
    if ours is None or theirs is None:
        return "hold different values"
    if role not in ORDER:
        return None if np.array_equal(ours, theirs, equal_nan=True) else "hold different values"
    if not _keeps_order(ours, theirs):
        return "put the rows in different orders"
    if role == "score" and cutoff is not None and ((ours >= cutoff) != (theirs >= cutoff)).any():
        return "put different rows over the cutoff"
    return None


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
