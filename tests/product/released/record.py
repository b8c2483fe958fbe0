"""The tables of the frozen program, and what release 0.1.0 answered. Never edit either to pass."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenrank

FEATURES = ["skill", "years"]


def expect(name, seen, tolerance=1e-6):
    """`seen` holds all that the release gave under this name. Any mapping may have more keys."""
    _compare(recorded(name), json.loads(json.dumps(seen)), name, tolerance)


def recorded(name):
    return json.loads(Path(__file__).with_name("0.1.0.json").read_text(encoding="utf-8"))[name]


def _compare(old, new, where, tolerance):
    if isinstance(old, dict):
        assert isinstance(new, dict), where
        assert not old.keys() - new.keys(), f"{where} has lost {sorted(old.keys() - new.keys())}"
        for key in old:
            _compare(old[key], new[key], f"{where} / {key}", tolerance)
    elif isinstance(old, list):
        assert isinstance(new, list) and len(new) == len(old), f"{where}: {new}, not {old}"
        for at, pair in enumerate(zip(old, new, strict=True)):
            _compare(*pair, f"{where} / {at}", tolerance)
    else:
        wanted = pytest.approx(old, abs=tolerance) if isinstance(old, float) else old
        assert new == wanted, f"{where}: {new!r}, not {old!r}"


def keys(value):
    """The nested keys of a JSON value, without its values. A list's are pooled under `[]`."""
    return _pooled([value])


def _pooled(values):
    mappings = [value for value in values if isinstance(value, dict)]
    names = dict.fromkeys(name for mapping in mappings for name in mapping)
    found = {name: _pooled([each.get(name) for each in mappings]) for name in names}
    members = [each for value in values if isinstance(value, list | tuple) for each in value]
    return found | ({"[]": inner} if members and (inner := _pooled(members)) else {})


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
        slim.fit(applications(), user_groups=seekers())
        return slim.meet(k=5, equity=0.1, categories=jobs()["item", "band"])
    estimator = {"ranker": evenrank.FairRanker, "regressor": evenrank.FairRegressor}[kind]
    about = {"query": table["query"], "groups": table["gender"]}
    return estimator(tolerance=0.05).fit(table[FEATURES], table["label"], **about)
