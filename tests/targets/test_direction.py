"""`lower_is_better` on scores x gives what the default gives on −x, in every job that takes it."""

import json
import math
import warnings
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from evenrank import (
    BalancedSLIM,
    FairObjective,
    FairRanker,
    Reranker,
    Target,
    audit,
    load,
    monitor,
)
from evenrank.data.direction import is_named_like_risk
from evenrank.errors import EvenrankWarning, InputError
from evenrank.models.base import fitted_state
from evenrank.storage.migrations import migrate

QUICK = {"resamples": 100}


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvenrankWarning)
        yield


def loans(n_lists=60, seed=0, masked=0.0):
    """Lists of 12 applicants with a `score` that is lower, and so better, for men."""
    rng = np.random.default_rng(seed)
    size = 12 * n_lists
    is_woman = rng.random(size) < 0.5
    scores = np.round(5 + rng.normal(size=size) + 0.8 * is_woman, 2)
    return pl.DataFrame(
        {
            "week": np.arange(size) * 4 // size,
            "query": np.arange(size) // 12,
            "item": np.arange(size),
            "sex": np.where(is_woman, "f", "m"),
            "repaid": (scores + rng.normal(size=size) < 5.3).astype(int),
            "score": np.where(rng.random(size) < masked, np.inf, scores),
        }
    )


def negated(table):
    return table.with_columns(-pl.col("score"))


def ratio_of(selected, table):
    """Women's rate of selection over men's, counted plainly."""
    rates = [(selected["sex"] == sex).sum() / (table["sex"] == sex).sum() for sex in "fm"]
    return rates[0] / rates[1]


# The audit and the monitor


@pytest.mark.parametrize("masked", [0, 0.1])
def test_an_audit_takes_the_lowest_scores_first(masked):
    table, old = loans(masked=masked), loans().with_columns(pl.col("score").reverse())
    asked = {"group": "sex", "label": "repaid", "k": 3, **QUICK}
    low = audit(table, baseline=old, lower_is_better=True, **asked)
    high = audit(negated(table), baseline=negated(old), **asked)
    assert (low.findings, low.changes) == (high.findings, high.changes)
    assert low.data["median_score"] == -high.data["median_score"] > 0
    assert (low.settings["lower_is_better"], high.settings["lower_is_better"]) == (True, False)
    assert low.summary.endswith("The lowest scores count as best.")
    assert high.summary.endswith("The highest scores count as best.")
    assert any("A score of inf masks" in note for note in low.notes) == bool(masked)


def test_a_cutoff_selects_the_scores_up_to_it():
    table = loans()
    cutoff = table["score"][0]
    result = audit(table, group="sex", cutoff=cutoff, lower_is_better=True, **QUICK)
    selected = table.filter(pl.col("score") <= cutoff)
    assert result.data["selected"] == len(selected)
    assert result.find("impact_ratio", "f").value == pytest.approx(ratio_of(selected, table))
    assert f"a score of at most {cutoff}" in result.summary


def test_a_filing_counts_the_scores_below_the_median():
    table = loans().select("sex", "score", race=pl.int_range(pl.len()).mod(2).cast(pl.String))
    result = audit(table, group=["sex", "race"], layout="nyc-ll144", lower_is_better=True, **QUICK)
    by_sex, median = result.filing["tables"][0], table["score"].median()
    below = table.filter(pl.col("score") < median)
    assert by_sex["median"] == pytest.approx(median)
    assert {row["category"][0]: row["count"] for row in by_sex["rows"]} == dict(
        below["sex"].value_counts().rows()
    )
    assert "Below median" in str(result) and "Above median" not in str(result)


def test_the_monitor_takes_the_lowest_scores_first():
    table, asked = loans(200), {"period": "week", "group": "sex", "k": 3}
    low, high = monitor(table, lower_is_better=True, **asked), monitor(negated(table), **asked)
    assert low.causes and (low.causes, low.periods) == (high.causes, high.periods)
    assert low.settings["lower_is_better"] and "lowest scores count" in low.summary


@pytest.mark.parametrize("as_text", [False, True])
def test_minus_infinity_is_refused_where_lower_is_better(as_text):
    table = pl.DataFrame({"sex": ["f", "m", "f"], "score": [1.0, math.inf, -math.inf]})
    table = table.cast(pl.String) if as_text else table
    with pytest.raises(InputError, match="row 3: where lower is better, a row is masked by inf"):
        audit(table, group="sex", lower_is_better=True)


