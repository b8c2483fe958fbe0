"""Finds the header among the first rows of a text file or a workbook, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from evenrank.data.columns import ALIASES, plain_name
from evenrank.errors import InputError, listing, option
from evenrank.limits import MAX_COLUMNS, check_limit

SAMPLE_ROWS = 100
USUAL_NAMES = {alias for aliases in ALIASES.values() for alias in aliases}
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_FIGURE = re.compile(r"\s*[+-]?\d[\d., ]*%?\s*")

Row = Sequence[str | None]


def filled(row: Row) -> list[str]:
    """A row's cells that are not blank, stripped of spaces."""
    return [cell.strip() for cell in row if cell and cell.strip()]


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells among rows that hold something, and how many have it."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(0, 0))


def header_of(rows: Sequence[Row], names: Sequence[str] = ()) -> tuple[int, list[str]]:
    """Choose a table's header: the one in the file if there is one, and else `names`.

    Args:
        rows: The table's first rows.
        names: The column names that the user gave, if any.

    Returns:
        The index of the last row above the data (-1 if the data starts at once), and the header.
    """
    if not names or has_header(rows, names):
        at = find_header(rows)
        return _in_two_rows(rows, at) or (at, [cell or "" for cell in rows[at]])
    width, _ = usual_width(rows)
    if not width:
        raise InputError("the table is empty")
    _refuse_adjacency_lists(rows)
    # A separator at the end of each line adds an empty cell, which needs no name.
    if width < len(names) or any(filled(row[len(names) :]) for row in rows if len(row) == width):
        raise InputError(f"{option('columns')} has {len(names)} names, but rows have {width} cells")
    first = next(
        at
        for at, row in enumerate(rows)
        if filled(row) and (len(row) == width or not filled(row)[0].startswith(("#", "%")))
    )
    below = [numbers_in(row) for row in rows[first + 1 :] if filled(row)]
    if not numbers_in(rows[first]) and len(below) > 1 and set.intersection(*below):
        raise InputError(
            f"the first row ({listing(filled(rows[first]), 4)}) looks like a header; leave out "
            f"{option('columns')}, and name each column by its role, as with {option('item')}"
        )
    return first - 1, [*names, *[""] * (width - len(names))]


def _in_two_rows(rows: Sequence[Row], at: int) -> tuple[int, list[str]] | None:
    """As `header_of`, if row `at` is half of a header whose upper cells were merged.

    A column has its lower name, or else its upper one. Lower names that repeat get the upper one
    in front, as in `Hired n`.
    """
    for top in (at, at - 1):
        if top < 0 or top + 2 >= len(rows) or len(rows[top]) != len(rows[top + 1]):
            continue
        upper, lower = ([(cell or "").strip() for cell in row] for row in rows[top : top + 2])
        first_row = next(filter(filled, rows[top + 2 :]), ())
        if any(map(_FIGURE.fullmatch, [*upper, *lower])) or len(filled(upper)) < 2:
            continue
        with_numbers = {
            column for column, cell in enumerate(first_row) if _FIGURE.fullmatch(cell or "")
        }
        spanned = [
            column
            for column in range(1, len(upper))
            if upper[column - 1] and not upper[column] and lower[column - 1] and lower[column]
        ]
        spanned = [column for column in spanned if lower[column - 1] != lower[column]]
        if not any({column - 1, column} <= with_numbers for column in spanned):
            continue
        over = upper[:1]
        for cell in upper[1:]:
            over.append(cell or over[-1])
        repeats = {name for name, count in Counter(lower).items() if count > 1}
        return top + 1, [
            own if not name else f"{spanning} {name}".strip() if name in repeats else name
            for own, spanning, name in zip(upper, over, lower, strict=True)
        ]
    return None


def has_header(rows: Sequence[Row], names: Sequence[str] = ()) -> bool:
    """Whether a row above the data holds two column names that are usual or among `names`.

    One is enough if only one name was given.
    """
    known = USUAL_NAMES | {*map(plain_name, names)}
    needed = 1 if len(names) == 1 else 2
    width = usual_width(rows)[0]
    above = takewhile(lambda row: len(filled(row)) < width or not numbers_in(row), rows[:10])
    return any(len(known & {*map(plain_name, filled(row))}) >= needed for row in above)


def numbers_in(row: Row) -> set[int]:
    """The positions of a row's cells that are numbers."""
    return {at for at, cell in enumerate(row) if _NUMBER.fullmatch((cell or "").strip())}


def _refuse_adjacency_lists(rows: Sequence[Row]) -> None:
    cells = [filled(row) for row in rows if filled(row)]
    if len({*map(len, cells)}) > 2 and all(cell.isdigit() for row in cells for cell in row):
        raise InputError(
            "this looks like adjacency lists, with a user and then all their items on each line; "
            "write one line for each user and item, under the header user,item"
        )


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header among a table's first rows.

    It is the first row that is as wide as the table and more than half filled. If that row has no
    usual column name and a row nearby does, the latter is taken.
    """
    width, _ = usual_width(rows)
    if not width:
        raise InputError("the table is empty")
    check_limit("columns", width, MAX_COLUMNS)
    fullest = max(len(filled(row)) for row in rows if len(row) == width)
    first_wide = next(
        at for at, row in enumerate(rows) if len(row) == width and len(filled(row)) > fullest / 2
    )
    if not _known_names(rows[first_wide]):
        for at, row in enumerate(rows[: first_wide + 10]):
            stands_apart = at < first_wide or not filled(rows[at - 1])
            if len(filled(row)) > 1 and _known_names(row) >= (1 if stands_apart else 2):
                return at
    cells = filled(rows[first_wide])
    if all(_NUMBER.fullmatch(cell) for cell in cells):
        _refuse_adjacency_lists(rows)
        raise InputError(
            f"the first row ({listing(cells, 4)}) is not a header; name the columns with "
            f"{option('columns')}, as in user,item,rating"
        )
    return first_wide


def _known_names(row: Row) -> int:
    """How many of the usual column names a row holds."""
    return len({plain_name(cell) for cell in filled(row)} & USUAL_NAMES)
