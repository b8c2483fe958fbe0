"""`serve --live --target`: one file drives the server as it does the other commands."""

import json
import signal
from collections import Counter

import numpy as np
import polars as pl
import pytest
from server.clients import order_of, sample, service_of, serving

from evenrank import BalancedSLIM, Reranker, Target

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
TARGET = """
k = 4
provider_floor = 0.6
max_per_provider = 2
equity = 0.1
only_categories = ["PRODUCE"]

[columns]
provider = "seller"
user_group = "income"
category = "department"
"""
LISTS, SELLERS = 600, 8


class Shop:
    """Scores favour the first sellers, produce for high incomes and dairy for low ones."""

    def __init__(self, folder):
        rng, ids = np.random.default_rng(0), np.arange(48)
        departments = np.array(["PRODUCE", "DAIRY", "BAKERY"])[ids % 3]
        self.items = pl.DataFrame({"item": ids, "seller": ids // 6, "department": departments})
        self.users = pl.DataFrame({"user": range(LISTS), "income": ["low", "high"] * (LISTS // 2)})
        user = np.repeat(np.arange(LISTS), 16)
        item = np.concatenate([rng.choice(ids, 16, replace=False) for _ in range(LISTS)])
        score = rng.normal(size=len(item)) - item / 16 + (item % 3 == 1 - user % 2)
        self.candidates = pl.DataFrame({"user": user, "item": item, "score": score})
        self.folder, self.target = folder, folder / "target.toml"
        self.target.write_text(TARGET)
        self.tables = {name: self.written(name, getattr(self, name)) for name in ("users", "items")}
        self.flags = ["--target", self.target, "--users", self.tables["users"]]
        self.flags += ["--items", self.tables["items"]]

    def written(self, name, table):
        table.write_csv(self.folder / f"{name}.csv")
        return self.folder / f"{name}.csv"

    def joined(self):
        joined = self.candidates.join(self.items, on="item", maintain_order="left")
        return joined.join(self.users, on="user", maintain_order="left")

    def service(self, model=None, **options):
        return service_of(model, **{"live": True, "target": self.target, **self.tables} | options)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.delenv("EVENRANK_TOKEN", raising=False)
    return Shop(tmp_path)


def served(client, table):
    lists = []
    for rows in table.partition_by("user", maintain_order=True):
        lists.append(rows[order_of(client, rows.to_dicts())].with_row_index("rank", 1))
    return pl.concat(lists)


def plain_count(lists):
    """The three figures of the target, counted from the rows."""
    rows = lists.select("user", "item").rows()
    slots = Counter(item // 6 for _, item in rows)
    produce = Counter(user % 2 for user, item in rows if item % 3 == 0)
    return {
        "equity": min(produce.values()) / max(produce.values()),
        "provider_floor": min(slots[seller] for seller in range(SELLERS)) / (len(rows) / SELLERS),
        "rows_per_provider": max(Counter((user, item // 6) for user, item in rows).values()),
    }


def exact_audit(cli, shop, lists):
    """Its exit status, and its three figures of the target."""
    run = cli("audit", shop.written("lists", lists), *shop.flags, "--exact", "--strict", "--json")
    figures = {}
    for finding in json.loads(run.out)["findings"]:
        metric, value = finding["metric"], finding["value"]
        if (metric, finding["category"]) == ("equity", "PRODUCE"):
            figures[metric] = min(value, 1 / value)
        elif metric in ("provider_floor", "rows_per_provider"):
            figures[metric] = value
    return run.status, figures


def monitored(cli, shop, lists):
    """The monitor's status, and its exit status if every check has to be watched and quiet."""
    log = shop.written("log", lists.with_columns(week=pl.col("user") // 100))
    run = cli("monitor", log, *shop.flags, "--period", "week", "--strict", "--json")
    return json.loads(run.out)["status"], run.status


def test_one_file_drives_rerank_audit_serve_and_monitor_and_they_agree(cli, shop):
    candidates, output = shop.written("candidates", shop.candidates), shop.folder / "out.csv"
    assert cli("rerank", candidates, *shop.flags, "-o", output).status == 0
    batch = pl.read_csv(output)
    live = "--live", "--settle", "200"
    assert cli("rerank", candidates, *shop.flags, *live, "-o", output).status == 0
    replayed = pl.read_csv(output)
    with serving(*live, *shop.flags) as (_, client):
        answered = served(client, shop.candidates)
        told = client.get("/checks").json()

    assert answered["user", "item", "rank"].rows() == replayed["user", "item", "rank"].rows()
    assert told["satisfied"]
    running = {check["metric"]: check["value"] for check in told["checks"]}
    assert running == pytest.approx(plain_count(answered), abs=5e-4)
    for lists in (batch, answered):
        counted = plain_count(lists)
        assert counted["equity"] >= 1 / 1.1 and counted["provider_floor"] >= 0.6
        assert counted["rows_per_provider"] <= 2
        assert exact_audit(cli, shop, lists) == (0, pytest.approx(counted))
        # Dairy is far from parity, but nobody promised that.
        assert monitored(cli, shop, lists) == ("no alarm", 0)

    best = shop.candidates.sort("user", -pl.col("score")).group_by("user").head(4).sort("user")
    assert exact_audit(cli, shop, best) == (3, pytest.approx(plain_count(best)))
    assert monitored(cli, shop, best) == ("alarm", 3)


def test_side_tables_give_the_same_lists_as_sending_every_column(shop):
    count = 16 * 80
    with shop.service(settle=20) as (_, client):
        looked_up = served(client, shop.candidates.head(count))
        details = client.get("/model").json()["details"]
    with shop.service(settle=20, no_state=True) as (_, client):
        assert served(client, shop.joined().head(count))["item"].equals(looked_up["item"])
    live = Reranker(target=shop.target).live(20, users=shop.users, items=shop.items)
    assert live.transform(shop.candidates.head(count))["item"].equals(looked_up["item"])
    assert live.target_ == Target.load(shop.target)
    assert details["columns"] == ["score"]
    assert details["side_columns"] == {"seller": "item", "department": "item", "income": "user"}


def test_a_column_that_can_be_neither_read_nor_looked_up_is_refused(shop):
    def refusal(client, **row):
        answer = client.post("/rerank", json={"candidates": [{"score": 1, **row}]})
        return answer.status_code == 422 and answer.json()["detail"]

    with shop.service() as (_, client):
        assert refusal(client, item=1) == "candidates.0 needs 'income', or 'user' to look it up"
        assert not refusal(client, item=1, user="unlisted")
        assert "the table of items lacks its item" in refusal(client, item="unlisted", user=1)
        assert not refusal(client, item=1, income="low")
    shared = pl.concat([shop.items, shop.items.head(1).with_columns(seller=pl.col("seller") + 1)])
    with shop.service(items=shop.written("shared", shared)) as (_, client):
        assert refusal(client, item=0, user=1) == (
            "candidates.0 needs 'seller', as the table of items gives its item several"
        )
        assert not refusal(client, item=0, user=1, seller=1)
        assert not refusal(client, item=1, user=1)


def test_a_provider_of_the_catalogue_that_is_never_offered_fails_the_floor(shop):
    with shop.service(settle=20) as (_, client):
        served(client, shop.candidates.head(16 * 60).filter(pl.col("item") >= 6))
        checks = {check["metric"]: check for check in client.get("/checks").json()["checks"]}
    assert (checks["provider_floor"]["verdict"], checks["provider_floor"]["value"]) == ("fail", 0)


def test_capacities_come_from_the_items_and_other_jobs_columns_are_ignored(shop):
    columns = {"group": "sex", "person": "applicant", "position": "slot", "period": "week"}
    Target(k=1, capacity="stock", columns=columns).save(shop.target)
    items = shop.written("stock", pl.DataFrame({"item": [1, 2], "stock": [2, 9]}))
    rows = [{"item": 1, "score": 2}, {"item": 2, "score": 1}]
    with shop.service(items=items, users=None) as (_, client):
        assert [order_of(client, rows) for _ in range(3)] == [[0], [0], [1]]


def test_a_target_replaces_a_reranker_s_own_and_borrows_its_columns(shop):
    table = shop.joined().head(16 * 90).rename({"score": "p"})
    fitted = Reranker(k=2, max_per_provider=2).fit(table, provider="seller", score="p", by="income")
    fitted.save(shop.folder / "model")
    Target(k=3, max_per_provider=1).save(shop.target)
    with shop.service(shop.folder / "model", users=None, items=None) as (_, client):
        lists = served(client, table)
        assert client.get("/model").json()["details"]["columns"] == ["seller", "p"]
    assert (len(lists), plain_count(lists)["rows_per_provider"]) == (3 * 90, 1)
    # A saved model is a target too.
    with shop.service(target=shop.folder / "model") as (_, client):
        assert len(served(client, table)) == 2 * 90


def test_a_target_replaces_a_recommender_s_own(shop):
    model = BalancedSLIM(l1=0.1, l2=1).fit(shop.candidates.filter(pl.col("score") > 0)[:, :2])
    model.meet(k=2, max_per_provider=1, provider="seller", items=shop.items)
    model.save(shop.folder / "model")
    users = model.users_.to_list()
    with shop.service(shop.folder / "model", settle=150) as (_, client):
        answers = [client.post("/recommend", json={"user": user}).json() for user in users]
        assert client.get("/checks").json()["satisfied"]
    lists = pl.DataFrame({"user": users, "item": [answer["items"] for answer in answers]})
    counted = plain_count(lists.explode("item").drop_nulls())
    assert counted["provider_floor"] >= 0.6 and counted["rows_per_provider"] == 2


def test_a_hang_up_reloads_the_tables_and_refuses_another_target(shop):
    rows = [{"user": 1, "item": item, "score": -item} for item in (0, 1, 6, 7, 12)]
    with serving("--live", *shop.flags) as (process, client):

        def reloaded():
            process.send_signal(signal.SIGHUP)
            return process.stdout.readline()

        assert process.stdout.readline().endswith(f"kept in {shop.target}.state\n")
        assert len(order_of(client, rows)) == 4
        shop.written("items", shop.items.with_columns(seller=pl.col("item") // 24))
        assert reloaded().startswith(f"Reloaded {shop.target}")
        assert len(order_of(client, rows)) == 2  # These are all one seller's.
        for text, why in [(TARGET.replace("0.6", "0.7"), "another target"), ("k = ", "TOML")]:
            shop.target.write_text(text)
            assert why in reloaded()
            assert len(order_of(client, rows)) == 2
        assert sample(client, "evenrank_reloads_total", outcome="refused") == 2


def test_a_reload_that_reorders_the_shares_keeps_each_with_its_group(shop):
    Target(k=1, min_share={"a": 0.7, "b": 0.1}, columns={"group": "team"}).save(shop.target)
    rows = [{"team": "a", "score": 0}, {"team": "b", "score": 1}]
    with shop.service(users=None, items=None, settle=20) as (service, client):
        Target.load(shop.target).replace(min_share={"b": 0.1, "a": 0.7}).save(shop.target)
        service.reload()
        assert sample(client, "evenrank_reloads_total", outcome="ok") == 1
        chosen = Counter(rows[order_of(client, rows)[0]]["team"] for _ in range(200))
        checks = client.get("/checks").json()["checks"]
    told = [(check["group"], check["required"], check["value"]) for check in checks]
    assert told == [("a", 0.7, chosen["a"] / 200), ("b", 0.1, chosen["b"] / 200)]


def test_a_floor_beside_a_fit_without_one_goes_by_the_true_catalogue(shop):
    table = shop.joined().head(16 * 90).with_columns(seller=pl.col("item") // 36)
    items = table["item", "seller"].unique()
    Reranker(k=2, max_per_provider=2).fit(table, provider="seller", items=items).save(
        shop.folder / "model"
    )
    Target(k=2, provider_floor=0.5).save(shop.target)
    with shop.service(shop.folder / "model", users=None, items=None) as (_, client):
        slots = Counter(served(client, table)["seller"])
        (check,) = client.get("/checks").json()["checks"]
    # That fit kept no catalogue, so each item is on offer from the first list that brings it.
    seen, fair = set(), Counter()
    for rows in table.partition_by("user", maintain_order=True):
        seen.update(rows["item", "seller"].rows())
        for _, seller in seen:
            fair[seller] += 2 / len(seen)
    assert check["value"] == round(min(slots[seller] / fair[seller] for seller in fair), 3)


def test_what_cannot_be_served_is_refused_with_its_reason(cli, shop, reranker, recommender):
    folder, live = shop.folder, ["--live", "--target", shop.target]
    reranker.save(folder / "reranker")
    reranker.live().save(folder / "totals")
    recommender.save(folder / "recommender")
    for name, text in {
        "small": 'min_impact = 0.8\nmin_group_share = 0.02\ncolumns.group = "sex"',
        "labels": 'min_accuracy = 0.8\ncolumns.user_group = "sex"',
        "unnamed": "max_per_provider = 1",
    }.items():
        (folder / name).write_text(text)
    for *arguments, message in [
        ("give a saved MODEL",),
        ("--target", shop.target, "add --live"),
        (folder / "reranker", "--target", shop.target, "belong to its own target"),
        (folder / "reranker", "--items", shop.tables["items"], "go with --live"),
        (folder / "totals", *live, "belong to its own target"),
        (folder / "recommender", "--live", "--items", shop.tables["items"], "go with --target"),
        (folder / "recommender", *live, "user_group"),
        ("--live", "--target", folder / "small", "share is not known"),
        ("--live", "--target", folder / "labels", "relevance labels"),
        ("--live", "--target", folder / "unnamed", "each item's provider"),
        ("--live", "--target", folder / "absent", "absent"),
    ]:
        run = cli("serve", *arguments, "--port", 0)
        assert run.status == 2 and message in " ".join(run.err.split()), arguments
