"""Metrics of the groups that are ranked: selection, scoring, exposure and the mix at the top.

Each rate has a metric of its own, and a ratio to the reference group that a threshold can bound.
Skew and NDKL compare the mix of groups in each top k with that of the list's pool.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.groups import Groups
from evenrank.metrics import exposure as mix
from evenrank.metrics.clicks import drift_of_sum
from evenrank.metrics.intervals import Estimate, ratio
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.positions import Placement
from evenrank.metrics.record import OVERALL, MetricResult, metric
from evenrank.metrics.resampling import Cut, Sums
from evenrank.metrics.standing import against_reference, taking_part
from evenrank.metrics.ties import rate_range

_BEST = "divided by the reference group’s, which is the highest unless the notes say otherwise"
# NDKL is resampled by row only with this many places. Fewer often hold one group alone, and then
# leaving out a row shows no spread.
_FEWEST_PLACES = 30


def _rates(m: Measurement, values: np.ndarray, cut: Cut | None) -> Iterator[MetricResult]:
    """For each attribute, its groups' means of values[row]."""
    for groups in m.groups:
        if (eligible := m.lists.eligible) is None:
            rates = m.units.people.mean(values, groups, cut=cut)
        else:
            rates = rates_by_list(m, values, groups, eligible[:, 1:])
        yield MetricResult.by_group(groups, rates)


def rates_by_list(
    m: Measurement, values: np.ndarray, groups: Groups, trials: np.ndarray
) -> Estimate:
    """Each group's Σ values[row] over its Σ trials[list, group], with whole lists resampled."""
    resampler, queries = m.units.lists, m.lists.queries
    (layer,), weights = resampler.layers, resampler.once(np.ones(len(trials), bool))
    by_row = layer._replace(units=layer.units[queries])
    hits = by_row.sums(values * weights[queries], groups.codes, len(groups.names))
    totals = np.hstack([layer.sums(column * weights, 0, 1) for column in trials.T])
    return resampler.proportion([Sums(hits, totals)])


def _with_tie_ranges(
    m: Measurement, rates: Iterator[MetricResult], *, by_position: bool
) -> Iterator[MetricResult]:
    for groups, figure in zip(m.groups, rates, strict=True):
        yield replace(figure, tie_range=rate_range(m, groups, by_position=by_position))


def _against_best(m: Measurement, name: str) -> Iterator[MetricResult]:
    """The ratios to the reference of the rates of the metric `name`."""
    return (against_reference(m, rates) for rates in m.figures(name))


def _top_cut(m: Measurement) -> Cut | None:
    """Tells the bootstrap that a top k has a fixed size: one more row in it pushes another out."""
    if not m.lists.has_top:
        return None
    if m.placement.is_part:  # The cut fixes the whole list's total, and not this part's.
        return None
    return Cut(m.placement.centered(m.selected), m.placement.near_cut(m.k))


def _exposures(m: Measurement, depth: int) -> Iterator[MetricResult]:
    """Each group's mean exposure, where places beyond `depth` count as 0."""
    seen = m.placement.exposure(depth)
    if m.placement.is_part:
        return _rates(m, seen, None)
    return _rates(m, seen, Cut(m.placement.centered(seen), np.maximum(seen - seen.mean(), 0)))


@metric(
    "Selection rate",
    "A group’s rows in the top {k}, over all of its rows.",
    table="rates",
    column="In top {k}",
    in_brief=True,
    of_decisions={"definition": "The share of a group who were selected.", "column": "Rate"},
)
def selection_rate(m: Measurement) -> Iterator[MetricResult]:
    if m.groups and m.truncation.has_rates and (m.lists.has_top or m.lists.decisions is not None):
        rates = _rates(m, m.selected, m.shared(_top_cut))
        yield from _with_tie_ranges(m, rates, by_position=False)


