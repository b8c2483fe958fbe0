"""A market's targets, counted from the lists that the model gives."""

import json
from copy import copy
from functools import cache

import numpy as np
import polars as pl
import pytest
from recommender.shop import dense, make_shop
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from evenrank import BalancedSLIM, load
from evenrank.errors import DataWarning, InputError, ModelFileError, TargetMissedWarning
from evenrank.models.slim import pair_source
from evenrank.storage.file import read_model, save_model

K, USERS = 4, 90
RATINGS, PEOPLE, _KNOWN = make_shop(users=USERS, items=60)
_NEW = pl.DataFrame({"item": [f"new{at}" for at in range(6)], "kind": "comic", "maker": "small"})
# Seller 00 has half of the items, 007 is not 7, and nobody has met what the last two sell.
GOODS = pl.concat([_KNOWN, _NEW]).with_columns(
    seller=pl.Series(
        ["00"] * 33 + [f"s{at % 7}" for at in range(21)] + ["007", "7"] * 3 + ["x", "y"] * 3
    ),
    places=pl.Series([0, 0] + [7] * 64),
)
SELLERS = {"provider": "seller", "items": GOODS}
ALL = {"provider_floor": 0.5, "capacity": "places", "max_per_provider": 2, **SELLERS}
ALL |= {"min_share": {"small": 0.35}, "equity": 0.1, "category": "kind"}


@cache
def _trained(side):
    model = BalancedSLIM(neighbors=side, l1=1, l2=20)
    return model.fit(RATINGS, user_group="team", users=PEOPLE, group="maker", items=_KNOWN)


def met(side="items", **target):
    return copy(_trained(side)).meet(**{"k": K, "pool": 6, **target})


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    """A market this small would be offered whole, which would hide any fault in the widening."""
    monkeypatch.setattr(pair_source, "_FEW_PAIRS", 0)


@pytest.fixture(scope="module", params=["users", "items"])
def everything(request):
    return met(request.param, **ALL)


def shown(model, **request):
    lists = model.recommend(**request)
    assert lists.join(RATINGS, on=["user", "item"]).is_empty()
    assert not lists["user", "item"].is_duplicated().any()
    return lists.join(GOODS, on="item").join(PEOPLE, on="user", how="left")


def least_served(lists, goods=GOODS):
    sizes = goods["seller"].value_counts().iter_rows()
    return min(
        len(lists.filter(seller=seller)) / len(lists) * len(goods) / n for seller, n in sizes
    )


def most(lists, *columns):
    return lists.group_by(columns).len()["len"].max()


def test_all_targets_hold_at_once(everything):
    lists = shown(everything)
    assert (everything.satisfied_, everything.unserved_, len(lists)) == (True, [], USERS * K)
    assert least_served(lists) >= 0.5
    assert most(lists, "item") <= 7
    assert lists["places"].min() > 0
    assert most(lists, "user", "seller") <= 2
    assert (lists["maker"] == "small").mean() >= 0.35
    for kind in GOODS["kind"].unique():
        a, b = (
            len(lists.filter(team=t, kind=kind)) / len(PEOPLE.filter(team=t)) for t in ("a", "b")
        )
        assert 1 / 1.1 - 1e-12 <= a / b <= 1.1 + 1e-12
    assert len(everything.items_) == 60


@pytest.mark.parametrize("max_changed", [None, 2])
def test_a_floor_costs_near_the_least_that_any_pairs_could(max_changed):
    model = met(provider_floor=0.9, max_changed=max_changed, **SELLERS)
    scored = _trained("items").recommend(k=60)["user", "item", "score", "rank"]
    new = PEOPLE[["user"]].join(_NEW[["item"]], how="cross")
    pairs = pl.concat([scored, new], how="diagonal").join(GOODS, on="item")
    score, is_top = pl.col("score").fill_null(0), pl.col("rank").fill_null(60) <= K
    pairs = pairs.with_columns(value=score / score.filter(is_top).sum().over("user"), is_top=is_top)
    assert pairs.filter("is_top")["value"].min() > 0
    by_user, by_seller = (
        np.unique(pairs[name])[:, None] == pairs[name].to_numpy() for name in ("user", "seller")
    )
    floors = np.ceil(0.9 * USERS * K * np.unique(GOODS["seller"], return_counts=True)[1] / 66)
    rules = [LinearConstraint(by_user, K, K), LinearConstraint(by_seller, floors)]
    rules.append(LinearConstraint(by_user & ~pairs["is_top"].to_numpy(), 0, max_changed or K))
    best = -milp(-pairs["value"].to_numpy(), constraints=rules, bounds=(0, 1)).fun
    lists = shown(model)
    assert least_served(lists) >= 0.9
    assert USERS - pairs.join(lists, on=["user", "item"])["value"].sum() <= 1.05 * (USERS - best)


