"""Reasons why the lists may hide their pool. `data.truncation` chooses among most of them."""

from evenrank.reasons.reason import Reason, declare

NO_POOL = declare("no_pool", "too few lists are longer than k to show who was passed over")
NO_POOL_OR_TIED = declare(
    "no_pool_or_tied",
    "too few lists are longer than k to show who was passed over, or their scores are tied",
)
NO_POOL_IN_LATEST_LISTS = declare(
    "no_pool_in_latest_lists",
    "the latest lists do not show who was passed over, as if cut to their top k: give all "
    "candidates with {option:pool}, or a smaller k",
)
ONLY_CHOSEN_ROWS = declare(
    "only_chosen_rows",
    "the table seems to hold only the rows that were chosen; give all candidates with "
    "{option:pool}",
)
MOVED_UP = declare(
    "moved_up",
    "rows moved up into the top k in place of those that {option:where} left out, so a check must "
    "also hold with each row at its old place; if those were never ranked, remove them beforehand",
)
UNKNOWN_PROVIDERS = declare(
    "unknown_providers",
    "chosen rows of unknown provider could break it; give each item's provider with {option:items}",
)
LOOKALIKE_PROVIDERS = declare(
    "lookalike_providers",
    "providers whose ids differ only in case, zeros or outer spaces could be one, or an id such as "
    "N/A could be anyone, which would break it; give each provider one real id",
)
LOOKALIKE_ITEMS = declare(
    "lookalike_items",
    "items whose ids differ only in case, zeros or outer spaces would break it if they are one; "
    "spell each in one way, or tell them further apart",
)
UNOWNED_FALL_SHORT = declare(
    "unowned_fall_short",
    "the items of unknown provider together get less than the floor; give each item's provider "
    "with {option:items}",
)
declare(
    "unplaced_items",
    "the table of items has no column {column:column}, and lists items that are in no list "
    "({items:,}), so a provider that gets nothing could go unseen; give the table that column",
    "the table of items has no column {column:column}, and lists items that are in no list, so a "
    "provider that gets nothing could go unseen; give the table that column",
)


def unplaced_items(column: str | None, items: int) -> Reason:
    """A table of items lacks the `column` of providers, and so many of them are no candidates."""
    return Reason("unplaced_items", {"column": str(column), "items": items})


SOLD_OUT_SHOWN = declare(
    "sold_out_shown",
    "items with a capacity of 0 are shown, so the capacities do not tell what was on offer; give "
    "them as they stood before these lists",
)
UNLISTED_CAPACITIES = declare(
    "unlisted_capacities",
    "some chosen items are not in the table of items, so their capacities are unknown; add them, "
    "with an empty cell for no limit",
)
LISTS_LEFT_SHORT = declare("lists_left_short", "some lists were left short")
PROVIDERS_HIDDEN = declare(
    "providers_hidden",
    "the lists may have been cut to their top k, which hides the providers that got nothing; give "
    "the catalogue with {option:items}",
)
ROWS_WERE_ADDED = declare(
    "rows_were_added",
    "score_more added rows that were no candidates, and a rate would count them without the pairs "
    "that it scored and passed over; put all those pairs in {option:pool}, or state a share",
)
MANY_LISTS_TRUNCATED = declare(
    "many_lists_truncated",
    "in many lists every candidate is in the top k or tied with it; give all the candidates, or a "
    "smaller {option:k}",
)
MISSED_IN_COMPLETE_LISTS = declare(
    "missed_in_complete_lists", "in the lists that pass someone over, the ratio is missed"
)
declare(
    "ratio_in_complete_lists",
    "in the lists that pass someone over, the lowest ratio is {ratio:.3f}",
)
declare(
    "looks_truncated",
    "in {lists:,} lists every candidate is in the top k or tied with it, so they may have been "
    "cut; if they are whole, say {switch:whole_pool}",
)
declare(
    "not_shown_in_complete_lists",
    "{lists:,} lists may have been cut to their top k, and the others alone do not show it; give "
    "all candidates with {option:pool}",
)
declare(
    "not_held_in_complete_lists",
    "{lists:,} lists may have been cut to their top k, and the others alone do not show it; if "
    "they are whole, say {switch:whole_pool}",
)
_CUT = "most lists are ranked and end at {length:,}, as if cut there"
_IF_WHOLE = "or if they are whole, say {switch:whole_pool}"
declare("cut_hides_pool", _CUT + "; give all candidates with {option:pool}, " + _IF_WHOLE)
declare("cut_hides_candidates", _CUT + "; give all the candidates, " + _IF_WHOLE)
declare(
    "cut_hides_providers",
    _CUT + ", which hides the providers that got nothing; give the catalogue with "
    "{option:items}, " + _IF_WHOLE,
)


def ratio_in_complete_lists(ratio: float) -> Reason:
    """A ranker's impact ratio misses its bound once the suspect lists are left out."""
    return Reason("ratio_in_complete_lists", {"ratio": float(ratio)})


def looks_truncated(lists: int) -> Reason:
    """So many `lists` pass nobody over that a count over all lists cannot be trusted."""
    return Reason("looks_truncated", {"lists": int(lists)})


def cut_hides_pool(length: int, takes_pool: bool) -> Reason:
    """Ranked lists pile up at this `length`. `takes_pool` says whether the job has that option."""
    code = "cut_hides_pool" if takes_pool else "cut_hides_candidates"
    return Reason(code, {"length": int(length)})


def cut_hides_providers(length: int) -> Reason:
    """Ranked lists pile up at this `length`, and no catalogue names the providers below it."""
    return Reason("cut_hides_providers", {"length": int(length)})


def not_shown_in_complete_lists(lists: int, takes_pool: bool = True) -> Reason:
    """A check no longer passes once this many suspect `lists` are left out."""
    code = "not_shown_in_complete_lists" if takes_pool else "not_held_in_complete_lists"
    return Reason(code, {"lists": int(lists)})
