"""A fit under a floor hands a live state its items, as a table of items would."""

import json
import stat
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, load
from evenrank.data.catalogue import ItemColumns, ItemPairs, in_fitted_catalogue, read_catalogue
from evenrank.errors import ModelFileError
from evenrank.fairness.checks import all_pass
from evenrank.models.base import fitted_state
from evenrank.models.live.estimator import LiveReranker
from evenrank.models.live.market import expiry
from evenrank.models.live.starting import new_state, take_in

ITEMS = pl.DataFrame({"item": [1, 2, 3, 4], "seller": ["ann", "ann", "bo", "bo"]})
ANNS = ITEMS.head(2).with_columns(score=pl.Series([2.0, 1.0]))
FLOOR = {"k": 1, "provider_floor": 0.5}


def fit(items=ITEMS, columns=("query", "item", "seller", "score")):
    lists = pl.DataFrame({"query": range(8)}).join(items, how="cross")
    lists = lists.with_columns(score=np.random.default_rng(0).random(len(lists)))
    listed = {"items": items} if "item" in columns else {}
    return Reranker(**FLOOR).fit(lists.select(columns), provider="seller", **listed)


def reopened(model, folder):
    model.save(folder / "model")
    return load(folder / "model")


def reloaded(model, folder):
    state = new_state(reopened(model, folder), None, None)
    take_in(state, model)
    return LiveReranker(state)


STARTS = {
    "fit": lambda model, folder: model.live(),
    "file": lambda model, folder: reopened(model, folder).live(),
    "totals": lambda model, folder: reopened(model.live(), folder),
    "reload": reloaded,
}


@pytest.fixture(params=STARTS)
def started(request, tmp_path):
    return lambda model: STARTS[request.param](model, tmp_path)


def show_anns(live, lists=40):
    for _ in range(lists):
        live.transform(ANNS)


def churn(live):
    for item in (10, 11):
        live.update(items=pl.DataFrame({"item": [item], "seller": ["bo"]}))
        live.update(remove=[item])


def floor(live):
    checks = fitted_state(live).checks
    return next(check for check in checks if check.metric == "provider_floor")


def sizes(state):
    catalogue = state.catalogue
    counts = zip(state.providers.names, catalogue.provider_sizes.tolist(), strict=False)
    return {name: count for name, count in counts if count > 0}, catalogue.size


def test_items_that_come_and_go_leave_a_provider_owed_for_those_of_the_fit(started):
    live = started(fit())
    churn(live)
    show_anns(live)
    assert live.shortfall(5) == [{"provider": "bo", "got": 0, "due": pytest.approx(10)}]
    assert not all_pass([floor(live)])


def test_a_provider_leaves_with_items_that_no_list_has_brought(started):
    live = started(fit())
    live.update(remove=[3, 4])
    show_anns(live)
    assert live.shortfall(5) == []
    assert all_pass([floor(live)])


def test_shared_and_unowned_items_count_as_in_a_table(started):
    items = pl.DataFrame({"item": [1, 2, 3, 3, 5], "seller": ["ann", "ann", "bo", "cy", None]})
    lives = started(fit(items)), Reranker(**FLOOR).live(provider="seller", items=items)
    for live in lives:
        show_anns(live, 10)
        live.update(remove=[5])
        show_anns(live, 8)
        assert sizes(fitted_state(live)) == ({"ann": 2, "bo": 1, "cy": 1}, 5)
        assert [entry["due"] for entry in live.shortfall(5)] == pytest.approx([2, 2])


def test_a_refit_replaces_the_items_of_a_fit_but_not_those_of_requests():
    state = new_state(fit(), None, None)
    state.answer([1.0], item=[9], provider=["bo"])
    take_in(state, fit(pl.DataFrame({"item": [1, 2, 3], "seller": ["ann", "cy", "cy"]})))
    assert sizes(state) == ({"ann": 1, "bo": 1, "cy": 2}, 4)


def test_the_items_of_a_fit_do_not_fade_as_those_of_lists_do(monkeypatch):
    monkeypatch.setattr(expiry, "LISTS_A_ROUND", 10)
    monkeypatch.setattr(expiry, "WINDOWS_A_ROUND", 0)
    live = fit().live(window=100, settle=10)
    live.transform(pl.DataFrame({"item": [9], "seller": ["bo"], "score": [1.0]}))
    assert sizes(fitted_state(live)) == ({"ann": 2, "bo": 3}, 5)
    show_anns(live)
    assert sizes(fitted_state(live)) == ({"ann": 2, "bo": 2}, 4)


def with_pairs(model, pairs):
    offsets = fitted_state(model).offsets
    object.__setattr__(offsets, "catalogue", replace(offsets.catalogue, pairs=pairs))
    return model


