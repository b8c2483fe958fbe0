"""When ranked rows of unknown group withhold a pass. Every job counts them as `UnknownRows`.

A ratio over the known rows speaks for all if the blanks are at random. It is in doubt if the
unknown are over four fifths of the rows, or if they are selected at a plainly different rate and
some way to assign them to the groups would break the bound.

Blanks at random dilute a share, which is of all slots. So a ceiling also has to hold among the
known rows alone.

A re-ranker gives the unknown no offset, so blanks at random keep the gap that the known rows had
before. Its ratio has to hold for the true groups as estimated from that.

Re-ranking by itself changes the rate of the unknown, so lists that were re-ranked need the
difference in their original order too. The exception is a recommender's in which the unknown lead:
those have inherited the popular slots that a ratio over the catalogue freed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, rel_entr

from evenrank import reasons
from evenrank.fairness.bound import Bound
from evenrank.kernels.formulas import beyond_chance, ratio_among_known
from evenrank.metrics.record import METRICS
from evenrank.metrics.unknown_extremes import least_ratios
from evenrank.reasons import Reason

MOST_UNKNOWN = 0.8  # of the rows
# Two rates differ plainly if they are this factor apart, with a p-value below this level.
_LEAST_FACTOR, _LEVEL = 1.1, 0.001
# A re-ranker stops at the bound, where a handful of rows could cross it in the third decimal.
_LEAST_SHIFT = 0.01
# The factor by which a share among the known rows may exceed a ceiling, for chance in the blanks.
_CEILING_LEEWAY = 1.02
_BY_POSITION = ("exposure_ratio", "exposure_share")
# These gaps are between the groups of users, or along a measurement.
_NOT_OF_RANKED_GROUPS = ("user_group_gap", "continuous_gap")


def compares_ranked_groups(metric: str) -> bool:
    """Whether a metric has a threshold, and is about the groups of what is ranked."""
    thresholds = "min_impact", "min_exposure", "min_share", "tolerance"
    return METRICS[metric].threshold in thresholds and metric not in _NOT_OF_RANKED_GROUPS


def too_many_unknown(unknown_rows: float, all_rows: float) -> Reason | None:
    """Why the rows of known group cannot speak for all, whatever was selected."""
    if unknown_rows > MOST_UNKNOWN * all_rows * (1 + 1e-9):
        return reasons.mostly_unknown(unknown_rows / all_rows)
    return None


class Selection(NamedTuple):
    """The rows of unknown and of known group, and how many of each were chosen."""

    unknown_rows: float
    unknown_chosen: float
    known_rows: float
    known_chosen: float

    @classmethod
    def of(
        cls,
        is_unknown: np.ndarray,
        selected: np.ndarray,
        people: np.ndarray | None,
        eligible: np.ndarray | None = None,
    ) -> Self:
        """The arguments are as for `UnknownRows.count`."""
        chosen = np.bincount(is_unknown, selected if people is None else selected * people, 2)
        if eligible is None:
            known_rows, unknown_rows = np.bincount(is_unknown, people, 2)
        else:
            known_rows, unknown_rows = eligible[:, 1:].sum(), eligible[:, 0].sum()
        return cls(float(unknown_rows), float(chosen[1]), float(known_rows), float(chosen[0]))

    @property
    def rows(self) -> float:
        """All the rows."""
        return self.unknown_rows + self.known_rows

    @property
    def rates(self) -> tuple[float, float]:
        """The selection rate of the unknown, and that of the known."""
        return self.unknown_chosen / self.unknown_rows, self.known_chosen / self.known_rows

    @property
    def unknown_lead(self) -> bool:
        """Whether the unknown are selected at the higher rate."""
        return self.unknown_chosen * self.known_rows > self.known_chosen * self.unknown_rows

    def differs(self, tests: int = 1, design_effect: float = 1.0) -> bool:
        """Whether the two rates differ plainly, by a G-test with Rao and Scott's correction.

        Args:
            tests: The number of tests, such as one in each segment, that share the level.
            design_effect: How many rows count for one independent row.
        """
        if min(self.unknown_rows, self.known_rows) <= 0:
            return False
        if max(self.rates) <= _LEAST_FACTOR * min(self.rates):
            return False
        rows, rates = np.array([self.unknown_rows, self.known_rows]), np.clip(self.rates, 0, 1)
        pooled = np.average(rates, weights=rows)
        statistic = 2 * rows @ (rel_entr(rates, pooled) + rel_entr(1 - rates, 1 - pooled))
        return bool(statistic / design_effect > chdtri(1, _LEVEL / tests))


def design_effect(
    is_unknown: np.ndarray,
    selected: np.ndarray,
    items: np.ndarray,
    eligible: np.ndarray | None = None,
) -> float:
    """How many rows count for one, where an item recurs and its group is blank in all its rows.

    A few popular items that happen to be blank then move the rate of thousands of rows. The
    arguments are as for `UnknownRows.count`.
    """
    counts = Selection.of(is_unknown, selected, None, eligible)
    chosen = counts.unknown_chosen + counts.known_chosen
    if not (counts.unknown_rows and counts.known_rows and 0 < chosen < counts.rows):
        return 1.0
    rows, unknown_rows = np.bincount(items), np.bincount(items, is_unknown)
    if ((unknown_rows > 0) & (unknown_rows < rows)).any():  # The group is not the item's.
        return 1.0
    hits, (unknown_rate, known_rate) = np.bincount(items, selected), counts.rates
    if eligible is None:
        squares = np.square(
            hits - rows * np.where(unknown_rows > 0, unknown_rate, known_rate)
        ).sum()
    else:  # Nearly every item, with a row or without, could have been in every list.
        expected = unknown_rate * counts.unknown_chosen + known_rate * counts.known_chosen
        squares = hits @ hits - len(eligible) * expected
    return max(float(squares / (chosen * (1 - chosen / counts.rows))), 1.0)


@dataclass(frozen=True)
class UnknownRows:
    """What the ranked rows of unknown group got, in all the lists or in one segment.

    Attributes:
        selection: Their counts, beside those of the known.
        differ: Whether they are selected at a plainly different rate.
        exposure: The sum of their chosen rows' position weights, and that of all chosen rows.
    """

    selection: Selection
    differ: bool
    exposure: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def count(
        cls,
        is_unknown: np.ndarray,
        selected: np.ndarray,
        *,
        exposure: np.ndarray | None = None,
        people: np.ndarray | None = None,
        items: np.ndarray | None = None,
        eligible: np.ndarray | None = None,
        originally: Callable[[], np.ndarray | None] = lambda: None,
        tests: int = 1,
    ) -> Self:
        """Count them. Each array has an entry for each row.

        Args:
            is_unknown: Whether its group is unknown.
            selected: Its share that was selected.
            exposure: Its position's weight, or 0. Needed only for metrics of exposure.
            people: How many people it stands for. With these, `items` play no part.
            items: Its item's code.
            eligible: For a recommender's lists, `Candidates.eligible`, in place of their rows.
            originally: Gives `selected` as it was before re-ranking, or None if there was none.
            tests: As for `Selection.differs`.
        """

        def differs(selection: Selection, chosen: np.ndarray) -> bool:
            if not selection.differs(tests):
                return False
            if people is not None or items is None:
                return True
            return selection.differs(tests, design_effect(is_unknown, chosen, items, eligible))

        selection = Selection.of(is_unknown, selected, people, eligible)
        differ = differs(selection, selected)
        has_inherited = eligible is not None and selection.unknown_lead
        if differ and not has_inherited and (before := originally()) is not None:
            differ = differs(Selection.of(is_unknown, before, people, eligible), before)
        if exposure is None:
            return cls(selection, differ)
        seen = Selection.of(is_unknown, exposure, people)
        return cls(
            selection, differ, (seen.unknown_chosen, seen.unknown_chosen + seen.known_chosen)
        )

    @property
    def has_any(self) -> bool:
        """Whether anything was counted for them. If not, they put no check in doubt."""
        return any((self.selection.unknown_rows, self.selection.unknown_chosen, self.exposure[0]))

    def doubt(self, bound: Bound, tallies: np.ndarray, sizes: np.ndarray) -> Reason | None:
        """Why a ratio or a share of ranked groups cannot pass, if it cannot.

        Args:
            bound: Its bound.
            tallies: [group], the chosen rows or the exposure of each group that a ratio compares.
                For a share, that of its one group.
            sizes: [group], their rows.
        """
        counts, by_position = self.selection, bound.metric in _BY_POSITION
        too_many = too_many_unknown(counts.unknown_rows, counts.rows)
        if not (too_many or self.differ or bound.is_share):
            return None
        chosen = counts.unknown_chosen
        amount, total = self.exposure if by_position else (chosen, chosen + counts.known_chosen)
        if bound.is_share:  # The unknown can only add to a share, so its floor holds regardless.
            could_break = tallies.sum() + amount > bound.high * total * (1 + 1e-9)
            could_break &= amount > _LEAST_SHIFT * total
            if could_break and not (too_many or self.differ):
                is_diluted = tallies.sum() >= _CEILING_LEEWAY * bound.high * (total - amount)
                return reasons.diluted_share(amount / total) if is_diluted else None
        else:
            tallies, sizes = tallies[sizes > 0], sizes[sizes > 0]
            if len(sizes) < 2 or not tallies.any():
                return too_many
            rates, everyone = tallies / sizes, np.ones(len(sizes), bool)
            rejected = counts.unknown_rows - chosen
            least = np.nanmin(least_ratios(tallies, sizes, everyone, chosen, rejected, amount))
            could_break = least < min(bound.low, rates.min() / rates.max() - _LEAST_SHIFT)
            could_break |= too_many is not None
        return (too_many or reasons.unknown_differ(*counts.rates)) if could_break else None

    def kept_gap(
        self,
        bound: Bound,
        tallies: np.ndarray,
        plain: np.ndarray,
        sizes: np.ndarray,
        errors: float = 0.0,
    ) -> Reason | None:
        """Why a re-ranker's ratio cannot pass, if the gap that the unknown keep would break it.

        `plain` [2, group] has the tallies and the sizes before re-ranking, perhaps of only some of
        the lists. Each group's rate has the benefit of this many standard `errors`. The others are
        as for `doubt`.
        """
        known, through_unknown = self._rates(bound, tallies, plain, sizes)
        if not (through_unknown.any() and known.any()):
            return None
        rates = known + through_unknown
        leeway = errors * np.sqrt(rates / sizes[sizes > 0])
        # Against a named reference, a ratio can pass though two other groups are further apart.
        least = min(bound.low, known.min() / known.max()) - _LEAST_SHIFT
        if (rates + leeway).min() >= least * (rates - leeway).max():
            return None
        return reasons.unknown_keep_gap(rates.min() / rates.max())

    def needed_ratio(
        self, bound: Bound, tallies: np.ndarray, plain: np.ndarray, sizes: np.ndarray
    ) -> float:
        """The ratio among the known that would make up for a `kept_gap`. It may exceed 1."""
        known, through_unknown = self._rates(bound, tallies, plain, sizes)
        if not (through_unknown.any() and known.any()):
            return bound.low
        highest = through_unknown.max()
        plain_ratio, odds = through_unknown.min() / highest, highest / known.max()
        return float(ratio_among_known(bound.low, plain_ratio, odds))

    def _rates(
        self, bound: Bound, tallies: np.ndarray, plain: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each compared group gets through its known rows and its blanks, per known row."""
        is_by_position, is_compared = bound.metric in _BY_POSITION, sizes > 0
        amount = self.exposure[0] if is_by_position else self.selection.unknown_chosen
        known, (hits, trials) = tallies[is_compared] / sizes[is_compared], plain[:, is_compared]
        if not hits.any():
            return known, np.zeros(len(known))
        # What all the known would have got in all the lists, those that are set aside too.
        total = plain[0].sum() * sizes.sum() / trials.sum()
        # A small group's luck among the known says nothing of its blanks.
        return known, amount / total * beyond_chance(hits, trials, hits.sum(), trials.sum())
