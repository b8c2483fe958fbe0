"""Reading a column of labels so that higher is better, whatever its values and its name."""

from collections.abc import Sequence

import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.columns import plain_name
from evenrank.data.outcome_names import is_bad_outcome, is_good_outcome
from evenrank.data.outcomes import (
    NO,
    GoodOutcome,
    OutcomeRole,
    OutcomeValues,
    found_in,
    is_plain,
    outcome_values,
    read_outcome,
    refuse_bad_name,
)
from evenrank.data.parsing.values import looks_numeric, numbers
from evenrank.data.roles import Roles
from evenrank.data.sql.hints import derive_option, sql_among, sql_name
from evenrank.errors import InputError, in_python, listing, option

_SAMPLE_ROWS = 100
_MOST_WORDS = 12


def read_labels(
    column: pl.Series,
    favorable: Sequence[str],
    *,
    decision: str | None = None,
    may_be_amounts: bool = False,
) -> tuple[pl.Series, tuple[GoodOutcome, ...]]:
    """The labels with higher for better, and how they were read, unless they are as written.

    Args:
        column: The labels as written. Empty cells stay empty.
        favorable: The good values of the `decision` if there is one, and else of the labels.
        decision: The name of the table's column of decisions.
        may_be_amounts: Whether numbers other than 1 and 0 are only to be predicted, so that they
            need have no good end.
    """
    if decision:
        favorable = _for_labels(column, favorable, decision)
    values = outcome_values(column) if favorable else _as_words(column)
    if values is None:
        check_outcome_name(column, "label", may_be_amounts=may_be_amounts)
        return column, ()
    labels, outcome = read_outcome(values, favorable, "label", keeps_blanks=True)
    return pl.Series(column.name, labels, nan_to_null=True), (outcome,)


def read_held_out_labels(
    column: pl.Series, roles: Roles, *, may_be_amounts: bool = False
) -> tuple[pl.Series, tuple[GoodOutcome, ...]]:
    """As `read_labels`, for new rows of a model that was trained under these `roles`.

    They need have only one of its favorable values. A column of another name may be coded the other
    way round, as `repaid` is beside `defaulted`, so its numbers are refused.
    """
    favorable, names = roles.favorable, {plain_name(column.name), plain_name(roles.label or "y")}
    if favorable and len(names - {"y"}) > 1 and _as_words(column) is None:
        raise InputError(
            f"the model's favorable is about column {roles.label!r}, and these labels are "
            f"{column.name!r}; if they are coded alike, give them that name"
        )
    return read_labels(
        column, favorable and found_in(column, favorable), may_be_amounts=may_be_amounts
    )


def _as_words(column: pl.Series) -> OutcomeValues | None:
    """The values of a column of a few words. None for numbers, also if some are mistyped."""
    is_text = column.dtype in TEXT_TYPES
    if not is_text or looks_numeric(column.head(_SAMPLE_ROWS)):
        return None
    values = outcome_values(column)
    has_numbers = any(key[:1].isdecimal() for key in values.keys)
    return None if has_numbers or len(values.keys) > _MOST_WORDS else values


def check_outcome_name(
    column: pl.Series, role: OutcomeRole, *, may_be_amounts: bool = False
) -> None:
    """Refuse numeric labels or ratings whose name says that higher is worse."""
    if not is_bad_outcome(column.name):
        return
    if is_plain(outcome_values(column)):
        refuse_bad_name(column.name)
    if not may_be_amounts:
        name = sql_name(column.name)
        # A rating counts as a liking only above 0.
        turned = f"-{name}" if role == "label" else f"{numbers(column).max() + 1:g} - {name}"
        raise InputError(
            f"column {column.name!r} is named like a bad outcome, and a higher {role} is a better "
            f"one. Name its good values with {option('favorable')}, or give "
            f"{_as_outcome(turned, role)}; if higher is better, derive it from {name} alone"
        )


def _for_labels(column: pl.Series, favorable: Sequence[str], decision: str) -> Sequence[str]:
    """Those of a decision's `favorable` that name good labels too. Any doubt is refused.

    They do where the label has the same words, or where both they and its name say that 0 is good.
    """
    words, is_bad = _as_words(column), is_bad_outcome(column.name)
    if not (favorable or is_bad or words):
        return ()
    values = words or outcome_values(column)
    named = values.keys_of(favorable) & {*values.keys}
    if (words and named) or (is_bad and values.keys_of(favorable) == {NO}):
        return found_in(column, favorable)
    if words:
        if is_plain(words):
            return ()
        why, good = f"holds {listing(words.spelt({*words.keys} - {''}))}", {max(words.keys)}
    elif is_bad:
        why, good = "is named like a bad outcome", {NO}
    elif _are_highest(named, values) or is_good_outcome(column.name):
        return ()
    else:
        why, good = "could be coded like it or not", named
    condition = sql_among(column.name, values.constants(good) or [0])
    raise InputError(
        f"{option('favorable')} is about the decision in column {decision!r}, and the label "
        f"{column.name!r} {why}. Say which labels are good, as in {_as_outcome(condition, 'label')}"
    )


def _are_highest(keys: set[str], values: OutcomeValues) -> bool:
    """Whether no other label is above those with these keys, so that both readings agree."""
    grades = {int(key) for key in values.keys if key.isdecimal()}
    named = {int(key) for key in keys if key.isdecimal()}
    return not named or min(named) > max(grades - named, default=-1)


def _as_outcome(expression: str, role: OutcomeRole) -> str:
    """The options that make an expression the label or the rating."""
    return derive_option("good", expression) + (", " if in_python() else " ") + option(role, "good")
