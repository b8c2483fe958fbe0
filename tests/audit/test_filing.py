"""The summary of a bias audit under New York City's Local Law 144."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, counts, top_lists
from audit.test_report import HOSTILE, Page, in_browser

from evenrank import audit
from evenrank.errors import DataWarning, InputError

RACES = [
    "Hispanic or Latino",
    "White (Not Hispanic or Latino)",
    "Black or African American (Not Hispanic or Latino)",
    "Native Hawaiian or Pacific Islander (Not Hispanic or Latino)",
    "Asian (Not Hispanic or Latino)",
    "Native American or Alaska Native (Not Hispanic or Latino)",
    "Two or More Races (Not Hispanic or Latino)",
]
CELLS = [(sex, race) for sex in ("Male", "Female") for race in RACES]
# The worked examples of 6 RCNY 5-301, in the order of CELLS.
APPLIED = [205, 412, 226, 87, 321, 24, 115, 190, 385, 164, 32, 295, 17, 98]
SELECTED = [90, 215, 95, 37, 167, 11, 52, 82, 197, 75, 15, 135, 7, 44]
SCORED = [16, 20, 20, 4, 12, 8, 12, 12, 20, 12, 4, 12, 8, 8]
ABOVE = [12, 7, 10, 3, 7, 5, 6, 6, 8, 6, 2, 3, 5, 4]
PROBE = """<!DOCTYPE html><link rel="icon" href="data:,"><pre id="seen"></pre>
<iframe src="report.html" width="360" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  const top = (node) => node.getBoundingClientRect().top;
  seen.textContent = JSON.stringify({
    text: page.body.innerText,
    rows: all('tbody').map((body) => body.rows.length),
    blanks: all('.blank').filter((node) => node.offsetWidth > 200 && node.offsetHeight > 20).length,
    apart: Math.max(...all('table, .form').map(top)) < Math.min(...all('.badge').map(top)),
    cut: all('td:last-child').filter((cell) =>
      cell.getBoundingClientRect().right > cell.closest('.scroll').getBoundingClientRect().right + 1
    ).length,
    active: all('script, img, iframe, a, b').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


def screening():
    return pl.DataFrame(CELLS, ["sex", "race"], orient="row").with_columns(
        applied=pl.Series(APPLIED), hired=pl.Series(SELECTED)
    )


def filed(table, group=("sex", "race"), **arguments):
    if "applied" in table.columns:
        arguments = {"selected": "hired", "count": "applied"} | arguments
    return audit(table, group=group, layout="nyc-ll144", resamples=50, **arguments)


def table_of(result, *by, kind="selection", segment=None):
    wanted = {"by": list(by), "kind": kind, "segment": segment}
    (table,) = (table for table in result.filing["tables"] if wanted.items() <= table.items())
    return table | {"rows": {tuple(row["category"]): row for row in table["rows"]}}


def ratios(table, categories, digits):
    return [round(table["rows"][category]["ratio"], digits) for category in categories]


def words(result):
    return " ".join(repr(result).split())


def test_the_rules_example_of_selection_rates():
    result = filed(screening())
    assert ratios(table_of(result, "sex"), [("Male",), ("Female",)], 3) == [1, 0.979]
    assert ratios(table_of(result, "sex", "race"), CELLS, 3) == [
        *(0.841, 1, 0.806, 0.815, 0.997, 0.878, 0.866),
        *(0.827, 0.981, 0.876, 0.898, 0.877, 0.789, 0.860),
    ]
    assert "Female 1,181 555 47.0% 0.979" in words(result)
    assert result.filing["notes"] == [] and "min_group_share=0.02" in result.filing["hints"][0]
    # Its table by race has 13 more Hispanic applicants than its crossed one, so it stands alone.
    by_race = screening().group_by("race").agg(pl.col("applied", "hired").sum())
    by_race = by_race.update(
        pl.DataFrame({"race": RACES[:1], "applied": [408], "hired": [204]}), on="race"
    )
    result = filed(by_race, "race")
    published = [0.97, 1, 0.84, 0.85, 0.95, 0.85, 0.87]
    assert ratios(table_of(result, "race"), zip(RACES), 2) == published
    assert "incomplete: no column of sex was given" in words(result)


def test_the_rules_example_of_scoring_rates():
    rows = [
        (*cell, 70.0 if at < above else 40.0)
        for cell, n, above in zip(CELLS, SCORED, ABOVE, strict=True)
        for at in range(n)
    ]
    result = filed(pl.DataFrame(rows, ["sex", "race", "score"], orient="row"))
    sex, race, both = (
        table_of(result, *by, kind="scoring") for by in (["sex"], ["race"], ["sex", "race"])
    )
    assert ratios(sex, [("Male",), ("Female",)], 2) == [1, 0.82] and sex["median"] == 55
    assert ratios(race, zip(RACES), 2) == [1, 0.58, 0.78, 0.97, 0.65, 0.97, 0.78]
    assert ratios(both, CELLS, 2) == [
        *(1, 0.47, 0.67, 1, 0.78, 0.83, 0.67),
        *(0.67, 0.53, 0.67, 0.67, 0.33, 0.83, 0.67),
    ]
    assert [both["rows"][cell]["count"] for cell in CELLS] == ABOVE
    assert len(result.filing["tables"]) == 3 and "the scores of 168 people" in result.summary


def test_a_small_category_is_the_reference_until_it_is_excluded():
    table = counts(Male=(500, 1000), Female=(450, 1000), X=(9, 10))
    assert table_of(filed(table, "sex"), "sex")["rows"]["Male",]["ratio"] == pytest.approx(5 / 9)
    result = filed(table, "sex", min_group_share=0.02, filing={"justification": "Ten people."})
    rows = table_of(result, "sex")["rows"]
    assert rows["Male",]["ratio"] == 1 and result.verdict == "pass"
    assert (rows["X",]["count"], rows["X",]["ratio"], rows["X",]["excluded"]) == (9, None, True)
    assert "X Selection rate 10 90.0% The auditor’s justification for excluding them: Ten" in words(
        result
    )


def test_the_unknown_are_counted_for_each_table_and_a_non_answer_is_pointed_out():
    more = [("Male", "N/A", 40, 9), (None, RACES[1], 7, 1)]
    table = pl.concat([screening(), pl.DataFrame(more, screening().schema, orient="row")])
    with pytest.warns(DataWarning, match="non-answer"):
        result = filed(table)
    assert "not recognised as the rule’s categories of race/ethnicity: 'N/A'" in words(result)
    filing = filed(table, unknown="N/A").filing
    assert [table["unknown"] for table in filing["tables"]] == [7, 40, 47]
    assert (filing["unknown"], filing["people"]) == (47, sum(APPLIED) + 47)


def test_empty_cells_and_categories_keep_their_rows_whichever_column_is_first():
    table = screening().slice(1).filter(pl.col("race") != RACES[4])
    result, swapped = filed(table), filed(table, ["race", "sex"])
    rows = table_of(result, "sex", "race")["rows"]
    assert len(rows) == 14 and "Nobody in column 'race' is counted as 'Asian'" in words(result)
    for cell in [CELLS[0], ("Female", "Asian")]:
        assert [rows[cell][name] for name in ("n", "count", "rate", "ratio")] == [0, 0, None, None]
    assert swapped.filing["tables"] == result.filing["tables"]
    assert "'race' came first" in words(swapped)


@pytest.mark.parametrize("group", [["sex", "race"], ["RACE", "Sex"]])
def test_a_column_with_one_category_is_stated(group):
    result = filed(screening().head(7), group)
    assert "no table by sex, as column 'sex' holds only one category" in words(result)
    assert set(table_of(result, "sex", "race")["rows"]) == set(CELLS[:7])


def test_each_job_has_its_own_tables_and_median():
    rng = np.random.default_rng(0)
    sex, job = rng.choice(["F", "M"], 300), rng.choice(["care", "sales"], 300)
    score = rng.normal(size=300) + (job == "care")
    table = pl.DataFrame({"sex": sex, "job": job, "score": score})
    result = filed(table, "sex", by="job", cutoff=1)
    assert result.settings["checks"] == ["impact_ratio", "scoring_impact_ratio"]
    for segment in (None, "care", "sales"):
        within = (job == segment) | (segment is None)
        women, median = score[within & (sex == "F")], np.median(score[within])
        scoring = table_of(result, "sex", kind="scoring", segment=segment)
        row = table_of(result, "sex", segment=segment)["rows"]["F",]
        assert scoring["median"] == pytest.approx(median)
        assert scoring["rows"]["F",]["count"] == (women > median).sum()
        assert (row["n"], row["count"]) == (len(women), (women >= 1).sum())
        assert row["ratio"] == result.find("impact_ratio", "F", segment=segment).value


def test_the_top_k_is_a_selection_only_if_it_is_asked_for_or_there_are_only_ranks():
    table = pl.DataFrame({"sex": ["F", "M", "M", "F"] * 3, "score": [9, 9, 9, *range(9)]})
    result = filed(table, "sex", k=2)
    assert "F 6 0.67" in words(result) and "tied for the last places" in words(result)
    assert "in the top 2 of their list" in words(result)
    assert [table["kind"] for table in result.filing["tables"]] == ["selection", "scoring"]
    ranked = filed(table.select("sex", rank=pl.int_range(1, 13)), "sex")
    assert [table["kind"] for table in ranked.filing["tables"]] == ["selection"]
    assert "The top 10 is a default" in words(ranked)


def test_lists_that_were_cut_give_no_selection_rates_and_no_pass():
    table = top_lists(applicants(), 10)
    with pytest.raises(InputError, match="passed over"):
        filed(table, "gender", k=10)
    assert filed(table, "gender", min_impact=0.01).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("hired", "shown"),
    [(39_800, "0.796"), (39_998, "0.79996"), (40_000, "0.800"), (4, "0.0040% 0.000")],
)
def test_rounding_hides_nothing(hired, shown):
    result = filed(counts(Male=(50_000, 100_000), Female=(hired, 100_000)), "sex")
    assert f" {shown} Male" in words(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": "Male"}, "whose rate is highest"),
        ({"min_group_share": 0.05}, "under 2% of the data"),
        ({"baseline": screening()}, "about one tool"),
        ({"group": ["sex", "race", "ethnicity"]}, "merge it into race"),
        ({"group": None}, "one or two columns"),
        ({"filing": {"author": "x"}}, "choose from 'employer'"),
        ({"filing": "auditor=x"}, "takes a dict"),
    ],
)
def test_what_the_rule_does_not_allow_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        filed(screening(), **arguments)


