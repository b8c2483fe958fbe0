"""No check that rests on uncorrected clicks passes in any job, unless the user vouches for them."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest

from evenrank import FairObjective, FairRanker, Target, audit, evaluate, load, monitor

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
LOOSE = {"tolerance": 0.2}
RAW = "look like clicks"


@cache
def listings():
    """600 lists of 8 homes, ranked evenly by quality. Place p is seen 0.85^(p-1)."""
    rng = np.random.default_rng(3)
    quality = rng.normal(size=(600, 8))
    place = np.argsort(np.argsort(-quality - rng.normal(size=quality.shape))) + 1
    good = quality + rng.normal(size=quality.shape) > 0.3
    tapped = good & (rng.random(quality.shape) < 0.85 ** (place - 1))
    columns = {"quality": quality, "place": place, "good": good, "tapped": tapped}
    table = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    query = np.arange(table.height) // 8
    return table.with_columns(
        query=query, week=query % 3, guest=query % 2, host=rng.integers(2, size=table.height)
    )


def audited(table=None, **given):
    given = {"group": "host", "user_group": "guest", "score": "quality", "k": 3} | given
    return audit(
        listings() if table is None else table, whole_pool=True, resamples=100, **LOOSE, **given
    )


@pytest.mark.parametrize("position", [None, "place"])
def test_an_audit_withholds_the_checks_on_labels_and_no_others(position):
    raw = audited(label="tapped", position=position)
    vouched = audited(label="tapped", position=position, propensity="none")
    ordinary = audited(listings().rename({"tapped": "label"}), position=position)
    assert vouched.findings == ordinary.findings and vouched.verdict == "pass"
    withheld = [new for new, old in zip(raw.findings, vouched.findings, strict=True) if new != old]
    assert {finding.metric for finding in withheld} == {
        *("cross_group_gap", "marginal_gap", "in_group_gap", "symmetric_gap", "ndcg_ratio")
    }
    assert all(each.verdict == "inconclusive" and RAW in each.note for each in withheld)
    assert raw.verdict == "inconclusive" and "propensity=" in raw.summary
    assert audited(label="tapped", checks="impact_ratio").verdict == "pass"


@pytest.mark.parametrize(
    ("name", "is_raw"),
    [
        *[(name, True) for name in ("Clicked", "n_clicks", "ctr", "is_booked", "purchase")],
        *[(name, False) for name in ("relevant", "hired", "tape", "Panel Qualified", "displayed")],
    ],
)
def test_clicks_are_known_by_their_name(name, is_raw):
    found = audited(listings().rename({"tapped": name}), label=name).find("cross_group_gap")
    assert found.verdict == ("inconclusive" if is_raw else "pass")


def test_clicks_are_known_by_labels_that_change_between_showings():
    table = listings().with_row_index("item")
    again = table.with_columns(visit=2, label="good")
    for label, verdict in [("good", "pass"), ("tapped", "inconclusive")]:
        log = pl.concat([table.with_columns(visit=1, label=label), again])
        assert audited(log, impression="visit").find("cross_group_gap").verdict == verdict


def test_clicks_stay_raw_in_an_exact_audit_and_in_a_pool():
    table = listings().with_row_index("item")
    for lists, given in [(table, {"exact": True}), (table.drop("tapped"), {"pool": table})]:
        for propensity, verdict in [(None, "inconclusive"), ("none", "pass")]:
            result = audited(
                lists, label="tapped", propensity=propensity, checks="cross_group_gap", **given
            )
            assert result.verdict == verdict


def test_a_monitor_does_not_watch_a_gap_by_raw_clicks():
    def statuses(**given):
        columns = {"group": "host", "score": "quality", "label": "tapped", "period": "week"}
        result = monitor(listings(), k=3, **LOOSE, **columns, **given)
        return {check.metric: check.status for check in result.checks}, result.blind_spots

    raw, blind_spots = statuses()
    assert raw["cross_group_gap"] == "not watched" and RAW in blind_spots[0]
    assert raw["impact_ratio"] == raw["parity_gap"] == "no alarm"
    assert statuses(propensity="none") == (dict.fromkeys(raw, "no alarm"), ())


def training():
    return listings()["query", "host", "quality", "tapped"]


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_ranker_is_not_satisfied_by_raw_clicks(confidence, tmp_path):
    model = FairRanker(confidence=confidence, **LOOSE)
    model.fit(training(), "tapped", group="host").save(tmp_path / "model")
    for fitted in (model, load(tmp_path / "model")):
        assert not fitted.satisfied_ and RAW in fitted.checks_[0]["note"]
    assert confidence or model.gap_bounds_ == {"cross_group": None}
    assert model.fit(training(), "tapped", group="host", propensity="none").satisfied_


def test_a_ranker_needs_no_labels_for_parity_and_can_be_judged_by_true_ones():
    assert (
        FairRanker(constraint="parity", **LOOSE).fit(training(), "tapped", group="host").satisfied_
    )
    table, later = listings().head(2400), listings().tail(2400)
    rows = {"query": table["query"], "group": table["host"]}
    X = table[["quality"]]
    for label, propensity, satisfied in [
        ("good", None, True),
        ("tapped", None, False),
        ("tapped", "none", True),
    ]:
        validation = {"X": later[["quality"]], "y": later[label]}
        validation |= {"query": later["query"], "group": later["host"]}
        model = FairRanker(**LOOSE)
        model.fit(X, table["tapped"], propensity=propensity, validation=validation, **rows)
        assert model.satisfied_ == satisfied


def test_positions_give_away_clicks_that_have_no_name():
    table = listings()
    X, y = table[["quality"]].to_numpy(), table["tapped"].to_numpy()
    rows = {"query": table["query"], "group": table["host"]}
    assert FairRanker(**LOOSE).fit(X, y, **rows).satisfied_
    assert not FairRanker(**LOOSE).fit(X, y, position=table["place"], **rows).satisfied_


@pytest.mark.parametrize(("propensity", "verdict"), [(None, "inconclusive"), ("none", "pass")])
def test_an_evaluation_and_an_objective_judge_alike(propensity, verdict):
    given = {"group": "host", "label": "tapped", "propensity": propensity}
    assert evaluate(FairRanker(**LOOSE), training(), folds=2, **given).verdict == verdict
    table = listings()
    objective = FairObjective(
        table["tapped"],
        query=table["query"],
        group=table["host"],
        propensity=propensity,
        held_out=table["query"] < 300,
        **LOOSE,
    )
    objective.judge(table["quality"].to_numpy())
    assert [check["verdict"] for check in objective.checks_] == [verdict]


def test_the_commands_and_a_target_file_take_none(cli, tmp_path):
    table, target = tmp_path / "log.csv", tmp_path / "target.toml"
    training().write_csv(table)
    columns = {"group": "host", "label": "tapped", "score": "quality"}
    Target(propensity="None", columns=columns, **LOOSE).save(target)
    assert cli("audit", table, "--target", target, "--check").status == 0
    train = "train", "ranker", table, "--group", "host", "--label", "tapped", "--tolerance", 0.2
    raw = cli(*train, "-o", tmp_path / "model", "--json")
    assert raw.status == 3 and "--propensity" in json.loads(raw.out)["checks"][0]["note"]
    assert cli(*train, "-o", tmp_path / "model", "--propensity", "none").status == 0
