"""Telling the good values of an outcome from the others: by `favorable`, or else by plain words.

`favorable` is about the decision if there is one, and otherwise about the label or the rating.
Whatever could turn a figure upside down is refused here, for every job.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn

import numpy as np
import polars as pl

from evenrank.data.ids import distinct_text
from evenrank.data.names import name_key, one_as_text
from evenrank.data.outcome_names import is_bad_outcome, is_good_outcome
from evenrank.data.parsing.values import TRUTH, refuse_row
from evenrank.data.sql.hints import derive_option, sql_among, sql_name, where_option
from evenrank.errors import InputError, capitalised, in_python, listing, note, option

OutcomeRole = Literal["selected", "label", "rating"]
YES, NO = "1", "0"
# One column with two of these may hold the stages of a process.
_STAGES = (
    *("selected", "hired", "admitted", "accepted", "advanced", "offered", "passed", "approved"),
    *("granted", "shortlisted", "invited", "promoted", "funded", "qualified", "eligible"),
    *("successful", "relevant"),
)
_GOOD_WORDS = {*_STAGES, "pass", "hire", "admit", "accept", "approve"}
_BAD_WORDS = {
    *(f"not {word}" for word in _STAGES),
    *("rejected", "reject", "denied", "deny", "refused", "failed", "fail", "no hire"),
    *("unqualified", "ineligible", "unsuccessful", "irrelevant"),
}
# An applicant declines an offer, so only beside these is `Declined` the other side's answer.
_LENDERS_WORDS = {"approved", "approve", "granted", "funded"}
_DECLINED = {"declined", "decline"}
_NO_OUTCOME = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", ".", "\\n"}
_DECIMAL = re.compile(r"-?\d+(\.\d+|,\d\d?)")
_MOST_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class GoodOutcome:
    """How one column of outcomes was read, for a result to say.

    Attributes:
        role: What the column holds.
        column: Its name.
        good: The values that counted as good, as the table spells them. "" is an empty cell.
        others: Its other values, unless they are many.
        counts: For numbers of people, which outcome they had. It then has no values.
    """

    role: OutcomeRole
    column: str
    good: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    counts: Literal["good", "bad"] | None = None


class OutcomeValues(NamedTuple):
    """The distinct values of a column of outcomes.

    Attributes:
        column: The column.
        rows: [row], a position in `texts` and `keys`.
        texts: Each value as it is written.
        keys: Each one's `outcome_key`, with the `marks` replaced.
        marks: The letters that mean yes or no here. Elsewhere `x` may be a no, or `F` a grade.
    """

    column: pl.Series
    rows: np.ndarray
    texts: list[str]
    keys: list[str]
    marks: dict[str, str]

    def spelt(self, keys: set[str]) -> tuple[str, ...]:
        """One spelling of each of these keys that the column has, whatever the rows' order."""
        by_key = dict(sorted(zip(self.keys, self.texts, strict=True), reverse=True))
        return tuple(sorted(by_key[key].strip() for key in keys & by_key.keys()))

    def constants(self, keys: set[str]) -> list[str | int]:
        """The values with these keys for an SQL expression: as numbers, if all the values are."""
        if all(text.strip().isdecimal() for text in self.texts if text):
            return sorted(map(int, keys))
        return list(self.spelt(keys))

    def refuse(self, keys: set[str], reason: str) -> NoReturn:
        """Raise the error for the first row that has one of these keys."""
        refuse_row(self.column, int(self.among(keys).argmax()), reason)

    def among(self, keys: set[str]) -> np.ndarray:
        """bool[row], whether its value has one of these keys."""
        return np.array([key in keys for key in self.keys], bool)[self.rows]

    def keys_of(self, favorable: Sequence[str]) -> set[str]:
        """The keys of the values that a user named, as this column would write them."""
        return {self.marks.get(key, key) for key in map(outcome_key, favorable)}


def outcome_key(text: str) -> str:
    """As `name_key`, and also equal for 1, 1.0, yes and true."""
    key = name_key(text)
    if _DECIMAL.fullmatch(key):
        return one_as_text(float(key.replace(",", ".")))
    return TRUTH.get(key) or key.replace("_", " ")


