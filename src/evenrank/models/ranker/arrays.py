"""Reads `fit`'s data when it comes as features X with values beside them, as in scikit-learn.

`tables.py` reads the other form, in which X is a whole table and every argument is a name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.column_names import is_list
from evenrank.data.columns import lookup_column, named_column, usual_columns, with_fields
from evenrank.data.features import varies_within
from evenrank.data.frames import Frame, is_frame, to_polars
from evenrank.data.propensities import BY_POSITION
from evenrank.data.roles import ESTIMATE
from evenrank.errors import InputError, about_file, listing
from evenrank.models.ranker.arguments import RowArguments, keep_columns, take_named_columns
from evenrank.models.ranker.default_features import (
    is_about_individuals,
    without_personal_data,
    without_records,
)
from evenrank.models.ranker.encoding import as_numbers
from evenrank.models.ranker.stated_target import StatedTarget
from evenrank.models.ranker.training_data import read_examples, without_repeats

_ROWS_FOR_TYPES = 1000
_VALIDATION_KEYS = (
    "X",
    *(field.name for field in fields(RowArguments) if field.name not in ("user", "watch")),
)


def read_arrays(X: object, arguments: RowArguments, stated: StatedTarget) -> Candidates:
    """The training rows. A target's columns stand in for arguments that were not given.

    An X that holds nothing but features names them, so all are used. A frame is a table, whose
    columns are features only by default, if an argument names one or if it holds the query, ids or
    personal data.
    """
    if stated.given:
        arguments = arguments.filled_from(stated.read_roles, X)
    features, arguments = take_named_columns(X, arguments)
    names_a_column = features is not X
    if stated.given:
        features = _features_of_target(X, features, stated)
    if names_a_column and is_frame(features) and not stated.read_roles.features:
        kept = without_records(to_polars(features.head(_ROWS_FOR_TYPES)).get_columns())
        features = keep_columns(features, kept.__contains__)
    examples = read_examples(features, arguments, stated)
    if is_frame(X) and not stated.read_roles.features:
        queries = _query_columns(examples, stated.read_roles.query)
        if names_a_column or queries or any(map(is_about_individuals, examples.features)):
            examples = without_personal_data(examples, queries)
    return _merged(examples, arguments)


def _query_columns(examples: Candidates, given_name: str | None) -> list[str]:
    """The features that are the query over again: named like it, and with a value for each list."""
    if examples.n_queries == 1:
        return []
    header = pl.DataFrame(schema=[column.name for column in examples.features])
    names = {given_name, *usual_columns(header, "query"), *filter(is_list, header.columns)}
    columns = [column for column in examples.features if column.name in names]
    return [
        column.name
        for column, values in zip(columns, as_numbers(columns), strict=True)
        if len(np.unique(values)) == examples.n_queries
        and not varies_within(values, examples.queries)
    ]


def read_validation(
    validation: object, arguments: RowArguments, stated: StatedTarget, training: Candidates
) -> Candidates:
    """The rows of a `validation` dict. `arguments` are those of the `training` set."""
    if not (isinstance(validation, Mapping) and {"X", "y"} <= {*validation} <= {*_VALIDATION_KEYS}):
        raise InputError(f"validation must be a dict with keys of {listing(_VALIDATION_KEYS, 12)}")
    X = validation["X"]
    given = RowArguments(**{name: value for name, value in validation.items() if name != "X"})
    if stated.given:
        roles = stated.read_roles.without("watch", "propensity", *arguments.given_roles())
        with about_file("validation"):
            given = given.filled_from(roles, X)
    is_one_list = given.query is None and given.impression is None and given.user is None
    if (arguments.query is None and training.n_queries == 1) != is_one_list:
        raise InputError("give a query for both the training and the validation set, or neither")
    if training.propensities and "propensity" not in validation:
        if given.position is None or training.propensities.source not in BY_POSITION:
            raise InputError(
                "the validation set needs a position or a propensity, as the training set has; "
                "if its labels are no clicks, say 'propensity': None"
            )
        propensity = arguments.propensity
        if training.propensities.source == ESTIMATE:
            propensity = training.propensities
        elif propensity is None:
            propensity = stated.read_roles.propensity
        given = replace(given, propensity=propensity)
    elif training.raw_clicks is None and "propensity" not in validation:
        # Whatever vouched for the training set's clicks does for these too.
        vouching = (
            stated.read_roles.propensity if arguments.propensity is None else arguments.propensity
        )
        given = replace(given, propensity=vouching)
    with about_file("validation"):
        given = take_named_columns(X, given)[1]
        return _merged(read_examples(X, given, stated, training), given)


def _features_of_target(X: object, remaining: object, stated: StatedTarget) -> object:
    """Apply a target's `features` and `drop` to a frame, and leave out its reserved columns.

    `remaining` is X without the columns that the arguments name.
    """
    if not (is_frame(X) and is_frame(remaining)):
        return remaining
    roles = stated.read_roles
    X = _with_named_fields(X, roles.features)
    header = to_polars(X.head(0))
    dropped = {lookup_column(header, name) for name in roles.drop}
    if roles.features:
        chosen = {named_column(header, name) for name in roles.features} - dropped
        if roles.label and lookup_column(header, roles.label) in chosen:
            raise InputError(f"the label {roles.label!r} cannot also be a feature")
        return keep_columns(X, lambda name: name in chosen)
    dropped |= {lookup_column(header, name) for name in stated.reserved_columns}
    return keep_columns(remaining, lambda name: name not in dropped)


def _with_named_fields(X: Frame, names: Sequence[str]) -> Frame:
    """As `with_fields`, in a frame of the same library, so that categoricals stay so."""
    if isinstance(X, pl.DataFrame):
        return with_fields(X, names)
    if not any("." in name and name not in X.columns for name in names):
        return X
    fields = with_fields(to_polars(X), names).get_columns()[len(X.columns) :]
    return X.assign(**{field.name: field.to_numpy() for field in fields})


def _merged(examples: Candidates, arguments: RowArguments) -> Candidates:
    """Only item ids can show that a list repeats a row."""
    return examples if arguments.item is None else without_repeats(examples, examples.n_queries > 1)