def test_a_category_is_not_excluded_spelling_by_spelling():
    def with_spellings(each):
        rows = [("Male", race, each, 0) for race in ("Native Hawaiian", "Pacific Islander", "NHPI")]
        others = screening().filter(pl.col("race") != RACES[3])
        return pl.concat([others, pl.DataFrame(rows, others.schema, orient="row")])

    with pytest.raises(InputError, match="all read as Native Hawaiian or Pacific Islander"):
        filed(with_spellings(40), min_group_share=0.02)
    result = filed(with_spellings(10), min_group_share=0.02)
    assert table_of(result, "race")["rows"]["NHPI",]["excluded"]


def test_the_page_says_what_was_counted_as_unknown():
    notes = filed(screening(), unknown=RACES[0]).filing["notes"]
    assert notes[0] == "Counted as unknown, beside empty cells: 'Hispanic or Latino'."
    assert "though it reads as the category Hispanic or Latino" in notes[1]


def test_three_tables_of_counts_in_one_are_refused():
    totals = [
        screening().group_by(column).agg(pl.sum("applied", "hired")) for column in ("sex", "race")
    ]
    stacked = pl.concat([screening(), *totals], how="diagonal")
    with pytest.raises(InputError, match="counts several times"):
        filed(stacked)
    with pytest.raises(InputError, match="counts several times"):
        audit(stacked, group=["sex", "race"], count="applied", selected="hired")


