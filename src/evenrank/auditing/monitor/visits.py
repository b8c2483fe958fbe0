"""Tells apart the visits of one query or user within a period, each of which is a list.

Merged visits make shown rows look passed over, hide slots from a floor or a capacity, and add up
toward a cap. Rows that only have several times, such as the applications to one opening, are one
list for a rate; where slots are counted, they are a blind spot or are refused.
"""

from functools import cached_property

import numpy as np
import polars as pl

from evenrank.auditing.monitor.batches import first_batch_rows, has_repeats, may_have_batches
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.ids import distinct_values, encode_ids
from evenrank.data.parsing.periods import Periods
from evenrank.data.roles import Roles
from evenrank.data.runs import is_constant_within
from evenrank.errors import InputError, log, option, plural
from evenrank.kernels.sorting import dense_ranks


def _moments(lists: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct (list, time) pairs in order. Returns a row of each, and each row's."""
    codes = np.unique(times, return_inverse=True)[1]
    _, rows, moments = np.unique(lists * len(lists) + codes, return_index=True, return_inverse=True)
    return rows, moments


def _are_full(lists: np.ndarray, n_times: np.ndarray, k: int) -> np.ndarray:
    """bool[lists], whether it has a full list's rows, on average, at each of several times."""
    return (n_times > 1) & (np.bincount(lists) >= max(k, 2) * n_times)


class Visits:
    """Splits visits where the log shows them, and keeps merged ones from miscounting slots.

    In its methods, `lists` is int[rows], a code for each row's list so far, with none left out.

    Attributes:
        blind_spots: A sentence, if `split` left lists whole that may hold several visits.
    """

    def __init__(
        self, frame: pl.DataFrame, roles: Roles, *, has_list_ids: bool, counts_slots: bool
    ) -> None:
        """`has_list_ids` is False if only users, or nothing, tell the lists of a period apart."""
        self._has_list_ids, self._is_by_score = has_list_ids, roles.score is not None
        self._frame, self._roles, self._counts_slots = frame, roles, counts_slots
        self.blind_spots: list[str] = []

    @cached_property
    def _items(self) -> np.ndarray | None:
        return encode_ids(self._frame[self._roles.item])[0] if self._roles.item else None

    @cached_property
    def _ranks(self) -> np.ndarray | None:
        return _read_ranks(self._frame, self._roles)

    def with_batches_joined(self, queries: np.ndarray, periods: Periods) -> Periods:
        """The periods, with each list that was logged in batches at the time of its first."""
        if periods.times is None or not may_have_batches(queries, periods.times):
            return periods
        user = find_column(self._frame, "user", self._roles.user)
        is_by_user = self._roles.query in (None, user)
        if user and not is_by_user:  # Two users may make one search within seconds.
            users = distinct_values(self._frame[user])[0]
            if is_constant_within(users, dense_ranks([queries, periods.times])):
                queries = dense_ranks([queries, users])
        # A user's next visit may well show other items.
        items = None if is_by_user or self._ranks is not None else self._items
        return periods.at_times_of(first_batch_rows(queries, periods.times, self._ranks, items))

    def split(self, lists: np.ndarray, times: np.ndarray, k: int) -> np.ndarray:
        """The start of each row's visit in microseconds, or 0 if its list has only one."""
        rows, moments = _moments(lists, times)
        list_of = lists[rows]
        n_times = np.bincount(list_of)
        is_spread = n_times > 1
        if not is_spread.any():
            return np.zeros(len(lists))
        is_first = np.diff(list_of, prepend=-1) != 0
        is_clear, begins = ~is_spread, is_first
        if self._ranks is not None:
            restarts, continues = _rank_steps(self._ranks, moments)
            is_odd = ~restarts & (is_first | ~continues)
            is_clear = is_clear | (np.bincount(list_of, is_odd) == 0)
            begins = is_first | (restarts & is_clear[list_of])
        # Times say nothing of visits in a log that stamps each row by itself.
        are_shared = np.count_nonzero(is_spread[lists]) >= 2 * n_times[is_spread].sum()
        if self._ranks is None or self._is_by_score or not self._counts_slots:
            by_time = _are_full(lists, n_times, k)
            if are_shared:
                by_time |= has_repeats(lists, self._items)
                by_time |= self._counts_slots and not self._has_list_ids
            begins = begins | (by_time & ~is_clear)[list_of]
            is_clear = is_clear | by_time
        if self._counts_slots and (unclear := np.count_nonzero(~is_clear)):
            self._doubt(int(unclear))
        is_split = np.bincount(list_of, begins) > 1
        if is_split.any():
            log.info("a query or user with several visits in a period has a list for each")
        starts = times[rows[begins]][np.cumsum(begins) - 1]
        return np.where(is_split[lists], np.round(starts[moments] * 1e6), 0)

    def _doubt(self, count: int) -> None:
        what = f"the rows of {plural(count, 'list')} have several times, and may be several visits"
        if not self._has_list_ids:
            raise _refusal(what)
        self.blind_spots.append(
            f"Slots may be miscounted, as {what}: name each visit's id with {option('query')}, "
            f"and give a column of periods and no {option('every')}."
        )

    def check(self, lists: np.ndarray, names: pl.Series) -> None:
        """Where slots are counted, refuse a list that repeats an item or, with no id, a rank."""
        if not self._counts_slots:
            return
        if (repeats := has_repeats(lists, self._items)).any():
            raise _refusal(
                f"list {names[int(repeats.argmax())]!r} repeats an item, as if it were several "
                "visits",
                ", or drop the rows that were logged twice",
            )
        if not self._has_list_ids and (repeats := has_repeats(lists, self._ranks)).any():
            raise _refusal(
                f"list {names[int(repeats.argmax())]!r} repeats a rank, as in several visits"
            )


def _refusal(what: str, other_remedy: str = "") -> InputError:
    return InputError(
        f"{what}; a floor, a capacity or a cap counts each list, so name the column that tells "
        f"them apart with {option('query')}{other_remedy}"
    )


def _read_ranks(frame: pl.DataFrame, roles: Roles) -> np.ndarray | None:
    """float[rows], the position or rank, with NaN for none. The reader refuses bad cells later."""
    name = lookup_column(frame, roles.position or roles.rank or "") or find_column(frame, "rank")
    if name is None or frame[name].dtype.is_nested():
        return None
    column = frame[name] if frame[name].dtype.is_numeric() else frame[name].cast(pl.String)
    ranks = column.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(ranks), ranks, np.nan) if np.isfinite(ranks).any() else None


def _rank_steps(ranks: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two bool[moments]: its ranks start at the top, and they go on from the previous moment's."""
    lowest, highest = np.full((2, moments.max() + 1), np.nan)
    np.fmin.at(lowest, moments, ranks)
    np.fmax.at(highest, moments, ranks)
    return lowest == np.nanmin(ranks), lowest == np.append(np.nan, highest[:-1]) + 1
