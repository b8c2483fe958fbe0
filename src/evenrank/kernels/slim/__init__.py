"""The balanced SLIM solver. docs/slim-solver.md explains the method."""
