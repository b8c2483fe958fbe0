"""No requests can leave a store that a new replica cannot read, or reads as other totals."""

import json
import random
from contextlib import ExitStack, closing
from itertools import product

import numpy as np
import pytest
from server.clients import exchange_all, live_service, unhurried_ledger

from evenrank import Reranker, reasons
from evenrank.errors import InputError
from evenrank.kernels.live.totals import SENT, UNSENT
from evenrank.limits import MAX_GROUPS
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas import sharing
from evenrank.models.live.replicas.shared_keys import keys_of
from evenrank.models.live.totals import TABLES
from evenrank.server.live.doubts import doubt_of_all

NAMES = [
    *(
        "a",
        "A",
        "a.",
        "a. .",
        "b",
        "",
        " ",
        "\0",
        "a\0",
        "\n",
        "\x1f",
        "\xa0",
        "\u200b",
        ".",
        "...",
    ),
    *("n/a", "N/A.", "unknown", "unknown. ", "null", "None", "nan", "-", "?", "|", "a|b", "a × b"),
    *("×", "é", "e\u0301", "ß", "ẞ", "İ", "ǰ", "ΐ", "ﬁ", "\u0345\u0301", "😀", "\ud800", "\uffff"),
    *(
        '"',
        "\\",
        '"],["',
        "’a’",
        "requests of x",
        "x" * 1000,
        "1",
        "1.0",
        "01",
        "true",
        "yes",
        "no",
    ),
    *(None, True, False, 0, 1, -1, 1.0, 0.1, -0.0, 1e300, 2**63, 10**30),
]
SCORES = [0, 1, -1, 0.5, 2, 1e18, 1.7e308, -1.7e308, 5e-324, 1e-300, 2**64, 10**400]
CAPACITIES = [0, 1, 3, 3, 50, None, -0.0, 2**53 + 1, 1e19, 1.7e308]
CASES = {
    "groups": ({"min_impact": 0.8, "min_exposure": 0.5}, {"group": "one", "by": "list"}),
    "crossed": ({"min_impact": 0.8}, {"group": ["one", "two"], "window": 10}),
    "equity": ({"equity": 0.1}, {"user_group": "list", "category": "one"}),
    "floor": ({"provider_floor": 0.5, "max_per_provider": 2}, {"provider": "one", "by": "list"}),
    "stock": ({"capacity": "stock", "provider_floor": 0.5}, {"provider": "one", "window": 10}),
}


def odd_request(chance):
    def row(item):
        cells = {"item": item, "list": shared, "stock": chance.choice(CAPACITIES)}
        cells |= {"one": chance.choice(NAMES), "two": chance.choice(NAMES[:12])}
        return cells | {"score": chance.choice(SCORES)}

    shared = chance.choice(NAMES)
    return {
        "candidates": list(map(row, chance.sample(NAMES, chance.randint(1, 4)))),
        "k": chance.choice([None, 1, 3, 1000]),
        "request_id": chance.choice([None, chance.random().hex(), *NAMES[:12]]),
    }


def totals_by_key(state):
    """All that is judged, under names. Which groups are paired depends on their order."""
    snapshot, totals = state.snapshot(), {}
    for name in TABLES:
        if not name.startswith("pair_"):
            places = np.nonzero(np.abs(table := snapshot.recent(name)) > 1e-9)
            keys = keys_of(state, name, places, 0, state.roster)
            totals.update(zip(keys, table[places], strict=True))
    shown = state.catalogue.capacities.shown(slice(len(state.items)))
    return totals | {
        key: count for key, count in zip(state.items.keys, shown, strict=True) if count
    }


def fuzz(case, place, folder, seed, requests):
    (target, roles), chance = CASES[case], random.Random(seed)
    model, answered = Reranker(k=2, **target).live(**roles), 0
    with live_service(model, folder, state=place) as (service, client):
        for _ in range(requests):
            body = json.dumps(odd_request(chance))
            reply = client.post(
                "/rerank", content=body, headers={"content-type": "application/json"}
            )
            assert reply.status_code in (200, 400, 422)
            answered += reply.status_code == 200
    ledger = service._live.ledger
    assert answered > requests / 10 and ledger.failures == 0
    assert not ledger.state.totals.cells[[SENT, UNSENT]].any()
    with closing(unhurried_ledger(fitted_state(model), place)) as reader:
        assert totals_by_key(reader.state) == pytest.approx(totals_by_key(ledger.state))
        assert reader.state.snapshot().lists == ledger.counted


@pytest.mark.parametrize(("case", "kind"), list(product(CASES, ["file", "redis"])))
def test_odd_requests_are_read_back(case, kind, tmp_path, request):
    place = request.getfixturevalue("redis_server").url if kind == "redis" else tmp_path / "state"
    fuzz(case, str(place), tmp_path, seed=kind, requests=80)


@pytest.fixture
def replicas(redis_server):
    def replica():
        model = Reranker(k=1, min_impact=0.5).live(group="team", by="town")
        ledger = unhurried_ledger(fitted_state(model), redis_server.url)
        return stack.enter_context(closing(ledger))

    with ExitStack() as stack:
        yield replica


def ask(ledger, teams, town):
    return ledger.once(
        None, lambda: str(ledger.state.answer(range(len(teams)), group=teams, segment=town))
    )


def test_replicas_may_pass_a_limit_on_names_together(replicas):
    first, second = replicas(), replicas()
    for ledger, prefix in [(first, "a"), (second, "b")]:
        ask(ledger, [f"{prefix}{at}" for at in range(MAX_GROUPS)], "here")
    exchange_all(first, second)
    for ledger in (first, second, replicas()):
        assert ledger.is_in_step and not ledger.lacks_totals
        assert ledger.state.snapshot().tables["groups"][0, 2].tolist() == [1] * 2 * MAX_GROUPS
        assert ledger.state.checks
        ask(ledger, ["a1", "b1"], "here")
        with pytest.raises(InputError, match="the limit is 200"):
            ask(ledger, ["a1", "c1"], "here")


def test_totals_that_would_outgrow_the_memory_are_left_out_and_nothing_passes(
    replicas, monkeypatch
):
    monkeypatch.setattr(sharing, "_MOST_SHARED_TALLIES", 50)
    first, second = replicas(), replicas()
    ask(first, list("abcdefghij"), "here")
    for town in range(10):
        ask(second, ["a", "b"], town)
    exchange_all(first, second)
    for ledger in (first, second, replicas()):
        assert ledger.is_in_step and ledger.state.extent.tallies <= 50
        assert doubt_of_all(ledger, 11) == reasons.TOO_MANY_NAMES
        ask(ledger, ["a", "b"], "here")
