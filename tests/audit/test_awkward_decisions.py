"""Tables of decisions that once led to a wrong figure, a false pass or the wrong cause."""

import io
import warnings

import numpy as np
import polars as pl
import pytest
from audit.tables import counts, people

from evenrank import audit
from evenrank.errors import DataWarning, InputError

HIRED = {"group": "sex", "selected": "hired"}
COUNTED = {**HIRED, "count": "applied"}
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def table(text):
    return pl.read_csv(io.StringIO(text.replace(" / ", "\n")), infer_schema=False)


def by_job(*rows):
    return pl.DataFrame(rows, ["job", "sex", "hired", "applied"], orient="row")


def test_a_single_precision_score_reaches_the_cutoff_that_it_equals():
    rows = pl.DataFrame(
        {"sex": [*"FFMM"], "score": pl.Series([0.8, 0.1, 0.7, 0.7], dtype=pl.Float32)}
    )
    assert audit(rows, group="sex", cutoff=0.7).find("selection_rate", "M").value == 1


@pytest.mark.parametrize(
    ("words", "cause"), [(["yes", "x"], "no plain yes or no"), (["hired", "offered"], "stages")]
)
def test_words_that_may_not_mean_yes_are_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        audit(pl.DataFrame({"sex": [*"FMFM"], "hired": [*words, "no", "no"]}), **HIRED)


@pytest.mark.parametrize(
    "totals",
    [
        "a,All applicants,30,200 / b,All applicants,50,200",
        "a Total,,30,200 / b Total,,50,200 / Grand Total,,80,400",
        "All jobs,F,30,200 / All jobs,M,50,200",
        "Total:,,80,400",
    ],
)
def test_totals_are_left_out_whichever_column_names_them(totals):
    text = "job,sex,hired,applied / a,F,10,100 / a,M,20,100 / b,F,20,100 / b,M,30,100"
    wanted = audit(table(text), **COUNTED).findings
    assert audit(table(f"{text} / {totals}"), **COUNTED).findings == wanted


def test_a_real_segment_that_is_named_like_a_total_stays():
    rows = [("All", "F", 10, 900), ("All", "M", 300, 900), ("Total Rewards", "F", 5, 10)]
    rows += [("Day", "F", 500, 1000), ("Day", "M", 500, 1000), ("Day", "Total", 1315, 3810)]
    result = audit(by_job(*rows), **COUNTED)
    assert (result.data["people"], result.verdict) == (3810, "fail")


@pytest.mark.parametrize(
    "rows",
    [
        "F,10,100 / M,10,100 / Total,25,260",
        "F,10,100 / M,10,100 / Total,20,200 / White,15,150 / Black,5,50 / Total,20,200",
    ],
)
def test_totals_that_are_not_the_sum_of_one_table_are_refused(rows):
    with pytest.raises(InputError, match="named as totals"):
        audit(table(f"sex,hired,applied / {rows}"), **COUNTED)


def test_counts_in_whole_thousands_and_a_masked_count():
    text = 'sex,hired,applied / F,300,"2,000" / M,900,"4,000"'
    assert audit(table(text), **COUNTED).find("selection_rate", "F").value == 0.15
    with pytest.raises(InputError, match="<5"):
        audit(table("sex,hired,applied / F,30,200 / X,<5,9 / Y,<5,8"), **COUNTED)


def test_a_mean_score_beside_counts_is_not_everyones_score():
    rows = counts(F=(1000, 5000), M=(1000, 5000)).with_columns(score=pl.Series([70.1, 70.2]))
    assert audit(rows, **COUNTED).verdict == "pass"


def test_groups_may_be_the_index_of_a_pandas_frame():
    rows = counts(F=(10, 100), M=(20, 100)).to_pandas().groupby("sex").sum()
    assert audit(rows, **COUNTED).find("impact_ratio", "F").value == pytest.approx(0.5)


def test_the_adjusted_ratio_compares_groups_that_meet_without_the_reference():
    rows = [("a", sex, 3000, 10_000) for sex in "FMX"] + [("b", "F", 200, 8000)]
    rows += [("b", "M", 2000, 8000)]
    result = audit(by_job(*rows), **COUNTED, by="job", checks="adjusted_impact_ratio")
    assert [ratio.value for ratio in result.select("adjusted_impact_ratio")] == pytest.approx(
        [1] * 3
    )
    # Mantel and Haenszel's ratio of F to M is (1500 + 100) / (1500 + 1000).
    assert result.verdict == "fail" and "at 0.64 times the rate of “M”" in result.summary


def test_a_pass_carries_the_lowest_ratio_that_the_unknown_could_hide():
    rows = counts(F=(19_000, 100_000), M=(20_000, 100_000), X=(2100, 10_000), U=(2300, 12_000))
    result = audit(rows, **COUNTED, unknown="U")
    assert result.verdict == "pass" and "for “F” could be anywhere from 0.48" in result.summary


def test_groups_that_a_segment_sets_aside_are_named():
    rows = [("a", sex, 3000, 10_000) for sex in "FMX"] + [("b", "X", 0, 150)]
    rows += [("b", sex, 3000, 10_000) for sex in "FM"]
    result = audit(by_job(*rows), **COUNTED, by="job", min_group_share=0.02)
    assert result.verdict == "pass" and "at least 2% of its job" in result.summary
    assert "Set aside by their share of a job: 'X in b'." in result.notes


def test_one_rejected_stray_does_not_vouch_for_a_table_of_the_hired():
    result = audit(counts(F=(500, 500), M=(900, 900), X=(0, 1)), **COUNTED, min_group_share=0.02)
    assert result.verdict == "inconclusive" and "may lack the rejected" in result.summary


def test_a_pool_with_decisions_of_its_own_is_refused():
    pool = people(counts(F=(10, 100), M=(50, 100))).with_row_index("item")
    with pytest.raises(InputError, match="'hired' of its own"):
        audit(pool.head(110), **HIRED, pool=pool)


def test_a_pass_names_its_reference_and_the_group_that_is_nearest_to_failing():
    rows = counts(F=(9500, 50_000), M=(10_000, 50_000), X=(11_500, 50_000))
    result = audit(rows, **COUNTED, reference="M")
    assert result.verdict == "pass" and "against “M” alone" in result.summary
    assert result.asked[0].worst.group == "F"


def test_extreme_tables_print_no_infinity_and_no_p_value_of_zero():
    rows = [("a", "F", 50, 100), ("a", "M", 0, 100), ("b", "F", 0, 90_000), ("c", "M", 9000, 9900)]
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = audit(by_job(*rows, ("c", None, 0, 9000)), **COUNTED, by="job")
    assert " inf " not in str(result) and result.find("p_value", "F").value > 0
    assert np.isfinite(result.find("least_impact_ratio", "F").value)


@pytest.mark.parametrize(
    "name", ["Did not self-identify", "Prefer to not say", "Undeclared", "Not Indicated"]
)
def test_more_ways_to_give_no_answer(name):
    with pytest.warns(DataWarning, match="non-answer"):
        audit(counts(F=(10, 100), M=(20, 100), **{name: (5, 50)}), **COUNTED)
