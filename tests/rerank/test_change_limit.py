"""The limit on a list's changes, against brute force and SciPy's solver."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from rerank.markets import COLUMNS, WrittenOut, market, random_target

from evenrank import Reranker, load
from evenrank.models.base import fitted_state
from evenrank.models.reranker import reranking
from evenrank.models.reranker.slots import Cap, ChangeLimit, Slots
from evenrank.models.reranker.solvers import flow

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def uneven_market(seed, lists=40, length=12, **sizes):
    """A market in which some lists have far smaller scores than others, and so look cheap."""
    table, items = market(seed, lists, length, **sizes)
    scales = np.exp(np.random.default_rng(seed).normal(size=lists))
    return table.with_columns(pl.col("score") * scales[table["query"].to_numpy()]), items


def fitted(table, items, target, by=None, **settings):
    model = Reranker(**target, **settings, whole_pool=True)
    fixed = model.fit_transform(table, items=items, by=by or (), **COLUMNS)
    return model, fixed, fitted_state(model).offsets.max_changed


def changes(table, fixed, k):
    """For each list, its chosen rows from beyond its top k."""
    is_outsider = pl.col("score").rank("ordinal", descending=True).over("query") > k
    marked = table.with_columns(changed=is_outsider).join(fixed, on=["query", "item"], how="semi")
    return marked.group_by("query").agg(pl.sum("changed")).sort("query")["changed"].to_numpy()


def assert_least_limit_and_loss(table, items, target, start, factor, by=None):
    """The fit keeps the least limit from `start` that SciPy can, at nearly its least loss."""
    model, fixed, limit = fitted(table, items, target, by, max_changed=start)
    oracle = WrittenOut(table, items, target, by)
    if not model.satisfied_:
        assert oracle.best(gap=1) is None
        return None
    assert limit == start or oracle.limited(limit - 1).best(gap=1) is None
    limited = oracle.limited(limit)
    if not limited.holds(fixed):  # Only capacities can excuse that.
        hard = {name: target.get(name, target["k"]) for name in ("k", "max_per_provider")}
        hard["capacity"] = target["capacity"]
        assert WrittenOut(table, items, hard).limited(limit).best(gap=1) is None
        limited = oracle.limited(np.maximum(limit, changes(table, fixed, target["k"])))
        assert limited.holds(fixed)
    top = oracle.best(fair=False, whole=False)
    loss = top - oracle.total(fixed)
    if loss > factor * (top - limited.best(whole=False)) + 1e-6:
        assert loss <= factor * (top - limited.best(gap=1e-5)) + 1e-6
    return limit


@pytest.mark.parametrize(("cap", "has_bonuses"), [(0, False), (0, True), (1, False), (2, False)])
def test_a_list_makes_the_best_choice_within_its_limit(cap, has_bonuses):
    rng, n, k = np.random.default_rng(cap), 9, 4
    weights = 1 / np.log2(2 + np.arange(k)) if has_bonuses else np.ones(k)
    for _ in range(60):
        values, bonuses = rng.normal(size=n), rng.normal(size=n) * has_bonuses
        providers = rng.permutation(np.append(np.arange(4), rng.integers(0, 4, n - 4)))
        is_insider, most = rng.permutation(n) < k, rng.integers(0, 3)
        allowed = [
            np.array(rows)
            for rows in combinations(np.argsort(-values), k)
            if np.bincount(providers[list(rows)]).max() <= (cap or k)
        ]
        limit = max(most, min((~is_insider[rows]).sum() for rows in allowed))
        worths = [
            weights @ values[rows] + bonuses[rows].sum()
            for rows in allowed
            if (~is_insider[rows]).sum() <= limit
        ]
        slots = Slots(np.array([n]), k, 1, Cap(providers.astype(np.int32), cap, 4))
        slots = slots.limited(ChangeLimit(is_insider, np.array([most])))
        cells = np.arange(n, dtype=np.int32)
        rows = slots.fill(values, rng.random(n), cells, np.zeros(n), bonuses)
        assert (~is_insider[rows]).sum() <= limit
        assert weights @ values[rows] + bonuses[rows].sum() == pytest.approx(max(worths))


FLOWS = [
    {"min_share": {"small": 0.4}},
    {"max_share": {"large": 0.25, "mid": 0.4}},
    {"provider_floor": 0.9},
    {"capacity": 6},
    {"min_impact": 0.9},
    {"provider_floor": 0.9, "max_per_provider": 2},
    {"provider_floor": 0.6, "capacity": 7, "max_per_provider": 2, "min_share": {"small": 0.3}},
]
OTHERS = [
    {"min_share": {"small": 0.35}, "share_of": "exposure"},
    {"min_exposure": 0.9, "min_impact": 0.9},
    {"provider_floor": 0.7, "equity": 0.1},
    {"min_share": {"small": 0.4}, "max_per_provider": 1},
    {"min_exposure": 0.8, "max_per_provider": 2, "capacity": 7},
]


@pytest.mark.parametrize("by", [None, "region"])
@pytest.mark.parametrize("target", FLOWS, ids=str)
def test_flow_targets_are_within_a_hundredth_of_the_least_loss(target, by):
    table, items = uneven_market(1, 24 if by and "min_impact" in target else 40, nested=True)
    assert assert_least_limit_and_loss(table, items, {"k": 4, **target}, 1, 1.01, by)


@pytest.mark.parametrize("target", OTHERS, ids=str)
def test_crossing_targets_are_within_a_tenth_of_the_least_loss(target):
    table, items = uneven_market(2)
    assert assert_least_limit_and_loss(table, items, {"k": 4, **target}, 1, 1.1)


@pytest.mark.parametrize("seed", range(10))
def test_random_combinations_are_met_at_the_least_limit(seed):
    rng, lists = np.random.default_rng(seed), [8, 30][seed % 2]
    table, items = uneven_market(seed, lists, 8, items=30, sellers=5, nested=seed % 4 > 1)
    target, by = random_target(rng, lists, len(items), k=3), "region" if seed % 5 == 1 else None
    assert_least_limit_and_loss(table, items, target, seed % 3 // 2, 1.1, by)


@pytest.mark.parametrize("target", [FLOWS[2], FLOWS[5]], ids=str)
def test_a_flow_on_the_rows_in_doubt_finds_the_optimum_of_all(target, monkeypatch):
    monkeypatch.setattr(flow, "_ALL_ROWS_UP_TO", 0)
    table, items = uneven_market(3, 120, 30, items=160, sellers=40)
    assert assert_least_limit_and_loss(table, items, {"k": 4, **target}, 1, 1.001)


def ladder(lists=20, k=6):
    """In each list, k large rows outscore k small ones."""
    query, place = np.divmod(np.arange(2 * k * lists), 2 * k)
    size, scores = np.where(place < k, "large", "small"), -place * (1.0 + query)
    return pl.DataFrame({"query": query, "item": place, "size": size, "score": scores})


@pytest.mark.parametrize(("share", "limit"), [(0.2, 3), (0.5, 3), (0.55, 4), (0.8, 5), (0.9, 6)])
def test_the_default_is_half_and_rises_as_far_as_the_target_needs(share, limit, tmp_path):
    table, model = ladder(), Reranker(6, min_share={"small": share})
    fixed = model.fit_transform(table, group="size")
    assert model.satisfied_
    assert changes(table, fixed, 6).max() == limit
    assert model.cost_["new_list_limit"] is None
    model.save(tmp_path / "model")
    assert changes(table, load(tmp_path / "model").transform(table), 6).max() == limit


def test_a_target_out_of_reach_raises_the_limit_only_while_that_helps():
    table = ladder().filter(pl.col("item") < 10)
    model = Reranker(6, min_share={"small": 0.9})
    assert set(changes(table, model.fit_transform(table, group="size"), 6)) == {4}
    assert fitted_state(model).offsets.max_changed == 4
    assert [entry["cause"] for entry in model.unserved_] == ["too few"]


def test_a_provider_with_no_candidates_raises_nothing():
    table, items = uneven_market(4, 100, 20)
    table = table.join(items.filter(pl.col("seller") != "s1"), on="item", how="semi")
    model, fixed, limit = fitted(table, items, {"k": 4, "provider_floor": 0.7})
    assert [(entry["name"], entry["cause"]) for entry in model.unserved_] == [
        ("s1", "no candidates")
    ]
    assert limit == changes(table, fixed, 4).max() == 2
    unlimited = fitted(table, items, {"k": 4, "provider_floor": 0.7}, max_changed=None)[1]
    assert changes(table, unlimited, 4).max() > 2


def test_a_cap_raises_the_limit_of_its_own_list_alone():
    seller = pl.when((pl.col("query") == 19) & (pl.col("item") < 6)).then(0).otherwise("item")
    table = ladder().with_columns(seller=seller, item=pl.int_range(pl.len()))
    model = Reranker(6, min_share={"small": 0.3}, max_per_provider=1)
    fixed = model.fit_transform(table, group="size", provider="seller")
    for lists in (fixed, model.transform(table)):
        counts = changes(table, lists, 6)
        assert (counts[:19].max(), counts[19]) == (3, 5)


def test_capacities_spread_the_changes_that_they_force_and_come_first_in_new_lists(cli, tmp_path):
    table = ladder().with_columns(places=pl.when(pl.col("item") < 6).then(8))
    model = Reranker(6, capacity="places", max_changed=3)
    counts = changes(table, model.fit_transform(table), 6)
    assert model.satisfied_
    # The six best items fill 48 of 120 slots, and the limit allows 60 of the other 72.
    assert (counts.min(), counts.max(), counts.sum()) == (3, 4, 72)
    model.save(tmp_path / "model")
    best = load(tmp_path / "model").transform(table).filter(pl.col("item") < 6)
    assert len(best) == pytest.approx(48, abs=2)  # Held to 3 changes, they would keep 60.
    shown = " ".join(cli("show", tmp_path / "model").out.split())
    assert f"the offsets may replace {model.cost_['new_list_limit']} rows of each" in shown
    assert 3 < changes(table, model.transform(table), 6).max() <= model.cost_["new_list_limit"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("others", [{}, {"provider_floor": 0.5}], ids=str)
def test_under_capacities_a_lower_limit_leaves_the_worst_list_as_good_as_it_can_be(seed, others):
    table, items = uneven_market(seed, 40, 20)
    target = {"k": 6, "capacity": 7, **others}
    oracle = WrittenOut(table, items, target)
    least = next(most for most in range(7) if oracle.limited(most).best(gap=1) is not None)
    assert 1 < least < 6
    for start in range(least + 1):
        model, fixed, _ = fitted(table, items, target, max_changed=start)
        assert model.satisfied_
        assert changes(table, fixed, 6).max() == least


def test_one_list_that_must_change_wholly_does_not_excuse_the_others():
    # The last two lists have the same top k, with one place each, and only the last has more rows.
    is_apart = (pl.col("query") >= 18) & (pl.col("item") < 6)
    table = ladder().filter((pl.col("query") != 18) | (pl.col("item") < 6))
    table = table.with_columns(item=pl.col("item") + 100 * is_apart)
    table = table.with_columns(places=pl.when(item=pl.col("item") % 6).then(9))
    table = table.with_columns(places=pl.when(pl.col("item") >= 100).then(1).otherwise("places"))
    model = Reranker(6, capacity="places", max_changed=1)
    assert list(changes(table, model.fit_transform(table), 6)) == [3] * 18 + [0, 6]


def test_another_k_keeps_the_same_part_of_a_list():
    model = Reranker(5, min_share={"small": 0.2}).fit(ladder(), group="size")
    offsets = fitted_state(model).offsets
    assert [offsets.change_limit_at(k) for k in (1, 4, 5, 10)] == [1, 2, 3, 5]


def test_a_certificate_raises_the_limit_for_its_margin():
    table, _ = market(1, 1_500, 30, items=60)
    table = table.with_columns(size=pl.when(pl.col("score").rank().over("query") > 12).then(1))
    table = table.with_columns(pl.col("size").fill_null(0).cast(pl.String))
    table = table.filter(pl.len().over("query") == 30)
    model = Reranker(4, min_share={"0": 0.5}, confidence=0.9)
    assert changes(table, model.fit_transform(table, group="size"), 4).max() == 2
    assert model.certified_
    assert fitted_state(model).offsets.max_changed == 3
    assert (model.cost_["max_changed"], model.cost_["new_list_limit"]) == (2, 3)


@pytest.mark.parametrize("places", [60, 38])
def test_a_count_of_rows_finds_the_limit_of_a_share_with_one_solve(places, monkeypatch):
    limits, solve = [], reranking.find_multipliers
    monkeypatch.setattr(
        reranking, "find_multipliers", lambda *terms: limits.append(terms[1]) or solve(*terms)
    )
    table = ladder(4, 30).filter(pl.col("item") < places)
    model = Reranker(30, min_share={"small": 0.7}, max_changed=0)
    least = min(21, places - 30)
    assert changes(table, model.fit_transform(table, group="size"), 30).max() == least
    assert limits == [least, least]  # The second is for the held-out half.
