"""The neighbour solver on large generated data: `python benchmarks/slim_scale.py CASE`.

sparse   15,000 users, 1,000 items, 250,000 interactions; user side; then beside irspack
users    60,400 users, 3,700 items, 10 million interactions; user side, exact
nearest  the same with max_neighbors
items    138,000 users, 27,000 items, 20 million interactions; item side, exact
dask     two single-threaded Dask workers beside two threads

One case to a process, since peak memory is the process's. It includes generating the data.
`users CHECKOUT` then times the same fit on the code in CHECKOUT/src, in a process of its own.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import describe_machine, peak_memory_gb, timed
from slim_peer import THREADS, race
from synthetic import generate, hold_out, ndcg_at_10

from evenrank import BalancedSLIM
from evenrank.models.base import fitted_state


def warm_up(client=None):
    """Compile or load the kernels of every path."""
    matrix, groups = generate(400, 100, 4000)
    for settings in ({}, {"l2": 1, "memory_budget": 0.0004}, {"max_neighbors": 5}):
        BalancedSLIM(**settings).fit(matrix, user_group=groups, client=client)


def measure(matrix, groups=None, client=None, **settings):
    model = BalancedSLIM(**settings, n_jobs=THREADS)
    seconds, _ = timed(lambda: model.fit(matrix, user_group=groups, client=client))
    print(
        f"{matrix.shape[0]:,} by {matrix.shape[1]:,}, {matrix.nnz:,} interactions, "
        f"{model.neighbors_}, l1 {model.l1_:.3g}, l2 {model.l2_:g}: {seconds:.1f} s, "
        f"peak {peak_memory_gb():.2f} GB, {fitted_state(model).fitted.solution.path} path, "
        f"{model.weights_.nnz / model.weights_.shape[0]:.0f} weights a row, "
        f"objective {model.objective_:,.1f}, violation {model.violation_:.1e}, "
        f"gap {model.gap_:.1%}",
        flush=True,
    )
    return model, seconds


def sparse():
    matrix, groups = generate(15_000, 1_000, 250_000)
    model, _ = measure(matrix, groups)
    race(matrix, "users", model.l1_, model.l2_)
    measure(matrix, neighbors="users", l1=0.1, l2=0.001)


def users(max_neighbors=None):
    matrix, groups = generate(60_400, 3_700, 11_000_000)
    train, test = hold_out(matrix, 1_000_000)
    model, seconds = measure(train, groups, max_neighbors=max_neighbors, memory_budget=3)
    print(f"NDCG@10 {ndcg_at_10(model, test):.4f}", flush=True)
    return seconds


def users_beside(checkout):
    source = Path(checkout).resolve() / "src"
    if not (source / "evenrank").is_dir():
        sys.exit(f"{source} does not hold evenrank")
    ours = users()
    report = subprocess.check_output(
        [sys.executable, __file__, "users"], env=os.environ | {"PYTHONPATH": str(source)}, text=True
    )
    theirs = float(re.search(r": ([\d.]+) s, peak", report)[1])
    print(f"With {source}:\n{report}this checkout takes {ours / theirs:.2f} times as long")


def nearest():
    users(max_neighbors=200)


def items():
    measure(generate(138_000, 27_000, 20_000_000)[0])


def dask():
    from distributed import Client, LocalCluster

    matrix, groups = generate(25_000, 3_700, 4_000_000)
    local, on_threads = measure(matrix, groups)
    with (
        LocalCluster(
            n_workers=THREADS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        warm_up(client)
        remote, on_workers = measure(matrix, groups, client)
    same = np.array_equal(local.weights_.data, remote.weights_.data)
    print(f"the workers take {on_workers / on_threads:.2f} times as long; same bits: {same}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (sparse, users, nearest, items, dask)}
    beside = len(sys.argv) == 3 and sys.argv[1] == "users"
    if not beside and (len(sys.argv) != 2 or sys.argv[1] not in cases):
        sys.exit(__doc__)
    print(describe_machine())
    warm_up()
    if beside:
        users_beside(sys.argv[2])
    else:
        cases[sys.argv[1]]()
