"""Each metric once, as a record in `record.METRICS`, with the position weights and intervals."""

from importlib import import_module

# A module registers its metrics as it is imported. This is the order in which they are shown.
for _family in ("of_groups", "of_markets", "of_categories", "of_accuracy", "of_pairs"):
    import_module(f"{__name__}.{_family}")
