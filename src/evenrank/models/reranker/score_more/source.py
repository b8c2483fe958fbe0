"""The user's own model as the source of pairs for widening.

It cannot be searched, and every pair costs. So each widening is a few calls. The first deals items
evenly to the cheapest slots, which is enough to meet most targets. Each later one draws many pairs,
and asks for those that the scores so far make look cheapest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import UNKNOWN
from evenrank.data.marketplace import Marketplace
from evenrank.data.runs import lay_out, places_in_runs
from evenrank.fairness.target import Target
from evenrank.models.reranker.score_more.guesses import Guesses, Profiles
from evenrank.models.reranker.score_more.new_pairs import NewPairs
from evenrank.models.reranker.score_more.user_model import UserModel
from evenrank.models.reranker.slots import Cap, Slots, draws_for, gather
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

_CALLS = 4
# Pairs that are drawn for each one that is asked for, and the most in a call that allows more.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWS_PER_CALL = 4, 64, 2_000_000
# The power of a uniform draw that picks a place among the items, or among the slots.
_LEANING = 2.5
# In multiples of k, the fewest items among which the gaps in many lists are shared.
_VARIETY = 10
# The candidates of one item that the guesses learn from.
_SAMPLED = 20
# An added pair that outscores a list's k-th candidate counts as less, by up to this many spreads.
_MARGIN = 0.01
_NO_PAIRS = Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))


class _Wish(NamedTuple):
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


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What stays the same while one table's pools are widened."""

    new_pairs: NewPairs
    model: UserModel
    target: Target
    seed: int

    @cached_property
    def offered(self) -> Pairs:
        """The candidates that are not masked, in an order that does not depend on the table's."""
        own = self.new_pairs.own
        assert own.items is not None and own.tie_keys is not None
        rows = np.flatnonzero(np.isfinite(own.order))
        rows = rows[np.argsort(draws_for(own.tie_keys[rows], self.seed))]
        return Pairs(own.queries[rows], own.items[rows], own.order[rows])

    @cached_property
    def sample(self) -> Pairs:
        """A few candidates of each item."""
        order = np.argsort(self.offered.items, kind="stable")
        return self.offered.take(order[places_in_runs(self.offered.items[order]) < _SAMPLED])

    @cached_property
    def profiles(self) -> Profiles:
        shape = self.new_pairs.own.n_queries, len(self.new_pairs.is_open)
        return Profiles.of(self.offered, *shape, self.seed)

    @cached_property
    def is_full(self) -> np.ndarray:
        """bool[lists], whether it has k candidates. A shorter one would grow, so it gets none."""
        own = self.new_pairs.own
        return np.bincount(self.offered.lists, minlength=own.n_queries) >= self.target.k

    @cached_property
    def last_insiders(self) -> np.ndarray:
        """int[lists], the weakest row of its top k, with or without its sold-out rows."""
        own, rows = self.new_pairs.own, []
        for target in (None, self.target):
            order, scores, draws, lengths = gather(own, self.seed, target)
            rows.append(order[Slots(lengths, self.target.k, 1).fill(scores, draws)])
        top = np.concatenate(rows)
        top = top[np.argsort(-own.order[top], kind="stable")]
        last = np.zeros(own.n_queries, np.int64)
        last[own.queries[top]] = top
        return last


