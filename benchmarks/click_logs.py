"""Simulate a biased system's click logs. Each row also keeps its true relevance."""

import numpy as np
import polars as pl

LENGTH = 10
PROPENSITIES = 1 / np.arange(1, LENGTH + 1)
FEATURES = ["x0", "x1", "x2"]


def synthetic_searches(rng, count):
    """`count` searches of ten items. The groups are equally relevant, but `x0` understates group 1.

    The columns `biased` and `fair` are two systems' scores, with and without that bias.
    """
    size = count * LENGTH
    group, relevance = rng.random(size) < 0.4, rng.normal(size=size)
    x0 = relevance + rng.normal(0, 0.7, size) - 1.2 * group
    x1, x2 = relevance + rng.normal(size=size), group + rng.normal(0, 0.4, size)
    return pl.DataFrame(
        {
            "search": np.arange(size) // LENGTH,
            **{"x0": x0, "x1": x1, "x2": x2, "group": group.astype(int)},
            "relevant": (relevance > 0.4).astype(int),
            "biased": x0,
            "fair": x0 + 1.2 * group,
        }
    )


def mq2008_searches(folder):
    """Ten judged documents of each query, or all that it has; any label above 0 is relevant.

    It has no groups, so those whose PageRank (feature 41) is above the median stand in. The fair
    score is a least-squares fit with the groups' mean errors removed, and the biased one takes a
    standard deviation off group 1.
    """
    from evenrank.data.readers.tables import read_table

    table = pl.concat(read_table(folder / "mq2008" / f"S{part}.txt") for part in (1, 2))
    table = table.sample(fraction=1, shuffle=True, seed=0)
    table = table.group_by("query", maintain_order=True).head(LENGTH).sort("query", "label")
    X, relevant = table.drop("label", "query").to_numpy(), table["label"].to_numpy() > 0
    group = X[:, 40] > np.median(X[:, 40])
    fitted = X @ np.linalg.lstsq(X, relevant - relevant.mean(), rcond=None)[0]
    fair = fitted - np.where(group, fitted[group].mean(), fitted[~group].mean())
    fair /= fair.std()
    return pl.DataFrame(
        {
            "search": np.unique(table["query"], return_inverse=True)[1],
            **{f"x{at}": column for at, column in enumerate(X.T)},
            **{"group": group.astype(int), "relevant": relevant.astype(int)},
            **{"biased": fair - group, "fair": fair},
        }
    )


def drawn(rng, searches, count):
    """Sample `count` of the searches with replacement, and give each a new id."""
    picks = pl.DataFrame({"search": rng.integers(searches["search"].max() + 1, size=count)})
    rows = picks.with_row_index("new").join(searches, on="search", maintain_order="left_right")
    return rows.drop("search").rename({"new": "search"})


def click_log(rng, searches, times, *, noise=0.7, depth=LENGTH, behaviour="position"):
    """Each search is shown `times` times, by its biased score plus noise, down to `depth`.

    Under "position", a row is seen with its position's propensity, and clicked if relevant. Under
    "trust", a seen row near the top may be clicked though it is not. Under "cascade", people read
    from the top, and stop after a click or, one time in five, after any row.
    """
    log = searches.with_row_index("item").join(pl.DataFrame({"time": range(times)}), how="cross")
    lists = ["search", "time"]
    log = log.with_columns(logged=log["biased"] + noise * rng.normal(size=len(log)))
    log = log.with_columns(shown_at=pl.col("logged").rank("ordinal", descending=True).over(lists))
    log = log.sort(*lists, "shown_at").drop("logged")
    at, relevant = log["shown_at"].to_numpy().astype(int) - 1, log["relevant"].to_numpy() > 0
    luck, other_luck = rng.random((2, len(log)))
    if behaviour == "cascade":
        stops = relevant | (luck < 0.2)
        earlier = np.cumsum(stops) - stops
        seen = earlier == earlier[np.arange(len(log)) - at]
    else:
        seen = luck < PROPENSITIES[at]
    attracts = relevant | ((behaviour == "trust") & (other_luck < 0.3 * PROPENSITIES[at]))
    return log.with_columns(
        click=pl.Series(seen & attracts & (at < depth)).cast(int),
        shown_at=pl.when(pl.col("shown_at") <= depth).then("shown_at"),
    )
