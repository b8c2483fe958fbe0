"""What is known of items has to outlast a save, a reload and a restart, on every replica."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from live.streams import start, stream
from live.test_storage import exchange

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.fairness.checks import all_pass
from evenrank.models.live.replicas.sharing import Replica
from evenrank.models.live.starting import new_state, take_in

ROWS = pl.DataFrame({"item": [1, 2, 3], "score": [3.0, 2.0, 1.0]})


def serve(model, store):
    """In the order of a server's start."""
    replica = Replica(new_state(model, None, None))
    exchange(replica, store)
    take_in(replica.state, model)
    return replica


def with_capacity(limit):
    return Reranker(k=1, capacity="cap").live(items=ROWS.select("item", cap=limit))


def state_capacity(replica, limit):
    replica.state.answer([-np.inf, 0], item=[1, "other"], capacity=[limit, None])


def capacity(replica):
    return replica.state.catalogue.limits[replica.state.names["item"].code(1)]


def sellers(*names):
    return ROWS.select("item", seller=pl.Series(names))


def test_a_floor_on_cut_lists_needs_a_catalogue_or_the_users_word(reopened):
    cut, floor = stream(0, lists=60, size=4), {"provider_floor": 0.1}
    items = cut.select("item", "seller").unique()
    fits = [
        Reranker(k=4, **floor).fit(cut, provider="seller", items=listed) for listed in (None, items)
    ]
    for live, passes in [
        (start(floor), False),
        (start(floor, items=items), True),
        (start(floor | {"whole_pool": True}), True),
        (fits[0].live(), False),
        (reopened(fits[0]).live(), False),
        (reopened(fits[1]).live(), True),
    ]:
        live.transform(cut)
        assert live.satisfied_ == reopened(live).satisfied_ == passes


def test_a_fitted_group_that_never_comes_does_not_pass():
    table = stream(1, lists=100)
    for target, gone in [({"min_impact": 0.5}, "team"), ({"equity": 1.0}, "gender")]:
        named = {"group": "team", "user_group": "gender", "category": "genres"}
        more = table.with_columns(
            pl.when(pl.col("query") < 30).then(pl.lit("x")).otherwise(gone).alias(gone)
        )
        live = Reranker(k=4, **target).fit(more, **named).live(20)
        live.transform(table)
        assert not live.satisfied_
        assert "'x' has no" in live.checks_[0]["note"]


def test_a_reload_and_a_restart_keep_what_requests_said_of_providers(reopened):
    fit = Reranker(k=2, provider_floor=0.5, max_per_provider=1)
    model = reopened(fit.fit(sellers("a", "b", "c").with_columns(score=1.0), provider="seller"))
    first = serve(model, store := Counter())
    first.state.answer([4, 3, 2, 1], item=[1, 4, 5, 2], provider=["a", "a", "a", "b"])
    first.state.answer([2, 1], item=[5, None], provider=["b", "no ids"])
    exchange(first, store)
    take_in(first.state, model)
    for state in (first.state, serve(model, store).state):
        names = state.names["provider"].names
        sizes = dict(zip(names, state.catalogue.provider_sizes[: len(names)], strict=True))
        assert sizes == {"a": 3, "b": 2, "c": 1, "no ids": 0}
        assert sorted(state.answer([900, 800, 0], item=[1, 4, 2]).tolist()) == [0, 2]


def test_the_last_stated_capacity_holds_on_every_replica_and_after_a_reload(reopened):
    model, store = reopened(with_capacity(10)), Counter()
    replicas = [serve(model, store), serve(model, store)]
    for at, limit in enumerate([50, 2, 50, 10, 3]):
        state_capacity(replicas[at % 2], limit)
        for replica in [*replicas, *replicas]:
            exchange(replica, store)
            take_in(replica.state, model)
        assert [*map(capacity, [*replicas, serve(model, store)])] == [limit] * 3
    assert sum(key.startswith('["limit"') for key in store) == 1


@pytest.mark.parametrize(("stated", "listed", "expected"), [(20, 5, 5), (2, 5, 2), (None, 30, 30)])
def test_between_a_request_and_a_changed_file_the_lower_capacity_holds(
    reopened, stated, listed, expected
):
    replica = serve(reopened(with_capacity(10)), store := Counter())
    state_capacity(replica, stated)
    exchange(replica, store)
    take_in(replica.state, changed := reopened(with_capacity(listed)))
    assert capacity(replica) == capacity(serve(changed, store)) == expected


def test_candidates_may_not_contradict_a_table_of_items_that_is_held(reopened):
    live = with_capacity(2)
    with pytest.raises(InputError, match=r"more than one 'cap': 2 in the table .* 50 on a"):
        live.transform(ROWS.with_columns(cap=50))
    live.transform(ROWS.with_columns(cap=pl.Series([2, None, 2])))
    reopened(live).transform(ROWS.with_columns(cap=50))
    live.transform(
        ROWS.with_columns(cap=pl.Series([2, 9, 9])), items=ROWS[:1].select("item", cap=2)
    )


def test_a_fitted_capacity_that_nobody_states_again_does_not_pass(reopened):
    model = reopened(Reranker(k=1, capacity="cap").fit(ROWS.with_columns(cap=5)))
    state = new_state(model, None, None)
    for item, limit, passes in [(1, 5, True), (2, None, False), (2, 5, True)]:
        state.answer([1], item=[item], capacity=[limit])
        assert all_pass(state.checks) == passes
    for limit in (None, None, 1):  # The capacity that was missing turns out to be exceeded.
        state.answer([1], item=[3], capacity=[limit])
    assert state.checks[0].verdict == "fail"
    live = reopened(model.live())
    live.transform(ROWS.with_columns(query=pl.col("item"), cap=pl.Series([5, None, 5])))
    assert not live.satisfied_


def test_a_new_table_of_items_moves_an_item_to_its_provider(reopened):
    capped = Reranker(k=2, max_per_provider=1, provider_floor=0.1)
    live = capped.live(provider="seller", items=sellers("a", "b", "c"))
    served = new_state(reopened(live), None, None)
    live.transform(ROWS, items=sellers("a", "a", "c"))
    live = reopened(live)
    take_in(served, live)
    assert live.transform(ROWS)["item"].to_list() == [1, 3]
    assert live.satisfied_
    assert served.answer([3, 2, 1], item=[1, 2, 3]).tolist() == [0, 2]


def test_the_same_table_of_items_keeps_a_second_provider(reopened):
    items = sellers("a", "b", "c")
    live = Reranker(k=3, provider_floor=0.1).live(provider="seller", items=items)
    live.transform(ROWS[:1].with_columns(seller=pl.lit("second"), score=-np.inf))
    live = reopened(live)
    live.transform(ROWS, items=items)
    assert (live.checks_[0]["group"], live.satisfied_) == ("second", False)


def test_a_reloaded_live_file_brings_the_providers_of_its_fit(reopened):
    floor = Reranker(k=3, provider_floor=0.1)
    state = new_state(reopened(floor.live(provider="seller")), None, None)
    state.answer([2, 1], item=[1, 2], provider=["a", "b"])
    floor.fit(ROWS, provider="seller", items=sellers("a", "b", "c"))
    take_in(state, reopened(floor.live()))
    state.answer([2, 1], item=[1, 2], provider=["a", "b"])
    assert (state.checks[0].group, state.checks[0].verdict) == ("c", "fail")
