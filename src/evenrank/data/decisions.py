"""Reading who was selected, for tables of decisions such as hiring records, which have no top k.

The selection comes from a yes/no column, a cutoff on the score, or a column of how many of each
row's `count` of people were selected.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column
from evenrank.data.counts import read_counts
from evenrank.data.cutoffs import selected_by_cutoff
from evenrank.data.ids import distinct_text, distinct_values
from evenrank.data.names import name_key
from evenrank.data.parsing.values import TRUTH, looks_numeric, refuse_row
from evenrank.data.roles import Roles
from evenrank.errors import InputError, listing, note, option
from evenrank.limits import MAX_PEOPLE, check_limit

_GOOD = ("selected", "hired", "admitted", "accepted", "advanced", "offered", "passed")
_OUTCOMES = {
    **{word: float(digit) for word, digit in TRUTH.items()},
    **dict.fromkeys([*_GOOD, "pass", "t", "1", "1.0"], 1.0),
    **dict.fromkeys([f"not {word}" for word in _GOOD], 0.0),
    **dict.fromkeys(["rejected", "failed", "fail", "f", "0", "0.0"], 0.0),
}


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
    if roles.selected and counts is not None and not _is_outcome(frame, roles, counts):
        chosen = read_counts(frame, roles.selected, roles)
        if (over := chosen > counts).any():
            why = f"that is more than the {counts[over.argmax()]:,.0f} of column {roles.count!r}"
            refuse_row(frame[roles.selected], int(over.argmax()), why)
        decisions = chosen / np.maximum(counts, 1)
    elif roles.selected:
        decisions = _outcomes(frame[roles.selected])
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


def _outcomes(column: pl.Series) -> np.ndarray:
    """1.0 or 0.0 for each cell of a column of decisions, such as yes/no or hired/rejected."""
    rows, texts = distinct_text(column)
    keys = [name_key(text).replace("_", " ") for text in texts]
    # An x is a tick only where it is the sole mark. Beside a yes it could mean no.
    words = _OUTCOMES | {"x": 1.0} if {*keys} <= {"x", ""} else _OUTCOMES
    meanings = np.array([words.get(key, np.nan) for key in keys])
    if len(stages := [word for word in _GOOD if word in keys]) > 1:
        raise InputError(
            f"column {column.name!r} has {listing(stages)}, which may be stages of one process; "
            "write yes or no for the one decision to audit"
        )
    if "" in keys and (meanings == 1).sum() + keys.count("") == len(keys) > 1:
        note(f"column {column.name!r} marks only the selected, so an empty cell counts as a no")
        meanings = np.nan_to_num(meanings)
    if not (unread := np.isnan(meanings[rows])).any():
        return meanings[rows]
    why = "a decision is 1 or 0, or yes or no"
    if not keys[rows[row := int(unread.argmax())]]:
        why += "; remove the rows that are still undecided"
    elif looks_numeric(column):
        why += (
            f". For numbers of people, name the column of applicants with {option('count')}; "
            f"for a score, give {option('cutoff')}"
        )
    refuse_row(column, row, why)


def _is_outcome(frame: pl.DataFrame, roles: Roles, counts: np.ndarray) -> bool:
    """Whether `selected` is a yes or no for all of a row's people, and not a number selected.

    A column of only 0 and 1 could be either. It is a number if each group, segment and query has
    one row, and a decision if it alone tells their rows apart. Anything else is refused.
    """
    column = frame[str(roles.selected)]
    keys = {name_key(text) for text in distinct_text(column)[1]} - {""}
    if not keys <= {"0", "1", "0.0", "1.0"}:
        return not any(key[0].isdecimal() for key in keys - _OUTCOMES.keys())
    if counts.max() <= 1:
        return True
    cells = _present(frame, [*roles.group, *roles.by, roles.query])
    if _tell_rows_apart(frame, cells):
        note(f"read column {column.name!r} as the number selected; for a decision, write yes or no")
        return False
    described = [*cells, *_present(frame, [roles.label, roles.score])]
    if _tell_rows_apart(frame, [*described, column.name]) and not any(
        _could_name_openings(frame, name, cells, column.name)
        for name in {*frame.columns} - {*described, roles.count}
    ):
        note(f"read column {column.name!r} as a decision on all of each row's people")
        return True
    raise InputError(
        f"column {column.name!r} holds only 0 and 1, which could be a decision on all of a row's "
        f"people or the number selected. Write a decision as yes or no; for numbers, give one row "
        f"for each {listing(cells)}, or name what tells rows apart with {option('query')}"
    )
