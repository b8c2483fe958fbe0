"""Load `evenrank serve` on loopback with 8 clients, each with one request in flight at a time.

python benchmarks/server_load.py MODEL [users | histories] [SECONDS]

MODEL is from: evenrank train recommender $EVENRANK_DATA/ml-1m --user-group gender -o MODEL
"""

import http.client
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import data_folder, describe_machine

from evenrank.data.readers.movielens import read_movielens

CLIENTS = 8


def request_bodies(kind):
    ratings = read_movielens(data_folder() / "ml-1m", "interactions")
    histories = ratings.group_by("user", maintain_order=True).agg("item").rows()
    if kind == "users":
        return [json.dumps({"user": user, "k": 10}) for user, _ in histories]
    return [json.dumps({"history": items[::2], "group": "F", "k": 10}) for _, items in histories]


def run_client(port, bodies, seconds, seed):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    chooser, latencies, errors = random.Random(seed), [], 0
    stop = time.perf_counter() + seconds
    while (start := time.perf_counter()) < stop:
        body = chooser.choice(bodies).encode()
        connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = json.loads(response.read())
        latencies.append(time.perf_counter() - start)
        errors += response.status != 200 or len(answer["items"]) != 10 or answer["fallback"]
    return latencies, errors


def main(model, kind="users", seconds=30):
    bodies, seconds = request_bodies(kind), float(seconds)
    command = [sys.executable, "-m", "evenrank", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            with ThreadPoolExecutor(CLIENTS) as pool:
                runs = list(
                    pool.map(lambda n: run_client(port, bodies, seconds, n), range(CLIENTS))
                )
        finally:
            server.terminate()
    latencies = 1000 * np.concatenate([latencies for latencies, _ in runs])
    print(describe_machine())
    print(
        f"{kind}: {len(latencies) / seconds:,.0f} requests a second, median "
        f"{np.median(latencies):.1f} ms, p99 {np.percentile(latencies, 99):.1f} ms, "
        f"{sum(errors for _, errors in runs)} errors in {len(latencies):,}"
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
