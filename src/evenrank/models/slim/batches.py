"""Recommendations for many users at once: ids or histories in, frames out.

`known_users`, `new_user` and `new_users` each turn a request into a `Batch`. With `strict`, an
unknown user, or an unknown item in a history, is an error, and otherwise a warning. An unknown item
among the allowed or barred ones is always a warning.
"""

import os
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from evenrank.data.column_names import is_history_owner
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.files import refuse_path_as_id
from evenrank.data.frames import TableLike, frame_kind, is_frame, to_series
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import distinct_text, encode_ids, lookup_ids
from evenrank.data.interaction_table import read_interactions
from evenrank.data.interactions import Interactions
from evenrank.data.readers.tables import read_table
from evenrank.data.roles import Roles
from evenrank.data.sql.derived_ids import request_codes
from evenrank.data.sql.logs import later_column, named_as_trained
from evenrank.data.sql.sources import saved_sources
from evenrank.errors import InputError, flag_hint, listing, note
from evenrank.kernels.topk import SparseRows
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.single import IdIndex, Ids, id_collection
from evenrank.models.slim.top_k import UNKNOWN_USER, TopKRecommender
from evenrank.models.slim.toplists import TopLists
from evenrank.runtime.blocks import run_blocks, spans

# Ids, which may also be a column of a table.
IdsOrTable: TypeAlias = Ids | TableLike
InteractionSource: TypeAlias = TableLike | sparse.spmatrix | sparse.sparray | Interactions

_NEW_USER = "new"
_NEWCOMERS_PER_BLOCK = 32


@dataclass(frozen=True)
class Batch:
    """The users of one request.

    Attributes:
        recommender: Makes their lists.
        ids: Their ids, as the output shows them.
        rows: Their rows in `recommender`, with UNKNOWN_USER for those who get popular items.
        items: The item ids, by code.
        kind: The kind of frame to answer in, "pandas" or "polars".
        are_new: Whether the users came as histories, and not by id.
    """

    recommender: TopKRecommender
    ids: pl.Series
    rows: np.ndarray
    items: pl.Series
    kind: str
    are_new: bool = True

    def restricted(
        self, allowed: IdsOrTable | None, barred: IdsOrTable | None, trained: Roles
    ) -> "Batch":
        """The same batch, with only the `allowed` item ids and none of the `barred` ones."""
        recommender = self.recommender.restricted(
            self._codes(allowed, "allowed", trained), self._codes(barred, "barred", trained)
        )
        return replace(self, recommender=recommender)

    def _codes(self, given: IdsOrTable | None, what: str, trained: Roles) -> np.ndarray | None:
        if given is None:
            return None
        ids = id_series(given, "item", self.items)
        codes = request_codes(self.items, ids, trained)
        if (codes < 0).any():
            note(f"the model does not know the {what} items {listing(_where(ids, codes < 0), 5)}")
        return codes

    def frames(self, blocks: Iterable[TopLists]) -> Iterator[pl.DataFrame]:
        """A frame of user, item, rank and score for each consecutive block of the batch's lists.

        If any user is unknown, every frame also has the column `fallback`.
        """
        marked, start = bool((self.rows < 0).any()), 0
        for block in blocks:
            lists, places = block.cells()
            # Indexing, because `gather` plans a query, which takes longer than one list does.
            columns = {
                "user": self.ids[start + lists],
                "item": self.items[block.items[lists, places]],
                "rank": places + 1,
                "score": block.scores[lists, places],
            }
            if marked:
                columns["fallback"] = self.rows[start + lists] < 0
            start += len(block.items)
            yield pl.DataFrame(columns)


def id_series(given: IdsOrTable, role: str, known: pl.Series) -> pl.Series:
    """Ids from one value, any collection, or the `role` column of a frame or file.

    That column may be named as the model's `known` ids are.
    """
    _refuse_path_as_id(given, known)
    if is_frame(given) or isinstance(given, os.PathLike | pl.LazyFrame):
        table = read_table(given, ids=[known.name], fields=[known.name], allow_empty=True)
        return table[later_column(table, role, None, known.name)]
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    is_array = getattr(given, "ndim", 0) or isinstance(given, pl.Series)
    return to_series(given if is_array else list(id_collection(given)), role)


