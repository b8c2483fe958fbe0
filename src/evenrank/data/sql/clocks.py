"""Reads the times in an expression. Those with a zone are instants, and also show a clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.data.arrow_types import TEXT_TYPES
from evenrank.data.parsing.calendar_times import calendar_times
from evenrank.data.parsing.zones import DAY, Zone
from evenrank.data.sql.cells import is_missing, only_where, to_text
from evenrank.data.sql.hints import sql_value
from evenrank.errors import InputError, option, public_error

_HAS_CLOCK = r"\d[:T]\d|^[\d.]{9,}$"


class Clock(NamedTuple):
    """A column of times.

    Attributes:
        readings: Dates, or times with no zone, as the clock shows them.
        offsets: The seconds by which it is ahead of UTC, [rows]. NaN for a blank or a naive time.
    """

    readings: pl.Series
    offsets: np.ndarray

    @classmethod
    def of(cls, values: pl.Series, timezone: str | None) -> "Clock":
        """The values by the clock of `timezone`, or else by their own."""
        kind, naive = values.dtype, np.full(len(values), np.nan)
        if kind == pl.Date:
            return cls(values, naive)
        if isinstance(kind, pl.Datetime) and kind.time_zone is None:
            return cls(values.dt.cast_time_unit("us"), naive)
        is_stated = ~is_missing(values)
        if not is_stated.any():
            return cls(pl.Series(values.name, [None] * len(values), pl.Date), naive)
        # Blanks borrow a time, so that an error still gives the right row.
        filled = only_where(values, is_stated).fill_null(values.filter(is_stated)[0])
        try:
            read = calendar_times(filled, "a date such as 2026-01-31 is needed")
        except InputError:
            if not _is_constant(values):
                raise
            raise InputError(f"{values.name} is no clear date; write one as '2026-01-31'") from None
        zone = timezone or read.zone
        offsets = Zone.named(zone).offsets(read.seconds) if zone else read.offsets
        offsets = np.where(read.are_naive | ~is_stated.to_numpy(), np.nan, offsets)
        seconds = read.seconds + np.nan_to_num(offsets)
        times = _microseconds(seconds).cast(pl.Datetime("us")).alias(values.name)
        is_timed = kind.is_temporal() or to_text(filled).str.contains(_HAS_CLOCK).any()
        readings = times if is_timed or np.any(seconds % DAY) else times.dt.date()
        return cls(only_where(readings, is_stated), offsets)

    @property
    def is_zoned(self) -> bool:
        """Whether any of the times has a zone."""
        return not np.isnan(self.offsets).all()

    @property
    def has_naive(self) -> bool:
        """Whether any of the times has none."""
        return bool((np.isnan(self.offsets) & self.readings.is_not_null().to_numpy()).any())

    def instants(self, timezone: str | None) -> pl.Series:
        """The times in UTC. Naive ones are taken to be in `timezone`, or else in UTC."""
        micros = self.readings.cast(pl.Datetime("us")).to_physical()
        offsets = self.offsets
        if timezone and self.has_naive:
            seconds = micros.fill_null(0).to_numpy() / 1e6
            in_zone = seconds - Zone.named(timezone).unix_times(seconds)
            offsets = np.where(np.isnan(offsets), np.round(in_zone), offsets)
        return (micros - _microseconds(np.nan_to_num(offsets))).cast(pl.Datetime("us", "UTC"))

    def written(self) -> pl.Series:
        """The times as an operation's result. If they have offsets, only text can keep those."""
        if not self.is_zoned:
            return self.readings
        offsets = pl.Series(self.offsets, nan_to_null=True).cast(pl.Int64)
        suffixes = {
            each: f"{'-' if each < 0 else '+'}{abs(each) // 3600:02}:{abs(each) // 60 % 60:02}"
            for each in offsets.unique().drop_nulls()
        }
        text = self.readings.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
        return text + offsets.replace_strict(suffixes, default="")


def on_one_clock(columns: Sequence[pl.Series], timezone: str | None) -> list[pl.Series]:
    """Times that can be compared or subtracted: instants if some have a zone, else readings.

    A date, or a constant with no zone, speaks of the clock of what stands beside it.
    """
    clocks = [Clock.of(values, timezone) for values in columns]
    is_by_clock = any(
        clock.has_naive and (clock.readings.dtype == pl.Date or _is_constant(values))
        for clock, values in zip(clocks, columns, strict=True)
    )
    if is_by_clock or not any(clock.is_zoned for clock in clocks):
        return [clock.readings for clock in clocks]
    naive = [clock.readings.name for clock in clocks if clock.has_naive]
    if naive and not timezone and any(np.nan_to_num(clock.offsets).any() for clock in clocks):
        raise public_error(
            f"{naive[0]!r} has times with no zone, beside times that have one; name its zone "
            f"with {option('timezone')}"
        )
    return [clock.instants(timezone) for clock in clocks]


def has_offsets(column: pl.Series) -> bool:
    """Whether a column may hold times in another zone than UTC."""
    if isinstance(column.dtype, pl.Datetime):
        return column.dtype.time_zone not in (None, "UTC")
    is_text = column.dtype in TEXT_TYPES
    return is_text and column.cast(pl.String).str.contains(r"\d[:T]\d\d.*[+-]\d").any()


def _is_constant(values: pl.Series) -> bool:
    """A constant is named as it was typed."""
    return values.name == sql_value(values[0]) or values.name.startswith("'")


def _microseconds(seconds: np.ndarray) -> pl.Series:
    return pl.Series(np.round(seconds * 1e6).astype(np.int64))
