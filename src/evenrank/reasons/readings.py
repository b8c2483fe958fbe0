"""Reasons why a table can be read in another way, or leaves something out."""

from evenrank.reasons.reason import Group, Reason, declare

OPEN_TIES = declare(
    "open_ties", "it depends on how the ties at the cut are broken; give each list a strict order"
)
SCORES_ARE_DECISIONS = declare(
    "scores_are_decisions",
    "the scores are all 0 or 1, and the top k is not those who score 1; if they are decisions, "
    "name their column with {option:selected}",
)
RANK_GAPS = declare(
    "rank_gaps",
    "the ranks have gaps in the top k, which were closed up; if they are where rows were shown, "
    "audit them with {option:position}, and else number them from 1",
)
ALL_SELECTED = declare(
    "all_selected", "everyone who is compared was selected, so the table may lack the rejected"
)
LITTLE_OVERLAP = declare(
    "little_overlap",
    "most of the selected are in segments that lack one of the groups, or in which everyone was "
    "selected",
)
declare(
    "gap_within_lists",
    "within the lists that have both, {group:group} is at {ratio:.2f} times the rate of "
    "{versus:group}, which pooling hides; to hold each kind of list to the bound, give {option:by}",
)
declare(
    "opposed_gaps",
    "some lists favour {group:group} and others {versus:group} by far more than chance would, "
    "which cancels when they are pooled; to hold each kind of list to the bound, give {option:by}",
)


def gap_within_lists(group: Group, versus: Group, ratio: float) -> Reason:
    """Compared list by list, `group` misses the bound against `versus`."""
    return Reason("gap_within_lists", {"group": group, "versus": versus, "ratio": float(ratio)})


def opposed_gaps(group: Group, versus: Group) -> Reason:
    """Compared list by list, each of two groups trails the other in some lists."""
    return Reason("opposed_gaps", {"group": group, "versus": versus})
