"""One result has one headline, and a table that is cut short hides nothing that matters."""

import re

import numpy as np
import polars as pl
import pytest
from verdicts.samples import (
    SLIM,
    applicants,
    catalogue,
    even_lists,
    likes,
    page_headlines,
    page_text,
    page_verdicts,
    printed,
    quiet,
    terminal_verdicts,
    tilted_lists,
    unwrapped,
)

from evenrank import audit

pytestmark = quiet
RECOMMENDER = f"likes.csv --items items.csv --group seller -k 3 {SLIM} --min-impact 0.2"
RANKER = "rows.csv --group sex --features skill --tolerance 0.6"


@pytest.mark.parametrize(
    "command",
    [
        "rerank lists.csv --group seller -k 3 --min-impact 0.5 -o out.csv",
        f"train recommender {RECOMMENDER} -o model",
        f"evaluate recommender {RECOMMENDER} --folds 2",
        f"train ranker {RANKER} -o model",
        f"train regressor {RANKER} -o model",
        f"evaluate ranker {RANKER} --folds 2",
    ],
    ids=lambda command: command.split(".")[0],
)
def test_a_loose_target_that_is_met_has_no_second_verdict(run, command):
    tables = {"lists": tilted_lists(), "likes": likes(count=300), "rows": applicants(bias=0.7)}
    result = run(f"{command} --report page.html", items=catalogue(), **tables)
    assert result.status == 0
    verdict = "met" if command.startswith(("train ranker", "train regressor")) else "pass"
    assert result.out.startswith(f"{verdict.upper()}: ")
    assert terminal_verdicts(result.out) == [verdict]
    assert page_headlines("page.html") == page_verdicts("page.html") == [verdict]
    headline = unwrapped(result.out.split("\n\n")[0]).removeprefix(f"{verdict.upper()}: ")
    assert headline in page_text("page.html")


def test_a_strict_target_that_is_missed_has_no_second_verdict(run):
    # Only half of the lists have a choice, and one seller has no row in them.
    lists = tilted_lists().filter((pl.col("seller") == "a") == (pl.col("user") < 45))
    lists = lists.with_columns(seller=pl.col("seller") == "a")
    command = "rerank lists.csv --group seller -k 3 --min-impact 0.9 -o out.csv --report page.html"
    result = run(command, lists=lists)
    assert result.status == 3
    assert terminal_verdicts(result.out) == page_verdicts("page.html") == ["fail"]


def test_a_headline_says_what_was_measured(run):
    for command in ("audit", "rerank --min-impact 0.5 -o out.csv"):
        result = run(f"{command} lists.csv --group seller -k 3", lists=tilted_lists())
        headline = unwrapped(result.out.split("\n\n")[0])
        assert all(part in headline for part in ("120 lists", "top 3", "1,440 candidates"))


@pytest.mark.parametrize("group", ["", "--group seller --items items.csv"])
def test_a_baseline_gives_both_accuracies_and_the_change(run, group):
    new = even_lists().with_columns(label=pl.col("score") > 10)
    old = new.with_columns(pl.col("score") - 20 * (pl.col("score") > 12))
    before = audit(old, k=3).find("ndcg").value
    assert before == pytest.approx((1 + 1 / np.log2(3)) / (1.5 + 1 / np.log2(3)))

    command = f"audit new.csv --baseline old.csv -k 3 {group}"
    text = run(f"{command} --report page.html", new=new, old=old, items=catalogue()).out
    row = rf"NDCG@3 all {before:.3f} 1\.000 \+{1 - before:.3f}"
    assert re.search(row, unwrapped(text))
    assert re.search(row, page_text("page.html"))
    accuracy = printed(run(f"{command} --json"))["baseline"]["accuracy"]
    ndcg = next(figure for figure in accuracy if figure["metric"] == "ndcg")
    figures = [ndcg[name] for name in ("baseline", "value", "change")]
    assert figures == pytest.approx([before, 1, 1 - before])


def many_groups():
    """Groups g00 to g24, all in every list. The last in each list is g13."""
    query, group = np.divmod(np.arange(100 * 25), 25)
    score = np.where(group == 13, -1, (group + query) % 25)
    names = [f"g{code:02}" for code in group]
    return pl.DataFrame({"query": query, "item": group, "g": names, "score": score})


def test_the_terminal_shows_the_worst_groups_and_counts_the_rest(run):
    text = run("audit t.csv --group g -k 5", t=many_groups()).out
    shown = re.findall(r"^(g\d\d) ", text, re.MULTILINE)
    assert shown[0] == "g13"
    assert f"worst {len(shown)}, {25 - len(shown)} left out" in text


def test_the_table_of_before_and_after_keeps_the_worst_group(run):
    table = many_groups().with_columns(pl.col("g").replace("g13", "g99"))
    text = run("rerank t.csv --group g -k 5 --min-impact 0.3 -o out.csv", t=table).out
    rows = text[text.index("Top-5 impact ratio") : text.index("Exposure ratio")]
    shown = re.findall(r"\bg\d\d\b", rows)
    assert shown[0] == "g99"
    assert f"{25 - len(shown)} of top-5 impact ratio" in unwrapped(text)


def test_the_terminal_shows_the_worst_categories_and_counts_the_rest(run):
    is_woman = pl.col("query") // 25 % 2 == 0
    table = many_groups().with_columns(
        sex=pl.when(is_woman).then(pl.lit("f")).otherwise(pl.lit("m")),
        score=pl.when(g="g13")
        .then(99 * (is_woman | (pl.col("query") % 10 == 0)))
        .otherwise("score"),
    )
    text = run("audit t.csv --user-group sex --category g -k 5", t=table).out
    shown = re.findall(r"^(g\d\d): ", text, re.MULTILINE)
    assert shown[0] == "g13"
    assert f"Worst {len(shown)}, {25 - len(shown)} left out" in text
