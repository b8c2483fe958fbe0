"""Reads sparse matrices of users by items: SciPy's `.npz` and Matrix Market."""

import io
import zipfile
import zlib
from pathlib import Path

import polars as pl
from scipy import sparse

from evenrank import limits
from evenrank.data.readers.allowance import Allowance
from evenrank.data.readers.archives import GZIP, ZIP, open_zip
from evenrank.errors import InputError

_BANNER = b"%%MatrixMarket"
_ENTRY_BYTES = 32  # its row, column and value, and their sorted copies


def is_matrix(content: bytes) -> bool:
    """Whether these decompressed bytes are a matrix in one of the two formats."""
    return content.startswith(_BANNER) or (content.startswith(ZIP) and _is_npz(io.BytesIO(content)))


def is_matrix_file(path: Path) -> bool:
    """Like `is_matrix` for a path. It reads only the file's start, and never consumes a pipe."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(2**12)
    if start.startswith(GZIP):
        try:
            start = zlib.decompressobj(wbits=31).decompress(start, len(_BANNER))
        except zlib.error:
            return False
    return start.startswith(_BANNER) or (zipfile.is_zipfile(path) and _is_npz(path))


def _is_npz(source: Path | io.BytesIO) -> bool:
    with open_zip(source) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())


def parse_matrix(content: bytes, allowance: Allowance) -> sparse.coo_matrix:
    """Parse a matrix file's unpacked bytes into a matrix of shape [users, items].

    As in SciPy, rows and columns count from 0 and repeated entries add up. Stored zeros are
    dropped.
    """
    try:
        matrix = _market(content) if content.startswith(_BANNER) else _npz(content)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise InputError("the matrix must be users by items, and hold real numbers")
        # The conversion takes memory for each row and each entry.
        side = max(matrix.shape)
        limits.check_limit("rows or columns in the matrix", side, limits.MAX_MATRIX_SIDE)
        allowance.spend(_ENTRY_BYTES * matrix.data.size, "Save it without compression.")
        matrix = sparse.coo_matrix(matrix)
    except InputError:
        raise
    except Exception as error:  # NumPy, SciPy and zipfile each have several kinds for damage.
        raise InputError(f"this is not a sparse matrix that SciPy can read: {error}") from None
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _market(content: bytes) -> sparse.coo_matrix:
    from scipy.io import mminfo, mmread

    # SciPy allocates memory for as many entries as the header states, so check that first.
    rows, columns, entries, layout, _, symmetry = mminfo(io.BytesIO(content))
    if entries > len(content) or (layout == "array" and rows * columns > len(content)):
        raise InputError(f"the header promises {entries:,} entries, and the file is too short")
    if symmetry != "general" and rows != columns:
        raise InputError(f"a matrix that is {symmetry} must be square")
    return sparse.coo_matrix(mmread(io.BytesIO(content + b"\n"), spmatrix=True))


def _npz(content: bytes) -> sparse.spmatrix:
    matrix = sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):  # Conversions trust the indices.
        matrix.check_format(full_check=True)
    return matrix


def matrix_table(matrix: sparse.coo_matrix) -> pl.DataFrame:
    """The matrix as a table of `user`, `item` and `rating`, with a row for each entry."""
    return pl.DataFrame({"user": matrix.row, "item": matrix.col, "rating": matrix.data})
