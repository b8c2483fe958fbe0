"""Groups that the fit never saw: in Python, with fitted offsets, live, and on replicas."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from server.clients import client_of, hiring, order_of, sample, service_of, wait_for

from evenrank import Reranker, load
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def table(lists):
    return pl.DataFrame([row | {"query": at} for at, rows in enumerate(lists) for row in rows])


def with_typo(rows):
    return [rows[0] | {"gender": "femal"}, *rows[1:]]


@pytest.mark.parametrize("window", [None, 200])
def test_a_forgotten_row_counts_as_a_blank_one_does(reranker, window, tmp_path):
    lists = hiring(300)
    live = reranker.live(settle=50, window=window)
    rows = table([*lists[:-1], with_typo(lists[-1])]).with_row_index()
    chosen = live.transform(rows)
    assert not live.satisfied_
    live.forget(group="FEMAL")
    live.save(tmp_path / "totals")
    live = load(tmp_path / "totals")

    weights = (1 - 1 / window if window else 1.0) ** (299 - rows["query"].to_numpy())
    is_chosen = np.isin(rows["index"], chosen["index"])
    of_each = [(rows["gender"] == name).to_numpy() for name in ("female", "male")]
    rates = [np.average(is_chosen[mine], weights=weights[mine]) for mine in of_each]
    assert live.checks_[0]["value"] == pytest.approx(min(rates) / max(rates))
    assert live.satisfied_
    live.transform(table([with_typo(lists[0])]))
    assert not live.satisfied_
    for name in ("female", "nobody"):
        with pytest.raises(InputError, match="Those that can are 'femal'"):
            live.forget(group=name)


def test_a_stray_that_meets_the_ratio_passes_only_once_a_table_names_it(reranker):
    rows = table(hiring(300)).with_row_index("item")
    rows = rows.with_columns(
        gender=pl.when(pl.col("item") % 4 == 0).then(pl.lit("other")).otherwise("gender")
    )
    live, unfitted = reranker.live(50), Reranker(k=3, min_impact=0.9).live(50, group="gender")
    live.transform(rows), unfitted.transform(rows)
    assert unfitted.satisfied_ and not live.satisfied_
    assert "the fit never saw 'other'" in live.checks_[0]["note"]
    live.transform(rows.head(10), items=rows.select("item", "gender"))
    assert live.satisfied_


def test_forgetting_a_large_user_group_buys_no_pass():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"query": np.arange(3000) // 10, "score": rng.normal(size=3000)})
    band = pl.col("query") % 3
    # The third band is never offered the category "good".
    is_good = pl.Series(rng.random(3000) < 0.5) & (band < 2)
    rows = rows.with_columns(
        band=pl.format("band {}", band),
        kind=pl.when(is_good).then(pl.lit("good")).otherwise(pl.lit("poor")),
    )
    live = Reranker(k=3, equity=0.3).live(50, user_group="band", category="kind")
    live.transform(rows)
    live.forget(group="band 2")
    assert {check["verdict"] for check in live.checks_} == {"inconclusive"}
    assert "were forgotten while the target was missed" in live.checks_[0]["note"]


def test_replicas_that_forget_at_once_drop_the_group_once_and_late_rows_too(reranker):
    lives, store = [reranker.live(settle=50) for _ in range(3)], Counter()
    replicas = [Replica(fitted_state(live)) for live in lives]

    def sync():
        for replica in replicas * 2:
            store.update(replica.changes())
            for key in replica.stale_keys():
                store.pop(key, None)
            replica.receive(store, has_changes=True)

    def stray_rows():
        snapshots = [fitted_state(live).snapshot() for live in lives]
        return {each.tables["groups"][0, 2, 2] for each in snapshots}

    typo = table([with_typo(hiring(1)[0])])
    lives[0].transform(table(hiring(300))), lives[0].transform(typo)
    sync()
    lives[2].transform(typo)
    lives[0].forget(group="femal"), lives[1].forget(group="femal")
    sync()
    assert stray_rows() == {0} and all(live.satisfied_ for live in lives)
    assert not [key for key in store if key.startswith('["groups"') and 'femal"' in key]
    lives[2].transform(typo)
    sync()
    assert stray_rows() == {1} and not any(live.satisfied_ for live in lives)


@pytest.mark.parametrize("live", [False, True])
def test_a_server_reports_a_stray_without_naming_a_small_one(reranker, live, tmp_path):
    reranker.save(tmp_path / "model")
    lists = hiring(200)
    with service_of(tmp_path / "model", live=live, settle=50 if live else None) as (_, client):
        for rows in [*lists[: 200 if live else 0], with_typo(lists[0])]:
            assert len(order_of(client, rows)) == 3
        assert client.get("/checks").json()["satisfied"] is False
        assert sample(client, "evenrank_stray_groups") == 1
        stray = {"attribute": "gender", "group": None, "resembles": "female"}
        assert client.get("/strays").json() == {"strays": [stray]}
        for page in ("/checks", "/metrics", "/model"):
            assert "femal" not in client.get(page).text.replace("female", "")

        refusals = [client.post("/forget", json={"group": name}) for name in ("male", "nobody")]
        assert refusals[0].status_code == 422 and refusals[0].text == refusals[1].text
        assert client.post("/forget", json={}).status_code == 422
        answer = client.post("/forget", json={"small": True}).json()
        assert answer == {"stored": None, "forgotten": 1}
        assert client.get("/checks").json()["satisfied"] is (True if live else None)
        assert sample(client, "evenrank_stray_groups") == 0

        order_of(client, [{"score": at, "gender": "Woman"} for at in range(30)])
        client.post("/forget", json={"small": True})
        assert [each["group"] for each in client.get("/strays").json()["strays"]] == ["Woman"]
        assert client.post("/forget", json={"group": "woman"}).status_code == 200
        assert client.get("/strays").json() == {"strays": []}


@pytest.mark.parametrize("live", [False, True])
def test_a_refit_accepts_a_stray(reranker, applicants, live, tmp_path):
    reranker.save(path := tmp_path / "model")
    with service_of(path, live=live) as (service, client):
        order_of(client, with_typo(hiring(1)[0]))
        service.reload()
        assert sample(client, "evenrank_stray_groups") == 1
        renamed = pl.when(pl.col("item") < 40).then(pl.lit("femal")).otherwise("gender")
        refit = Reranker(k=3, min_impact=0.9)
        refit.fit(applicants.with_columns(gender=renamed), group="gender").save(path)
        service.reload()
        assert sample(client, "evenrank_stray_groups") == 0


@pytest.mark.parametrize("store", ["file", "redis"])
def test_a_stray_and_its_forgetting_outlast_a_restart(reranker, store, request, tmp_path):
    reranker.save(path := tmp_path / "model")
    state = str(tmp_path / "s") if store == "file" else request.getfixturevalue("redis_server").url
    for strays in (0, 1, 0, 1):
        with service_of(path, live=True, state=state) as (_, client):
            wait_for(client, "evenrank_store_up", 1)
            assert sample(client, "evenrank_stray_groups") == strays
            if strays:
                answer = client.post("/forget", json={"group": "femal"}).json()
                assert answer == {"stored": True, "forgotten": 1}
            else:
                order_of(client, with_typo(hiring(1)[0]))


def test_the_model_s_page_names_no_small_group(applicants, recommender, tmp_path):
    gender = pl.when(pl.col("item") < 29).then(pl.lit("rare")).otherwise("gender")
    model = Reranker(k=3, min_impact=0.5).fit(
        applicants.with_columns(gender=gender), group="gender"
    )
    model.save(tmp_path / "model")
    page = client_of(load(tmp_path / "model")).get("/model")
    assert "rare" not in page.text
    assert {each["group"] for each in page.json()["details"]["offsets"]} == {"female", "male"}
    # Each of its groups has 20 users.
    assert client_of(recommender).get("/model").json()["details"]["user_groups"] == []
