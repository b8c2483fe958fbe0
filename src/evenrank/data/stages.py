"""States in a column of decisions that are no decision: `Withdrawn`, or a funnel's `Applied`."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evenrank.data.ids import distinct_values
from evenrank.data.outcomes import OutcomeValues, where_without
from evenrank.data.sql.hints import derive_option, sql_among, sql_name
from evenrank.errors import InputError, listing, note
from evenrank.kernels.sorting import dense_ranks

_NO_DECISION = re.compile(
    r"\b(withdr[ae]w\w*|pending|awaiting|undecided|no decision|on.hold|incomplete(ness)?|duplicate"
    r"|cancell?ed|(in|under).(progress|process|review|consideration)"
    r"|offer declined|declined (the )?offer|(candidate|applicant) declined|but not accepted)\b"
    r"|^(open|active|tbd)$"
)
_TURNED_DOWN = re.compile("reject|denied|fail|unsuccessful|disqualif|offer withdr")
_STAGE = re.compile(
    "(all )?(applied|applicants?|applications?( received)?|candidates|sourced)"
    "|(screen|assess|shortlist|interview|offer)(s|ed|ing|ments?)?"
)


def undecided_rows(values: OutcomeValues, decisions: np.ndarray) -> np.ndarray | None:
    """bool[row], those that count as bad in a state that is no decision. Tells the user of any."""
    bad = _keys_counted_as_bad(values, decisions)
    keys = {key for key in bad if _NO_DECISION.search(key) and not _TURNED_DOWN.search(key)}
    if not keys:
        return None
    note(
        f"in column {values.column.name!r}, {listing(values.spelt(keys), 4)} counts as bad and "
        "seems to be no decision; leave it out with "
        f"{where_without(values, keys, keeps_empty=True)}, or if it is a bad outcome, give "
        f"{_as_rejected(values, keys)}"
    )
    return values.among(keys)


def refuse_funnel(
    values: OutcomeValues, decisions: np.ndarray, counts: np.ndarray, cells: Sequence[pl.Series]
) -> None:
    """Refuse counts by stage if the first stage could hold the people of all the later ones.

    `cells` are the columns of groups, segments and lists.
    """
    bad = _keys_counted_as_bad(values, decisions)
    stages = set(filter(_STAGE.fullmatch, bad))
    if not stages:
        return
    first = max(sorted(stages), key=lambda key: counts[values.among({key})].sum())
    codes = dense_ranks([np.zeros(len(counts), int), *(distinct_values(each)[0] for each in cells)])
    entered = np.bincount(codes, counts * values.among({first}))
    by_stage = dense_ranks([codes, values.rows])
    if (np.bincount(by_stage, counts)[by_stage] <= entered[codes]).all():
        raise InputError(
            f"column {values.column.name!r} seems to hold the stages of a funnel, in which "
            f"{listing(values.spelt({first}))} also counts those who got further. If so, give a "
            "row for each group, with a column for each stage. If each person is only in their "
            f"last stage, give {_as_rejected(values, stages)}"
        )


def _keys_counted_as_bad(values: OutcomeValues, decisions: np.ndarray) -> set[str]:
    return {values.keys[at] for at in np.flatnonzero(np.bincount(values.rows, decisions == 0))}


def _as_rejected(values: OutcomeValues, keys: set[str]) -> str:
    """The `derive` that turns these states into a plain rejection."""
    name = values.column.name
    is_among = sql_among(name, values.spelt(keys))
    return derive_option(name, f"CASE WHEN {is_among} THEN 'Rejected' ELSE {sql_name(name)} END")
