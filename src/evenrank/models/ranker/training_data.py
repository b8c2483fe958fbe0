"""Checks a fit's features and `RowArguments`, and gathers them as labelled `Candidates`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import lists_of
from evenrank.data.candidates import Candidates
from evenrank.data.columns import named_column, with_fields
from evenrank.data.features import feature_columns, row_keys, training_columns
from evenrank.data.frames import is_frame
from evenrank.data.groups import Groups, encode_groups, group_columns, groups_per_owner
from evenrank.data.non_answers import note_non_answers, note_unused
from evenrank.data.parsing.values import numbers
from evenrank.data.repeats import merge_repeats, repeats_items
from evenrank.data.searches import searches_by_items
from evenrank.data.showings import most_have_moved
from evenrank.data.snapshots import row_columns, with_snapshots
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, option
from evenrank.models.ranker.arguments import RowArguments, RowCount
from evenrank.models.ranker.click_logs import with_labels
from evenrank.models.ranker.encoding import as_numbers, content_order
from evenrank.models.ranker.stated_target import StatedTarget
from evenrank.models.ranker.watched_attributes import watched_columns, watched_groups


def read_examples(
    X: object,
    arguments: RowArguments,
    stated: StatedTarget,
    training: Candidates | None = None,
) -> Candidates:
    """Read labelled rows with their features, in the order given.

    Args:
        X: The features [row, feature].
        arguments: Values, and no column names.
        stated: Has the good labels, and the values that name no group. Groups that come encoded
            are already without those.
        training: If these rows are held out, the training set, whose features and groups they get.
    """
    if arguments.y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if training is None:
        columns = training_columns(X)
    else:
        names = [column.name for column in training.features]
        columns = select_columns(X, names, training.named_features)
    if not columns or not len(columns[0]):
        raise InputError("X has no rows" if columns else "X has no feature columns")
    rows = read_rows(arguments, RowCount(len(columns[0])), stated, is_training=training is None)
    examples = replace(rows, features=columns, named_features=is_frame(X))
    if examples.propensities and examples.items is None and examples.searches is None:
        # Rows with equal features are then the only sign that a search was shown again.
        alike = np.unique(row_keys(as_numbers(columns)), return_inverse=True)[1]
        examples = replace(examples, searches=searches_by_items(replace(examples, items=alike)))
    elif examples.n_queries > 1 and not examples.propensities:
        # Without ids, snapshots show in the features, once those of the whole list are left out.
        of_rows = row_columns(examples.queries, as_numbers(columns))
        if 0 < len(of_rows) < len(columns):
            examples = with_snapshots(examples, row_keys(of_rows))
    return examples if training is None else _with_groups_of(training, examples)


def read_rows(
    arguments: RowArguments, count: RowCount, stated: StatedTarget, *, is_training: bool = True
) -> Candidates:
    """As `read_examples`, without features: the lists, labels and protected attributes."""
    y, outcomes = stated.labels(count.column(arguments.y, "y"), is_training=is_training)
    unknown, watched = stated.read_roles.unknown, watched_columns(arguments.watch)
    for column in watched:
        count.check("watch", len(column))
    protected = [given for given in (arguments.group, arguments.user_group) if given is not None]
    if unknown and is_training and not any(isinstance(given, Groups) for given in protected):
        columns = [column for given in protected for column in group_columns(given)]
        note_unused(unknown, [*columns, *watched])
    groups = _read_groups(arguments.group, "group", count, unknown)
    user_groups = _read_groups(arguments.user_group, "user_group", count, unknown)
    query = arguments.user if arguments.query is None else arguments.query
    ids = {"query": query, "impression": arguments.impression}
    id_columns = [count.column(given, name) for name, given in ids.items() if given is not None]
    queries, query_ids, searches = lists_of(id_columns, count.n_rows)
    users = attribute = None
    if arguments.user is not None and arguments.query is not None:
        user = count.column(arguments.user, "user")
        users = QueriesOfUsers.of_column(user, queries, query_ids)
    if arguments.attribute is not None:
        attribute = numbers(count.column(arguments.attribute, "attribute"))
    rows = Candidates(
        queries=queries,
        n_queries=len(query_ids),
        searches=searches,
        groups=groups,
        watched=tuple(watched_groups(column, unknown) for column in watched),
        users=users.by_query(query_ids) if users else None,
        user_groups=user_groups and groups_per_owner(user_groups, queries, query_ids, "query"),
        attribute=attribute,
        outcomes=outcomes,
    )
    rows = with_labels(rows, y, arguments, count)
    return with_snapshots(rows, rows.items)


def no_pairs(data_name: str, examples: Candidates) -> str:
    """The message for a data set, such as "training", in which there is nothing to order."""
    cause = "no query holds two rows with different labels. Check the label and the query columns"
    if examples.propensities:
        cause = "the clicks are too few to weigh them, or the propensities too small"
    return f"the {data_name} data has no pairs: {cause}"


def without_repeats(examples: Candidates, has_lists: bool) -> Candidates:
    """The rows in content order. An item that a list holds twice gets one, with the mean label."""
    rows = examples.take(content_order(examples))
    if has_lists and repeats_items(rows):
        _refuse_showings(rows)
        rows = merge_repeats(rows)[1]
    return replace(rows, items=None, labels_are_rates=False)


def _refuse_showings(rows: Candidates) -> None:
    """Merged rows keep one set of features, which would get the labels of the others."""
    content = np.unique(row_keys(as_numbers(rows.features)), return_inverse=True)[1]
    if most_have_moved(rows, content):
        raise InputError(
            "a list holds most of its items several times with different features, as in several "
            f"showings; name the column that tells them apart with {option('impression')}"
        )


def select_columns(X: object, names: Sequence[str], named: bool) -> list[pl.Series]:
    """A model's features in X: by name in a frame, and by position in an array.

    A model whose features were not `named` by the user takes a frame by position too, unless the
    frame has all the names that were made up for them.
    """
    columns = feature_columns(X)
    if is_frame(X) and (named or {*names} <= {column.name for column in columns}):
        frame = with_fields(pl.DataFrame(columns), names)
        return [frame[named_column(frame, name)] for name in names]
    if len(columns) != len(names):
        raise InputError(f"X has {len(columns)} features, but the model takes {len(names)}")
    return columns


def query_codes(query: object, n_rows: int) -> np.ndarray:
    """Each row's query as a code from 0: [row]. With no `query`, all rows are one list."""
    columns = [] if query is None else [RowCount(n_rows).column(query, "query")]
    return lists_of(columns, n_rows)[0]


