"""The ratio within segments, and where a pooled gap comes from."""

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, counts, estimate_of, interval_of, people
from statsmodels.stats.contingency_tables import StratifiedTable, Table2x2

from evenrank import audit

COUNTED = {"group": "sex", "selected": "hired", "count": "applied"}


def jobs(*cells):
    return pl.concat(counts(**cell).with_columns(job=at) for at, cell in enumerate(cells))


# Women lead in both jobs, and mostly apply for the one that hires few.
REVERSED = jobs({"F": (85, 100), "M": (720, 900)}, {"F": (198, 900), "M": (20, 100)})


@pytest.mark.parametrize("seed", range(4))
def test_the_ratio_and_its_test_equal_statsmodels(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 200, (6, 3))
    hits = rng.binomial(sizes, rng.uniform(0.1, 0.7, (6, 1)) * [0.7, 1, 1.1])
    table = jobs(
        *(
            dict(zip("FMX", zip(*segment, strict=True), strict=True))
            for segment in zip(hits, sizes, strict=True)
        )
    )
    result = audit(table, **COUNTED, by="job", reference="M")
    for at, sex in [(0, "F"), (2, "X")]:
        pair = np.stack([hits, sizes - hits], axis=-1)[:, [at, 1]]
        theirs = StratifiedTable(list(pair))
        assert result.find("adjusted_impact_ratio", sex).value == pytest.approx(
            theirs.riskratio_pooled
        )
        assert result.find("adjusted_p_value", sex).value == pytest.approx(
            theirs.test_null_odds().pvalue, abs=1e-12
        )
        rates, mix = hits / sizes, sizes / sizes.sum(axis=0)
        within = (mix[:, at] + mix[:, 1]) / 2 @ (rates[:, at] - rates[:, 1])
        between = (mix[:, at] - mix[:, 1]) @ (rates[:, at] + rates[:, 1]) / 2
        found = [result.find(f"gap_{part}_segments", sex).value for part in ("within", "between")]
        assert found == pytest.approx([within, between])


def test_one_segment_gives_the_usual_interval_of_a_risk_ratio():
    found = audit(jobs({"F": (100, 400), "M": (200, 500)}), **COUNTED, by="job").find(
        "adjusted_impact_ratio", "F"
    )
    theirs = Table2x2([[100, 300], [200, 300]])
    assert estimate_of(found) == pytest.approx([theirs.riskratio, *theirs.riskratio_confint()])


def test_a_reversal_is_in_the_headline_and_is_plotted():
    result = audit(REVERSED, **COUNTED, by="job")
    assert (
        result.verdict == "fail"
        and "at 1.07 times the rate of “M”, and pooled at 0.38" in result.summary
    )
    assert "Who applies where" in repr(result) and "The widest gaps by sex" in result._repr_html_()
    chosen = audit(REVERSED, **COUNTED, by="job", checks="adjusted_impact_ratio")
    assert chosen.verdict == "pass" and "not chosen, 1 would fail" in chosen.summary
    assert chosen.find("impact_ratio", "M", segment=0).value == pytest.approx(80 / 85)


def test_a_gap_that_pooling_hides_is_told_without_by():
    table = jobs({"F": (450, 900), "M": (95, 100)}, {"F": (20, 100), "M": (378, 900)})
    result = audit(table, **COUNTED, query="job")
    assert result.verdict == "inconclusive"
    assert "within the lists that have both, “F” is at 0.51" in result.summary


def test_opposite_gaps_are_told_without_by_and_chance_is_not():
    table = applicants(penalty=0)
    assert not any("ithin" in line for line in audit(table, group="gender").notes)
    favoured = (pl.col("gender") == "female") == (pl.col("query") % 2 == 0)
    opposed = audit(table.with_columns(pl.col("score") + favoured), group="gender", min_impact=0.6)
    assert any("cancels when they are pooled" in (each.note or "") for each in opposed.findings)


def test_a_reference_that_trails_within_segments_fails_the_adjusted_ratio():
    table = jobs({"F": (99, 100), "M": (4500, 9000)}, {"F": (2700, 9000), "M": (10, 100)})
    asked = {**COUNTED, "by": "job", "checks": "adjusted_impact_ratio"}
    result = audit(table, **asked)
    assert result.find("adjusted_impact_ratio", "F").value > 2
    assert result.verdict == "fail" and "“M” is shown to trail" in result.summary
    assert audit(table, **asked, reference="M").verdict == "inconclusive"


def test_segments_that_follow_the_decision_or_the_group_cannot_pass():
    table = people(counts(F=(100, 1000), M=(500, 1000)))
    asked = {"group": "sex", "selected": "hired", "by": "job", "checks": "adjusted_impact_ratio"}
    assert (
        audit(table.with_columns(job=pl.when("hired").then(1)), **asked).verdict == "inconclusive"
    )
    apart = jobs({"F": (100, 10_000)}, {"M": (5000, 10_000)}, {"F": (500, 1000), "M": (500, 1000)})
    assert "lack one of the groups" in audit(apart, **asked, count="applied").summary


def test_lists_are_resampled_for_a_top_k():
    table = applicants().with_columns(job=pl.col("query") % 4)
    chosen = table.with_columns(hired=pl.col("score").rank(descending=True).over("query") <= 10)
    ours = audit(table, group="gender", by="job").find("adjusted_impact_ratio", "female")
    plain = audit(
        chosen.select("gender", "job", "hired"), group="gender", selected="hired", by="job"
    )
    assert ours.value == pytest.approx(plain.find("adjusted_impact_ratio", "female").value)
    assert interval_of(ours) == pytest.approx(
        interval_of(plain.find("adjusted_impact_ratio", "female")), abs=0.03
    )


def test_berkeley(real_data):
    arguments = {"group": "sex", "selected": "admitted", "count": "applicants", "by": "department"}
    result = audit(real_data / "berkeley" / "admissions.csv", **arguments)
    ratios = [
        result.find(name, "Female").value for name in ("impact_ratio", "adjusted_impact_ratio")
    ]
    assert ratios == pytest.approx([0.68, 1.06], abs=0.005)
