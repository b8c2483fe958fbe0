"""The prices of one list's rows under every target, within one scope."""

from typing import NamedTuple

import numpy as np

from evenrank.kernels.live.prices import (
    Pressed,
    floor_price,
    largest_first,
    price_ratio,
    rare_lift,
    share_price,
)
from evenrank.kernels.live.totals import (
    CATEGORY_STRAIN,
    EXPOSURE,
    GROUP_STRAIN,
    GROUPS,
    OFFERS,
    PROVIDERS,
    ROWS,
    SCOPES,
    SHOWN,
    SLOTS,
    USERS,
    WITHOUT_ID,
    ControllerParams,
    TotalsView,
    cell,
    inner,
    lasting,
    leaf,
    recent,
)


class StreamRows(NamedTuple):
    """Lists whose rows stand together, from `starts`. A column that no target needs is empty.

    Codes are −1 where unknown. `users` has each list's user group, and `kinds` a code for each set
    of categories. `capacities` is NaN where a row states none. With `given` ranks, from 1 and 0 for
    a row that was passed over, lists are only counted.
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


class CodeTables(NamedTuple):
    """What the codes stand for. A precedence orders groups by name, where their sizes tie.

    Kind i has the categories `members[kind_starts[i]:kind_starts[i + 1]]`. `shares` has the least
    and the most of the first groups. `used` is a zero for each provider, and one more.
    """

    group_precedence: np.ndarray
    user_precedence: np.ndarray
    n_categories: int
    kind_starts: np.ndarray
    members: np.ndarray
    shares: np.ndarray
    used: np.ndarray


class ItemFacts(NamedTuple):
    """Each item's owner and capacity, and each provider's items, which is −1 until it is met."""

    owners: np.ndarray
    limits: np.ndarray
    provider_sizes: np.ndarray
    size: int
    n_providers: int
    is_listed: bool


@leaf
def provider_of(rows: StreamRows, market: ItemFacts, row: int) -> int:
    """An empty cell defers to what is known of the item, or it would escape its provider's cap."""
    if rows.providers[row] >= 0 or not len(rows.items) or rows.items[row] < 0:
        return rows.providers[row]
    return max(market.owners[rows.items[row]], -1)


@inner
def price_groups(
    ledger: TotalsView,
    law: ControllerParams,
    known: CodeTables,
    scope: int,
    groups: np.ndarray,
    prices: np.ndarray,
    pressed: Pressed,
) -> None:
    """Add to `prices[SLOTS]` and `prices[EXPOSURE]` for rows of these `groups`."""
    count = len(known.group_precedence)
    own, present = np.zeros((2, count)), np.zeros(count, np.bool_)
    for group in groups:
        if group >= 0:
            present[group] = True
    if law.impact or law.exposure:
        sizes = cell(ledger, GROUPS, scope, ROWS, 0)
        order = largest_first(ledger, sizes, known.group_precedence)
        for kind in range(2):
            ratio = law.exposure if kind == EXPOSURE else law.impact
            tallies = cell(ledger, GROUPS, scope, kind, 0)
            strains = cell(ledger, GROUP_STRAIN, scope, kind, 0)
            if ratio:
                bounds = ratio, tallies, sizes, strains, order
                price_ratio(ledger, law, *bounds, present, len(groups) > 0, 0.0, own[kind], pressed)
    kind = EXPOSURE if law.shares_exposure else SLOTS
    total = recent(ledger, cell(ledger, SCOPES, scope, kind, 0))
    for group in range(len(known.shares)):
        low, high = known.shares[group, 0], known.shares[group, 1]
        got = recent(ledger, cell(ledger, GROUPS, scope, kind, group))
        room = (high - low) * total
        if low > 0:
            due = low * total
            own[kind, group] += share_price(ledger, law, got - due, due, room)
        if high < 1:
            due = high * total
            own[kind, group] -= share_price(ledger, law, due - got, due, room)
    for at, group in enumerate(groups):
        if group >= 0:
            prices[SLOTS, at] += own[SLOTS, group]
            prices[EXPOSURE, at] += own[EXPOSURE, group]


@inner
def price_categories(
    ledger: TotalsView,
    law: ControllerParams,
    known: CodeTables,
    scope: int,
    user: int,
    k: int,
    kinds: np.ndarray,
    prices: np.ndarray,
    pressed: Pressed,
) -> None:
    """Add the prices of each row's categories, best row first, for a list of this user group."""
    count, sizes = len(known.user_precedence), cell(ledger, USERS, scope, 0, 0)
    order = largest_first(ledger, sizes, known.user_precedence)
    own, present = np.zeros(count), np.zeros(count, np.bool_)
    present[user] = True
    starts, members = known.kind_starts, known.members
    seen, by_category = np.zeros(known.n_categories, np.int64), np.zeros(known.n_categories)
    shown, strains = cell(ledger, SHOWN, scope, 0, 0), cell(ledger, CATEGORY_STRAIN, scope, 0, 0)
    stride, size = ledger.layout[SHOWN, 2], recent(ledger, sizes + user)
    as_smallest = recent(ledger, sizes + order[-1]) / size if size > 0 else 1.0
    for kind in kinds:
        for member in range(starts[kind], starts[kind + 1]):
            seen[members[member]] = 1
    # A list that offers none of a category sets its user's group back, and that is a strain too.
    for category in range(known.n_categories):
        own[user], step = 0, category * stride
        bounds = law.equity, shown + step, sizes, strains + step, order
        price_ratio(ledger, law, *bounds, present, seen[category] > 0, 0.0, own, pressed)
        by_category[category], seen[category] = own[user], 0
    for at, kind in enumerate(kinds):
        for member in range(starts[kind], starts[kind + 1]):
            category = members[member]
            step = category * stride
            tally = recent(ledger, shown + step + user)
            # One list can take a rare category right past its bound, so each row has its own price.
            if seen[category] < k and tally < law.rare * k:
                own[user], ahead = 0, seen[category] + law.lead
                bounds = law.equity, shown + step, sizes, strains + step, order
                price_ratio(ledger, law, *bounds, present, len(kinds) > 0, ahead, own, pressed)
                lift = rare_lift(ledger, law, (tally + ahead) * as_smallest)
                by_category[category] = own[user] + lift
            prices[at] += by_category[category]
            seen[category] += 1


@leaf
def price_providers(
    ledger: TotalsView,
    law: ControllerParams,
    market: ItemFacts,
    scope: int,
    providers: np.ndarray,
    prices: np.ndarray,
) -> None:
    """Add the price of each row's floor. Only the list's own providers are looked at."""
    total = law.floor * recent(ledger, cell(ledger, SCOPES, scope, SLOTS, 0))
    tallies, offers = cell(ledger, PROVIDERS, scope, 0, 0), cell(ledger, OFFERS, 0, 0, 0)
    catalogue = market.size + lasting(ledger, WITHOUT_ID)
    for at, provider in enumerate(providers):
        if provider < 0:
            continue
        if law.has_equal_shares:
            due = total / market.n_providers
        else:
            size = market.provider_sizes[provider] + lasting(ledger, offers + provider)
            due = total * size / max(catalogue, 1.0)
        prices[at] += floor_price(ledger, law, recent(ledger, tallies + provider) - due, due)
