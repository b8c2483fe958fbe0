"""Reasons why a table can be read in another way, or leaves something out."""

from evenrank.reasons.reason import declare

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
