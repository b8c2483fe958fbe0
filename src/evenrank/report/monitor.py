"""Lays out a monitor's result as a document: the alarm, the checks, and their series over time."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evenrank.auditing.monitor.result import (
    ALARM,
    NOT_WATCHED,
    Monitoring,
    PeriodRecord,
    WatchedCheck,
    check_key,
)
from evenrank.data.parsing.periods import period_text
from evenrank.errors import plural, printable, shortened
from evenrank.metrics.record import METRICS
from evenrank.report.audit.appendix import expressions
from evenrank.report.document import (
    Block,
    Bullets,
    Code,
    Definitions,
    Document,
    Heading,
    Plot,
    Table,
    Text,
    Verdict,
    cell_text,
)
from evenrank.report.plots import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TERMINAL_PERIODS, _REPORT_PERIODS = 8, 60
# Checks within segments can number in the hundreds.
_TERMINAL_SEGMENT_CHECKS, _REPORT_SEGMENT_CHECKS = 12, 200
_MOST_COLUMNS, _MOST_PANELS, _SPARK_WIDTH = 4, 12, 40
_LEVELS = "▁▂▃▄▅▆▇█"
_LOWEST_SHOWN, _HIGHEST_SHOWN = 0.01, 1e6


def monitor_document(result: Monitoring) -> Document:
    """The document that the terminal, a notebook and the HTML report show."""
    size = f"{sum(record.lists for record in result.periods):,}"
    periods = plural(len(result.periods), "period")
    if zone := result.settings.get("timezone"):
        periods += f", cut in {zone}"
    if result.has_decisions:
        scope = f"{size} decisions in {periods}."
    else:
        scope = f"{size} lists in {periods}; top {result.settings['k']:,}."
    document = Document("Fairness monitor", scope)
    # No alarm has no badge, since any would read as a verdict.
    badge = "fail" if result.status == ALARM else None
    document.add(Verdict(badge, result.summary, headline=True))
    document.add(Text(scope), only="terminal")
    if later := result.causes[1:]:
        sentences = [f"In period {period_text(cause.period)}: {cause.sentence}." for cause in later]
        document.add(Heading("Other checks that raised an alarm", 2), Bullets(sentences))
    if unsaid := [sentence for sentence in result.blind_spots if sentence not in result.summary]:
        document.add(Heading("Not watched", 2), Bullets(unsaid))
    document.add(Text(result.sensitivity))
    if result.checks:
        series = _Series(result)
        in_terminal = _shown_checks(result, _TERMINAL_SEGMENT_CHECKS)
        in_report = _shown_checks(result, _REPORT_SEGMENT_CHECKS)
        document.add(_check_table(series, in_terminal), only="terminal")
        document.add(_check_table(series, in_report), only="report")
        document.add(*_plots(series))
        document.add(_sparklines(series, in_terminal), only="terminal")
        columns = 2 if result.has_segments else _MOST_COLUMNS  # Their titles are longer.
        document.add(_period_table(series, _TERMINAL_PERIODS, columns), only="terminal")
        document.add(_period_table(series, _REPORT_PERIODS, _MOST_COLUMNS), only="report")
    document.add(Bullets(result.notes))
    return document.add(*_appendix(result), only="report")


class _Series:
    """Each check's readings over the periods of a `result`."""

    def __init__(self, result: Monitoring) -> None:
        self.result = result
        self._readings: dict[object, dict[int, float | None]] = {
            check_key(check): {} for check in result.checks
        }
        for place, record in enumerate(result.periods):
            for reading in record.readings:
                self._readings[check_key(reading)][place] = reading.value
        self._has_one_attribute = len({check.attribute for check in result.checks}) == 1
        # For each scope and kind of check, the periods in which it was measured at all.
        self._measured: dict[object, set[int]] = {}
        for check in result.checks:
            self._measured.setdefault(self._pace(check), set()).update(
                self._readings[check_key(check)]
            )

    def _pace(self, check: WatchedCheck) -> tuple[str | None, bool]:
        return check.segment, check.metric in self.result.hard_metrics

    def measured(self, check: WatchedCheck) -> list[int]:
        """The periods that close one of its windows."""
        return sorted(self._measured[self._pace(check)])

    def values(self, check: WatchedCheck, places: Sequence[int]) -> np.ndarray:
        """float[places]: its worst figure in these periods, or NaN."""
        readings = self._readings[check_key(check)]
        return np.array([readings.get(place) for place in places], float)

    def title(self, check: WatchedCheck) -> str:
        metric = METRICS[check.metric]
        title = metric.titled(_top(self.result))
        if not (self._has_one_attribute or metric.of_market):
            title += f" by {check.attribute}"
        return title if check.segment is None else f"{title} in “{check.segment}”"


def _top(result: Monitoring) -> int | None:
    """The k of the metrics' words, which decisions do not have."""
    return None if result.has_decisions else result.settings["k"]


