"""Every metric by its definition, with loops, over every order of the tied rows."""

import math
from collections import defaultdict
from itertools import groupby, permutations, product
from statistics import mean, median

import numpy as np
import polars as pl

GROUPS = ["a", "b", "c"]


def random_table(seed, queries=12):
    """Short lists of uneven length with tied scores, unknown groups and shuffled rows."""
    rng = np.random.default_rng(seed)
    rows = [
        {
            "query": f"q{query}",
            "item": int(item),
            "score": float(rng.integers(5)),
            "label": int(rng.choice([0, 0, 1, 2])),
            "group": [*GROUPS, None][item % 4],
            "gender": ["f", "m", "m", "f", "m", None][query % 6],
            "kind": ["x", "y", "x|y", None, "x"][item % 5],
        }
        for query in range(queries)
        for item in rng.choice(20, 6 if query == 0 else rng.integers(1, 7), replace=False)
    ]
    return pl.DataFrame([rows[at] for at in rng.permutation(len(rows))])


def lists_of(table):
    lists = defaultdict(list)
    for row in table.iter_rows(named=True):
        lists[row["query"]].append(row)
    return list(lists.values())


def over_orders(rows, measure):
    """The mean of `measure` over all rankings that the scores allow."""
    ranked = sorted(rows, key=lambda row: -row["score"])
    runs = [permutations(run) for _, run in groupby(ranked, lambda row: row["score"])]
    return mean(measure([row for run in order for row in run]) for order in product(*runs))


def discount(place):
    return 1 / math.log2(place + 2)


def held_by(lists, belongs, k, weight=lambda place: 1):
    """The total weight of the top-k places that are held by some rows."""

    def held(order):
        return sum(weight(place) for place, row in enumerate(order[:k]) if belongs(row))

    return sum(over_orders(rows, held) for rows in lists)


def ndkl(rows, k):
    def divergence(top):
        shares = {
            group: [mean(row["group"] == group for row in part) for part in (top, rows)]
            for group in {row["group"] for row in top}
        }
        return sum(share * math.log(share / pool) for share, pool in shares.values())

    places = range(min(k, len(rows)))
    total = over_orders(
        rows, lambda order: sum(discount(i) * divergence(order[: i + 1]) for i in places)
    )
    return total / sum(map(discount, places))


def accuracy(rows, k):
    def gain(order):
        return sum(row["label"] * discount(place) for place, row in enumerate(order[:k]))

    hits = held_by([rows], lambda row: row["label"] > 0, k)
    return {
        "ndcg": over_orders(rows, gain) / gain(sorted(rows, key=lambda row: -row["label"])),
        "precision": hits / k,
        "recall": hits / sum(row["label"] > 0 for row in rows),
    }


def wrong_share(pairs, first=None, second=None):
    """How often the first row of a pair is below the second; None stands for any group."""
    outcomes = [
        0.5 if one["score"] == other["score"] else float(one["score"] < other["score"])
        for one, other in pairs
        if first in (None, one["group"]) and second in (None, other["group"])
    ]
    return mean(outcomes) if outcomes else None


def labelled_pairs(lists):
    pairs = (pair for rows in lists for pair in permutations(rows, 2))
    return [(one, other) for one, other in pairs if one["label"] > other["label"]]


def spread(values):
    values = [value for value in values if value is not None]
    return max(values) - min(values) if len(values) > 1 else None


def quotient(above, below):
    return above / below if below else None


