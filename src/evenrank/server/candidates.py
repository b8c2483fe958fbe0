"""The keys of a candidate in /rerank, and a request's candidates as columns, live or not."""

from collections.abc import Collection, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Annotated, Any, NamedTuple, NotRequired

from pydantic import Field

from evenrank.data.categories import SEPARATOR
from evenrank.data.frames import to_series
from evenrank.data.ids import as_list_of_text, as_seen, as_text
from evenrank.data.requests import ListKeys
from evenrank.data.roles import Roles
from evenrank.data.scores import mask_score, masks_in
from evenrank.errors import public_error
from evenrank.fairness.target import Target
from evenrank.limits import MAX_CATEGORIES
from evenrank.server import schemas
from evenrank.server.derived import CandidateSchema

Rows = Sequence[schemas.Candidate]
Sent = dict[str, list[Any]] | None
# Stands for the cell of a key that a candidate leaves out.
UNSENT = object()

_SEVERAL_LISTS = "a request holds one list, but these candidates are of several queries"
# A candidate may send whatever a table's cell may hold: ids as floats, and numbers as text.
_IN_TURN = Field(union_mode="left_to_right")
_Id = Annotated[schemas.Text | int | schemas.Number, _IN_TURN]
_Listed = Annotated[list[schemas.Cell], Field(max_length=MAX_CATEGORIES, fail_fast=True)]
_Categories = Annotated[schemas.Cell | _Listed, _IN_TURN]
_Capacity = Annotated[schemas.Capacity | schemas.Text, _IN_TURN]
_Rank = schemas.Rank | schemas.Text | None


class CandidateKeys(NamedTuple):
    """The keys of a candidate in /rerank.

    Attributes:
        roles: The model's columns.
        attributes: The keys of those that describe its user and its item.
        of_list: The keys of its ids, its score and its rank.
        by_rank: Whether it needs a rank, and not a score.
        required: The type of each key that it must have.
        optional: The type of each key that it may have.
    """

    roles: Roles
    attributes: Sequence[str]
    of_list: ListKeys
    by_rank: bool
    required: dict[str, object]
    optional: dict[str, object]

    @classmethod
    def of(cls, roles: Roles, target: Target, *, by_rank: bool) -> "CandidateKeys":
        """The keys for a re-ranker of this target, on these columns."""
        query, item = roles.impression or roles.query or roles.user or "query", roles.item or "item"
        # As in a table, to name only one of the two is to leave the other unread.
        score = roles.score or (None if roles.rank else "score")
        rank = roles.rank or (None if roles.score else "rank")
        keys = ListKeys(query, item, score, rank, None if score else "score")
        required: dict[str, object] = dict.fromkeys(roles.attributes, schemas.Cell)
        if roles.category is not None and roles.attributes.count(roles.category) == 1:
            required[roles.category] = _Categories
        if roles.capacity is not None:
            required[roles.capacity] = _Capacity
        if target.needs("item"):
            required[item] = _Id
        optional: dict[str, object] = dict.fromkeys([query, item], _Id | None)
        number: Any = (schemas.LowScore if roles.lower_is_better else schemas.Score) | schemas.Text
        if by_rank:
            required[str(rank)] = _Rank
            # A score that is not read only masks, so no value of it is refused.
            optional |= {score: number | None} if score else {"score": object}
        else:
            required[str(score)] = number
            optional |= {rank: _Rank} if rank else {}
        return cls(roles, roles.attributes, keys, by_rank, required, optional)

    def with_optional(self, name: str, id_keys: Sequence[str]) -> "CandidateKeys":
        """With the key `name` optional, since it can be looked up by one of the `id_keys`."""
        required = dict(self.required)
        optional: dict[str, object] = dict.fromkeys(id_keys, _Id | None)
        optional |= self.optional | {name: required.pop(name)}
        return self._replace(required=required, optional=optional)

    def not_requiring(self, names: Collection[str]) -> "CandidateKeys":
        """With these keys optional too, but in their places.

        A stored answer is known by a hash of its request, which depends on the order of the keys.
        """
        kinds: dict[str, Any] = self.required
        loose = {name: NotRequired[kinds[name]] for name in names if name in kinds}
        return self._replace(required=kinds | loose)

    @property
    def names(self) -> list[str]:
        """All the keys."""
        return list(self.required | self.optional)

    def schema(self, comma_columns: Sequence[str]) -> CandidateSchema:
        """That of a request with such candidates, which may need keys derived."""
        return CandidateSchema(
            self.roles,
            self.required,
            self.optional,
            schemas.ListRequest,
            comma_columns=comma_columns,
        )

    def example(self, item: str = "any") -> schemas.Candidate:
        """A candidate to compile the kernels with."""
        return dict.fromkeys(self.required, 1) | {str(self.of_list.item): item}

    def columns(self, rows: Rows) -> dict[str, list[Any]]:
        """The candidates as the `Columns` of one list. An attribute that one lacks is UNSENT."""
        roles, keys = self.roles, self.of_list
        sent = _by_key(rows)
        columns = {name: _cells(rows, sent, name, UNSENT) for name in self.attributes}
        if roles.category and list in set(map(type, cells := columns[roles.category])):
            columns[roles.category] = list(map(_in_one_cell, cells))
        if queries := _ids(rows, sent, str(keys.query)):
            columns[str(keys.query)] = [_only_query(queries)] * len(rows)
        if items := _ids(rows, sent, str(keys.item)):
            columns[str(keys.item)] = _texts(items)
        for name in filter(None, (keys.score, keys.rank, keys.mask)):
            cells = _cells(rows, sent, name, None)
            if name in self.required or cells.count(None) < len(cells):
                is_mask = self.by_rank and name != keys.rank
                if is_mask and name == keys.score:  # Scores beside ranks need not all be sent.
                    is_mask = not all(map(dict.__contains__, rows, repeat(name)))
                columns[name] = self._masks(cells) if is_mask else cells
        return columns

    def _masks(self, cells: list[Any]) -> list[float]:
        """The scores that mask their rows, with 0 for any other value."""
        lower_is_better = self.roles.lower_is_better
        mask = mask_score(lower_is_better)
        if str in map(type, cells):
            texts = to_series([cell if type(cell) is str else "" for cell in cells])
            pairs = zip(cells, masks_in(texts, lower_is_better), strict=True)
            cells = [mask if is_mask else cell for cell, is_mask in pairs]
        return [mask if cell == mask else 0.0 for cell in cells]


