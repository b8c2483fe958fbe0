"""Shared helpers: timing, peak memory, the machine's description and the data folder."""

import os
import platform
import resource
import sys
import time
from pathlib import Path

import psutil


def timed(function, repeat=1):
    """Call `function` `repeat` times. Returns the shortest time in seconds, and the last result."""
    best = float("inf")
    for _ in range(repeat):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def peak_memory_gb(children=False):
    """The largest resident size so far, of this process or of its finished children."""
    peak = resource.getrusage(resource.RUSAGE_CHILDREN if children else resource.RUSAGE_SELF)
    return peak.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def describe_machine():
    memory = psutil.virtual_memory().total / 1e9
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, "
        f"Python {platform.python_version()}"
    )


def data_folder():
    if "EVENRANK_DATA" not in os.environ:
        sys.exit("set EVENRANK_DATA to the folder that holds ml-1m and the other data sets")
    return Path(os.environ["EVENRANK_DATA"])
