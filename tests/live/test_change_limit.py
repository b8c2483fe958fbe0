"""`max_changed` in live lists: it holds where it can, rises where it must, and falls back."""

import json

import numpy as np
import polars as pl
import pytest
from live.oracle import Oracle
from live.streams import each_list, picks, start, stream
from server.clients import live_service, order_of, sample

from evenrank import BalancedSLIM, Reranker
from evenrank.models.base import fitted_state

K, SIZE = 6, 30


def uneven(lists, low_gap=3.0, seed=0):
    """Lists of very unequal scales, half of whose rows are of a team and sellers that score low."""
    rng, item = np.random.default_rng(seed), np.tile(np.arange(SIZE), lists)
    query, is_low = np.repeat(np.arange(lists), SIZE), item % 2 == 0
    scores = (rng.normal(size=len(item)) - low_gap * is_low) * rng.lognormal(size=lists)[query]
    columns = {"query": query, "item": item, "score": scores, "seller": item % 10}
    return pl.DataFrame(columns | {"team": np.where(is_low, "low", "high")})


def changes(table, lists, k=K):
    """For each list in order, the chosen rows that are not in its top k by score."""
    is_change = pl.col("score").rank("ordinal", descending=True).over("query") > k
    marked = lists.join(table.select("query", "item", change=is_change), on=["query", "item"])
    return marked.group_by("query").agg(pl.col("change").sum()).sort("query")["change"].to_numpy()


@pytest.mark.parametrize("limit", [0, 1, 2, None])
@pytest.mark.parametrize(
    "target",
    [
        {"provider_floor": 0.9, "max_per_provider": 1},
        {"min_share": {"c": 0.3}, "capacity": 3},
        {"max_share": {"a": 0.1}, "min_exposure": 0.5, "max_per_provider": 3},
        {"min_share": {"c": 0.3}, "min_impact": 0.3},
        {"min_share": {"c": 0.4}, "max_share": {"a": 0.2}, "min_impact": 0.95},
    ],
)
def test_each_list_is_the_best_within_its_limit_by_brute_force(target, limit):
    table, stated = stream(4, lists=40, size=7), target | {"max_changed": limit}
    oracle, live = Oracle(3, 10, **stated), start(stated, 10, k=3)
    expected = [row["item"] for rows in each_list(table) for row in oracle.answer(rows.to_dicts())]
    assert live.transform(table)["item"].to_list() == expected
    counted = fitted_state(live).lists_over_limit
    assert {cause: count for cause, count in counted.items() if count} == oracle.over_limit


