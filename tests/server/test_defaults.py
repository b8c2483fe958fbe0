"""What a server does with no flags, and what its /checks say of traffic that it did not count."""

import shutil
import stat
from collections import Counter

import pytest
from server.clients import hiring, order_of, sample, service_of, wait_for

from evenrank import Reranker
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
ROWS = [{"item": f"item-{at}", "score": -at} for at in range(12)]


@pytest.fixture
def path(market, tmp_path):
    Reranker(k=1, capacity=4).fit(market).save(tmp_path / "model")
    return tmp_path / "model"


def firsts(client, count):
    return [order_of(client, ROWS)[0] for _ in range(count)]


def test_a_capacity_holds_across_a_restart_with_no_flag(path):
    shown = Counter()
    for _ in range(2):
        with service_of(path) as (_, client):
            shown.update(firsts(client, 15))
            assert client.get("/checks").json()["source"] == "running"
    assert shown == dict.fromkeys(range(7), 4) | {7: 2}
    assert stat.S_IMODE(path.with_suffix(".state").stat().st_mode) == 0o600


def test_a_floor_is_live_and_a_ratio_is_not(market, reranker, tmp_path):
    floor = Reranker(k=3, provider_floor=0.5).fit(market, provider="agency")
    for name, model, source in [("floor", floor, "running"), ("ratio", reranker, "fitted")]:
        model.save(tmp_path / name)
        with service_of(tmp_path / name) as (_, client):
            assert client.get("/checks").json()["source"] == source
    assert [each.name for each in tmp_path.glob("*.state")] == ["floor.state"]


def test_a_default_state_that_cannot_be_used_names_the_ways_out(path, market):
    def refusal():
        with pytest.raises(InputError, match="--state names another place, and --no-state") as why:
            service_of(path).__enter__()
        return str(why.value)

    with service_of(path):
        assert "another server is using" in refusal()
    Reranker(k=1, capacity=5).fit(market).save(path)
    assert "holds the totals of another target" in refusal()
    path.with_suffix(".state").unlink()
    path.with_suffix(".state").symlink_to(path.parent / "absent" / "state")
    assert "cannot write" in refusal()


def test_a_target_that_cannot_be_live_names_the_way_out(market, tmp_path):
    model = Reranker(k=3, capacity=9, min_impact=0.8, min_group_share=0.02)
    model.fit(market, group="gender").save(tmp_path / "model")
    with pytest.raises(InputError, match="--no-live serves the fitted offsets"):
        service_of(tmp_path / "model").__enter__()


@pytest.mark.parametrize(
    ("flag", "satisfied", "note"),
    [("no_state", False, "no state is kept"), ("no_live", None, "this figure is of the fit")],
)
def test_opting_out_keeps_a_capacity_from_passing(path, flag, satisfied, note):
    with service_of(path, **{flag: True}) as (_, client):
        firsts(client, 30)
        answer = client.get("/checks").json()
    (check,) = [each for each in answer["checks"] if each["metric"] == "capacity_used"]
    assert (answer["satisfied"], check["verdict"]) == (satisfied, "inconclusive")
    assert check["note"].startswith(note)
    assert not path.with_suffix(".state").exists()


def test_a_reload_that_brings_a_capacity_goes_live(reranker, market, tmp_path):
    reranker.save(path := tmp_path / "model")
    with service_of(path) as (service, client):
        Reranker(k=1, capacity=4).fit(market).save(path)
        service.reload()
        assert firsts(client, 6) == [0, 0, 0, 0, 1, 1]
        assert sample(client, "evenrank_store_up") == 1
    with service_of(path) as (_, client):
        assert firsts(client, 3) == [1, 1, 2]


def test_fitted_checks_are_satisfied_only_until_a_request_is_answered(reranker, tmp_path):
    reranker.save(tmp_path / "model")
    with service_of(tmp_path / "model") as (service, client):
        client.post("/rerank", json={"candidates": []})
        assert client.get("/checks").json()["satisfied"] is True
        order_of(client, hiring(1)[0])
        service.reload()
        assert client.get("/checks").json()["satisfied"] is None


def test_a_moved_file_withholds_the_pass_until_it_is_back(path):
    with service_of(path) as (_, client):
        firsts(client, 30)
        assert sample(client, "evenrank_target_met") == 1
        moved = path.with_suffix(".state").rename(path.with_suffix(".moved"))
        wait_for(client, "evenrank_target_met", 0)
        assert "was moved" in client.get("/checks").json()["checks"][0]["note"]
        moved.rename(path.with_suffix(".state"))
        wait_for(client, "evenrank_target_met", 1)


def test_a_kill_amid_traffic_withholds_the_pass_and_a_stop_does_not(path, monkeypatch):
    # Only requests then cause an exchange, so the copy is what a kill amid traffic would leave.
    monkeypatch.setattr("evenrank.server.live.ledger._SECONDS_BETWEEN_SYNCS", None)
    with service_of(path) as (_, client):
        firsts(client, 30)
    with service_of(path) as (_, client):
        assert client.get("/checks").json()["satisfied"] is True
        firsts(client, 1)
        wait_for(client, "evenrank_unstored_requests", 0)
        for each in path.parent.glob("model.state*"):
            shutil.copy(each, str(each).replace("model.state", "killed"))
    with service_of(path, state=str(path.parent / "killed")) as (_, client):
        answer = client.get("/checks").json()
    assert (answer["requests"], answer["satisfied"]) == (31, False)
    assert "was killed" in answer["checks"][0]["note"]
