"""What a table of many lists shows, and the running totals do not, withholds a live pass."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def log(lengths, mixes=0.5, gap=0.0):
    """Lists with ranks and scores. `mixes` is each one's part of team b, which trails by `gap`."""
    rng, queries = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    is_b = rng.random(len(queries)) < np.broadcast_to(mixes, len(lengths))[queries]
    scores = rng.normal(size=len(queries)) - gap * is_b
    table = pl.DataFrame({"query": queries, "team": np.where(is_b, "b", "a"), "score": scores})
    return table.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("query"))


@pytest.mark.parametrize(
    ("lengths", "lists_a_call"), [([8] * 97 + [7] * 3, 100), ([8] * 210, 5)], ids=["table", "few"]
)
def test_ranked_lists_that_end_at_twice_k_pass_only_if_vouched_for(lengths, lists_a_call, tmp_path):
    for whole_pool in (False, True):
        live = Reranker(4, min_impact=0.8, whole_pool=whole_pool).live(settle=20, group="team")
        for part in log(lengths).iter_slices(8 * lists_a_call):
            live.transform(part)
        live.save(tmp_path / "totals")
        assert live.satisfied_ == load(tmp_path / "totals").satisfied_ == whole_pool


@pytest.mark.parametrize(("gap", "verdict"), [(0.6, "inconclusive"), (0.0, "pass")])
def test_a_replay_tests_the_gap_within_lists(gap, verdict, cli, tmp_path):
    table = log([8, 40] * 400, [0.8, 0.35] * 400 if gap else 0.5, gap)
    table.drop("rank").write_csv(tmp_path / "log.csv")
    target = ["--group", "team", "-k", 4, "--min-impact", 0.8, "--live", "--settle", 100]
    run = cli("rerank", tmp_path / "log.csv", *target, "-o", tmp_path / "out.csv", "--json")
    (check,) = json.loads(run.out)["checks"]
    assert check["value"] > 0.8
    assert check["verdict"] == verdict
