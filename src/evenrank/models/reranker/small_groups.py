"""Applies the rule for small groups to the roles that a re-ranker's ratios compare."""

from collections.abc import Sequence

from evenrank.data.candidates import Candidates
from evenrank.data.small_groups import mark_set_aside
from evenrank.fairness.constraints import RatioConstraint
from evenrank.fairness.target import Target
from evenrank.models.set_aside import SetAside


def with_small_aside(
    lists: Candidates, target: Target, at_fit: Sequence[SetAside] = ()
) -> Candidates:
    """The lists with the groups under `min_group_share` marked, as an audit would find them.

    A group with no rows at all has lost its candidates, unless it was already set aside `at_fit`.
    """
    if not (least_share := target.policy.min_group_share):
        return lists
    ratios = [found for found in target.constraints if isinstance(found, RatioConstraint)]
    for role in dict.fromkeys(ratio.compares for ratio in ratios):
        if (lists.groups if role == "group" else lists.user_groups) is not None:
            known = [aside.group for aside in at_fit if (aside.role, aside.segment) == (role, None)]
            lists = mark_set_aside(lists, role, least_share, known, target.policy.reference or ())
    return lists


def set_aside_in(lists: Candidates) -> tuple[SetAside, ...]:
    """The groups that `with_small_aside` marked."""
    return tuple(
        SetAside(role, name, segment)
        for role, groups in [("group", lists.groups), ("user_group", lists.user_groups)]
        for segment, name in (groups.aside if groups else ())
    )