def test_a_floor_holds_within_each_segment():
    lists = shown(met(provider_floor=0.7, by="age", users=PEOPLE, **SELLERS))
    assert min(map(least_served, lists.partition_by("age"))) >= 0.7


def test_a_segment_with_no_lists_cannot_pass():
    people = pl.concat([PEOPLE, pl.DataFrame({"user": ["z"], "team": "a", "age": "child"})])
    with pytest.warns(TargetMissedWarning):
        assert not met(provider_floor=0.5, by="age", users=people, **SELLERS).satisfied_


@pytest.mark.parametrize(("end", "share"), [("min_share", 0.8), ("max_share", 0.01)])
def test_shares_of_exposure_reach_beyond_the_pool(end, share):
    lists = shown(met(share_of="exposure", items=GOODS, **{end: {"small": share}}))
    worth = 1 / np.log2(1 + lists["rank"].to_numpy())
    got = worth[lists["maker"] == "small"].sum() / worth.sum()
    assert got >= share if end == "min_share" else got <= share


def test_new_items_of_unknown_group_cannot_slip_under_a_ceiling():
    with pytest.warns(DataWarning, match="not offered"), pytest.warns(TargetMissedWarning):
        model = met(
            max_share={"small": 0.1},
            provider_floor=0.5,
            provider="seller",
            items=GOODS.drop("maker"),
        )
    assert {(record["name"], record["cause"]) for record in model.unserved_} >= {
        ("x", "no candidates"),
        ("y", "no candidates"),
    }


def test_a_seller_whose_items_are_closed_is_owed_nothing_and_the_rest_are_served(tmp_path):
    goods = GOODS.with_columns(places=(pl.col("seller") != "007") * 90)
    with pytest.warns(DataWarning, match="1 provider is left out and owed nothing"):
        model = met(provider_floor=0.5, capacity="places", provider="seller", items=goods)
    assert model.satisfied_ and not model.unserved_
    assert shown(model)["seller"].n_unique() == GOODS["seller"].n_unique() - 1
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.satisfied_, loaded.checks_) == (True, model.checks_)


def test_a_tight_capacity_fills_every_list():
    lists = shown(met(capacity=6))
    assert (len(lists), most(lists, "item")) == (USERS * K, 6)


def test_lists_that_capacity_leaves_short_miss_the_target(tmp_path):
    with pytest.warns(TargetMissedWarning):
        model = met(capacity=5)
    model.save(tmp_path / "model")
    lists = shown(load(tmp_path / "model"))
    assert (model.satisfied_, len(lists), most(lists, "item")) == (False, 60 * 5, 5)
    user = model.unserved_[0]["name"]
    assert len(model.top_items(user).items) == len(lists.filter(user=user)) < K


def test_a_cap_holds_and_lists_stay_full_for_every_kind_of_request():
    model = met(max_per_provider=1, **SELLERS)
    with pytest.warns(DataWarning):
        requests = [{}, {"k": 3}, {"users": ["stranger", "u001"]}, {"barred": ["i040"]}]
        answers = [shown(model, **request) for request in requests]
    for lists in [*answers, shown(model, history=["i001", "i002"], group="a")]:
        assert most(lists, "user", "seller") == 1
        assert set(lists.group_by("user").len()["len"]) == {lists["rank"].max()}
    assert len(model.top_items("stranger", k=60).items) == GOODS["seller"].n_unique()


