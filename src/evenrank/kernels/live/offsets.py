"""The score offsets of one list's rows: the sum of the multipliers of the bounds that they affect.

There is one function for each kind of bound, and each works within one scope (see `totals`). The
formulas are in `multipliers`. This module also declares the arrays that describe a stream of lists.
"""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.formulas import beyond_chance, ratio_among_known
from evenrank.kernels.live.multipliers import (
    ViolatedBounds,
    add_ratio_multipliers,
    allowance,
    floor_multiplier,
    keep_violated,
    largest_first,
    rare_category_bonus,
    room_for_bounds,
    share_multiplier,
)
from evenrank.kernels.live.totals import (
    ACCRUED,
    CATEGORY_STRAIN,
    EXPOSURE,
    GROUP_STRAIN,
    GROUPS,
    LISTS,
    PASSING,
    PLAIN,
    PROVIDERS,
    ROWS,
    SCOPES,
    SETTLED,
    SHOWN,
    SLOTS,
    USERS,
    ControllerParams,
    TotalsView,
    cell,
    decayed_total,
    inner,
    leaf,
    lifetime_total,
)


class StreamRows(NamedTuple):
    """A batch of lists. Arrays are [rows] unless stated, and empty if the target does not use them.

    Codes are −1 where unknown.

    Attributes:
        starts: [lists + 1]. List i has the rows `starts[i]:starts[i + 1]`.
        scores: The model's scores. −inf masks a row.
        draws: Numbers that break ties, or empty to derive them from the seed.
        users: [lists]. Each list's user group.
        groups: Each row's group.
        kinds: A code for the row's set of categories. See CodeTables.
        segments: Each row's segment.
        providers: Each row's provider.
        items: Each row's item.
        capacities: The capacity that a row states for its item, or NaN.
        given: If not empty, the lists were ranked elsewhere and are only counted. It has each
            row's rank from 1, or 0 for a row that was not shown.
        eligible: [groups]. For a single list of a recommender, the items that could have been
            shown, which stand in for its rows in a ratio. Else empty.
        moments: [lists, 2]. If capacities renew with time, the number of each list's span, and
            the part of it that has passed.
        unsteered: For a single list whose scores include a fit's offsets, the rows of its plain
            top k. Else empty.
    """

    starts: np.ndarray
    scores: np.ndarray
    draws: np.ndarray
    users: np.ndarray
    groups: np.ndarray
    kinds: np.ndarray
    segments: np.ndarray
    providers: np.ndarray
    items: np.ndarray
    capacities: np.ndarray
    given: np.ndarray
    eligible: np.ndarray = np.zeros(0)
    moments: np.ndarray = np.zeros((0, 2))
    unsteered: np.ndarray = np.zeros(0, np.int64)


class CodeTables(NamedTuple):
    """Lookup tables for the codes in StreamRows.

    Attributes:
        group_precedence: [groups]. Orders groups by name, to break ties in size.
        user_precedence: [user groups]. Likewise.
        n_categories: The number of categories.
        kind_starts: [kinds + 1]. Kind i has `members[kind_starts[i]:kind_starts[i + 1]]`.
        members: The categories of all kinds.
        shares: [bounded groups, 2]. The least and the greatest share. Groups with such bounds
            have the first codes.
        used: [providers + 1]. Scratch counts, all 0 between uses.
        over_limit: int64[2]. Counts the lists that had more changes than the limit, as
            `change_limit.FORCED` or `RAISED`.
    """

    group_precedence: np.ndarray
    user_precedence: np.ndarray
    n_categories: int
    kind_starts: np.ndarray
    members: np.ndarray
    shares: np.ndarray
    used: np.ndarray
    over_limit: np.ndarray


# Whether this process may show an item: not now, yes, or once it has asked the store.
WITHOUT_LEASE, LEASED, TO_LEASE = range(3)


class ItemFacts(NamedTuple):
    """What is known of the catalogue.

    Attributes:
        owners: [items]. Each item's provider, or NO_OWNER, MANY_OWNERS or UNSEEN.
        limits: [items]. Each item's capacity.
        ledger, pace: The showings and the prices, as in `stock`.
        withheld_rows: int64[causes], as `stock.count_if_withheld` counts them.
        provider_sizes: [providers]. Each provider's number of items, or −1 until it is seen.
        rates: [providers]. Each one's items on offer, or under equal shares 1 if it has any.
        on_offer: The items on offer, or under equal shares the providers.
        is_listed: Whether an item table gave the providers, or else the stream reveals them.
        allowances: int8[items]. For the items of the list at hand: LEASED, WITHOUT_LEASE or
            TO_LEASE. It is empty unless replicas share the capacities.
    """

    owners: np.ndarray
    limits: np.ndarray
    ledger: np.ndarray
    pace: np.ndarray
    withheld_rows: np.ndarray
    provider_sizes: np.ndarray
    rates: np.ndarray
    on_offer: int
    is_listed: bool
    allowances: np.ndarray = np.zeros(0, np.int8)


