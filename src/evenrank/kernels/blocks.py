"""The one way to run independent blocks of work in parallel."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from evenrank.errors import check_count

Result = TypeVar("Result")
_POOL_NAME = "evenrank-block"


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None or -1 is every core that this process may use."""
    if n_jobs is not None and n_jobs != -1:
        return check_count("n_jobs (--jobs)", n_jobs, 1, 1024)
    # A caller's own pool already fills the cores.
    if threading.current_thread() is not threading.main_thread():
        return 1
    from joblib import cpu_count

    return int(cpu_count())


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut range(total) into (start, stop) blocks that do not depend on the thread count."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]


def run_blocks(
    function: Callable[[Any, Any], Result],
    shared: Any,
    blocks: Sequence[Any],
    *,
    n_jobs: int | None = None,
    client: Any = None,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield `function(shared, block)` for each block, in order.

    Only a few blocks run ahead of the consumer, so results can be streamed and Ctrl-C is prompt.
    `progress` labels a bar, which is drawn only when standard error is a terminal.
    """
    results = _on_threads(function, shared, blocks, min(thread_count(n_jobs), len(blocks)))
    if progress is None or not sys.stderr.isatty():
        return results
    from rich.console import Console
    from rich.progress import track

    return iter(track(results, progress, len(blocks), console=Console(stderr=True), transient=True))


def _on_threads(
    function: Callable[[Any, Any], Result], shared: Any, blocks: Sequence[Any], threads: int
) -> Iterator[Result]:
    if threads <= 1:
        yield from (function(shared, block) for block in blocks)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)
    running: deque[Future[Result]] = deque()
    try:
        for block in blocks:
            running.append(pool.submit(function, shared, block))
            if len(running) >= 4 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
