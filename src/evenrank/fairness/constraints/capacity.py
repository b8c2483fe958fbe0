"""Capacity: an item is in a limited number of lists, as a job has only so many places."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.id_spelling import lookalike_codes
from evenrank.errors import check_count, plural
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints.base import (
    LARGEST_COUNT,
    NEEDS_WHOLE_SELECTION,
    OffsetTable,
    SweepAxis,
    TalliedConstraint,
    Tally,
    by_codes,
)
from evenrank.fairness.constraints.providers import BOUNDS_TOTALS
from evenrank.fairness.counts import Counts
from evenrank.metrics.market import capacity_used

SLOTS_FILLED = "slots_filled"


def broken_by_lookalikes(
    lookalikes: np.ndarray | None, shown: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """bool[item], whether it is within its limit only as long as it is apart from its `lookalikes`.

    `shown` has the lists that each item is in, and `lookalikes` is as `lookalike_codes` gives it.
    """
    if lookalikes is None:
        return np.zeros(len(shown), bool)
    return (shown > 0) & (shown <= limits) & (np.bincount(lookalikes, shown)[lookalikes] > limits)


@dataclass(frozen=True, kw_only=True)
class Capacity(TalliedConstraint):
    """No item is in the top k of more lists than `capacity`, a number or the name of a column."""

    capacity: int | str

    thresholds = ("capacity",)
    roles = ("item",)
    missing_roles = "a capacity is an item's, so name their column with {item}"
    refusals = NEEDS_WHOLE_SELECTION | BOUNDS_TOTALS
    subject = "item"
    is_hard = True
    by_segment = False

    def __post_init__(self) -> None:
        if not isinstance(self.capacity, str):
            self._set("capacity", check_count("capacity", self.capacity, 1, LARGEST_COUNT))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("capacity_used",)

    @property
    def table(self) -> OffsetTable:
        return "item"

    @property
    def axis(self) -> SweepAxis:
        if isinstance(self.capacity, str):
            return SweepAxis("Most of an item’s capacity used", self.metric, higher_is_better=False)
        label = "Most lists that hold one item"
        return SweepAxis(label, self.metric, higher_is_better=False, unit=self.capacity)

    @property
    def strictness(self) -> float:
        return 0 if isinstance(self.capacity, str) else -self.capacity

    def applies_to(self, metric: str) -> bool:
        return metric in (self.metric, SLOTS_FILLED)

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, 1.0 if metric == SLOTS_FILLED else 0, 1.0)

    def clauses(self, k: int) -> list[str]:
        if isinstance(self.capacity, str):
            return [f"no item in more lists than its {self.capacity!r}"]
        return [f"no item in more than {plural(self.capacity, 'list')}"]

    def tally(self, lists: Candidates) -> Tally:
        catalogue = lists.catalogue
        assert catalogue is not None and catalogue.item_ids is not None
        return Tally(catalogue.item_ids, catalogue.limits(self.capacity), by_codes(lists.items))

    def limits(self, sizes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(sizes.shape), sizes

    def doubt(self, lists: Candidates, rows: np.ndarray, k: int) -> reasons.Reason | None:
        catalogue = lists.catalogue
        if catalogue is None or catalogue.item_ids is None or lists.items is None:
            return None
        shown = np.bincount(lists.items[rows], minlength=len(catalogue.item_ids))
        chosen = np.flatnonzero(shown)
        if catalogue.unlisted is not None and catalogue.unlisted[chosen].any():
            return reasons.UNLISTED_CAPACITIES
        lookalikes = lookalike_codes(catalogue.item_ids.gather(chosen))
        limits = catalogue.limits(self.capacity)[chosen]
        is_open = broken_by_lookalikes(lookalikes, shown[chosen], limits).any()
        return reasons.LOOKALIKE_ITEMS if is_open else None

    def _checks(self, blank: Check, counts: Counts, segment: int, category: int) -> list[Check]:
        shown, capacities = counts.tallies[segment, category], counts.sizes_at(segment, category)
        if not (counts.total(segment) and len(shown)):
            return [blank]
        used = capacity_used(shown, capacities)
        worst = int(used.argmax())
        over = int(np.count_nonzero(shown > capacities))
        value, count = float(used[worst]), len(used) + counts.left_out
        return [replace(blank, value=value, group=counts.name(worst), n=count, outside=over)]

    def judge_fill(self, filled: float, wanted: float, lists: int, short_lists: int) -> Check:
        """The check that capacities left no list short, which only whoever chose the rows can make.

        Args:
            filled: The slots that were filled.
            wanted: The slots that the candidates on offer could fill if no capacity ran out.
            lists: The number of lists.
            short_lists: How many of them got fewer rows than that.
        """
        return Check(
            metric=SLOTS_FILLED,
            bound=self.bound(SLOTS_FILLED),
            value=min(filled / wanted, 1.0) if wanted else nan,
            n=lists,
            outside=short_lists,
            undefined=reasons.NO_ROWS,
        )