@leaf
def provider_of(rows: StreamRows, catalogue: ItemFacts, row: int) -> int:
    """A row's provider, or −1.

    A row that names none takes its item's from the catalogue, or it would escape the cap.
    """
    if rows.providers[row] >= 0 or not len(rows.items) or rows.items[row] < 0:
        return rows.providers[row]
    return max(catalogue.owners[rows.items[row]], -1)


@inner
def _aim(
    totals: TotalsView,
    params: ControllerParams,
    scope: int,
    kind: int,
    ratio: float,
    groups: np.ndarray,
) -> float:
    """The ratio to hold among the known rows of `groups`, for the true groups to have `ratio`.

    The rows of unknown group get no offset, so they keep the gap of the top k by score.
    """
    sizes, tallies = cell(totals, GROUPS, scope, ROWS, 0), cell(totals, GROUPS, scope, kind, 0)
    plain_sizes, plain = cell(totals, PLAIN, scope, ROWS, 0), cell(totals, PLAIN, scope, kind, 0)
    known, rows, plain_total, plain_rows = 0.0, 0.0, 0.0, 0.0
    for group in groups:
        known += decayed_total(totals, tallies + group)
        rows += decayed_total(totals, sizes + group)
        plain_total += decayed_total(totals, plain + group)
        plain_rows += decayed_total(totals, plain_sizes + group)
    unknown = decayed_total(totals, cell(totals, SCOPES, scope, kind, 0)) - known
    if min(known, plain_total) <= 0 or unknown <= 1e-9 * known or ratio >= params.highest_aim:
        return ratio
    # An aim that is out of reach is dropped before its strain could cost the ratio itself.
    most_strain = allowance(lifetime_total(totals, LISTS), params) / 2
    strains = cell(totals, GROUP_STRAIN, scope, kind, 0)
    leading, plain_lowest, plain_highest = 0.0, np.inf, 0.0
    for group in groups:
        if lifetime_total(totals, strains + group) > most_strain:
            return ratio
        hits = decayed_total(totals, plain + group)
        trials = decayed_total(totals, plain_sizes + group)
        rate = beyond_chance(hits, trials, plain_total, plain_rows)
        plain_lowest, plain_highest = min(plain_lowest, rate), max(plain_highest, rate)
        tally, size = decayed_total(totals, tallies + group), decayed_total(totals, sizes + group)
        leading = max(leading, tally / size)
    odds = unknown / (plain_total * rows / plain_rows) * plain_highest / leading
    # Stored totals may lack PLAIN for their earlier lists. To make up for those too would hand one
    # group all the slots for a while.
    odds *= plain_rows / rows
    needed = ratio_among_known(ratio, plain_lowest / plain_highest, odds)
    return max(ratio, min(needed, params.highest_aim))


@inner
def add_group_multipliers(
    totals: TotalsView,
    params: ControllerParams,
    tables: CodeTables,
    scope: int,
    groups: np.ndarray,
    multipliers: np.ndarray,
    violated: ViolatedBounds,
) -> None:
    """Add the offsets for the impact ratio, the exposure ratio and the groups' shares.

    `groups` [n] has each row's group, or −1 to skip it. `multipliers` is [2, n]: `[SLOTS]` is
    earned by being chosen, and `[EXPOSURE]` in proportion to the position's weight.
    """
    count = len(tables.group_precedence)
    by_group, present = np.zeros((2, count)), np.zeros(count, np.bool_)
    for group in groups:
        if group >= 0:
            present[group] = True
    if params.impact or params.exposure:
        sizes = cell(totals, GROUPS, scope, ROWS, 0)
        order, found = largest_first(totals, sizes, tables.group_precedence), room_for_bounds(count)
        for kind in range(2):
            ratio = params.exposure if kind == EXPOSURE else params.impact
            tallies = cell(totals, GROUPS, scope, kind, 0)
            strains = cell(totals, GROUP_STRAIN, scope, kind, 0)
            if ratio:
                aim = _aim(totals, params, scope, kind, ratio, order)
                bounds = aim, tallies, sizes, strains, order
                broken = add_ratio_multipliers(
                    totals, params, *bounds, present, len(groups) > 0, 0.0, by_group[kind], found
                )
                keep_violated(found[:broken], violated)
    kind = EXPOSURE if params.shares_exposure else SLOTS
    total = decayed_total(totals, cell(totals, SCOPES, scope, kind, 0))
    lowest, highest = 0.0, 0.0
    for group in range(count if len(tables.shares) else 0):
        of_ratios = by_group[SLOTS, group] + by_group[EXPOSURE, group]
        lowest, highest = min(lowest, of_ratios), max(highest, of_ratios)
    for group in range(len(tables.shares)):
        low, high = tables.shares[group, 0], tables.shares[group, 1]
        of_ratios = by_group[SLOTS, group] + by_group[EXPOSURE, group]
        got = decayed_total(totals, cell(totals, GROUPS, scope, kind, group))
        room = (high - low) * total
        if low > 0:
            due, opposed = low * total, highest - of_ratios
            by_group[kind, group] += share_multiplier(totals, params, got - due, due, room, opposed)
        if high < 1:
            due, opposed = high * total, of_ratios - lowest
            by_group[kind, group] -= share_multiplier(totals, params, due - got, due, room, opposed)
    for at, group in enumerate(groups):
        if group >= 0:
            multipliers[SLOTS, at] += by_group[SLOTS, group]
            multipliers[EXPOSURE, at] += by_group[EXPOSURE, group]


