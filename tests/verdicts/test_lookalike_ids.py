"""A cap or a capacity does not pass if that hangs on how ids are spelt."""

import polars as pl
import pytest
from verdicts.test_unknown_items import lists_of

from evenrank import Reranker, Target, audit, monitor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def passes(table: pl.DataFrame, target: Target) -> list[bool]:
    """In the re-ranker, live, an audit and a monitor."""
    live = Reranker(target=target).live()
    live.transform(table)
    watched = monitor(table.with_columns(day=1), target=target, period="day")
    return [
        Reranker(target=target).fit(table).satisfied_,
        live.satisfied_,
        audit(table, target=target).verdict == "pass",
        not any("outer spaces" in spot for spot in watched.blind_spots),
    ]


@pytest.mark.parametrize(
    ("second", "is_clear"),
    [
        ("N/A", False),
        ("unknown", False),
        (r"\N", False),
        ("12.0", False),
        ("0012", False),
        ("120", True),
        ("12.5", True),
        ("Nana", True),
        ("Unknown Pleasures", True),
    ],
)
def test_a_cap(second, is_clear):
    target = Target(k=2, max_per_provider=1, columns={"provider": "seller"})
    assert passes(lists_of(["12", second, "c"], ["c", "12", "d"]), target) == [is_clear] * 4


def test_a_placeholder_that_is_not_chosen_is_no_doubt():
    target = Target(k=2, max_per_provider=1, columns={"provider": "seller"})
    assert all(passes(lists_of(["a", "b", "N/A"], ["c", "a", "d"]), target))


@pytest.mark.parametrize(("capacity", "is_clear"), [(1, False), (2, True)])
def test_a_capacity(capacity, is_clear):
    table = pl.DataFrame(
        {"query": [1, 1, 2, 2], "item": ["sku1", "b", "SKU1", "c"], "score": [2, 1, 2, 1]}
    )
    assert passes(table, Target(k=1, capacity=capacity)) == [is_clear] * 4