def test_the_command(cli, tmp_path):
    applicants().write_csv(path := tmp_path / "table.csv")
    command = ["audit", path, "--group", "gender", "--resamples", 50]
    assert "give --layout nyc-ll144" in cli(*command, "--filing", "tool=x").err
    assert "choose from 'nyc-ll144'" in cli(*command, "--layout", "nyc").err
    command += ["--layout", "nyc-ll144"]
    assert "a field and its text" in cli(*command, "--filing", "tool").err
    printed = cli(*command, "--filing", "audit-date=a=b").out
    assert "Date of the bias audit: a=b" in printed and "Independent auditor: ____" in printed
    assert "Scoring rate" in printed and "Selection rate" not in printed
    tables = json.loads(cli(*command, "-k", 10, "--json").out)["filing"]["tables"]
    assert [table["kind"] for table in tables] == ["selection", "scoring"]


def test_the_filing_in_chromium(tmp_path):
    table = screening().with_columns(pl.col("race").replace(RACES[:3], HOSTILE))
    fields = {"tool": "<b>x</b>", "audit_date": datetime.date(2026, 3, 1)}
    result = filed(table, min_group_share=0.02, filing=fields)
    assert not Page(result._repr_html_()).tags & {"html", "b", "img", "script"}
    result.save_report(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE)
    text, asked = in_browser(tmp_path, "probe.html")
    seen = json.loads(text)
    assert seen["rows"] == [2, 7, 14, 4] and seen["blanks"] == 4 + 3 * 3 and seen["apart"]
    for wanted in (*HOSTILE, "<b>x</b>", "2026-03-01", "independent auditor", "no pass mark"):
        assert wanted in seen["text"]
    assert seen["cut"] == 0
    assert (seen["active"], seen["overflow"]) == (0, 0) and asked == ["/probe.html", "/report.html"]