@inner
def add_category_multipliers(
    totals: TotalsView,
    params: ControllerParams,
    tables: CodeTables,
    scope: int,
    user: int,
    k: int,
    kinds: np.ndarray,
    multipliers: np.ndarray,
    violated: ViolatedBounds,
) -> None:
    """Add the offsets for equity to `multipliers` [n], for a list of the user group `user`.

    `kinds` [n] has the rows' sets of categories, the best row first. A row gets the sum over its
    categories.
    """
    count, sizes = len(tables.user_precedence), cell(totals, USERS, scope, 0, 0)
    order, found = largest_first(totals, sizes, tables.user_precedence), room_for_bounds(count)
    by_group, present = np.zeros(count), np.zeros(count, np.bool_)
    present[user] = True
    starts, members = tables.kind_starts, tables.members
    seen, by_category = np.zeros(tables.n_categories, np.int64), np.zeros(tables.n_categories)
    shown, strains = cell(totals, SHOWN, scope, 0, 0), cell(totals, CATEGORY_STRAIN, scope, 0, 0)
    stride, size = totals.layout[SHOWN, 2], decayed_total(totals, sizes + user)
    as_smallest = decayed_total(totals, sizes + order[-1]) / size if size > 0 else 1.0
    for kind in kinds:
        for member in range(starts[kind], starts[kind + 1]):
            seen[members[member]] = 1
    # A list that offers none of a category sets its user's group back, and that is a strain too.
    for category in range(tables.n_categories):
        by_group[user], step = 0, category * stride
        bounds = params.equity, shown + step, sizes, strains + step, order
        broken = add_ratio_multipliers(
            totals, params, *bounds, present, seen[category] > 0, 0.0, by_group, found
        )
        if broken:
            keep_violated(found[:broken], violated)
        by_category[category], seen[category] = by_group[user], 0
    for at, kind in enumerate(kinds):
        for member in range(starts[kind], starts[kind + 1]):
            category = members[member]
            step = category * stride
            tally = decayed_total(totals, shown + step + user)
            # One list can take a rare category past its bound, so each row gets a new multiplier.
            if seen[category] < k and tally < params.rare * k:
                by_group[user], ahead = 0, seen[category] + params.lead
                bounds = params.equity, shown + step, sizes, strains + step, order
                add_ratio_multipliers(
                    totals, params, *bounds, present, len(kinds) > 0, ahead, by_group, found
                )
                lift = rare_category_bonus(totals, params, (tally + ahead) * as_smallest)
                by_category[category] = by_group[user] + lift
            multipliers[at] += by_category[category]
            seen[category] += 1


@leaf
def add_provider_multipliers(
    totals: TotalsView,
    params: ControllerParams,
    catalogue: ItemFacts,
    scope: int,
    providers: np.ndarray,
    multipliers: np.ndarray,
) -> None:
    """Add the offsets for provider floors to `multipliers` [n], for rows of these `providers` [n].

    Only the list's providers are read, so the cost does not grow with the catalogue.
    """
    accrued = decayed_total(totals, cell(totals, ACCRUED, scope, 0, 0))
    tallies, settled = cell(totals, PROVIDERS, scope, 0, 0), cell(totals, SETTLED, scope, 0, 0)
    passing = cell(totals, PASSING, scope, 0, 0)
    for at, provider in enumerate(providers):
        if provider < 0:
            continue
        from_start = catalogue.rates[provider] * accrued
        fair = from_start + decayed_total(totals, settled + provider)
        missed = 1 - fair / from_start if 0 < from_start > fair else 0.0
        due = params.floor * max(fair + decayed_total(totals, passing + provider), 0.0)
        slack = decayed_total(totals, tallies + provider) - due
        multipliers[at] += floor_multiplier(totals, params, slack, due, missed)