def _alarmed_first(result: Monitoring) -> list[WatchedCheck]:
    places = {check_key(cause): place for place, cause in enumerate(result.causes)}
    return sorted(result.checks, key=lambda check: places.get(check_key(check), len(places)))


def _shown_checks(result: Monitoring, most_in_segments: int) -> list[WatchedCheck]:
    """Those of all traffic, and then those within segments, the ones with an alarm first."""
    in_segments = [check for check in _alarmed_first(result) if check.segment is not None]
    overall = [check for check in result.checks if check.segment is None]
    return overall + in_segments[:most_in_segments]


def _check_table(series: _Series, checks: Sequence[WatchedCheck]) -> Table:
    result = series.result
    alarms = {check_key(cause): period_text(cause.period) for cause in result.causes}
    rows: list[list[object]] = []
    for check in checks:
        latest = series.values(check, series.measured(check)[-1:])
        is_hard = check.metric in result.hard_metrics and check.status != NOT_WATCHED
        rows.append(
            [
                series.title(check),
                check.needs,
                float(latest[0]) if len(latest) else None,
                "any breach" if is_hard else check.reveals,
                f"alarm in {alarms[check_key(check)]}" if check.status == ALARM else check.status,
            ]
        )
    columns = ["Check", "Needs", "Latest", f"Seen within {result.horizon:,} periods", "State"]
    if left_out := len(result.checks) - len(checks):
        return Table(columns, rows, note=f"{plural(left_out, 'more check')} in segments left out.")
    return Table(columns, rows)


