import tracemalloc

import numpy as np
import psutil
import pytest
from scipy import sparse
from solver.oracle import random_matrix

from evenrank.errors import InputError
from evenrank.models.neighbors import solve, solve_weights
from evenrank.runtime.memory import allowed_bytes


def test_the_gram_matrix_is_left_out_when_it_does_not_fit():
    matrix = random_matrix(0, rows=900, features=30, values="real")
    roomy, tight = (solve_weights(matrix, l1=2, l2=1, memory_budget=gb) for gb in (1, 0.002))
    assert (roomy.path, tight.path) == ("gram", "sparse")
    assert tight.objective == pytest.approx(roomy.objective, rel=1e-5)


def test_sparse_data_needs_no_memory_in_the_square_of_its_rows():
    rows = 6000
    solve_weights(random_matrix(0, rows=300), l1=1, l2=1, memory_budget=0.001)  # Compile first.
    features = np.random.default_rng(0).integers(3000, size=rows * 3)
    entries = np.ones(rows * 3, np.float32), (np.repeat(np.arange(rows), 3), features)
    tracemalloc.start()
    solution = solve_weights(sparse.csr_matrix(entries), l1=0.5, l2=5, n_jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert solution.path == "sparse" and solution.converged and solution.weights.nnz > rows
    assert peak < rows**2 / 4


@pytest.mark.parametrize("max_neighbors", [None, 30])
def test_a_fit_that_cannot_fit_is_refused_with_the_figure(monkeypatch, max_neighbors):
    monkeypatch.setattr(solve, "allowed_bytes", lambda: 40_000)
    with pytest.raises(InputError, match=r"needs about 0\.000\d+ GB .* may use 3e-05 GB.*max_nei"):
        solve_weights(random_matrix(0, rows=300), l1=0.1, l2=50, max_neighbors=max_neighbors)


@pytest.mark.parametrize(
    ("own_group", "files"),
    [
        ("0::/", {"memory.max": "5000000"}),
        ("0::/jobs/mine", {"jobs/mine/memory.max": "max", "jobs/memory.max": "5000000"}),
        ("3:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, own_group, files):
    assert 5_000_000 < allowed_bytes(tmp_path) <= psutil.virtual_memory().total
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": own_group, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert allowed_bytes(tmp_path) == 5_000_000
