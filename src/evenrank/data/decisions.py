"""Reading who was selected, for tables of decisions such as hiring records, which have no top k.

The selection comes from a column of outcomes, a cutoff on the score, or a column of how many of
each row's `count` of people had one outcome.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.column_names import header_words
from evenrank.data.columns import lookup_column
from evenrank.data.counts import read_counts
from evenrank.data.cutoffs import selected_by_cutoff
from evenrank.data.ids import distinct_text, distinct_values
from evenrank.data.outcome_names import is_bad_outcome, is_good_outcome, is_status
from evenrank.data.outcomes import (
    NO,
    YES,
    GoodOutcome,
    OutcomeValues,
    favorable_option,
    outcome_key,
    outcome_values,
    read_outcome,
    refuse_bad_name,
)
from evenrank.data.parsing.values import refuse_row
from evenrank.data.roles import Roles
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.data.stages import refuse_funnel, undecided_rows
from evenrank.errors import InputError, listing, note, option
from evenrank.limits import MAX_PEOPLE, check_limit

_REJECTED = re.compile(r"\b(not|non|un|reject|den[yi]|declin|refus|fail)")


def with_decisions(lists: Candidates, frame: pl.DataFrame, roles: Roles) -> Candidates:
    """Add `decisions` and `counts` to the candidates of a frame, from the found columns `roles`."""
    counts = read_counts(frame, roles.count, roles) if roles.count else None
    decisions = None
    if counts is not None:
        check_limit("people", int(counts.sum()), MAX_PEOPLE)
        if not counts.any():
            raise InputError(f"column {roles.count!r} counts nobody")
        if roles.label and lists.labels is not None and (over := lists.labels > 1).any():
            why = "a label is true of all of a row's people, so give the qualified their own rows"
            refuse_row(frame[roles.label], int(over.argmax()), why)
    if roles.selected:
        values = outcome_values(frame[roles.selected])
        if counts is None or _is_outcome(frame, roles, values, counts):
            decisions, outcome = read_outcome(values, roles.favorable, "selected")
            if counts is not None:
                cells = _present(frame, [*roles.group, *roles.by, roles.query])
                refuse_funnel(values, decisions, counts, [frame[name] for name in cells])
            lists = replace(lists, undecided=undecided_rows(values, decisions))
        else:
            decisions, outcome = _shares_selected(frame, roles, counts)
        lists = replace(lists, outcomes=(outcome, *lists.outcomes))
    elif roles.cutoff is not None:
        assert roles.score is not None
        decisions = selected_by_cutoff(frame[roles.score], roles).astype(float)
    return replace(lists, decisions=decisions, counts=counts)


def _present(frame: pl.DataFrame, names: list[str | None]) -> list[str]:
    """The frame's columns for those of `names` that it has."""
    return [found for name in names if name and (found := lookup_column(frame, name))]


def _tell_rows_apart(frame: pl.DataFrame, names: list[str]) -> bool:
    """Whether no two rows are equal in all the columns `names`."""
    codes = [np.zeros(frame.height, np.int32), *(distinct_values(frame[name])[0] for name in names)]
    return len(np.unique(np.column_stack(codes), axis=0)) == frame.height


def _could_name_openings(frame: pl.DataFrame, name: str, cells: list[str], selected: str) -> bool:
    """Whether a column tells the rows of `cells` apart, and does not just imply `selected`."""
    if not _tell_rows_apart(frame, [*cells, name]):
        return False
    (codes, values), (outcomes, _) = distinct_values(frame[name]), distinct_text(frame[selected])
    return len(values) < len(np.unique(np.column_stack([codes, outcomes]), axis=0))


