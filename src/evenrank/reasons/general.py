"""Reasons that hold another reason or a text, and those for having nothing to measure."""

from evenrank.reasons.reason import Reason, declare

# Reasons that hold another reason, or a text.

declare("recorded", "{text:recorded}", "withheld, as it is a sentence from an older model file")
declare("by_definition", "{text:fixed}")
declare("no_upper_bound", "no upper bound: {cause:reason}")
declare("in_segment", "{cause:reason} in segment {segment:segment}")
declare("there", "{cause:reason} there")
declare(
    "among_other_groups",
    "{cause:reason}; among the other groups it is {value:.6g}",
    "{cause:reason}",
)


def recorded(text: str) -> Reason:
    """A sentence from a model file of format 4 or older. It may hold names, so none is public."""
    return Reason("recorded", {"text": text})


def by_definition(text: str) -> Reason:
    """A metric's `undefined` text, from its entry in the registry. Never pass data as `text`."""
    return Reason("by_definition", {"text": text})


def no_upper_bound(cause: Reason) -> Reason:
    """An interval is open above, because its denominator could be 0."""
    return Reason("no_upper_bound", {"cause": cause})


def in_segment(cause: Reason, segment: str | None) -> Reason:
    """`cause`, with the name of the segment in which it holds, if any."""
    return cause if segment is None else Reason("in_segment", {"cause": cause, "segment": segment})


def there(cause: Reason) -> Reason:
    """`cause`, where the sentence around it has already named the segment."""
    return Reason("there", {"cause": cause})


def among_other_groups(cause: Reason, value: float) -> Reason:
    """A ratio is undefined because of absent groups, and would be `value` without them."""
    return Reason("among_other_groups", {"cause": cause, "value": float(value)})


# There is nothing to measure.

NO_GROUP_SHOWN = declare("no_group_shown", "no group is shown any")
NO_ROWS = declare("no_rows", "no list holds a row")
NO_SLOT_FILLED = declare("no_slot_filled", "no slot is filled")
NOT_TWO_GROUPS = declare("not_two_groups", "there are not two groups to compare")
NO_ITEM_HAS_PROVIDER = declare("no_item_has_provider", "no item has a provider")
NO_PROVIDER_ON_OFFER = declare("no_provider_on_offer", "no provider has an item on offer")
NO_CHOSEN_PROVIDER = declare("no_chosen_provider", "no chosen row has a provider")
EMPTY_SEGMENT = declare("empty_segment", "the segment has no candidates")
NOT_IN_SEGMENT = declare("not_in_segment", "its lists do not allow it")
LISTS_SPAN_SEGMENTS = declare(
    "lists_span_segments", "it is a figure of whole lists, and these span several segments"
)
NOT_MEASURABLE = declare("not_measurable", "these lists do not allow it")
NEEDS_SEGMENTS = declare("needs_segments", "these lists do not allow it without {option:by}")
NEEDS_LABELS = declare("needs_labels", "these lists do not allow it without {option:label}")