def _refuse_path_as_id(given: object, known: pl.Series) -> None:
    refuse_path_as_id(given, lambda text: lookup_ids(known, pl.Series([text]))[0] >= 0)


def known_users(
    fitted: FittedSlim, recommender: TopKRecommender, users: IdsOrTable | None, strict: bool
) -> Batch:
    """The batch of `users`, each once and in the order given, or of everyone."""
    problem = fitted.problem
    ids, rows = problem.users, np.arange(len(problem.users))
    if users is not None:
        asked = id_series(users, "user", problem.users)
        if len(asked):
            _, first_mentions = np.unique(encode_ids(asked)[0], return_index=True)
            asked = asked.gather(np.sort(first_mentions))
        rows = request_codes(problem.users, asked, problem.expressions)
        if (rows < 0).any():
            strangers = f"the model does not know the users {listing(_where(asked, rows < 0), 5)}"
            _report_unknown_users(strangers, strict)
        ids = asked if (rows < 0).any() else problem.users.gather(rows)
    return Batch(recommender, ids, rows, problem.items, problem.kind, are_new=False)


def is_table(history: object) -> bool:
    """Whether a history is a table of interactions, and not a collection of one user's items."""
    return (
        is_frame(history)
        or sparse.issparse(history)
        or isinstance(history, os.PathLike | pl.LazyFrame | Interactions)
    )


def new_user(
    fitted: FittedSlim,
    recommender: TopKRecommender,
    index: IdIndex,
    history: object,
    group: object,
    strict: bool,
) -> Batch:
    """The batch of one user, from item ids or from ratings by item id."""
    _refuse_path_as_id(history, fitted.problem.items)
    items = id_collection(history)
    recommender, row = index.with_history(recommender, items, group, strict)
    _report_unknown_items(index.unknown_items(items), strict)
    if row == UNKNOWN_USER:
        _report_unknown_users("the history holds no known item", strict)
    ids = pl.Series("user", [_NEW_USER])
    return Batch(recommender, ids, np.array([row]), fitted.problem.items, fitted.problem.kind)


def new_users(
    fitted: FittedSlim,
    recommender: TopKRecommender,
    history: InteractionSource,
    group: object,
    strict: bool,
    n_jobs: int | None,
) -> Batch:
    """The batch of all users in a table of interactions, who are all treated as new.

    `group` is one group for all of them, or each one's by id. If the neighbours are users, each
    new user gets a regression of their own.
    """
    problem, settings = fitted.problem, fitted.problem.settings
    data, groups = _read_history(history, group, problem)
    codes = lookup_ids(problem.items, data.items)
    _report_unknown_items(_where(data.items, codes < 0), strict)
    if data.ratings is None:
        data = replace(data, ratings=np.full(len(data), problem.unstated_rating, np.float32))
    given = settings.history_of(data).tocoo()
    kept = codes[given.col] >= 0
    seen = sparse.csr_matrix(
        (given.data[kept], (given.row[kept], codes[given.col[kept]])),
        shape=(len(data.users), len(problem.items)),
    )
    rows = np.where(np.diff(seen.indptr) > 0, np.arange(len(data.users)), UNKNOWN_USER)
    is_filtered = np.bincount(data.user_codes, minlength=len(rows)) == 0
    is_filtered &= bool(problem.expressions.where) and not sparse.issparse(history)
    if is_filtered.any():
        _report_unknown_users(
            f"no row in the histories of {listing(_where(data.users, is_filtered), 5)} meets the "
            f"model's filter, {problem.expressions.where} (a table without its columns is not "
            "filtered)",
            strict,
        )
    if (is_unknown := (rows < 0) & ~is_filtered).any():
        names = listing(_where(data.users, is_unknown), 5)
        _report_unknown_users(f"the histories of {names} hold no known item", strict)
    left = _left_rows(fitted, seen, groups, n_jobs)
    kind = frame_kind(history) if is_frame(history) else problem.kind
    return Batch(
        recommender.for_newcomers(left, fitted.barred_by(SparseRows.of(seen)), groups),
        data.users,
        rows,
        problem.items,
        kind,
    )


