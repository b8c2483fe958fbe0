"""The audit's values against their definitions and against other libraries."""

import math

import numpy as np
import polars as pl
import pytest
from audit import brute_force
from audit.tables import cell_of
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, selection_rate
from scipy.stats import hypergeom
from sklearn.metrics import ndcg_score

from evenrank import audit
from evenrank.data.groups import Groups
from evenrank.metrics.accuracy import mean_ndcg
from evenrank.metrics.exposure import ndkl, ndkl_influence
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import METRICS

EVERYTHING = {"group": "group", "user_group": "gender", "category": "kind", "resamples": 50}


@pytest.mark.parametrize("seed", range(24))
def test_every_finding_equals_brute_force(seed):
    table, k = brute_force.random_table(seed, queries=12 + 6 * (seed % 3)), 1 + seed % 4
    findings = audit(table, k=k, **EVERYTHING).findings
    # The figures of the unknown have an oracle of their own, which tries every assignment.
    known = [each for each in findings if METRICS[each.metric].table != "unknown"]
    assert {cell_of(each): each.value for each in known} == pytest.approx(
        brute_force.all_figures(table, k)
    )
    assert len({cell_of(each) for each in findings}) == len(findings)
    for each in findings:
        if each.value is None:
            assert each.note and each.verdict != "pass"
        else:
            assert each.low is None or each.low <= each.value
            assert each.high is None or each.value <= each.high


@pytest.mark.parametrize("dropped", [[], ["item"], ["item", "query", "gender"]])
def test_row_order_changes_no_bit(dropped):
    table = brute_force.random_table(1, queries=30).drop(dropped)
    arguments = {"group": "group"} if "gender" in dropped else EVERYTHING
    forward, backward = (audit(rows, k=3, **arguments) for rows in (table, table.reverse()))
    assert forward.to_dict() == backward.to_dict()


def test_names_do_not_break_ties():
    table = brute_force.random_table(2)
    renamed = table.with_columns(item=100 - pl.col("item"), query=pl.col("query").str.reverse())
    first, second = (audit(rows, k=2, **EVERYTHING).findings for rows in (table, renamed))
    assert [each.value for each in first] == pytest.approx([each.value for each in second])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_ndcg_equals_scikit_learns(seed, gain):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(4, size=(30, 12)), rng.integers(6, size=(30, 12)).astype(float)
    queries = np.repeat(np.arange(30), 12)
    table = pl.DataFrame({"query": queries, "label": labels.ravel(), "score": scores.ravel()})
    gains = labels if gain == "linear" else 2.0**labels - 1
    expected = pytest.approx(ndcg_score(gains, scores, k=5))
    assert audit(table, k=5, gain=gain, resamples=50).find("ndcg").value == expected
    assert mean_ndcg(queries, gains.ravel(), scores.ravel(), 5) == expected


@pytest.mark.parametrize("seed", range(3))
def test_impact_ratios_equal_fairlearns(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice(["a", "b", "c"], 600)
    scores = rng.normal(size=600) - 0.4 * (groups == "b")
    table = pl.DataFrame({"query": np.arange(600) // 20, "group": groups, "score": scores})
    result = audit(table, group="group", k=5, resamples=50)
    in_top = (-scores).reshape(-1, 20).argsort().argsort().ravel() < 5
    for metric, chosen in [
        ("impact_ratio", in_top),
        ("scoring_impact_ratio", scores > np.median(scores)),
    ]:
        rates = MetricFrame(
            metrics=selection_rate, y_true=chosen, y_pred=chosen, sensitive_features=groups
        ).by_group
        ratios = {each.group: each.value for each in result.select(metric)}
        assert ratios == pytest.approx((rates / rates.max()).to_dict())
        least = demographic_parity_ratio(chosen, chosen, sensitive_features=groups)
        assert min(ratios.values()) == pytest.approx(least)


def test_ndkl_of_one_long_tie_is_the_hypergeometric_mean():
    size, few, k = 900, 300, 250
    groups = Groups((np.arange(size) < few).astype(np.int32), ("many", "few"))
    expected = 0.0
    for depth in range(1, k + 1):
        counts = np.arange(1, depth + 1)
        for members in (few, size - few):
            terms = counts / depth * np.log(counts / depth * size / members)
            expected += hypergeom.pmf(counts, size, members, depth) @ terms / math.log2(1 + depth)
    expected /= sum(1 / math.log2(1 + depth) for depth in range(1, k + 1))
    placement = Placement(np.zeros(size, np.int32), np.zeros(size), 1)
    assert ndkl(placement, groups, k) == pytest.approx([expected])


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_influence_on_ndkl_is_the_change_from_leaving_it_out(seed):
    rng, size, k = np.random.default_rng(seed), 8000, 3 + 4 * seed
    queries, scores = rng.integers(2, size=size), rng.random(size)
    groups = Groups(rng.integers(-1, 2, size=size, dtype=np.int32), ("a", "b"))
    placement = Placement(queries, scores, 2)
    whole, changes = ndkl(placement, groups, k), []
    rows = placement.order[placement.first < k + 12]
    for row in rows:
        rest = np.delete(np.arange(size), row)
        without = ndkl(Placement(queries[rest], scores[rest], 2), groups.take(rest), k)
        changes.append((whole - without).sum())
    found = ndkl_influence(placement, groups, k, rng)[rows]
    assert np.ptp(changes) > 0.01 and found == pytest.approx(changes, abs=5e-4)
    # Below the top, a row acts through the pool alone.
    assert np.diff(found[-10:]) == pytest.approx(np.diff(changes[-10:]), abs=2e-6)


def test_ranks_serve_as_scores_and_win_over_them_when_named():
    table = brute_force.random_table(3).with_columns(rank=10 - pl.col("score"))
    by_score = audit(table.drop("rank"), group="group", k=2).select("impact_ratio")
    assert audit(table.drop("score"), group="group", k=2).select("impact_ratio") == by_score
    misscored = table.with_columns(score=pl.col("score") % 2)
    assert audit(misscored, group="group", k=2, rank="rank").select("impact_ratio") == by_score
    misranked = table.with_columns(rank="score")
    assert audit(misranked, group="group", k=2, score="score").select("impact_ratio") == by_score


def test_negative_grades_are_not_relevant_and_negative_measurements_are_raised():
    table = brute_force.random_table(4)
    spam = audit(table.with_columns(pl.col("label").replace(0, -2)), k=3)
    assert spam.find("ndcg") == audit(table, k=3).find("ndcg")
    assert any("negative, and count as not relevant" in note for note in spam.notes)
    lowered = audit(table.with_columns(pl.col("label") - 2.5), k=3)
    assert lowered.find("ndcg") == audit(table, k=3).find("ndcg")
    assert any("raised" in note for note in lowered.notes)


def test_one_query_still_has_an_overall_ndcg():
    table = pl.DataFrame({"score": [3, 2, 1], "label": [0, 1, 1], "group": ["a", "b", "a"]})
    found = audit(table, group="group", k=2).find("ndcg")
    assert found.value == pytest.approx((1 / math.log2(3)) / (1 + 1 / math.log2(3)))
    assert found.n == 1 and 0 <= found.low < found.value < found.high <= 1