@metric(
    "Top-{k} impact ratio",
    f"A group’s selection rate, {_BEST}.",
    undefined="no group has a row in the top k",
    threshold="min_impact",
    sentence="{group} reaches the top {k} at {value:.2f} times the rate of {highest_group}",
    needs_pool=True,
    column="Impact ratio",
    in_brief=True,
    of_decisions={
        "title": "Impact ratio",
        "undefined": "nobody was selected, or one group has nobody",
        "sentence": "{group} is selected at {value:.2f} times the rate of {highest_group}",
    },
)
def impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    for ratios in _against_best(m, "selection_rate"):
        assert ratios.rates is not None
        rates = ratios.rates.estimate.value[taking_part(m, ratios)]
        all_selected = not m.lists.has_top and not (rates < 1).any()
        yield replace(ratios, doubt=reasons.ALL_SELECTED) if all_selected else ratios
    if m.truncation.has_rates:
        return
    # There are no selection rates. The ratios are given as undefined, so that they cannot pass.
    for groups in m.groups:
        undefined = m.units.rows.mean(m.selected, groups).scaled(np.nan)
        ratios = against_reference(m, MetricResult.by_group(groups, undefined))
        yield replace(ratios, rates=None, undefined=reasons.NO_POOL)


def score_quantiles(m: Measurement, levels: Sequence[float], sign: int = 1) -> np.ndarray | None:
    """The scores at these quantile `levels`, each the score of some row, with people counted once.

    The levels count from the top if `sign` is −1. None unless every row has a score.
    """
    lists = m.lists
    if (
        not (m.groups and m.is_complete)
        or lists.scores is None
        or m.audit_data.lists.scores is None
    ):
        return None
    weights = None if lists.persons is None and lists.counts is None else m.people
    if weights is not None and not weights.any():
        return None
    return sign * np.quantile(sign * lists.scores, levels, method="inverted_cdf", weights=weights)


def middle_scores(m: Measurement) -> np.ndarray | None:
    """The scores' median, between their quantiles at 0.4 and 0.6."""
    return score_quantiles(m, [0.4, 0.5, 0.6])


@metric(
    "Scoring rate",
    "The share of a group that scores better than the overall median.",
    table="rates",
    of_decisions={"column": "Beat median"},
)
def scoring_rate(m: Measurement) -> Iterator[MetricResult]:
    if (quantiles := m.shared(middle_scores)) is None:
        return
    assert m.lists.scores is not None
    scores, weights, (lower, median, upper) = m.lists.scores, m.people, quantiles
    above, near = scores > median, (lower <= scores) & (scores <= upper)
    # A median that many rows share does not move when the sample does.
    moves = m.lists.counts is None and np.count_nonzero(scores == median) ** 2 <= len(scores)
    excess = weights * (above - np.average(above, weights=weights)) / weights[near].mean()
    yield from _rates(m, above.astype(float), Cut(excess, near.astype(float)) if moves else None)


@metric(
    "Scoring impact ratio",
    f"A group’s scoring rate, {_BEST}.",
    undefined="no score is better than the median",
    threshold="min_impact",
    sentence="{group} beats the median score at {value:.2f} times the rate of {highest_group}",
    needs_pool=True,
    of_decisions={},
)
def scoring_impact_ratio(m: Measurement) -> Iterator[MetricResult]:
    return _against_best(m, "scoring_rate")


@metric(
    "Exposure in the top {k}",
    "Exposure in which places below {k} count as 0.",
    table="exposure",
    column="Mean exposure",
)
def top_exposure(m: Measurement) -> Iterator[MetricResult]:
    if m.groups and (m.truncation.has_rates or m.is_complete):
        yield from _with_tie_ranges(m, _exposures(m, m.k), by_position=True)


@metric(
    "Exposure ratio",
    f"A group’s exposure in the top {{k}}, {_BEST}.",
    undefined="no group is in the top k",
    threshold="min_exposure",
    sentence="{group} gets {value:.2f} times the exposure of {highest_group} in the top {k}",
    needs_pool=True,
    in_brief=True,
)
def exposure_ratio(m: Measurement) -> Iterator[MetricResult]:
    return _against_best(m, "top_exposure")


