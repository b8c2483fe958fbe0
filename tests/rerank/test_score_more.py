"""`score_more`: a batch widens its pools with the user's own model."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import linprog

from evenrank import Reranker, audit, load
from evenrank.errors import DataWarning, InputError, TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")

USERS, ITEMS, POOL, K = 90, 160, 16, 4
_random = np.random.default_rng(0)
# Items get worse as their number grows, and each user's scores have a level of their own.
SCORES = (
    _random.normal(size=(USERS, 3)) @ _random.normal(size=(3, ITEMS)) / 3
    - np.arange(ITEMS) / 30
    + _random.normal(size=(USERS, 1))
)
GOODS = pl.DataFrame(
    {
        "item": np.arange(ITEMS),
        "seller": [f"s{item // 8}" for item in range(ITEMS)],
        "size": ["large" if item < 100 else "small" for item in range(ITEMS)],
        "kind": ["toy" if item == 25 or item > 90 else "tool" for item in range(ITEMS)],
        "stock": np.where(np.arange(ITEMS) % 4 == 3, 0, 40),
    }
)
FLOOR = {"provider_floor": 0.5}
MOST_PAIRS = 10 * USERS * K


def candidates(scores=SCORES, pool=POOL):
    top = np.argsort(-scores, axis=1)[:, :pool]
    users = np.repeat(np.arange(USERS), pool)
    return pl.DataFrame(
        {
            "user": users,
            "sex": np.where(users % 3, "f", "m"),
            "region": np.where(users % 2, "north", "south"),
            "item": top.ravel(),
            "score": scores[users, top.ravel()],
        }
    )


LISTS = candidates()


class Model:
    """Looks scores up, and keeps each call's pairs."""

    def __init__(self, scores=SCORES):
        self.scores, self.calls = scores, []

    def __call__(self, users, items):
        self.calls.append(list(zip(users.tolist(), items.tolist(), strict=True)))
        return self.scores[users, items]


def fix(target=FLOOR, model=None, lists=LISTS, items=GOODS, **roles):
    reranker = Reranker(k=K, **target)
    if {"provider_floor", "max_per_provider"} & {*target}:
        roles = {"provider": "seller"} | roles
    fixed = reranker.fit_transform(lists, items=items, score_more=model or Model(), **roles)
    return reranker, fixed


def pairs(frame):
    return set(frame.select("user", "item").iter_rows())


def plain_top(lists=LISTS):
    return lists.sort("score", descending=True).group_by("user").head(K)


def least_served(fixed):
    counts = fixed.join(GOODS, on="item")["seller"].value_counts()["count"]
    return counts.min() / (len(fixed) / 20) if len(counts) == 20 else 0


def share_small(fixed):
    return (fixed["item"] >= 100).mean()


def most(fixed, *columns):
    return fixed.join(GOODS, on="item").group_by(columns).len()["len"].max()


def by_region(measure, fixed):
    return min(measure(part) for part in fixed.partition_by("region"))


