"""The neighbour weights of SLIM and balanced SLIM, on plain matrices."""

from evenrank.models.neighbors.solve import DEFAULT_TOL, RowSolver, Solution, solve_weights

__all__ = ["DEFAULT_TOL", "RowSolver", "Solution", "solve_weights"]
