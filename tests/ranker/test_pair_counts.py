import numpy as np
import pytest

from evenrank.metrics import pair_index
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import constraint_rates, gap, mirror_parity, parity_index


@pytest.fixture(params=["direct", "sweep"], autouse=True)
def kernel_path(request, monkeypatch):
    threshold = 10**6 if request.param == "direct" else 0
    monkeypatch.setattr(pair_index, "_DIRECT_PAIRS_PER_ROW", threshold)
    monkeypatch.setattr(pair_index, "_BLOCK_ROWS", 40)


def random_table(seed, rows=120):
    """Shuffled queries with tied scores, unknown groups, and few or many label values."""
    rng = np.random.default_rng(seed)
    queries = rng.integers(0, [1, 4, 30][seed % 3], rows)
    labels = rng.integers(0, [2, 5, 1000, 3][seed % 4], rows) / 2
    return queries, labels, rng.integers(-1, 3, rows), rng.integers(0, 12, rows) / 4


def all_pairs(queries, labels, scores):
    better, worse = np.nonzero((queries[:, None] == queries) & (labels[:, None] > labels))
    return better, worse, (1 - np.sign(scores[better] - scores[worse])) / 2


def tally(shape, places, amounts):
    table = np.zeros(shape)
    np.add.at(table, places, amounts)
    return table


@pytest.mark.parametrize("seed", range(12))
def test_counts_equal_brute_force(seed):
    queries, labels, groups, scores = random_table(seed)
    better, worse, wrong = all_pairs(queries, labels, scores)
    index = PairIndex(queries, labels, groups, 3)
    for counts, places in [
        (index.count(scores), (groups[better], groups[worse])),
        (
            index.count_by_unit(scores, queries, 30),
            (queries[better], groups[better], groups[worse]),
        ),
    ]:
        np.testing.assert_array_equal(counts.pairs, tally(counts.pairs.shape, places, 1))
        np.testing.assert_array_equal(counts.wrong, tally(counts.pairs.shape, places, wrong))


@pytest.mark.parametrize("seed", range(8))
def test_windows_of_a_query_with_levels_of_every_size(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(40).repeat(rng.choice([1, 1, 2, 30, 63, 64, 65, 130], 40))
    labels = np.r_[labels, 40 : 40 + 30 * seed]
    groups, scores = rng.integers(0, 2, len(labels)), rng.integers(0, 9, len(labels)) / 2
    (window,) = PairIndex(0 * labels, labels, groups, 2).map_windows(scores, -1, 0.5, lambda w: w)
    better, worse = np.nonzero(labels[:, None] > labels)
    margins = scores[better] - scores[worse]
    inside = (margins >= -1) & (margins <= 0.5)
    for found, places, amounts in [
        (window.below, (groups[better], groups[worse]), margins < -1),
        (window.as_better, (better, groups[worse]), inside),
        (window.as_worse, (worse, groups[better]), inside),
    ]:
        np.testing.assert_array_equal(found, tally(found.shape, places, amounts.astype(float)))


@pytest.mark.parametrize("seed", range(3))
def test_split_counts_give_half_of_a_pair_to_each_of_its_rows(seed):
    queries, labels, groups, scores = random_table(seed)
    better, worse, wrong = all_pairs(queries, labels, scores)
    units = np.arange(len(queries)) % 7
    counts = PairIndex(queries, labels, groups, 3).count_by_unit(scores, units, 7, split=True)
    for found, amounts in zip(counts, [1, wrong], strict=True):
        halves = [
            tally((7, 4, 4), (units[rows], groups[better], groups[worse]), amounts / 2)
            for rows in (better, worse)
        ]
        np.testing.assert_array_equal(found, sum(halves))


@pytest.mark.parametrize("seed", range(6))
def test_constraints_follow_their_definitions(seed):
    queries, labels, groups, scores = random_table(seed, 200)
    better, worse, wrong = all_pairs(queries, labels, scores)
    up, down = groups[better], groups[worse]
    mixed = [(i, j) for i in range(3) for j in range(3) if i != j]
    expected = {
        "marginal": [wrong[up == i].mean() for i in range(3)],
        "cross_group": [wrong[(up == i) & (down == j)].mean() for i, j in mixed],
        "in_group": [wrong[(up == i) & (down == i)].mean() for i in range(3)],
        "symmetric": [wrong[up == i].mean() + wrong[down == i].mean() for i in range(3)],
    }
    counts = PairIndex(queries, labels, groups, 3).count(scores)
    for name, rates in expected.items():
        np.testing.assert_allclose(constraint_rates(name, counts), rates)

    outranked = (1 - np.sign(scores[:, None] - scores)) / 2
    together = queries[:, None] == queries
    shares = [outranked[together & (groups[:, None] == i) & (groups == j)].mean() for i, j in mixed]
    counts = mirror_parity(parity_index(queries, groups, 3).count(scores))
    np.testing.assert_allclose(constraint_rates("parity", counts), shares)


def test_a_gap_needs_two_defined_rates():
    rates = np.array([[0.1, np.nan, 0.4], [0.2, np.nan, np.nan]])
    np.testing.assert_allclose(gap(rates), [0.3, np.nan])
