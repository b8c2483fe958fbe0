"""A retry that reaches another replica before the two have exchanged is counted once."""

import asyncio
import json
from contextlib import ExitStack, closing

import numpy as np
import pytest
from server.clients import PATIENCE, exchange_all, unhurried_ledger

from evenrank import Reranker
from evenrank.models.base import fitted_state
from evenrank.server.live.retries import Ticket
from evenrank.server.stores.protocol import StoreDownError

TARGET = {"k": 2, "min_impact": 0.5, "provider_floor": 0.2, "max_per_provider": 1}
COLUMNS = {"group": "team", "provider": "seller", "by": "town"}


def new_state(window=None):
    return fitted_state(Reranker(**TARGET).live(window=window, settle=10**6, **COLUMNS))


def ticket(number, content="same"):
    return Ticket(f"{number:032}", f"{content:>32}")


def ask(ledger, number, *, sign=1, content="same"):
    """Each list brings a new seller, so the totals are laid out anew again and again."""
    scores = sign * np.random.default_rng(number).permutation(4) * 1.0
    rows = {"group": list("abab"), "item": [*"wxy", number], "provider": [*"pqr", number]}

    def answer():
        return json.dumps(ledger.state.answer(scores, segment=number % 2, **rows).tolist())

    return ledger.once(ticket(number, content), answer)


def sorted_cells(table):
    return np.sort(table[np.abs(table) > 1e-9])


@pytest.fixture
def replicas(redis_server):
    with ExitStack() as stack:
        yield lambda state: stack.enter_context(closing(unhurried_ledger(state, redis_server.url)))


@pytest.mark.parametrize("loses_reply", [False, True])
def test_the_second_copy_of_an_answer_leaves_no_trace(replicas, tmp_path, loses_reply):
    def run_and_fail(*arguments):
        del connection.run
        connection.run(*arguments)
        raise StoreDownError("timeout")

    first, second = replicas(new_state()), replicas(new_state())
    with closing(unhurried_ledger(new_state(), str(tmp_path / "state"))) as alone:
        for number in range(12):
            assert ask(first, number) == ask(second, number) == ask(alone, number)
        ask(second, 12), ask(alone, 12)
    if loses_reply:
        (connection := second.store.connection).run = run_and_fail
    exchange_all(first, second)

    assert (first.repeated, second.repeated) == (0, 12)
    expected = alone.state.snapshot().tables
    for ledger in (first, second, replicas(new_state())):
        tables, providers = ledger.state.snapshot().tables, ledger.state.providers
        for name in ("traffic", "groups", "scopes", "crowding", "plain", "scales"):
            assert sorted_cells(tables[name]) == pytest.approx(sorted_cells(expected[name]))
        in_order = providers.find(alone.state.providers.keys)
        assert (tables["providers"][0, 0, in_order] == expected["providers"][0, 0]).all()


def test_two_answers_to_one_request_both_stay_in_the_figures(replicas):
    first, second = replicas(new_state()), replicas(new_state())
    assert ask(first, 0) != ask(second, 0, sign=-1)
    exchange_all(first, second)
    snapshot = first.state.snapshot()
    assert snapshot.lists == 1
    assert snapshot.tables["providers"][0, 0].tolist() == [1, 1, 1, 1]


def test_an_id_with_other_content_is_another_request(replicas):
    first, second = replicas(new_state()), replicas(new_state())
    ask(first, 0), ask(second, 0, content="other")
    exchange_all(first, second)
    assert (first.state.snapshot().lists, second.repeated) == (2, 0)


@pytest.mark.parametrize(("other_scores", "left"), [([2, 1, 0], [1, 2, 2]), ([1, 2, 0], [1, 1, 2])])
def test_each_item_that_may_have_been_shown_spends_its_capacity_once(
    replicas, monkeypatch, other_scores, left
):
    def show(ledger, scores, given=None):
        def answer():
            return json.dumps(ledger.state.answer(scores, item=[*"xyz"]).tolist())

        return json.loads(asyncio.run(ledger.answer(given, answer)))

    monkeypatch.setattr("evenrank.server.leases.keeper.LONGEST_WAIT", PATIENCE)
    first, second = (replicas(fitted_state(Reranker(k=1, capacity=2).live())) for _ in range(2))
    show(first, [2, 1, 0], ticket(0)), show(second, other_scores, ticket(0))
    exchange_all(first, second)
    assert (2 - first.state.catalogue.capacities.shown(slice(3))).tolist() == left
    only_x = [1, -np.inf, -np.inf]
    assert [show(second, only_x) for _ in range(2)] == [[0], []]
