"""`Marketplace`: the coded attributes of a recommender's users and items, for a target or audit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue, ItemColumns, read_catalogue
from evenrank.data.categories import Categories
from evenrank.data.columns import lookup_column
from evenrank.data.entities import Entities, EntityKind
from evenrank.data.entity_reader import (
    AttributeLike,
    EntityReader,
    check_counted_from_zero,
    read_side,
)
from evenrank.data.frames import TableLike, is_column
from evenrank.data.groups import CROSSED, Groups
from evenrank.data.ids import encode_ids, extend_ids
from evenrank.data.interactions import Interactions
from evenrank.errors import InputError, note, option


@dataclass(frozen=True, kw_only=True)
class Marketplace:
    """The items that a recommender can offer, and what is known of them and of its users.

    Attributes:
        items: The ids of the trained items, followed by any that have no interactions.
        item_groups: [item].
        categories: [item].
        providers: [item], codes into the catalogue's providers, or UNKNOWN.
        catalogue: The providers' sizes and the items' capacities.
        user_groups: [user].
        segments: [user].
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
        """What was read together with the interactions."""
        return cls(
            items=data.items,
            item_groups=data.item_groups,
            categories=data.categories,
            user_groups=data.user_groups,
        )

    def with_all_named(self) -> "Marketplace":
        """A copy whose absent groups are groups with no members, so that checks count them."""
        return replace(
            self,
            item_groups=self.item_groups and self.item_groups.with_all_named(),
            user_groups=self.user_groups and self.user_groups.with_all_named(),
            segments=self.segments and self.segments.with_all_named(),
        )

    def describe(self, rows: Candidates, users: np.ndarray) -> Candidates:
        """Give candidates their items' and users' attributes. `users` has each list's user code."""
        items = np.asarray(rows.items)
        return replace(
            rows,
            groups=self.item_groups and self.item_groups.take(items),
            categories=self.categories and self.categories.take(items),
            providers=None if self.providers is None else self.providers.take(items),
            catalogue=self.catalogue,
            user_groups=self.user_groups and self.user_groups.take(users),
            segments=self.segments and self.segments.take(users[rows.queries]),
        )

    def as_one_list(self, user: np.ndarray) -> Candidates:
        """Every item, as the candidates of one list. `user` holds its user's code; int[1]."""
        items = np.arange(len(self.items), dtype=np.int32)
        rows = Candidates(queries=np.zeros_like(items), n_queries=1, items=items)
        return self.describe(rows, user)


def read_marketplace(
    user_ids: pl.Series,
    known: Marketplace,
    *,
    users: TableLike | None = None,
    items: TableLike | None = None,
    group: AttributeLike | None = None,
    user_group: AttributeLike | None = None,
    category: AttributeLike | None = None,
    provider: AttributeLike | None = None,
    capacity: AttributeLike | None = None,
    by: AttributeLike | None = None,
    offers_new: bool = False,
    needs_groups: bool = False,
    needs_user_groups: bool = False,
) -> Marketplace:
    """Add attributes, given by id or as columns of side tables, to what is `known` from training.

    The catalogue is the table `items`, or else the trained items and those that `provider` lists.
    With `offers_new`, its items that have no interactions can be offered too, unless the target
    `needs_groups` and their groups are not known. A side table is refused if it contradicts the
    trained groups of a side whose groups the target needs.
    """
    group, user_group, category, by = map(_unless_empty, (group, user_group, category, by))
    provider_column = provider if isinstance(provider, str) else None
    of_items = [group, category, provider, capacity, _columns_of(known.item_groups)]
    item_reader = _reader("item", known.items, items, of_items, provider_column)
    user_reader = _reader("user", user_ids, users, [user_group, by, _columns_of(known.user_groups)])
    owners = item_reader.single(provider, "provider")
    capacities = item_reader.single(capacity, "capacity")
    listed = item_reader.side_keys()
    if listed is None and owners is not None:
        listed = extend_ids(known.items, owners.ids)
    offered = extend_ids(known.items, listed) if offers_new and listed is not None else known.items
    side_groups = side_user_groups = None
    if group is None:
        side_groups = _source_of(known.item_groups, item_reader, needs_groups)
    if user_group is None:
        side_user_groups = _source_of(known.user_groups, user_reader, needs_user_groups)
    n_new = len(offered) - len(known.items)
    if n_new and needs_groups and known.item_groups and group is None and side_groups is None:
        # Counted in no group, they could slip under a group's ceiling.
        note(
            f"{n_new:,} items that nobody has interacted with are not offered, as their groups are "
            f"not known; give those with {option('group')}"
        )
        offered = known.items
    catalogue, providers = None, None
    if provider is not None or offers_new:
        catalogue, providers = _catalogue(offered, listed, owners, capacities)
        unlisted = None  # An item that a mapping leaves out has no limit.
        if capacities is not None and isinstance(capacity, str):
            unlisted = capacities.positions(offered) < 0
        catalogue = replace(catalogue, unlisted=unlisted)
    item_reader = replace(item_reader, ids=offered)
    item_groups = item_reader.groups(group) or _extended(known.item_groups, side_groups, offered)
    categories = item_reader.categories(category) or known.categories
    return Marketplace(
        items=offered,
        item_groups=item_groups,
        categories=categories and categories.padded(len(offered)),
        providers=providers,
        catalogue=catalogue,
        user_groups=user_reader.groups(user_group)
        or _extended(known.user_groups, side_user_groups, user_ids),
        segments=user_reader.groups(by, min_groups=1),
    )


