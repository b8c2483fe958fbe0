"""Choosing the pairs that one call of the user's model is asked for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenrank.data.groups import UNKNOWN
from evenrank.data.runs import lay_out, places_in_runs
from evenrank.models.reranker.score_more.guesses import Guesses
from evenrank.models.reranker.score_more.inputs import WideningInputs
from evenrank.models.reranker.widening.needs import (
    FloorNeed,
    ItemsNeed,
    Need,
    RoomNeed,
    best_of_each,
    by_owner,
    dealt,
    in_turn,
)
from evenrank.models.reranker.widening.pairs import Pairs, are_among, pair_keys
from evenrank.models.reranker.widening.shortage import Shortage

# Pairs that are drawn for each one that is asked for, and the most in a call that allows more.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWS_PER_CALL = 4, 64, 2_000_000
# The power of a uniform draw that picks a place among the items, or among the slots.
_LEANING = 2.5
# In multiples of k, the fewest items among which the gaps in many lists are shared.
_VARIETY = 10


class Wish(NamedTuple):
    """Pairs to ask for, the best first, for `lack` slots of each of some `owners`."""

    lists: np.ndarray
    items: np.ndarray
    owners: np.ndarray
    lack: np.ndarray

    @property
    def urgency(self) -> np.ndarray:
        """For each pair, its place among its owner's over their lack. The lowest go first."""
        order = np.argsort(self.owners, kind="stable")
        places = np.empty(len(order))
        places[order] = places_in_runs(self.owners[order])
        return places / self.lack[self.owners]


