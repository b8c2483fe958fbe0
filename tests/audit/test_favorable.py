"""Which outcome is the good one, in audits, filings, monitors and a re-ranker's report."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenrank import Target, audit, monitor
from evenrank.data.outcome_names import is_bad_outcome
from evenrank.errors import DataWarning, InputError


def people(good, bad, column="decision", **others):
    """12 of 40 women and 24 of 40 men have the `good` value: a ratio of 0.5."""
    cells = [good] * 12 + [bad] * 28 + [good] * 24 + [bad] * 16
    return pl.DataFrame({"sex": ["f"] * 40 + ["m"] * 40, column: cells, **others})


def audited(table, selected="decision", **keywords):
    return audit(table, group="sex", selected=selected, exact=True, **keywords)


def ratio(table, selected="decision", **keywords):
    return audited(table, selected, **keywords).find("impact_ratio", "f").value


def pasted(message, *flags):
    """The arguments that a message offers for these flags, as a shell would split them."""
    offered = r"""({}) ("[^"]*"|'[^']*'|\w+)""".format("|".join(flags))
    text = " ".join(message.split())
    return [word for match in re.finditer(offered, text) for word in shlex.split(match[0])]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("Approved", "Denied"),
        ("APPROVED ", "declined"),
        ("Hired", "Rejected"),
        ("Pass", "Fail"),
        ("hire", "no_hire"),
        ("Eligible", "Not eligible"),
        ("t", "f"),
    ],
)
def test_a_plain_pair_of_words_is_read(good, bad):
    result = audited(people(good, bad))
    assert result.find("impact_ratio", "f").value == pytest.approx(0.5)
    assert result.summary.endswith(f"The good outcome is “{good.strip()}” in column “decision”.")


@pytest.mark.parametrize(
    ("good", "bad", "favorable"),
    [
        (0, 1, 0),
        (0.0, 1.0, "0"),
        ("0.0", "1.0", 0),
        ("0,0", "1,0", 0.0),
        (False, True, 0),
        (0, 1, False),
        ("No", "Yes", np.int64(0)),
        ("N", "Y", "no"),
        ("f", "t", False),
        (2, 7, "2.0"),
        ("Low  Risk", "High risk", " low risk"),
        ("F", "A", "f"),
        ("<=50K", ">50K", "<=50k"),
        ("None", "Warning", "none"),
    ],
)
def test_favorable_matches_any_spelling(good, bad, favorable):
    assert ratio(people(good, bad), favorable=favorable) == pytest.approx(0.5)


def test_categories_of_pandas_match_too():
    table = pd.DataFrame(people("Kept", "Cut").to_dict(as_series=False)).astype("category")
    assert ratio(table, favorable="kept") == pytest.approx(0.5)


@pytest.mark.parametrize(
    "name",
    [
        *("rejected", "is_rejected", "ISREJECTED", "Denied?", "not_hired", "NotSelected"),
        *("high_risk", "two_year_recid", "default.payment.next.month", "loanDefault", "isFraud"),
        *("flagged", "No. rejected", "Rejections", "screened_out", "laid_off", "no_show"),
        *("passed_over", "offer_declined", "selected_for_fraud_review"),
        *("rejected_after_interview", "toxicity", "is_anomaly", "violent"),
    ],
)
def test_a_name_of_a_bad_outcome_is_known(name):
    assert is_bad_outcome(name)


@pytest.mark.parametrize(
    "name",
    [
        *("hired", "hired_flag", "flagship", "not_rejected", "no_default", "low_risk"),
        *("fraud_check_passed", "pass_fail", "default_relevance", "selected_by_default"),
        *("hired_default_model", "risk_adjusted_return", "badge", "brisk", "approved_or_denied"),
        *("No. hired", "recidivism_free", "rejection_overturned", "hired_or_not", "confidential"),
        *("label",),
    ],
)
def test_a_name_that_only_holds_such_a_word_is_harmless(name):
    assert not is_bad_outcome(name)


def test_a_column_of_rejections_is_refused_until_favorable_is_given():
    table = people(0, 1, "was_denied")
    with pytest.raises(InputError, match=r"named like a bad outcome.*favorable=0"):
        audited(table, "was_denied")
    assert ratio(table, "was_denied", favorable=0) == pytest.approx(0.5)
    assert audited(table, "was_denied", favorable=1).data["selected"] == 44
    assert ratio(people("Approved", "Denied", "was_denied"), "was_denied") == pytest.approx(0.5)


