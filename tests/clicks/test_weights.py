"""Weighted pairs and sums against their definitions, and the estimate against another library."""

from itertools import permutations, product

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from clicks.logs import click_log

from evenrank import audit
from evenrank.data.propensities import estimate_propensities
from evenrank.metrics.pair_index import PairIndex

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")


@pytest.mark.parametrize("length", [4, 150])
@pytest.mark.parametrize("window", [(0, 0), (-1, 2), (-np.inf, 0)])
def test_short_and_long_lists_give_the_sums_over_every_pair(length, window):
    rng = np.random.default_rng(length)
    queries, groups = rng.integers(2, size=2 * length), rng.integers(-1, 2, size=2 * length)
    scores, weights = rng.integers(6, size=2 * length) * 1.0, rng.normal(size=(2 * length, 2))
    index = PairIndex(queries, weights[:, 0], groups, 2, weights=weights)
    (found,) = index.map_windows(scores, *window, lambda block: block)
    pairs = np.outer(*weights.T) * (queries[:, None] == queries) * ~np.eye(len(scores), dtype=bool)
    margins, member = scores[:, None] - scores, np.eye(3)[groups]
    inside = pairs * ((window[0] <= margins) & (margins <= window[1]))
    assert found.below == pytest.approx(member.T @ (pairs * (margins < window[0])) @ member)
    assert found.as_better == pytest.approx((inside @ member)[found.rows])
    assert found.as_worse == pytest.approx((inside.T @ member)[found.rows])


def test_over_every_way_to_be_seen_clicks_give_the_figures_of_the_labels():
    """Each outcome occurs in proportion to its chance, so the weighted means are exact."""
    chances, rows = [1.0, 1 / 2, 1 / 4, 1 / 2], []
    labelled = pl.DataFrame({"group": [*"abab"], "label": [0, 1, 1, 0], "score": [3, 3, 1, 2]})
    outcomes = product(permutations(range(4)), [1], [1, 0], [1, 0, 0, 0], [1, 0])
    for query, (places, *seen) in enumerate(outcomes):
        for (group, label, score), at in zip(labelled.iter_rows(), places, strict=True):
            rows.append((query, group, score, at + 1, label * seen[at]))
    log = pl.DataFrame(rows, ["query", "group", "score", "at", "click"], orient="row")
    truth = audit(labelled, group="group", k=2)
    for propensity in (chances, "1,.5,.25,.5", "chance"):
        table = log.with_columns(chance=pl.Series(chances).gather(log["at"] - 1))
        found = audit(
            table, group="group", k=2, label="click", position="at", propensity=propensity
        )
        for metric in ("pairwise_error", "cross_group_gap", "precision", "exposure_per_label"):
            values = [[each.value for each in result.select(metric)] for result in (found, truth)]
            assert values[0] == pytest.approx(values[1])
        assert found.find("dcg").value == pytest.approx((1 + 1 / np.log2(3)) / 2)
        assert not found.select("ndcg") and "NDCG and recall are left out" in str(found.notes)


def test_the_estimate_is_a_poisson_regression_on_item_and_position():
    log = click_log(8, 60, noise=2.0).filter(pl.col("click").sum().over("item") > 0)
    cells = log.group_by("item", "shown_at").agg(pl.col("click").sum(), pl.len())
    items = cells["item"].rank("dense").to_numpy() - 1
    design = np.hstack([np.eye(10)[cells["shown_at"] - 1][:, 1:], np.eye(items.max() + 1)[items]])
    family, shown = sm.families.Poisson(), cells["len"].to_numpy()
    peer = sm.GLM(cells["click"].to_numpy(), design, family, exposure=shown).fit(tol=1e-12)
    arrays = log["item"], log["shown_at"] - 1, log["click"] * 1.0
    found = estimate_propensities(*(column.to_numpy() for column in arrays))
    assert found.values[1:] == pytest.approx(np.exp(peer.params[:9]), rel=1e-6)
    assert np.sqrt(found.covariance.diagonal()[1:]) == pytest.approx(peer.bse[:9], rel=1e-5)
