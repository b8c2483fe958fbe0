"""Groups that are under `min_group_share`, and so take no part in a model's target.

Holds the record that every model keeps of such a group, and the sentences that name them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from evenrank.errors import capitalised, listing
from evenrank.fairness.target import Target

_MOST_NAMED = 8


class SetAside(NamedTuple):
    """A group that was set aside.

    Attributes:
        role: "group" or "user_group".
        group: Its name.
        segment: The segment within which it is too small. None if it is too small overall.
    """

    role: str
    group: str
    segment: str | None = None


def unclaimed(aside: Sequence[SetAside], least: float | None) -> str:
    """A clause that names a ranker's groups under the share `least`.

    A ranker is trained as if their rows had no group, so its target says nothing about them.
    """
    names = listing(dict.fromkeys(entry.group for entry in aside), _MOST_NAMED)
    return f"nothing is claimed for {names}, set aside as under {100 * (least or 0):g}%"


def set_aside_sentence(aside: Sequence[SetAside], least: float | None) -> str:
    """`unclaimed` as a sentence to append to a headline. Empty if no group was set aside."""
    return f" {capitalised(unclaimed(aside, least))}." if aside else ""


def describe_set_aside(aside: Sequence[SetAside], target: Target) -> list[str]:
    """For re-ranked lists: one sentence that names the groups that were set aside, or none."""
    least = target.policy.min_group_share
    if not aside or not least:
        return []
    overall = list(dict.fromkeys(entry.group for entry in aside if entry.segment is None))
    in_segments = [entry for entry in aside if entry.group not in overall]
    parts = [listing(overall, _MOST_NAMED)] if overall else []
    parts += [f"{entry.group!r} within {entry.segment!r}" for entry in in_segments[:_MOST_NAMED]]
    if rest := in_segments[_MOST_NAMED:]:
        parts.append(f"and {len(rest):,} more within segments")
    return [f"Set aside from the ratios, as under {100 * least:g}%: {'; '.join(parts)}."]
