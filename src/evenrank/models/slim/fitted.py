"""A trained recommender's data, and what is derived from it on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.interactions import Interactions
from evenrank.data.marketplace import Marketplace
from evenrank.data.ratings import note_counts
from evenrank.errors import InputError, note, option
from evenrank.kernels.topk import ItemOrder, SparseRows
from evenrank.models.neighbors import RowSolver, Solution, solve_weights
from evenrank.models.slim.scoring import Scoring, recent_counts
from evenrank.models.slim.settings import SlimSettings, default_penalties


@dataclass(frozen=True)
class SlimProblem:
    """What a recommender is trained on.

    `history` is users by items. Its stored zeros are items that were seen but not liked: they
    teach the model nothing, and are never recommended again. With a half-life, `recent` has the
    items' `recent_counts`.
    """

    settings: SlimSettings
    users: pl.Series
    items: pl.Series
    kind: str
    history: sparse.csr_matrix
    user_groups: Groups | None
    item_groups: Groups | None
    recent: np.ndarray | None = None

    @classmethod
    def of(cls, data: Interactions, params: Mapping[str, Any]) -> "SlimProblem":
        """The problem that `BalancedSLIM`'s `params` pose on `data`."""
        side = params["neighbors"]
        if side is None:
            side = "items" if data.user_groups is None else "users"
        unset = [name for name in ("l1", "l2") if params[name] is None]
        settings = SlimSettings.checked({**params, "neighbors": side, **dict.fromkeys(unset, 0)})
        history = data.history(*settings.of_ratings)
        if not history.data.any():
            floor = settings.min_rating
            wanted = "above 0" if floor is None else f"of {floor:g} or more"
            raise InputError(
                f"there is nothing to learn from: no interaction has a rating {wanted}"
            )
        if unset:
            defaults: dict[str, Any] = default_penalties(history, settings.neighbors)
            settings = replace(settings, **{name: defaults[name] for name in unset})
        recent = None
        if settings.half_life is not None:
            recent = recent_counts(data, settings.min_rating, settings.half_life)
        if settings.use_ratings and not settings.damp:
            note_counts(history.data[history.data > 0])
        groups = data.user_groups, data.item_groups
        problem = cls(settings, data.users, data.items, data.kind, history, *groups, recent)
        if problem.groups is None and (settings.balance_for or isinstance(settings.shares, dict)):
            role = "user_group" if problem.on_users else "group"
            raise InputError(f"{option('shares')} and {option('balance_for')} need {option(role)}")
        return problem

    @property
    def on_users(self) -> bool:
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
    def target_ids(self) -> pl.Series:
        return self.users if self.on_users else self.items

    @property
    def market(self) -> Marketplace:
        return Marketplace(
            items=self.items, item_groups=self.item_groups, user_groups=self.user_groups
        )

    @cached_property
    def liked(self) -> sparse.csr_matrix:
        """R, users by items."""
        if self.history.data.all():
            return self.history
        matrix = self.history.copy()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def audiences(self) -> np.ndarray:
        """How many users liked each item."""
        return np.bincount(self.liked.indices, minlength=len(self.items))

    @cached_property
    def audience_shares(self) -> np.ndarray:
        """Their share of all users, in which an old liking counts less under a half-life."""
        counts = self.audiences if self.recent is None else self.recent
        return (counts / len(self.users)).astype(np.float32)

    @cached_property
    def unstated_rating(self) -> float:
        """What an item counts as in a new history that gives no ratings: a typical liking."""
        typical = float(self.liked.data.mean(dtype=np.float64))
        typical = 2**typical - 1 if self.settings.damp else typical
        return max(typical, self.settings.min_rating or 0)

    @cached_property
    def active(self) -> np.ndarray:
        """Which targets have any interaction, and so can be neighbours."""
        return np.diff(self.liked.indptr) > 0 if self.on_users else self.audiences > 0

    @cached_property
    def shares(self) -> np.ndarray | None:
        return (
            None if self.groups is None else self.settings.wanted_shares(self.groups, self.active)
        )

    def solver_arguments(self) -> dict[str, Any]:
        """The objective, as `solve_weights` and `RowSolver` both take it."""
        settings = self.settings
        return {
            "matrix": self.liked if self.on_users else self.liked.T.tocsr(),
            "groups": None if self.groups is None else self.groups.codes,
            "shares": self.shares,
            "l1": settings.l1,
            "l2": settings.l2,
            "balance": 0.0 if self.groups is None else settings.balance,
            "tol": settings.tol,
        }

    def solve(self, **how: Any) -> "FittedSlim":
        """Find the weights. `how` goes to `solve_weights`, and does not change the objective."""
        balanced = None
        if self.groups is not None:
            self.settings.note_empty_groups(self.groups, self.active)
            if self.settings.balance_for is not None:
                balanced = self.settings.balanced_groups(self.groups)[self.groups.codes]
        solution = solve_weights(
            **self.solver_arguments(),
            balanced=balanced,
            max_neighbors=self.settings.max_neighbors,
            **how,
        )
        if not solution.weights.nnz:
            note(
                f"no {self.settings.neighbors} have enough in common to be neighbours, so every "
                f"list will hold the most popular items; try a smaller {option('l1')}"
            )
        return FittedSlim(self, solution)


