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
import polars as pl
import pyarrow as pa

from evenrank.data.categories import SEPARATOR
from evenrank.data.frames import to_series
from evenrank.data.groups import could_be_probability
from evenrank.data.ids import as_list_of_text
from evenrank.data.names import name_key
from evenrank.data.parsing.large_numbers import centered_by_list, has_large
from evenrank.data.repeats import note_repeats
from evenrank.data.requests import Columns, ListKeys, plain_numbers
from evenrank.data.rivals import score_steps
from evenrank.data.roles import ORDER, Roles
from evenrank.data.scores import mask_score, turned
from evenrank.data.showings import are_few_repeats
from evenrank.errors import InputError
from evenrank.kernels.live.offsets import StreamRows
from evenrank.models.live.names import id_key
from evenrank.models.live.reader import StreamReader
from evenrank.models.live.state import NO_NUMBERS, LiveState
from evenrank.models.live.stream import note_contradicted, note_unknown, read_stream
from evenrank.models.live.ties import tie_draws
from evenrank.models.reranker.effective_score import text_hashes

# The axes on which a table's reader settles how a new name is spelt, and what to say of it.
_SPELT = "group", "user_group", "segment", "category"
_TEXT, _WHOLE = {str, type(None)}, {int, type(None)}
_key = lru_cache(maxsize=4096)(name_key)


class NotPlain(Exception):
    """The list needs the table reader. Nothing has been counted or said."""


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
    try:
        return list(as_list_of_text(to_series(cells if column is None else column)))
    except InputError as error:
        raise NotPlain from error


def id_texts(ids: Sequence[Any]) -> list[str]:
    """The text of each of some `plain_cells`, if all are there and each is its own `id_key`."""
    if not all(ids) and (None in ids or "" in ids):
        raise NotPlain
    texts = list(ids) if type(ids[0]) is str else list(map(repr, ids))
    if not "".join(texts).isascii() and list(map(id_key, texts)) != texts:
        raise NotPlain
    return texts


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
        self._ranks: np.ndarray | None = None
        self._is_contradicted = False
        self._scores = self._effective_scores(keys, columns)
        self._items = (
            id_texts(plain_cells(columns[keys.item]))
            if keys.item and keys.item in columns
            else None
        )
        self._kept: np.ndarray | None = None
        self._n_rows = len(self._scores)
        if self._items is not None and len(set(self._items)) < self._n_rows:
            if not takes_repeats or self._ranks is not None:
                raise NotPlain
            self._merge_repeats(self._items)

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
        state.catalogue.has_ranks |= self._ranks is not None
        if state.params.has_capacity:
            state.catalogue.note_shown(seen[0].items[chosen])
        return chosen if self._kept is None else self._kept[chosen]

    def _effective_scores(self, keys: ListKeys, columns: Columns) -> np.ndarray:
        """float64[rows], higher for better, with −inf for a masked row."""
        settings, scores, masked = self._state.settings, None, None
        lower_is_better = settings.roles.lower_is_better
        if keys.score and keys.score in columns:
            scores = turned(_exact(columns[keys.score]), lower_is_better)
        if not keys.rank or keys.rank not in columns:
            assert scores is not None
            return scores
        self._ranks = ranks = _exact(columns[keys.rank])
        if not np.isfinite(ranks).all() or _has_ties(ranks):
            raise NotPlain
        if scores is not None:
            if not scores.max() < np.inf:
                raise NotPlain
            masked = scores == -np.inf
            in_order = scores[np.argsort(np.where(masked, np.inf, ranks))]
            rises = bool((in_order[1:] > in_order[:-1]).any())
            if rises and score_steps(ranks, scores, np.zeros(len(ranks), np.int32)).are_opposite:
                raise NotPlain
            self._is_contradicted = rises and settings.by_rank is None
            if not (settings.by_rank or self._is_contradicted):
                return scores
        elif keys.mask and keys.mask in columns:
            masked = _exact(columns[keys.mask]) == mask_score(lower_is_better)
        return -ranks if masked is None else np.where(masked, -np.inf, -ranks)

    def _merge_repeats(self, items: list[str]) -> None:
        """Keep each item's best row, if its others say nothing else."""
        scores = self._scores
        best = {items[row]: row for row in np.argsort(-scores, kind="stable")[::-1].tolist()}
        n_unmasked = int(np.count_nonzero(scores > -np.inf))
        if not (scores.max() < np.inf and are_few_repeats(len(items) - len(best), n_unmasked)):
            raise NotPlain
        kept, twins = sorted(best.values()), list(map(best.__getitem__, items))
        for name, cells in self._cells.items():
            if list(map(cells.__getitem__, twins)) != cells:
                raise NotPlain
            self._cells[name] = list(map(cells.__getitem__, kept))
        self._kept, self._items = np.array(kept), list(map(items.__getitem__, kept))
        self._scores = scores[self._kept]

    def _draws(self) -> np.ndarray:
        """As the table's, or none if they would change nothing or the kernel's own will do."""
        if self._ranks is not None:  # They are distinct.
            return -self._ranks
        if self._items is None or not _has_ties(self._scores):
            return NO_NUMBERS
        return tie_draws(self._state, text_hashes(pa.array(self._items, pa.large_string())))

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


def _exact(cells: Sequence[Any] | np.ndarray) -> np.ndarray:
    """float64[rows], with the gaps of these numbers, even between large whole ones."""
    if (numbers := plain_numbers(cells)) is None:
        raise NotPlain
    floats = numbers.astype(np.float64, copy=False)
    if numbers.dtype.kind == "f" or not has_large(floats):
        return floats
    centered = centered_by_list(pl.Series(numbers), floats, np.zeros(len(floats), np.int32))
    assert centered is not None
    return centered


def _has_ties(values: np.ndarray) -> bool:
    return len(set(values.tolist())) < len(values)
