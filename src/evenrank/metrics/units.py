"""Chooses the units of an audit's bootstrap, so that rows that depend on each other stay together.

Lists, or their users or searches, are resampled where there are enough of them, and else rows. If
the ranked people recur across lists, they are resampled too: the variance is then that of lists,
plus that of people, less that of rows, as in two-way clustering.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.dependence import are_enough, joined
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.positions import Placement
from evenrank.metrics.resampling import Cut, ExactCounter, Independent, Resampler, draw_layer

NOTHING = "nothing"  # the name of the units if nothing is resampled


class Units(NamedTuple):
    """The resamplers of a measurement.

    Attributes:
        rows: For means of values that go by row.
        lists: For means of values that go by list.
        name: What `rows` resamples, such as "lists" or "users and people".
        independent: Takes the place of `rows` for the rates of people who are independent.
    """

    rows: Resampler
    lists: Resampler
    name: str
    independent: Independent | None = None

    @property
    def people(self) -> Resampler:
        """The resampler for rates of people, such as selection rates."""
        return self.independent or self.rows

    @property
    def are_independent(self) -> bool:
        """Whether each row's people are independent trials, so that rates are binomial."""
        return self.independent is not None

    @property
    def splits_lists(self) -> bool:
        """Whether resampling entire lists is not enough: they are few, or share their people."""
        return any(layer.splits_lists for layer in self.rows.layers)

    def mean_by_row(
        self,
        placement: Placement,
        values: np.ndarray,
        weights: np.ndarray,
        influence: np.ndarray,
        top: float = 1.0,
    ) -> Estimate:
        """The mean over lists of Σ weights · values, with an interval from their rows or people.

        Args:
            placement: The rows' places.
            values: float[rows], from 0 to `top`.
            weights: float[rows]. A list's sum to 1, or to 0 if it is left out.
            influence: float[rows], what one more copy of a row would add to its list's figure,
                beyond the change in that weighted mean.
            top: The largest possible value.
        """
        once = self.lists.once(placement.per_query(weights) > 0)[placement.queries]
        counted = weights > 0
        cut = Cut(-influence * once, counted.astype(float))
        values = np.where(counted, values, np.nan)
        return replace(self.rows, persons=None).mean(
            values, weights=weights * once, top=top, cut=cut
        )


def counting_units(candidates: Candidates) -> Units:
    """Units for an exact audit: the same means, with no resamples and no intervals."""
    rows = ExactCounter.of(len(candidates), candidates.counted_once, candidates.counts)
    return Units(rows, ExactCounter.of(candidates.n_queries, candidates.receivers), NOTHING)


def choose_units(
    candidates: Candidates, resamples: int, generator: np.random.Generator, paired: bool = False
) -> Units:
    """The units that suit these lists.

    Decisions about independent people need no bootstrap, unless there are pairs to count, or the
    figures are `paired` with a baseline's: only shared draws tell how two figures move together.
    """
    if candidates.has_top or paired or not _are_independent(candidates):
        return _drawn_units(candidates, resamples, generator)
    binomial = Independent.of(len(candidates), candidates.counts)
    has_pairs = (
        candidates.labels is not None and candidates.counts is None and candidates.is_complete
    )
    if has_pairs:
        return _drawn_units(candidates, resamples, generator)._replace(independent=binomial)
    return Units(binomial, binomial, NOTHING, binomial)


def _are_independent(people: Candidates) -> bool:
    """They are, unless they recur, or come in enough lists to show what a list's people share."""
    if any(codes is not None for codes in (people.persons, people.receivers, people.users)):
        return False
    return people.n_queries == len(people) or not _are_enough(np.arange(people.n_queries), people)


def _drawn_units(candidates: Candidates, resamples: int, generator: np.random.Generator) -> Units:
    receivers, persons = candidates.receivers, candidates.persons
    each_list = np.arange(candidates.n_queries)
    searches, users = candidates.searches, candidates.users
    if searches is not None and users is not None:
        # The widest unit of which there are enough: both together, or else the rarer one.
        for wide in sorted([joined(searches, users), searches, users], key=np.max):
            if _are_enough(wide, candidates):
                searches, users = (searches, None) if wide is searches else (None, wide)
                break
    owners = next(codes for codes in (receivers, searches, users, each_list) if codes is not None)
    by_list = by_owner = draw_layer(owners, resamples, generator)
    enough_lists = _are_enough(owners, candidates)
    unit = "lists" if owners is each_list else "searches" if owners is searches else "users"
    # With too few users or searches, their lists are still a better unit than rows.
    if not enough_lists and (owners is users or owners is searches):
        by_list, unit = draw_layer(each_list, resamples, generator), "lists"
        enough_lists = _are_enough(each_list, candidates)

    layers, names = [], []
    if enough_lists:
        layers.append(by_list._replace(units=by_list.units[candidates.queries]))
        names.append(unit)
    if persons is not None:
        layers.append(draw_layer(persons, resamples, generator, splits_lists=True))
        names.append("people")
    if len(layers) != 1:
        # Lists and people each hold the rows' own variance, so with both it is taken out once.
        sign = -1 if layers else 1
        each_row = np.arange(len(candidates.queries))
        layers.append(draw_layer(each_row, resamples, generator, sign=sign, splits_lists=True))
    propensities = candidates.propensities
    errors = None if propensities is None else propensities.errors(generator, resamples)
    rows = Resampler(layers, candidates.counted_once, candidates.counts, errors)
    lists = Resampler([by_owner], receivers, errors=errors)
    return Units(rows, lists, " and ".join(names) or "rows")


def _are_enough(owners: np.ndarray, candidates: Candidates) -> bool:
    """Whether there are enough units to resample, where `owners` has each list's unit."""
    return are_enough(np.bincount(owners[candidates.queries], candidates.counts))
