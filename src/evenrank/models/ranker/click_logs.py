"""Gives training rows their labels: y as it is, or a click log's inverse-propensity weights."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import read_positions
from evenrank.data.candidates import Candidates
from evenrank.data.clicks import PropensitySource, note_raw_clicks, weigh_clicks
from evenrank.data.ids import encode_ids
from evenrank.data.parsing.values import numbers
from evenrank.data.propensities import Propensities
from evenrank.data.roles import as_propensity
from evenrank.errors import InputError, note, option
from evenrank.models.ranker.arguments import RowArguments, RowCount, length_of, names_a_column


def with_labels(
    rows: Candidates, y: pl.Series, arguments: RowArguments, count: RowCount, *, is_training: bool
) -> Candidates:
    """The rows with their items and labels. Under a propensity, `y` [row] holds clicks."""
    if arguments.item is not None:
        rows = replace(rows, items=encode_ids(count.column(arguments.item, "item"))[0])
    if arguments.propensity is None:
        if arguments.position is not None:
            note(
                f"{option('position')} only says where rows stood, so the labels are taken as they "
                f"are; to correct clicks for position, give {option('propensity')} too"
            )
        elif is_training:
            note_raw_clicks(y.name)
        return replace(rows, labels=numbers(y))
    if arguments.position is not None:
        rows = replace(rows, shown_at=read_positions(count.column(arguments.position, "position")))
    propensity = _read_propensity(arguments.propensity, rows, count)
    assert propensity is not None
    return weigh_clicks(rows, y, propensity)


def _read_propensity(given: object, rows: Candidates, count: RowCount) -> PropensitySource | None:
    """Tell a propensity for each row, returned as a Series, from one for each position.

    As many values as rows are by row, unless they have no name and there are as many positions.
    """
    if isinstance(given, Propensities):
        return given
    if names_a_column(given):
        raise InputError(f"propensity names a column, {given!r}, so X must be a frame")
    if length_of(given) == len(rows):
        positions = np.zeros(1) if rows.shown_at is None else rows.shown_at
        if hasattr(given, "name") or positions[np.isfinite(positions)].max() < len(rows):
            return count.column(given, "propensity")
    return as_propensity(given)
