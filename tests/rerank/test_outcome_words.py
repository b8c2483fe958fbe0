"""How a re-ranker's check is put in words."""

import pytest

from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check
from evenrank.models.reranker.outcomes import describe_outcome


@pytest.mark.parametrize(
    ("value", "text"), [(0.455402, "0.455"), (0.79996, "0.79996"), (0.8, "0.8"), (1234.0, "1234")]
)
def test_a_figure_has_three_digits_unless_it_needs_more(value, text):
    check = Check(metric="impact_ratio", bound=Bound("impact_ratio", 0.8, 1), value=value)
    assert describe_outcome(check).startswith(f"impact ratio is {text},")
