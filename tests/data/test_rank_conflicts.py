"""Ranks that do not follow the scores beside them: in TREC runs, and in other tables."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, audit, monitor
from evenrank.errors import DataWarning, InputError

LISTS, LENGTH = 30, 6
PLACES = np.tile(np.arange(LENGTH), LISTS)
# The two best scores of each list are big's, so by score the small get no slot in the top 2.
TABLE = pl.DataFrame(
    {
        "query": np.repeat(np.arange(LISTS), LENGTH),
        "item": [f"d{place}" for place in PLACES],
        "score": 9.0 - PLACES,
        "size": np.where(PLACES < 3, "big", "small"),
    }
)
ITEMS = TABLE.select("item", "size").unique()
STALE = np.array([1, 3, 5, 2, 4, 6])[PLACES]  # By these, each group gets one slot.
RANKS = {"stale": STALE, "zeros": 0 * PLACES, "ones": 0 * PLACES + 1}


def ratio(table, **keywords):
    result = audit(table, k=2, group="size", items=ITEMS, **keywords)
    return min(result.find("impact_ratio", group).value for group in ("big", "small"))


def save_run(path, ranks, table=TABLE):
    rows = zip(table["query"], table["item"], ranks, table["score"], strict=True)
    path.write_text("".join("{} Q0 {} {} {} mine\n".format(*row) for row in rows))
    return path


@pytest.mark.parametrize("ranks", RANKS)
def test_a_trec_run_is_ordered_by_score(tmp_path, ranks):
    run = save_run(tmp_path / "run", RANKS[ranks])
    for keywords in ({}, {"exact": True, "score": "score"}):
        with pytest.warns(DataWarning, match="ordered by score"):
            assert ratio(run, **keywords) == 0
    assert ratio(run, rank="rank") == 1


@pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
@pytest.mark.parametrize("ranks", RANKS)
def test_a_stale_run_is_reranked_as_a_sound_one_is(tmp_path, ranks):
    sound, stale = save_run(tmp_path / "a", PLACES + 1), save_run(tmp_path / "b", RANKS[ranks])
    model, given = Reranker(k=2, min_impact=0.5), {"group": "size", "items": ITEMS}
    expected = model.fit_transform(sound, **given)["query", "item", "rank"]
    later = model.transform(sound, items=ITEMS)["query", "item", "rank"]
    assert model.transform(stale, items=ITEMS)[later.columns].equals(later)
    assert model.fit_transform(stale, **given)[expected.columns].equals(expected)


def test_a_run_whose_scores_may_be_distances_is_refused_until_that_is_said(tmp_path):
    run = save_run(tmp_path / "run", PLACES + 1, TABLE.with_columns(score=PLACES))
    with pytest.raises(InputError, match="lower_is_better"):
        ratio(run)
    assert ratio(run, lower_is_better=True) == 0


def test_the_ranks_of_a_trec_run_settle_its_ties(tmp_path):
    assert ratio(save_run(tmp_path / "run", PLACES + 1, TABLE.with_columns(score=1.0))) == 0


@pytest.mark.parametrize("ranks", RANKS)
def test_other_ranks_that_contradict_the_scores_are_refused_until_one_is_named(ranks):
    table = TABLE.with_columns(rank=RANKS[ranks], week=pl.col("query") // 10)
    jobs = [
        lambda: ratio(table),
        lambda: monitor(table, k=2, group="size", period="week"),
        lambda: Reranker(k=2, min_impact=0.8).fit(table, group="size"),
    ]
    for job in jobs:
        with pytest.raises(InputError, match=r"different orders.*rank='rank'.*score='score'"):
            job()
    assert (ratio(table, score="score"), ratio(table, rank="rank")) == (0, 1)


def test_a_rank_may_be_named_for_the_baseline_alone():
    keywords = {"k": 2, "group": "size", "baseline": TABLE.with_columns(rank=STALE)}
    with pytest.raises(InputError, match=r"baseline table.*different orders.*rank='rank'"):
        audit(TABLE, **keywords)
    figures = audit(TABLE, rank="rank", **keywords).to_frame()
    small = figures.filter(metric="impact_ratio", group="small")
    assert small["baseline", "value"].rows() == [(1, 0)]
    with pytest.raises(InputError, match="no column 'rnk'"):
        audit(TABLE, rank="rnk", **keywords)


def test_ranks_that_are_all_alike_do_not_replace_a_named_score():
    assert ratio(TABLE.with_columns(rank=0), score="score", exact=True) == 0


def test_stale_ranks_before_the_score_are_refused_though_they_sort_the_rows():
    table = TABLE.with_columns(rank=STALE).sort("query", "rank")
    with pytest.raises(InputError, match="different orders"):
        ratio(table.select("query", "item", "rank", "score"))


def test_a_few_promoted_rows_are_no_doubt():
    ranks = np.where(TABLE["query"] < 10, np.array([2, 3, 4, 1, 5, 6])[PLACES], PLACES + 1)
    assert ratio(TABLE.with_columns(rank=ranks)) == pytest.approx(10 / 50)


@pytest.mark.filterwarnings("ignore::evenrank.errors.TargetMissedWarning")
def test_reranked_lists_go_by_their_new_rank():
    chosen = Reranker(k=LENGTH, min_exposure=0.98).fit_transform(TABLE, group="size")
    assert (np.diff(chosen["score"].to_numpy().reshape(LISTS, -1)) > 0).mean() > 0.2
    assert ratio(chosen.with_columns(week=1)) == ratio(chosen, rank="rank")


@pytest.mark.parametrize(
    "judgements",
    [
        "q1 0.5 a 1\nq1 0.5 b 0\nq2 0.5 d 1\n",
        "q1 0.5 a 1\nq1 2 b 0\nq2  4.5\td 1\n",
        "# made in March, by two judges\nq1 0 a 1\nq1 0 b 0\n#topic 2\r\nq2 0 d 1\n",
    ],
)
def test_trec_judgements_may_have_rounds_and_comments(cli, tmp_path, judgements):
    run = "# bm25\nq1 Q0 a 1 9 x\nq1 Q0 b 2 8 x\nq2 Q0 c 1 3 x\nq2 Q0 d 2 2 x\n"
    (tmp_path / "run").write_text(run)
    (tmp_path / "qrels").write_text(judgements)
    result = cli("audit", tmp_path / "run", "--test", tmp_path / "qrels", "-k", "2", "--json")
    ndcg = next(each for each in json.loads(result.out)["findings"] if each["metric"] == "ndcg")
    assert ndcg["value"] == pytest.approx((1 + 1 / np.log2(3)) / 2)
