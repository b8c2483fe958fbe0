"""`LiveRecommender`, which `BalancedSLIM.live` returns, and which a live server answers with.

A list is made in two steps. The model first finds the user's candidate pool, which takes most of
the time and changes nothing. The live state then chooses from that pool by its running totals, in
place of the fitted offsets, and counts the list.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from evenrank.data.files import PathLike
from evenrank.data.frames import Frame, to_kind
from evenrank.data.groups import UNKNOWN, Groups, translate
from evenrank.data.ids import as_list_of_text
from evenrank.data.sql.derived_ids import request_codes
from evenrank.errors import InputError, option
from evenrank.fairness.target import Target
from evenrank.kernels.live.totals import ROWS, UNKNOWN_GAINED, UNKNOWN_LOST, UNSENT, next_weight
from evenrank.models.base import Model, fitted_state
from evenrank.models.live.base import LiveModel
from evenrank.models.live.lists.rows import Coded
from evenrank.models.live.lists.stream import category_sets
from evenrank.models.live.market.ages import TABLE
from evenrank.models.live.market.model_items import update_model_items
from evenrank.models.live.snapshot import KIND
from evenrank.models.live.starting import new_state, take_in
from evenrank.models.live.state import NO_NUMBERS, NO_ROWS, LiveState
from evenrank.models.loading import load_kind
from evenrank.models.slim import batches
from evenrank.models.slim.candidate_pool import CandidatePool
from evenrank.models.slim.popular import bounds_item_groups
from evenrank.models.slim.single import Ids, TopItems
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.top_k import UNKNOWN_USER, TopKRecommender
from evenrank.models.slim.toplists import TopLists

# As a part of the best score. `kernels.live.scale` sees a cliff at 10,000 times the usual gap.
_STEP_PER_PLACE = 2e-4
_FURTHER_POOLS = 3


class UserPool(NamedTuple):
    """What one list is chosen from.

    Attributes:
        candidates: The items and their scores.
        k: How many to choose.
        user_group: The name of the user's group, if that is known.
        segment: Likewise their segment.
        fallback: Whether the user is unknown, so that the candidates are the most popular items.
        eligible: Under a ratio between groups of items, this list's row of `Candidates.eligible`.
    """

    candidates: CandidatePool
    k: int
    user_group: str | None
    segment: str | None
    fallback: bool
    eligible: np.ndarray | None


class PoolChooser:
    """The two steps of a live recommendation, for one fitted recommender and one live state.

    Attributes:
        recommender: The fitted one, with the items of capacity 0 among its items again, since they
            may be restocked.
    """

    def __init__(self, fitted: RecommenderState, state: LiveState) -> None:
        self._fitted, self._state = fitted, state
        self.recommender = replace(fitted.recommender, item_order=fitted.serving.item_order)
        market, roles = fitted.recommender.market, state.settings.roles
        self._item_ids = market.items.to_list()
        self._found_among, self._found = -1, np.zeros(0, np.int32)
        unlisted = market.catalogue.unlisted if market.catalogue else None
        self._unlisted = unlisted if unlisted is not None and unlisted.any() else None
        # Every item's attributes in the state's codes, so that a request looks up no name.
        self._groups = self._categories = self._items = None
        self._group_codes = np.zeros(0, np.int32)
        self._steers_groups = bounds_item_groups(state.settings.target)
        self._head_starts = _ratio_offsets(fitted) if state.settings.counts_eligible else None
        if roles.group and (groups := market.item_groups):
            coder, self._group_codes = state.encode("group", groups.names)
            self._groups = Coded(coder, translate(groups.codes, self._group_codes))
        if roles.category and (categories := market.categories):
            sets = state.encode("category", category_sets(categories))
            self._categories = sets.take(categories.codes)
        if roles.provider or state.params.has_capacity:
            with state.lock:
                self._items = state.encode("item", as_list_of_text(market.items))
                state.catalogue.ages.list_only(self._items.codes, TABLE)
        # Without codes for the model's items, there is no telling which removals are of those.
        state.keeps_ids = self._items is None

    def pool(
        self,
        user: Hashable | None,
        k: int | None,
        *,
        history: Ids | None = None,
        group: Hashable | None = None,
        allowed: Ids | None = None,
        barred: Ids | None = None,
        strict: bool = False,
    ) -> UserPool:
        """The pool for the arguments of `top_items`. With `strict`, an unknown id is an error."""
        ids = self._fitted.ids
        offering = self.recommender.restricted(ids.item_codes(allowed), ids.item_codes(barred))
        recommender, row = ids.resolve(offering, user, history, group, strict)
        return self.pool_of(recommender, row, k or self._state.settings.target.k)

    def pool_of(self, recommender: TopKRecommender, row: int, k: int) -> UserPool:
        """The pool of one of a recommender's rows."""
        if self._state.catalogue.offer.n_removed:
            recommender = recommender.restricted(None, self._removed_items())
        if self._state.params.has_capacity:
            candidates = self._pool_in_stock(recommender, row, k)
        else:
            candidates = recommender.pool_of(row, k)
        market = recommender.market
        counts_eligible = self._state.settings.counts_eligible
        return UserPool(
            candidates,
            k,
            _name_of(market.user_groups, row),
            _name_of(market.segments, row),
            fallback=row == UNKNOWN_USER,
            eligible=recommender.eligible(np.array([row])) if counts_eligible else None,
        )

    def choose(self, pool: UserPool) -> np.ndarray:
        """Choose a list and count it. Returns its places in the pool.

        An empty pool is no list: there was nothing to offer, whatever the capacities.
        """
        if not len(pool.candidates.items):
            return np.zeros(0, np.int64)
        state = self._state
        with state.lock:
            if pool.eligible is None:
                return self._answer(pool)
            totals = state.totals
            weight = next_weight(totals.cells, totals.layout, totals.era, state.params)
            chosen = self._answer(pool)
            self._count_beyond_pool(pool, len(chosen), weight)
        return chosen

    def _count_beyond_pool(self, pool: UserPool, slots: int, weight: float) -> None:
        """Count what the kernel cannot see.

        The items that could have been shown and were not in the pool join the denominators. And
        the slots of unknown group are held against the plain top k, without the head starts.
        """
        state, groups = self._state, self.recommender.market.item_groups
        assert groups is not None and pool.eligible is not None
        (eligible,) = pool.eligible
        in_pool = np.bincount(groups.codes[pool.candidates.items] + 1, minlength=len(eligible))
        beyond, codes = weight * (eligible - in_pool), self._group_codes
        segment = state.names["segment"].code(pool.segment) if state.settings.roles.by else UNKNOWN
        by_group, by_scope = (state.totals.table(name)[UNSENT] for name in ("groups", "scopes"))
        gained = self._unknown_head_start(pool, groups) if in_pool[0] else 0
        for scope in {0, 1 + segment}:
            by_scope[scope, UNKNOWN_GAINED if gained > 0 else UNKNOWN_LOST] += weight * abs(gained)
            by_group[scope, ROWS, codes[codes >= 0]] += beyond[1:][codes >= 0]
            by_scope[scope, ROWS] += beyond.sum()
        state.totals.table("eligible")[UNSENT] += weight * slots

    def _unknown_head_start(self, pool: UserPool, groups: Groups) -> int:
        """The slots that the head starts alone give to items of unknown group, or take if < 0."""
        assert self._head_starts is not None
        items, scores = pool.candidates.items, _spaced_scores(pool.candidates)
        started, plain = (
            np.count_nonzero(groups.codes[items[np.argsort(-values)[: pool.k]]] == UNKNOWN)
            for values in (scores + self._head_starts[items], scores)
        )
        return int(started - plain)

    def _answer(self, pool: UserPool) -> np.ndarray:
        candidates, items = pool.candidates, pool.candidates.items
        scores = _spaced_scores(candidates) if self._steers_groups else candidates.effective_scores
        if self._head_starts is None:
            return self._choose_by(scores, pool)
        plain = np.argsort(-scores, kind="stable")[: pool.k]
        chosen = self._choose_by(scores + self._head_starts[items], pool, plain)
        if self._state.params.by_position:
            return chosen
        return chosen[np.argsort(-scores[chosen], kind="stable")]

    def _choose_by(
        self, scores: np.ndarray, pool: UserPool, unsteered: np.ndarray = NO_ROWS
    ) -> np.ndarray:
        items = pool.candidates.items
        chosen = self._state.answer(
            scores,
            k=pool.k,
            user_group=pool.user_group,
            segment=pool.segment,
            group=None if self._groups is None else self._groups.take(items),
            category=None if self._categories is None else self._categories.take(items),
            item=None if self._items is None else self._coded_items().take(items),
            eligible=self._eligible_by_code(pool),
            unsteered=unsteered,
        )
        if self._unlisted is not None and self._unlisted[items[chosen]].any():
            self._state.catalogue.has_shown_unlisted = True
        return chosen

    def _eligible_by_code(self, pool: UserPool) -> np.ndarray:
        """float[groups], the items that could have been shown, by the state's codes, or none."""
        if pool.eligible is None:
            return NO_NUMBERS
        return np.bincount(self._group_codes + 1, pool.eligible[0, 1:])[1:]

    def top_items(self, pool: UserPool) -> TopItems:
        """As `choose`, but returns the items' ids and scores."""
        candidates, chosen = pool.candidates, self.choose(pool)
        ids = [self._item_ids[code] for code in candidates.items[chosen].tolist()]
        return TopItems(ids, candidates.scores[chosen].tolist(), pool.fallback)

    def update(self, items: pl.DataFrame | None, remove: Sequence[object]) -> None:
        """Change what is on offer, as `update_model_items` does."""
        update_model_items(self._fitted, self._state, items, remove)

    def _coded_items(self) -> Coded:
        """The state's codes of the model's items. They hold while the caller has the lock."""
        assert self._items is not None
        if self._items.coder is not self._state.items:  # They have been compacted.
            self._items = self._state.encode("item", as_list_of_text(self.recommender.market.items))
        return self._items

    def _removed_items(self) -> np.ndarray:
        """The recommender's codes of the items that an update has removed."""
        state = self._state
        with state.lock:
            # Under some targets, only the items that an update has named have a code.
            if self._items is not None:
                self._found = self._coded_items().codes
            elif self._found_among != len(state.items):
                ids = as_list_of_text(self.recommender.market.items)
                self._found_among, self._found = len(state.items), state.items.find(ids)
            return np.flatnonzero(
                state.catalogue.offer.is_removed[self._found] & (self._found >= 0)
            )

    def _pool_in_stock(self, recommender: TopKRecommender, row: int, k: int) -> CandidatePool:
        """A pool of items that are not full. It reaches further if too few of them are leased."""
        (passed_over, sold_out), gate = self._without_stock(), self._state.gate
        if len(sold_out):
            recommender = recommender.restricted(None, sold_out)
        first = pool = _pool_under_capacities(recommender, row, k, passed_over)
        if gate is None:
            return pool
        for _ in range(_FURTHER_POOLS):
            with self._state.lock:
                barred = pool.items[gate.barred(self._coded_items().codes[pool.items])]
            if len(pool.items) - len(barred) >= k or np.isin(barred, passed_over).all():
                break
            passed_over = np.union1d(passed_over, barred)
            pool = _pool_under_capacities(recommender, row, k, passed_over)
        # With the best items in it, the list is counted as one that lacked a lease.
        return pool if pool is first else pool.plus(first.pairs.take(first.places < k))

    def _without_stock(self) -> tuple[np.ndarray, np.ndarray]:
        """The recommender's codes of the items that are full, and of those that are sold out."""
        state = self._state
        with state.lock:
            state.renew_stock()
            capacities, codes = state.catalogue.capacities, self._coded_items().codes
            items = np.flatnonzero(capacities.shown(codes) >= capacities.limits[codes])
            is_sold_out = capacities.is_sold_out(codes[items])
        return items[~is_sold_out], items[is_sold_out]


