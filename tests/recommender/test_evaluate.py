import json

import numpy as np
import polars as pl
import pytest
from recommender.shop import KINDS

import evenrank
from evenrank import BalancedSLIM
from evenrank.data.interaction_table import read_interactions
from evenrank.evaluation.sweep import shared_among
from evenrank.fairness.judging import check_target
from evenrank.limits import MAX_SETTINGS
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker import reranking
from evenrank.models.slim.splits import random_split, time_split

SIDES = ["--users", "people.csv", "--items", "goods.csv"]
GROUPED = ["ratings.csv", *SIDES, "--user-group", "team", "--category", "kind", "-k", 5]
K = 5


def evaluate(cli, *arguments):
    run = cli("evaluate", "recommender", *arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


def value(system, metric, **fields):
    fields = {"group": None, "category": None, **fields}
    (found,) = (
        finding["value"]
        for finding in system["findings"]
        if finding["metric"] == metric and fields.items() <= finding.items()
    )
    return found


def plain_accuracy(lists, test):
    """NDCG, precision and recall, averaged over the test's users."""
    figures = []
    for (user,), rows in test.group_by("user"):
        hits = np.array([item in rows["item"] for item in lists.filter(user=user)["item"]], float)
        discounts = 1 / np.log2(np.arange(K) + 2)
        ndcg = hits @ discounts[: len(hits)] / discounts[: len(rows)].sum()
        figures.append([ndcg, hits.sum() / K, hits.sum() / len(rows)])
    return np.mean(figures, axis=0)


@pytest.mark.filterwarnings("ignore:no users have enough in common")
def test_a_test_file_gives_the_figures_of_plain_loops(cli, files, shop):
    ratings, people, goods = shop
    held_out = pl.col("timestamp") % 5 == 0
    train, test = ratings.filter(~held_out), ratings.filter(held_out)
    train.write_csv("ratings.csv")
    test.select(userId="user", itemId="item").write_csv("test.csv")

    result = evaluate(cli, *GROUPED, "--test", "test.csv")

    popular, plain, balanced = result["systems"]
    assert [each["name"] for each in result["systems"]] == ["Most popular", "SLIM-U", "BN-SLIM"]
    for system, params in [(popular, {"l1": 1e6}), (plain, {"balance": 0}), (balanced, {})]:
        model = BalancedSLIM(**params).fit(train, user_group=people["user", "team"])
        lists = model.recommend(k=K).join(people, on="user", maintain_order="left")
        found = [value(system, metric) for metric in ("ndcg", "precision", "recall")]
        assert found == pytest.approx(plain_accuracy(lists, test))
        in_a = test.join(people.filter(team="a"), on="user")
        assert value(system, "ndcg", group="a") == pytest.approx(plain_accuracy(lists, in_a)[0])
        assert system["item_coverage"] == lists["item"].n_unique() / 40
        for kind in KINDS:
            shown = lists.join(goods.filter(kind=kind), on="item")
            a, b = (len(shown.filter(team=t)) / len(people.filter(team=t)) for t in "ab")
            expected = pytest.approx(a / b) if b else None
            assert value(system, "equity", group="a", category=kind) == expected
    assert balanced["imbalance"] == pytest.approx(model.neighborhoods()["imbalance"].mean(), 1e-2)
    assert balanced["imbalance"] < plain["imbalance"] / 3


def test_the_groups_own_histories_stand_beside_equity(cli, files, shop):
    ratings, people, goods = shop
    result = evaluate(cli, *GROUPED, "--folds", 2)
    history = ratings.join(people.filter(team="a"), on="user").join(goods, on="item")
    share = history.group_by("user").agg((pl.col("kind") == "comic").mean())["kind"].mean()
    where = {"group": "a", "category": "comic"}
    assert value(result, "profile_share", **where) == pytest.approx(share)
    assert value(result, "mean_rating", **where) == pytest.approx(
        history.filter(kind="comic")["rating"].mean()
    )


def test_the_order_of_the_rows_changes_nothing(cli, files, shop):
    first = evaluate(cli, *GROUPED, "--folds", 2)
    shop[0].reverse().write_csv("ratings.csv")
    assert evaluate(cli, *GROUPED, "--folds", 2, "--jobs", 1) == first


def test_scores_get_a_pairwise_audit_on_both_sides(cli, files):
    result = evaluate(cli, *GROUPED, "--item-group", "maker", "--split", "user-time")["pairwise"]
    overall = value(result, "pairwise_error")
    by_users = sorted(value(result, "user_pairwise_error", group=team) for team in "ab")
    assert by_users[0] <= overall <= by_users[1] < 0.45
    assert 0 < value(result, "pairwise_error", group="small", versus="large") < 0.5
    assert value(result["baseline"], "pairwise_error") != overall
    assert not any(finding["metric"] == "ndcg" for finding in result["findings"])


def test_a_sweep_has_the_figures_of_separate_runs(cli, files):
    common = [*GROUPED, "--split", "time", "--tol", 1e-6]
    sweep = evaluate(cli, *common, "--balance", "1,100", "--l2", 5, "--l2", 50)
    points = {point["label"]: point for point in sweep["tradeoff"]["points"]}
    alone = evaluate(cli, *common, "--balance", 100, "--l2", 5)["systems"][-1]
    assert len(points) == 6
    assert points["BN-SLIM (l2 5, balance 100)"]["accuracy"] == pytest.approx(alone["ndcg"])
    assert max(points.values(), key=lambda point: point["accuracy"])["frontier"]


@pytest.mark.parametrize(
    "flags",
    [
        [*GROUPED, "--equity", "0.3,0.1"],
        ["ratings.csv", *SIDES, "--item-group", "maker", "--min-exposure", "0.9,0.99", "-k", 5],
    ],
)
def test_tighter_targets_move_along_the_fairness_axis(cli, files, flags):
    result = evaluate(cli, *flags, "--split", "user-time", "--report", "page.html")
    *_, loose, tight = result["tradeoff"]["points"]
    better = 1 if result["tradeoff"]["fairness"]["higher_is_better"] else -1
    assert better * (tight["fairness"] - loose["fairness"]) > 0
    assert "Accuracy against fairness" in (files / "page.html").read_text()


def test_without_groups_the_baseline_is_the_most_popular(cli, files):
    run = cli("evaluate", "recommender", "ratings.csv", "--folds", 2)
    assert run.status == 0
    assert "for SLIM and" in run.out
    assert "for Most popular" in run.out


def test_a_missed_target_exits_3(cli, files):
    run = cli("evaluate", "recommender", *GROUPED, "--folds", 2, "--equity", 0.001, "--pool", 5)
    assert run.status == 3
    assert "Profile share" in run.out


def test_a_user_who_is_only_in_the_test_file_is_counted(cli, files):
    (files / "test.csv").write_text("user,item\nstranger,brand new\n")
    run = cli("evaluate", "recommender", "ratings.csv", "--test", "test.csv", "--json")
    assert "1 users in the test data have no training" in run.err
    assert [system["ndcg"] for system in json.loads(run.out)["systems"]] == [0, 0]


def test_splits_hold_out_what_they_say(shop):
    data = read_interactions(shop[0], timed=True)
    assert (np.sum(random_split(data, 3, 0).folds, axis=0) == 1).all()
    (late,) = time_split(data, 0.25, per_user=False).folds
    assert data.times[late].min() > data.times[~late].max()
    assert late.sum() == len(data) // 4
    (late,) = time_split(data, 0.25, per_user=True).folds
    for user in range(80):
        of_user = data.user_codes == user
        assert late[of_user].sum() == of_user.sum() // 4
        assert (data.times[of_user & late] > data.times[of_user & ~late].max()).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--split", "latest"], "'random', 'time', 'user-time'"),
        (["--split", "time", "--timestamp", "rating", "--test-share", 0.01], "--split random"),
        (["--split", "time", "--test", "ratings.csv"], "not both"),
        (["--test", "ratings.csv"], "also in the training data"),
        (["--test", "people.csv"], "no item column"),
        (["--folds", 1], "folds must"),
        (["--l1", "small"], "--l1 takes numbers"),
        (["--balance", "1,5"], "nothing to balance"),
        (["--category", "kind", *SIDES], "--user-group"),
        (["--min-rating", 9], "nothing to find"),
    ],
)
def test_bad_options_are_named(cli, files, flags, message):
    run = cli("evaluate", "recommender", "ratings.csv", *flags)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_the_settings_of_a_sweep_share_the_error_rate_with_its_folds(shop, monkeypatch):
    levels = set()

    def recorded(audit_data, target, settings):
        levels.add(settings.confidence)
        return check_target(audit_data, target, settings)

    monkeypatch.setattr(reranking, "check_target", recorded)
    ratings, _, goods = shop
    swept = {"l2": [10, 100], "min_share": {"small": [0.01, 0.02, 0.03]}}
    evenrank.evaluate(
        BalancedSLIM(balance=0), ratings, items=goods, group="maker", k=K, folds=2, **swept
    )
    assert list(levels) == pytest.approx([1 - 0.05 / (2 * 2 * 3)])


def test_the_most_settings_and_folds_can_share_it():
    assert shared_among(MetricSettings(), MAX_SETTINGS * 5).confidence == pytest.approx(0.99995)
