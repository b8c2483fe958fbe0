"""Values that name no group, and groups too small to compare, from the fit to later lists."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from server.clients import client_of, live_service, order_of

from evenrank import Reranker, audit, load
from evenrank.errors import DataWarning, InputError, TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
SMALL = {"k": 3, "min_impact": 0.9, "min_group_share": 0.02}


def hiring(third, count, lists=100, behind=9):
    """Men score highest. `count` rows, in the first lists, are of a `third` group, far behind."""
    rng, rows = np.random.default_rng(0), np.arange(lists * 10)
    sex = np.where(rng.random(len(rows)) < 0.5, "f", "m").astype(object)
    sex[: 5 * count : 5] = third
    score = rng.normal(size=len(rows)) + (sex == "m") - behind * (sex == third)
    site = np.where(rows < len(rows) / 2, "north", "south")
    table = {"query": rows // 10, "item": rows, "sex": list(sex), "site": site, "score": score}
    return pl.DataFrame(table)


def blanked(table, value):
    return table.with_columns(pl.col("sex").replace(value, None))


def ratio(fixed, table, groups=("f", "m"), column="sex"):
    rates = [(fixed[column] == group).sum() / (table[column] == group).sum() for group in groups]
    return min(rates) / max(rates)


@pytest.mark.parametrize("group", ["sex", ["sex", "site"]])
def test_an_unknown_value_is_an_empty_cell_also_after_saving(group, tmp_path):
    table = hiring("Declined", 80, behind=-0.5)
    blank, model, plain = blanked(table, "Declined"), *(Reranker(3, min_impact=0.9) for _ in "ab")
    fixed = model.fit_transform(table, group=group, unknown="declined ")
    assert_frame_equal(blanked(fixed, "Declined"), plain.fit_transform(blank, group=group))
    assert model.satisfied_ and model.offsets_ == plain.offsets_
    model.save(tmp_path / "offsets")
    load(tmp_path / "offsets").live(20).save(tmp_path / "totals")
    live, other = load(tmp_path / "totals"), plain.live(20)
    assert live.transform(table)["item"].equals(other.transform(blank)["item"])
    assert live.checks_ == other.checks_ and live.checks_[0]["n"] == 920


def test_a_non_answer_is_pointed_out_at_the_fit_and_once_when_live(recwarn):
    table, model = hiring("N/A", 80), Reranker(3, min_impact=0.5)
    live = model.live(group="sex")
    for run in (lambda: live.transform(table), lambda: model.fit(table, group="sex")):
        with pytest.warns(DataWarning, match="'N/A' counts as a group.*unknown="):
            run()
    live.transform(table.head(10))
    assert not recwarn.list
    model.fit(table, group="sex", unknown=["N/A"]).transform(table.head(10))
    assert not [warning for warning in recwarn if "N/A" in str(warning.message)]


def test_live_side_tables_and_new_unknown_values_demand_no_group():
    table = hiring("Declined", 80, behind=-0.5)
    fitted = Reranker(3, min_impact=0.7).fit(table, group=["sex", "site"])
    live = fitted.live(20, unknown="Declined", items=table.select("item", "sex", "site"))
    live.transform(table.sort(pl.col("query") % 50, maintain_order=True).drop("sex"))
    assert live.satisfied_ and live.checks_[0]["n"] == 920


@pytest.mark.parametrize("group", ["sex", ["sex", "site"]])
def test_the_server_takes_unknown_values_for_no_group(group, tmp_path):
    table = hiring("Declined", 80)
    model = Reranker(3, min_impact=0.9).fit(table, group=group, unknown="Declined")
    rows = [{"sex": "DECLINED", "site": "north", "score": 1.0 * at} for at in range(6)]
    assert order_of(client_of(model), rows) == [5, 4, 3]
    with live_service(model, tmp_path) as (_, client):
        assert order_of(client, rows) == [5, 4, 3]
        assert client.get("/checks").json()["checks"][0]["n"] in (0, None)


@pytest.mark.parametrize("target", [{}, {"min_impact": None, "min_exposure": 0.9}])
def test_a_small_group_takes_no_part_and_gets_no_offset(target):
    table, model = hiring("x", 19), Reranker(**SMALL | target)
    fixed = model.fit_transform(table, group="sex")
    plain = Reranker(**SMALL | target | {"min_group_share": None})
    assert fixed["item"].equals(plain.fit_transform(blanked(table, "x"), group="sex")["item"])
    assert model.satisfied_ and model.held_out_ == plain.held_out_
    assert model.set_aside_ == [{"role": "group", "group": "x", "segment": None}]
    assert [record["offset"] for record in model.offsets_ if record["group"] == "x"] == [0]


def test_a_group_of_exactly_the_share_takes_part():
    table, model = hiring("x", 20), Reranker(**SMALL)
    assert ratio(model.fit_transform(table, group="sex"), table, "fmx") >= 0.9
    assert model.satisfied_ and not model.set_aside_


def test_a_small_group_keeps_its_share_and_stays_out_of_the_ratio():
    table, model = hiring("x", 10), Reranker(**SMALL, min_share={"x": 0.03})
    fixed = model.fit_transform(table, group="sex")
    assert (fixed["sex"] == "x").sum() == 9 and ratio(fixed, table) >= 0.9 and model.satisfied_


def test_within_a_segment_the_share_there_decides_as_in_the_audit():
    table, model = hiring("x", 15), Reranker(**SMALL | {"min_impact": 0.8})
    fixed = model.fit_transform(table, group="sex", by="site")
    assert model.satisfied_ and [entry["segment"] for entry in model.set_aside_] == [None, "south"]
    assert ratio(*(lists.filter(site="north") for lists in (fixed, table)), "fmx") >= 0.8
    result = audit(fixed, pool=table, group="sex", by="site", k=3, min_group_share=0.02)
    for check in model.checks_:
        alike = (finding for finding in result.findings if finding.segment == check.get("segment"))
        judged = [
            finding.value
            for finding in alike
            if finding.metric == "impact_ratio" and finding.verdict
        ]
        assert check["value"] == pytest.approx(min(judged))


def test_a_small_group_of_users_is_set_aside():
    table = hiring("x", 0).with_columns(
        age=pl.Series(np.repeat(["100"] + ["20"] * 50 + ["60"] * 49, 10))
    )
    table = table.with_columns(pl.col("score") + (pl.col("age") + pl.col("sex") == "20f"))
    model = Reranker(3, equity=0.05, min_group_share=0.02)
    fixed = model.fit_transform(table, user_group="age", category="sex")
    assert model.satisfied_ and ratio(fixed.filter(sex="f"), table, ["20", "60"], "age") >= 1 / 1.05
    assert model.set_aside_ == [{"role": "user_group", "group": "100", "segment": None}]


def test_setting_aside_makes_no_pass_of_a_lost_group_or_of_one_group_alone():
    table, model = hiring("x", 5), Reranker(**SMALL)
    listed = pl.concat([table["item", "sex"], pl.DataFrame({"item": [-1], "sex": ["lost"]})])
    with pytest.warns(TargetMissedWarning, match="'lost'"):
        model.fit(table.drop("sex"), group="sex", items=listed)
    assert not model.satisfied_ and [entry["name"] for entry in model.unserved_] == ["lost"]
    with pytest.warns(TargetMissedWarning, match="fewer than two groups are large enough"):
        model.fit(table.filter(pl.col("sex") != "f"), group="sex")
    assert not model.satisfied_


def test_in_later_lists_a_small_group_may_be_absent_and_counts_once_it_has_grown(tmp_path, recwarn):
    Reranker(**SMALL).fit(hiring("x", 5), group="sex").save(tmp_path / "offsets")
    model = load(tmp_path / "offsets")
    assert model.min_group_share == 0.02 and model.set_aside_[0]["group"] == "x"
    for count in (0, 5):
        model.transform(hiring("x", count))
    assert not [warning for warning in recwarn if "'x'" in str(warning.message)]
    with pytest.warns(TargetMissedWarning, match="'x' against"):
        model.transform(hiring("x", 100))
    with pytest.raises(InputError, match="live re-ranking cannot take min_group_share"):
        model.live()


def test_a_certificate_is_that_of_the_groups_that_take_part():
    table, stated = hiring("x", 5, lists=800), SMALL | {"min_impact": 0.6, "confidence": 0.9}
    assert Reranker(**stated).fit(table, group="sex", by="site").certified_
    with pytest.warns(TargetMissedWarning):
        model = Reranker(**stated | {"min_group_share": None}).fit(table, group="sex")
    assert not model.certified_


def test_the_command_names_what_it_set_aside_and_saves_its_policy(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = hiring("x", 5)
    table = table.with_columns(
        sex=pl.when(pl.col("item") < 900).then("sex").otherwise(pl.lit("Declined"))
    )
    table.write_csv("a.csv")
    table.head(900).write_csv("b.csv")
    policy = ["--group", "sex", "--unknown", "Declined", "--min-group-share", "0.02"]
    for arguments in (
        [
            "rerank",
            "a.csv",
            "-k",
            "3",
            "--min-impact",
            "0.9",
            *policy,
            "--save",
            "m",
            "-o",
            "o.csv",
        ],
        ["rerank", "a.csv", "--offsets", "m", "-o", "o.csv"],
        ["rerank", "b.csv", "--offsets", "m", "-o", "o.csv"],
        ["show", "m"],
    ):
        code, out, err = cli(*arguments)
        assert code == 0 and "as under 2%: 'x'." in " ".join(out.split())
        assert "Declined" not in err