def test_numbers_rejected_beside_counts():
    table = pl.DataFrame({"sex": ["f", "m"], "applied": [900, 600], "turned_down": [873, 546]})
    with pytest.raises(InputError, match="favorable=0 if it counts people with the bad outcome"):
        audited(table, "turned_down", count="applied")
    with pytest.raises(InputError, match="holds numbers of people"):
        audited(table, "turned_down", count="applied", favorable=873)
    result = audited(table, "turned_down", count="applied", favorable=0)
    assert result.find("impact_ratio", "f").value == pytest.approx(0.03 / 0.09)
    assert result.data["selected"] == 81 and "“turned_down” counts the bad" in result.summary


@pytest.mark.parametrize("name", ["action_taken", "c7"])
def test_codes_beside_counts_are_not_numbers_selected(name):
    rows = {"sex": list("fffmmm"), name: [1, 2, 3] * 2, "n": [10, 20, 70, 50, 10, 40]}
    table = pl.DataFrame(rows)
    with pytest.raises(InputError, match="no plain yes or no"):
        audited(table, name, count="n")
    assert ratio(table, name, count="n", favorable=1) == pytest.approx(0.2)
    assert ratio(table, name, count="n", favorable=[1, 2]) == pytest.approx(0.5)


@pytest.mark.parametrize("values", [("Hired", "Rejected", "Didn't show"), (1, 3, 5)])
def test_the_options_that_a_third_state_is_offered_settle_it(values, cli, tmp_path):
    good, bad, gone = values
    left = pl.DataFrame({"sex": ["f"] * 20, "final state": [gone] * 20})
    pl.concat([people(good, bad, "final state"), left]).write_csv(path := tmp_path / "in.csv")
    command = "audit", path, "--group", "sex", "--selected", "final state", "--json"
    refusal = cli(*command)
    assert refusal.status == 2
    offered = re.search(r"--where (.*?[\"'])(\. For|$)", " ".join(refusal.err.split()))
    options = [*pasted(refusal.err, "--favorable"), "--where", *shlex.split(offered[1])]
    result = json.loads(cli(*command, *options).out)
    assert "“f” is 0.50," in result["summary"] and result["settings"]["favorable"] == [str(good)]
    counted = json.loads(cli(*command, "--favorable", good).out)["summary"]
    assert "at 0.33 times" in counted and f"“{gone}”" in counted


@pytest.mark.parametrize("words", [("Offered", "Declined"), ("Hired", "Declined"), (1, 2)])
def test_a_pair_that_is_not_plain_is_refused(words):
    with pytest.raises(InputError, match="no plain yes or no"):
        audited(people(*words))


def test_the_refusal_of_unknown_words_picks_none_of_them():
    with pytest.raises(InputError, match="favorable='VALUE'"):
        audited(people("Low", "High"))


def test_a_value_that_no_cell_has_is_refused_unless_it_can_be_no_typo():
    table = people("Offered", "Denied")
    with pytest.raises(InputError, match=r"'Ofered'.*its values are 'Denied', 'Offered'"):
        audited(table, favorable="Ofered")
    with pytest.raises(InputError, match="names '2'"):
        audited(people(1, 3), favorable=2)
    assert ratio(table, favorable=["Offered", "Hired"]) == pytest.approx(0.5)
    for nobody, favorable in [("Rejected", "Hired"), (1, 0), (3, 1)]:
        result = audited(people(nobody, nobody), favorable=favorable)
        assert result.data["selected"] == 0 and result.verdict != "pass"


@pytest.mark.parametrize("blank", [None, " ", "N/A"])
@pytest.mark.parametrize(("good", "bad"), [("Granted", "Refused"), ("0", "1"), ("0", "0")])
def test_a_blank_outcome_is_no_rejection(good, bad, blank):
    table = pl.concat([people(good, bad), people(good, blank).cast(pl.String).tail(1)])
    with pytest.raises(InputError, match=r"in row 81: every row needs an outcome.*where="):
        audited(table, favorable=good)


