"""Codes for the ids of items and providers, of which there may be millions."""

import copy
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import compress, islice
from typing import Any, overload

import numpy as np
import polars as pl

from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import NO_BREAK_SPACES, as_list_of_text
from evenrank.limits import check_limit
from evenrank.models.live.id_table import IdTable
from evenrank.models.live.lookalikes import LookalikeIndex, Lookalikes
from evenrank.models.live.names import Names, id_key, name_as_text


class IdNames(Names):
    """`Names` for ids, which are compared by `id_key`. No step loops over them in Python.

    An id is nearly always its own key, so it needs no cache of spellings, and is found as quickly
    the first time as later.
    """

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(what, limit, id_key)
        self._table, self._lookalikes = IdTable(), LookalikeIndex()

    def code(self, value: object) -> int:
        return int(self.codes([value])[0])

    def codes(self, values: Sequence[object]) -> np.ndarray:
        if isinstance(values, KnownIds):
            return self._take_in(values)
        if (codes := self._find_as_typed(values)) is not None:
            return codes
        (texts, keys), before = self._texts_and_keys(values), len(self)
        try:
            codes = self._table.codes(keys, adds=True)
            check_limit(self.what, len(self._table), self.limit)
            if len(self._table) == before + len(keys):
                self.keys += keys
                self.names += texts
            elif len(self._table) > before:
                highest = np.maximum.accumulate(np.append(before - 1, codes))
                is_first = (codes > highest[:-1]).tolist()
                self.keys += compress(keys, is_first)
                self.names += compress(texts, is_first)
        except BaseException:
            self._cut(before)
            raise
        return codes

    def column_codes(self, column: pl.Series) -> np.ndarray:
        """int32[rows], the code of each id in a table's column."""
        return self.codes(as_list_of_text(column))

    def find(self, values: Sequence[object]) -> np.ndarray:
        """As `codes`, but an id that is not known is UNKNOWN, and is not added."""
        if (codes := self._find_as_typed(values)) is not None:
            return codes
        return self._table.codes(self._texts_and_keys(values)[1], adds=False)

    def known(self) -> "KnownIds":
        return KnownIds(self)

    def truncate(self, count: int) -> None:
        if count < len(self):
            self._cut(count)

    def _take_in(self, known: "KnownIds") -> np.ndarray:
        """`codes` for another coder's ids. After a restart or a reload, it has them in order."""
        count, names = len(known), known[:]
        if not len(self) and count <= self.limit:
            self._table = copy.deepcopy(known.coder._table)
            self._table.truncate(count)
            self.names, self.keys = names, known.coder.keys[:count]
        return (
            np.arange(count, dtype=np.int32) if self.names[:count] == names else self.codes(names)
        )

    def _cut(self, count: int) -> None:
        self._table.truncate(count)
        del self.names[count:], self.keys[count:]
        if self._lookalikes.count > count:
            self._lookalikes = LookalikeIndex()

    def _find_as_typed(self, values: Sequence[Any]) -> np.ndarray | None:
        """The codes, if all values are missing, or all are known keys as typed. Else None."""
        if not len(values) or (values[0] is None and values.count(None) == len(values)):
            return np.full(len(values), UNKNOWN, np.int32)
        if not self.keys:
            return None
        if _are_whole_numbers(values):
            return self._table.find_all(b"%d\0" * len(values) % tuple(values), len(values))
        try:
            return self._table.find_all(("\0".join(values) + "\0").encode(), len(values))
        except (TypeError, UnicodeEncodeError):
            return None

    def _texts_and_keys(self, values: Sequence[Any]) -> tuple[list[str], list[str]]:
        """Each id as text, and its key. They are one list if no id has to be normalised."""
        texts = list(map(repr, values) if _are_whole_numbers(values) else values)
        try:
            joined = "\n".join(texts)
            joined.encode()
        except (TypeError, UnicodeEncodeError):
            texts = [_as_id(value, self.what) for value in texts]
            joined = "\n".join(texts)
        is_normal = joined.isascii() or (
            unicodedata.is_normalized("NFC", joined)
            and not any(space in joined for space in NO_BREAK_SPACES)
        )
        if is_normal and not any(map(str.isspace, texts)):
            return texts, texts
        return texts, list(map(id_key, texts))


class KnownIds(Sequence[str]):
    """The ids that a `coder` had at one moment. It only appends, so reading needs no lock."""

    def __init__(self, coder: IdNames) -> None:
        self.coder, self._count = coder, len(coder)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return islice(self.coder.names, self._count)

    @overload
    def __getitem__(self, at: int) -> str: ...

    @overload
    def __getitem__(self, at: slice) -> list[str]: ...

    def __getitem__(self, at: int | slice) -> str | list[str]:
        if isinstance(at, slice):
            return self.coder.names[slice(*at.indices(self._count))]
        return self.coder.names[range(self._count)[at]]

    def lookalikes(self) -> Lookalikes:
        """Those that could mean something else."""
        return self.coder._lookalikes.among(self)

    def __reduce__(self) -> tuple[type[list[str]], tuple[list[str]]]:
        return list, (self[:],)


def lookalikes_among(ids: Sequence[str]) -> Lookalikes:
    """The `Lookalikes` among a snapshot's ids. Those of a state's are looked at only once."""
    return ids.lookalikes() if isinstance(ids, KnownIds) else LookalikeIndex().among(ids)


def _as_id(value: object, what: str) -> str:
    if value is None:
        return ""
    return value if type(value) is str and value.isascii() else name_as_text(value, what)


def _are_whole_numbers(values: Sequence[object]) -> bool:
    return bool(len(values)) and type(values[0]) is int and set(map(type, values)) == {int}