def _shares_selected(
    frame: pl.DataFrame, roles: Roles, counts: np.ndarray
) -> tuple[np.ndarray, GoodOutcome]:
    """float[row], the share with the good outcome, where `selected` holds numbers of people."""
    name, named = str(roles.selected), set(map(outcome_key, roles.favorable))
    if not named:
        refuse_bad_name(name, of_counts=True)
    elif named not in ({YES}, {NO}):
        raise InputError(
            f"column {name!r} holds numbers of people, so give {favorable_option([YES])} if they "
            f"had the good outcome, or {favorable_option([NO])} if they had the bad one"
        )
    _refuse_count_of_one_outcome(str(roles.count), name)
    people = read_counts(frame, name, roles)
    if (over := people > counts).any():
        why = f"that is more than the {counts[over.argmax()]:,.0f} of column {roles.count!r}"
        refuse_row(frame[name], int(over.argmax()), why)
    are_rejected = named == {NO}
    chosen = counts - people if are_rejected else people
    outcome = GoodOutcome(role="selected", column=name, counts="bad" if are_rejected else "good")
    return chosen / np.maximum(counts, 1), outcome


def _refuse_count_of_one_outcome(count: str, selected: str) -> None:
    """Refuse a count such as `Not hired` beside `Hired`, or `Hired` beside `Not hired`."""
    of_count, of_selected = header_words(count), header_words(selected)
    is_of_rejected = is_bad_outcome(count) and _REJECTED.search(of_count)
    if (is_of_rejected and not is_bad_outcome(selected)) or of_selected == f"not {of_count}":
        both = derive_option("n_applied", f"{sql_name(selected)} + {sql_name(count)}")
        raise InputError(
            f"column {count!r} is named like those with one outcome, and the count is of everyone; "
            f"add {both}, and give {option('count', 'n_applied')} instead. If it does count "
            "everyone, rename it"
        )


def _are_codes(frame: pl.DataFrame, roles: Roles, values: OutcomeValues) -> bool:
    """Whether numbers beside a count stand for outcomes, as in a row for each group and status."""
    name, cells = values.column.name, _present(frame, [*roles.group, *roles.by, roles.query])
    named = values.keys_of(roles.favorable)
    if is_bad_outcome(name) or is_good_outcome(name) or _tell_rows_apart(frame, cells):
        return False
    if named - {YES, NO} or named == {YES, NO}:
        return True
    # Codes come back for every group, which numbers of people hardly ever do.
    recur = 2 * len(values.keys) <= frame.height
    if is_status(name):
        others = {*frame.columns} - {*cells, name, roles.count}
        return recur or not any(_could_name_openings(frame, each, cells, name) for each in others)
    return recur and _alone_tells_rows_apart(frame, roles, cells)


def _alone_tells_rows_apart(frame: pl.DataFrame, roles: Roles, cells: list[str]) -> bool:
    """Whether `selected` tells apart the rows that are equal in `cells`, and nothing else could."""
    selected = str(roles.selected)
    described = [*cells, *_present(frame, [roles.label, roles.score])]
    return _tell_rows_apart(frame, [*described, selected]) and not any(
        _could_name_openings(frame, name, cells, selected)
        for name in {*frame.columns} - {*described, roles.count}
    )


def _is_outcome(
    frame: pl.DataFrame, roles: Roles, values: OutcomeValues, counts: np.ndarray
) -> bool:
    """Whether `selected` is the outcome of all of a row's people, and not a number selected.

    A column of only 0 and 1 could be either. It is a number if each group, segment and query has
    one row, and a decision if it alone tells their rows apart. Anything else is refused.
    """
    column, keys = values.column, {*values.keys} - {""}
    if any(key[0].isdecimal() for key in keys - {YES, NO}):
        return _are_codes(frame, roles, values)
    if not keys <= {YES, NO} or any(text.strip().isalpha() for text in values.texts):
        return True
    if counts.max() <= 1:
        return True
    cells = _present(frame, [*roles.group, *roles.by, roles.query])
    if _tell_rows_apart(frame, cells):
        note(f"read column {column.name!r} as the number selected; for a decision, write yes or no")
        return False
    if _alone_tells_rows_apart(frame, roles, cells):
        note(f"read column {column.name!r} as a decision on all of each row's people")
        return True
    raise InputError(
        f"column {column.name!r} holds only 0 and 1, which could be a decision on all of a row's "
        f"people or the number selected. Write a decision as yes or no; for numbers, give one row "
        f"for each {listing(cells)}, or name what tells rows apart with {option('query')}"
    )
