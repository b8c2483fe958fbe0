import numpy as np
import pytest
from scipy import sparse

from evenrank.kernels.topk import ItemOrder, SparseRows, entries, top_k


def small_integers(random, shape, density):
    """Whole numbers add up exactly, so ties are real and the oracle is exact."""
    return random.integers(1, 4, shape) * (random.random(shape) < density)


def as_rows(dense):
    return SparseRows.of(sparse.csr_matrix(dense))


@pytest.mark.parametrize("seed", range(24))
def test_top_k_equals_a_full_sort(seed):
    random = np.random.default_rng(seed)
    users, inner, items = 25, 12, 60
    density = [0.02, 0.1, 0.6][seed % 3]
    left = small_integers(random, (users, inner), density)
    right = small_integers(random, (inner, items), density)
    seen = random.random((users, items)) < random.random((users, 1))
    order = random.permutation(items)[: random.integers(0, items + 1)]
    k = int(random.integers(1, 15))
    rows = random.integers(0, users, 40)

    chosen, scores = top_k(
        as_rows(left), as_rows(right), as_rows(seen), ItemOrder.of(order, items), rows, k
    )

    for row, row_items, row_scores in zip(rows, chosen, scores, strict=True):
        product = left[row] @ right
        best = sorted((item for item in order if not seen[row, item]), key=lambda i: -product[i])
        assert row_items.tolist() == (best + [-1] * k)[:k]
        assert row_scores[: len(best)].tolist() == product[best[:k]].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_entries_equal_the_dense_product(seed):
    random = np.random.default_rng(seed)
    left, right = small_integers(random, (9, 7), 0.5), small_integers(random, (7, 11), 0.5)
    rows, columns = random.integers(0, 9, 50), random.integers(0, 11, 50)
    found = entries(as_rows(left), as_rows(right), 11, rows, columns)
    assert found.tolist() == (left @ right)[rows, columns].tolist()
