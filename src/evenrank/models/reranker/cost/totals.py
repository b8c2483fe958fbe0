"""`Cost`: what a fix took from some lists, in figures that a shift of the scores leaves alone."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What some lists gave up, against their plain top k.

    Attributes:
        lists: The number of lists that have a candidate.
        slots: The rows of their plain top k.
        rows_changed: The chosen rows that were not among those. A new order is no change.
        most_changed: The most of them in one list.
        lists_over_half: The lists that keep less than half of their plain top k.
        loss: The score given up, as a share of the gap between the best top k and a random one.
            None if there is no gap.
    """

    lists: int
    slots: int
    rows_changed: int
    most_changed: int
    lists_over_half: int
    loss: float | None
