"""Reasons that arise in training a ranker."""

from collections.abc import Iterable

from evenrank.reasons.reason import Reason, declare

USELESS = declare(
    "useless",
    "no model orders the data better than chance with most pairs untied, and equal or random "
    "scores are no solution",
)
NO_ROUND_SEEN = declare(
    "no_round_seen",
    "the objective has trained no model, so this one may have fitted the rows that judge it; give "
    "held_out= a mask of rows that it has not seen",
)
STARTED_TRAINED = declare(
    "started_trained",
    "training started from a model's scores, and that model may have fitted the rows that judge "
    "it; give held_out= a mask of rows that it has not seen",
)
NOTHING_HELD_OUT = declare(
    "nothing_held_out",
    "a booster can learn its training rows by heart, and no other rows judge it; set held_out= "
    "above 0",
)
UNKNOWN_PAIRS_DIFFER = declare(
    "unknown_pairs_differ",
    "those of unknown group differ plainly from the others in their labels or in how often they "
    "are misranked, and could hide a gap; fill in their groups",
)
declare("no_pairs", "there are no pairs for {rates:rates}")
declare("too_few_clicks", "there are too few clicks for {rates:rates}")
declare(
    "too_few_lists_to_hold_out",
    "the lists are too few to hold some out, and their parts cannot share a top {k:d}; give a "
    "validation set, or a larger {option:k}",
)


def no_pairs(rates: Iterable[tuple[str, str | None, str | None]], of_clicks: bool) -> Reason:
    """These pairwise rates, each (constraint, group, versus), have no pairs to count."""
    named = tuple((constraint, group, versus) for constraint, group, versus in rates)
    return Reason("too_few_clicks" if of_clicks else "no_pairs", {"rates": named})


def too_few_lists_to_hold_out(k: int) -> Reason:
    """Lists were split by row to hold some out, and their parts are too small for a top `k`."""
    return Reason("too_few_lists_to_hold_out", {"k": int(k)})
