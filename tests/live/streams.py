"""Seeded streams with a column for every target."""

import numpy as np
import polars as pl

from evenrank import Reranker

COLUMNS = {"group": "team", "user_group": "gender", "category": "genres", "provider": "seller"}
TARGETS = {
    "impact": {"min_impact": 0.9},
    "exposure": {"min_exposure": 0.9},
    "equity": {"equity": 0.1},
    "shares": {"min_share": {"c": 0.2}, "max_share": {"a": 0.5}},
    "exposure share": {"min_share": {"c": 0.2}, "share_of": "exposure"},
    "floors": {"provider_floor": 0.7, "max_per_provider": 2},
    "equal floors": {"provider_floor": 0.5, "provider_shares": "equal"},
    "capacity": {"capacity": "places"},
    "all": {
        "min_impact": 0.8,
        "min_exposure": 0.8,
        "equity": 0.2,
        "min_share": {"c": 0.1},
        "provider_floor": 0.5,
        "max_per_provider": 2,
        "capacity": 200,
    },
}


def stream(seed, lists=300, size=15, late=False):
    """Team c and some sellers score lower, and so do women's dramas. Ids do not sort in order.

    If `late`, a name of every kind comes only halfway, and sorts before all others.
    """
    rng = np.random.default_rng(seed)
    turn = np.repeat(np.arange(lists), size)
    is_new = late & (turn >= lists // 2)
    item = np.concatenate([rng.choice(60, size, replace=False) for _ in range(lists)])
    item = np.where(is_new & (item < 9), item + 60, item)
    team = np.where(item < 60, np.array(list("aabbac"))[item % 6], "0 new")
    genres = np.array(["Drama", "War|Drama", "Comedy", "", "Comedy|War"])[item % 5]
    gender = np.where(
        is_new & (turn % 5 == 0), "0 new", np.where(rng.random(lists) < 0.35, "F", "M")[turn]
    )
    family = np.where(is_new & (turn % 4 == 0), "0 new", rng.choice(["care", "tech"], lists)[turn])
    lag = 0.8 * (team == "c") + 0.3 * (team == "b") + 0.5 * (item % 11 < 3)
    return pl.DataFrame(
        {
            "query": rng.permutation(lists)[turn],
            "item": item,
            "score": rng.normal(size=len(item)) - lag - 0.6 * ((gender == "F") & (item % 5 < 2)),
            "team": team,
            "gender": gender,
            "genres": np.where(item < 60, genres, "Action|War"),
            "seller": np.where(item < 60, item % 11, -1).astype(str),
            "places": lists // 10 + item % 7,
            "family": family,
        }
    )


def start(target, settle=100, k=4, **more):
    stated = TARGETS[target] if isinstance(target, str) else target
    return Reranker(k=k, **stated).live(settle=settle, **COLUMNS | more)


def each_list(table):
    return table.partition_by("query", maintain_order=True)


def picks(table):
    return table.select("query", "item", "rank").rows()


def values(model):
    """Each check's value and verdict, by what it is of."""
    found = {}
    for check in model.checks_:
        whose = check["group"] if check["metric"].endswith("_share") else check["category"]
        found[check["metric"], whose, check.get("segment")] = check["value"], check["verdict"]
    return found
