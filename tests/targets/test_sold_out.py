"""An item with a capacity of 0 is not on offer, and a provider with no other is owed nothing."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from evenrank import BalancedSLIM, Reranker, Target, audit, evaluate, load, monitor
from evenrank.data.catalogue import ItemColumns, read_catalogue
from evenrank.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SELLERS = ["ann", "ann", "ann", "bo", "bo", "cy", "cy"]
STOCK = [99, 99, 0, 99, 99, 0, 0]
TARGET = {"k": 2, "provider_floor": 0.8, "capacity": "stock"}
LEFT_OUT = "1 provider is left out and owed nothing"


def goods(stock=STOCK):
    return pl.DataFrame({"item": range(7), "seller": SELLERS, "stock": stock})


def candidates(items=range(7), lists=40):
    """Every list has these items, of which the first is best."""
    rows = [(query, item, -place) for query in range(lists) for place, item in enumerate(items)]
    return pl.DataFrame(rows, schema=["query", "item", "score"], orient="row")


def with_columns_of(items, lists=None):
    return (candidates() if lists is None else lists).join(items, on="item", maintain_order="left")


def floor_of(checks):
    (check,) = [check for check in checks if check["metric"] == "provider_floor"]
    return check


@pytest.mark.parametrize("seed", range(40))
def test_the_sizes_are_those_of_a_plain_count(seed):
    rng = np.random.default_rng(seed)
    stock = rng.choice([0, 0, 3, None], 12).tolist()
    stock[0] = 3
    sellers = ["a", "b", "c", "d", None]
    ids = np.append(0, 1 + rng.permutation(11)[:7])
    codes = rng.integers(8, size=14)
    codes[0] = 0
    rows = [(int(ids[code]), sellers[rng.integers(5)]) for code in codes]
    table = [(int(item), sellers[rng.integers(5)]) for item in rng.permutation(12)[: seed % 2 * 8]]

    def columns(pairs, codes, ids):
        providers = pl.Series("seller", [seller for _, seller in pairs], pl.String)
        capacities = pl.Series("stock", [stock[item] for item, _ in pairs], pl.Int64)
        return ItemColumns(codes, pl.Series("item", ids), providers, capacities)

    listed = columns(table, np.arange(8), [item for item, _ in table]) if table else None
    catalogue, _ = read_catalogue(columns(rows, codes, ids), listed)
    pairs = {pair for pair in rows + table if pair[1]}
    pairs |= {(item, None) for item, _ in table or rows if item not in dict(pairs)}
    sizes = Counter(seller for item, seller in pairs if stock[item] != 0)
    names = [*catalogue.provider_ids, None]
    assert catalogue.provider_sizes.tolist() == [sizes[name] for name in names[:-1]]
    assert catalogue.size == sizes.total()
    assert catalogue.n_items == len({item for item, _ in rows + table if stock[item] != 0})
    left_out = Counter(zip(*catalogue.sold_out, strict=True))
    assert left_out == {
        (item, names.index(s) if s else -1): 1 for item, s in pairs if stock[item] == 0
    }
    assert catalogue.with_sold_out_counted().size == len(pairs)


@pytest.mark.parametrize("shares", ["catalogue", "equal"])
@pytest.mark.parametrize("source", ["rows", "items", "items that are no candidates"])
def test_a_fit_leaves_them_out_wherever_they_are_stated(source, shares, tmp_path):
    lists, items = {
        "rows": (with_columns_of(goods()), None),
        "items": (candidates(), goods()),
        "items that are no candidates": (candidates([0, 1, 3, 4]), goods()),
    }[source]
    model = Reranker(**TARGET, provider_shares=shares)
    with pytest.warns(DataWarning, match=LEFT_OUT):
        shown = model.fit_transform(lists, provider="seller", items=items)
    assert shown["item"].is_in([3, 4]).sum() == 32  # 0.8 of half of the 80 slots
    model.save(tmp_path / "model")
    for fitted in (model, load(tmp_path / "model")):
        check = floor_of(fitted.checks_)
        assert fitted.satisfied_ and (check["group"], check["n"]) == ("bo", 2)
        assert check["value"] == pytest.approx(0.8)


def test_a_column_that_the_target_does_not_name_is_no_capacity():
    items = goods().rename({"stock": "capacity"})
    for capacity in (None, 99):
        model = Reranker(k=2, provider_floor=0.8, capacity=capacity)
        shown = model.fit_transform(candidates(), provider="seller", items=items)
        assert floor_of(model.checks_)["n"] == 3 and shown["item"].is_in([5, 6]).sum() == 19
        result = audit(shown, provider="seller", items=items, k=2, capacity=capacity)
        assert (result.providers["count"], result.providers["items"]) == (3, 7)


@pytest.mark.parametrize(
    ("stock", "in_batch", "sizes"),
    [
        (STOCK, range(7), {"ann": 2, "bo": 2}),
        (STOCK, [0, 1, 3], {"ann": 2, "bo": 2}),
        ([99] * 7, range(7), {"ann": 3, "bo": 2, "cy": 2}),
        ([99] * 7, [0, 1, 3, 5], {"ann": 2, "bo": 2, "cy": 1}),
        ([99, 99, 0, 0, 0, 0, 0], range(7), {"ann": 2}),
        ([99, 99, 0, 0, 99, 0, 0], [0, 1, 3], {"ann": 2, "bo": 1}),
    ],
)
def test_a_new_batch_says_what_has_sold_out_or_come_back(stock, in_batch, sizes, cli, tmp_path):
    model = Reranker(**TARGET).fit(candidates(), provider="seller", items=goods())
    model.save(tmp_path / "model")
    with_columns_of(goods(stock), candidates(in_batch)).write_csv(tmp_path / "new.csv")
    files = tmp_path / "new.csv", "--offsets", tmp_path / "model", "-o", tmp_path / "out.csv"
    result = json.loads(cli("rerank", *files, "--json").out)
    slots = Counter(pl.read_csv(tmp_path / "out.csv")["seller"])
    worst = min(slots[name] / (80 * size / sum(sizes.values())) for name, size in sizes.items())
    check = floor_of(result["checks"])
    assert (check["value"], check["n"]) == (pytest.approx(worst), len(sizes))
    assert result["providers_sold_out"] == 3 - len(sizes)


def test_an_audit_measures_the_market_on_offer():
    result = audit(candidates([0, 3, 1, 4]), provider="seller", items=goods(), **TARGET)
    expected = {"provider_floor": 1, "provider_gini": 0, "providers_shown": 1, "items_shown": 0.5}
    assert {name: result.find(name).value for name in expected} == pytest.approx(expected)
    providers = result.providers
    assert (providers["count"], providers["sold_out"], providers["items"]) == (2, 1, 4)
    assert providers["lorenz"] == {"providers": [0, 0.5, 1], "slots": [0, 0.5, 1]}
    assert result.verdict == "pass" and LEFT_OUT in " ".join(repr(result).split())


def test_a_floor_cannot_pass_where_a_sold_out_item_is_shown():
    lists = pl.concat([candidates([0, 3, 1], 199), candidates([5, 3, 1], 200).tail(3)])
    result = audit(lists, provider="seller", items=goods(), **TARGET)
    floor = result.find("provider_floor")
    assert (floor.value, floor.verdict) == (pytest.approx(199 / 200), "inconclusive")
    assert (result.find("capacity_used").verdict, result.verdict) == ("fail", "fail")
    assert (result.find("providers_shown").value, result.find("items_shown").value) == (1, 0.5)
    watched = monitor(
        lists.with_columns(day=1), period="day", provider="seller", items=goods(), **TARGET
    )
    assert watched.alarm == 1
    assert "do not tell what was on offer" in " ".join(watched.blind_spots)


def test_the_monitor_watches_only_the_providers_on_offer():
    log = candidates([0, 3, 1, 4], 400).with_columns(day=pl.col("query") // 100)
    items = goods().with_columns(pl.col("stock") * 9)
    keywords = {"period": "day", "provider": "seller", **TARGET}
    result = monitor(log, items=items, **keywords)
    plain = monitor(log, items=items.filter(pl.col("stock") > 0), **keywords)
    assert result.alarm is None and not result.blind_spots
    assert (result.periods, result.checks) == (plain.periods, plain.checks)
    assert LEFT_OUT in " ".join(result.notes)


@pytest.mark.parametrize("shares", ["catalogue", "equal"])
@pytest.mark.parametrize("has_unowned", [False, True])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_floor_passes_when_every_provider_is_sold_out(has_unowned, shares, tmp_path):
    items = goods([0] * 7)
    if has_unowned:
        items = items.vstack(pl.DataFrame([(7, None, 999)], items.schema, orient="row"))
    lists, target = candidates(items["item"], 200), {**TARGET, "provider_shares": shares}
    model = Reranker(**target)
    assert len(model.fit_transform(lists, provider="seller", items=items)) == 200 * has_unowned
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert not loaded.satisfied_ and floor_of(loaded.checks_)["verdict"] == "inconclusive"
    assert len(loaded.transform(with_columns_of(items, lists))) == 200 * has_unowned
    result = audit(lists, provider="seller", items=items, **target)
    assert result.find("provider_floor").verdict == "inconclusive"
    assert "no provider has an item on offer" in str(result.find("provider_floor").to_dict())
    json.dumps(result.to_dict(), allow_nan=False)
    result.save_report(tmp_path / "audit.html")
    log = lists.with_columns(day=1)
    watched = monitor(log, period="day", provider="seller", items=items, **target)
    assert "no provider has an item on offer" in " ".join(watched.blind_spots)


@pytest.mark.parametrize(("stock", "filled"), [(40, 1), (30, 0.75)])
def test_only_a_capacity_that_runs_out_leaves_a_slot_unfilled(stock, filled):
    lists, items = candidates([2, 5, 0]), goods([stock, *STOCK[1:]])
    model = Reranker(k=2, capacity="stock", max_per_provider=2)
    with pytest.warns(UserWarning) as said:
        shown = model.fit_transform(lists, items=items, provider="seller")
    notes = " ".join(str(each.message) for each in said)
    assert f"{stock} lists are short of candidates" in notes and "too few providers" not in notes
    target = Target(k=2, capacity="stock")
    audited = audit(shown, pool=lists, items=items, target=target, exact=True)
    assert model.checks_[-1]["value"] == audited.find("slots_filled").value == filled
    assert model.satisfied_ == (audited.verdict == "pass") == (filled == 1)


def test_evaluate_leaves_out_listed_items_that_nobody_has_met():
    rng = np.random.default_rng(0)
    ratings = pl.DataFrame(
        [(user, item) for user in range(40) for item in rng.choice(5, 2, replace=False).tolist()],
        schema=["user", "item"],
        orient="row",
    )
    target = {**TARGET, "k": 1, "provider": "seller", "items": goods()}
    result = evaluate(BalancedSLIM(), ratings, folds=2, **target)
    tested = result.to_dict()["systems"][-1]
    assert result.satisfied and floor_of(tested["fixes"][0]["checks"])["n"] == 2
    assert 0.5 <= tested["item_coverage"] <= 1
    in_folds = tested["item_coverage"] * 4 * 2  # of the four items on offer, in two folds
    assert in_folds == round(in_folds)
