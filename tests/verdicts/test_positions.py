"""`position` names places that are taken as they stand, gaps and all."""

import math
from statistics import mean

import numpy as np
import polars as pl
import pytest
from verdicts.samples import quiet

from evenrank import audit
from evenrank.errors import InputError

pytestmark = quiet


def shown_rows(seed):
    """Six rows a list, at distinct places among the first 12. Some were never shown."""
    rng = np.random.default_rng(seed)
    return [
        {
            "query": query,
            "item": int(item),
            "seller": "abc"[item % 3],
            "kind": "xy"[item % 2],
            "sex": "fmm"[query % 3],
            "label": int(rng.integers(3)),
            "score": rng.random(),
            "shown_at": None if seed % 2 and rng.random() < 0.2 else int(place) + 1,
        }
        for query in range(40)
        for item, place in zip(*(rng.permutation(n)[:6] for n in (15, 12)), strict=True)
    ]


def by_definition(rows, k):
    def chosen(row):
        return row["shown_at"] is not None and row["shown_at"] <= k

    def seen(row):
        return 1 / math.log2(1 + row["shown_at"]) if chosen(row) else 0

    def ndcg(listed):
        best = sorted((row["label"] for row in listed), reverse=True)[:k]
        ideal = sum(label / math.log2(2 + place) for place, label in enumerate(best))
        return sum(row["label"] * seen(row) for row in listed) / ideal

    lists = [[row for row in rows if row["query"] == query] for query in range(40)]
    figures = {
        ("ndcg",): mean(ndcg(listed) for listed in lists if any(row["label"] for row in listed))
    }
    for seller in "abc":
        of_seller = [row for row in rows if row["seller"] == seller]
        by_lot = sum(mean(map(chosen, lists[row["query"]])) for row in of_seller)
        figures["selection_rate", seller] = mean(map(chosen, of_seller))
        figures["top_exposure", seller] = mean(map(seen, of_seller))
        figures["skew", seller] = math.log(sum(map(chosen, of_seller)) / by_lot)
    for ratio, rate in [("impact_ratio", "selection_rate"), ("exposure_ratio", "top_exposure")]:
        best = max(figures[rate, seller] for seller in "abc")
        figures |= {(ratio, seller): figures[rate, seller] / best for seller in "abc"}
    for kind in "xy":
        women, men = (
            mean(
                sum(chosen(row) and row["kind"] == kind for row in listed)
                for listed in lists
                if listed[0]["sex"] == sex
            )
            for sex in "fm"
        )
        figures["equity", "f", "m", kind] = women / men
    return figures


@pytest.mark.parametrize("k", [2, 4, 8])
@pytest.mark.parametrize("seed", range(4))
def test_figures_follow_their_definitions(seed, k):
    rows = shown_rows(seed)
    table = pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=seed)
    columns = {"group": "seller", "user_group": "sex", "category": "kind", "position": "shown_at"}
    result = audit(table, k=k, resamples=50, **columns)
    expected = by_definition(rows, k)
    assert {key: result.find(*key).value for key in expected} == pytest.approx(expected)


def test_places_without_gaps_are_ranks():
    table = pl.DataFrame(shown_rows(0)).drop("score")
    table = table.with_columns(pl.col("shown_at").rank("ordinal").over("query"))
    as_places, as_ranks = (
        {
            finding.identity: finding.value
            for finding in audit(table, group="seller", k=3, **named).findings
        }
        for named in ({"position": "shown_at"}, {"rank": "shown_at"})
    )
    assert as_places == pytest.approx(as_ranks)


@pytest.mark.parametrize("bad", ["0", "-1", "2.5", "1e12", "inf", "top"])
def test_a_bad_position_is_refused_with_its_column_and_row(run, bad):
    table = pl.DataFrame(shown_rows(0))
    table = table.with_columns(table["shown_at"].cast(str).scatter(6, bad))
    with pytest.raises(InputError, match="'shown_at'"):
        audit(table, group="seller", position="shown_at")
    result = run("audit t.csv --group seller --position shown_at", t=table)
    assert result.status == 2
    assert "'shown_at'" in result.err
    assert "row 7" in result.err
