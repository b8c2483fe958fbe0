"""What the catalogue holds, from awkward tables."""

import polars as pl
import pytest

from evenrank import audit
from evenrank.errors import DataWarning, InputError


def lists(items, **columns):
    """One list, best first."""
    return pl.DataFrame({"query": 1, "item": items, "score": range(len(items), 0, -1), **columns})


def served(result):
    return {row["provider"]: (row["items"], row["slots"]) for row in result.providers["worst"]}


def test_007_is_not_7(tmp_path):
    lists(["1", "2"]).write_csv(tmp_path / "lists.csv")
    (tmp_path / "items.csv").write_text("item,seller\n1,007\n2,7\n3,7\n")
    result = audit(tmp_path / "lists.csv", items=tmp_path / "items.csv", provider="seller", k=1)
    assert served(result) == {"007": (1, 1), "7": (2, 0)}


@pytest.mark.parametrize(
    "sellers", [["a", None, " ", "b"], [1, None, None, 2], [1.0, float("nan"), None, 2.0]]
)
def test_a_blank_is_no_provider(sellers):
    with pytest.warns(DataWarning, match="2 of 4 items have no 'seller'"):
        result = audit(lists([1, 2, 3, 4], seller=sellers), provider="seller", k=3)
    assert sorted(served(result).values()) == [(1, 0), (1, 1)]
    assert [row["fair_slots"] for row in result.providers["worst"]] == [0.75, 0.75]
    assert any("seller of 2 rows in the top k is unknown" in line for line in result.notes)


@pytest.mark.parametrize("blank", [None, ""])
def test_with_no_provider_at_all_nothing_passes(blank):
    with pytest.warns(DataWarning):
        table = lists([1, 2], seller=[blank] * 2)
        result = audit(table, provider="seller", k=1, provider_floor=0, max_per_provider=5)
    assert [check.worst.verdict for check in result.checks()] == ["inconclusive"] * 2
    assert result.find("provider_gini").value is None
    assert "undefined" in result._repr_html_()


def test_a_blank_cell_does_not_escape_its_providers_cap():
    items = pl.DataFrame({"item": [1, 2, 3], "seller": ["a", "a", "b"]})
    table = lists([1, 2, 3], seller=["a", None, "b"])
    result = audit(table, items=items, provider="seller", k=2, max_per_provider=1)
    assert (result.verdict, result.find("rows_per_provider").value) == ("fail", 2)


def test_an_item_with_two_providers_counts_for_each():
    table = pl.concat([lists([1, 2], seller=["a", "c"]), lists([1, 2], seller=["b", "c"])])
    table = table.with_columns(query=pl.Series([1, 1, 2, 2]))
    with pytest.warns(DataWarning, match="1 items have more than one 'seller'"):
        result = audit(table, provider="seller", k=1)
    assert served(result) == {"a": (1, 1), "b": (1, 1), "c": (1, 0)}
    assert result.find("items_shown").value == 0.5


def test_candidates_beyond_the_table_of_items():
    items = pl.DataFrame({"item": [1], "seller": ["a"]})
    with pytest.warns(DataWarning, match="2 of the candidates' items are not in the table"):
        result = audit(lists([1, 2, 3]), items=items, provider="seller", k=3)
    assert result.find("items_shown").value == 1


def test_items_without_the_column_do_not_shrink_the_fair_shares():
    table, items = lists([1, 2, 3, 4, 5], seller=[*"aaabb"]), pl.DataFrame({"item": range(100)})
    result = audit(table, items=items, provider="seller", k=4, provider_floor=0.9)
    assert (result.verdict, result.find("provider_floor").value) == ("fail", 1 / (4 * 2 / 5))
    assert result.find("items_shown").value == 0.04


def test_a_test_table_adds_nothing_to_the_catalogue():
    table = lists([1, 2, 3, 4, 5], seller=[*"aaabb"])
    alone, tested = (
        audit(table, provider="seller", k=4, test=test)
        for test in (None, pl.DataFrame({"query": 1, "item": range(50)}))
    )
    assert tested.providers == alone.providers


def test_a_pool_needs_its_items_providers():
    with pytest.raises(InputError, match="2 items are only in a baseline or pool"):
        audit(lists([1], seller=["a"]), pool=lists([1, 2, 3]), provider="seller", k=1)


def test_capacities_from_a_column():
    items = pl.DataFrame({"item": [1, 2, 3], "places": [None, 4, 0]})
    with pytest.warns(DataWarning, match="1 items have nothing in column 'places'"):
        two, three = (audit(lists([1, 2, 3]), items=items, capacity="places", k=k) for k in (2, 3))
    assert (two.verdict, two.find("capacity_used", "2").value) == ("pass", 0.25)
    assert (three.verdict, three.find("capacity_used").group) == ("fail", "3")
    assert "capacity of 0" in three.summary


@pytest.mark.parametrize("places", [[1, -1], [1.0, 0.5], ["1", "many"], [None, None]])
def test_bad_capacities(places):
    with pytest.raises(InputError, match="places"):
        audit(lists([1, 2], places=places), capacity="places")