def _ratio_offsets(fitted: RecommenderState) -> np.ndarray:
    """Each item's fitted offset for its group; float[items].

    A ratio over the whole catalogue can need offsets so high that the running totals alone would
    give it up before they had reached them.
    """
    assert fitted.correction is not None
    offsets, groups = fitted.correction.offsets, fitted.correction.market.item_groups
    assert groups is not None
    tables = [
        offsets.tables[name][0, 0] for name in ("group", "exposure") if name in offsets.tables
    ]
    for_unknown = sum(by_scope[0] for by_scope in offsets.for_unknown.values())
    return np.append(np.sum(tables, axis=0), for_unknown)[groups.recode(offsets.groups).codes]


def _spaced_scores(pool: CandidatePool) -> np.ndarray:
    """The scores with ties broken by place, in steps that the kernel takes for ordinary gaps.

    Where most gaps are tiny, as in `effective_scores` with many ties, it takes the rows above
    them for pinned ones, and no offset can move those.
    """
    scores = pool.scaled_scores
    return scores - _STEP_PER_PLACE * (float(scores[0]) or 1.0) * pool.places


def _pool_under_capacities(
    recommender: TopKRecommender, row: int, k: int, full_items: np.ndarray
) -> CandidatePool:
    """A row's pool of the items that are not full, so that it reaches as far as it has to.

    If those are too few for k slots, it also has the full items that would have been in the list.
    The kernel never chooses one, but counts the list as short by them, even if it is left empty.
    """
    pool = recommender.restricted(None, full_items).pool_of(row, k)
    if not len(full_items) or recommender.fills(pool.items[~pool.is_added], k):
        return pool
    unlimited = recommender.pool_of(row, k)
    # A cap takes a list beyond the first k places.
    is_in_reach = unlimited.places < k if recommender.quotas is None else ~unlimited.is_added
    is_lost = is_in_reach & np.isin(unlimited.items, full_items)
    return pool.plus(unlimited.pairs.take(is_lost))