@pytest.mark.parametrize(
    ("target", "roles", "holds"),
    [
        (FLOOR, {}, lambda fixed: least_served(fixed) >= 0.5),
        (FLOOR, {"by": "region"}, lambda fixed: by_region(least_served, fixed) >= 0.5),
        ({"min_share": {"small": 0.3}}, {"group": "size"}, lambda fixed: share_small(fixed) >= 0.3),
        ({"max_share": {"large": 0.8}}, {"group": "size"}, lambda fixed: share_small(fixed) >= 0.2),
        (
            {"min_share": {"small": 0.2}, "share_of": "exposure"},
            {"group": "size", "by": "region"},
            lambda fixed: by_region(share_small, fixed) > 0.1,
        ),
        ({"capacity": 3}, {}, lambda fixed: most(fixed, "item") <= 3),
        (
            {**FLOOR, "capacity": "stock", "max_per_provider": 1},
            {},
            lambda fixed: (fixed["item"] % 4 < 3).all() and most(fixed, "user", "seller") == 1,
        ),
    ],
)
def test_a_target_is_met_with_few_pairs_and_an_audit_agrees(target, roles, holds):
    model = Model()
    reranker, fixed = fix(target, model, **roles)
    assert reranker.satisfied_ and holds(fixed) and len(fixed) == USERS * K
    assert (fixed["score"].to_numpy() == SCORES[fixed["user"], fixed["item"]]).all()
    assert pairs(fixed.filter("from_score_more")) == pairs(fixed) - pairs(LISTS) != set()
    checked, *calls = model.calls
    asked = [pair for call in calls for pair in call]
    assert set(checked) <= pairs(LISTS) and not set(asked) & pairs(LISTS)
    assert len(set(asked)) == len(asked) and len(calls) <= 16
    assert reranker.pairs_scored_ == len(checked) + len(asked) <= MOST_PAIRS
    result = audit(fixed, target=reranker.target_, pool=LISTS, items=GOODS, exact=True)
    assert result.verdict == "pass"


def test_equity_gets_a_category_that_one_group_was_never_offered():
    scores = SCORES.copy()
    is_toy = (GOODS["kind"] == "toy").to_numpy()
    scores[np.ix_(np.arange(USERS) % 3 == 0, is_toy)] += 9
    scores[np.arange(USERS) % 3 > 0, 25] -= 9
    lists = candidates(scores)
    roles = {"user_group": "sex", "category": "kind"}
    reranker, fixed = fix({"equity": 0.1}, Model(scores), lists, **roles)
    toys = fixed.join(GOODS, on="item").group_by("sex").agg((pl.col("kind") == "toy").mean())
    assert reranker.satisfied_ and toys["kind"].max() <= 1.1 * toys["kind"].min() + 1e-9
    result = audit(fixed, target=reranker.target_, pool=lists, items=GOODS, exact=True)
    assert result.verdict == "pass"


def test_lists_that_a_cap_leaves_short_are_filled():
    scores = SCORES + 20 * (np.arange(ITEMS) < POOL)
    # Items of no seller would fill the lists too, but the cap could then not pass.
    goods = GOODS.with_columns(pl.when(~pl.col("item").is_between(POOL, 60)).then("seller"))
    reranker, fixed = fix({"max_per_provider": 1}, Model(scores), candidates(scores), goods)
    assert reranker.satisfied_ and len(fixed) == USERS * K and most(fixed, "user", "seller") == 1


def test_the_loss_is_near_that_with_every_pair_scored():
    reranker, fixed = fix({**FLOOR, "max_changed": None})
    of_user = sparse.kron(sparse.eye(USERS), np.ones((1, ITEMS)))
    of_seller = sparse.kron(np.ones((1, USERS)), sparse.kron(sparse.eye(20), np.ones((1, 8))))
    best = linprog(-SCORES.ravel(), -of_seller, [-9] * 20, of_user, [K] * USERS, (0, 1))
    plain = plain_top()["score"].sum()
    assert plain - fixed["score"].sum() <= 1.25 * (plain + best.fun)
    assert reranker.pairs_scored_ < USERS * ITEMS / 10


def test_a_target_that_the_candidates_meet_asks_for_nothing():
    model, lists = Model(), candidates(pool=ITEMS)
    reranker, fixed = fix(model=model, lists=lists)
    without = Reranker(k=K, **FLOOR).fit_transform(lists, provider="seller", items=GOODS)
    assert (model.calls, reranker.pairs_scored_) == ([], 0)
    assert fixed.drop("from_score_more").equals(without)


def test_more_pairs_come_before_more_changes():
    _, fixed = fix()
    kept = fixed.join(plain_top(), on=["user", "item"]).group_by("user").len()["len"]
    assert len(kept) == USERS and kept.min() >= K / 2


