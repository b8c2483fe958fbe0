"""Tables of counts and of applications as people publish them: the right figure, or a refusal."""

import ast
import io
import re

import polars as pl
import pytest

from evenrank import audit, monitor
from evenrank.errors import InputError

COUNTED = {"group": "group", "count": "applied", "selected": "hired"}
pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


def table(text):
    return pl.read_csv(io.StringIO(text.replace(" / ", "\n")), infer_schema=False)


def counts(text):
    return table(f"group,applied,hired / {text}")


@pytest.mark.parametrize(
    "rows",
    [
        "Women,500,200 / Men,500,210 / Black,300,120 / White,650,280",
        "F,500,200 / Under 40,700,300 / M,500,210 / 40+,290,100",
        "Frauen,500,200 / Männer,500,210 / Inland,700,300 / Ausland,300,110",
        "a,500,200 / b,450,190 / ,50,20 / c,700,300 / d,300,110 / e,900,400 / f,100,10",
    ],
)
def test_stacked_tables_are_refused(rows):
    with pytest.raises(InputError, match=r"stack tables of the same people.*where="):
        audit(counts(rows), **COUNTED)


def test_decisions_melted_into_one_column_of_groups_are_refused():
    rows = pl.DataFrame({"group": ["F", "M", "Asian", "White"] * 20, "hired": [0, 1, 1, 0, 1] * 16})
    with pytest.raises(InputError, match="stack tables"):
        audit(rows, group="group", selected="hired")


@pytest.mark.parametrize(
    "rows",
    [
        "a,100,50 / b,100,40 / c,100,40 / d,100,50",
        "White,100,50 / Black,50,20 / Asian,80,37 / Hispanic,70,33",
        "Male,1000,500 / Female,1000,400 / Asian,2,1 / White,2,1",
        "Male White,100,50 / Female White,100,40 / Male Asian,90,45 / Female Asian,80,40",
    ],
)
def test_groups_of_different_people_are_no_stack(rows):
    assert audit(counts(rows), **COUNTED).find(
        "impact_ratio", rows.split(" / ")[1].split(",")[0]
    ).value == pytest.approx(0.8)


WHOLE = "site,sex,race,applied,hired / " + " / ".join(
    f"{site},{sex},{race},{100 + 10 * at},{60 - 5 * at}"
    for at, (site, sex, race) in enumerate(
        (site, sex, race) for site in (1, 2) for sex in "MF" for race in ("White", "Black")
    )
)


@pytest.mark.parametrize("merged", [["sex"], ["site"], ["site", "sex"]])
def test_merged_cells_saved_as_blanks_are_filled(merged):
    whole = table(WHOLE)
    saved = whole.with_columns(
        pl.when(pl.col(name).ne_missing(pl.col(name).shift())).then(name) for name in merged
    )
    how = COUNTED | {"group": "sex"}
    assert audit(saved, **how, by="site").findings == audit(whole, **how, by="site").findings
    watched = [monitor(rows, **how, period="site").to_frame() for rows in (saved, whole)]
    assert watched[0].equals(watched[1])


def test_an_unknown_group_in_each_block_is_not_filled():
    rows = "job,group,applied,hired / a,M,100,50 / a,F,100,40 / a,,9,0 / b,M,100,50 / b,F,100,40"
    for frame in (table(f"{rows} / b,,9,0"), table(f"{rows} / b,,9,0").drop("job")):
        assert audit(frame, **COUNTED).find("impact_ratio", "F").value == pytest.approx(0.8)


@pytest.mark.parametrize("name", ["Hire rate", "% hired", "pct_hired", "Hired (%)"])
def test_percentages_are_no_people(name):
    rows = counts("a,800,40 / b,200,20").rename({"hired": name})
    with pytest.raises(InputError, match=r"rates or percentages.*ROUND\(applied \* "):
        audit(rows, **COUNTED | {"selected": name})


def test_a_percent_sign_counts_in_a_cell_and_not_after_a_number_in_the_header():
    with pytest.raises(InputError, match="rates or percentages"):
        audit(counts("a,800,100% / b,200,0%"), **COUNTED)
    rows = counts("a,800,80 / b,200,10").rename({"hired": "In top 10%"})
    assert (
        audit(rows, **COUNTED | {"selected": "In top 10%"}).find("impact_ratio", "b").value == 0.5
    )