def ranked_figures(lists, k):
    """{(metric, group, versus, category): value} for those who are ranked."""
    everyone = [row for rows in lists for row in rows]
    middle = median(row["score"] for row in everyone)
    figures, per_item = {}, {}
    for group in GROUPS:

        def belongs(row, group=group):
            return row["group"] == group

        members = list(filter(belongs, everyone))
        selected, exposure = held_by(lists, belongs, k), held_by(lists, belongs, 99, discount)
        by_lot = sum(min(k, len(rows)) * mean(map(belongs, rows)) for rows in lists)
        per_item[group] = selected, len({row["item"] for row in members})
        values = {
            "selection_rate": selected / len(members),
            "slot_share": selected / sum(min(k, len(rows)) for rows in lists),
            "scoring_rate": mean(row["score"] > middle for row in members),
            "top_exposure": held_by(lists, belongs, k, discount) / len(members),
            "exposure": exposure / len(members),
            "exposure_per_label": quotient(exposure, sum(row["label"] for row in members)),
            "skew": math.log(selected / by_lot) if selected else None,
        }
        figures |= {(metric, group, None, None): value for metric, value in values.items()}
    for metric, rate in [
        ("impact_ratio", "selection_rate"),
        ("scoring_impact_ratio", "scoring_rate"),
        ("exposure_ratio", "top_exposure"),
    ]:
        rates = {group: figures[rate, group, None, None] for group in GROUPS}
        for group in GROUPS:
            figures[metric, group, None, None] = quotient(rates[group], max(rates.values()))
    by_size = sorted(GROUPS, key=lambda group: per_item[group][1])
    for place, group in enumerate(by_size):
        for versus in by_size[place + 1 :]:
            rates = [quotient(*per_item[name]) for name in (group, versus)]
            figures["equity", group, versus, None] = quotient(*rates)
    figures["ndkl", None, None, None] = mean(ndkl(rows, k) for rows in lists)
    return figures


def pair_figures(lists):
    pairs, mixed = labelled_pairs(lists), [pair for rows in lists for pair in permutations(rows, 2)]
    cells = [(None, None), *product(GROUPS, [None, *GROUPS])]
    errors = {cell: wrong_share(pairs, *cell) for cell in cells}
    outranked = {cell: wrong_share(mixed, *cell) for cell in permutations(GROUPS, 2)}
    sides = {group: [errors[group, None], wrong_share(pairs, None, group)] for group in GROUPS}
    both = {(group, None): None if None in two else sum(two) for group, two in sides.items()}
    gaps = {
        "marginal_gap": [errors[group, None] for group in GROUPS],
        "cross_group_gap": [errors[cell] for cell in permutations(GROUPS, 2)],
        "in_group_gap": [errors[group, group] for group in GROUPS],
        "parity_gap": outranked.values(),
        "symmetric_gap": both.values(),
    }
    tables = {"pairwise_error": errors, "outranked_rate": outranked, "symmetric_error": both}
    return {(metric, None, None, None): spread(rates) for metric, rates in gaps.items()} | {
        (metric, *cell, None): value
        for metric, table in tables.items()
        for cell, value in table.items()
    }


def receiver_figures(lists, k):
    figures = {}
    for gender in (None, "f", "m"):
        their_lists = [rows for rows in lists if gender in (None, rows[0]["gender"])]
        judged = [accuracy(rows, k) for rows in their_lists if any(row["label"] for row in rows)]
        for metric in ("ndcg", "precision", "recall"):
            figures[metric, gender, None, None] = mean(each[metric] for each in judged)
        figures["coverage", gender, None, None] = 1
        if gender is not None:
            figures["user_pairwise_error", gender, None, None] = wrong_share(
                labelled_pairs(their_lists)
            )
            for kind in "xy":
                shown = held_by(their_lists, lambda row, kind=kind: kind in (row["kind"] or ""), k)
                figures["category_count", gender, None, kind] = shown / len(their_lists)
    for metric, gender in product(("ndcg", "precision", "recall"), "fm"):
        value = figures[metric, gender, None, None]
        best = max(figures[metric, each, None, None] for each in "fm")
        figures[f"{metric}_gap", gender, None, None] = best - value
        if metric == "ndcg":
            figures["ndcg_ratio", gender, None, None] = value / best
    for kind in "xy":
        counts = [figures["category_count", gender, None, kind] for gender in "fm"]
        figures["equity", "f", "m", kind] = quotient(*counts)
    return figures


def all_figures(table, k):
    lists = lists_of(table)
    return ranked_figures(lists, k) | pair_figures(lists) | receiver_figures(lists, k)
