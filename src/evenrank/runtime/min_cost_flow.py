"""Runs OR-Tools' minimum-cost flow, in another process where it would clash with highspy.

Each of the two packages brings its own `libhighs.so.1`. A process loads only the first, and the
other package then fails to import.
"""

import sys
from importlib.util import find_spec

import numpy as np

from evenrank.errors import MissingExtraError, in_python


def min_cost_flow(
    tails: np.ndarray, heads: np.ndarray, sizes: np.ndarray, costs: np.ndarray, supplies: np.ndarray
) -> np.ndarray:
    """The flow on each arc, given the arcs' ends, capacities and costs, and the nodes' supplies."""
    network = tails, heads, sizes, costs, supplies
    # A user's program may import highspy later, which a command never does.
    if "highspy" in sys.modules or (in_python() and find_spec("highspy")):
        from joblib import Parallel, delayed

        # With one job, joblib would stay in this process.
        return Parallel(2, backend="loky", max_nbytes=None)([delayed(_solve)(*network)])[0]
    return _solve(*network)


def _solve(
    tails: np.ndarray, heads: np.ndarray, sizes: np.ndarray, costs: np.ndarray, supplies: np.ndarray
) -> np.ndarray:
    try:
        from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
    except ImportError as error:
        remedy = (
            "It clashes with highspy: run this job in a process that has not imported highspy, "
            "or a package that uses it, such as CVXPY"
            if "highspy" in sys.modules
            else f"Reinstall the package ortools ({error})"
        )
        raise MissingExtraError(
            f"this target needs OR-Tools, which cannot be loaded. {remedy}"
        ) from error
    solver = SimpleMinCostFlow()
    arcs = solver.add_arcs_with_capacity_and_unit_cost(tails, heads, sizes, costs)
    solver.set_nodes_supplies(np.arange(len(supplies), dtype=np.int32), supplies)
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"a flow that always has an optimum ended as {status}")
    return solver.flows(arcs)
