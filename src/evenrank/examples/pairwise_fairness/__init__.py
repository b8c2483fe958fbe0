"""The pairwise-fairness notebook's experiments."""
