"""Targets that the candidates cannot meet: who is named, why, and what the others get."""

import numpy as np
import polars as pl
import pytest
from rerank.markets import market

from evenrank import Reranker, load
from evenrank.errors import DataWarning, TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def missed(model, table, match, **columns):
    with pytest.warns(TargetMissedWarning, match=match):
        fixed = model.fit_transform(table, **columns)
    assert not model.satisfied_
    return fixed, {(entry["name"], entry["cause"]) for entry in model.unserved_}


def short_of_their_floor(fixed, items, floor):
    got = dict(fixed.join(items, on="item")["seller"].value_counts().rows())
    owed = items["seller"].value_counts().rows()
    return {name for name, n in owed if got.get(name, 0) < floor * n / len(items) * len(fixed)}


def test_providers_are_named_with_their_causes_and_the_others_get_their_floors(tmp_path):
    table, items = market(0, lists=200, length=14, items=60, sellers=10)
    items = items.with_columns(places=pl.when(pl.col("seller") == "s3").then(1).otherwise(200))
    seller = table.join(items, on="item", maintain_order="left")["seller"]
    rare = (seller == "s2") & ((seller == "s2").cum_sum() > 3)
    table, model = (
        table.filter((seller != "s1") & ~rare),
        Reranker(4, provider_floor=0.7, capacity="places"),
    )
    fixed, named = missed(model, table, "'s1' has no candidates", provider="seller", items=items)
    assert named == {("s1", "no candidates"), ("s2", "too few"), ("s3", "no capacity")}
    assert short_of_their_floor(fixed, items, 0.7) == {"s1", "s2", "s3"}
    got = {entry["name"]: entry["got"] for entry in model.unserved_}
    assert got == {"s1": 0, "s2": 3, "s3": (items["seller"] == "s3").sum()}
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").unserved_ == model.unserved_
    assert load(tmp_path / "model").checks_ == model.checks_


def test_floors_that_round_up_to_more_than_the_slots_leave_the_fewest_short():
    table, items = market(1, lists=50, length=30, items=70, sellers=30)
    model = Reranker(3, provider_floor=1)
    fixed, named = missed(model, table, "no room", provider="seller", items=items)
    floors = np.ceil(items["seller"].value_counts()["count"].to_numpy() / 70 * 150 - 1e-9)
    assert sum(entry["needed"] - entry["got"] for entry in model.unserved_) == floors.sum() - 150
    assert {name for name, _ in named} == short_of_their_floor(fixed, items, 1)
    assert max(abs(record["offset"]) for record in model.offsets_) < 3 * table["score"].max()


@pytest.mark.parametrize("more", [{}, {"min_share": {"old": 0.5}, "share_of": "exposure"}])
def test_eight_jobs_cannot_take_all_seekers_and_the_shortage_is_shared(more):
    rng = np.random.default_rng(0)
    seeker, job = np.divmod(np.arange(1_600), 8)
    kind = np.where(job < 4, "old", "new")
    table = pl.DataFrame(
        {"user": seeker, "item": job, "kind": kind, "score": job + rng.random(1_600)}
    )
    model = Reranker(5, capacity=60, **more)
    fixed, named = missed(model, table, "have no capacity left", group="kind")
    assert fixed["item"].value_counts()["count"].to_list() == [60] * 8
    assert set(fixed["user"].value_counts()["count"]) == {2, 3}
    assert named == {(str(code), "no capacity") for code in range(200)}
    assert [outcome["metric"] for outcome in model.outcomes_ if outcome["missed"]] == [
        "slots_filled"
    ]


def test_an_item_with_no_capacity_is_never_shown_also_in_new_lists():
    table, items = market(2)
    best = table.sort("score")["item"][-1]
    items = items.with_columns(places=pl.when(pl.col("item") == best).then(0))
    model = Reranker(3, capacity="places")
    assert best not in model.fit_transform(table, items=items)["item"]
    assert model.satisfied_
    assert best not in model.transform(table, items=items)["item"]


def test_a_cap_that_shortens_lists_says_so():
    table, items = market(3, sellers=2)
    model = Reranker(5, max_per_provider=2)
    with pytest.warns(DataWarning, match="40 lists are shorter"):
        fixed = model.fit_transform(table, provider="seller", items=items)
    assert fixed.join(items, on="item").group_by("query", "seller").len()["len"].max() == 2


