"""Logs with records, lists or events: each gives the flat log's figure, or advice that does."""

import re
import shlex

import numpy as np
import polars as pl
import pytest

from evenrank import FairRanker, Reranker, audit, load, monitor
from evenrank.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")

LISTS, LENGTH, K = 60, 6, 2


def flat_log():
    rng = np.random.default_rng(3)
    rows = np.arange(LISTS * LENGTH)
    is_new = rng.random(len(rows)) < 0.5
    return pl.DataFrame(
        {
            "query": rows // LENGTH,
            "day": rows // 120,
            "item": [f"i{row}" for row in rows],
            "shop": np.where(is_new, "new", "old"),
            "score": rng.normal(size=len(rows)) - is_new,
        }
    ).with_columns(place=pl.col("score").rank("ordinal", descending=True).over("query"))


FLAT = flat_log()
SHOPS = FLAT.select("item", "shop")
RATES = FLAT.group_by("shop").agg((pl.col("place") <= K).mean())["place"]
TRUE_RATIO = pytest.approx(RATES.min() / RATES.max())


def ratio(table, **keywords):
    return audit(table, k=K, **keywords).find("impact_ratio", "new").value


def as_lists(flat, **cells):
    return flat.group_by("query", "day", maintain_order=True).agg(**cells)


