"""Which groups are compared, and with which."""

from dataclasses import replace

import numpy as np

from evenrank.data.groups import CROSSED, Groups, match_names, too_small
from evenrank.metrics.intervals import ratios_to_best
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import Key, MetricResult

# A smaller group's rate is mostly chance, so it is no yardstick for the others.
FEWEST_IN_REFERENCE = 30
TOO_FEW_LEFT = "fewer than two groups are large enough to take part"


def group_sizes(m: Measurement) -> list[tuple[Groups, np.ndarray]]:
    """For each attribute, its unknown and then each group's rows or lists. People count once."""
    receiving = m.units.lists.once(np.ones(m.lists.n_queries, bool)) if m.user_groups else None
    return [
        (groups, groups.totals(weights))
        for attributes, weights in [(m.groups, m.people), (m.user_groups, receiving)]
        for groups in attributes
    ]


def named_reference(m: Measurement, attribute: str | None) -> str | None:
    """The user's reference among an attribute's groups. A crossing has that of its parts."""
    if not (wanted := m.terms.reference):
        return None
    groups = next(own for own in (*m.groups, *m.user_groups) if own.attribute == attribute)
    crossing = CROSSED.join(named_reference(m, own.attribute) or "" for own in groups.parts)
    codes = match_names([*wanted, crossing], groups.names)
    return next((groups.names[code] for code in codes if code >= 0), None)


def set_aside(m: Measurement) -> set[Key]:
    """Each attribute and group that is under the user's least share, and so takes no part."""
    if not (least := m.terms.min_group_share):
        return set()
    found: set[Key] = set()
    sizes_in_all = (sizes for _, sizes in m.whole.shared(group_sizes))
    for (groups, sizes), in_all in zip(m.shared(group_sizes), sizes_in_all, strict=True):
        # A group that only a side table names has lost its candidates, however few they were.
        is_small = too_small(sizes[1:], least) & ((in_all[1:] > 0) | (m.lists.counts is not None))
        found |= {(groups.attribute, groups.names[code]) for code in np.flatnonzero(is_small)}
        found.discard((groups.attribute, named_reference(m, groups.attribute)))
    return found


def taking_part(m: Measurement, figure: MetricResult) -> np.ndarray:
    """Whether each cell is of groups that are all compared."""
    aside = m.shared(set_aside)
    return np.array(
        [not any((figure.attribute, own) in aside for own in key) for key in figure.keys]
    )


def against_reference(m: Measurement, rates: MetricResult) -> MetricResult:
    """Each group's rate over that of the named group, or else the highest of those large enough."""
    estimate, names = rates.estimate, [group for group, _ in rates.keys]
    compared, named = taking_part(m, rates), named_reference(m, rates.attribute)
    bases, undefined = compared, None
    if named is not None:
        bases = np.array([name == named for name in names])
        if not estimate.value[bases][0] > 0:
            undefined = f"the reference, {named!r}, has no rate above 0"
    elif m.terms.min_group_share is None:
        large = estimate.n >= FEWEST_IN_REFERENCE - 1e-9
        if large.sum() >= 2 and estimate.value[large].max() > 0:
            bases = large
    if compared.sum() < 2:
        undefined = TOO_FEW_LEFT
    ratios, leads = ratios_to_best(
        estimate.scaled(np.nan) if undefined else estimate, bases, compared
    )
    best = np.flatnonzero(bases & (ratios.value == 1))
    return replace(
        rates.compared(ratios),
        undefined=undefined,
        reference=names[best[0]] if len(best) else None,
        bases=bases,
        leads=None if named is not None else leads,
    )
