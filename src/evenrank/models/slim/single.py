"""One user's list from plain ids, with no frames, for callers that count microseconds."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_series
from scipy import sparse

from evenrank.data.columns import plain_name
from evenrank.data.favorable_ratings import is_like_trained, likings_as_trained
from evenrank.data.frames import is_frame
from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import as_text
from evenrank.data.names import one_as_text
from evenrank.data.ratings import LARGEST_RATING
from evenrank.data.roles import ROLE_BY_NAME
from evenrank.data.sql.derived_ids import RequestIds
from evenrank.data.sql.logs import rewritten_ratings
from evenrank.errors import WITHHELD, InputError, check_number, listing, public_error
from evenrank.kernels.topk import SparseRows
from evenrank.models.slim.fitted import FittedSlim
from evenrank.models.slim.top_k import UNKNOWN_USER, TopKRecommender

# One id, or any iterable of them. As a history, it may be a mapping from item id to rating.
Ids: TypeAlias = Hashable | Iterable[Hashable]


class TopItems(NamedTuple):
    """One user's list, as `BalancedSLIM.top_items` returns it.

    Attributes:
        items: Item ids, best first.
        scores: The model's score for each, without any offsets.
        fallback: Whether the user is unknown, so that these are just the most popular items.

    Example:
        >>> items, scores, fallback = TopItems(["y", "z"], [0.4, 0.1], False)
        >>> items[0]
        'y'
    """

    items: list[Hashable]
    scores: list[float]
    fallback: bool


class IdIndex:
    """Translates between the model's codes and ids, through dictionaries keyed by an id's text.

    It never changes, so threads may share one.
    """

    def __init__(self, fitted: FittedSlim) -> None:
        self._fitted = fitted
        problem = fitted.problem
        self._users, self._items = _codes_by_text(problem.users), _codes_by_text(problem.items)
        self._item_ids = problem.items.to_list()
        self._request_ids = {
            "user": RequestIds(problem.users, problem.expressions),
            "item": RequestIds(problem.items, problem.expressions),
        }

    def code(self, role: Literal["user", "item"], identifier: Hashable, *, strict: bool) -> int:
        """The code of a user's or an item's id. An unknown id is -1, or if `strict` an error."""
        return self._codes(role, [identifier], strict=strict)[0]

    def _codes(
        self, role: Literal["user", "item"], ids: Collection[Hashable], *, strict: bool
    ) -> list[int]:
        known, texts = self._users if role == "user" else self._items, [*map(one_as_text, ids)]
        codes = [known.get(text, UNKNOWN_USER) for text in texts]
        if UNKNOWN_USER not in codes:
            return codes
        unknown = [at for at, code in enumerate(codes) if code == UNKNOWN_USER]
        derived = self._request_ids[role].derived([texts[at] for at in unknown])
        for at, text in zip(unknown, derived, strict=True):
            codes[at] = known.get(text, UNKNOWN_USER)
        if strict and UNKNOWN_USER in codes:
            start = f"the model does not know the {role}"
            stranger = list(ids)[codes.index(UNKNOWN_USER)]
            raise InputError(f"{start} {listing([stranger])}", public=f"{start} {WITHHELD}")
        return codes

    def item_codes(self, ids: Ids | None) -> np.ndarray | None:
        """The items' codes, with -1 for unknown ones. None stays None."""
        if ids is None:
            return None
        return np.array(self._codes("item", id_collection(ids), strict=False), np.int64)

    def unknown_items(self, ids: Collection[Hashable]) -> list[Hashable]:
        """Those of these item ids that the model does not know."""
        codes = self._codes("item", ids, strict=False)
        return [item for item, code in zip(ids, codes, strict=True) if code < 0]

    def resolve(
        self,
        recommender: TopKRecommender,
        user: Hashable | None,
        history: Ids | None,
        group: Hashable | None,
        strict: bool,
    ) -> tuple[TopKRecommender, int]:
        """The recommender, and the row in it, that serve a user, a history or both."""
        code = UNKNOWN_USER if user is None else self.code("user", user, strict=strict)
        if history is None:
            return recommender, code
        return self.with_history(recommender, id_collection(history), group, strict, code)

    def with_history(
        self,
        recommender: TopKRecommender,
        history: Collection[Hashable],
        group: object,
        strict: bool,
        user: int = UNKNOWN_USER,
    ) -> tuple[TopKRecommender, int]:
        """The recommender, and the row in it, for item ids or for ratings by item id.

        With the code of a known `user`, the history is added to theirs, and their known group
        comes before `group`. If the history adds nothing, `recommender` and `user` come back.
        """
        groups = self._group_of(user, group)
        items, values = self._encoded(history, strict)
        if not len(items):
            if strict and user == UNKNOWN_USER:
                raise public_error("the history holds no items")
            return recommender, user
        if user != UNKNOWN_USER:
            known = self._fitted.problem.history[user]
            items, values = _merged(known, items, values, are_rated=isinstance(history, Mapping))
            if len(items) == known.nnz and np.array_equal(values, known.data):
                return recommender, user
        group_code = UNKNOWN if groups is None else int(groups.codes[0])
        left = self._fitted.new_left_row(items, values, group_code, user)
        seen = self._fitted.barred_by(SparseRows.stacked([(items, values)]))
        return recommender.for_newcomers(SparseRows.stacked([left]), seen, groups, user), 0

    def top_items(self, recommender: TopKRecommender, row: int, k: int) -> TopItems:
        """The top k of one row of `recommender`, as ids."""
        items, scores = recommender.lists(np.array([row]), k)
        ids = [self._item_ids[code] for code in items[0].tolist() if code >= 0]
        return TopItems(ids, scores[0, : len(ids)].tolist(), row == UNKNOWN_USER)

    def _group_of(self, user: int, stated: object) -> Groups | None:
        """The group of one user, as `Groups` of length 1. None if the model has no user groups."""
        groups = self._fitted.problem.user_groups
        if groups is None:
            return None
        code = groups.index_or_unknown(stated)
        if user != UNKNOWN_USER and groups.codes[user] != UNKNOWN:
            code = int(groups.codes[user])
        return Groups(np.array([code], np.int32), groups.names)

    def _encoded(
        self, history: Collection[Hashable], strict: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A history's distinct known item codes, ascending, and each one's highest value in R."""
        problem = self._fitted.problem
        codes = np.array(self._codes("item", history, strict=strict), np.int64)
        ratings = np.full(len(codes), problem.unstated_rating, np.float32)
        outcome = problem.outcome
        if isinstance(history, Mapping) and history and problem.expressions.derive:
            turned = rewritten_ratings(history.values(), problem.expressions)
            history = dict(zip(history, turned, strict=True))
        if isinstance(history, Mapping) and outcome and is_like_trained(history.values(), outcome):
            written = pl.Series(list(map(one_as_text, history.values())), dtype=pl.String)
            ratings[:] = likings_as_trained(written, outcome)
        elif isinstance(history, Mapping):
            ratings[:] = [
                check_number("a rating", rating, -LARGEST_RATING, LARGEST_RATING)
                for rating in history.values()
            ]
        items, places = np.unique(codes[codes >= 0], return_inverse=True)
        highest = np.full(len(items), -np.inf, np.float32)
        np.maximum.at(highest, places, ratings[codes >= 0])
        return items, problem.settings.values_of(highest)


def _merged(
    known: sparse.csr_matrix, items: np.ndarray, values: np.ndarray, *, are_rated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A known row with new entries. A new rating replaces the known one, and a bare id does not."""
    if are_rated:
        items, values = np.append(items, known.indices), np.append(values, known.data)
    else:
        items, values = np.append(known.indices, items), np.append(known.data, values)
    items, first = np.unique(items, return_index=True)
    return items, values[first]


def id_collection(given: object) -> Collection[Hashable]:
    """One id, or any iterable of them, as a collection that can be read twice.

    Ratings by item id, in a mapping or a pandas Series, come back as a mapping.
    """
    if is_frame(given):
        raise InputError("top_items takes lists of ids; give tables to recommend")
    if isinstance(given, np.ndarray):
        given = given[()]  # A 0-d array is one id.
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given]
    if is_pandas_series(given) and _holds_ratings(given.name, given.index.name):
        return dict(given.items())
    return given if isinstance(given, Mapping) else list(given)


def _holds_ratings(name: object, index_name: object) -> bool:
    """Whether a pandas Series with these names has the item ids in its index, not its values."""
    of_values, of_index = plain_name(str(name)), plain_name(str(index_name))
    item_names = ROLE_BY_NAME["item"].aliases
    if of_values in ROLE_BY_NAME["rating"].aliases:
        return True
    return of_index in item_names and of_values not in item_names


def _codes_by_text(ids: pl.Series) -> dict[str, int]:
    spellings = [as_text(ids).to_pylist()]
    if not (ids.dtype.is_integer() or ids.dtype == pl.String):
        # Python spells some times, floats and bytes differently from Arrow. Both are accepted.
        spellings.insert(0, map(one_as_text, ids.to_list()))
    return {text: code for texts in spellings for code, text in enumerate(texts)}
