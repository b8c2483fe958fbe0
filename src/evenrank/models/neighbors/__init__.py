"""Fitting the neighbour weights of SLIM and balanced SLIM, on plain sparse matrices.

`solve_weights` fits every row of a matrix, and `RowSolver` one new row at a time. This package
checks the settings, chooses a solver and runs it in blocks. The numerics are in `kernels.slim`,
whose `problem` module states the objective and defines the terms.
"""

from evenrank.models.neighbors.prepare import DEFAULT_TOL
from evenrank.models.neighbors.row import RowSolver
from evenrank.models.neighbors.solve import Solution, solve_weights

__all__ = ["DEFAULT_TOL", "RowSolver", "Solution", "solve_weights"]
