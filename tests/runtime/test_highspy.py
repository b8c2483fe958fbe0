"""OR-Tools beside highspy, of which a process can load only one."""

import sys
from types import ModuleType

import polars as pl
import pytest

from evenrank import Reranker
from evenrank.errors import MissingExtraError


@pytest.mark.parametrize(
    ("imported", "remedy"), [("highspy", "clashes with highspy"), ("other", "Reinstall")]
)
def test_a_flow_that_cannot_load_its_solver_names_the_cause(monkeypatch, imported, remedy):
    monkeypatch.setitem(sys.modules, imported, ModuleType(imported))
    monkeypatch.setitem(sys.modules, "ortools.graph.python.min_cost_flow", None)
    rows = [(query, item, item, 1 + item) for query in range(8) for item in range(4)]
    table = pl.DataFrame(rows, ["query", "item", "provider", "score"], orient="row")
    with pytest.raises(MissingExtraError, match=f"needs OR-Tools.*{remedy}"):
        Reranker(k=2, provider_floor=0.9).fit(table, provider="provider")
