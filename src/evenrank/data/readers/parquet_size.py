"""Works out the memory that a Parquet file's table takes, without reading the table."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenrank import limits
from evenrank.data.readers.allowance import CELL_BYTES, Allowance

_ADVICE = "Leave out the columns that repeat one value or a long text, or save it as CSV."
_MOST_ROWS_AT_ONCE = 2**16


class _Texts(NamedTuple):
    """One row group of a column that stores a text once for many cells."""

    group: int
    path: str
    cells: int
    size: int
    has_prefixes: bool  # A text may start as the one before it. Otherwise they are in a dictionary.


def check_parquet_size(content: bytes, allowance: Allowance) -> None:
    """Refuse a file whose cells, or whose repeated texts, take more than the `allowance`."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    chunks = _count_cells(metadata, allowance)
    if not chunks:
        return
    paths = {chunk.path for chunk in chunks} - {each.path for each in chunks if each.has_prefixes}
    # With no threads: one that still holds the bytes when a refusal ends Python would abort it.
    file = pq.ParquetFile(
        pa.BufferReader(content), metadata=metadata, read_dictionary=[*paths], pre_buffer=False
    )
    # An upper bound saves reading a column. As it may be far too high, all bounds together get
    # only half of this file's room, and none of that of a folder's other parts.
    share = min(allowance.left, limits.MAX_TABLE_RATIO * len(content)) // (2 * len(chunks))
    for chunk in chunks:
        if chunk.cells * chunk.size <= share:  # No text is longer than its chunk.
            allowance.spend(chunk.cells * chunk.size, _ADVICE)
        elif chunk.path in paths:
            allowance.spend(_coded_size(file, chunk, share), _ADVICE)
        else:
            rows = min(max(allowance.left // chunk.size, 1), _MOST_ROWS_AT_ONCE)
            for batch in file.iter_batches(rows, [chunk.group], [chunk.path], use_threads=False):
                allowance.spend(batch.nbytes, _ADVICE)


def _count_cells(metadata: pq.FileMetaData, allowance: Allowance) -> list[_Texts]:
    """Spend what the metadata shows, and return the chunks whose texts take more than that."""
    columns = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    texts = []
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group)
        for at, column in enumerate(columns):
            chunk = rows.column(at)
            cells, size = max(chunk.num_values, rows.num_rows), chunk.total_uncompressed_size
            allowance.spend(cells * max(CELL_BYTES, column.length) + size, _ADVICE)
            if cells and column.physical_type == "BYTE_ARRAY":
                has_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
                if has_prefixes or chunk.has_dictionary_page:
                    texts.append(_Texts(group, column.path, cells, size, has_prefixes))
    return texts


def _coded_size(file: pq.ParquetFile, chunk: _Texts, share: int) -> int:
    """The bytes of a chunk's texts, or an upper bound on them that is within the `share`."""
    groups, paths = [chunk.group], [chunk.path]
    # The first row brings the whole dictionary.
    first_row = next(file.iter_batches(1, groups, paths, use_threads=False)).column(0)
    longest = [pc.max(lengths).as_py() for lengths, _ in _coded_texts(first_row)]
    bound = chunk.cells * max(filter(None, longest), default=chunk.size)
    if bound <= share:
        return bound
    arrays = file.read_row_groups(groups, paths, use_threads=False).column(0).chunks
    texts = [found for array in arrays for found in _coded_texts(array)]
    return sum(pc.sum(lengths.take(codes)).as_py() or 0 for lengths, codes in texts)


def _coded_texts(array: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    """For each dictionary in an array, at any depth: its texts' lengths, and the cells' codes."""
    if isinstance(array, pa.DictionaryArray):
        yield pc.binary_length(array.dictionary), array.indices
    elif isinstance(array, pa.StructArray):
        for field in array.flatten():
            yield from _coded_texts(field)
    elif pa.types.is_nested(array.type):
        yield from _coded_texts(array.values)
