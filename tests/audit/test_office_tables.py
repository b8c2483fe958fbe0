"""Decisions and counts as offices keep them: each gives the right figure, or advice that works."""

import json
import re
import shlex

import polars as pl
import pytest
import xlsxwriter

from evenrank import audit, monitor
from evenrank.data.direction import is_named_like_risk
from evenrank.data.outcome_names import is_bad_outcome
from evenrank.errors import InputError, listing

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

COUNTS = "--group sex --count applied --selected hired"
SHELL_WORD = r""""(?:[^"\\]|\\.)*"|'[^']*'|\w+"""


def repeated(names, *rows):
    """A table in which each row stands as often as its first entry says."""
    return pl.DataFrame([row[1:] for row in rows for _ in range(row[0])], names, orient="row")


def offered(message, flag):
    """The first such option in a message, as a shell would split it."""
    return shlex.split(re.search(f"{flag} ({SHELL_WORD})", " ".join(message.split()))[0])


@pytest.fixture
def command(cli, tmp_path):
    """Audit a frame or a file's text with these flags, and any more that were pasted."""

    def run(table, flags, *pasted):
        path = tmp_path / "table.csv"
        path.write_text(table if isinstance(table, str) else table.write_csv(), encoding="utf-8")
        return cli("audit", path, *shlex.split(flags), *pasted, "--json")

    return run


def ratio(run, group="women"):
    assert run.status == 0, run.err
    return next(
        pytest.approx(finding["value"])
        for finding in json.loads(run.out)["findings"]
        if finding["metric"] == "impact_ratio" and finding["group"] == group
    )


def decided(good, bad, name="status"):
    """Women have the good outcome at half the men's rate."""
    women = (20, "women", good), (80, "women", bad)
    return repeated(["sex", name], *women, (40, "men", good), (60, "men", bad))


@pytest.mark.parametrize("name", ["Case No.", "Loan Number", "App #", "Candidate #", "file_ref"])
def test_copies_count_once_under_any_kind_of_id(name):
    table = decided("yes", "no").with_row_index(name)
    copies = table.filter((pl.col("sex") == "women") & (pl.col("status") == "yes"))
    result = audit(pl.concat([table, copies, copies]), group="sex", selected="status")
    assert result.find("impact_ratio", "women").value == pytest.approx(0.5)
    assert "200 people" in result.summary


