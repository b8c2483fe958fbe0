"""A monitor's result as a document."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from evenrank.auditing.monitor.result import ALARM, Monitoring, PeriodRecord, WatchedCheck
from evenrank.data.parsing.periods import period_text
from evenrank.errors import printable
from evenrank.metrics.record import METRICS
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
    from matplotlib.figure import Figure

_MOST_PERIODS = {"terminal": 8, "report": 60}
_MOST_COLUMNS, _MOST_PANELS, _SPARK_WIDTH = 4, 12, 40
_LEVELS = "▁▂▃▄▅▆▇█"
_HIGHEST_SHOWN = 1e6


def monitor_document(result: Monitoring) -> Document:
    lists, count = sum(own.lists for own in result.periods), len(result.periods)
    scope = (
        f"{lists:,} lists in {count:,} period{'s' * (count != 1)}; top {result.settings['k']:,}."
    )
    document = Document("Fairness monitor", scope)
    # No alarm has no badge, since any would read as a verdict.
    badge = "fail" if result.status == ALARM else None
    document.add(Verdict(badge, result.summary, headline=True))
    document.add(Text(scope), only="terminal")
    later = [f"In period {period_text(own.period)}: {own.sentence}." for own in result.causes[1:]]
    if later:
        document.add(Heading("Other checks that raised an alarm", 2), Bullets(later))
    if unsaid := [own for own in result.blind_spots if own not in result.summary]:
        document.add(Heading("Not watched", 2), Bullets(unsaid))
    document.add(Text(result.sensitivity))
    if result.checks:
        document.add(_check_table(result), *_plots(result))
        document.add(_sparks(result), only="terminal")
        for medium in ("terminal", "report"):
            document.add(_period_table(result, _MOST_PERIODS[medium]), only=medium)
    document.add(Bullets(result.notes))
    return document.add(*_appendix(result), only="report")


def _title(result: Monitoring, check: WatchedCheck) -> str:
    title = METRICS[check.metric].titled(result.settings["k"])
    is_alone = len({own.attribute for own in result.checks}) == 1
    return title if is_alone else f"{title} by {check.attribute}"


def _gravest_first(result: Monitoring) -> list[WatchedCheck]:
    places = {own[2:4]: place for place, own in enumerate(result.causes)}
    return sorted(result.checks, key=lambda own: places.get(own[:2], len(places)))


def _values(periods: Sequence[PeriodRecord], check: WatchedCheck) -> np.ndarray:
    found = (
        next((own.value for own in period.readings if own[:2] == check[:2]), None)
        for period in periods
    )
    return np.array(list(found), float)


def _check_table(result: Monitoring) -> Table:
    first = {own[2:4]: period_text(own.period) for own in result.causes}
    latest = next(own for own in reversed(result.periods) if own.readings)
    rows = [
        [
            _title(result, own),
            own.needs,
            float(_values([latest], own)[0]),
            own.reveals,
            f"alarm in {first[own[:2]]}" if own.status == ALARM else own.status,
        ]
        for own in result.checks
    ]
    reveals = f"Seen within {result.horizon:,} periods"
    return Table(["Check", "Needs", "Latest", reveals, "State"], rows)


def _period_table(result: Monitoring, most: int) -> Table:
    periods, caption = list(result.periods), "Each period’s worst figures"
    if len(periods) > most:
        alarmed = next((at for at, own in enumerate(periods) if own.alarm), len(periods))
        lead = range(max(alarmed + 1 - most // 2, 0), min(alarmed + 1, len(periods)))
        shown = list(dict.fromkeys([*lead, *reversed(range(len(periods)))]))[:most]
        which = "The latest periods" + " and those up to the alarm" * (result.status == ALARM)
        caption = f"{which}; {len(periods) - most:,} left out"
        periods = [periods[at] for at in sorted(shown)]
    checks = _gravest_first(result)[:_MOST_COLUMNS]
    columns = [_values(periods, own).tolist() for own in checks]
    rows = [
        [period_text(own.period), own.lists, *values, _evidence(own), ALARM * own.alarm]
        for own, *values in zip(periods, *columns, strict=True)
    ]
    titles = [_title(result, own) for own in checks]
    evidence = f"Evidence (alarm at {result.threshold:g})"
    return Table(["Period", "Lists", *titles, evidence, "State"], rows, caption)


def _evidence(period: PeriodRecord) -> str:
    return (
        f"{period.evidence:,.1f}" if period.evidence < _HIGHEST_SHOWN else f"{period.evidence:.0e}"
    )


def _sparks(result: Monitoring) -> Code:
    """Each check over time in one line, where a mark may stand for the mean of several periods."""
    measured = [own for own in result.periods if own.readings]
    lines = {}
    for check in result.checks:
        parts = np.array_split(_values(measured, check), min(len(measured), _SPARK_WIDTH))
        means = np.array([np.nan if np.isnan(own).all() else np.nanmean(own) for own in parts])
        if np.isnan(means).all():
            continue
        # The bound is in the scale, so that mere noise far from it looks flat.
        low, high = np.nanmin([*means, *check.limits]), np.nanmax([*means, *check.limits])
        levels = (means - low) / (high - low or 1) * (len(_LEVELS) - 1)
        marks = "".join(" " if np.isnan(own) else _LEVELS[round(own)] for own in levels)
        scale = f"{cell_text(float(low))} to {cell_text(float(high))}"
        lines[printable(_title(result, check), keep="")] = f"{marks}  {scale}"
    width = max(map(len, lines), default=0)
    return Code("\n".join(f"{title:<{width}}  {line}" for title, line in lines.items()))


def _plots(result: Monitoring) -> Iterator[Block]:
    checks = [
        own for own in _gravest_first(result) if np.isfinite(_values(result.periods, own)).any()
    ]
    if not checks:
        return
    yield Plot(
        partial(_draw_evidence, result),
        f"Evidence of a slip in any check. An alarm is raised at {result.threshold:g}, dashed.",
        (7.0, 2.4),
    )
    shown = checks[:_MOST_PANELS]
    caption = "Each check’s worst figure in each period, with its bound dashed"
    left_out = f"; {len(checks) - len(shown):,} checks left out" * (len(checks) > len(shown))
    height = 0.5 + 1.8 * -(-len(shown) // 2)
    yield Plot(partial(_draw_checks, result, shown), caption + left_out, (7.0, height))


def _draw_evidence(result: Monitoring, figure: "Figure") -> None:
    axes = figure.subplots()
    evidence = np.minimum([own.evidence for own in result.periods], _HIGHEST_SHOWN)
    axes.plot(evidence, marker="." if len(evidence) < 60 else None, clip_on=False)
    axes.axhline(result.threshold, color=COLORS[-1], linestyle="--", linewidth=1)
    axes.set(
        yscale="log", ylim=(min(0.5, evidence.min()), max(5 * result.threshold, evidence.max()))
    )
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(
        lambda value, _: f"{value:,.7g}" + " or more" * bool(value == _HIGHEST_SHOWN)
    )
    _over_time(axes, result, result.alarm, ticks=6)


def _draw_checks(result: Monitoring, checks: Sequence[WatchedCheck], figure: "Figure") -> None:
    alarms = {own[2:4]: own.period for own in result.causes}
    measured = [at for at, own in enumerate(result.periods) if own.readings]
    across = min(len(checks), 2)
    for place, check in enumerate(checks, 1):
        axes = figure.add_subplot(-(-len(checks) // across), across, place)
        values = _values(result.periods, check)[measured]
        axes.plot(
            measured, values, linewidth=1, marker=".", markersize=4 if len(values) < 60 else 1
        )
        for limit in check.limits:
            axes.axhline(limit, color=COLORS[-1], linestyle="--", linewidth=1)
        axes.set_title(printable(_title(result, check), keep="")[:48], loc="left", fontsize=10)
        _over_time(axes, result, alarms.get(check[:2]), ticks=6 // across)


def _over_time(axes: Any, result: Monitoring, alarm: Any, ticks: int) -> None:
    periods = [own.period for own in result.periods]
    places = np.unique(np.linspace(0, len(periods) - 1, ticks).round().astype(int))
    axes.set_xticks(places, [printable(period_text(periods[at]), keep="")[:16] for at in places])
    axes.tick_params(labelsize=9)
    axes.grid(axis="y")
    if alarm is not None:
        axes.axvline(periods.index(alarm), color=COLORS[1], linewidth=1.2, label="Alarm")
        axes.legend(loc="best", fontsize=9)


def _appendix(result: Monitoring) -> Iterator[Block]:
    yield Heading("How to read this")
    yield Text(
        "One period’s figure can cross its bound by chance, and the worst of several groups often "
        "does. So only the evidence raises an alarm. It builds up while a bound is broken by more "
        "than chance explains. If every bound holds throughout, the chance that it ever reaches "
        f"{result.threshold:g} is at most about {100 / result.threshold:.3g}%, however often "
        "you look."
    )
    yield Text(
        f"“Seen within {result.horizon:,} periods” is how far a figure has to slip for an alarm to "
        "follow in that time at least 4 times in 5, at the recent traffic, for the group that "
        "is hardest to measure. A dash means that no slip is large enough."
    )
    k, metrics = result.settings["k"], dict.fromkeys(own.metric for own in result.checks)
    yield Definitions(
        [(METRICS[name].titled(k), METRICS[name].definition.format(k=k)) for name in metrics]
    )
