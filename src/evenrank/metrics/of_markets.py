"""Metrics of a market: groups' shares of the slots, and how providers and items fare.

A slot is a place in some list's top k. The figures of providers and items are counts over the
given lists, with no interval. Their value is the mean over the orders of tied rows, and a limit
passes only if it also holds in the worst order.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from evenrank import reasons
from evenrank.data.groups import Groups
from evenrank.data.ids import id_text
from evenrank.metrics import market, ties
from evenrank.metrics.intervals import Bounds, Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import METRICS, OVERALL, MetricResult, metric
from evenrank.metrics.slots import SlotCounts, gini, slots_by_list

_EMPTY = str(reasons.NO_SLOT_FILLED)
_NO_PROVIDER = "no slot goes to a known provider"


def _shares(m: Measurement, *, by_position: bool) -> Iterator[MetricResult]:
    """Each group's share of the slots, or of their exposure if `by_position`."""
    if not m.groups:
        return
    amounts = m.placement.exposure(m.k) if by_position else m.selected
    for groups in m.groups:
        shares = m.units.rows.share(amounts, groups, of_all=True)
        yield MetricResult.by_group(groups, shares, tie_range=_share_range(m, groups, by_position))


@np.errstate(divide="ignore", invalid="ignore")
def _share_range(m: Measurement, groups: Groups, by_position: bool) -> Bounds | None:
    if not m.shared(ties.has_open_ties):
        return None
    least, most = ties.total_range(m, groups, by_position=by_position)
    # The total is fixed, but for a segment that shares its lists with other segments.
    least_total, most_total = ties.list_range(m, np.ones(len(m.lists)), by_position=by_position)
    return least / most_total.sum(), np.minimum(np.nan_to_num(most / least_total.sum()), 1)


@metric(
    "Share of the slots",
    "A group’s rows in the top {k}, over all the rows there, those of no known group too.",
    sentence="{group} gets {value:.1%} of the slots in the top {k}",
    undefined=_EMPTY,
    threshold="min_share",
    table="rates",
)
def slot_share(m: Measurement) -> Iterator[MetricResult]:
    return _shares(m, by_position=False)


@metric(
    "Share of the exposure",
    "A group’s share of the slots in the top {k}, each weighted by 1 / log₂(1 + rank).",
    sentence="{group} gets {value:.1%} of the exposure in the top {k}",
    table="exposure",
    undefined=_EMPTY,
    threshold="min_share",
    on_request=True,
)
def exposure_share(m: Measurement) -> Iterator[MetricResult]:
    return _shares(m, by_position=True)


def _providers_by_list(m: Measurement) -> SlotCounts:
    assert m.lists.providers is not None
    return slots_by_list(m.placement, m.k, m.lists.providers)


def provider_slots(m: Measurement) -> SlotCounts | None:
    """The slots of each provider in the catalogue. None without providers."""
    if m.lists.providers is None or m.lists.catalogue is None:
        return None
    return m.shared(_providers_by_list).in_all(len(m.lists.catalogue.provider_ids))


def slots_on_offer(m: Measurement) -> SlotCounts | None:
    """As `provider_slots`, for only the providers that have an item on offer."""
    if (slots := m.shared(provider_slots)) is None or m.lists.catalogue is None:
        return None
    return slots.take(m.lists.catalogue.has_offer)


def item_slots(m: Measurement) -> SlotCounts | None:
    """The slots of each item among the candidates. None without item ids."""
    if (items := m.lists.items) is None:
        return None
    return slots_by_list(m.placement, m.k, items).in_all(items.max(initial=0) + 1)


def filled_slots(m: Measurement) -> SlotCounts:
    """The slots of all rows together. Ties change that only in a segment that splits lists."""
    return slots_by_list(m.placement, m.k, np.zeros(len(m.lists), np.int32)).in_all(1)


def item_ids(m: Measurement) -> pl.Series | None:
    """The id of each item code, if it is known."""
    return m.lists.catalogue.item_ids if m.lists.catalogue else m.audit_data.item_ids


