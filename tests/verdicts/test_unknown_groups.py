"""Ranked rows of unknown group withhold a pass if they differ or are most, in every job."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

from evenrank import BalancedSLIM, FairObjective, FairRanker, Reranker, audit, load, monitor
from evenrank.fairness.unknown_groups import Selection
from evenrank.metrics.unknown_extremes import least_ratios

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

K, SIZE = 4, 20
DIFFER, MOST = "could hide a miss", "cannot speak for them"


def lists(count=800, gap=0.0, seed=0):
    """Half of the rows are of the group "old", whose scores are `gap` lower."""
    rng, rows = np.random.default_rng(seed), np.arange(count * SIZE)
    is_old = rng.random(len(rows)) < 0.5
    table = pl.DataFrame(
        {
            "query": rows // SIZE,
            "item": rows,
            "age": np.where(is_old, "old", "young"),
            "score": rng.normal(size=len(rows)) - gap * is_old,
            "draw": rng.random(len(rows)),
            "week": rows // SIZE // 100,
        }
    )
    label = pl.col("score") + rng.normal(size=len(rows)) > 0.5
    return table.with_columns(top=pl.col("score").rank(descending=True).over("query") <= K, y=label)


def blanked(table, where):
    return table.with_columns(age=pl.when(~where).then("age"))


def impact(table):
    rates = table.drop_nulls("age").group_by("age").agg(pl.mean("top"))["top"]
    return rates.min() / rates.max()


# Most of the old who were passed over have no age, which makes a ratio of 0.5 look even.
UNFAIR = lists(gap=0.5)
HIDING = blanked(UNFAIR, (pl.col("age") == "old") & ~pl.col("top") & (pl.col("draw") < 0.58))
AT_RANDOM = blanked(lists(), pl.col("draw") < 0.25)
MOSTLY = blanked(lists(3000), pl.col("draw") < 0.83)
EACH = pytest.mark.parametrize(
    ("table", "words"),
    [(HIDING, DIFFER), (MOSTLY, MOST), (AT_RANDOM, None)],
    ids=["hiding", "mostly", "random"],
)


def assert_judged(records, words):
    """All pass if there are no `words`. Else none fails, and some are inconclusive with them."""
    verdicts = {record["verdict"] for record in records} - {None}
    if words is None:
        assert verdicts == {"pass"}
    else:
        assert "fail" not in verdicts and any(words in (each["note"] or "") for each in records)


def ratios(result, metric="impact_ratio"):
    return [finding.to_dict() for finding in result.findings if finding.metric == metric]


def test_the_blanks_do_hide_a_gap():
    assert impact(UNFAIR) < 0.55 and impact(HIDING) > 0.9


@EACH
@pytest.mark.parametrize("exact", [False, True])
def test_audit(table, words, exact):
    result = audit(table, group="age", k=K, exact=exact, checks=["impact_ratio", "exposure_ratio"])
    assert result.verdict == ("inconclusive" if words else "pass")
    assert_judged(ratios(result), words)
    assert_judged(ratios(result, "exposure_ratio"), words)


@EACH
def test_decisions_and_their_filing(table, words):
    counts = table.group_by("age").agg(n=pl.len(), hired=pl.sum("top"))
    for given in [{}, {"layout": "nyc-ll144"}]:
        result = audit(counts, group="age", count="n", selected="hired", **given)
        assert_judged(ratios(result), words)
        assert result.verdict == ("inconclusive" if words else "pass")


def test_a_filing_of_scores_alone():
    low = (pl.col("age") == "old") & (pl.col("score") < -0.25) & (pl.col("draw") < 0.55)
    table = blanked(UNFAIR, low).select("age", "score")
    assert_judged(
        ratios(audit(table, group="age", layout="nyc-ll144"), "scoring_impact_ratio"), DIFFER
    )


def test_a_difference_that_could_not_break_the_bound_is_no_doubt():
    counts = pl.DataFrame(
        {"age": ["old", "young", None], "n": [9000, 9000, 500], "in": [2700, 2700, 0]}
    )
    assert 2700 / 9500 / 0.3 > 0.8
    assert audit(counts, group="age", count="n", selected="in").verdict == "pass"
    strict = audit(counts, group="age", count="n", selected="in", exact=True, min_impact=0.96)
    assert strict.verdict == "inconclusive"


def test_only_the_segment_whose_blanks_differ_is_in_doubt():
    other = AT_RANDOM.with_columns(pl.col("query") + 1000, site=pl.lit("b"))
    table = pl.concat([HIDING.with_columns(site=pl.lit("a")), other]).drop("item")
    fitted = Reranker(K, min_impact=0.8).fit(table, group="age", by="site")
    live = fitted.live()
    live.transform(table)
    for records in (
        ratios(audit(table, group="age", k=K, by="site")),
        fitted.checks_,
        live.checks_,
    ):
        assert_judged([each for each in records if each.get("segment") == "a"], DIFFER)
        assert_judged([each for each in records if each.get("segment") == "b"], None)


@EACH
def test_monitor(table, words):
    result = monitor(table, period="week", group="age", k=K, checks=["impact_ratio"])
    assert [check.status for check in result.checks] == ["not watched" if words else "no alarm"]
    assert [words in spot for spot in result.blind_spots] == ([True] if words else [])


def test_the_monitor_names_an_earlier_period_that_a_long_log_dilutes():
    week = HIDING.filter(pl.col("week") == 1)
    table = pl.concat([lists(3000).filter(pl.col("week") != 1), week])
    result = monitor(table, period="week", group="age", k=K, checks=["impact_ratio"])
    assert [spot[:12] for spot in result.blind_spots if DIFFER in spot] == ["In period 1,"]


@EACH
def test_re_ranker_its_file_and_its_certificate(table, words, tmp_path):
    Reranker(K, min_impact=0.8).fit(table, group="age").save(tmp_path / "model")
    assert_judged(load(tmp_path / "model").checks_, words)
    certified = Reranker(K, min_impact=0.7, confidence=0.9).fit(table, group="age")
    assert certified.satisfied_ == (words is None)


@EACH
@pytest.mark.parametrize("window", [None, 500])
def test_live(table, words, window, tmp_path):
    live = Reranker(K, min_impact=0.8).live(settle=200, window=window, group="age")
    live.transform(table)
    live.save(tmp_path / "totals")
    assert_judged(load(tmp_path / "totals").checks_, words)


@pytest.mark.parametrize("target", [{"min_impact": 0.9}, {"min_exposure": 0.9}])
def test_blanks_that_differ_only_once_re_ranked_are_doubted_just_for_the_gap_they_keep(target):
    whole = lists(gap=2)
    pool = blanked(whole, pl.col("draw") < 0.25).select("query", "item", "age", "score", "week")
    model = Reranker(K, **target)
    chosen = model.fit_transform(pool, group="age")
    share_of_slots = chosen["age"].null_count() / len(chosen)
    assert share_of_slots > 1.2 * pool["age"].null_count() / len(pool)  # They do differ now.
    assert impact(whole.with_columns(top=pl.col("item").is_in(chosen["item"].implode()))) < 0.6
    assert_judged(model.checks_, "were not re-ranked")
    given = {"target": model.target_, "pool": pool}
    assert "were not re-ranked" in audit(chosen, exact=True, **given).summary
    assert "were not re-ranked" in audit(chosen, **given | dict.fromkeys(target, 0.8)).summary
    assert "were not re-ranked" in monitor(chosen, period="week", **given).summary
    live = model.live(settle=200)
    live.transform(pool)
    assert_judged(live.checks_, "were not re-ranked")


def test_an_unrelated_score_in_the_pool_excuses_nothing():
    pool = HIDING.select("query", "item", "age", score=pl.col("item").hash(1) % 1000)
    shown = HIDING.filter("top").select("query", "item", "score")
    assert_judged(ratios(audit(shown, group="age", k=K, pool=pool)), DIFFER)


def test_the_unknown_can_break_a_share_s_ceiling_and_never_its_floor():
    table = blanked(UNFAIR, (pl.col("age") == "young") & pl.col("top") & (pl.col("draw") < 0.5))
    for share, words in [
        ({"max_share": {"young": 0.5}}, DIFFER),
        ({"min_share": {"old": 0.2}}, None),
    ]:
        model = Reranker(K, **share).fit(table, group="age")
        live = model.live()
        live.transform(table)
        audited = audit(table, target=model.target_, exact=True)
        for records in (model.checks_, live.checks_, ratios(audited, "slot_share")):
            assert_judged(records, words)


@EACH
def test_rankers(table, words, tmp_path):
    arguments = {"query": table["query"], "group": table["age"]}
    features, labels = table.select("score"), table["y"]
    FairRanker(min_impact=0.8, k=K).fit(features, labels, **arguments).save(tmp_path / "model")
    assert_judged(load(tmp_path / "model").checks_, words)
    certified = FairRanker(min_impact=0.7, k=K, confidence=0.9).fit(features, labels, **arguments)
    assert certified.satisfied_ == (words is None)
    objective = FairObjective(
        labels, min_impact=0.7, k=K, held_out=table["query"] % 2 == 0, **arguments
    )
    assert objective.judge(table["score"]) == (words is None)


def test_a_gap_between_ranked_groups_needs_a_fifth_of_them_and_user_groups_do_not():
    model = FairRanker(tolerance=0.1)
    arguments = {"X": MOSTLY.select("score"), "y": MOSTLY["y"], "query": MOSTLY["query"]}
    assert_judged(model.fit(**arguments, group=MOSTLY["age"]).checks_, MOST)
    table = MOSTLY.with_columns(income=pl.when(pl.col("query") % 20 < 2).then(pl.col("query") % 2))
    assert model.fit(**arguments, user_group=table["income"]).satisfied_
    result = audit(
        table, group="age", user_group="income", label="y", tolerance=0.1, min_accuracy=0.5, k=K
    )
    assert_judged(ratios(result, "cross_group_gap"), MOST)
    assert_judged(ratios(result, "ndcg_ratio"), None)


def test_a_group_that_a_ranker_sets_aside_is_not_unknown():
    is_other = ~pl.col("top") & (pl.col("draw") < 0.1)
    table = blanked(lists(), is_other).with_columns(pl.col("age").fill_null("other"))
    model = FairRanker(min_impact=0.8, k=K, min_group_share=0.15)
    assert model.fit(
        table.select("score"), table["y"], query=table["query"], group=table["age"]
    ).satisfied_


def market(is_blank):
    """Likes of 200 items, of which the first are the most popular, and those items' groups."""
    rng, items = np.random.default_rng(3), np.arange(200)
    chances = 1 / (items + 5) / np.sum(1 / (items + 5))
    log = pl.DataFrame(
        {"user": np.repeat(np.arange(400), 12), "item": rng.choice(200, 4800, p=chances)}
    )
    groups = [None if is_blank(item) else "ab"[item % 2] for item in items]
    return log, pl.DataFrame({"item": items, "label": groups})


