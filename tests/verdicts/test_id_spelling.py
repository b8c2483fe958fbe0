"""Tables that write the same ids differently are refused, and those with other ids are not."""

import polars as pl
import pytest

from evenrank import Reranker, audit, monitor
from evenrank.errors import InputError
from tests.verdicts.shop import lowest_ratio, searches, top

pytestmark = pytest.mark.filterwarnings("ignore::evenrank.errors.EvenrankWarning")
POOL = searches([15] * 100, gap=0.5)
SHOWN = top(POOL, 3)
SPELLINGS = {
    "zeros": lambda name: pl.col(name).cast(pl.String).str.zfill(7),
    "zeros in the short ones": lambda name: pl.col(name).cast(pl.String).str.zfill(2),
    "float": lambda name: pl.format("{}.0", name),
    "prefix": lambda name: pl.format("sku-{}", name).alias(name),
}


def respelt(table, name="item", how="zeros"):
    return table.with_columns(SPELLINGS[how](name).alias(name))


@pytest.mark.parametrize("how", SPELLINGS)
@pytest.mark.parametrize("name", ["item", "query"])
@pytest.mark.parametrize("other", ["pool", "baseline", "test"])
def test_another_table_of_an_audit(other, name, how):
    with pytest.raises(InputError, match=f"the {other} table (writes|shares no query)"):
        audit(SHOWN, group="seller", k=3, **{other: respelt(POOL, name, how)})


def test_a_pool_has_to_hold_the_listed_rows():
    whole = audit(SHOWN, group="seller", k=3, pool=POOL).find("impact_ratio", "new")
    assert whole.value == pytest.approx(lowest_ratio(SHOWN, POOL))
    with pytest.raises(InputError, match="no listed item is in the pool"):
        audit(SHOWN, group="seller", k=3, pool=POOL.with_columns(pl.col("item") + 10_000))


def test_a_monitors_pool():
    shown, pool = (part.with_columns(week=pl.col("query") // 50) for part in (SHOWN, POOL))
    with pytest.raises(InputError, match="ids differently"):
        monitor(shown, period="week", group="seller", k=3, pool=respelt(pool))


@pytest.mark.parametrize("name", ["item", "query"])
def test_a_history(name):
    lists = POOL.with_columns(region=pl.col("query") % 2)
    history = respelt(SHOWN.select("query", "item"), name)
    with pytest.raises(InputError, match="the history table writes"):
        audit(lists, user_group="region", category="seller", history=history)


def test_a_table_of_items():
    items = respelt(POOL.select("item", "seller"), how="zeros in the short ones")
    with pytest.raises(InputError, match="writes 10 of the ids differently, such as '00' for '0'"):
        Reranker(k=3, min_impact=0.8).fit(POOL.drop("seller"), group="seller", items=items)
    with pytest.raises(InputError, match="the table of items writes"):
        audit(POOL, provider="seller", provider_floor=0.5, items=respelt(POOL.select("item")))


def test_two_spellings_in_one_table_are_two_ids():
    lists = pl.DataFrame({"query": 1, "item": ["7", "007", "8", "9"], "seller": ["a", "b"] * 2})
    test = pl.DataFrame({"query": 1, "item": ["7", "08"]})
    assert audit(lists.with_columns(rank=pl.Series([1, 2, 3, 4])), group="seller", k=2, test=test)


def test_a_test_table_with_no_hit_is_accepted():
    assert audit(SHOWN, group="seller", k=3, test=POOL.filter(pl.col("rank") > 12).drop("score"))
