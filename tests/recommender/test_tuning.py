"""`train recommender --tune`."""

import json

import numpy as np
import polars as pl
import pytest
from recommender.test_real_logs import DAY, START, ndcgs, shop

from evenrank import BalancedSLIM, load
from evenrank.errors import InputError
from evenrank.models.slim.tuning import cross_fitted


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
    assert {trial["neighbors"] for trial in found["trials"]} == {"users", "items"}
    flags = [
        part for name, value in best.items() for part in (f"--{name.replace('_', '-')}", value)
    ]
    measured = list(ndcgs(cli, tmp_path / "log.csv", "--split", "time", *flags).values())[-1]
    assert measured == pytest.approx(max(trial["ndcg"] for trial in found["trials"]))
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
    tried = {(trial["neighbors"], trial["l2"], trial["half_life"]) for trial in found["trials"]}
    assert tried == {("users", 5, 20)} and len(found["trials"]) == 3


def test_trying_many_settings_does_not_flatter_the_result():
    noise = np.random.default_rng(0).normal(size=(500, 400))
    found = cross_fitted(list(noise), np.arange(400) % 5)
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


@pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
def test_fit_tunes_as_the_command_does(tuned, tmp_path):
    found, _ = tuned(shop(), "-k", 5, "--l1", 1)
    model = BalancedSLIM(l1=1).fit(tmp_path / "log.csv", tune=True, k=5)
    assert model.tuning_.to_dict() == found
    assert model.recommend().equals(load(tmp_path / "model").recommend())
    used = model.neighbors_, model.l1_, model.l2_, model.half_life_
    assert used == tuple(found["settings"].values())
    assert model.get_params() == BalancedSLIM(l1=1).get_params()
    assert model.meet(capacity=80).tuning_ is not None
    assert model.fit(shop()).tuning_ is None


def test_bad_arguments_of_tuning_are_named():
    with pytest.raises(InputError, match="tune must be True or False"):
        BalancedSLIM().fit(shop(), tune="no")
    with pytest.raises(InputError, match="k= goes with tune=True"):
        BalancedSLIM().fit(shop(), k=5)