@dataclass(frozen=True)
class FittedSlim:
    """A problem and its weights W. The scores are `left @ right`: W R, or R Wᵀ on the item side.

    `scoring` adds any recency to that product.
    """

    problem: SlimProblem
    solution: Solution

    def in_market(self, market: Marketplace) -> "FittedSlim":
        """The same scores, with 0 for the market's new items, and with any new groups of users."""
        problem, weights, count = self.problem, self.solution.weights, len(market.items)
        if problem.user_groups is None and market.user_groups is not None:
            # Groups that came after the training balance no new user's neighbourhood.
            settings = replace(problem.settings, balance=0.0) if problem.on_users else None
            problem = replace(
                problem, settings=settings or problem.settings, user_groups=market.user_groups
            )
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
        links = self.solution.weights if self.problem.on_users else self.problem.liked
        return SparseRows.of(self.scoring.left(links))

    @cached_property
    def right(self) -> SparseRows:
        return SparseRows.of(self.scoring.right)

    @cached_property
    def seen(self) -> SparseRows:
        return self.barred_by(SparseRows.of(self.problem.history))

    def barred_by(self, histories: SparseRows) -> SparseRows:
        """The items that are not recommended again: all, or with repeats those not liked."""
        if not self.problem.settings.repeats:
            return histories
        rows = np.flatnonzero(histories.values == 0)
        starts = np.searchsorted(rows, histories.starts).astype(np.int64)
        return SparseRows(starts, histories.columns[rows], histories.values[rows])

    @cached_property
    def item_order(self) -> ItemOrder:
        """Every item, the most popular first."""
        order = np.lexsort((-self.problem.audiences, -self.problem.audience_shares))
        return ItemOrder.of(order, len(order))

    @cached_property
    def row_solver(self) -> RowSolver:
        return RowSolver(**self.problem.solver_arguments())

    def new_left_row(
        self, items: np.ndarray, values: np.ndarray, group: int, user: int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns and values of `left` for this history and group code, of a `user` or none."""
        items, values = items[values > 0], values[values > 0]
        problem, links = self.problem, (items, values)
        if problem.on_users and len(items):
            groups = problem.groups
            balanced = groups is None or bool(problem.settings.balanced_groups(groups)[group])
            links = self.row_solver.solve(items, values, balanced=balanced, own=user)
        return self.scoring.left_row(*links)


def _padded(matrix: sparse.csr_matrix, rows: int, columns: int) -> sparse.csr_matrix:
    starts = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    return sparse.csr_matrix((matrix.data, matrix.indices, starts), shape=(rows, columns))
