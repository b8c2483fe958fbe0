"""The demo and the papers' experiments, each with its data and its page."""
