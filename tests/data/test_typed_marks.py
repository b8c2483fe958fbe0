"""Names in which a word processor has curled an apostrophe or lengthened a hyphen."""

import polars as pl
import pytest

from evenrank import audit
from evenrank.errors import DataWarning, InputError

CURLY, DASH = "\u2019", "\u2013"


@pytest.mark.parametrize(
    ("typed", "other"), [("Master's", f"Master{CURLY}s"), ("18-24", f"18{DASH}24")]
)
def test_both_spellings_are_one_group(typed, other):
    table = pl.DataFrame({"kind": [typed] * 3 + [other] + ["rest"] * 4, "hired": [1, 1, 1, 0] * 2})
    with pytest.warns(DataWarning, match="count as one"):
        assert audit(table, group="kind", selected="hired").find("impact_ratio", typed).value == 1


def test_a_provider_in_both_spellings_does_not_pass_a_cap():
    def verdict(second):
        sellers = ["Jo's", second, "Kim"]
        table = pl.DataFrame({"item": [1, 2, 3], "rank": [1, 2, 3], "seller": sellers})
        return audit(table, k=2, provider="seller", max_per_provider=1, exact=True).verdict

    assert verdict("Al's") == "pass"
    with pytest.warns(DataWarning):
        assert verdict(f"Jo{CURLY}s") == "inconclusive"


def test_a_side_table_with_the_other_spelling_is_refused():
    table = pl.DataFrame({"item": ["Jo's", "Kim", "Al"], "rank": [1, 2, 3]})
    items = pl.DataFrame({"item": [f"Jo{CURLY}s", "Kim", "Al"], "size": ["big", "big", "small"]})
    with pytest.raises(InputError, match="writes 1 of the ids differently"):
        audit(table, k=2, items=items, group="size")
