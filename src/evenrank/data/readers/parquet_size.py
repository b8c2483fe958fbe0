"""Works out the memory that a Parquet file's table takes, without reading the table."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenrank.data.readers.allowance import CELL_BYTES, Allowance

_ADVICE = "Leave out the columns that repeat one value or a long text, or save it as CSV."


def check_parquet_size(content: bytes, allowance: Allowance) -> None:
    """Refuse a file whose cells, or whose repeated texts, take more than the `allowance`."""
    metadata = pq.read_metadata(pa.BufferReader(content))
    columns = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    coded = []  # the row group, column and number of cells of each chunk with a dictionary of texts
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group)
        for at, column in enumerate(columns):
            chunk = rows.column(at)
            cells = max(chunk.num_values, rows.num_rows)
            size = cells * max(CELL_BYTES, column.length) + chunk.total_uncompressed_size
            allowance.spend(size, _ADVICE)
            if cells and column.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                coded.append((group, column.path, cells, chunk.total_uncompressed_size))
    paths = list({path for _, path, _, _ in coded})
    # With no threads: one that still holds the bytes when a refusal ends Python would abort it.
    file = pq.ParquetFile(
        pa.BufferReader(content), metadata=metadata, read_dictionary=paths, pre_buffer=False
    )
    for group, path, cells, chunk_size in coded:
        # No text is longer than its chunk, and the first row brings the whole dictionary. Either
        # bound usually saves reading the column.
        size = cells * chunk_size
        if not allowance.covers(size * len(coded)):
            first_row = next(file.iter_batches(1, [group], [path], use_threads=False)).column(0)
            longest = [pc.max(lengths).as_py() for lengths, _ in _coded_texts(first_row)]
            size = cells * (max(filter(None, longest), default=chunk_size))
        if not allowance.covers(size * len(coded)):
            chunks = file.read_row_group(group, [path], use_threads=False).column(0).chunks
            texts = [found for chunk in chunks for found in _coded_texts(chunk)]
            size = sum(pc.sum(lengths.take(codes)).as_py() or 0 for lengths, codes in texts)
        allowance.spend(size, _ADVICE)


def _coded_texts(array: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    """For each dictionary in an array, at any depth: its texts' lengths, and the cells' codes."""
    if isinstance(array, pa.DictionaryArray):
        yield pc.binary_length(array.dictionary), array.indices
    elif isinstance(array, pa.StructArray):
        for field in array.flatten():
            yield from _coded_texts(field)
    elif pa.types.is_nested(array.type):
        yield from _coded_texts(array.values)
