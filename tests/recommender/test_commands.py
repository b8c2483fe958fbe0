import io
import json

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, load

GROUPED = ["ratings.csv", "--users", "people.csv", "--items", "goods.csv", "--user-group", "team"]


def table(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


@pytest.fixture
def trained(cli, files):
    assert cli("train", "recommender", *GROUPED, "--l1", 0.1, "-o", "model").status == 0
    return load("model")


def test_training_and_recommending_equal_the_library(cli, files, shop):
    flags = ["--shares", "a=1, b=3", "--balance", 40, "--use-ratings", "--min-rating", 2, "--l2", 9]
    run = cli("train", "recommender", *GROUPED, *flags, "-o", "model")
    assert run.status == 0
    assert "Converged" in run.out
    assert "personal data" in run.err
    assert cli("recommend", "model", "-k", 3, "-o", "lists.parquet") == (0, "", "")
    model = BalancedSLIM(shares={"a": 1, "b": 3}, balance=40, use_ratings=True, min_rating=2, l2=9)
    expected = model.fit(shop[0], user_group=shop[1]["user", "team"]).recommend(k=3)
    assert pl.read_parquet("lists.parquet").equals(expected)


def test_the_summary_gives_the_balance_reached(cli, files):
    run = cli("train", "recommender", *GROUPED, "--user-group", "age", "-o", "model", "--json")
    summary, hoods = json.loads(run.out), load("model").neighborhoods()
    assert summary["imbalance"] == pytest.approx(hoods["imbalance"].mean())
    assert {group["name"]: group["mean_share"] for group in summary["groups"]} == pytest.approx(
        {name[6:]: hoods[name].mean() for name in hoods.columns if name.startswith("share_")}
    )
    assert len(summary["groups"]) == 4


def test_users_and_items_can_be_chosen(cli, trained, files):
    (files / "few.csv").write_text("User ID\nu003\nghost\n")
    (files / "stock.csv").write_text("item\n" + "\n".join(f"i{n:03}" for n in range(12)))
    (files / "gone.csv").write_text("item\ni004\n")
    run = cli(
        "recommend", "model", "--users", "few.csv", "--allow", "stock.csv", "--bar", "gone.csv"
    )
    lists = table(run.out)
    allowed = [f"i{n:03}" for n in range(12) if n != 4]
    assert lists.filter(fallback="false")["item"].to_list() == (
        trained.top_items("u003", allowed=allowed).items
    )
    assert set(lists.filter(fallback="true")["user"]) == {"ghost"}
    assert "'ghost'" in run.err
    assert cli("recommend", "model", "--for", "ghost", "--unknown", "error").status == 2


def test_new_users_come_from_a_history(cli, trained, files):
    expected = trained.top_items(history=["i001", "i002"], group="b").items
    (files / "one.csv").write_text("item\ni001\ni002\n")
    (files / "many.csv").write_text("who;what;team\n007;i001;B\n007;i002;B\n7;i009;B\n")
    run = cli("recommend", "model", "--history", "one.csv", "--as-group", "b")
    assert table(run.out)["item"].to_list() == expected
    columns = ["--user", "who", "--item", "what", "--user-group", "team"]
    lists = table(cli("recommend", "model", "--history", "many.csv", *columns).out)
    assert lists.filter(user="007")["item"].to_list() == expected
    assert set(lists["user"]) == {"007", "7"}


def test_a_target_is_met_stored_and_audited(cli, files, shop):
    target = ["--category", "kind", "--equity", 0.05, "-k", 4]
    run = cli("train", "recommender", *GROUPED, *target, "-o", "model", "--json")
    assert run.status == 0
    shown = table(cli("recommend", "model").out).join(shop[1], on="user").join(shop[2], on="item")
    sizes = dict(shop[1]["team"].value_counts().iter_rows())
    audit = json.loads(run.out)["audit"]
    equities = [finding for finding in audit["findings"] if finding["metric"] == "equity"]
    assert len(equities) == 3
    assert audit["baseline"]["changes"]
    for finding in equities:
        a, b = (
            len(shown.filter(team=team, kind=finding["category"])) / sizes[team] for team in "ab"
        )
        assert finding["value"] == pytest.approx(a / b)
        assert 1 / 1.05 <= a / b <= 1.05


def test_an_impact_target_is_audited_against_the_pool(cli, files):
    target = ["--items", "goods.csv", "--item-group", "maker", "--min-impact", 0.97, "--pool", 15]
    run = cli("train", "recommender", "ratings.csv", *target, "-k", 3, "-o", "model", "--json")
    result = json.loads(run.out)
    ratios = [f["value"] for f in result["audit"]["findings"] if f["metric"] == "impact_ratio"]
    assert min(ratios) == pytest.approx(result["fix"]["outcomes"][0]["reached"])
    assert min(ratios) >= 0.97


def test_a_missed_target_exits_3_with_the_model_written(cli, files):
    target = ["--category", "kind", "--equity", 0.001, "-k", 4, "--pool", 4]
    run = cli("train", "recommender", *GROUPED, *target, "-o", "model")
    assert run.status == 3
    assert "missed" in run.err
    assert load("model").satisfied_ is False


def test_names_stay_text(cli, files, shop):
    ratings, people, _ = shop
    ratings.with_columns(pl.col("item").replace("i001", "=1+1")).write_csv("ratings.csv")
    names = {"a": "<b>x</b>", "b": "[red]$y$"}
    people.with_columns(pl.col("team").replace(names)).write_csv("people.csv")
    run = cli("train", "recommender", *GROUPED, "-o", "model", "--report", "page.html")
    assert all(name in run.out for name in names.values())
    assert "&lt;b&gt;x" in (files / "page.html").read_text()
    assert "'=1+1" in table(cli("recommend", "model", "-k", 40).out)["item"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "nowhere/model"], "folder does not exist"),
        (["--neighbors", "both"], "'users', 'items'"),
        (["--shares", "a=half"], "F=0.4"),
        (["--equity", 0.1], "--category"),
        (["--min-impact", 0.9], "--group"),
        (["--pool", 50], "state a target"),
        (["--category", "colour"], "no column 'colour'"),
        (["--protected", "c"], "no group 'c'"),
        (["--user", "item"], "both the users and the items"),
        (["-k", 0], "k must"),
    ],
)
def test_bad_training_options_are_named(cli, files, flags, message):
    run = cli("train", "recommender", *GROUPED, "-o", "model", *flags)
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert not (files / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ratings.csv"], "not an evenrank model"),
        (["model", "--as-group", "a"], "--history"),
        (["model", "--for", "u001", "--users", "people.csv"], "not both"),
        (["model", "--allow", "people.csv"], "people.csv"),
        (["model", "--history", "ratings.csv", "--as-group", "c"], "no group 'c'"),
    ],
)
def test_bad_requests_are_named(cli, trained, arguments, message):
    run = cli("recommend", *arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_a_movielens_folder_needs_no_side_tables(cli, real_data, tmp_path):
    data, model = real_data / "ml-100k", tmp_path / "model"
    assert cli("train", "recommender", data, "--user-group", "gender", "-o", model).status == 0
    lists = table(cli("recommend", model).out)
    assert np.array_equal(lists["user"].value_counts()["count"], [10] * 943)
    assert load(model).neighborhoods()["group"].value_counts().sort("group").rows() == [
        ("F", 273),
        ("M", 670),
    ]


def test_a_checkpoint_is_reused_only_for_the_same_problem(cli, files):
    command = ["train", "recommender", *GROUPED, "--checkpoint", "blocks"]
    assert cli(*command, "-o", "first").status == cli(*command, "-o", "again").status == 0
    assert (files / "first").read_bytes() == (files / "again").read_bytes()
    refused = cli(*command, "--l2", 7, "-o", "other")
    assert refused.status == 2
    assert "checkpoint" in refused.err


def test_an_approximate_fit_says_how_far_it_is_from_the_optimum(cli, files):
    assert cli("train", "recommender", *GROUPED, "-o", "exact").status == 0
    run = cli("train", "recommender", *GROUPED, "--max-neighbors", 6, "-o", "rough")
    exact, rough = load("exact"), load("rough")
    assert rough.neighborhoods()["neighbors"].max() <= 6
    assert rough.gap_ == pytest.approx(rough.objective_ / exact.objective_ - 1, rel=0.2)
    assert f"{rough.gap_:.2%} above" in run.out


def test_too_small_a_memory_budget_is_refused_with_the_figure(cli, files):
    run = cli("train", "recommender", *GROUPED, "--memory-budget", 1e-6, "-o", "model")
    assert run.status == 2
    assert "GB" in run.err


def test_an_input_is_never_overwritten(cli, trained):
    for command in (["recommend", "model"], ["train", "recommender", "ratings.csv"]):
        run = cli(*command, "-o", f"./{command[-1]}")
        assert run.status == 2
        assert "also an input" in run.err
