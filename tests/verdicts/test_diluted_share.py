"""A share's ceiling is not met, or passed, by the slots that rows of unknown group get."""

import numpy as np
import polars as pl
import pytest

from evenrank import Reranker, audit, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
K, SIZE = 4, 30


def offers(seed=0, gap=1.0, count=600):
    """Six tenths of the rows are big, and score higher. Three tenths have no size, at random."""
    rng, rows = np.random.default_rng(seed), np.arange(count * SIZE)
    is_big = rng.random(len(rows)) < 0.6
    table = pl.DataFrame({"query": rows // SIZE, "item": rows, "is_big": is_big})
    size = pl.when("is_big").then(pl.lit("big")).otherwise(pl.lit("small"))
    return table.with_columns(
        score=rng.normal(size=len(rows)) + gap * is_big,
        size=pl.when(pl.Series(rng.random(len(rows)) > 0.3)).then(size),
        shop=pl.col("query") % 2,
    )


@pytest.mark.parametrize("by", [None, "shop"])
def test_a_fit_and_its_saved_offsets_keep_the_ceiling_for_the_true_group(by, tmp_path):
    model = Reranker(K, max_share={"big": 0.5})
    chosen = model.fit_transform(offers(), group="size", by=by)
    assert model.satisfied_
    assert chosen["is_big"].mean() == pytest.approx(0.5, abs=0.015)
    assert audit(chosen, pool=offers(), target=model.target_, exact=True).verdict == "pass"
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").transform(offers(1))["is_big"].mean() < 0.53


def test_live_cannot_hold_the_unknown_back_and_so_withholds_the_pass():
    live = Reranker(K, max_share={"big": 0.5}).live(settle=100, group="size")
    assert live.transform(offers())["is_big"].mean() > 0.7
    assert live.checks_[0]["verdict"] == "inconclusive"


@pytest.mark.parametrize(("ceiling", "verdict"), [(0.5, "inconclusive"), (0.65, "pass")])
def test_an_audit_holds_the_known_rows_to_the_ceiling(ceiling, verdict):
    found = audit(offers(gap=0), k=K, group="size", max_share={"big": ceiling}, exact=True)
    assert found.verdict == verdict


def test_a_ceiling_that_the_true_group_keeps_changes_no_list():
    model = Reranker(K, max_share={"big": 0.65}).fit(offers(gap=0), group="size")
    assert model.satisfied_
    assert not any(each["offset"] for each in model.offsets_)
