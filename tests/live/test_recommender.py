"""Live recommending from Python: against a plain count, the server, and itself after a save."""

import copy
import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest
from server.clients import live_service, sample

from evenrank import BalancedSLIM, load
from evenrank.errors import InputError, TargetMissedWarning

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
ITEMS = np.arange(60)
GOODS = pl.DataFrame({"item": ITEMS, "kind": ITEMS % 2, "seller": ITEMS // 5})
TRAFFIC = np.random.default_rng(1).integers(15, size=400).tolist()


def fitted(seed=0):
    """Red users lean to the even items, and the first items are popular."""
    leaning = (np.arange(80)[:, None] % 2 == ITEMS % 2) * 0.2 + 0.3 * (ITEMS < 10) + 0.03
    log = pl.DataFrame(
        np.argwhere(np.random.default_rng(seed).random((80, 60)) < leaning), ["user", "item"]
    )
    teams = {user: ["red", "blue"][user % 2] for user in range(80)}
    return BalancedSLIM(l1=0.1, l2=1, balance=0).fit(log, user_group=teams)


def with_target(model, floor=0.5):
    target = {"equity": 0.1, "provider_floor": floor, "max_per_provider": 2, "capacity": 90}
    return model.meet(k=4, category="kind", provider="seller", items=GOODS, pool=20, **target)


@pytest.fixture(scope="module")
def model():
    return with_target(fitted())


def lists_of(live, users):
    return [live.top_items(user).items for user in users]


def test_the_target_holds_on_skewed_traffic_by_a_plain_count(model):
    live = model.live(130)
    lists, teams = np.array(lists_of(live, TRAFFIC)), np.array(TRAFFIC) % 2
    rates = [[(lists[teams == team] % 2 == kind).mean() for team in (0, 1)] for kind in (0, 1)]
    # An item leaves its provider's share with the list that spends it.
    is_shown = (lists[:, :, None] == ITEMS).any(axis=1)
    offers = (is_shown.cumsum(axis=0) - is_shown < 90).reshape(-1, 12, 5).sum(axis=2)
    fair = 4 * (offers / offers.sum(axis=1, keepdims=True)).sum(axis=0)
    counted = [
        *(min(pair) / max(pair) for pair in rates),
        (np.bincount(lists.ravel() // 5, minlength=12) / fair).min(),
        np.bincount(lists.ravel()).max() / 90,
        max(max(Counter(items // 5).values()) for items in lists),
        1,
    ]
    assert [check["value"] for check in live.checks_] == pytest.approx(counted)
    assert live.satisfied_ and live.target_ == model.target_
    fixed = np.array(lists_of(model, TRAFFIC))
    assert np.bincount(fixed.ravel() // 5, minlength=12).min() < 0.5 * fixed.size / 12


@pytest.mark.parametrize("window", [None, 50])
def test_the_server_gives_the_same_lists(model, tmp_path, window):
    requests = [
        {"user": 1},
        {"user": "stranger"},
        {"history": [1, 3], "group": "blue"},
        {"user": 2, "history": {"3": 1.0}, "k": 6},
        {"user": 4, "allowed": list(range(30)), "barred": [0, 2]},
        {"user": 5, "allowed": []},
    ]
    live = model.live(40, window=window)
    with live_service(model, tmp_path, settle=40, window=window) as (_, client):
        for request in requests * 18:
            answer = client.post("/recommend", json=request).json()
            assert answer == live.top_items(**request)._asdict()
        told = client.get("/checks").json()["checks"]
    assert [check["verdict"] for check in told] == [check["verdict"] for check in live.checks_]


def test_a_batch_is_its_users_in_turn(model):
    users = [*TRAFFIC[:60], 999]
    frame = model.live(20).recommend(users)
    assert frame.columns == ["query", "user", "item", "rank", "score", "fallback"]
    lists = frame.group_by("query", maintain_order=True).agg(pl.col("user").first(), "item")
    assert lists["user"].to_list() == users
    assert lists["item"].to_list() == lists_of(model.live(20), users)
    everyone = model.live(20).recommend(k=2, barred=[0])
    assert everyone.columns == ["user", "item", "rank", "score"]
    assert len(everyone) == 2 * 80 and 0 not in everyone["item"]
    assert model.live().recommend([]).is_empty()


def test_a_refused_call_counts_nothing_and_a_miss_is_warned_of(model):
    live = model.live(5)
    for call, message in [
        (lambda: live.recommend([1, 999], unknown="error"), "does not know"),
        (lambda: live.top_items(), "either a user or a history"),
        (lambda: live.top_items(1, group="red"), "goes with a history"),
        (lambda: live.top_items(1, k=0), "k must be"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert live.checks_ == model.live(5).checks_
    with pytest.warns(TargetMissedWarning, match="after 6 lists"):
        live.recommend(range(6), allowed=range(20))


@pytest.mark.parametrize("window", [None, 30])
def test_saved_or_copied_totals_carry_on_as_if_unbroken(model, tmp_path, window):
    live = model.live(50, window=window)
    lists_of(live, TRAFFIC[:200])
    live.save(tmp_path / "totals")
    others = model.live(totals=tmp_path / "totals"), copy.deepcopy(live)
    others += (pickle.loads(pickle.dumps(live)),)
    expected = lists_of(live, TRAFFIC[200:])
    for other in others:
        assert lists_of(other, TRAFFIC[200:]) == expected
        assert other.checks_ == live.checks_


def test_the_totals_of_a_cap_alone_are_saved_from_a_loaded_model(tmp_path):
    fitted().meet(k=4, max_per_provider=1, provider="seller", items=GOODS).save(tmp_path / "model")
    model = load(tmp_path / "model")
    live = model.live()
    lists = lists_of(live, range(5))
    live.save(tmp_path / "totals")
    live = model.live(totals=tmp_path / "totals")
    lists += lists_of(live, range(5))
    assert {len({item // 5 for item in items}) for items in lists} == {4}
    assert (live.checks_[0]["n"], live.satisfied_) == (10, True)


def test_totals_carry_over_to_a_refit_but_not_to_another_target(model, tmp_path):
    live = model.live(50)
    lists_of(live, TRAFFIC[:100])
    live.save(tmp_path / "totals")
    assert with_target(fitted(1)).live(totals=tmp_path / "totals").checks_ == live.checks_
    for other, window in [(with_target(fitted(), floor=0.4), None), (model, 20)]:
        with pytest.raises(InputError, match="another target"):
            other.live(window=window, totals=tmp_path / "totals")
    with pytest.raises(InputError, match="call meet first"):
        fitted().live()


@pytest.mark.parametrize("user", [3, "stranger"])
@pytest.mark.parametrize("cap", [None, 1])
def test_lists_that_capacities_shorten_or_empty_are_counted_as_short(tmp_path, user, cap):
    target = {"capacity": 7, "max_per_provider": cap, "provider": "seller", "items": GOODS}
    model = fitted().meet(k=4, pool=4, **target)
    live = model.live()
    lists = lists_of(live, [user] * 120)
    assert not lists[-1] and max(Counter(item for items in lists for item in items).values()) == 7
    filled = sum(map(len, lists)) / (4 * 120)
    check = live.checks_[-1]
    assert (check["metric"], check["n"]) == ("slots_filled", 120)
    assert check["value"] == pytest.approx(filled) and not live.satisfied_
    batch = model.live()
    batch.recommend([user] * 120)
    assert batch.checks_ == live.checks_
    with live_service(model, tmp_path) as (_, client):
        assert [
            client.post("/recommend", json={"user": user}).json()["items"] for _ in lists
        ] == lists
        told = client.get("/checks").json()
    assert (told["requests"], told["satisfied"]) == (120, False)
    assert told["checks"][-1]["value"] == round(filled, 3)


def test_a_list_that_is_short_without_capacities_is_not_held_against_them(model):
    live = model.live()
    assert [len(live.top_items("new", allowed=ids).items) for ids in ([], [0, 1, 2])] == [0, 2]
    assert (live.checks_[-1]["value"], live.checks_[-1]["n"]) == (1, 1)


@pytest.mark.parametrize("role", ["provider", "category"])
def test_totals_of_another_column_are_refused(tmp_path, role):
    goods, path = GOODS.with_columns(brand=ITEMS % 3), tmp_path / "totals"

    def met(**columns):
        columns = {"provider": "seller", "category": "kind"} | columns
        return fitted().meet(k=4, equity=0.5, max_per_provider=2, items=goods, **columns)

    first, other = met(), met(**{role: "brand"})
    first.live().save(path)
    # Values have no column to compare, and leave the saved name as it is.
    met(**{role: {item: item % 2 for item in range(60)}}).live(totals=path).save(path)
    first.live(totals=path)
    other.save(tmp_path / "other")
    for model in (other, load(tmp_path / "other")):
        with pytest.raises(InputError, match="other columns"):
            model.live(totals=path)
    with live_service(first, tmp_path) as (service, client):
        other.save(tmp_path / "model")
        service.reload()
        assert sample(client, "evenrank_last_reload_ok") == 0


def test_a_list_that_a_capacity_of_zero_empties_is_not_short():
    log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
    model = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity={"x": 5, "y": 5, "z": 0})
    live, batch = model.live(), model.live()
    assert lists_of(live, "abc") == [[], [], ["y"]]
    assert batch.recommend()["item"].to_list() == ["y"]
    assert [each.checks_[-1]["value"] for each in (model, live, batch)] == [1] * 3
    assert "z" not in live.top_items("stranger", 3).items + live.top_items(history=["x"], k=3).items


def test_a_sold_out_item_does_not_hide_that_spent_stock_left_a_list_short():
    log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
    live = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity={"x": 5, "y": 0, "z": 1}).live()
    assert lists_of(live, "cc") == [["z"], []]
    assert live.checks_[-1]["value"] == 0.5