def test_a_number_that_is_no_id_merges_nobody():
    table = decided("yes", "no").with_columns((pl.int_range(200) // 7 % 20).alias("Week Number"))
    assert audit(table, group="sex", selected="status").data["rows"] == 200


@pytest.mark.parametrize("other", ["Loan Number", "job_id"])
def test_applications_are_not_called_people(other):
    table = decided("yes", "no").with_row_index("applicant_id")
    table = pl.concat([table, table.head(10)]).with_row_index(other)
    result = audit(table, group="sex", selected="status")
    assert "210 applications from 200 people, with 70 selected" in result.summary


@pytest.mark.parametrize("first", ["Applicants", "Interviewed"])
def test_a_funnel_is_not_added_up(command, first):
    table = f"sex,stage,n\nwomen,{first},90\nwomen,Hired,10\nmen,{first},60\nmen,Hired,40\n"
    flags = "--group sex --count n --selected stage --favorable Hired"
    refusal = command(table, flags)
    assert refusal.status == 2 and "funnel" in refusal.err
    assert ratio(command(table, flags, *offered(refusal.err, "--derive"))) == 0.25


def test_last_stages_that_can_be_no_funnel_are_added_up(command):
    rows = "women,Rejected,80", "women,Interview,10", "women,Hired,10", "men,Rejected,70"
    table = "\n".join(["sex,stage,n", *rows, "men,Interview,10", "men,Hired,20"])
    assert ratio(command(table, "--group sex --count n --selected stage --favorable Hired")) == 0.5


@pytest.mark.parametrize(
    "flags",
    [
        "--selected Passed --count 'Not passed'",
        "--selected 'Not passed' --count Passed --favorable 0",
    ],
)
def test_those_with_one_outcome_are_not_everyone(command, flags):
    table, flags = "sex,Passed,Not passed\nwomen,25,75\nmen,50,50\n", f"--group sex {flags}"
    refusal = command(table, flags)
    assert refusal.status == 2
    pasted = [*offered(refusal.err, "--derive"), *offered(refusal.err, "--count")]
    assert ratio(command(table, re.sub(r"--count ('.*?'|\w+)", "", flags), *pasted)) == 0.5


@pytest.mark.parametrize("marked", ["women†", "women (2)", "women²"])
def test_a_footnote_mark_makes_no_second_group(command, marked):
    table = f"job,sex,applied,hired\na,{marked},50,5\na,men,50,30\nb,women,50,25\nb,men,50,30\n"
    refusal = command(table, COUNTS)
    assert refusal.status == 2
    assert ratio(command(table, COUNTS, *offered(refusal.err, "--derive"))) == 0.5


def test_a_subtotal_of_groups_is_not_counted_again(command):
    table = "race,applied,hired\nWhite,90,30\nAsian,30,5\nBlack,40,9\n,8,1\nMinorities,70,14\n"
    flags = "--group race --count applied --selected hired"
    refusal = command(table, flags)
    assert refusal.status == 2
    result = json.loads(command(table, flags, *offered(refusal.err, "--where")).out)
    assert result["data"]["people"] == 168
    assert command(table.replace("70,14", "70,15"), flags).status == 0


@pytest.mark.parametrize("has_counts", [True, False])
def test_a_sheet_that_sums_up_the_others_is_not_joined(cli, tmp_path, has_counts):
    if has_counts:
        first = pl.DataFrame({"sex": ["women", "men"], "applied": [50, 50], "hired": [10, 20]})
        year, flags = first.with_columns(pl.col("applied", "hired") * 2), COUNTS
    else:
        first, flags = decided("yes", "no")[::2], "--group sex --selected status"
        year = pl.concat([first, first]).reverse()
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        for name, table in {"H1": first, "H2": first, "Whole year": year}.items():
            table.write_excel(book, name)
    refusal = cli("audit", path, *flags.split(), "--sheet", "*")
    assert refusal.status == 2
    assert "200 people" in cli("audit", path, *flags.split(), *offered(refusal.err, "--sheet")).out


def test_names_of_bad_outcomes_and_of_risks():
    assert all(map(is_bad_outcome, ["DQ'd", "regret_email", "Non Select", "is_archived"]))
    assert not any(map(is_bad_outcome, ["select", "archived_hires", "dq_check_passed"]))
    assert all(map(is_named_like_risk, ["compas_general", "FTA", "dti_ratio", "Class Rank"]))
    harmless = "dq_score", "archived_score", "compass", "page_rank", "Percentile Rank", "ltv"
    assert not any(map(is_named_like_risk, harmless))


@pytest.mark.parametrize(
    "non_answer",
    [
        "Sex Not Available",
        "Free Form Text Only",
        "Information not provided by applicant in mail, Internet, or telephone application",
    ],
)
def test_a_lenders_non_answer_is_not_the_reference(non_answer):
    table = pl.concat([decided("yes", "no"), repeated(["sex", "status"], (50, non_answer, "yes"))])
    result = audit(table, group="sex", selected="status")
    assert result.find("impact_ratio", "women").value == pytest.approx(0.5)


def with_state(state, n_women, n_men, women_hired):
    women = (women_hired, "women", "Hired"), (1000 - women_hired - n_women, "women", "Rejected")
    men = (500, "men", "Hired"), (500 - n_men, "men", "Rejected")
    others = (n_women, "women", state), (n_men, "men", state)
    return repeated(["sex", "Final status"], *women, *men, *others)


@pytest.mark.parametrize("state", ["Withdrew", "In review", "File closed for incompleteness"])
def test_a_pass_does_not_rest_on_a_state_that_is_no_decision(command, state):
    table, flags = with_state(state, 0, 375, 500), "--group sex --selected 'Final status'"
    flags += " --favorable Hired --check"
    doubted = command(table, flags)
    assert doubted.status == 4 and "no decision" in json.loads(doubted.out)["summary"]
    assert command(table, flags, *offered(doubted.err, "--derive")).status == 0
    assert ratio(command(table, flags[:-8], *offered(doubted.err, "--where"))) == 0.625


def test_withdrawals_that_change_no_verdict_leave_the_pass():
    table = with_state("Withdrawn", 40, 50, 490).with_columns(job=pl.lit("a"))
    result = audit(table, group="sex", selected="Final status", favorable="Hired", by="job")
    assert result.verdict == "pass"


def test_withdrawals_put_no_doubt_on_figures_of_scores():
    table = with_state("Withdrawn", 0, 375, 500).with_columns(score=pl.int_range(2000) % 1000)
    roles = {"group": "sex", "selected": "Final status", "favorable": "Hired"}
    result = audit(table, **roles, exact=True)
    assert result.find("scoring_impact_ratio", "women").verdict == "pass"
    assert result.find("impact_ratio", "women").verdict == "inconclusive"


def test_withdrawals_among_counts_and_in_the_monitor():
    table, roles = with_state("Pending", 0, 375, 500), {"group": "sex", "favorable": "Hired"}
    counts = table.group_by(table.columns).len()
    assert audit(counts, selected="Final status", count="len", **roles).verdict == "inconclusive"
    log = table.with_columns(week=pl.int_range(2000) % 4)
    watched = monitor(log, period="week", selected="Final status", **roles)
    assert any("no decision" in spot for spot in watched.blind_spots)


@pytest.mark.parametrize(
    ("name", "good", "bad", "given", "flag"),
    [
        ("status", None, "Denied", "", "--favorable"),
        ("Denial reason", None, "Low income", "", "--favorable"),
        ("Denial reason", None, "Low income", "--favorable 0", "--favorable"),
        ("Denial reason", None, "Not eligible", "--favorable 0", "--favorable"),
        ("Offer sent on", "2026-02-03", None, "", "--derive"),
        ("Date hired", "3/4/2026", None, "", "--derive"),
    ],
)
def test_a_column_that_records_one_outcome_alone(command, name, good, bad, given, flag):
    table, flags = decided(good, bad, name), f"--group sex --selected '{name}'"
    refusal = command(table, f"{flags} {given}")
    assert refusal.status == 2
    assert (
        ratio(command(table, flags, *offered(refusal.err.partition("give only")[2], flag))) == 0.5
    )


def test_advice_keeps_the_empty_cells_that_are_good(command):
    table = pl.concat([decided(None, "Denied"), repeated(["sex", "status"], (9, "men", "N/A"))])
    flags = "--group sex --selected status --favorable ''"
    assert ratio(command(table, flags, *offered(command(table, flags).err, "--where"))) == 0.5


@pytest.mark.parametrize(
    ("name", "women", "men", "more"),
    [
        ("Offer rate", "15.0%", "30.0%", ""),
        ("Offer %", 15, 30, ""),
        ("Offer share", 0.15, 0.3, ""),
        ("Denial rate", "85%", "70%", "--favorable 0"),
    ],
)
def test_the_advice_for_rates_works(command, name, women, men, more):
    table = f"sex,people,{name}\nwomen,200,{women}\nmen,300,{men}\n"
    flags = f"--group sex --count people {more}"
    advice = command(table, flags, "--selected", name).err
    pasted = [*offered(advice, "--derive"), *offered(advice, "--selected")]
    assert ratio(command(table, flags, *pasted)) == 0.5
    assert not more or command(table, "--group sex --count people", *pasted).status == 2


def test_a_good_code_that_a_small_table_lacks_is_no_typo(command):
    run = command(decided(1, 3), "--group sex --selected status --favorable 1 --favorable 8")
    assert ratio(run) == 0.5 and "'8'" in run.err


@pytest.mark.parametrize(
    ("women", "men"),
    [
        ("1.500;150", "3 000;600"),
        ("1500;150", "12.500;2500"),
        ("1500²;150*", "3000;600"),
        ("1500;150 (10%)", "3000;600 (20,0 %)"),
    ],
)
def test_counts_as_reports_print_them(command, women, men):
    assert ratio(command(f"sex;applied;hired\nwomen;{women}\nmen;{men}\n", COUNTS)) == 0.5


@pytest.mark.parametrize("flags", ["--cutoff 5", "--layout nyc-ll144"])
def test_blank_scores_get_a_filter(command, flags):
    table = pl.concat([decided(7, 2, "score"), repeated(["sex", "score"], (3, "men", None))])
    refusal = command(table, f"--group sex {flags}")
    result = command(table, f"--group sex {flags}", *offered(refusal.err, "--where"))
    assert json.loads(result.out)["data"]["rows"] == 200


def test_thresholds_may_be_percentages(command):
    flags = "--group sex --selected status --min-impact"
    result = json.loads(command(decided(1, 0), flags, "70%", "--min-group-share", "2%").out)
    assert (result["settings"]["min_impact"], result["settings"]["min_group_share"]) == (0.7, 0.02)
    assert "takes one number" in command(decided(1, 0), flags, "most").err


def test_months_with_short_years_are_ordered_and_days_are_not_taken_for_them():
    def periods(*names):
        log = pl.concat([decided(1, 0).with_columns(month=pl.lit(name)) for name in names])
        result = monitor(log, period="month", group="sex", selected="status")
        return [record.period for record in result.periods]

    assert periods("Jan-31", "Nov-30", "Dec-30") == ["Nov-30", "Dec-30", "Jan-31"]
    with pytest.raises(InputError, match="year is unclear"):
        periods("Nov-23", "Nov-30", "Dec-07")


def test_a_name_is_whole_or_marked_as_cut():
    name = "Female & Native Hawaiian or Other Pacific Islander & 40 or over"
    assert listing([name]) == repr(name)
    assert listing([name * 9]).endswith("…'") and len(listing([name * 9])) < 130


def test_the_best_grade_alone_is_no_default_selection(command):
    women = (300, "women", 9), (300, "women", 7), (400, "women", 2)
    table = repeated(["sex", "score"], *women, (300, "men", 9), (700, "men", 7))
    assert "--cutoff" in command(table, "--group sex").err
    assert ratio(command(table, "--group sex --cutoff 5")) == 0.6
    assert ratio(command(table, "--group sex -k 10")) == 1


def test_a_filing_publishes_only_the_derivations_that_it_uses():
    derive = {"code": "LOWER(status)", "chosen": "code = 'yes'", "old": "age > 39", "n": "age + 1"}
    table = decided("yes", "no").with_columns(age=30)
    roles = {"group": "sex", "selected": "chosen", "where": "n > 0"}
    result = audit(table, derive=derive, layout="nyc-ll144", **roles)
    assert list(result.settings["derive"]) == ["code", "chosen", "n"]
