"""The audit's metrics, with the position weights and confidence intervals that they share.

A metric is a function from a `measurement.Measurement` to `record.MetricResult`s, which the
`@metric` decorator enters in `record.METRICS`. The `of_*` modules hold them, one family each. They
share no counting code with the re-ranker's tallies, so an audit is a second opinion on those.
"""

from importlib import import_module

# A module registers its metrics as it is imported. This is the order in which they are shown.
_FAMILIES = (
    "groups",
    "decisions",
    "segments",
    "unknown",
    "markets",
    "categories",
    "accuracy",
    "pairs",
)
for _family in _FAMILIES:
    import_module(f"{__name__}.of_{_family}")