def _read_history(
    history: InteractionSource, group: object, problem: SlimProblem
) -> tuple[Interactions, Groups | None]:
    """The history as interactions, and its users' groups in the codes of the model's own."""
    trained = problem.user_groups
    roles = Roles(unknown=trained.unknown if trained else ())
    if not isinstance(history, Interactions) and not sparse.issparse(history):
        history, roles = history_table(history, roles, problem)
    one_for_all = isinstance(group, str) or not hasattr(group, "__len__")
    data = read_interactions(
        history,
        roles,
        user_groups=None if one_for_all else group,
        min_groups=1,
        trained=problem.outcome,
        expressions=problem.log_roles,
    )
    if trained is None:
        return data, None
    if data.user_groups is None:
        code = trained.index_or_unknown(group)
        return data, Groups(np.full(len(data.users), code, np.int32), trained.names)
    for name in data.user_groups.names:
        trained.index_or_unknown(name)  # Raises for a group that the model does not have.
    return data, data.user_groups.spelt_as(trained.names).recode(trained.names)


def history_table(
    source: TableLike, roles: Roles, problem: SlimProblem, encoding: str | None = None
) -> tuple[pl.DataFrame, Roles]:
    """A table of histories that names users, and `roles` with the log's columns that it has."""
    trained = problem.log_roles
    named = trained.overridden(roles.stated())
    fields = [*named.column_names, *named.sql_columns]
    table = read_table(source, encoding=encoding, ids=named.ids, fields=fields)
    roles = named_as_trained(table, trained, roles)
    user_sources = saved_sources(trained, problem.users.name)
    if user_sources and all(lookup_column(table, name) for name in user_sources):
        return table, roles
    return _with_user_column(table, roles.user), roles


def _with_user_column(history: pl.DataFrame, user: str | None) -> pl.DataFrame:
    """The table, with a column of users added if it has none: it is then one new user's history.

    It is refused if another column seems to name several people.
    """
    if find_column(history, "user", user) is not None:
        return history
    for column in history:
        if is_history_owner(column.name) and distinct_text(column)[1][1:]:
            raise InputError(
                f"found no user column, and {column.name!r} could tell several users apart. If it "
                f"does, call it 'user'{flag_hint('user')}; if not, add a column 'user' with one id"
            )
    has_ratings = any(find_column(history, role) for role in ("rating", "label"))
    if history.width > (2 if has_ratings else 1):
        note(
            f"found no user column among {listing(history.columns)}, so the whole history is one "
            f"user's; if it is not, call the column 'user'{flag_hint('user')}"
        )
    return history.hstack([pl.Series("user", [_NEW_USER] * history.height)])


def _left_rows(
    fitted: FittedSlim, seen: sparse.csr_matrix, groups: Groups | None, n_jobs: int | None
) -> SparseRows:
    """Fold in the histories `seen`, [users, items], in parallel.

    Each gives a row of the left factor in the sparse product that makes scores: weights on other
    users if the neighbours are users, and otherwise the liked items. See `scoring.py`.
    """

    def solve_block(_: None, span: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
        solved = []
        for user in range(*span):
            cells = slice(seen.indptr[user], seen.indptr[user + 1])
            group = UNKNOWN if groups is None else int(groups.codes[user])
            solved.append(fitted.new_left_row(seen.indices[cells], seen.data[cells], group))
        return solved

    blocks = spans(seen.shape[0], _NEWCOMERS_PER_BLOCK)
    n_jobs = n_jobs if len(blocks) > 1 else 1
    results = run_blocks(solve_block, None, blocks, n_jobs=n_jobs, progress="New users")
    return SparseRows.stacked([row for block in results for row in block])


def _report_unknown_items(items: Collection[Hashable] | pl.Series, strict: bool) -> None:
    if len(items):
        message = f"the model does not know the items {listing(items, 5)}"
        if strict:
            raise InputError(message)
        note(f"{message}, which are left out of the history")


def _report_unknown_users(message: str, strict: bool) -> None:
    if strict:
        raise InputError(message)
    note(f"{message}; they get the most popular items, marked in the column 'fallback'")


def _where(ids: pl.Series, chosen: np.ndarray) -> pl.Series:
    """The ids that the mask `chosen` marks."""
    return ids.gather(np.flatnonzero(chosen))
