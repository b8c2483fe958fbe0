"""Running totals withhold the pass of a ratio that hides a gap within lists, as a fit does."""

import json
import re

import numpy as np
import polars as pl
import pytest
from server.clients import live_service, order_of
from statsmodels.stats.contingency_tables import StratifiedTable

from evenrank import BalancedSLIM, Reranker, load
from evenrank.data.groups import Groups
from evenrank.fairness.checks import PASS
from evenrank.kernels.live.totals import EXPOSURE, SLOTS
from evenrank.metrics.strata import Strata, StratumSums, combined_ratio
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica
from evenrank.models.live.totals import PAIR_TABLES
from evenrank.storage.file import read_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
K = 4


def log(gap=0.6, lists=400, others=1, seed=0):
    """Team b trails by `gap`, and then mostly applies to the short lists."""
    rng, queries = np.random.default_rng(seed), np.repeat(range(lists), [8, 40] * (lists // 2))
    is_b = rng.random(len(queries)) < (np.where(queries % 2, 0.35, 0.8) if gap else 0.5)
    teams = np.where(
        is_b, "b", np.char.add("a", rng.integers(others, size=len(queries)).astype(str))
    )
    scores = rng.normal(size=len(queries)) - gap * is_b
    return pl.DataFrame({"query": queries, "team": teams, "score": scores}).with_row_index("item")


def start(least=0.8, **arguments):
    return Reranker(K, min_impact=least).live(**{"settle": 100, "group": "team"} | arguments)


def stated_ratio(check):
    assert check["value"] > check["required"] and check["verdict"] == "inconclusive"
    return float(re.search(r"pooling hides a gap.* at (\d\.\d\d) times", check["note"])[1])


def by_statsmodels(table, chosen):
    """Team b's rate over all the others', within lists."""
    marked = table.with_columns(is_in=pl.col("item").is_in(chosen["item"].implode()))
    cells = np.zeros((2, 2, table["query"].max() + 1))
    sides = (marked["team"] != "b").cast(int), (~marked["is_in"]).cast(int), marked["query"]
    np.add.at(cells, tuple(side.to_numpy() for side in sides), 1)
    return StratifiedTable(cells).riskratio_pooled


def test_the_doubt_gives_the_ratio_within_lists_and_is_saved(tmp_path):
    table, live = log(), start()
    expected = by_statsmodels(table, live.transform(table))
    assert stated_ratio(live.checks_[0]) == round(expected, 2) < 0.6
    live.save(tmp_path / "totals")
    assert load(tmp_path / "totals").checks_ == live.checks_


@pytest.mark.parametrize("others", [1, 5, 30])
def test_lists_with_no_gap_pass(others):
    live = start(0.7)
    live.transform(log(0, 1000, others))
    assert live.satisfied_


@pytest.mark.parametrize("kind", [SLOTS, EXPOSURE])
def test_the_totals_give_the_ratios_and_intervals_of_the_whole_table(kind):
    table = log(lists=60, others=3)
    live = Reranker(K, min_impact=0.5, min_exposure=0.5).live(group="team")
    chosen, snapshot = live.transform(table), fitted_state(live).snapshot()
    amounts, names = np.zeros(len(table)), snapshot.names["group"]
    amounts[chosen["item"]] = 1 / np.log2(1 + chosen["rank"].to_numpy()) if kind else 1
    groups = Groups(np.array([names.index(team) for team in table["team"]]), tuple(names), "team")
    expected = Strata(amounts, np.ones(len(table)), groups, table["query"].to_numpy(), 0).ratio()
    sums = [snapshot.tables[PAIR_TABLES[term]][0] for term in (kind, 2 + kind, 4, 5)]
    found = combined_ratio(
        StratumSums(*(each[1:, 0] for each in sums)), StratumSums(*(each[0, 1:] for each in sums))
    )
    assert np.allclose(found.value, expected.value[1:])
    assert np.allclose(found.bounds(0.05), np.array(expected.bounds(0.05))[:, 1:])


def test_exposure_is_compared_within_lists_too():
    live = Reranker(K, min_exposure=0.8).live(settle=100, group="team")
    live.transform(log())
    assert stated_ratio(live.checks_[0]) < 0.6


def test_a_window_forgets_the_gap_through_its_eras():
    live = start(0.7, window=100)
    live.transform(log(lists=5200))
    assert stated_ratio(live.checks_[0]) < 0.6
    live.transform(log(0, 600))
    assert live.satisfied_


def test_each_segment_is_tested_by_itself():
    fair = log(0, seed=1).with_columns(pl.col("query") + 400, town=pl.lit("x"))
    live = start(by="town")
    live.transform(pl.concat([fair, log().with_columns(town=pl.lit("y"))]))
    by_segment = {check.get("segment"): check for check in live.checks_}
    assert by_segment["x"]["verdict"] == PASS
    assert stated_ratio(by_segment["y"]) < 0.6


def test_with_many_groups_a_late_one_is_held_against_the_rest_in_few_totals():
    table, live = log(lists=600, others=199), start(0.25)
    state = fitted_state(live)
    state.encode("group", [f"a{number}" for number in range(199)])
    table = table.with_columns(pl.col("score") - 2.5 * (pl.col("team") == "b"))
    expected = by_statsmodels(table, live.transform(table))
    assert stated_ratio(live.checks_[0]) == round(expected, 2)
    assert "the others" in live.checks_[0]["note"]
    assert len(Replica(state).changes()) < 20 * 200


def test_a_file_without_these_totals_is_judged_on_the_lists_since(tmp_path):
    live, path = start(), tmp_path / "totals"
    live.transform(log())
    live.save(path)
    stored, later = read_model(path), ("plain", "against_rest", *PAIR_TABLES)
    arrays = {name: array for name, array in stored.arrays.items() if not name.endswith(later)}
    save_model(path, stored.kind, stored.fields, arrays)
    older, table = load(path), log(lists=100, seed=1)
    assert older.satisfied_ and older.checks_[0]["value"] == live.checks_[0]["value"]
    expected = by_statsmodels(table, older.transform(table))
    assert stated_ratio(older.checks_[0]) == round(expected, 2)


def test_replicas_that_pair_other_groups_share_what_both_have():
    names = ["b", "a0", *(f"c{number}" for number in range(28))]
    orders = names, names[:2] + names[:1:-1]
    first, second = (Replica(fitted_state(start())) for _ in orders)
    for replica, order in zip((first, second), orders, strict=True):
        replica.state.encode("group", order)
    first.state.answer(np.arange(30), group=names)
    second.receive(first.changes(), has_changes=False)
    weights = second.state.snapshot().tables["pair_weight"][0]
    assert np.argwhere(weights).tolist() == [[0, 1], [1, 0]]


def test_a_server_s_file_keeps_the_doubt_through_a_restart(tmp_path):
    options = {"settle": 50, "state": str(tmp_path / "state")}
    with live_service(start(), tmp_path, **options) as (_, client):
        for rows in log(lists=120).select("query", "team", "score").partition_by("query"):
            order_of(client, rows.to_dicts())
    with live_service(start(), tmp_path, **options) as (_, client):
        said = client.get("/checks").json()
    assert [check["verdict"] for check in said["checks"]] == ["inconclusive"]
    assert "pooling hides a gap" in json.dumps(said)


def test_a_live_recommender_compares_within_the_items_that_were_allowed():
    rng, items = np.random.default_rng(0), np.arange(80)
    is_small = items % 2 == 1
    liked = rng.random((150, 80)) < np.where(is_small, 0.08, 0.16)
    model = BalancedSLIM(l1=0.1, l2=1, balance=0).fit(
        pl.DataFrame(np.argwhere(liked), ["user", "item"])
    )
    sellers = pl.DataFrame({"item": items, "size": np.where(is_small, "small", "large")})
    model.meet(k=3, min_impact=0.8, group="size", items=sellers, pool=80)
    whole, narrowed = model.live(100), model.live(100)
    for user in range(600):
        shares = (0.25, 0.12) if user % 2 else (0.4, 1)
        narrowed.top_items(user % 150, allowed=items[rng.random(80) < np.where(is_small, *shares)])
        whole.top_items(user % 150)
    assert whole.satisfied_
    assert stated_ratio(narrowed.checks_[0]) < 0.75
