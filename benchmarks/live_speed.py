"""Time live re-ranking: one list, a million items, and the verdict on large totals.

python benchmarks/live_speed.py [lists | calls | loading | judging]

Each figure is the least CPU time of several runs. Beside it stands a floor: the least that any
program in Python would have to do for the same job.
"""

import io
import json
import sys
import tempfile
import time
import warnings
from contextlib import closing, redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import describe_machine
from fastapi.testclient import TestClient

from evenrank import BalancedSLIM, Reranker, load
from evenrank.errors import EvenrankWarning
from evenrank.models.base import fitted_state
from evenrank.models.live.estimator import LiveReranker
from evenrank.models.live.lists.one_list import answer_request
from evenrank.server.access import Access
from evenrank.server.candidates import CandidateKeys
from evenrank.server.live.side_columns import SideColumns
from evenrank.server.service import Service
from evenrank.server.source import Options

K, POOL, LISTS, MILLION = 10, 100, 1000, 1_000_000
MARKET = {"provider_floor": 0.5, "max_per_provider": 2, "capacity": "stock"}
EQUITY = {"user_group": "gender", "category": "genres"}
rng = np.random.default_rng(0)


def cpu_seconds(job, runs=3):
    """The least CPU time that a call of `job` takes."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def show(title, seconds, floor=None):
    unit, scale = ("s", 1) if seconds > 0.1 else ("ms", 1e3) if seconds > 1e-3 else ("µs", 1e6)
    ratio = f"  {seconds / floor:5.1f} times the floor" if floor else ""
    print(f"{title:62} {seconds * scale:7.3g} {unit:2}{ratio}", flush=True)


def ids(codes, as_text):
    """New Python objects, as a request's JSON gives."""
    return [f"SKU-{code}" for code in codes.tolist()] if as_text else codes.tolist()


def catalogue(items, providers, as_text=True):
    codes = rng.permutation(items)
    owners = ids(codes % providers, as_text)
    return pl.DataFrame({"item": ids(codes, as_text), "seller": owners, "stock": 50 + codes % 50})


def market(items, providers, as_text=True):
    """A live re-ranker under a floor, a cap and capacities, and a maker of its requests."""
    table = catalogue(items, providers, as_text)
    live = Reranker(k=K, **MARKET).live(provider="seller", items=table)
    return live, lambda: {"item": ids(rng.choice(items, POOL, replace=False), as_text)}


def groups(count, **target):
    live = Reranker(k=K, **target).live(group="group")
    return live, lambda: {"group": ids(rng.integers(count, size=POOL), True)}


def equity(categories, segments=0):
    """Items are in one to three of the categories."""
    cells = [
        "|".join(ids(rng.choice(categories, 1 + item % 3, replace=False), True))
        for item in range(3000)
    ]
    live = Reranker(k=K, equity=0.05).live(**EQUITY, by="city" if segments else None)
    return live, lambda: {
        "user_group": "fm"[rng.integers(2)],
        "category": [cells[item] for item in rng.integers(len(cells), size=POOL)],
        "segment": int(rng.integers(segments or 1)),
    }


def answer(live, request, lists=LISTS):
    """Answer so many new requests. Returns the CPU time for each."""
    state, scores = fitted_state(live), rng.normal(size=(lists, POOL))
    requests = [request() for _ in range(lists)]
    start = time.process_time()
    for list_scores, names in zip(scores, requests, strict=True):
        state.answer(list_scores, **names)
    return (time.process_time() - start) / lists


