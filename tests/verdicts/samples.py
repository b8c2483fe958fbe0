"""Generated tables whose right verdict is known, and readers of what a command printed."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

K = 3
SLIM = "--l1 0.1 --l2 1"
quiet = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")


def catalogue(*, new=0):
    """Items 0 to 29 of the sellers a, b and c in turn, and then some of the seller "new"."""
    item = np.arange(30 + new)
    return pl.DataFrame(
        {
            "item": item,
            "seller": ["abc"[code % 3] if code < 30 else "new" for code in item],
            "kind": np.where(item % 2, "x", "y"),
        }
    )


def people(count=120, *, new=0):
    """Users of the sexes f and m in turn, and then some of the sex "new"."""
    sexes = ["fm"[user % 2] for user in range(count)] + ["new"] * new
    return pl.DataFrame({"user": range(count + new), "sex": sexes})


def even_lists(seed=0, count=120):
    """Lists of 12, in which every three places hold one item of each seller."""
    rng = np.random.default_rng(seed)
    sellers = rng.permuted(np.tile([0, 1, 2], (count, 4, 1)), axis=2)
    stock = rng.permuted(np.tile(np.arange(10), (count, 1)), axis=1)[:, :4, None]
    place = np.tile(np.arange(12), count)
    return pl.DataFrame(
        {
            "user": np.repeat(np.arange(count), 12),
            "item": (3 * stock + sellers).ravel(),
            "score": 12 - place + rng.uniform(0, 0.5, len(place)),
        }
    )


def with_sellers(lists):
    return lists.join(catalogue(), on="item", maintain_order="left")


def tilted_lists(lead=3.0, seed=0, count=120):
    """`even_lists` with their sellers, where seller a has a lead in score."""
    lists = with_sellers(even_lists(seed, count))
    return lists.with_columns(pl.col("score") + lead * (pl.col("seller") == "a"))


def places():
    return pl.col("score").rank("ordinal", descending=True).over("user")


def likes(seed=0, count=120):
    """Each user's ten liked items of the catalogue's thirty."""
    rng = np.random.default_rng(seed)
    items = rng.permuted(np.tile(np.arange(30), (count, 1)), axis=1)[:, :10]
    return pl.DataFrame({"user": np.repeat(np.arange(count), 10), "item": items.ravel()})


def applicants(seed=0, count=60, *, bias=0.0):
    """Lists of 10. `skill` tells the label, and understates that of women by `bias`."""
    rng = np.random.default_rng(seed)
    rows = 10 * count
    query, merit, is_woman = np.arange(rows) // 10, rng.normal(size=rows), rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "query": query,
            "sex": np.where(is_woman, "f", "m"),
            "region": np.where(query % 2, "north", "south"),
            "age": rng.integers(20, 30, rows),
            "skill": merit - bias * is_woman + rng.normal(0, 0.7, rows),
            "tenure": rng.normal(size=rows),
            "label": (merit > 0).astype(int),
        }
    )


def printed(result):
    assert result.out.startswith("{"), result.err
    return json.loads(result.out)


def findings(data, metric):
    return [finding for finding in data["findings"] if finding["metric"] == metric]


def verdicts(result, *metrics):
    return {finding.verdict for metric in metrics for finding in result.select(metric)}


def unwrapped(text):
    return " ".join(text.split())


def terminal_verdicts(text):
    """Every badge, whether it leads a sentence or stands in a table."""
    return [badge.lower() for badge in re.findall(r"\b(?:PASS|MET|FAIL|INCONCLUSIVE)\b", text)]


def page_verdicts(path):
    return re.findall(r'class="badge (\w+)"', Path(path).read_text(encoding="utf-8"))


def page_headlines(path):
    return re.findall(r'class="verdict (\w*) headline"', Path(path).read_text(encoding="utf-8"))


def page_text(path):
    return unwrapped(html.unescape(re.sub("<[^>]+>", " ", Path(path).read_text(encoding="utf-8"))))