def test_closed_items_are_never_offered(everything):
    closed = ["i000", "i001"]
    for request in [{"user": "u005"}, {"user": "stranger"}, {"history": ["i009"]}]:
        assert not set(closed) & set(everything.top_items(k=66, **request).items)
        assert everything.top_items(allowed=closed, **request).items == []


def test_new_users_are_offered_what_the_offsets_favour():
    model = met(provider_floor=0.9, **SELLERS)
    lists = shown(model, history=RATINGS)
    assert least_served(shown(_trained("items"), k=6)) == 0
    assert least_served(lists) > 0.3
    assert "new0" not in model.top_items(history=["i001", "new0"], k=66).items


def test_a_saved_model_carries_the_market(everything, tmp_path):
    everything.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.checks_ == everything.checks_
    newcomers = {"history": RATINGS, "group": PEOPLE["user", "team"]}
    for request in [{}, newcomers, {**newcomers, "k": 7}]:
        assert loaded.recommend(**request).equals(everything.recommend(**request))
    assert loaded.top_items("stranger") == everything.top_items("stranger")
    assert loaded.explain("u001", "new0").score == 0


def test_no_damage_to_a_market_reaches_a_kernel(tmp_path):
    path = tmp_path / "model"
    met(**ALL, by="age", users=PEOPLE).save(path)
    stored = read_model(path)
    spoilt = [({name: [[]]}, {}) for name in stored.fields]
    correction = stored.fields["correction"]
    changes = [{name: [[]]} for name in correction]
    for change in [*changes, {"satisfied": not correction["satisfied"]}, {"checks": []}]:
        spoilt.append(({"correction": correction | change}, {}))
    for name, array in stored.arrays.items():
        spoilt += [({}, {name: array[:-1]})] * bool(array.size)
        if array.dtype == np.int32:
            spoilt.append(({}, {name: array + 10**6}))
    for fields, arrays in spoilt:
        save_model(path, "recommender", stored.fields | fields, stored.arrays | arrays)
        with pytest.raises(ModelFileError):
            load(path)


def test_values_may_be_given_by_id():
    by_id = {name: dict(GOODS["item", name].rows()) for name in ("seller", "places")}
    ages = PEOPLE.to_pandas().set_index("user")["age"]
    one = met(provider_floor=0.5, capacity="places", by="age", users=PEOPLE, **SELLERS)
    other = met(provider_floor=0.5, capacity=by_id["places"], by=ages, provider=by_id["seller"])
    assert one.recommend().equals(other.recommend())


def test_groups_may_come_after_the_fit_and_keys_go_by_the_interactions_names(tmp_path):
    ratings, people, goods = (
        table.rename({"user": "home", "item": "sku"}, strict=False)
        for table in (RATINGS, PEOPLE, GOODS)
    )
    plain = BalancedSLIM(neighbors="users", l1=1, l2=20).fit(ratings, user="home", item="sku")
    plain.save(tmp_path / "model")
    named = {"user_group": "team", "users": people, "group": "maker", "items": goods}
    model = load(tmp_path / "model").meet(k=K, min_share={"small": 0.5}, **named)
    model.save(tmp_path / "model")
    assert (shown(load(tmp_path / "model"))["maker"] == "small").mean() >= 0.5
    # The scores stay those of a model that balances nothing.
    asked = {"history": ["i001", "i002"], "allowed": ["i003"]}
    assert model.top_items(group="a", **asked) == plain.top_items(**asked)


def test_only_a_default_pool_is_widened_for_equity():
    """The last items are rare, and only one team's pools reach them."""
    rare = [f"rare{at}" for at in range(5)]
    common = [(user, f"c{(7 * user + at) % 150}") for user in range(10, 60) for at in range(40)]
    rows = common + [
        (user, item) for user in range(10) for item in rare if item[-1] != str(user % 5)
    ]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    model = BalancedSLIM(l1=1, l2=5).fit(log, user_group={user: user < 10 for user in range(60)})
    target = {"k": 10, "equity": 0.1, "category": dict.fromkeys(rare, "rare")}
    assert model.meet(**target).satisfied_
    assert model.fix_.candidates > 60 * 100
    with pytest.warns(TargetMissedWarning):
        assert model.meet(**target, pool=100).fix_.candidates == 60 * 100


