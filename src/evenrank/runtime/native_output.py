"""Keeping what a compiled library prints out of a command's results."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDOUT = 1


@contextmanager
def native_output_dropped() -> Iterator[None]:
    """Discard standard output. HiGHS prints a debugging line there that no option turns off.

    This acts on the whole process, so it is for commands and not for the library.
    """
    sys.stdout.flush()
    original = os.dup(_STDOUT)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDOUT)
        yield
    finally:
        if os.name == "posix":
            # C would otherwise keep the line in its buffer, and write it at exit.
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, _STDOUT)
        os.close(original)