@metric(
    "Exposure in the whole list",
    "The mean of 1 / log₂(1 + rank) over a group’s rows: a higher place is seen more.",
    table="exposure",
)
def exposure(m: Measurement) -> Iterator[MetricResult]:
    if m.groups and m.is_complete and m.lists.eligible is None:
        yield from _exposures(m, m.placement.longest)


@metric(
    "Exposure per label",
    "A group’s exposure in the whole list, over its mean label.",
    undefined="the group has no relevant rows, or too few to tell",
    table="exposure",
)
def exposure_per_label(m: Measurement) -> Iterator[MetricResult]:
    if m.gains is not None:
        gains = m.gains[: len(m.lists)]
        for groups, seen in zip(m.groups, m.figures("exposure"), strict=False):
            drift = drift_of_sum(m, gains * m.people, groups.codes, len(groups.names))
            mean_gain = m.units.rows.mean(gains, groups, top=gains.max() or 1, drift=drift)
            yield MetricResult.by_group(groups, ratio(seen.estimate, mean_gain))


@metric(
    "Skew",
    "The natural log of a group’s places in the top {k}, over the places that its share of each "
    "list’s pool would give it. 0 is even.",
    undefined="none of the group is in the top k",
    table="rates",
)
def skew(m: Measurement) -> Iterator[MetricResult]:
    if not (m.groups and m.truncation.has_rates):
        return
    if (eligible := m.lists.eligible) is not None:
        chance = m.placement.places(m.k) / np.maximum(eligible.sum(axis=1), 1)
        most, (groups,) = 1 / chance.min(where=chance > 0, initial=1), m.groups
        lift = rates_by_list(m, m.selected / most, groups, chance[:, None] * eligible[:, 1:])
        sizes = m.lists.group_totals[1:]
        yield MetricResult.by_group(groups, replace(lift.scaled(most).log(), n=sizes))
        return
    chance = mix.chance_of_selection(m.placement, m.k)
    lift = np.divide(m.selected, chance, out=np.full(len(chance), np.nan), where=chance > 0)
    most = 1 / chance.min(where=chance > 0, initial=1)
    for groups in m.groups:
        mean = m.units.rows.mean(lift, groups, weights=chance, top=most, cut=m.shared(_top_cut))
        yield MetricResult.by_group(groups, replace(mean.log(), n=groups.sizes))


@metric(
    "NDKL",
    "How far the mix of groups in the top 1, 2, … {k} is from the pool’s: the mean "
    "Kullback–Leibler divergence, weighted to the top. Lower is more even, and a short list "
    "cannot reach 0.",
    undefined="there is no list",
    best="low",
)
def ndkl(m: Measurement) -> Iterator[MetricResult]:
    if not m.truncation.has_rates or m.lists.eligible is not None:  # It needs the pool's rows.
        return
    for groups in m.groups:
        placement, queries = m.placement, m.lists.queries
        if placement.positional:  # Its prefixes are of rows, so the gaps between them close.
            placement = Placement(
                queries, np.where(m.selected > 0, m.lists.order, -np.inf), m.lists.n_queries
            )
        values, top = mix.ndkl(placement, groups, m.k), mix.ndkl_ceiling(placement, groups)
        if m.units.splits_lists and np.minimum(placement.lengths, m.k).sum() >= _FEWEST_PLACES:
            influence = mix.ndkl_influence(placement, groups, m.k, m.settings.generator(2))
            weights = ((placement.lengths > 0) / np.maximum(placement.pool_sizes, 1))[queries]
            mean = m.units.mean_by_row(placement, values[queries], weights, influence, top)
        else:
            mean = m.units.lists.mean(values, top=top)
        yield MetricResult(groups.attribute, OVERALL, mean)
