"""Recency, damped counts, repeats, and the popular list under a target."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning, InputError

USERS, ITEMS, DAY, START = 80, 30, 86_400, 1_700_000_000
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def shop(seed=0, rows=900):
    """Items come into fashion in turn, over 100 days. Some pairs recur."""
    rng = np.random.default_rng(seed)
    days = rng.uniform(0, 100, rows)
    item = np.clip(days * 0.3 + rng.normal(0, 4, rows), 0, ITEMS - 1).astype(int)
    seconds = (START + days * DAY).astype(int)
    return pl.DataFrame({"user": rng.integers(USERS, size=rows), "item": item, "time": seconds})


def scores_of(model, **request):
    found = np.full((USERS, ITEMS), np.nan)
    lists = model.recommend(k=ITEMS, **request)
    found[lists["user"], lists["item"]] = lists["score"]
    return found


def plain_scores(log, model, half_life):
    last = log.group_by("user", "item").agg(pl.max("time"))
    liked, weights = np.zeros((2, USERS, ITEMS))
    liked[last["user"], last["item"]] = 1
    ages = (log["time"].max() - last["time"]).to_numpy() / DAY
    weights[last["user"], last["item"]] = 0.5 ** (ages / half_life)
    W, recent = model.weights_.toarray(), weights.sum(axis=0)
    scores = W @ liked if model.neighbors_ == "users" else liked @ W.T
    scores *= np.sqrt((recent + weights.sum() / liked.sum()) / (liked.sum(axis=0) + 1))
    return scores + scores.sum(axis=1, keepdims=True) * recent / recent.sum(), liked > 0, recent


@pytest.mark.parametrize("side", ["users", "items"])
@pytest.mark.parametrize("repeats", [False, True])
def test_scores_under_a_half_life_are_those_of_the_formula(side, repeats, tmp_path):
    log = shop()
    BalancedSLIM(neighbors=side, half_life=7, repeats=repeats).fit(log).save(tmp_path / "model")
    model = load(tmp_path / "model")
    expected, is_seen, recent = plain_scores(log, model, 7)
    np.testing.assert_allclose(
        scores_of(model), np.where(is_seen & (not repeats), np.nan, expected), 1e-4
    )
    assert model.top_items("stranger", 5).items == np.argsort(-recent)[:5].tolist()
    items, scores, _ = model.top_items(3)
    why = model.explain(3, items[0])
    assert why.score == pytest.approx(scores[0], 1e-4) and why.trend > 0
    assert why.neighbors["contribution"].sum() + why.trend == pytest.approx(why.score)


@pytest.mark.parametrize("repeats", [False, True])
def test_a_new_user_gets_what_a_known_one_with_that_history_does(repeats):
    log = shop()
    model = BalancedSLIM(half_life=7, repeats=repeats).fit(log)
    np.testing.assert_allclose(scores_of(model, history=log), scores_of(model), 1e-4)
    history = log.filter(user=3)["item"].to_list()
    assert model.top_items(history=history).items == model.top_items(3).items


def test_any_spelling_of_the_times_gives_the_same_lists():
    log, seconds = shop(), pl.col("time")
    expected = scores_of(BalancedSLIM(half_life=7).fit(log))
    moment = pl.from_epoch(seconds)
    compact = moment.dt.strftime("%Y%m%d%H%M%S").cast(int)
    for times in (seconds * 1000, moment, moment.cast(str), compact):
        model = BalancedSLIM(half_life=7).fit(log.select("user", "item", at=times), timestamp="at")
        np.testing.assert_allclose(scores_of(model), expected, 1e-5)


@pytest.mark.parametrize(
    ("log", "half_life", "cause"),
    [
        (shop().drop("time"), 7, "timestamp"),
        (shop().with_columns(time=pl.int_range(pl.len())), 7, "needs dates or Unix times"),
        (shop(), 0, "half_life"),
    ],
)
def test_a_half_life_that_cannot_be_applied_is_refused(log, half_life, cause):
    with pytest.raises(InputError, match=cause):
        BalancedSLIM(half_life=half_life).fit(log)


def test_a_stray_date_in_the_future_is_named():
    log = shop().with_columns(shop()["time"].scatter(0, 4_000_000_000))
    with pytest.warns(DataWarning, match="but for 1 interaction, up to 2096"):
        BalancedSLIM(half_life=7).fit(log)


def test_a_return_makes_no_purchase_recent():
    log = shop().with_columns(rating=1)
    returns = log.filter(item=0).with_columns(
        time=log["time"].max() + DAY * pl.lit(1, pl.Int64), rating=-1
    )
    lists = [
        BalancedSLIM(half_life=7).fit(table).top_items("x") for table in (log, log.vstack(returns))
    ]
    assert lists[0] == lists[1]


def test_a_column_of_times_that_serves_nothing_is_pointed_out():
    with pytest.warns(DataWarning, match="serves only a half-life"):
        BalancedSLIM().fit(shop(), timestamp="time")


def test_repeats_leave_out_what_was_not_liked():
    log = shop().unique(["user", "item"]).with_columns(rating=pl.col("item") % 2)
    model = BalancedSLIM(repeats=True).fit(log)
    for found in (scores_of(model), scores_of(model, history=log)):
        assert np.array_equal(np.isnan(found[log["user"], log["item"]]), log["rating"] == 0)


def test_damped_counts_are_their_logarithms_and_raw_ones_are_warned_of(recwarn):
    log = shop().unique(["user", "item"], maintain_order=True)
    log = log.with_columns(rating=np.ceil(np.random.default_rng(0).lognormal(1, 2, len(log))))
    damped = BalancedSLIM(damp=True).fit(log)
    by_hand = log.with_columns((pl.col("rating") + 1).log(2))
    expected = scores_of(BalancedSLIM(use_ratings=True).fit(by_hand))
    assert not [warning for warning in recwarn if "look like counts" in str(warning.message)]
    for found in (scores_of(damped), scores_of(damped, history=log)):
        np.testing.assert_allclose(found, expected, atol=2e-3)
    with pytest.warns(DataWarning, match="look like counts"):
        BalancedSLIM(use_ratings=True).fit(log)


def ndcgs(cli, *arguments):
    systems = json.loads(cli("evaluate", "recommender", *arguments, "--json").out)["systems"]
    return {system["name"]: system["ndcg"] for system in systems}


@pytest.mark.parametrize("by_table", [False, True])
def test_evaluation_knows_no_later_date_and_finds_repeats(by_table, cli, tmp_path):
    """Before the cut, item 1 is the latest fashion. After it, all buy item 0 once more."""
    people = np.arange(40)
    stages = [(0, 0, people), (2, 1, people), (1, 50, people[:30]), (3, 2, people[:10])]
    past, later = (
        pl.concat(
            pl.DataFrame({"user": users, "item": item, "time": START + day * DAY})
            for item, day, users in periods
        )
        for periods in (stages, [(0, 99, people[:29]), (4, 99, people[:1])])
    )
    (past if by_table else pl.concat([past, later])).write_csv(log := tmp_path / "log.csv")
    later.write_csv(tmp_path / "later.csv")
    split = ["--test", tmp_path / "later.csv"] if by_table else ["--split", "time"]
    split += [] if by_table else ["--test-share", 0.2]
    found = ndcgs(cli, log, *split, "--repeats", "--half-life", 1000, "-k", 1)
    assert found["Recently popular"] == 0
    assert ndcgs(cli, log, *split, "--repeats", "-k", 1)["Most popular"] == 1
    run = cli("evaluate", "recommender", log, "--repeats", "--split", "random")
    assert "no repeat to find" in run.err


def test_an_unknown_users_list_follows_the_target():
    log = shop().with_columns(
        size=pl.when(pl.col("item") < 8).then(pl.lit("small")).otherwise(pl.lit("big"))
    )
    model = BalancedSLIM(half_life=30, balance=0).fit(log, group="size")
    before = model.top_items("stranger", 5)
    after = model.meet(k=5, min_share={"small": 0.4}).top_items("stranger")
    assert min(before.items) >= 8 > min(after.items) and after.fallback
    assert model.recommend(["stranger", 1]).head(5)["item"].to_list() == after.items
