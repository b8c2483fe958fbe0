"""Each kind of target, with its figure counted from the lists in plain Python.

`shown` are the rows in a top k, each with its `rank`; `pool` are all the candidates. Both are
lists of dicts that also hold their item's and their user's attributes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from evenrank.fairness import constraints

K = 3
COLUMNS = {"group": "size", "user_group": "sex", "category": "kind", "provider": "seller"}


def weight(row):
    return 1 / math.log2(1 + row["rank"])


def lowest_over_highest(amounts, sizes):
    rates = [amounts[name] / size for name, size in sizes.items()]
    return min(rates) / max(rates)


def summed(rows, column, amount=lambda row: 1):
    totals = Counter()
    for row in rows:
        totals[row[column]] += amount(row)
    return totals


def by_list(rows):
    lists = defaultdict(list)
    for row in rows:
        lists[row["query"]].append(row)
    return lists


def lists_of_each_sex(pool):
    return summed((rows[0] for rows in by_list(pool).values()), "sex")


def impact_ratio(shown, pool, items):
    return lowest_over_highest(summed(shown, "size"), summed(pool, "size"))


def exposure_ratio(shown, pool, items):
    return lowest_over_highest(summed(shown, "size", weight), summed(pool, "size"))


def equity_of_a(shown, pool, items):
    of_a = [row for row in shown if "a" in row["kind"].split("|")]
    return lowest_over_highest(summed(of_a, "sex"), lists_of_each_sex(pool))


def slots_of_small(shown, pool, items):
    return summed(shown, "size")["small"] / len(shown)


def exposure_of_large(shown, pool, items):
    return summed(shown, "size", weight)["large"] / sum(map(weight, shown))


def worst_served_seller(shown, pool, items):
    slots = summed(shown, "seller")
    return min(
        slots[seller] / (len(shown) * count / len(items))
        for seller, count in summed(items, "seller").items()
    )


def worst_served_equally(shown, pool, items):
    slots, sellers = summed(shown, "seller"), summed(items, "seller")
    return min(slots[seller] / (len(shown) / len(sellers)) for seller in sellers)


def on_offer(items):
    """The catalogue under a target whose capacity is `stock`."""
    return [item for item in items if item["stock"] != 0]


def most_capacity_used(shown, pool, items):
    lists = summed(shown, "item")
    return max(lists[item["item"]] / item["places"] for item in items)


def most_rows_of_a_seller(shown, pool, items):
    return max(Counter((row["query"], row["seller"]) for row in shown).values())


def ndcg_ratio(shown, pool, items):
    gains, totals, lists = (
        summed(shown, "query", lambda r: r["label"] * weight(r)),
        Counter(),
        Counter(),
    )
    for query, rows in by_list(pool).items():
        best = sorted((row["label"] for row in rows), reverse=True)[:K]
        if ideal := sum(label / math.log2(2 + place) for place, label in enumerate(best)):
            totals[rows[0]["sex"]] += gains[query] / ideal
            lists[rows[0]["sex"]] += 1
    return lowest_over_highest(totals, lists)


def cross_group_gap(shown, pool, items):
    wrong, pairs = Counter(), Counter()
    for rows in by_list(pool).values():
        for better in rows:
            for worse in rows:
                if better["label"] > worse["label"] and better["size"] != worse["size"]:
                    pairs[better["size"], worse["size"]] += 1
                    wrong[better["size"], worse["size"]] += better["score"] < worse["score"]
    errors = [wrong[cell] / count for cell, count in pairs.items()]
    return max(errors) - min(errors)


class Case(NamedTuple):
    """A target of one `kind`. It holds if the `count` of its `metric` is from `low` to `high`."""

    kind: type
    keywords: dict
    metric: str
    count: Callable
    low: float = -math.inf
    high: float = math.inf

    def holds(self, figure):
        return self.low - 1e-12 <= figure <= self.high + 1e-12


CASES = {
    "impact": Case(constraints.ImpactRatio, {"min_impact": 0.8}, "impact_ratio", impact_ratio, 0.8),
    "exposure": Case(
        constraints.ExposureRatio, {"min_exposure": 0.8}, "exposure_ratio", exposure_ratio, 0.8
    ),
    "equity": Case(
        constraints.Equity,
        {"equity": 0.1, "only_categories": ["a"]},
        "equity",
        equity_of_a,
        1 / 1.1,
    ),
    "least share": Case(
        constraints.GroupShares, {"min_share": {"small": 0.3}}, "slot_share", slots_of_small, 0.3
    ),
    "most exposure": Case(
        constraints.GroupShares,
        {"max_share": {"large": 0.36}, "share_of": "exposure"},
        "exposure_share",
        exposure_of_large,
        high=0.36,
    ),
    "floor": Case(
        constraints.ProviderFloor,
        {"provider_floor": 0.7},
        "provider_floor",
        worst_served_seller,
        0.7,
    ),
    "capacity": Case(
        constraints.Capacity, {"capacity": "places"}, "capacity_used", most_capacity_used, high=1
    ),
    "cap": Case(
        constraints.ProviderCap,
        {"max_per_provider": 1},
        "rows_per_provider",
        most_rows_of_a_seller,
        high=1,
    ),
    "accuracy": Case(
        constraints.AccuracyRatio, {"min_accuracy": 0.9}, "ndcg_ratio", ndcg_ratio, 0.9
    ),
    "gap": Case(
        constraints.PairwiseGaps,
        {"constraint": "cross_group", "tolerance": 0.05},
        "cross_group_gap",
        cross_group_gap,
        high=0.05,
    ),
}