# The re-ranker


@pytest.mark.parametrize("masked", [0, 0.1])
def test_a_reranker_takes_the_lowest_first_and_saves_that(tmp_path, masked):
    table, later = loans(masked=masked), loans(seed=1, masked=masked)
    low, high = Reranker(k=3, min_impact=0.9), Reranker(k=3, min_impact=0.9)
    lists = low.fit_transform(table, group="sex", lower_is_better=True)
    assert negated(lists).equals(high.fit_transform(negated(table), group="sex"))
    assert lists["score"].is_finite().all() and low.offsets_ == high.offsets_
    low.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert negated(loaded.transform(later)).equals(high.transform(negated(later)))

    live, mirror = loaded.live(settle=20), high.live(settle=20)
    assert negated(live.transform(later)).equals(mirror.transform(negated(later)))
    live.save(tmp_path / "live")
    assert negated(load(tmp_path / "live").transform(table)).equals(
        mirror.transform(negated(table))
    )


def test_large_whole_scores_keep_their_order():
    table = pl.DataFrame({"sex": ["f", "m"] * 2, "score": [2**60 + n for n in (3, 1, 0, 2)]})
    lists = Reranker(k=2, min_impact=0.5).fit_transform(table, group="sex", lower_is_better=True)
    assert lists["score"].to_list() == [2**60, 2**60 + 1]


@pytest.mark.parametrize("name", ["score", "risk"])
def test_reranked_lists_pass_an_audit_under_the_same_target(name):
    table = loans(masked=0.05).rename({"score": name})
    columns = {"group": "sex"} | ({"score": name} if name == "risk" else {})
    target = Target(k=3, min_impact=0.9, lower_is_better=True, columns=columns)
    lists = Reranker(target=target).fit_transform(table)
    result = audit(lists, target=target, pool=table, exact=True)
    assert result.verdict == "pass"
    assert result.find("impact_ratio", "f").value == pytest.approx(ratio_of(lists, table))


@pytest.mark.parametrize("live", [[], ["--live", "--settle", 20]])
def test_the_command_gives_its_costs_in_the_users_scores(cli, tmp_path, live):
    source, output, model = tmp_path / "loans.csv", tmp_path / "lists.csv", tmp_path / "model"
    loans().write_csv(source)
    flags = [source, "--group", "sex", "-k", 3, "--min-impact", 0.8, "--lower-is-better", *live]
    result = json.loads(cli("rerank", *flags, "-o", output, "--save", model, "--json").out)
    mean = pl.read_csv(output)["score"].mean()
    assert result["lower_is_better"] and mean < loans()["score"].mean()
    after = result["courses"]["live"]["score"] if live else result["score_after"]
    assert after == pytest.approx(mean)
    printed = " ".join(cli("rerank", *flags, "-o", output).out.split())
    assert "The lowest scores count as best." in printed
    assert f"The loss is {result['cost']['loss']:.1%}" in printed and result["cost"]["loss"] > 0
    assert "The lowest scores count as best." in " ".join(cli("show", model).out.split())
    if not live:
        turned = cli("rerank", source, "--offsets", model, "--higher-is-better")
        assert turned.status == 2 and "fitted with the other end" in turned.err


def test_only_the_lower_end_changes_a_live_fingerprint():
    def fingerprint(direction):
        live = Reranker(k=3, min_impact=0.9).live(group="sex", lower_is_better=direction)
        return fitted_state(live).settings.fingerprint

    assert fingerprint(None) == fingerprint(False) != fingerprint(True)


# Models that make their own scores


def test_a_model_that_makes_its_own_scores_refuses_the_lower_end():
    table = loans(10)
    target = Target(k=3, min_impact=0.8, lower_is_better=True, columns={"group": "sex"})
    with pytest.raises(InputError, match=r"a ranker cannot take lower_is_better.*5 - label"):
        FairRanker(target=target).fit(table, table["repaid"])
    with pytest.raises(InputError, match="a ranker cannot take lower_is_better"):
        FairObjective(table["repaid"], group=table["sex"], target=target)
    model = BalancedSLIM().fit(table.select(user="query", item=pl.col("item") % 20))
    with pytest.raises(InputError, match=r"a recommender cannot take lower_is_better.*6 - rating"):
        model.meet(target=target)


