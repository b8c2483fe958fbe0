"""The catalogue of a stream: which provider owns each item, and how many items each one has.

A provider's floor is a share of what is on offer, so these sizes set the rate of its dues. They
come from a table of items or a fitted model, and change with updates and as lists bring new items.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter

import numpy as np

from evenrank.data.groups import translate
from evenrank.kernels.live.offsets import ItemFacts, StreamRows
from evenrank.kernels.live.totals import MANY_OWNERS, NO_OWNER, UNSEEN
from evenrank.models.live.lists.blank_items import BlankItems
from evenrank.models.live.market.ages import Ages
from evenrank.models.live.market.capacities import RunningCapacities
from evenrank.models.live.market.dues import Dues
from evenrank.models.live.market.offer import Offer
from evenrank.models.live.market.stock_ledger import FEWEST_ITEMS
from evenrank.models.live.market.update_log import UpdateLog
from evenrank.models.live.names import grown


class RunningCatalogue:
    """The items and providers known so far, counted as `data.catalogue.read_catalogue` counts them.

    Arrays are indexed by the state's codes, and may be longer than the codes in use.

    Attributes:
        owners: int32[items]. A provider's code, or NO_OWNER, MANY_OWNERS or UNSEEN.
        several: The (item, provider) pairs of the items that have MANY_OWNERS.
        listed_owners: int32[items]. The owners according to the latest table of items, or a fit.
        provider_sizes: int64[providers]. Each one's number of items, or -1 if it is not yet seen.
        unnamed: int64[providers]. How many of those items a fitted model counted without their ids.
        size: The number of items. One with several providers counts once for each.
        n_providers: The number of providers seen.
        capacities: The items' capacities.
        offer: The items that are not on offer.
        dues: The rates of the providers' dues.
        updates: What updates have said of items.
        ages: When each item and provider was last a candidate.
        has_listed_owners: Whether a table or a model gave the providers.
        has_listed_limits: Whether a table or a model gave capacities.
        is_listed: Whether the catalogue also has the providers that are in no list.
        table_lacks_owners: Whether, under a floor, the latest table of items had no providers.
        unplaced_in_fit: A fit's `Catalogue.unplaced`, until a table gives the providers.
        fit_had_limits: Whether a fit had capacities, which its model file does not keep.
        grouped_items: The rows of all the tables of items that have given the items' groups.
        blank_items: The items that lists have brought with no group. They are not saved.
        has_ranks: Whether a table of lists had ranks, even if no column of them was named.
        cut_length: The length at which such a table's lists seemed to have been cut, or 0.
        in_table: bool[items], whether the latest table of capacities has each. Empty if none.
        has_shown_unlisted: Whether an item was shown with no capacity, as its table lacked it.
        unshared_pairs: The (item, provider) pairs that other replicas have not been told of, in
            which either may be -1. None if the totals are not shared.
    """

    def __init__(self, capacity: int | str | None, *, renews: bool = False) -> None:
        usual = float(capacity) if isinstance(capacity, int) else np.inf
        self.capacities = RunningCapacities(usual, np.zeros(0), renews=renews)
        self.owners, self.listed_owners = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.provider_sizes, self.unnamed = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.size = self.n_providers = self.grouped_items = 0
        self.has_listed_owners = self.has_listed_limits = self.is_listed = self.fit_had_limits = (
            False
        )
        self.in_table, self.has_shown_unlisted = np.zeros(0, bool), False
        self.blank_items, self.ages = BlankItems(), Ages()
        self.offer, self.dues, self.updates = Offer(), Dues(), UpdateLog()
        self.has_ranks, self.cut_length = False, 0
        self.table_lacks_owners, self.unplaced_in_fit = False, 0
        self.several: set[tuple[int, int]] = set()
        self.unshared_pairs: list[tuple[int, int]] | None = None

    @property
    def limits(self) -> np.ndarray:
        """float64[items], the capacities in force. Infinity is no limit."""
        return self.capacities.limits

    def note_shown(self, items: np.ndarray) -> None:
        """Remember if one of these chosen items has no capacity because its table lacks it.

        Call it before a later list can state that capacity.
        """
        unlimited = items[np.isinf(self.limits[items])]
        if len(self.in_table) and len(unlimited):
            is_new = unlimited.max() >= len(self.in_table)
            self.has_shown_unlisted |= bool(is_new or not self.in_table[unlimited].all())

    def make_room(self, items: int, providers: int) -> None:
        """Grow the arrays to at least so many items and providers. They keep one length each."""
        items = max(items, FEWEST_ITEMS)
        self.owners = grown(self.owners, items, UNSEEN)
        self.listed_owners = grown(self.listed_owners, items, UNSEEN)
        self.capacities.make_room(items)
        self.provider_sizes = grown(self.provider_sizes, providers, -1)
        self.unnamed = grown(self.unnamed, providers, 0)
        self.offer.make_room(items, providers)
        self.dues.make_room(providers)
        self.ages.make_room(items, providers)

    def refresh_offer(self, items: np.ndarray) -> None:
        """Call this for items whose stock may have run out or come back. They may repeat."""
        self.offer.refresh(self, items)

    def start_from(self, providers: np.ndarray, sizes: np.ndarray, size: int) -> None:
        """Take the providers' sizes from a fitted model.

        The items that are added next are taken to be those counted, until `unnamed` runs out. That
        is a guess, unless the model gives them.
        """
        self.provider_sizes[providers] = self.unnamed[providers] = sizes
        self.ages.fitted_sizes[:], self.ages.fitted_sizes[providers] = 0, sizes
        self.size, self.n_providers, self.has_listed_owners = size, len(providers), True
        self.offer.is_stale = True

    def name_items(self, items: np.ndarray, providers: np.ndarray) -> None:
        """After `start_from`, give distinct items their providers (-1 for none) all at once."""
        self.owners[items] = np.where(providers < 0, NO_OWNER, providers)
        named = np.bincount(providers[providers >= 0], minlength=len(self.unnamed))
        uncounted = np.maximum(named - self.unnamed, 0)
        self.provider_sizes += uncounted
        self.unnamed += uncounted - named
        self.ages.fitted_sizes[:] = 0  # No other item can come, to be taken for one of these.
        self.offer.is_stale = True
        self.size = max(self.size, int(np.maximum(self.provider_sizes, 0).sum()))

    @property
    def knows_owners(self) -> bool:
        """Whether an item's id is enough to tell its provider."""
        return self.has_listed_owners and not self.unnamed.any()

    def knows_limits(self, items: np.ndarray) -> bool:
        """Whether a list of these items needs no column of capacities. Some may be new."""
        if self.has_listed_limits:
            return True
        is_known = items.min(initial=0) >= 0 and items.max(initial=0) < len(self.limits)
        return bool(is_known and np.isfinite(self.limits[items]).all())

    def market(self, has_equal_shares: bool) -> ItemFacts:
        """The catalogue as the kernel takes it, once its dues are settled."""
        dues, on_offer = self.dues, self.dues.rate_total
        if not has_equal_shares:  # Items of no provider are on offer too.
            on_offer += self.size - self.offer.n_withheld - dues.count_total
        stock = self.capacities
        arrays = self.owners, stock.limits, stock.ledger, stock.pace, stock.withheld_rows
        return ItemFacts(*arrays, self.provider_sizes, dues.rates, on_offer, self.has_listed_owners)

    def copy(self, capacities: RunningCapacities | None = None) -> "RunningCatalogue":
        """A copy that shares no array with this one, perhaps with other `capacities`."""
        twin, given = copy.copy(self), {"capacities": capacities} if capacities else {}
        for name, value in vars(self).items():
            setattr(twin, name, given.get(name) or copy.copy(value))
        return twin

    def glimpse(self) -> "RunningCatalogue":
        """A copy for the checks, which takes no time in proportion to the items.

        It shares their arrays, so it may show later showings too. Of those the checks read each
        item's peak, which only rises.
        """
        twin = copy.copy(self)
        twin.capacities, twin.ages = self.capacities.glimpse(), self.ages.glimpse()
        twin.dues = copy.copy(self.dues)
        return twin

    def learn(self, rows: StreamRows, index: int, is_updated: Callable[[int], bool]) -> None:
        """Add the items, providers and capacities that list `index` of `rows` states.

        An item that `is_updated` keeps the providers that it has.
        """
        span = slice(rows.starts[index], rows.starts[index + 1])
        items, providers, capacities = rows.items[span], rows.providers[span], rows.capacities[span]
        if len(providers) and not len(items):
            items = np.full(len(providers), -1)
        if len(providers):
            is_new = (providers >= 0) | (not self.has_listed_owners)
            if len(self.owners):
                is_new &= (items < 0) | (self.owners[items] != providers)
            for pair in zip(items[is_new].tolist(), providers[is_new].tolist(), strict=True):
                if not is_updated(pair[0]) and self.add(*pair) and self.unshared_pairs is not None:
                    self.unshared_pairs.append(pair)
        if len(stated := np.flatnonzero(~np.isnan(capacities))):
            items, capacities = items[stated], capacities[stated]
            with self.learning_capacities(items):
                self.capacities.take_stated(items, capacities)

    @contextmanager
    def learning_capacities(self, items: np.ndarray) -> Iterator[None]:
        """Around a block that gives these items capacities.

        Those that were shown while theirs was missing, and not while they had none, are then held
        to it. A capacity of 0 is news of a sell-out, and says nothing of what was missing.
        """
        is_missing = self.fit_had_limits or self.has_shown_unlisted
        unknown = items[np.isinf(self.limits[items])] if is_missing else items[:0]
        yield
        self.refresh_offer(items)
        if len(unknown):
            self.capacities.judge_showings(unknown[self.limits[unknown] > 0])

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The items and providers from which `add_all` rebuilds the owners. -1 stands for none."""
        items = np.flatnonzero(self.owners >= NO_OWNER)
        shared = np.array(sorted(self.several), np.int64).reshape(-1, 2)
        empty = np.flatnonzero(self.provider_sizes == 0)
        return (
            np.concatenate([items, shared[:, 0], np.full(len(empty), -1)]),
            np.concatenate([self.owners[items], shared[:, 1], empty]),
        )

    def pairs_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `pairs`, for some distinct items."""
        owners = self.owners[items]
        sole, with_several = items[owners >= NO_OWNER], {*items[owners == MANY_OWNERS].tolist()}
        shared = [pair for pair in self.several if pair[0] in with_several] if with_several else []
        shared_items, sharers = np.array(shared, np.int64).reshape(-1, 2).T
        return np.append(sole, shared_items), np.append(self.owners[sole], sharers)

    def move(self, items: np.ndarray, providers: np.ndarray) -> None:
        """Give the items of these pairs their providers, in place of those that they had."""
        moved, offer = _distinct(items), self.offer
        offer.flip(self, moved[offer.is_off[moved]])
        owned, former = self.pairs_of(moved)
        is_kept = np.isin(owned << 32 | former, items.astype(np.int64) << 32 | providers)
        # `add_all` takes a pair that stays from the unnamed items again.
        np.add.at(self.unnamed, former[is_kept], 1)
        np.subtract.at(self.provider_sizes, former[~is_kept & (former >= 0)], 1)
        self.size -= int(np.count_nonzero(~is_kept))
        self.several.difference_update(zip(owned.tolist(), former.tolist(), strict=True))
        self.owners[moved] = UNSEEN
        offer.touch(former.tolist())
        self.add_all(items, providers)
        self.refresh_offer(moved)

    def drop_owners(self, items: np.ndarray) -> None:
        """Take distinct items out of the catalogue, and leave their stock as it is."""
        self.offer.flip(self, items[self.offer.is_off[items]])
        owned, former = self.pairs_of(items)
        np.subtract.at(self.provider_sizes, former[former >= 0], 1)
        self.size -= len(owned)
        if self.several:
            self.several.difference_update(zip(owned.tolist(), former.tolist(), strict=True))
        self.owners[items] = self.listed_owners[items] = UNSEEN
        self.offer.touch(_distinct(former).tolist())

    def take_table(self, items: np.ndarray, providers: np.ndarray) -> None:
        """Take the rows of a table of items, as parallel arrays of codes.

        The table's providers replace those known of an item, unless the previous table said the
        same. So giving one table twice does not undo a second provider that a list has added.
        """
        owned, named = items[providers >= 0], providers[providers >= 0]
        listed = np.full(len(self.owners), UNSEEN, np.int32)
        listed[owned] = named
        listed[owned[listed[owned] != named]] = MANY_OWNERS
        is_moved = (listed == MANY_OWNERS) | ((listed >= 0) & (listed != self.listed_owners))
        self._disown(is_moved)
        self.listed_owners[owned] = listed[owned]
        self.add_all(items, providers)

    def take_owners(
        self, other: "RunningCatalogue", items: np.ndarray, providers: np.ndarray
    ) -> None:
        """Merge in another catalogue. `items` and `providers` map its codes to this one's."""
        listed = other.listed_owners[: len(items)]
        self.take_table(items[listed >= 0], providers[listed[listed >= 0]])
        their_items, their_providers = other.pairs()
        self.add_all(translate(their_items, items), translate(their_providers, providers))
        sizes = other.provider_sizes[: len(providers)]
        seen = providers[sizes >= 0]
        self.add_all(np.full(len(seen), -1), seen)
        more = np.clip(sizes - self.provider_sizes[providers], 0, other.unnamed[: len(providers)])
        self.provider_sizes[providers] += more
        self.unnamed[providers] += more
        self.size += int(more.sum())
        self.is_listed |= other.is_listed
        self.table_lacks_owners = other.table_lacks_owners
        self.unplaced_in_fit = other.unplaced_in_fit

    def add_all(self, items: np.ndarray, providers: np.ndarray) -> None:
        """`add` each pair of two parallel arrays."""
        unseen = providers[providers >= 0]
        unseen = _distinct(unseen[self.provider_sizes[unseen] < 0])
        self.provider_sizes[unseen] = 0
        self.n_providers += len(unseen)
        items, providers = items[items >= 0], providers[items >= 0]
        self.offer.is_stale |= bool(self.offer.is_off[items].any())
        # An item that is new, or that has had no provider, gets one of those that are named.
        for former, rows in [(UNSEEN, np.ones(len(items), bool)), (NO_OWNER, providers >= 0)]:
            is_free = self.owners[items[rows]] == former
            free = items[rows][is_free]
            self.owners[free] = providers[rows][is_free]
            self._count(self.owners[_distinct(free)], are_new=former == UNSEEN)
        is_further = (providers >= 0) & (self.owners[items] != providers)
        items, providers = items[is_further], providers[is_further]
        further = set(zip(items.tolist(), providers.tolist(), strict=True)) - self.several
        sole = items[self.owners[items] >= 0]
        self.several.update(further, zip(sole.tolist(), self.owners[sole].tolist(), strict=True))
        self.owners[items] = MANY_OWNERS
        self._count(np.fromiter(map(itemgetter(1), further), np.int64), are_new=True)

    def _count(self, providers: np.ndarray, *, are_new: bool) -> None:
        """Count one more item for each of `providers`, unless a model has counted it already.

        Items that `are_new` also add to the size of the catalogue, even with a provider of -1.
        """
        codes, counts = np.unique(providers[providers >= 0], return_counts=True)
        counted = np.minimum(counts, self.unnamed[codes])
        self.unnamed[codes] -= counted
        self.provider_sizes[codes] += counts - counted
        self.offer.touch(codes.tolist())
        self.size += are_new * (len(providers) - int(counted.sum()))

    def _disown(self, is_moved: np.ndarray) -> None:
        """Take the items that are marked in bool[items] away from their providers."""
        is_moved = is_moved & (self.owners != NO_OWNER)
        shared = {pair for pair in self.several if is_moved[pair[0]]}
        sharers = np.fromiter(map(itemgetter(1), shared), np.int64)
        former = np.append(self.owners[is_moved & (self.owners >= 0)], sharers)
        lost = np.bincount(former, minlength=len(self.unnamed))
        # The size of a provider with unnamed items is a model's, to which these added nothing.
        unnamed = np.where(self.unnamed > 0, lost, 0)
        self.unnamed += unnamed
        self.provider_sizes -= lost - unnamed
        self.size -= int((lost - unnamed).sum())
        self.several -= shared
        self.owners[is_moved] = UNSEEN
        self.offer.is_stale = True

    def add(self, item: int, provider: int) -> bool:
        """Record that an item belongs to a provider, and return whether that was new.

        An item of -1 only makes the provider known. A provider of -1 is none.
        """
        is_new = provider >= 0 and bool(self.provider_sizes[provider] < 0)
        if is_new:
            self.provider_sizes[provider] = 0
            self.n_providers += 1
            self.offer.lacks_ids[provider] |= item < 0
            self.offer.touch([provider])
        if item < 0 or (owner := int(self.owners[item])) == provider:
            return is_new
        if owner in (UNSEEN, NO_OWNER):
            self.owners[item] = provider
        elif provider < 0 or (item, provider) in self.several:
            return False
        else:
            self.several |= {(item, code) for code in (owner, provider) if code >= 0}
            self.owners[item] = MANY_OWNERS
        self.offer.touch([provider])
        self.offer.is_stale |= bool(self.offer.is_off[item])
        if provider >= 0 and self.unnamed[provider]:
            self.unnamed[provider] -= 1
            return True
        self.size += owner != NO_OWNER
        if provider >= 0:
            self.provider_sizes[provider] += 1
        return True


def _distinct(codes: np.ndarray) -> np.ndarray:
    """The distinct codes, sorted. From NumPy 2.3 on, `np.unique` hashes, and takes far longer."""
    codes = np.sort(codes)
    return codes[np.diff(codes, prepend=-1) > 0]
