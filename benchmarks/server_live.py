"""`evenrank serve --live`, holding MovieLens' 18 genres within 5% between women and men.

python benchmarks/server_live.py replicas [REQUESTS] [SEED]
python benchmarks/server_live.py speed [SECONDS]

`replicas` sends requests to four replicas on one Redis, kills one replica and then the store, and
judges the answers that the clients got. It runs twice: the store comes back empty, or stays down.
`speed` compares /rerank with routes that only parse the same body, a list of 100 candidates.
Both need redis-server on the PATH, and EVENRANK_DATA.
"""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from common import describe_machine
from live_streams import POOL, movielens

from evenrank import Reranker

CLIENTS, REPLICAS, K, EQUITY, ROUNDS = 8, 4, 10, 0.05, 5
COLUMNS = ["item", "score", "gender", "genres"]


@contextmanager
def started(command, is_ready):
    """Run a process within the block. Yields it, and its first line that contains `is_ready`."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, command)), **output) as process:
        try:
            yield process, next(line for line in process.stdout if is_ready in line)
        finally:
            process.kill()


@contextmanager
def server(*arguments):
    """Start a server under this interpreter, and yield its process and its port."""
    with started([sys.executable, *arguments], "Serving on") as (process, line):
        yield process, int(line.rpartition(":")[2])


def evenrank(model, *options):
    return server("-m", "evenrank", "serve", model, "--live", "--port", 0, *options)


def redis(port, folder):
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    return started(["redis-server", *options], "Ready to accept")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def save_model(folder, settle):
    path = Path(folder) / "model"
    Reranker(K, equity=EQUITY).live(settle=settle, user_group="gender", category="genres").save(
        path
    )
    return path


def lists_as_json(users):
    pool = movielens().select(COLUMNS)
    return {user: json.dumps(pool.slice(user * POOL, POOL).to_dicts()) for user in set(users)}


def ask(connection, path, body=None):
    headers = {"Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, body and body.encode(), headers)
    response = connection.getresponse()
    answer = json.loads(response.read())
    assert response.status == 200, answer
    return answer


def worst_equity(shown, users):
    """The worst genre's disparity in slots per user between genders, and the number of genres."""
    sizes = dict(movielens()[users * POOL]["gender"].value_counts().rows())
    slots = shown.with_columns(pl.col("genres").str.split("|")).explode("genres")
    rates = slots.group_by("genres").agg(
        ((pl.col("gender") == gender).sum() / size).alias(gender) for gender, size in sizes.items()
    )
    ratios = (rates["F"] / rates["M"]).to_numpy()
    return np.maximum(ratios, 1 / ratios).max() - 1, len(ratios)


