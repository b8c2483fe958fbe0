"""The headline of an evaluation, and its --check and --strict, go by the held-out data."""

import numpy as np
import polars as pl
import pytest
from ranker.oracles import plain_rates
from verdicts.samples import (
    SLIM,
    applicants,
    catalogue,
    findings,
    likes,
    page_headlines,
    printed,
    quiet,
    terminal_verdicts,
    unwrapped,
)

from evenrank import load

pytestmark = quiet


def statuses(run, command):
    return [run(f"{command} {gate}").status for gate in ("", "--check", "--strict")]


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
@pytest.mark.parametrize(
    ("test", "verdict", "expected"),
    [
        ({"count": 300}, "pass", [0, 0, 0]),
        ({"count": 8}, "inconclusive", [0, 4, 3]),
        ({"bias": 2}, "fail", [0, 3, 3]),
    ],
)
def test_a_model_that_met_its_target_in_training(run, kind, test, verdict, expected):
    command = f"evaluate {kind} train.csv --test test.csv --group sex --features skill"
    command += " --tolerance 0.12"
    data = printed(run(f"{command} --json", train=applicants(), test=applicants(1, **test)))
    assert data["satisfied"]
    assert data["verdict"] == verdict
    assert statuses(run, command) == expected


def test_a_held_out_miss_leads_the_page(run):
    command = "evaluate ranker train.csv --test test.csv --group sex --features skill"
    tables = {"train": applicants(), "test": applicants(1, bias=2)}
    result = run(f"{command} --tolerance 0.12 --report page.html", **tables)
    assert result.out.startswith("FAIL: On the held-out data")
    assert terminal_verdicts(result.out) == page_headlines("page.html") == ["fail"]


def test_trees_that_meet_compas_in_training_lead_with_the_held_out_doubt(cli, real_data):
    folder = real_data / "compas"
    flags = "--group race --drop sex,age_band --model trees"
    tables = folder / "earlier.csv", "--test", folder / "later.csv"
    result = cli("evaluate", "ranker", *tables, *flags.split())
    assert result.status == 0
    assert result.out.startswith("INCONCLUSIVE: On the held-out data")
    assert terminal_verdicts(result.out) == ["inconclusive"]
    assert "In training, the tolerance of 0.01 was met" in unwrapped(result.out)


@pytest.mark.parametrize(
    ("target", "verdict", "expected"), [(0.3, "pass", [0, 0, 0]), (0.9, "inconclusive", [0, 4, 3])]
)
def test_a_recommender_whose_fitted_lists_meet_the_target(run, target, verdict, expected):
    command = f"evaluate recommender likes.csv --items items.csv --group seller -k 3 {SLIM}"
    command += f" --folds 2 --min-impact {target}"
    data = printed(run(f"{command} --json", likes=likes(count=300), items=catalogue()))
    assert data["systems"][-1]["satisfied"]
    assert data["verdict"] == verdict
    assert statuses(run, command) == expected


def test_a_recommender_with_no_target_is_checked_by_its_audit(run):
    # Nearly all that is liked is seller a's, and so is nearly all that is recommended.
    log = likes(count=300).filter((pl.col("item") % 3 == 0) | (pl.col("user") < 20))
    command = f"evaluate recommender likes.csv --items items.csv --group seller -k 3 {SLIM}"
    command += " --folds 2"
    assert printed(run(f"{command} --json", likes=log, items=catalogue()))["verdict"] == "fail"
    assert statuses(run, command) == [0, 3, 3]


GAPS = {"continuous": "--attribute age", "user_group": "--user-group region"}


@pytest.mark.parametrize(
    ("constraint", "lists"),
    [("continuous", 60), ("continuous", 1), ("user_group", 60), ("user_group", 2)],
)
def test_the_held_out_gap_is_that_of_its_definition(run, constraint, lists):
    # Whole-number features make ties in score, beside those in age and label.
    train, test = (applicants(seed).with_columns(pl.col("skill").round()) for seed in (0, 1))
    test = test.with_columns(pl.col("query") % lists)
    flags = f"train.csv {GAPS[constraint]} --features skill --tolerance 0.2"
    data = printed(run(f"evaluate ranker {flags} --test test.csv --json", train=train, test=test))
    assert run(f"train ranker {flags} -o model").status == 0
    groups = test["age"] if constraint == "continuous" else (test["region"] == "north").cast(int)
    scores = load("model").predict(test)
    gap = np.ptp(plain_rates(constraint, test["query"], test["label"], groups, scores))
    assert gap > 0
    assert data["settings"][0]["gaps"][constraint] == pytest.approx(gap)
    assert f" is {gap:.3f}" in data["summary"]
    if constraint == "user_group":
        assert findings(data["audit"], "user_group_gap")[0]["value"] == pytest.approx(gap)


@pytest.mark.parametrize("constraint", GAPS)
def test_a_held_out_gap_in_age_or_between_users_decides(run, constraint):
    test = applicants(1, 200)
    skill = {
        "continuous": pl.col("skill") + pl.col("age"),
        "user_group": pl.when(region="north").then("skill").otherwise("tenure"),
    }[constraint]
    command = f"evaluate ranker train.csv --test test.csv {GAPS[constraint]} --features skill"
    command += " --tolerance 0.15 --strict"
    even = run(command, train=applicants(), test=test)
    uneven = run(command, test=test.with_columns(skill=skill))
    assert (even.status, terminal_verdicts(even.out)) == (0, ["pass"])
    assert (uneven.status, terminal_verdicts(uneven.out)) == (3, ["fail"])
    assert f"{constraint.replace('_', '-')} gap" in unwrapped(uneven.out.split("\n\n")[0])


def test_a_grid_of_tolerances_leads_with_the_tightest_that_holds(run):
    command = "evaluate ranker train.csv --test test.csv --group sex --features skill --json"
    tables = {"train": applicants(), "test": applicants(1, 200, bias=0.5)}
    data = printed(run(f"{command} --tolerance 0.9,0.5,0.1 --strict", **tables))
    assert [setting["verdict"] == "pass" for setting in data["settings"]] == [False, True, True]
    assert data["verdict"] == "pass"
    assert "at most 0.5" in data["summary"]


@pytest.mark.parametrize("grid", ["0.1,1000", "1000,0.1"])
def test_a_grid_of_penalties_leads_with_the_most_accurate(run, grid):
    log = likes().with_columns(item=pl.col("item") // 2 + 15 * (pl.col("user") % 2)).unique()
    command = f"evaluate recommender likes.csv -k 3 --folds 2 --l2 1 --l1 {grid} --json"
    data = printed(run(command, likes=log))
    accuracy = {system["name"]: system["ndcg"] for system in data["systems"] if system["settings"]}
    assert len(set(accuracy.values())) == 2
    assert data["tested"] == max(accuracy, key=accuracy.get)


@pytest.mark.parametrize("grid", ["0.2,0.3,0.95", "0.95,0.3,0.2"])
def test_a_grid_of_targets_leads_with_the_strictest_that_holds(run, grid):
    command = f"evaluate recommender likes.csv --items items.csv --group seller -k 3 {SLIM}"
    command += f" --folds 2 --min-impact {grid} --json"
    data = printed(run(command, likes=likes(count=300), items=catalogue()))
    assert data["verdict"] == "pass"
    assert "at least 0.3" in data["summary"]
