"""How much memory a file's table may take, given the file's size."""

from evenrank import limits

CELL_BYTES = 8


class Allowance:
    """Counts the bytes that a table will take, before they are allocated.

    Args:
        file_size: The bytes on disk, so that one compression inside another gains nothing.
    """

    def __init__(self, file_size: int) -> None:
        self._limit = limits.FREE_TABLE_BYTES + limits.MAX_TABLE_RATIO * file_size
        self._file_size, self._spent = file_size, 0

    def covers(self, size: int) -> bool:
        """Whether `size` more bytes would be within the limit."""
        return self._spent + size <= self._limit

    def spend(self, size: int, advice: str) -> None:
        """Count `size` more bytes, and refuse the file with this `advice` if they are too many."""
        self._spent += size
        what = f"bytes of table from {self._file_size:,} on disk"
        limits.check_limit(what, self._spent, self._limit, advice)
