"""The disk cache of compiled kernels. It loads a file only if that is intact and up to date.

Numba's cache is not safe enough. It checks only the source file of the function itself, though the
machine code includes every kernel that the function calls, and it loads whatever bytes it finds.
This cache keeps Numba's choice of folder and its serialisation, and adds a checksum that covers all
kernel sources. It builds on Numba's internals, hence the upper bound on Numba's version.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core import types
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from evenrank.runtime.interrupt import scratch_file

_PACKAGE = Path(__file__).parents[1]
_SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """One kernel's cache. If a file cannot be read or written, the kernel is compiled as usual."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stamp = repr((_build_stamp(), self._impl.locator.get_source_stamp()))
        self._cache_file: object = _SealedFiles(
            Path(self.cache_path), self._impl.filename_base, stamp
        )

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling can raise anything.
            return None

    def save_overload(self, sig: object, data: CompileResult) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _SealedFiles:
    """Stands in for Numba's index and data files, with one file for each signature and processor.

    A file begins with a *seal*: the SHA-256 of the sources' stamp, Numba's key and the content.
    There is no index, because Numba writes its index before the code that it points to, so a
    process killed between the two leaves old code under a new stamp.
    """

    def __init__(self, folder: Path, name: str, stamp: str) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def load(self, key: object) -> object:
        """The stored code for `key`, or None if the file is stale or damaged."""
        stored = self._path(key).read_bytes()
        seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        return pickle.loads(content) if seal == self._seal(key, content) else None

    def save(self, key: object, compiled: object) -> None:
        """Store the code for `key` atomically."""
        path, content = self._path(key), dumps(compiled)
        with scratch_file(path.with_suffix(f".{os.urandom(4).hex()}.part")) as scratch:
            scratch.write_bytes(self._seal(key, content) + content)
            scratch.replace(path)

    def flush(self) -> None:
        """Delete all of this kernel's files."""
        for path in self._folder.glob(f"{self._name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        # The stamp is not in the name, so that new code replaces the old.
        digest = hashlib.sha256(_spelled_out(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"

    def _seal(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256((self._stamp + _spelled_out(key)).encode() + content).digest()


def _spelled_out(key: object) -> str:
    """Numba's cache key as text, with the field names of any named tuple.

    Numba's name for a named tuple omits its fields, though the machine code relies on their order.
    """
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
