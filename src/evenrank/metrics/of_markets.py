"""Metrics of a market: shares of the slots, and how providers and items fare."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.ids import id_text
from evenrank.errors import option
from evenrank.metrics import market
from evenrank.metrics.intervals import Estimate
from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import OVERALL, MetricResult, metric
from evenrank.metrics.slots import SlotCounts, gini, slots_by_list

_EMPTY = "no slot is filled"
_SHARE: dict[str, Any] = {"undefined": _EMPTY, "threshold": "min_share"}
_FACT: dict[str, Any] = {"of_market": True, "table": None}
_LIMIT: dict[str, Any] = {**_FACT, "names_worst": True, "on_request": True}
_NO_PROVIDER = "no slot goes to a known provider"


def _shares(m: Measurement, amounts: np.ndarray) -> Iterator[MetricResult]:
    for groups in m.groups:
        yield MetricResult.by_group(groups, m.units.rows.share(amounts, groups, of_all=True))


@metric(
    "Share of the slots",
    "A group’s rows in the top {k}, over all the rows there, those of no known group too.",
    sentence="{group} gets {value:.1%} of the slots in the top {k}",
    table="rates",
    **_SHARE,
)
def slot_share(m: Measurement) -> Iterator[MetricResult]:
    if m.groups:
        yield from _shares(m, m.selected)


@metric(
    "Share of the exposure",
    "A group’s share of the slots in the top {k}, each weighted by 1 / log₂(1 + rank).",
    sentence="{group} gets {value:.1%} of the exposure in the top {k}",
    table="exposure",
    on_request=True,
    **_SHARE,
)
def exposure_share(m: Measurement) -> Iterator[MetricResult]:
    return _shares(m, m.placement.exposure(m.k))


def _providers_by_list(m: Measurement) -> SlotCounts:
    assert m.lists.providers is not None
    return slots_by_list(m.placement, m.k, m.lists.providers)


def provider_slots(m: Measurement) -> SlotCounts | None:
    """Those of each provider in the catalogue."""
    if m.lists.providers is None or m.lists.catalogue is None:
        return None
    return m.shared(_providers_by_list).in_all(len(m.lists.catalogue.provider_ids))


def item_slots(m: Measurement) -> SlotCounts | None:
    """Those of each item among the candidates."""
    if (items := m.lists.items) is None:
        return None
    return slots_by_list(m.placement, m.k, items).in_all(items.max(initial=0) + 1)


def filled_slots(m: Measurement) -> SlotCounts:
    """Those of all rows together. Only in a part of the lists can ties change their number."""
    return slots_by_list(m.placement, m.k, np.zeros(len(m.lists), np.int32)).in_all(1)


def item_ids(m: Measurement) -> pl.Series | None:
    return m.lists.catalogue.item_ids if m.lists.catalogue else m.evidence.item_ids


def worst_served(served: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The providers in order of need. Of those served alike, the one owed most comes first."""
    return np.lexsort([-shares, served])


def _of_providers(
    m: Measurement, value: float, worst: int | None = None, **more: Any
) -> MetricResult:
    assert m.lists.catalogue is not None
    ids = m.lists.catalogue.provider_ids
    keys = OVERALL if worst is None else [(id_text(ids, worst), None)]
    return MetricResult(m.lists.catalogue.attribute, keys, Estimate.exact(value, len(ids)), **more)


def _of_items(
    m: Measurement, value: float, n: int, worst: int | None = None, **more: Any
) -> MetricResult:
    ids = item_ids(m)
    keys = OVERALL if worst is None or ids is None else [(id_text(ids, worst), None)]
    return MetricResult("item" if ids is None else ids.name, keys, Estimate.exact(value, n), **more)


@metric(
    "Gini of providers",
    "How unevenly the slots in the top {k} fall to the catalogue’s providers, those with none "
    "included: 0 if all get the same, and near 1 if one gets all.",
    undefined=_NO_PROVIDER,
    best="low",
    in_brief=True,
    **_FACT,
)
def provider_gini(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(provider_slots)) is not None:
        yield _of_providers(m, gini(slots.mean))


@metric(
    "Providers shown",
    "The share of the catalogue’s providers that are in some top {k}.",
    undefined="no item has a provider",
    in_brief=True,
    **_FACT,
)
def providers_shown(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(provider_slots)) is not None:
        yield _of_providers(m, slots.shown / (len(slots.owners) or np.nan))


