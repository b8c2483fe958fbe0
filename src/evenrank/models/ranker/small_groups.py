"""Applies `min_group_share` to a fit's data sets, by the shared rule of `data.small_groups`.

The rows of a group that is set aside stay in the data, as rows with no group.
"""

from dataclasses import replace
from typing import NamedTuple

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.small_groups import drop_set_aside, is_reference
from evenrank.errors import InputError, note, option
from evenrank.fairness.constraints import ImpactRatio
from evenrank.fairness.target import Target
from evenrank.models.ranker.group_features import refuse_group_features
from evenrank.models.set_aside import SetAside, unclaimed


class WithoutSmallGroups(NamedTuple):
    """The data sets that were given, in which the groups in `set_aside` have become unknown."""

    set_aside: list[SetAside]
    training: Candidates
    held_out: list[Candidates | None]


def without_small_groups(
    target: Target, training: Candidates, *held_out: Candidates | None
) -> WithoutSmallGroups:
    """Set aside the groups and user groups that are under the target's `min_group_share`.

    The training rows decide. A group that they lack is set aside in any held-out data where it is
    small. A reference group always stays, as it does in an audit.
    """
    least, others = target.policy.min_group_share, list(held_out)
    if not least:
        return WithoutSmallGroups([], training, others)
    if target.find(ImpactRatio):
        refuse_group_features(training)  # while a small group's indicator can still be recognised
    set_aside: list[SetAside] = []
    for role in ("group", "user_group"):
        if not (groups := _groups(training, role)):
            continue
        references = reference_groups(target, groups)
        remaining, small = drop_set_aside(groups, least, kept=references)
        if len(remaining.names) < 2:
            raise InputError(f"{reasons.TOO_FEW_LEFT}; lower {option('min_group_share')}")
        set_aside += [SetAside(role, name) for name in small]
        # As in an audit, each crossed column's groups are also sized up alone.
        parts = tuple(
            drop_set_aside(part, least, kept=reference_groups(target, part))[0]
            for part in groups.parts
        )
        training = _with_groups(training, role, replace(remaining, parts=parts))
        for index, other in enumerate(others):
            if other is not None and (theirs := _groups(other, role)):
                theirs, new = drop_set_aside(theirs, least, kept=groups.names)
                theirs = theirs.recode([name for name in theirs.names if name not in small])
                both = zip(theirs.parts, parts, strict=True)
                recoded = tuple(part.recode(like.names) for part, like in both)
                others[index] = _with_groups(other, role, replace(theirs, parts=recoded))
                set_aside += [SetAside(role, name) for name in new]
    set_aside = list(dict.fromkeys(set_aside))
    if set_aside:
        note(unclaimed(set_aside, least))
    return WithoutSmallGroups(set_aside, training, others)


def reference_groups(target: Target, groups: Groups | None) -> list[str]:
    """Those of `groups` that the target's `reference` names, whole or for each crossed column."""
    wanted = target.policy.reference or ()
    return [name for name in (groups.names if groups else ()) if is_reference(name, wanted)]


def _groups(rows: Candidates, role: str) -> Groups | None:
    return rows.groups if role == "group" else rows.user_groups


def _with_groups(rows: Candidates, role: str, groups: Groups) -> Candidates:
    if role != "group":
        return replace(rows, user_groups=groups)
    dropped = (groups.codes == UNKNOWN) & ~rows.groups_or_unknown.is_blank
    return replace(rows, groups=replace(groups, dropped=dropped))
