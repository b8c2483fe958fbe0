"""Tables that invite a wrong reading: cut lists, odd judgements, and columns of doubtful role."""

import warnings

import numpy as np
import polars as pl
import pytest
from verdicts.samples import (
    SLIM,
    K,
    applicants,
    even_lists,
    findings,
    likes,
    people,
    places,
    printed,
    quiet,
    tilted_lists,
    unwrapped,
    verdicts,
    with_sellers,
)

from evenrank import FairRanker, FairRegressor, Reranker, audit
from evenrank.errors import DataWarning, InputError

pytestmark = quiet


def test_one_tie_does_not_turn_cut_lists_into_a_pool(run):
    lists = tilted_lists()
    assert audit(lists, group="seller", k=K).verdict == "fail"
    top = lists.filter(places() <= K)
    tie = top.filter(places() == K).head(1).with_columns(item=pl.lit(99, pl.Int64))
    for table in (top, pl.concat([top, tie])):
        result = audit(table, group="seller", k=K)
        assert {finding.value for finding in result.select("impact_ratio")} == {None}
        assert verdicts(result, "impact_ratio") == {"inconclusive"}
        command = "rerank t.csv --group seller -k 3 --min-impact 0.8 -o out.csv --json"
        assert printed(run(command, t=table))["satisfied"] is False


def gapped_lists():
    """Seller a is always first, and b's best row stands at rank 40."""
    rows = [
        (user, rank, seller, rank)
        for user in range(60)
        for seller, rank in zip("abab", [1, 40, 41, 42], strict=True)
    ]
    return pl.DataFrame(rows, ["user", "item", "seller", "rank"], orient="row")


def test_a_far_rank_does_not_pass_for_a_place_at_the_top(run):
    command = "audit t.csv --group seller -k 2 --min-exposure 0.5 --whole-pool"
    closed = gapped_lists().with_columns(pl.col("rank").rank().over("user"))
    assert run(f"{command} --strict", t=closed).status == 0
    result = run(f"{command} --strict", t=gapped_lists())
    assert result.status == 3
    assert "--position" in result.out
    assert findings(printed(run(f"{command} --json")), "impact_ratio")[1]["verdict"] != "pass"
    behind = findings(printed(run(f"{command} --position rank --json")), "impact_ratio")[1]
    assert (behind["group"], behind["value"], behind["verdict"]) == ("b", 0, "fail")


def test_a_reranker_says_that_it_closed_the_gaps_in_ranks():
    with pytest.warns(DataWarning, match="gaps.*position="):
        Reranker(2, min_impact=0.8).fit(gapped_lists(), group="seller")


