"""Metrics of who is shown what, and of what each group's own history holds."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from evenrank.data.groups import UNKNOWN, Groups, match_names, name_key
from evenrank.limits import MAX_CATEGORY_CELLS, check_limit
from evenrank.metrics.exposure import category_totals
from evenrank.metrics.intervals import Estimate, ratio
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import MetricResult, metric
from evenrank.metrics.resampling import Resampler, draw_layer

_MOST_GROUPS_PAIRED = 8
_TASTE: dict[str, Any] = {
    "undefined": "the group has no such history",
    "table": "tastes",
    "of_lists": False,
}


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
    for category, values in zip(categories.names, counts, strict=True):
        for groups in m.user_groups:
            yield MetricResult.by_group(
                groups, m.units.lists.mean(values, groups, top=most), category
            )


def _equity_sentence(words: dict[str, Any]) -> str:
    group, versus, value, category = (
        words[key] for key in ("group", "versus", "value", "category")
    )
    if category is None and np.isinf(value):
        return f"{group} items are shown and {versus} items are not"
    if category is None:
        return f"{group} items are shown {value:.2f} times as often as {versus} items"
    if np.isinf(value):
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
    for place, groups in enumerate(m.groups):
        if (rates := _places_per_item(m, place)) is not None:
            # Only test items make that a target.
            figure = _between_groups(MetricResult.by_group(groups, rates), m.settings.protected)
            yield replace(figure, judged=m.evidence.missed is not None)
    for counts in m.figures("category_count"):
        yield _between_groups(counts, m.settings.protected)


def _places_per_item(m: Measurement, place: int) -> Estimate | None:
    items, groups, tested = m.lists.items, m.groups[place], m.evidence.missed is not None
    if not tested and (items is None or np.bincount(items).max() == 1):
        selection = m.figures("selection_rate")
        return selection[place].estimate if selection else None
    codes = m.with_missed(lambda rows: rows.groups and rows.groups.attributes[place].codes)
    counted = (codes != UNKNOWN) & (m.gains > 0 if tested and m.gains is not None else True)
    items = m.with_missed(lambda rows: rows.items)
    pairs = np.sort(codes[counted].astype(np.int64) << 32 | items[counted])
    counts = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32, minlength=len(groups.names))
    per_item = np.divide(1, counts, out=np.full(len(counts), np.nan), where=counts > 0)
    return replace(m.units.rows.share(m.selected, groups).scaled(per_item), n=counts)


def _between_groups(rates: MetricResult, protected: str | None) -> MetricResult:
    """The protected group's rate over each other group's.

    With no group named, it is the smaller of each pair; among many groups, each over the largest.
    """
    names = [str(name) for name, _ in rates.keys]
    by_size = np.argsort(rates.estimate.n, kind="stable").tolist()
    named = UNKNOWN if protected is None else int(match_names([protected], names)[0])
    if named != UNKNOWN:
        pairs = [(named, other) for other in range(len(names)) if other != named]
    elif len(names) <= _MOST_GROUPS_PAIRED:
        pairs = list(combinations(by_size, 2))
    else:
        pairs = [(group, by_size[-1]) for group in by_size[:-1]]
    above, below = (rates.estimate.take(side) for side in np.transpose(pairs))
    keys = [(names[group], names[versus]) for group, versus in pairs]
    return replace(rates, keys=keys, estimate=ratio(above, below), between=rates)


@metric("Profile share", "The mean share of a user’s own history that is in a category.", **_TASTE)
def profile_share(m: Measurement) -> Iterator[MetricResult]:
    if (history := m.evidence.history) is not None:
        sizes = np.bincount(history.queries)
        for category, groups, users, count, _ in _histories(m):
            yield MetricResult.by_group(groups, users.mean(count / sizes, groups), category)


@metric("Mean rating", "A group’s mean rating of a category, in its own history.", **_TASTE)
def mean_rating(m: Measurement) -> Iterator[MetricResult]:
    if (history := m.evidence.history) is not None and history.labels is not None:
        lowest = history.labels.min(initial=0)
        top = history.labels.max() - lowest or 1
        for category, groups, users, count, total in _histories(m):
            rated = np.divide(total, count, out=np.full(len(count), np.nan), where=count > 0)
            mean = users.mean(rated - lowest, groups, weights=count, top=top).shifted(lowest)
            yield MetricResult.by_group(groups, mean, category)


def _histories(m: Measurement) -> Iterator[tuple[str, Groups, Resampler, np.ndarray, np.ndarray]]:
    """For each category and attribute: each user's interactions with it, and their ratings' sum."""
    past, shown = m.evidence.history, m.lists.categories
    if past is None or past.categories is None or past.user_groups is None or shown is None:
        return
    layer = draw_layer(np.arange(past.n_queries), m.settings.resamples, m.settings.generator(1))
    audited = {name_key(name): name for name in shown.names}
    counts, totals = (
        category_totals(past.queries, past.n_queries, past.categories, amounts)
        for amounts in (
            np.ones(len(past)),
            np.zeros(len(past)) if past.labels is None else past.labels,
        )
    )
    for spelling, count, total in zip(past.categories.names, counts, totals, strict=True):
        for groups in past.user_groups.attributes:
            yield (
                audited.get(name_key(spelling), spelling),
                groups,
                Resampler([layer]),
                count,
                total,
            )
