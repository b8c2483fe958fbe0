"""Hands Arrow columns to Polars, which lacks some of Arrow's types.

It has no 256-bit decimals, and no zone for an offset that is not whole hours, such as +05:30.
"""

import re
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.parsing.zones import Zone

_PART_HOUR = re.compile(r"[+-]\d\d:?(?!00)\d\d")
_DIGITS_IN_128_BITS = 38
# The zones that keep such an offset all year.
_ZONE_AT = {
    "-09:30": "Pacific/Marquesas",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
}
# The types in which Polars holds text.
TEXT_TYPES = pl.String, pl.Categorical, pl.Enum
Column: TypeAlias = pa.Array | pa.ChunkedArray


def series_of(name: str, column: Column) -> pl.Series:
    """An Arrow column as a Series with the same values, as text if no type of Polars holds them."""
    if pa.types.is_dictionary(column.type) and _nearest(column.type) != column.type:
        column = column.cast(column.type.value_type)
    if _is_at_part_hour(column.type):
        column = _on_same_clock(column)
    elif (nearest := _nearest(column.type)) != column.type:
        column = column.cast(nearest)
    try:
        if pa.types.is_large_list(column.type):
            return _series_of_lists(name, column)
        return pl.Series(name, column)
    except pl.exceptions.ComputeError:  # Intervals, and other rare types.
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pl.Series(name, cells, pl.String)


def _series_of_lists(name: str, lists: Column) -> pl.Series:
    """Polars 1.34 garbles the text in large lists, or crashes, unless they come inside records."""
    whole = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
    return pl.Series(pa.StructArray.from_arrays([whole], [name])).struct.unnest().to_series()


def _is_at_part_hour(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and bool(_PART_HOUR.fullmatch(kind.tz or ""))


def _nearest(kind: pa.DataType) -> pa.DataType:
    """The type itself, or one that Polars has. Times within lists and records go to UTC."""
    if pa.types.is_decimal256(kind):
        fits = kind.precision <= _DIGITS_IN_128_BITS
        return pa.decimal128(kind.precision, kind.scale) if fits else pa.large_string()
    if _is_at_part_hour(kind):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _nearest(kind.value_type), kind.ordered)
    fields = [kind.field(at) for at in range(kind.num_fields)]
    nearest = [field.with_type(_nearest(field.type)) for field in fields]
    if nearest == fields:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(_nearest(kind.key_type), _nearest(kind.item_type))
    return pa.struct(nearest) if pa.types.is_struct(kind) else pa.large_list(nearest[0])


def _on_same_clock(column: Column) -> Column:
    """Times at a fixed offset in a named zone that shows them alike, or else as ISO 8601 text."""
    unit, offset = column.type.unit, column.type.tz
    in_utc, fixed = column.cast(pa.timestamp(unit)), Zone.named(offset)
    if name := _ZONE_AT.get(offset):
        times = np.asarray(in_utc.drop_null()).astype("datetime64[s]").astype(np.int64)
        if (Zone.named(name).offsets(times) == fixed.offsets(times)).all():
            return column.cast(pa.timestamp(unit, name))
    ahead = pa.scalar(int(fixed.offsets(np.zeros(1))[0]), pa.duration("s"))
    return pc.binary_join_element_wise(pc.add(in_utc, ahead).cast(pa.string()), offset, "")
