"""However a fit is spread out, interrupted or resumed, its weights are the same."""

import json
import multiprocessing
import os
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cluster import loopback_cluster
from solver.oracle import random_groups, random_matrix

from evenrank.errors import InputError
from evenrank.models.neighbors import RowSolver, solve, solve_weights
from evenrank.models.neighbors.checkpoint import Checkpoint
from evenrank.runtime import blocks
from evenrank.runtime.blocks import connect, run_blocks

ROWS = 900
MATRIX = random_matrix(0, ROWS, 50, "real")
SETTINGS = {"groups": random_groups(0, ROWS, 3, unknown=0.1), "l1": 2, "l2": 5, "balance": 50}
PATHS = {"gram": {}, "sparse": {"memory_budget": 0.003}, "nearest": {"max_neighbors": 20}}

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def fit(path="gram", matrix=MATRIX, **how):
    solution = solve_weights(matrix, **{**SETTINGS, **PATHS[path], **how})
    weights = solution.weights
    arrays = [array.tobytes() for array in (weights.indptr, weights.indices, weights.data)]
    return solution.path, solution.objective, solution.violation, solution.gap, *arrays


@pytest.fixture(scope="module")
def expected():
    results = {path: fit(path, n_jobs=1) for path in PATHS}
    assert [result[0] for result in results.values()] == list(PATHS)
    return results


def in_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


@pytest.mark.parametrize("path", PATHS)
def test_threads_and_another_programs_pool(expected, path):
    assert fit(path, n_jobs=8) == expected[path]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit, [path] * 2)) == [expected[path]] * 2


@needs_fork
def test_after_a_fork(expected):
    assert in_forked_child(lambda: os._exit(fit(n_jobs=2) != expected["gram"])) == 0


def test_a_row_solver_can_be_shared_and_pickled():
    solver, new = RowSolver(MATRIX, **SETTINGS), random_matrix(1, 8, 50)[0]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(solver.solve, [new.indices] * 8, [new.data] * 8))
    pickled = pickle.dumps(solver)
    results.append(pickle.loads(pickled).solve(new.indices, new.data))
    assert len({weights.tobytes() for _, weights in results}) == 1 and len(results[0][0]) > 0
    assert len(pickled) < ROWS**2


def test_an_interrupt_leaves_the_later_blocks_unstarted():
    started = []

    def work(_, block):
        started.append(block)
        if block == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(run_blocks(work, None, range(1000), n_jobs=2))
    assert len(started) < 20


@needs_fork
@pytest.mark.parametrize("path", PATHS)
def test_a_killed_fit_resumes_from_its_finished_blocks(expected, monkeypatch, tmp_path, path):
    def die_after_five_blocks():
        save = Checkpoint.save
        Checkpoint.save = lambda self, number, *rest: (
            save(self, number, *rest) if number < 5 else os.kill(os.getpid(), signal.SIGKILL)
        )
        fit(path, checkpoint=tmp_path)

    assert in_forked_child(die_after_five_blocks) == -signal.SIGKILL
    saved = sorted(tmp_path.glob("block-*"))
    assert len(saved) == 5
    saved[0].write_bytes(saved[0].read_bytes()[:-40])
    flipped = bytearray(saved[1].read_bytes())
    flipped[400] ^= 1
    saved[1].write_bytes(flipped)
    solved, solve_block = [], solve.solve_block
    monkeypatch.setattr(solve, "solve_block", lambda *job: solved.append(1) or solve_block(*job))
    # With this much memory a new fit would take the Gram path.
    assert fit(path, checkpoint=tmp_path, memory_budget=8) == expected[path]
    assert len(solved) == len(list(tmp_path.glob("block-*"))) - 3
    assert json.loads((tmp_path / "checkpoint.json").read_text())["path"] == path


@pytest.fixture(scope="module")
def finished_checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits") / "new" / "folder"
    fit(checkpoint=folder)
    return folder


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"matrix": MATRIX[:, ::-1]}, "differs in data"),
        ({"groups": np.roll(SETTINGS["groups"], 1)}, "differs in groups"),
        ({"balanced": np.arange(ROWS) > 5}, "differs in groups"),
        ({"shares": np.array([0.2, 0.3, 0.5])}, "differs in shares"),
        ({"l2": 6, "tol": 0.01}, "differs in l2, tol"),
        ({"max_neighbors": 10}, "differs in max_neighbors"),
        ({"memory_budget": 0.003}, "began with a Gram matrix"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused(finished_checkpoint, change, complaint):
    with pytest.raises(InputError, match=complaint):
        fit(checkpoint=finished_checkpoint, **change)


@pytest.mark.parametrize(
    ("name", "text"), [("checkpoint.json", "{"), ("checkpoint.json", "[]"), ("block-0.npz", "")]
)
def test_a_foreign_folder_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="damaged or not evenrank's"):
        fit(checkpoint=tmp_path)
    with pytest.raises(InputError, match="as a checkpoint folder"):
        fit(checkpoint=tmp_path / name)


@pytest.fixture(scope="module")
def client(expected):
    """Two worker processes on loopback, started after the kernels are compiled."""
    with (
        loopback_cluster(workers=2, threads=1, processes=True) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        yield client


@pytest.mark.parametrize("path", PATHS)
def test_a_cluster(expected, client, path):
    assert fit(path, client=client) == expected[path]


def test_shared_data_reaches_each_worker_once(client, tmp_path):
    class Parcel:
        def __setstate__(self, log):
            with Path(log).open("a") as file:
                print(os.getpid(), file=file)

        def __getstate__(self):
            return str(tmp_path / "arrivals")

    workers = set(run_blocks(lambda *_: str(os.getpid()), Parcel(), range(60), client=client))
    assert len(workers) == 2
    assert sorted((tmp_path / "arrivals").read_text().split()) == sorted(workers)


@pytest.mark.parametrize("victims", [1, 2])
def test_workers_killed_part_way(expected, client, tmp_path, victims):
    from distributed import WorkerPlugin

    class DieAtThirdBlock(WorkerPlugin):
        def setup(self, worker):
            self.blocks, self.doomed = 0, worker.address in doomed

        def transition(self, key, start, finish, **_):
            self.blocks += finish == "executing"
            if self.doomed and self.blocks == 3:
                (tmp_path / str(os.getpid())).touch()
                os._exit(1)

    client.wait_for_workers(2)
    doomed = list(client.nthreads())[:victims]
    client.register_plugin(DieAtThirdBlock(), name="die")
    assert fit("sparse", client=client) == expected["sparse"]
    assert len(list(tmp_path.iterdir())) == victims


def test_an_absent_scheduler_is_explained(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(blocks, "_CLUSTER_WAIT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"), connect(address):
            pass
