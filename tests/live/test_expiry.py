"""Items and providers that have left or faded are forgotten, and no result is the worse for it."""

import numpy as np
import polars as pl
import pytest
from live.turnover import Turnover, figures, shorten_rounds

from evenrank import BalancedSLIM, Reranker, load
from evenrank.models.base import fitted_state

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

FLOOR = {"provider_floor": 0.9}, {"provider": "seller"}
# A target, the keywords of `live`, and how the items come and go.
KINDS = {
    "removed": (*FLOOR, {"removes": True}),
    "updated": (*FLOOR, {"removes": True, "updates": True}),
    "by segment": (FLOOR[0], FLOOR[1] | {"by": "region"}, {"removes": True}),
    "cap": ({"max_per_provider": 1}, {"provider": "seller"}, {}),
    "sold out": (FLOOR[0] | {"capacity": "stock"}, FLOOR[1], {"sells_out": True}),
    "renewing": ({"capacity": 3}, {"capacity_every": 10}, {}),
}


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    shorten_rounds(monkeypatch)


def start(target, keywords):
    return Reranker(k=2, **target).live(settle=20, **keywords)


def held(live):
    return len(fitted_state(live).items) + len(fitted_state(live).providers)


def show(live, items, **columns):
    frame = pl.DataFrame({"item": items, "score": -np.arange(len(items), dtype=float), **columns})
    return live.transform(frame)["item"].to_list()


def pass_time(live, first=0, steps=12, **how):
    return Turnover(**how).play(live, range(first, first + steps))


@pytest.mark.parametrize("kind", KINDS)
def test_the_size_levels_off_and_the_results_are_those_of_a_state_that_never_forgets(
    kind, tmp_path
):
    target, keywords, how = KINDS[kind]
    live, hoarder = start(target, keywords), start(target, keywords)
    fitted_state(hoarder).keeps_ids, sizes = True, []
    for first in (0, 12, 24):
        assert pass_time(live, first, 12, **how) == pass_time(hoarder, first, 12, **how)
        assert figures(live) == figures(hoarder)
        live.save(tmp_path / str(first))
        live = load(tmp_path / str(first))
        sizes.append((held(live), len(fitted_state(live).catalogue.updates.statements())))
    assert sizes[2] <= sizes[1]
    assert held(live) < held(hoarder) / 2
    if kind == "removed":
        assert fitted_state(live).catalogue.ages.departed[""].short


