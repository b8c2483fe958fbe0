"""Outcomes that are only partly filled in, and the honest features that resemble them."""

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

N = 3000
RANDOM = np.random.default_rng(21)
MERIT, NOISE = RANDOM.normal(size=(2, N))
IS_GOOD, DRAW = MERIT + NOISE / 2 > 0.5, RANDOM.random(N)
TABLE = pl.DataFrame(
    {
        "query": np.arange(N) // 25,
        "sex": RANDOM.choice(["f", "m"], N),
        "exam": MERIT + RANDOM.normal(size=N),
        "label": IS_GOOD,
    }
)
OUTCOMES = {
    "started": IS_GOOD & (DRAW < 0.35),
    "state": np.where(DRAW < 0.6, "pending", np.where(IS_GOOD, "forward", "closed")),
    "step": IS_GOOD * (DRAW < 0.5) * RANDOM.integers(1, 4, N),
    "first_pay": np.where(IS_GOOD & (DRAW < 0.5), 40 + NOISE, np.nan),
    "reject_code": np.where(~IS_GOOD & (DRAW < 0.5), "R1", ""),
    "phone_screened": IS_GOOD | (DRAW < 0.2),
}
HONEST = {
    "work_permit": IS_GOOD | (DRAW < 0.2),
    "permit": np.where(IS_GOOD | (DRAW < 0.2), "held", "lacking"),
    "stars": np.digitize(MERIT, [-1, 0, 0.6, 1.4]),
    "percentile": MERIT.argsort().argsort() // 30,
    "prize": IS_GOOD & (DRAW < 0.05),
}


def fit(name, values, **parameters):
    table = TABLE.with_columns(pl.Series(name, values))
    return FairRanker(tolerance=0.3, **parameters).fit(table, "label", group="sex")


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_later_outcome_is_named(name):
    model = fit(name, OUTCOMES[name])
    assert not model.satisfied_ and f"from '{name}', which" in model.checks_[0]["note"]
    assert model.gap_bounds_ == {"cross_group": None}
    assert not fit(name, OUTCOMES[name], confidence=0.9).certified_
    assert fit(name, OUTCOMES[name], confidence=0.9, trust_features=True).certified_


@pytest.mark.parametrize("name", HONEST)
def test_a_knockout_or_a_strong_rating_is_no_outcome(name):
    assert fit(name, HONEST[name]).satisfied_
