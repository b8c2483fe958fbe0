"""A gap within lists that the pooled ratio hides withholds the pass, in every job that sees it."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

from evenrank import FairRanker, Reranker, Target, audit, load, monitor
from evenrank.data.groups import Groups
from evenrank.errors import TargetMissedWarning
from evenrank.metrics.strata import Strata


def openings(lists=240, seed=0, penalty=0.55):
    """Locals mostly apply where many are taken, and are taken `penalty` times as often."""
    rng, parts = np.random.default_rng(seed), []
    for query in range(lists):
        size, share = (24, 0.85) if query % 4 else (60, 0.15)
        is_local = rng.random(size) < share
        keys = -rng.exponential(size=size) / np.where(is_local, penalty**1.4, 1)
        origin = np.where(is_local, "local", "abroad")
        parts.append(pl.DataFrame({"query": query, "origin": origin, "score": keys}))
    table = pl.concat(parts).with_row_index("item")
    return table.with_columns(taken=pl.col("score").rank(descending=True).over("query") <= 5)


def within_lists(table, column="taken"):
    """Locals' rate over the others', by statsmodels."""
    cells = [
        [
            [len(part.filter(**{"origin": origin, column: taken})) for taken in (True, False)]
            for origin in ("local", "abroad")
        ]
        for part in table.partition_by("query")
    ]
    return StratifiedTable(cells).riskratio_pooled


HIDDEN, FAIR = openings(), openings(penalty=1)
ASKED = {"group": "origin", "min_impact": 0.6, "checks": "impact_ratio", "resamples": 100}


def as_counts(table):
    return table.group_by("query", "origin").agg(applied=pl.len(), taken=pl.sum("taken"))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        (HIDDEN, {"k": 5}),
        (HIDDEN, {"selected": "taken"}),
        (as_counts(HIDDEN), {"selected": "taken", "count": "applied"}),
    ],
    ids=["rankings", "decisions", "counts"],
)
def test_an_audit_gives_the_ratio_within_lists_and_no_pass(table, arguments, exact):
    result = audit(table, **ASKED, **arguments, exact=exact)
    assert min(finding.value for finding in result.select("impact_ratio")) > 0.65
    assert result.verdict == "inconclusive"
    assert f"“local” is at {within_lists(HIDDEN):.2f} times the rate of “abroad”" in result.summary


def test_a_gap_within_lists_that_meets_the_bound_is_no_doubt():
    least = within_lists(HIDDEN) - 0.01
    assert audit(HIDDEN, **ASKED | {"min_impact": least}, k=5).verdict == "pass"
    assert audit(FAIR, **ASKED | {"min_impact": 0.2}, k=5).verdict == "pass"


def test_exposure_is_compared_within_lists_too():
    result = audit(HIDDEN, group="origin", k=5, min_exposure=0.6, checks="exposure_ratio")
    assert result.verdict == "inconclusive" and "pooling hides" in result.summary


def test_segments_that_explain_nothing_do_not_settle_it():
    table = HIDDEN.with_columns(region=pl.col("query") // 120)
    for checks in ("impact_ratio", "adjusted_impact_ratio"):
        result = audit(table, **ASKED | {"checks": checks}, k=5, by="region", exact=True)
        assert result.verdict == "inconclusive" and "pooling hides" in result.summary


def test_a_group_that_is_set_aside_raises_no_doubt():
    is_stray = (pl.col("query") % 4 > 0) & ~pl.col("taken") & (pl.col("item") % 24 == 0)
    table = FAIR.with_columns(origin=pl.when(is_stray).then(pl.lit("x")).otherwise("origin"))
    assert audit(table, **ASKED | {"min_impact": 0.2}, k=5, min_group_share=0.05).verdict == "pass"


def test_a_filing_of_scores_alone_compares_within_lists():
    is_local = pl.col("origin") == "local"
    noise = pl.Series(np.random.default_rng(1).normal(size=len(FAIR)))
    table = FAIR.select(
        "query",
        sex=pl.when(is_local).then(pl.lit("Female")).otherwise(pl.lit("Male")),
        score=noise - is_local + 1.6 * (pl.col("query") % 4 > 0),
    )
    result = audit(table, group="sex", layout="nyc-ll144")
    assert min(row["ratio"] for row in result.filing["tables"][0]["rows"]) > 0.8
    assert result.verdict == "inconclusive" and "pooling hides" in result.summary


def test_lists_of_recurring_items_may_lean_with_their_users():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"user": np.arange(12_000) // 30, "item": np.arange(12_000) % 30})
    is_indie = pl.col("item") % 2
    table = table.with_columns(
        indie=is_indie, score=pl.Series(rng.normal(size=12_000)) + (is_indie == pl.col("user") % 2)
    )
    asked = {"group": "indie", "checks": "impact_ratio", "min_impact": 0.7}
    assert audit(table, **asked).verdict == "pass"
    assert "cancels when they are pooled" in audit(table.drop("item"), **asked).summary


@pytest.mark.parametrize("arguments", [{"k": 5}, {"selected": "taken"}], ids=["top", "decisions"])
def test_a_monitor_does_not_call_such_a_ratio_watched(arguments):
    asked = {"group": "origin", "min_impact": 0.6, "checks": "impact_ratio", "period": "week"}
    is_local = pl.Series(np.random.default_rng(0).random(len(FAIR)) < 0.5)
    even = FAIR.with_columns(origin=is_local.replace_strict({True: "local", False: "abroad"}))
    past = pl.concat(
        even.with_columns(query=pl.col("query") + 1000 * week, week=week) for week in range(1, 9)
    )
    assert monitor(past, **asked, **arguments).status == "no alarm"
    log = pl.concat([past, HIDDEN.with_columns(week=9)], how="vertical_relaxed")
    result = monitor(log, **asked, **arguments)
    assert result.status == "not watched"
    assert f"“local” is at {within_lists(HIDDEN):.2f} times" in result.summary


@pytest.mark.parametrize("keyword", ["min_impact", "min_exposure"])
def test_a_reranker_does_not_pass_it_and_an_exact_audit_agrees(keyword):
    target = Target(k=5, **{keyword: 0.62}, columns={"group": "origin"})
    model = Reranker(target=target)
    with pytest.warns(TargetMissedWarning, match="pooling hides"):
        fixed = model.fit_transform(HIDDEN)
    assert not model.satisfied_ and model.checks_[0]["value"] >= 0.62
    assert model.checks_[0]["note"] in audit(fixed, target=target, pool=HIDDEN, exact=True).summary

    kinds, by_kind = HIDDEN.with_columns(kind=pl.col("query") % 4 > 0), target.replace(by="kind")
    model = Reranker(target=by_kind)
    fixed = model.fit_transform(kinds)
    assert model.satisfied_
    assert audit(fixed, target=by_kind, pool=kinds, exact=True).verdict == "pass"


def test_no_certificate_is_given_for_it():
    model = Reranker(k=5, min_impact=0.6, confidence=0.9)
    with pytest.warns(TargetMissedWarning):
        model.fit(HIDDEN, group="origin")
    assert "pooling hides" in model.certificate_["checks"][0]["note"]


def test_a_gap_among_rows_with_no_segment_withholds_the_pass():
    rows = [("a", "F", 900), ("a", "M", 900), (None, "F", 30), (None, "M", 90)]
    table = pl.DataFrame(rows, ["job", "sex", "hired"], orient="row")
    table = table.with_columns(applied=pl.Series([3000, 3000, 300, 300]))
    asked = {"group": "sex", "selected": "hired", "count": "applied", "by": "job"}
    assert "rows that have no segment" in audit(table, **asked).summary
    even = table.with_columns(pl.col("hired").replace(30, 80))
    assert audit(even, **asked).verdict == "pass"


def test_a_ranker_does_not_meet_it(tmp_path):
    table = HIDDEN.with_columns(label=pl.col("taken") ^ (pl.col("item") % 7 == 0))
    model = FairRanker(min_impact=0.62, k=5)
    with pytest.warns(TargetMissedWarning, match="pooling hides"):
        model.fit(table[["score"]], table["label"], query=table["query"], group=table["origin"])
    assert not model.satisfied_
    assert f"at {within_lists(HIDDEN):.2f} times" in model.checks_[0]["note"]
    model.save(tmp_path / "ranker")
    assert load(tmp_path / "ranker").checks_ == model.checks_


@pytest.mark.parametrize("n_strata", [20, 400], ids=["full", "sparse"])
def test_ratios_to_every_reference_at_once_are_those_to_each(n_strata):
    rng, names = np.random.default_rng(0), tuple("abcdefgh")
    groups = Groups(rng.integers(-1, 7, 1500), names)  # Some are unknown, and "h" is absent.
    strata = Strata(rng.random(1500), rng.random(1500), groups, rng.integers(0, n_strata, 1500), 0)
    among = np.isin(names, ["b", "e"])
    for base, ratios in enumerate(strata.ratios_to(range(7))):
        whole, part = strata.against(base).ratio(), strata.against(base, among).ratio()
        assert ratios == pytest.approx(whole.value, nan_ok=True)
        assert part.bounds(0.05)[1][among] == pytest.approx(whole.bounds(0.05)[1][among])
