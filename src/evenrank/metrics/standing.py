"""Which groups take part in a comparison, and the ratio of each group's rate to the reference's.

`data.small_groups` has the rules for small groups, which this module applies to a measurement.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from evenrank import reasons
from evenrank.data.groups import CROSSED, Groups, match_names
from evenrank.data.small_groups import has_stable_rate, is_set_aside
from evenrank.metrics.intervals import ratios_to_best
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import Key, MetricResult
from evenrank.metrics.ties import lowest_ratios


def group_sizes(m: Measurement) -> list[tuple[Groups, np.ndarray]]:
    """For each of `m.groups` and then of `m.user_groups`: the groups, and their sizes.

    The sizes are float[1 + groups], with the unknown first. They count rows, or lists for user
    groups, except that a person who recurs counts once.
    """
    sizes = [(groups, groups.totals(m.people)) for groups in m.groups]
    if m.user_groups or m.lists.eligible is not None:
        receivers = m.units.lists.once(np.ones(m.lists.n_queries, bool))
        if m.lists.eligible is not None:
            sizes = [(groups, receivers @ m.lists.eligible) for groups in m.groups]
        sizes += [(groups, groups.totals(receivers)) for groups in m.user_groups]
    return sizes


def named_reference(m: Measurement, attribute: str | None) -> str | None:
    """The group of this attribute that the user named as the reference, if any.

    For crossed attributes, it can also be the crossing of the references of their parts.
    """
    if not (wanted := m.params.reference):
        return None
    groups = next(each for each in (*m.groups, *m.user_groups) if each.attribute == attribute)
    crossing = CROSSED.join(named_reference(m, part.attribute) or "" for part in groups.parts)
    codes = match_names([*wanted, crossing], groups.names)
    return next((groups.names[code] for code in codes if code >= 0), None)


def set_aside(m: Measurement) -> set[Key]:
    """Each (attribute, group) that is set aside here. A named reference never is."""
    if not (min_share := m.params.min_group_share):
        return set()
    found: set[Key] = set()
    is_of_counts = m.lists.counts is not None
    in_all_lists = m.whole.shared(group_sizes)
    for (groups, sizes), (_, overall) in zip(m.shared(group_sizes), in_all_lists, strict=True):
        is_aside = is_set_aside(sizes[1:], min_share, overall=overall[1:], known_small=is_of_counts)
        found |= {(groups.attribute, name) for name in compress(groups.names, is_aside)}
        found.discard((groups.attribute, named_reference(m, groups.attribute)))
    return found


def taking_part(m: Measurement, figure: MetricResult) -> np.ndarray:
    """bool[cells]: whether none of the cell's groups is set aside."""
    aside = m.shared(set_aside)
    return np.array(
        [not any((figure.attribute, group) in aside for group in key) for key in figure.keys]
    )


def against_reference(m: Measurement, rates: MetricResult) -> MetricResult:
    """Each group's rate divided by the reference group's.

    The reference is the group that the user named, or else the one with the highest rate. A tiny
    group often has the highest rate by chance, so it is passed over if two others are large enough,
    unless the audit is exact or the user's `min_group_share` says which groups count.
    """
    estimate, names = rates.estimate, [group for group, _ in rates.keys]
    compared, named = taking_part(m, rates), named_reference(m, rates.attribute)
    bases, undefined = compared, None
    if named is not None:
        bases = np.array([name == named for name in names])
        if not estimate.value[bases][0] > 0:
            undefined = reasons.reference_has_no_rate(named)
    elif m.params.min_group_share is None and not m.settings.exact:
        is_large = has_stable_rate(estimate.n)
        if is_large.sum() >= 2 and estimate.value[is_large].max() > 0:
            bases = is_large
    if compared.sum() < 2:
        undefined = reasons.TOO_FEW_LEFT
    if undefined:
        estimate = estimate.scaled(np.nan)
    ratios, leads = ratios_to_best(estimate, bases, compared)
    best = np.flatnonzero(bases & (ratios.value == 1))
    tie_range = None
    if rates.tie_range is not None:
        # A reference must not fall behind any group, and the others not behind a reference.
        rivals = np.where(bases[:, None], compared, bases)
        tie_range = np.fmin(lowest_ratios(rates.tie_range, rivals), ratios.value), ratios.value
    return replace(
        rates,
        estimate=ratios,
        rates=rates,
        undefined=undefined,
        tie_range=tie_range,
        reference=names[best[0]] if len(best) else None,
        bases=bases,
        leads=None if named is not None else leads,
    )