def run_replicas(requests, seed, comes_back):
    """One run of `replicas`. Returns whether the lists that the clients got meet the target."""
    pool = movielens()
    users = np.random.default_rng(seed).integers(len(pool) // POOL, size=requests)
    lists, orders, retried, store_port = lists_as_json(users.tolist()), {}, [], free_port()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        store, _ = stack.enter_context(redis(store_port, folder))
        options = save_model(folder, requests // 3), "--state", f"redis://127.0.0.1:{store_port}"
        processes, ports = zip(
            *(stack.enter_context(evenrank(*options)) for _ in range(REPLICAS)), strict=True
        )
        events = {int(0.4 * requests): processes[0].kill, int(0.5 * requests): store.kill}
        if comes_back:
            events[int(0.7 * requests)] = lambda: stack.enter_context(redis(store_port, folder))
        turns, dead = iter(range(requests)), set()

        def client(_):
            connections = {port: http.client.HTTPConnection("127.0.0.1", port) for port in ports}
            for turn in turns:
                events.get(turn, lambda: None)()
                body = f'{{"request_id": {turn}, "candidates": {lists[users[turn]]}}}'
                while turn not in orders:
                    alive = [port for port in ports if port not in dead]
                    port = alive[turn % len(alive)]
                    try:
                        orders[turn] = ask(connections[port], "/rerank", body)["order"]
                    except (OSError, http.client.HTTPException):
                        assert port == ports[0], "a replica that was not killed did not answer"
                        dead.add(port)
                        retried.append(turn)

        with ThreadPoolExecutor(CLIENTS) as threads:
            list(threads.map(client, range(CLIENTS)))
        time.sleep(1)
        with closing(http.client.HTTPConnection("127.0.0.1", ports[-1])) as connection:
            told = ask(connection, "/checks")

    shown = pool[
        np.concatenate([users[at] * POOL + np.array(orders[at]) for at in range(requests)])
    ]
    plain = pool[(users[:, None] * POOL + np.arange(K)).ravel()]
    (worst, genres), (before, _) = worst_equity(shown, users), worst_equity(plain, users)
    at_random = K * pool["score"].to_numpy().reshape(-1, POOL).mean(axis=1)[users].sum()
    loss = (plain["score"].sum() - shown["score"].sum()) / (plain["score"].sum() - at_random)
    is_met = worst <= EQUITY and genres == 18 and len(shown) == K * requests
    print(
        f"the store {'comes back empty' if comes_back else 'stays down'}: "
        f"{'met' if is_met else 'MISSED'}. The worst of {genres} genres is {worst:.2%} from parity "
        f"({before:.0%} without steering), at a loss of {loss:.2%} of the gap to random lists. "
        f"{len(orders):,} answers, {len(retried)} retried; /checks counts "
        f"{told['requests']:,}, and has satisfied={told['satisfied']}"
    )
    return is_met


def replicas(requests=30_000, seed=0):
    results = [run_replicas(int(requests), int(seed), comes_back) for comes_back in (True, False)]
    sys.exit(not all(results))


def parser():
    """Serve routes that only parse a request, on the same Uvicorn and FastAPI, as a baseline."""
    import uvicorn
    from fastapi import FastAPI, Request, Response

    from evenrank.server import schemas

    app, answer = FastAPI(), json.dumps({"order": list(range(K))})
    required = {"score": schemas.Score, "gender": schemas.Cell, "genres": schemas.Cell}
    body = schemas.candidates_request(required, {"item": schemas.Id | None}, schemas.ListRequest)

    @app.post("/json")
    async def as_json(request: Request):
        await request.json()
        return Response(answer, media_type="application/json")

    @app.post("/validated")
    async def validated(request: body):
        return Response(answer, media_type="application/json")

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    quiet = {"log_level": "error", "access_log": False, "server_header": False}
    uvicorn.Server(uvicorn.Config(app, proxy_headers=False, **quiet)).run([listener])


def load(process, port, path, bodies, seconds):
    """Load one route for `seconds`. Returns requests a second, and server CPU time for each."""

    def client(_):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for count in itertools.count(1):
                assert len(ask(connection, path, next(bodies))["order"]) == K
                if time.perf_counter() > start + seconds:
                    return count

    gauge = psutil.Process(process.pid)
    used, start = sum(gauge.cpu_times()[:2]), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as threads:
        count = sum(threads.map(client, range(CLIENTS)))
    return count / (time.perf_counter() - start), (sum(gauge.cpu_times()[:2]) - used) / count


def speed(seconds=15):
    lists, store_port = list(lists_as_json(range(1000)).values()), free_port()
    plain = itertools.cycle([f'{{"candidates": {candidates}}}' for candidates in lists])
    template = '{{"request_id": {}, "candidates": {}}}'.format
    with_ids = map(template, itertools.count(), itertools.cycle(lists))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.enter_context(redis(store_port, folder))
        model, parsing = save_model(folder, 1000), stack.enter_context(server(__file__, "parser"))

        def live(*options):
            return *stack.enter_context(evenrank(model, *options)), "/rerank"

        routes = {
            "only parses the JSON": (*parsing, "/json", plain),
            "parses and validates it": (*parsing, "/validated", plain),
            "live /rerank": (*live(), plain),
            "with ids, and a file": (*live("--state", Path(folder) / "state"), with_ids),
            "with ids, and Redis": (*live("--state", f"redis://127.0.0.1:{store_port}"), with_ids),
        }
        # In turns, so that a busy spell of the machine does not fall on one route alone.
        turns = [
            [load(*route, float(seconds) / ROUNDS) for route in routes.values()]
            for _ in range(ROUNDS)
        ]
    rates, costs = np.median(turns, axis=0).T
    print("| route | requests a second | of JSON alone | of validating | server CPU each |")
    print("| --- | --- | --- | --- | --- |")
    for name, rate, cost in zip(routes, rates, costs, strict=True):
        shares = f"{rate / rates[0]:.2f} | {rate / rates[1]:.2f}"
        print(f"| {name} | {rate:,.0f} | {shares} | {1e6 * cost:,.0f} µs |")


if __name__ == "__main__":
    job = {"replicas": replicas, "speed": speed, "parser": parser}.get("".join(sys.argv[1:2]))
    if job is None:
        sys.exit(__doc__)
    print(describe_machine(), flush=True)
    job(*sys.argv[2:])
