"""Facts: what replicas tell each other apart from totals, in keys whose amounts mean nothing.

The key of a fact is the JSON text of `[kind, null, *parts]`. Of the facts of one kind about one
subject, the latest holds, and the keys of the others are deleted. `sharing.FACTS` lists the kinds.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from evenrank.models.live.market.capacities import precedence
from evenrank.models.live.snapshot import SPELLED_AXES
from evenrank.models.live.state import LiveState

Parts = Sequence[Any]
Codes = tuple[int, ...]
# A fact's subject, and a sort key that is highest for the fact about it that holds. A subject has
# the keys of items and providers, as their codes can change.
Rank = tuple[Hashable, tuple[Any, ...]]
# By kind and subject, the sort key and the store's key of the fact that holds.
Latest = dict[tuple[str, Hashable], tuple[tuple[Any, ...], str]]


class Facts(ABC):
    """One kind of fact, for one replica. Every call holds the state's lock.

    Its constructor is where to begin recording the changes that `unsent` gives.
    """

    kind: ClassVar[str]
    n_parts: ClassVar[int]

    def __init__(self, state: LiveState) -> None:
        self.state = state

    @abstractmethod
    def unsent(self) -> Iterable[Parts]:
        """The parts of each fact that has not been sent. They then count as sent."""

    def is_sound(self, parts: Parts) -> bool:
        """Whether a replica could have written these parts. A TypeError or ValueError is a no."""
        return True

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        """The codes of the names in each fact. It may fail, and changes nothing but the names."""
        return [()] * len(facts)

    @abstractmethod
    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        """Take each fact in, unless a later one is known. They may be this replica's own."""

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        """Its place among its rivals, or None if no later fact replaces it."""
        return None

    def after_receiving(self) -> None:  # noqa: B027
        """Called once all the facts and totals of an exchange have been taken in."""


class AboutItems(Facts):
    """A kind of fact whose only name is its first part, an item's id."""

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        return list(zip(self.state.items.codes([parts[0] for parts in facts]).tolist()))


class Spellings(Facts):
    """`[axis, spelling]`: how a name was first spelled."""

    kind, n_parts = "name", 2

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._sent = dict.fromkeys(SPELLED_AXES, 0)

    def unsent(self) -> Iterable[Parts]:
        names, sent = self.state.names, self._sent
        self._sent = {axis: len(names[axis]) for axis in sent}
        return [(axis, name) for axis, count in sent.items() for name in names[axis].names[count:]]

    def is_sound(self, parts: Parts) -> bool:
        return parts[0] in SPELLED_AXES

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        return [(self.state.names[axis].code(name),) for axis, name in facts]

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        """Giving the names their codes was all."""


class Owners(Facts):
    """`[item, provider]`: a provider that a list gave an item. Either may be ""."""

    kind, n_parts = "owner", 2

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        state.catalogue.unshared_pairs = []

    def unsent(self) -> Iterable[Parts]:
        names, catalogue = self.state.names, self.state.catalogue
        items, providers = names["item"].keys, names["provider"].keys
        pairs, catalogue.unshared_pairs = catalogue.unshared_pairs or [], []
        return [
            (items[item] if item >= 0 else "", providers[owner] if owner >= 0 else "")
            for item, owner in pairs
        ]

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        items = self.state.items.codes([item for item, _ in facts])
        providers = self.state.providers.codes([provider for _, provider in facts])
        return list(zip(items.tolist(), providers.tolist(), strict=True))

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return tuple(parts), ()  # It has no rival, but has to be found when a name is forgotten.

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        catalogue, column = self.state.catalogue, self.state.settings.roles.provider
        items, providers = np.fromiter(chain.from_iterable(codes), np.int64).reshape(-1, 2).T
        for provider in providers[(items < 0) & (providers >= 0)].tolist():
            catalogue.add(-1, provider)
            catalogue.offer.lacks_ids[provider] = True
            catalogue.offer.touch([provider])
        is_plain = items >= 0
        if catalogue.updates:
            is_plain &= np.array(
                [(item, column) not in catalogue.updates for item, _ in facts], bool
            )
        items, providers = items[is_plain], providers[is_plain]
        if (is_news := catalogue.owners[items] != providers).any():
            catalogue.add_all(items[is_news], providers[is_news])


class StatedLimits(AboutItems):
    """`[item, stamp, limit, listed]`: a capacity that a list stated."""

    kind, n_parts = "limit", 4

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        assert state.journal is not None
        self._journal, state.catalogue.capacities.revised = state.journal, set()

    def unsent(self) -> Iterable[Parts]:
        items, capacities = self.state.names["item"].keys, self.state.catalogue.capacities
        revised, capacities.revised = capacities.revised or (), set()
        return [(items[at], *capacities.statements[at].item()) for at in revised]

    def is_sound(self, parts: Parts) -> bool:
        _, stamp, limit, listed = parts
        return bool(0 <= stamp < 2**62 and limit >= 0 and listed >= 0)

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        pairs = zip(codes, facts, strict=True)
        statements = [(item, tuple(parts[1:])) for (item,), parts in pairs if item >= 0]
        changed = self.state.catalogue.capacities.take_shared(statements)
        self.state.catalogue.refresh_offer(changed)
        self._journal.late.hear(self.state, changed)

    def after_receiving(self) -> None:
        self._journal.items.add(self._journal.late.judge(self.state), len(self.state.items))

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return parts[0], precedence(*parts[1:])


def is_stamp(part: object) -> bool:
    """Whether a part of a fact could be its time."""
    return type(part) is int and 0 <= part < 2**62
