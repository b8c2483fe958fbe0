"""`train recommender --tune`."""

import json

import numpy as np
import polars as pl
import pytest
from recommender.test_real_logs import DAY, START, ndcgs, shop

from evenrank import BalancedSLIM, load
from evenrank.evaluation.recommender.tuning import Trial, _chosen_by_others


@pytest.fixture
def tuned(cli, tmp_path):
    def run(log, *flags):
        log.write_csv(path := tmp_path / "log.csv")
        given = "train", "recommender", path, "--tune", "-o", tmp_path / "model", *flags
        return json.loads(cli(*given, "--json").out)["tuning"], " ".join(cli(*given).out.split())

    return run


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
def test_the_best_trial_is_refitted_and_has_the_ndcg_that_evaluate_gives(tuned, cli, tmp_path):
    found, text = tuned(shop())
    best = found["settings"]
    assert best["half_life"] <= 14 and found["ndcg"] > found["untuned_ndcg"] + 0.1
    assert {own["neighbors"] for own in found["trials"]} == {"users", "items"}
    flags = [part for name, own in best.items() for part in (f"--{name.replace('_', '-')}", own)]
    measured = list(ndcgs(cli, tmp_path / "log.csv", "--split", "time", *flags).values())[-1]
    assert measured == pytest.approx(max(own["ndcg"] for own in found["trials"]))
    refitted = BalancedSLIM(**best).fit(tmp_path / "log.csv")
    assert load(tmp_path / "model").recommend().equals(refitted.recommend())
    # Everyone here follows the same fashion, so there is nothing else to learn.
    assert found["lead"][0] < 0 and "model beats" not in text and "recent popularity" in text


def test_tastes_beat_popularity_on_a_random_split(tuned):
    rng = np.random.default_rng(0)
    user = rng.integers(100, size=900)
    found, text = tuned(
        pl.DataFrame({"user": user, "item": user % 4 * 15 + rng.integers(15, size=900)})
    )
    assert "model beats the most popular items" in text and "a random fifth" in text
    assert found["settings"]["half_life"] is None


def test_what_is_given_and_the_balanced_side_are_kept(tuned):
    log = shop().with_columns(sex=pl.col("user") % 2)
    found, _ = tuned(log, "--user-group", "sex", "--l2", 5, "--half-life", 20)
    tried = {(own["neighbors"], own["l2"], own["half_life"]) for own in found["trials"]}
    assert tried == {("users", 5, 20)} and len(found["trials"]) == 3


def test_trying_many_settings_does_not_flatter_the_result():
    noise = np.random.default_rng(0).normal(size=(500, 400))
    found = _chosen_by_others([Trial({}, own) for own in noise], np.arange(400) % 5)
    assert noise.mean(axis=1).max() > 0.12 > abs(found.mean())


def test_too_few_users_are_refused(cli, tmp_path):
    shop(rows=40).write_csv(path := tmp_path / "log.csv")
    assert "likings of 20 users" in cli("train", "recommender", path, "--tune", "-o", "m").err


@pytest.mark.parametrize(("squeeze", "flags"), [(1, ["--half-life", 365]), (200, [])])
def test_popularity_gets_its_best_half_life_whatever_the_models_is(tuned, squeeze, flags):
    log = shop().with_columns(time=START + (pl.col("time") - START) // squeeze)
    found, text = tuned(log, "--neighbors", "items", "--l1", 1, "--l2", 100, *flags)
    assert found["popular_half_life"] <= 14 / squeeze and "model beats" not in text


def test_repeats_are_tuned_on_the_latest_rows_though_every_pair_is_old(tuned):
    first = shop().with_columns(time=START)
    log = pl.concat(first.with_columns(pl.col("time") + week * 7 * DAY) for week in range(8))
    found, _ = tuned(log, "--repeats", "--neighbors", "items")
    assert found["users"] == 80 and "latest 20%" in found["split"]