def test_a_group_that_only_a_later_table_names_is_counted():
    people = pl.concat([PEOPLE, pl.DataFrame({"user": ["z"], "team": "c", "age": "old"})])
    goods = GOODS.with_columns(maker=pl.Series([*_KNOWN["maker"], *["tiny"] * 6]))
    equity = {"equity": 0.5, "category": "kind", "items": GOODS}
    assert met(**equity).satisfied_
    assert met(min_impact=0.5).satisfied_
    with pytest.warns(TargetMissedWarning):
        assert not met(**equity, users=people).satisfied_
    # Items, unlike users, can be served without a history.
    model = met(min_impact=0.5, items=goods)
    assert model.satisfied_
    assert model.recommend()["item"].str.starts_with("new").any()


def test_providers_in_a_file_keep_their_spelling(tmp_path):
    sellers = _KNOWN.select("item", seller=pl.Series(["007", "7"] * 30))
    sellers.write_csv(tmp_path / "sellers.csv")
    for given in [
        {"provider": tmp_path / "sellers.csv"},
        {"provider": "seller", "items": tmp_path / "sellers.csv"},
    ]:
        assert met(provider_floor=0.5, **given).checks_[0]["n"] == 2


def test_a_matrix_takes_providers_in_its_order_but_not_counted_from_one():
    model = BalancedSLIM(l1=1, l2=20).fit(sparse.csr_matrix(dense(RATINGS)))
    sellers = np.arange(60) // 2
    lists = model.meet(k=K, provider_floor=1, provider=sellers).recommend()
    assert set(np.bincount(sellers[lists["item"]])) == {USERS * K // 30}
    shifted = pl.DataFrame({"item": np.arange(1, 61), "seller": sellers})
    with pytest.raises(InputError, match="number it from 0"):
        model.meet(k=K, provider_floor=1, provider="seller", items=shifted)


def test_widening_for_a_floor_leaves_the_denominators_of_a_ratio():
    model = met(min_impact=0.9, provider_floor=0.8, pool=12, **SELLERS)
    lists, seen = shown(model), RATINGS.join(GOODS, on="item")
    rates = [
        len(lists.filter(maker=maker))
        / (USERS * len(GOODS.filter(maker=maker)) - len(seen.filter(maker=maker)))
        for maker in ("small", "large")
    ]
    assert model.satisfied_
    assert model.checks_[0]["value"] == pytest.approx(min(rates) / max(rates))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"provider_floor": 0.5}, "provider="),
        ({"provider_floor": 0.5, "provider": "seller"}, "items="),
        ({"provider_floor": 0.5, "provider": "shop", "items": GOODS}, "no column 'shop'"),
        ({"provider_floor": 0.5, "provider": {"other": "a"}}, "matches"),
        ({"capacity": 3, "items": GOODS.with_columns(item="z" + pl.col("item"))}, "matches"),
        ({"capacity": "seller", "items": GOODS}, "seller"),
        ({"capacity": {"i001": -1}}, "whole number"),
        ({"capacity": 0}, "capacity must"),
        ({"min_share": {"tiny": 0.2}}, "no group 'tiny'"),
        ({"capacity": 3, "by": "age"}, "users="),
        ({"capacity": 3, "user_group": "age", "users": PEOPLE}, "given to fit"),
        (
            {
                **ALL,
                "items": pl.concat(
                    [GOODS, GOODS.filter(seller="7").with_columns(seller=pl.lit("07"))]
                ),
            },
            "more than one 'seller'",
        ),
    ],
)
def test_bad_markets_are_refused(target, message):
    with pytest.raises(InputError, match=message):
        met(**target)


@pytest.fixture
def market_files(tmp_path, monkeypatch):
    digits = GOODS.with_columns(pl.col("seller").str.replace_many({"s": "1", "x": "8", "y": "9"}))
    digits.write_csv(tmp_path / "goods.csv")
    RATINGS.join(digits["item", "seller"], on="item").write_csv(tmp_path / "sold.csv")
    RATINGS.write_csv(tmp_path / "ratings.csv")
    PEOPLE.write_csv(tmp_path / "people.csv")
    monkeypatch.chdir(tmp_path)