def worst_served(served: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The providers' codes, worst served first. Among equals, the one owed most is first."""
    return np.lexsort([-shares, served])


def _of_providers(m: Measurement, value: float, worst: int | None = None) -> MetricResult:
    """A figure with one cell, which names the provider with the code `worst`, if given."""
    assert m.lists.catalogue is not None
    ids = m.lists.catalogue.provider_ids
    keys = OVERALL if worst is None else [(id_text(ids, worst), None)]
    n = len(ids) - m.lists.catalogue.n_sold_out_providers
    return MetricResult(m.lists.catalogue.attribute, keys, Estimate.exact(value, n))


def _with_offer(m: Measurement, figure: MetricResult) -> MetricResult:
    """A figure of providers, with that as its reason if all of them are sold out."""
    catalogue = m.lists.catalogue
    if catalogue is None or catalogue.has_offer.any() or not len(catalogue.provider_ids):
        return figure
    return replace(figure, undefined=reasons.NO_PROVIDER_ON_OFFER)


def _of_items(m: Measurement, value: float, n: int, worst: int | None = None) -> MetricResult:
    """A figure with one cell, which names the item with the code `worst`, if given."""
    ids = item_ids(m)
    keys = OVERALL if worst is None or ids is None else [(id_text(ids, worst), None)]
    return MetricResult("item" if ids is None else ids.name, keys, Estimate.exact(value, n))


def _at_worst(figure: MetricResult, worst_case: float) -> MetricResult:
    """With the value that the worst order of tied rows would give."""
    value = figure.estimate.value
    return replace(figure, tie_range=(np.minimum(value, worst_case), np.maximum(value, worst_case)))


@metric(
    "Gini of providers",
    "How unevenly the slots in the top {k} fall to the catalogue’s providers, those with none "
    "included: 0 if all get the same, and near 1 if one gets all.",
    undefined=_NO_PROVIDER,
    best="low",
    in_brief=True,
    of_market=True,
    table=None,
)
def provider_gini(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(slots_on_offer)) is not None:
        yield _with_offer(m, _of_providers(m, gini(slots.mean)))


@metric(
    "Providers shown",
    "The share of the catalogue’s providers that are in some top {k}.",
    undefined="no item has a provider",
    in_brief=True,
    of_market=True,
    table=None,
)
def providers_shown(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(slots_on_offer)) is not None:
        yield _with_offer(m, _of_providers(m, slots.shown / (len(slots.owners) or np.nan)))


@metric(
    "Items shown",
    "The share of the catalogue’s items that are in some top {k}.",
    undefined="no item is on offer",
    in_brief=True,
    of_market=True,
    table=None,
)
def items_shown(m: Measurement) -> Iterator[MetricResult]:
    if (catalogue := m.lists.catalogue) and (slots := m.shared(item_slots)) is not None:
        shown = slots.take(~catalogue.is_sold_out(slots.owners)).shown
        yield _of_items(m, shown / (catalogue.n_items or np.nan), catalogue.n_items)


@metric(
    "Top item’s share",
    "The share of the lists whose top {k} holds the item that is shown most.",
    best="low",
    in_brief=True,
    of_market=True,
    table=None,
)
def top_item_share(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.catalogue and (slots := m.shared(item_slots)) is not None:
        n_lists = m.audit_data.n_given_lists
        yield _of_items(m, slots.mean.max() / n_lists, n_lists)


@metric(
    "Provider floor",
    "The worst-served provider’s slots in the top {k}, over its fair share of all the slots.",
    undefined="no slot is filled, or no item has a provider",
    threshold="provider_floor",
    needs_catalogue=True,
    sentence="{group} gets {value:.3f} times its fair share of the slots in the top {k}",
    of_market=True,
    table=None,
    names_worst=True,
    on_request=True,
)
def provider_floor(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(provider_slots)) is None or (catalogue := m.lists.catalogue) is None:
        return
    filled = m.shared(filled_slots)
    if not (catalogue.has_offer.any() and filled.mean[0]):
        yield _with_offer(m, _of_providers(m, np.nan))
        return
    shares = catalogue.shares(m.params.provider_shares)
    served = market.served(slots.mean, shares, filled.mean[0])
    least = np.flatnonzero(served == served.min())
    worst = int(least[worst_served(served[least], shares[least])[0]])
    worst_case = market.served(slots.fewest, shares, filled.most[0]).min()
    figure = _at_worst(_of_providers(m, served[worst], worst), worst_case)
    if catalogue.is_listed:
        yield figure
        return
    # The providers are those of all the lists, so truncation anywhere can hide one from a segment.
    overall, here = (
        scope.truncation.doubt(METRICS["provider_floor"], "audit", has_catalogue=False)
        for scope in (m.whole, m)
    )
    yield replace(figure, doubt=overall or here)


@metric(
    "Capacity used",
    "The lists whose top {k} holds an item, over its capacity, for the item where this is highest.",
    undefined="an item with a capacity of 0 is shown",
    threshold="capacity",
    best="low",
    sentence="{group} is in {value:.3f} times as many lists as its capacity allows",
    by_segment=False,
    of_market=True,
    table=None,
    names_worst=True,
    on_request=True,
)
def capacity_used(m: Measurement) -> Iterator[MetricResult]:
    capacity, catalogue = m.params.capacity, m.lists.catalogue
    if capacity is None or (slots := m.shared(item_slots)) is None:
        return
    if not isinstance(capacity, str):
        limits = np.full(len(slots.owners), capacity)
    elif catalogue is not None and catalogue.capacities is not None:
        limits = catalogue.capacities[: len(slots.owners)]
    else:
        return
    if not slots.mean.any():
        yield replace(_of_items(m, np.nan, 0), undefined=reasons.NO_SLOT_FILLED)
        return
    used = market.capacity_used(slots.mean, limits)
    worst, worst_case = int(used.argmax()), market.capacity_used(slots.most, limits).max()
    yield _at_worst(_of_items(m, used[worst], m.audit_data.n_given_lists, worst), worst_case)


@metric(
    "Rows per provider",
    "The most rows that one provider has in the top {k} of one list.",
    undefined=_NO_PROVIDER,
    threshold="max_per_provider",
    best="low",
    sentence="{group} has {value:.3g} of the top {k} of one list",
    by_segment=False,
    of_market=True,
    table=None,
    names_worst=True,
    on_request=True,
)
def rows_per_provider(m: Measurement) -> Iterator[MetricResult]:
    if m.shared(provider_slots) is None:
        return
    if not len((slots := m.shared(_providers_by_list)).owners):
        yield _of_providers(m, np.nan)
        return
    worst = slots.mean.argmax()
    yield _at_worst(_of_providers(m, slots.mean[worst], slots.owners[worst]), slots.most.max())


@metric(
    "Share of slots filled",
    "The slots in the top {k} that re-ranking filled, over those that the candidates on offer "
    "could fill if no capacity ran out.",
    undefined="there is no slot to fill",
    sentence="{value:.1%} of the slots in the top {k} are filled",
    on_request=True,
    by_segment=False,
    of_market=True,
    table=None,
)
def slots_filled(m: Measurement) -> Iterator[MetricResult]:
    """Registered for its texts alone: only a re-ranker knows why a list is short."""
    yield from ()
