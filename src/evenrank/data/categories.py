"""`Categories`: kinds of item, such as genres, of which one item can have several."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow.compute as pc

from evenrank.data.frames import join_lists, to_series
from evenrank.data.groups import UNKNOWN, match_names, merge_spellings
from evenrank.data.ids import as_text, distinct_text
from evenrank.data.names import name_key
from evenrank.limits import MAX_CATEGORIES, check_limit

SEPARATOR = "|"


@dataclass(frozen=True)
class Categories:
    """Each row's set of categories: row i is in category c if `membership[codes[i], c]`.

    Attributes:
        codes: int32[row], which of the distinct sets it has.
        membership: bool[set, category].
        names: [category].
    """

    codes: np.ndarray
    membership: np.ndarray
    names: tuple[str, ...]

    def take(self, rows: np.ndarray) -> "Categories":
        """The categories of these rows."""
        return Categories(self.codes[rows], self.membership, self.names)

    def merged_by(self, owners: np.ndarray, n_owners: int) -> "Categories":
        """A row for each owner, with the union of its rows' categories. Owner -1 is left out."""
        n_sets = len(self.membership)
        pairs = np.unique((owners.astype(np.int64) * n_sets + self.codes)[owners >= 0])
        bits = np.packbits(self.membership, axis=1)
        unions = np.zeros((n_owners, bits.shape[1]), np.uint8)
        np.bitwise_or.at(unions, pairs // n_sets, bits[pairs % n_sets])
        distinct, codes = np.unique(unions, axis=0, return_inverse=True)
        membership = np.unpackbits(distinct, axis=1, count=len(self.names)).astype(bool)
        return Categories(codes.astype(np.int32), membership, self.names)

    def padded(self, n_rows: int) -> "Categories":
        """Extended to `n_rows` with rows that are in no category."""
        if not (n_new := n_rows - len(self.codes)):
            return self
        codes = np.pad(self.codes, (0, n_new), constant_values=len(self.membership))
        return Categories(codes, np.pad(self.membership, ((0, 1), (0, 0))), self.names)


def is_spaced(column: str) -> bool:
    """Whether a column's name says that spaces separate its categories, as in RecBole's lists."""
    return column.endswith(":token_seq")


def category_text(column: pl.Series, *, has_spaces: bool = False) -> pl.Series:
    """A column of categories with SEPARATOR between them, in place of lists or spaces.

    Spaces separate them if the column `is_spaced`, or if the caller knows that it `has_spaces`.
    """
    if column.dtype in (pl.List, pl.Array):
        column = join_lists(column, SEPARATOR)
    if has_spaces or is_spaced(column.name):
        return pl.Series(column.name, pc.replace_substring(as_text(column), " ", SEPARATOR))
    return column


def encode_categories(values: object) -> Categories:
    """Code a column of cells such as `Drama|War`, or of lists. An empty cell has no category."""
    column = to_series(values, getattr(values, "name", None) or "category")
    rows, cells = distinct_text(category_text(column))
    parts = [[part.strip() for part in cell.split(SEPARATOR)] for cell in cells]
    uses: Counter[str] = Counter()
    for cell, count in zip(parts, np.bincount(rows), strict=True):
        uses.update(dict.fromkeys(cell, count))
    found = len({name_key(name) for name in uses} - {""})
    check_limit(f"categories in column {column.name!r}", found, MAX_CATEGORIES, "Is it an id?")
    names = merge_spellings(uses, column.name)
    code_of = dict(zip(uses, match_names(list(uses), names).tolist(), strict=True))
    sets = [tuple(sorted({code_of[part] for part in cell} - {UNKNOWN})) for cell in parts]
    # Sorted, so that the codes do not depend on the order of the rows.
    set_codes = {members: code for code, members in enumerate(sorted(set(sets)))}
    membership = np.zeros((len(set_codes), len(names)), bool)
    for members, code in set_codes.items():
        membership[code, list(members)] = True
    codes = np.array([set_codes[members] for members in sets], np.int32)[rows]
    return Categories(codes, membership, names)
