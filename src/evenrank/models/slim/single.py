"""One user's list without frames, for callers that count microseconds."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_series

from evenrank.data.columns import ALIASES, plain_name
from evenrank.data.frames import is_frame
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import as_text, one_as_text
from evenrank.data.ratings import LARGEST_RATING, rating_values
from evenrank.errors import WITHHELD, InputError, check_number, listing, public_error
from evenrank.kernels.topk import SparseRows
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.top_k import UNKNOWN_USER, TopKRecommender


class TopItems(NamedTuple):
    """Item ids, best first, and their scores. `fallback` says that they are merely popular."""

    items: list[Any]
    scores: list[float]
    fallback: bool


class IdIndex:
    """The model's ids in plain dictionaries, by their text. Safe to share between threads."""

    def __init__(self, fitted: FittedSlim) -> None:
        self._fitted = fitted
        problem = fitted.problem
        self._users, self._items = _codes_by_text(problem.users), _codes_by_text(problem.items)
        self._item_ids = problem.items.to_list()

    def code(self, role: str, identifier: Any, *, strict: bool) -> int:
        """The code of a user's or an item's id; -1, or an error, if it is unknown."""
        code = (self._users if role == "user" else self._items).get(
            one_as_text(identifier), UNKNOWN_USER
        )
        if strict and code == UNKNOWN_USER:
            start = f"the model does not know the {role}"
            raise InputError(f"{start} {listing([identifier])}", public=f"{start} {WITHHELD}")
        return code

    def item_codes(self, ids: Any) -> np.ndarray | None:
        if ids is None:
            return None
        return np.array(
            [self.code("item", item, strict=False) for item in id_collection(ids)], np.int64
        )

    def unknown_items(self, ids: Iterable[Any]) -> list[Any]:
        return [item for item in ids if one_as_text(item) not in self._items]

    def asker(
        self, lister: TopKRecommender, user: Any, history: Any, group: Any, strict: bool
    ) -> tuple[TopKRecommender, int]:
        """A lister, and the row in it, for a user, a history, or a user's fresh history."""
        code = UNKNOWN_USER if user is None else self.code("user", user, strict=strict)
        if history is None:
            return lister, code
        return self.newcomer(lister, id_collection(history), group, strict, code)

    def newcomer(
        self,
        lister: TopKRecommender,
        history: Collection[Any],
        group: Any,
        strict: bool,
        user: int = UNKNOWN_USER,
    ) -> tuple[TopKRecommender, int]:
        """A lister, and the row in it, for a history of item ids or of ratings by item id.

        It adds to what the model knows of a `user`, whose own group comes before `group`.
        """
        problem, group_code = self._fitted.problem, UNKNOWN
        groups, settings = problem.user_groups, problem.settings
        if groups is not None:
            group_code = groups.index_or_unknown(group)
            if user != UNKNOWN_USER and groups.codes[user] != UNKNOWN:
                group_code = int(groups.codes[user])
            groups = Groups(np.array([group_code], np.int32), groups.names)
        codes = np.array([self.code("item", item, strict=strict) for item in history], np.int64)
        ratings = np.full(len(codes), problem.unstated_rating, np.float32)
        if isinstance(history, Mapping):
            ratings[:] = [
                check_number("a rating", own, -LARGEST_RATING, LARGEST_RATING)
                for own in history.values()
            ]
        items, places = np.unique(codes[codes >= 0], return_inverse=True)
        if not len(items):
            if strict and user == UNKNOWN_USER:
                raise public_error("the history holds no items")
            return lister, user
        highest = np.full(len(items), -np.inf, np.float32)
        np.maximum.at(highest, places, ratings[codes >= 0])
        values = rating_values(highest, *settings.of_ratings)
        if user != UNKNOWN_USER:
            known = problem.history[user]
            items, values = _merged(known, items, values, are_rated=isinstance(history, Mapping))
            if len(items) == known.nnz and np.array_equal(values, known.data):
                return lister, user
        left = self._fitted.new_left_row(items, values, group_code, user)
        seen = self._fitted.barred_by(SparseRows.stacked([(items, values)]))
        return lister.for_newcomers(SparseRows.stacked([left]), seen, groups, user), 0

    def top_items(self, lister: TopKRecommender, row: int, k: int) -> TopItems:
        items, scores = lister.lists(np.array([row]), k)
        ids = [self._item_ids[code] for code in items[0].tolist() if code >= 0]
        return TopItems(ids, scores[0, : len(ids)].tolist(), row == UNKNOWN_USER)


def _merged(
    known: Any, items: np.ndarray, values: np.ndarray, *, are_rated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A sparse row with fresh entries. A rating replaces the known one, and a bare id does not."""
    parts = [(items, values), (known.indices, known.data)][:: 1 if are_rated else -1]
    items, values = (np.concatenate(side) for side in zip(*parts, strict=True))
    items, first = np.unique(items, return_index=True)
    return items, values[first]


def id_collection(given: Any) -> Collection[Any]:
    """One id, or any iterable of them, as something that can be read twice."""
    if is_frame(given):
        raise InputError("top_items takes lists of ids; give tables to recommend")
    if isinstance(given, np.ndarray):
        given = given[()]  # A 0-d array is one id.
    if isinstance(given, str | bytes) or not hasattr(given, "__iter__"):
        return [given]
    if is_pandas_series(given) and _holds_ratings(given):
        return dict(given.items())
    return given if isinstance(given, Mapping) else list(given)


def _holds_ratings(series: Any) -> bool:
    """Whether a pandas Series has the item ids in its index, and not in its values."""
    name, index_name = plain_name(str(series.name)), plain_name(str(series.index.name))
    if name in ALIASES["rating"]:
        return True
    return index_name in ALIASES["item"] and name not in ALIASES["item"]


def _codes_by_text(ids: pl.Series) -> dict[str, int]:
    spellings = [as_text(ids).to_pylist()]
    if not (ids.dtype.is_integer() or ids.dtype == pl.String):
        # Python spells some times, floats and bytes in its own way.
        spellings.insert(0, map(one_as_text, ids.to_list()))
    return {text: at for texts in spellings for at, text in enumerate(texts)}
