"""The headline MET, and the limits that a fit gives for new queries."""

import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ranker.samples import biased

from evenrank import FairRanker, audit, load

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TESTS = Path(__file__).parents[1]
BENCHMARK = runpy.run_path(str(TESTS.parent / "benchmarks" / "gap_bounds.py"))


def as_table(data):
    return pl.DataFrame(data["X"]).with_columns(
        label=data["y"], qid=data["query"], sex=data["group"]
    )


@pytest.mark.parametrize(
    ("family", "case", "draws"),
    [
        *(("linear", case, 10) for case in ["plain", "one-list", "regression", "impact"]),
        ("linear", "wide", 5),
        ("trees", "plain", 4),
    ],
)
def test_the_limit_covers_a_plain_count_of_new_queries(family, case, draws):
    found = [BENCHMARK["limit_and_truth"](family, 30, case, seed) for seed in range(draws)]
    limits, truths = np.transpose(found)
    assert (truths <= limits).sum() >= draws - 1
    assert limits.mean() < 4 * truths.max()


def test_many_features_widen_the_limit_beyond_the_training_rows_interval():
    rows = BENCHMARK["draw"](0, 30, "wide")
    model = FairRanker().fit(**rows)
    table = pl.DataFrame({"label": rows["y"], "query": rows["query"], "sex": rows["group"]})
    finding = audit(table.with_columns(score=model.predict(rows["X"])), group="sex")
    assert model.gap_bounds_["cross_group"] > 1.2 * finding.find("cross_group_gap").high


def test_the_limit_is_the_end_of_an_audits_interval():
    table = as_table(biased(0, rows=3000)).drop("column_2", "column_3", "column_5")
    model = FairRanker().fit(table, "label", group="sex")
    finding = audit(table.with_columns(score=model.predict(table)), group="sex")
    high = finding.find("cross_group_gap").high
    assert model.gap_bounds_["cross_group"] == pytest.approx(high, rel=0.25)


@pytest.mark.parametrize("n_queries", [1, 60])
def test_copies_do_not_narrow_the_limit(n_queries):
    table = as_table(biased(0, rows=600, n_queries=n_queries))
    shift = n_queries * (n_queries > 1)
    copies = pl.concat(table.with_columns(pl.col("qid") + shift * copy) for copy in range(9))
    once, repeated = (
        FairRanker().fit(rows, "label", group="sex").gap_bounds_["cross_group"]
        for rows in (table, copies)
    )
    assert repeated > 0.7 * once


def test_a_handful_of_queries_gives_no_limit(cli, tmp_path):
    as_table(biased(0, n_queries=4)).write_csv(path := tmp_path / "t.csv")
    run = cli("train", "ranker", path, "--group", "sex", "-o", tmp_path / "m")
    assert run.out.startswith("MET:") and "no limit on the cross_group gap" in " ".join(
        run.out.split()
    )


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
@pytest.mark.parametrize("flags", [[], ["--mixture"], ["--validation", "v.csv"]])
def test_rows_that_trained_or_chose_a_model_get_met(cli, kind, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["t.csv", "v.csv"]):
        as_table(biased(seed)).write_csv(name)
    command = "train", kind, "t.csv", "--group", "sex", "--tolerance", 0.05, "-o", "m", *flags
    trained, printed = cli(*command, "--report", "r.html"), json.loads(cli(*command, "--json").out)
    model, shown = load("m"), json.loads(cli("show", "m", "--json").out)
    assert trained.status == 0 and model.satisfied_ is True
    for data in (printed, shown):
        assert (data["verdict"], data["gap_bounds"]) == ("met", model.gap_bounds_)
    limit = f"a cross_group gap of at most {model.gap_bounds_['cross_group']:.4f}"
    for text in (trained.out, cli("show", "m").out):
        assert text.startswith("MET:") and "PASS" not in text and limit in " ".join(text.split())
    assert 'class="badge met"' in Path("r.html").read_text()
    assert 'class="badge pass"' not in Path("r.html").read_text()


def test_a_certificate_earns_a_pass_and_its_tolerance_is_the_limit(cli, tmp_path):
    model = FairRanker(tolerance=0.15, confidence=0.9).fit(**biased(0, rows=6000, n_queries=300))
    model.save(tmp_path / "m")
    assert cli("show", tmp_path / "m").out.startswith("PASS:")
    assert model.certified_ and model.gap_bounds_ == {"cross_group": 0.15}


def test_a_file_without_limits_says_so(cli):
    paths = sorted((TESTS / "product" / "saved_models").glob("*/r*.model"))
    rankers = [path for path in paths if load(path).kind in ("ranker", "regressor")]
    assert all(load(path).gap_bounds_ is None for path in rankers)
    shown = [" ".join(cli("show", path).out.split()) for path in rankers]
    met = [text for text in shown if text.startswith("MET:")]
    assert met and all("This model file has no limit for new queries" in text for text in met)


def test_one_validation_list_gives_no_limit_for_new_queries():
    table, later = (as_table(biased(seed, rows=2000)) for seed in (0, 1))
    later = later.with_columns(qid=pl.lit(-1))
    of_queries = FairRanker(tolerance=0.1).fit(table, "label", group="sex", validation=later)
    assert of_queries.gap_bounds_ == {"cross_group": None}
    table, later = table.drop("qid"), later.drop("qid")
    of_rows = FairRanker(tolerance=0.1).fit(table, "label", group="sex", validation=later)
    assert of_rows.gaps_["cross_group"] < of_rows.gap_bounds_["cross_group"]


def test_cut_lists_give_no_limit_on_the_ratio():
    table = as_table(biased(0, rows=4000, n_queries=100))
    ranked = table.with_columns(rank=pl.col("column_0").rank("ordinal").over("qid"))
    cut = ranked.filter(pl.col("rank") <= 12)
    asked = {"min_impact": 0.5, "k": 5, "constraint": "marginal", "tolerance": 0.2}
    doubted = FairRanker(**asked).fit(cut, "label", group="sex")
    vouched = FairRanker(**asked, whole_pool=True).fit(cut, "label", group="sex")
    assert doubted.impact_bound_ is None and 0 < vouched.impact_bound_ < vouched.impact_ratio_
    assert doubted.gap_bounds_ == vouched.gap_bounds_ != {"marginal": None}


@pytest.mark.parametrize("tolerance", [0.2, 1e-5])
def test_groups_that_are_mostly_unknown_give_no_limit(tolerance):
    table = as_table(biased(0, rows=6000, n_queries=60))
    blank = table.with_columns(pl.when(pl.int_range(pl.len()) % 7 == 0).then("sex"))
    model = FairRanker(tolerance=tolerance).fit(blank, "label", group="sex")
    assert model.gap_bounds_ == {"cross_group": None}
