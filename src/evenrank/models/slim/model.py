"""The recommender as its users see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import polars as pl
from scipy import sparse

from evenrank.data.files import PathLike
from evenrank.data.frames import to_kind
from evenrank.data.groups import as_names
from evenrank.data.interaction_table import read_interactions
from evenrank.data.marketplace import Marketplace, is_by_id, read_marketplace
from evenrank.data.non_answers import without_non_answers
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import Roles
from evenrank.errors import InputError, check_choice, check_count, note
from evenrank.fairness.target import Target
from evenrank.models.base import Estimator, fitted_state
from evenrank.models.neighbors import DEFAULT_TOL
from evenrank.models.slim import batches, inspection
from evenrank.models.slim.correction import pool_size
from evenrank.models.slim.fit_target import check_market, fit_correction
from evenrank.models.slim.fitted import SlimProblem
from evenrank.models.slim.settings import DEFAULT_BALANCE
from evenrank.models.slim.single import TopItems
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists

_DEFAULT_K = 10


class BalancedSLIM(Estimator[RecommenderState]):
    """A sparse linear recommender whose neighbourhoods draw evenly on protected groups.

    Each row of R, which is users by items or the reverse, is fitted as a non-negative mix of the
    others. The `balance` term draws the groups' weights toward their `shares`; without groups, this
    is plain SLIM. docs/balanced-neighborhoods.md has the objective.

    Args:
        neighbors: "users" or "items". By default the side that has groups, else "items".
        l1, l2: By default, l1 is the median target's number of interactions over 50, and at
            least 1; l2 is 100. Both are multiplied by the mean square of R's non-zero entries.
        balance: The strength of the balance term.
        shares: "equal", "proportional" to the groups' sizes, or a mapping from group to share.
        balance_for: The groups whose members' neighbourhoods are balanced; by default everyone's.
        use_ratings: R holds the ratings, not ones.
        damp: R holds log₂(1 + rating), which suits counts such as plays or quantities.
        half_life: In days. Scores, and unknown users' lists, favour what was liked lately.
        repeats: Recommend the items that a user has liked again.
        min_rating: Lower ratings count as seen but not liked. By default 0 or less does.
        max_neighbors: Solve approximately, among this many candidates for each target.
        tol: The violation of the optimality conditions at which the solver stops.
        memory_budget: Gigabytes for the solver; by default what the machine allows.
        n_jobs: Threads; by default all cores.
        random_state: Seeds the ties and the held-out check of `meet`. Fitting draws nothing.

    Fitting sets `weights_` [users, users] or [items, items], in the order of `users_` or `items_`.

    >>> import polars as pl
    >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
    >>> BalancedSLIM(l1=0.1, l2=1).fit(log).top_items("c", k=1).items
    ['y']
    """

    kind = "recommender"

    def __init__(
        self,
        *,
        neighbors: str | None = None,
        l1: float | None = None,
        l2: float | None = None,
        balance: float = DEFAULT_BALANCE,
        shares: str | Mapping[Any, float] = "equal",
        balance_for: Any = None,
        use_ratings: bool = False,
        min_rating: float | None = None,
        max_neighbors: int | None = None,
        tol: float = DEFAULT_TOL,
        memory_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        half_life: float | None = None,
        damp: bool = False,
        repeats: bool = False,
    ) -> None:
        self.neighbors = neighbors
        self.l1 = l1
        self.l2 = l2
        self.balance = balance
        self.shares = shares
        self.balance_for = balance_for
        self.use_ratings = use_ratings
        self.min_rating = min_rating
        self.max_neighbors = max_neighbors
        self.tol = tol
        self.memory_budget = memory_budget
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.half_life = half_life
        self.damp = damp
        self.repeats = repeats

    def fit(
        self,
        interactions: Any,
        *,
        client: Any = None,
        checkpoint: PathLike | None = None,
        group: Any = None,
        user_group: Any = None,
        users: Any = None,
        items: Any = None,
        user: str | None = None,
        item: str | None = None,
        rating: str | None = None,
        columns: str | Sequence[str] | None = None,
        unknown: Any = (),
        timestamp: str | None = None,
    ) -> Self:
        """Learn the weights from a table of interactions or a sparse users-by-items matrix.

        `user_group` (or `user_groups`) and the items' `group` (or `item_groups`) are given by id (a
        mapping, a pandas Series or a frame), or as names of columns of the table or of the side
        tables `users` and `items`; with a matrix, as an array in its order. Several columns are
        crossed. `user`, `item`, `rating` and `timestamp` name columns that go by other names, and
        `columns` those of a file with no header. `client` is a Dask client, and `checkpoint` a
        folder from which a killed fit resumes. The values in `unknown` name no group.
        """
        data = read_interactions(
            with_header(interactions, columns),
            Roles(user=user, item=item, rating=rating, timestamp=timestamp, unknown=unknown),
            user_groups=user_group,
            item_groups=group,
            users=users,
            items=items,
            dated=self.half_life is not None,
        )
        problem = SlimProblem.of(data, self.get_params())
        if problem.groups is None and self.balance and (data.user_groups or data.item_groups):
            side = problem.settings.neighbors
            note(f"the neighbours are {side}, which have no groups, so there is nothing to balance")
        how = {"memory_budget": self.memory_budget, "n_jobs": self.n_jobs}
        fitted = problem.solve(**how, client=client, checkpoint=checkpoint)
        return self._adopt(RecommenderState(fitted))

    def meet(
        self,
        *,
        k: int = _DEFAULT_K,
        min_impact: float | None = None,
        min_exposure: float | None = None,
        equity: float | None = None,
        only_categories: Sequence[str] | None = None,
        pool: int | None = None,
        client: Any = None,
        min_share: Mapping[Any, float] | None = None,
        max_share: Mapping[Any, float] | None = None,
        share_of: str = "slots",
        provider_floor: float | None = None,
        provider_shares: str = "catalogue",
        capacity: Any = None,
        max_per_provider: int | None = None,
        provider: Any = None,
        category: Any = None,
        group: Any = None,
        user_group: Any = None,
        by: Any = None,
        users: Any = None,
        items: Any = None,
        min_group_share: float | None = None,
        unknown: Any = (),
    ) -> Self:
        """Make all users' top k meet an outcome target, as `Reranker` states it.

        The items' `provider`, `category` (or `categories`), `group` and `capacity` are given by id
        or as columns of `items`, which is also the catalogue; a capacity may be one number. The
        users' segments `by`, and a `user_group` that `fit` lacked, are by id or columns of `users`.
        The values in `unknown` name no group, beside any that `fit` was told of.

        A list is chosen from its user's `pool` best items, by default 10 × k and at least 100, and
        from the best items of whoever is short. With only ratios and equity, a `pool` that is given
        is not widened. Sets `satisfied_`, `checks_`, `unserved_`, `set_aside_` and `fix_`.
        """
        target = Target.of_lists(
            k=k,
            min_impact=min_impact,
            min_exposure=min_exposure,
            equity=equity,
            categories=only_categories,
            min_share=min_share,
            max_share=max_share,
            share_of=share_of,
            provider_floor=provider_floor,
            provider_shares=provider_shares,
            capacity="capacity" if is_by_id(capacity) else capacity,
            max_per_provider=max_per_provider,
            min_group_share=min_group_share,
        )
        fitted, size = fitted_state(self).fitted, pool_size(pool, target.k)
        if user_group is not None and fitted.problem.user_groups is not None:
            raise InputError("the users' groups were given to fit; leave out user_group=")
        market = items
        if not isinstance(market, Marketplace):
            market = read_marketplace(
                fitted.problem.users,
                fitted.problem.market,
                users=users,
                items=items,
                group=group,
                user_group=user_group,
                category=category,
                provider=provider,
                capacity=capacity if isinstance(target.capacity, str) else None,
                by=by,
                offers_new=bool(target.market_metrics),
                needs_groups=target.is_on_groups,
            )
        sides = market.user_groups, market.item_groups
        by_user, by_item = without_non_answers(as_names("unknown", unknown), *sides)
        market = replace(market, user_groups=by_user, item_groups=by_item)
        check_market(market, target)
        serving = fitted.in_market(market)
        how: Any = {"n_jobs": self.n_jobs, "client": client}
        best = TopKRecommender.of(serving).everyone(size, **how)
        how |= {"is_pool_given": pool is not None, "seed": self.random_state}
        met = fit_correction(serving, best, market, target, **how)
        return self._adopt(RecommenderState(fitted, *met))

    def recommend(
        self,
        users: Any = None,
        k: int | None = None,
        *,
        history: Any = None,
        group: Any = None,
        allowed: Any = None,
        barred: Any = None,
        unknown: str = "popular",
        client: Any = None,
    ) -> Any:
        """Each user's k best unseen items, as a frame of user, item, rank and score.

        Args:
            users: One id or several; by default everyone.
            k: By default the k of the outcome target, else 10.
            history: New users, in place of `users`: one's item ids, or ratings by item id, or a
                table of interactions. `group` is their group, or each one's by id.
            allowed, barred: Item ids.
            unknown: "popular" gives unknown users the most popular items, and adds the column
                `fallback` to mark them; "error" refuses them.
        """
        batch, blocks = self._blocks(users, k, history, group, (allowed, barred), unknown, client)
        return to_kind(next(batch.frames(iter([TopLists.joined(blocks)]))), batch.kind)

    def recommend_batches(
        self,
        users: Any = None,
        k: int | None = None,
        *,
        history: Any = None,
        group: Any = None,
        allowed: Any = None,
        barred: Any = None,
        unknown: str = "popular",
        client: Any = None,
    ) -> Iterator[pl.DataFrame]:
        """`recommend` as a stream of Polars frames, each for a few hundred users."""
        batch, blocks = self._blocks(users, k, history, group, (allowed, barred), unknown, client)
        return batch.frames(blocks)

    def top_items(
        self,
        user: Any = None,
        k: int | None = None,
        *,
        history: Any = None,
        group: Any = None,
        allowed: Any = None,
        barred: Any = None,
        unknown: str = "popular",
    ) -> TopItems:
        """`recommend` for one user or one history, as plain lists. Quick, silent, thread-safe.

        With both, the history is added to what the model knows of that user, for this call alone.
        """
        if user is None and history is None:
            raise InputError("give either a user or a history")
        k, strict = self._checked(k, history, group, unknown)
        state = fitted_state(self)
        ids = state.directory
        lister = state.lister.restricted(ids.item_codes(allowed), ids.item_codes(barred))
        return ids.top_items(*ids.asker(lister, user, history, group, strict), k)

    def explain(self, user: Any, item: Any) -> inspection.Explanation:
        """The neighbours behind one score, and each group's share of it."""
        state = fitted_state(self)
        user_code = state.directory.code("user", user, strict=True)
        item_code = state.directory.code("item", item, strict=True)
        return inspection.explain(state.serving, user_code, item_code)

    def neighborhoods(self) -> Any:
        """A frame with each target's id and its number of `neighbors`.

        With groups, it also has the target's `group`, each group's `share_<name>` of its weights,
        and `imbalance`: the part of the weight that would have to move to reach the wanted shares.
        """
        return inspection.neighborhoods(fitted_state(self).fitted)

    @classmethod
    def _from_state(cls, state: RecommenderState) -> Self:
        seed = 0 if state.correction is None else state.correction.offsets.seed
        return cls(**asdict(state.fitted.problem.settings), random_state=seed)._adopt(state)

    def _adopt(self, state: RecommenderState) -> Self:
        problem, solution, correction = (
            state.fitted.problem,
            state.fitted.solution,
            state.correction,
        )
        self._state = state
        self.users_: pl.Series = problem.users
        self.items_: pl.Series = problem.items
        self.neighbors_ = problem.settings.neighbors
        self.l1_, self.l2_ = problem.settings.l1, problem.settings.l2
        self.weights_: sparse.csr_matrix = solution.weights
        self.objective_, self.gap_ = solution.objective, solution.gap
        self.violation_, self.converged_ = solution.violation, solution.converged
        self.target_ = None if correction is None else correction.offsets.target
        self.satisfied_ = None if correction is None else correction.satisfied
        self.unserved_ = [own._asdict() for own in correction.unserved] if correction else []
        aside = correction.offsets.set_aside if correction else ()
        self.set_aside_ = [own._asdict() for own in aside]
        self.fix_ = state.reranking
        return self

    def _checked(self, k: int | None, history: Any, group: Any, unknown: str) -> tuple[int, bool]:
        """The length of a list, and whether an unknown id is an error."""
        if group is not None and history is None:
            raise InputError("a group goes with a history; the model has its own users' groups")
        correction = fitted_state(self).correction
        default = _DEFAULT_K if correction is None else correction.offsets.target.k
        strict = check_choice("unknown", unknown, ("popular", "error")) == "error"
        return default if k is None else check_count("k", k), strict

    def _blocks(
        self, users: Any, k: Any, history: Any, group: Any, offer: Any, unknown: str, client: Any
    ) -> tuple[batches.Batch, Iterator[TopLists]]:
        k, strict = self._checked(k, history, group, unknown)
        state = fitted_state(self)
        model = state.serving, state.lister
        if history is None:
            batch = batches.known_users(*model, users, strict)
        elif users is not None:
            raise InputError("give either users or a history")
        elif batches.is_table(history):
            batch = batches.new_users(*model, history, group, strict, self.n_jobs)
        else:
            batch = batches.new_user(*model, state.directory, history, group, strict)
        batch = batch.restricted(*offer)
        if self.target_ is not None and history is None and not batch.lister.is_exact(k):
            note(
                f"the model was fitted to {self.target_}; with another k or a choice of items, "
                "its offsets still apply but the target may not hold"
            )
        return batch, batch.lister.blocks(batch.rows, k, n_jobs=self.n_jobs, client=client)
