"""A fit under a floor hands a live state its items, as a table of items would."""

import stat
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, load
from evenrank.data.catalogue import ItemPairs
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


def test_a_fit_with_no_item_ids_keeps_no_pairs():
    model = fit(columns=("query", "seller", "score"))
    assert fitted_state(model.live()).catalogue.unnamed.sum() == 32


def test_the_file_is_private_and_its_pairs_have_to_add_up(tmp_path):
    fit().save(tmp_path / "whole")
    assert stat.S_IMODE((tmp_path / "whole").stat().st_mode) == 0o600
    with pytest.raises(ModelFileError, match="does not add up"):
        reopened(with_pairs(fit(), ItemPairs(ITEMS["item"], np.zeros(4, np.int32))), tmp_path)
