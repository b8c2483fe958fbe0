"""The providers whose items a retriever should fetch, for a floor to hold."""

import math
from typing import NotRequired, TypedDict

import numpy as np

from evenrank.errors import check_count, option, public_error
from evenrank.kernels.live.totals import LISTS
from evenrank.models.live.market.dues import standing
from evenrank.models.live.state import LiveState
from evenrank.models.live.totals import FADING


class Shortfall(TypedDict):
    """One provider's slots, and those that it is due. `segment` is there only under `by`."""

    provider: str
    got: float
    due: float
    segment: NotRequired[str | None]


def shortfall(state: LiveState, n: int) -> list[Shortfall]:
    """The `n` providers on offer that have the least part of their due, the worst first.

    Only those are given that are short, or so near it that steering would lift them. Each is given
    once, with the figures of the segment in which it fares worst, or of all lists.
    """
    n, params = check_count("n", n, 0), state.params
    if not params.floor:
        raise public_error(f"no provider is due anything without {option('provider_floor')}")
    with state.lock:
        totals, extent = state.totals, state.extent
        age = totals.cells[:, LISTS].sum() - 1 - totals.era[0] * params.era_length
        weight = math.exp(age * params.fading)

        def recent(table: str) -> np.ndarray:
            return totals.table(table, extent).sum(axis=0) / (weight if table in FADING else 1)

        got, fair, has_left, _ = standing(recent, state.catalogue.dues, params)
        names, segments = state.providers.known(), [None, *state.names["segment"].names]
    due = params.floor * fair
    reserve = np.maximum(params.floor_width * np.sqrt(due), params.least_width)
    is_wanted = (got < due + reserve) & (due > 0) & ~has_left
    served = np.divide(got, due, out=np.full(due.shape, np.inf), where=is_wanted)
    least = served.min(axis=0)
    providers = np.flatnonzero(np.isfinite(least))
    if 0 < n < len(providers):
        providers = providers[least[providers] <= np.partition(least[providers], n - 1)[n - 1]]
    scopes = served[:, providers].argmin(axis=0)
    order = np.lexsort([-due[scopes, providers], least[providers]])[:n]
    found = []
    for scope, code in zip(scopes[order].tolist(), providers[order].tolist(), strict=True):
        entry = Shortfall(
            provider=names[code], got=got.item(scope, code), due=due.item(scope, code)
        )
        if state.settings.roles.by:
            entry["segment"] = segments[scope]
        found.append(entry)
    return found
