"""OR-Tools beside highspy, of which a process can load only one."""

import os
import subprocess
import sys

import numpy as np
import pytest

from evenrank.errors import MissingExtraError
from evenrank.runtime import min_cost_flow as flows

SOLVER = "ortools.graph.python.min_cost_flow"
# It clashes as the real one does, whichever comes first.
HIGHSPY = f"""
import sys
if "ortools" in sys.modules:
    raise ImportError("undefined symbol")
sys.modules[{SOLVER!r}] = None
"""
SOLVE = """
import numpy as np
from evenrank.runtime.min_cost_flow import min_cost_flow
tails, heads = np.array([[0, 0, 1], [2, 1, 2]], np.int32)
print(min_cost_flow(tails, heads, *np.array([[3, 2, 3], [5, 1, 1], [3, 0, -3]])))
"""


@pytest.mark.parametrize("order", [1, -1])
def test_a_flow_is_solved_before_or_after_highspy_is_imported(tmp_path, order):
    (tmp_path / "highspy.py").write_text(HIGHSPY)
    script = "\n".join(["import highspy", SOLVE][::order])
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "[1 2 2]\n"


def test_where_no_process_can_be_started_the_clash_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", os)
    monkeypatch.setitem(sys.modules, SOLVER, None)
    monkeypatch.setattr("joblib.parallel.LokyBackend.effective_n_jobs", lambda *_: 1)
    with pytest.raises(MissingExtraError, match=r"needs OR-Tools.*clashes with highspy"):
        flows.min_cost_flow(*np.zeros((5, 0), np.int32))