def _period_table(series: _Series, most: int, most_checks: int) -> Table:
    """At `most` so many periods: the latest, and those that led up to an alarm."""
    result, count = series.result, len(series.result.periods)
    places, caption = list(range(count)), "Each period’s worst figures"
    if count > most:
        lead_up = range(0)
        caption = "The latest periods"
        if result.causes:
            alarmed = _place_of(result, result.alarm)
            lead_up = range(max(alarmed + 1 - most // 2, 0), alarmed + 1)
            caption += " and those up to the alarm"
        places = sorted(list(dict.fromkeys([*lead_up, *reversed(places)]))[:most])
        caption += f"; {count - most:,} left out"
    checks = _alarmed_first(result)[:most_checks]
    values = np.transpose([series.values(check, places) for check in checks]).tolist()
    has_evidence = _has_evidence(result)
    rows = []
    for place, figures in zip(places, values, strict=True):
        record = result.periods[place]
        evidence = [_evidence_text(record)] if has_evidence else []
        state = ALARM if record.alarm else ""
        rows.append([period_text(record.period), record.lists, *figures, *evidence, state])
    columns = ["Period", "Decisions" if result.has_decisions else "Lists"]
    columns += map(series.title, checks)
    if has_evidence:
        columns.append(f"Evidence (alarm at {result.threshold:g})")
    return Table([*columns, "State"], rows, caption)


def _has_evidence(result: Monitoring) -> bool:
    """Whether any check is a statistical test."""
    return any(check.metric not in result.hard_metrics for check in result.checks)


def _place_of(result: Monitoring, period: object) -> int:
    return [record.period for record in result.periods].index(period)


def _evidence_text(record: PeriodRecord) -> str:
    if record.evidence < _HIGHEST_SHOWN:
        return f"{record.evidence:,.1f}"
    return f"{record.evidence:.0e}"


def _sparklines(series: _Series, checks: Sequence[WatchedCheck]) -> Code:
    """Each check over time in one line, where a mark may stand for the mean of several periods."""
    lines = {}
    for check in checks:
        values = series.values(check, series.measured(check))
        if np.isnan(values).all():
            continue
        parts = np.array_split(values, min(len(values), _SPARK_WIDTH))
        means = np.array([np.nan if np.isnan(part).all() else np.nanmean(part) for part in parts])
        # The bound is in the scale, so that mere noise far from it looks flat.
        low, high = np.nanmin([*means, *check.limits]), np.nanmax([*means, *check.limits])
        levels = (means - low) / (high - low or 1) * (len(_LEVELS) - 1)
        marks = "".join(" " if np.isnan(level) else _LEVELS[round(level)] for level in levels)
        scale = f"{cell_text(float(low))} to {cell_text(float(high))}"
        lines[printable(series.title(check), keep="")] = f"{marks}  {scale}"
    width = max(map(len, lines), default=0)
    return Code("\n".join(f"{title:<{width}}  {line}" for title, line in lines.items()))


def _plots(series: _Series) -> Iterator[Block]:
    result = series.result
    checks = [
        check
        for check in _alarmed_first(result)
        if np.isfinite(series.values(check, series.measured(check))).any()
    ]
    if not checks:
        return
    if _has_evidence(result):
        which = "any check but a capacity or a cap" if result.hard_metrics else "any check"
        yield Plot(
            partial(_draw_evidence, result),
            f"Evidence of a slip in {which}. An alarm is raised at {result.threshold:g}, dashed.",
            (7.0, 2.4),
        )
    shown = checks[:_MOST_PANELS]
    caption = "Each check’s worst figure in each period, with its bound dashed"
    if left_out := len(checks) - len(shown):
        caption += f"; {left_out:,} checks left out"
    height = 0.5 + 1.8 * math.ceil(len(shown) / 2)
    yield Plot(partial(_draw_checks, series, shown), caption, (7.0, height))


def _draw_evidence(result: Monitoring, figure: "Figure") -> None:
    axes = figure.subplots()
    evidence = np.clip(
        [record.evidence for record in result.periods], _LOWEST_SHOWN, _HIGHEST_SHOWN
    )
    axes.plot(evidence, marker="." if len(evidence) < 60 else None, clip_on=False)
    axes.axhline(result.threshold, color=COLORS[-1], linestyle="--", linewidth=1)
    axes.set(
        yscale="log", ylim=(min(0.5, evidence.min()), max(5 * result.threshold, evidence.max()))
    )
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(lambda value, _: _evidence_tick(value))
    by_evidence = [cause for cause in result.causes if cause.metric not in result.hard_metrics]
    _label_periods(axes, result, by_evidence[0].period if by_evidence else None, ticks=6)


def _evidence_tick(value: float) -> str:
    if value == _HIGHEST_SHOWN:
        return f"{value:,.7g} or more"
    return f"{value:g} or less" if math.isclose(value, _LOWEST_SHOWN) else f"{value:,.7g}"


def _draw_checks(series: _Series, checks: Sequence[WatchedCheck], figure: "Figure") -> None:
    alarms = {check_key(cause): cause.period for cause in series.result.causes}
    across = min(len(checks), 2)
    for place, check in enumerate(checks, 1):
        axes = figure.add_subplot(math.ceil(len(checks) / across), across, place)
        measured = series.measured(check)
        size = 4 if len(measured) < 60 else 1
        axes.plot(
            measured, series.values(check, measured), linewidth=1, marker=".", markersize=size
        )
        for limit in check.limits:
            axes.axhline(limit, color=COLORS[-1], linestyle="--", linewidth=1)
        axes.set_title(
            shortened(printable(series.title(check), keep=""), 48), loc="left", fontsize=10
        )
        _label_periods(axes, series.result, alarms.get(check_key(check)), ticks=6 // across)


def _label_periods(axes: "Axes", result: Monitoring, alarm: object, ticks: int) -> None:
    """Name some periods on the x axis, and mark that of an `alarm` unless it is None."""
    places = np.unique(np.linspace(0, len(result.periods) - 1, ticks).round().astype(int))
    names = [printable(period_text(result.periods[place].period), keep="") for place in places]
    axes.set_xticks(places, [shortened(name, 16) for name in names])
    axes.tick_params(labelsize=9)
    axes.grid(axis="y")
    if alarm is not None:
        axes.axvline(_place_of(result, alarm), color=COLORS[1], linewidth=1.2, label="Alarm")
        axes.legend(loc="best", fontsize=9)


def _appendix(result: Monitoring) -> Iterator[Block]:
    if entries := expressions(result.settings):
        yield from (Heading("Columns and rows"), Definitions(entries))
    yield Heading("How to read this")
    metrics = dict.fromkeys(check.metric for check in result.checks)
    if _has_evidence(result) or not result.checks:
        yield Text(
            "One period’s figure can cross its bound by chance, and the worst of several groups "
            "often does. So only the evidence raises an alarm. It builds up while a bound is "
            "broken by more than chance explains. If every bound holds throughout, the chance that "
            f"it ever reaches {result.threshold:g} is at most about {100 / result.threshold:.3g}%, "
            "however often you look."
        )
        yield Text(
            f"“Seen within {result.horizon:,} periods” is how far a figure has to slip for an "
            "alarm to follow in that time at least 4 times in 5, at the recent traffic, for the "
            "group that is hardest to measure. A dash means that no slip is large enough."
        )
    if any(METRICS[name].of_market and name not in result.hard_metrics for name in metrics):
        yield Text(
            "A floor’s figure is a running total from the start of the log. The value that would "
            "be seen is the one at which the smallest provider raises an alarm today. A provider’s "
            "alarm is withdrawn once its total reaches the floor."
        )
    if result.hard_metrics:
        yield Text(
            "Capacities and caps are counted exactly, so one breach raises an alarm whatever the "
            "evidence. A capacity’s figure is a running total from the start of the log."
        )
    k = _top(result)
    yield Definitions(
        [
            (METRICS[name].titled(k), METRICS[name].worded(k).definition.format(k=k))
            for name in metrics
        ]
    )
