"""Coding users' ids as dense integers, and looking ids up. Ids keep their type and spelling.

Ids are compared as text, so the number 7 is the id `7`, but `007` is another. This module uses
Arrow's single-threaded functions, which keep working in a forked process.
"""

import unicodedata
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.fields import refuse_records
from evenrank.data.names import one_as_text
from evenrank.errors import InputError, note, public_error
from evenrank.kernels.sorting import dense_ranks

_SAMPLE = 100_000
NO_BREAK_SPACES = "\u00a0\u2007\u202f"


def as_text(values: pl.Series) -> pa.Array:
    """Values as Arrow text, as they would be typed: the float 7.0 is `7`, and NaN is missing."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        refuse_records(values)
        raise InputError(f"column {values.name!r} holds {values.dtype} values, not text or numbers")
    if values.dtype.is_float():
        array = values.to_numpy()
        whole = (array == np.floor(array)) & (np.abs(array) < 2**63)
        integers = pa.array(np.where(whole, array, 0).astype(np.int64)).cast(pa.large_string())
        others = pa.array(array, from_pandas=True).cast(pa.large_string())
        return pc.if_else(whole, integers, others)
    try:
        return values.cast(pl.String).to_arrow().cast(pa.large_string())
    except pl.exceptions.PolarsError:
        raise InputError(
            f"column {values.name!r} holds {values.dtype} values that are not text or numbers"
        ) from None


def as_list_of_text(values: pl.Series) -> list[str]:
    """`as_text` as a list, in which a missing value is the empty text."""
    return pl.Series(as_text(values).fill_null("")).to_list()  # Arrow takes four times as long.


def distinct_text(values: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the distinct values, and those values as text.

    They are in order of first appearance. A missing value is the empty text.
    """
    if values.dtype.is_integer() and len(values) and not values.null_count():
        encoded = pc.dictionary_encode(_keys(values))  # Only the distinct ones need spelling.
        return encoded.indices.to_numpy(), encoded.dictionary.cast(pa.string()).to_pylist()
    encoded = pc.dictionary_encode(as_text(values).fill_null(""))
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def distinct_values(column: pl.Series) -> tuple[np.ndarray, list[str]]:
    """As `distinct_text`, for a column that has no role, and so is not refused for its type.

    Lists and objects tell no rows apart, and count as missing.
    """
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return np.zeros(len(column), np.int32), [""]
    if column.dtype in (pl.Binary, pl.Duration):
        encoded = pc.dictionary_encode(column.to_arrow(), null_encoding="encode")
        values = encoded.dictionary.to_pylist()
        return encoded.indices.to_numpy(), ["" if each is None else str(each) for each in values]
    return distinct_text(column)


def are_distinct_integers(column: pl.Series) -> bool:
    """Whether each row has an integer of its own. It is quick, as it spells no id."""
    return (
        column.dtype.is_integer() and not column.null_count() and column.n_unique() == len(column)
    )


