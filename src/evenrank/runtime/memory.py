"""How much memory this process may use."""

from contextlib import suppress
from pathlib import Path

import psutil

GB = 1e9
# Where each version of Linux's control groups keeps a memory limit, by controller name.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def allowed_bytes(root: Path = Path("/")) -> int:
    """The least of the machine's memory, any cgroup limit, and what is left of `ulimit -v`.

    Containers and batch jobs set cgroup limits. `root` is where /proc and /sys are looked for.
    """
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(file.read_text()))
    if psutil.LINUX:
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    """The files that may hold a memory limit: this process's cgroup's, and its ancestors'."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for _, controller, place in (line.split(":", 2) for line in lines):
        if controller in _LIMIT_FILES:
            mount, name = _LIMIT_FILES[controller]
            cgroup = Path(place.lstrip("/"))
            for folder in (cgroup, *cgroup.parents):
                files.append(root / "sys/fs/cgroup" / mount / folder / name)
    return files