def outcome_values(column: pl.Series) -> OutcomeValues:
    """The distinct values of a column, with their keys."""
    rows, texts = distinct_text(column)
    keys, marks = list(map(outcome_key, texts)), {}
    if (stated := {*keys} - _NO_OUTCOME) <= {"x"}:
        marks = {"x": YES}
    elif stated <= {"t", "f", YES, NO, *_GOOD_WORDS, *_BAD_WORDS}:
        marks = {"t": YES, "f": NO}
    return OutcomeValues(column, rows, texts, [marks.get(key, key) for key in keys], marks)


def read_outcome(
    values: OutcomeValues,
    favorable: Sequence[str],
    role: OutcomeRole,
    *,
    keeps_blanks: bool = False,
) -> tuple[np.ndarray, GoodOutcome]:
    """float[row], 1 for a good outcome and 0 for any other, and how the column was read.

    Args:
        values: The column's.
        favorable: The good values. With none, the column has to hold a plain yes and no.
        role: What the column holds.
        keeps_blanks: Whether a row with no outcome is NaN, for the caller to judge.
    """
    named = values.keys_of(favorable)
    blanks = (_NO_OUTCOME - named) & {*values.keys}
    stated = {*values.keys} - blanks
    good = _named_keys(values, favorable, stated) if favorable else _plain_keys(values, stated)
    if blanks and not keeps_blanks:
        is_marked = bool(stated) and (stated == {YES} or stated <= _GOOD_WORDS & good)
        if blanks != {""} or not is_marked:
            reason = "every row needs an outcome; leave out those that are still undecided, with "
            reason += where_without(values, blanks, keeps_empty="" in named)
            if not good & stated and (advice := _about_empty_cells(values)):
                reason = f"no row then has the good outcome. {advice}"
            values.refuse(blanks, reason)
        note(f"column {values.column.name!r} marks only some rows, so an empty cell counts as a no")
        if NO in good:
            good = good | blanks
        stated, blanks = stated | blanks, set()
    others = values.spelt(stated - good)
    outcome = GoodOutcome(
        role=role,
        column=values.column.name,
        good=values.spelt(good) or tuple(favorable),
        others=others if len(others) <= _MOST_SHOWN else (),
    )
    meanings = [np.nan if key in blanks else float(key in good) for key in values.keys]
    return np.array(meanings)[values.rows], outcome


def is_plain(values: OutcomeValues) -> bool:
    """Whether every value is a yes, a no or a word for one, so that none is a number or a code."""
    return {*values.keys} <= {YES, NO, *_GOOD_WORDS, *_BAD_WORDS, *_DECLINED, *_NO_OUTCOME}


def found_in(column: pl.Series, favorable: Sequence[str]) -> tuple[str, ...]:
    """The `favorable` for a second table, which need have only one of the first table's values."""
    values = outcome_values(column)
    found = tuple(value for value in favorable if values.keys_of([value]) & {*values.keys})
    return found or tuple(favorable)


def refuse_bad_name(column: str, *, of_counts: bool = False) -> None:
    """Refuse a column of yes and no, or of numbers of people, that is named like a bad outcome."""
    if not is_bad_outcome(column):
        return
    no, yes = favorable_option([NO]), favorable_option([YES])
    advice = f"{no} if a no is the good outcome, or {yes} if a yes is"
    if of_counts:
        advice = f"{no} if it counts people with the bad outcome, or {yes} if with the good one"
    raise InputError(
        f"column {column!r} is named like a bad outcome, so the figures could be upside down; "
        f"give {advice}"
    )


def favorable_option(values: Sequence[str]) -> str:
    """The option that names these values, as its user would type it."""
    if in_python():
        typed = [int(value) if re.fullmatch(r"0|[1-9]\d*", value) else value for value in values]
        return option("favorable", typed[0] if len(typed) == 1 else typed)
    return " ".join(f"{option('favorable')} {shlex.quote(value)}" for value in values)


def _bad_keys(stated: set[str]) -> set[str]:
    """Those of a column's keys that are plainly bad news."""
    is_lenders = len(stated) <= 2 and stated - _DECLINED <= _LENDERS_WORDS
    return stated & (_BAD_WORDS | _DECLINED if is_lenders else _BAD_WORDS)


