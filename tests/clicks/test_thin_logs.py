"""Logs that say too little: no search that recurs, few that do, and rows that nobody looks at."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, audit, monitor
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
COLUMNS = {"group": "maker", "position": "place"}
ESTIMATED = {**COLUMNS, "propensity": "estimate"}


def shop_log(once, recurring=0, size=6, catalogue=60, seed=0):
    """Searches of one catalogue, of which some are shown 8 times. Place p is seen 0.7^(p-1)."""
    rng = np.random.default_rng(seed)
    items = np.argsort(rng.random((once + recurring, catalogue)))[:, :size]
    fit = rng.normal(size=items.shape)
    searches = np.append(np.arange(once), np.repeat(once + np.arange(recurring), 8))
    items, fit = items[searches], fit[searches]
    places = np.argsort(np.argsort(-fit - rng.normal(size=fit.shape))) + 1
    clicks = (fit > 0) & (rng.random(fit.shape) < 0.7 ** (places - 1))
    columns = {"item": items, "maker": items % 2, "score": fit, "place": places, "click": clicks}
    lists = np.repeat(np.arange(len(searches)), size)
    log = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    return log.with_columns(query=lists, week=lists % 2, fit="score")


@pytest.mark.parametrize(
    ("size", "catalogue"), [(6, 60), (3, 15)], ids=["apart", "by chance alike"]
)
def test_no_job_estimates_propensities_if_no_search_recurs(size, catalogue):
    log = shop_log(800, size=size, catalogue=catalogue)
    for job in (
        lambda: audit(log, label="click", **ESTIMATED),
        lambda: audit(log.with_columns(visit=1), label="click", impression="visit", **ESTIMATED),
        lambda: monitor(log, period="week", label="click", **ESTIMATED),
        lambda: FairRanker().fit(log, "click", **ESTIMATED),
    ):
        with pytest.raises(InputError, match=r"no search recurs.*propensity="):
            job()


def test_an_estimate_rests_on_the_few_searches_that_recur():
    def positions(log):
        result = audit(log, label="click", resamples=50, **ESTIMATED)
        return pl.DataFrame(result.data["propensities"]["positions"][1:])

    found = pl.concat([positions(shop_log(1000, 40, seed=seed)) for seed in range(8)])
    truth = 0.7 ** (found["position"] - 1)
    assert ((found["low"] <= truth) & (truth <= found["high"])).mean() >= 0.9
    alone = positions(shop_log(1000, 40).filter(pl.col("query") >= 1000))
    assert np.allclose(alone["propensity", "low", "high"], found["propensity", "low", "high"][:5])


def test_searches_of_one_catalogue_are_resampled_whole():
    chances = (0.7 ** np.arange(6)).tolist()
    result = audit(shop_log(0, 50), label="click", propensity=chances, **COLUMNS)
    assert result.data["resampled"] == "searches"


def test_rows_that_nobody_looks_at_keep_a_gap_from_passing():
    """The last place holds a relevant row of one maker, so that its true gap is wide."""
    rng, lists = np.random.default_rng(2), 1500
    place, query = np.tile(np.arange(1, 6), lists), np.repeat(np.arange(lists), 5)
    maker = np.where(place == 5, 1, rng.integers(2, size=len(place)))
    relevant = (place <= 2) | (place == 5)

    def gap(last_chance, **given):
        chances = np.array([1, 0.9, 0.8, 0.7, last_chance])
        click = relevant & (rng.random(len(place)) < chances[place - 1])
        log = pl.DataFrame({"query": query, "place": place, "maker": maker, "score": -place})
        log = log.with_columns(click=click, relevant=relevant)
        given = given or {"label": "click", "propensity": chances.tolist()}
        return audit(log, resamples=100, **COLUMNS, **given).find("cross_group_gap")

    assert gap(1, label="relevant").low > 0.3
    unseen = gap(1e-5)
    assert unseen.high < 0.05 and unseen.verdict == "inconclusive"
    assert "20% of the rows were seen so rarely" in unseen.note
    assert gap(0.04).verdict == "fail"