# Directions in doubt


def test_names_of_which_less_is_better():
    risks = "risk_score RiskScore RISKSCORE decile_score p_default prob_of_default fraud_prob"
    risks += " distance cosine_dist loss cost PD default_probability pfraud adjusted_risk"
    risks += " reject_prob p_denied denial_score no_show_prob dropout_prob failure_probability"
    others = "score prediction asterisk default_score neg_loss risk_adjusted_return district"
    others += " inverse_distance glossary costume_match similarity p_click"
    others += " not_rejected_prob price_adjusted_score distance_weighted_score paid_score"
    assert [name for name in risks.split() if not is_named_like_risk(name)] == []
    assert [name for name in others.split() if is_named_like_risk(name)] == []


def test_a_risk_needs_its_direction_in_every_job():
    table, named = loans(8).rename({"score": "fraud_prob"}), {"group": "sex", "score": "Fraud Prob"}
    reranker = Reranker(k=3, min_impact=0.8)
    for job in (
        lambda **given: audit(table, **named, **QUICK, **given),
        lambda **given: audit(table, cutoff=5, **named, **QUICK, **given),
        lambda **given: monitor(table, period="week", **named, **given),
        lambda **given: reranker.live(**named, **given),
        lambda **given: reranker.fit(table, **named, **given),
    ):
        with pytest.raises(InputError, match=r"lower_is_better=True.*lower_is_better=False"):
            job()
        job(lower_is_better=False)


def test_a_risk_in_an_earlier_model_is_still_taken_highest_first(tmp_path, monkeypatch):
    table = loans().rename({"score": "risk"})
    model = Reranker(k=3, min_impact=0.9).fit(
        table, group="sex", score="risk", lower_is_better=False
    )

    def as_saved_before(*stored):
        fields, arrays = migrate(*stored)
        del fields["target"]["lower_is_better"]
        return fields, arrays

    monkeypatch.setattr("evenrank.storage.file.migrate", as_saved_before)
    for saved in (model, model.live(settle=10)):
        saved.save(tmp_path / "model")
        assert load(tmp_path / "model").transform(table).equals(saved.transform(table))


def test_ranks_that_run_against_the_scores_are_settled_by_the_direction():
    table = loans().with_columns(rank=pl.col("score").rank("ordinal").over("query"))
    with pytest.raises(InputError, match=r"opposite orders.*lower_is_better=True"):
        audit(table, group="sex", k=3)
    result = audit(table, group="sex", k=3, lower_is_better=True, **QUICK)
    expected = ratio_of(table.filter(pl.col("rank") <= 3), table)
    assert result.find("impact_ratio", "f").value == pytest.approx(expected)
    with pytest.raises(InputError, match="opposite orders; if the lowest score is best"):
        audit(negated(table), group="sex", k=3, lower_is_better=True)


def test_scores_that_rise_down_the_positions_need_their_direction():
    table = loans().with_columns(slot=pl.col("score").rank("ordinal").over("query"))
    with pytest.raises(InputError, match=r"rise down the positions.*lower_is_better=True"):
        audit(table, group="sex", position="slot")
    result = audit(table, group="sex", position="slot", lower_is_better=True, **QUICK)
    expected = ratio_of(table.filter(pl.col("score") < pl.col("score").median()), table)
    assert result.find("scoring_impact_ratio", "f").value == pytest.approx(expected)


def test_a_direction_does_not_pass_to_another_column():
    table = loans().with_columns(risk="score")
    target = Target(k=3, min_impact=0.8, lower_is_better=True, columns={"score": "risk"})
    with pytest.raises(InputError, match="lower is better in column 'risk'; for 'score'"):
        audit(table, target=target, group="sex", score="score")
    with pytest.raises(InputError, match="about column 'risk', and this table has 'score'"):
        audit(table, target=target, group="sex", baseline=table.drop("risk"))
    vouched = target.replace(score="score", lower_is_better=False)
    with pytest.raises(InputError, match="named like a score of which less is better"):
        audit(table, target=vouched, group="sex", score="risk")