def lists():
    """One list of 100 as the server asks for it. The floor is a look-up a row and a sort."""
    names, scores = ids(np.arange(POOL), True), rng.normal(size=POOL)
    codes = dict.fromkeys(names, 0)

    def plain_lists():
        for _ in range(LISTS):
            np.array([codes[name] for name in names])[np.argsort(-scores)[:K]]

    floor = cpu_seconds(plain_lists) / LISTS
    show("floor: look 100 names up and sort their scores", floor)
    cases = {
        "impact, 2 groups": lambda: groups(2, min_impact=0.9),
        "impact, 200 groups": lambda: groups(200, min_impact=0.9),
        "exposure, 6 groups": lambda: groups(6, min_exposure=0.9),
        "equity, 18 categories": lambda: equity(18),
        "equity, 200 categories": lambda: equity(200),
        "market, 100,000 items of 1,000 providers, ids as text": lambda: market(100_000, 1000),
        "the same, ids as numbers": lambda: market(100_000, 1000, as_text=False),
        "market, 100,000 items of 100,000 providers": lambda: market(100_000, 100_000),
    }
    for title, case in cases.items():
        live, request = case()
        answer(live, request, 1)
        # Most ids of a market's first lists are met for the first time.
        show(f"{title}: cold", answer(live, request, LISTS // 2), floor)
        show("  later", min(answer(live, request) for _ in range(3)), floor)


def calls():
    """One list of 100 as a request's candidates, and as a frame through `transform`."""
    items = catalogue(100_000, 1000).with_columns(group=pl.col("stock") % 2)
    users = pl.DataFrame({"user": np.arange(100_000), "gender": ["f", "m"] * 50_000})
    genres = [ids(rng.choice(200, 1 + item % 3, replace=False), True) for item in range(3000)]
    genres = pl.Series(genres).list.join("|")
    sides = {"items": items.with_columns(genres=genres.sample(100_000, with_replacement=True))}

    def candidates(columns):
        rows = sides["items"][rng.choice(100_000, POOL, replace=False)]
        user = {"user": rng.integers(100_000), "gender": pl.lit("fm"[rng.integers(2)])}
        return rows.with_columns(**user, score=rng.normal(size=POOL)).select(*columns, "score")

    impact, by_genre = ({"min_impact": 0.9}, {"group": "group"}), ({"equity": 0.05}, EQUITY)
    cases = {
        "impact": (*impact, {}, ["item", "group"]),
        "impact, 100,000 items": (*impact, sides, ["item"]),
        "200 categories": (*by_genre, {}, ["item", "gender", "genres"]),
        "the same, 100,000 users and items": (
            *by_genre,
            sides | {"users": users},
            ["user", "item"],
        ),
        "market, 100,000 items": (MARKET, {"provider": "seller"}, sides, ["item"]),
    }
    for title, (target, roles, tables, columns) in cases.items():
        live = Reranker(k=K, **target).live(settle=100, **roles, **tables)
        frames = [candidates(columns) for _ in range(LISTS // 5)]
        ways = {
            "request": (as_a_server(fitted_state(live)), pl.DataFrame.to_dicts),
            "transform, Polars": (live.transform, pl.DataFrame.clone),
            "transform, pandas": (live.transform, pl.DataFrame.to_pandas),
        }
        for way, (call, convert) in ways.items():
            seconds = []
            for _ in range(4):  # The first round meets the names, and passes `settle`.
                given = list(map(convert, frames))
                seconds.append(cpu_seconds(partial(list, map(call, given)), runs=1))
            show(f"{title}: {way}", min(seconds) / len(frames))


def as_a_server(state):
    """What the live /rerank does with a request's candidates, once they are parsed."""
    keys = CandidateKeys.of(state.settings.roles, state.settings.target, by_rank=False)
    sides = SideColumns.read(state.settings, state.sides)

    def order_of(rows):
        columns = keys.columns(rows)
        sides.fill(rows, columns, state.sides)
        return answer_request(state, keys.of_list, columns)

    return order_of


def server(model=None, **flags):
    """The application that `evenrank serve --live` builds. It opens no socket."""
    return Service(model, Access("127.0.0.1", None, None), Options(live=True, **flags))


def loading():
    """A million items, with providers and capacities. The floor is a dict of their ids."""
    answer(*market(POOL, 10), 1)
    for as_text in (True, False):
        with tempfile.TemporaryDirectory() as name:
            load_catalogue(catalogue(MILLION, 10_000, as_text), Path(name))
    load_recommender()


def load_recommender():
    """A recommender whose catalogue has a million items, of which a few thousand were ever used."""
    table = catalogue(MILLION, 100)
    users, items = rng.integers(300, size=20_000), rng.integers(3000, size=20_000)
    log = pl.DataFrame({"user": users, "item": ids(items, True)})
    model = BalancedSLIM().fit(log)
    model.meet(k=K, items=table, provider="seller", max_per_provider=2, capacity="stock")
    model.live()
    show("a recommender's live()", cpu_seconds(model.live))


def load_catalogue(table, folder):
    texts = table["item"].cast(pl.String)
    floor = cpu_seconds(lambda: dict(zip(texts.to_list(), range(MILLION), strict=True)))
    show(f"floor: a dict of a million ids, given as {table['item'].dtype}", floor)
    model = Reranker(k=K, **MARKET)
    show("live(items=)", cpu_seconds(lambda: model.live(provider="seller", items=table)), floor)
    live = model.live(provider="seller", items=table)
    show("save", cpu_seconds(lambda: live.save(folder / "totals")), floor)
    show("load", cpu_seconds(lambda: load(folder / "totals")), floor)
    table.write_parquet(folder / "items.parquet")
    live.target_.save(folder / "target.toml")
    files = {"target": folder / "target.toml", "items": folder / "items.parquet"}
    show("serve --items", cpu_seconds(lambda: server(**files).close()), floor)
    with closing(server(**files)) as service, redirect_stderr(io.StringIO()) as log:
        show("a reload", cpu_seconds(service.reload), floor)
    assert "error" not in log.getvalue()


def judging():
    """The verdict on large totals, with new traffic before each look."""
    cases = {
        "impact, 2 groups": lambda: groups(2, min_impact=0.9),
        "equity, 200 categories": lambda: equity(200),
        "100,000 items of 1,000 providers": lambda: market(100_000, 1000),
        "100,000 items of 100,000 providers": lambda: market(100_000, 100_000),
        "a million items of 10,000 providers": lambda: market(MILLION, 10_000),
        "equity, 200 categories in 124 segments": lambda: equity(200, 124),
    }
    for title, case in cases.items():
        live, request = case()
        answer(live, request, 3 * LISTS)
        show(f"{title}: satisfied_", cpu_seconds(lambda live=live: live.satisfied_, 100))
        if "million" in title or "segments" in title:
            scrape(live, request)


def scrape(live, request):
    """Time the two routes. The floor for /checks is to write its answer from plain dicts."""
    with tempfile.TemporaryDirectory() as folder:
        live.save(Path(folder, "totals"))
        service = server(Path(folder, "totals"), no_state=True)
    served = LiveReranker(service._live.ledger.state)
    with closing(service):
        client = TestClient(service)
        checks = client.get("/checks").json()
        floors = {"/metrics": None, "/checks": None}
        if len(checks["checks"]) > LISTS:
            floors["/checks"] = cpu_seconds(lambda: json.dumps(checks))
        for route, floor in floors.items():
            times = []
            for _ in range(5):
                answer(served, request, 50)
                times.append(cpu_seconds(lambda route=route: client.get(route), 1))
            show(f"  {route}, with {len(checks['checks']):,} checks", min(times), floor)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lists, calls, loading, judging)}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    print(describe_machine())
    warnings.simplefilter("ignore", EvenrankWarning)
    for name in sys.argv[1:] or parts:
        parts[name]()
