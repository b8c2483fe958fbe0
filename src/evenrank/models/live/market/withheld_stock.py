"""Telling the user of items that are not shown, though rows say that they have stock."""

from evenrank.errors import note
from evenrank.models.live.market.capacities import RunningCapacities

# By name, in the order of `RunningCapacities.withheld_rows`.
CAUSES = {
    "updated": "what an update gave them is spent or 0, and only another update changes that",
    "lowered": "their capacity was lowered and is used up, since it is read as a total",
    "same_stock": "their capacity came back after a 0 as it was, which is read as the same stock",
}


def untold_causes(capacities: RunningCapacities, remedy: str) -> list[str]:
    """A message for each cause that has arisen, and has not been told with this `remedy` yet."""
    messages = []
    for cause, count in zip(CAUSES, capacities.withheld_rows.tolist(), strict=True):
        if count and (remedy, cause) not in capacities.causes_told:
            capacities.causes_told.add((remedy, cause))
            messages.append(
                f"some items are not shown though rows state stock for them: {CAUSES[cause]}; "
                f"{remedy} takes the showings that are left"
            )
    return messages


def note_withheld(capacities: RunningCapacities) -> None:
    """Warn once of each cause."""
    for message in untold_causes(capacities, "`update`"):
        note(message)
