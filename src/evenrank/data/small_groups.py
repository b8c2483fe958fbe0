"""The one rule for small groups, which the audit, the re-ranker and the rankers share.

There are three sizes that matter:

- Under 2% of the data, a group is *flagged* in reports. That changes no verdict.
- Under 30 rows, a group's rate is mostly chance. It is still judged, but it is not the reference
  of an audit's ratios, and a ranker's impact ratio cannot pass on it.
- Under the user's `min_group_share`, a group is *set aside*: it takes part in no ratio or gap.
  That is decided over all the lists, and again within each segment. A group with no rows at all
  is not set aside, since it may have lost its candidates: it keeps its checks from passing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import CROSSED, UNKNOWN, Groups, match_names

FLAGGED_SHARE = 0.02
FEWEST_FOR_A_RATE = 30

Role = Literal["group", "user_group"]


def is_flagged(size: float, total: float) -> bool:
    """Whether to flag a group as small. `total` includes those whose group is unknown."""
    return bool(size < FLAGGED_SHARE * total)


def has_stable_rate(sizes: np.ndarray) -> np.ndarray:
    """Whether each group is large enough for its rate to be more than chance."""
    return sizes >= FEWEST_FOR_A_RATE - 1e-9  # Weighted sizes carry rounding errors.


def is_under_share(sizes: np.ndarray, share: float) -> np.ndarray:
    """Whether each group holds less than this share of those whose group is known."""
    return sizes < share * sizes.sum() * (1 - 1e-12)


def is_set_aside(
    sizes: np.ndarray,
    min_share: float | None,
    *,
    overall: np.ndarray | None = None,
    known_small: np.ndarray | bool = False,
) -> np.ndarray:
    """bool[groups]: which groups are set aside, in all the lists or in one segment.

    Args:
        sizes: [groups], each known group's rows or lists there.
        min_share: The user's `min_group_share`. None or 0 sets nobody aside.
        overall: For a segment, the sizes in all the lists.
        known_small: Which groups are known to be small even if they have no rows at all: those
            that were set aside in a fit, or all of them in a table of counts, where 0 is a count.
    """
    is_present = (sizes if overall is None else overall) > 0
    return is_under_share(sizes, min_share or 0) & (is_present | known_small)


def sizes_by_segment(lists: Candidates, role: Role) -> np.ndarray:
    """int[segments, groups]: the rows of each group, or the lists of each user group."""
    groups, segments = _groups(lists, role), lists.segments
    if segments is None:
        return np.zeros((0, len(groups.names)), np.int64)
    codes = segments.codes
    if role == "user_group" or lists.eligible is not None:
        codes = np.full(lists.n_queries, UNKNOWN)
        codes[lists.queries] = segments.codes
    if role == "group" and lists.eligible is not None:
        sizes = np.zeros((len(segments.names) + 1, len(groups.names) + 1), np.int64)
        np.add.at(sizes, codes + 1, lists.eligible)
        return sizes[1:, 1:]
    # Row 0 and column 0 collect the unknown, whose code is −1.
    shape = len(segments.names) + 1, len(groups.names) + 1
    sizes = np.bincount((codes + 1) * shape[1] + groups.codes + 1, minlength=math.prod(shape))
    return sizes.reshape(shape)[1:, 1:]


def mark_set_aside(
    lists: Candidates,
    role: Role,
    min_share: float | None,
    known_small: Sequence[str] = (),
    references: Sequence[str] = (),
) -> Candidates:
    """The lists with `Groups.aside` filled in for one role, overall and for each segment.

    The rows keep their groups, and any subset of the lists keeps the marks. `known_small` names
    the groups that were set aside overall in a fit. A group among the `references`, or a crossing
    of them, is never set aside.
    """
    groups = _groups(lists, role)
    overall = lists.group_totals[1:] if role == "group" else groups.sizes
    was_small = match_names(groups.names, known_small) != UNKNOWN
    scopes = [None, *(lists.segments.names if lists.segments else ())]
    is_kept = np.array([is_reference(name, references) for name in groups.names], bool)
    aside: list[tuple[str | None, str]] = []
    for segment, sizes in zip(scopes, [overall, *sizes_by_segment(lists, role)], strict=True):
        is_aside = is_set_aside(sizes, min_share, overall=overall, known_small=was_small)
        aside += [(segment, name) for name in compress(groups.names, is_aside & ~is_kept)]
    marked = replace(groups, aside=tuple(aside))
    return replace(lists, groups=marked) if role == "group" else replace(lists, user_groups=marked)


def drop_set_aside(
    groups: Groups, min_share: float | None, *, kept: Sequence[str] = ()
) -> tuple[Groups, tuple[str, ...]]:
    """The groups without those that are set aside, whose rows become unknown, and their names.

    The groups in `kept` stay, whatever their size.
    """
    is_aside = is_set_aside(groups.sizes, min_share) & (match_names(groups.names, kept) == UNKNOWN)
    remaining = groups.recode(list(compress(groups.names, ~is_aside)))
    return remaining, tuple(compress(groups.names, is_aside))


def is_reference(group: str, references: Sequence[str]) -> bool:
    """Whether the `references` name a group: whole, or each of its parts if it is crossed."""
    whole, *parts = match_names([group, *group.split(CROSSED)], references)
    return whole != UNKNOWN or UNKNOWN not in parts


def _groups(lists: Candidates, role: Role) -> Groups:
    groups = lists.groups if role == "group" else lists.user_groups
    assert groups is not None
    return groups
