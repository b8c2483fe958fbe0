"""Reads JSON records: one object on each line, or an array of objects."""

import json
import re
from contextlib import suppress
from itertools import chain

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import series_of
from evenrank.data.frames import to_series
from evenrank.data.readers.allowance import CELL_BYTES, Allowance
from evenrank.errors import InputError, note
from evenrank.limits import MAX_COLUMNS, check_limit

# JSON has no comments, but a file that starts with one should get the JSON parser's message.
_START = re.compile(r'(?:\s|(?://|#|```)[^\n]*+)*+(\[\s*+[\[{\]]|\{\s*+["}])')
_ADVICE = 'JSON must hold records, as in [{"user": 1, "item": 2}] or with one on each line'
_TOO_MANY_KEYS = "Each key is a column for every record: leave out those that few records have."


def is_json(text: str) -> bool:
    """Whether text starts like JSON records."""
    return _START.match(text) is not None


def read_json(text: str, allowance: Allowance) -> pl.DataFrame:
    """Parse records into a table with a column for each key.

    A column that mixes numbers and text becomes text. As in delimited text, spaces around a value
    are dropped, and empty text is null.
    """
    values = _parsed(text, 0) if text.lstrip().startswith("[") else _parsed_lines(text)
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise InputError(_ADVICE)
    records: list[dict[str, object]] = values
    names = dict.fromkeys(chain.from_iterable(records))
    if len(records) == 1 and all(isinstance(value, list | dict) for value in records[0].values()):
        raise InputError(f"{_ADVICE}; pandas writes them with orient='records'")
    check_limit("columns", len(names), MAX_COLUMNS)
    allowance.spend(CELL_BYTES * len(records) * len(names), _TOO_MANY_KEYS)
    try:
        return pl.DataFrame(
            [_column([record.get(name) for record in records], name, allowance) for name in names]
        )
    except (UnicodeError, RecursionError, pl.exceptions.PolarsError) as error:
        raise InputError(f"the JSON cannot be read as a table: {error}") from None


def _parsed_lines(text: str) -> list[object]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    with suppress(ValueError, RecursionError):  # One parse is faster, but names no line.
        return json.loads(f"[{','.join(filter(str.strip, lines))}]")
    return [_parsed(line, at) for at, line in enumerate(lines) if line.strip()]


def _parsed(text: str, lines_above: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_above + error.lineno
        raise InputError(f"line {line:,} is not valid JSON ({error.msg}); {_ADVICE}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the JSON cannot be read: {error}") from None


def _column(values: list[object], name: str, allowance: Allowance) -> pl.Series:
    _count_fields(values, len(values), allowance)
    column = to_series(values, name).alias(name)
    if column.dtype != pl.String and not column.dtype.is_nested():
        return column
    return series_of(name, _bare_text(column.to_arrow(), name))


def _bare_text(cells: pa.Array, name: str) -> pa.Array:
    """Strip the text at any depth of the cells, and make empty text null."""
    if pa.types.is_struct(cells.type) and cells.type.num_fields:
        keys = [field.name for field in cells.type]
        fields = [_bare_text(cells.field(key), f"{name}.{key}") for key in keys]
        return pa.StructArray.from_arrays(fields, keys, mask=cells.is_null())
    if pa.types.is_large_list(cells.type):
        elements = _bare_text(cells.values, name)
        return pa.LargeListArray.from_arrays(cells.offsets, elements, mask=cells.is_null())
    if not pa.types.is_large_string(cells.type):
        return cells
    bare = pc.utf8_trim_whitespace(cells)
    if not bare.equals(cells):
        note(f"ignored spaces around values in column {name!r}")
    return pc.if_else(pc.equal(bare, ""), None, bare)


def _count_fields(values: list[object], rows: int, allowance: Allowance) -> None:
    """Count the cells of the records, at any depth, among the `values` of a column of `rows`."""
    first = next((value for value in values if value and value == value), None)  # not NaN
    if isinstance(first, list):
        elements = list(chain.from_iterable(each for each in values if isinstance(each, list)))
        _count_fields(elements, len(elements), allowance)
    elif isinstance(first, dict):
        records = [value for value in values if isinstance(value, dict)]
        keys = set(chain.from_iterable(records))
        check_limit("keys in one column's records", len(keys), MAX_COLUMNS, _TOO_MANY_KEYS)
        allowance.spend(CELL_BYTES * rows * len(keys), _TOO_MANY_KEYS)
        for key in keys:
            _count_fields([record.get(key) for record in records], rows, allowance)
