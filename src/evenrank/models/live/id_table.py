"""`IdTable`: dense codes for texts, in a compiled hash table.

Against a dict, it takes less memory, fills and copies more quickly, and spares a request the
cache misses of a hundred scattered objects.
"""

import secrets
from collections.abc import Sequence

import numpy as np

from evenrank.kernels.id_table import HIGHEST_BASE, code_ids
from evenrank.models.live.names import grown


class IdTable:
    """Codes from 0 for distinct texts, in order of first appearance. The empty text has −1."""

    def __init__(self) -> None:
        self._count, self._base = 0, HIGHEST_BASE - secrets.randbelow(HIGHEST_BASE // 2)
        self._store, self._starts = np.zeros(1, np.uint8), np.zeros(1, np.int64)
        self._slots = np.full(2, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    def find_all(self, packed: bytes, count: int) -> np.ndarray | None:
        """int32[count], the codes of ids that each end in a 0, or None unless all are known."""
        codes = np.empty(count, np.int32)
        return None if self._run(packed, codes, adds=False) else codes

    def codes(self, texts: Sequence[str], *, adds: bool) -> np.ndarray:
        """int32[texts]. One that is new gets the next code if it `adds`, and else −1."""
        packed, codes = _packed(texts), np.empty(len(texts), np.int32)
        missing = len(texts) if adds and not self._count else self._run(packed, codes, adds=False)
        if missing and adds:
            self._make_room(self._count + missing, int(self._starts[self._count]) + len(packed))
            self._count = self._run(packed, codes, adds=True)
        return codes

    def truncate(self, count: int) -> None:
        """Forget all but the first `count` texts. No search for those passes a later one."""
        self._slots[self._slots >= count] = -1
        self._count = min(int(count), self._count)

    def _run(self, packed: bytes, codes: np.ndarray, *, adds: bool) -> int:
        arrays = self._store, self._starts, self._slots
        return int(code_ids(packed, *arrays, self._base, self._count, adds, codes))

    def _make_room(self, count: int, size: int) -> None:
        """Grow for `count` texts of `size` bytes in all. Half of the slots stay free."""
        self._store, self._starts = grown(self._store, size, 0), grown(self._starts, count + 1, 0)
        if 2 * count > len(self._slots):
            slots = np.full(1 << (2 * count).bit_length(), -1, np.int32)
            known, codes = self._store[: self._starts[self._count]], np.empty(len(self), np.int32)
            code_ids(known.tobytes(), self._store, self._starts, slots, self._base, 0, True, codes)
            self._slots = slots


def _packed(texts: Sequence[str]) -> bytes:
    """The texts in UTF-8, each ended by a 0. A 0 within one becomes a byte that UTF-8 lacks."""
    packed = ("\0".join(texts) + "\0").encode()
    if packed.count(0) == len(texts):
        return packed
    return b"".join(text.encode().replace(b"\0", b"\xff") + b"\0" for text in texts)
