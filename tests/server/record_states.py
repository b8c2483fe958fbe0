"""Record what live servers store, as the fixtures in `saved_states/`.

Run this with the evenrank whose state is to be kept on the path, and a new folder's name:
`PYTHONPATH=tests python tests/server/record_states.py tests/server/saved_states/NAME`.
Names of cases may follow, to record only those. Never rewrite a case that is already there.

For each case, a real server answers some requests and stops. Its SQLite file and its Redis keys are
kept. A second server then starts on a copy of each, and its answers are kept too.
"""

import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import redis
from server.clients import serving
from server.redis_server import RedisServer

from evenrank import BalancedSLIM, Reranker

STORED_REQUESTS, LATER_REQUESTS = 90, 31


def market_case():
    """A floor, a cap, capacities and equity in one category, overall and in two regions."""
    rng = np.random.default_rng(0)

    def candidates(query):
        income, region = ["low", "high"][query % 2], ["north", "south"][query // 2 % 2]
        return [
            {
                "item": f"i{item}",
                "score": round(rng.normal() - item / 12 + (item % 3 == 0) * (income == "high"), 2),
                "seller": f"s{item // 4}",
                "stock": 14 + item % 5,
                "aisle": ["produce", "dairy", "bakery"][item % 3],
                "income": income,
                "region": region,
            }
            for item in rng.choice(24, 7, replace=False).tolist()
        ]

    model = Reranker(
        k=3,
        provider_floor=0.6,
        max_per_provider=2,
        capacity="stock",
        equity=0.2,
        only_categories=["produce"],
    )
    model.fit(
        table_of(candidates), provider="seller", category="aisle", user_group="income", by="region"
    )
    return model, ["--settle", "40"], "/rerank", lambda at: {"candidates": candidates(at)}


def ratios_case():
    """Two ratios and two shares under a window, which passes into its second era."""
    rng = np.random.default_rng(1)

    def candidates(_):
        genders = rng.choice(["female", "male", "other", "declined"], 7, p=[0.3, 0.4, 0.2, 0.1])
        return [
            {"score": round(rng.normal() + (gender == "male"), 2), "gender": gender}
            for gender in genders.tolist()
        ]

    model = Reranker(
        k=3, min_impact=0.7, min_exposure=0.6, min_share={"female": 0.3}, max_share={"male": 0.5}
    )
    model.fit(table_of(candidates), group="gender", unknown="declined")
    return model, ["--window", "10"], "/rerank", lambda at: {"candidates": candidates(at)}


def recommender_case():
    """A floor, a capacity and equity, for known users, strangers and histories."""
    rng, items = np.random.default_rng(2), np.arange(30)
    leaning = (np.arange(40)[:, None] % 2 == items % 2) * 0.2 + 0.3 * (items < 6) + 0.05
    log = pl.DataFrame(np.argwhere(rng.random((40, 30)) < leaning), ["user", "item"])
    goods = pl.DataFrame({"item": items, "kind": items % 2, "seller": items // 5})
    teams = {user: ["red", "blue"][user % 2] for user in range(40)}
    model = BalancedSLIM(l1=0.1, l2=1, balance=0).fit(log, user_group=teams)
    model.meet(
        k=3,
        equity=0.2,
        provider_floor=0.5,
        capacity=20,
        pool=10,
        category="kind",
        provider="seller",
        items=goods,
    )

    def request(at):
        if at % 10 == 0:
            return {"history": rng.choice(30, 3, replace=False).tolist(), "group": "red"}
        return {"user": "stranger" if at % 10 == 5 else int(rng.integers(40))}

    return model, ["--settle", "40"], "/recommend", request


def gaps_case():
    """A ratio that hides a gap within lists in one town, and has blank groups in the other."""
    rng = np.random.default_rng(3)

    def candidates(query):
        town, is_long = ["east", "west"][query % 2], query // 2 % 2
        size, share, blank = (24, 0.3, 0) if is_long else (6, 0.8, 0)
        if town == "west":
            size, share, blank = 12, 0.5, 0.35
        return [
            {
                "score": round(rng.normal() - 1.5 * is_b, 1),
                "team": None if rng.random() < blank else "ab"[is_b],
                "town": town,
            }
            for is_b in (rng.random(size) < share).tolist()
        ]

    model = Reranker(k=3, min_impact=0.8).fit(table_of(candidates), group="team", by="town")
    return model, ["--settle", "40"], "/rerank", lambda at: {"candidates": candidates(at)}


def stock_case():
    """A floor and renewing stock, while items are added, restocked, sold out and removed."""
    rng = np.random.default_rng(4)

    def candidates(_):
        return [
            {"item": f"i{item}", "score": round(rng.normal() - item / 12, 2)}
            | {"seller": f"s{item // 4}", "stock": 9 + item % 5}
            for item in rng.choice(24, 9, replace=False).tolist()
        ]

    def request(at):
        if at % 25 != 10:
            return {"candidates": candidates(at)}
        first = at // 25
        new = {"item": f"new{at}", "seller": f"s{first + 4}", "stock": 5}
        changed = [{"item": f"i{first}", "stock": 30}, {"item": f"i{first + 8}", "stock": 0}]
        return {"items": [new, *changed], "remove": [f"i{first + 16}"]}

    model = Reranker(k=3, provider_floor=0.6, capacity="stock")
    model.fit(table_of(candidates).head(9 * 40), provider="seller")
    return model, ["--capacity-every", "35"], "/rerank", request


CASES = {
    "market": market_case,
    "ratios": ratios_case,
    "recommender": recommender_case,
    "gaps": gaps_case,
    "stock": stock_case,
}


def table_of(candidates):
    return pl.DataFrame([{"query": at, **row} for at in range(60) for row in candidates(at)])


def dump_keys(url):
    """Every key of a Redis database, as JSON that any version of Redis can be filled from."""
    dump = {"hashes": {}, "sorted_sets": {}}
    with redis.Redis.from_url(url, decode_responses=True) as client:
        for key in sorted(client.keys()):
            if client.type(key) == "hash":
                dump["hashes"][key] = dict(sorted(client.hgetall(key).items()))
            else:
                dump["sorted_sets"][key] = dict(client.zrange(key, 0, -1, withscores=True))
    return dump


def restore_keys(url, dump):
    with redis.Redis.from_url(url) as client:
        for key, fields in dump["hashes"].items():
            client.hset(key, mapping=fields)
        for key, scores in dump["sorted_sets"].items():
            client.zadd(key, scores)


def conversation(client, route, requests):
    """What a server says of its totals, its answers to the requests, and its totals after them."""
    before = client.get("/checks").json()
    answers = [
        client.post("/catalogue" if "remove" in request else route, json=request).json()
        for request in requests
    ]
    return {"checks": before, "answers": answers, "later_checks": client.get("/checks").json()}


def record(name, folder, scratch, url):
    model, flags, route, request_at = CASES[name]()
    model.save(folder / f"{name}.evenrank")
    count = 6 * STORED_REQUESTS if "--window" in flags else STORED_REQUESTS
    earlier = [request_at(at) for at in range(count)]
    earlier[-3]["request_id"] = "sent twice"
    later = [earlier[-3], *(request_at(at) for at in range(LATER_REQUESTS))]

    def talk(place, requests):
        command = folder / f"{name}.evenrank", "--live", *flags, "--state", place
        with serving(*command) as (process, client):
            said = conversation(client, route, requests)
            process.terminate()
            process.wait()
        return said

    talk(folder / f"{name}.sqlite", earlier)
    talk(url, earlier)
    (folder / f"{name}.redis.json").write_text(json.dumps(dump_keys(url), indent=0) + "\n")
    copy = shutil.copy(folder / f"{name}.sqlite", scratch)
    said = {"sqlite": talk(copy, later), "redis": talk(url, later)}
    assert said["sqlite"] == said["redis"]
    recorded = {"flags": flags, "route": route, "requests": later, **said["sqlite"]}
    (folder / f"{name}.answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    destination = Path(sys.argv[1])
    destination.mkdir(exist_ok=bool(sys.argv[2:]))
    with tempfile.TemporaryDirectory() as temporary:
        store = RedisServer(temporary)
        store.start()
        try:
            for case in sys.argv[2:] or CASES:
                assert not any(destination.glob(f"{case}.*")), "never rewrite a recorded case"
                store.command("FLUSHDB")
                record(case, destination, temporary, store.url)
        finally:
            store.close()