def _plain_keys(values: OutcomeValues, stated: set[str]) -> set[str]:
    """The good keys of a column that holds nothing but a yes and a no."""
    good = stated & {YES, *_GOOD_WORDS}
    if stated & {YES, NO}:  # Words such as Approved speak for themselves, under any name.
        refuse_bad_name(values.column.name)
    if unclear := stated - good - _bad_keys(stated) - {NO}:
        _refuse_unclear(values, stated, good, unclear)
    if len(stages := good & {*_STAGES}) > 1:
        raise InputError(
            f"column {values.column.name!r} has {listing(values.spelt(stages))}, which may be "
            "stages of one process; name each that is a good outcome, as in "
            f"{favorable_option(values.spelt(good))}"
        )
    return good


def _refuse_unclear(
    values: OutcomeValues, stated: set[str], good: set[str], unclear: set[str]
) -> NoReturn:
    """Refuse codes, or a third state, with the options that would settle it."""
    found = values.spelt(stated)
    is_record = not good and NO not in stated and bool(advice := _about_empty_cells(values))
    if is_record and (is_bad_outcome(values.column.name) or is_good_outcome(values.column.name)):
        values.refuse(unclear, f"that is no plain yes or no. {advice}")
    is_worded = bool(good) and not any(key[0].isdecimal() for key in unclear)
    # An example is apt to be pasted, and of `High` and `Low` nothing says which is good.
    example = favorable_option(values.spelt(good) or ["VALUE"])
    reason = (
        f"that is no plain yes or no. It holds {listing(found)}: name each good outcome, as in "
        f"{example}, and the rest count as bad"
    )
    if len(stated) > 2:
        undecided = unclear if is_worded and unclear < stated - good else {outcome_key(found[-1])}
        if len(undecided) <= _MOST_SHOWN:
            reason += (
                f". Leave out any that is no decision, as in {where_without(values, undecided)}"
            )
    if all(key[0].isdecimal() for key in unclear):
        reason += (
            f". For numbers of people, name the column of applicants with {option('count')}; "
            f"for a score, give {option('cutoff')}"
        )
    values.refuse(unclear, f"{reason}. {advice}" if is_record else reason)


def _about_empty_cells(values: OutcomeValues) -> str:
    """How to read a column that records one outcome alone, as a date of hire or a reason does."""
    name = values.column.name
    if "" not in values.keys:
        return ""
    has_bad_words = bool(_BAD_WORDS & {*values.keys})
    ways = []
    if has_bad_words or not is_good_outcome(name):
        ways.append(f"if an empty cell is the good outcome, give only {favorable_option([''])}")
    if not (has_bad_words or is_bad_outcome(name)):
        is_filled = derive_option(name, f"{sql_name(name)} IS NOT NULL")
        ways.append(f"if any entry is a good outcome, give only {is_filled}")
    return capitalised("; ".join(ways))


def _named_keys(values: OutcomeValues, favorable: Sequence[str], stated: set[str]) -> set[str]:
    """The keys of `favorable`. One that no cell has is refused, unless it can be no typo."""
    good = values.keys_of(favorable)
    absent = [value for value in favorable if not values.keys_of([value]) & stated]
    others = stated - good
    are_codes = all(key.isdecimal() for key in good | stated)
    is_nobody = are_codes and len(stated) == 1 and not good & stated
    if absent and are_codes and good & stated:  # One list of codes serves many tables.
        note(f"no row of column {values.column.name!r} has the good outcome {listing(absent)}")
    elif absent and not (is_nobody or others <= _bad_keys(stated)):
        advice = "; give each value on its own" if "," in absent[0] else ""
        if good <= {YES, NO} and (about_empty := _about_empty_cells(values)):
            advice = f". {about_empty}"
        raise InputError(
            f"{option('favorable')} names {listing(absent)}, which column {values.column.name!r} "
            f"does not hold; its values are {listing(values.spelt(stated))}{advice}"
        )
    return good


def where_without(values: OutcomeValues, keys: set[str], *, keeps_empty: bool = False) -> str:
    """The `where` that leaves out the rows with these keys, and those with an empty cell."""
    column, conditions = values.column, []
    if "" in values.keys:
        conditions.append(f"{sql_name(column.name)} IS {'' if keeps_empty else 'NOT '}NULL")
    if keys - {""}:
        conditions.append(sql_among(column.name, values.constants(keys - {""}), negated=True))
    return where_option((" OR " if keeps_empty else " AND ").join(conditions))
