"""What saved offsets say of new lists, and what is said of a saved re-ranker."""

import json
import warnings

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker
from evenrank.errors import TargetMissedWarning
from evenrank.fairness.chance import floor_p_value
from tests.server.clients import client_of
from tests.verdicts.shop import lowest_ratio, searches

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def lists(count=300, gap=0.6, seed=0):
    return searches([20] * count, gap=gap, seed=seed).drop("rank")


@pytest.fixture
def applied(cli, tmp_path):
    """Apply a model's offsets by the command. Gives the run, and the lists that it wrote."""

    def apply(model, table):
        model.save(tmp_path / "model")
        table.write_csv(new := tmp_path / "new.csv")
        done = cli("rerank", new, "--offsets", tmp_path / "model", "-o", tmp_path / "out.csv")
        return done, pl.read_csv(tmp_path / "out.csv")

    return apply


def is_warned_of(model, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.transform(table)
    return any(issubclass(each.category, TargetMissedWarning) for each in caught)


@pytest.fixture(scope="module")
def model():
    return Reranker(k=4, min_impact=0.85).fit(lists(3000), group="seller")


@pytest.mark.parametrize("names", [{}, {"new": "recent", "old": "established"}])
def test_a_miss_beyond_chance_writes_the_lists_and_exits_3(model, applied, names):
    drifted = lists(gap=1.2, seed=1)
    renamed = drifted.with_columns(pl.col("seller").replace(names))
    done, written = applied(model, renamed)
    assert (done.status, written.height, done.out[:4]) == (3, 1200, "FAIL")
    assert lowest_ratio(drifted.join(written, on="item", how="semi"), drifted) < 0.6
    assert is_warned_of(model, renamed)


def test_a_miss_by_chance_does_not(model, applied):
    batches = [lists(seed=seed) for seed in range(7, 19)]
    short = [batch for batch in batches if lowest_ratio(model.transform(batch), batch) < 0.85]
    assert len(short) >= 3
    assert not any(is_warned_of(model, batch) for batch in short)
    done, _ = applied(model, short[0])
    assert done.status == 0
    assert "Chance could explain that" in " ".join(done.out.split())


def test_a_single_list_is_never_judged():
    model = Reranker(k=150, min_impact=0.9).fit(searches([900] * 3), group="seller")
    assert not is_warned_of(model, searches([900], gap=3))


def test_a_share_and_a_floor(applied):
    def with_shops(table):
        return table.with_columns(shop=pl.format("{}{}", "seller", pl.col("item") % 4))

    for target in {"min_share": {"new": 0.35}}, {"provider_floor": 0.85}:
        model = Reranker(k=4, **target).fit(
            with_shops(lists(3000)), group="seller", provider="shop"
        )
        assert applied(model, with_shops(lists(seed=3)))[0].status == 0
        done, written = applied(model, with_shops(lists(gap=1.5, seed=3)))
        assert (done.status, (written["seller"] == "new").mean() < 0.2) == (3, True)


@pytest.mark.parametrize("count", [20, 300])
@pytest.mark.parametrize("kind", ["apart", "in pairs", "in a few lists"])
def test_false_alarms_and_power_of_the_test_of_a_floor(count, kind):
    random, queries = np.random.default_rng(0), np.repeat(np.arange(200), 4)
    share = 0.3 if kind == "in a few lists" else 1
    owed = np.append(np.full(count, share * len(queries) / count), np.ones(4) * (share < 1))

    def alarms(shown):
        found = []
        for _ in range(200):
            providers = random.integers(shown, size=(200, 4))
            if kind != "apart":
                providers[:, 1::2] = providers[:, ::2]
            providers[random.random(200) > share] = count + np.arange(4)
            found.append(floor_p_value(queries, providers.ravel(), owed) < 0.05)
        return np.mean(found)

    assert alarms(count) <= 0.05
    assert alarms(count // 5) >= 0.9 or kind == "in a few lists"


def test_a_capacity_allows_for_no_chance(applied):
    table = lists(10).with_columns(pl.col("item") % 20)
    most = Reranker(k=1, capacity=10).fit_transform(table)["item"].value_counts()["count"].max()
    model = Reranker(k=1, capacity=int(most)).fit(table)
    assert applied(model, table)[0].status == 0
    done, written = applied(model, pl.concat([table, table.with_columns(pl.col("query") + 10)]))
    assert (done.status, written["item"].value_counts()["count"].max()) == (3, 2 * most)


def test_a_category_that_the_fit_never_saw_is_judged(applied):
    table = lists(gap=0).with_columns(region=pl.col("query") % 2, kind=pl.lit("toys"))
    model = Reranker(k=4, equity=0.2).fit(table, user_group="region", category="kind")
    is_tool = pl.col("item") % 4 == 0
    new = table.with_columns(
        kind=pl.when(is_tool).then(pl.lit("toys|tools")).otherwise("kind"),
        score=pl.col("score") + 2 * is_tool * pl.col("region"),
    )
    done, _ = applied(model, new)
    assert (done.status, "'tools'" in done.out[:200]) == (3, True)


@pytest.mark.parametrize("count", [1, 60])
def test_show_leads_with_the_held_out_lists(cli, tmp_path, count):
    model = Reranker(k=10, min_impact=0.7).fit(lists(count), group="seller")
    model.save(tmp_path / "model")
    shown = cli("show", tmp_path / "model")
    lead = " ".join(shown.out.split()).partition("The target was met on the fitted lists")[0]
    assert (model.satisfied_, shown.status, "PASS" in shown.out) == (True, 0, False)
    assert ("unknown" if count == 1 else f"is {model.held_out_[0]['reached']:.3f}") in lead
    summary = json.loads(cli("show", tmp_path / "model", "--json").out)
    assert (summary["satisfied"], summary["held_out"]) == (True, model.held_out_)


def test_the_server_gives_the_held_out_checks(model):
    answer = client_of(model).get("/model").json()
    assert np.isclose(
        answer["details"]["held_out"][0]["value"], model.held_out_[0]["reached"], atol=0.01
    )
