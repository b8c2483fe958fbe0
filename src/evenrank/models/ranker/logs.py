"""Training rows that come from a log: which lists were displayed, and where each row stood."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenrank.data.candidate_table import read_positions
from evenrank.data.candidates import Candidates
from evenrank.data.clicks import as_propensity, note_raw_clicks, weigh_clicks
from evenrank.data.ids import encode_ids
from evenrank.data.parsing.values import numbers
from evenrank.data.propensities import ESTIMATE, Propensities
from evenrank.errors import InputError, note, option

Column = Callable[[Any, str], pl.Series]


class LogColumns(NamedTuple):
    """Each has a value for every row, but a propensity may be by position, or "estimate"."""

    item: Any = None
    position: Any = None
    propensity: Any = None
    impression: Any = None


def names_a_column(propensity: Any) -> bool:
    return (
        isinstance(propensity, str)
        and isinstance(parsed := as_propensity(propensity), str)
        and parsed != ESTIMATE
    )


def with_labels(
    rows: Candidates, y: pl.Series, log: LogColumns, column: Column, like: Candidates | None
) -> Candidates:
    """With y, or its weighted clicks. Held-out rows are `like` the training rows.

    `column` checks an argument's values under the argument's name.
    """
    if log.item is not None:
        rows = replace(rows, items=encode_ids(column(log.item, "item"))[0])
    if log.propensity is None:
        if log.position is not None:
            note(
                f"{option('position')} only says where rows stood, so the labels are taken as they "
                f"are; to correct clicks for position, give {option('propensity')} too"
            )
        elif like is None:
            note_raw_clicks(y.name)
        return replace(rows, labels=numbers(y))
    if log.position is not None:
        rows = replace(rows, shown_at=read_positions(column(log.position, "position")))
    return weigh_clicks(rows, y, _propensity(log.propensity, rows, column))


def _propensity(given: Any, rows: Candidates, column: Column) -> Any:
    """As many values as there are rows are the rows' own, unless there are as many positions."""
    if isinstance(given, Propensities):
        return given
    if names_a_column(given):
        raise InputError(f"propensity names a column, {given!r}, so X must be a frame")
    if not isinstance(given, str) and np.shape(given)[:1] == (len(rows),):
        places = np.zeros(1) if rows.shown_at is None else rows.shown_at
        if hasattr(given, "name") or places[np.isfinite(places)].max() < len(rows):
            return column(given, "propensity")
    return as_propensity(given)
