"""A table of items that lacks the column of providers hides those who get nothing."""

import polars as pl
import pytest

from evenrank import Reranker, audit, load, monitor

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
# Ann and Bo come first in turn. Cy's item is in no list.
LOG = pl.DataFrame(
    {"query": at, "item": item, "seller": seller, "score": (at + item) % 2, "week": at // 20}
    for at in range(60)
    for item, seller in enumerate(["ann", "bo"])
)
ITEMS = pl.DataFrame({"item": [0, 1, 2], "seller_id": ["ann", "bo", "cy"]})
FLOOR = {"k": 1, "provider_floor": 0.5}
CAUSE = "the table of items has no column 'seller'"


def is_withheld(model):
    (check,) = model.checks_
    return check["verdict"] == "inconclusive" and CAUSE in check["note"]


def test_no_job_passes_a_floor():
    given = {"provider": "seller", "items": ITEMS}
    assert is_withheld(Reranker(**FLOOR).fit(LOG, **given))
    report = " ".join(str(audit(LOG, **FLOOR, **given)).split())
    assert report.startswith("INCONCLUSIVE") and CAUSE in report
    assert CAUSE in " ".join(str(monitor(LOG, period="week", **FLOOR, **given)).split())


def test_a_table_whose_items_on_offer_are_all_in_the_lists_is_no_doubt():
    assert Reranker(**FLOOR).fit(LOG, provider="seller", items=ITEMS.head(2)).satisfied_
    stocked = {"provider": "seller", "items": ITEMS.with_columns(stock=pl.Series([99, 99, 0]))}
    model = Reranker(**FLOOR, capacity="stock")
    live = model.live(**stocked)
    live.transform(LOG)
    assert live.satisfied_ and model.fit(LOG, **stocked).satisfied_


@pytest.mark.parametrize("way_out", ["removal", "list", "table"])
def test_live_totals_pass_once_no_item_on_offer_lacks_its_provider(way_out, tmp_path):
    live = Reranker(**FLOOR).live(provider="seller", items=ITEMS)
    live.transform(LOG)
    live.save(tmp_path / "totals")
    assert is_withheld(live)
    live = load(tmp_path / "totals")
    assert is_withheld(live)
    if way_out == "removal":
        live.update(remove=[2])
    elif way_out == "list":
        live.transform(LOG.head(2).with_columns(item=2 * pl.col("item")))
    else:
        live.transform(LOG, items=ITEMS.rename({"seller_id": "seller"}))
    assert live.checks_[0]["verdict"] == ("fail" if way_out == "table" else "pass")


def test_a_saved_fit_hands_its_doubt_to_live_totals(tmp_path):
    Reranker(**FLOOR).fit(LOG, provider="seller", items=ITEMS).save(tmp_path / "model")
    live = load(tmp_path / "model").live()
    live.transform(LOG)
    assert is_withheld(live)
