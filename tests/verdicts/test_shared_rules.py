"""The rules for truncated lists and for small groups, which every job shares."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from verdicts.samples import quiet

from evenrank import Reranker, audit, reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import Groups
from evenrank.data.small_groups import drop_set_aside, mark_set_aside
from evenrank.data.truncation import Truncation
from evenrank.metrics.record import METRICS

K = 5
RATIO, FLOOR, SHARE = (METRICS[name] for name in ("impact_ratio", "provider_floor", "slot_share"))


def lists_of(lengths, **columns):
    queries = np.repeat(np.arange(len(lengths)), lengths)
    scores = -np.arange(len(queries), dtype=float)
    return Candidates(queries=queries, n_queries=len(lengths), scores=scores, **columns)


@pytest.mark.parametrize("seed", range(30))
def test_running_totals_give_the_same_doubt_as_the_lists(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([2, K - 1, K, K + 1, 12], 200, p=rng.dirichlet([0.3, 0.3, 0.3, 0.3, 1]))
    short, counts = lengths[lengths <= K], Counter(lengths.tolist())
    counted = Truncation.from_totals(
        suspect_lists=len(short),
        suspect_share=short.sum() / np.minimum(lengths, K).sum(),
        full=counts[K],
        beside=max(counts[K - 1], counts[K + 1]),
    )
    seen = Truncation.of(lists_of(lengths), K)
    assert seen.complete.tolist() == (lengths > K).tolist()
    assert seen.suspect_share == pytest.approx(counted.suspect_share)
    assert seen.doubt(RATIO, "rerank") == counted.doubt(RATIO, "rerank")


@pytest.mark.parametrize("caller", ["audit", "monitor", "rerank", "ranker"])
def test_every_job_doubts_the_same_figures_of_truncated_lists(caller):
    truncated, complete = (Truncation.of(lists_of([size] * 50), K) for size in (K, 2 * K))
    assert truncated.doubt(RATIO, caller)
    assert truncated.doubt(FLOOR, caller, has_catalogue=False)
    assert not truncated.doubt(FLOOR, caller)
    assert not truncated.doubt(SHARE, caller, has_catalogue=False)
    for metric in (RATIO, FLOOR):
        assert not complete.doubt(metric, caller, has_catalogue=False, passes_retest=False)


def test_some_short_lists_need_a_retest_and_do_not_void_a_count():
    some = Truncation.of(lists_of([2] * 20 + [10] * 80), K)
    assert not some.doubt(RATIO, "rerank") and not some.doubt(RATIO, "audit")
    doubt = some.doubt(RATIO, "audit", passes_retest=False)
    assert doubt == reasons.not_shown_in_complete_lists(20)


@quiet
def test_a_floor_cannot_pass_in_a_truncated_segment_in_either_job():
    lengths = np.array([K] * 3 + [2 * K] * 97)
    lists = lists_of(lengths)
    table = pl.DataFrame(
        {
            "user": lists.queries,
            "item": np.concatenate([np.arange(length) for length in lengths]),
            "score": lists.scores,
            "shop": np.where(lists.queries < 3, "outlet", "main"),
        }
    ).with_columns(seller=pl.col("item") % 2)
    named = {"provider": "seller", "by": "shop"}
    fitted = Reranker(k=K, provider_floor=0.5).fit(table, **named).checks_
    expected = {None: "pass", "main": "pass", "outlet": "inconclusive"}
    assert {check.get("segment"): check["verdict"] for check in fitted} == expected
    audited = audit(table, k=K, provider_floor=0.5, **named)
    found = {shop: audited.select("provider_floor", segment=shop)[0].verdict for shop in expected}
    assert found == expected


@pytest.mark.parametrize("seed", range(10))
def test_the_groups_that_are_set_aside_are_those_of_a_plain_count(seed):
    rng, names, shops = np.random.default_rng(seed), ("a", "b", "c", "d", "absent"), ("x", "y")
    codes = rng.choice([-1, 0, 1, 2, 3], 120, p=[0.1, 0.5, 0.25, 0.1, 0.05]).astype(np.int32)
    segments = Groups(np.repeat(rng.integers(2, size=20), 6).astype(np.int32), shops)
    lists = lists_of([6] * 20, groups=Groups(codes, names), segments=segments)
    expected = set()
    for scope, rows in [
        (None, codes),
        *((s, codes[segments.codes == i]) for i, s in enumerate(shops)),
    ]:
        known = rows[rows >= 0].tolist()
        present = set(codes[codes >= 0].tolist())
        expected |= {(scope, names[c]) for c in present if 10 * known.count(c) < len(known)}
    assert set(mark_set_aside(lists, "group", 0.1).groups.aside) == expected
    overall = {name for scope, name in expected if scope is None}
    remaining, dropped = drop_set_aside(lists.groups, 0.1)
    assert (set(dropped), set(remaining.names)) == (overall, set(names) - overall)
    assert (None, "absent") in mark_set_aside(lists, "group", 0.1, ["absent"]).groups.aside