def test_a_direction_with_no_score_is_refused_where_it_could_mean_another_column():
    table = loans().drop("score")
    with pytest.raises(InputError, match=r"none are read.*favorable="):
        audit(table, group="sex", selected="repaid", lower_is_better=True)
    with pytest.raises(InputError, match="the lowest rank is always first"):
        audit(table.with_columns(points="item"), group="sex", rank="points", lower_is_better=False)


@pytest.mark.parametrize("selection", [{"k": 6}, {"cutoff": 5.4}])
def test_scores_that_run_against_the_labels_cannot_pass(selection):
    table = loans(300).with_columns(sex=(pl.col("item") % 2).cast(pl.String), label="repaid")
    asked = {"group": "sex", "checks": "impact_ratio", "whole_pool": True, **selection, **QUICK}
    doubted = audit(table, **asked)
    assert doubted.verdict == "inconclusive" and "higher labels last" in doubted.summary
    assert audit(table, lower_is_better=True, **asked).verdict == "pass"
    assert audit(table, lower_is_better=False, **asked).verdict == "pass"
    defaulted = table.with_columns(label=1 - pl.col("label"))
    assert audit(defaulted, lower_is_better=True, **asked).verdict == "inconclusive"
    unrelated = table.with_columns(pl.col("label").shuffle(seed=0))
    assert audit(unrelated, **asked).verdict == "pass"
    del asked["resamples"]
    assert "higher labels last" in " ".join(monitor(table, period="week", **asked).blind_spots)


# Cutoffs


def selected(scores, cutoff, **keywords):
    table = pl.DataFrame({"sex": (["f", "m"] * len(scores))[: len(scores)], "score": scores})
    return audit(table, group="sex", cutoff=cutoff, exact=True, **keywords).data["selected"]


@pytest.mark.parametrize(
    "scores",
    [
        [f"{n}%" for n in range(101)],
        [n / 100 for n in range(101)],
        pl.Series([n / 100 for n in range(101)], dtype=pl.Float32),
        [Decimal(n).scaleb(-2) for n in range(101)],
    ],
)
def test_a_percentage_is_exact_on_the_boundary(scores):
    for percent in (7, 57, 70):
        assert selected(scores, f"{percent}%") == selected(scores, percent / 100) == 101 - percent
        assert selected(scores, f"{percent} %", lower_is_better=True) == percent + 1


@pytest.mark.parametrize(
    ("scores", "cutoff", "message"),
    [
        ([0.2, 0.9], 70, "above every score.*cutoff='70%'"),
        (["20%", "120%"], 70, "above every score.*cutoff='70%'"),
        ([1, 10], 70, "above every score.*the scores' units"),
        ([1, 10], 0.7, "below every score"),
        (list(range(0, 101, 5)), 0.7, "below nearly every score"),
        ([450, 800], 70, "below every score"),
        ([0, 90], "70%", "runs from 0 to 90 with no % sign"),
        ([0.2, 0.9], "high", "a finite number or a percentage"),
        ([0.2, 0.9], "nan", "a finite number or a percentage"),
    ],
)
@pytest.mark.parametrize("lower_is_better", [None, True])
def test_a_cutoff_in_other_units_is_refused(scores, cutoff, message, lower_is_better):
    with pytest.raises(InputError, match=message):
        selected(scores, cutoff, lower_is_better=lower_is_better)


def test_a_cutoff_that_is_merely_strict_or_lax_is_accepted():
    assert selected([0.01, 0.1], 0.9) == selected([40, 60], 85) == 0
    assert selected([40, 60], 0) == selected([40, 60], 25) == 2
    assert selected([0, 0, 3, 40], 0.5) == 2


def test_a_target_file_keeps_a_percentage(tmp_path):
    target = Target(min_impact=0.8, cutoff="57%", lower_is_better=True, columns={"group": "sex"})
    target.save(tmp_path / "target.toml")
    assert Target.load(tmp_path / "target.toml") == target
    table = pl.DataFrame({"sex": ["f", "m", "f"], "score": ["57%", "58%", "12%"]})
    result = json.loads(json.dumps(audit(table, target=tmp_path / "target.toml").to_dict()))
    assert (result["data"]["selected"], result["settings"]["cutoff"]) == (2, 0.57)