def test_the_command_meets_and_audits_a_market(cli, market_files):
    line = "train recommender ratings.csv --items goods.csv --users people.csv --provider seller "
    line += "--provider-floor 0.5 --capacity places --max-per-provider 2 --by age --group maker "
    line += "--min-share small=0.35 --user-group team --category kind --equity 0.2 -k 4 -o model"
    run = cli(*line.split(), "--json", "--report", "page.html")
    lists, found = shown(load("model")), json.loads(run.out)["audit"]["findings"]
    assert run.status == 0
    floor = next(check for check in found if check["metric"] == "provider_floor")
    on_offer = GOODS.filter(pl.col("places").ne_missing(0))
    assert (floor["n"], floor["value"]) == (12, pytest.approx(least_served(lists, on_offer)))
    assert min(least_served(part, on_offer) for part in lists.partition_by("age")) >= 0.5
    assert "new0" in cli("recommend", "model").out


def test_an_evaluation_takes_every_target_at_once(cli, market_files):
    line = (
        "evaluate recommender ratings.csv --items goods.csv --users people.csv --provider seller "
    )
    line += "--provider-floor 0.9 --capacity places --max-per-provider 2 --by age --group maker "
    line += "--min-share small=0.3 --user-group team --category kind --equity 0.3 -k 4 --split time"
    run = cli(*line.split(), "--report", "page.html", "--check")
    text = " ".join(run.out.split())
    # Offsets do not hold such a floor for other users, and the fitted lists must not hide that.
    assert (run.status, text[:4]) == (3, "FAIL")
    assert "known users, meet the target" in text
    assert "Gini of providers" in text


def test_providers_may_be_a_column_of_the_interactions(cli, market_files):
    line = "train recommender sold.csv --provider seller --provider-floor 0.9 -k 4 -o model"
    assert cli(*line.split()).status == 0
    assert least_served(shown(load("model")), GOODS[:60]) >= 0.9


@pytest.mark.parametrize(
    ("flags", "axis", "tested", "holds"),
    [
        ("--provider-floor 0.5,0.9", "Fair share", "floor 0.9", lambda x: x >= 0.9),
        ("--capacity 20,8", "Most lists", "capacity 8", lambda x: x == 8),
        ("--max-per-provider 2,1", "one provider", "1 per provider", lambda x: x == 1),
    ],
)
def test_a_sweep_shows_what_it_bounds(cli, market_files, flags, axis, tested, holds):
    # A cap of 1 would hang on whether 007 is 7.
    GOODS.with_columns(pl.col("seller").replace("007", "bond")).write_csv("goods.csv")
    line = "evaluate recommender ratings.csv --items goods.csv --provider seller -k 4 --folds 2"
    run = cli(*line.split(), *flags.split(), "--json")
    result = json.loads(run.out)
    point = result["tradeoff"]["points"][-1]
    assert run.status == 0
    assert axis in str(result["tradeoff"]["fairness"])
    assert point["label"] == f"SLIM + {tested}"
    assert holds(point["fairness"])
    limits = [finding for finding in result["findings"] if finding["metric"] == "capacity_used"]
    assert all(finding["value"] <= 1 for finding in limits)


@pytest.mark.parametrize("command", ["train recommender -o model", "evaluate recommender"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--provider-floor 0.5", "--provider"),
        ("--capacity stock", "no column 'stock'"),
        ("--capacity 2.5", "whole number"),
        ("--group maker --min-share tiny=0.2", "no group 'tiny'"),
        ("--by age", "state one"),
    ],
)
def test_the_commands_refuse_before_training(
    cli, market_files, monkeypatch, command, flags, message
):
    monkeypatch.delattr("evenrank.models.slim.fitted.solve_weights")
    run = cli(*command.split(), "ratings.csv", "--items", "goods.csv", *flags.split())
    assert run.status == 2
    assert message in run.err
