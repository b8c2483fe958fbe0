"""Intervals hold the truth, and a verdict never outruns its evidence."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from audit.tables import applicants, estimate_of, simulation, top_lists
from scipy.stats import binomtest

from evenrank import audit
from evenrank.metrics.intervals import difference, ratio
from evenrank.metrics.resampling import Resampler, draw_layer


def row_resampler(rows):
    return Resampler([draw_layer(np.arange(rows), 4000, np.random.default_rng(0))])


@pytest.mark.parametrize("hits", [0, 1, 12, 150, 299, 300])
def test_independent_rows_give_the_exact_binomial_interval(hits):
    low, high = row_resampler(300).mean((np.arange(300) < hits) * 1.0).interval(0.95)
    exact = binomtest(hits, 300).proportion_ci()
    assert (low[0], high[0]) == pytest.approx(exact, abs=0.003)


def test_differences_and_ratios_match_the_delta_method_on_correlated_data():
    rng = np.random.default_rng(0)
    first = rng.random(1000)
    second = 0.6 * first + 0.3 * rng.random(1000)
    resampler = row_resampler(1000)
    means = resampler.mean(first), resampler.mean(second)
    quotient = first.mean() / second.mean()
    for combine, influence in [
        (difference, first - second),
        (ratio, (first - quotient * second) / second.mean()),
    ]:
        low, high = combine(*means).interval(0.95)
        assert high - low == pytest.approx(2 * 1.96 * influence.std() / 1000**0.5, rel=0.06)


@pytest.mark.parametrize("case", ["queries", "one-list", "users"])
def test_intervals_cover_the_truth_without_being_too_wide(case):
    results = simulation.calibration(case, audits=40, truth_rows=150_000, resamples=200)
    coverages, widths = np.transpose([results[name] for name in results if name != "coverage"])
    assert coverages.mean() >= 0.93 and coverages.min() >= 0.8
    assert np.nanmedian(widths) <= 1.5


def test_six_equal_groups_rarely_raise_an_alarm():
    assert simulation.false_alarms(100) <= 0.07


def test_a_planted_ratio_fails():
    value, failed = simulation.planted(10)
    assert value == pytest.approx(0.6, abs=0.03) and failed == 1


def test_fair_lists_pass_with_enough_data_and_are_inconclusive_without():
    assert audit(applicants(queries=1500, penalty=0), group="gender").verdict == "pass"
    few = audit(applicants(queries=4, each=12, penalty=0), group="gender", k=4)
    assert few.verdict == "inconclusive"


def test_copies_of_rows_within_a_list_add_no_evidence():
    table = applicants(queries=40).drop("item")
    plain = audit(table, group="gender", k=5).find("impact_ratio", "female")
    copied = audit(pl.concat([table] * 6), group="gender", k=30).find("impact_ratio", "female")
    assert estimate_of(copied) == pytest.approx(estimate_of(plain), abs=0.005)


def test_people_count_once_and_widen_the_interval():
    table = applicants(people=60)
    by_row, by_person = (audit(table, group="gender", person=name) for name in (None, "person"))
    selected = top_lists(table, 10)["item"].implode()
    people = table.group_by("person", "gender").agg(rate=pl.col("item").is_in(selected).mean())
    women = people.filter(gender="female")
    found = by_person.find("selection_rate", "female")
    assert (found.n, found.value) == (women.height, pytest.approx(women["rate"].mean()))
    naive = by_row.find("selection_rate", "female")
    assert found.high - found.low > 3 * (naive.high - naive.low)
    assert by_person.data["people"] == 60


def test_recurring_people_widen_the_figures_of_whole_lists_as_far_as_needed():
    tables = [applicants(seed, queries=100, people=200) for seed in range(25)]
    results = [audit(table, group="gender", person="person", resamples=100) for table in tables]
    for metric in ("ndkl", "precision"):
        values, lows, highs = np.transpose([estimate_of(result.find(metric)) for result in results])
        assert 0.8 < np.median(highs - lows) / (2 * 1.96 * values.std(ddof=1)) < 1.6


def test_one_list_bounds_its_ndkl():
    found = audit(applicants(queries=1, each=2000), group="gender", k=400).find("ndkl")
    assert found.low < found.value < found.high < 0.25 and found.n == 1


@pytest.mark.parametrize("users", [6, 40])
def test_a_user_with_several_lists_counts_once(users):
    table = applicants(queries=users).with_columns(seeker=pl.col("query")).drop("person")
    again = table.filter(pl.col("query") < users / 2).with_columns(pl.col("query") + 100)
    repeated = audit(pl.concat([table, again]), person="seeker").find("ndcg")
    once = audit(table).find("ndcg")
    assert (repeated.value, repeated.n) == pytest.approx((once.value, once.n))
    if users >= 10:  # Fewer are resampled by row.
        assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("members", [1, 2, 4])
@pytest.mark.parametrize("score", [-9.0, 9.0])
def test_a_tiny_group_is_marked_and_proves_nothing(members, score):
    is_tiny = (pl.col("item") % 30 == 0) & (pl.col("query") < members)
    table = applicants(penalty=0).with_columns(
        gender=pl.when(is_tiny).then(pl.lit("other")).otherwise("gender"),
        score=pl.when(is_tiny).then(score).otherwise("score"),
    )
    result = audit(table, group="gender")
    tiny = result.find("impact_ratio", "other")
    assert tiny.small and tiny.n == members and tiny.verdict == "inconclusive"
    assert all(each.high >= 1 for each in result.select("impact_ratio"))
    assert result.verdict == "inconclusive"


def test_a_large_group_with_no_selections_fails_even_when_selection_is_rare():
    table = applicants(queries=50, each=600).drop("label")
    shut_out = table.with_columns(pl.col("score") - 50 * (pl.col("gender") == "female"))
    result = audit(shut_out, group="gender", k=3)
    found = result.find("impact_ratio", "female")
    assert (found.value, found.verdict) == (0, "fail") and found.high > 0
    skew = result.find("skew", "female")
    assert skew.value is None and "none of the group" in skew.note


def test_a_group_with_no_pairs_blocks_a_pass():
    table = applicants(queries=2000, shares=(0.45, 0.45, 0.1), names="abc", penalty=0)
    result = audit(table.with_columns(pl.col("label") & (pl.col("gender") != "c")), group="gender")
    assert result.find("pairwise_error", "c").value is None
    gap = result.find("marginal_gap")
    assert gap.value < 0.02 and gap.verdict == "inconclusive" and "no pairs" in gap.note


def test_lists_that_show_every_row_never_pass():
    result = audit(top_lists(applicants(penalty=0), 10), group="gender")
    for found in result.select("impact_ratio"):
        assert (found.value, found.verdict) == (
            None,
            "inconclusive",
        ) and "longer than k" in found.note
    assert any("pool=" in hint for hint in result.hints)


def test_many_groups_are_bounded_without_pairing_them_all():
    names = [f"g{code:02}" for code in range(60)]
    table = applicants(queries=1500, shares=[1 / 60] * 60, names=names, penalty=3)
    result = audit(table, group="gender", resamples=200)
    assert [each.group for each in result.select("impact_ratio") if each.high < 1] == ["g59"]
    assert any("more than 50 groups" in note for note in result.notes)


def test_thresholds_and_confidence_are_the_users():
    table = applicants()

    def female(**settings):
        return audit(table, group="gender", **settings).find("impact_ratio", "female")

    found = female()
    thresholds = [found.low - 0.01, found.value, found.high + 0.01]
    assert [female(min_impact=least).verdict for least in thresholds] == [
        "pass",
        "inconclusive",
        "fail",
    ]
    assert female(confidence=0.99).low < found.low < female(confidence=0.8).low


def test_the_seed_alone_decides_the_bits():
    table = applicants(queries=1200)

    def findings(**settings):
        return audit(table, group="gender", resamples=100, **settings).findings

    expected = findings(n_jobs=1)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda jobs: findings(n_jobs=jobs), [None, 8])) == [expected] * 2
    assert findings(random_state=1) != expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_gives_the_same_bits():
    table = applicants(queries=40, people=200)
    lists = top_lists(table, 10, by="old").drop("score")
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def findings():
        return audit(lists, baseline=table, group="gender", person="person").to_frame().rows()

    expected = findings()
    context.Process(target=lambda: results.put(findings()), daemon=True).start()
    assert results.get(timeout=60) == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_handful_of_rows_settles_nothing(seed):
    rng = np.random.default_rng(seed)
    columns = {"score": rng.integers(3, size=7), "label": rng.integers(2, size=7)}
    table = pl.DataFrame({"query": rng.integers(2, size=7), "group": list("abcabab"), **columns})
    findings = audit(table, group="group", k=1, resamples=50).findings
    assert {each.verdict for each in findings} == {None, "inconclusive"}
