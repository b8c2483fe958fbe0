"""What may be told of a model, given that items and providers can be people too."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Any

from evenrank.fairness.checks import Check
from evenrank.metrics.record import METRICS

FEWEST_TO_SHOW = 30
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\])*\1""")
_FIGURE_OF_OTHERS = re.compile(r"; among the other groups it is \S+$")
_QUOTED_OR_NUMBER = re.compile(rf"{_QUOTED.pattern}|(?P<number>\b\d(?:[\d,.]*\d)?)")
_WITHHELD = dict.fromkeys(["group", "versus", "segment", "value", "low", "high", "n"]) | {
    "small": True,
    "note": f"withheld, as it rests on fewer than {FEWEST_TO_SHOW} rows or lists",
}


def without_values(message: str, names: Collection[str] = ()) -> str:
    """The library quotes ids and values in its messages. Only these `names` are kept."""
    kept = {repr(name) for name in names}
    return _QUOTED.sub(lambda quoted: quoted[0] if quoted[0] in kept else "(withheld)", message)


def public_offsets(offsets: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of groups and categories in all lists. A segment may be one employer's, say."""
    return [own for own in offsets if not own.keys() & {"provider", "item", "segment"}]


def public_check(check: Check, rare: Collection[str] | None = None) -> dict[str, Any]:
    """Its record, with no item or provider, and no figure of a few. The verdict always stays.

    `rare` are the groups of a few in all the lists, where that is known.
    """
    record, size = {"segment": None, **check.record()}, _size(check)
    if size is None:
        record |= {"group": None, "versus": None, "segment": None}
    elif size < FEWEST_TO_SHOW:
        return record | _WITHHELD
    elif math.isnan(check.value):
        # It names a group that is absent here, and may be one person elsewhere.
        may_be_rare = check.segment is not None if rare is None else check.group in rare
        record["group"] = None if may_be_rare else check.group
    return record | {"note": record["note"] and _public_note(record["note"], record["group"])}


def _public_note(note: str, group: str | None) -> str:
    """With no figure, which would escape the rounding, and no name but that group's."""
    note = without_values(_FIGURE_OF_OTHERS.sub("", note), [] if group is None else [group])
    return _QUOTED_OR_NUMBER.sub(lambda found: "some" if found["number"] else found[0], note)


def _size(check: Check) -> float | None:
    """The fewest rows or lists behind the check's figure; None if that is not known."""
    if METRICS[check.metric].names_worst or (check.group is None and check.segment is None):
        return None
    if check.bound is not None and check.bound.is_share:
        return check.value * check.n if check.value >= 0 else 0
    fewest = getattr(check, "fewest", None)
    # An undefined ratio can name only a group that has nobody in it.
    return check.n if fewest is None and math.isnan(check.value) else fewest
