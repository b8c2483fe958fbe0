"""Checks within segments."""

import pickle

import numpy as np
import polars as pl
import pytest
from audit import brute_force
from audit.tables import cell_of, top_lists

from evenrank import audit
from evenrank.auditing.reading import read_audit_data
from evenrank.data.candidate_table import TableReader
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import DataWarning, InputError
from evenrank.evaluation.headline import Headline
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings

EVERYTHING = {"group": "group", "user_group": "gender", "category": "kind", "resamples": 50}
BY_FAMILY = {"group": "sex", "k": 5, "by": "family", "resamples": 200}


def families(**orders):
    """100 lists of each family, whose candidates have these sexes from the best down."""
    rows = [
        (f"{family}{query}", place, family, sex, -float(place))
        for family, order in orders.items()
        for query in range(100)
        for place, sex in enumerate(order if query % 2 or len(order) != 12 else order[::-1])
    ]
    return pl.DataFrame(rows, ["query", "item", "family", "sex", "score"], orient="row")


OPPOSED = families(care="FFFFMFMMMM", eng="MMMMFMFFFF")
EVEN = "FMFMFMFMFMFM"


def test_gaps_that_cancel_overall_fail_in_each_segment():
    assert audit(OPPOSED, group="sex", k=5, min_impact=0.7, min_exposure=0.7).verdict == "pass"
    result = pickle.loads(pickle.dumps(audit(OPPOSED, **BY_FAMILY)))
    assert result.verdict == "fail" and "in segment “care”" in result.summary
    for family, sex in [("care", "M"), ("eng", "F")]:
        assert result.find("impact_ratio", sex, segment=family).value == pytest.approx(0.25)
    assert result.find("impact_ratio", "F").value == 1
    assert result.to_frame().columns[12:] == ["segment"]
    assert {finding.get("segment") for finding in result.to_dict()["findings"]} == {
        None,
        "care",
        "eng",
    }
    with pytest.raises(InputError, match="the segments are 'care'"):
        result.find("impact_ratio", "F", segment="law")


def test_even_segments_pass():
    assert audit(families(a=EVEN, b=EVEN), **BY_FAMILY, min_exposure=0.7).verdict == "pass"


@pytest.mark.parametrize("seed", range(3))
def test_a_segment_of_whole_lists_equals_its_own_audit(seed):
    table = brute_force.random_table(seed, queries=36)
    table = table.with_columns(part=pl.col("query").str.len_chars())
    result = audit(table, k=2, by="part", protected="f", **EVERYTHING)
    for part in (2, 3):
        alone = audit(table.filter(part=part), k=2, protected="f", **EVERYTHING).findings
        within = [
            finding
            for finding in result.findings
            if finding.segment == str(part) and finding.verdict
        ]
        assert {cell_of(finding): finding.value for finding in within} == pytest.approx(
            {cell_of(finding): finding.value for finding in alone if finding.verdict}
        )


