"""`slots_filled` from running totals. Under a window, a short list fades as any other does."""

import math
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import Capacity
from evenrank.kernels.live import totals as cells
from evenrank.models.live.snapshot import Snapshot
from evenrank.models.live.totals import TRACE


def judge_fill(capacity: Capacity, snapshot: Snapshot) -> Check:
    """The check that capacities left no list short. If it fails, its note has the way out."""
    traffic = snapshot.tables["traffic"][0, :, 0].tolist()
    filled, wanted, short = traffic[cells.FILLED], traffic[cells.WANTED], traffic[cells.LEFT_SHORT]
    remark = reasons.SHORT_FOR_GOOD
    if short and snapshot.settings.window:
        short, empty = _recent_short_lists(snapshot)
        remark = reasons.SHORT_OF_LATE
        if short > TRACE:
            filled = float(snapshot.recent("scopes")[0, cells.SLOTS, 0])
            wanted = filled + empty
        else:
            filled, short = wanted, 0
    check = capacity.judge_fill(filled, wanted, snapshot.lists, math.ceil(short))
    if short:
        return replace(check, remark=remark)
    return replace(check, doubt=reasons.STOCK_STRANDED) if _may_strand_stock(snapshot) else check


def _may_strand_stock(snapshot: Snapshot) -> bool:
    """Whether a list passed rows over and stayed short, while rows state stock of a withheld item.

    No slot is expected of an item whose capacity was lowered to its use. But if the rows meant
    what is left, it could have filled one.
    """
    totals = snapshot.recent("scopes")[0, :, 0]
    if totals[cells.PLACES] - totals[cells.SLOTS] <= TRACE:
        return False
    capacities = snapshot.catalogue.capacities
    lowered = np.flatnonzero(capacities.stocks["is_lowered"][: snapshot.extent.item])
    limits = capacities.limits[lowered]
    return bool(((limits > 0) & (limits <= capacities.shown(lowered))).any())


def _recent_short_lists(snapshot: Snapshot) -> tuple[float, float]:
    """The weight of the short lists, and of their empty slots.

    Stored totals may not say when theirs came. Those are taken to have been their latest lists.
    """
    traffic = snapshot.tables["traffic"][0, :, 0].tolist()
    short, empty = snapshot.recent("short")[0, :, 0].tolist()
    fading = snapshot.settings.controller_params().fading
    undated = traffic[cells.LEFT_SHORT] - traffic[cells.DATED_SHORT]
    undated *= math.exp(-fading * traffic[cells.DATED_LISTS])
    empty_in_each = (traffic[cells.WANTED] - traffic[cells.FILLED]) / traffic[cells.LEFT_SHORT]
    return short + undated, empty + undated * empty_in_each
