"""Outside ids to dense codes and back. Ids keep their type and spelling.

Written on Arrow's serial functions, which keep working in a forked process.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.errors import InputError


def as_text(values: pl.Series) -> pa.Array:
    """Values as they would be typed: the float 7.0 is `7`, and NaN is missing."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise InputError(f"column {values.name!r} holds {values.dtype} values, not text or numbers")
    if values.dtype.is_float():
        array = values.to_numpy()
        whole = (array == np.floor(array)) & (np.abs(array) < 2**63)
        integers = pa.array(np.where(whole, array, 0).astype(np.int64)).cast(pa.large_string())
        others = pa.array(array, from_pandas=True).cast(pa.large_string())
        return pc.if_else(whole, integers, others)
    return values.cast(pl.String).to_arrow().cast(pa.large_string())


def distinct_text(values: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the distinct values as text; a missing value is the empty text."""
    encoded = pc.dictionary_encode(as_text(values).fill_null(""))
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def encode_ids(ids: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each row's int32 code, and the distinct ids in an order that ignores the rows' order.

    Text made of digits sorts as numbers do, so a CSV file and its typed frame give one order.
    """
    keys = _keys(ids)
    if keys.null_count:
        row = pc.index(keys.is_null(), True).as_py()
        raise InputError(f"column {ids.name!r} has no id in row {row + 1:,}")
    encoded = pc.dictionary_encode(keys)
    distinct, codes = encoded.dictionary, encoded.indices.to_numpy()
    sort_keys = {"id": distinct}
    if distinct.type == pa.large_string() and pc.all(pc.ascii_is_decimal(distinct)).as_py():
        sort_keys = {"digits": pc.binary_length(distinct), **sort_keys}
    order = pc.sort_indices(pa.table(sort_keys), [(key, "ascending") for key in sort_keys])
    places = np.empty(len(distinct), np.int32)
    places[order.to_numpy()] = np.arange(len(distinct))
    codes = places[codes]
    row_of_code = np.empty(len(distinct), np.int64)
    row_of_code[codes] = np.arange(len(codes))
    return codes, ids.gather(row_of_code)


def lookup_ids(known: pl.Series, wanted: pl.Series) -> np.ndarray:
    """The int32 position of each wanted id in `known`, or -1. The number 7 matches the text `7`."""
    both_integers = known.dtype == wanted.dtype and known.dtype.is_integer()
    convert = _keys if both_integers else as_text
    found = pc.index_in(convert(wanted), value_set=convert(known), skip_nulls=True)
    return np.array(found.fill_null(-1), dtype=np.int32)


def _keys(ids: pl.Series) -> pa.Array:
    fits_arrow = ids.dtype.is_integer() and ids.dtype not in (pl.Int128, pl.UInt128)
    return ids.to_arrow() if fits_arrow else as_text(ids)
