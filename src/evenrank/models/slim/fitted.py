"""SLIM's training problem, its solution, and the arrays that scoring derives from them.

SLIM (Ning and Karypis, 2011) predicts each row of the interaction matrix R as a sparse,
non-negative mix of the other rows, by elastic-net regression. The rows are users or items, by the
`neighbors` setting. BN-SLIM (Burke and others, 2017) adds a term that balances each neighbourhood's
weight between groups. The solver is in `models.neighbors`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.files import PathLike
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.data.outcomes import GoodOutcome
from evenrank.data.ratings import note_counts
from evenrank.data.roles import Roles
from evenrank.errors import InputError, note, option
from evenrank.kernels.topk import ItemOrder, SparseRows
from evenrank.models.neighbors import RowSolver, Solution, solve_weights
from evenrank.models.slim.scoring import Scoring, recent_counts
from evenrank.models.slim.settings import (
    SlimParams,
    SlimSettings,
    default_penalties,
    note_empty_groups,
)
from evenrank.models.slim.workers import Workers


@dataclass(frozen=True)
class SlimProblem:
    """The data and the settings that a recommender is trained on.

    Attributes:
        users, items: The ids, in the order of their codes.
        kind: The kind of frame to answer in, "pandas" or "polars".
        history: [users, items]. Its stored zeros are items that were seen but not liked: they
            teach the model nothing, and are never recommended again.
        user_groups, item_groups: The group of each user and of each item, if known.
        recent: With a half-life, the items' `recent_counts`.
        outcome: Under `favorable`, which ratings were likings. Histories are read in the same way.
        expressions: The `where` and `derive` of training, which histories and side tables get too,
            and the columns of ids and ratings that it named.
    """

    settings: SlimSettings
    users: pl.Series
    items: pl.Series
    kind: str
    history: sparse.csr_matrix
    user_groups: Groups | None
    item_groups: Groups | None
    recent: np.ndarray | None = None
    outcome: GoodOutcome | None = None
    expressions: Roles = field(default_factory=Roles)

    @classmethod
    def of(cls, data: Interactions, params: SlimParams) -> "SlimProblem":
        """Validate `params`, fill in the defaults that depend on `data`, and build the matrix."""
        side = params.neighbors
        if side is None:
            side = "items" if data.user_groups is None else "users"
        # The default penalties need the matrix, which needs the other settings. 0 stands in.
        unset = {name: 0 for name in ("l1", "l2") if getattr(params, name) is None}
        settings = SlimSettings.checked({**vars(params), "neighbors": side, **unset})
        history = settings.history_of(data)
        if not history.data.any():
            least = settings.min_rating
            wanted = "above 0" if least is None else f"of {least:g} or more"
            raise InputError(
                f"there is nothing to learn from: no interaction has a rating {wanted}"
            )
        if unset:
            l1, l2 = default_penalties(history, settings.neighbors)
            settings = replace(
                settings,
                l1=l1 if params.l1 is None else settings.l1,
                l2=l2 if params.l2 is None else settings.l2,
            )
        recent = None
        if settings.half_life is not None:
            recent = recent_counts(data, settings.min_rating, settings.half_life)
        if settings.use_ratings and not settings.damp:
            note_counts(history.data[history.data > 0])
        problem = cls(
            settings=settings,
            users=data.users,
            items=data.items,
            kind=data.kind,
            history=history,
            user_groups=data.user_groups,
            item_groups=data.item_groups,
            recent=recent,
            outcome=data.outcome,
            expressions=data.rewriting.roles,
        )
        if problem.groups is None and (settings.balance_for or isinstance(settings.shares, dict)):
            raise InputError(
                f"{option('shares')} and {option('balance_for')} need {option(problem.group_role)}"
            )
        return problem

    @property
    def log_roles(self) -> Roles:
        """The `expressions`, with the columns of ids also if they were found and not named."""
        return self.expressions.overridden({"user": self.users.name, "item": self.items.name})

    @property
    def on_users(self) -> bool:
        """Whether the neighbours are users, and not items."""
        return self.settings.neighbors == "users"

    @property
    def name(self) -> str:
        """What the literature calls this model."""
        if self.groups is not None and self.settings.balance:
            return "BN-SLIM"
        return "SLIM-U" if self.on_users else "SLIM"

    @property
    def groups(self) -> Groups | None:
        """The groups of the side that supplies the neighbours."""
        return self.user_groups if self.on_users else self.item_groups

    @property
    def group_role(self) -> str:
        """The keyword that gives those groups."""
        return "user_group" if self.on_users else "group"

    @property
    def predicted_ids(self) -> pl.Series:
        """The ids of the predicted users or items, which index both axes of the weights."""
        return self.users if self.on_users else self.items

    @property
    def market(self) -> Marketplace:
        """The items and groups of the training data, before a target adds to them."""
        return Marketplace(
            items=self.items, item_groups=self.item_groups, user_groups=self.user_groups
        )

    @cached_property
    def liked(self) -> sparse.csr_matrix:
        """R, users by items: the history without its stored zeros."""
        if self.history.data.all():
            return self.history
        matrix = self.history.copy()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def audiences(self) -> np.ndarray:
        """How many users liked each item; int[items]."""
        return np.bincount(self.liked.indices, minlength=len(self.items))

    @cached_property
    def audience_shares(self) -> np.ndarray:
        """Each item's popularity: the share of users who liked it, decayed by any half-life."""
        counts = self.audiences if self.recent is None else self.recent
        return (counts / len(self.users)).astype(np.float32)

    @cached_property
    def unstated_rating(self) -> float:
        """The rating of an item in a new history that gives none: the mean liked rating."""
        typical = float(self.liked.data.mean(dtype=np.float64))
        typical = 2**typical - 1 if self.settings.damp else typical
        return max(typical, self.settings.min_rating or 0)

    @cached_property
    def active(self) -> np.ndarray:
        """Which predicted users or items have a liking, and so can be neighbours."""
        return np.diff(self.liked.indptr) > 0 if self.on_users else self.audiences > 0

    @cached_property
    def shares(self) -> np.ndarray | None:
        """Each group's wanted share of a neighbourhood's weight; None without groups."""
        if self.groups is None:
            return None
        return self.settings.wanted_shares(self.groups, self.active)

    @property
    def regression_rows(self) -> sparse.csr_matrix:
        """R with a row for each predicted user or item."""
        return self.liked if self.on_users else self.liked.T.tocsr()

    def solve(
        self,
        workers: Workers,
        *,
        memory_budget: float | None = None,
        checkpoint: PathLike | None = None,
        warm_start: sparse.csr_matrix | None = None,
    ) -> "FittedSlim":
        """Find the weights. The arguments are `solve_weights`', and do not change the objective."""
        settings, groups, balanced = self.settings, self.groups, None
        if groups is not None:
            note_empty_groups(groups, self.active)
            if settings.balance_for is not None:
                balanced = settings.balanced_groups(groups)[groups.codes]
        solution = solve_weights(
            self.regression_rows,
            groups=None if groups is None else groups.codes,
            shares=self.shares,
            balanced=balanced,
            l1=settings.l1,
            l2=settings.l2,
            balance=0.0 if groups is None else settings.balance,
            tol=settings.tol,
            max_neighbors=settings.max_neighbors,
            memory_budget=memory_budget,
            checkpoint=checkpoint,
            warm_start=warm_start,
            n_jobs=workers.n_jobs,
            client=workers.client,
        )
        if not solution.weights.nnz:
            note(
                f"no {self.settings.neighbors} have enough in common to be neighbours, so every "
                f"list will hold the most popular items; try a smaller {option('l1')}"
            )
        return FittedSlim(self, solution)


