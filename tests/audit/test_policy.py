"""The user's own policy: the checks, the reference, small groups, and the unknown."""

import json
import warnings
from itertools import product

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, counts, people

from evenrank import audit, monitor
from evenrank.errors import DataWarning, InputError

HIRED = {"group": "sex", "selected": "hired"}
COUNTED = {**HIRED, "count": "applied"}
EVEN = {"F": (1000, 5000), "M": (1050, 5000)}


def verdicts(result, metric="impact_ratio"):
    return {finding.group: finding.verdict for finding in result.select(metric)}


def test_chosen_checks_decide_and_the_others_are_told(cli, tmp_path):
    applicants().write_csv(path := tmp_path / "table.csv")
    flags = "audit", path, "--group", "gender", "--strict"
    assert cli(*flags).status == 3
    run = cli(*flags, "--checks", "In-Group-Gap")
    assert run.status == 0 and "not chosen" in run.out and "no part of the verdict" in run.out
    assert "FAIL" not in run.out
    both = json.loads(cli(*flags, "--checks", "in_group_gap,impact_ratio", "--json").out)
    assert both["verdict"] == "fail" and both["settings"]["checks"] == [
        "impact_ratio",
        "in_group_gap",
    ]


def test_a_chosen_check_that_cannot_be_measured_and_a_stated_target_still_count():
    table = applicants(penalty=0).drop("label")
    assert audit(table, group="gender", checks=["impact_ratio"]).verdict == "pass"
    for lacking in ("cross_group_gap", "adjusted_impact_ratio", "qualified_impact_ratio", "equity"):
        assert (
            audit(table, group="gender", checks=["impact_ratio", lacking]).verdict == "inconclusive"
        )
    assert (
        audit(table, group="gender", checks="impact_ratio", min_share={"female": 0.9}).verdict
        == "fail"
    )


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"checks": "impact"}, "choose from 'impact_ratio'"),
        ({"checks": []}, "takes the names of metrics"),
        ({"checks": "provider_floor"}, "needs provider_floor="),
        ({"reference": "W"}, "the groups are 'F', 'M'"),
        ({"reference": ["F", "m"]}, "name one"),
        ({"min_group_share": 2}, "from 0 to 0.5"),
        ({"unknown": {"sex": ["F"]}}, "a list of them"),
    ],
)
def test_a_mistaken_policy_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        audit(counts(**EVEN), **COUNTED, **policy)


def test_a_stray_row_is_not_the_reference_and_keeps_the_check_from_passing():
    result = audit(counts(**EVEN, X=(1, 1)), **COUNTED)
    assert [ratio.value for ratio in result.select("impact_ratio")] == pytest.approx(
        [1 / 1.05, 1, 1 / 0.21]
    )
    assert set(verdicts(result).values()) == {"inconclusive"}
    assert "“X”, a group of only 1, has the highest rate" in result.summary


def test_a_small_group_that_leads_beyond_chance_fails():
    result = audit(counts(**EVEN, X=(25, 25)), **COUNTED)
    assert result.verdict == "fail" and "“F” is shown to trail, at 0.20" in result.summary


def test_a_small_group_is_the_reference_if_named_or_needed():
    table = counts(**EVEN, X=(10, 20))
    for result in (
        audit(table, **COUNTED, reference="x"),
        audit(table, **COUNTED, min_group_share=0),
        audit(table.filter(pl.col("sex") != "M"), **COUNTED),
    ):
        assert result.find("impact_ratio", "F").value == pytest.approx(0.4)
    nobody = audit(counts(F=(0, 50), M=(0, 50), X=(5, 5)), **COUNTED)
    ratio = nobody.find("impact_ratio", "F")
    assert (ratio.value, ratio.verdict) == (0, "fail")


def test_a_small_group_that_could_lead_keeps_the_check_from_passing():
    result = audit(
        counts(F=(4000, 10_000), M=(4000, 10_000), X=(11, 29)), **COUNTED, min_impact=0.3
    )
    assert result.verdict == "pass"
    result = audit(
        counts(F=(1000, 10_000), M=(9000, 10_000), X=(26, 29)), **COUNTED, min_impact=0.1
    )
    assert verdicts(result) == {"F": "pass", "M": "pass", "X": "inconclusive"}


def test_groups_under_the_least_share_are_shown_and_take_no_part():
    table = counts(**EVEN, X=(100, 100), Y=(0, 150), Z=(0, 0))
    result = audit(table, **COUNTED, min_group_share=0.02)
    assert verdicts(result) == {"F": "pass", "M": "pass", "X": None, "Y": None, "Z": None}
    assert result.find("selection_rate", "X").value == 1 and "(set aside)" in repr(result)
    assert result.verdict == "pass" and "every group of at least 2%" in result.summary
    alone = audit(counts(F=(10, 1000), M=(0, 10)), **COUNTED, min_group_share=0.02)
    assert alone.verdict == "inconclusive" and "fewer than two groups" in alone.summary


def test_the_least_share_is_of_the_known_and_holds_for_every_metric():
    table = applicants(penalty=0, shares=(0.5, 0.485, 0.015), names=("f", "m", "x"))
    table = table.with_columns(pl.col("score") - 9 * (pl.col("gender") == "x"))
    lenient = {"group": "gender", "tolerance": 0.1}
    assert audit(table, **lenient).verdict == "fail"
    assert audit(table, **lenient, min_group_share=0.02).verdict == "pass"
    assert audit(table, **lenient, min_group_share=0.02, unknown="m").verdict == "fail"


