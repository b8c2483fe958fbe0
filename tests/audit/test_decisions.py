"""Audits of who was selected: by a column, by a cutoff, and from counts."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from audit.tables import cell_of, counts, estimate_of, outcome_of, people
from scipy import stats
from statsmodels.stats.proportion import proportions_ztest

from evenrank import audit
from evenrank.errors import DataWarning, InputError
from evenrank.metrics.intervals import ratio
from evenrank.metrics.resampling import binomial
from evenrank.metrics.significance import fisher_p

HIRED = {"group": "sex", "selected": "hired"}
COUNTED = {**HIRED, "count": "applied"}
SMALL = counts(F=(12, 60), M=(30, 75))


def test_rates_have_exact_intervals_and_gaps_their_tests():
    result = audit(SMALL, **COUNTED)
    rate = result.find("selection_rate", "F")
    exact = stats.binomtest(12, 60).proportion_ci(0.975)  # Two rates share the 5%.
    assert (rate.value, rate.low, rate.high, rate.n) == pytest.approx((0.2, *exact, 60))
    assert result.find("impact_ratio", "F").value == pytest.approx(0.5)
    assert result.find("z_score", "F").value == pytest.approx(
        proportions_ztest([12, 30], [60, 75])[0]
    )
    assert result.find("p_value", "F").value == pytest.approx(
        stats.fisher_exact([[12, 48], [30, 45]])[1]
    )
    assert result.find("p_value", "M").value is None
    assert "135 people, of whom 42 were selected" in result.summary and "top" not in repr(result)


@pytest.mark.parametrize("most", [6, 80, 5_000, 10_000_000])
def test_fishers_test_equals_scipys(most):
    rng = np.random.default_rng(most)
    for _ in range(25):
        sizes = rng.integers(1, most, 2)
        rates = rng.choice([0.001, 0.05, 0.5, 0.97]) * (1 + rng.normal(size=2) * 4 / most**0.5)
        hits = rng.binomial(sizes, rates.clip(0, 1))
        wanted = stats.fisher_exact(np.column_stack([hits, sizes - hits]))[1]
        found = fisher_p(*np.column_stack([hits, sizes]).ravel().tolist())
        assert found == pytest.approx(wanted, rel=1e-5, abs=1e-200)


@pytest.mark.parametrize(
    ("sizes", "rates"), [((8, 15), (0.2, 0.5)), ((25, 30), (0.6, 0.9)), ((30, 5), (0.05, 0.1))]
)
def test_a_ratios_interval_covers_at_small_counts(sizes, rates):
    """The coverage is summed over every table that could occur."""
    hits = np.indices(np.add(sizes, 1)).reshape(2, -1)
    low, high = ratio(
        *(
            binomial(outcomes, np.full(len(outcomes), n))
            for outcomes, n in zip(hits, sizes, strict=True)
        )
    ).bounds(0.05)
    chances = np.prod(
        [stats.binom.pmf(*group) for group in zip(hits, sizes, rates, strict=True)], axis=0
    )
    truth = rates[0] / rates[1]
    assert chances[low > truth].sum() <= 0.025 and chances[high < truth].sum() <= 0.025


@pytest.mark.parametrize("openings", [1, 3, 14])
def test_counts_give_what_their_people_would(openings):
    rng = np.random.default_rng(openings)
    cells = {
        f"o{at:02}": {sex: (rng.integers(9), rng.integers(12, 20)) for sex in "FMX"}
        for at in range(openings)
    }
    table = pl.concat(
        counts(**cell).with_columns(query=pl.lit(name)) for name, cell in cells.items()
    )
    one, other = audit(table, **COUNTED, by="query"), audit(people(table), **HIRED, by="query")
    assert [cell_of(finding) for finding in one.findings] == [
        cell_of(finding) for finding in other.findings
    ]
    for counted, listed in zip(one.findings, other.findings, strict=True):
        assert outcome_of(counted) == pytest.approx(outcome_of(listed))


def test_billions_are_never_expanded():
    result = audit(counts(F=(10**9, 4 * 10**9), M=(10**9, 3 * 10**9)), **COUNTED)
    assert result.verdict == "fail" and result.data["people"] == 7 * 10**9
    assert estimate_of(result.find("impact_ratio", "F")) == pytest.approx([0.75] * 3, abs=1e-4)
    with pytest.raises(InputError, match="people; the limit is"):
        audit(counts(F=(1, 10**12), M=(1, 5)), **COUNTED)


def test_a_cutoff_selects_the_scores_that_reach_it():
    table = pl.DataFrame({"sex": [*"FM"] * 50, "score": np.arange(100) % 20, "rank": 1})
    result = audit(table, group="sex", cutoff=15)
    assert [rate.value for rate in result.select("selection_rate")] == [0.2, 0.3]
    assert result.data["median_score"] == 9.5 and "a score of at least 15" in result.summary
    histogram = table.group_by("sex", "score").len()
    again = audit(histogram, group="sex", cutoff=15, count="len")
    assert [(cell_of(finding), outcome_of(finding)) for finding in again.findings] == [
        (cell_of(finding), outcome_of(finding)) for finding in result.findings
    ]
    only_scores = audit(histogram, group="sex", count="len")
    assert {finding.metric for finding in only_scores.findings} == {
        "scoring_rate",
        "scoring_impact_ratio",
    }


def test_the_qualified_are_compared_too():
    qualified = people(counts(F=(300, 600), M=(360, 400))).with_columns(label=1)
    others = people(counts(F=(100, 400), M=(40, 600))).with_columns(label=0)
    result = audit(pl.concat([qualified, others]), **HIRED)
    ratio = result.find("impact_ratio", "F")
    assert (ratio.value, ratio.verdict) == (1, "pass")
    assert [rate.value for rate in result.select("qualified_rate")] == [0.5, 0.9]
    assert result.verdict == "fail" and "among the qualified" in result.summary


def test_scores_beside_a_decision_keep_their_own_checks():
    table = people(SMALL).with_columns(score=np.arange(135) % 7, label=np.arange(135) % 2)
    metrics = {check.worst.metric for check in audit(table, **HIRED).checks()}
    assert {"scoring_impact_ratio", "cross_group_gap"} < metrics and "exposure_ratio" not in metrics
    with pytest.warns(DataWarning, match="went without a score"):
        unscored = audit(table.with_columns(score=pl.when("hired").then(1.5)), **HIRED)
    assert unscored.find("impact_ratio", "F").value == 0.5


def test_two_systems_decisions_are_paired():
    new = people(counts(F=(200, 500), M=(200, 500))).with_row_index("item")
    old = new.with_columns(hired=pl.col("hired") & (pl.col("item") >= 20))
    result = audit(new, baseline=old, **HIRED)
    change = next(
        each for each in result.changes if (each.metric, each.group) == ("selection_rate", "F")
    )
    assert change.value == pytest.approx(0.04) and 0 < change.low < change.high < 0.08
    assert "p_value" not in {change.metric for change in result.changes}


def test_a_table_of_the_hired_alone_cannot_pass_without_its_pool():
    everyone = people(counts(F=(300, 3000), M=(300, 1000))).with_row_index("item")
    hired = everyone.filter("hired")
    assert "may lack the rejected" in audit(hired, **HIRED).summary
    unknown = everyone.with_columns(sex=pl.when("hired").then("sex"))
    assert audit(unknown, **HIRED).verdict == "inconclusive"
    result = audit(hired, pool=everyone.drop("hired"), **HIRED)
    assert result.find("impact_ratio", "F").value == pytest.approx(1 / 3)
    assert audit(everyone.with_columns(hired=0), **HIRED).verdict == "inconclusive"


def test_a_score_of_zeros_and_ones_points_to_selected():
    one_list = people(counts(F=(1, 60), M=(2, 60)))
    table = pl.concat(one_list.with_columns(query=at) for at in range(100))
    result = audit(table, group="sex", score="hired", k=100, checks="impact_ratio")
    assert result.verdict == "inconclusive" and "selected=" in result.summary
    assert audit(table, **HIRED).find("impact_ratio", "F").value == pytest.approx(0.5)


def test_decisions_are_not_merged_on_a_guessed_id():
    table = people(SMALL).with_columns(job_id=np.arange(135) % 3, applicant_id=np.arange(135) // 2)
    assert audit(table, **HIRED).data["rows"] == len(table)


@pytest.mark.parametrize(
    "words",
    [
        ("Yes", "no"),
        ("TRUE", "FALSE"),
        ("Hired", "Rejected"),
        ("selected", "Not_Selected"),
        ("x", None),
        (1.0, 0.0),
    ],
)
def test_a_decision_as_people_write_it(words):
    table = people(SMALL).with_columns(
        pl.when("hired").then(pl.lit(words[0])).otherwise(pl.lit(words[1])).alias("hired")
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if None in words else "error")
        assert audit(table, **HIRED).findings == audit(SMALL, **COUNTED).findings


@pytest.mark.parametrize(
    "text",
    [
        "sex,applied,hired\nF,6000,1200\nM,750,300\n",
        'sex,applied,hired\nF,"6,000","1,200"\nM,750,300\nTotal,"6,750","1,500"\n',
        "sex;applied;hired\nF;6.000;1.200\nM;750;300\n",
        "sex,applied,hired\nF,4800,no\nF,1200,yes\nM,450,no\nM,300,yes\n",
        "sex,applied,hired\nF,4800,0\nF,1200,1\nM,450,0\nM,300,1\n",
        "item,sex,applied,hired\n1,F,3000,1100\n1,F,3000,100\n1,M,750,300\n2,M,0,0\n",
    ],
)
def test_counts_as_people_write_them(text, cli, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    flags = "--group", "sex", "--selected", "hired", "--count", "applied", "--json"
    printed = json.loads(cli("audit", tmp_path / "counts.csv", *flags).out)
    wanted = audit(counts(F=(1200, 6000), M=(300, 750)), **COUNTED).to_dict()
    assert printed["findings"] == wanted["findings"]


def test_counts_of_one_and_none_are_read_or_refused():
    with pytest.warns(DataWarning, match="as the number selected"):
        result = audit(counts(F=(0, 40), M=(1, 50)), **COUNTED)
    assert result.find("selection_rate", "M").value == 0.02
    openings = pl.concat([counts(F=(0, 40), M=(1, 50))] * 3)
    with pytest.raises(InputError, match="could be a decision on all of a row's people or"):
        audit(openings, **COUNTED)


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (SMALL, HIRED, "name the column of applicants with count="),
        (SMALL, {**HIRED, "selected": "applied", "count": "hired"}, "more than the 12"),
        (SMALL, {**COUNTED, "selected": "applied"}, "another column"),
        (SMALL.with_columns(hired=0.25), COUNTED, "whole number"),
        (SMALL.with_columns(applied=-1), COUNTED, "whole number"),
        (SMALL.with_columns(applied=0, hired=0), COUNTED, "counts nobody"),
        (SMALL.with_columns(label=40), COUNTED, "give the qualified their own rows"),
        (SMALL, {"group": "sex", "count": "applied"}, "found no score column"),
        (SMALL, {"group": "sex"}, "or a decision with selected="),
        (SMALL, {**COUNTED, "cutoff": 1}, "not both"),
        (SMALL, {"group": "sex", "cutoff": float("nan")}, "finite"),
        (SMALL, {**COUNTED, "group": None}, "name the column of groups"),
        (SMALL, {**COUNTED, "baseline": SMALL}, "a row for each person"),
        (SMALL, {**COUNTED, "min_share": {"F": 0.2}}, "about each list's top k"),
        (pl.DataFrame({"sex": [*"FMF"], "hired": [1, 0, None]}), HIRED, "row 3.*undecided"),
        (
            pl.DataFrame({"sex": [*"FM"], "hired": ["yes", "withdrew"]}),
            HIRED,
            "'withdrew' in row 2",
        ),
    ],
)
def test_what_is_refused(table, arguments, message):
    with pytest.raises(InputError, match=message):
        audit(table, **arguments)


def test_published_audits_are_reproduced(real_data):
    tables = pl.read_csv(real_data / "bias-audits" / "tables.csv")
    for table in tables.partition_by("table"):
        arguments = {"group": "category", "selected": "selected", "count": "applicants"}
        result = audit(table, **arguments, min_group_share=0.02)
        for name, published in table.select("category", "published_ratio").rows():
            found = result.find("impact_ratio", name)
            assert (found.verdict is None) == (published is None)
            assert published is None or found.value == pytest.approx(published, abs=0.011)
        if table["published_ratio"].min() < 0.8 and result.verdict != "fail":
            assert "below 0.8, but there are too few people to be sure" in result.summary
