"""Metrics of categories: which user groups are shown what, and what their own histories hold.

Equity, or E@k, is the ratio of two user groups' mean counts of a category in the top k. It also
has a form for groups of items, which compares their places in the top k per distinct item.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.data.names import name_key
from evenrank.limits import MAX_CATEGORY_CELLS, check_limit
from evenrank.metrics import ties
from evenrank.metrics.exposure import category_totals
from evenrank.metrics.intervals import ratio
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import MetricResult, Words, metric
from evenrank.metrics.resampling import ExactCounter, Resampler, draw_layer
from evenrank.metrics.standing import taking_part

_MOST_GROUPS_PAIRED = 8  # With more, each group is compared with one, and not with every other.
_NO_HISTORY = "the group has no such history"


@metric(
    "Items in the top {k}",
    "A group’s mean number of a category’s items.",
    undefined="no lists",
    table="tastes",
)
def category_count(m: Measurement) -> Iterator[MetricResult]:
    if (categories := m.lists.categories) is None:
        return
    cells = len(categories.names) * sum(len(groups.names) for groups in m.user_groups)
    check_limit("pairs of a category and a user group", cells, MAX_CATEGORY_CELLS)
    counts = category_totals(m.lists.queries, m.lists.n_queries, categories, m.selected)
    most = m.placement.places(m.k).max(initial=1)
    for column, (category, values) in enumerate(zip(categories.names, counts, strict=True)):
        extremes = None
        if m.shared(ties.has_open_ties):
            is_member = categories.membership[categories.codes, column]
            extremes = ties.list_range(m, is_member, by_position=False)
        for groups in m.user_groups:
            figure = MetricResult.by_group(
                groups, m.units.lists.mean(values, groups, top=most), category
            )
            if extremes is not None:
                low, high = (m.units.lists.mean(end, groups, top=most).value for end in extremes)
                figure = replace(figure, tie_range=(low, high))
            yield figure


def _equity_sentence(words: Words) -> str:
    group, versus = words["group"], words["versus"]
    value, category = words["value"], words["category"]
    if category is None and value == math.inf:
        return f"{group} items are shown and {versus} items are not"
    if category is None:
        return f"{group} items are shown {value:.2f} times as often as {versus} items"
    if value == math.inf:
        return f"{group} users are shown “{category}” items and {versus} users are not"
    return f"{group} users are shown {value:.2f} times as many “{category}” items as {versus} users"


@metric(
    "Equity (E@{k})",
    "For a category: one user group’s mean number of such items in the top {k}, over another "
    "group’s. For groups of items: one group’s places in the top {k} per distinct item (per test "
    "item, if there is a test table), over another’s. 1 is even.",
    undefined="the second group was shown none of these, or too few to tell",
    best="one",
    threshold="equity",
    sentence=_equity_sentence,
    in_brief=True,
)
def equity(m: Measurement) -> Iterator[MetricResult]:
    for attribute in range(len(m.groups)):
        if (rates := _places_per_item(m, attribute)) is not None:
            # Groups of items are judged only per test item, which allows for their relevance.
            yield replace(between_groups(m, rates), judged=m.audit_data.missed is not None)
    for counts in m.figures("category_count"):
        yield between_groups(m, counts)


def _places_per_item(m: Measurement, attribute: int) -> MetricResult | None:
    """Each group's share of the slots, divided by its number of distinct items.

    `attribute` indexes `m.groups`. With a test table, only the relevant items are counted.
    """
    items, groups, tested = m.lists.items, m.groups[attribute], m.audit_data.missed is not None
    if not tested and (
        items is None or m.lists.eligible is not None or np.bincount(items).max() == 1
    ):
        # Each row is an item of its own, or all lists have one catalogue: it is the selection rate.
        selection = m.figures("selection_rate")
        return MetricResult.by_group(groups, selection[attribute].estimate) if selection else None
    codes = m.with_missed(lambda rows: rows.groups_or_unknown.attributes[attribute].codes)
    counted = (codes != UNKNOWN) & (m.gains > 0 if tested and m.gains is not None else True)
    items = m.with_missed(lambda rows: rows.items)
    # Packing (group, item) into one integer lets a single sort find the distinct pairs.
    pairs = np.sort(codes[counted].astype(np.int64) << 32 | items[counted])
    counts = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32, minlength=len(groups.names))
    per_item = np.divide(1, counts, out=np.full(len(counts), np.nan), where=counts > 0)
    rates = replace(m.units.rows.share(m.selected, groups).scaled(per_item), n=counts)
    if not m.shared(ties.has_open_ties):
        return MetricResult.by_group(groups, rates)
    least, most = ties.total_range(m, groups, by_position=False)
    scale = per_item / (groups.totals(m.selected)[1:].sum() or 1)
    return MetricResult.by_group(groups, rates, tie_range=(least * scale, most * scale))


def _pairs_to_compare(m: Measurement, rates: MetricResult) -> list[tuple[int, int]]:
    """The (numerator, denominator) of each ratio, as indices of the groups in `rates`.

    That is the protected group over each other one. If none is named, it is the smaller over the
    larger of every two groups, or among many groups, each over the largest.

    An exact audit must compare the lowest rate with the highest, as the re-ranker's count does. So
    it takes every two groups, with any protected one as the numerator, or among many groups, each
    over the one with the highest rate, whichever is protected.
    """
    names = [str(name) for name, _ in rates.keys]
    by_size = np.argsort(rates.estimate.n, kind="stable").tolist()
    protected = m.settings.protected
    named = UNKNOWN if protected is None else int(match_names([protected], names)[0])
    if named != UNKNOWN and not m.settings.exact:
        return [(named, other) for other in range(len(names)) if other != named]
    if len(names) <= _MOST_GROUPS_PAIRED:
        pairs = combinations(by_size, 2)
        return [(named, small) if large == named else (small, large) for small, large in pairs]
    base = by_size[-1]
    if m.settings.exact:
        values = np.nan_to_num(rates.estimate.value, nan=-1)
        base = int(np.where(taking_part(m, rates), values, -2).argmax())
    return [(group, base) for group in by_size if group != base]


@np.errstate(divide="ignore", invalid="ignore")
def between_groups(m: Measurement, rates: MetricResult) -> MetricResult:
    """The ratios of pairs of groups' rates."""
    above, below = np.transpose(_pairs_to_compare(m, rates))
    keys = [(rates.keys[a][0], rates.keys[b][0]) for a, b in zip(above, below, strict=True)]
    ratios, tie_range = ratio(rates.estimate.take(above), rates.estimate.take(below)), None
    if rates.tie_range is not None:
        least, most = rates.tie_range
        lowest = least[above] / most[below]
        if len(least) > _MOST_GROUPS_PAIRED:  # Ties could make another group the highest.
            lowest = ties.lowest_ratios(rates.tie_range, taking_part(m, rates))[above]
        tie_range = lowest, most[above] / least[below]
    return replace(rates, keys=keys, estimate=ratios, between=rates, tie_range=tie_range)


