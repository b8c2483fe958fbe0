"""Running independent blocks of work in parallel, on a thread pool or on a Dask cluster.

All of evenrank's parallelism goes through `run_blocks`. Callers cut their work into blocks that do
not depend on the number of workers, and get the results in order, so the answer is always the same.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from evenrank.errors import EvenrankError, InputError, check_count, import_extra, log
from evenrank.runtime.progress import counted

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Block = TypeVar("Block")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
_POOL_NAME = "evenrank-block"
_WAKE_SECONDS = 0.1
_CLUSTER_WAIT_SECONDS = 15
_WORKER_START_SECONDS = 600
_CLUSTER_ATTEMPTS = 3


def thread_count(n_jobs: int | None) -> int:
    """The number of threads for `n_jobs`, which is checked.

    None or -1 means every core that this process may use, or one thread if the caller is not on
    the main thread.
    """
    if n_jobs is not None and n_jobs != -1:
        return check_count("n_jobs", n_jobs, 1, 1024)
    # Off the main thread, the caller probably runs a pool that already fills the cores.
    if threading.current_thread() is not threading.main_thread():
        return 1
    from joblib import cpu_count

    return int(cpu_count())


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut range(total) into (start, stop) blocks that do not depend on the thread count."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]


def run_blocks(
    function: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Sequence[Block],
    *,
    n_jobs: int | None = None,
    client: object = None,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield `function(shared, block)` for each block, in order.

    On threads, only a few blocks run ahead of the consumer, so results can be streamed and Ctrl-C
    is prompt.

    Args:
        function: The work for one block. Threads only help if it releases the GIL.
        shared: What all blocks need. It is sent to each Dask worker once.
        blocks: What differs between the calls.
        n_jobs: The number of threads. See `thread_count`.
        client: A `dask.distributed.Client` to run on in place of threads, or None. Anything
            else raises InputError.
        progress: The label of a progress bar, drawn only if standard error is a terminal.
    """
    if client is None:
        results = _on_threads(function, shared, blocks, min(thread_count(n_jobs), len(blocks)))
    else:
        results = _on_cluster(function, shared, blocks, client)
    return results if progress is None else counted(results, progress, len(blocks))


def on_own_thread(
    solve: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `solve` on a short-lived thread, and return its result.

    This is for SciPy's HiGHS solvers. HiGHS keeps worker threads for the thread that calls it, and
    a child process forked from that thread would wait on them for ever.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(solve, *args, **kwargs).result()


@contextmanager
def connect(address: str | None) -> Iterator["Client | None"]:
    """Open a Dask client for the scheduler at `address`. Yields None if `address` is None."""
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CLUSTER_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address!r}: {error}. Start one with "
            "`dask scheduler` and give the address that it prints, such as tcp://127.0.0.1:8786"
        ) from None
    with client:
        yield client


def _on_threads(
    function: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Sequence[Block],
    threads: int,
) -> Iterator[Result]:
    if threads <= 1:
        yield from (function(shared, block) for block in blocks)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)
    running: deque[Future[Result]] = deque()
    interrupted = False
    try:
        for block in blocks:
            running.append(pool.submit(function, shared, block))
            if len(running) >= 4 * threads:
                yield _result_of(running.popleft())
        while running:
            yield _result_of(running.popleft())
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)


def _result_of(future: Future[Result]) -> Result:
    # Once Polars is imported, Ctrl-C no longer wakes a wait that has no timeout.
    while not future.done():
        wait([future], timeout=_WAKE_SECONDS)
    return future.result()


def _on_cluster(
    function: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Sequence[Block],
    client: object,
) -> Iterator[Result]:
    """Run the blocks on Dask workers. If they all die, resume at the first unfinished block."""
    distributed = import_extra("distributed", "dask")
    if not isinstance(client, distributed.Client):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r}")
    finished = 0
    # Dask reruns a dead worker's blocks by itself, but cannot replace `shared` once every
    # worker that held it has died.
    for _ in range(_CLUSTER_ATTEMPTS):
        # An adaptive cluster starts a worker only for a task, and keeps one only for a result.
        dummy_task = client.submit(int, pure=False)
        try:
            _wait_for_a_worker(client)
            # Dask drops an idle worker's copy of `shared`, and with it whatever that has cached.
            # So all blocks are queued at once, and workers fetch their copy with their first
            # block. If there are few blocks, Dask would run them all on the worker that holds the
            # copy, so `shared` is broadcast instead.
            rest = blocks[finished:]
            few = len(rest) <= 2 * sum(client.nthreads().values())
            (sent,) = client.scatter([shared], broadcast=few, hash=False)
        finally:
            dummy_task.release()
        queued = deque(client.map(function, [sent] * len(rest), list(rest), pure=False))
        try:
            while queued:
                result = queued.popleft().result()
                finished += 1
                yield result
        except (CancelledError, distributed.KilledWorker):
            continue
        finally:
            queued.clear()  # Releasing a future cancels it.
        return
    raise EvenrankError(
        "the Dask workers keep dying, most often for lack of memory; see their logs"
    )


def _wait_for_a_worker(client: "Client") -> None:
    """Return once the cluster has a worker, or raise InputError if none comes."""
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=_CLUSTER_WAIT_SECONDS)
        return
    # Workers that the cluster has asked for may be waiting in a batch queue.
    if getattr(client.cluster, "plan", None):
        log.info("waiting for the Dask cluster's first worker to start")
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=_WORKER_START_SECONDS)
            return
    raise InputError("the Dask cluster has no workers; start some with `dask worker ADDRESS`")
