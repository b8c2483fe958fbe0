"""Matching `Roles` to the columns of a frame.

A column that the user named is looked up in any spelling. The rest are guessed from the role's
usual names, and `rivals.py` refuses a guess that would decide the result.
"""

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.columns import lookup_column, named_column, plain_name, usual_columns
from evenrank.data.ids import are_distinct_integers, distinct_text, distinct_values
from evenrank.data.rivals import guess_column
from evenrank.data.roles import ORDER, Roles
from evenrank.data.runs import is_constant_within
from evenrank.errors import InputError, listing, option

# These change what a row or a list is, so they are always read if they are named.
_READ_IF_NAMED = ("selected", "count", "impression")


def find_roles(frame: pl.DataFrame, roles: Roles, *wanted: str) -> Roles:
    """A copy of `roles` with the frame's column, or None, for the query, the item and `wanted`.

    The query defaults to the user's column. Other roles stay as the user wrote them.
    """
    structural = ["query", "item", *(role for role in _READ_IF_NAMED if getattr(roles, role))]
    named = {role: getattr(roles, role) for role in (*structural, *wanted)}
    named["query"] = roles.query or roles.user
    found = {role: named_column(frame, name) if name else None for role, name in named.items()}
    if found.get("impression") and roles.has_top:
        _refuse_pages(frame[str(found["impression"])])
    for role in named:
        if named[role]:
            continue
        taken = [found[other] for other in structural]
        usual = [column for column in usual_columns(frame, role) if column not in taken]
        usual = _without_other_roles(frame, roles, usual)
        if role == "score" and usual:
            usual += _final_scores(frame, roles)
        if role == "item":
            usual = _possible_items(frame, roles, usual, found["query"])
        elif role == "query":
            usual = _possible_queries(usual)
        found[role] = guess_column(frame, role, usual, roles)
    return roles.without(*found).overridden(found)


def has_rivals(frame: pl.DataFrame, roles: Roles) -> bool:
    """Whether `find_roles` could need the cells, and not just the names, for ids and order."""
    named = {role: getattr(roles, role) for role in ("item", *ORDER)}
    named["query"] = roles.query or roles.user or roles.impression
    usual = {role: list(usual_columns(frame, role)) for role in named if not named[role]}
    if roles.score or roles.rank:  # The other is then not guessed.
        usual = {role: names for role, names in usual.items() if role not in ORDER}
    if usual.get("score"):
        usual["score"] += _final_scores(frame, roles)
    usual["query"] = _possible_queries(usual.get("query", []))
    return any(len(names) > 1 for names in usual.values())


def without_absent(frame: pl.DataFrame, roles: Roles, *optional: str) -> Roles:
    """Drop those `optional` roles whose named column the frame lacks, so that usual names apply.

    A second table, such as a pool, need not spell its columns as the main table does.
    """
    absent = [role for role in optional if not lookup_column(frame, getattr(roles, role) or "")]
    return roles.without(*absent)


def columns_named(frame: pl.DataFrame, roles: Roles) -> set[str]:
    """The frame's columns that `roles` names, for whatever role."""
    values = roles.without("unknown", "favorable").stated().values()
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    found = (lookup_column(frame, name) for name in names if isinstance(name, str))
    return set(filter(None, found))


def is_query_name(column: str) -> bool:
    """Among the usual names of the query's column, whether it is not one of a user's."""
    return plain_name(column).startswith("q")


def opening_column(frame: pl.DataFrame, roles: Roles) -> str | None:
    """The finest column of openings that has no role, unless the table has one of queries."""
    if any(map(is_query_name, usual_columns(frame, "query"))):
        return None
    in_use = columns_named(frame, roles.without("item"))
    counts = {
        name: len(distinct_values(frame[name])[1])
        for name in frame.columns
        if column_names.is_opening(name) and name not in in_use
    }
    shared = [name for name, count in counts.items() if 1 < count < frame.height]
    return max(shared, key=counts.__getitem__, default=None)


def _refuse_pages(impressions: pl.Series) -> None:
    """Every page would get a top k of its own, though only the first holds the list's."""
    if column_names.is_page(impressions.name) and {"1", "2"} <= {*distinct_text(impressions)[1]}:
        raise InputError(
            f"column {impressions.name!r} seems to number the pages of a list, which are no "
            f"impressions; leave out {option('impression')}, and number any ranks on through the "
            "pages. If each page is a list of its own, rename the column"
        )


def _final_scores(frame: pl.DataFrame, roles: Roles) -> list[str]:
    """The rivals of a guessed score that are not taken for the score on their own."""
    rivals = list(filter(column_names.is_final_score, frame.columns))
    return [name for name in rivals if name not in columns_named(frame, roles)]


def _without_other_roles(frame: pl.DataFrame, roles: Roles, usual: list[str]) -> list[str]:
    """Of several `usual` columns, those that the user gave no other role, if there are such."""
    if len(usual) < 2:
        return usual
    named = columns_named(frame, roles.without("features", "user", "person"))
    return [name for name in usual if name not in named] or usual


def _possible_queries(usual: list[str]) -> list[str]:
    """A column of users is no rival to one of queries."""
    return list(filter(is_query_name, usual)) or usual


def _possible_items(
    frame: pl.DataFrame, roles: Roles, usual: list[str], query: str | None
) -> list[str]:
    """Those of the `usual` columns that can safely be guessed to hold the item."""
    if not roles.has_top:
        # Rows that repeat an item are merged, and decisions must not be merged on a guess.
        return [name for name in usual if _is_unique_in_lists(frame, name, query)][:1]
    # Applicants are ranked for a job as often as jobs are for an applicant.
    are_rivals = len(usual) > 1 and not query and not roles.impression
    if are_rivals and any(_has_repeats(frame[name]) for name in usual):
        raise InputError(
            f"found no query column, and each of {listing(usual)} could be the item or tell the "
            f"lists apart; name the one that tells them apart with {option('query')}"
        )
    if len(usual) < 2 or not query:
        return usual
    # An id with one value in each list describes the list, as a job does its applicants.
    lists = distinct_text(frame[query])[0]
    return [name for name in usual if _varies_in_lists(frame[name], lists)] or usual


def _varies_in_lists(column: pl.Series, lists: np.ndarray) -> bool:
    return not is_constant_within(distinct_values(column)[0], lists)


def _has_repeats(column: pl.Series) -> bool:
    return not column.dtype.is_nested() and len(distinct_text(column)[1]) < len(column)


def _is_unique_in_lists(frame: pl.DataFrame, name: str, query: str | None) -> bool:
    """Whether column `name` has a value in every row, and none twice in one list."""
    if are_distinct_integers(frame[name]):
        return True
    codes, texts = distinct_text(frame[name])
    lists = distinct_text(frame[query])[0].astype(np.int64) if query else 0
    return "" not in texts and pl.Series(lists * len(texts) + codes).n_unique() == len(codes)
