"""Raising a clear error where Polars would hang: in a process forked after its threads started.

A fork copies no threads, so work sent to the parent's thread pool never finishes.
"""

import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from evenrank.errors import InputError

_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_PATIENCE = 2.0  # seconds for Polars to start its threads


def check_polars_runs() -> None:
    """Call before work that needs Polars' thread pool. Only on Linux can it tell."""
    if _pool_is_dead(os.getpid()):
        raise InputError(
            "this cannot be read in a process that was forked after Polars had "
            "run; pass a frame, or start workers with multiprocessing.get_context('spawn')"
        )


@cache
def _pool_is_dead(pid: int) -> bool:
    """Probe the pool with a small job. `pid` only keys the cache, so each process probes once.

    A pool that the parent never started starts here, perhaps slowly. One that it did start has no
    threads.
    """
    if not _is_forked():
        return False
    probe = threading.Thread(target=pl.Series(["a"]).str.strip_chars, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return probe.is_alive() and not _has_pool_threads()


def _is_forked() -> bool:
    with suppress(OSError):
        flags = (_PROCESS / "stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


def _has_pool_threads() -> bool:
    for name in _PROCESS.glob("task/*/comm"):
        with suppress(OSError):  # The thread has ended.
            if re.match(rb"polars-\d", name.read_bytes()):
                return True
    return False