@pytest.mark.parametrize(
    ("is_blank", "words"),
    [
        (lambda item: item >= 60, DIFFER),
        (lambda item: item % 12 > 1, MOST),
        (lambda item: item % 8 < 2, None),
    ],
    ids=["hiding", "mostly", "random"],
)
def test_a_recommender_counts_each_item_once(is_blank, words, tmp_path):
    log, items = market(is_blank)
    model = (
        BalancedSLIM(l1=0.1, l2=5).fit(log).meet(k=5, min_impact=0.8, group="label", items=items)
    )
    assert_judged(model.checks_, words)
    model.save(tmp_path / "model")
    live = load(tmp_path / "model").live(settle=100)
    live.recommend()
    assert_judged(live.checks_, words)


@pytest.mark.parametrize(("n_blank", "words"), [(10, None), (80, DIFFER)])
def test_live_counts_the_items_of_its_table_once(n_blank, words, tmp_path):
    rng, items = np.random.default_rng(4), np.arange(200)
    offered = np.concatenate([rng.permutation(200)[:SIZE] for _ in range(600)])
    rows = {"query": np.arange(len(offered)) // SIZE, "item": offered, "score": offered}
    table = blanked(pl.DataFrame({"item": items, "age": items % 2}), pl.col("item") < n_blank)
    live = Reranker(K, min_impact=0.85).live(settle=100, group="age", items=table)
    live.transform(pl.DataFrame(rows))
    live.save(tmp_path / "totals")
    assert_judged(load(tmp_path / "totals").checks_, words)


def test_the_test_is_the_g_test():
    for chosen in range(40, 160, 7):
        table = [[chosen, 400 - chosen], [500, 1500]]
        p_value = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
        assert Selection(400, chosen, 2000, 500).differs() == (p_value < 0.001)
    assert not Selection(4e6, 0.95e6, 2e7, 5e6).differs()  # Certain, and too slight to matter.


def test_the_least_ratio_is_that_of_the_worst_assignment():
    hits, trials, worst = np.array([3.0, 5, 2]), np.array([10.0, 12, 9]), np.ones(3)
    for owners in product(range(3), repeat=5):  # The first two of five unknown were chosen.
        rates = (hits + np.bincount(owners[:2], minlength=3)) / (
            trials + np.bincount(owners, minlength=3)
        )
        worst = np.minimum(worst, rates / rates.max())
    assert least_ratios(hits, trials, np.ones(3, bool), 2, 3) == pytest.approx(worst)
