"""Kinds of item, of which one item can have several."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.frames import join_lists, to_series
from evenrank.data.groups import UNKNOWN, match_names, merge_spellings, name_key
from evenrank.data.ids import distinct_text
from evenrank.limits import MAX_CATEGORIES, check_limit

SEPARATOR = "|"


@dataclass(frozen=True)
class Categories:
    """Row i is in category c if `membership[codes[i], c]`. Equal cells share one code."""

    codes: np.ndarray
    membership: np.ndarray
    names: tuple[str, ...]

    def take(self, rows: np.ndarray) -> "Categories":
        return Categories(self.codes[rows], self.membership, self.names)


def encode_categories(values: Any) -> Categories:
    """Categories from cells such as `Drama|War`, or from lists. An empty cell has none."""
    column = to_series(values, getattr(values, "name", None) or "category")
    if column.dtype == pl.List:
        column = join_lists(column, SEPARATOR)
    rows, cells = distinct_text(column)
    separator = " " if column.name.endswith(":token_seq") else SEPARATOR  # RecBole's lists.
    parts = [[part.strip() for part in cell.split(separator)] for cell in cells]
    uses: Counter[str] = Counter()
    for cell, count in zip(parts, np.bincount(rows), strict=True):
        uses.update(dict.fromkeys(cell, count))
    found = len({name_key(name) for name in uses} - {""})
    check_limit(f"categories in column {column.name!r}", found, MAX_CATEGORIES, "Is it an id?")
    names = merge_spellings(uses, column.name)
    code_of = dict(zip(uses, match_names(list(uses), names).tolist(), strict=True))
    kinds = [tuple(sorted({code_of[part] for part in cell} - {UNKNOWN})) for cell in parts]
    # Sorted, so that the codes do not depend on the order of the rows.
    place_of = {kind: place for place, kind in enumerate(sorted(set(kinds)))}
    membership = np.zeros((len(place_of), len(names)), bool)
    for kind, place in place_of.items():
        membership[place, list(kind)] = True
    return Categories(
        np.array([place_of[kind] for kind in kinds], np.int32)[rows], membership, names
    )
