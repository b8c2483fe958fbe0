"""A program that calls `audit`. Frozen: never edit this to make a change pass."""

import json
import pickle

import pandas as pd
import polars as pl
import pytest
from product.released.record import applicants, applications, expect, jobs, keys, offers, seekers

from evenrank import audit

FIELDS = ("metric", "group", "versus", "category", "value", "low", "high", "n", "verdict")
FIELDS += ("attribute", "small", "note")


@pytest.fixture(scope="module")
def ranked():
    return audit(applicants(), group="gender", k=5)


@pytest.fixture(scope="module")
def compared():
    other = applicants().with_columns(score="years")
    return audit(other, baseline=applicants(), group="gender", k=5)


def figures(findings):
    """Keyed by name, since the order of metrics is free."""
    return {
        " ".join(filter(None, each.identity)): [
            each.value,
            each.low,
            each.high,
            each.n,
            each.verdict,
        ]
        for each in findings
    }


def test_who_is_ranked(ranked):
    assert ranked.verdict == "fail"
    assert (ranked.baseline, ranked.changes, ranked.leveled_down) == (None, (), ())
    expect("audit: findings", figures(ranked.findings))
    expect("audit: data", ranked.data)
    expect("audit: settings", ranked.settings)


def test_who_receives():
    tables = {"users": seekers(), "items": jobs(), "history": applications()}
    tables["test"] = applications(later=True)
    result = audit(offers(1), user_group="gender", category="band", k=10, **tables)
    expect("audit of receivers: findings", figures(result.findings))
    assert result.find("equity", "female", "male", "high", "gender").value < 1


def test_a_pool(ranked):
    place = pl.col("score").rank("ordinal", descending=True).over("query")
    top = applicants().with_columns(rank=place).filter(pl.col("rank") <= 5).drop("score")
    found = audit(top, pool=applicants(), group="gender", k=5).find("impact_ratio", "female")
    assert found.value == pytest.approx(ranked.find("impact_ratio", "female").value)


def test_a_finding_is_a_named_tuple(ranked):
    finding = ranked.find("impact_ratio", "female")
    assert finding._fields == tuple(finding._asdict()) == FIELDS
    assert finding == tuple(getattr(finding, name) for name in FIELDS)
    assert finding.identity == ("impact_ratio", "gender", "female", None, None)
    assert finding in set(ranked.findings)
    assert [each.group for each in ranked.select("impact_ratio", "gender")] == ["female", "male"]
    assert ranked.select("impact_ratio", "no such attribute") == []


def test_checks(ranked):
    seen = {}
    for check in ranked.checks():
        worst, findings, (least, most), sentence = check
        assert check == (check.worst, check.findings, check.band, check.sentence)
        assert worst in findings and isinstance(sentence, str)
        seen[worst.metric] = [worst.group, worst.verdict, len(findings), least, most]
    expect("audit: checks", seen)


def test_a_baseline(ranked, compared):
    assert compared.baseline.verdict == "fail" and compared.baseline.baseline is None
    before, alone = (each.find("impact_ratio", "female") for each in (compared.baseline, ranked))
    assert before.value == pytest.approx(alone.value)
    expect("audit: changes", figures(compared.changes))
    expect("audit: keys with a baseline", keys(compared.to_dict()))
    assert compared.to_frame().columns[:16] == [
        *FIELDS,
        *["baseline", "change", "change_low", "change_high"],
    ]


def test_plain_values(ranked):
    plain = json.loads(json.dumps(ranked.to_dict(), allow_nan=False))
    expect("audit: keys", keys(plain))
    assert plain["findings"] == [each._asdict() for each in ranked.findings]
    assert (plain["verdict"], plain["summary"]) == (ranked.verdict, ranked.summary)
    assert all(isinstance(text, str) for text in (ranked.summary, *ranked.notes, *ranked.hints))
    assert [row[:12] for row in ranked.to_frame().rows()] == list(ranked.findings)


def test_pandas_and_files(ranked, tmp_path):
    applicants().write_parquet(tmp_path / "table.parquet")
    for table, kind in [
        (applicants().to_pandas(), pd.DataFrame),
        (tmp_path / "table.parquet", pl.DataFrame),
        (str(tmp_path / "table.parquet"), pl.DataFrame),
    ]:
        result = audit(table, group=["gender"], k=5)
        assert result.findings == ranked.findings
        assert isinstance(result.to_frame(), kind)


@pytest.mark.parametrize("of_baseline", [False, True])
def test_display_reports_and_pickling(compared, of_baseline, tmp_path):
    original = compared.baseline if of_baseline else compared
    result = pickle.loads(pickle.dumps(original))
    assert result == original and result.to_dict() == original.to_dict()
    assert result.checks() == original.checks()
    assert "female" in repr(result) and "female" in result._repr_html_()
    result.save_report(tmp_path / "report.html")
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")
