"""Small seeded tables, and a model of each kind that is fitted on them."""

from functools import cache

import numpy as np
import polars as pl

import evenrank

FEATURES = ["skill", "years"]


def applicants(seed=0):
    """40 lists of 20, whose scores favour men."""
    random = np.random.RandomState(seed)  # Unlike Generator's, its stream never changes.
    row = np.arange(800)
    is_man = row % 5 >= 2
    skill, years, luck = random.normal(size=(3, 800))
    return pl.DataFrame(
        {
            "query": [f"q{at:02}" for at in row // 20],
            "item": [f"a{at:03}" for at in row],
            "gender": np.where(is_man, "male", "female"),
            "skill": (skill + 0.6 * is_man).round(6),
            "years": years.round(6),
            "label": (skill + years + luck > 0.5).astype(np.int64),
            "score": (skill + years + is_man).round(6),
        }
    )


def seekers():
    genders = ["female", "female", "male", "male", "male"] * 12
    return pl.DataFrame({"user": [f"u{at:02}" for at in range(60)], "gender": genders})


def jobs():
    names = [f"j{at:02}" for at in range(40)]
    sizes = ["small", "small", "large", "large", "large"] * 8
    return pl.DataFrame({"item": names, "band": ["high", "low"] * 20, "firm": sizes})


def offers(seed=0):
    """Every job scored for every seeker. Men's scores lean to the high band."""
    table = seekers().join(jobs(), how="cross").sort("user", "item")
    leaning = ((table["gender"] == "male") == (table["band"] == "high")).to_numpy()
    scores = np.random.RandomState(seed).normal(size=len(table)) + 0.5 * leaning
    return table.select("user", "item", score=scores.round(6))


def applications(later=False):
    """Each seeker's 10 favourite jobs, or the 4 that come next."""
    place = pl.col("score").rank("ordinal", descending=True).over("user")
    table = offers().filter(place.is_between(11, 14) if later else place <= 10)
    return table.select("user", "item")


@cache
def model(kind):
    """A fitted model of each kind. They are shared, so leave them as they are."""
    table = applicants()
    if kind == "reranker":
        return evenrank.Reranker(5, min_impact=0.9).fit(table, group="gender")
    if kind == "recommender":
        slim = evenrank.BalancedSLIM(l1=0.5, l2=10, tol=1e-6)
        slim.fit(applications(), user_group=seekers())
        return slim.meet(k=5, equity=0.1, category=jobs()["item", "band"])
    estimator = {"ranker": evenrank.FairRanker, "regressor": evenrank.FairRegressor}[kind]
    return estimator(tolerance=0.05).fit(
        table[FEATURES], table["label"], query=table["query"], group=table["gender"]
    )
