"""The library's answers on small seeded tables, against a record of known figures."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from product.record import expect, keys
from product.samples import FEATURES, applicants, applications, jobs, model, offers, seekers
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker, audit, load

SOLVED = 1e-3  # for figures that depend on where a solver stops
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


def test_finding_and_selecting(ranked):
    finding = ranked.find("impact_ratio", "female")
    assert finding.identity == ("impact_ratio", "gender", "female", None, None)
    assert finding in set(ranked.findings)
    assert [each.group for each in ranked.select("impact_ratio", "gender")] == ["female", "male"]
    assert ranked.select("impact_ratio", "no such attribute") == []


def test_checks(ranked):
    seen = {}
    for check in ranked.checks():
        worst = check.worst
        assert worst in check.findings and isinstance(check.sentence, str)
        seen[worst.metric] = [worst.group, worst.verdict, len(check.findings), *check.band]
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
    rows = [tuple(getattr(finding, name) for name in FIELDS) for finding in ranked.findings]
    assert plain["findings"] == [dict(zip(FIELDS, row, strict=True)) for row in rows]
    assert (plain["verdict"], plain["summary"]) == (ranked.verdict, ranked.summary)
    assert all(isinstance(text, str) for text in (ranked.summary, *ranked.notes, *ranked.hints))
    assert [row[:12] for row in ranked.to_frame().rows()] == rows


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


def attributes(owner, names):
    return {name: getattr(owner, name) for name in names}


def lists(table, owner):
    by_owner = table.group_by(owner).agg(pl.col("item").sort_by("rank").str.join(" "))
    return dict(by_owner.sort(owner).head(10).rows())


def test_reranker():
    reranker = Reranker(5, min_impact=0.9)
    chosen = reranker.fit_transform(applicants(), group="gender")
    assert chosen.columns == [*applicants().columns, "rank"]
    assert chosen["rank"].to_list() == [1, 2, 3, 4, 5] * 40
    expect("reranker: lists", lists(chosen, "query"))
    expect("reranker: new lists", lists(reranker.transform(applicants(1)), "query"))
    expect("reranker: target", reranker.target_.to_dict())
    fitted = attributes(reranker, ["satisfied_", "outcomes_", "held_out_", "offsets_"])
    expect("reranker: fitted", fitted, SOLVED)
    assert isinstance(reranker.transform(applicants().to_pandas()), pd.DataFrame)


def test_the_other_targets():
    exposure = Reranker(k=5, min_exposure=0.9).fit(applicants(), group=["gender"])
    equity = Reranker(k=5, equity=0.1, only_categories=["high"])
    equity.fit(offers(), user_group="gender", category="band", users=seekers(), items=jobs())
    assert list(equity.target_.to_dict()["categories"]) == ["high"]
    assert len(equity.transform(offers(1), users=seekers(), items=jobs())) == 300
    for reranker, metric in [(exposure, "exposure_ratio"), (equity, "equity")]:
        (outcome,) = reranker.outcomes_
        assert reranker.satisfied_ and outcome["metric"] == metric
        assert outcome["before"] < outcome["required"] <= outcome["reached"] + 1e-9


@pytest.mark.parametrize("side", ["users", "items"])
def test_recommender(side):
    groups = {"user_group": seekers()}
    if side == "items":
        groups = {"group": dict(jobs()["item", "firm"].rows())}
    slim = BalancedSLIM(l1=0.5, l2=10, tol=1e-6).fit(applications(), **groups)
    assert (slim.neighbors_, slim.l1_, slim.l2_, slim.gap_) == (side, 0.5, 10, 0)
    assert (slim.target_, slim.satisfied_, slim.fix_) == (None, None, None)
    assert slim.converged_ and slim.violation_ < 1e-4
    assert sorted(slim.users_.to_list()) == seekers()["user"].to_list()
    assert sorted(slim.items_.to_list()) == jobs()["item"].to_list()
    assert sparse.issparse(slim.weights_) and slim.weights_.format == "csr"
    assert slim.weights_.shape == ((60, 60) if side == "users" else (40, 40))
    assert pl.concat(slim.recommend_batches()).equals(slim.recommend())

    items, scores, fallback = top = slim.top_items("u00", 3)
    assert top == (top.items, top.scores, top.fallback)
    why = slim.explain("u00", items[0])
    seen = {
        "objective": slim.objective_,
        "lists": slim.recommend(["u00", "u02"], 3).to_dict(as_series=False),
        "top": [items, scores, fallback],
        "history": slim.top_items(history=["j00", "j02", "j05"], k=3, barred=["j04"]),
        "stranger": slim.top_items("stranger", 1),
        "explained": [why.score, why.shares, why.neighbors.row(0, named=True)],
        "neighborhood": slim.neighborhoods().sort(side[:-1]).row(0, named=True),
    }
    expect(f"recommender on {side}", seen, SOLVED)


def test_a_recommender_from_pandas_or_a_matrix():
    slim = clone(BalancedSLIM(l1=0.5).set_params(l2=10))
    assert slim.get_params()["l2"] == slim.l2 == 10
    by_id = seekers().to_pandas().set_index("user")["gender"]
    frame = slim.fit(applications().to_pandas(), user_group=by_id).recommend("u00")
    assert isinstance(frame, pd.DataFrame) and list(frame) == ["user", "item", "rank", "score"]
    matrix = sparse.csr_matrix(pd.crosstab(*applications().to_numpy().T).to_numpy())
    top = slim.fit(matrix, user_group=by_id.to_numpy()).top_items(0)
    assert [f"j{at:02}" for at in top.items] == list(frame["item"])


def test_a_recommender_with_a_target():
    slim = model("recommender")
    fix = slim.fix_
    assert slim.satisfied_ and fix.satisfied and fix.fitted and not fix.from_ranks
    assert slim.target_ == fix.offsets.target
    assert len(fix.rows) == len(fix.ranks) == len(slim.recommend()) == 300
    plain = fix.to_dict()
    expect("fix", plain, SOLVED)
    expect("fix: lists", lists(slim.recommend(), "user"))
    assert slim.target_.to_dict() == plain["target"]
    assert fix.offsets.to_records() == plain["offsets"]
    for name in ["score_before", "score_after", "lists", "lists_changed"]:
        assert getattr(fix, name) == plain[name]


@pytest.mark.parametrize("kind", ["ranker", "regressor"])
def test_rankers(kind):
    ranker, later = model(kind), applicants(1)
    seen = attributes(ranker, ["kind", "satisfied_", "gaps_", "results_", "terms_"])
    seen |= {name: getattr(ranker, name).tolist() for name in ["coef_", "shares_"]}
    seen["unconstrained gaps"] = ranker.baseline_.gaps_
    seen["scores"] = ranker.predict(later)[:5].tolist()
    as_one_list = {"query": [0] * len(later)} if kind == "ranker" else {}
    seen["accuracy"] = ranker.score(later, later["label"], **as_one_list)
    expect(kind, seen, SOLVED)
    assert (list(ranker.feature_names_in_), ranker.n_features_in_) == (FEATURES, 2)
    assert len({len(ranker.history_[name]) for name in ["loss", "error", "gap"]}) == 1
    assert clone(ranker).get_params() == ranker.get_params()
    assert not hasattr(clone(ranker), "satisfied_")


@pytest.mark.parametrize("estimator", [FairRanker, FairRegressor])
def test_arrays_validation_and_routing(estimator):
    def arguments(table):
        columns = {"X": FEATURES, "y": "label", "query": "query", "group": "gender"}
        return {name: table[column].to_numpy() for name, column in columns.items()}

    ranker = estimator(constraint=["marginal"]).set_params(tolerance=0.1)
    ranker.fit(**arguments(applicants()), validation=arguments(applicants(1)))
    assert ranker.gaps_ == ranker.results_["validation"]["gaps"]
    assert not hasattr(ranker, "feature_names_in_")
    expect("keys of results_", keys(ranker.results_))
    with config_context(enable_metadata_routing=True):
        assert ranker.set_fit_request(group="protected").set_predict_request(query=True) is ranker


@pytest.mark.parametrize("kind", ["reranker", "recommender", "ranker", "regressor"])
def test_saving_and_pickling(kind, tmp_path):
    def answer(fitted):
        if kind == "recommender":
            return fitted.recommend()["item"]
        if kind == "reranker":
            return fitted.transform(applicants(1))["item"]
        return fitted.predict(applicants(1))

    original = model(kind)
    original.save(tmp_path / "model")
    for copy in [load(tmp_path / "model"), pickle.loads(pickle.dumps(original))]:
        assert isinstance(copy, type(original)) and copy.satisfied_
        assert np.array_equal(answer(copy), answer(original))
