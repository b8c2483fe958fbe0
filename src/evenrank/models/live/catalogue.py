"""The catalogue so far: a table of items, if there is one, and what the lists have added to it."""

import copy
from collections.abc import Iterator

import numpy as np

from evenrank.data.groups import translate
from evenrank.kernels.live.pricing import ItemFacts, StreamRows
from evenrank.kernels.live.totals import MANY_OWNERS, NO_OWNER, UNSEEN
from evenrank.models.live.capacities import RunningCapacities
from evenrank.models.live.names import grown


class RunningCatalogue:
    """It counts as `data.catalogue.read_catalogue` does, and its arrays are those of a `ItemFacts`.

    `several` has the pairs of an item and a provider for items that have more than one, and
    `unnamed` the items of each provider that were counted without their ids. `listed_owners` are
    those of the latest table of items. While `news` is a list, it gathers each new pair, in which
    either may be −1.
    """

    def __init__(self, capacity: int | str | None) -> None:
        usual = float(capacity) if isinstance(capacity, int) else np.inf
        self.capacities = RunningCapacities(usual, np.zeros(0))
        self.owners, self.listed_owners = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.provider_sizes, self.unnamed = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.size = self.n_providers = 0
        self.lists_owners = self.lists_limits = False  # whether a table or a model gave them
        self.is_listed = False  # whether it has even the providers that are in no list
        self.lacks_limits = False  # whether a fit had capacities, which its model does not keep
        self.several: set[tuple[int, int]] = set()
        self.news: list[tuple[int, int]] | None = None

    @property
    def limits(self) -> np.ndarray:
        return self.capacities.limits

    def make_room(self, items: int, providers: int) -> None:
        self.owners = grown(self.owners, items, UNSEEN)
        self.listed_owners = grown(self.listed_owners, items, UNSEEN)
        self.capacities.make_room(items)
        self.provider_sizes = grown(self.provider_sizes, providers, -1)
        self.unnamed = grown(self.unnamed, providers, 0)

    def start_from(self, providers: np.ndarray, sizes: np.ndarray, size: int) -> None:
        """Take sizes alone. Items that are met later are supposed to be among those counted."""
        self.provider_sizes[providers] = self.unnamed[providers] = sizes
        self.size, self.n_providers, self.lists_owners = size, len(providers), True

    @property
    def knows_owners(self) -> bool:
        """Whether an item's id is enough to tell its provider."""
        return self.lists_owners and not self.unnamed.any()

    def market(self) -> ItemFacts:
        arrays = self.owners, self.limits, self.provider_sizes
        return ItemFacts(*arrays, self.size, self.n_providers, self.lists_owners)

    def copy(self) -> "RunningCatalogue":
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(own) for name, own in vars(self).items()})
        return twin

    def learn(self, rows: StreamRows, owner: int) -> None:
        """Take in what one list says."""
        own = slice(rows.starts[owner], rows.starts[owner + 1])
        items, providers, capacities = rows.items[own], rows.providers[own], rows.capacities[own]
        if len(providers) and not len(items):
            items = np.full(len(providers), -1)
        if len(providers):
            is_new = (providers >= 0) | (not self.lists_owners)
            if len(self.owners):
                is_new &= (items < 0) | (self.owners[items] != providers)
            for pair in zip(items[is_new].tolist(), providers[is_new].tolist(), strict=True):
                if self.add(*pair) and self.news is not None:
                    self.news.append(pair)
        if len(stated := np.flatnonzero(~np.isnan(capacities))):
            self.capacities.take_stated(items[stated], capacities[stated])

    def pairs(self) -> Iterator[tuple[int, int]]:
        """All that `add` was told and that still holds."""
        items = np.flatnonzero(self.owners >= NO_OWNER)
        yield from zip(items.tolist(), self.owners[items].tolist(), strict=True)
        yield from sorted(self.several)
        yield from ((-1, own) for own in np.flatnonzero(self.provider_sizes == 0).tolist())

    def take_table(self, items: np.ndarray, providers: np.ndarray) -> None:
        """An item loses its providers to those of a table, unless the last table said the same."""
        owned, named = items[providers >= 0], providers[providers >= 0]
        listed = np.full(len(self.owners), UNSEEN, np.int32)
        listed[owned] = named
        listed[owned[listed[owned] != named]] = MANY_OWNERS
        is_moved = (listed == MANY_OWNERS) | ((listed >= 0) & (listed != self.listed_owners))
        self._disown(is_moved)
        self.listed_owners[owned] = listed[owned]
        self._add_all(items, providers)

    def take_owners(
        self, other: "RunningCatalogue", items: np.ndarray, providers: np.ndarray
    ) -> None:
        """What another knows, whose items and providers have these codes here."""
        listed = other.listed_owners[: len(items)]
        self.take_table(items[listed >= 0], providers[listed[listed >= 0]])
        pairs = np.array(list(other.pairs()), np.int32).reshape(-1, 2)
        pairs = pairs[pairs[:, 0] >= 0]
        self._add_all(items[pairs[:, 0]], translate(pairs[:, 1], providers))
        sizes = other.provider_sizes[: len(providers)]
        for provider in providers[(sizes >= 0) & (self.provider_sizes[providers] < 0)].tolist():
            self.add(-1, provider)
        more = np.clip(sizes - self.provider_sizes[providers], 0, other.unnamed[: len(providers)])
        self.provider_sizes[providers] += more
        self.unnamed[providers] += more
        self.size += int(more.sum())
        self.is_listed |= other.is_listed

    def _add_all(self, items: np.ndarray, providers: np.ndarray) -> None:
        is_new = self.owners[items] != providers
        for pair in zip(items[is_new].tolist(), providers[is_new].tolist(), strict=True):
            self.add(*pair)

    def _disown(self, is_moved: np.ndarray) -> None:
        is_moved = is_moved & (self.owners != NO_OWNER)
        shared = {pair for pair in self.several if is_moved[pair[0]]}
        former = self.owners[is_moved & (self.owners >= 0)].tolist() + [own for _, own in shared]
        for provider in former:
            if self.unnamed[provider]:  # Its size is a model's, to which this item added nothing.
                self.unnamed[provider] += 1
            else:
                self.provider_sizes[provider] -= 1
                self.size -= 1
        self.several -= shared
        self.owners[is_moved] = UNSEEN

    def add(self, item: int, provider: int) -> bool:
        """Whether it is news that the item is this provider's, or no one's."""
        is_new = provider >= 0 and bool(self.provider_sizes[provider] < 0)
        if is_new:
            self.provider_sizes[provider] = 0
            self.n_providers += 1
        if item < 0 or (owner := int(self.owners[item])) == provider:
            return is_new
        if owner in (UNSEEN, NO_OWNER):
            self.owners[item] = provider
        elif provider < 0 or (item, provider) in self.several:
            return False
        else:
            self.several |= {(item, own) for own in (owner, provider) if own >= 0}
            self.owners[item] = MANY_OWNERS
        if provider >= 0 and self.unnamed[provider]:
            self.unnamed[provider] -= 1
            return True
        self.size += owner != NO_OWNER
        if provider >= 0:
            self.provider_sizes[provider] += 1
        return True
