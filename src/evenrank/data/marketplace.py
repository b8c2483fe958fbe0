"""What a target can say of a recommender's users and items, read from side tables or by id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, ItemColumns, read_catalogue
from evenrank.data.categories import Categories
from evenrank.data.frames import take_or_null
from evenrank.data.groups import Groups
from evenrank.data.ids import as_text, encode_ids, lookup_ids, stack_ids
from evenrank.data.interactions import Interactions
from evenrank.data.side_table import SideTable
from evenrank.errors import note, option

_BY_ITEM = ("item_groups", "categories", "providers")


@dataclass(frozen=True, kw_only=True)
class Marketplace:
    """`items` are those that can be offered: a model's own, and then any that nobody has met.

    `user_groups` and `segments` are by user, and the other codes by item.
    """

    items: pl.Series
    item_groups: Groups | None = None
    categories: Categories | None = None
    providers: np.ndarray | None = None
    catalogue: Catalogue | None = None
    user_groups: Groups | None = None
    segments: Groups | None = None

    @classmethod
    def of(cls, data: Interactions) -> "Marketplace":
        named = ("items", "item_groups", "categories", "user_groups")
        return cls(**{name: getattr(data, name) for name in named})

    def with_all_named(self) -> "Marketplace":
        """With the groups that a table names and no list could hold, so that checks count them."""
        named: Any = {
            name: own.with_all_named()
            for name, own in vars(self).items()
            if isinstance(own, Groups)
        }
        return replace(self, **named)

    def describe(self, rows: Candidates, users: np.ndarray) -> Candidates:
        """The rows with all that is known of their items, and of the `users` of their lists."""
        by_item: Any = [getattr(self, name) for name in _BY_ITEM]
        groups, categories, providers = (
            None if own is None else own.take(rows.items) for own in by_item
        )
        return replace(
            rows,
            groups=groups,
            categories=categories,
            providers=providers,
            catalogue=self.catalogue,
            user_groups=self.user_groups and self.user_groups.take(users),
            segments=self.segments and self.segments.take(users[rows.queries]),
        )


def read_marketplace(
    user_ids: pl.Series,
    known: Marketplace,
    *,
    users: Any = None,
    items: Any = None,
    group: Any = None,
    user_group: Any = None,
    category: Any = None,
    provider: Any = None,
    capacity: Any = None,
    by: Any = None,
    offers_new: bool = False,
    needs_groups: bool = False,
) -> Marketplace:
    """Add to what is `known` from the interactions. A value is by id, or names a side's column.

    The catalogue is `items`, or else the known items and those that `provider` lists. Its new items
    can be offered if `offers_new`, unless the target `needs_groups` and theirs were not given.
    """
    spelled = provider if isinstance(provider, str) else None
    goods = SideTable.read("item", known.items, items, spelled)
    people = SideTable.read("user", user_ids, users)
    owners = None if provider is None else goods.stated(provider, "provider")
    limits = None if capacity is None else goods.stated(capacity, "capacity")
    listed = goods.keys
    if listed is None and owners is not None:
        listed = _joined(known.items, owners[0])
    offered = known.items if listed is None or not offers_new else _joined(known.items, listed)
    columns = goods.columns_of(known.item_groups) if group is None else None
    new = len(offered) - len(known.items)
    if new and needs_groups and known.item_groups and group is None and columns is None:
        # Counted in no group, they could slip under a group's ceiling.
        note(
            f"{new:,} items that nobody has interacted with are not offered, as their groups are "
            f"not known; give those with {option('group')}"
        )
        offered = known.items
    goods, catalogue, providers = replace(goods, ids=offered), None, None
    if provider is not None or offers_new:
        catalogue, providers = _catalogue(offered, listed, owners, limits)
    trained = people.completed(known.user_groups, people.columns_of(known.user_groups))
    return Marketplace(
        items=offered,
        item_groups=goods.groups(group) or goods.completed(known.item_groups, columns),
        categories=_padded(goods.categories(category) or known.categories, len(offered)),
        providers=providers,
        catalogue=catalogue,
        user_groups=people.groups(user_group) or trained,
        segments=people.groups(by, min_groups=1),
    )


def is_by_id(given: Any) -> bool:
    """Whether this gives a value for each of several owners."""
    return isinstance(given, Mapping) or (hasattr(given, "__len__") and not isinstance(given, str))


def _joined(known: pl.Series, listed: pl.Series) -> pl.Series:
    """The known ids and then the others, under the known ones' type if it can spell them."""
    distinct = encode_ids(listed)[1]
    new = distinct.gather(np.flatnonzero(lookup_ids(known, distinct) < 0))
    if not len(new):
        return known
    if known.dtype.is_numeric():
        alike = pl.Series(as_text(new)).cast(known.dtype, strict=False)
        new = alike if as_text(alike).equals(as_text(new)) else new
    return stack_ids([known, new])


def _padded(categories: Categories | None, size: int) -> Categories | None:
    """With more items, which are in no category."""
    if categories is None or not (lacking := size - len(categories.codes)):
        return categories
    codes = np.pad(categories.codes, (0, lacking), constant_values=len(categories.membership))
    return Categories(codes, np.pad(categories.membership, ((0, 1), (0, 0))), categories.names)


def _catalogue(
    offered: pl.Series,
    listed: pl.Series | None,
    owners: tuple[pl.Series, pl.Series] | None,
    limits: tuple[pl.Series, pl.Series] | None,
) -> tuple[Catalogue, np.ndarray | None]:
    def columns(ids: pl.Series, *stated: tuple[pl.Series, pl.Series] | None) -> ItemColumns:
        cells = (own and take_or_null(own[1], lookup_ids(own[0], ids)) for own in stated)
        return ItemColumns(np.arange(len(ids)), ids, *cells)

    every = offered if listed is None else encode_ids(listed)[1]
    if owners is not None:
        every = _joined(every, owners[0])
    return read_catalogue(columns(offered, owners, limits), columns(every, owners))
