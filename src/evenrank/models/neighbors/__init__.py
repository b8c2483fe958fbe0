"""The neighbour weights of SLIM and balanced SLIM, on plain matrices."""

from evenrank.models.neighbors.prepare import DEFAULT_TOL
from evenrank.models.neighbors.row import RowSolver
from evenrank.models.neighbors.solve import Solution, solve_weights

__all__ = ["DEFAULT_TOL", "RowSolver", "Solution", "solve_weights"]
