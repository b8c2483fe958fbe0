"""Checkpoints: a folder of finished blocks, from which a killed fit resumes.

The folder has one .npz file for each block, and a manifest, checkpoint.json, that identifies the
fit by its settings and by hashes of its data.
"""

import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse

from evenrank import __version__
from evenrank.data.files import PathLike, atomic_path, check_writable
from evenrank.errors import InputError
from evenrank.kernels.slim.problem import Solved
from evenrank.models.neighbors.plan import PATHS
from evenrank.models.neighbors.prepare import Prepared

_MANIFEST = "checkpoint.json"
_FIGURES = Solved._fields[1:]


class Checkpoint:
    """An open checkpoint folder. Opening creates it, or raises InputError if it holds another fit.

    Attributes:
        path: The solver that the stored fit used ("gram", "sparse" or "nearest"), or None if
            the folder is new.
    """

    def __init__(
        self,
        folder: PathLike,
        prepared: Prepared,
        max_neighbors: int | None,
        start: sparse.csr_matrix | None,
    ) -> None:
        self._folder, self._size = Path(folder), prepared.size
        self._fit = _describe(prepared, max_neighbors, start)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {folder} as a checkpoint folder: {error}") from None
        check_writable(self._folder / _MANIFEST)
        self.path = self._read_manifest()

    def begin(self, path: str) -> None:
        """Write the manifest, with `path` as the solver that a resumed fit must use."""
        with atomic_path(self._folder / _MANIFEST) as scratch:
            scratch.write_text(json.dumps({**self._fit, "path": path}, indent=2))

    def load(self, number: int, ids: np.ndarray) -> Solved | None:
        """The result of block `number`, or None if it is missing, damaged or not for `ids`."""
        try:
            with self._block(number).open("rb") as file, np.load(file) as stored:
                if not np.array_equal(stored["ids"], ids):
                    return None
                parts = stored["weights"], stored["neighbors"], stored["starts"]
                weights = sparse.csr_matrix(parts, shape=(len(ids), self._size))
                weights.check_format()
                return Solved(weights, *(stored[name] for name in _FIGURES))
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None

    def save(self, number: int, ids: np.ndarray, solved: Solved) -> None:
        """Store the result of block `number`, for the rows `ids`, atomically."""
        weights = solved.weights
        arrays = {"weights": weights.data, "neighbors": weights.indices, "starts": weights.indptr}
        arrays.update(zip(_FIGURES, solved[1:], strict=True), ids=ids)
        with atomic_path(self._block(number)) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    def _block(self, number: int) -> Path:
        return self._folder / f"block-{number:06}.npz"

    def _read_manifest(self) -> str | None:
        """Check that the folder holds this fit. Returns its solver, or None if it is new."""
        manifest, remedy = self._folder / _MANIFEST, "Give another folder, or delete this one"
        if not manifest.exists() and not any(self._folder.glob("block-*.npz")):
            return None
        try:
            stored = json.loads(manifest.read_bytes())
        except (FileNotFoundError, ValueError):
            stored = None
        if not isinstance(stored, dict) or stored.get("path") not in PATHS:
            raise InputError(f"{manifest} is missing, damaged or not evenrank's. {remedy}")
        differences = [name for name, value in self._fit.items() if stored.get(name) != value]
        if differences:
            raise InputError(
                f"the checkpoint in {self._folder} is of another fit: it differs in "
                f"{', '.join(differences)}. {remedy}"
            )
        return str(stored["path"])


def _describe(
    prepared: Prepared, max_neighbors: int | None, start: sparse.csr_matrix | None
) -> dict[str, object]:
    """Everything that the weights depend on. The keys name any difference in an error message."""
    problem = prepared.problem
    extent = np.array([prepared.size, problem.feature_count, prepared.unit])
    return {
        "evenrank version": __version__,
        "data": _digest(extent, prepared.order, *problem.rows),
        "groups": _digest(problem.groups, prepared.balanced),
        "shares": problem.shares.tolist(),
        **{name: getattr(problem, name) for name in ("l1", "l2", "balance", "tol")},
        "max_neighbors": max_neighbors,
        "warm start": None if start is None else _digest(start.indptr, start.indices, start.data),
    }


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(len(array).to_bytes(8, "little"))
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
