"""Kinds of constraint that the recommender has never heard of: it widens and sweeps for them."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from recommender.shop import make_shop

from evenrank import BalancedSLIM, Target, evaluate, load
from evenrank.fairness import target as target_module
from evenrank.fairness import target_file
from evenrank.fairness.bound import Bound
from evenrank.fairness.constraints import Equity, TalliedConstraint
from evenrank.fairness.constraints.base import Tally, by_codes
from evenrank.keywords import KEYWORDS, OutcomeKeywords, TargetKeywords
from evenrank.metrics.record import METRICS, Metric
from evenrank.models.slim import pair_source

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.DataWarning")
K, USERS = 4, 90
RATINGS, PEOPLE, _GOODS = make_shop(users=USERS, items=60)
GOODS = _GOODS.with_columns(seller=pl.Series(["big"] * 40 + [f"s{at % 5}" for at in range(20)]))
SIDES = {"users": PEOPLE, "items": GOODS}


@dataclass(frozen=True, kw_only=True)
class _Trial(TalliedConstraint):
    """Bounds each tally over its size. Its one keyword is also the name of its metric."""

    is_ceiling = False

    @property
    def metrics(self):
        return self.thresholds

    @property
    def limit(self):
        return getattr(self, self.thresholds[0])

    def bound(self, metric, group=None):
        return Bound(metric, *((0, self.limit) if self.is_ceiling else (self.limit, np.inf)))

    def clauses(self, k):
        return [f"{self.metric} {self.limit}"]

    def limits(self, sizes, totals):
        if self.is_ceiling:
            return np.zeros(sizes.shape), np.floor(self.limit * sizes)
        return np.ceil(self.limit * sizes), np.full(sizes.shape, np.inf)

    def _checks(self, blank, counts, segment, category):
        rates = counts.tallies[segment, category] / counts.sizes_at(segment, category)
        worst = int(rates.argmax() if self.is_ceiling else rates.argmin())
        return [replace(blank, value=float(rates[worst]), group=counts.name(worst))]


@dataclass(frozen=True, kw_only=True)
class ProviderCeiling(_Trial):
    """No provider has more slots than this for each list."""

    provider_ceiling: float
    thresholds, roles, table, is_ceiling = ("provider_ceiling",), ("provider",), "provider", True

    def tally(self, lists):
        ids = lists.catalogue.provider_ids
        return Tally(ids, np.full(len(ids), float(lists.n_queries)), by_codes(lists.providers))


@dataclass(frozen=True, kw_only=True)
class ItemFloor(_Trial):
    """Each item is in at least this share of the lists."""

    item_floor: float
    thresholds, roles, table, by_segment = ("item_floor",), ("item",), "item", False

    def tally(self, lists):
        ids = lists.catalogue.item_ids
        return Tally(ids, np.full(len(ids), float(lists.n_queries)), by_codes(lists.items))


@dataclass(frozen=True, kw_only=True)
class CategoryFloor(_Trial):
    """Each user group's lists hold, on average, at least this many items of each category."""

    category_floor: float
    thresholds, roles, table = ("category_floor",), ("user_group", "category"), "category"

    def tally(self, lists):
        return Equity(equity=0).tally(lists)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    kinds = ProviderCeiling, ItemFloor, CategoryFloor
    monkeypatch.setattr(target_module, "KINDS", (*target_module.KINDS, *kinds))
    names = [kind.thresholds[0] for kind in kinds]
    monkeypatch.setattr(target_file, "_TOP_KEYS", [*target_file._TOP_KEYS, *names])
    for kind in kinds:
        (name,) = kind.thresholds
        monkeypatch.setitem(KEYWORDS, name, KEYWORDS["min_impact"])
        for keywords in (OutcomeKeywords, TargetKeywords):
            monkeypatch.setitem(keywords.__annotations__, name, float)
        best = "low" if kind.is_ceiling else "high"
        record = Metric(name, lambda _: iter(()), name, "", best=best, threshold=name)
        monkeypatch.setitem(METRICS, name, record)
    # A market this small would be offered whole, which would hide any fault in the widening.
    monkeypatch.setattr(pair_source, "_FEW_PAIRS", 0)


def most_of_a_seller(lists):
    return lists["seller"].value_counts()["count"].max() / USERS


def fewest_of_an_item(lists):
    return min(len(lists.filter(item=item)) for item in GOODS["item"]) / USERS


def fewest_of_a_kind(lists):
    return min(
        len(lists.filter(team=team, kind=kind)) / len(PEOPLE.filter(team=team))
        for team in "ab"
        for kind in GOODS["kind"].unique()
    )


@pytest.mark.parametrize(
    ("stated", "holds"),
    [
        ({"provider_ceiling": 0.9}, lambda lists: most_of_a_seller(lists) <= 0.9),
        ({"item_floor": 0.05}, lambda lists: fewest_of_an_item(lists) >= 0.05),
        ({"category_floor": 1.2}, lambda lists: fewest_of_a_kind(lists) >= 1.2),
    ],
)
def test_pools_of_just_k_items_are_widened_until_it_holds(stated, holds, tmp_path):
    def shown(model):
        return model.recommend(k=K).join(GOODS, on="item").join(PEOPLE, on="user")

    model = BalancedSLIM(l1=1, l2=20).fit(RATINGS)
    assert not holds(shown(model))
    columns = {"provider": "seller", "user_group": "team", "category": "kind"}
    model.meet(target=Target(k=K, columns=columns, **stated), pool=K, **SIDES)
    assert model.satisfied_ and holds(shown(model)) and len(shown(model)) == USERS * K
    assert model.fix_.candidates < USERS * 30
    model.save(tmp_path / "model")
    assert shown(load(tmp_path / "model")).equals(shown(model))


def test_it_is_swept_and_plotted():
    result = evaluate(
        BalancedSLIM(l1=1, l2=20),
        RATINGS,
        items=GOODS,
        provider="seller",
        k=K,
        split="time",
        provider_ceiling=[2, 1],
    )
    tradeoff = result.to_dict()["tradeoff"]
    assert tradeoff["fairness"] == {
        "name": "provider_ceiling, as fitted",
        "higher_is_better": False,
    }
    plain, loose, tight = tradeoff["points"]
    assert (loose["label"], loose["fairness"]) == ("SLIM + provider ceiling 2", 2)
    assert plain["fairness"] > 2 and tight["fairness"] == 1
    assert result.satisfied and "provider ceiling 1" in repr(result)
