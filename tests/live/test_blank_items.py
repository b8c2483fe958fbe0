"""With no fit and no table of items, a stream itself tells how often its blank items recur."""

import numpy as np
import polars as pl
import pytest
from server.clients import order_of, service_of

from evenrank import Reranker, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ITEMS, SIZE, LISTS = 200, 20, 600


def stream(n_blank):
    """Items score by their number, and the lowest have no group. So few could be so by chance."""
    rng = np.random.default_rng(4)
    items = np.concatenate([rng.permutation(ITEMS)[:SIZE] for _ in range(LISTS)])
    table = pl.DataFrame({"query": np.arange(len(items)) // SIZE, "item": items, "score": items})
    return table.with_columns(age=pl.when(pl.col("item") >= n_blank).then(pl.col("item") % 2))


def verdict(table, folder, window=None):
    live = Reranker(4, min_impact=0.95).live(settle=100, window=window, group="age")
    for part in table.iter_slices(50 * SIZE):
        live.transform(part)
    live.save(folder / "totals")
    assert load(folder / "totals").checks_ == live.checks_
    return live.checks_[0]["verdict"]


EACH = pytest.mark.parametrize(("n_blank", "expected"), [(10, "pass"), (80, "inconclusive")])


@EACH
@pytest.mark.parametrize("window", [None, 100])
def test_an_item_counts_once(n_blank, expected, window, tmp_path):
    assert verdict(stream(n_blank), tmp_path, window) == expected


@pytest.mark.parametrize("ids", [pl.int_range(pl.len()), pl.int_range(pl.len()) % SIZE])
def test_rows_count_singly_if_ids_never_recur_or_are_only_places(ids, tmp_path):
    assert verdict(stream(10).with_columns(item=ids), tmp_path) == "inconclusive"


@EACH
def test_a_server_counts_them_too_and_stores_the_count(n_blank, expected, tmp_path):
    (tmp_path / "target.toml").write_text('k = 4\nmin_impact = 0.95\n[columns]\ngroup = "age"\n')
    options = {"target": tmp_path / "target.toml", "state": str(tmp_path / "state"), "settle": 100}
    with service_of(None, live=True, **options) as (_, client):
        for rows in stream(n_blank).head(200 * SIZE).iter_slices(SIZE):
            order_of(client, rows.to_dicts())
    with service_of(None, live=True, **options) as (_, client):
        assert client.get("/checks").json()["checks"][0]["verdict"] == expected
