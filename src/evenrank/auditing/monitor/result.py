"""What a monitor returns: each period's figures, the alarm with its causes, and the blind spots."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from evenrank.auditing.outcome_words import (
    GoodOutcomeRecord,
    good_outcome_sentence,
    selecting_scores,
)
from evenrank.data.frames import Frame, FrameKind, to_kind
from evenrank.data.parsing.periods import period_text
from evenrank.data.scores import good_end
from evenrank.data.sql.dropped import Dropped
from evenrank.errors import plural

ALARM, NO_ALARM, NOT_WATCHED = "alarm", "no alarm", "not watched"
NO_PASS = "That is not a pass: a slip may go unseen, and only an audit shows that a target holds."


class Reading(NamedTuple):
    """A check's worst figure in one period.

    A ratio, share, gap or cap is as an audit of that window's lists gives it. A floor or a capacity
    is as an audit of the log so far gives it.

    Attributes:
        metric: The metric's name, such as "impact_ratio".
        attribute: The column of the groups, providers or items.
        group: Whoever fares worst.
        versus: The group that it is compared with, for a figure of two groups.
        category: The category, for E@k.
        value: The figure, or None if it is undefined.
        segment: The segment, or None for all traffic.
    """

    metric: str
    attribute: str | None
    group: str | None
    versus: str | None
    category: str | None
    value: float | None
    segment: str | None = None


class PeriodRecord(NamedTuple):
    """One period of the log.

    Attributes:
        period: Its value, as the log spells it.
        lists: The number of its lists. In a log of decisions, the number of people.
        evidence: The evidence of a slip so far. It raises an alarm at `Monitoring.threshold`.
        alarm: Whether the evidence was that high, or a capacity or cap was breached.
        readings: One for each check that was measured. A period with too few lists is measured
            together with the next.
    """

    period: object
    lists: int
    evidence: float
    alarm: bool
    readings: tuple[Reading, ...]


class Cause(NamedTuple):
    """A check that raised an alarm.

    Attributes:
        period: The period in which it did.
        since: The likeliest start of the slip. For a running total, the first period counted.
        metric: The metric's name.
        attribute: The column of the groups, providers or items.
        group: The group, provider or item that broke the bound.
        versus: The group that it was compared with, if there is one.
        category: The category, for E@k.
        value: The figure from `since` until `period`, or None if it is not finite.
        sentence: All of that in words.
        segment: The segment, or None for all traffic.
    """

    period: object
    since: object
    metric: str
    attribute: str | None
    group: str | None
    versus: str | None
    category: str | None
    value: float | None
    sentence: str
    segment: str | None = None


class WatchedCheck(NamedTuple):
    """One metric on one attribute, in all traffic or in one segment.

    Attributes:
        metric: The metric's name.
        attribute: The column of the groups, providers or items.
        status: "alarm", "no alarm" or "not watched".
        needs: Its bound, in words.
        limits: The ends of the bound that a reading can cross.
        reveals: If any watched group moved to this value, an alarm would probably follow within
            `Monitoring.horizon` periods. For a floor, the running figure at which the smallest
            provider would raise one. None if no value would, and for a capacity or a cap, where
            every breach does.
        segment: The segment, or None for all traffic.
    """

    metric: str
    attribute: str | None
    status: str
    needs: str
    limits: tuple[float, ...]
    reveals: float | None
    segment: str | None = None


def check_key(record: Reading | Cause | WatchedCheck) -> tuple[str, str | None, str | None]:
    """What the records of one check have in common."""
    return record.metric, record.attribute, record.segment


@dataclass(frozen=True, repr=False, kw_only=True)
class Monitoring:
    """The outcome of watching a log.

    Attributes:
        periods: A `PeriodRecord` for each period, in order.
        checks: A `WatchedCheck` for each check.
        causes: A `Cause` for each check that raised an alarm, the earliest first.
        blind_spots: Sentences on what could not raise an alarm.
        sensitivity: How large a slip this traffic can reveal, in words.
        horizon: The number of periods that `sensitivity` and each check's `reveals` speak of.
        notes: Sentences on how the log was read.
        settings: The thresholds and options that were used, by keyword.
        where: The counts of the log's rows that `where` left out, if there is one.
        has_segments: Whether the checks were also watched within segments.
        has_decisions: Whether decisions took the place of each list's top k.
        outcomes: Which values of the decisions, or of the labels, counted as good.
        hard_metrics: The metrics of which one breach raises an alarm.
        frame_kind: The library of the frame that `to_frame` returns.
    """

    periods: tuple[PeriodRecord, ...]
    checks: tuple[WatchedCheck, ...]
    causes: tuple[Cause, ...]
    blind_spots: tuple[str, ...]
    sensitivity: str
    horizon: int
    notes: tuple[str, ...]
    settings: dict[str, Any]
    where: Dropped | None = None
    has_segments: bool = False
    has_decisions: bool = False
    outcomes: tuple[GoodOutcomeRecord, ...] = ()
    hard_metrics: tuple[str, ...] = ()
    frame_kind: FrameKind = "polars"

    @property
    def alarm(self) -> Any:
        """The first period that raised an alarm, or None. A period can be 0: test for None."""
        return self.causes[0].period if self.causes else None

    @property
    def status(self) -> str:
        """One of "alarm", "no alarm", and "not watched" if no check can be watched."""
        if self.causes:
            return ALARM
        return NO_ALARM if any(check.status == NO_ALARM for check in self.checks) else NOT_WATCHED

    @property
    def threshold(self) -> float:
        """The evidence that raises an alarm: 1 / (1 − confidence)."""
        return round(1 / (1 - self.settings["confidence"]), 9)

    @property
    def summary(self) -> str:
        """The headline: the alarm's first cause or the first blind spot, and the good outcome."""
        sentences = [self._status_words()]
        if self.settings.get("cutoff") is not None:
            sentences.append(f"People were selected by {selecting_scores(self.settings)}.")
        elif "lower_is_better" in self.settings:
            sentences.append(good_end(bool(self.settings["lower_is_better"])))
        return " ".join(filter(None, [*sentences, good_outcome_sentence(self.outcomes)]))

    def _status_words(self) -> str:
        if self.causes:
            return f"Alarm in period {period_text(self.alarm)}: {self.causes[0].sentence}."
        if self.status == NOT_WATCHED:
            return f"Nothing can be watched, so the silence means nothing. {self.blind_spots[0]}"
        quiet = f"No alarm in {plural(len(self.periods), 'period')}"
        if self.blind_spots:
            return f"{quiet}, but not everything is watched. {self.blind_spots[0]} {NO_PASS}"
        return f"{quiet}. {NO_PASS}"

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values.

        Returns:
            What `evenrank monitor --json` prints. Readings, causes and checks have a "segment"
            only if segments were watched.

        Example:
            >>> import polars as pl
            >>> from evenrank import monitor
            >>> log = pl.DataFrame({"week": [1, 2], "query": [1, 2], "item": "a", "rank": 1})
            >>> monitor(log, period="week", capacity=1).to_dict()["alarm"]
            2
        """
        return {
            "alarm": _plain_period(self.alarm),
            "status": self.status,
            "summary": self.summary,
            "causes": [
                self._fields(cause)
                | {"period": _plain_period(cause.period), "since": _plain_period(cause.since)}
                for cause in self.causes
            ],
            "checks": [
                self._fields(check) | {"limits": list(check.limits)} for check in self.checks
            ],
            "blind_spots": list(self.blind_spots),
            "sensitivity": self.sensitivity,
            "horizon": self.horizon,
            "threshold": self.threshold,
            "periods": [
                record._asdict()
                | {"period": _plain_period(record.period)}
                | {"readings": [self._fields(reading) for reading in record.readings]}
                for record in self.periods
            ],
            "notes": list(self.notes),
            "settings": self.settings,
            **({"where": self.where} if self.where else {}),
            **({"outcomes": list(self.outcomes)} if self.outcomes else {}),
        }

    def _fields(self, record: Reading | Cause | WatchedCheck) -> dict[str, object]:
        fields = record._asdict()
        if not self.has_segments:
            del fields["segment"]
        return fields

    def to_frame(self) -> Frame:
        """The series of readings.

        Returns:
            A row for each reading of each period, or one with empty cells for a period that has
            none, in the kind of frame that was given. The column `segment` is there only if
            segments were watched.

        Example:
            >>> import polars as pl
            >>> from evenrank import monitor
            >>> log = pl.DataFrame({"week": [1, 2], "query": [1, 2], "item": "a", "rank": 1})
            >>> monitor(log, period="week", capacity=4).to_frame()["value"].to_list()
            [0.25, 0.5]
        """
        rows = [
            (record, reading) for record in self.periods for reading in record.readings or [None]
        ]
        names = ["metric", "attribute", "group", "versus", "category"]
        if self.has_segments:
            names.append("segment")
        of_readings: Mapping[str, type[pl.DataType]] = {
            **dict.fromkeys(names, pl.String),
            "value": pl.Float64,
        }
        columns = [
            pl.Series("period", [record.period for record, _ in rows]),
            pl.Series("lists", [record.lists for record, _ in rows], pl.Int64),
            *(
                pl.Series(name, [getattr(reading, name, None) for _, reading in rows], dtype)
                for name, dtype in of_readings.items()
            ),
            pl.Series("evidence", [record.evidence for record, _ in rows], pl.Float64),
            pl.Series("alarm", [record.alarm for record, _ in rows], pl.Boolean),
        ]
        return to_kind(pl.DataFrame(columns), self.frame_kind)


def _plain_period(period: object) -> object:
    if isinstance(period, date | time):
        return period.isoformat()
    return str(period) if isinstance(period, Decimal) else period