def judged(column, *, rejected=0):
    """Lists of two, and judgements by which even users get both right and odd users neither."""
    lists = pl.DataFrame(
        [(user, item, 2.0 - item) for user in range(40) for item in (0, 1)],
        ["user", "item", "score"],
        orient="row",
    )
    rows = [(user, item, int(item // 2 == user % 2)) for user in range(40) for item in range(4)]
    rows[2] = (0, 2, rejected)
    return lists, pl.DataFrame(rows, ["user", "item", column], orient="row")


@pytest.mark.parametrize(
    ("column", "rejected", "label"),
    [
        ("label", 0, None),
        ("label", -2, None),
        ("score", 0, None),
        ("score", -2, None),
        ("rating", 0, None),
        ("response", 0, "response"),
    ],
)
def test_rows_judged_zero_or_less_are_not_relevant(run, column, rejected, label):
    lists, test = judged(column, rejected=rejected)
    result = audit(lists, test=test, users=people(40), user_group="sex", k=2, label=label)
    assert [finding.value for finding in result.select("ndcg")] == pytest.approx([0.5, 1, 0])
    assert result.verdict == "fail"

    flags = "lists.csv --users users.csv --user-group sex -k 2 --test test.csv --json"
    flags += f" --label {label}" * bool(label)
    data = printed(run(f"audit {flags}", lists=lists, test=test, users=people(40)))
    assert findings(data, "ndcg")[0]["value"] == pytest.approx(0.5)
    lists = lists.with_columns(seller=pl.col("item"))
    data = printed(run(f"rerank {flags} --group seller --min-impact 0.5 -o o.csv", lists=lists))
    assert findings(data["audit"], "ndcg")[0]["value"] == pytest.approx(0.5)


def test_a_positive_score_in_a_test_table_counts_one():
    lists, test = judged("score")
    graded = test.with_columns(pl.col("score") * (1 + 4 * pl.col("item")))
    assert audit(lists, test=graded, k=2).find("ndcg").value == pytest.approx(0.5)


def test_a_negative_label_in_the_lists_is_not_relevant_either(run):
    rows = applicants()
    spam = rows.with_columns(rows["label"].scatter(rows["label"].arg_min(), -2))
    command = "evaluate ranker train.csv --test test.csv --features skill -k 3 --json"
    plain, marked = (printed(run(command, train=rows, test=test)) for test in (rows, spam))
    assert marked["unconstrained"]["ndcg"] == pytest.approx(plain["unconstrained"]["ndcg"])
    plain, marked = (audit(frame, score="skill", k=K).find("ndcg").value for frame in (rows, spam))
    assert marked == pytest.approx(plain)


@pytest.mark.parametrize("column", ["score", "rating", "label"])
def test_a_recommender_gains_nothing_from_test_rows_judged_zero(run, column):
    unseen = likes(1).join(likes(), on=["user", "item"], how="anti")
    test = unseen.with_columns((pl.col("item") % 2).alias(column))
    command = f"evaluate recommender train.csv --test test.csv -k 3 {SLIM} --json"
    both = test, test.filter(pl.col(column) > 0)
    with_zeros, without = (printed(run(command, train=likes(), test=test)) for test in both)
    assert with_zeros["systems"][-1]["ndcg"] == pytest.approx(without["systems"][-1]["ndcg"])


@pytest.mark.parametrize(
    "command",
    ["audit", "rerank --min-impact 0.9 -o o.csv", "train ranker -o m", "evaluate ranker --folds 2"],
)
def test_jobs_and_applicants_are_not_merged_into_one_list(run, command):
    rows = applicants().rename({"query": "job_id"}).with_row_index("applicant_id")
    rows = rows.select("job_id", "applicant_id", "sex", "label", "tenure", score="skill")
    result = run(f"{command} t.csv --group sex", t=rows)
    assert result.status == 2
    assert all(word in result.err for word in ("'job_id'", "'applicant_id'", "--query"))
    assert "60 lists" in unwrapped(run(f"{command} t.csv --group sex --query job_id -k 3").out)


def test_the_query_tells_lists_apart_and_the_user_finds_their_group(run):
    # Search n is by user n // 2, so a join on the search would give other people's groups.
    lists = even_lists().select("item", "score", search="user", member=pl.col("user") // 2)
    lists = lists.with_columns(label=(pl.col("score") > 10) == (pl.col("member") % 2 == 0))
    users = people(60).rename({"user": "member"})
    joined = lists.join(users, on="member").drop("member")
    expected = audit(joined, query="search", user_group="sex", k=K)
    result = audit(lists, query="search", user="member", users=users, user_group="sex", k=K)
    assert [finding.value for finding in result.select("ndcg")] == pytest.approx([0.5, 1, 0])
    assert result.data["queries"] == expected.data["queries"] == 120

    flags = "t.csv --query search --user member --users users.csv --user-group sex -k 3 --json"
    data = printed(run(f"audit {flags}", t=lists, users=users))
    assert [finding["value"] for finding in findings(data, "ndcg")] == pytest.approx([0.5, 1, 0])

    asked = {"query": "search", "user_group": "sex", "category": "kind"}
    model = Reranker(K, equity=0.01).fit(with_sellers(lists), user="member", users=users, **asked)
    assert model.checks_ == Reranker(K, equity=0.01).fit(with_sellers(joined), **asked).checks_

    train = "train ranker -o m --features skill --tolerance 0.5 --json --user-group sex"
    lists, joined = (frame.rename({"score": "skill"}) for frame in (lists, joined))
    by_side = printed(run(f"{train} {flags}", t=lists))
    assert by_side["checks"] == printed(run(f"{train} t.csv --query search", t=joined))["checks"]


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
@pytest.mark.parametrize("unshuffled", ["y", "query", "group"])
def test_arguments_whose_index_is_in_another_order_are_refused(kind, unshuffled):
    rows = applicants(bias=1).to_pandas()
    shuffled = rows.sample(frac=1, random_state=0)
    given = {
        name: (rows if name == unshuffled else shuffled)[column]
        for name, column in {"y": "label", "query": "query", "group": "sex"}.items()
    }
    with pytest.raises(InputError, match=f"index of {unshuffled}"):
        kind().fit(shuffled[["skill"]], **given)


def test_shuffled_arguments_that_agree_give_the_same_model():
    rows = applicants().to_pandas()
    models = [
        FairRanker().fit(
            frame[["skill", "age"]], frame["label"], query=frame["query"], group=frame["sex"]
        )
        for frame in (rows, rows.sample(frac=1, random_state=0))
    ]
    np.testing.assert_allclose(*(model.predict(rows) for model in models))


@pytest.mark.parametrize("kind", [FairRanker, FairRegressor])
@pytest.mark.parametrize(
    ("feature", "value"), [("skill", pl.lit(None, pl.Float64)), ("region", pl.lit("abroad"))]
)
def test_a_feature_that_is_blank_or_new_is_named_with_its_share(run, kind, feature, value):
    rows = applicants()
    model = kind(constraint=None).fit(rows["skill", "region"], rows["label"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        model.predict(rows)
    with pytest.raises(InputError, match=f"'{feature}'.* 100% of the rows"):
        model.predict(rows.with_columns(value.alias(feature)))
    is_spoilt = pl.int_range(pl.len()) % 2 == 0
    spoilt = rows.with_columns(pl.when(is_spoilt).then(value).otherwise(feature).alias(feature))
    with pytest.warns(DataWarning, match=f"'{feature}'.* 50% of the rows"):
        model.predict(spoilt)
    model.save("model")
    assert f"feature '{feature}'" in run("score model t.csv", t=spoilt).err
