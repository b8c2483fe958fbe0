"""The privacy rules for what /checks and /model report.

Items and providers can be people, so none is named. A figure that rests on a few rows or lists is
withheld, and so are its groups' names. A check's verdict is always reported.
"""

import math
from collections.abc import Collection, Mapping

from evenrank.fairness.checks import Check
from evenrank.metrics.record import METRICS
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.server.schemas import CheckWithLeavers, PublicCheck

FEWEST_TO_SHOW = 30


def public_offsets(fitted: FittedReranker) -> list[Mapping[str, object]]:
    """The offsets of large groups and of categories over all lists.

    A segment may be one employer's.
    """
    shown = {None, *large_groups(fitted)}
    return [
        entry
        for entry in fitted.offsets.to_records()
        if not entry.keys() & {"provider", "item", "segment"}
        and {entry["group"], entry["user_group"]} <= shown
    ]


def large_groups(fitted: FittedReranker) -> set[str]:
    """The fit's groups and user groups that may be named.

    An older model file has no sizes, and then only its checks can show that a group is large.
    """
    if sizes := fitted.offsets.group_sizes:
        return {name for name, size in sizes.items() if size >= FEWEST_TO_SHOW}
    checks = [public_check(check) for check in fitted.checks if math.isfinite(check.value)]
    return {name for check in checks for name in (check.group, check.versus) if name is not None}


def public_check(check: Check, rare: Collection[str] | None = None) -> PublicCheck:
    """What may be reported of a check.

    Args:
        check: The check.
        rare: The groups that have only a few members in all the lists. None if that is not known.
    """
    record, size = {"segment": None, **check.record()}, _size(check)
    if size is not None and size < FEWEST_TO_SHOW:
        record |= dict.fromkeys(["group", "versus", "segment", "value", "low", "high", "n"])
        note = f"withheld, as it rests on fewer than {FEWEST_TO_SHOW} rows or lists"
        return PublicCheck.model_validate(record | {"small": True, "note": note})
    group = check.group
    if size is None:
        group = record["versus"] = record["segment"] = None
    elif math.isnan(check.value):
        # The check names a group that is absent here, and that may be one person elsewhere.
        may_be_rare = check.segment is not None if rare is None else group in rare
        group = None if may_be_rare else group
    # A note has no figure, which would escape the rounding, and no name but that group's.
    record["note"] = check.reason and check.reason.public(() if group is None else [group])
    schema = CheckWithLeavers if check.left_short else PublicCheck
    return schema.model_validate(record | {"group": group})


def _size(check: Check) -> float | None:
    """The fewest rows or lists behind a check's figure. None if unknown, or if it is no group's."""
    if METRICS[check.metric].names_worst or (check.group is None and check.segment is None):
        return None
    if check.bound is not None and check.bound.is_share:
        return check.value * check.n if check.value >= 0 else 0
    # An undefined ratio can name only a group that has nobody in it.
    return check.n if check.fewest is None and math.isnan(check.value) else check.fewest
