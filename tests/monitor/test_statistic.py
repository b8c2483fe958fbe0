"""The evidence against plain loops, the figures against the audit, and the past against change."""

import math
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from monitor.logs import K, evidence, make_log, top_only, watch, with_everything

from evenrank import audit

EVERYTHING = {"user_group": "age", "category": "genre", "min_share": {"f": 0.3}}


def counts_by_list(week, sex):
    lists = [rows.sort("score", descending=True)["sex"] for rows in week.partition_by("query")]
    return [((sexes[:K] == sex).sum(), (sexes == sex).sum()) for sexes in lists]


def mean_over_pairs(group, rival):
    pairs = list(permutations(range(len(group)), 2))
    return sum(0.8 * rival[i][0] * group[j][1] - group[i][0] * rival[j][1] for i, j in pairs) / len(
        pairs
    )


def plain_scores(log, sex, other):
    """Each week's z and its variance, from a mean over all pairs of different lists."""
    scores, seen, squares, freedom = [], [], 0, 0
    for week in log.partition_by("week"):
        group, rival = counts_by_list(week, sex), counts_by_list(week, other)
        seen.append(np.sum([group, rival], axis=1))
        m, memory = len(group), 0.8 ** np.arange(len(seen))[::-1]
        scale = np.prod(np.sum(seen, axis=0)[:, 1] / (m * len(seen)))
        without = [
            mean_over_pairs(group[:at] + group[at + 1 :], rival[:at] + rival[at + 1 :])
            for at in range(m)
        ]
        # The product of two means varies as their mean over pairs does, but for these factors.
        diagonal = np.array(
            [0.8 * b[0] * a[1] - a[0] * b[1] for a, b in zip(group, rival, strict=True)]
        )
        products = ((m - 2) * np.array(without) + (diagonal.sum() - diagonal) / (m - 1)) / (m - 1)
        current = (m - 1) * np.var(products / scale)
        squares, freedom = squares + current * m * (m - 1), freedom + m - 1
        recent = np.tensordot(memory, seen, 1)
        usual = (squares + 3 * max(recent[:, 0] / recent[:, 1]) ** 2) / freedom / m
        z = mean_over_pairs(group, rival) / scale / math.sqrt(usual)
        scores.append((z, max(current, (current + 2 * usual) / 3) / usual))
    return scores


def test_the_evidence_is_the_stated_sum():
    log = make_log([0, 0.3, 1.2, 1.2, 1.2], lists=24).with_columns(
        query=pl.col("query") + 100 * pl.col("week")
    )
    sides = [plain_scores(log, *pair) for pair in ("fm", "mf")]
    expected = [
        100 / (100 + now)
        + sum(
            100 / (100 + start) / (101 + start) / 2 / 5
            * math.exp(sum(slip * z - slip**2 * variance / 2 for z, variance in side[start:now]))
            for side in sides
            for start in range(now)
            for slip in (1 / 8, 1 / 4, 1 / 2, 1, 2)
        )
        for now in range(1, 6)
    ]  # fmt: skip
    result = watch(log, checks=["impact_ratio"])
    assert evidence(result) == pytest.approx(expected, rel=1e-9)
    assert result.alarm == 1 + [level >= 20 for level in expected].index(True)


def test_a_period_has_the_audits_checks_and_figures():
    log = with_everything(make_log([0.2, 0.5], shares=(0.3, 0.4, 0.3)))
    readings = watch(log, **EVERYTHING).periods[1].readings
    audited = audit(log.filter(week=2), group="sex", k=K, resamples=50, **EVERYTHING)
    judged = [finding for finding in audited.findings if finding.verdict]
    assert {reading[:2] for reading in readings} == {
        (finding.metric, finding.attribute) for finding in judged
    }
    for reading in readings:
        values = [finding.value for finding in judged if finding.metric == reading.metric]
        worst = min(min(value, 1 / value) for value in values)
        assert reading.value == pytest.approx(worst), reading


