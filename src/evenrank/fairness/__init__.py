"""Targets and their constraints, the checks that judge lists against them, and certificates."""