def test_a_provider_that_leaves_on_a_guess_withholds_the_pass(started):
    live = started(with_pairs(fit(), ItemPairs()))
    churn(live)
    show_anns(live)
    assert not all_pass([floor(live)])
    assert "give the catalogue with items=" in floor(live).note
    live.transform(ANNS, items=ITEMS.head(2))
    assert all_pass([floor(live)])


@pytest.mark.parametrize("change", ["add", "add and remove", "remove"])
def test_any_update_of_a_guessed_catalogue_withholds_the_pass(started, change):
    live = started(with_pairs(fit(), ItemPairs()))
    if "add" in change:
        live.update(items=pl.DataFrame({"item": [10], "seller": ["bo"]}))
    if "remove" in change:
        live.update(remove=[10])
    for item in (1, 3, 1, 3):
        live.transform(ITEMS.filter(item=item).with_columns(score=1.0))
    assert floor(live).value > 0.5 and not all_pass([floor(live)])
    assert "give the catalogue with items=" in floor(live).note


@pytest.mark.parametrize(("bos_slots", "verdict"), [(8, "inconclusive"), (14, "pass")])
def test_a_guessed_sell_out_withholds_the_pass_only_if_it_could_matter(bos_slots, verdict):
    lists = ITEMS.with_columns(query=0, score=1.0, stock=99)
    model = Reranker(**FLOOR, capacity="stock").fit(lists, provider="seller", items=ITEMS)
    live = with_pairs(model, ItemPairs()).live()
    live.transform(pl.DataFrame({"item": [10], "seller": "bo", "score": 1.0, "stock": 0}))
    for turn in range(40):
        live.transform(lists.filter(item=3 if turn < bos_slots else 1))
    # Bo is due 6.7 slots if item 10 was one of the fit's two, and 10 if it was new.
    assert floor(live).value == pytest.approx(min(bos_slots * 3 / 40, (40 - bos_slots) * 3 / 80))
    assert floor(live).verdict == verdict


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_joins_the_fitted_catalogue_by_its_ids(seed):
    rng = np.random.default_rng(seed)

    def market(first):
        items, stock = rng.integers(first, first + 12, 15), rng.choice([0, 5, 5], 30)
        sellers = [[None, *"abcdef"][at] for at in rng.integers(first + 3, size=15)]
        ids, codes = np.unique(items, return_inverse=True)
        columns = pl.Series(ids), pl.Series(sellers, dtype=pl.String), pl.Series(stock[items])
        stocks = {item: stock[item] for item in items}
        return (
            read_catalogue(ItemColumns(codes, *columns))[0],
            set(zip(items, sellers, strict=True)),
            stocks,
        )

    (fitted, old_pairs, old_stock), (batch, new_pairs, new_stock) = market(0), market(4)
    pairs, stock = old_pairs | new_pairs, old_stock | new_stock
    owned = {item for item, seller in pairs if seller}
    owners = [seller for item, seller in pairs if stock[item] and (seller or item not in owned)]
    joined, _ = in_fitted_catalogue(batch, fitted)
    assert joined.provider_sizes.tolist() == list(map(owners.count, joined.provider_ids))
    assert joined.size == len(owners) and not joined.is_guessed


@pytest.mark.parametrize(("has_ids", "verdict"), [(True, "fail"), (False, "inconclusive")])
def test_a_new_item_that_is_sold_out_lowers_no_due_in_a_batch(has_ids, verdict, cli, tmp_path):
    lists = ITEMS.with_columns(query=0, score=1.0, stock=99)
    model = Reranker(**FLOOR, capacity="stock").fit(lists, provider="seller", items=ITEMS)
    (model if has_ids else with_pairs(model, ItemPairs())).save(tmp_path / "model")
    rows = [(query, 1, "ann", 99) for query in range(8)] + [(8, 3, "bo", 99), (9, 3, "bo", 99)]
    batch = pl.DataFrame(
        [*rows, (9, 10, "bo", 0)], ["query", "item", "seller", "stock"], orient="row"
    )
    batch.with_columns(score=1.0).write_csv(tmp_path / "new.csv")
    files = tmp_path / "new.csv", "--offsets", tmp_path / "model", "-o", tmp_path / "out.csv"
    checks = json.loads(cli("rerank", *files, "--json").out)["checks"]
    assert [check["verdict"] for check in checks if check["metric"] == "provider_floor"] == [
        verdict
    ]


def test_a_fit_with_no_item_ids_keeps_no_pairs():
    model = fit(columns=("query", "seller", "score"))
    assert fitted_state(model.live()).catalogue.unnamed.sum() == 32


def test_the_file_is_private_and_its_pairs_have_to_add_up(tmp_path):
    fit().save(tmp_path / "whole")
    assert stat.S_IMODE((tmp_path / "whole").stat().st_mode) == 0o600
    with pytest.raises(ModelFileError, match="does not add up"):
        reopened(with_pairs(fit(), ItemPairs(ITEMS["item"], np.zeros(4, np.int32))), tmp_path)
