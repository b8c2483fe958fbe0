"""Training examples from one table: which column plays which role, and which are features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import read_candidates
from evenrank.data.columns import find_column, lookup_column, named_column, require_column
from evenrank.data.groups import CROSSED
from evenrank.data.sides import attach_columns
from evenrank.data.tables import UNNAMED, read_table
from evenrank.errors import InputError, about_file, note
from evenrank.models.ranker.examples import Examples, read_examples

_SVMLIGHT_FEATURE = re.compile(r"feature_\d+")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The names that the user gave. What is left out is found by its usual name."""

    label: str | None = None
    query: str | None = None
    item: str | None = None
    groups: Sequence[str] = ()
    attribute: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    users: Any = None
    items: Any = None
    encoding: str | None = None

    @property
    def group_name(self) -> str:
        return CROSSED.join(self.groups)

    def read(self, source: Any) -> Examples:
        """A training table. An item that a query holds twice keeps its row of highest label."""
        return self._examples(self.read_frame(source), None)

    def read_like(self, source: Any, training: Examples) -> Examples | None:
        """A table of held-out rows, if there is one, with the training table's features."""
        if source is None:
            return None
        layout = replace(self, features=[column.name for column in training.columns], drop=())
        frame = layout.read_frame(source)
        with about_file(source):
            if training.queries.any():
                require_column(frame, "query", self.query)
            return layout._examples(frame, training)

    def read_frame(self, source: Any) -> pl.DataFrame:
        """The table, with every named column that it lacks brought in from the side tables."""
        frame = read_table(source, encoding=self.encoding, ids=[self.query, self.item])
        if all(_SVMLIGHT_FEATURE.fullmatch(name) for name in {*frame.columns} - {"label", "query"}):
            # SVMlight leaves out zeros, so a small file may never mention the last features.
            absent = filter(_SVMLIGHT_FEATURE.fullmatch, {*self.features} - {*frame.columns})
            frame = frame.with_columns(pl.lit(0.0).alias(name) for name in sorted(absent))
        return attach_columns(
            frame,
            [*self.groups, *self.features, *filter(None, [self.attribute])],
            users=self.users,
            items=self.items,
            user=self.query,
            item=self.item,
            encoding=self.encoding,
        )

    def _examples(self, frame: pl.DataFrame, like: Examples | None) -> Examples:
        label = require_column(frame, "label", self.label)
        query, item = find_column(frame, "query", self.query), find_column(frame, "item", self.item)
        groups = list(dict.fromkeys(named_column(frame, name) for name in self.groups))
        attribute = self.attribute and named_column(frame, self.attribute)
        features = self._features(frame, label, {query, item, attribute, *groups})
        needs_query = self.query is not None or (like is not None and like.queries.any())
        if query and not needs_query and frame[query].n_unique() == frame.height:
            note(f"no value repeats in column {query!r}, so the table counts as one list")
            query = None
        examples = read_examples(
            frame.select(frame[name] for name in features),
            frame[label],
            frame[query] if query else None,
            frame.select(frame[name] for name in groups) if groups else None,
            frame[attribute] if attribute else None,
            like=like,
        )
        rows = examples.content_order()
        if query and item:
            ids = pl.DataFrame({"query": frame[query], "item": frame[item], "label": frame[label]})
            rows = rows[read_candidates(ids[rows], ordered=False).rows]
        return examples.take(rows)

    def _features(self, frame: pl.DataFrame, label: str, taken: set[str | None]) -> list[str]:
        dropped = {named_column(frame, name) for name in self.drop}
        if self.features:
            chosen = list(dict.fromkeys(named_column(frame, name) for name in self.features))
            if label in chosen:
                raise InputError(f"the label {label!r} cannot also be a feature")
        else:
            taken = taken | {label, find_column(frame, "score"), lookup_column(frame, "rank")}
            chosen = [name for name in frame.columns if name not in taken]
            chosen = [name for name in chosen if not name.startswith(UNNAMED)]
        if not set(chosen) - dropped:
            raise InputError("no column is left to learn from; list some with --features")
        return [name for name in chosen if name not in dropped]


def with_scores(frame: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame:
    """Add a `score` column. An earlier score or rank is renamed, lest an audit order by it."""
    for role in ("score", "rank"):
        if earlier := lookup_column(frame, role):
            kept = f"original_{role}"
            while kept in frame.columns:
                kept = f"original_{kept}"
            frame = frame.rename({earlier: kept})
    if earlier := find_column(frame, "rank"):
        note(f"to audit the new scores and not column {earlier!r}, give --score score")
    return frame.with_columns(score=scores)
