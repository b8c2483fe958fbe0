"""Reading the positions at which rows were shown, and refusing those that start again."""

import numpy as np
import polars as pl

from evenrank.data import column_names
from evenrank.data.candidates import Candidates
from evenrank.data.parsing.values import looks_numeric, numbers, refuse_row
from evenrank.data.sql.hints import derive_option, sql_name
from evenrank.errors import InputError, note, option
from evenrank.limits import MAX_POSITION


def whole_positions(column: pl.Series, places: np.ndarray, clicks: pl.Series | None) -> np.ndarray:
    """The `places` [row] that `column` holds, counted from 1. Infinity stands for not shown.

    A 0 may be the top, or mark a row that was not shown. It is the top if it has `clicks`.
    """
    is_zero = places == 0
    if is_zero.any() and places.min() == 0:
        if not _has_click(clicks, is_zero):
            name = sql_name(column.name)
            why = (
                f"a position is a whole number from 1. If these count from 0, give "
                f"{option('position')} the column of {derive_option('place', f'{name} + 1')}; if "
                f"0 means not shown, that of {derive_option('place', f'NULLIF({name}, 0)')}"
            )
            refuse_row(column, int(is_zero.argmax()), why)
        note(f"column {column.name!r} counts from 0, so its 0 is reported as position 1")
        places = places + 1
    fits = (places >= 1) & (places <= MAX_POSITION) & (places == np.floor(places))
    if (bad := np.isfinite(places) & ~fits).any():
        why = f"a position is a whole number from 1 to {MAX_POSITION:,}"
        refuse_row(column, int(bad.argmax()), why)
    return places


def _has_click(clicks: pl.Series | None, rows: np.ndarray) -> bool:
    if clicks is None or not looks_numeric(clicks):
        return False
    return bool((numbers(clicks, allow_missing=True)[rows] > 0).any())


def check_pages(frame: pl.DataFrame, queries: np.ndarray, position: str) -> None:
    """Refuse a log in which a list has its top position on several pages.

    `queries` has the list of each row of `frame`, and `position` names one of its columns.
    """
    for name in filter(column_names.is_page, frame.columns):
        if not looks_numeric(frame[name]):
            continue
        pages = numbers(frame[name], allow_missing=True)
        places = numbers(frame[position], allow_missing=True)
        rows = np.flatnonzero(~np.isnan(pages + places))
        if not len(rows):
            continue
        top, first_page = places[rows].min(), pages[rows].min()
        tops = rows[places[rows] == top]
        is_first = pages[tops] == first_page
        if np.isin(queries[tops[~is_first]], queries[tops[is_first]]).any():
            length = places[rows].max() - top + 1
            through = f"({sql_name(name)} - {first_page:g}) * {length:g} + {sql_name(position)}"
            raise InputError(
                f"the positions of a list start again under different values of {name!r}; number "
                f"them on through the pages, as with {derive_option('place', through)}, and give "
                f"that column to {option('position')}"
            )


def check_restarts(log: Candidates, places: np.ndarray) -> None:
    """Refuse a click log whose lists have the top position twice, and go on right below it.

    That is fine in lists that repeat their items, as they stand for many showings. `places` is
    [row], and infinite for a row that was not shown.
    """
    if log.n_queries < 2 or (log.items is None and log.searches is None):
        return
    at_top, below = (
        np.bincount(log.queries[places == places.min() + step], minlength=log.n_queries)
        for step in (0, 1)
    )
    restarts = (at_top > 1) & (below > 0)
    n_restarting = np.count_nonzero(restarts)
    if n_restarting and log.items is not None:
        pairs = np.sort(log.pairs[np.isfinite(places)])
        restarts[pairs[1:][np.diff(pairs) == 0] >> 32] = False
    if 2 * np.count_nonzero(restarts) > n_restarting:
        raise InputError(
            "the positions of a list start again, so they do not say how far down a row was; if "
            "it has pages, number the positions on through them, and if it was shown several "
            f"times, name the column that tells those apart with {option('impression')}"
        )
