"""The solver of balanced SLIM: non-negative elastic-net regression, by coordinate descent.

`problem` states the objective and defines the terms, so read it first. `gram_path`, `sparse_path`
and `nearest_path` are the three solvers. docs/slim-solver.md explains the method.
"""
