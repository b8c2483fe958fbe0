"""One user's list without frames, for callers that count microseconds."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.groups import UNKNOWN, Groups
from evenrank.data.ids import as_text
from evenrank.data.interactions import LARGEST_RATING, rating_values
from evenrank.errors import InputError, check_number, listing
from evenrank.kernels.topk import Rows
from evenrank.models.slim.fitted import Fitted
from evenrank.models.slim.lister import Lister

_STRANGER = -1


class TopItems(NamedTuple):
    """Item ids, best first, and their scores. `fallback` says that they are merely popular."""

    items: list[Any]
    scores: list[float]
    fallback: bool


class Directory:
    """The model's ids in plain dictionaries, by their text. Safe to share between threads."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        problem = fitted.problem
        self._users = {text: at for at, text in enumerate(as_text(problem.users).to_pylist())}
        self._items = {text: at for at, text in enumerate(as_text(problem.items).to_pylist())}
        self._item_ids = problem.items.to_list()

    def code(self, role: str, identifier: Any, *, strict: bool) -> int:
        """The code of a user's or an item's id; -1, or an error, if it is unknown."""
        code = (self._users if role == "user" else self._items).get(_text(identifier), _STRANGER)
        if strict and code == _STRANGER:
            raise InputError(f"the model does not know the {role} {listing([identifier])}")
        return code

    def item_codes(self, ids: Iterable[Any] | None, *, strict: bool = False) -> np.ndarray | None:
        if ids is None:
            return None
        if isinstance(ids, str) or not hasattr(ids, "__iter__"):
            ids = [ids]
        return np.array([self.code("item", item, strict=strict) for item in ids], np.int64)

    def known(self, lister: Lister, user: Any, k: int, strict: bool) -> TopItems:
        """The list of a user of the training data."""
        return self._answer(lister, self.code("user", user, strict=strict), k)

    def new(self, lister: Lister, history: Any, group: Any, k: int, strict: bool) -> TopItems:
        """The list for a history of item ids, or of ratings by item id."""
        problem = self._fitted.problem
        groups = problem.user_groups
        if groups is not None:
            code = UNKNOWN if group is None else groups.index(group)
            groups = Groups(np.array([code], np.int32), groups.names)
        codes = self.item_codes(history, strict=strict)
        assert codes is not None
        ratings = np.full(len(codes), problem.unstated_rating, np.float32)
        if isinstance(history, Mapping):
            ratings[:] = [check_number("a rating", r, 0, LARGEST_RATING) for r in history.values()]
        items, places = np.unique(codes[codes >= 0], return_inverse=True)
        if not len(items):
            if strict:
                raise InputError("the history holds no items")
            return self._answer(lister, _STRANGER, k)
        highest = np.zeros(len(items), np.float32)
        np.maximum.at(highest, places, ratings[codes >= 0])
        values = rating_values(highest, problem.settings.use_ratings, problem.settings.min_rating)
        left = self._fitted.new_left_row(items, values, UNKNOWN if groups is None else code)
        rows = Rows.stacked([left]), Rows.stacked([(items, values)])
        return self._answer(lister.for_newcomers(*rows, groups), 0, k)

    def _answer(self, lister: Lister, row: int, k: int) -> TopItems:
        items, scores = lister.lists(np.array([row]), k)
        ids = [self._item_ids[code] for code in items[0].tolist() if code >= 0]
        return TopItems(ids, scores[0, : len(ids)].tolist(), row == _STRANGER)


def _text(identifier: Any) -> str:
    """As `as_text` spells an id."""
    whole = isinstance(identifier, float | np.floating) and identifier.is_integer()
    return str(int(identifier) if whole else identifier)
