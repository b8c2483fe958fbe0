"""A live server's stores: joining a large Redis, and opening a damaged file.

python benchmarks/stores.py join [ITEMS]
python benchmarks/stores.py flips [FLIPS]

`join` fills a Redis with items that each have a provider, a stated capacity and a showing. A second
process then joins while the first answers lists. It needs redis-server on the PATH.
`flips` opens a state file again and again, each time with one bit flipped or with its end cut off.
"""

import multiprocessing
import random
import socket
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import redis as redis_client
from common import describe_machine
from server_live import redis

from evenrank import Reranker
from evenrank.errors import InputError
from evenrank.models.base import fitted_state
from evenrank.models.live.replicas.sharing import Replica
from evenrank.server.live.ledger import SharedTotals
from evenrank.server.live.runs import RunMarks
from evenrank.server.stores.in_file import FileStore
from evenrank.server.stores.in_redis import RedisStore
from evenrank.server.stores.protocol import TotalsDelta

NOTHING, LENGTH = TotalsDelta(0, {}), 100


def new_state():
    model = Reranker(k=10, provider_floor=0.1, capacity="stock")
    return fitted_state(model.live(provider="seller"))


def answer(state, items, k=None):
    """One list. Each item has the provider of its nine neighbours."""
    columns = {"item": items.tolist(), "provider": (items // 10).tolist()}
    return str(state.answer(-items, k=k, capacity=np.full(len(items), 1000), **columns))


def fill(store, count):
    """Show each item once, and store that as one batch. Returns the replica."""
    replica = Replica(state := new_state())
    for first in range(0, count, 1000):
        answer(state, np.arange(first, min(first + 1000, count)), k=1000)
    store.add(TotalsDelta(state.snapshot().lists, replica.changes()))
    replica.receive(store.exchange().amounts, has_changes=True)
    return replica


def join_and_leave(url):
    answer(new_state(), np.arange(LENGTH))  # It loads the kernel.
    began, used = time.perf_counter(), time.process_time()
    with closing(SharedTotals(state := new_state(), url)) as ledger:
        seconds, cpu = time.perf_counter() - began, time.process_time() - used
        print(f"joined {len(state.items):,} items in {seconds:.1f} s ({cpu:.1f} s of CPU),", end="")
        print(f" with {ledger.failures} failed exchanges", flush=True)


def join(count=1_000_000):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, rng = f"redis://127.0.0.1:{port}", np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, redis(port, folder):
        client = redis_client.Redis.from_url(url)
        client.config_set("slowlog-max-len", 10_000)
        store = RedisStore(url, new_state().settings.fingerprint, NOTHING)
        replica = fill(store, count)
        print(f"{client.hlen('evenrank:totals'):,} keys", flush=True)
        joiner = multiprocessing.get_context("spawn").Process(target=join_and_leave, args=[url])
        joiner.start()
        syncs, rejoins, runs = [], 0, RunMarks(store.replica)
        while joiner.is_alive():
            for _ in range(10):
                answer(replica.state, rng.choice(count, LENGTH, replace=False))
            used = time.thread_time()
            store.add(TotalsDelta(10, replica.changes(), obsolete=replica.stale_keys()))
            replica.receive(runs.take(update := store.exchange()), has_changes=True)
            syncs.append(time.thread_time() - used)
            rejoins += update.is_complete
            time.sleep(0.2)
        print(f"the running replica had to join again {rejoins} times")
        print(f"a sync of ten lists took {1000 * np.median(syncs):.1f} ms of its CPU")
        scripts = [entry["duration"] / 1000 for entry in client.slowlog_get(10_000)] or [0]
        print(f"scripts over 10 ms: median {np.median(scripts):.0f}, longest {max(scripts):.0f} ms")


def flips(count=3_600):
    def opened(content):
        path.write_bytes(content)
        try:
            with closing(FileStore(str(path), "target", NOTHING)) as store:
                return store.exchange()
        except InputError:
            return None

    with tempfile.TemporaryDirectory() as folder:
        path, chance = Path(folder) / "state", random.Random(0)
        with closing(FileStore(str(path), "target", NOTHING)) as store:
            fill(store, 200)
        state = opened(sound := path.read_bytes())
        outcomes = Counter()
        for _ in range(count):
            flipped = bytearray(sound)
            flipped[chance.randrange(len(sound))] ^= 1 << chance.randrange(8)
            for damage, content in [
                ("flip", flipped),
                ("cut", sound[: chance.randrange(len(sound))]),
            ]:
                found = opened(content)
                outcome = "refused" if found is None else "same" if found == state else "ANOTHER"
                outcomes[f"{damage}: {outcome}"] += 1
    print(dict(sorted(outcomes.items())))


if __name__ == "__main__":
    print(describe_machine())
    {"join": join, "flips": flips}[sys.argv[1]](*map(int, sys.argv[2:]))
