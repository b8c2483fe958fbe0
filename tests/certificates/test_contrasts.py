"""The test itself: against SciPy, against the jackknife, and by its rate of false passes."""

import numpy as np
import pytest
from ranker.oracles import plain_rates
from scipy import stats

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.fairness import certifying
from evenrank.fairness.bound import Bound
from evenrank.fairness.certifying import certify
from evenrank.fairness.contrasts import Rates, find_limits
from evenrank.fairness.halves import Halves
from evenrank.fairness.target import Target
from evenrank.metrics.unit_sums import SummedRates, Term


def limits(hits, trials, bound):
    value, cells = hits.sum(axis=0) / trials.sum(axis=0), hits.shape[1]
    term = Term(hits, trials, np.ones(cells), np.zeros((0, cells)))
    return find_limits(Rates.of(SummedRates(value, *[None] * 5, (term,)), False), bound, 0.95)


def random_lists(seed, n_queries, each):
    rng, size = np.random.default_rng(seed), n_queries * each
    groups, labels = rng.integers(0, 2, size), rng.integers(0, 3, size) * 1.0
    return Candidates(
        queries=np.arange(size) // each,
        n_queries=n_queries,
        scores=labels + 0.5 * groups + rng.normal(size=size),
        labels=labels,
        groups=Groups(groups, ("a", "b")),
        attribute=groups + rng.normal(size=size),
    )


def certified(path, target, **more):
    by_row = path[0].n_queries == 1
    units = np.arange(len(path[0]) if by_row else path[0].n_queries)
    halves = Halves(path[0], path[0], units, by_row, 2 * len(units))
    return certify(map(AuditData, path), halves, target, 0.95, fitted=(), **more)


def jackknife_limit(contrast, units):
    """The upper limit from leaving out each unit in turn."""
    left_out = np.array([contrast(units != unit) for unit in np.unique(units)])
    error = np.sqrt(((left_out - left_out.mean()) ** 2).sum())
    return contrast(units >= 0) + stats.t.ppf(0.95, len(left_out) - 1) * error, error


def test_with_equal_trials_and_no_skew_it_is_a_paired_t_test():
    noise = np.random.default_rng(0).normal(0, 2, (200, 2))
    hits = np.array([12, 10]) + np.vstack([noise, -noise])
    found = limits(hits, np.full(hits.shape, 25.0), Bound("marginal_gap", 0, 0.1))
    expected = stats.ttest_rel(*(hits / 25).T, alternative="less").confidence_interval().high
    assert found.high == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("shape", [(60, 6), (1, 80)], ids=["queries", "one list"])
@pytest.mark.parametrize("name", ["cross_group", "symmetric", "parity", "continuous"])
def test_a_gaps_error_is_the_jackknifes(name, shape, monkeypatch):
    found = []
    monkeypatch.setattr(
        certifying, "find_limits", lambda *a: found.append(find_limits(*a)) or found[0]
    )
    lists = random_lists(1, *shape)
    sides = lists.attribute if name == "continuous" else lists.groups.codes

    def contrast(kept):
        rows = (column[kept] for column in (lists.queries, lists.labels, sides, lists.scores))
        return (
            np.ptp(plain_rates(name, *rows)) if kept.all() else np.diff(plain_rates(name, *rows))[0]
        )

    units = lists.queries if lists.n_queries > 1 else np.arange(len(lists))
    gap, error = contrast(units >= 0), jackknife_limit(contrast, units)[1]
    (check,) = certified([lists], Target(constraint=[name], tolerance=0.05)).checks
    assert check.value == pytest.approx(gap)
    assert found[0].error == pytest.approx(error, rel=0.02)
    assert check.interval[1] >= gap + 1.645 * error


def test_a_scores_impact_ratio_is_certified_as_a_gap_is():
    lists = random_lists(2, 300, 10)
    chosen = (stats.rankdata(-lists.scores.reshape(-1, 10), axis=1) <= 3).ravel()
    is_b = lists.groups.codes == 1
    ahead = chosen[is_b].mean()

    def contrast(kept):
        return 0.5 * chosen[kept & is_b].mean() - chosen[kept & ~is_b].mean()

    expected = 0.5 - jackknife_limit(contrast, lists.queries)[0] / ahead
    (check,) = certified([lists], Target(k=3, min_impact=0.5)).checks
    assert check.value == pytest.approx(chosen[~is_b].mean() / ahead)
    assert check.interval[0] == pytest.approx(expected, abs=0.002)
    cut = certified([lists], Target(k=10, min_impact=0.5))
    assert not cut.certified and cut.needed is None and "may have been cut" in cut.summary


@pytest.mark.parametrize(
    ("units", "trials", "rates", "bound"),
    [
        (100, 1, [0.05, 0], Bound("marginal_gap", 0, 0.05)),  # Rare errors, often none at all
        (30, 1, [0.05, 0], Bound("marginal_gap", 0, 0.05)),
        (200, 20, [0.25, 0.2], Bound("marginal_gap", 0, 0.05)),
        (300, 2, [0.05, 0.1], Bound("impact_ratio", 0.5, 1)),
        (150, 5, [0.04], Bound("slot_share", 0, 0.04)),
        (150, 5, [0.3], Bound("slot_share", 0.3, 1)),
    ],
)
def test_on_the_bound_few_samples_pass(units, trials, rates, bound):
    rng, tried = np.random.default_rng(0), np.full((units, len(rates)), float(trials))
    found = [
        limits(rng.binomial(trials, rates, tried.shape) * 1.0, tried, bound) for _ in range(600)
    ]
    assert (
        np.mean([bound.low <= tested.low and tested.high <= bound.high for tested in found]) <= 0.07
    )


def test_the_walk_ends_at_the_first_failure():
    lists = random_lists(3, 300, 8)
    fair = lists.with_scores(lists.scores - 0.5 * lists.groups.codes)
    target = Target(constraint=["cross_group"], tolerance=0.1)
    walked = certified([fair, fair, lists, fair], target)
    assert walked.certified and walked.step == 1
    assert not certified([lists, fair], target).certified
    assert not certified([fair], target, doubt=reasons.USELESS).certified


def test_tightened_shares_are_within_reach_and_within_the_target():
    least, most = {"a": 0.5, "b": 0.45}, {"a": 0.52, "c": 0.04}
    target = Target(min_share=least, max_share=most, min_impact=0.999)
    tightened = target.tightened()
    assert tightened.bound("impact_ratio").low > 0.999
    assert sum(bound.low for bound in tightened.shares.values()) < 1
    for group, bound in target.shares.items():
        _, low, high = tightened.shares[group]
        assert (bound.low < low or not low) and low < high and (high < bound.high or high == 1)
