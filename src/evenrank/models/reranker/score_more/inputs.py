"""What stays the same while one table's pools are widened."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenrank.data.groups import UNKNOWN
from evenrank.data.runs import places_in_runs
from evenrank.fairness.target import Target
from evenrank.models.reranker.score_more.guesses import Profiles
from evenrank.models.reranker.score_more.new_pairs import NewPairs
from evenrank.models.reranker.score_more.user_model import UserModel
from evenrank.models.reranker.slots import Cap, Slots, draws_for, gather
from evenrank.models.reranker.widening.pairs import Pairs, pair_keys

# The candidates of one item that the guesses learn from.
_SAMPLED = 20


@dataclass(frozen=True, kw_only=True)
class WideningInputs:
    """The table's pairs and the user's model, with what follows from the candidates alone."""

    new_pairs: NewPairs
    model: UserModel
    target: Target
    seed: int

    @cached_property
    def offered(self) -> Pairs:
        """The candidates that are not masked, in an order that does not depend on the table's."""
        table_lists = self.new_pairs.table_lists
        assert table_lists.items is not None and table_lists.tie_keys is not None
        rows = np.flatnonzero(np.isfinite(table_lists.order))
        rows = rows[np.argsort(draws_for(table_lists.tie_keys[rows], self.seed))]
        return Pairs(table_lists.queries[rows], table_lists.items[rows], table_lists.order[rows])

    @cached_property
    def sample(self) -> Pairs:
        """A few candidates of each item."""
        order = np.argsort(self.offered.items, kind="stable")
        return self.offered.take(order[places_in_runs(self.offered.items[order]) < _SAMPLED])

    @cached_property
    def profiles(self) -> Profiles:
        shape = self.new_pairs.table_lists.n_queries, len(self.new_pairs.is_open)
        return Profiles.of(self.offered, *shape, self.seed)

    @cached_property
    def is_full(self) -> np.ndarray:
        """bool[lists], whether it has k candidates. A shorter one would grow, so it gets none."""
        table_lists = self.new_pairs.table_lists
        return np.bincount(self.offered.lists, minlength=table_lists.n_queries) >= self.target.k

    @cached_property
    def last_insiders(self) -> np.ndarray:
        """int[lists], the weakest row of its top k, with or without its sold-out rows."""
        table_lists, rows = self.new_pairs.table_lists, []
        for target in (None, self.target):
            order, scores, draws, lengths = gather(table_lists, self.seed, target)
            rows.append(order[Slots(lengths, self.target.k, 1).fill(scores, draws)])
        top = np.concatenate(rows)
        top = top[np.argsort(-table_lists.order[top], kind="stable")]
        last = np.zeros(table_lists.n_queries, np.int64)
        last[table_lists.queries[top]] = top
        return last

    @cached_property
    def capped(self) -> np.ndarray:
        """The sorted keys of each list and provider + 1 of which it has all the cap can use."""
        table_lists = self.new_pairs.table_lists
        order = gather(table_lists, self.seed, self.target)[0]
        if not (cap := Cap.of(table_lists, self.target, order)).most:
            return np.zeros(0, np.int64)
        keys = pair_keys(table_lists.queries[order], cap.providers + 1)[cap.providers != UNKNOWN]
        keys, counts = np.unique(keys, return_counts=True)
        return keys[counts >= cap.most]
