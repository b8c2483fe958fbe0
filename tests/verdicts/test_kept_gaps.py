"""An audit or a monitor doubts a ratio where the known were re-ranked and the blanks were not."""

import json
import re

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, Target, audit, monitor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DOUBT = "were not re-ranked"


def applicants(blank=0.25, gap=1.5, lists=600, seed=0):
    """Team b trails by `gap`. `team` is blank at random, and `true` never."""
    rng, rows = np.random.default_rng(seed), np.arange(lists * 20)
    is_b = rng.random(len(rows)) < 0.5
    scores = rng.normal(size=len(rows)) - np.resize(gap, lists)[rows // 20] * is_b
    return pl.DataFrame(
        {"query": rows // 20, "item": rows, "true": np.where(is_b, "b", "a"), "score": scores}
    ).with_columns(
        team=pl.when(pl.Series(rng.random(len(rows)) >= blank)).then("true"),
        town=pl.col("query") % 2,
        week=pl.col("query") * 6 // lists,
    )


def ranked(pool, known=0.0, blanks=0.0, noise=0.0, all_blanks=0.0):
    """All the rows, ranked after team b's `known` rows and its `blanks` gain that much score."""
    lifts = np.where(pool["team"].is_null(), blanks, known) * (pool["true"] == "b").to_numpy()
    lifts = lifts + all_blanks * pool["team"].is_null().to_numpy()
    scores = pool["score"] + lifts + np.random.default_rng(1).normal(0, noise, len(pool))
    ranks = pl.col("new").rank("ordinal", descending=True).over("query")
    return pool.with_columns(new=scores).with_columns(rank=ranks).drop("new")


def top(table):
    return table.filter(pl.col("rank") <= 4).drop("score")


def true_ratio(pool, chosen, by_position=False):
    weights = 1 / np.log2(1 + chosen["rank"].to_numpy()) if by_position else np.ones(len(chosen))
    rates = [weights[chosen["true"] == team].sum() / (pool["true"] == team).sum() for team in "ab"]
    return min(rates) / max(rates)


def target(keyword="min_impact", **more):
    return {"target": Target(k=4, **{keyword: 0.8}), "group": "team", "rank": "rank", **more}


def estimate(text):
    return float(re.search(r"true ratio is about (\S+);", text)[1])


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
def test_an_audit_withholds_the_pass_that_the_reranker_does(keyword, exact):
    pool, model = applicants(), Reranker(4, **{keyword: 0.8})
    chosen = model.fit_transform(pool, group="team")
    result = audit(chosen, pool=pool, **target(keyword), exact=exact)
    assert result.verdict == "inconclusive"
    assert estimate(result.summary) == estimate(model.checks_[0]["note"])
    truth = true_ratio(pool, chosen, keyword == "min_exposure")
    assert estimate(result.summary) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize(
    "source", ["ranks of the pool", "own scores", "named scores", "baseline", "nearest"]
)
def test_the_original_order_is_found_wherever_it_is(source):
    pool = applicants()
    # This leaves the blanks the rate of the known, so that no other doubt arises.
    lists = ranked(pool, known=1.35, all_blanks=0.4)
    table, others = {
        "ranks of the pool": (top(lists), {"pool": ranked(pool).drop("score")}),
        "own scores": (lists, {}),
        "named scores": (lists, {"score": "score"}),
        "baseline": (lists.drop("score"), {"baseline": ranked(pool).drop("score")}),
        "nearest": (lists, {"pool": ranked(pool, 1.5, 1.5, noise=1).drop("score")}),
    }[source]
    result = audit(table, **target(), exact=True, **others)
    assert result.verdict == "inconclusive" and DOUBT in result.summary


@pytest.mark.parametrize(("lists", "noise"), [(40, 0), (600, 0.3)])
def test_a_kept_order_shows_it_in_few_lists_and_the_moves_do_beside_noise(lists, noise):
    pool = applicants(lists=lists)
    chosen = top(ranked(pool, known=1.35, noise=noise))
    assert true_ratio(pool, chosen) < 0.77
    assert DOUBT in audit(chosen, pool=pool, **target(), exact=True).summary


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
def test_a_blind_model_that_closes_the_gap_passes(keyword, noise):
    pool = applicants()
    chosen = top(ranked(pool, known=1.5, blanks=1.5, noise=noise))
    assert audit(chosen, pool=pool, **target(keyword), exact=True).verdict == "pass"
    assert DOUBT not in str(monitor(chosen, pool=pool, **target(keyword), period="week"))


@pytest.mark.parametrize("by", [(), "town"])
@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
@pytest.mark.parametrize(("blank", "gap"), [(0.05, 1.2), (0.2, 0.5)])
def test_lists_that_the_reranker_passes_get_no_doubt(blank, gap, keyword, by):
    pool, model = applicants(blank, gap), Reranker(4, **{keyword: 0.8})
    chosen, asked = model.fit_transform(pool, group="team", by=by), target(keyword, by=by)
    assert model.satisfied_
    assert audit(chosen, pool=pool, **asked, exact=True).verdict == "pass"
    assert DOUBT not in str(monitor(chosen, pool=pool, **asked, period="week").blind_spots)


def test_only_the_segment_that_kept_a_gap_is_in_doubt():
    pool = applicants(gap=[1.5, 0], lists=1200)
    lists = pl.concat(
        [ranked(pool.filter(town=0), 1.35, all_blanks=0.4), ranked(pool.filter(town=1))]
    )
    result = audit(lists, **target(by="town"), exact=True)
    doubted = {finding.segment for finding in result.findings if DOUBT in str(finding)}
    assert doubted - {None} == {"0"}


def test_a_monitor_names_the_kept_gap_as_a_blind_spot():
    pool = applicants(lists=1200)
    chosen = Reranker(4, min_impact=0.8).fit_transform(pool, group="team")
    result = monitor(chosen, pool=pool, **target(), period="week")
    assert result.alarm is None and DOUBT in str(result.blind_spots)


def test_a_monitor_finds_it_though_earlier_periods_show_no_original_order():
    pool = applicants(lists=2400)
    is_early = pl.col("week") < 2
    early = ranked(pool.filter(is_early), 1.5, 1.5).with_columns(score=-np.inf)
    log = pl.concat([early, ranked(pool.filter(~is_early), known=1.4)])
    assert DOUBT in str(monitor(log, **target(score="score"), period="week").blind_spots)


def test_the_audit_inside_the_command_has_the_doubt(cli, tmp_path):
    applicants().select("query", "item", "score", "team").write_csv(tmp_path / "lists.csv")
    flags = "--group", "team", "-k", "4", "--min-impact", "0.8", "-o", tmp_path / "top.csv"
    run = cli("rerank", tmp_path / "lists.csv", *flags, "--json")
    assert DOUBT in str(json.loads(run.out)["audit"]["findings"])
