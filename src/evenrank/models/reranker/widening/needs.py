"""What a choice of lists lacks, in terms that any source of pairs can answer."""

from typing import NamedTuple

import numpy as np

from evenrank.data.runs import lay_out, places_in_runs
from evenrank.models.reranker.slots import draws_for


class ItemsNeed(NamedTuple):
    """Some lists should hold more items of a set, such as a group or a category.

    Attributes:
        lists: Their codes.
        items: bool[items], the set.
        parts: For each of `lists`, a position in `lack`.
        lack: The slots that the lists of each part lack together.
    """

    lists: np.ndarray
    items: np.ndarray
    parts: np.ndarray
    lack: np.ndarray

    @classmethod
    def of(cls, lists: np.ndarray, items: np.ndarray, lack: int) -> "ItemsNeed":
        """For lists that are all one part."""
        return cls(lists, items, np.zeros(len(lists), int), np.array([lack]))


class RatioNeed(NamedTuple):
    """Some groups of items trail under a ratio.

    Attributes:
        lists: The codes of the lists that count.
        owners: int[items], each item's group, or UNKNOWN.
        sizes: [groups], the denominators.
        lack: [groups], the slots that each lacks.
    """

    lists: np.ndarray
    owners: np.ndarray
    sizes: np.ndarray
    lack: np.ndarray


class FloorNeed(NamedTuple):
    """Some providers or items are under their floors.

    Attributes:
        lists: The codes of the lists that count.
        owners: int[items], whose floor each item counts toward, or UNKNOWN.
        floors: [owners], in slots.
        lack: [owners], the slots that each lacks.
    """

    lists: np.ndarray
    owners: np.ndarray
    floors: np.ndarray
    lack: np.ndarray


class RoomNeed(NamedTuple):
    """Some lists are short, or hold an item whose owner is over its ceiling.

    Attributes:
        lists: Their codes.
        gaps: For each of them, the slots that are empty or hold such an item.
        room: float[items], how many more slots each item's owner may have.
    """

    lists: np.ndarray
    gaps: np.ndarray
    room: np.ndarray

    def supply(self, order: np.ndarray, count: int) -> np.ndarray:
        """`count` items to deal out: the first of `order`, each as often as it has room."""
        copies = np.clip(self.room[order], 0, len(self.lists)).astype(np.int64)
        copies[np.cumsum(copies) - copies >= count] = 0
        return np.resize(np.repeat(order, copies), count)


Need = ItemsNeed | RatioNeed | FloorNeed | RoomNeed


def by_owner(order: np.ndarray, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The items of `order` with each owner's together, and where each of `count` owners' start."""
    order = order[np.argsort(owners[order], kind="stable")]
    return order, np.searchsorted(owners[order], np.arange(count + 1))


def in_turn(order: np.ndarray, owners: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """`turns[owner]` items of each owner, cycling through its items as they stand in `order`."""
    order, starts = by_owner(order, owners, len(turns))
    owner, step = lay_out(turns)
    return order[starts[owner] + step % np.diff(starts)[owner]]


def dealt(count: int, takers: np.ndarray, deal: int, seed: int) -> np.ndarray:
    """A taker for each of `count` things, evenly, in an order that `deal` and the seed decide."""
    places = np.arange(-(-count // len(takers)) * len(takers))
    shuffled = np.argsort(draws_for(places + (deal << 40), seed), kind="stable")
    return takers[shuffled[:count] % len(takers)]


def best_of_each(owners: np.ndarray, gains: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The positions of each owner's `wanted[owner]` highest gains."""
    order = np.lexsort([-gains, owners])
    return order[places_in_runs(owners[order]) < wanted[owners[order]]]