@dataclass(frozen=True)
class FittedSlim:
    """A problem and its weights W, with the kernels' inputs cached on first use.

    The scores are `left @ right`, which is W R on the user side and R Wᵀ on the item side, with any
    recency as `scoring` describes.
    """

    problem: SlimProblem
    solution: Solution

    def in_market(self, market: Marketplace) -> "FittedSlim":
        """The model extended to a target's market, with the same scores.

        Items that only the market has get a score of 0. If training had no groups of users, the
        market's are taken, so that a new user's group can be looked up.
        """
        problem, weights, count = self.problem, self.solution.weights, len(market.items)
        if problem.user_groups is None and market.user_groups is not None:
            problem = replace(problem, user_groups=market.user_groups)
            if problem.on_users:
                # Training was not balanced by these groups, so no new user's neighbourhood is.
                problem = replace(problem, settings=replace(problem.settings, balance=0.0))
        if count > len(problem.items):
            recent = problem.recent
            codes = np.where(np.arange(count) < len(problem.items), np.arange(count), UNKNOWN)
            problem = replace(
                problem,
                items=market.items,
                history=_padded(problem.history, len(problem.users), count),
                item_groups=problem.item_groups and problem.item_groups.take(codes),
                recent=None if recent is None else np.pad(recent, (0, count - len(recent))),
            )
            weights = weights if problem.on_users else _padded(weights, count, count)
        if problem is self.problem:
            return self
        return FittedSlim(problem, replace(self.solution, weights=weights))

    @cached_property
    def scoring(self) -> Scoring:
        problem = self.problem
        rows = problem.liked if problem.on_users else self.solution.weights.T.tocsr()
        return Scoring.of(rows, problem.audiences, problem.recent)

    @cached_property
    def left(self) -> SparseRows:
        """The left factor of the scores, with a row for each user."""
        links = self.solution.weights if self.problem.on_users else self.problem.liked
        return SparseRows.of(self.scoring.left(links))

    @cached_property
    def right(self) -> SparseRows:
        """The right factor of the scores, with a column for each item."""
        return SparseRows.of(self.scoring.right)

    @cached_property
    def seen(self) -> SparseRows:
        """The items that must not be recommended to each known user."""
        return self.barred_by(SparseRows.of(self.problem.history))

    def barred_by(self, histories: SparseRows) -> SparseRows:
        """The entries of `histories` not to recommend: all, or with repeats the disliked."""
        if not self.problem.settings.repeats:
            return histories
        rows = np.flatnonzero(histories.values == 0)
        starts = np.searchsorted(rows, histories.starts).astype(np.int64)
        return SparseRows(starts, histories.columns[rows], histories.values[rows])

    @cached_property
    def item_order(self) -> ItemOrder:
        """Every item, the most popular first. This order breaks ties between scores."""
        order = np.lexsort((-self.problem.audiences, -self.problem.audience_shares))
        return ItemOrder.of(order, len(order))

    @cached_property
    def row_solver(self) -> RowSolver:
        """Solves the training objective for one new user."""
        problem = self.problem
        settings, groups = problem.settings, problem.groups
        return RowSolver(
            problem.regression_rows,
            groups=None if groups is None else groups.codes,
            shares=problem.shares,
            l1=settings.l1,
            l2=settings.l2,
            balance=0.0 if groups is None else settings.balance,
            tol=settings.tol,
        )

    def new_left_row(
        self, items: np.ndarray, values: np.ndarray, group: int, user: int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row of `left` for a history that was not trained on, as its columns and values.

        The history is item codes and their `values` in R. On the user side this solves one more
        regression, balanced according to the `group` code. If the history extends that of a known
        `user`, that user is not their own neighbour.
        """
        items, values = items[values > 0], values[values > 0]
        if not (self.problem.on_users and len(items)):
            return self.scoring.left_row(items, values)
        groups = self.problem.groups
        balanced = groups is None or bool(self.problem.settings.balanced_groups(groups)[group])
        neighbors, weights = self.row_solver.solve(
            items, values, balanced=balanced, excluded_row=user
        )
        return self.scoring.left_row(neighbors, weights)


def _padded(matrix: sparse.csr_matrix, rows: int, columns: int) -> sparse.csr_matrix:
    """The matrix with empty rows and columns appended, up to this shape."""
    starts = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    return sparse.csr_matrix((matrix.data, matrix.indices, starts), shape=(rows, columns))
