"""The recommender, the rankers, the re-ranker and their model file."""
