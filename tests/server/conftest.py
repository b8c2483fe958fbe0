import numpy as np
import polars as pl
import pytest
from server.redis_server import PROGRAM, RedisServer

from evenrank import BalancedSLIM, FairRanker, FairRegressor, Reranker


@pytest.fixture
def redis_server(tmp_path, monkeypatch):
    # A new store opens at once, and a busy machine does not pass for a slow store.
    monkeypatch.setattr("evenrank.server.leases.in_redis.SECONDS_OF_GRACE", 0)
    monkeypatch.setattr("evenrank.server.leases.keeper.LONGEST_WAIT", 30)
    monkeypatch.setattr("evenrank.models.live.replicas.late_showings.SECONDS_TO_HEAR", 0)
    if PROGRAM is None:
        pytest.skip("needs redis-server or valkey-server on the PATH")
    server = RedisServer(tmp_path)
    server.start()
    yield server
    server.close()


@pytest.fixture(scope="session")
def applicants():
    rng = np.random.default_rng(0)
    is_woman, skill = rng.random(400) < 0.4, rng.normal(size=400)
    return pl.DataFrame(
        {
            "query": np.arange(400) // 10,
            "item": np.arange(400),
            "gender": np.where(is_woman, "female", "male"),
            "skill": skill,
            "degree": rng.choice(["none", "arts", "science"], 400),
            "score": np.round(skill - is_woman, 1),
            "label": (skill + rng.normal(size=400) > 0).astype(int),
        }
    )


@pytest.fixture(scope="session")
def market(applicants):
    """The same lists, of 40 people whom 8 agencies put forward."""
    person = (pl.col("item") * 7 + pl.col("query") // 4) % 40
    return applicants.with_columns(
        item=pl.format("person-{}", person),
        agency=pl.format("agency-{}", person % 8),
        seats=4 + person % 3,
        family=pl.format("family {}", pl.col("query") % 2),
    )


@pytest.fixture(scope="session")
def recommender():
    users, items = np.nonzero(np.random.default_rng(0).random((40, 30)) < 0.25)
    interactions = pl.DataFrame({"user": [f"{user:03}" for user in users], "item": items})
    groups = {f"{user:03}": ["red", "blue"][user % 2] for user in range(40)}
    return BalancedSLIM(l1=0.1, l2=1).fit(interactions, user_group=groups)


@pytest.fixture(scope="session")
def reranker(applicants):
    return Reranker(k=3, min_impact=0.9).fit(applicants, group="gender")


@pytest.fixture(scope="session", params=[FairRanker, FairRegressor])
def scorer(request, applicants):
    features = applicants.select("skill", "degree")
    return request.param(constraint=None).fit(features, applicants["label"])
