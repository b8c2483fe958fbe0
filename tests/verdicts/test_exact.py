"""Exact measurement: the figures of a plain count, and a pass only in every order of the ties."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.data.groups import Groups
from evenrank.errors import InputError
from evenrank.fairness.checks import all_pass
from evenrank.fairness.judging import check_target, measure, measurement
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.record import METRICS

K = 2
EXACT = MetricSettings(exact=True)


def coded(codes, prefix):
    names = tuple(f"{prefix}{code}" for code in range(max(codes) + 1))
    return Groups(np.asarray(codes, np.int32), names, prefix)


def random_lists(seed, count, length, groups=2, user_groups=2, levels=None):
    rng, rows = np.random.default_rng(seed), count * length
    return Candidates(
        queries=np.arange(rows) // length,
        n_queries=count,
        scores=rng.normal(size=rows) if levels is None else rng.integers(levels, size=rows) * 2.0,
        labels=rng.integers(1, 4, rows) * 1.0,
        groups=coded(rng.permutation(rows) % groups, "g"),
        user_groups=coded(np.arange(count) % user_groups, "u"),
        categories=Categories(rng.integers(2, size=rows), np.array([[False], [True]]), ("news",)),
    )


def plain_figure(lists, name):
    """The lowest ratio, or the share of g0, of lists in a strict order. NaN if undefined."""
    tops = [
        sorted(np.flatnonzero(lists.queries == query), key=lambda row: -lists.scores[row])[:K]
        for query in range(lists.n_queries)
    ]
    slots, seen = np.zeros((2, len(lists)))
    for top in tops:
        slots[top], seen[top] = 1, 1 / np.log2(2 + np.arange(len(top)))
    group, owners = lists.groups.codes, lists.groups.codes
    if name.endswith("share"):
        amounts = slots if name == "slot_share" else seen
        return amounts[group == 0].sum() / amounts.sum()
    values = slots if name == "impact_ratio" else seen
    if name == "equity":
        values = np.array([lists.categories.codes[top].sum() for top in tops])
        owners = lists.user_groups.codes
    if name == "ndcg_ratio":
        best = [np.sort(lists.labels[lists.queries == q])[::-1][:K] for q in range(len(tops))]
        values = np.array(
            [lists.labels[t] @ seen[t] / (b @ seen[t]) for t, b in zip(tops, best, strict=True)]
        )
        owners = lists.user_groups.codes
    rates = [values[owners == code].mean() for code in set(owners.tolist())]
    return min(rates) / max(rates) if max(rates) else np.nan


def asking(name, level):
    """A target that `plain_figure` has to reach."""
    keywords = {
        "impact_ratio": {"min_impact": level},
        "exposure_ratio": {"min_exposure": level},
        "equity": {"equity": 1 / level - 1},
        "ndcg_ratio": {"min_accuracy": level},
        "slot_share": {"min_share": {"g0": level}},
        "exposure_share": {"min_share": {"g0": level}, "share_of": "exposure"},
    }
    return Target(k=K, whole_pool=True, **keywords[name])


def passes(lists, target, settings=EXACT):
    return all_pass(check_target(AuditData(lists), target, settings))


def strict_orders(lists):
    """The lists under every way to break their ties."""
    by_list = []
    for query in range(lists.n_queries):
        scores = lists.scores[lists.queries == query]
        nudged = (scores + np.array(order) / 10 for order in permutations(range(len(scores))))
        by_list.append({tuple(np.argsort(-each)[:K]): each for each in nudged}.values())
    return (replace(lists, scores=np.concatenate(scores)) for scores in product(*by_list))


NAMES = pytest.mark.parametrize(
    "name",
    ["impact_ratio", "exposure_ratio", "equity", "ndcg_ratio", "slot_share", "exposure_share"],
)


@NAMES
@pytest.mark.parametrize(("groups", "user_groups"), [(2, 2), (4, 3), (3, 11)])
def test_the_verdict_turns_at_the_plain_count(name, groups, user_groups):
    lists = random_lists(groups, 88, 5, groups, user_groups)
    value = plain_figure(lists, name)
    assert passes(lists, asking(name, value))
    checks = check_target(AuditData(lists), asking(name, value + 1e-6), EXACT)
    assert {check.verdict for check in checks} <= {"pass", "fail"} and not all_pass(checks)


@NAMES
@pytest.mark.parametrize("seed", range(8))
def test_a_pass_holds_in_the_worst_order_of_the_ties_and_no_more_is_asked(name, seed):
    lists = random_lists(seed, 4, 4, groups=2 + seed % 2, levels=4)
    worst = np.min([plain_figure(strict, name) for strict in strict_orders(lists)])
    if worst > 0:
        assert passes(lists, asking(name, worst))
    if not worst >= 1 - 1e-6:
        assert not passes(lists, asking(name, np.nan_to_num(worst) + 1e-6))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ceiling", [False, True])
def test_ties_in_segments_that_split_lists_give_no_unearned_pass(seed, ceiling):
    lists = random_lists(seed, 4, 4, levels=4)
    lists = replace(lists, segments=coded(np.arange(16) % 2, "s"))
    targets = [
        Target(k=K, whole_pool=True, max_share={"g0": 1 - level})
        if ceiling
        else Target(k=K, whole_pool=True, min_impact=level, checks="adjusted_impact_ratio")
        for level in (0.1, 0.3, 0.5)
    ]
    for target in targets:
        if passes(lists, target):
            assert all(passes(strict, target) for strict in strict_orders(lists))


def test_constant_scores_do_not_pass():
    lists = replace(random_lists(0, 50, 4), scores=np.full(200, 0.5))
    checks = check_target(AuditData(lists), asking("impact_ratio", 0.5), EXACT)
    assert {check.reason for check in checks} == {reasons.OPEN_TIES}


def test_truncated_lists_pass_only_on_the_users_word():
    lists = random_lists(0, 50, K)
    checks = check_target(AuditData(lists), Target(k=K, min_impact=0.5), EXACT)
    assert {check.reason for check in checks} == {reasons.NO_POOL}
    assert passes(lists, Target(k=K, min_impact=0.5, whole_pool=True))


def test_a_small_group_with_the_highest_rate_is_the_reference():
    lists = random_lists(0, 1000, 4)
    codes = lists.groups.codes.copy()
    codes[np.argsort(-lists.scores)[:3]] = 2
    lists = replace(lists, groups=coded(codes, "g"))
    value = plain_figure(lists, "impact_ratio")
    assert not passes(lists, Target(k=K, min_impact=value), MetricSettings())
    assert passes(lists, Target(k=K, min_impact=value))


def test_a_share_does_not_depend_on_another_groups_absence_from_a_segment():
    lists = random_lists(0, 40, 4)
    codes = np.where(np.arange(160) == 0, 2, lists.groups.codes)
    lists = replace(lists, groups=coded(codes, "g"), segments=coded(lists.queries % 2, "s"))
    assert passes(lists, Target(k=K, min_share={"g0": 0.2}))


def test_no_metric_has_an_interval_and_only_the_reference_moves_a_value():
    lists = random_lists(0, 60, 6, groups=3)
    lists = replace(lists, segments=coded(lists.queries % 2, "s"))
    audit_data, target = AuditData(lists, history=lists), Target(k=K, min_group_share=0).for_audit()
    exact, sampled = (
        measure(measurement(audit_data, target, settings), METRICS)
        for settings in (EXACT, MetricSettings(resamples=50))
    )
    assert len(exact) > 30
    for counted, estimated in zip(exact, sampled, strict=True):
        assert counted.estimate.is_exact, counted.metric
        assert counted.estimate.value == pytest.approx(estimated.estimate.value, nan_ok=True)


def test_exact_is_true_or_false():
    with pytest.raises(InputError, match="exact= takes True or False"):
        MetricSettings(exact="no")
