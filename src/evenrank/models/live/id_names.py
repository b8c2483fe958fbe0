"""Codes for the ids of items and providers, of which there may be millions."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import compress, count, islice, repeat
from typing import Any, overload

import numpy as np
import polars as pl

from evenrank.data.groups import UNKNOWN
from evenrank.data.ids import NO_BREAK_SPACES, as_list_of_text
from evenrank.limits import check_limit
from evenrank.models.live.names import Names, id_key, name_as_text

# More ids than this are a table's, and not one request's.
_MANY = 2000


class IdNames(Names):
    """`Names` for ids, which are compared by `id_key`. No step loops over them in Python.

    An id is nearly always its own key, so it needs no cache of spellings, and is found as quickly
    the first time as later.
    """

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(what, limit, id_key)

    def code(self, value: object) -> int:
        return self._find(value)

    def codes(self, values: Sequence[object]) -> np.ndarray:
        if isinstance(values, KnownIds) and not len(self):
            return self._copy(values)
        values = _with_numbers_spelt(values)
        if len(values) < _MANY:
            try:
                return np.fromiter(map(self._codes.__getitem__, values), np.int32, len(values))  # type: ignore[arg-type]
            except (KeyError, TypeError):
                pass
        texts, keys = self._texts_and_keys(values)
        codes = self._look_up(keys)
        if (is_new := codes == UNKNOWN).any():
            marks = is_new.tolist()
            new_keys = list(compress(keys, marks))
            new_texts = new_keys if keys is texts else list(compress(texts, marks))
            codes[is_new] = self._add(new_texts, new_keys)
        return codes

    def column_codes(self, column: pl.Series) -> np.ndarray:
        """int32[rows], the code of each id in a table's column."""
        return self.codes(as_list_of_text(column))

    def find(self, values: Sequence[object]) -> np.ndarray:
        """As `codes`, but an id that is not known is UNKNOWN, and is not added."""
        return self._look_up(self._texts_and_keys(_with_numbers_spelt(values))[1])

    def known(self) -> "KnownIds":
        return KnownIds(self)

    def _texts_and_keys(self, values: Sequence[object]) -> tuple[list[str], list[str]]:
        """Each id as text, and its key. They are one list if no id has to be normalised."""
        texts: list[Any] = values if isinstance(values, list) else list(values)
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
        return texts, texts if is_normal else list(map(id_key, texts))

    def _look_up(self, keys: list[str]) -> np.ndarray:
        """int32[keys], the code of each, or UNKNOWN."""
        # A table that is read again has its ids in the same order, and comparing beats hashing.
        shared = min(len(keys), len(self))
        if keys[:shared] != self.keys[:shared]:
            return np.fromiter(map(self._codes.get, keys, repeat(UNKNOWN)), np.int32, len(keys))
        codes = np.full(len(keys), UNKNOWN, np.int32)
        codes[:shared] = np.arange(shared)
        if shared:
            codes[shared:] = np.fromiter(map(self._codes.get, keys[shared:], repeat(UNKNOWN)), int)
        return codes

    def _add(self, texts: list[str], keys: list[str]) -> np.ndarray:
        """The codes of ids that are not yet known. They may repeat, and a blank one gets none."""
        first = len(self)
        added = dict(zip(keys, count(first)))
        codes = np.arange(first, first + len(keys))
        if len(added) < len(keys) or not all(map(str.strip, keys)):
            added = dict(zip(filter(str.strip, added), count(first)))
            codes = np.fromiter(map(added.get, keys, repeat(UNKNOWN)), np.int32, len(keys))
        check_limit(self.what, first + len(added), self.limit)
        self.keys += added
        if keys is texts:
            self.names += added
        else:
            first_spellings = dict(zip(reversed(keys), reversed(texts), strict=True))
            self.names += map(first_spellings.__getitem__, added)
        self._codes |= added
        return codes

    def _copy(self, known: "KnownIds") -> np.ndarray:
        """Start from another's ids. To copy its dictionary is far quicker than to build one."""
        self._codes = known.coder._codes.copy()
        while len(self._codes) > len(known):
            self._codes.popitem()
        self.names, self.keys = known[:], known.coder.keys[: len(known)]
        return np.arange(len(self), dtype=np.int32)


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

    def __reduce__(self) -> tuple[type[list[str]], tuple[list[str]]]:
        return list, (self[:],)


def _as_id(value: object, what: str) -> str:
    return value if type(value) is str and value.isascii() else name_as_text(value, what)


def _with_numbers_spelt(values: Sequence[object]) -> Sequence[object]:
    """The ids as text if all are whole numbers, and else as they are."""
    if len(values) and type(values[0]) is int and set(map(type, values)) == {int}:
        return list(map(repr, values))
    return values
