"""What a target can say of a recommender's users and items, read from side tables or by id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, ItemColumns, read_catalogue
from evenrank.data.categories import Categories
from evenrank.data.columns import lookup_column
from evenrank.data.frames import take_or_null
from evenrank.data.groups import CROSSED, UNKNOWN, Groups, match_names
from evenrank.data.id_column import IdColumn
from evenrank.data.ids import as_text, encode_ids, lookup_ids, stack_ids
from evenrank.data.interactions import Interactions
from evenrank.data.sides import read_side, side_key
from evenrank.errors import InputError, listing, note, option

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
    table = read_side(items, "item", None, known.items.name, spelled)
    goods = _Side("item", known.items, table)
    people = _Side("user", user_ids, read_side(users, "user", None, user_ids.name))
    listed, owners = goods.keys, None
    if provider is not None:
        owners = goods.stated(provider, "provider")
        listed = _joined(known.items, owners[0]) if listed is None else listed
    offered = known.items if listed is None or not offers_new else _joined(known.items, listed)
    if group is None and known.item_groups is not None and len(offered) > len(known.items):
        group = goods.columns_of(known.item_groups)
        if group is None and needs_groups:
            note(
                f"{len(offered) - len(known.items):,} items that nobody has interacted with are "
                f"not offered, as their groups are not known; give those with {option('group')}"
            )
            offered = known.items
    goods, codes = replace(goods, ids=offered), np.arange(len(offered))
    is_known = codes < len(known.items)
    item_groups = known.item_groups
    if item_groups is not None and not is_known.all():
        item_groups = item_groups.take(np.where(is_known, codes, UNKNOWN))
    categories = goods.categories(category) or _padded(known.categories, len(offered))
    catalogue, providers = None, None
    if provider is not None or offers_new:
        limits = None if capacity is None else goods.stated(capacity, "capacity")
        catalogue, providers = _catalogue(offered, listed, owners, limits)
    return Marketplace(
        items=offered,
        item_groups=goods.groups(group) or item_groups,
        categories=categories,
        providers=providers,
        catalogue=catalogue,
        user_groups=people.groups(user_group) or known.user_groups,
        segments=people.groups(by, min_groups=1),
    )


@dataclass(frozen=True)
class _Side:
    """The `ids` of users or of items, and any side `table` of them."""

    role: str
    ids: pl.Series
    table: pl.DataFrame | None

    @property
    def keys(self) -> pl.Series | None:
        if self.table is None:
            return None
        keys = self.table[side_key(self.table, self.role, self.ids.name)]
        self._check_matched(keys, f"the table of {self.role}s")
        return keys

    def groups(self, given: Any, min_groups: int = 2) -> Groups | None:
        return IdColumn(self.role, self.ids).groups(self._by_id(given), min_groups=min_groups)

    def categories(self, given: Any) -> Categories | None:
        found = IdColumn(self.role, self.ids).categories(self._by_id(given))
        return _padded(found, len(self.ids))

    def stated(self, given: Any, name: str) -> tuple[pl.Series, pl.Series]:
        """Distinct ids, whether among its own or not, and the one value of each."""
        ids, values = IdColumn(self.role, self.ids).stated(self._by_id(given), name)
        self._check_matched(ids, option(name))
        return ids, values

    def columns_of(self, groups: Groups) -> list[str] | None:
        """The table's columns that these groups came from, if it has them and they agree."""
        names = groups.attribute.split(CROSSED)
        if self.table is None or not all(lookup_column(self.table, name) for name in names):
            return None
        found = IdColumn(self.role, self.ids).groups_by_id(self._by_id(names), 0)
        agree = np.array_equal(found.recode(groups.names).codes, groups.codes)
        return names if agree and (match_names(groups.absent, found.absent) >= 0).all() else None

    def _by_id(self, given: Any) -> Any:
        """Named columns as a frame by id. Any other form stays as it is."""
        names = IdColumn.column_names(given, [], len(self.ids))
        if not names:
            return None if isinstance(given, list | tuple) and not given else given
        if self.table is None or (keys := self.keys) is None:
            raise InputError(
                f"give the table that has the column {listing(names)} with "
                f"{option(self.role + 's')}"
            )
        columns = [lookup_column(self.table, name) for name in names]
        if None in columns:
            raise InputError(
                f"no column {names[columns.index(None)]!r} in the table of {self.role}s; found "
                f"{listing(self.table.columns, 30)}"
            )
        # The key may be a value too, as when each item is its own provider.
        values = [self.table[str(own)] for own in dict.fromkeys(columns)]
        values = [own.alias(f"{own.name} ") if own.name == self.role else own for own in values]
        return pl.DataFrame([keys.alias(self.role), *values])

    def _check_matched(self, keys: pl.Series, where: str) -> None:
        if (lookup_ids(self.ids, keys) < 0).all():
            raise InputError(
                f"no id in {where} ({listing(keys[:3])}, ...) matches one of the interactions' "
                f"{self.role}s ({listing(self.ids[:3])}, ...)"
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
