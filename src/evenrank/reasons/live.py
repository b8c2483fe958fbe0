"""Reasons that arise in live re-ranking."""

from evenrank.reasons.reason import Reason, declare

CAPACITIES_LOST = declare(
    "capacities_lost", "some chosen items were given no capacity, and may have had one in the fit"
)
COUNTED_AMONG_BEST = declare(
    "counted_among_best",
    "the stored totals divide by each user’s top-scoring items, and not by all that could be "
    "shown; start them afresh",
)
STORE_OUT_OF_REACH = declare(
    "store_out_of_reach",
    "the store is out of reach, so other replicas’ latest requests are not counted",
)
USERS_NOT_LISTED = declare(
    "users_not_listed",
    "the table of users lacks most of the latest users, whose lists count in no group or segment; "
    "bring {option:users} up to date, with an empty cell for what is not known",
)
declare("no_row_has_segment", "no row has a {column:column}")
declare("no_chosen_capacity", "no item that was chosen has a {column:column}")


def no_row_has_segment(column: str) -> Reason:
    """The target is to hold in each segment, and no request has filled in their `column`."""
    return Reason("no_row_has_segment", {"column": column})


def no_chosen_capacity(column: str | int | None) -> Reason:
    """No item that was served has a value in the `column` of capacities."""
    return Reason("no_chosen_capacity", {"column": str(column)})
