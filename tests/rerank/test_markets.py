"""Shares, floors, capacities, caps and segments, against SciPy's solver given the whole problem."""

import numpy as np
import polars as pl
import pytest
from rerank.markets import COLUMNS, WrittenOut, market, random_target

from evenrank import Reranker
from evenrank.models.reranker.solvers import flow

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

FLOWS = [
    {"min_share": {"small": 0.35}},
    {"max_share": {"large": 0.3, "mid": 0.4}},
    {"provider_floor": 0.8},
    {"capacity": 7},
    {"capacity": "places"},
    {"max_per_provider": 1},
    {"min_impact": 0.9},
    {"provider_floor": 0.6, "capacity": 8, "max_per_provider": 2, "min_share": {"small": 0.3}},
]
OTHERS = [
    {"min_share": {"small": 0.35}, "share_of": "exposure"},
    {"min_exposure": 0.9, "equity": 0.1},
    {"min_exposure": 0.9, "min_impact": 0.95},
    {"provider_floor": 0.7, "equity": 0.1},
    {"min_exposure": 0.8, "max_per_provider": 1, "capacity": 8},
]


def solved(table, items, target, by=None):
    model = Reranker(**target, max_changed=None, whole_pool=True)
    fixed = model.fit_transform(table, items=items, by=by or (), **COLUMNS)
    oracle = WrittenOut(table, items, target, by)
    assert model.satisfied_ == oracle.holds(fixed)
    return model, fixed, oracle


def assert_near_the_least_loss(fixed, oracle, factor):
    assert oracle.holds(fixed)
    top = oracle.best(fair=False, whole=False)
    loss = top - oracle.total(fixed)
    # The linear bound is quick, and settles most cases.
    if loss > factor * (top - oracle.best(whole=False)) + 1e-6:
        assert loss <= factor * (top - oracle.best(gap=1e-5)) + 1e-6


@pytest.mark.parametrize("by", [None, "region"])
@pytest.mark.parametrize("target", FLOWS, ids=str)
def test_flow_targets_are_within_a_hundredth_of_the_least_loss(target, by):
    # SciPy takes long over a ratio in segments, unless the table is short.
    lists = 40 if by and "min_impact" in target else 60
    table, items = market(1, lists, length=14, items=50, sellers=10, nested=True)
    _, fixed, oracle = solved(table, items, {"k": 4, **target}, by)
    assert_near_the_least_loss(fixed, oracle, 1.01)


@pytest.mark.parametrize("target", OTHERS, ids=str)
def test_crossing_targets_are_within_a_tenth_of_the_least_loss(target):
    table, items = market(2, lists=60, length=14, items=50, sellers=10)
    _, fixed, oracle = solved(table, items, {"k": 4, **target})
    assert_near_the_least_loss(fixed, oracle, 1.1)


@pytest.mark.parametrize("seed", range(24))
def test_random_combinations_are_met_whenever_they_can_be(seed):
    rng, lists = np.random.default_rng(seed), [8, 50][seed % 2]
    table, items = market(seed, lists, 8, items=16 + lists // 2, sellers=5, nested=seed % 4 > 1)
    if seed % 3 == 0:
        table = table.with_columns(pl.col("score").round())
    target, by = random_target(rng, lists, len(items), k=3), "region" if seed % 5 == 1 else None
    model, fixed, oracle = solved(table, items, target, by)
    if model.satisfied_:
        assert_near_the_least_loss(fixed, oracle, 1.1)
    else:
        assert oracle.best() is None
        assert model.unserved_ or any(outcome["reached"] is None for outcome in model.outcomes_)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("target", [FLOWS[2], FLOWS[3], FLOWS[7]], ids=str)
def test_a_flow_on_the_rows_in_doubt_finds_the_optimum_of_all(target, coarse, monkeypatch):
    monkeypatch.setattr(flow, "_ALL_ROWS_UP_TO", 0)
    table, items = market(3, lists=150, length=30, items=160, sellers=40, nested=True)
    if coarse:
        table = table.with_columns(pl.col("score").round())
    _, fixed, oracle = solved(table, items, {"k": 4, **target})
    assert_near_the_least_loss(fixed, oracle, 1.001)


def test_hundreds_of_floors_combine_with_exposure_and_equity():
    table, items = market(4, lists=120, length=30, items=400, sellers=250)
    target = {"k": 5, "provider_floor": 0.6, "equity": 0.1, "min_exposure": 0.8}
    _, fixed, oracle = solved(table, items, target)
    assert oracle.holds(fixed)
    top = oracle.best(fair=False, whole=False)
    assert top - oracle.total(fixed) <= 1.1 * (top - oracle.best(whole=False))


def many_groups(count, rows=6_000):
    rng = np.random.default_rng(count)
    group = rng.integers(0, count, rows)
    scores = rng.normal(size=rows) + 2 * group / count
    return pl.DataFrame({"query": np.arange(rows) // 30, "g": group, "score": scores})


def ratio_of(table, fixed):
    shown = np.bincount(fixed["g"].to_numpy(), minlength=table["g"].max() + 1)
    rates = shown / np.bincount(table["g"].to_numpy())
    return rates.min() / rates.max()


@pytest.mark.parametrize("count", [3, 50])
def test_a_looser_ratio_never_costs_more(count):
    table, totals = many_groups(count), []
    for ratio in (0.6, 0.8, 0.85, 0.89, 0.9, 0.91, 0.93, 0.959):
        fixed = Reranker(min_impact=ratio).fit_transform(table, group="g")
        assert ratio_of(table, fixed) >= ratio - 1e-12
        totals.append(fixed["score"].sum())
    assert totals == sorted(totals, reverse=True)


def test_two_hundred_groups():
    table = many_groups(200, 12_000)
    assert ratio_of(table, Reranker(min_impact=0.9).fit_transform(table, group="g")) >= 0.9 - 1e-12


@pytest.mark.parametrize("seed", range(10))
def test_a_small_table_of_many_groups_is_missed_only_if_no_choice_meets_it(seed):
    table, items = market(seed, lists=8, length=10, items=80, sellers=8)
    items = items.with_columns(size=pl.format("g{}", pl.col("item") % 7))
    model, _, oracle = solved(table, items, {"k": 3, "min_impact": [0.7, 0.8, 0.9][seed % 3]})
    assert model.satisfied_ == (oracle.best() is not None)


@pytest.mark.parametrize("target", [FLOWS[0], FLOWS[2]], ids=str)
def test_tiny_probabilities_are_not_taken_for_ties(target):
    table, items = market(5, lists=100, length=20, items=60, sellers=10, nested=True)
    odds = (7 * pl.col("score")).exp()
    table = table.with_columns(score=1e6 * odds / odds.sum().over("query"))
    _, fixed, oracle = solved(table, items, {"k": 4, **target})
    assert_near_the_least_loss(fixed, oracle, 1.01)