@pytest.mark.parametrize("lists", [7, 30])
def test_a_longer_log_leaves_the_past_as_it_was(lists):
    log = with_everything(make_log([0.6] * 9, lists))
    late = pl.col("week") > 6
    log = log.with_columns(
        sex=pl.when(late & (pl.col("item") == 0)).then(pl.lit("a")).otherwise("sex"),
        genre=pl.when(late & (pl.col("item") == 1)).then(pl.lit("anime")).otherwise("genre"),
        score=pl.col("score") + 50 * late,
        query=pl.col("query") + 3 * late,
    )
    whole, early = watch(log, **EVERYTHING), watch(log.filter(~late), **EVERYTHING)
    assert early.periods[-1].evidence != 1
    assert whole.periods[:6] == early.periods
    assert whole.causes[: len(early.causes)] == early.causes


def test_the_order_of_rows_does_not_matter():
    log = make_log([0, 0.5, 0.5])
    assert watch(log.sample(fraction=1, shuffle=True, seed=1)).periods == watch(log).periods


def test_an_alarm_names_its_check_its_groups_and_its_start():
    result = watch(make_log([0] * 6 + [1] * 3, lists=150), checks="impact_ratio")
    (cause,) = result.causes
    assert (result.alarm, cause.since, cause.metric) == (7, 7, "impact_ratio")
    assert (cause.group, cause.versus) == ("f", "m")
    assert cause.value == pytest.approx(result.periods[6].readings[0].value)


def test_a_group_that_appears_midway_is_watched():
    late = make_log([0] * 4, shares=(0.4, 0.4, 0.2), seed=1).with_columns(
        week=pl.col("week") + 4, score=pl.col("score") - 9 * (pl.col("sex") == "x")
    )
    result = watch(pl.concat([make_log([0] * 4), late]))
    assert (result.alarm, result.causes[0].group) == (5, "x")


def test_lists_that_are_all_alike_raise_an_alarm():
    log = make_log([0]).with_columns(sex=pl.col("item") < 5, score="item")
    assert watch(log).causes[0].group == "true"


def test_the_same_users_every_week_are_not_new_evidence():
    log = make_log([0.6] * 25, lists=25, tastes=1.5)
    strangers = log.with_columns(query=pl.col("query") + 100 * pl.col("week"))
    as_users = strangers.with_columns(user=pl.col("query") % 100)
    same, new, named = (
        watch(table, checks="impact_ratio", min_impact=1) for table in (log, strangers, as_users)
    )
    assert evidence(same)[-1] < evidence(new)[-1] / 100
    assert evidence(named) == pytest.approx(evidence(same))


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        ("slot_share", {"min_share": {"f": 0.35}}),
        ("exposure_share", {"max_share": {"m": 0.65}, "share_of": "exposure"}),
        ("cross_group_gap", {}),
        ("parity_gap", {}),
        ("scoring_impact_ratio", {}),
    ],
)
def test_each_kind_of_bound_is_quiet_until_it_breaks(check, arguments):
    result = watch(with_everything(make_log([0] * 3 + [2] * 3)), checks=check, **arguments)
    assert result.alarm in (4, 5)
    assert result.causes[0].metric == check


@pytest.mark.parametrize(
    ("check", "harm"),
    [("equity", pl.col("genre") == "farce"), ("ndcg_ratio", pl.col("label") > 0)],
)
def test_user_groups_are_watched(check, harm):
    harm &= (pl.col("week") > 3) & (pl.col("age") == "old")
    log = with_everything(make_log([0] * 6, 100)).with_columns(score=pl.col("score") - 5 * harm)
    result = watch(log, group=None, user_group="age", category="genre", checks=check)
    assert result.alarm in (4, 5)
    assert result.causes[0].metric == check
    assert "old" in result.causes[0][4:6]


def test_a_pool_and_a_test_table_go_with_their_periods():
    log = with_everything(make_log([0, 0, 1, 1]))
    asked = {"checks": ["impact_ratio", "ndcg_ratio"], "user_group": "age"}
    ids = ["week", "query", "item"]
    sides = {"pool": log.select(*ids, "sex"), "test": log.select(*ids, "label")}
    apart = watch(top_only(log).drop("label"), **sides, **asked)
    assert apart.alarm == 3
    assert evidence(apart) == pytest.approx(evidence(watch(log, **asked)))


def test_more_traffic_reveals_a_smaller_slip():
    few, many = (watch(make_log([0] * 4, lists)).checks[0].reveals for lists in (50, 800))
    assert (0.8 - few) / (0.8 - many) == pytest.approx(math.sqrt(800 / 50), rel=0.2)
