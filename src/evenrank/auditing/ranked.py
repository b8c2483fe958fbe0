"""Figures about those who are ranked: selection, scoring, exposure and the mix at the top."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenrank.auditing.evidence import Evidence, System
from evenrank.auditing.figures import OVERALL, Figure, each_group, equity_figure
from evenrank.auditing.settings import Settings
from evenrank.auditing.units import Units
from evenrank.data.groups import Groups
from evenrank.metrics.exposure import chance_of_selection, ndkl, ndkl_ceiling, ndkl_influence
from evenrank.metrics.intervals import Estimate, ratio, ratio_to_best
from evenrank.metrics.positions import Placement
from evenrank.metrics.resampling import Cut

_NO_POOL = "no list is longer than k, so nothing shows who was passed over"
_NO_ROWS = "the group has no candidates"
# Fewer places often hold one group alone, and then leaving out a row shows no spread in NDKL.
_FEWEST_PLACES = 30


@dataclass
class Ranked:
    """One system's figures. Each method does the work that all attributes share only once."""

    evidence: Evidence
    system: System
    placement: Placement
    units: Units
    settings: Settings

    def figures(self) -> Iterator[Figure]:
        evidence = self.evidence
        if not evidence.groups:
            return
        yield from self._selection()
        is_complete = evidence.is_complete(self.system)
        if is_complete and evidence.systems[0].scores is not None:
            yield from self._scoring()
        if evidence.has_pool or is_complete:
            yield from self._top_exposure()
        if is_complete:
            yield from self._whole_exposure()
        if evidence.has_pool:
            yield from self._mix()

    @cached_property
    def _selected(self) -> np.ndarray:
        return self.placement.selected(self.settings.k)

    @cached_property
    def _top_cut(self) -> Cut:
        placement = self.placement
        return Cut(placement.centered(self._selected), placement.near_cut(self.settings.k))

    def _rates(self, metric: str, values: np.ndarray, cut: Cut | None) -> Iterator[Figure]:
        for name, groups in self.evidence.groups.items():
            estimate = self.units.rows.mean(values, groups, cut=cut)
            yield Figure(metric, name, each_group(groups), estimate, _NO_ROWS)

    def _selection(self) -> Iterator[Figure]:
        least = self.settings.min_impact
        if self.evidence.has_pool:
            for rates in self._rates("selection_rate", self._selected, self._top_cut):
                yield rates
                yield self._against_best(
                    "impact_ratio", rates, least, "no group has a row in the top k"
                )
                yield self._equity(str(rates.attribute), rates.estimate)
            return
        for rates in self._rates("selection_rate", self._selected, None):
            nothing = replace(rates, estimate=rates.estimate.scaled(np.nan))
            yield self._against_best("impact_ratio", nothing, least, _NO_POOL)
            if rates.attribute in self.evidence.item_counts:
                yield self._equity(str(rates.attribute), rates.estimate)

    def _equity(self, name: str, selection: Estimate) -> Figure:
        """Places in the top k for each distinct item. Only test items make that a target."""
        evidence, groups = self.evidence, self.evidence.groups[name]
        counts, rates = evidence.item_counts.get(name), selection
        if counts is not None:
            per_item = np.divide(1, counts, out=np.full(len(counts), np.nan), where=counts > 0)
            rates = replace(
                self.units.rows.share(self._selected, groups).scaled(per_item), n=counts
            )
        figure = equity_figure(name, groups, rates.n, rates, self.settings)
        judged = evidence.relevance is not None and evidence.relevance.from_test
        return figure if judged else replace(figure, band=None)

    def _scoring(self) -> Iterator[Figure]:
        scores = self.system.scores
        if scores is None:
            return
        weights = self.units.rows.once(np.ones(len(scores), bool))
        lower, median, upper = np.quantile(
            scores,
            [0.4, 0.5, 0.6],
            method="inverted_cdf",
            weights=None if self.evidence.persons is None else weights,
        )
        above, near = scores > median, (lower <= scores) & (scores <= upper)
        # A median that many rows share does not move when the sample does.
        moves = np.count_nonzero(scores == median) ** 2 <= len(scores)
        excess = weights * (above - np.average(above, weights=weights)) / weights[near].mean()
        cut = Cut(excess, near.astype(float)) if moves else None
        for rates in self._rates("scoring_rate", above.astype(float), cut):
            yield rates
            yield self._against_best(
                "scoring_impact_ratio",
                rates,
                self.settings.min_impact,
                "no score is above the median",
            )

    def _top_exposure(self) -> Iterator[Figure]:
        exposure = self.placement.exposure(self.settings.k)
        for rates in self._rates("top_exposure", exposure, self._exposure_cut(exposure)):
            yield rates
            yield self._against_best(
                "exposure_ratio", rates, self.settings.min_exposure, "no group is in the top k"
            )

    def _exposure_cut(self, exposure: np.ndarray) -> Cut:
        return Cut(self.placement.centered(exposure), np.maximum(exposure - exposure.mean(), 0))

    def _whole_exposure(self) -> Iterator[Figure]:
        exposure = self.placement.exposure(self.placement.longest)
        relevance = self.evidence.relevance
        for rates in self._rates("exposure", exposure, self._exposure_cut(exposure)):
            yield rates
            if relevance is not None:
                groups, gains = self.evidence.groups[str(rates.attribute)], relevance.gains
                merit = self.units.rows.mean(gains, groups, top=gains.max() or 1)
                yield replace(
                    rates,
                    metric="exposure_per_label",
                    estimate=ratio(rates.estimate, merit),
                    undefined="the group has no relevant rows, or too few to tell",
                )

    def _mix(self) -> Iterator[Figure]:
        k, placement = self.settings.k, self.placement
        chance = chance_of_selection(placement, k)
        lift = np.divide(self._selected, chance, out=np.full(len(chance), np.nan), where=chance > 0)
        most_lift = 1 / chance.min(where=chance > 0, initial=1)
        for name, groups in self.evidence.groups.items():
            skew = self.units.rows.mean(
                lift, groups, weights=chance, top=most_lift, cut=self._top_cut
            ).log()
            nobody = "none of the group is in the top k"
            yield Figure("skew", name, each_group(groups), replace(skew, n=groups.sizes), nobody)
            yield Figure("ndkl", name, OVERALL, self._divergence(groups), "there is no list")

    def _divergence(self, groups: Groups) -> Estimate:
        k, placement = self.settings.k, self.placement
        values, top = ndkl(placement, groups, k), ndkl_ceiling(placement, groups)
        if not self.units.splits_lists or np.minimum(placement.lengths, k).sum() < _FEWEST_PLACES:
            return self.units.lists.mean(values, top=top)
        influence = ndkl_influence(placement, groups, k, self.settings.generator(2))
        weights = ((placement.lengths > 0) / np.maximum(placement.pool_sizes, 1))[placement.queries]
        return self.units.mean_by_row(placement, values[placement.queries], weights, influence, top)

    def _against_best(self, metric: str, rates: Figure, least: float, undefined: str) -> Figure:
        return replace(
            rates,
            metric=metric,
            estimate=ratio_to_best(rates.estimate),
            band=(least, 1.0),
            rates=rates,
            undefined=undefined,
            doubt=None if self.evidence.has_pool else _NO_POOL,
        )
