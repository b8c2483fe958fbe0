"""The catalogue so far: a table of items, if there is one, and what the lists have added to it."""

import copy

import numpy as np

from evenrank.kernels.live.pricing import ItemFacts, StreamRows
from evenrank.kernels.live.totals import MANY_OWNERS, NO_OWNER, UNSEEN
from evenrank.models.live.names import grown


class RunningCatalogue:
    """It counts as `data.catalogue.read_catalogue` does, and its arrays are those of a `ItemFacts`.

    `several` has the pairs of an item and a provider for items that have more than one, and
    `unnamed` the items of each provider that were counted without their ids. While
    `news` is a list, it gathers each new pair, in which either may be −1, and `revised` each item
    that was given a capacity.
    """

    def __init__(self, capacity: int | str | None) -> None:
        self.usual_limit = float(capacity) if isinstance(capacity, int) else np.inf
        self.owners, self.limits = np.zeros(0, np.int32), np.zeros(0)
        self.provider_sizes, self.unnamed = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.size = self.n_providers = 0
        self.lists_owners = self.lists_limits = False  # whether a table of items gave them
        self.several: set[tuple[int, int]] = set()
        self.news: list[tuple[int, int]] | None = None
        self.revised: set[int] = set()

    def make_room(self, items: int, providers: int) -> None:
        self.owners = grown(self.owners, items, UNSEEN)
        self.limits = grown(self.limits, items, self.usual_limit)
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
            self.limits[items[stated]] = capacities[stated]
            if self.news is not None:
                self.revised.update(items[stated].tolist())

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
