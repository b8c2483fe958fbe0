"""The layout of the live re-ranker's running totals, and the controller's parameters.

Every total is a *cell* of one array, addressed as table[scope, kind, name]. A *scope* is a part of
the traffic in which the target must hold: 0 is all of it, and s + 1 is segment s. The *kind* says
what is counted, and the *name* is the code of a group, an item or a provider.

Several replicas of a server may share their totals, so a cell has three planes that add up to its
value: what the replicas SHARED, what this one has SENT to them since, and what is still UNSENT.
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
# The tables. These never decay:
#   TRAFFIC          counts of lists and slots, by the kinds below
#   CROWDING         lists, by the most rows that one provider has in them
#   OFFERS           each provider's candidate rows that had no item id
#   GROUP_STRAIN     the strain of each group's ratio bounds (see `multipliers.add_strain`)
#   CATEGORY_STRAIN  the same for equity, by category and user group
TRAFFIC, CROWDING, OFFERS, GROUP_STRAIN, CATEGORY_STRAIN = range(5)
# Under a window, these decay:
#   SCALES           a histogram of the lists' score ranges: counts, and sums
#   SCOPES           each scope's totals, by the kinds below
#   GROUPS           each group's slots, exposure and candidate rows
#   USERS            lists, by user group
#   OFFERED          candidate rows, by category
#   SHOWN            chosen rows, by category and user group
#   PROVIDERS        each provider's slots
#   ACCRUED          the slots of each list over the number of items on offer (see `dues`)
#   SETTLED          what each provider's fair slots differ by from its items times ACCRUED
#   PASSING          each provider's fair slots for its rows that had no item id
#   PLAIN            as GROUPS, for the top k by score
#   AGAINST_REST     the terms below, of each group and then of the rest of its lists
#   PAIRS            the first of one table for each of those terms, by group and other group
#   SHORT            under a window, the lists that came out short, and their empty slots
SCALES, SCOPES, GROUPS, USERS, OFFERED, SHOWN, PROVIDERS = range(5, 12)
ACCRUED, SETTLED, PASSING, PLAIN, AGAINST_REST, PAIRS = range(12, 18)
# The kinds of TRAFFIC: lists answered, slots that could be filled, slots filled, lists that came
# out short, candidate rows that stand in for an item because they have no id, and lists whose
# chosen rows of unknown provider could break the cap.
LISTS, WANTED, FILLED, LEFT_SHORT, WITHOUT_ID, CAP_IN_DOUBT = range(6)
# Its last kinds: the lists, and the short ones, that SHORT has counted. Older totals have others.
DATED_LISTS, DATED_SHORT = 6, 7
# The kinds of GROUPS, PLAIN and SCOPES: chosen rows, their position weights, and candidate rows.
SLOTS, EXPOSURE, ROWS = range(3)
# Further kinds of SCOPES, the evidence of truncated lists (see `counting.count_truncation`).
PLACES, SUSPECT_PLACES, SUSPECT_LISTS, SUSPECT_FULL, JUST_OVER, JUST_UNDER = range(3, 9)
# The last kinds of SCOPES: the slots that re-ranking gave to rows of unknown group, those that it
# took from them, and under a cap the slots of unknown provider, which only scope 0 counts.
UNKNOWN_GAINED, UNKNOWN_LOST, UNOWNED_SLOTS = range(9, 12)
# The terms of a ratio within lists (see `formulas.stratum_terms`). The first two come twice: add
# SLOTS or EXPOSURE.
HITS, SPREAD, WEIGHT, SQUARES, TERMS = 0, 2, 4, 5, 6
SHORT = PAIRS + TERMS
MOST_PAIRED = 16
SCALE_BINS = 128
# In place of an item's provider: it has none, it has had several, or the item has not been seen.
NO_OWNER, MANY_OWNERS, UNSEEN = -1, -2, -3


class ControllerParams(NamedTuple):
    """The fairness target as plain numbers, where 0 means no bound, and the controller's tuning.

    The tuning constants, from `highest_aim` on, get their values in `models.live.settings`.

    Attributes:
        settle: The number of lists after which the totals should meet the target.
        fading: The decay for each list, −log(1 − 1/window), or 0 with no window.
        era_length: The lists between two rescalings of the decaying totals. See `next_weight`.
        impact: The least ratio of two groups' selection rates.
        exposure: The least ratio of two groups' exposure for each candidate row.
        equity: The least ratio of two user groups' rates of seeing a category.
        floor: The fraction of its fair share of the slots that each provider must get.
        cap: The most rows of one provider in a list.
        has_capacity: Whether items have a limit on how often they are shown.
        renews: Whether that limit is for each period.
        period_lists: The lists in such a period, or 0 if it is a span of time.
        has_equal_shares: Whether providers' fair shares are equal, or else by catalogue size.
        shares_exposure: Whether groups' shares are of exposure, or else of slots.
        by_position: Whether any bound depends on the order within a list.
        k: The target's. A list may ask for another.
        max_changed: The rows of that top k that a list may lose at first. With no limit it is k.
        seed: The seed for breaking ties.
        highest_aim: The most to which a ratio is raised, to make up for rows of unknown group.
        width: The slack over which a multiplier falls by a factor e, in standard deviations.
        least_width: The least such width, in rows.
        room: The greatest width, as a fraction of the room between two opposite bounds.
        tightest: The least room that a ratio is steered within, as a fraction of its tallies.
        least_room: A limit on that least room, in standard deviations.
        rare: A category is rare for a user group until it has been shown `rare` × k times.
        lead: The fraction of a row of a rare category that is counted before it is chosen.
        lift: The largest bonus for a row of a rare category.
        warm_up: Multipliers start at exp(−warm_up) of their size, and reach it at `settle`.
        max_multiplier: The largest multiplier.
        floor_width: As `width`, for a provider's floor.
        floor_margin: The reserve that a provider aims to keep above its floor, in widths.
        group_margin: The same for a share or a ratio. It is 0 with no limit on changes.
        newcomer_room: The greatest such width for a provider that has just come, as a part of
            its due.
        toll: The strain that a list adds to a violated ratio on which it makes no progress.
        patience: The strain that is tolerated at the start, as a fraction of `settle`.
        probing: The further strain that is tolerated with each list.
        mild_multiplier: The largest multiplier of a ratio that is out of reach.
        deadlock: How far ratios must hold a group back for its share to count as in conflict.
        rise_from: The multiplier from which a list may have one change beyond its limit.
        rise_over: How much higher it has to be for all of the list to change.
    """

    settle: float
    fading: float  # −log(1 − 1/window), or 0
    era_length: float
    impact: float
    exposure: float
    equity: float
    floor: float
    cap: int
    has_capacity: bool
    renews: bool
    period_lists: float
    has_equal_shares: bool
    shares_exposure: bool
    by_position: bool
    k: int
    max_changed: int
    seed: int
    highest_aim: float
    width: float
    least_width: float
    room: float
    tightest: float
    least_room: float
    rare: float
    lead: float
    lift: float
    warm_up: float
    max_multiplier: float
    floor_width: float
    floor_margin: float
    group_margin: float
    newcomer_room: float
    toll: float
    patience: float
    probing: float
    mild_multiplier: float
    deadlock: float
    rise_from: float
    rise_over: float


class TotalsView(NamedTuple):
    """The running totals, as the kernels see them while they answer one list.

    Attributes:
        cells: float64 [3 planes, cells].
        layout: int64 [tables, 3]. Each table's first cell, and its strides by scope and kind.
        replicas: The number of replicas that share the totals.
        weight: What this list counts for in a decaying total. It grows with every list, which
            decays all older lists without touching their cells.
    """

    cells: np.ndarray
    layout: np.ndarray
    replicas: float
    weight: float


@leaf
def cell(totals: TotalsView, table: int, scope: int, kind: int, name: int) -> int:
    """The index of table[scope, kind, name] in a plane of `cells`."""
    layout = totals.layout
    return layout[table, 0] + scope * layout[table, 1] + kind * layout[table, 2] + name


@leaf
def lifetime_total(totals: TotalsView, at: int) -> float:
    """The total in cell `at`, assuming that all replicas did as this one since they shared."""
    cells = totals.cells
    return cells[SHARED, at] + totals.replicas * (cells[SENT, at] + cells[UNSENT, at])


@leaf
def decayed_total(totals: TotalsView, at: int) -> float:
    """As `lifetime_total`, for a table that decays: in units where the current list counts 1."""
    return lifetime_total(totals, at) / totals.weight


@leaf
def lists_so_far(cells: np.ndarray) -> float:
    """The number of lists that this replica knows to have been answered."""
    return cells[SHARED, LISTS] + cells[SENT, LISTS] + cells[UNSENT, LISTS]


@kernel()
def next_weight(
    cells: np.ndarray, layout: np.ndarray, era: np.ndarray, params: ControllerParams
) -> float:
    """The weight of the next list in the decaying totals, or 1 with no window.

    The weight grows exponentially. So that it cannot overflow, it restarts from 1 every
    `era_length` lists, when this rescales the decaying cells and advances `era[0]`.
    """
    if not params.fading:
        return 1.0
    clock = lists_so_far(cells)
    passed = int(clock // params.era_length) - era[0]
    if passed > 0:
        factor = math.exp(-passed * params.era_length * params.fading)
        for plane in range(len(cells)):
            for at in range(layout[SCALES, 0], cells.shape[1]):
                cells[plane, at] *= factor
        era[0] += passed
    return math.exp((clock - era[0] * params.era_length) * params.fading)
