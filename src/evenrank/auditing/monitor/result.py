"""What a monitor returns."""

from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from evenrank.data.frames import to_kind
from evenrank.data.parsing.periods import period_text

ALARM, NO_ALARM, NOT_WATCHED = "alarm", "no alarm", "not watched"
NO_PASS = "That is not a pass: a slip may go unseen, and only an audit shows that a target holds."
_WHOSE = ("metric", "attribute", "group", "versus", "category")


class Reading(NamedTuple):
    """A check's worst figure in one look, as an audit of that look's lists gives it."""

    metric: str
    attribute: str | None
    group: str | None
    versus: str | None
    category: str | None
    value: float | None


class PeriodRecord(NamedTuple):
    """A period with too few lists has no `readings`: it is measured with the next."""

    period: Any
    lists: int
    evidence: float
    alarm: bool
    readings: tuple[Reading, ...]


class Cause(NamedTuple):
    """A check that raised an alarm in `period`. `value` is its figure from `since` until then."""

    period: Any
    since: Any
    metric: str
    attribute: str | None
    group: str | None
    versus: str | None
    category: str | None
    value: float | None
    sentence: str


class WatchedCheck(NamedTuple):
    """One metric on one attribute.

    A move to the value `reveals`, of any group that is watched, would probably raise an alarm
    within the monitor's `horizon`. None means that no move would.
    """

    metric: str
    attribute: str | None
    status: str
    needs: str
    limits: tuple[float, ...]
    reveals: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Monitoring:
    """Each period's figures and evidence, and what raised an alarm or could not."""

    periods: tuple[PeriodRecord, ...]
    checks: tuple[WatchedCheck, ...]
    causes: tuple[Cause, ...]
    blind_spots: tuple[str, ...]
    sensitivity: str
    horizon: int
    notes: tuple[str, ...]
    settings: dict[str, Any]
    frame_kind: str = "polars"

    @property
    def alarm(self) -> Any:
        """The first period that raised an alarm, or None. A period can be 0: test for None."""
        return self.causes[0].period if self.causes else None

    @property
    def status(self) -> str:
        if self.causes:
            return ALARM
        return NO_ALARM if any(own.status == NO_ALARM for own in self.checks) else NOT_WATCHED

    @property
    def threshold(self) -> float:
        return round(1 / (1 - self.settings["confidence"]), 9)

    @property
    def summary(self) -> str:
        if self.causes:
            return f"Alarm in period {period_text(self.alarm)}: {self.causes[0].sentence}."
        if self.status == NOT_WATCHED:
            return f"Nothing can be watched, so the silence means nothing. {self.blind_spots[0]}"
        count = len(self.periods)
        quiet = f"No alarm in {count:,} period{'s' * (count > 1)}"
        if self.blind_spots:
            return f"{quiet}, but not everything is watched. {self.blind_spots[0]} {NO_PASS}"
        return f"{quiet}. {NO_PASS}"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `evenrank monitor --json` prints them."""
        return {
            "alarm": _plain_period(self.alarm),
            "status": self.status,
            "summary": self.summary,
            "causes": [
                own._asdict()
                | {"period": _plain_period(own.period), "since": _plain_period(own.since)}
                for own in self.causes
            ],
            "checks": [own._asdict() | {"limits": list(own.limits)} for own in self.checks],
            "blind_spots": list(self.blind_spots),
            "sensitivity": self.sensitivity,
            "horizon": self.horizon,
            "threshold": self.threshold,
            "periods": [
                own._asdict()
                | {"period": _plain_period(own.period)}
                | {"readings": [reading._asdict() for reading in own.readings]}
                for own in self.periods
            ],
            "notes": list(self.notes),
            "settings": self.settings,
        }

    def to_frame(self) -> Any:
        """A row for each check in each period, in the kind of frame that was given."""
        rows = [
            (own.period, own.lists, *reading, own.evidence, own.alarm)
            for own in self.periods
            for reading in own.readings or [(None,) * len(Reading._fields)]
        ]
        kinds: dict[str, Any] = {
            "period": None,
            "lists": pl.Int64,
            **dict.fromkeys(_WHOSE, pl.String),
        }
        kinds |= {"value": pl.Float64, "evidence": pl.Float64, "alarm": pl.Boolean}
        columns = [
            pl.Series(name, [row[at] for row in rows], kind)
            for at, (name, kind) in enumerate(kinds.items())
        ]
        return to_kind(pl.DataFrame(columns), self.frame_kind)


def _plain_period(period: Any) -> Any:
    if isinstance(period, date | time):
        return period.isoformat()
    return str(period) if isinstance(period, Decimal) else period