@pytest.mark.parametrize("limit", [0, 1])
def test_the_limit_on_changes_rises_if_no_pairs_would_do(limit):
    target = {"min_share": {"small": 0.4}, "max_changed": limit}
    reranker, fixed = fix(target, group="size")
    kept = fixed.join(plain_top(), on=["user", "item"]).group_by("user").len()["len"]
    assert reranker.satisfied_ and kept.min() == 2


def test_lists_of_just_k_candidates_get_the_pairs_that_their_slots_need():
    scores = np.where(np.random.default_rng(1).random(SCORES.shape) < 0.6, -np.inf, SCORES)
    lists = candidates(scores, pool=K)
    reranker, fixed = fix({"provider_floor": 0.9}, Model(scores), lists)
    assert least_served(fixed) >= 0.9 and len(lists) < reranker.pairs_scored_ <= MOST_PAIRS


def test_a_list_with_fewer_than_k_candidates_gets_no_pairs():
    lists = pl.concat([LISTS.head(2), LISTS.filter(pl.col("user") > 0)])
    reranker, fixed = fix(lists=lists)
    assert reranker.satisfied_ and pairs(fixed.filter(user=0)) == pairs(lists.head(2))


def test_a_pair_that_outscores_its_list_comes_in_only_as_the_target_needs():
    scores = SCORES + 9 * (np.arange(ITEMS) >= 100)
    lists = LISTS.filter(pl.col("item") < 100)
    with pytest.warns(DataWarning, match="added 90 rows that would have been in the top k"):
        reranker, fixed = fix({"min_share": {"small": 0.25}}, Model(scores), lists, group="size")
    assert share_small(fixed) == 0.25 and reranker.outcomes_[0]["before"] == 0
    assert fixed.select(pl.col("score").diff().over("user").max()).item() < 0
    assert reranker.cost_["rows_changed"] == USERS and reranker.cost_["loss"] < 0


def test_the_order_of_the_rows_plays_no_part():
    shuffled = LISTS.sample(fraction=1, shuffle=True, seed=1)
    assert fix(lists=shuffled, items=GOODS.reverse())[1].equals(fix()[1])


@pytest.mark.parametrize("sign", [1, -1])
def test_masked_pairs_and_rows_are_never_shown(sign):
    scores = np.where(np.random.default_rng(1).random(SCORES.shape) < 0.4, -np.inf, SCORES)
    is_masked = pl.col("item") < 3  # The model itself would allow these.
    lists = candidates(scores).with_columns(
        score=sign * pl.when(is_masked).then(-np.inf).otherwise("score")
    )
    reranker, fixed = fix(model=Model(sign * scores), lists=lists, lower_is_better=sign < 0)
    assert reranker.satisfied_ and not pairs(fixed) & pairs(lists.filter(is_masked))
    assert (fixed["score"].to_numpy() == sign * scores[fixed["user"], fixed["item"]]).all()
    assert fixed["score"].is_finite().all()


def test_pairs_that_were_all_masked_are_not_asked_for_again():
    model = Model(np.where(np.arange(ITEMS) >= 100, -np.inf, SCORES))
    with pytest.warns(TargetMissedWarning):
        fix({"min_share": {"small": 0.05}}, model, group="size")
    asked = [pair for call in model.calls for pair in call]
    assert len(set(asked)) == len(asked) <= MOST_PAIRS


def test_a_floor_gets_slots_in_lists_that_capacities_have_changed_already():
    scores = SCORES / 10 - np.arange(ITEMS)  # Everyone wants the same items.
    target = {**FLOOR, "capacity": 6}
    reranker, fixed = fix(target, Model(scores), candidates(scores, pool=70))
    assert reranker.satisfied_ and least_served(fixed) >= 0.5 and most(fixed, "item") == 6
    assert reranker.pairs_scored_ < 1_000