@metric(
    "Profile share",
    "The mean share of a user’s own history that is in a category.",
    undefined=_NO_HISTORY,
    table="tastes",
    of_lists=False,
)
def profile_share(m: Measurement) -> Iterator[MetricResult]:
    if (history := m.audit_data.history) is not None:
        sizes = np.bincount(history.queries)
        for category, groups, users, count, _ in _histories(m):
            yield MetricResult.by_group(groups, users.mean(count / sizes, groups), category)


@metric(
    "Mean rating",
    "A group’s mean rating of a category, in its own history.",
    undefined=_NO_HISTORY,
    table="tastes",
    of_lists=False,
)
def mean_rating(m: Measurement) -> Iterator[MetricResult]:
    if (history := m.audit_data.history) is not None and history.labels is not None:
        lowest = history.labels.min(initial=0)
        top = history.labels.max() - lowest or 1
        for category, groups, users, count, total in _histories(m):
            rated = np.divide(total, count, out=np.full(len(count), np.nan), where=count > 0)
            mean = users.mean(rated - lowest, groups, weights=count, top=top).shifted(lowest)
            yield MetricResult.by_group(groups, mean, category)


class _History(NamedTuple):
    """One category and attribute, with each user's `interactions` and summed `ratings` in it."""

    category: str
    groups: Groups
    users: Resampler
    interactions: np.ndarray
    ratings: np.ndarray


def _histories(m: Measurement) -> Iterator[_History]:
    past, shown = m.audit_data.history, m.lists.categories
    if past is None or past.categories is None or past.user_groups is None or shown is None:
        return
    users: Resampler = ExactCounter.of(past.n_queries)
    if not m.settings.exact:
        each_user = np.arange(past.n_queries)
        users = Resampler([draw_layer(each_user, m.settings.resamples, m.settings.generator(1))])
    audited = {name_key(name): name for name in shown.names}
    ratings = np.zeros(len(past)) if past.labels is None else past.labels
    counts = category_totals(past.queries, past.n_queries, past.categories, np.ones(len(past)))
    totals = category_totals(past.queries, past.n_queries, past.categories, ratings)
    for spelling, count, total in zip(past.categories.names, counts, totals, strict=True):
        category = audited.get(name_key(spelling), spelling)
        for groups in past.user_groups.attributes:
            yield _History(category, groups, users, count, total)
