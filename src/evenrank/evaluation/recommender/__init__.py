"""The recommender beside its baselines, on interactions that it has not seen."""