def test_a_miss_points_to_score_more_or_says_what_it_scored():
    with pytest.warns(TargetMissedWarning, match="score_more="):
        Reranker(k=K, **FLOOR).fit(LISTS, provider="seller", items=GOODS)
    model = Model(np.where(np.arange(ITEMS) >= 152, -np.inf, SCORES))
    with pytest.warns(TargetMissedWarning, match="'s19' has no candidates.*score_more scored") as w:
        reranker, _ = fix(model=model)
    assert [entry["name"] for entry in reranker.unserved_] == ["s19"]
    assert reranker.pairs_scored_ <= MOST_PAIRS and w[-1].filename == __file__


@pytest.mark.parametrize(
    "where",
    [
        "stock > 0",
        "in_stock",
        "region = 'north' OR stock > 0",
        "score > -5.5 AND item % 2 = 0",
        '("user" + item) % 3 > 0',
    ],
)
def test_added_pairs_obey_where(where):
    derive = {"in_stock": "stock > 0"}
    reranker, fixed = fix({"provider_floor": 0.3}, where=where, derive=derive)
    rows = fixed.join(GOODS, on="item").with_columns(in_stock=pl.col("stock") > 0)
    assert reranker.satisfied_ and fixed["from_score_more"].any()
    assert len(rows.filter(pl.sql_expr(where))) == len(fixed)


def test_a_where_that_bars_most_pairs_leaves_the_target_in_reach():
    allowed = (np.arange(USERS)[:, None] + np.arange(ITEMS)) % 16 == 0
    lists = candidates(np.where(allowed, SCORES, -np.inf), pool=K + 1)
    reranker, fixed = fix({"provider_floor": 0.8}, lists=lists, where='("user" + item) % 16 = 0')
    assert reranker.satisfied_ and allowed[fixed["user"], fixed["item"]].all()


