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
SCORES_AGAINST_LABELS = declare(
    "scores_against_labels",
    "the scores put the higher labels last; say which end of them is best with "
    "{switch:lower_is_better} or {off:lower_is_better}, or name the good label with "
    "{option:favorable}",
)
RANK_GAPS = declare(
    "rank_gaps",
    "the ranks have gaps in the top k, which were closed up; if they are where rows were shown, "
    "audit them with {option:position}, and else number them from 1",
)
ALL_SELECTED = declare(
    "all_selected", "everyone who is compared was selected, so the table may lack the rejected"
)
UNDECIDED_AS_BAD = declare(
    "undecided_as_bad",
    "it rests on rows that count as not selected and are no decision, such as withdrawals; leave "
    "them out with {option:where}, or recode them as rejected with {option:derive}",
)
LITTLE_OVERLAP = declare(
    "little_overlap",
    "most of the selected are in segments that lack one of the groups, or in which everyone was "
    "selected",
)
FAILS_WITHOUT_SEGMENT = declare(
    "fails_without_segment", "it fails among the rows that have no segment; give them one"
)
UNLABELLED_CANDIDATES = declare(
    "unlabelled_candidates",
    "many candidates have no label, and were taken for irrelevant; give labels in every table",
)
RELEVANT_UNKNOWN = declare(
    "relevant_unknown",
    "only the top of each list has labels, so what it missed is unknown; give {option:test}, or "
    "labelled candidates with {option:pool}",
)
LISTS_LEFT_OUT = declare(
    "lists_left_out",
    "it is not shown once the empty and the short lists with nothing relevant score 0; remove "
    "those that had nothing to find, or vouch for short ones with {switch:whole_pool}",
)
MOSTLY_NO_CATEGORY = declare(
    "mostly_no_category",
    "over four fifths of the slots went to items with no category; fill in their categories, or if "
    "they have none, name those that matter with {option:only_categories}",
)
NO_LIST_AND_NO_GROUP = declare(
    "no_list_and_no_group",
    "users who got no list have no known group, and it is not shown if they are all of one; give "
    "their groups with {option:users}",
)
USERS_WITHOUT_LISTS = declare(
    "users_without_lists",
    "one group's users more often have no list, and it does not hold once they score 0; if they "
    "asked for none, remove them from {option:users}",
)
FEWER_HITS = declare(
    "fewer_hits",
    "this group's lists hold far fewer hits, and with labels for the top lists alone nothing shows "
    "that there was less to find; give {option:test}, or labelled candidates with {option:pool}",
)
EVERY_TEST_ROW = declare(
    "every_test_row",
    "it does not hold if every row of the test table is relevant; name the column that says "
    "which are with {option:label}",
)
declare(
    "relevant_by_column",
    "it does not hold if column {column:name} says which rows of the test table are relevant; "
    "name the column that does with {option:label}, or drop this one",
)
_BY_KIND = "; name the column that tells the kinds of list apart with {option:by}"
_TRAILS = "pooling hides a gap: compared list by list, {group:group} misses the bound" + _BY_KIND
declare(
    "gap_within_lists",
    "pooling hides a gap: within the lists that have both, {group:group} is at {ratio:.2f} times "
    "the rate of {versus:group}" + _BY_KIND,
    _TRAILS,
)
declare(
    "trails_within_lists",
    "pooling hides a gap: within its lists, {group:group} is at {ratio:.2f} times the rate of the "
    "others" + _BY_KIND,
    _TRAILS,
)
declare(
    "leads_within_lists",
    "pooling hides a gap: within the lists that have {group:group}, the others are at {ratio:.2f} "
    "times its rate" + _BY_KIND,
    "pooling hides a gap: compared list by list, the others miss the bound against {group:group}"
    + _BY_KIND,
)
declare(
    "opposed_gaps",
    "some lists favour {group:group} and others {versus:group} by far more than chance would, "
    "which cancels when they are pooled" + _BY_KIND,
)


def gap_within_lists(group: Group, versus: Group, ratio: float) -> Reason:
    """Compared list by list, `group` misses the bound against `versus`."""
    return Reason("gap_within_lists", {"group": group, "versus": versus, "ratio": float(ratio)})


def gap_against_rest(group: Group, ratio: float, *, leads: bool) -> Reason:
    """Compared list by list, `group` misses the bound against the rest, or `leads` by as much."""
    code = "leads_within_lists" if leads else "trails_within_lists"
    return Reason(code, {"group": group, "ratio": float(ratio)})


def opposed_gaps(group: Group, versus: Group) -> Reason:
    """Compared list by list, each of two groups trails the other in some lists."""
    return Reason("opposed_gaps", {"group": group, "versus": versus})


def other_relevance(column: str | None) -> Reason:
    """A check misses its bound if a test table is read by this `column`, or by none."""
    return EVERY_TEST_ROW if column is None else Reason("relevant_by_column", {"column": column})
