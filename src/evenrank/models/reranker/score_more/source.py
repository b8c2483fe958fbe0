"""The user's own model as the source of pairs for widening.

It cannot be searched, and every pair costs. So each widening is a few calls. The first deals items
evenly to the cheapest slots, which is enough to meet most targets. Each later one draws many pairs,
and asks for those that the scores so far make look cheapest.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.marketplace import Marketplace
from evenrank.models.reranker.score_more.chooser import Chooser, Wish
from evenrank.models.reranker.score_more.inputs import WideningInputs
from evenrank.models.reranker.slots import Cap, Slots, gather
from evenrank.models.reranker.widening.needs import Need, RoomNeed
from evenrank.models.reranker.widening.pairs import Pairs, are_among, pair_keys
from evenrank.models.reranker.widening.shortage import Shortage

_CALLS = 4
# An added pair that outscores a list's k-th candidate counts as less, by up to this many spreads.
_MARGIN = 0.01
_NO_PAIRS = Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))


@dataclass(frozen=True)
class UserSource:
    """A `PairSource`. `asked` has the new pairs so far, at −inf if they may not be shown."""

    inputs: WideningInputs
    asked: Pairs = _NO_PAIRS

    @cached_property
    def added(self) -> Pairs:
        """The pairs that follow the table's own rows in `lists`."""
        return self.asked.take(np.isfinite(self.asked.scores))

    @cached_property
    def as_scored(self) -> Candidates:
        """The table's rows and the added ones, with the scores that they were given."""
        table_lists, added = self.inputs.new_pairs.table_lists, self.added
        if not len(added.lists):
            return table_lists
        lists = self.inputs.new_pairs.candidates(added)
        if table_lists.fine_scores is None:
            return lists
        last = self.inputs.last_insiders[added.lists]
        fine = added.scores - table_lists.order[last] + table_lists.fine_scores[last]
        return replace(lists, fine_scores=np.append(table_lists.fine_scores, fine))

    @cached_property
    def lists(self) -> Candidates:
        """The same for the solver, which sees no added pair above its list's plain top k.

        So the lists before the fix stay the user's own, and a pair comes in only where the target
        needs it. Those that score higher keep their order, within a narrow margin.
        """
        lists, n_table_rows = self.as_scored, len(self.inputs.new_pairs.table_lists)
        if len(lists) == n_table_rows:
            return lists
        scores = (lists.order if lists.fine_scores is None else lists.fine_scores).copy()
        last = scores[self.inputs.last_insiders[self.added.lists]]
        spreads = self.inputs.profiles.spreads[self.added.lists]
        excess = (scores[n_table_rows:] - last) / spreads + _MARGIN
        squeezed = last - spreads * _MARGIN / (1 + np.maximum(excess, 0))
        squeezed = np.minimum(squeezed, np.nextafter(last, -np.inf))
        scores[n_table_rows:] = np.where(excess > 0, squeezed, scores[n_table_rows:])
        return replace(lists, fine_scores=scores)

    @property
    def market(self) -> Marketplace:
        return self.inputs.new_pairs.market

    @property
    def is_open(self) -> np.ndarray:
        return self.inputs.new_pairs.is_open

    def widened(self, shortage: Shortage, breadth: int) -> "UserSource":
        """With up to `breadth` new pairs for each slot that is lacking, in each of a few calls."""
        return self._meeting(shortage.needs, shortage, breadth)

    def deepened(self, breadth: int) -> "UserSource":
        """With pairs for the lists that a cap or sold-out items leave short."""
        inputs, lists = self.inputs, self.lists
        assert lists.items is not None
        order, _, _, lengths = gather(lists, inputs.seed, inputs.target)
        cap = Cap.of(lists, inputs.target, order)
        gaps = inputs.target.k - Slots(lengths, inputs.target.k, 1, cap).lengths
        short = np.flatnonzero(gaps * inputs.is_full)
        if not len(short):
            return self
        need = RoomNeed(short, gaps[short], np.full(len(self.is_open), np.inf))
        return self._meeting([need], None, breadth)

    def completed(self) -> "UserSource":
        """With every pair, if the bound on their number allows it."""
        lists, items = np.flatnonzero(self.inputs.is_full), np.flatnonzero(self.is_open)
        if len(lists) * len(items) > len(self.taken) + self.inputs.model.pairs_left:
            return self
        lists, items = np.repeat(lists, len(items)), np.tile(items, len(lists))
        allowed = self.inputs.new_pairs.may_add(lists, items)
        lists, items = lists[allowed], items[allowed]
        return self._asking([Wish(lists, items, np.zeros(len(lists), int), np.ones(1))])

    @cached_property
    def taken(self) -> np.ndarray:
        """The sorted keys of the pairs that are not to be asked for."""
        asked = pair_keys(self.asked.lists, self.asked.items)
        return np.sort(np.append(self.inputs.new_pairs.given, asked), kind="stable")

    def _meeting(self, needs: list[Need], shortage: Shortage | None, breadth: int) -> "UserSource":
        """After a few calls for these needs. Those for room alone can do without a `shortage`."""
        source, model = self, self.inputs.model
        for call in range(_CALLS):
            # Later calls only lower the cost, so they leave half of the bound to meet the target.
            if not needs or model.pairs_left <= (model.most_pairs // 2 if call else 0):
                break
            chooser = Chooser(self.inputs, source.asked, source.taken, breadth, explores=call == 0)
            wishes = [wish for need in needs for wish in chooser.wishes(need, shortage)]
            if not wishes:
                break
            source = source._asking(wishes)
        return source

    def _asking(self, wishes: list[Wish]) -> "UserSource":
        """With the scores of the new pairs among these, from one call.

        If the bound does not allow them all, each owner gets a like part of its own.
        """
        inputs, model = self.inputs, self.inputs.model
        urgency = np.concatenate([wish.urgency for wish in wishes])
        order = np.argsort(urgency, kind="stable")
        keys = np.concatenate([pair_keys(wish.lists, wish.items) for wish in wishes])[order]
        first = np.sort(np.unique(keys, return_index=True)[1])
        first = first[~are_among(keys[first], self.taken)]
        pairs = Pairs(keys[first] >> 32, keys[first] & 0xFFFFFFFF, urgency[order[first]])
        if len(pairs.lists) and not model.pairs_scored:
            typical = float(np.median(inputs.profiles.spreads))
            model.check_scale(inputs.new_pairs.table_lists, typical, inputs.seed)
        # Half is kept for a miss, but never at the price of one pair for each slot.
        count = max(model.pairs_left // 2, int(np.count_nonzero(pairs.scores < 1)))
        pairs = pairs.take(np.arange(min(count, model.pairs_left, len(pairs.lists))))
        if not len(pairs.lists):
            return self
        pairs = pairs.take(np.lexsort([pairs.items, pairs.lists]))
        pairs = pairs._replace(scores=model.scores(pairs.lists, pairs.items))
        pairs.scores[~inputs.new_pairs.meet_condition(pairs, are_scored=True)] = -np.inf
        return UserSource(inputs, Pairs.joined([self.asked, pairs]))
