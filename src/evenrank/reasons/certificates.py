"""Reasons why a certificate is withheld."""

from collections.abc import Iterable

from evenrank.reasons.reason import Group, Reason, Value, declare

NO_BETTER_THAN_CHANCE = declare(
    "no_better_than_chance",
    "the model is not shown to order pairs better than chance, which is no solution",
)
_RESTS_ON = "the rate of {groups:groups} rests on the weight of {units:d} "
declare("rate_of_few_rows", _RESTS_ON + "rows, and a test needs {needed:d}")
declare("rate_of_few_queries", _RESTS_ON + "queries, and a test needs {needed:d}")


def too_few_units(groups: Iterable[Group], units: int, needed: int, by_row: bool) -> Reason:
    """The rate of one group, or of one over another, rests on too few held-out queries or rows."""
    values: dict[str, Value] = {"groups": tuple(groups), "units": units, "needed": needed}
    return Reason("rate_of_few_rows" if by_row else "rate_of_few_queries", values)