@pytest.mark.parametrize(
    "rows",
    [
        "a,900,450 / b,900,440 / c,9,{0}",
        "a,900,450 / b,900,440 / c,{0},{0}",
        "a,900,450 / b,900,440 / c,9,{0} / Total,1809,",
        "a,900,450 / b,900,440 / a,8,{0} / b,7,2",
        "a,9000,4500 / b,9000,4400 / a,8,{0}",
    ],
)
@pytest.mark.parametrize("dash", ["-", "–"])
def test_a_dash_is_zero_where_it_can_hide_no_failure(rows, dash):
    result = audit(counts(rows.format(dash)), **COUNTED)
    assert result.findings == audit(counts(rows.format(0)), **COUNTED).findings
    assert "c," not in rows or result.verdict != "pass"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,900,450 / b,900,440 / c,9,<5", "hides a small number"),
        ("a,900,450 / b,900,440 / c,*,*", "hides a small number"),
        ("a,900,450 / b,900,440 / c,9,- / d,9,0", "beside cells with 0"),
        # With 9 in each dash, b has 0.75 of a's rate, and with 0 it has 0.99.
        ("a,100,50 / a,10,- / a,10,- / b,120,51", "may be 0, or hide"),
    ],
)
def test_a_hidden_count_is_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        audit(counts(rows), **COUNTED, exact=True)


@pytest.mark.parametrize(
    "how",
    [COUNTED, {"group": "sex"}, {"group": "step", "count": "Men", "selected": "Women"}],
)
def test_groups_across_the_columns_are_refused_with_the_shape_that_is_needed(how):
    with pytest.raises(InputError, match=r"across the columns.*a row for each group"):
        audit(table("step,Women,Men / applied,300,500 / hired,30,90"), **how)


def test_bands_of_age_across_the_columns_are_refused_likewise():
    with pytest.raises(InputError, match="across the columns"):
        audit(table("step,Under 40,40+ / applied,300,500 / hired,30,90"), **COUNTED)


def offered(rows, keyword, **how):
    """The value of a keyword that the refusal of this audit offers."""
    with pytest.raises(InputError) as refusal:
        audit(rows, **COUNTED | how)
    return ast.literal_eval(re.search(rf"""{keyword}=(".*"|'.*'|{{.*}})""", str(refusal.value))[1])


@pytest.mark.parametrize(
    "rest",
    ["c,9,<5", "c,*,*", "c,9,- / a,0,0", "c,9,– / a,0,0", "F,950,440 / M,850,370"],
)
def test_the_condition_that_a_refusal_offers_settles_it(rest):
    rows = counts(f"a,900,450 / b,900,360 / {rest}")
    result = audit(rows, **COUNTED, where=offered(rows, "where"))
    assert result.find("impact_ratio", "b").value == pytest.approx(0.8)


@pytest.mark.parametrize("rates", ["a,800,40 / b,200,20", "a,800,0.4 / b,200,0.2"])
def test_the_derivation_that_a_refusal_offers_gives_the_people(rates):
    rows = counts(rates).rename({"hired": "Hire rate"})
    derive = offered(rows, "derive", selected="Hire rate")
    result = audit(rows, **COUNTED | {"selected": "n_selected"}, derive=derive)
    assert result.find("selection_rate", "b").value == pytest.approx(0.2)


def test_merged_cells_and_dashes_are_read_before_a_condition():
    rows = "job,group,applied,hired / a,M,90,9 / ,F,90,8 / b,M,100,50 / ,F,100,40 / ,X,-,-"
    result = audit(table(f"{rows} / Total,,380,107"), **COUNTED, where="job = 'b'")
    assert result.find("impact_ratio", "F").value == pytest.approx(0.8)


def test_a_condition_picks_one_of_several_tables_with_totals():
    rows = counts("M,300,150 / F,200,60 / Total,500,210 / x,400,200 / y,100,10 / Total,500,210")
    result = audit(rows, **COUNTED, where="group IN ('M', 'F')")
    assert result.find("impact_ratio", "F").value == pytest.approx(0.6)
    with pytest.raises(InputError, match="named as totals"):
        audit(rows, **COUNTED, where="applied > 0")


