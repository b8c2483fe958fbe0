"""Why figures that are within a ranker's target still do not show that it is met."""

from collections.abc import Iterable

from evenrank.reasons.reason import Reason, declare

_UNLESS_TRUSTED = "or, if every feature is known before the label is, say {switch:trust_features}"

NEARLY_PERFECT = declare(
    "nearly_perfect",
    "the scores order nearly every pair rightly, as they do if a feature gives the label away; "
    f"leave that feature out {_UNLESS_TRUSTED}",
)
TREES_SAW_EVERY_ROW = declare(
    "trees_saw_every_row",
    "the rows are too few to hold some out, and trees can learn them by heart; give "
    "{option:validation}, or train a linear model",
)
COLUMNS_NOT_MEASURED = declare(
    "columns_not_measured",
    "the gap was measured between the crossed groups, and not for each column alone; train again",
)
declare(
    "gives_label_away",
    "the label can nearly be read from {features:names}, which hides the gaps of new rows that "
    f"lack it; leave that out {_UNLESS_TRUSTED}",
)
declare(
    "too_few_pairs",
    "one pair moves a rate by more than the tolerance, as the pairs are too few for {rates:rates}; "
    "add data, merge small groups, or widen {option:tolerance}",
)
declare(
    "clicks_too_rough",
    "these clicks give the gap only to within about ±{margin:.2g}; log more of them, or widen "
    "{option:tolerance}",
)
declare(
    "held_out_were_seen",
    "{share:.0%} of the rows that were given as held out are copies of rows that the fit used; "
    "leave them out of one table",
)
declare(
    "too_few_places",
    "one place moves the ratio by more than the bound allows, as {group:name} is due only about "
    "{places:.0f} in the top k; add data, merge small groups, or give a larger {option:k}",
)


def gives_label_away(features: Iterable[str]) -> Reason:
    """These features order the pairs so well that they seem to be derived from the label."""
    return Reason("gives_label_away", {"features": tuple(features)})


def too_few_pairs(rates: Iterable[tuple[str, str | None, str | None]]) -> Reason:
    """These pairwise rates, each (constraint, group, versus), are too coarse for the tolerance."""
    return Reason("too_few_pairs", {"rates": tuple(rates)})


def clicks_too_rough(margin: float) -> Reason:
    """A gap that is estimated from weighted clicks may be off by this `margin`."""
    return Reason("clicks_too_rough", {"margin": float(margin)})


def held_out_were_seen(share: float) -> Reason:
    """This `share` of a validation or a test set is copied from the data of the fit."""
    return Reason("held_out_were_seen", {"share": float(share)})


def too_few_places(group: str, places: float) -> Reason:
    """At parity, this group would get too few `places` in the top k for the ratio's bound."""
    return Reason("too_few_places", {"group": group, "places": float(places)})
