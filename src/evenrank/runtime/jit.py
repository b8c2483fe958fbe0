"""The one way to compile a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

from evenrank.runtime.compile_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a serial function that releases the GIL, cached on disk where that is possible."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        # No folder may be writable, or the sources may not be files.
        with suppress(RuntimeError, OSError):
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return compile_lazily
