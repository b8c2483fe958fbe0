"""Totals that a server of an earlier release stored open here with that release's answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from server.clients import service_of
from server.record_states import CASES, conversation, restore_keys

from evenrank import Reranker, reasons
from evenrank.models.base import fitted_state
from evenrank.models.live.market.offer import Offer

SAVED = sorted((Path(__file__).parent / "saved_states").glob("*/*.evenrank"))

# Release 0.1.0 gave these. A store is refused under any other fingerprint than its own.
FINGERPRINTS = [
    (
        {"min_impact": 0.9},
        {"group": "gender"},
        "6f14755715115d55b73e1e3bf065c2fc4489c6872b33e22893dac3067dbaaf35",
    ),
    (
        {"k": 5, "min_impact": 1, "min_exposure": 0},
        {"group": ["gender", "age"], "by": "job", "window": 200},
        "c1d74612b5986c717aa81ae5453bf6b959b04352f7bbd7b4309accaa33918310",
    ),
    (
        {"equity": 0.1},
        {"user_group": "income", "category": "aisle", "group": "unused"},
        "ce4d5bfdaa615396d87b42457c4307653b076f4146a07ad0956e9e3c8f92905e",
    ),
    (
        {"equity": 0.1, "only_categories": ["Produce", "DAIRY"]},
        {"user_group": "income", "category": "aisle"},
        "4adb65b00fbe1e6a78e28f6a2aea33469ba29def725b25178f81e942f98fdd64",
    ),
    (
        {"min_share": {"Small": 0.2}, "max_share": {"large": 0.5, "small": 0.9}},
        {"group": "size", "unknown": ["N/A", "?"]},
        "7dd10b5b504e40051de2764797843780e6e5f760cfad4bab38bd5db125df64e3",
    ),
    (
        {"max_share": {"large": 0.5}, "share_of": "exposure"},
        {"group": "size"},
        "4ed1415f851b6899ea4dcab04eba91f70286ceca867ada01e77ff335f5e61ab3",
    ),
    (
        {"provider_floor": 0.5, "max_per_provider": 2, "capacity": 100},
        {"provider": "seller"},
        "fcc0eb1b7db916134260909aed9761600f3e35ebf5ea47edce2d0d6ee167fd4a",
    ),
    (
        {"provider_floor": 1, "provider_shares": "equal", "whole_pool": True},
        {"provider": "seller"},
        "f6c506ce4b98e01fd7a5409aa6c3c5f086d37f7becbfcd5ab9c2af5f61c7cb00",
    ),
    (
        {"capacity": "stock"},
        {"item": "sku", "score": "p"},
        "67f8df3b42d5b471afdf8bdf235b154168afceb9f7c3db6564d4b6649537f1a1",
    ),
]


def test_the_fixtures_are_there():
    assert {path.stem for path in SAVED} == set(CASES)


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("model", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_totals_give_the_answers_of_their_release(
    model, store, request, tmp_path, monkeypatch
):
    recorded = json.loads(model.with_suffix(".answers.json").read_text())
    if store == "sqlite":
        place = str(shutil.copy(model.with_suffix(".sqlite"), tmp_path))
    else:
        place = request.getfixturevalue("redis_server").url
        restore_keys(place, json.loads(model.with_suffix(".redis.json").read_text()))
    flag, number = recorded["flags"]
    options = {flag.removeprefix("--").replace("-", "_"): int(number)}

    metrics = {check["metric"] for check in recorded["checks"]["checks"]}
    if model.parent.name == "0.1.0" and "provider_floor" in metrics:
        with service_of(model, live=True, state=place, **options) as (_, client):
            retry = conversation(client, recorded["route"], recorded["requests"][:1])
        assert retry["checks"] == retry["later_checks"] == recorded["checks"]
        assert retry["answers"] == recorded["answers"][:1]
        # That release went on owing a floor for items that were spent, and nothing else differs.
        monkeypatch.setattr(Offer, "_lacking", lambda _, __, items: np.zeros(len(items), bool))

    with service_of(model, live=True, state=place, **options) as (_, client):
        said = conversation(client, recorded["route"], recorded["requests"])

    assert said["checks"] == recorded["checks"]
    for check in recorded["later_checks"]["checks"]:
        if (check["metric"], check["verdict"]) == ("slots_filled", "fail"):
            check["note"] = reasons.SHORT_FOR_GOOD.public()  # That release gave no cause.
    assert said["later_checks"] == recorded["later_checks"]
    for answer, expected in zip(said["answers"], recorded["answers"], strict=True):
        assert answer.pop("scores", []) == pytest.approx(expected.pop("scores", []))
        assert answer == expected
    # The first request repeats one that the store remembers, and so is not counted again.
    counted = said["later_checks"]["requests"] - said["checks"]["requests"]
    assert counted == sum("remove" not in request for request in recorded["requests"]) - 1


@pytest.mark.parametrize(("target", "arguments", "fingerprint"), FINGERPRINTS)
def test_the_same_settings_keep_their_fingerprint(target, arguments, fingerprint):
    live = Reranker(**target).live(**arguments)
    assert fitted_state(live).settings.fingerprint == fingerprint