def _read_groups(
    given: object, argument: str, count: RowCount, unknown: Sequence[str]
) -> Groups | None:
    """Each row's group. Several columns are crossed, and kept as the crossing's `parts`."""
    if given is None:
        return None
    groups = encode_groups(given, with_parts=True, unknown=unknown)
    count.check(argument, len(groups.codes))
    if groups is not given:
        note_non_answers(groups)
    return groups


def _with_groups_of(training: Candidates, held_out: Candidates) -> Candidates:
    """The held-out rows, with the training set's group codes. Groups that it lacks come last."""
    groups = _recoded(training.groups, held_out.groups, "groups")
    user_groups = _recoded(training.user_groups, held_out.user_groups, "user groups")
    if training.attribute is not None and held_out.attribute is None:
        raise InputError("the validation set needs an attribute, as the training set has")
    return replace(held_out, groups=groups, user_groups=user_groups)


def _recoded(known: Groups | None, held_out: Groups | None, noun: str) -> Groups | None:
    if known is None:
        return None
    if held_out is None:
        raise InputError(f"the validation set needs {noun}, as the training set has")
    if len(held_out.parts) < len(known.parts):
        raise InputError(f"the validation set needs the columns {known.attribute!r} for its {noun}")
    parts = tuple(
        replace(part.recode(like.names), attribute=like.attribute)
        for like, part in zip(known.parts, held_out.parts, strict=False)
    )
    return replace(held_out.recode(known.including(held_out.names).names), parts=parts)