@pytest.mark.parametrize(
    "target", [{"provider_floor": 0.6}, {"min_share": {"low": 0.3}}, {"max_share": {"high": 0.7}}]
)
def test_by_default_no_list_loses_over_half_where_the_target_allows(target):
    table = uneven(900)
    for stated, most in [({}, K // 2), ({"max_changed": None}, K)]:
        live = start(target | stated, 200, k=K)
        assert changes(table, live.transform(table)).max() == most
        assert live.satisfied_


@pytest.mark.parametrize("target", [{"provider_floor": 0.9}, {"min_share": {"low": 0.45}}])
def test_the_limit_rises_as_far_as_needed_and_spares_the_lightest_lists(target):
    table, live = uneven(900), start(target | {"max_changed": 1}, 200, k=K)
    changed = changes(table, live.transform(table))
    assert live.satisfied_
    assert fitted_state(live).lists_over_limit == {"forced": 0, "raised": (changed > 1).sum()}
    by_scale = changed[np.argsort(table["score"].to_numpy().reshape(-1, SIZE).std(axis=1))]
    assert 1 < by_scale[:180].mean() < changed.mean() + 0.5
    assert (changed == K).mean() < 0.01


def test_the_limit_falls_back_once_a_group_has_caught_up():
    table, live = uneven(900), start({"min_share": {"low": 0.3}}, 50, k=K)
    is_away = (pl.col("team") == "low") & (pl.col("query") < 200)
    table = table.filter(~is_away)
    changed = changes(table, live.transform(table))
    assert (changed[200:220] > K // 2).all()
    assert changed[500:].max() == K // 2
    assert live.satisfied_


def test_a_provider_that_never_has_a_candidate_raises_nothing():
    items = pl.DataFrame({"item": range(SIZE + 5), "seller": [*np.arange(SIZE) % 10, *[99] * 5]})
    table, live = uneven(600), start({"provider_floor": 0.6}, 100, k=K, items=items)
    assert changes(table, live.transform(table)).max() == K // 2
    assert not live.satisfied_


def test_caps_and_capacities_come_before_the_limit():
    rows = pl.DataFrame({"item": range(6), "score": range(6, 0, -1), "seller": list("aaabcd")})
    capped = start({"max_per_provider": 1, "max_changed": 0}, k=3)
    assert capped.transform(rows)["item"].to_list() == [0, 3, 4]
    stocked = start({"capacity": 1, "max_changed": 0}, k=3)
    assert [stocked.transform(rows)["item"].to_list() for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]
    for live in (capped, stocked):
        assert fitted_state(live).lists_over_limit == {"forced": 1, "raised": 0}


def test_lists_over_the_limit_do_not_depend_on_calls_or_a_save(reopened):
    table, target = uneven(300), {"provider_floor": 0.9, "max_changed": 1}
    live = start(target, 50, k=K)
    parts = [live.transform(rows) for rows in each_list(table[: 100 * SIZE])]
    parts.append(reopened(live).transform(table[100 * SIZE :]))
    assert picks(pl.concat(parts)) == picks(start(target, 50, k=K).transform(table))


@pytest.mark.parametrize(("stated", "most"), [({}, 5), ({"max_changed": 4}, 7)])
def test_the_limit_is_the_same_part_of_the_k_that_a_request_asks_for(stated, most, tmp_path):
    live = start({"min_share": {"low": 0.3}} | stated, 100, k=K)
    with live_service(live, tmp_path) as (_, client):
        changed = []
        for rows in each_list(uneven(150).sort("query", -pl.col("score"))):
            changed.append(sum(at >= 10 for at in order_of(client, rows.to_dicts(), k=10)))
    assert max(changed) == most


def test_a_server_takes_another_limit_for_the_same_totals_and_counts_lists_over_it(tmp_path):
    table, live = uneven(260), start({"min_share": {"low": 0.3}}, 50, k=K)
    live.transform(table[: 200 * SIZE])
    target = tmp_path / "target.toml"
    target.write_text(f"k = {K}\nmax_changed = 1\n[min_share]\nlow = 0.3\n")
    with live_service(live, tmp_path, target=target) as (_, client):
        changed = [
            sum(at >= K for at in order_of(client, rows.to_dicts()))
            for rows in each_list(table[200 * SIZE :].sort("query", -pl.col("score")))
        ]
        assert client.get("/checks").json()["requests"] == 260
        over = sample(client, "evenrank_lists_over_limit_total", cause="raised")
    assert over == sum(count > 1 for count in changed) > 0


def test_a_limit_that_rose_in_the_fit_is_where_live_lists_start(reopened):
    table = uneven(200)
    fit = Reranker(k=K, min_share={"low": 0.45}, max_changed=1).fit(table, group="team")
    live = reopened(reopened(fit).live(settle=50))
    assert fitted_state(live).settings.max_changed == fitted_state(fit).offsets.max_changed == 3
    changed = changes(table, live.transform(table))
    assert fitted_state(live).lists_over_limit["raised"] == (changed > 3).sum() < 20


def test_a_replay_says_how_many_lists_went_over_the_limit_and_why(cli, tmp_path):
    table, flags = uneven(120), ["--provider-floor", 0.9, "--max-per-provider", 2]
    table.write_csv(tmp_path / "log.csv")
    flags += ["--provider", "seller", "-k", K, "--max-changed", 1, "--live", "--settle", 60]
    command = ["rerank", tmp_path / "log.csv", *flags, "-o", tmp_path / "out.csv"]
    result = json.loads(cli(*command, "--json").out)
    raised, forced = result["lists_raised"], result["cost"]["lists_over_limit"]
    assert raised > forced
    assert raised + forced == (changes(table, pl.read_csv(tmp_path / "out.csv")) > 1).sum()
    assert f"{raised} lists went over --max-changed 1" in " ".join(cli(*command).out.split())


@pytest.mark.parametrize("left_out", [[], ["item"]])
def test_a_replay_takes_no_draw_among_ties_for_a_change(cli, tmp_path, left_out):
    table = uneven(40).with_columns(score=pl.col("item") // 20).drop(left_out)
    table.write_csv(tmp_path / "log.csv")
    flags = ["--max-per-provider", 2, "--provider", "seller", "-k", K, "--live", "--json"]
    flags += ["-o", tmp_path / "out.csv"]
    assert json.loads(cli("rerank", tmp_path / "log.csv", *flags).out)["cost"]["rows_changed"] == 0


@pytest.mark.parametrize("target", [{"provider_floor": 0.5}, {"min_impact": 0.8}])
def test_a_live_recommender_counts_its_changes_from_its_own_top_k(target):
    rng, items = np.random.default_rng(0), np.arange(40)
    log = pl.DataFrame(np.argwhere(rng.random((80, 40)) < 0.5 - items / 90), ["user", "item"])
    model = BalancedSLIM(l1=0.1, l2=1, balance=0).fit(log)
    plain = [{*model.top_items(user, K).items} for user in range(80)]
    goods = pl.DataFrame({"item": items, "seller": items // 5, "team": items < 25})
    columns = {"group": "team"} if "min_impact" in target else {"provider": "seller"}
    live = model.meet(k=K, max_changed=2, items=goods, **target, **columns).live(settle=80)
    users = [*range(80)] * 3
    changed = np.array([len({*live.top_items(user).items} - plain[user]) for user in users])
    state = fitted_state(live)
    assert live.satisfied_
    assert (changed > state.settings.max_changed).sum() == state.lists_over_limit["raised"] < 24


@pytest.mark.filterwarnings("ignore::evenrank.errors.TargetMissedWarning")
@pytest.mark.parametrize("limit", ["half", None])
@pytest.mark.parametrize("share", [{"min_share": {"c": 0.3}}, {"max_share": {"a": 0.3}}])
def test_a_ratio_gives_way_to_a_share_that_conflicts_with_it(share, limit):
    live = start({"min_impact": 0.9, "max_changed": limit} | share)
    live.transform(stream(0, lists=1_000))
    assert [check["verdict"] for check in live.checks_] == ["fail", "pass"]