def test_a_column_that_marks_only_the_rejected():
    with pytest.warns(DataWarning, match="an empty cell counts as a no"):
        result = audited(people(None, "x", "rejected"), "rejected", favorable=0)
    assert result.find("impact_ratio", "f").value == pytest.approx(0.5)
    assert "The good outcome is an empty cell" in result.summary


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(5)
    sex, bad = rng.choice(["f", "m"], 400), rng.random(400) < 0.3
    refused = rng.random(400) < 0.2 + 0.4 * bad + 0.2 * (sex == "f")
    score = rng.normal(size=400) - bad
    ids = {"query": np.arange(400) // 10, "item": np.arange(400)}
    return pl.DataFrame({**ids, "sex": sex, "bad": 1 * bad, "refused": 1 * refused, "score": score})


def among_the_qualified(loans):
    granted = loans.filter(bad=0, refused=0)["sex"].to_list()
    repaid = loans.filter(bad=0)["sex"].to_list()
    women, men = (granted.count(sex) / repaid.count(sex) for sex in "fm")
    return pytest.approx(women / men)


def qualified_ratio(table, selected, **keywords):
    return audited(table, selected, **keywords).find("qualified_impact_ratio", "f").value


def test_a_label_follows_the_decision_only_where_it_can_mean_nothing_else(loans):
    expected, good = among_the_qualified(loans), 1 - pl.col("bad")
    assert qualified_ratio(loans, "refused", label="bad", favorable=0) == expected
    table = loans.with_columns(repaid=good)
    assert qualified_ratio(table, "refused", label="repaid", favorable=0) == expected
    words = pl.col("bad", "refused").replace_strict({0: "Keep", 1: "Drop"}).name.suffix("_or_not")
    table = loans.with_columns(words).rename({"bad_or_not": "truth", "refused_or_not": "guess"})
    assert qualified_ratio(table, "guess", label="truth", favorable="keep") == expected
    table = loans.with_columns(granted=1 - pl.col("refused"), truth=good)
    assert qualified_ratio(table, "granted", label="truth", favorable=1) == expected


@pytest.mark.parametrize(
    "given",
    [
        "--selected granted --label bad",
        "--selected granted --label bad --favorable 1",
        "--selected refused --label truth --favorable 0",
        "--selected refused --favorable 0",
    ],
)
def test_a_label_in_doubt_is_refused_with_the_expression(given, loans, cli, tmp_path):
    table = loans.with_columns(granted=1 - pl.col("refused"), truth="bad")
    table = table if "--label" in given else table.rename({"truth": "label"})
    table.write_csv(path := tmp_path / "loans.csv")
    command = "audit", path, "--group", "sex", "--exact", "--json"
    refusal = cli(*command, *given.split())
    assert refusal.status == 2
    mended = *re.sub(r"--label \w+", "", given).split(), *pasted(refusal.err, "--derive", "--label")
    findings = json.loads(cli(*command, *mended).out)["findings"]
    found = {(each["metric"], each["group"]): each["value"] for each in findings}
    assert found["qualified_impact_ratio", "f"] == among_the_qualified(loans)


def figures(result):
    return [(each.metric, each.group, each.versus, each.value) for each in result.findings]


@pytest.mark.parametrize("selection", [{"k": 3}, {"cutoff": 0}])
def test_without_a_decision_it_names_the_good_labels(selection, loans):
    keywords = {"group": "sex", "exact": True, **selection}
    with pytest.raises(InputError, match="named like a bad outcome"):
        audit(loans, label="bad", **keywords)
    plain = audit(loans.with_columns(label=1 - pl.col("bad")), **keywords)
    result = audit(loans, label="bad", favorable=0, **keywords)
    assert figures(result) == figures(plain)
    assert result.summary.endswith("The good label is “0” in column “bad”.")
    worded = loans.with_columns(label=pl.col("bad").replace_strict({0: "Pass", 1: "Fail"}))
    assert figures(audit(worded, **keywords)) == figures(plain)


def test_grades_under_a_bad_name_are_refused(loans):
    table = loans.with_columns(risk=pl.col("item") % 5)
    with pytest.raises(InputError, match=re.escape("derive={'good': '-risk'}, label='good'")):
        audit(table, group="sex", k=3, label="risk")


def test_other_tables_are_read_as_the_audited_one(loans):
    def results(table, **keywords):
        top = table.filter(pl.col("score").rank(descending=True).over("query") <= 3)
        keywords |= {"group": "sex", "k": 3, "exact": True}
        lists = top.select("query", "item", "sex", "score")
        test = table.drop("score", "refused")
        return figures(audit(top, pool=table, **keywords)), figures(
            audit(lists, test=test, **keywords)
        )

    plain = loans.with_columns(label=1 - pl.col("bad"))
    assert results(loans, label="bad", favorable=0) == results(plain.drop("bad"))


def test_a_baseline_need_not_have_every_good_code():
    table = people(1, 3, item=range(80)).with_columns(
        decision=pl.when(pl.col("item") == 0).then(2).otherwise("decision")
    )
    result = audited(table, favorable=[1, 2], baseline=people(3, 1, item=range(80)))
    rates = [each.find("selection_rate", "f").value for each in (result, result.baseline)]
    assert rates == pytest.approx([0.3, 0.7]) and "“1” or “2”" in result.summary


def test_without_an_outcome_it_is_refused_unless_a_shared_target_gives_it(loans):
    with pytest.raises(InputError, match="none is read"):
        audit(loans, group="sex", k=3, favorable=0)
    target = Target(k=3, min_impact=0.5, favorable=0, columns={"group": "sex", "label": "late"})
    result = audit(loans.rename({"bad": "label"}), target=target, exact=True)
    assert "outcomes" not in result.data


def test_a_targets_favorable_never_passes_to_another_column(loans):
    target = Target(min_impact=0.8, favorable=0, columns={"group": "sex", "selected": "refused"})
    table = loans.with_columns(granted=1 - pl.col("refused"))
    granted = table["granted"].sum()
    assert audit(table, target=target, selected="Refused", exact=True).data["selected"] == granted
    with pytest.raises(InputError, match="is about column 'refused'"):
        audit(table, target=target, selected="granted")
    by_score = audit(table.rename({"bad": "label"}), target=target, cutoff=0, exact=True)
    assert "outcomes" not in by_score.data


def test_a_filing_says_who_counts_as_selected(tmp_path):
    result = audited(people("No", "Yes", "rejected"), "rejected", favorable=0, layout="nyc-ll144")
    rows = [row for row in result.filing["tables"][0]["rows"] if row["n"]]
    assert sorted(row["count"] for row in rows) == [12, 24]
    result.save_report(tmp_path / "filing.html")
    page = (tmp_path / "filing.html").read_text(encoding="utf-8")
    assert "counts as selected if they have “No” in column “rejected”" in page


def test_a_monitor_sees_a_slip_in_rejections():
    rng = np.random.default_rng(2)
    week, sex = np.arange(6000) // 1000, rng.choice(["f", "m"], 6000)
    denied = rng.random(6000) > np.where((sex == "f") & (week > 2), 0.04, 0.2)
    log = pl.DataFrame({"week": week, "sex": sex, "denied": denied | (week == 0)})
    keywords = {"period": "week", "group": "sex"}
    with pytest.raises(InputError, match="named like a bad outcome"):
        monitor(log, selected="denied", **keywords)
    result = monitor(log, selected="denied", favorable=False, **keywords)
    plain = monitor(log.with_columns(granted=~pl.col("denied")), selected="granted", **keywords)
    assert result.periods == plain.periods and result.alarm >= 3
    assert result.summary.endswith("The good outcome is “false” in column “denied”.")
    assert result.to_dict()["settings"]["favorable"] == ["False"]
    with pytest.raises(InputError, match="none is read"):
        monitor(log.with_columns(score=rng.random(6000)), cutoff=0.5, favorable=0, **keywords)


def test_a_rerankers_report_takes_the_good_labels_and_its_model_keeps_them(loans, cli, tmp_path):
    def accuracy(table, *options):
        table.write_csv(tmp_path / "in.csv")
        run = cli("rerank", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--json", *options)
        return json.loads(run.out)["audit"]["baseline"]["accuracy"]

    target, model = ["--group", "sex", "-k", 3, "--min-impact", 0.9], tmp_path / "model"
    plain = loans.with_columns(label=1 - pl.col("bad"))
    expected = accuracy(plain, *target)
    assert accuracy(loans, *target, "--label", "bad", "--favorable", 0, "--save", model) == expected
    replayed = accuracy(loans, "--offsets", model)
    assert [row["baseline"] for row in replayed] == [row["baseline"] for row in expected]
    assert cli("rerank", tmp_path / "in.csv", *target, "--favorable", 0).status == 2


@pytest.mark.parametrize(
    ("good", "bad", "favorable"), [("Approved", "Denied", None), ("Kept", "Cut", "Kept")]
)
def test_a_label_in_words_is_read_beside_decisions_without_being_named(good, bad, favorable):
    in_words = audited(people(good, bad, label=[good, bad] * 40), favorable=favorable)
    in_numbers = audited(people(1, 0, label=[1, 0] * 40))
    assert in_words.to_frame().equals(in_numbers.to_frame())


def test_a_pool_beside_rejections_is_refused_as_its_rows_could_have_either_outcome():
    everyone = people(0, 1, "rejected", item=range(80))
    reviewed = everyone.filter((pl.col("rejected") == 1) | (pl.col("item") % 2 == 0))
    with pytest.raises(InputError, match="could have had either"):
        audited(reviewed, "rejected", favorable=0, pool=everyone.drop("rejected"))
