"""`BalancedSLIM`, the public class. It checks arguments, and the other modules do the work."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self, Unpack

import polars as pl
from scipy import sparse

from evenrank.data.entity_reader import AttributeLike
from evenrank.data.favorable_ratings import check_trained_under, no_ratings_error
from evenrank.data.files import PathLike
from evenrank.data.frames import Frame, TableLike, to_kind
from evenrank.data.interaction_table import read_interactions
from evenrank.data.marketplace import Marketplace
from evenrank.data.readers.sources import with_header, with_sheet
from evenrank.data.roles import Outcomes, Roles
from evenrank.errors import InputError, check_count, note, option
from evenrank.fairness.target import Target, TargetLike
from evenrank.keywords import DEFAULT_K, OutcomeKeywords, check_keywords
from evenrank.models.base import Estimator, fitted_state
from evenrank.models.slim import batches, inspection
from evenrank.models.slim.batches import IdsOrTable, InteractionSource
from evenrank.models.slim.correction import pool_size
from evenrank.models.slim.fit_cost import with_users_cost
from evenrank.models.slim.fit_target import check_market, fit_correction
from evenrank.models.slim.fitted import SlimProblem
from evenrank.models.slim.market import (
    MarketColumns,
    capacities_by_id,
    read_market,
    stated_target,
    with_trained_columns,
)
from evenrank.models.slim.settings import SlimParams, checked_switch
from evenrank.models.slim.single import Ids, TopItems
from evenrank.models.slim.state import RecommenderState
from evenrank.models.slim.stream import ListStream
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.models.slim.tuning import times_to_read, tune_settings
from evenrank.models.slim.workers import Workers

if TYPE_CHECKING:
    from distributed import Client

    from evenrank.models.live.recommender import LiveRecommender


@dataclass(kw_only=True, eq=False, repr=False)
class BalancedSLIM(SlimParams, Estimator[RecommenderState]):
    """A sparse linear recommender (SLIM) whose neighbourhoods draw evenly on protected groups.

    Each row of the interaction matrix R, which is users by items or the reverse, is fitted as a
    non-negative mix of the others, by elastic-net regression. The `balance` term draws the groups'
    weights toward their `shares` (Burke and others, 2017); without groups, this is plain SLIM.
    docs/balanced-neighborhoods.md has the objective. Balancing promises nothing about what is
    shown: `meet` does.

    Args:
        neighbors: "users" or "items". By default the side that has groups, else "items".
        l1: The penalty that keeps neighbourhoods small. By default the median predicted user's or
            item's number of interactions over 50, and at least 1.
        l2: The penalty that spreads weight; by default 100. The defaults of both penalties are
            multiplied by the mean square of R's non-zero entries.
        balance: The strength of the balance term.
        shares: "equal", "proportional" to the groups' sizes, or a mapping from group to share.
        balance_for: The groups whose members' neighbourhoods are balanced; by default everyone's.
        use_ratings: R holds the ratings, and not ones.
        min_rating: Lower ratings count as seen but not liked. By default 0 or less does.
        max_neighbors: Solve approximately, among this many candidates for each row.
        tol: The violation of the optimality conditions at which the solver stops.
        memory_budget: Gigabytes for the solver; by default what the machine allows.
        n_jobs: Threads; by default all cores.
        random_state: Seeds the ties and the held-out check of `meet`, and the random splits of
            tuning and `evaluate`. Training itself draws nothing.
        half_life: In days. Scores, and unknown users' lists, favour what was liked lately.
        damp: R holds log₂(1 + rating), which suits counts such as plays or quantities.
        repeats: Recommend the items that a user has liked again.

    Attributes:
        weights_: SciPy CSR, [users, users] or [items, items]. Row t predicts user or item t.
        users_, items_: The ids, in the order of the weights.
        neighbors_, l1_, l2_, half_life_: The values that were used.
        objective_, violation_, converged_: What the solver reached.
        gap_: With `max_neighbors`, the estimated relative excess over the optimal objective.
        tuning_: The `Tuning` of `fit(tune=True)`, or None. A model file does not keep it.
        target_: The `Target` of `meet`, or None.
        satisfied_: Whether the known users' lists meet it, or None.
        checks_: Its checks, as dicts.
        unserved_: A dict for each provider, group or list that was left outside it.
        set_aside_: A dict for each group that was under its `min_group_share`.
        cost_: What it cost and who pays, as a dict, or None.
        fix_: The figures of `meet`, with `to_dict()`. A model file does not keep them.

    Example:
        >>> import polars as pl
        >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
        >>> BalancedSLIM(l1=0.1, l2=1).fit(log).top_items("c", k=1).items
        ['y']
    """

    kind = "recommender"

    def fit(
        self,
        interactions: InteractionSource,
        *,
        user_group: AttributeLike | None = None,
        group: AttributeLike | None = None,
        users: TableLike | None = None,
        items: TableLike | None = None,
        unknown: str | Sequence[str] = (),
        user: str | None = None,
        item: str | None = None,
        rating: str | None = None,
        favorable: Outcomes | None = None,
        timestamp: str | None = None,
        timezone: str | None = None,
        where: str | None = None,
        derive: Mapping[str, str] | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
        tune: bool = False,
        k: int | None = None,
        client: "Client | None" = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn the weights, and drop the target of an earlier `meet`.

        Args:
            interactions: A frame or file with a row for each interaction, a MovieLens folder, or
                a sparse users-by-items matrix.
            user_group: The users' protected groups: by id (a mapping, a pandas Series or a frame),
                or as names of columns of `interactions` or `users`. With a matrix, also an array
                in its order. Several columns are crossed.
            group: The items' protected groups, likewise.
            users, items: Side tables that hold those columns.
            unknown: Values that name no group, such as "Declined".
            user, item, rating, timestamp: The names of these columns, if not the usual ones.
            favorable: The ratings that are likings, such as "Bought", or 0 in a column of returns.
                The others are seen but not liked. Later histories are read in the same way.
            timezone: The zone of times that have none, such as "America/New_York". By default UTC.
            where: An SQL condition. Only the interactions that meet it count, in histories too.
            derive: An SQL expression for each column to add or replace, by its name.
            columns: The column names of a file that has no header.
            sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each
                workbook.
            tune: First choose `neighbors`, `l1`, `l2` and `half_life` on held-out interactions,
                except those that were given. The constructor's arguments stay as they are.
            k: Tuning maximises NDCG at this length; by default 10.
            client: A Dask client, to train on its cluster.
            checkpoint: A folder in which finished blocks are kept, so that a killed fit resumes.

        Returns:
            The model itself.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> sex = {"a": "f", "b": "m", "c": "f"}
            >>> BalancedSLIM(l1=0.1, l2=1).fit(log, user_group=sex).weights_.shape
            (3, 3)
        """
        tune = checked_switch("tune", tune)
        if k is not None and not tune:
            raise InputError(f"{option('k')} goes with {option('tune', True)}, or with a target")
        k = DEFAULT_K if k is None else check_count("k", k)
        timed, dated = times_to_read(self, tune)
        data = read_interactions(
            with_sheet(with_header(interactions, columns), sheet, is_main=True),
            Roles(
                user=user,
                item=item,
                rating=rating,
                timestamp=timestamp,
                timezone=timezone,
                unknown=unknown,
            ).overridden({"favorable": favorable, "where": where, "derive": derive}),
            user_groups=user_group,
            item_groups=group,
            users=with_sheet(users, sheet),
            items=with_sheet(items, sheet),
            timed=timed,
            dated=dated,
        )
        if favorable is not None and data.outcome is None:
            raise no_ratings_error()
        workers = Workers(self.n_jobs, client)
        tuning = tune_settings(data, self, k, workers) if tune else None
        params = self if tuning is None else tuning.settings.applied_to(self)
        problem = SlimProblem.of(data.rated_until(), params)
        if problem.groups is None and self.balance and (data.user_groups or data.item_groups):
            side = problem.settings.neighbors
            note(f"the neighbours are {side}, which have no groups, so there is nothing to balance")
        fitted = problem.solve(workers, memory_budget=self.memory_budget, checkpoint=checkpoint)
        return self._adopt(RecommenderState(fitted, tuning=tuning))

    def meet(
        self,
        *,
        target: TargetLike | None = None,
        k: int | None = None,
        users: TableLike | None = None,
        items: TableLike | None = None,
        provider: AttributeLike | None = None,
        category: AttributeLike | None = None,
        group: AttributeLike | None = None,
        user_group: AttributeLike | None = None,
        by: AttributeLike | None = None,
        unknown: str | Sequence[str] | None = None,
        sheet: str | Sequence[str] | None = None,
        pool: int | None = None,
        cost_of_parts: bool = False,
        client: "Client | None" = None,
        **keywords: Unpack[OutcomeKeywords],
    ) -> Self:
        """Make all users' top k meet an outcome target, giving up as little score as possible.

        The model stores those lists, and offsets that bring other lists near the target. If the
        target cannot be met, it warns and keeps the nearest lists. It replaces an earlier target.

        Args:
            target: A `Target`, or the path of a TOML file or a saved model. Every argument that
                is given beside it overrides it.
            k: The length of a list; by default the target's, or 10.
            users: A side table of users.
            items: A side table of items, which is also the catalogue.
            provider, category, group: The items' attributes, by id or as columns of `items`.
            user_group: The users' groups, by id or as columns of `users`. If `fit` was given
                groups of users, those are used, and other ones are refused.
            by: Segments of users, likewise, in each of which the target must hold too.
            unknown: Values that name no group, beside any that `fit` was told of.
            sheet: As for `fit`.
            pool: Each list is chosen from its user's `pool` top-scoring items, by default 10 × k
                and at least 100, and from the best items of whoever is short. With only equity,
                a `pool` that is given is not widened.
            cost_of_parts: Also solve each part of the target by itself, for `cost_`.
            client: A Dask client, to score on its cluster.
            **keywords: Any of Target's keywords that bound what the lists hold. `capacity` may
                also be given by item id.

        Returns:
            The model itself, with `target_`, `satisfied_`, `checks_`, `unserved_` and `cost_` set.

        Example:
            >>> import polars as pl
            >>> from evenrank import Target
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> items = pl.DataFrame({"item": list("vwxyz"), "seller": list("pqqqq")})
            >>> target = Target(k=2, max_per_provider=1, columns={"provider": "seller"})
            >>> model = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(target=target, items=items)
            >>> model.satisfied_, model.top_items("c").items
            (True, ['y', 'v'])
        """
        check_keywords("BalancedSLIM.meet", keywords, OutcomeKeywords)
        given = MarketColumns(
            provider=provider,
            category=category,
            group=group,
            user_group=user_group,
            by=by,
            capacity=capacities_by_id(keywords),
            unknown=unknown,
        )
        resolved = stated_target(target, k, keywords, given)
        problem = fitted_state(self).fitted.problem
        users, items = with_sheet(users, sheet), with_sheet(items, sheet)
        check_trained_under(resolved.roles, problem.outcome)
        market = read_market(problem, resolved, given, users, items)
        resolved = with_trained_columns(resolved, problem, given)
        meet_in_market(self, market, resolved, pool, client, solves_parts=cost_of_parts)
        return self

    def live(
        self,
        settle: int | None = None,
        *,
        window: int | None = None,
        capacity_every: int | str | None = None,
        totals: PathLike | None = None,
    ) -> "LiveRecommender":
        """Start a recommender that holds the target of `meet` on the lists that are really served.

        It chooses each list by the running totals of those before it, so the target holds however
        often each user comes. The model itself is not changed.

        Args:
            settle: The running totals are to meet the target from this list on. By default 1,000,
                or the `window`.
            window: Hold the target over about the last W lists: each new list multiplies the
                totals by 1 − 1/W.
            capacity_every: Renew every capacity after so many lists, or in each span of time such
                as "1d", and pace it through that period. Spans go by the clock, in the target's
                `timezone` or else UTC.
            totals: A file that a live recommender's `save` wrote, to carry on from its totals.
                The model may have been refitted since, but the target must be the same.

        Returns:
            A `LiveRecommender`, with `top_items`, `recommend`, `satisfied_`, `checks_` and `save`.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> live = BalancedSLIM(l1=0.1, l2=1).fit(log).meet(k=1, capacity=2).live()
            >>> [live.top_items("c").items for _ in range(3)]
            [['y'], ['y'], ['z']]
        """
        # Imported here, as that module imports this package.
        from evenrank.models.live.recommender import start_recommender

        return start_recommender(
            self, settle=settle, window=window, capacity_every=capacity_every, totals=totals
        )

    def recommend(
        self,
        users: IdsOrTable | None = None,
        k: int | None = None,
        *,
        history: Ids | InteractionSource | None = None,
        group: AttributeLike | Hashable | None = None,
        allowed: IdsOrTable | None = None,
        barred: IdsOrTable | None = None,
        unknown: str = "popular",
        client: "Client | None" = None,
    ) -> Frame:
        """Give each user's k best unseen items.

        If the lists of all users miss the target of `meet` beyond chance, as they can with another
        k or a choice of items, it warns with `TargetMissedWarning`.

        Args:
            users: One id, several, or a table of them; by default everyone.
            k: By default the k of the outcome target, else 10.
            history: New users, in place of `users`: one user's item ids or ratings by item id,
                or a table of interactions.
            group: The new users' group, or each one's by id.
            allowed: Recommend only these item ids.
            barred: Never recommend these item ids.
            unknown: "popular" gives unknown users the most popular items, and adds the column
                `fallback` to mark them; "error" refuses them.
            client: A Dask client, to score on its cluster.

        Returns:
            A frame of user, item, rank and score, of the kind that `fit` was given.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> lists = BalancedSLIM(l1=0.1, l2=1).fit(log).recommend(["c"], k=2)
            >>> lists["user", "item", "rank"].rows()
            [('c', 'y', 1), ('c', 'z', 2)]
        """
        batch, k = self._batch(users, k, history, group, allowed, barred, unknown)
        stream = ListStream(fitted_state(self), batch, k, Workers(self.n_jobs, client))
        return to_kind(next(batch.frames([TopLists.joined(stream.blocks())])), batch.kind)

    def recommend_batches(
        self,
        users: IdsOrTable | None = None,
        k: int | None = None,
        *,
        history: Ids | InteractionSource | None = None,
        group: AttributeLike | Hashable | None = None,
        allowed: IdsOrTable | None = None,
        barred: IdsOrTable | None = None,
        unknown: str = "popular",
        client: "Client | None" = None,
    ) -> ListStream:
        """Stream the lists of `recommend`, so that they need not fit in memory.

        Args:
            users, k, history, group, allowed, barred, unknown, client: As in `recommend`.

        Returns:
            An iterator of Polars frames, each for a few hundred users. Once it has ended, its
            `missed` says whether the lists of all users missed the target beyond chance.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> [len(frame) for frame in BalancedSLIM(l1=0.1, l2=1).fit(log).recommend_batches()]
            [3]
        """
        batch, k = self._batch(users, k, history, group, allowed, barred, unknown)
        return ListStream(fitted_state(self), batch, k, Workers(self.n_jobs, client))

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
        """Give one user's list as plain lists. It is quick and thread-safe, and never warns.

        Args:
            user: A user's id.
            k, group, allowed, barred, unknown: As in `recommend`.
            history: Item ids, or ratings by item id. With a `user`, it is added to what the model
                knows of them, for this call alone.

        Returns:
            The `items`, their `scores`, and whether they are a `fallback` to the most popular.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> BalancedSLIM(l1=0.1, l2=1).fit(log).top_items(history=["x"], barred=["y"]).items
            ['z']
        """
        if user is None and history is None:
            raise InputError("give either a user or a history")
        state = fitted_state(self)
        k, strict = state.checked_request(k, history, group, unknown)
        ids = state.ids
        recommender = state.recommender.restricted(ids.item_codes(allowed), ids.item_codes(barred))
        recommender, row = ids.resolve(recommender, user, history, group, strict)
        return ids.top_items(recommender, row, k)

    def explain(self, user: Hashable, item: Hashable) -> inspection.Explanation:
        """Take one score apart by neighbour. On the user side, the result names other users.

        Args:
            user: A known user's id.
            item: A known item's id.

        Returns:
            The `score`, the `neighbors` behind it, each group's `shares` of it, and any `trend`.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> why = BalancedSLIM(l1=0.1, l2=1).fit(log).explain("c", "y")
            >>> why.neighbors["neighbor"].to_list()
            ['x']
        """
        state = fitted_state(self)
        user_code = state.ids.code("user", user, strict=True)
        item_code = state.ids.code("item", item, strict=True)
        return inspection.explain(state.serving, user_code, item_code)

    def neighborhoods(self) -> Frame:
        """Describe the neighbourhood of each predicted user or item.

        Returns:
            A frame with its id and its number of `neighbors`. With groups, it also has its
            `group`, each group's `share_<name>` of its weights, and `imbalance`: the part of the
            weight that would have to move to reach the wanted shares.

        Example:
            >>> import polars as pl
            >>> log = pl.DataFrame({"user": list("aabbbc"), "item": list("xyxyzx")})
            >>> BalancedSLIM(l1=0.1, l2=1).fit(log).neighborhoods().columns
            ['item', 'neighbors']
        """
        return inspection.neighborhoods(fitted_state(self).fitted)

    @classmethod
    def _from_state(cls, state: RecommenderState) -> Self:
        """The model for a state that was read from a file."""
        seed = 0 if state.correction is None else state.correction.offsets.seed
        return cls(**asdict(state.fitted.problem.settings), random_state=seed)._adopt(state)

    def _adopt(self, state: RecommenderState) -> Self:
        """Take this state, and set the public attributes from it."""
        self._state = state
        problem, solution = state.fitted.problem, state.fitted.solution
        self.users_: pl.Series = problem.users
        self.items_: pl.Series = problem.items
        self.neighbors_, self.half_life_ = problem.settings.neighbors, problem.settings.half_life
        self.l1_, self.l2_ = problem.settings.l1, problem.settings.l2
        self.weights_: sparse.csr_matrix = solution.weights
        self.objective_, self.gap_ = solution.objective, solution.gap
        self.violation_, self.converged_ = solution.violation, solution.converged
        self.tuning_, self.fix_ = state.tuning, state.reranking
        self.cost_ = state.cost and state.cost.to_dict()
        correction = state.correction
        self.target_ = None if correction is None else correction.offsets.target
        self.satisfied_ = None if correction is None else correction.satisfied
        unserved = () if correction is None else correction.unserved
        set_aside = () if correction is None else correction.offsets.set_aside
        self.unserved_ = [record._asdict() for record in unserved]
        self.set_aside_ = [record._asdict() for record in set_aside]
        return self

    def _batch(
        self,
        users: IdsOrTable | None,
        k: int | None,
        history: Ids | InteractionSource | None,
        group: AttributeLike | Hashable | None,
        allowed: IdsOrTable | None,
        barred: IdsOrTable | None,
        unknown: str,
    ) -> tuple[batches.Batch, int]:
        """The users and the list length that the arguments of `recommend` ask for."""
        state = fitted_state(self)
        k, strict = state.checked_request(k, history, group, unknown)
        fitted, recommender = state.serving, state.recommender
        if history is None:
            batch = batches.known_users(fitted, recommender, users, strict)
        elif users is not None:
            raise InputError("give either users or a history")
        elif batches.is_table(history):
            batch = batches.new_users(fitted, recommender, history, group, strict, self.n_jobs)
        else:
            batch = batches.new_user(fitted, recommender, state.ids, history, group, strict)
        return batch.restricted(allowed, barred, fitted.problem.expressions), k


def meet_in_market(
    model: BalancedSLIM,
    market: Marketplace,
    target: Target,
    pool: int | None,
    client: "Client | None",
    *,
    solves_parts: bool,
) -> None:
    """`BalancedSLIM.meet`, for a caller that has read the market and resolved the target."""
    state, size = fitted_state(model), pool_size(pool, target.k)
    check_market(market, target)
    # Another job that takes its target from the model may need the derived groups too.
    derived = state.fitted.problem.expressions.only(["derive"])
    if derived.derive:
        target = target.with_roles(derived.overridden(target.roles.stated()))
    serving, workers = state.fitted.in_market(market), Workers(model.n_jobs, client)
    correction, reranking = fit_correction(
        serving,
        TopKRecommender.of(serving).for_all_users(size, workers),
        market,
        target,
        is_pool_given=pool is not None,
        seed=model.random_state,
        workers=workers,
    )
    reranking = with_users_cost(
        reranking, serving.problem, market, solves_parts=solves_parts, n_jobs=model.n_jobs
    )
    model._adopt(replace(state, correction=correction, cost=reranking.cost, reranking=reranking))
