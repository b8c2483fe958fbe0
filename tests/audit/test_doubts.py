"""A doubt holds within a segment as it does for a whole table, and a report leads with it."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, audit
from evenrank.errors import TargetMissedWarning


def fair_lists(n_lists, size=20, seed=0):
    rng, n_rows = np.random.default_rng(seed), n_lists * size
    return pl.DataFrame(
        {
            "query": np.arange(n_rows) // size,
            "item": np.arange(n_rows),
            "sex": rng.choice(["f", "m"], n_rows),
            "score": rng.normal(size=n_rows),
            "draw": rng.random(n_rows),
        }
    )


def test_segments_that_explain_nothing_do_not_settle_opposed_gaps():
    is_even = pl.col("query") % 2 == 0
    table = fair_lists(1200).with_columns(region=pl.col("query") // 600, kind=is_even)
    opposed = table.with_columns(pl.col("score") + ((pl.col("sex") == "f") == is_even))
    asked = {"group": "sex", "k": 5, "checks": "impact_ratio", "resamples": 100}
    assert audit(table, **asked, by="region").verdict == "pass"
    result = audit(opposed, **asked, by="region")
    assert result.verdict == "inconclusive" and "cancels when they are pooled" in result.summary
    assert audit(opposed, **asked, by="kind").verdict == "fail"


def certificate_notes(table):
    model = Reranker(k=5, min_impact=0.6, confidence=0.9)
    with pytest.warns(TargetMissedWarning):
        model.fit(table, group="sex", by="region")
    assert all(check["verdict"] != "pass" for check in model.certificate_["checks"])
    return {check["note"] for check in model.certificate_["checks"]}


def test_no_certificate_is_given_if_one_segment_is_mostly_of_unknown_group():
    table = fair_lists(6000).with_columns(region=pl.col("query") % 2)
    is_known = (pl.col("region") == 0) | (pl.col("draw") < 0.15)
    (note,) = certificate_notes(table.with_columns(sex=pl.when(is_known).then("sex")))
    assert "85% of the rows" in note and note.endswith("in segment “1”")


def test_no_certificate_is_given_if_pooling_hides_a_gap_in_one_segment():
    # In region 1, women trail in every list, and mostly apply where the lists are short.
    is_short = pl.col("query") % 4 > 0
    table = fair_lists(1200, size=60).filter(~is_short | (pl.col("item") % 60 < 24))
    is_woman = pl.col("draw") < pl.when(is_short).then(0.85).otherwise(0.15)
    hidden = table.with_columns(
        sex=pl.when(is_woman).then(pl.lit("f")).otherwise(pl.lit("m")),
        score=pl.col("score") - 0.5 * is_woman,
        query=pl.col("query") + 10_000,
        item=pl.col("item") + 1_000_000,
        region=1,
    )
    (note,) = certificate_notes(pl.concat([fair_lists(2400).with_columns(region=0), hidden]))
    assert "pooling hides" in note and note.endswith("in segment “1”")


def test_the_headline_names_a_doubt_before_a_wide_interval():
    table = fair_lists(300).with_columns(sex=pl.when(pl.col("draw") < 0.1).then("sex"))
    result = audit(table, group="sex", k=5, min_impact=0.8, checks="impact_ratio")
    assert min(finding.low for finding in result.select("impact_ratio")) < 0.8
    assert f"{table['sex'].null_count() / len(table):.0%} of the rows" in result.summary


def test_a_report_gives_a_shared_doubt_once(tmp_path):
    table = fair_lists(1500).with_columns(sex=pl.when(pl.col("draw") < 0.15).then("sex"))
    result = audit(table, group="sex", k=5, min_impact=0.5, min_exposure=0.5, resamples=100)
    result.save_report(tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert page.count("for the same reason") == len(result.checks()) - 1 == 2
