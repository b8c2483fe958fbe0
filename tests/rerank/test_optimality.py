"""The re-ranker against SciPy's solver, given the whole problem."""

from dataclasses import replace

import numpy as np
import pytest
from rerank.cases import least_loss, loss, margin, plain_top, skewed_lists

from evenrank.data.candidates import Candidates
from evenrank.data.categories import Categories
from evenrank.data.groups import Groups
from evenrank.errors import DataWarning, TargetMissedWarning
from evenrank.fairness.target import Target
from evenrank.models.reranker.outcomes import is_missed
from evenrank.models.reranker.reranking import rerank
from evenrank.models.reranker.slots import Slots

SMALL_TARGETS = [
    Target(k=3, min_impact=0.85),
    Target(k=3, min_exposure=0.8),
    Target(k=3, equity=0.15),
    Target(k=3, min_impact=0.7, equity=0.3),
]


def assert_whole_lists(lists, target, fix):
    lengths = np.minimum(np.bincount(lists.queries, minlength=lists.n_queries), target.k)
    assert len(set(fix.rows)) == len(fix.rows)
    assert (
        lists.queries[fix.rows].tolist() == np.repeat(np.arange(lists.n_queries), lengths).tolist()
    )
    assert fix.ranks.tolist() == [rank for length in lengths for rank in range(1, length + 1)]


@pytest.mark.parametrize("k", [1, 4, 100])
@pytest.mark.parametrize("seed", range(3))
def test_slots_are_filled_as_a_full_sort_would(seed, k):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 20, 30)
    owners = np.repeat(np.arange(30), lengths)
    scores, draws = rng.integers(0, 5, len(owners)).astype(float), rng.random(len(owners))
    cells, offsets = rng.integers(0, 3, len(owners), dtype=np.int32), np.array([0.0, 1.0, -0.5])
    order = np.lexsort((-draws, -scores - offsets[cells], owners))
    expected = order[np.arange(len(order)) - np.searchsorted(owners, owners) < k]
    assert Slots(lengths, k, 1).fill(scores, draws, cells, offsets).tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_a_group_of_four_percent_costs_at_most_a_tenth_over_the_linear_bound(seed):
    lists, target = skewed_lists(seed), Target(k=10, min_impact=0.9)
    assert margin(lists, target, *plain_top(lists, target)) < -0.2
    fix = rerank(lists, target)
    assert_whole_lists(lists, target, fix)
    assert fix.satisfied
    assert margin(lists, target, fix.rows, fix.ranks) >= -1e-12
    bound = least_loss(lists, target, whole=False)
    assert bound <= loss(lists, target, fix.rows, fix.ranks) <= 1.1 * bound


@pytest.mark.parametrize(
    "target",
    [Target(min_exposure=0.9), Target(equity=0.05), Target(min_impact=0.9, equity=0.05)],
    ids=str,
)
def test_other_targets_come_near_the_linear_bound(target):
    lists = skewed_lists(5, count=90, longest=20, shares=(0.6, 0.3, 0.1))
    fix = rerank(lists, target)
    assert_whole_lists(lists, target, fix)
    assert margin(lists, target, fix.rows, fix.ranks) >= -1e-12
    assert loss(lists, target, fix.rows, fix.ranks) <= 1.1 * least_loss(lists, target, whole=False)


@pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("target", SMALL_TARGETS, ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_small_cases_match_the_integer_optimum(seed, target, tied):
    lists = skewed_lists(seed, count=4 + seed, longest=7, shares=(0.5, 0.3, 0.2), categories=2)
    if tied:
        lists = replace(lists, scores=np.round(2 * lists.scores))
    target = target.replace(whole_pool=True)  # Or the short lists would add bounds of their own.
    fix, best = rerank(lists, target), least_loss(lists, target, whole=True)
    assert_whole_lists(lists, target, fix)
    assert fix.satisfied == (best is not None)
    assert fix.satisfied == (margin(lists, target, fix.rows, fix.ranks) >= -1e-12)
    if best is not None:
        assert loss(lists, target, fix.rows, fix.ranks) == pytest.approx(best, rel=0.011, abs=1e-6)


@pytest.mark.parametrize("target", [Target(min_impact=0.2), Target(min_exposure=0.2)], ids=str)
def test_lists_that_meet_the_target_are_left_alone(target):
    lists = skewed_lists(0)
    fix = rerank(lists, target)
    assert fix.rows.tolist() == plain_top(lists, target)[0].tolist()
    assert fix.lists_changed == 0
    assert not fix.offsets.by_group.any()
    assert fix.offsets.apply(lists)[0].tolist() == fix.rows.tolist()


def test_chosen_rows_keep_their_own_order_under_a_top_k_target():
    lists = skewed_lists(0)
    fix = rerank(lists, Target(min_impact=0.9))
    for rows, ranks in [(fix.rows, fix.ranks), fix.offsets.apply(lists)]:
        assert (np.diff(lists.scores[rows])[ranks[1:] > 1] < 0).all()


@pytest.mark.parametrize(
    "coarsen",
    [np.round, np.zeros_like, lambda scores: np.minimum(scores, 0)],
    ids=["rounded", "constant", "clipped"],
)
def test_offsets_split_masses_of_tied_scores_on_new_lists_too(coarsen):
    def tied(seed):
        lists = skewed_lists(seed, count=3000, shares=(0.6, 0.4))
        scores = coarsen(lists.scores - lists.groups.codes) - 0.5 * lists.groups.codes
        return replace(lists, scores=scores)

    lists, new, target = tied(0), tied(1), Target(k=5, min_impact=0.9)
    fix = rerank(lists, target)
    assert 0 <= margin(lists, target, fix.rows, fix.ranks) + 1e-12 < 0.01
    assert abs(margin(new, target, *fix.offsets.apply(new))) < 0.05


@pytest.mark.parametrize("extreme", [-1e9, -3.4e38, 1e9])
@pytest.mark.parametrize("target", [Target(k=5, min_impact=0.9), Target(k=5, min_exposure=0.9)])
def test_masked_or_pinned_rows_do_not_drown_the_other_scores(target, extreme):
    lists = skewed_lists(0, count=150, longest=20, shares=(0.6, 0.4))
    given, mild = (
        replace(lists, scores=np.where(lists.tie_keys % 13 == 0, score, lists.scores))
        for score in (extreme, np.sign(extreme) * 100)
    )
    fix = rerank(given, target)
    assert margin(given, target, fix.rows, fix.ranks) >= -1e-12
    assert loss(mild, target, fix.rows, fix.ranks) <= 1.1 * least_loss(mild, target, whole=False)
    assert abs(margin(given, target, *fix.offsets.apply(given))) < 0.02


def test_a_leap_between_the_groups_is_crossed():
    lists, target = skewed_lists(0, shares=(0.6, 0.4)), Target(k=5, min_impact=0.9)
    lists = replace(lists, scores=lists.scores - 1e4 * lists.groups.codes)
    fix = rerank(lists, target)
    assert 0 <= margin(lists, target, fix.rows, fix.ranks) + 1e-12 < 0.01
    assert abs(margin(lists, target, *fix.offsets.apply(lists))) < 0.05


def test_the_exposure_of_many_groups_needs_no_integer_programme(monkeypatch):
    monkeypatch.delattr("scipy.optimize.milp")
    lists, target = skewed_lists(0), Target(k=5, min_exposure=0.95)
    codes = np.random.default_rng(1).integers(0, 12, len(lists.queries)).astype(np.int32)
    groups = Groups(codes, tuple("abcdefghijkl"))
    lists = replace(lists, groups=groups, scores=lists.scores + codes / 12)
    fix = rerank(lists, target)
    assert_whole_lists(lists, target, fix)
    assert margin(lists, target, fix.rows, fix.ranks) >= -1e-12


def test_one_long_list_takes_each_group_s_best():
    rng = np.random.default_rng(0)
    groups = (np.arange(20_000) % 4 == 0).astype(np.int32)
    scores = rng.normal(size=len(groups)) - groups
    lists = Candidates(
        queries=np.zeros_like(groups),
        n_queries=1,
        scores=scores,
        tie_keys=np.arange(len(groups)),
        groups=Groups(groups, ("many", "few")),
    )
    fix = rerank(lists, Target(k=2000, min_impact=0.8))
    fewest = next(n for n in range(2000) if n / 5000 >= 0.8 * (2000 - n) / 15000)
    best = [np.sort(scores[groups == 1])[-fewest:], np.sort(scores[groups == 0])[fewest - 2000 :]]
    assert fix.satisfied
    assert fix.held_out == ()
    assert scores[fix.rows].sum() == pytest.approx(np.concatenate(best).sum(), rel=1e-3)


def crowded_lists():
    """Most of group c is in one list, from which at most k rows can be chosen."""
    lists = skewed_lists(0, count=150, longest=12)
    crowded = lists.queries < 30
    groups = Groups(np.where(crowded, 2, lists.groups.codes), lists.groups.names)
    return replace(lists, queries=np.where(crowded, 0, lists.queries), groups=groups)


def test_an_impossible_target_names_the_constraint_and_reaches_the_best_ratio():
    lists = crowded_lists()
    target = Target(k=5, min_impact=0.97)
    with pytest.warns(TargetMissedWarning, match=r"impact ratio is 0\.\d+ \('c' against '[ab]'\)"):
        fix = rerank(lists, target)
    (outcome,) = fix.outcomes
    assert not fix.satisfied
    assert outcome.value > outcome.before
    assert outcome.value == pytest.approx(0.97 + margin(lists, target, fix.rows, fix.ranks))
    beyond = Target(k=5, min_impact=outcome.value + 0.01)
    assert least_loss(lists, beyond, whole=False) is None


def test_an_impossible_constraint_does_not_spoil_the_others():
    with pytest.warns(TargetMissedWarning):
        fix = rerank(crowded_lists(), Target(k=5, min_impact=0.97, equity=0.05))
    assert [is_missed(outcome) for outcome in fix.outcomes] == [True, False, False, False]


def with_rare_category(lists, rows):
    old = lists.categories
    codes = old.codes.copy()
    codes[rows] = len(old.membership)
    membership = np.pad(old.membership, ((0, 1), (0, 1)))
    membership[-1, -1] = True
    return replace(lists, categories=Categories(codes, membership, (*old.names, "rare")))


def test_a_category_is_not_evened_out_by_hiding_it_and_its_offsets_are_shrunk():
    lists = skewed_lists(0, count=90)
    top = plain_top(lists, Target(k=1, equity=0))[0]
    women = lists.user_groups.codes[lists.queries] == 1
    shown_to_men = top[~women[top]][:2]
    hidden_from_women = np.flatnonzero(women & (lists.scores < -2))[:5]
    lists = with_rare_category(lists, np.concatenate([shown_to_men, hidden_from_women]))
    fix = rerank(lists, Target(k=5, equity=0.05))
    assert fix.outcomes[-1].before == 0
    assert fix.outcomes[-1].value == 1
    # Unshrunk, the offset would lift a score below -2 into the top 5.
    assert 0 < fix.offsets.by_category[-1, 1] < 1


def test_a_category_that_one_group_is_never_offered_fails_alone():
    lists = skewed_lists(0)
    men = np.flatnonzero(lists.user_groups.codes[lists.queries] == 0)
    lists = with_rare_category(lists, men[::10])
    with pytest.warns(TargetMissedWarning, match="equity of 'rare' is 0 .'women' against 'men'"):
        fix = rerank(lists, Target(equity=0.05))
    assert [is_missed(outcome) for outcome in fix.outcomes] == [False, False, False, True]


def test_a_category_shown_to_nobody_is_undefined():
    lists = skewed_lists(0)
    long = np.bincount(lists.queries)[lists.queries] == 30
    lists = with_rare_category(lists, np.flatnonzero(long & (lists.scores < -2.5)))
    with pytest.warns(DataWarning, match="undefined for 'rare'"):
        fix = rerank(lists, Target(equity=0.05))
    assert fix.to_dict()["outcomes"][-1]["reached"] is None


def test_held_out_figures_are_not_the_fitted_ones():
    target = Target(min_impact=0.9)
    fixes = [rerank(skewed_lists(seed), target) for seed in range(4)]
    reached = np.array([fix.held_out[0].value for fix in fixes])
    assert reached.min() < 0.88
    assert reached.mean() > 0.75 > max(fix.held_out[0].before for fix in fixes)


def test_lists_with_nothing_to_swap_are_returned_as_a_miss():
    lists, target = skewed_lists(0, longest=5), Target(k=10, equity=0.001)
    with pytest.warns(TargetMissedWarning):
        fix = rerank(lists, target)
    assert fix.rows.tolist() == plain_top(lists, target)[0].tolist()


def test_many_categories_with_few_rows_each_are_met():
    lists, target = skewed_lists(0, count=150), Target(k=10, equity=0.1)
    kinds = np.random.default_rng(0).integers(0, 35, len(lists.queries), dtype=np.int32)
    categories = Categories(kinds, np.eye(35, dtype=bool), tuple(map(str, range(35))))
    lists = replace(lists, categories=categories)
    fix = rerank(lists, target)
    assert_whole_lists(lists, target, fix)
    assert margin(lists, target, fix.rows, fix.ranks) >= -1e-12
    # Counts this small put any whole solution well above the linear bound.
    assert loss(lists, target, fix.rows, fix.ranks) <= 2 * least_loss(lists, target, whole=False)
