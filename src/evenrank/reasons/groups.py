"""Reasons about groups: absent, small, or ahead of a ratio's reference."""

from collections.abc import Iterable

from evenrank.reasons.reason import Group, Reason, Value, declare

# Groups that are absent or small.

TOO_FEW_LEFT = declare("too_few_left", "fewer than two groups are large enough to take part")
SET_ASIDE = declare("set_aside", "set aside, as under {option:min_group_share}")
declare("group_without_candidates", "group {groups:names} has no candidates and gets nothing")
declare("groups_without_candidates", "groups {groups:names} have no candidates and get nothing")
declare("group_without_lists", "group {groups:names} has no lists and gets nothing")
declare("groups_without_lists", "groups {groups:names} have no lists and get nothing")
declare(
    "too_few_rows",
    "a rate needs {needed:d} rows, and there are fewer of {groups:names}; to set small groups "
    "aside, give {option:min_group_share}",
)


def got_nothing(groups: Iterable[str], are_ranked: bool) -> Reason:
    """Some table names these groups, and no list holds them. User groups are not `are_ranked`."""
    names = tuple(map(str, groups))
    who = "group" if len(names) == 1 else "groups"
    lack = "candidates" if are_ranked else "lists"
    return Reason(f"{who}_without_{lack}", {"groups": names})


def too_few_rows(groups: Iterable[str], needed: int) -> Reason:
    """These groups have fewer than `needed` rows, so their selection rates are mostly chance."""
    return Reason("too_few_rows", {"groups": tuple(map(str, groups)), "needed": needed})


# Ranked rows whose group is unknown.

declare(
    "mostly_unknown",
    "the group of {share:.0%} of the rows is unknown, so the rest cannot speak for them; fill in "
    "more groups",
    "the group of most rows is unknown, so the rest cannot speak for them",
)
declare(
    "unknown_differ",
    "those of unknown group have a rate of {unknown:.1%} against {known:.1%} for the others, and "
    "could hide a miss; fill in their groups",
    "those of unknown group fare plainly differently from the others, and could hide a miss",
)
declare(
    "diluted_share",
    "it is kept only because {unknown:.1%} went to those of unknown group, who may be of this one; "
    "fill in their groups",
    "it is kept only because of what went to those of unknown group, who may be of this one",
)
declare(
    "unknown_keep_gap",
    "those of unknown group were not re-ranked, and if they are like the others, the true ratio "
    "is about {ratio:.2f}; fill in their groups",
    "those of unknown group were not re-ranked, and if they are like the others, the true ratio "
    "misses the bound",
)


def unknown_keep_gap(ratio: float) -> Reason:
    """The rows with no group keep the original gap, which leaves the true groups this `ratio`."""
    return Reason("unknown_keep_gap", {"ratio": float(ratio)})


def mostly_unknown(share: float) -> Reason:
    """This `share` of the ranked rows has no group."""
    return Reason("mostly_unknown", {"share": float(share)})


def diluted_share(unknown: float) -> Reason:
    """A ceiling is broken among the known rows. The rows with no group got the part `unknown`."""
    return Reason("diluted_share", {"unknown": float(unknown)})


def unknown_differ(unknown: float, known: float) -> Reason:
    """The rows with no group are selected at the rate `unknown`, and the others at `known`."""
    return Reason("unknown_differ", {"unknown": float(unknown), "known": float(known)})


# The reference group of a ratio is not the group with the highest rate.

declare("reference_has_no_rate", "the reference, {group:name}, has no rate above 0")
declare(
    "reference_is_behind",
    "the reference, {reference:group}, is itself at {ratio:.2f} times the rate of {best:group}",
)
declare("leader", "{group:group}")
declare("small_leader", "{group:group}, a group of only {size:,}")
declare(
    "group_trails",
    "{group:group} is shown to trail, at {ratio:.2f} times the rate of {leader:reason}",
)
declare(
    "another_group_trails",
    "another group is shown to trail, at {ratio:.2f} times the rate of {leader:reason}",
)
declare("could_trail", "a group could be under {least:g} times the rate of {leader:reason}")
declare(
    "small_group_is_highest",
    "{best:group}, a group of only {size:,}, has the highest rate, and {worst:group} is at "
    "{ratio:.2f} times it; to set small groups aside, give {option:min_group_share}",
)


def reference_has_no_rate(group: str) -> Reason:
    """The reference that the user named has a rate of 0, or none."""
    return Reason("reference_has_no_rate", {"group": group})


def reference_is_behind(reference: Group, best: Group, ratio: float) -> Reason:
    """The reference that the user named would itself miss the bound against the `best` group."""
    values: dict[str, Value] = {"reference": reference, "best": best, "ratio": float(ratio)}
    return Reason("reference_is_behind", values)


def _leader(group: Group, size: int | None) -> Reason:
    if size is None:
        return Reason("leader", {"group": group})
    return Reason("small_leader", {"group": group, "size": size})


def shown_to_trail(group: Group | None, ratio: float, leader: Group, size: int | None) -> Reason:
    """`group`, if known, misses the bound against a `leader` that is not the reference.

    `size` is the leader's, if it was too small to be the reference.
    """
    values: dict[str, Value] = {"ratio": float(ratio), "leader": _leader(leader, size)}
    if group is None:
        return Reason("another_group_trails", values)
    return Reason("group_trails", {"group": group, **values})


def could_trail(least: float, leader: Group, size: int | None) -> Reason:
    """As `shown_to_trail`, but the interval lies on both sides of the bound `least`."""
    return Reason("could_trail", {"least": float(least), "leader": _leader(leader, size)})


def small_group_is_highest(best: Group, size: int, worst: Group, ratio: float) -> Reason:
    """The group with the highest rate is too small to be the reference."""
    values: dict[str, Value] = {"best": best, "size": size, "worst": worst, "ratio": float(ratio)}
    return Reason("small_group_is_highest", values)
