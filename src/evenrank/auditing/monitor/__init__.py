"""The monitor: sequential tests of a target on a log, which may be repeated as the log grows.

`reading` turns the tables into a `Log`, `plan` says what to watch, and `scopes` splits the log into
all traffic and its segments. Three kinds of test then each give a `Track`: `rates` for ratios,
shares and gaps, `floors` for providers' running totals, and `hard_limits` for capacities and caps.
`run` shares the false-alarm rate among them and merges the tracks into the result.
"""
