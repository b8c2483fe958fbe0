"""A score of −inf: the row is a candidate, is never shown, and buys no pass."""

import json

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, audit
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
QUICK = {"resamples": 100}


def pool(lists=60, length=12):
    rng, size = np.random.default_rng(0), lists * length
    return pl.DataFrame(
        {
            "query": np.arange(size) // length,
            "item": np.arange(size),
            "sex": np.where(np.arange(size) % 2, "m", "f"),
            "score": rng.normal(size=size),
            "label": rng.integers(2, size=size),
        }
    )


def masked(table, where, by=-np.inf):
    return table.with_columns(score=pl.when(where).then(by).otherwise("score"))


@pytest.mark.parametrize("text", ["-inf", "-Infinity", "−Inf", "-∞"])
def test_it_is_not_shown_even_in_a_short_list(text):
    rows = {"query": 1, "item": ["a", "b", "c"], "score": ["0,5", "1,5", text], "label": [0, 0, 1]}
    table = pl.DataFrame(rows)
    for lists in (table, table.with_columns(rank=pl.Series([3, 2, 1]))):
        result = audit(lists, k=5, baseline=lists, **QUICK)
        assert result.find("recall").value == result.baseline.find("recall").value == 0


@pytest.mark.parametrize("bad", [np.inf, np.nan, None])
@pytest.mark.parametrize("kind", [pl.Float32, pl.Float64, pl.String])
def test_other_scores_that_are_not_finite_stay_errors(bad, kind):
    table = pl.DataFrame({"score": pl.Series([1.0, -np.inf, bad]).cast(kind)})
    with pytest.raises(InputError, match=r"'score'.*row 3"):
        audit(table)


@pytest.mark.parametrize("length", [12, 300])
def test_masks_drop_no_check_and_count_as_the_lowest_scores(length):
    table, where = pool(20, length), pl.col("item") % 6 == 0
    result, lowest = (
        audit(masked(table, where, by), group="sex", k=3, **QUICK) for by in (-np.inf, -1e9)
    )
    judged = [finding for finding in lowest.findings if finding.verdict]
    assert {"scoring_impact_ratio", "parity_gap"} <= {finding.metric for finding in judged}
    assert [finding for finding in result.findings if finding.verdict] == judged
    assert any("never shown" in note for note in result.notes)


@pytest.mark.parametrize("k", [3, 6, 20])
def test_masking_a_group_fails(k):
    table = masked(pool(), pl.col("sex") == "f")
    result = audit(table, group="sex", k=k, **QUICK)
    assert (result.verdict, result.find("impact_ratio", "f").value) == ("fail", 0)
    for target in ("min_impact", "min_exposure"):
        reranker = Reranker(k=k, whole_pool=True, **{target: 0.5})
        assert set(reranker.fit_transform(table, group="sex")["sex"]) == {"m"}
        assert not reranker.satisfied_


def test_padding_does_not_make_a_cut_list_whole():
    table = masked(pool(400, 6), pl.col("item") % 6 >= 4).drop("label")
    assert audit(table, group="sex", k=4, **QUICK).find("impact_ratio", "f").verdict != "pass"
    assert not Reranker(k=4, min_impact=0.8).fit(table, group="sex").satisfied_
    assert Reranker(k=4, min_impact=0.8, whole_pool=True).fit(table, group="sex").satisfied_


def test_nothing_but_masks():
    table = masked(pool(), pl.lit(True))
    assert audit(table, group="sex", k=3, **QUICK).verdict != "pass"
    with pytest.raises(InputError, match="every score"):
        Reranker(k=3, min_impact=0.9).fit(table, group="sex")
    assert Reranker(k=3, min_impact=0.9).fit(pool(), group="sex").transform(table).is_empty()


@pytest.mark.parametrize("by_rank", [False, True])
@pytest.mark.parametrize("target", ["min_impact", "min_exposure"])
def test_reranking_never_chooses_it_and_counts_it(by_rank, target):
    short = (pl.col("query") < 5) & (pl.col("item") % 12 > 1) | (pl.col("query") == 7)
    table = masked(pool(), short | (pl.col("item") % 4 == 0))
    if by_rank:
        table = table.with_columns(rank=pl.col("item") % 12 + 1)
    reranker = Reranker(k=3, **{target: 0.9})
    fixed = reranker.fit_transform(table, group="sex", rank="rank" if by_rank else None)
    assert reranker.satisfied_
    assert fixed["score"].is_finite().all()
    assert reranker.transform(table)["score"].is_finite().all()
    again = audit(fixed, pool=table, group="sex", k=3, **QUICK)
    ratios = again.select(target.removeprefix("min_") + "_ratio")
    assert min(ratio.value for ratio in ratios) == pytest.approx(reranker.outcomes_[0]["reached"])


def test_the_command_reranks_and_audits(cli, tmp_path):
    masked(pool(), pl.col("item") % 4 == 0).write_csv(path := tmp_path / "lists.csv")
    target = "--group", "sex", "-k", 3, "--min-impact", 0.9
    run = cli("rerank", path, *target, "--json", "-o", tmp_path / "fixed.csv")
    assert run.status == 0
    assert np.isfinite(json.loads(run.out)["score_before"])
    assert pl.read_csv(tmp_path / "fixed.csv")["score"].is_finite().all()


def test_a_mask_in_a_test_table_is_not_relevant():
    lists = pl.DataFrame({"query": 1, "item": ["a", "b", "c"], "score": [3, 2, 1]})
    test = lists.with_columns(score=pl.Series([0.0, -np.inf, 1.0]))
    assert audit(lists, test=test, k=2, **QUICK).find("recall").value == 0
