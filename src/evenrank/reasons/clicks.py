"""Reasons why a log of clicks cannot show relevance."""

from evenrank.reasons.reason import Group, Reason, declare

_NEVER_SHOWN = "were never shown, and clicks say nothing of their pairs"
declare("rows_never_shown", "{percent:.3g}% of the rows " + _NEVER_SHOWN)
declare("group_never_shown", "{percent:.3g}% of the rows of {group:group} " + _NEVER_SHOWN)
declare(
    "raw_clicks",
    "the labels in {column:name} look like clicks, which favour whatever was shown on top; correct "
    "them with {option:position} and {option:propensity}, or set {option:propensity} to none to "
    "take them as they are",
)
declare(
    "barely_seen",
    "{percent:.3g}% of the rows were seen so rarely that they could be relevant without a click",
)
declare("recorded_never_shown", "{text:recorded}", "some% of the rows " + _NEVER_SHOWN)


def raw_clicks(column: str) -> Reason:
    """The labels in this `column` are clicks, which no propensity corrects."""
    return Reason("raw_clicks", {"column": column})


def barely_seen(share: float) -> Reason:
    """This `share` of a click log's rows stood where next to nobody looked."""
    return Reason("barely_seen", {"percent": 100 * float(share)})


def never_shown(share: float, group: Group | None) -> Reason:
    """A click log never showed this `share` of a `group`'s rows, or else of all rows."""
    if group is None:
        return Reason("rows_never_shown", {"percent": 100 * float(share)})
    return Reason("group_never_shown", {"percent": 100 * float(share), "group": group})


def recorded_never_shown(text: str) -> Reason:
    """The words of `never_shown`, as a ranker's `results_` holds them under "unseen"."""
    return Reason("recorded_never_shown", {"text": text})
