"""An audit earns no pass from a table that has lost its candidates, or some of its lists."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, Target, audit

EXACT_OR_NOT = pytest.mark.parametrize("exact", [False, True])
COLUMNS = {"group": "size", "user_group": "sex", "category": "band", "provider": "seller"}
VOUCHED = Target(k=3, min_impact=0.5, whole_pool=True, columns={"group": "size"})
MARKET = Target(k=3, equity=0.5, provider_floor=0, max_per_provider=1, columns=COLUMNS)


def candidates(users=200):
    """Eight rows a list. The last four are small sellers', of which every tenth user likes one."""
    user, item = np.divmod(np.arange(8 * users), 8)
    return pl.DataFrame(
        {
            "user": user,
            "item": item,
            "size": np.where(item < 4, "large", "small"),
            "sex": np.where(user % 2, "f", "m"),
            "band": np.where(item % 2, "high", "low"),
            "seller": item,
            "score": np.where((user % 10 == 0) & (item == 7), 2, 1 - item / 10),
        }
    )


def top(table, k=3):
    rank = pl.col("score").rank("ordinal", descending=True).over("user")
    return table.with_columns(rank=rank).filter(pl.col("rank") <= k)


@EXACT_OR_NOT
@pytest.mark.parametrize("ratio", ["min_impact", "min_exposure"])
@pytest.mark.parametrize("shape", ["ranked", "scored", "smaller k", "original rank", "baseline"])
def test_whole_pool_does_not_vouch_for_top_lists(shape, ratio, exact):
    pool, target = candidates(), VOUCHED.replace(min_impact=None).replace(**{ratio: 0.5})
    table, arguments = {
        "ranked": (top(pool), {}),
        "scored": (top(pool).drop("rank"), {}),
        "smaller k": (top(pool), {"k": 2}),
        "original rank": (top(pool, 4).with_columns(original_rank="rank"), {}),
        "baseline": (top(pool), {"baseline": top(pool.with_columns(score=-pl.col("score")))}),
    }[shape]
    result = audit(table, target=target, exact=exact, **arguments)
    assert result.verdict == "inconclusive" and result.target.policy.whole_pool
    assert "pool=" in result.summary and "vouched" not in result.summary
    assert audit(table, target=target, exact=exact, pool=pool, **arguments).verdict == "fail"


def test_nor_does_it_without_a_target_or_for_a_floor():
    table = top(candidates())
    result = audit(table, k=3, group="size", checks="impact_ratio", whole_pool=True, exact=True)
    assert result.verdict == "inconclusive"
    floor = Target(k=3, provider_floor=0.1, whole_pool=True, columns=COLUMNS)
    assert audit(table, target=floor, exact=True).verdict == "inconclusive"
    assert audit(table, target=floor, exact=True, pool=candidates()).verdict == "fail"


def test_nor_for_the_lists_that_the_pool_lacks():
    table = top(candidates(2000))
    target = VOUCHED.replace(min_impact=0.1)
    assert audit(table, target=target, pool=candidates(2000)).verdict == "fail"
    assert audit(table, target=target, pool=candidates(200)).verdict != "pass"


def test_it_still_vouches_for_candidates_that_are_mostly_short():
    pool = candidates().filter((pl.col("user") < 5) | pl.col("item").is_in([0, 4]))
    assert audit(pool, target=VOUCHED, exact=True).verdict == "pass"
    assert audit(top(pool), target=VOUCHED, pool=pool, exact=True).verdict == "pass"


@EXACT_OR_NOT
@pytest.mark.filterwarnings("ignore:198 queries are in only one")
@pytest.mark.parametrize("source", ["pool", "baseline"])
@pytest.mark.parametrize(("rows", "short"), [(6, "198 of 200 lists have"), (599, "1 of 200 lists")])
def test_lists_that_were_left_short_withhold_the_pass(rows, short, source, exact):
    pool, target = candidates(), MARKET.replace(equity=None)
    fixed = Reranker(target=target).fit_transform(pool)
    assert audit(fixed, target=target, exact=exact, **{source: pool}).verdict == "pass"
    result = audit(fixed.head(rows), target=target, exact=exact, **{source: pool})
    assert result.verdict == "inconclusive" and short in result.summary


@EXACT_OR_NOT
def test_a_capacity_excuses_no_short_list(exact):
    pool, target = candidates(), Target(k=3, capacity=100)
    result = audit(top(pool).head(30), target=target, pool=pool, exact=exact)
    assert result.verdict == ("fail" if exact else "inconclusive")
    assert "190 of 200 lists" in result.summary


@EXACT_OR_NOT
@pytest.mark.filterwarnings("ignore")
def test_lists_may_be_as_short_as_masks_caps_and_few_candidates_make_them(exact):
    user, item = pl.col("user"), pl.col("item")
    is_masked = ((user == 0) & (item > 0)) | (user == 1)
    pool = candidates().filter((user != 2) | (item < 2))
    pool = pool.with_columns(
        item=pl.when(user == 3).then(item + 8).otherwise(item),
        seller=pl.when(user == 3).then(0).otherwise("seller"),
        score=pl.when(is_masked).then(-np.inf).otherwise("score"),
    )
    target = MARKET.replace(equity=None)
    fixed = Reranker(target=target).fit_transform(pool)
    assert fixed.height == 3 * 196 + 1 + 0 + 2 + 1
    assert audit(fixed, target=target, pool=pool, exact=exact).verdict == "pass"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("order", "is_met"),
    [("scores", False), ("ranks", False), ("both", False), ("contradicted", True), ("few", True)],
)
def test_the_pools_own_ties_withhold_what_the_reranker_withholds(order, is_met):
    user, item = pl.col("user"), pl.col("item")
    pool = candidates(40).with_columns(
        size=(user + item) % 2,
        score=pl.when(user < (2 if order == "few" else 20)).then(1.0).otherwise(1 - item / 10),
    )
    if order == "ranks":
        pool = pool.with_columns(rank=pl.col("score").rank("min", descending=True).over("user"))
        pool = pool.drop("score")
    elif order in ("both", "contradicted"):
        pool = pool.with_columns(rank=(item if order == "both" else (item + 2) % 8) + 1)
    target = Target(k=2, min_impact=0.8, columns={"group": "size"})
    model = Reranker(target=target)
    fixed = model.fit_transform(pool)
    assert model.satisfied_ == is_met
    result = audit(fixed, target=target, pool=pool, exact=True)
    assert result.verdict == ("pass" if is_met else "inconclusive")


@pytest.mark.parametrize("is_stated", [False, True])
def test_a_segment_with_one_group_left_is_inconclusive(is_stated):
    user = pl.col("user")
    table = candidates(800).with_columns(
        region=pl.when(user < 400).then(pl.lit("north")).otherwise(pl.lit("south")),
        sex=pl.when(user < 420).then("sex").otherwise(pl.lit("m")),
    )
    columns = {"user_group": "sex", "category": "band", "by": "region"}
    keywords = {"k": 2, "equity": 5, "min_group_share": 0.1}
    if is_stated:
        result = audit(table, target=Target(columns=columns, **keywords))
    else:
        result = audit(table, **columns, **keywords)
    assert result.verdict == "inconclusive"
    assert "“south”" in result.summary and "fewer than two groups" in result.summary