def _name_of(groups: Groups | None, row: int) -> str | None:
    """The name of a user's group, or None if the user or the group is unknown."""
    if groups is None or row == UNKNOWN_USER or groups.codes[row] == UNKNOWN:
        return None
    return groups.names[groups.codes[row]]


class LiveRecommender(LiveModel):
    """Recommends one list at a time, and steers each by the running totals of those before it.

    A fitted target holds when every user gets one list. This holds it on the traffic that comes,
    however skewed. Every list that is returned counts as shown. Get one from `BalancedSLIM.live`.
    It gives the same lists as `evenrank serve --live`, and is safe to share between threads.

    `save(path)` writes the running totals alone, and `model.live(totals=path)` carries on.

    Attributes:
        target_: The target.
        satisfied_: Whether the lists so far meet it. A window weighs them by their age.
        checks_: The figures behind that verdict.

    Example:
        >>> import polars as pl
        >>> from evenrank import BalancedSLIM
        >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
        >>> model = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=2)
        >>> live = model.live()
        >>> live.top_items("c").items, live.top_items("c").items
        (['y'], ['y'])
        >>> live.save("totals.evenrank")
        >>> model.live(totals="totals.evenrank").top_items("c").items  # y is used up
        ['z']
    """

    _noun = "live recommender"

    def __init__(self, fitted: RecommenderState, state: LiveState) -> None:
        super().__init__(state)
        self._fitted, self._chooser = fitted, PoolChooser(fitted, state)

    def __reduce__(self) -> tuple[type[Self], tuple[RecommenderState, LiveState]]:
        """A copy of the state has new encoders, so the items have to be encoded again."""
        return type(self), (self._fitted, self._state)

    @property
    def target_(self) -> Target:
        """The target that the running totals are steered to.

        Returns:
            The recommender's own `target_`.

        Example:
            >>> import polars as pl
            >>> from evenrank import BalancedSLIM
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=2).live().target_
            Target(k=1, capacity=2)
        """
        assert self._fitted.correction is not None
        return self._fitted.correction.offsets.target

    def top_items(
        self,
        user: Hashable | None = None,
        k: int | None = None,
        *,
        history: Ids | None = None,
        group: Hashable | None = None,
        allowed: Ids | None = None,
        barred: Ids | None = None,
        unknown: str = "popular",
    ) -> TopItems:
        """One list, which is counted in the totals. It is quick, and never warns.

        Args:
            user: A user's id.
            k: The length of the list; by default the target's k.
            history: Item ids, or ratings by item id. Alone, it is a new user's. With `user`, it is
                added to what the model knows of them, for this call alone.
            group: With a `history`: that person's group, unless the model knows it.
            allowed: Offer only these item ids.
            barred: Never offer these item ids.
            unknown: "popular" gives an unknown user popular items; "error" refuses an unknown id.

        Returns:
            `items`, best first, their `scores`, and `fallback`, which marks popular items.

        Example:
            >>> import polars as pl
            >>> from evenrank import BalancedSLIM
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> live = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=2).live()
            >>> [live.top_items("c").items for _ in range(3)]
            [['y'], ['y'], ['z']]
        """
        if user is None and history is None:
            raise InputError("give either a user or a history")
        k, strict = self._fitted.checked_request(k, history, group, unknown)
        pool = self._chooser.pool(
            user, k, history=history, group=group, allowed=allowed, barred=barred, strict=strict
        )
        return self._chooser.top_items(pool)

    def recommend(
        self,
        users: batches.IdsOrTable | None = None,
        k: int | None = None,
        *,
        allowed: batches.IdsOrTable | None = None,
        barred: batches.IdsOrTable | None = None,
        unknown: str = "popular",
    ) -> Frame:
        """A list for each of these users in turn, as if `top_items` were called for each.

        If the call fails, nothing is counted. From list `settle` on, it warns with
        `TargetMissedWarning` when the totals come to miss the target.

        Args:
            users: Their ids, or a table with a column of them; by default everyone. A user who is
                named twice gets two lists.
            k: The length of a list; by default the target's k.
            allowed: Offer only these item ids.
            barred: Never offer these item ids.
            unknown: "popular" gives unknown users popular items; "error" refuses them.

        Returns:
            A frame of user, item, rank and score. If a user is unknown, it also has `fallback`. If
            a user has several lists, it starts with `query`: the list's place in `users`, from 0.

        Example:
            >>> import polars as pl
            >>> from evenrank import BalancedSLIM
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> live = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=2).live()
            >>> live.recommend(["c", "c", "c"]).select("query", "item").rows()
            [(0, 'y'), (1, 'y'), (2, 'z')]
        """
        fitted = self._fitted
        k, strict = fitted.checked_request(k, None, None, unknown)
        problem = fitted.serving.problem
        asked = None if users is None else batches.id_series(users, "user", problem.users)
        batch = batches.known_users(fitted.serving, self._chooser.recommender, asked, strict)
        batch = batch.restricted(allowed, barred, problem.expressions)
        has_repeats = asked is not None and len(asked) > len(batch.ids)
        if asked is not None and has_repeats:  # `known_users` has kept each one once.
            turns = request_codes(batch.ids, asked, problem.expressions)
            batch = replace(batch, ids=batch.ids.gather(turns), rows=batch.rows[turns])
        with self._state.all_or_nothing():
            lists = self._lists_in_turn(batch, k)
            frame = next(batch.frames(iter([lists])))
            if has_repeats:
                frame = frame.insert_column(0, pl.Series("query", lists.cells()[0]))
            self._warn_if_newly_missed()
            return to_kind(frame, batch.kind)

    def _update(self, items: pl.DataFrame | None, remove: Sequence[object]) -> None:
        self._chooser.update(items, remove)

    def _lists_in_turn(self, batch: batches.Batch, k: int) -> TopLists:
        lists = TopLists.empty(len(batch.rows), min(k, len(batch.items)))
        for turn, row in enumerate(batch.rows.tolist()):
            pool = self._chooser.pool_of(batch.recommender, row, k)
            chosen = self._chooser.choose(pool)
            lists.items[turn, : len(chosen)] = pool.candidates.items[chosen]
            lists.scores[turn, : len(chosen)] = pool.candidates.scores[chosen]
        return lists


def start_recommender(
    model: Model[RecommenderState],
    *,
    settle: int | None = None,
    window: int | None = None,
    capacity_every: int | str | None = None,
    totals: PathLike | None = None,
) -> LiveRecommender:
    """What `BalancedSLIM.live` returns, for its arguments.

    With `totals`, `settle`, `window` and `capacity_every` are by default the saved ones.
    """
    fitted = fitted_state(model)
    if fitted.correction is None:
        raise InputError("a live recommender holds the model's target, so call meet first")
    if totals is None:
        return LiveRecommender(fitted, new_state(model, settle, window, capacity_every))
    state: LiveState = fitted_state(load_kind(totals, KIND))
    saved = state.settings
    settle, window = (
        saved.settle if settle is None else settle,
        saved.window if window is None else window,
    )
    every = saved.capacity_every if capacity_every is None else capacity_every
    fresh = new_state(model, settle, window, every)
    if not fresh.settings.counts_like(saved):
        raise InputError(
            f"{totals} holds the totals of another target, or of other columns or another window "
            f"or {option('capacity_every')}. Leave out {option('totals')} to start afresh"
        )
    state.take_settings(fresh.settings)
    take_in(state, model)
    return LiveRecommender(fitted, state)
