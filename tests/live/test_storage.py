"""Saved totals, and totals that replicas share."""

import copy
from collections import Counter

import numpy as np
import pytest
from live.streams import each_list, start, stream, values

from evenrank import load
from evenrank.errors import InputError, ModelFileError
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica
from evenrank.storage.file import read_model, save_model


@pytest.fixture
def saved(tmp_path):
    live = start("all", 10, by="family", window=10)
    live.transform(stream(0, lists=20))
    live.save(tmp_path / "state")
    return tmp_path / "state"


def test_a_truncated_or_altered_file_is_refused(saved):
    whole = saved.read_bytes()
    for damaged in [whole[:-9], whole[:100], whole[:-1] + bytes([whole[-1] ^ 1])]:
        saved.write_bytes(damaged)
        with pytest.raises(ModelFileError):
            load(saved)


def test_every_array_is_checked_behind_a_valid_checksum(saved):
    stored = read_model(saved)
    for name, array in stored.arrays.items():
        wrong = [np.append(array, array.dtype.type(1)), array.astype(np.float32)]
        if array.size and array.dtype != np.uint8 and not name.endswith(("strain", "settled")):
            wrong.append(np.full_like(array, -5))
        for damaged in wrong:
            save_model(saved, stored.kind, stored.fields, stored.arrays | {name: damaged})
            with pytest.raises(ModelFileError):
                load(saved)


@pytest.mark.parametrize(
    "change",
    [
        {"settle": 0},
        {"window": "1"},
        {"era": 3},
        {"columns": {"group": None}},
        {"columns": {"category": None}},
        {"catalogue": {"size": 1}},
        {"target": {"k": 4}},
        {"target": {"k": 4, "min_share": {"other": 0.1}}},
    ],
)
def test_fields_that_do_not_fit_are_refused(saved, change):
    stored = read_model(saved)
    if "catalogue" in change:
        change = {"catalogue": stored.fields["catalogue"] | change["catalogue"]}
    if "columns" in change:
        target = stored.fields["target"]
        change = {"target": target | {"columns": target["columns"] | change["columns"]}}
    save_model(saved, stored.kind, stored.fields | change, stored.arrays)
    with pytest.raises(ModelFileError):
        load(saved)


def test_the_file_holds_no_query(tmp_path):
    live = start("equity")
    live.transform(
        stream(1, lists=9).with_columns(query="person " + stream(1, lists=9)["query"].cast(str))
    )
    live.save(tmp_path / "state")
    assert b"person" not in (tmp_path / "state").read_bytes()


def test_the_fingerprint_tells_what_the_totals_mean():
    def of(*target, **more):
        return fitted_state(start(*target, **more)).settings.fingerprint

    assert of("impact") == of("impact", settle=7)
    others = of("exposure"), of("impact", k=5), of("impact", window=50), of("impact", group="x")
    assert len({of("impact"), *others}) == 5


def exchange(replica, store):
    store.update(replica.changes())
    for key in replica.stale_keys():
        del store[key]
    replica.receive(store, has_changes=True)


def send(live, rows):
    named = {"group": "team", "category": "genres", "provider": "seller", "item": "item"}
    named = {role: rows[column].to_list() for role, column in named.items()}
    return fitted_state(live).answer(
        rows["score"].to_numpy(), user_group=rows["gender"][0], **named
    )


@pytest.mark.parametrize("window", [None, 10])
def test_replicas_that_share_after_every_list_act_as_one(window):
    alone, *several = (start("all", 50, window=window) for _ in range(3))
    replicas, store = [Replica(fitted_state(live)) for live in several], Counter()
    for at, rows in enumerate(
        each_list(stream(2, lists=1100 if window else 80, size=8, late=True))
    ):
        if at % 50 == 0 or not window:
            for replica in [*replicas, *replicas]:
                exchange(replica, store)
        live = several[(at // 50 if window else at) % 2]
        assert send(live, rows).tolist() == send(alone, rows).tolist()
    for replica in [*replicas, *replicas]:
        exchange(replica, store)
    for live in several:
        assert values(live) == {
            key: (pytest.approx(value), verdict) for key, (value, verdict) in values(alone).items()
        }
    assert not any(",0,null," in key for key in store) or not window


def test_four_replicas_that_share_now_and_then_meet_the_target():
    several = [start({"min_impact": 0.9, "equity": 0.1}, 600) for _ in range(4)]
    replicas, store = [Replica(fitted_state(live), 4) for live in several], Counter()
    for at, rows in enumerate(each_list(stream(3, lists=1500))):
        send(several[at % 4], rows)
        if at % 5 == 0:
            exchange(replicas[at % 4], store)
    for replica in [*replicas, *replicas]:
        exchange(replica, store)
    assert all(live.satisfied_ and live.checks_[0]["n"] == 1500 * 15 for live in several)


def test_changes_count_until_they_are_acknowledged_and_then_only_once():
    live, lists = start("impact"), each_list(stream(4, lists=2))
    replica = Replica(fitted_state(live), 4)
    send(live, lists[0])
    sent = copy.copy(replica.changes())
    send(live, lists[1])
    assert (replica.changes(), live.checks_[0]["n"]) == (sent, 30)
    replica.receive(sent, has_changes=True)
    assert live.checks_[0]["n"] == 30


@pytest.mark.parametrize(
    "shared",
    [{"x": 1}, {'["groups",0,null,9,"a"]': 1}, {'["groups",0,null,0,"a"]': np.nan}, {"[1,2]": 1}],
)
def test_damaged_shared_totals_are_refused(shared):
    live = start("impact")
    with pytest.raises(InputError, match="damaged"):
        Replica(fitted_state(live)).receive(shared, has_changes=False)
    assert live.checks_ == start("impact").checks_