def applications(n_again):
    """Of 40 people who applied as cooks, the first `n_again` also applied as drivers."""
    people = [*range(40), *range(n_again)]
    return pl.DataFrame(
        {
            "candidate_id": people,
            "sex": ["FM"[person % 2] for person in people],
            "team": ["cook"] * 40 + ["driver"] * n_again,
            "score": [float(7 * at % 83) for at in range(len(people))],
        }
    )


@pytest.mark.parametrize(
    ("n_again", "name", "by"), [(30, "team", "team"), (30, "job", None), (2, "team", None)]
)
def test_a_filing_counts_each_application_of_a_person_but_no_copy(n_again, name, by):
    rows = applications(n_again).rename({"team": name})
    result = audit(pl.concat([rows, rows.head(3)]), group="sex", by=by, layout="nyc-ll144")
    above = rows.filter(sex="F")["score"] > rows["score"].median()
    rate = result.find("scoring_rate", "F")
    assert (rate.n, rate.value) == (len(above), pytest.approx(above.mean()))
    notes = " ".join(result.filing["notes"])
    assert "each of their applications is counted" in notes and "Not counted: 3 rows" in notes


def test_one_list_cannot_hold_a_person_in_two_segments():
    how = {"group": "sex", "by": "team", "k": 5, "layout": "nyc-ll144"}
    with pytest.raises(InputError, match=r"several values of 'team'.*query='team'"):
        audit(applications(2), **how)
    assert audit(applications(20), **how, query="team").filing["people"] == 60


def test_copies_from_a_join_are_no_applications():
    rows = applications(0).join(pl.DataFrame({"interviewer_role": ["HR", "Lead"]}), how="cross")
    assert audit(rows, group="sex", layout="nyc-ll144").filing["people"] == 40


def test_the_heading_of_a_section_is_named_with_the_condition_that_leaves_it_out():
    rows, condition = "Women,500,200 / Men,500,400", "applied IS NOT NULL"
    with pytest.raises(InputError, match=f"holds only 'Gender'.*heads a section.*{condition}"):
        audit(counts(f"Gender,, / {rows}"), **COUNTED)
    result = audit(counts(f"Gender,, / {rows}"), where=condition, **COUNTED)
    assert result.find("impact_ratio", "Women").value == pytest.approx(0.5)
    with pytest.raises(InputError, match="stack tables"):
        by_race = "Race,, / White,700,450 / Asian,300,150"
        audit(counts(f"Gender,, / {rows} / {by_race}"), where=condition, **COUNTED)


@pytest.mark.parametrize("line_end", ["\n\n", "\r\r\n"])
def test_a_last_group_with_no_numbers_is_no_footnote_in_a_double_spaced_file(tmp_path, line_end):
    rows = ["group,applied,hired", "White,900,450", "Asian,900,440", "Two or More Races,,", ""]
    (path := tmp_path / "counts.csv").write_bytes(line_end.join(rows).encode())
    with pytest.raises(InputError, match="holds only 'Two or More Races'"):
        audit(path, **COUNTED)


def test_numbers_selected_may_be_named_like_a_status_where_openings_tell_the_rows_apart():
    rows = "group,site,applied,final_stage / f,x,90,20 / f,y,10,5 / m,x,60,30 / m,y,40,21"
    result = audit(table(rows), group="group", count="applied", selected="final_stage")
    assert result.find("impact_ratio", "f").value == pytest.approx(25 / 51)
    with pytest.raises(InputError, match="name each good outcome"):
        audit(table(rows).drop("site"), group="group", count="applied", selected="final_stage")


@pytest.mark.parametrize("derive", [None, {"kind": "IF(group = 'M', 'M', 'F')"}])
@pytest.mark.parametrize("total", ["Total", "All"])
def test_the_condition_that_is_offered_leaves_out_totals_that_do_not_add_up(total, derive):
    rows = counts(f"M,300,150 / F,200,60 / x,50,1 / {total},507,210")
    how = {"group": "kind" if derive else "group", "derive": derive}
    where = offered(rows, "where", where="group <> 'x'", **how)
    result = audit(rows, **COUNTED | how, where=where)
    assert result.find("impact_ratio", "F").value == pytest.approx(0.6)
