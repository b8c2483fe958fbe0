"""Compare paced capacities with first come, first served, against the best lists in hindsight.

python benchmarks/live_pacing.py [RUNS]

The *loss* is the score that the top k of every list has, less that of the chosen rows. It is given
as a multiple of the least loss that the capacities allow, which a minimum-cost flow finds for each
period. The price's step was tuned on the kinds of stream in `TUNED`, with seeds from 1,000 up, and
never on `HELD_OUT`. These runs use seeds from 0.
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from common import describe_machine
from live_streams import POOL, movielens
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from evenrank import Reranker
from evenrank.errors import EvenrankWarning

K, DAY, MONDAY = 10, 86_400, 1_704_067_200
COST_PER_RANGE = 10**8


def generated(seed, lists, items=500, pool=50, spread=1.0, shuffle_every=None):
    """Lists of random items, each scored by its appeal, the user's taste for it, and noise.

    The appeals have the standard deviation `spread`, and may be dealt anew every so many lists.
    """
    rng = np.random.default_rng(seed)
    offered = np.argsort(rng.random((lists, items)), axis=1)[:, :pool]
    appeals = rng.normal(0, spread, (lists // (shuffle_every or lists), items))
    appeal = appeals[np.arange(lists)[:, None] // (shuffle_every or lists), offered]
    tastes, traits = rng.normal(size=(lists, 4)), rng.normal(size=(items, 4))
    taste = np.einsum("ld,lpd->lp", tastes, traits[offered]) / 2
    scores = appeal + taste + rng.normal(0, 0.5, offered.shape)
    query = np.repeat(np.arange(lists), pool)
    return pl.DataFrame({"query": query, "item": offered.ravel(), "score": scores.ravel()})


def films(seed, lists):
    """The top 100 films of random MovieLens users, under BN-SLIM."""
    pool = movielens()
    users = np.random.default_rng(seed).integers(len(pool) // POOL, size=lists)
    rows = (users[:, None] * POOL + np.arange(POOL)).ravel()
    return pool.select("item", "score")[rows].with_columns(query=np.repeat(np.arange(lists), POOL))


def skewed(stream):
    """With scores like chances of a click: most are small, and a few are not."""
    return stream.with_columns(score=1 / (1 + (3 - pl.col("score")).exp()))


def over_a_week(seed, make_stream):
    """Days of 2,000 to 4,000 lists, with peaks at noon and in the evening, and a quiet night."""
    rng = np.random.default_rng(seed)
    days = np.repeat(np.arange(7), rng.integers(2000, 4000, 7))
    hours = rng.normal(rng.choice([12.5, 20], len(days), p=[0.4, 0.6]), 2) % 24
    times = np.sort(MONDAY + days * DAY + (hours * 3600).astype(int))
    stream = make_stream(seed, len(days))
    return stream.with_columns(time=times[stream["query"]])


class Case(NamedTuple):
    """A stream by its seed, the capacity of every item, and the period in which that holds."""

    name: str
    stream: Callable[[int], pl.DataFrame]
    capacity: int
    every: int | str = 3000


TUNED = [
    Case("500 items, one period", lambda seed: generated(seed, 3000), 100),
    Case("five periods", lambda seed: generated(seed, 15_000), 100),
    Case(
        "appeals change each period", lambda seed: generated(seed, 15_000, shuffle_every=3000), 100
    ),
    Case("tight", lambda seed: generated(seed, 3000), 75),
    Case("loose", lambda seed: generated(seed, 3000), 200),
    Case("a few hits", lambda seed: generated(seed, 3000, spread=2), 100),
    Case("3,000 items", lambda seed: generated(seed, 3000, items=3000), 20),
    Case("100 items", lambda seed: generated(seed, 3000, items=100), 500),
    Case("a week of uneven traffic", lambda seed: over_a_week(seed, generated), 120, "1d"),
    Case("MovieLens, one period", lambda seed: films(seed, 3000), 200),
    Case("MovieLens, five periods", lambda seed: films(seed, 15_000), 200),
    Case("MovieLens, a week", lambda seed: over_a_week(seed, films), 200, "1d"),
]
HELD_OUT = [
    Case("1,000 items, lists of 200", lambda seed: generated(seed, 3000, 1000, 200), 60),
    Case("200 items, lists of 25", lambda seed: generated(seed, 3000, 200, 25), 250),
    Case("like appeals", lambda seed: generated(seed, 3000, spread=0.5), 80),
    Case("skewed scores", lambda seed: skewed(generated(seed, 9000)), 100),
    Case("short periods", lambda seed: generated(seed, 9000, 100), 50, 300),
    Case("a long period", lambda seed: generated(seed, 20_000), 700, 20_000),
    Case("MovieLens, small stocks", lambda seed: films(seed, 6000), 100, 1000),
]


def best_score(period, capacity):
    """The highest total score of K rows in each list, with no item in over `capacity` of them."""
    lists = np.unique(period["query"], return_inverse=True)[1]
    items = np.unique(period["item"], return_inverse=True)[1] + lists.max() + 1
    scores, sink = period["score"].to_numpy(), items.max() + 1
    costs = np.round((scores.max() - scores) / np.ptp(scores) * COST_PER_RANGE).astype(np.int64)
    flow, stocked = SimpleMinCostFlow(), np.unique(items)
    arcs = flow.add_arcs_with_capacity_and_unit_cost(lists, items, np.ones_like(costs), costs)
    flow.add_arcs_with_capacity_and_unit_cost(
        stocked, np.full_like(stocked, sink), np.full_like(stocked, capacity), 0 * stocked
    )
    flow.set_nodes_supplies(np.unique(lists), np.full(lists.max() + 1, K))
    flow.set_node_supply(sink, -K * (lists.max() + 1))
    assert flow.solve() == flow.OPTIMAL
    return scores @ flow.flows(arcs)


def measure(case, seed):
    """For first come and for paced: the loss as a multiple of the least, and the empty slots.

    An empty slot counts as its list's worst row.
    """
    stream = case.stream(seed)
    period = pl.col("time") // DAY if case.every == "1d" else pl.col("query") // case.every
    stream = stream.with_columns(
        score=pl.col("score") - pl.col("score").min().over("query"), stock=period
    )
    periods, model = stream.partition_by("stock"), Reranker(k=K, capacity=case.capacity)
    top = stream.group_by("query").agg(pl.col("score").top_k(K).sum())["score"].sum()
    least = top - sum(best_score(each, case.capacity) for each in periods)
    first_come = pl.concat([model.live().transform(each) for each in periods])
    paced = model.live(capacity_every=case.every).transform(stream)
    figures = []
    for chosen in (first_come, paced):
        assert chosen.group_by("stock", "item").len()["len"].max() <= case.capacity
        empty = K * stream["query"].n_unique() - len(chosen)
        figures += [(top - chosen["score"].sum()) / least, empty]
    return figures


def main():
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    warnings.simplefilter("ignore", EvenrankWarning)
    print(describe_machine())
    print(f"{'':28}{'capacity':>9}{'first come':>12}{'paced':>7}{'worst':>7}   empty slots")
    for case in TUNED + HELD_OUT:
        if case is HELD_OUT[0]:
            print("Held out:")
        figures = np.array([measure(case, seed) for seed in range(runs)])
        first_come, first_empty, paced, paced_empty = figures.mean(axis=0)
        print(
            f"{case.name:28}{case.capacity:9}{first_come:12.2f}{paced:7.2f}"
            f"{figures[:, 2].max():7.2f}   {first_empty:.0f} and {paced_empty:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
