"""What a job counts for a constraint, and hands to that constraint to be judged.

Batch re-ranking counts the chosen rows, live re-ranking reads its running totals, and a ranker
counts the top k of its scores. None of them makes a check: `Constraint.judge` does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenrank.data.ids import id_text
from evenrank.data.truncation import Caller, Truncation
from evenrank.fairness.unknown_groups import UnknownRows
from evenrank.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class Counts:
    """One constraint's tallies in some lists, laid out as [segment, category, name].

    Attributes:
        names: The groups, providers or items along the last axis.
        tallies: What each name got: its rows in the top k, or the sum of their position weights
            if the constraint is `by_position`.
        sizes: What each tally is measured against, broadcast to `tallies`: a group's candidates,
            a user group's lists, a provider's fair share of all slots, or an item's capacity.
        slots: [segment], the rows in the top k, whether or not they count toward a name.
        exposure: [segment], the sum of those rows' position weights. Needed only `by_position`.
        attribute: The column that the names come from.
        segments: The first axis; `(None,)` for all the lists together.
        categories: The second axis; `(None,)` unless the constraint goes by category.
        set_aside: Marks the groups that are too small to take part in a ratio, or the providers
            that have left a live catalogue; broadcast too.
        offered: [name], each one's candidates, where a name could be one that never occurred.
        truncation: By segment, how much of its lists may have been cut to their top k. None if
            the user vouches for them, or if truncation cannot flatter the constraint.
        in_complete_lists: The same counts without the suspect lists, if a ratio needs that retest.
        unknown: By segment, what the ranked rows of unknown group got. None if there are none.
        plain: [segment, 2, name], a ratio's tallies and sizes for the top k by score, where the
            rows of unknown group get no offset and so keep that gap. Else None.
        caller: The job that counted, so that a doubt names a remedy which that job offers.
        has_catalogue: Whether the providers are those of a catalogue, and not only those met.
        doubt: Why the counting itself may be incomplete, which keeps every check from passing.
        left_out: How many more names there are, none of which is the worst or breaks a limit.
        departed: [segment, 3], of the providers that a live catalogue has forgotten: their slots,
            their fair slots, and how many were short. None if there are none.
        lists: The number of lists, for a constraint that each list has to meet.
        lists_outside: How many of them do not.
    """

    names: Sequence[str | None] | pl.Series
    tallies: np.ndarray
    sizes: np.ndarray | float = 1.0
    slots: np.ndarray | None = None
    exposure: np.ndarray | None = None
    attribute: str | None = None
    segments: Sequence[str | None] = (None,)
    categories: Sequence[str | None] = (None,)
    set_aside: np.ndarray | bool = False
    offered: np.ndarray | None = None
    truncation: Sequence[Truncation] | None = None
    in_complete_lists: "Counts | None" = None
    unknown: Sequence[UnknownRows] | None = None
    plain: np.ndarray | None = None
    caller: Caller = "rerank"
    has_catalogue: bool = True
    doubt: Reason | None = None
    left_out: int = 0
    departed: np.ndarray | None = None
    lists: int = 0
    lists_outside: int = 0

    def name(self, code: int) -> str | None:
        """The name at a place on the last axis."""
        return id_text(self.names, code) if isinstance(self.names, pl.Series) else self.names[code]

    def sizes_at(self, segment: int, category: int) -> np.ndarray:
        """[name], the sizes in one segment and category."""
        return self._at(self.sizes, segment, category)

    def set_aside_at(self, segment: int, category: int) -> np.ndarray:
        """[name], who is set aside in one segment and category."""
        return self._at(self.set_aside, segment, category)

    def _at(self, values: np.ndarray | float, segment: int, category: int) -> np.ndarray:
        array = np.asarray(values)
        if array.shape == self.tallies.shape[2:]:  # To broadcast takes longer than a small check.
            return array
        if array.shape != self.tallies.shape:
            array = np.broadcast_to(array, self.tallies.shape)
        by_name: np.ndarray = array[segment, category]
        return by_name

    def total(self, segment: int, by_position: bool = False) -> float:
        """All the slots of a segment, or `by_position` all its exposure."""
        totals = self.exposure if by_position else self.slots
        assert totals is not None
        return float(totals[segment])
