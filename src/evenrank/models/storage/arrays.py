"""The arrays of a model file: NumPy arrays, sparse matrices and ids, all as named tensors.

Compiled kernels do not check their indices. So every array is checked here for its type, its shape
and the range of its values before a model gets it.
"""

import json
import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.ids import as_text
from evenrank.errors import InputError

# Ids of these types come back with their type. Ids of any other come back as text.
_ID_TYPES = {
    str(dtype): dtype
    for dtype in (
        *(pl.String, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    )
}
_NO_LIMIT = -1


class ArrayWriter:
    """Collects the `tensors` of a file that is being saved."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self.has_ids = False  # Users, items and providers can all be people.

    def add(self, name: str, array: np.ndarray) -> None:
        self.tensors[name] = array

    def add_csr(self, name: str, matrix: sparse.csr_matrix) -> None:
        self.add(f"{name}.data", matrix.data)
        self.add(f"{name}.indices", matrix.indices)
        self.add(f"{name}.indptr", matrix.indptr)

    def add_capacities(self, name: str, capacities: np.ndarray) -> None:
        """A stored array must be finite, so an infinite capacity is stored as -1."""
        self.add(name, np.where(np.isinf(capacities), _NO_LIMIT, capacities))

    def add_ids(self, name: str, ids: pl.Series) -> None:
        """Tensors cannot hold text, so ids are stored as the bytes of a JSON record."""
        record = {"type": str(ids.dtype), "ids": as_text(ids).to_pylist()}
        self.add(name, np.frombuffer(json.dumps(record).encode(), np.uint8))
        self.has_ids = True


class ArrayReader:
    """Gives out a file's tensors. Each method raises InputError unless the tensor is as asked."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def array(
        self,
        name: str,
        dtype: type[np.generic],
        shape: Sequence[int | None],
        low: float = -math.inf,
        high: float = math.inf,
    ) -> np.ndarray:
        """An array of finite values in [low, high). None in `shape` allows any length."""
        array = self._tensors.get(name)
        if array is None or array.dtype != dtype or array.ndim != len(shape):
            raise InputError(f"its array {name!r} is missing or of the wrong type")
        if any(want not in (None, have) for want, have in zip(shape, array.shape, strict=True)):
            raise InputError(f"its array {name!r} has the wrong shape, {array.shape}")
        if array.size and not (
            np.isfinite(array).all() and low <= array.min() <= array.max() < high
        ):
            raise InputError(f"its array {name!r} has a value out of range")
        return array

    def csr(
        self,
        name: str,
        dtype: type[np.generic],
        shape: tuple[int, int],
        low: float = -math.inf,
        high: float = math.inf,
    ) -> sparse.csr_matrix:
        """A sparse matrix with values in [low, high), whose rows list distinct columns in order."""
        is_wide = self._tensors.get(f"{name}.indptr", np.empty(0)).dtype == np.int64
        index_type = np.int64 if is_wide else np.int32
        data = self.array(f"{name}.data", dtype, [None], low, high)
        indices = self.array(f"{name}.indices", index_type, data.shape, 0, shape[1])
        starts = self.array(f"{name}.indptr", index_type, [shape[0] + 1], 0, len(data) + 1)
        if starts[0] != 0 or starts[-1] != len(data) or (np.diff(starts) < 0).any():
            raise InputError(f"the rows of its matrix {name!r} overlap")
        matrix = sparse.csr_matrix((data, indices, starts), shape=shape)
        if not matrix.has_canonical_format:
            raise InputError(f"a row of its matrix {name!r} is out of order")
        return matrix

    def capacities(self, name: str, n_items: int) -> np.ndarray:
        """[items], each item's capacity, which is infinite if it has no limit."""
        stored = self.array(name, np.float64, [n_items], _NO_LIMIT)
        return np.where(stored < 0, np.inf, stored)

    def ids(self, name: str) -> pl.Series:
        """Distinct ids with none missing, as `ArrayWriter.add_ids` stored them."""
        content = self.array(name, np.uint8, [None]).tobytes()
        try:
            record = json.loads(content)
            ids = pl.Series(name, record["ids"], pl.String)
            if ids.null_count() or len(set(record["ids"])) != len(ids):
                raise ValueError("an id is missing or repeated")
            return ids.cast(_ID_TYPES.get(record["type"], pl.String))
        except (ValueError, TypeError, KeyError, RecursionError, pl.exceptions.PolarsError):
            raise InputError(f"its ids {name!r} cannot be read") from None
