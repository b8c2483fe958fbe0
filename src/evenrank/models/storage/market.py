"""The records of what a recommender knows about its users and items, such as their groups."""

from dataclasses import replace
from typing import Self

import numpy as np

from evenrank.data.catalogue import Catalogue
from evenrank.data.categories import Categories
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import lookup_ids, stack_ids
from evenrank.data.marketplace import Marketplace
from evenrank.data.unknown_values import keeping
from evenrank.errors import InputError
from evenrank.fairness.target import Target
from evenrank.models.storage.arrays import ArrayReader, ArrayWriter
from evenrank.models.storage.schema import Record


class GroupsRecord(Record):
    """`Groups` of users or items. Their codes are an array, under the `name` that is given."""

    names: list[str]
    attribute: str
    absent: list[str]
    unknown: list[str]

    @classmethod
    def of(cls, groups: Groups | None, name: str, arrays: ArrayWriter) -> Self | None:
        if groups is None:
            return None
        arrays.add(name, groups.codes)
        return cls(
            names=list(groups.names),
            attribute=groups.attribute,
            absent=list(groups.absent),
            unknown=list(groups.unknown),
        )


def restore_groups(
    record: GroupsRecord | None, name: str, arrays: ArrayReader, size: int
) -> Groups | None:
    """The groups of `size` users or items, whose codes are the array `name`."""
    if record is None:
        if name in arrays:
            raise InputError(f"its groups {name!r} have no names")
        return None
    return Groups(
        codes=arrays.array(name, np.int32, [size], UNKNOWN, len(record.names)),
        names=tuple(record.names),
        attribute=record.attribute,
        absent=tuple(record.absent),
        unknown=tuple(keeping([*record.names, *record.absent], record.unknown)),
    )


class MarketRecord(Record):
    """What the `Marketplace` of a target adds to the one that the model was trained on.

    Groups are null where they are those of the training data. `categories` holds their names.

    Arrays:
        market.items: The ids of any items that can be offered and were not in the training data.
        market.providers: [items], each item's index into the ids `market.provider_ids`.
        market.capacities: [items], each item's capacity, or -1 for none.
        market.unlisted: [items], 1 if the table of capacities lacked the item. Absent if none is.
        categories.codes: [items], each item's row of `categories.membership` [rows, categories].
    """

    item_groups: GroupsRecord | None
    user_groups: GroupsRecord | None
    segments: GroupsRecord | None
    categories: list[str] | None

    @classmethod
    def of(cls, market: Marketplace, trained: Marketplace, arrays: ArrayWriter) -> Self:
        if len(market.items) > len(trained.items):
            arrays.add_ids("market.items", market.items[len(trained.items) :])
        if (categories := market.categories) is not None:
            arrays.add("categories.codes", categories.codes)
            arrays.add("categories.membership", categories.membership.astype(np.uint8))
        if (catalogue := market.catalogue) is not None:
            if market.providers is not None:
                arrays.add("market.providers", market.providers)
                arrays.add_ids("market.provider_ids", catalogue.provider_ids)
            if catalogue.capacities is not None:
                arrays.add_capacities("market.capacities", catalogue.capacities)
            if catalogue.unlisted is not None and catalogue.unlisted.any():
                arrays.add("market.unlisted", catalogue.unlisted.astype(np.uint8))
        item_groups = None if market.item_groups is trained.item_groups else market.item_groups
        user_groups = None if market.user_groups is trained.user_groups else market.user_groups
        return cls(
            item_groups=GroupsRecord.of(item_groups, "market.item_groups", arrays),
            user_groups=GroupsRecord.of(user_groups, "market.user_groups", arrays),
            segments=GroupsRecord.of(market.segments, "market.segments", arrays),
            categories=None if categories is None else list(categories.names),
        )

    def restore(
        self, arrays: ArrayReader, trained: Marketplace, n_users: int, target: Target
    ) -> Marketplace:
        """The marketplace. Its catalogue lacks the providers' sizes, which the offsets hold."""
        items, trained_groups = trained.items, trained.item_groups
        if "market.items" in arrays:
            new_items = arrays.ids("market.items")
            if (lookup_ids(items, new_items) >= 0).any():
                raise InputError("it lists an item twice")
            # The training data's groups do not cover the new items.
            items, trained_groups = stack_ids([items, new_items]), None
        item_groups = restore_groups(self.item_groups, "market.item_groups", arrays, len(items))
        user_groups = restore_groups(self.user_groups, "market.user_groups", arrays, n_users)
        market = Marketplace(
            items=items,
            item_groups=item_groups or trained_groups,
            user_groups=user_groups or trained.user_groups,
            segments=restore_groups(self.segments, "market.segments", arrays, n_users),
            categories=self._categories(arrays, len(items)),
        )
        target.check_roles(
            user_group=market.user_groups, group=market.item_groups, category=market.categories
        )
        return _with_catalogue(market, arrays, target)

    def _categories(self, arrays: ArrayReader, n_items: int) -> Categories | None:
        if self.categories is None:
            return None
        shape = [None, len(self.categories)]
        membership = arrays.array("categories.membership", np.uint8, shape, 0, 2)
        codes = arrays.array("categories.codes", np.int32, [n_items], 0, len(membership))
        return Categories(codes, membership.astype(bool), tuple(self.categories))


def _with_catalogue(market: Marketplace, arrays: ArrayReader, target: Target) -> Marketplace:
    """Add the providers and capacities that the target needs, if it needs any."""
    if not target.needs("provider") and target.capacity is None:
        return market
    n_items = len(market.items)
    catalogue, providers = Catalogue(size=n_items, item_ids=market.items), None
    if target.needs("provider"):
        ids = arrays.ids("market.provider_ids")
        providers = arrays.array("market.providers", np.int32, [n_items], UNKNOWN, len(ids))
        catalogue = replace(catalogue, provider_ids=ids)
    if target.roles.capacity is not None:
        catalogue = replace(catalogue, capacities=arrays.capacities("market.capacities", n_items))
        if "market.unlisted" in arrays:
            unlisted = arrays.array("market.unlisted", np.uint8, [n_items], 0, 2)
            catalogue = replace(catalogue, unlisted=unlisted.astype(bool))
    return replace(market, providers=providers, catalogue=catalogue)
