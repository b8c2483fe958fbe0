"""Reasons that arise in live re-ranking."""

from collections.abc import Sequence

from evenrank.reasons.reason import Reason, declare

CAPACITIES_LOST = declare(
    "capacities_lost", "some chosen items were given no capacity, and may have had one in the fit"
)
CAPACITIES_NOT_GIVEN = declare(
    "capacities_not_given",
    "some chosen items are not in the table of items, so their capacities are unknown; give each "
    "one by `update` or POST /catalogue, a large one for no limit",
)
GUESSED_DUES = declare(
    "guessed_dues",
    "items have come or gone, but the fit kept only each provider’s number of items, so a provider "
    "may be due more; give the catalogue with {option:items}, or fit again with item ids",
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
STATE_NOT_STORED = declare(
    "state_not_stored",
    "the state’s file cannot be written, or was moved, so another server may count apart from this "
    "one, and a restart would lose requests",
)
NO_STATE = declare(
    "no_state", "no state is kept, so what any earlier or other server showed is not counted"
)
REQUESTS_LOST = declare(
    "requests_lost",
    "a server was killed, is cut off or stopped during an outage, and the requests that the store "
    "may lack are still over 1% of those counted",
)
LEASES_LOST = declare(
    "leases_lost",
    "Redis restarted, failed over or lost data, and a replica has not put back all that it showed, "
    "so an item may have gone over its capacity unseen",
)
REQUESTS_NOT_COUNTED = declare(
    "requests_not_counted",
    "this figure is of the fit, and only a live server counts the requests that it answers",
)
TOO_MANY_NAMES = declare(
    "too_many_names",
    "replicas have together met more segments, groups, categories or providers than fit in "
    "memory, so some totals are left out; start them afresh",
)
USERS_NOT_LISTED = declare(
    "users_not_listed",
    "the table of users lacks most of the latest users, whose lists count in no group or segment; "
    "bring {option:users} up to date, with an empty cell for what is not known",
)
declare(
    "stray_groups",
    "the fit never saw {groups:names}; forget a group that is a mistake, or else fit again with it",
    "requests have named groups that the fit never saw, which /strays lists; /forget one that is "
    "a mistake, or else fit again with it",
)
# The same words for a fitted group as for one that never came, or they would show which it is.
NO_SUCH_STRAY = declare(
    "no_such_stray",
    "that group is unknown, or a fit, a share, a side table or an item on offer still names it. "
    "If a table or an update has it by mistake, first correct or remove those items",
)
SEE_STRAYS = declare(
    "see_strays", "/strays lists a group of this check; /forget it if it is a mistake"
)
declare("no_figures_yet", "figures appear once {requests:fixed} requests have been answered")
FORGOTTEN_TOO_MANY = declare(
    "forgotten_too_many",
    "groups were forgotten while the target was missed, and they still make up over 1% of the "
    "traffic",
)
_SHORT = (
    "a list was left short, as its items' stock was spent or could not be leased; offer more "
    "candidates, or state a capacity of 0 for a spent item. "
)
SHORT_OF_LATE = declare("short_of_late", _SHORT + "It passes again once such lists have faded")
SHORT_FOR_GOOD = declare(
    "short_for_good",
    _SHORT + "This counts all lists, so only fresh totals can pass; under a window, a short "
    "list fades",
)
STOCK_STRANDED = declare(
    "stock_stranded",
    "a list was short, and items whose capacity fell on the candidates are withheld, as it is read "
    "as a total; give what is left of each, or 0, by `update` or POST /catalogue",
)
LOOKALIKE_IS_SHORT = declare(
    "lookalike_is_short",
    "the worst-served provider differs from another only in case, outer spaces, zeros or curly "
    "marks, and is kept apart; if that is a mistake, update its items with the right provider",
)
declare("no_row_has_segment", "no row has a {column:column}")
declare("no_chosen_capacity", "no item that was chosen has a {column:column}")


def stray_groups(names: Sequence[str]) -> Reason:
    """Lists have brought groups of these `names`, which neither the fit nor a side table has."""
    return Reason("stray_groups", {"groups": tuple(names)})


def no_figures_yet(requests: int) -> Reason:
    """A server shows its first figures after so many requests."""
    return Reason("no_figures_yet", {"requests": str(requests)})


def no_row_has_segment(column: str) -> Reason:
    """The target is to hold in each segment, and no request has filled in their `column`."""
    return Reason("no_row_has_segment", {"column": column})


def no_chosen_capacity(column: str | int | None) -> Reason:
    """No item that was served has a value in the `column` of capacities."""
    return Reason("no_chosen_capacity", {"column": str(column)})


declare(
    "left_short", "it leaves out {providers:,} of the providers, which left short of their floor"
)


def left_short(providers: int) -> Reason:
    """So many providers have nothing on offer any more, and had not got what they were due."""
    return Reason("left_short", {"providers": providers})
