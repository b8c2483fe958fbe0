"""The fields of records in a column, such as JSON's objects or Parquet's structs, by dotted name.

A field is no column until the user names it, so nothing is guessed from fields. `with_fields` in
`columns.py` then adds it to the frame, and `without_fields` takes it out of what is written.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import series_of
from evenrank.errors import InputError, listing

_MOST_LISTED = 30


class FieldPath(NamedTuple):
    """A field's way down from its column, and whether it holds records in its turn."""

    path: tuple[str, ...]
    has_fields: bool


def record_type(dtype: object) -> pl.Struct | None:
    """The type of the records in a column of records, or of lists of records. Else None."""
    cell = dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype
    return cell if isinstance(cell, pl.Struct) else None


def fields_of(frame: pl.DataFrame) -> dict[str, FieldPath]:
    """All fields at any depth, by dotted name."""
    dtypes = dict(zip(frame.columns, frame.dtypes, strict=True))
    return {".".join(field.path): field for field in _fields_below((), dtypes) if field.path[1:]}


def _fields_below(above: tuple[str, ...], dtypes: Mapping[str, object]) -> Iterator[FieldPath]:
    for name, dtype in dtypes.items():
        records = record_type(dtype)
        yield FieldPath((*above, name), records is not None)
        if records is not None:
            yield from _fields_below((*above, name), records.to_schema())


def field_column(frame: pl.DataFrame, field: FieldPath) -> pl.Series:
    """A field's value in each row, under its dotted name. Lists of records give lists of values."""
    column = frame[field.path[0]]
    for name in field.path[1:]:
        column = _field(column, name)
    return column.alias(".".join(field.path))


def _field(column: pl.Series, name: str) -> pl.Series:
    # Polars' own `struct.field` uses its thread pool, which hangs in a forked process.
    if column.dtype == pl.Struct:
        return column.struct.unnest()[name]
    lists = column.to_arrow()
    offsets = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0)))
    values = _field(series_of(name, lists.flatten()), name).to_arrow()
    return series_of(name, pa.LargeListArray.from_arrays(offsets, values, mask=lists.is_null()))


def unnamed_fields(frame: pl.DataFrame, wanted: Callable[[str], bool]) -> list[pl.Series]:
    """The fields of single values that are no columns yet, and whose names are `wanted`.

    A field is asked about under its dotted name, and under its own.
    """
    columns = [
        field_column(frame, field)
        for name, field in fields_of(frame).items()
        if name not in frame.columns and (wanted(name) or wanted(field.path[-1]))
    ]
    return [column for column in columns if not column.dtype.is_nested()]


def without_fields(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without those columns that only repeat a field of the same name."""
    if not any("." in name for name in frame.columns):
        return frame
    fields = fields_of(frame)
    copies = {
        name
        for name in frame.columns
        if name in fields and frame[name].equals(field_column(frame, fields[name]))
    }
    return pl.DataFrame([each for each in frame if each.name not in copies]) if copies else frame


def column_listing(*frames: pl.DataFrame) -> str:
    """The names that a user can give, for a message: columns, then the fields that hold values."""
    columns = [
        column.name for frame in frames for column in frame if record_type(column.dtype) is None
    ]
    fields = [
        name for frame in frames for name, field in fields_of(frame).items() if not field.has_fields
    ]
    named = listing(dict.fromkeys(columns), _MOST_LISTED) if columns else ""
    # In full, unlike other names, since those of one record differ only at their ends.
    unlisted = [name for name in dict.fromkeys(fields) if name not in columns]
    dotted = listing(unlisted, _MOST_LISTED, longest=200)
    return ", ".join(filter(None, [named, dotted]))


def refuse_records(column: pl.Series) -> None:
    """Refuse a column of records where single values are needed, and offer its fields."""
    if record_type(column.dtype) is not None:
        raise InputError(
            f"column {column.name!r} holds records; name one of their fields in its place: "
            f"{column_listing(column.to_frame())}"
        )