class Chooser:
    """Chooses the pairs of one call. If it `explores`, they are dealt evenly, with no guesses.

    `asked` has the new pairs so far, and `taken` the sorted keys of all that are not to be chosen.
    """

    def __init__(
        self,
        inputs: WideningInputs,
        asked: Pairs,
        taken: np.ndarray,
        breadth: int,
        *,
        explores: bool,
    ) -> None:
        self.inputs, self.taken = inputs, taken
        self.breadth, self.explores = breadth, explores
        is_open, scored = inputs.new_pairs.is_open, asked.take(np.isfinite(asked.scores))
        n_items = len(is_open)
        self.guesses = Guesses.of(inputs.profiles, inputs.sample, scored, n_items)
        self.random = np.random.default_rng([inputs.seed, breadth, len(asked.lists)])
        # An item that the model masks for most lists is likely to be masked for the next one.
        masked = np.bincount(asked.items, np.isinf(asked.scores), n_items)
        is_masked = 2 * masked > np.bincount(asked.items, minlength=n_items)
        order = np.lexsort([self.random.random(n_items), -self.guesses.promise, is_masked])
        self.order = order[is_open[order]]

    def wishes(self, need: Need, shortage: Shortage | None) -> Iterator[Wish]:
        """The pairs for one need."""
        if isinstance(need, RoomNeed):
            yield from self._for_room(need)
            return
        assert shortage is not None
        match need:
            case FloorNeed():
                yield from self._for_owners(need.lists, need.owners, need.lack, shortage)
            case ItemsNeed():
                owners = np.where(need.items, 0, UNKNOWN)
                for part in np.flatnonzero(need.lack):
                    lists = need.lists[need.parts == part]
                    yield from self._for_owners(lists, owners, need.lack[[part]], shortage)

    def _for_room(self, need: RoomNeed) -> Iterator[Wish]:
        """Items that have room, for each gap in a list."""
        is_full = self.inputs.is_full[need.lists]
        need = need._replace(lists=need.lists[is_full], gaps=need.gaps[is_full])
        order = self.order[need.room[self.order] >= 1]
        if not (len(order) and len(need.lists)):
            return
        lack = np.zeros(len(self.inputs.is_full), np.int64)
        lack[need.lists] = need.gaps
        total = self.breadth * int(lack.sum())
        # The most promising items are candidates of many lists already, so there must be others.
        room = np.minimum(need.room, max(lack.sum() // (_VARIETY * self.inputs.target.k), 1))
        supply = need._replace(room=room).supply(order, 2 * total)
        lists = np.repeat(need.lists, need.gaps * self.breadth * self._draws(total))
        items = self.random.choice(supply, len(lists))
        lists, items = self._usable(lists, items)
        gains = (
            self.random.random(len(lists)) if self.explores else self.guesses.scores(lists, items)
        )
        kept = best_of_each(lists, gains, self.breadth * lack)
        yield Wish(lists[kept], items[kept], lists[kept], lack)

    def _for_owners(
        self, lists: np.ndarray, owners: np.ndarray, lack: np.ndarray, shortage: Shortage
    ) -> Iterator[Wish]:
        """Pairs between these lists and the items of each owner that lacks slots."""
        order = self.order[self._has_room(shortage)[self.order]]
        lack = lack * (np.bincount(owners[order] + 1, minlength=len(lack) + 1)[1:] > 0)
        takers, costs = self._slots(lists, shortage)
        if not (len(takers) and lack.any()):
            return
        wanted, total = self.breadth * lack, int(lack.sum())
        if self.explores:
            cheap = takers[: int(total * (1 + self.breadth / 3)) + 1]
            # Twice as many are dealt, to make up for those that are taken.
            items = in_turn(order, owners, 2 * wanted)
            lists = dealt(len(items), cheap, int(self.random.integers(2**20)), self.inputs.seed)
            turns = np.arange(len(items))
            lists, items, turns = self._usable(lists, items, turns)
            kept = best_of_each(owners[items], -turns, wanted)
        else:
            order, starts = by_owner(order, owners, len(lack))
            owner = lay_out(wanted * self._draws(int(wanted.sum())))[0]
            # Both draws lean to the front: the most promising items, and the cheapest slots.
            leaning = self.random.random((2, len(owner))) ** _LEANING
            items = order[starts[owner] + (leaning[0] * np.diff(starts)[owner]).astype(int)]
            slots = (leaning[1] * len(takers)).astype(int)
            lists, items, slots = self._usable(takers[slots], items, slots)
            # No slot will go for less than the last one that has to be given up.
            costs = np.maximum(costs, costs[:total][-1])
            lifts = self.guesses.scores(lists, items) - self.guesses.bases[lists]
            kept = best_of_each(owners[items], lifts - costs[slots], wanted)
        yield Wish(lists[kept], items[kept], owners[items[kept]], lack)

    def _slots(self, lists: np.ndarray, shortage: Shortage) -> tuple[np.ndarray, np.ndarray]:
        """The list and the cost of each slot that these lists may give up, the cheapest first.

        The cost is its score less that of a typical new pair in its list.
        """
        is_counted = np.zeros(len(self.inputs.is_full), bool)
        is_counted[lists] = self.inputs.is_full[lists]
        rows = shortage.rows[shortage.is_spare]
        rows = rows[is_counted[shortage.lists.queries[rows]]]
        takers = shortage.lists.queries[rows]
        costs = shortage.lists.order[rows] - self.guesses.bases[takers]
        order = np.lexsort([self.random.random(len(rows)), costs])
        return takers[order], costs[order]

    def _has_room(self, shortage: Shortage) -> np.ndarray:
        """bool[items], whether the chosen rows leave it any capacity."""
        catalogue, capacity = self.inputs.new_pairs.market.catalogue, self.inputs.target.capacity
        if not (catalogue and capacity):
            return self.inputs.new_pairs.is_open
        limits = catalogue.limits(capacity)
        chosen = np.asarray(shortage.lists.items)[shortage.rows]
        return np.bincount(chosen, minlength=len(limits)) < limits

    def _usable(self, lists: np.ndarray, items: np.ndarray, *more: np.ndarray) -> list[np.ndarray]:
        """These arrays with each new pair once, if it may be added and the cap has use for it."""
        new_pairs, capped = self.inputs.new_pairs, self.inputs.capped
        keys, first = np.unique(pair_keys(lists, items), return_index=True)
        first = first[~are_among(keys, self.taken)]
        if (providers := new_pairs.market.providers) is not None and len(capped):
            keys = pair_keys(lists[first], providers[items[first]] + 1)
            first = first[~are_among(keys, capped)]
        first = first[new_pairs.may_add(lists[first], items[first])]
        return [each[first] for each in (lists, items, *more)]

    def _draws(self, wanted: int) -> int:
        """How many pairs to draw for each of so many."""
        return int(np.clip(_DRAWS_PER_CALL // wanted, _FEWEST_DRAWS, _MOST_DRAWS))
