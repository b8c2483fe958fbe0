"""Gives training rows their labels: y as it is, or a click log's inverse-propensity weights."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenrank.data.candidate_rows import read_positions
from evenrank.data.candidates import Candidates
from evenrank.data.clicks import PropensitySource, with_clicks
from evenrank.data.feedback import is_click_name
from evenrank.data.ids import encode_ids
from evenrank.data.propensities import Propensities
from evenrank.data.roles import as_propensity
from evenrank.errors import InputError
from evenrank.models.ranker.arguments import RowArguments, RowCount, length_of, names_a_column


def with_labels(
    rows: Candidates, y: pl.Series, arguments: RowArguments, count: RowCount
) -> Candidates:
    """The rows with their items and labels. Under a propensity, `y` [row] holds clicks."""
    if arguments.item is not None:
        rows = replace(rows, items=encode_ids(count.column(arguments.item, "item"))[0])
    if arguments.position is not None:
        are_clicks = arguments.propensity is not None or is_click_name(y.name)
        positions = count.column(arguments.position, "position")
        rows = replace(rows, shown_at=read_positions(positions, y if are_clicks else None))
    propensity = _read_propensity(arguments.propensity, rows, count)
    rows = with_clicks(rows, y, propensity)
    if rows.propensities or rows.shown_at is None:
        return rows
    # A ranker has no use for positions but to correct clicks, so they give such labels away.
    if propensity is None and np.isin(np.asarray(rows.labels), (0, 1)).all():
        rows = replace(rows, raw_clicks=y.name)
    return replace(rows, shown_at=None)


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
