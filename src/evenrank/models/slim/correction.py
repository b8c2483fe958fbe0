"""What a recommender keeps from meeting an outcome target: offsets, and the lists themselves."""

from dataclasses import dataclass, field
from functools import cached_property
from zlib import crc32

import numpy as np

from evenrank.data.marketplace import Marketplace
from evenrank.errors import check_count
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import ProviderCap, RatioConstraint
from evenrank.fairness.target import Target
from evenrank.kernels.offers import Quotas, top_k_with_bonuses
from evenrank.kernels.topk import Product, SparseRows, unseen_scores
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.slots import draws_for
from evenrank.models.reranker.unserved import Unserved
from evenrank.models.reranker.widening.pairs import Pairs
from evenrank.models.slim.toplists import TopLists

_MOST_BONUSES_CACHED = 2**24
# A user's group and segment, as far as the market has them. Users of one kind share their offsets.
_UserKind = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Correction:
    """The result of meeting a target, as far as serving and the model file need it.

    Attributes:
        offsets: Additive score adjustments, with the target. They re-rank the lists of new users,
            and of another k. They are shrunk to suit new lists, so they only come near the target.
        pool: How many of a user's top-scoring items the offsets re-rank.
        market: The items on offer and the attributes that the target is about.
        lists: The known users' lists as the solver chose them, which `satisfied` is about.
        satisfied: Whether those lists meet the target.
        checks: The target's checks on them, or None if they are to be computed on first use.
        unserved: The providers, groups or lists that were left outside the target.
        lifted: The item code of each slot of `lists` that widening supplied. None if pools are
            not to be widened.
        is_relative: Whether the offsets are for relative scores. In a file of formats 1 to 4 they
            are for the model's own.
    """

    offsets: Offsets
    pool: int
    market: Marketplace
    lists: TopLists
    satisfied: bool
    checks: tuple[Check, ...] | None = None
    unserved: tuple[Unserved, ...] = ()
    lifted: np.ndarray | None = None
    is_relative: bool = False
    _bonuses: dict[_UserKind, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def quotas(self) -> Quotas | None:
        """The target's cap on providers, for the top-k kernel."""
        return cap_quotas(self.market, self.offsets.target)

    @cached_property
    def mean_score(self) -> float:
        """The mean score in the stored lists, the offsets' scale unless `is_relative`."""
        return float(self.lists.scores.mean(dtype=float))

    def boosted_pairs(
        self, product: Product, market: Marketplace, rows: np.ndarray, totals: np.ndarray, k: int
    ) -> Pairs:
        """Candidates that the offsets could lift into a top k, from beyond the top-scoring items.

        For each of the users `rows` of the `market`, these are the 2k best items by score plus
        offset, and k drawn from `lifted`. `totals` [rows] are what their scores are divided by.
        The result's lists index `rows`.
        """
        items = np.full((len(rows), 2 * k), -1, np.int32)
        for kind, places in _users_by_kind(market, rows).items():
            bonuses = self._bonuses_of(kind, market, rows[places[:1]])
            items[places] = top_k_with_bonuses(
                product, rows[places], 2 * k, bonuses, totals[places]
            )
        items = np.hstack([items, self._drawn(product, rows, k)])
        lists, columns = np.nonzero(items >= 0)
        items = items[lists, columns]
        scores = unseen_scores(product, rows[lists], items)
        return Pairs(lists, items, scores).take(scores >= 0)  # A seen item's score is negative.

    def _bonuses_of(self, kind: _UserKind, market: Marketplace, user: np.ndarray) -> np.ndarray:
        """Each item's offset for one `user` of this kind, less the lowest; float32[items]."""
        if (bonuses := self._bonuses.get(kind)) is None:
            for_slots, for_exposure = self.offsets.of_rows(market.as_one_list(user))
            offsets = for_slots + for_exposure
            bonuses = (offsets - offsets.min()).astype(np.float32)
            if len(self._bonuses) * len(bonuses) < _MOST_BONUSES_CACHED:
                self._bonuses[kind] = bonuses
        return bonuses

    def _drawn(self, product: Product, rows: np.ndarray, k: int) -> np.ndarray:
        """For each user, k items drawn from `lifted` by a hash of their history; int32[rows, k].

        Items that score 0 are tied for all users, so offsets alone would give everyone the same
        few. The draws spread them as often as the fitted lists needed them.
        """
        left, _, seen, _ = product
        if self.lifted is None or not len(self.lifted):
            return np.zeros((len(rows), 0), np.int32)
        # With repeats, most users have nothing that is barred as seen.
        keys = np.array([crc32(_row(seen, row) or _row(left, row)) for row in rows], np.int64)
        draws = draws_for((keys[:, None] << 30) + np.arange(k), self.offsets.seed)
        return self.lifted[(draws * len(self.lifted)).astype(np.int64)]


def pool_size(pool: int | None, k: int) -> int:
    """How many of each user's top-scoring items a target starts from: `pool`, or its default."""
    return max(100, 10 * k) if pool is None else check_count("pool", pool, k)


def item_ratios(target: Target) -> list[RatioConstraint]:
    """Its ratios between groups of items, which divide by all that each user could be shown."""
    ratios = [found for found in target.constraints if isinstance(found, RatioConstraint)]
    return [ratio for ratio in ratios if ratio.compares == "group"]


def is_about_items(target: Target) -> bool:
    """Whether it bounds what items, their groups or their providers get, as all but equity do.

    Such a target is about the whole catalogue, and the pools are widened for it.
    """
    return bool(target.market_metrics or item_ratios(target))


def group_depths(sizes: np.ndarray, k: int, breadth: int = 2) -> np.ndarray:
    """Under a ratio, how many of each group's best items join a user's pool; int[groups].

    It is `breadth` times the group's part of a list, so many groups do not make the pools long.
    """
    depths = np.ceil(breadth * k * sizes / max(sizes.sum(), 1))
    return np.clip(depths, 1, k * breadth // 2).astype(int)


def cap_quotas(market: Marketplace, target: Target) -> Quotas | None:
    """How many items each provider may have in one list, if the target caps that."""
    cap = target.find(ProviderCap)
    if cap is None or market.providers is None:
        return None
    sizes = np.bincount(market.providers + 1)[1:]
    return Quotas.of(market.providers, np.clip(sizes, 1, cap.max_per_provider))


def closed_items(market: Marketplace) -> np.ndarray:
    """The codes of the items with a capacity of 0, which no list may hold."""
    capacities = None if market.catalogue is None else market.catalogue.capacities
    return np.zeros(0, np.int64) if capacities is None else np.flatnonzero(capacities == 0)


def _users_by_kind(market: Marketplace, rows: np.ndarray) -> dict[_UserKind, list[int]]:
    """The places in `rows` of the users of each kind."""
    codes = [groups.codes[rows] for groups in (market.user_groups, market.segments) if groups]
    by_kind: dict[_UserKind, list[int]] = {}
    for place, kind in enumerate(np.reshape(codes, (len(codes), len(rows))).T.tolist()):
        by_kind.setdefault(tuple(kind), []).append(place)
    return by_kind


def _row(matrix: SparseRows, row: int) -> bytes:
    """The column indices of one row, as bytes to hash."""
    return matrix.columns[matrix.starts[row] : matrix.starts[row + 1]].tobytes()