def encode_ids(ids: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each row's int32 code, and the distinct ids, sorted. A missing id is refused.

    Text made of digits sorts as numbers do, so a CSV file and its typed frame give the same codes.
    Counting, sorting and hashing all give those codes, and the fastest for the data is used.
    """
    keys = _keys(ids)
    if keys.null_count:
        row = pc.index(keys.is_null(), True).as_py()
        raise public_error(f"column {ids.name!r} has no id in row {row + 1:,}")
    if (codes := _codes_by_counting(keys)) is None:
        codes = _codes_by_sorting(keys) if _is_mostly_distinct(keys) else _codes_by_hashing(keys)
    row_of_code = np.empty(codes.max(initial=-1) + 1, np.int64)
    row_of_code[codes] = np.arange(len(codes))
    return _lookalikes_merged(codes, ids.gather(row_of_code))


def as_seen(text: pa.Array) -> pa.Array:
    """Normalise accents and no-break spaces, whose forms look alike. ASCII text is not copied."""
    is_beyond_ascii = pc.invert(pc.string_is_ascii(text)).fill_null(False)
    if not pc.any(is_beyond_ascii).as_py():
        return text
    # Not Arrow's `utf8_normalize`, which in older releases leaves accents decomposed.
    spellings = text.filter(is_beyond_ascii).dictionary_encode()
    composed = [unicodedata.normalize("NFC", each) for each in spellings.dictionary.to_pylist()]
    seen = pc.replace_substring_regex(pa.array(composed, text.type), f"[{NO_BREAK_SPACES}]", " ")
    return pc.replace_with_mask(text, is_beyond_ascii, seen.take(spellings.indices))


def _lookalikes_merged(codes: np.ndarray, ids: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Merge ids that are equal under `as_seen`, under that spelling. The others keep theirs."""
    if ids.dtype not in TEXT_TYPES:
        return codes, ids
    written = as_text(ids)
    if (seen := as_seen(written)) is written:
        return codes, ids
    kinds = _codes_by_hashing(seen)
    has_twin = np.bincount(kinds)[kinds] > 1
    if not has_twin.any():
        return codes, ids
    note(
        f"in column {ids.name!r}, ids that differ only in a no-break space or in how an accent is "
        f"stored count as one, such as {seen[int(has_twin.argmax())].as_py()!r}"
    )
    merged, ids = encode_ids(pl.Series(ids.name, pc.if_else(has_twin, seen, written)))
    return merged[codes], ids


def _is_mostly_distinct(keys: pa.Array) -> bool:
    """Whether sorting will beat hashing: the ids are short, and too many to hash in the cache."""
    if len(keys) < _SAMPLE or len(pc.unique(keys[:: len(keys) // _SAMPLE])) < 0.97 * _SAMPLE:
        return False
    return keys.type != pa.large_string() or pc.max(pc.binary_length(keys)).as_py() <= 64


def _codes_by_counting(keys: pa.Array) -> np.ndarray | None:
    """Codes for integers whose range is no wider than their number, or else None."""
    if not (pa.types.is_signed_integer(keys.type) and len(keys)):
        return None
    values = keys.to_numpy().astype(np.int64, copy=False)
    if (width := int(values.max()) - (lowest := int(values.min())) + 1) > len(values):
        return None
    is_used, places = np.zeros(width, bool), values - lowest
    is_used[places] = True
    return (np.cumsum(is_used, dtype=np.int32) - np.int32(1)).take(places)


def _codes_by_hashing(keys: pa.Array) -> np.ndarray:
    """Find the distinct ids with a hash table, and sort only those."""
    encoded = pc.dictionary_encode(keys)
    distinct = encoded.dictionary
    sort_keys = {"id": distinct}
    if _is_digits(distinct):
        sort_keys = {"digits": pc.binary_length(distinct), **sort_keys}
    order = pc.sort_indices(pa.table(sort_keys), [(key, "ascending") for key in sort_keys])
    places = np.empty(len(distinct), np.int32)
    places[order.to_numpy()] = np.arange(len(distinct))
    return places[encoded.indices.to_numpy()]


def _codes_by_sorting(keys: pa.Array) -> np.ndarray:
    """Rank all the rows by integer sort keys."""
    is_text = keys.type == pa.large_string()
    return dense_ranks(_text_as_numbers(keys) if is_text else [keys.to_numpy()]).astype(np.int32)


def _text_as_numbers(text: pa.Array) -> Iterator[np.ndarray]:
    """Integer sort keys, most significant first, that order text by its bytes: eight to a key."""
    _, offsets, content = text.buffers()
    edges = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    padded = np.append(np.frombuffer(content, np.uint8), np.zeros(8, np.uint8))
    word_at, lengths = np.ndarray(len(padded) - 7, ">u8", padded, strides=1), np.diff(edges)
    if _is_digits(text):
        yield lengths
    for done in range(0, lengths.max(), 8):
        spare_bits = 8 * (8 - np.clip(lengths - done, 0, 8)).astype(np.uint64)
        yield word_at[np.minimum(edges[:-1] + done, len(word_at) - 1)] >> spare_bits << spare_bits
    yield lengths


def _is_digits(keys: pa.Array) -> bool:
    return keys.type == pa.large_string() and bool(pc.all(pc.ascii_is_decimal(keys)).as_py())


def lookup_ids(known: pl.Series, wanted: pl.Series) -> np.ndarray:
    """The int32 position of each wanted id in `known`, or -1. The number 7 matches the text `7`."""
    if isinstance(known.dtype, pl.Datetime) and isinstance(wanted.dtype, pl.Datetime):
        # The unit sets the number of decimals in a time's text.
        finer = max(known.dtype.time_unit, wanted.dtype.time_unit, key=["ms", "us", "ns"].index)
        known, wanted = known.dt.cast_time_unit(finer), wanted.dt.cast_time_unit(finer)
    both_integers = known.dtype == wanted.dtype and known.dtype.is_integer()
    convert = _keys if both_integers else as_text
    keys, known_keys = convert(wanted), convert(known)
    found = pc.index_in(keys, known_keys, skip_nulls=True)
    if found.null_count and not both_integers:
        seen_keys, seen_known = as_seen(keys), as_seen(known_keys)
        if seen_keys is not keys or seen_known is not known_keys:
            found = pc.coalesce(found, pc.index_in(seen_keys, seen_known, skip_nulls=True))
    return np.array(found.fill_null(-1), dtype=np.int32)


def _keys(ids: pl.Series) -> pa.Array:
    """The ids as Arrow integers if they are integers that Arrow can hold, and else as text."""
    fits_arrow = ids.dtype.is_integer() and ids.dtype not in (pl.Int128, pl.UInt128)
    return ids.to_arrow() if fits_arrow else as_text(ids)


def stack_ids(parts: list[pl.Series]) -> pl.Series:
    """Concatenate ids, as text unless their types agree, so that the number 7 matches `7`."""
    name = parts[0].name
    if len({part.dtype for part in parts}) > 1 or parts[0].dtype in (pl.Categorical, pl.Enum):
        parts = [pl.Series(name, as_text(part)) for part in parts]
    # Arrow joins them, because Polars' own concat hangs in a forked process.
    return pl.Series(name, pa.concat_arrays([part.to_arrow() for part in parts]))


def extend_ids(known: pl.Series, listed: pl.Series) -> pl.Series:
    """`known`, followed by the distinct ids of `listed` that it lacks.

    Numeric ids keep their type if it can spell the new ones, and otherwise all become text.
    """
    distinct = encode_ids(listed)[1]
    new = distinct.gather(np.flatnonzero(lookup_ids(known, distinct) < 0))
    if not len(new):
        return known
    if known.dtype.is_numeric():
        as_numbers = pl.Series(as_text(new)).cast(known.dtype, strict=False)
        if as_text(as_numbers).equals(as_text(new)):
            new = as_numbers
    return stack_ids([known, new])


def id_text(ids: pl.Series, code: int) -> str:
    """The id with this code, as it would be typed."""
    return one_as_text(ids[int(code)])