@pytest.mark.parametrize("seed", range(3))
def test_rows_keep_their_places_where_segments_share_lists(seed):
    table = brute_force.random_table(seed, queries=30).with_columns(part=pl.col("item") // 10)
    lists = brute_force.lists_of(table)
    result = audit(table, k=2, by="part", min_share={"a": 0.1}, **EVERYTHING)
    for part in (0, 1):
        slots, rates = {}, {}
        for group in [*brute_force.GROUPS, None]:

            def belongs(row, key=(part, group)):
                return (row["part"], row["group"]) == key

            slots[group] = brute_force.held_by(lists, belongs, 2)
            if group:
                seen = brute_force.held_by(lists, belongs, 2, brute_force.discount)
                rates[group] = np.array([slots[group], seen]) / len(
                    table.filter(part=part, group=group)
                )
        found = [
            result.find(metric, "a", segment=part).value
            for metric in ("impact_ratio", "exposure_ratio", "slot_share")
        ]
        ratios = rates["a"] / np.max(list(rates.values()), axis=0)
        assert found == pytest.approx([*ratios, slots["a"] / sum(slots.values())])
        assert result.find("ndcg_ratio", segment=part).verdict == "inconclusive"


def test_a_group_with_no_rows_in_a_segment_cannot_pass():
    result = audit(families(a=EVEN, b="F" * 12), **BY_FAMILY, min_impact=0, min_exposure=0)
    assert result.verdict == "inconclusive"
    assert "'M' has no candidates" in result.summary and "segment “b”" in result.summary
    assert any("within family 'b'" in line for line in result.notes)


def test_a_small_segment_that_was_cut_to_its_top_cannot_pass():
    cut = families(cut="FMFM").filter(pl.col("query").str.len_chars() == 4)
    many = families(**dict.fromkeys("abcde", EVEN)).with_columns(family=pl.lit("whole"))
    result = audit(pl.concat([many, cut]), **BY_FAMILY, min_impact=0.1, min_exposure=0.1)
    assert result.find("impact_ratio", "F").verdict == "pass"
    assert result.find("impact_ratio", "F", segment="cut").verdict == "inconclusive"


def test_a_pool_without_the_column_takes_its_lists_segments():
    top, pool = top_lists(OPPOSED, 5), OPPOSED.drop("family")
    with pytest.warns(DataWarning, match="take that of their list"):
        result = audit(top, pool=pool, **BY_FAMILY)
    assert result.find("impact_ratio", "M", segment="care").value == pytest.approx(0.25)
    with pytest.raises(InputError, match="does not follow from their lists"):
        audit(top.with_columns(family=pl.col("item") % 2), pool=pool, **BY_FAMILY)


def test_a_segment_that_only_the_chosen_have_cannot_pass():
    table = families(a=EVEN).with_columns(family=pl.when(pl.col("item") < 5).then("family"))
    result = audit(table, **BY_FAMILY, min_impact=0.1, min_exposure=0.1)
    assert result.find("impact_ratio", "F", segment="a").verdict == "inconclusive"
    with pytest.raises(InputError, match="names no segment"):
        audit(table.with_columns(family=None), **BY_FAMILY)


def test_gaps_in_ranks_are_those_of_the_whole_lists():
    table = families(a=EVEN).with_columns(rank=pl.col("item") + 1, family=pl.col("item") // 2 % 2)
    asked = {**BY_FAMILY, "min_impact": 0.3, "min_exposure": 0.3, "whole_pool": True}
    assert audit(table.drop("score"), **asked).verdict == "pass"
    # Read as positions, nothing of segment 1 is in the top 5.
    gapped = table.drop("score").with_columns(pl.col("rank") + 7 * (pl.col("rank") > 2))
    result = audit(gapped, **asked)
    assert result.find("impact_ratio", "F").verdict == "pass"
    assert "gaps" in result.find("impact_ratio", "F", segment=1).note


def test_test_users_with_no_list_count_in_their_segment():
    users = pl.DataFrame({"user": range(40), "sex": [*"FM"] * 20, "region": [*"nnss"] * 10})
    test = users.select("user", item=1)
    served = users.filter((pl.col("sex") == "M") | (pl.col("region") == "n"))
    lists = served.select("user", item=1, rank=1)
    result = audit(lists, users=users, test=test, user_group="sex", by="region")
    assert [result.find("ndcg_ratio", "F", segment=name).value for name in "ns"] == [1, 0]


def test_floors_hold_in_each_segment_and_capacity_overall():
    table = OPPOSED.with_columns(item=pl.col("sex") + pl.col("item").cast(str))
    roles = Roles(group="sex", provider="sex", by="family")
    audit_data = read_audit_data(TableReader(roles).read(table, ORDER), 5)
    target = Target(k=5, provider_floor=0.5, capacity=100, max_share={"F": 0.7})
    checks = check_target(audit_data, target, MetricSettings())
    assert {(check.metric, check.segment): check.verdict for check in checks} == {
        ("provider_floor", None): "pass",
        ("provider_floor", "care"): "fail",
        ("provider_floor", "eng"): "fail",
        ("capacity_used", None): "pass",
        ("slot_share", None): "pass",
        ("slot_share", "care"): "fail",
        ("slot_share", "eng"): "pass",
    }
    assert "in segment “care”" in Headline.of(checks, 5, "Here", None).summary


def test_a_baseline_is_judged_in_segments_too():
    even = OPPOSED.with_columns(score=pl.col("item").mod(2).cast(float))
    result = audit(even, baseline=OPPOSED, **BY_FAMILY)
    row = result.to_frame().filter(metric="impact_ratio", group="M", segment="care")
    assert row["baseline"].item() == pytest.approx(0.25) and result.baseline.verdict == "fail"


def test_many_segments_raise_no_false_alarm_and_are_cut_short():
    rng, queries = np.random.default_rng(1), np.repeat(np.arange(1200), 10)
    columns = {"sex": rng.choice(["F", "M"], 12_000), "score": rng.random(12_000)}
    table = pl.DataFrame({"query": queries, "family": queries % 60, **columns})
    # The true ratio of 1 is on the bound, so one interval in twenty would miss it unadjusted.
    result = audit(table, **BY_FAMILY, min_impact=1)
    assert not any(finding.verdict == "fail" for finding in result.findings if finding.segment)
    assert "worst 8, 52 left out" in repr(result)
    assert "worst 20, 40 left out" in result._repr_html_()
