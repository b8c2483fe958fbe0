"""Metrics of a market: shares of the slots, and how providers and items fare."""

from collections.abc import Iterator

from evenrank.metrics.measurement import Measurement
from evenrank.metrics.record import Figure, metric


@metric("Share of the slots", "", threshold="min_share", on_request=True)
def slot_share(m: Measurement) -> Iterator[Figure]:
    yield from ()


@metric("Share of the exposure", "", threshold="min_share", on_request=True)
def exposure_share(m: Measurement) -> Iterator[Figure]:
    yield from ()


@metric("Provider floor", "", threshold="provider_floor", on_request=True)
def provider_floor(m: Measurement) -> Iterator[Figure]:
    yield from ()


@metric("Capacity used", "", threshold="capacity", best="low", on_request=True)
def capacity_used(m: Measurement) -> Iterator[Figure]:
    yield from ()


@metric("Rows per provider", "", threshold="max_per_provider", best="low", on_request=True)
def rows_per_provider(m: Measurement) -> Iterator[Figure]:
    yield from ()


@metric("Slots filled", "", on_request=True)
def slots_filled(m: Measurement) -> Iterator[Figure]:
    yield from ()
