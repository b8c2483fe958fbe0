"""How much memory a file's table may take, given the file's size."""

import numpy as np

from evenrank import limits

CELL_BYTES = 8
_TEXT_CELL_BYTES = 24  # Arrow's offset and Polars' view
_RECORD_BYTES = 200  # a Python dict
_BLOCK_BYTES = 2**18


class Allowance:
    """Counts the bytes that a table will take, before they are allocated.

    Args:
        file_size: The bytes on disk, so that one compression inside another gains nothing.
    """

    def __init__(self, file_size: int) -> None:
        self._limit = limits.FREE_TABLE_BYTES + limits.MAX_TABLE_RATIO * file_size
        self._file_size, self._spent = file_size, 0

    @property
    def left(self) -> int:
        return self._limit - self._spent

    def covers(self, size: int) -> bool:
        """Whether `size` more bytes would be within the limit."""
        return size <= self.left

    def spend(self, size: int, advice: str) -> None:
        """Count `size` more bytes, and refuse the file with this `advice` if they are too many."""
        self._spent += size
        what = f"bytes of table or more from {self._file_size:,} on disk"
        limits.check_limit(what, self._spent, self._limit, advice)


def check_text_size(content: bytes, file_size: int, advice: str) -> None:
    """Refuse unpacked text that has more cells or records than a file of this size may give.

    A short cell takes a dozen times its text, so the text's length alone says too little.
    """
    allowance = Allowance(file_size)
    if b"{" in content or b"[" in content:
        allowance.spend(_RECORD_BYTES * (content.count(b"{") + content.count(b"[")), advice)
    if allowance.covers(_TEXT_CELL_BYTES * len(content)):
        return
    codes = np.frombuffer(content, np.uint8)
    for start in range(0, len(codes), _BLOCK_BYTES):
        block = codes[start : start + _BLOCK_BYTES]
        cells = sum(np.count_nonzero(block == mark) for mark in b"\n\r\t,;|:")
        is_space = block == ord(" ")
        cells += np.count_nonzero(is_space[1:] > is_space[:-1])  # A run of spaces ends one cell.
        allowance.spend(_TEXT_CELL_BYTES * int(cells), advice)