LAYOUTS = {
    "records": (
        as_lists(FLAT, hits=pl.struct(id="item", shop="shop", cosine="score")),
        {"item": "hits.id", "group": "hits.shop"},
        "hits.cosine",
    ),
    "records in records": (
        as_lists(FLAT, hits=pl.struct("shop", id="item", by=pl.struct(cosine="score"))),
        {"item": "hits", "group": "shop"},
        "by.cosine",
    ),
    "a list in a record": (
        as_lists(FLAT, items="item", shop="shop", out="score")
        .with_columns(model=pl.struct("out"))
        .drop("out"),
        {"group": "shop"},
        "model.out",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_field_of_numbers_could_be_the_order_whatever_its_name(layout):
    table, roles, field = LAYOUTS[layout]
    jobs = [
        lambda: ratio(table, **roles),
        lambda: monitor(table, k=K, period="day", **roles),
        lambda: Reranker(k=K, min_impact=0.8).fit(table, **roles),
    ]
    for job in jobs:
        with pytest.raises(InputError, match=f"'{field}' could order them.* score="):
            job()
    assert ratio(table, score=field, **roles) == TRUE_RATIO


def test_the_stored_order_is_taken_on_the_advice(cli, tmp_path):
    hits = pl.struct(id="item", shop="shop", price=pl.col("score").abs())
    table = as_lists(FLAT.sort("query", "place"), hits=hits)
    table.write_ndjson(path := tmp_path / "hits.jsonl")
    command = ["audit", path, "--item", "hits.id", "--group", "hits.shop", "-k", K]
    refused = cli(*command)
    advice = shlex.split(" ".join(refused.err.split()).rpartition("give ")[2])
    assert refused.status == 2 and advice == ["--rank", "list_order"]
    assert f"{RATES.min() / RATES.max():.2f} times" in " ".join(cli(*command, *advice).out.split())
    roles = {"item": "hits.id", "group": "hits.shop", "rank": "list_order"}
    assert ratio(table, **roles) == TRUE_RATIO
    assert monitor(table, k=K, period="day", **roles).summary
    Reranker(k=K, min_impact=0.9).fit(table, **roles).save(tmp_path / "model")
    assert load(tmp_path / "model").transform(table).height == K * LISTS


def test_flags_ids_and_numbers_of_the_whole_list_are_no_order():
    hits = pl.struct(id="item", shop="shop", is_ad=pl.lit(False), seller_id=pl.col("place") % 4)
    table = as_lists(FLAT.sort("query", "place"), hits=hits).with_columns(
        took=pl.struct(ms="query")
    )
    roles = {"item": "hits.id", "group": "hits.shop"}
    assert ratio(table, **roles) == TRUE_RATIO
    assert ratio(table, where="NOT hits.is_ad", **roles) == TRUE_RATIO


@pytest.mark.parametrize("field", ["request_id", "query", "uid", "trace_id"])
def test_a_field_that_could_tell_lists_apart_is_not_overlooked(field):
    table = FLAT.select(
        "item",
        "shop",
        "score",
        label=pl.col("place") < 3,
        meta=pl.struct(pl.col("query").alias(field)),
    )
    jobs = [
        lambda: ratio(table, group="shop"),
        lambda: Reranker(k=K, min_impact=0.8).fit(table, group="shop"),
        lambda: monitor(table.with_columns(FLAT["day"]), k=K, period="day", group="shop"),
    ]
    for job in jobs:
        with pytest.raises(InputError, match=f"'meta.{field}' could tell lists apart; .* query="):
            job()
    assert ratio(table, group="shop", query=f"meta.{field}") == TRUE_RATIO


def test_a_field_that_items_share_leaves_one_list():
    table = FLAT.select("item", "shop", "score", seller=pl.struct(id="query"))
    assert Reranker(k=K, min_share={"new": 0.5}).fit_transform(table, group="shop").height == K


def test_a_field_of_visits_parts_a_users_rows():
    table = FLAT.select(
        "item", "shop", "score", user=pl.col("query") // 3, meta=pl.struct(session="query")
    )
    with pytest.raises(InputError, match=r"'meta\.session'.*query="):
        ratio(table, group="shop")
    assert ratio(table, group="shop", query="meta.session") == TRUE_RATIO


@pytest.mark.parametrize("form", ["{}|{}", "{},{}", "{}; {}", "{{{},{}}}"])
def test_lists_without_brackets_are_told_how_to_be_written(form):
    start, joint, end = form.format("\0", "\0").split("\0")
    lists = as_lists(FLAT.sort("query", "place"), items=pl.col("item"))

    def written(start, joint, end):
        return lists.with_columns(items=start + pl.col("items").list.join(joint) + end)

    with pytest.raises(
        InputError,
        match=re.escape("'items' holds whole lists, save each in brackets, as [a, b, c]"),
    ):
        ratio(written(start, joint, end), items=SHOPS, group="shop")
    assert ratio(written("[", ", ", "]"), items=SHOPS, group="shop") == TRUE_RATIO


def event_log():
    """The flat log with a click as a row of its own, which has only ids."""
    shown = FLAT.drop("day", "place").with_columns(click=0)
    clicked = np.random.default_rng(1).random(FLAT.height) < 0.3
    clicks = shown.filter(clicked).select("query", "item", click=1)
    events = pl.concat([shown, clicks], how="diagonal").sample(fraction=1, shuffle=True, seed=0)
    return events, shown.with_columns(click=clicked.astype(int))


def test_a_click_event_needs_no_score(tmp_path):
    events, merged = event_log()
    events.write_csv(tmp_path / "events.csv")
    roles = {"k": K, "group": "shop", "label": "click", "propensity": "none"}
    expected = audit(merged, **roles)
    for table in (events, tmp_path / "events.csv"):
        result = audit(table, **roles)
        assert result.find("impact_ratio", "new").value == TRUE_RATIO
        gap = expected.find("cross_group_gap").value
        assert result.find("cross_group_gap").value == pytest.approx(gap)


def test_a_ranker_learns_from_the_impressions_row_and_not_the_clicks():
    roles = {"query": "query", "item": "item", "propensity": "none"}
    events, merged = (
        FairRanker(constraint=None).fit(log.drop("shop").rename({"score": "x"}), "click", **roles)
        for log in event_log()
    )
    rows = pl.DataFrame({"x": [0.0, 1.0]})
    assert np.ptp(events.predict(rows)) == pytest.approx(np.ptp(merged.predict(rows)), rel=1e-3)


@pytest.mark.parametrize("item", ["i0", "never shown"])
def test_any_other_row_still_needs_a_score(item):
    events, _ = event_log()
    row = pl.DataFrame({"query": [0], "item": [item], "click": [int(item != "i0")]})
    table = pl.concat([events, row], how="diagonal_relaxed")
    with pytest.raises(InputError, match=f"'score' has no value in row {table.height}"):
        ratio(table, group="shop", label="click", propensity="none")


def test_clicked_ids_beside_the_items_are_shown_as_a_list():
    table = as_lists(FLAT, items="item", score="score", clicked=pl.col("item").head(2))
    with pytest.raises(InputError, match=r"has \"\['i0', 'i1'\]\" in row 1: .* 1 or 0 for a click"):
        ratio(table, items=SHOPS, group="shop", label="clicked")