@pytest.mark.parametrize("ratio", ["min_impact", "min_exposure"])
def test_a_group_of_one_row_is_the_cause_and_the_others_reach_the_ratio(ratio):
    rng = np.random.default_rng(0)
    seller = np.append(np.tile(["big", "mid"], 1_000), "tiny")
    scores = rng.normal(size=2_001) + (seller == "big") + 9 * (seller == "tiny")
    table = pl.DataFrame({"query": np.arange(2_001) // 20 % 100, "seller": seller, "score": scores})
    fixed, named = missed(Reranker(5, **{ratio: 0.8}), table, "'tiny' has so few", group="seller")
    weight = 1 / (pl.col("rank") + 1).log(2) if ratio == "min_exposure" else pl.col("rank") > 0
    got = dict(fixed.group_by("seller").agg(weight.sum()).rows())
    assert named == {("tiny", "too small")}
    assert 0.8 <= got["mid"] / got["big"] < 0.81


def test_a_masked_group_does_not_keep_the_others_from_the_ratio():
    table, items = market(4, lists=150)
    table = table.join(items, on="item")
    table = table.with_columns(
        score=pl.when(pl.col("size") == "mid").then(-np.inf).otherwise("score")
    )
    fixed, named = missed(Reranker(3, min_impact=0.95), table, "'mid' has no cand", group="size")
    rates = [
        (fixed["size"] == size).sum() / (table["size"] == size).sum() for size in ("large", "small")
    ]
    assert named == {("mid", "no candidates")}
    assert min(rates) / max(rates) >= 0.95


@pytest.mark.parametrize("share_of", ["slots", "exposure"])
def test_a_share_beyond_a_groups_rows_takes_them_all_and_spares_the_other_targets(share_of):
    table, items = market(5, lists=150, items=60)
    items = items.with_columns(
        size=pl.when(pl.col("item") < 3).then(pl.lit("new")).otherwise("size")
    )
    model = Reranker(4, min_share={"new": 0.5}, share_of=share_of, equity=0.1)
    columns = {"group": "size", "user_group": "sex", "category": "kind", "items": items}
    fixed, named = missed(model, table, "'new' has too few candidates", **columns)
    assert named == {("new", "too few")}
    assert (fixed["item"] < 3).sum() == (table["item"] < 3).sum()
    assert [outcome["missed"] for outcome in model.outcomes_] == [False, False, True]


def test_targets_that_contradict_each_other_are_a_miss_with_a_cause():
    table, items = market(6, lists=150)
    model = Reranker(4, min_share={"small": 0.6}, min_impact=0.9)
    _, named = missed(model, table, "no room", group="size", items=items)
    assert {cause for _, cause in named} == {"no room"}
    assert not all(outcome["missed"] for outcome in model.outcomes_)


def test_a_segment_that_lacks_a_group_cannot_pass_and_the_others_are_mended():
    table, items = market(7, lists=120)
    table = table.join(items, on="item").filter(
        (pl.col("region") == "north") | (pl.col("size") != "mid")
    )
    model = Reranker(3, min_impact=0.7)
    missed(model, table, "within 'south' is undefined", group="size", by="region")
    verdicts = {check.get("segment"): check["verdict"] for check in model.checks_}
    assert (verdicts["north"], verdicts["south"]) == ("pass", "inconclusive")


def test_a_share_that_a_cap_or_capacities_forbid_names_that_cause():
    table, items = market(8, lists=100, length=30)
    items = items.with_columns(
        seller=pl.when(size="small").then(pl.lit("one")).otherwise(pl.col("item").cast(pl.String)),
        places=pl.when(size="small").then(5).otherwise(100),
    )
    columns = {"group": "size", "provider": "seller", "items": items, "by": "region"}
    for more, cause in [
        ({"max_per_provider": 1}, "too few"),
        ({"capacity": "places"}, "no capacity"),
    ]:
        model = Reranker(4, min_share={"small": 0.3}, **more)
        missed(model, table, "'small'", **columns)
        assert [entry["cause"] for entry in model.unserved_ if entry["segment"] is None] == [cause]
