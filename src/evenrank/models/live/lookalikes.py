"""Keeps track of the ids of a stream that could be other spellings of each other.

The totals are judged after every call, so each id is looked at only once.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from evenrank.data.catalogue import are_placeholders
from evenrank.data.id_spelling import plain_spellings
from evenrank.models.live.id_table import IdTable
from evenrank.models.live.names import grown

_IDS_PER_STEP = 20_000  # Other threads get a turn between steps.


class Lookalikes(NamedTuple):
    """The few ids that could mean something else, by the rules of `data.catalogue.other_reading`.

    Attributes:
        codes: Those of the ids that have a look-alike.
        kinds: For each of them a small number, which its look-alikes share.
        placeholders: The codes of ids such as `N/A`.
    """

    codes: np.ndarray
    kinds: np.ndarray
    placeholders: np.ndarray


class LookalikeIndex:
    """Follows one growing list of ids. It may be used from any thread.

    Attributes:
        count: How many ids it has looked at.
    """

    def __init__(self) -> None:
        self.count, self._lock, self._spellings = 0, threading.Lock(), IdTable()
        self._firsts = np.zeros(0, np.int32)  # by plain spelling, the code of the first id with it
        self._first_of: dict[int, int] = {}  # the same, by the code of an id that has a look-alike
        self._placeholders: list[int] = []
        self._found = Lookalikes(*np.zeros((3, 0), np.int64))

    def __reduce__(self) -> tuple[type["LookalikeIndex"], tuple[()]]:
        """A copy starts afresh, since a lock cannot be copied."""
        return LookalikeIndex, ()

    def among(self, ids: Sequence[str]) -> Lookalikes:
        """Those among `ids`, which begin with the ids of any earlier call, or begin those."""
        with self._lock:
            while self.count < len(ids):
                self._add(ids[self.count : self.count + _IDS_PER_STEP])
            (codes, kinds, placeholders), is_ahead = self._found, self.count > len(ids)
        if is_ahead:
            codes, kinds = codes[codes < len(ids)], kinds[codes < len(ids)]
            placeholders = placeholders[placeholders < len(ids)]
        return Lookalikes(codes, kinds, placeholders)

    def _add(self, ids: Sequence[str]) -> None:
        """Look at the next ids. If this is interrupted, it can be run again."""
        texts = pa.array(ids, pa.large_string())
        codes = np.arange(self.count, self.count + len(ids), dtype=np.int32)
        plain = pl.Series(plain_spellings(texts)).to_list()
        spellings = 1 + self._spellings.codes(plain, adds=True)  # An id of zeros becomes empty.
        self._firsts = grown(self._firsts, 1 + len(self._spellings), np.iinfo(np.int32).max)
        np.minimum.at(self._firsts, spellings, codes)
        is_later = self._firsts[spellings] != codes
        firsts = self._firsts[spellings[is_later]].tolist()
        self._first_of.update(zip(firsts + codes[is_later].tolist(), firsts * 2, strict=True))
        placeholders = codes[are_placeholders(texts)].tolist()
        if firsts or placeholders:
            self._placeholders += placeholders
            alike, first = np.array(list(self._first_of.items()), np.int64).reshape(-1, 2).T
            kinds = np.searchsorted(np.sort(first), first)
            self._found = Lookalikes(alike, kinds, np.array(self._placeholders, np.int64))
        self.count += len(ids)