def _by_key(rows: Rows) -> Sent:
    """The cells under each key, if all rows have the same keys, as they nearly always do."""
    if sum(map(len, rows)) != len(rows[0]) * len(rows):
        return None
    try:
        return {key: list(map(itemgetter(key), rows)) for key in rows[0]}
    except KeyError:
        return None


def _cells(rows: Rows, sent: Sent, key: str, default: object) -> list[Any]:
    if sent is None:
        return list(map(dict.get, rows, repeat(key), repeat(default)))
    return sent.get(key) or [default] * len(rows)


def _ids(rows: Rows, sent: Sent, key: str) -> list[Any] | None:
    """Each row's id, or None if no row has one. A list in which only some do is refused."""
    ids = _cells(rows, sent, key, None)
    if all(ids) or not (n_missing := ids.count(None)):
        return ids
    if n_missing < len(ids):
        raise public_error(f"column {key!r} has no id in row {ids.index(None) + 1:,}")
    return None


def _texts(ids: list[Any]) -> list[str]:
    """The ids as a table's column of them is spelt."""
    if (types := set(map(type, ids))) == {str}:
        return ids
    return list(map(repr, ids)) if types == {int} else as_list_of_text(to_series(ids))


def _only_query(queries: list[Any]) -> object:
    are_equal = queries.count(queries[0]) == len(queries)
    if not are_equal and len(as_seen(as_text(to_series(queries))).unique()) > 1:
        raise public_error(_SEVERAL_LISTS)
    return queries[0]


def _in_one_cell(cell: Any) -> object:
    """A list of categories as the text that a table's cell would have. Any other cell stays."""
    if type(cell) is not list:
        return cell
    return SEPARATOR.join(_texts(cell)) if cell else None
