"""Reads a fit's data from a whole table: each role's column, and the rest as features."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import list_codes, propensity_in
from evenrank.data.candidate_table import TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.click_events import check_event_column
from evenrank.data.columns import (
    earlier_names,
    find_column,
    lookup_column,
    named_column,
    plain_name,
    require_column,
)
from evenrank.data.features import as_categorical
from evenrank.data.fields import without_fields
from evenrank.data.frames import TableLike, categorical_columns, is_frame
from evenrank.data.ids import distinct_text
from evenrank.data.non_answers import note_unused
from evenrank.data.one_list import check_one_list
from evenrank.data.positions import check_pages
from evenrank.data.readers.sources import is_path
from evenrank.data.readers.tables import UNNAMED
from evenrank.data.role_columns import columns_named, find_roles
from evenrank.data.roles import ESTIMATE, ORDER, Roles
from evenrank.data.showings import ListKey, check_showings
from evenrank.data.sql.record import Rewriting
from evenrank.errors import InputError, about_file, flag_hint, note
from evenrank.models.ranker.arguments import RowArguments
from evenrank.models.ranker.default_features import (
    filter_columns,
    kindred_columns,
    without_personal_data,
    without_records,
)
from evenrank.models.ranker.stated_target import StatedTarget
from evenrank.models.ranker.training_data import read_examples, without_repeats

_SVMLIGHT_FEATURE = re.compile(r"feature_\d+")


class TrainingTables:
    """Reads a training table, and then held-out tables like it.

    Rows come back in content order, and an item that a query holds twice has become one row with
    the mean of its labels.

    Args:
        stated: Gives the columns.
        users, items: Side tables, for named columns that a table lacks.
        encoding: Of text files.
    """

    def __init__(
        self,
        stated: StatedTarget,
        users: TableLike | None = None,
        items: TableLike | None = None,
        encoding: str | None = None,
    ) -> None:
        self._reader = TableReader(stated.read_roles, users, items, encoding)
        self._stated = stated
        if self._reader.rewriter is not None:
            self._reader.rewriter.found_roles = "query", "item", "label"

    @property
    def rewriting(self) -> Rewriting:
        """What `derive` and `where` did to the training table."""
        return self._reader.rewriting

    def training(self, source: TableLike) -> Candidates:
        """The labelled rows of the training table."""
        roles = self._reader.roles
        frame = self._reader.rewritten(self._reader.frame(source))
        if not roles.features:  # Every derived column could be one, even from a side table.
            others = {*map(plain_name, [*self._stated.reserved_columns, *roles.drop, *ORDER])}
            names = [name for name, _ in roles.derive if plain_name(name) not in others]
            frame = self._reader.attach(frame, names, roles)
        frame = with_features(self._reader, frame, roles)
        return self._examples(frame, roles, None, categorical_columns(source))

    def comma_columns(self, training: Candidates) -> tuple[str, ...]:
        """The features of `training`, and their sources, that were saved with decimal commas."""
        return self._reader.comma_columns([column.name for column in training.features])

    def held_out(self, source: TableLike | None, training: Candidates) -> Candidates | None:
        """The rows of a validation or test table, with the features and groups of `training`."""
        if source is None:
            return None
        features = [column.name for column in training.features]
        roles = replace(self._reader.roles, features=features, drop=(), watch=())
        frame, name = self._reader.frame(source), "validation" if is_frame(source) else source
        with about_file(name):
            frame = self._reader.rewritten_other(frame, holds_candidates=True)
        frame = with_features(self._reader, frame, roles)
        with about_file(name):
            if training.n_queries > 1 and not roles.impression:
                require_column(frame, "query", roles.query or roles.user)
            return self._examples(frame, roles, training)

    def _examples(
        self,
        frame: pl.DataFrame,
        roles: Roles,
        training: Candidates | None,
        categorical: Collection[str] = (),
    ) -> Candidates:
        def column(name: str | None) -> pl.Series | None:
            return frame[named_column(frame, name)] if name else None

        found = find_roles(frame, roles, "label")
        label = require_column(frame, "label", found.label)
        if training is None:
            _check_lists_are_apart(frame, roles, found)
        query, item, impression = found.query, found.item, found.impression
        position, propensity = column(roles.position), propensity_in(frame, roles)
        if position is not None and roles.weighs_clicks:
            check_pages(frame, list_codes(frame, found).queries, position.name)
        groups = [frame[named_column(frame, name)] for name in roles.group]
        user_groups = [frame[named_column(frame, name)] for name in roles.user_group]
        attribute, named_user = column(roles.attribute), column(roles.user)
        watched = [frame[named_column(frame, name)] for name in roles.watch]
        with_a_role = [position, propensity, attribute, named_user, *groups, *user_groups, *watched]
        taken = {query, item, impression}
        taken |= {values.name for values in with_a_role if isinstance(values, pl.Series)}
        taken |= {lookup_column(frame, name) for name in self._stated.reserved_columns}
        if roles.derive and not roles.features:
            protected = [*roles.group, *roles.user_group, *roles.watch, roles.attribute, label]
            reserved = [*filter(None, protected), *self._stated.reserved_columns]
            taken |= kindred_columns(frame, roles, reserved, taken | {label})
        if not roles.features:
            taken |= filter_columns(frame, roles, taken | {label})
        needs_query = roles.query or impression or (training is not None and training.n_queries > 1)
        if query and not needs_query and len(distinct_text(frame[query])[1]) == frame.height:
            note(f"no value repeats in column {query!r}, so the table counts as one list")
            query = None
        user = find_column(frame, "user", roles.user) if query else None
        features = [
            as_categorical(frame[name]) if name in categorical else frame[name]
            for name in _feature_names(frame, roles, label, taken | {user})
        ]
        if training is None and (groups or user_groups):
            note_unused(roles.unknown, [*groups, *user_groups, *watched])
        estimated = training.propensities if training else None
        arguments = RowArguments(
            y=frame[label],
            query=column(query),
            group=self._reader.groups(groups, True),
            user_group=self._reader.groups(user_groups, False),
            attribute=attribute,
            user=None if user in (query, item) else column(user),
            watch={values.name: values for values in watched},
            item=column(item) if query or impression or roles.weighs_clicks else None,
            position=position,
            # Held-out clicks are weighted by the estimate from the training log.
            propensity=estimated if estimated and estimated.source == ESTIMATE else propensity,
            impression=column(impression),
        )
        examples = read_examples(pl.DataFrame(features), arguments, self._stated, training)
        check_event_column(frame, examples)
        if not roles.features:
            examples = without_personal_data(examples)
        # Without a propensity, a column of positions is not read, and still shows where lists end.
        examples = self._stated.with_cuts(
            examples, frame if position is None else position.to_frame("rank")
        )
        return without_repeats(examples, bool(query or impression))


def _check_lists_are_apart(frame: pl.DataFrame, named: Roles, found: Roles) -> None:
    """Refuse an id with no role that could tell lists apart, or one user's visits."""
    check_one_list(frame, named, found)
    if found.query and not (key := ListKey.of(named, found)).is_named:
        queries, ids, _ = list_codes(frame, found)
        lists = Candidates(queries=queries, n_queries=len(ids))
        in_use = columns_named(frame, named)
        unused = pl.DataFrame([column for column in frame if column.name not in in_use])
        check_showings(unused, lists, found, key, repeats_items=False, takes_impressions=True)