def is_by_id(given: object) -> bool:
    """Whether an argument such as `capacity=` has a value for each item, and not one for all."""
    return is_column(given) or isinstance(given, Mapping)


def _unless_empty(given: AttributeLike | None) -> AttributeLike | None:
    """An empty list names no column, which is the same as leaving the argument out."""
    return None if isinstance(given, list | tuple) and not given else given


def _reader(
    kind: EntityKind,
    ids: pl.Series,
    side_table: TableLike | None,
    attributes: list[AttributeLike | None],
    id_column: str | None = None,
) -> EntityReader:
    side = read_side(side_table, kind, None, ids.name, id_column, attributes=attributes)
    # These are the ids that a matrix gives.
    if ids.name == kind and ids.dtype.is_integer() and (ids[0], ids[-1]) == (0, len(ids) - 1):
        check_counted_from_zero(side, kind, len(ids))
    return EntityReader(kind, ids, side)


def _columns_of(trained: Groups | None) -> list[str]:
    """The names of the columns that groups were read from."""
    return [] if trained is None else trained.attribute.split(CROSSED)


def _source_of(trained: Groups | None, reader: EntityReader, is_needed: bool) -> Entities | None:
    """The side table's columns that the `trained` groups came from, if it has them unchanged."""
    if trained is None or reader.side is None:
        return None
    names = _columns_of(trained)
    if not all(lookup_column(reader.side, name) for name in names):
        return None
    if (entities := reader.read(names, "group")) is not None:
        groups = entities.groups(reader.ids, min_groups=0)
        if np.array_equal(groups.recode(trained.names).codes, trained.codes):
            return entities
    differs = (
        f"the table of {reader.kind}s has other values of {trained.attribute!r} than the model "
        "was trained with"
    )
    if is_needed:
        raise InputError(
            f"{differs}, so the target could mean either; train with these values, or leave "
            "that column out"
        )
    note(f"{differs}, and they are not used")
    return None


def _extended(trained: Groups | None, source: Entities | None, ids: pl.Series) -> Groups | None:
    """The `trained` groups for all `ids`. A new id's group comes from `source`, or is unknown."""
    if trained is None:
        return None
    if source is not None:
        groups = source.groups(ids, min_groups=0).without(trained.unknown)
        return groups.with_absent([*groups.absent, *trained.names, *trained.absent])
    codes = np.arange(len(ids))
    is_trained = codes < len(trained.codes)
    return trained if is_trained.all() else trained.take(np.where(is_trained, codes, -1))


def _catalogue(
    offered: pl.Series,
    listed: pl.Series | None,
    owners: Entities | None,
    capacities: Entities | None,
) -> tuple[Catalogue, np.ndarray | None]:
    """The catalogue, and the provider of each offered item. The other listed ones count too."""

    def values(entities: Entities | None, ids: pl.Series) -> pl.Series | None:
        return None if entities is None else entities.values(entities.positions(ids), exact=True)[0]

    every = offered if listed is None else encode_ids(listed)[1]
    if owners is not None:
        every = extend_ids(every, owners.ids)
    return read_catalogue(
        ItemColumns(
            np.arange(len(offered)), offered, values(owners, offered), values(capacities, offered)
        ),
        ItemColumns(np.arange(len(every)), every, values(owners, every), values(capacities, every)),
    )
