"""Where the running totals lie, and the rules that steer by them.

Every total is a cell of one array, in a table of [scope, kind, name]. Scope 0 is all traffic, and
segment s is scope s + 1. A cell has three planes, which add up to the total: what the replicas
share, what this one has sent to them, and what it has not.
"""

import math
from typing import NamedTuple

import numpy as np

from evenrank.runtime.jit import kernel

# For kernels that Python never calls: with no wrapper, they compile sooner. A leaf also allocates
# nothing, and so can skip the atomic reference counts on its many arrays.
inner = kernel(no_cfunc_wrapper=True, no_cpython_wrapper=True)
leaf = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

SHARED, SENT, UNSENT = range(3)
# The tables. Under a window, those from SCALES on fade.
TRAFFIC, CROWDING, ITEMS, OFFERS, GROUP_STRAIN, CATEGORY_STRAIN = range(6)
SCALES, SCOPES, GROUPS, USERS, OFFERED, SHOWN, PROVIDERS = range(6, 13)
# The kinds of TRAFFIC, of GROUPS and SCOPES, and of SCOPES alone.
LISTS, WANTED, FILLED, LEFT_SHORT, WITHOUT_ID = range(5)
SLOTS, EXPOSURE, ROWS = range(3)
PLACES, DOUBTED_PLACES, DOUBTED_LISTS, DOUBTED_FULL, JUST_OVER, JUST_UNDER = range(3, 9)
SCALE_BINS = 128
# An item's owner, where that is not a provider's code.
NO_OWNER, MANY_OWNERS, UNSEEN = -1, -2, -3


class ControllerParams(NamedTuple):
    """A target as the kernels need it, where 0 is no bound, and the constants of its prices."""

    settle: float
    fading: float  # −log(1 − 1/window), or 0
    era_length: float
    impact: float
    exposure: float
    equity: float
    floor: float
    cap: int
    has_capacity: bool
    has_equal_shares: bool
    shares_exposure: bool
    by_position: bool
    seed: int
    width: float
    least_width: float
    room: float
    tightest: float
    least_room: float
    rare: float
    lead: float
    lift: float
    warm_up: float
    highest_price: float
    floor_width: float
    floor_margin: float
    toll: float
    patience: float
    probing: float
    mild_price: float


class TotalsView(NamedTuple):
    """`layout` has each table's first cell and two strides. A new list counts `weight`.

    Raising that weight with every list fades all older ones, without touching their cells.
    """

    cells: np.ndarray
    layout: np.ndarray
    replicas: float
    weight: float


@leaf
def cell(ledger: TotalsView, table: int, scope: int, kind: int, name: int) -> int:
    layout = ledger.layout
    return layout[table, 0] + scope * layout[table, 1] + kind * layout[table, 2] + name


@leaf
def lasting(ledger: TotalsView, at: int) -> float:
    """A total, supposing that every replica has done as this one has since they last shared."""
    cells = ledger.cells
    return cells[SHARED, at] + ledger.replicas * (cells[SENT, at] + cells[UNSENT, at])


@leaf
def recent(ledger: TotalsView, at: int) -> float:
    """The same for a total that fades."""
    return lasting(ledger, at) / ledger.weight


@leaf
def lists_so_far(cells: np.ndarray) -> float:
    return cells[SHARED, LISTS] + cells[SENT, LISTS] + cells[UNSENT, LISTS]


@kernel()
def next_weight(
    cells: np.ndarray, layout: np.ndarray, era: np.ndarray, law: ControllerParams
) -> float:
    """The weight of the next list. It starts again from 1 in each era, so it cannot overflow."""
    if not law.fading:
        return 1.0
    clock = lists_so_far(cells)
    passed = int(clock // law.era_length) - era[0]
    if passed > 0:
        factor = math.exp(-passed * law.era_length * law.fading)
        for plane in range(len(cells)):
            for at in range(layout[SCALES, 0], cells.shape[1]):
                cells[plane, at] *= factor
        era[0] += passed
    return math.exp((clock - era[0] * law.era_length) * law.fading)