def test_a_group_with_no_candidates_is_never_set_aside():
    table = applicants(penalty=0)
    items = pl.concat(
        [table.select("item", "gender"), pl.DataFrame({"item": [-1], "gender": ["x"]})],
        how="vertical_relaxed",
    )
    result = audit(table.drop("gender"), items=items, group="gender", min_group_share=0.02)
    assert result.verdict == "inconclusive" and "no candidates" in result.summary


def test_a_named_reference():
    table = counts(F=(1150, 5000), M=(1000, 5000), X=(900, 5000))
    assert audit(table, **COUNTED).verdict != "pass"
    result = audit(table, **COUNTED, reference="m")
    assert [ratio.value for ratio in result.select("impact_ratio")] == pytest.approx([1.15, 1, 0.9])
    assert result.verdict == "pass" and any(
        "against 'M', as asked" in note for note in result.notes
    )
    behind = audit(counts(F=(4000, 5000), M=(1000, 5000)), **COUNTED, reference="M")
    assert behind.verdict == "inconclusive" and "is itself at 0.25" in behind.summary
    none = audit(counts(F=(4000, 5000), M=(0, 5000)), **COUNTED, reference="M")
    assert none.verdict == "inconclusive" and "no rate above 0" in none.summary


def test_a_crossing_takes_the_references_of_its_parts():
    table = pl.concat(
        [
            counts(**EVEN).with_columns(race=pl.lit("a")),
            counts(F=(50, 500), M=(80, 500)).with_columns(race=pl.lit("b")),
        ]
    )
    result = audit(table, **COUNTED | {"group": ["sex", "race"]}, reference=["F", "b"])
    assert result.find("impact_ratio", "M & a").value == pytest.approx(2.1)


@pytest.mark.parametrize("hired", [(6, 10), (31, 40), (797, 1000)])
def test_an_observed_ratio_under_the_threshold_is_the_headline(hired):
    result = audit(counts(F=(hired[0], 2000), M=(hired[1], 2000)), **COUNTED)
    shown = "0.797" if hired[0] == 797 else f"{hired[0] / hired[1]:.2f}"
    assert result.verdict == "inconclusive"
    assert result.summary.startswith(
        f"The impact ratio for “F” is {shown}, which is below 0.8, but there are too few people"
    )


@pytest.mark.parametrize(
    "name",
    ["NA", "Other or unknown", "not_applicable", "?"],
)
def test_a_non_answer_is_pointed_out_and_can_be_named(name):
    table = counts(**EVEN, **{name: (900, 1000)})
    with pytest.warns(DataWarning, match="looks like a non-answer.*unknown="):
        assert audit(table, **COUNTED).verdict == "fail"
    with warnings.catch_warnings(action="error"):
        result = audit(table, **COUNTED, unknown=name.upper())
    blank = audit(table.with_columns(pl.col("sex").replace(name, None)), **COUNTED)
    assert result.findings == blank.findings and result.verdict == "inconclusive"
    assert "unknown group have a rate of 90.0% against 20.5%" in result.summary


def test_real_names_raise_no_warning_and_a_mistyped_unknown_does():
    names = ["Native American", "Non-binary", "Not Hispanic or Latino", "Other", "No", "Nan Chang"]
    with warnings.catch_warnings(action="error"):
        audit(counts(**dict.fromkeys(names, (5, 50))), **COUNTED)
    with pytest.warns(DataWarning, match="no group is called 'Declnied'"):
        audit(counts(**EVEN), **COUNTED, unknown=["Declnied"])


def test_the_unknown_are_so_in_side_tables_and_in_a_monitor():
    table = applicants(penalty=0, shares=(0.45, 0.45, 0.1), names=("f", "m", "9"))
    table = table.with_columns(
        pl.col("score") + 3 * (pl.col("gender") == "9"), week=pl.col("query") // 50
    )
    asked = {"group": "gender", "unknown": [9], "checks": "scoring_impact_ratio"}
    assert (
        audit(table.drop("gender"), items=table.select("item", "gender"), **asked).verdict == "pass"
    )
    assert monitor(table, period="week", **asked).alarm is None
    assert monitor(table, period="week", **asked | {"unknown": None}).alarm is not None


def test_probabilities_are_no_groups():
    table = people(counts(**EVEN))
    with pytest.warns(DataWarning, match="look like probabilities"):
        audit(table.with_columns(sex=np.arange(10_000) % 11 / 10), **HIRED)
    with pytest.raises(InputError, match="look like probabilities"):
        audit(table.with_columns(sex=np.arange(10_000) / 10_000), **HIRED)


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_are_those_of_every_assignment(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 9, 3)
    hits, (chosen, rejected) = rng.integers(1, sizes + 1), rng.integers(1, 4, 2)
    known = dict(zip("abc", zip(hits, sizes, strict=True), strict=True))
    reference = "b" if seed % 3 == 0 else None
    result = audit(
        counts(**known, u=(chosen, chosen + rejected)), **COUNTED, unknown="u", reference=reference
    )
    seen = []
    for places in product(range(3), repeat=chosen + rejected):
        rates = (hits + np.bincount(places[:chosen], minlength=3)) / (
            sizes + np.bincount(places, minlength=3)
        )
        seen.append(rates / (rates[1] if reference else rates.max()))
    for metric, wanted in [("least", np.min(seen, axis=0)), ("greatest", np.max(seen, axis=0))]:
        assert [ratio.value for ratio in result.select(f"{metric}_impact_ratio")] == pytest.approx(
            wanted
        )
    assert result.find("unknown_impact_ratio").value == pytest.approx(
        chosen / (chosen + rejected) / (hits.sum() / sizes.sum())
    )
