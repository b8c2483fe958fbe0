"""Rows with a blank group keep their gap, so a re-ranker's ratio has to make up for them."""

import re

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, load
from evenrank.models.base import fitted_state
from evenrank.storage.file import read_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def applicants(blank, gap, lists=1500, seed=0):
    """Team b trails by `gap`. `team` is blank at random, and `true` never."""
    rng, count = np.random.default_rng(seed), lists * 20
    is_b, queries = rng.random(count) < 0.5, np.repeat(np.arange(lists), 20)
    scores = rng.normal(size=count) - np.resize(gap, lists)[queries] * is_b
    table = pl.DataFrame({"query": queries, "true": np.where(is_b, "b", "a"), "score": scores})
    return table.with_columns(
        team=pl.when(pl.Series(rng.random(count) >= blank)).then("true"), town=pl.col("query") % 2
    )


def true_ratio(table, chosen, by_position=False):
    weights = 1 / np.log2(1 + chosen["rank"].to_numpy()) if by_position else np.ones(len(chosen))
    rates = [weights[chosen["true"] == team].sum() / (table["true"] == team).sum() for team in "ab"]
    return min(rates) / max(rates)


def estimated_ratio(check):
    assert check["verdict"] == "inconclusive"
    return float(re.search(r"true ratio is about (\S+);", check["note"])[1])


def reranked(table, is_live, by=(), **target):
    model = Reranker(4, **target or {"min_impact": 0.8})
    if not is_live:
        return model, model.fit_transform(table, group="team", by=by)
    live = model.live(settle=200, group="team", by=by)
    return live, live.transform(table)


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
@pytest.mark.parametrize(("blank", "gap"), [(0.1, 1), (0.2, 0.5)])
def test_the_true_groups_meet_the_ratio(blank, gap, keyword, is_live):
    table = applicants(blank, gap)
    model, chosen = reranked(table, is_live, **{keyword: 0.8})
    assert model.satisfied_ and model.checks_[0]["value"] > 0.85
    assert 0.78 < true_ratio(table, chosen, keyword == "min_exposure") < 0.84


@pytest.mark.parametrize("is_live", [False, True])
def test_where_no_ratio_makes_up_for_them_the_pass_is_withheld(is_live, tmp_path):
    table = applicants(0.25, 1.5)
    model, chosen = reranked(table, is_live)
    model.save(tmp_path / "model")
    (check,) = load(tmp_path / "model").checks_
    assert estimated_ratio(check) == pytest.approx(true_ratio(table, chosen), abs=0.03)


@pytest.mark.parametrize("is_live", [False, True])
def test_the_blank_are_not_marked_down(is_live):
    table = applicants(0.1, 1)
    plain = table.filter(pl.col("score").rank(descending=True).over("query") <= 4)
    assert reranked(table, is_live)[1]["team"].null_count() >= plain["team"].null_count()


@pytest.mark.parametrize(
    ("blank", "gap", "lists", "most"), [(0.02, 0.3, 1500, 0.801), (0.25, 0.3, 20, 0.85)]
)
def test_few_blanks_or_a_gap_within_chance_leave_the_fit_on_its_bound(blank, gap, lists, most):
    model, _ = reranked(applicants(blank, gap, lists), is_live=False)
    assert model.satisfied_ and model.checks_[0]["value"] < most


@pytest.mark.parametrize("is_live", [False, True])
def test_each_segment_makes_up_for_its_own_gap(is_live):
    table = applicants(0.1, [1, -0.2], 3000)
    model, chosen = reranked(table, is_live, by="town")
    assert model.satisfied_
    for town in (0, 1):
        assert 0.77 < true_ratio(table.filter(town=town), chosen.filter(town=town)) < 0.86


def test_the_offsets_carry_the_tighter_ratio_to_new_lists():
    model = Reranker(4, min_impact=0.8).fit(applicants(0.1, 1, 3000), group="team")
    new = applicants(0.1, 1, 6000, seed=1)
    assert model.satisfied_
    assert true_ratio(new, model.transform(new)) > 0.77


@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
def test_a_certificate_is_of_the_tighter_ratio(keyword):
    model = Reranker(4, confidence=0.95, **{keyword: 0.8})
    model.fit(applicants(0.1, 1, 3000), group="team")
    new = applicants(0.1, 1, 6000, seed=1)
    assert model.satisfied_
    assert true_ratio(new, model.transform(new), keyword == "min_exposure") > 0.8


def test_a_certificate_that_misses_the_tighter_ratio_is_no_pass_after_loading(tmp_path):
    model = Reranker(4, min_impact=0.8, confidence=0.95)
    model.fit(applicants(0.15, 1, 1000), group="team").save(tmp_path / "model")
    (check,) = model.certificate_["checks"]
    assert 0.8 < check["low"] < check["required"] and not model.certified_
    assert load(tmp_path / "model").certificate_ == model.certificate_


def test_the_command_says_why_the_ratio_is_above_its_bound(cli, tmp_path):
    applicants(0.1, 1, 300).drop("true", "town").write_csv(tmp_path / "lists.csv")
    flags = "--group", "team", "-k", "4", "--min-impact", "0.8", "-o", tmp_path / "top.csv"
    run = cli("rerank", tmp_path / "lists.csv", *flags)
    assert run.status == 0 and "keep their gap" in run.out


def test_totals_that_were_stored_without_the_plain_top_k_are_judged_by_the_lists_since(tmp_path):
    earlier, later, path = applicants(0.1, 1), applicants(0.1, 1, 500, seed=1), tmp_path / "totals"
    live = Reranker(4, min_impact=0.8).live(settle=200, group="team")
    state = fitted_state(live)
    state.params = state.params._replace(highest_aim=0.0)
    chosen = live.transform(earlier)
    live.save(path)
    stored = read_model(path)
    del stored.arrays["totals.plain"]
    save_model(path, stored.kind, stored.fields, stored.arrays)
    resumed = load(path)
    assert resumed.satisfied_
    chosen_later = resumed.transform(later)
    overall = true_ratio(pl.concat([earlier, later]), pl.concat([chosen, chosen_later]))
    assert estimated_ratio(resumed.checks_[0]) == pytest.approx(overall, abs=0.02)
    assert 0.77 < true_ratio(later, chosen_later) < 0.87
