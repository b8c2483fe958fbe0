"""Two columns that could play one role, and scores of −inf beside another order."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, Reranker, Target, audit, monitor
from evenrank.errors import InputError

K = 3
_RANDOM = np.random.default_rng(5)
_ROWS = np.arange(80 * 12)
LISTS = pl.DataFrame(
    {
        "week": _ROWS // 240,
        "query": _ROWS // 12,
        "item": _ROWS,
        "sex": _RANDOM.choice(["f", "m"], len(_ROWS)),
        "score": _RANDOM.normal(size=len(_ROWS)),
        "other": _RANDOM.normal(size=len(_ROWS)),
    }
).with_columns(label=(pl.col("score") + pl.col("other") > 0).cast(int))


def place(column):
    return pl.col(column).rank("ordinal", descending=True).over("query")


def reranker():
    return Reranker(K, min_impact=0.8)


def ratio(result):
    return min(finding.value for finding in result.select("impact_ratio"))


def counted_ratio(table, chosen):
    rates = table.with_columns(rate=chosen).group_by("sex").agg(pl.mean("rate"))["rate"]
    return rates.min() / rates.max()


JOBS = {
    "audit": lambda table: audit(table, group="sex", k=K),
    "monitor": lambda table: monitor(table, group="sex", k=K, period="week"),
    "fit": lambda table: reranker().fit(table, group="sex"),
    "offsets": lambda table: reranker().fit(LISTS, group="sex").transform(table),
    "live": lambda table: reranker().live(group="sex").transform(table),
}
RIVALS = {
    "score": ("prediction", LISTS.with_columns(prediction="other")),
    "rank": ("ranking", LISTS.with_columns(rank=place("score"), ranking=place("other"))),
    "query": ("query_id", LISTS.with_columns(query_id=pl.col("item") // 6)),
    "item": ("product_id", LISTS.with_columns(product_id=pl.col("item") % 50)),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("role", RIVALS)
def test_rivals_that_differ_are_refused_by_name(job, role):
    rival, table = RIVALS[role]
    with pytest.raises(InputError, match=f"'{role}' and '{rival}'.*{role}="):
        JOBS[job](table)


REVERSED = LISTS.with_columns(rank=pl.col("score").rank().over("query"))


@pytest.mark.parametrize("job", [job for job in JOBS if job != "offsets"])
@pytest.mark.parametrize(
    "rank",
    [
        pl.col("rank"),
        pl.col("score").round(1).rank("average").over("query"),
        pl.col("score").rank(),
        pl.when(pl.col("query") == 0).then(place("score")).otherwise("rank"),
    ],
    ids=["exactly", "with ties", "over the table", "but for one list"],
)
def test_ranks_that_run_against_the_scores_are_refused(job, rank):
    with pytest.raises(InputError, match=r"opposite orders.*score='score'.*rank='rank'"):
        JOBS[job](REVERSED.with_columns(rank=rank))


@pytest.mark.filterwarnings("error:lists are ordered by")
@pytest.mark.parametrize("role", ["score", "rank"])
def test_naming_the_score_or_the_rank_settles_their_direction(role):
    chosen = (place("score") if role == "score" else pl.col("rank")) <= K
    expected = pytest.approx(counted_ratio(REVERSED, chosen))
    assert ratio(audit(REVERSED, group="sex", k=K, **{role: role})) == expected
    target = Target(k=K, min_impact=0.8, columns={"group": "sex"})
    assert ratio(audit(REVERSED, target=target, pool=LISTS, **{role: role})) == expected


def test_reversed_ranks_are_not_taken_for_a_rerankers_under_a_target_that_names_the_score():
    target = Target(k=K, min_impact=0.8, columns={"group": "sex", "score": "score"})
    with pytest.raises(InputError, match=r"rank='rank'.*score="):
        audit(REVERSED, target=target, pool=LISTS)


def test_reversed_ranks_are_accepted_where_they_decide_nothing():
    assert JOBS["offsets"](REVERSED)["item"].equals(JOBS["offsets"](LISTS)["item"])
    decided = REVERSED.rename({"label": "hired"})
    found = ratio(audit(decided, group="sex", selected="hired"))
    assert found == pytest.approx(counted_ratio(decided, pl.col("hired")))


@pytest.mark.parametrize("k", [2, 6])
def test_a_rerankers_output_is_read_by_its_ranks_however_much_it_moved(k):
    skewed = LISTS.with_columns(pl.col("score") + 9 * (pl.col("sex") == "m"))
    lists = Reranker(k, min_exposure=0.99).fit_transform(skewed, group="sex")
    table = skewed.join(lists.filter(rank=1).select("item", first=True), on="item", how="left")
    found = ratio(audit(lists, pool=skewed, group="sex", k=1))
    assert found == pytest.approx(counted_ratio(table, pl.col("first").fill_null(False)))


def test_naming_one_settles_it():
    table = RIVALS["score"][1]
    found = ratio(audit(table, group="sex", k=K, score="prediction"))
    assert found == pytest.approx(counted_ratio(table, place("other") <= K))


@pytest.mark.parametrize(
    "column",
    [
        (1 / (1 + (-pl.col("score")).exp())).alias("prediction"),
        (pl.col("score") > 0).alias("prediction"),
        pl.lit("shortlist").alias("prediction"),
        pl.lit(None).alias("scores"),
        pl.format("search {}", "query").alias("qid"),
        pl.format("title {}", "item").alias("movie"),
        pl.col("query").alias("job_id"),
        pl.col("label").cast(bool).alias("relevant"),
    ],
)
def test_a_rival_that_changes_nothing_is_accepted(column):
    expected = JOBS["audit"](LISTS).findings
    assert JOBS["audit"](LISTS.with_columns(column)).findings == expected


def test_a_column_that_cannot_play_the_role_gives_way():
    table = LISTS.rename({"label": "relevance", "item": "job_id"})
    table = table.with_columns(label=pl.lit("spring sale"), candidate_id="query")
    assert JOBS["audit"](table).findings == JOBS["audit"](LISTS).findings


def test_scores_in_one_order_must_also_agree_at_a_cutoff():
    table = LISTS.with_columns(prediction=pl.col("score") + 1)
    with pytest.raises(InputError, match="over the cutoff"):
        audit(table, group="sex", cutoff=0.5)


def test_two_columns_of_labels_are_refused_where_they_decide(cli, tmp_path):
    table = LISTS.with_columns(relevance=1 - pl.col("label"))
    table.write_csv(path := tmp_path / "lists.csv")
    for command in (["audit"], ["evaluate", "ranker"], ["train", "ranker", "-o", tmp_path / "m"]):
        refused = cli(*command, path, "--group", "sex")
        assert refused.status == 2 and "'label' and 'relevance'" in refused.err
    done = cli("rerank", path, "--group", "sex", "-k", K, "--min-impact", 0.8)
    assert done.status == 0 and "without labels" in done.err and "NDCG" not in done.err


def test_a_side_table_is_joined_on_the_id_that_it_has():
    table = LISTS.with_columns(movie_id=len(LISTS) - 1 - pl.col("item"))
    result = audit(table.drop("sex"), items=table["movie_id", "sex"], group="sex", k=K)
    assert ratio(result) == pytest.approx(counted_ratio(table, place("score") <= K))
    users = pl.DataFrame({"user_id": range(80), "age": ["old"] * 20 + ["young"] * 60})
    table = LISTS.rename({"query": "user"}).with_columns(user_id=79 - pl.col("user"))
    by_side = audit(table, users=users, user_group="age", k=K)
    joined = audit(table.join(users, on="user_id"), user_group="age", k=K)
    assert by_side.findings == joined.findings


def test_written_tables_have_one_score_and_one_rank(cli, tmp_path):
    table = LISTS.with_columns(ranking=place("other"))
    fixed = reranker().fit_transform(table, group="sex", rank="ranking")
    assert fixed.columns[-2:] == ["original_ranking", "rank"]
    assert ratio(audit(fixed, pool=LISTS, group="sex", k=K, exact=True)) >= 0.8

    model, old, new = (tmp_path / name for name in ("model", "old.csv", "new.csv"))
    FairRanker().fit(LISTS[["other"]], LISTS["label"], query=LISTS["query"]).save(model)
    LISTS.with_columns(prediction=-pl.col("other"), ranking=place("score")).write_csv(old)
    assert cli("score", model, old, "-o", new).status == 0
    expected = counted_ratio(pl.read_csv(new), place("score") <= K)
    assert ratio(audit(new, group="sex", k=K)) == pytest.approx(expected)


IS_MASKED = (pl.col("sex") == "f") & (pl.col("item") % 2 == 0)
MASKED = LISTS.with_columns(rank=place("score")).with_columns(
    score=pl.when(IS_MASKED).then(-np.inf).otherwise("score")
)


@pytest.mark.parametrize("kind", [pl.Float64, pl.String])
def test_a_mask_holds_beside_a_named_rank_or_position(kind):
    table = MASKED.with_columns(pl.col("score").cast(kind))
    moved_up = counted_ratio(MASKED, (place("score") <= K) & ~IS_MASKED)
    assert ratio(audit(table, group="sex", k=K, rank="rank")) == pytest.approx(moved_up)
    in_place = counted_ratio(MASKED, (pl.col("rank") <= K) & ~IS_MASKED)
    for named in ({"position": "rank"}, {"position": "rank", "rank": "rank"}):
        assert ratio(audit(table, group="sex", k=K, **named)) == pytest.approx(in_place)
    assert monitor(table, group="sex", k=K, period="week", rank="rank").alarm


def test_no_re_ranker_chooses_a_masked_row_by_its_rank():
    model = reranker()
    for chosen in (
        model.fit_transform(MASKED, group="sex", rank="rank"),
        model.transform(MASKED),
        model.live().transform(MASKED),
    ):
        assert len(chosen) == 80 * K and chosen.filter(IS_MASKED).is_empty()


def test_a_pools_masks_excuse_short_lists_beside_a_named_rank():
    pool = MASKED.with_columns(score=pl.when(pl.col("item") < 11).then(-np.inf).otherwise("score"))
    pool = pool.with_columns(rank=place("score"))
    target = Target(k=K, min_impact=0.5, columns={"group": "sex", "rank": "rank"})
    fixed = Reranker(target=target).fit_transform(pool)
    assert len(fixed) < 80 * K
    assert audit(fixed, target=target, pool=pool, exact=True).verdict == "pass"


def test_two_scores_that_mask_different_rows_are_refused():
    with pytest.raises(InputError, match="mask different rows"):
        audit(MASKED.with_columns(prediction="other"), group="sex", rank="rank")
