"""The limit on a list's changes holds for every kind of request to a recommender."""

import json
from copy import copy
from functools import cache

import polars as pl
import pytest
from fastapi.testclient import TestClient
from recommender.tail import GOODS, LOG, share

from evenrank import BalancedSLIM, load
from evenrank.server.app import create_app

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
FLOOR = {"provider_floor": 0.5, "provider": "seller", "items": GOODS}
SHARE = {"min_share": {"indie": 0.3}, "group": "maker", "items": GOODS}
# Nobody else has bought what this user has, so they have no scores.
WITH_LONER = pl.concat([LOG, pl.DataFrame({"user": "loner", "item": "odd"})])


@cache
def plain():
    return BalancedSLIM(l1=0.1, l2=5).fit(WITH_LONER)


def most_changed(lists, before):
    return lists.join(before, on=["user", "item"], how="anti")["user"].value_counts()["count"].max()


@pytest.mark.parametrize("target", [FLOOR, SHARE, FLOOR | {"max_per_provider": 4}])
def test_every_request_keeps_the_limit(target, tmp_path):
    copy(plain()).meet(**target, max_changed=4).save(tmp_path / "model")
    model, free = load(tmp_path / "model"), copy(plain()).meet(**target, max_changed=None)
    assert model.satisfied_
    barred = GOODS["item"][:20]
    for request, limit in [
        ({}, 4),
        ({"history": WITH_LONER}, 4),
        ({"barred": barred}, 4),
        ({"allowed": GOODS["item"][20:]}, 4),
        ({"k": 5}, 2),
    ]:
        before = plain().recommend(**request)
        assert most_changed(model.recommend(**request), before) == limit
        assert most_changed(free.recommend(**request), before) > limit


def test_what_a_cap_replaces_counts_toward_the_limit_for_a_new_user():
    model = copy(plain()).meet(**FLOOR, max_per_provider=1)
    before = plain().recommend(history=LOG)
    forced = (
        before.join(GOODS, on="item").group_by("user").agg(seller=10 - pl.col("seller").n_unique())
    )
    changed = model.recommend(history=LOG).join(before, on=["user", "item"], how="anti")
    counts = changed["user"].value_counts().join(forced, on="user")
    assert counts["seller"].max() > 5 > counts["seller"].min()
    assert (counts["count"] <= counts["seller"].clip(5)).all()


def test_only_an_unknown_users_popular_items_go_over_it():
    fans = [
        pl.DataFrame({"user": f"fan{at}", "item": GOODS["item"][200 + at : 208 + at]})
        for at in range(30)
    ]
    log = pl.concat([WITH_LONER, *fans])
    before = BalancedSLIM(l1=0.1, l2=5).fit(log)
    model = copy(before).meet(**SHARE | {"min_share": {"indie": 0.25}}, max_changed=2)
    assert model.satisfied_ and model.fix_.offsets.max_changed == 2
    for request in ({"user": "loner"}, {"history": ["odd"]}):
        assert len({*model.top_items(**request).items} - {*before.top_items(**request).items}) <= 2
    assert share(model.top_items("stranger").items) == 0.3


def test_the_commands_and_the_server_keep_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WITH_LONER.write_csv("log.csv")
    GOODS.write_csv("goods.csv")
    line = "log.csv --items goods.csv --provider seller --provider-floor 0.5 --l1 0.1 --l2 5"
    assert cli("train", "recommender", *line.split(), "--max-changed", 3, "-o", "m").status == 0
    assert most_changed(load("m").recommend(), plain().recommend()) == 3
    client, changes = TestClient(create_app(load("m"), token=None, hosts=None)), []
    for history in LOG.group_by("user", maintain_order=True).agg("item")["item"][:20].to_list():
        items = client.post("/recommend", json={"history": history}).json()["items"]
        changes.append(len({*items} - {*plain().top_items(history=history).items}))
    assert max(changes) == 3
    sweep = "--folds 2 --max-changed 3,none --json"
    result = json.loads(cli("evaluate", "recommender", *line.split(), *sweep.split()).out)
    limited, free = (
        system["fixes"][0]["cost"]["most_changed"] for system in result["systems"][-2:]
    )
    assert limited == 3 < free
