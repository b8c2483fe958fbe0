"""`where` and `derive` in audits, filings and monitors give what a cleaning script would."""

import ast
import json

import numpy as np
import polars as pl
import pytest
from sql.tables import DERIVED, KEPT, applications, cleaned, derived

from evenrank import Target, audit, monitor
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
TABLE = applications()
HIRED = {**DERIVED, "hired": "status = 'Hired'"}


def figures(result):
    return [(found.metric, found.group, found.value) for found in result.findings]


def with_hired(table):
    return table.with_columns(hired=pl.col("status") == "Hired")


def test_decisions_with_the_rows_left_out_counted_by_group():
    roles = {"group": "sex", "selected": "hired"}
    result = audit(TABLE, where=KEPT, derive=HIRED, **roles)
    assert figures(result) == figures(audit(with_hired(cleaned(TABLE)), **roles))
    counts = derived(TABLE).group_by("sex").agg((pl.col("status") == "Withdrawn").sum(), pl.len())
    groups = result.to_dict()["data"]["where"]["groups"]
    assert [(row["name"], row["dropped"], row["total"]) for row in groups] == sorted(counts.rows())


@pytest.mark.parametrize("layout", [(), ("--layout", "nyc-ll144")])
def test_a_target_file_is_recorded_in_every_output(layout, cli, tmp_path):
    races = np.resize(["Asian", "White", "White"], TABLE.height)
    TABLE.with_columns(race=races).write_csv(tmp_path / "table.csv")
    columns = {"group": ["sex", "race"], "selected": "hired"}
    Target(min_impact=0.8, where=KEPT, derive=HIRED, columns=columns).save(tmp_path / "t.toml")
    command = "audit", tmp_path / "table.csv", "--target", tmp_path / "t.toml"
    n_dropped = (TABLE["status"] == "Withdrawn").sum()
    text = " ".join(cli(*command, *layout, "--report", tmp_path / "page.html")[1].split())
    assert f"left out {n_dropped} of 360 rows (sex: " in text
    html = (tmp_path / "page.html").read_text()
    assert "Left out by the filter" in html
    assert "status &lt;&gt;" in html
    assert "age &gt;= 40" in html
    settings = json.loads(cli(*command, "--json")[1])["settings"]
    assert (settings["where"], settings["derive"]) == (KEPT, HIRED)


def test_a_condition_that_is_null_is_refused_and_its_advice_works():
    table = with_hired(derived(TABLE)).with_columns(
        status=pl.when(pl.col("query") > 0).then("status")
    )
    with pytest.raises(InputError, match=f"12 rows.*status IS NULL OR {KEPT}"):
        audit(table, group="sex", selected="hired", where=KEPT)
    result = audit(table, group="sex", selected="hired", where=f"status IS NULL OR {KEPT}")
    assert result.data["where"]["dropped"] == (table["status"] == "Withdrawn").sum()


def test_a_group_that_is_left_out_whole_is_named():
    table = with_hired(derived(TABLE)).with_columns(
        sex=pl.when(pl.col("query") < 5).then(pl.lit("Other")).otherwise("sex")
    )
    assert "left out all of 'Other'" in str(
        audit(table, group="sex", selected="hired", where="query >= 5")
    )


def test_side_tables_give_columns_and_are_recoded_once():
    items = TABLE.select("item", "age", "status", pl.col("sex").str.head(1))
    swapped = {"sex": "IF(sex = 'F', 'M', 'F')", "band": DERIVED["band"]}
    roles = {"group": ["sex", "band"], "k": 3}
    lists = TABLE.select("query", "item", "score")
    result = audit(lists, items=items, where=KEPT, derive=swapped, **roles)
    clean = cleaned(TABLE).with_columns(pl.col("sex").replace({"Female": "M", "Male": "F"}))
    assert figures(result) == figures(audit(clean, **roles))


def test_a_pool_is_filtered_too_or_refused():
    top = cleaned(TABLE).sort("score", descending=True).group_by("query").head(3)
    lists = TABLE.filter(pl.col("item").is_in(top["item"].implode()))
    keywords = {"group": "band", "k": 3, "where": KEPT, "derive": DERIVED}
    expected = audit(top, pool=cleaned(TABLE), group="band", k=3)
    assert figures(audit(lists, pool=TABLE, **keywords)) == figures(expected)
    with pytest.raises(InputError, match=r"pool.*no column 'status'"):
        audit(lists, pool=TABLE.drop("status"), **keywords)


def shown_lists():
    """Those at the top are all men who later withdrew. Below them, the sexes take turns."""
    query, place = np.divmod(np.arange(2400), 12)
    sex = np.where((place < 2) | ((query + place) % 2 == 0), "M", "F")
    status = np.where(place < 2, "Withdrawn", "Active")
    return pl.DataFrame({"query": query, "rank": place + 1, "sex": sex, "status": status})


def test_rows_that_move_up_into_the_top_earn_no_pass():
    table, target = shown_lists(), Target(k=2, min_impact=0.8, columns={"group": "sex"})
    renumbered = table.filter(pl.col("rank") > 2).with_columns(pl.col("rank") - 2)
    assert audit(renumbered, target=target).verdict == "pass"
    assert audit(table, target=target, where=KEPT).verdict == "inconclusive"


def test_a_condition_may_not_hide_who_was_passed_over():
    with pytest.raises(InputError, match="hides who was passed over"):
        audit(shown_lists(), group="sex", k=3, where="rank <= 3")


def test_a_monitor():
    log = TABLE.with_columns(week=pl.col("query") // 5)
    roles = {"group": "band", "selected": "hired", "period": "week"}
    result = monitor(log, where=KEPT, derive=HIRED, **roles).to_dict()
    expected = monitor(with_hired(cleaned(log)), **roles).to_dict()
    assert (result["checks"], result["periods"]) == (expected["checks"], expected["periods"])
    assert result["where"]["dropped"] == log.height - cleaned(log).height


def test_a_derivation_that_no_table_can_give_is_refused():
    typo = {"label": "statsu = 'Hired'"}
    with pytest.raises(InputError, match="derived column 'label': no column 'statsu'"):
        audit(TABLE, group="sex", k=3, derive=typo)
    with pytest.raises(InputError, match="derived column 'label': no column 'statsu'"):
        monitor(TABLE, group="sex", k=3, period="week", derive={"week": "query // 5", **typo})


def test_a_baseline_is_not_left_with_the_scores_before_their_change():
    with pytest.raises(InputError, match=r"baseline.*no column 'skill'"):
        audit(TABLE, baseline=TABLE.drop("skill"), group="sex", derive={"score": "score + skill"})


def test_too_many_groups_are_refused_with_an_expression_that_settles_it():
    table = TABLE.with_columns(pay=pl.int_range(360))
    with pytest.raises(InputError) as refusal:
        audit(table, group="pay", k=3)
    derive = ast.literal_eval(str(refusal.value).partition("derive=")[2])
    assert audit(table, group="band", k=3, derive=derive).find("impact_ratio", "low").n == 40
