"""Applies a target's `reference` and `min_group_share` to the figures of each window.

The audit's metrics could apply both themselves, but to one window's lists. They would then set a
group aside for being small in that window by chance, and leave a window untested if the reference
had no hit in it, which would bias the test. So the monitor decides here, on the log so far.
"""

from collections import defaultdict
from itertools import compress

import numpy as np

from evenrank.data.groups import Groups
from evenrank.data.small_groups import is_set_aside
from evenrank.fairness.inequalities import compared_rates
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import MetricResult
from evenrank.metrics.standing import group_sizes


class ComparedGroups:
    """Which groups of one scope take part in comparisons, and against which group.

    Attributes:
        references: By attribute, the group that the user named.
        set_aside: By attribute, the groups that are too small in the windows so far.
    """

    def __init__(
        self, attributes: list[Groups], references: dict[str, str], min_share: float | None
    ) -> None:
        """`attributes` has the groups of the whole log."""
        self._attributes, self.references, self._min_share = attributes, references, min_share
        self.set_aside: dict[str, list[str]] = {}
        self._sizes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, measurement: Measurement) -> None:
        """Count the groups of the next window."""
        if not self._min_share:
            return
        for groups, sizes in measurement.shared(group_sizes):
            for name, size in zip(groups.names, sizes[1:].tolist(), strict=True):
                self._sizes[groups.attribute][name] += size
        for groups in self._attributes:
            so_far = np.array([self._sizes[groups.attribute][name] for name in groups.names])
            is_aside = is_set_aside(
                so_far,
                self._min_share,
                overall=groups.sizes,
                known_small=measurement.lists.counts is not None,
            )
            reference = self.references.get(groups.attribute)
            self.set_aside[groups.attribute] = [
                name for name in compress(groups.names, is_aside) if name != reference
            ]

    def is_aside(self, attribute: str | None, group: str | None) -> bool:
        return group in self.set_aside.get(attribute or "", ())

    def reference(self, figure: MetricResult) -> str | None:
        """The named group that a figure's ratios are against. E@k and the gaps have none."""
        return None if figure.bases is None else self.references.get(figure.attribute or "")

    def taking_part(self, figure: MetricResult) -> np.ndarray:
        """bool[cells]: whether none of a cell's groups is set aside."""
        aside = set(self.set_aside.get(figure.attribute or "", ()))
        return np.array([aside.isdisjoint(key) for key in figure.keys])

    def values(self, figure: MetricResult) -> np.ndarray:
        """float[cells]: a ratio's or a gap's values among those who take part, NaN for others."""
        if not (self.references or self.set_aside):
            return figure.estimate.value
        rates, reference = compared_rates(figure), self.reference(figure)
        compared = self.taking_part(rates)
        if figure.undefined or (compared.all() and reference is None):
            return figure.estimate.value
        if figure.rates is None:
            return np.where(self.taking_part(figure), figure.estimate.value, np.nan)
        values = np.where(compared, rates.estimate.value, np.nan)
        if np.count_nonzero(~np.isnan(values)) < 2:
            return np.full(len(figure.keys), np.nan)
        if figure.bases is None:
            return np.array([np.nanmax(values) - np.nanmin(values)])
        if reference is None:
            return values / (np.nanmax(values) or np.nan)
        base = next((values[at] for at, key in enumerate(rates.keys) if key[0] == reference), 0)
        return values / (base or np.nan)
