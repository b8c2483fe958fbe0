"""Held-out comparisons of our models with their baselines."""
