"""Snapshots of one search are one piece of evidence, and lists that only look alike are not."""

import numpy as np
import pandas as pd
import pytest

from evenrank import FairObjective, FairRanker, Reranker, audit
from evenrank.data.snapshots import snapshots

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def searches(count, seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(count * 12)
    merit = rng.normal(size=len(rows))
    return pd.DataFrame(
        {
            "query": rows // 12,
            "item": rows,
            "sex": rng.choice(["f", "m"], len(rows)),
            "test": merit + rng.normal(size=len(rows)),
            "years": merit + rng.normal(size=len(rows)),
            "label": (merit > 0.5).astype(int),
        }
    )


def exported(table, days=8):
    daily = [table.assign(query=table["query"] * days + day, age=day) for day in range(days)]
    return pd.concat(daily, ignore_index=True)


@pytest.mark.parametrize("known_by", ["ids", "features"])
def test_a_certificate_counts_searches(known_by):
    table = exported(searches(40))
    if known_by == "ids":
        table["age"] += table["item"] % 5
    else:
        table["item"] %= 12
    model = FairRanker(confidence=0.9, tolerance=0.1).fit(table, "label", group="sex")
    assert model.certificate_["independent"] == 20


def test_limits_are_those_of_the_searches():
    once = searches(60)
    limits = [
        FairRanker(tolerance=0.05).fit(table, "label", group="sex").gap_bounds_["cross_group"]
        for table in (once, exported(once), exported(searches(5), 30))
    ]
    assert limits[1] == pytest.approx(limits[0], rel=0.25)
    assert limits[2] is None


@pytest.mark.parametrize("seed", [0, 1])
def test_a_later_snapshot_validates_nothing(seed):
    first, later = searches(80), searches(80, seed)
    first["age"], later["age"] = first["item"] % 5, later["item"] % 5 + 2
    model = FairRanker(tolerance=0.3).fit(first, "label", group="sex", validation=later)
    assert model.satisfied_ == bool(seed)


def test_an_objective_holds_out_whole_searches():
    table = exported(searches(40))
    objective = FairObjective(table.label, query=table["query"], group=table.sex, item=table.item)
    assert table.assign(held=objective.held_out_).groupby("item").held.nunique().max() == 1


def test_an_audit_and_a_reranker_count_searches():
    table = exported(searches(40))
    table["score"] = table["test"] + 0.02 * table["age"] * table["years"]
    for given in (table, table.drop(columns="label")):
        assert audit(given, group="sex", k=3).to_dict()["data"]["resampled"] == "searches"
        reranker = Reranker(k=3, min_impact=0.5, confidence=0.9).fit(given, group="sex")
        assert reranker.certificate_["independent"] == 20


@pytest.mark.parametrize("kind", ["one catalogue", "ids from 0", "a catalogue by topic"])
def test_independent_lists_are_no_snapshots(kind):
    rng = np.random.default_rng(0)
    sizes = rng.geometric(0.1, 2000) + 1 if kind == "ids from 0" else np.full(2000, 6)
    queries, items = np.repeat(np.arange(2000), sizes), np.concatenate([*map(np.arange, sizes)])
    labels = items == (0 if kind == "ids from 0" else rng.integers(6, size=2000)[queries])
    if kind == "a catalogue by topic":
        items += 6 * (queries % 40)
    assert snapshots(queries, 2000, items, labels) is None
