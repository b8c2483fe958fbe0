import numpy as np
import polars as pl
import pytest

from evenrank.data.ids import encode_ids
from evenrank.kernels.sorting import dense_ranks, sort_order


@pytest.mark.parametrize("seed", range(5))
def test_several_keys_sort_as_tuples_do(seed):
    rng = np.random.default_rng(seed)
    choices = [
        np.array([-np.inf, -0.0, 0.0, 1.5]),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([-(2**63), 2**63 - 1]),
        *[np.array([-(2**29), 2**29], np.int32)] * 3,  # Together these overflow 64 bits.
        rng.random(300),
    ]
    keys = [rng.choice(choices[at], 300) for at in rng.permutation(len(choices))]
    rows = list(zip(*(key.tolist() for key in keys), strict=True))
    assert [rows[at] for at in sort_order(keys)] == sorted(rows)
    assert dense_ranks(keys).tolist() == list(map(sorted(set(rows)).index, rows))


@pytest.mark.parametrize("prefix", [None, "", "é-candidate-"])
def test_many_distinct_ids_get_the_codes_that_a_few_would(prefix):
    numbers = np.random.default_rng(0).permutation(110_000)
    ids = [number if prefix is None else f"{prefix}{number}" for number in numbers.tolist()]
    codes, distinct = encode_ids(pl.Series(ids))
    assert distinct.to_list() == sorted(ids, key=None if prefix else int)
    assert distinct.gather(codes).to_list() == ids
