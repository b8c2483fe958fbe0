"""Finding the people who recur in a table of decisions, where no column of people was named.

A join copies a person's row, and the copies count once. So do the rows of a status history. Someone
who applied several times counts each time, but is one piece of evidence.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column, plain_name
from evenrank.data.dependence import are_enough
from evenrank.data.ids import are_distinct_integers, distinct_values
from evenrank.data.repeats import merge_repeats
from evenrank.data.role_columns import columns_named
from evenrank.data.roles import Roles
from evenrank.data.runs import is_constant_within
from evenrank.errors import InputError, log, note, option
from evenrank.kernels.sorting import dense_ranks

# Of the repeated applications that have the rarer outcome, at most this share has the other too.
_MIXED_SHARE = 0.05
# Rows with no selection show a history if, as applications, they would have had this many.
_FEWEST_EXPECTED = 10
# Under this design effect, rows are as good as independent, and keep their exact intervals.
_DESIGN_EFFECT = 1.1


def with_recurring_people(
    frame: pl.DataFrame, people: Candidates, named: Roles, found: Roles
) -> tuple[np.ndarray, Candidates] | None:
    """Merge the copies of each application, and mark the people who still recur.

    Args:
        frame: The table, with a row for each of `people`.
        people: Its candidates.
        named: The columns that the user gave a role.
        found: The columns that were read.

    Returns:
        The numbers of the kept rows, and their candidates. None if nobody is seen to recur.
    """
    if people.decisions is None or people.counts is not None or named.person:
        return None
    columns = frame.to_dict()
    attributes = [
        distinct_values(columns[name])[0]
        for name in (lookup_column(frame, attribute) for attribute in (*named.group, *named.by))
        if name in columns
    ]
    in_use = columns_named(frame, named.without("item"))
    person = _person_column(columns, in_use, attributes[: len(named.group)], people.decisions)
    if person is None:
        return None
    persons = _codes(columns[person])
    if persons.max() + 1 == len(persons):
        return None
    others = [
        distinct_values(column)[0]
        for name, column in columns.items()
        if name == found.item or column_names.is_list(name) or column_names.is_application(name)
    ]
    applications = dense_ranks([persons, people.queries, *others, *attributes])
    rows, kept = np.arange(len(people)), people
    is_history = _is_history(applications, people.decisions)
    if not is_history and people.n_queries > 1:
        _refuse_history_across_lists(person, [persons, *others, *attributes], people.decisions)
    if is_history or _are_copies(applications, people.decisions):
        copies = applications if is_history else dense_ranks([applications, people.decisions])
        rows, kept = merge_repeats(replace(people, items=copies), is_noted=False)
        kept = replace(kept, items=None if people.items is None else people.items[rows])
        if is_history:  # A step such as `Pending` says nothing of how an application ended.
            kept = replace(kept, undecided=None)
        how = "as in a status history, under its best outcome" if is_history else "and its decision"
        note(
            f"merged {len(people) - len(rows):,} rows that repeat one {person!r} {how}; "
            f"if they are separate applications, name what tells them apart with {option('query')}"
        )
    persons = dense_ranks([persons[rows]])
    kept = replace(kept, n_reapplications=len(persons) - int(persons.max()) - 1)
    assert kept.decisions is not None
    if _design_effect(persons, kept.decisions) > _DESIGN_EFFECT:
        log.info(
            "took column %r for the person: every row counts, but intervals allow for it", person
        )
        kept = replace(kept, persons=persons, counts_persons=False)
    return rows, kept


def _person_column(
    columns: dict[str, pl.Series], in_use: set[str], groups: list[np.ndarray], decisions: np.ndarray
) -> str | None:
    """The column named like people, else an id whose rows share their group, else a name."""
    named_so = [
        name
        for name, column in columns.items()
        if column_names.is_person(name) and name not in in_use and not _is_kind(column, groups)
    ]
    if len(named_so) == 1:
        return named_so[0]
    if named_so:
        # Beside `candidate_id`, a bare `candidate` holds names, which two people may share.
        return max(named_so, key=lambda name: len(distinct_values(columns[name])[1]))
    for name in [*filter(column_names.is_id, columns), *filter(column_names.is_numbered, columns)]:
        if name not in in_use and not column_names.is_list(name):
            codes = _codes(columns[name])
            is_of_groups = bool(groups) and all(is_constant_within(each, codes) for each in groups)
            if not (is_of_groups and dense_ranks(groups).max() < codes.max() < len(codes) - 1):
                continue
            # A few ids with both outcomes are finer groups, as in an `ethnicity_id`.
            if are_enough(np.bincount(codes)) or is_constant_within(decisions, codes):
                return name
    stand_ins = list(filter(column_names.is_email, columns))
    if "id" not in map(plain_name, columns):  # An id would tell namesakes apart.
        stand_ins += filter(column_names.is_full_name, columns)
    for name in stand_ins:
        if name not in in_use and are_enough(np.bincount(_codes(columns[name]))):
            return name
    return None


def _is_kind(column: pl.Series, groups: list[np.ndarray]) -> bool:
    """Whether it has a few values that span groups, as `internal` and `external` would."""
    codes = _codes(column)
    is_of_groups = all(is_constant_within(each, codes) for each in groups)
    return not (is_of_groups or are_enough(np.bincount(codes)))


def _codes(column: pl.Series) -> np.ndarray:
    """[row], a dense code for each id. A row with no id is a person of its own."""
    if are_distinct_integers(column):
        return np.arange(len(column))
    codes, texts = distinct_values(column)
    if "" not in texts:
        return codes
    return dense_ranks([np.where(codes == texts.index(""), -1 - np.arange(len(codes)), codes)])


def _are_copies(applications: np.ndarray, decisions: np.ndarray) -> bool:
    """Whether some applications have several rows, which hardly ever differ in the decision.

    Where few are selected, separate applications mostly agree too. So the rarer outcome decides.
    """
    sizes, selected = np.bincount(applications), np.bincount(applications, decisions)
    is_repeated = sizes > 1
    has_yes, has_no = is_repeated & (selected > 0), is_repeated & (selected < sizes)
    n_rarer = min(np.count_nonzero(has_yes), np.count_nonzero(has_no))
    return bool(is_repeated.any() and np.count_nonzero(has_yes & has_no) <= _MIXED_SHARE * n_rarer)


def _is_history(applications: np.ndarray, decisions: np.ndarray) -> bool:
    """Whether the rows are steps: the selected also have a no, and nobody is selected in few rows.

    Among separate applications, someone with few is selected at about the same rate for each.
    """
    sizes, selected = np.bincount(applications), np.bincount(applications, decisions)
    has_yes = selected > 0
    if not has_yes.any() or (selected == sizes)[has_yes].mean() > _MIXED_SHARE:
        return False
    is_short = sizes < np.quantile(sizes[has_yes], _MIXED_SHARE, method="lower")
    expected = sizes[is_short].sum() * decisions.mean()
    return bool(
        expected >= _FEWEST_EXPECTED and selected[is_short].sum() <= _MIXED_SHARE * expected
    )


def _refuse_history_across_lists(
    person: str, keys: list[np.ndarray], decisions: np.ndarray
) -> None:
    """Nothing says which list or period such an application belongs to."""
    if _is_history(dense_ranks(keys), decisions):
        raise InputError(
            f"the selected also have a row with a no under their {person!r} in another list or "
            "period, as in a status history; keep one row for each application, with its outcome"
        )


def _design_effect(persons: np.ndarray, decisions: np.ndarray) -> float:
    """The variance of the selection rate by person, over that if all rows were independent."""
    residuals = decisions - decisions.mean()
    by_row = np.square(residuals).sum()
    return float(np.square(np.bincount(persons, residuals)).sum() / by_row) if by_row else 1.0