@pytest.mark.parametrize("queries_per_user", [1, 3])
def test_no_item_of_a_users_history_is_added(queries_per_user):
    lists = LISTS.with_columns(query="user", user=pl.col("user") // queries_per_user)
    seen = GOODS.filter(pl.col("item") % 4 > 0).select(pl.col("item").cast(pl.String))
    history = lists.select("user").unique().join(seen, how="cross")
    reranker, fixed = fix(lists=lists, history=history)
    assert reranker.satisfied_ and set(fixed.filter("from_score_more")["item"] % 4) == {0}


def test_a_pairs_own_columns_are_not_taken_from_the_items():
    goods = GOODS.with_columns(price=pl.col("item") * 2.0, label=0, weight=pl.col("item") / 7)
    is_rare = (pl.col("user") + pl.col("item")) % 50 == 0
    lists = LISTS.with_columns(
        price=pl.col("item") * 2.0 + is_rare,
        label=is_rare.cast(pl.Int64),
        weight=(pl.col("item") / 7).cast(pl.Float32),
    )
    added = fix(lists=lists, items=goods)[1].filter("from_score_more")
    assert added["price"].is_null().all() and added["label"].is_null().all()
    assert np.allclose(added["weight"], added["item"] / 7)
    with pytest.raises(InputError, match="reads 'price'"):
        fix(lists=lists, items=goods, where="price < 300")


def test_a_pairs_own_column_is_not_taken_for_that_of_a_list_of_one_row():
    lists = candidates(pool=1).with_columns(distance=pl.col("user") % 7)
    with pytest.raises(InputError, match="reads 'distance'"):
        fix(lists=lists, where="distance < 6")


def test_the_cost_names_providers_that_the_target_does_not_use():
    reranker, fixed = fix({"min_share": {"small": 0.3}}, group="size", provider="seller")
    slots = dict(fixed.join(GOODS, on="item")["seller"].value_counts().iter_rows())
    gaining = reranker.cost_["gaining_providers"]
    assert gaining[0]["before"] == 0 and reranker.cost_["losing_providers"]
    assert all(each["after"] == slots[each["provider"]] for each in gaining)


@pytest.mark.parametrize("by", [None, "region"])
def test_added_rows_do_not_let_an_audit_pass_a_ratio(by):
    def verdicts(pool):
        given = {"items": GOODS, "group": "size", "by": by, "min_impact": 0.5}
        findings = audit(fixed, k=K, pool=pool, exact=True, **given).findings
        return {each.verdict for each in findings if each.metric == "impact_ratio"}

    passed_over = LISTS.unique("user").with_columns(item=pl.lit(159, pl.Int64), score=-20.0)
    lists = pl.concat([LISTS, passed_over])
    _, fixed = fix({"min_share": {"small": 0.1}}, group="size", by="region")
    assert verdicts(lists) == {"inconclusive"}
    with_added = pl.concat([lists, fixed.filter("from_score_more").select(lists.columns)])
    assert verdicts(with_added) == {"pass"}


@pytest.mark.parametrize("form", ["numbers", "flags", "file"])
def test_added_rows_are_audited_with_no_label(form, tmp_path):
    is_liked = (pl.col("user") + pl.col("item")) % 3 == 0
    lists = LISTS.with_columns(label=is_liked if form == "flags" else is_liked.cast(pl.Int8))
    reranker, fixed = fix(lists=lists)
    fixed.write_csv(tmp_path / "fixed.csv")
    tables = {"target": reranker.target_, "pool": lists, "items": GOODS, "exact": True}
    count = fixed["from_score_more"].sum()
    with pytest.warns(DataWarning, match=f"{count} rows that score_more added have no label"):
        result = audit(tmp_path / "fixed.csv" if form == "file" else fixed, **tables)
    assert result.verdict == "pass"
    with pytest.raises(InputError, match="'label' has no value"):
        audit(fixed.with_columns(label=pl.col("label").shift()), **tables)


def test_added_rows_belong_to_their_lists_visit():
    lists = LISTS.with_columns(session=pl.col("user") + 500, timestamp=pl.datetime(2025, 3, 1))
    reranker, fixed = fix(lists=lists)
    assert (fixed["session"] == fixed["user"] + 500).all() and not fixed["timestamp"].has_nulls()
    result = audit(fixed, target=reranker.target_, pool=lists, items=GOODS, exact=True)
    assert result.verdict == "pass"


def test_derived_groups_hold_for_added_rows():
    derive = {"part": "CASE WHEN item >= 100 THEN 'tail' ELSE 'head' END", "zone": "UPPER(region)"}
    reranker, fixed = fix({"min_share": {"tail": 0.3}}, group="part", by="zone", derive=derive)
    assert by_region(share_small, fixed) >= 0.3
    result = audit(fixed, target=reranker.target_, pool=LISTS, items=GOODS, exact=True)
    assert result.verdict == "pass"


def with_more_columns():
    goods = GOODS.with_columns(item="i" + pl.col("item").cast(pl.String), rating=9)
    lists = LISTS.with_columns(
        pl.col("user").cast(pl.Int16),
        pl.col("score").cast(pl.Float32),
        item="i" + pl.col("item").cast(pl.String),
        rating=pl.col("item") % 5,
        seen=pl.col("item") % 2 == 0,
        rank=pl.int_range(1, POOL + 1).over("user"),
    ).join(goods.select("item", "seller", "stock"), on="item")

    def model(users, items):
        assert users.dtype == np.int16 and isinstance(items[0], str)
        return pd.Series(SCORES[users, [int(item[1:]) for item in items]], items)

    return lists.with_columns(pl.col("item", "seller", "sex").cast(pl.Categorical)), goods, model


def test_added_rows_have_their_lists_and_their_items_columns():
    lists, goods, model = with_more_columns()
    lists = lists.with_columns(pl.col("region").cast(pl.Enum(["north", "south"])))
    _, fixed = fix(model=model, lists=lists, items=goods, user_group="sex", by="region")
    assert fixed.columns[-2:] == ["from_score_more", "rank"]
    assert fixed.dtypes[:-2] == lists.dtypes
    added = fixed.filter("from_score_more").with_columns(pl.col("item", "seller").cast(pl.String))
    assert len(added.join(goods, on=["item", "seller", "stock"])) == len(added) > 0
    assert len(added.join(lists, on=["user", "sex", "region"], how="semi")) == len(added)
    empty = [name for name in added.columns if added[name].is_null().all()]
    assert empty == ["rating", "seen", "original_rank"]


def test_pandas_gives_the_same_lists_and_keeps_its_types():
    lists, goods, model = with_more_columns()
    frame = lists.to_pandas().set_index("user")
    frame["item"] = frame["item"].cat.remove_unused_categories()
    reranker, fixed = fix(model=model, lists=frame, items=goods.to_pandas(), user_group="sex")
    expected = fix(model=model, lists=lists, items=goods, user_group="sex")[1]
    for name in expected.columns:
        assert [None if pd.isna(cell) else cell for cell in fixed[name]] == expected[name].to_list()
    types = fixed.dtypes.astype(str)[["user", "item", "score", "stock", "rating", "seen"]]
    assert list(types) == ["int16", "category", "float32", "int64", "Int64", "boolean"]
    result = audit(fixed, target=reranker.target_, pool=frame, items=goods, exact=True)
    assert result.verdict == "pass"


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_narrow_integer_ids_make_room_for_the_catalogues(convert):
    _, fixed = fix(lists=convert(LISTS.cast({"item": pl.Int8})))
    assert np.asarray(fixed["item"]).dtype == np.int64 and fixed["item"].max() > 127


def test_equity_bars_new_categories_unless_its_own_are_named():
    goods = GOODS.with_columns(kind=pl.when(size="small").then(pl.lit("new")).otherwise("kind"))
    given = {"items": goods, "user_group": "sex", "category": "kind"}
    with pytest.warns(TargetMissedWarning), pytest.warns(DataWarning, match="no item in 'new'"):
        fix({**FLOOR, "equity": 0.5}, **given)
    assert fix({**FLOOR, "equity": 0.5, "only_categories": ["toy"]}, **given)[0].satisfied_


def test_whole_scores_make_room_for_fractions():
    scores = np.where(np.arange(ITEMS) < 100, np.round(SCORES * 100), SCORES * 100 - 500)
    lists = candidates(scores).cast({"score": pl.Int32})
    _, fixed = fix(model=Model(scores), lists=lists)
    assert (fixed["score"].to_numpy() == scores[fixed["user"], fixed["item"]]).all()


def test_files_are_widened_and_only_marked_rows_may_be_outside_the_pool(tmp_path):
    for name, frame in [("lists", LISTS), ("goods", GOODS)]:
        frame.write_csv(tmp_path / f"{name}.csv")

    def model(users, items):  # A text file's ids are text.
        return SCORES[users.astype(int), items.astype(int)]

    reranker, fixed = fix(model=model, lists=tmp_path / "lists.csv", items=tmp_path / "goods.csv")
    fixed.write_csv(tmp_path / "fixed.csv")
    tables = {"pool": tmp_path / "lists.csv", "items": GOODS, "target": reranker.target_}
    assert audit(tmp_path / "fixed.csv", exact=True, **tables).verdict == "pass"
    with pytest.raises(InputError, match="the pool lacks"):
        audit(fixed.with_columns(from_score_more=False), exact=True, **tables)


def test_lists_whose_candidates_all_sold_out_are_filled_and_audited():
    goods = GOODS.with_columns(stock=pl.when(size="small").then(USERS).otherwise(0))
    reranker, fixed = fix({"capacity": "stock"}, items=goods)
    assert len(fixed) == USERS * K and share_small(fixed) == 1
    result = audit(fixed, target=reranker.target_, pool=LISTS, items=goods, exact=True)
    assert result.verdict == "pass"


def test_nothing_is_claimed_for_new_lists_that_are_not_widened(tmp_path):
    reranker, _ = fix({"min_share": {"small": 0.3}}, group="size")
    assert reranker.satisfied_ and reranker.held_out_[0]["reached"] == 0
    reranker.save(tmp_path / "offsets")
    saved = load(tmp_path / "offsets")
    assert saved.pairs_scored_ == reranker.pairs_scored_
    with pytest.warns(TargetMissedWarning):
        saved.transform(LISTS, items=GOODS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reranker, fixed = fix({"min_share": {"small": 0.3}, "confidence": 0.9}, group="size")
    assert share_small(fixed) >= 0.3 and not reranker.certified_ and not reranker.satisfied_


def test_new_lists_in_which_many_providers_are_a_little_short_are_warned_of():
    reranker, _ = fix({"provider_floor": 0.2})
    with pytest.warns(TargetMissedWarning, match="short of the target"):
        reranker.transform(LISTS, items=GOODS)


class Tensor:
    def __init__(self, values, tracks=True):
        self.values, self.tracks = values, tracks

    def detach(self):
        return Tensor(self.values, tracks=False)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert not self.tracks
        return self.values


@pytest.mark.parametrize(
    "form",
    [
        list,
        pl.Series,
        Tensor,
        lambda scores: scores[:, None].astype(np.float16),
        lambda scores: scores.round(1),
        lambda scores: scores + np.random.default_rng(0).normal(0, 0.1, len(scores)),
    ],
)
def test_usual_forms_of_scores_and_mild_noise_are_accepted(form):
    assert fix(model=lambda users, items: form(SCORES[users, items]))[0].satisfied_


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda scores: scores * np.nan, "returned nan for query '.*give a number, or -inf"),
        (lambda scores: [None] * len(scores), "returned nan"),
        (lambda scores: np.ma.masked_less(scores, 99), "returned nan"),
        (lambda scores: np.abs(scores) * np.inf, "returned inf"),
        (lambda scores: scores[1:], r"32 pairs.*shape \(31,\)"),
        (lambda scores: np.c_[scores, scores], r"shape \(32, 2\)"),
        (lambda scores: None, "a single NoneType"),
        (lambda scores: scores.astype(str), "not hold just numbers"),
        (lambda scores: pd.Series(scores).astype(str), "not hold just numbers"),
        (lambda scores: dict(enumerate(scores)), "not hold just numbers"),
        (lambda scores: scores + 0.3, "one scale"),
        (lambda scores: scores * 1.3, "one scale"),
        (lambda scores: -scores, "one scale"),
        (lambda scores: 1 / (1 + np.exp(-scores)), "one scale"),
        (lambda scores: scores[::-1], "one scale"),
    ],
)
def test_bad_scores_are_refused(form, message):
    with pytest.raises(InputError, match=message):
        fix(model=lambda users, items: form(SCORES[users, items]))


def test_the_users_own_exception_passes_through():
    def model(users, items):
        raise ValueError("mine")

    with pytest.raises(ValueError, match=r"^mine$") as raised:
        fix(model=model)
    assert type(raised.value) is ValueError


WITH_SELLERS = LISTS.join(GOODS.select("item", "seller"), on="item")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": SCORES.tolist()}, "must be a function"),
        ({"items": None, "lists": WITH_SELLERS}, "needs the catalogue"),
        ({"items": GOODS.drop("seller"), "lists": WITH_SELLERS}, "needs the column 'seller'"),
        ({"lists": WITH_SELLERS.drop("item")}, "no item column"),
        (
            {"lists": LISTS.with_columns(rank=1 + pl.int_range(POOL).over("user")).drop("score")},
            "ranks",
        ),
        ({"target": {"min_impact": 0.8}, "group": "size"}, "impact or exposure ratio"),
        ({"derive": {"score": "score * 2"}}, "not a derived one"),
        ({"lists": LISTS.with_columns(near=True), "where": "near"}, "reads 'near'"),
    ],
)
def test_what_cannot_be_widened_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        fix(**given)
