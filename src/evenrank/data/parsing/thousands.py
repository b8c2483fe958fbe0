"""Tells what the mark in `1.250` or `1,250` means, in a column that fits thousands and decimals."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_EITHER_WAY = r"^\s*(\d{1,3}|[1-9]\d{0,2}([.,]\d{3})+)\s*$"
# Numbers under 1,000 that have no mark are far above the decimal reading of their neighbours.
_FAR = 10


class MarkedCells(NamedTuple):
    """A column whose every cell is a whole number if its points or commas mark thousands.

    Attributes:
        first_row: The first row with a mark.
        mark: Its mark.
        marked: The cells with a mark, read as whole numbers.
        unmarked: The other cells that are above 0.
    """

    first_row: int
    mark: str
    marked: np.ndarray
    unmarked: np.ndarray

    @classmethod
    def of(cls, text: pa.Array) -> "MarkedCells | None":
        """None if no cell has a mark, or if some cell is no such number."""
        if not fits_both_ways(text):
            return None
        has_mark = pc.match_substring_regex(text, "[.,]")
        if (row := pc.index(has_mark, True).as_py()) < 0:
            return None
        values = np.asarray(without_marks(text.drop_null()).cast(pa.float64()))
        is_marked = np.asarray(has_mark.drop_null())
        mark = "." if "." in text[row].as_py() else ","
        return cls(row, mark, values[is_marked], values[~is_marked & (values > 0)])

    @property
    def lie_apart(self) -> bool:
        """Whether the marked cells would be far smaller than the others if they were decimals."""
        if not len(self.unmarked):
            return False
        return bool(np.median(self.unmarked) >= _FAR * np.median(self.marked) / 1000)

    @property
    def show_thousands(self) -> bool:
        """Whether the column alone shows that its marks are no decimal marks."""
        # Whatever writes 40 for 40.000 would write 1.2 for 1.200.
        is_padded = (self.marked % 10 == 0).any() and self.unmarked.max(initial=0) >= _FAR
        return bool(self.marked.max() >= 1e6 or self.lie_apart or is_padded)


def fits_both_ways(text: pa.Array) -> bool:
    """Whether each cell is missing, under 1,000 and whole, or in groups of three digits."""
    return pc.all(pc.match_substring_regex(text, _EITHER_WAY), min_count=0).as_py()


def without_marks(text: pa.Array) -> pa.Array:
    """Rewrite `1.250` and `1,250` as `1250`."""
    return pc.replace_substring_regex(text, r"[.,\s]", "")
