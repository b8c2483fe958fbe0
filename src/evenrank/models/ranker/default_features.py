"""Leaves personal data out of the features that a user did not name.

That is a column that gives a protected attribute away, and one that holds ids, names, contact
details or free text. A model would score people by the first, and store the second.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.column_names import is_id, is_identifier, is_persons_id
from evenrank.data.columns import plain_name
from evenrank.data.features import TextCounts
from evenrank.data.fields import column_listing, record_type
from evenrank.data.parsing.times import is_date
from evenrank.data.roles import Roles
from evenrank.data.sql.syntax import parse
from evenrank.errors import InputError, flag_hint, listing, log, note, option
from evenrank.models.ranker.group_features import attribute_in

# Text is a category if this share of its cells has values that a model can learn from.
_LEAST_LEARNT = 1 / 3
_ENOUGH_LISTS = 10  # with fewer, a category may well be in one list alone
_MOST_CODES = 100  # the numbers of a `store_id` may be a category's; more are a register's
_MOST_KINDS = 10  # so few numbers under `customer` may be kinds of customer
_LEAST_SERIAL = 10**6  # no count of calls or e-mails is as large as a phone number
_MOST_DATES = 10  # so few can be a category's, such as yearly intakes


def without_personal_data(examples: Candidates, queries: Collection[str] = ()) -> Candidates:
    """The training rows without such features, or the columns `queries`. A note says why."""
    left_out: dict[str, list[str]] = {}
    kept = []
    for column in examples.features:
        if cause := "the query" if column.name in queries else _why_left_out(column, examples):
            left_out.setdefault(cause, []).append(column.name)
        else:
            kept.append(column)
    if not left_out:
        return examples
    causes = "; ".join(f"{listing(names)} ({cause})" for cause, names in left_out.items())
    message = f"left out of the features: {causes}. To use such a column, {_name_features()}"
    if not kept:
        raise InputError(f"no column is left to learn from; {message}")
    note(message)
    return replace(examples, features=kept)


def without_records(columns: Sequence[pl.Series]) -> list[str]:
    """The names of the columns that hold no records. A note offers the fields of the others."""
    records = pl.DataFrame([column for column in columns if record_type(column.dtype) is not None])
    if records.width:
        note(
            f"left out of the features: {column_listing(records)} (fields of records). To use "
            f"such a field, {_name_features()}"
        )
    return [column.name for column in columns if column.name not in records.columns]


def kindred_columns(
    frame: pl.DataFrame, roles: Roles, reserved: Sequence[str], taken: Collection[str | None]
) -> set[str]:
    """The columns that `reserved` ones are derived from, and all that are derived from either.

    Such a column gives a group or the label away. A note names those that are not `taken` anyway.
    """
    sources = {*map(plain_name, roles.sources_of(reserved))}
    kindred = [
        column
        for column in frame.columns
        if sources & {*map(plain_name, roles.sources_of([column]))} and column not in taken
    ]
    if kindred:
        note(
            f"left out of the features: {listing(kindred)} (tied by {option('derive')} to a "
            f"protected attribute, an id or the label). To use such a column, {_name_features()}"
        )
    return set(kindred)


def filter_columns(frame: pl.DataFrame, roles: Roles, taken: Collection[str | None]) -> set[str]:
    """The columns behind `where` of which it left one value, unless `taken`.

    They teach a model nothing, and later tables seldom have them.
    """
    read = {*map(plain_name, roles.sources_of(parse(roles.where).columns if roles.where else []))}
    constant = [
        column.name
        for column in frame
        if plain_name(column.name) in read and column.name not in taken and column.n_unique() == 1
    ]
    if constant:
        log.info(
            "left out of the features: %s (one value is left by the filter)", listing(constant)
        )
    return set(constant)


def _name_features() -> str:
    how = flag_hint("features") or (
        ": target=Target(constraint=..., tolerance=..., columns={'features': [...]})"
    )
    return f"name the features{how}"


def is_about_individuals(column: pl.Series) -> bool:
    """Whether it plainly holds ids, names or contact details, which nobody picks as a feature."""
    if column.dtype.is_float():
        return _are_id_numbers(column)
    counts = TextCounts.of(column)
    return counts.is_personal or len(counts.values) > max(_MOST_CODES, 0.9 * counts.filled)


def _why_left_out(column: pl.Series, examples: Candidates) -> str | None:
    if column.dtype.is_float():
        if _are_id_numbers(column):
            return "ids"
    else:
        counts = TextCounts.of(column)
        if counts.is_personal:
            return "personal data"
        if _seldom_repeats(counts, examples):
            return "ids or free text, by how seldom a value repeats"
        if len(counts.common) > _MOST_DATES and all(
            is_date(counts.values[at]) for at in counts.common
        ):
            return "dates as text, which later rows will not share"
    attribute = attribute_in(column, examples)
    return None if attribute is None else f"another form of {attribute!r}"


def _are_id_numbers(column: pl.Series) -> bool:
    if not (is_id(column.name) or is_identifier(column.name)):
        return False
    values = np.unique(column.to_numpy())
    values = values[~np.isnan(values)]
    if not len(values) or (values % 1).any():
        return False
    if is_identifier(column.name) and values[0] >= _LEAST_SERIAL:
        return True
    most = _MOST_KINDS if is_persons_id(column.name) else _MOST_CODES
    return len(values) > min(most, len(column) / 2)


def _seldom_repeats(counts: TextCounts, examples: Candidates) -> bool:
    """Whether most cells have a rare value, or one of a single list or user, as a search's text."""
    is_learnt = np.zeros(len(counts.values), bool)
    is_learnt[counts.common] = True
    owners = examples.queries if examples.users is None else examples.users[examples.queries]
    if is_learnt.any() and owners.max() + 1 >= _ENOUGH_LISTS:
        some_owner = np.empty(len(counts.values), owners.dtype)
        some_owner[counts.codes] = owners
        is_learnt &= np.bincount(counts.codes, owners != some_owner[counts.codes]) > 0
    return bool(counts.uses[is_learnt].sum() < _LEAST_LEARNT * counts.filled)
