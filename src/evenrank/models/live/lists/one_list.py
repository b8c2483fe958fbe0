"""Answering one list from its plain values, as a request and a small frame both are.

Reading a table takes a hundred times as long as choosing from one list. So a *plain* list, in
which the table reader would find nothing to parse, merge, weigh or refuse, goes straight to
`LiveState.answer`. Any other is left to that reader, which alone has the rules for it. Whatever is
in doubt counts as not plain, since that only costs time.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from evenrank.data.categories import SEPARATOR
from evenrank.data.frames import to_series
from evenrank.data.groups import could_be_probability
from evenrank.data.ids import as_list_of_text
from evenrank.data.names import name_key
from evenrank.data.repeats import note_repeats
from evenrank.data.requests import Columns, ListKeys
from evenrank.data.roles import ORDER, Roles
from evenrank.errors import InputError
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.lists.list_order import ListOrder, NotPlain, has_ties
from evenrank.models.live.lists.reader import StreamReader
from evenrank.models.live.lists.stream import note_contradicted, note_unknown, read_stream
from evenrank.models.live.lists.ties import tie_draws
from evenrank.models.live.names import id_key
from evenrank.models.live.state import NO_NUMBERS, LiveState
from evenrank.models.reranker.effective_score import text_hashes

# The axes on which a table's reader settles how a new name is spelt, and what to say of it.
_SPELT = "group", "user_group", "segment", "category"
_TEXT, _WHOLE = {str, type(None)}, {int, type(None)}
_SCALAR, _FEW_NAMES = {*_TEXT, int, float, bool}, 16
_key = lru_cache(maxsize=4096)(name_key)


def answer_request(
    state: LiveState, keys: ListKeys, columns: Columns, k: int | None = None
) -> np.ndarray:
    """Choose from one list and count it, just as if it were a table.

    `columns` has every attribute in use, derived and looked up. Returns the chosen rows, best
    first. If it fails, nothing is counted.
    """
    with state.lock:
        try:
            return PlainList(state, keys, columns).answer(k)
        except NotPlain as declined:
            refusal = declined.__cause__
        try:
            with state.new_names():
                reader = StreamReader(keys.roles_for(columns, state.settings.roles))
                table = reader.as_fitted(state.settings).read(keys.frame(columns), ORDER)
                stream = read_stream(state, table, is_timed=False)
        except InputError as error:
            # Of two refusals, the one that a server may send says more.
            raise refusal if refusal and not error.public else error from None
        return table.rows[stream.answered(state, 0, 1, k)[0]]


def plain_cells(cells: Sequence[Any] | np.ndarray, column: object = None) -> list[Any]:
    """Cells that are all text or all integers, or None. Others are spelt as a table spells them.

    Those are taken from their typed `column`, if there is one.
    """
    if (types := set(map(type, cells))) <= _TEXT or types <= _WHOLE:
        return list(cells)
    if column is None and types <= _SCALAR:
        typed = list(zip(map(type, cells), cells, strict=True))  # 1, 1.0 and True are equal keys.
        if len(distinct := tuple(dict.fromkeys(typed))) <= _FEW_NAMES:
            return list(map(_few_spelt(distinct).__getitem__, typed))
    return _spelt(cells if column is None else column)


def _spelt(column: object) -> list[str]:
    try:
        return as_list_of_text(to_series(column))
    except InputError as error:
        raise NotPlain from error


@lru_cache(maxsize=256)
def _few_spelt(typed: tuple[tuple[type, object], ...]) -> dict[tuple[type, object], str]:
    """The spelling of each of a column's distinct cells, which are paired with their types."""
    return dict(zip(typed, _spelt([cell for _, cell in typed]), strict=True))


def id_spellings(ids: Sequence[Any] | np.ndarray) -> tuple[list[str], list[str]]:
    """The text and the `id_key` of each id, if none is missing. They are one list if equal."""
    try:
        texts, joined = list(ids), "\n".join(ids)
    except TypeError:
        if None in (cells := plain_cells(ids)):
            raise NotPlain from None
        texts = cells if type(cells[0]) is str else list(map(repr, cells))
        joined = "\n".join(texts)
    is_normal = joined.isascii() or (id_key(joined) == joined and not any(map(str.isspace, texts)))
    keys = texts if is_normal else list(map(id_key, texts))
    if not all(keys):
        raise NotPlain
    return texts, texts if keys is texts or keys == texts else keys