@metric(
    "Items shown",
    "The share of the catalogue’s items that are in some top {k}.",
    in_brief=True,
    **_FACT,
)
def items_shown(m: Measurement) -> Iterator[MetricResult]:
    if (catalogue := m.lists.catalogue) and (slots := m.shared(item_slots)) is not None:
        yield _of_items(m, slots.shown / catalogue.n_items, catalogue.n_items)


@metric(
    "Top item’s share",
    "The share of the lists whose top {k} holds the item that is shown most.",
    best="low",
    in_brief=True,
    **_FACT,
)
def top_item_share(m: Measurement) -> Iterator[MetricResult]:
    if m.lists.catalogue and (slots := m.shared(item_slots)) is not None:
        yield _of_items(m, slots.mean.max() / m.lists.n_queries, m.lists.n_queries)


@metric(
    "Provider floor",
    "The worst-served provider’s slots in the top {k}, over its fair share of all the slots.",
    undefined="no slot is filled, or no item has a provider",
    threshold="provider_floor",
    needs_catalogue=True,
    sentence="{group} gets {value:.3f} times its fair share of the slots in the top {k}",
    **_LIMIT,
)
def provider_floor(m: Measurement) -> Iterator[MetricResult]:
    if (slots := m.shared(provider_slots)) is None or (catalogue := m.lists.catalogue) is None:
        return
    filled = m.shared(filled_slots)
    if not (len(slots.owners) and filled.mean[0]):
        yield _of_providers(m, np.nan)
        return
    shares = catalogue.shares(m.terms.provider_shares)
    served = market.served(slots.mean, shares, filled.mean[0])
    least = np.flatnonzero(served == served.min())
    worst = int(least[worst_served(served[least], shares[least])[0]])
    doubt = None
    if not catalogue.is_listed and m.whole.pool.looks_cut:
        doubt = (
            "the lists may have been cut to their top k, which hides the providers that got "
            f"nothing; give the catalogue with {option('items')}"
        )
    worst_case = market.served(slots.fewest, shares, filled.most[0]).min()
    yield _of_providers(m, served[worst], worst, worst_case=worst_case, doubt=doubt)


@metric(
    "Capacity used",
    "The lists whose top {k} holds an item, over its capacity, for the item where this is highest.",
    undefined="an item with a capacity of 0 is shown",
    threshold="capacity",
    best="low",
    sentence="{group} is in {value:.3f} times as many lists as its capacity allows",
    by_segment=False,
    **_LIMIT,
)
def capacity_used(m: Measurement) -> Iterator[MetricResult]:
    capacity, catalogue = m.terms.capacity, m.lists.catalogue
    if capacity is None or (slots := m.shared(item_slots)) is None:
        return
    if not isinstance(capacity, str):
        limits = np.full(len(slots.owners), capacity)
    elif catalogue is not None and catalogue.capacities is not None:
        limits = catalogue.capacities[: len(slots.owners)]
    else:
        return
    if not slots.mean.any():
        yield _of_items(m, np.nan, 0, undefined=_EMPTY)
        return
    used, most = (market.capacity_used(own, limits) for own in (slots.mean, slots.most))
    worst = int(used.argmax())
    yield _of_items(m, used[worst], m.lists.n_queries, worst, worst_case=most.max())


@metric(
    "Rows per provider",
    "The most rows that one provider has in the top {k} of one list.",
    undefined=_NO_PROVIDER,
    threshold="max_per_provider",
    best="low",
    sentence="{group} has {value:.3g} of the top {k} of one list",
    by_segment=False,
    **_LIMIT,
)
def rows_per_provider(m: Measurement) -> Iterator[MetricResult]:
    if m.shared(provider_slots) is None:
        return
    if not len((slots := m.shared(_providers_by_list)).owners):
        yield _of_providers(m, np.nan)
        return
    worst = slots.mean.argmax()
    yield _of_providers(m, slots.mean[worst], slots.owners[worst], worst_case=slots.most.max())


@metric(
    "Share of slots filled",
    "The slots in the top {k} that re-ranking filled, over those that the candidates could fill "
    "if no item had a capacity.",
    undefined="there is no slot to fill",
    sentence="{value:.1%} of the slots in the top {k} are filled",
    on_request=True,
    by_segment=False,
    **_FACT,
)
def slots_filled(m: Measurement) -> Iterator[MetricResult]:
    """Only a re-ranker knows why a list is short, so only it gives this figure."""
    yield from ()