def as_table(X: object) -> TableLike | None:
    """X if it is a frame or a path, and None if it is an array or the like."""
    return X if is_frame(X) or is_path(X) or isinstance(X, pl.LazyFrame) else None


def with_features(reader: TableReader, frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """The table, with every named column that it lacks joined in from the side tables."""
    if all(_SVMLIGHT_FEATURE.fullmatch(name) for name in {*frame.columns} - {"label", "query"}):
        # SVMlight leaves out zeros, so a small file may never mention the last features.
        absent = filter(_SVMLIGHT_FEATURE.fullmatch, {*roles.features} - {*frame.columns})
        zeros = [pl.Series(name, np.zeros(frame.height)) for name in sorted(absent)]
        frame = pl.DataFrame([*frame, *zeros])
    return reader.attach(frame, roles.attributes, roles)


def _feature_names(
    frame: pl.DataFrame, roles: Roles, label: str, taken: set[str | None]
) -> list[str]:
    """`roles.features`, or else every column that is not `taken` by a role; less `roles.drop`."""
    dropped = {named_column(frame, name) for name in roles.drop}
    if roles.features:
        chosen = list(dict.fromkeys(named_column(frame, name) for name in roles.features))
        if label in chosen:
            raise InputError(f"the label {label!r} cannot also be a feature")
    else:
        taken = taken | {label, find_column(frame, "score"), lookup_column(frame, "rank")}
        if roles.propensity is not None:
            taken.add(lookup_column(frame, "position"))
        unnamed = [column for column in without_fields(frame) if column.name not in taken | dropped]
        chosen = [name for name in without_records(unnamed) if not name.startswith(UNNAMED)]
    if not set(chosen) - dropped:
        raise InputError(f"no column is left to learn from{flag_hint('features')}")
    return [name for name in chosen if name not in dropped]


def with_scores(frame: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame:
    """Add a `score` column. An earlier score or rank is renamed, so that no audit orders by it."""
    earlier = earlier_names(frame, "score") | earlier_names(frame, "rank")
    return frame.rename(earlier).with_columns(score=scores)
