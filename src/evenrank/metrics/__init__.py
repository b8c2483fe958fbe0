"""Accuracy, pairwise error, exposure and intervals, each defined once."""