class PlainList:
    """One list, ready to be answered. It and `answer` raise `NotPlain`. The caller has the lock.

    Args:
        state: Whose list it is.
        keys: Its columns of ids and of the order.
        columns: Those and its attributes. Without providers or capacities, the known ones hold.
        takes_repeats: Whether nothing else in its table could make a repeat a second showing.
    """

    def __init__(
        self, state: LiveState, keys: ListKeys, columns: Columns, *, takes_repeats: bool = True
    ) -> None:
        self._state, roles = state, state.settings.roles
        self._cells = {
            name: list(columns[name]) if name == roles.capacity else plain_cells(columns[name])
            for name in _attributes(roles)
            if name in columns
        }
        self._order = order = ListOrder.of(keys, columns, roles.lower_is_better)
        self._n_rows = len(order.ranking)
        self._items: list[str] | None = None
        self._kept: np.ndarray | None = None
        self._item_keys: list[str] | None = None
        if keys.item and keys.item in columns:
            self._items, self._item_keys = id_spellings(columns[keys.item])
            if len(set(self._item_keys)) < self._n_rows:
                if not takes_repeats or self._item_keys is not self._items:
                    raise NotPlain
                self._merge_repeats(self._items)
        elif state.catalogue.offer.n_removed:
            raise NotPlain
        by_rank = state.settings.by_rank
        self._is_contradicted = by_rank is None and self._order.is_contradicted
        self._scores = self._order.effective_scores(bool(by_rank) or self._is_contradicted)

    def answer(
        self,
        k: int | None = None,
        check: Callable[[StreamRows], None] | None = None,
        *,
        gives_notes: bool = False,
    ) -> np.ndarray:
        """Choose and count. Returns the chosen rows, best first.

        `check` is shown the encoded list first, and may raise. If it `gives_notes`, they are those
        of the table reader.
        """
        state, cells = self._state, self._cells
        roles, spelt = state.settings.roles, [state.names[axis] for axis in _SPELT]
        known, seen = list(map(len, spelt)), []
        if gives_notes:
            self._check_spellings()

        def inspect(rows: StreamRows) -> None:
            if list(map(len, spelt)) != known:
                raise NotPlain
            if check is not None:
                check(rows)
            seen.append(rows)
            if gives_notes:
                note_repeats(self._n_rows - len(self._scores))
                note_contradicted(int(self._is_contradicted))
                note_unknown(state, rows, roles)

        try:
            chosen = state.answer(
                self._scores,
                k=k,
                group=self._crossed(roles.group),
                user_group=self._user_group(),
                category=self._categories(),
                segment=self._crossed(roles.by),
                provider=cells.get(roles.provider or ""),
                capacity=self._capacities(),
                item=self._items,
                draws=self._draws(),
                inspect=inspect,
            )
        except InputError as error:
            if seen:
                raise
            raise NotPlain from error
        state.catalogue.has_ranks |= self._order.ranks is not None
        return chosen if self._kept is None else self._kept[chosen]

    def _merge_repeats(self, items: list[str]) -> None:
        """Keep each item's best row, if its others say nothing else."""
        best = {items[row]: row for row in self._order.best_first()[::-1].tolist()}
        if not self._order.allows_repeats(len(items) - len(best)):
            raise NotPlain
        kept, twins = sorted(best.values()), list(map(best.__getitem__, items))
        for name, cells in self._cells.items():
            if list(map(cells.__getitem__, twins)) != cells:
                raise NotPlain
            self._cells[name] = list(map(cells.__getitem__, kept))
        self._items = self._item_keys = list(map(items.__getitem__, kept))
        self._kept = np.array(kept)
        self._order = self._order.take(self._kept)

    def _draws(self) -> np.ndarray:
        """As the table's, or none if they would change nothing or the kernel's own will do."""
        ranks, scores = self._order.ranks, self._order.scores
        if (ranks is None and self._item_keys is None) or not has_ties(self._scores):
            return NO_NUMBERS
        if ranks is not None and self._order.has_distinct_ranks:
            return -ranks
        keys = np.arange(len(self._scores))
        if self._item_keys is not None:
            keys = text_hashes(pa.array(self._item_keys, pa.large_string()))
        return tie_draws(self._state, keys, ranks=None if scores is None else ranks)

    def _crossed(self, names: Sequence[str]) -> list[Any] | None:
        """Each row's cell, or a tuple of them if columns are crossed. None if there are none."""
        columns = [self._cells[name] for name in names]
        return list(zip(*columns, strict=True)) if columns[1:] else next(iter(columns), None)

    def _user_group(self) -> object:
        if (cells := self._crossed(self._state.settings.roles.user_group)) is None:
            return None
        if cells.count(cells[0]) < len(cells):
            raise NotPlain
        return cells[0]

    def _categories(self) -> list[Any] | None:
        settings = self._state.settings
        cells = self._cells.get(settings.roles.category or "")
        if cells is None or not settings.has_spaced_categories:
            return cells
        return [cell.replace(" ", SEPARATOR) if type(cell) is str else cell for cell in cells]

    def _capacities(self) -> list[Any] | None:
        cells = self._cells.get(self._state.settings.roles.capacity or "")
        if cells is None or (types := set(map(type, cells))) == {type(None)}:
            return None
        if not types <= {*_WHOLE, float}:
            raise NotPlain
        return cells

    def _check_spellings(self) -> None:
        """Decline a list of whose names the table reader would have something to say."""
        roles = self._state.settings.roles
        for name in (*roles.group, *roles.user_group, *roles.by):
            if any(map(could_be_probability, _spellings(self._cells[name]))):
                raise NotPlain
        if cells := self._categories():
            texts = (cell for cell in set(cells) if type(cell) is str)
            _spellings(list(map(str.strip, set(SEPARATOR.join(texts).split(SEPARATOR)))))


def _attributes(roles: Roles) -> list[str]:
    """The attributes that a live target can use. It is quicker than asking `roles`."""
    single = filter(None, (roles.category, roles.provider, roles.capacity))
    return [*roles.group, *roles.user_group, *roles.by, *single]


def _spellings(cells: Sequence[Any]) -> list[str]:
    """The distinct texts among the cells, if no two of them are one name."""
    texts = [cell for cell in set(cells) if cell and type(cell) is str]
    if len(set(map(_key, texts))) < len(texts):
        raise NotPlain
    return texts
