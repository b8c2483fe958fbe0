"""Ids and owners that are taken in all at once get what they would get one at a time."""

import gc
import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest
from live.test_stock import serve
from live.test_storage import exchange

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.kernels.live.totals import UNSEEN
from evenrank.models.live.id_names import IdNames
from evenrank.models.live.market.catalogue import RunningCatalogue
from evenrank.models.live.names import Names, id_key
from evenrank.models.live.replicas import sharing

PLAIN = ["a", "A", "7", "007", " a", "None", "b c", "caf\u00e9", "", " ", "a\0", "a\0A", "\0"]
ODD = [*PLAIN, 7, 8.0, 1.5, None, np.nan, "cafe\u0301", "b\u00a0c", "\u00a0", ["x", "y"]]


@pytest.mark.parametrize("spellings", [PLAIN, ODD, [3, 1, 2, -4, 10**30]])
def test_ids_get_the_codes_and_first_spellings_of_one_by_one(spellings):
    rng = np.random.default_rng(0)
    for _ in range(50):
        ids, one_by_one = IdNames("items", 100), Names("items", 100, id_key)
        for length in rng.choice([0, 1, 2, 5, 12, 2500], 4):
            values = [spellings[at] for at in rng.integers(len(spellings), size=length)]
            before, found = len(ids), ids.find(values)
            expected = np.array([one_by_one.code(value) for value in values], int)
            assert ids.codes(values).tolist() == expected.tolist()
            assert found.tolist() == np.where(expected < before, expected, -1).tolist()
            assert (ids.names, ids.keys) == (one_by_one.names, one_by_one.keys)


def test_a_table_that_is_read_again_keeps_its_codes():
    ids = IdNames("items", 10_000)
    ids.column_codes(pl.Series(range(3000)))
    longer = pl.Series([*range(3000), 5, 9000, None])
    assert ids.column_codes(longer).tolist() == [*range(3000), 5, 3000, -1]
    assert ids.column_codes(longer.head(2500).reverse()).tolist() == [*range(2500)][::-1]


def test_ids_that_are_forgotten_leave_all_others_to_be_found():
    rng, ids, expected = np.random.default_rng(2), IdNames("items", 10_000), {}
    for _ in range(100):
        values = rng.integers(5000, size=60).tolist()
        assert ids.codes(values).tolist() == [expected.setdefault(v, len(expected)) for v in values]
        ids.truncate(len(ids) - 20)
        expected = dict(list(expected.items())[:-20])
    assert ids.find(range(5000)).tolist() == [expected.get(value, -1) for value in range(5000)]


def test_ids_past_the_limit_or_not_unicode_are_refused_and_none_is_kept():
    ids = IdNames("items", 2)
    for values, message in [(["a", "b", "c"], "limit is 2"), (["a", "\ud800"], "valid Unicode")]:
        with pytest.raises(InputError, match=message):
            ids.codes(values)
    assert ids.codes(["c"]).tolist() == [0]


def test_the_known_ids_leave_out_later_ones_and_start_an_independent_copy():
    ids, twin = IdNames("items", 9), IdNames("items", 9)
    ids.codes(["a", "b"])
    known = ids.known()
    ids.codes(["c"])
    assert list(known) == known[:] == pickle.loads(pickle.dumps(known)) == ["a", "b"]
    assert known[-1] == "b"
    twin.codes(known)
    assert twin.codes(["d", "c", "a"]).tolist() == [2, 3, 0]
    assert ids.names == ["a", "b", "c"]


def providers_by_item(catalogue):
    return sorted(zip(*(codes.tolist() for codes in catalogue.pairs()), strict=True))


@pytest.mark.parametrize("unnamed", [0, 2])
def test_owners_added_at_once_are_those_added_one_by_one(unnamed):
    rng = np.random.default_rng(1)
    for _ in range(200):
        together, in_turn = RunningCatalogue(None), RunningCatalogue(None)
        for catalogue in (together, in_turn):
            catalogue.make_room(8, 4)
            catalogue.start_from(np.arange(2), np.full(2, unnamed), 2 * unnamed)
        for _ in range(3):
            # Under a model's sizes, an item that first has no provider is counted by its turn.
            items, providers = rng.integers(-1, 8, 6), rng.integers(0 if unnamed else -1, 4, 6)
            together.add_all(items, providers)
            for pair in zip(items.tolist(), providers.tolist(), strict=True):
                in_turn.add(*pair)
            assert providers_by_item(together) == providers_by_item(in_turn)
            for name in ("provider_sizes", "unnamed", "size", "n_providers", "owners"):
                assert np.array_equal(getattr(together, name), getattr(in_turn, name))
        assert (together.owners != UNSEEN).any()


def test_a_replica_that_joins_in_pages_has_the_catalogue_of_the_one_that_wrote(monkeypatch):
    monkeypatch.setattr(sharing, "_PAGE", 7)
    model = Reranker(k=3, provider_floor=0.5, capacity="stock").live(provider="seller")
    rng, writer = np.random.default_rng(0), serve(model, store := Counter())
    for _ in range(12):  # Some items come with no provider, and some with several.
        items = rng.choice(40, 8, replace=False)
        sellers = [("a", "b", "c", None)[at] for at in rng.integers(4, size=8)]
        writer.state.answer(rng.random(8), item=items, provider=sellers, capacity=1 + items % 3)
    exchange(writer, store)
    states = writer.state, serve(model, store).state
    sizes = [s.catalogue.provider_sizes[s.providers.find(list("abc"))].tolist() for s in states]
    assert sizes[0] == sizes[1] and states[0].catalogue.size == states[1].catalogue.size
    values = [[check.value for check in state.checks] for state in states]
    assert values[0] == pytest.approx(values[1]) and gc.isenabled()
