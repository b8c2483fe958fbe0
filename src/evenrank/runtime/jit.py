"""The one way to compile a kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a serial function that releases the GIL, cached on disk where that is possible.

    Numba's cache notices a change only in the function's own file. After editing a kernel that
    another file's kernel calls, delete `__pycache__`.
    """
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the home folder is writable.
            return numba.njit(**options)(function)

    return compile_lazily
