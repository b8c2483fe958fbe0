"""The `kernel` decorator, through which all of evenrank's Numba code is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

from evenrank.runtime.compile_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(**options: object) -> Callable[[Function], Function]:
    """Make a decorator that compiles a function with Numba on its first call.

    The function runs on one thread and releases the GIL, so that `run_blocks` can run many calls
    at once. Division by zero gives inf or NaN as in NumPy. The machine code is cached on disk
    where that is possible (see `compile_cache`).

    Args:
        **options: Further options of `numba.njit`, which override these defaults.
    """
    # Numba's stubs leave out the private options that the kernels use, such as `_nrt`.
    njit: Callable[..., Any] = numba.njit
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Function:
        dispatcher = njit(**options)(function)
        # Go without a cache if no folder is writable, or the sources are not files.
        with suppress(RuntimeError, OSError):
            dispatcher._cache = KernelCache(function)
        return dispatcher

    return compile_lazily