@pytest.mark.parametrize("target", [FLOOR[0], FLOOR[0] | {"capacity": "stock"}])
def test_ids_that_fade_and_return_give_the_same_lists_however_the_stream_is_cut(target, tmp_path):
    stream = Turnover(sells_out=True, cycle=30)
    table = pl.concat(stream.lists(step) for step in range(70))
    whole, cut = (start(target, FLOOR[1] | {"window": 10}) for _ in range(2))
    parts = []
    for turn, part in enumerate(
        table.with_columns(part=pl.col("query") // 37).partition_by("part")
    ):
        parts.append(cut.transform(part.drop("part")))
        if turn % 3 == 2:
            cut.save(tmp_path / str(turn))
            cut = load(tmp_path / str(turn))
    assert whole.transform(table).equals(pl.concat(parts))
    assert whole.checks_ == cut.checks_
    assert held(cut) < table["item"].n_unique()


def test_under_a_window_a_faded_item_earns_its_provider_nothing():
    live = start({"provider_floor": 0.5}, FLOOR[1] | {"window": 10})
    show(live, ["once", "a", "b"], seller=["gone", "a", "b"])
    lists = pl.DataFrame({"query": np.arange(600) // 3, "item": ["a", "b", "c"] * 200})
    live.transform(lists.with_columns(seller="item", score=pl.int_range(600) % 7))
    assert live.satisfied_
    assert live.checks_[0]["n"] == 3


def test_without_a_window_a_floor_keeps_a_faded_item_on_offer():
    live = start(*FLOOR)
    pass_time(live)
    assert fitted_state(live).catalogue.size == Turnover().count(12)


def test_a_removed_item_stays_barred_while_it_comes_or_a_table_lists_it():
    items = pl.DataFrame({"item": ["listed"], "seller": ["x"]})
    live = start({"max_per_provider": 2}, {"provider": "seller", "items": items})
    live.update(remove=["listed", "stale", "gone"])
    for first in range(0, 12, 2):
        pass_time(live, first, 2, removes=True)
        assert show(live, ["stale"], seller=["x"]) == []
    assert show(live, ["listed", "stale", "gone"], seller=["x"] * 3) == ["gone"]


def test_a_spent_stock_is_not_handed_out_again():
    live = start({"capacity": 1}, {})
    assert show(live, ["seat"]) == ["seat"]
    pass_time(live, removes=True)
    assert held(live) < Turnover().count(12)
    assert show(live, ["seat"]) == []


def test_a_capacity_is_kept_while_rows_leave_it_to_earlier_ones():
    live = start({"capacity": "stock"}, {})
    show(live, ["shut", "open"], stock=[0, 1000])
    for first in range(12):
        pass_time(live, first, 1, sells_out=True)
        show(live, ["open"], stock=[None])
    assert show(live, ["shut"], stock=[None]) == []


def test_an_excess_stays_after_its_item_is_removed():
    live = start({"capacity": "stock"}, {})
    fitted_state(live).catalogue.fit_had_limits = True
    for stock in (None, None, 1):
        show(live, ["seat"], stock=[stock])
    live.update(remove=["seat"])
    pass_time(live, removes=True)
    assert (live.checks_[0]["value"], live.checks_[0]["group"]) == (2, "seat")


def test_the_items_that_a_fit_counted_are_not_put_on_offer_again():
    table = Turnover().lists(0)
    live = Reranker(k=2, provider_floor=0.5).fit(table, provider="seller").live(settle=20)
    pass_time(live, removes=True)
    state, fitted = fitted_state(live), table["item"].unique().cast(pl.String).to_list()
    assert len(state.items) < Turnover().count(12)
    assert state.catalogue.offer.is_removed[state.items.find(fitted)].all()
    assert state.items.find(fitted).min() >= 0


def test_the_limits_on_ids_are_never_reached():
    live = start(*FLOOR)
    fitted_state(live).items.limit, fitted_state(live).providers.limit = 60, 40
    pass_time(live, 0, 30, removes=True)
    assert Turnover().count(30) > 2 * 60


def test_a_call_that_fails_forgets_nothing(monkeypatch):
    live, twin = start(*FLOOR), start(*FLOOR)
    for each in (live, twin):
        pass_time(each, 0, 8, removes=True)
    table = pl.concat(Turnover().lists(step) for step in range(8, 20))
    with monkeypatch.context() as patch:
        patch.setattr(live, "_warn_if_newly_missed", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            live.transform(table)
    assert (held(live), figures(live)) == (held(twin), figures(twin))
    assert live.transform(table).equals(twin.transform(table))


def test_a_recommender_forgets_the_items_of_earlier_fits(tmp_path):
    totals, sizes = None, []
    for turn in range(5):
        items = 12 * turn + np.arange(36) * 5 % 12
        log = pl.DataFrame({"user": np.arange(36) // 4, "item": items})
        model = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=9)
        live = model.live(capacity_every=10, totals=totals)
        live.update(remove=[12 * turn])
        for _ in range(2):
            chosen = live.recommend([*range(9)] * 4)["item"]
            assert chosen.is_between(12 * turn + 1, 12 * turn + 11).all()
            live.save(totals := tmp_path / str(turn))
        sizes.append(held(live))
    assert max(sizes) < 3 * 12  # The fit before the last is among the spare.


def test_every_array_that_codes_index_is_compacted():
    live = start(FLOOR[0] | {"capacity": 9}, FLOOR[1])
    live.update(items=Turnover().rows(range(1000, 1400)))
    live.update(remove=range(1000, 1400))
    pass_time(live, removes=True)
    catalogue = fitted_state(live).catalogue
    parts = [catalogue, catalogue.capacities, catalogue.offer, catalogue.dues, catalogue.ages]
    values = [each for part in parts for each in vars(part).values()]
    values += [each for value in values if isinstance(value, dict) for each in value.values()]
    assert max(len(each) for each in values if isinstance(each, np.ndarray)) < 200
