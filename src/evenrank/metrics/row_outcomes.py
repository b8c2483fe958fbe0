"""What a ratio or a share of ranked groups counts in each row, for the tests that doubt it."""

from typing import NamedTuple, Self

import numpy as np

from evenrank.data.groups import Groups
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.of_groups import middle_scores


class RowOutcomes(NamedTuple):
    """Each row's outcome under one metric.

    Attributes:
        selected: float[rows], its share that was selected, or that scored above the median.
        exposure: float[rows], its position's weight, if that is what the metric adds up.
        people: float[rows], how many people it counts for. None if each row is one.
        items: The rows' items, if they are known.
        eligible: For a recommender's lists, `Candidates.eligible`.
    """

    selected: np.ndarray
    exposure: np.ndarray | None
    people: np.ndarray | None
    items: np.ndarray | None
    eligible: np.ndarray | None = None

    @classmethod
    def of(cls, m: Measurement, metric: str) -> Self:
        """For a metric that these lists allow."""
        lists, selected, exposure = m.lists, m.selected, None
        people = None if lists.counts is None and lists.persons is None else m.people
        if metric == "scoring_impact_ratio":
            middle = m.shared(middle_scores)
            assert lists.scores is not None and middle is not None
            return cls((lists.scores > middle[1]).astype(float), None, people, lists.items)
        if metric == "qualified_impact_ratio":
            people = m.units.rows.once(np.asarray(lists.labels) > 0)
        elif metric in ("exposure_ratio", "exposure_share"):
            exposure = m.placement.exposure(m.k)
        return cls(selected, exposure, people, lists.items, lists.eligible)

    @property
    def amounts(self) -> np.ndarray:
        """float[rows], what the metric adds up."""
        return self.selected if self.exposure is None else self.exposure

    def tallies(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        """[group] twice: what each got, and its size."""
        weighted = self.amounts if self.people is None else self.amounts * self.people
        sizes = groups.totals(self.people) if self.eligible is None else self.eligible.sum(axis=0)
        return groups.totals(weighted)[1:], sizes[1:]
