"""Converting users' frames and columns to Polars, and results back to their kind of frame.

Conversions go through Arrow, column by column. Polars' own conversions use its thread pool, which
hangs in a process that was forked after the pool had started.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeGuard, Union

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dependencies import is_pandas_dataframe

from evenrank.data.arrow_types import series_of
from evenrank.data.names import one_as_text
from evenrank.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

# pandas is optional, so it is named as text, which only `Union` accepts.
Frame: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]
# What a user may pass as a table: a frame, or the path of a file or folder.
TableLike: TypeAlias = Frame | pl.LazyFrame | str | os.PathLike[str]
FrameKind = Literal["pandas", "polars"]


def is_frame(source: object) -> TypeGuard[Frame]:
    """Whether this is a pandas or Polars DataFrame. Does not import pandas."""
    return isinstance(source, pl.DataFrame) or is_pandas_dataframe(source)


def frame_kind(source: object) -> FrameKind:
    """The kind of frame to give back for this input."""
    return "pandas" if is_pandas_dataframe(source) else "polars"


def to_kind(frame: pl.DataFrame, kind: str) -> Frame:
    """The frame as a "polars" or a "pandas" frame."""
    if kind == "polars":
        return frame
    return pa.table({column.name: column.to_arrow() for column in frame}).to_pandas()


def to_polars(source: Frame) -> pl.DataFrame:
    """A pandas or Polars frame as a Polars frame. A pandas index is left behind."""
    if isinstance(source, pl.DataFrame):
        return source
    names = [str(name) for name in source.columns]
    check_distinct_names(names)
    return pl.DataFrame([to_series(source.iloc[:, at], name) for at, name in enumerate(names)])


def check_distinct_names(names: Sequence[str]) -> None:
    """Refuse column names that repeat."""
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"more than one column is named {listing(repeated)}")


def to_series(values: object, name: str = "") -> pl.Series:
    """A one-dimensional container as a Series. Values of mixed types become text.

    A Polars Series keeps its name if it has one. Anything else is called `name`, if that is given.
    """
    if isinstance(values, pl.Series):
        return values.alias(values.name or name)
    if isinstance(values, str | bytes) or not _has_length(values):
        raise InputError(f"{name or 'a column'} must be a list, array or Series, not {values!r}")
    if isinstance(values, Mapping):
        raise InputError(f"{name or 'a column'} must be a list, array or Series, not a dict")
    if (ndim := getattr(values, "ndim", 1)) != 1:
        raise InputError(f"{name or 'a column'} must have one dimension, not {ndim}")
    name = name or str(getattr(values, "name", None) or "")
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        array = _from_mixed(list(values))
    is_coded = pa.types.is_dictionary(array.type)
    kind = array.type.value_type if is_coded else array.type
    if isinstance(kind, pa.BaseExtensionType):  # Intervals from pandas.cut, UUIDs.
        array = pa.array([_cell_text(value) for value in values], pa.string())
    elif is_coded:
        array = array.cast(kind)
    return series_of(name, array)


def _from_mixed(values: list[object]) -> pa.Array:
    """Values of no one type as text. Records keep their shape, and only mixed fields are text."""
    stated = [value for value in values if isinstance(value, dict | list) or _cell_text(value)]
    is_missing = pa.array([not isinstance(value, dict | list) for value in values])
    if stated and all(isinstance(value, dict) for value in stated):
        records = [value if isinstance(value, dict) else {} for value in values]
        keys = list(dict.fromkeys(chain.from_iterable(records)))
        fields = [to_series([record.get(key) for record in records]).to_arrow() for key in keys]
        return pa.StructArray.from_arrays(fields, list(map(str, keys)), mask=is_missing)
    if stated and all(isinstance(value, list) for value in stated):
        lists = [value if isinstance(value, list) else [] for value in values]
        elements = to_series(list(chain.from_iterable(lists))).to_arrow()
        offsets = np.cumsum([0, *map(len, lists)])
        return pa.LargeListArray.from_arrays(offsets, elements, mask=is_missing)
    return pa.array([_cell_text(value) for value in values], pa.string())


def _has_length(values: object) -> TypeGuard[Collection[object]]:
    return hasattr(values, "__len__")


def is_column(values: object) -> TypeGuard[Collection[object]]:
    """Whether this is a list, array or the like, and not one value."""
    is_single = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", 1) == 0
    return _has_length(values) and not is_single


def categorical_columns(source: object) -> set[str]:
    """The names of a frame's categorical columns, which `to_polars` gives their values' type."""
    if not is_frame(source):
        return set()
    return {
        str(name)
        for name, kind in zip(source.columns, source.dtypes, strict=True)
        if str(kind).lower().startswith(("categor", "enum", "dictionary"))
    }


def _cell_text(value: object) -> str | None:
    is_missing = value is None or (not isinstance(value, str) and str(value) in {"nan", "<NA>"})
    if isinstance(value, float) and abs(value) < 2**53:  # As in a column of floats, 7.0 is `7`.
        return one_as_text(value)
    return None if is_missing else str(value)


def join_lists(column: pl.Series, separator: str) -> pl.Series:
    """Join each cell's list into one text, leaving out missing values."""
    lists = column.cast(pl.List(pl.String)).to_arrow().cast(pa.large_list(pa.large_string()))
    stated_before = np.append(0, np.cumsum(np.asarray(lists.values.is_valid())))
    stated = pa.LargeListArray.from_arrays(
        stated_before[lists.offsets], lists.values.drop_null(), mask=lists.is_null()
    )
    return pl.Series(column.name, pc.binary_join(stated, pa.scalar(separator, pa.large_string())))


def take_rows(frame: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """The rows with these numbers. Unlike Polars' row selection, it works in a forked process."""
    places = pl.Series(rows.astype(np.uint32))  # Indexing by these is far quicker than `gather`.
    return pl.DataFrame([column[places] for column in frame.get_columns()])


def take_or_null(values: pl.Series, rows: np.ndarray) -> pl.Series:
    """The values at these rows, with null for row -1."""
    return values.gather(pl.Series(pa.array(rows, mask=rows < 0)))