@dataclass(frozen=True)
class UserSource:
    """A `PairSource`. `asked` has the new pairs so far, at −inf if they may not be shown."""

    setting: Setting
    asked: Pairs = _NO_PAIRS

    @cached_property
    def added(self) -> Pairs:
        """The pairs that follow the table's own rows in `lists`."""
        return self.asked.take(np.isfinite(self.asked.scores))

    @cached_property
    def as_scored(self) -> Candidates:
        """The table's rows and the added ones, with the scores that they were given."""
        own, added = self.setting.new_pairs.own, self.added
        if not len(added.lists):
            return own
        lists = self.setting.new_pairs.candidates(added)
        if own.fine_scores is None:
            return lists
        last = self.setting.last_insiders[added.lists]
        fine = added.scores - own.order[last] + own.fine_scores[last]
        return replace(lists, fine_scores=np.append(own.fine_scores, fine))

    @cached_property
    def lists(self) -> Candidates:
        """The same for the solver, which sees no added pair above its list's plain top k.

        So the lists before the fix stay the user's own, and a pair comes in only where the target
        needs it. Those that score higher keep their order, within a narrow margin.
        """
        lists, n_own = self.as_scored, len(self.setting.new_pairs.own)
        if len(lists) == n_own:
            return lists
        scores = (lists.order if lists.fine_scores is None else lists.fine_scores).copy()
        last = scores[self.setting.last_insiders[self.added.lists]]
        spreads = self.setting.profiles.spreads[self.added.lists]
        excess = (scores[n_own:] - last) / spreads + _MARGIN
        squeezed = last - spreads * _MARGIN / (1 + np.maximum(excess, 0))
        squeezed = np.minimum(squeezed, np.nextafter(last, -np.inf))
        scores[n_own:] = np.where(excess > 0, squeezed, scores[n_own:])
        return replace(lists, fine_scores=scores)

    @property
    def market(self) -> Marketplace:
        return self.setting.new_pairs.market

    @property
    def is_open(self) -> np.ndarray:
        return self.setting.new_pairs.is_open

    def widened(self, shortage: Shortage, breadth: int) -> "UserSource":
        """With up to `breadth` new pairs for each slot that is lacking, in each of a few calls."""
        return self._meeting(shortage.needs, shortage, breadth)

    def deepened(self, breadth: int) -> "UserSource":
        """With pairs for the lists that a cap or sold-out items leave short."""
        setting, lists = self.setting, self.lists
        assert lists.items is not None
        order, _, _, lengths = gather(lists, setting.seed, setting.target)
        cap = Cap.of(lists, setting.target, order)
        gaps = setting.target.k - Slots(lengths, setting.target.k, 1, cap).lengths
        short = np.flatnonzero(gaps * setting.is_full)
        if not len(short):
            return self
        need = RoomNeed(short, gaps[short], np.full(len(self.is_open), np.inf))
        return self._meeting([need], None, breadth)

    def completed(self) -> "UserSource":
        """With every pair, if the bound on their number allows it."""
        lists, items = np.flatnonzero(self.setting.is_full), np.flatnonzero(self.is_open)
        if len(lists) * len(items) > len(self.taken) + self.setting.model.pairs_left:
            return self
        lists, items = np.repeat(lists, len(items)), np.tile(items, len(lists))
        return self._asking([_Wish(lists, items, np.zeros(len(lists), int), np.ones(1))])

    @cached_property
    def taken(self) -> np.ndarray:
        """The sorted keys of the pairs that are not to be asked for."""
        asked = pair_keys(self.asked.lists, self.asked.items)
        return np.sort(np.append(self.setting.new_pairs.given, asked), kind="stable")

    def _meeting(self, needs: list[Need], shortage: Shortage | None, breadth: int) -> "UserSource":
        """After a few calls for these needs. Those for room alone can do without a `shortage`."""
        source, model = self, self.setting.model
        for call in range(_CALLS):
            # Later calls only lower the cost, so they leave half of the bound to meet the target.
            if not needs or model.pairs_left <= (model.most_pairs // 2 if call else 0):
                break
            chooser = _Chooser(source, breadth, explores=call == 0)
            wishes = [wish for need in needs for wish in chooser.wishes(need, shortage)]
            if not wishes:
                break
            source = source._asking(wishes)
        return source

    def _asking(self, wishes: list[_Wish]) -> "UserSource":
        """With the scores of the new pairs among these, from one call.

        If the bound does not allow them all, each owner gets a like part of its own.
        """
        setting, model = self.setting, self.setting.model
        urgency = np.concatenate([wish.urgency for wish in wishes])
        order = np.argsort(urgency, kind="stable")
        keys = np.concatenate([pair_keys(wish.lists, wish.items) for wish in wishes])[order]
        first = np.sort(np.unique(keys, return_index=True)[1])
        first = first[~are_among(keys[first], self.taken)]
        pairs = Pairs(keys[first] >> 32, keys[first] & 0xFFFFFFFF, urgency[order[first]])
        if len(first):
            pairs = pairs.take(setting.new_pairs.meet_condition(pairs, are_scored=False))
        if len(pairs.lists) and not model.pairs_scored:
            typical = float(np.median(setting.profiles.spreads))
            model.check_scale(setting.new_pairs.own, typical, setting.seed)
        # Half is kept for a miss, but never at the price of one pair for each slot.
        count = max(model.pairs_left // 2, int(np.count_nonzero(pairs.scores < 1)))
        pairs = pairs.take(np.arange(min(count, model.pairs_left, len(pairs.lists))))
        if not len(pairs.lists):
            return self
        pairs = pairs.take(np.lexsort([pairs.items, pairs.lists]))
        pairs = pairs._replace(scores=model.scores(pairs.lists, pairs.items))
        pairs.scores[~setting.new_pairs.meet_condition(pairs, are_scored=True)] = -np.inf
        return UserSource(setting, Pairs.joined([self.asked, pairs]))


class _Chooser:
    """Chooses the pairs of one call. If it `explores`, they are dealt evenly, with no guesses."""

    def __init__(self, source: UserSource, breadth: int, explores: bool) -> None:
        self.source, self.setting = source, source.setting
        self.breadth, self.explores = breadth, explores
        setting, n_items = self.setting, len(source.is_open)
        self.guesses = Guesses.of(setting.profiles, setting.sample, source.added, n_items)
        self.random = np.random.default_rng([setting.seed, breadth, len(source.asked.lists)])
        # An item that the model masks for most lists is likely to be masked for the next one.
        masked = np.bincount(source.asked.items, np.isinf(source.asked.scores), n_items)
        is_masked = 2 * masked > np.bincount(source.asked.items, minlength=n_items)
        order = np.lexsort([self.random.random(n_items), -self.guesses.promise, is_masked])
        self.order = order[source.is_open[order]]

    def wishes(self, need: Need, shortage: Shortage | None) -> Iterator[_Wish]:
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

    def _for_room(self, need: RoomNeed) -> Iterator[_Wish]:
        """Items that have room, for each gap in a list."""
        is_full = self.setting.is_full[need.lists]
        need = need._replace(lists=need.lists[is_full], gaps=need.gaps[is_full])
        order = self.order[need.room[self.order] >= 1]
        if not (len(order) and len(need.lists)):
            return
        lack = np.zeros(len(self.setting.is_full), np.int64)
        lack[need.lists] = need.gaps
        total = self.breadth * int(lack.sum())
        # The most promising items are candidates of many lists already, so there must be others.
        room = np.minimum(need.room, max(lack.sum() // (_VARIETY * self.setting.target.k), 1))
        supply = need._replace(room=room).supply(order, 2 * total)
        lists = np.repeat(need.lists, need.gaps * self.breadth * self._draws(total))
        items = self.random.choice(supply, len(lists))
        lists, items = self._usable(lists, items)
        gains = (
            self.random.random(len(lists)) if self.explores else self.guesses.scores(lists, items)
        )
        kept = best_of_each(lists, gains, self.breadth * lack)
        yield _Wish(lists[kept], items[kept], lists[kept], lack)

    def _for_owners(
        self, lists: np.ndarray, owners: np.ndarray, lack: np.ndarray, shortage: Shortage
    ) -> Iterator[_Wish]:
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
            lists = dealt(len(items), cheap, int(self.random.integers(2**20)), self.setting.seed)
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
        yield _Wish(lists[kept], items[kept], owners[items[kept]], lack)

    def _slots(self, lists: np.ndarray, shortage: Shortage) -> tuple[np.ndarray, np.ndarray]:
        """The list and the cost of each slot that these lists may give up, the cheapest first.

        The cost is its score less that of a typical new pair in its list.
        """
        is_counted = np.zeros(len(self.setting.is_full), bool)
        is_counted[lists] = self.setting.is_full[lists]
        rows = shortage.rows[shortage.is_spare]
        rows = rows[is_counted[shortage.lists.queries[rows]]]
        takers = shortage.lists.queries[rows]
        costs = shortage.lists.order[rows] - self.guesses.bases[takers]
        order = np.lexsort([self.random.random(len(rows)), costs])
        return takers[order], costs[order]

    def _has_room(self, shortage: Shortage) -> np.ndarray:
        """bool[items], whether the chosen rows leave it any capacity."""
        catalogue, capacity = self.source.market.catalogue, self.setting.target.capacity
        if not (catalogue and capacity):
            return self.source.is_open
        limits = catalogue.limits(capacity)
        chosen = np.asarray(shortage.lists.items)[shortage.rows]
        return np.bincount(chosen, minlength=len(limits)) < limits

    def _usable(self, lists: np.ndarray, items: np.ndarray, *more: np.ndarray) -> list[np.ndarray]:
        """These arrays with each new pair once, less those whose list has its provider's cap."""
        keys, first = np.unique(pair_keys(lists, items), return_index=True)
        first = first[~are_among(keys, self.source.taken)]
        if (providers := self.source.market.providers) is not None and len(self._capped):
            keys = pair_keys(lists[first], providers[items[first]] + 1)
            first = first[~are_among(keys, self._capped)]
        return [each[first] for each in (lists, items, *more)]

    @cached_property
    def _capped(self) -> np.ndarray:
        """The sorted keys of each list and provider + 1 of which it has all the cap can use."""
        own = self.setting.new_pairs.own
        order = gather(own, self.setting.seed, self.setting.target)[0]
        if not (cap := Cap.of(own, self.setting.target, order)).most:
            return np.zeros(0, np.int64)
        keys = pair_keys(own.queries[order], cap.providers + 1)[cap.providers != UNKNOWN]
        keys, counts = np.unique(keys, return_counts=True)
        return keys[counts >= cap.most]

    def _draws(self, wanted: int) -> int:
        """How many pairs to draw for each of so many."""
        return int(np.clip(_DRAWS_PER_CALL // wanted, _FEWEST_DRAWS, _MOST_DRAWS))
