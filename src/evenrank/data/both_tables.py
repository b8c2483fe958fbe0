"""An attribute that both a table and its side table have: each row gets one value from the two."""

import numpy as np
import polars as pl

from evenrank.data.categories import SEPARATOR
from evenrank.data.frames import join_lists
from evenrank.data.ids import distinct_text, stack_ids
from evenrank.data.names import name_key
from evenrank.data.unknown_values import UnknownValues
from evenrank.errors import InputError


def completed(
    cells: pl.Series, listed: pl.Series, ids: pl.Series, kind: str, unknown: UnknownValues | None
) -> pl.Series:
    """The main table's `cells`, with the side table's value wherever they state none.

    Args:
        cells: [row], the main table's column.
        listed: [row], the side table's value for the row's id, or null.
        ids: [row], that id.
        kind: Whether the ids are a "user"'s or an "item"'s.
        unknown: For a column of groups, the values that state none.

    Raises:
        InputError: If the two state different values.
    """
    both = stack_ids([_flat(cells), _flat(listed)])
    meanings = _meanings(both, unknown)
    ours, theirs = np.split(meanings, 2)
    if (differs := (ours != theirs) & (ours > 0) & (theirs > 0)).any():
        row = int(differs.argmax())
        raise InputError(
            f"the table of {kind}s contradicts column {cells.name!r} in {differs.sum():,} of its "
            f"rows: {kind} {ids[row]!r} has {both[len(cells) + row]!r} there, and not "
            f"{both[row]!r}; drop that column from the table that is out of date"
        )
    if not ((ours == 0) & (theirs > 0)).any():
        return cells
    # All take the side table's spelling, since blanks turn a column's `1` into `1.0`.
    last, stated = np.zeros(meanings.max() + 1, int), np.maximum(ours, theirs)
    np.maximum.at(last, meanings, np.arange(len(both)))
    return both.gather(np.where(stated > 0, last[stated], np.arange(len(cells))))


def _flat(column: pl.Series) -> pl.Series:
    return join_lists(column, SEPARATOR) if column.dtype == pl.List else column


def _meanings(column: pl.Series, unknown: UnknownValues | None) -> np.ndarray:
    """[row], a code that is 0 for no value, and alike for spellings of one value or set of them."""
    rows, texts = distinct_text(column)
    codes: dict[frozenset[str], int] = {frozenset(): 0}

    def code(text: str) -> int:
        if unknown is not None and text in unknown:
            return 0
        parts = (name_key(part).removesuffix(".0") for part in text.split(SEPARATOR))
        return codes.setdefault(frozenset(filter(None, parts)), len(codes))

    return np.array(list(map(code, texts)), int)[rows]
