"""Compiled kernels on disk, used only if they are whole and were built from the present sources.

Numba's own cache stamps only a function's own file, though its machine code holds every kernel
that it calls, and loads whatever bytes it finds. This one keeps Numba's choice of folder and its
serialisation. It builds on Numba's internals, hence the upper bound on Numba's version.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from evenrank.runtime.interrupt import scratch_file

_PACKAGE = Path(__file__).parents[1]
_SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """A kernel's cache. Whatever goes wrong with it, the kernel is compiled and runs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = repr((_build_stamp(), self._impl.locator.get_source_stamp()))
        self._cache_file: Any = _SealedFiles(Path(self.cache_path), self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling can raise anything.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _SealedFiles:
    """One file for each signature and processor, headed by a hash of its stamp, key and content.

    There is no index: Numba writes its own before the code that it points to, so a process killed
    between the two leaves old code under a new stamp.
    """

    def __init__(self, folder: Path, name: str, stamp: str) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def load(self, key: Any) -> Any:
        stored = self._path(key).read_bytes()
        seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        return pickle.loads(content) if seal == self._seal(key, content) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, content = self._path(key), dumps(compiled)
        with scratch_file(path.with_suffix(f".{os.urandom(4).hex()}.part")) as scratch:
            scratch.write_bytes(self._seal(key, content) + content)
            scratch.replace(path)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        # The stamp is not in the name, so that new code replaces the old.
        digest = hashlib.sha256(_spelled_out(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"

    def _seal(self, key: Any, content: bytes) -> bytes:
        return hashlib.sha256((self._stamp + _spelled_out(key)).encode() + content).digest()


def _spelled_out(key: Any) -> str:
    """Numba's name for a named tuple omits its fields, whose order the machine code relies on."""
    if isinstance(key, types.NamedTuple | types.NamedUniTuple):
        return f"{key.instance_class}{key.fields}{_spelled_out(key.types)}"
    if isinstance(key, types.Tuple | types.UniTuple):
        return _spelled_out(key.types)
    if isinstance(key, tuple):
        return f"({', '.join(map(_spelled_out, key))})"
    return str(key)


@cache
def _build_stamp() -> str:
    """A hash of all that can end up in a kernel: the sources, their options and the compiler.

    It is taken on import, since a process may outlive an upgrade of the files that it loaded.
    """
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for source in [_PACKAGE / "runtime/jit.py", *sorted(_PACKAGE.glob("kernels/**/[!.]*.py"))]:
        digest.update(source.relative_to(_PACKAGE).as_posix().encode())
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    return digest.hexdigest()
