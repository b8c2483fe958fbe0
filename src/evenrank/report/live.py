"""A replay of a log through the live re-ranker, as a document."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from evenrank.errors import printable
from evenrank.evaluation.live import FROZEN, HINDSIGHT, LIVE, ORIGINAL, Replay
from evenrank.fairness.certificate import required_text
from evenrank.fairness.checks import all_pass, severity
from evenrank.models.reranker.checks import TallyCheck
from evenrank.report.document import (
    Block,
    Document,
    Heading,
    Plot,
    Table,
    Text,
    Verdict,
    worst_rows,
)
from evenrank.report.plots import COLORS
from evenrank.report.reranking import check_label, outcome_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_PANELS = 40, 24
_STYLES: dict[str, dict[str, Any]] = {
    ORIGINAL: {"color": "#a9b0b9", "linewidth": 1.0},
    HINDSIGHT: {"color": COLORS[2], "linewidth": 1.1, "linestyle": ":"},
    FROZEN: {"color": COLORS[1], "linewidth": 1.1, "linestyle": "-."},
    LIVE: {"color": COLORS[0], "linewidth": 1.8},
}


def replay_document(replay: Replay, name: str) -> Document:
    document = Document("Live re-ranking", name)
    document.add(_headline(replay), *_courses(replay), *_figures(replay))
    return document.add(*_plots(replay), only="report")


def _headline(replay: Replay) -> Verdict:
    settings, checks, count = replay.settings, replay.standing.checks, replay.looks[-1]
    segments = {own.segment for own in checks} - {None}
    target = str(settings.target)
    target += f", overall and in each of {len(segments):,} segments" * bool(segments)
    how = ", answered one at a time" * (count > 1)
    how += f" and weighted toward the latest {settings.window:,}" if settings.window else ""
    verdict, text = outcome_of(checks, count, target, how + "," * (count > 1))
    over = ["its candidates"] * (settings.target.group_ratio is not None)
    over += ["its lists"] * (settings.target.equity is not None)
    text += f" A group’s rate is over {', or over '.join(over)}." * bool(over)
    if count < settings.settle:
        text += f" The log ends before list {settings.settle:,}, from which the target is to hold."
    return Verdict(verdict, text, headline=True)


def _names(replay: Replay) -> list[str]:
    return [name for name in (ORIGINAL, LIVE, FROZEN, HINDSIGHT) if name in replay.courses]


def _courses(replay: Replay) -> list[Block]:
    settle, sign = replay.settings.settle, -1 if replay.from_ranks else 1
    rows = [
        [
            name.capitalize(),
            all_pass(replay.courses[name].checks),
            "{:,} of {:,}".format(*replay.held(name)),
            f"{sign * replay.courses[name].score:,.5g}",
        ]
        for name in _names(replay)
    ]
    merit = "Mean original rank" if replay.from_ranks else "Mean score"
    columns = ["Lists", "Met at the end", f"Looks met from list {settle:,}", merit]
    notes = {
        FROZEN: f"Frozen offsets were fitted to the first {settle:,} lists, and applied to all.",
        HINDSIGHT: "Hindsight is a fit to the whole log, which no live system can have.",
    }
    said = " ".join(text for name, text in notes.items() if name in replay.courses)
    return [Table(columns, rows), *[Text(said, quiet=True)] * bool(said)]


def _value(checks: Sequence[TallyCheck], name: str) -> float:
    return next((own.value for own in checks if own.name == name), math.nan)


def _figures(replay: Replay) -> list[Block]:
    checks, rest = worst_rows(replay.standing.checks, _MOST_ROWS, severity)
    names = _names(replay)
    rows = [
        [
            check_label(own),
            required_text(own),
            *(_value(replay.courses[name].checks, own.name) for name in names),
            "out of reach" if own in replay.standing.out_of_reach else not own.missed,
        ]
        for own in checks
    ]
    figure = "Figure" if replay.settings.target.market_metrics else "Lowest over highest rate"
    table = Table([figure, "Required", *map(str.capitalize, names), "Met live"], rows)
    return [table, *rest]


def _plots(replay: Replay) -> list[Block]:
    checks = worst_rows(replay.standing.checks, _MOST_PANELS, severity)[0]
    window = replay.settings.window
    across = 1 if len(checks) == 1 else 2 if len(checks) <= 6 else 3
    caption = (
        f"Each figure over {f'a window of {window:,}' if window else 'all the'} lists so far. "
        "The band is where it misses its bound, from the list on which it has to hold."
    )
    if left_out := len(replay.standing.checks) - len(checks):
        caption += f" These are the worst, and {left_out:,} are left out."
    height = 0.8 + (2.8 if across == 1 else 1.7) * math.ceil(len(checks) / across)
    return [
        Heading("Over time"),
        Plot(partial(_draw, replay, checks, across), caption, (7.5, height)),
    ]


def _outside(check: TallyCheck, bottom: float, top: float) -> list[tuple[float, float]]:
    """The parts of an axis that miss the bound, and that the figure can reach."""
    assert check.bound is not None
    low, high = check.bound.low, check.bound.high
    has_ceiling = high < 1 if check.bound.is_share else check.required == high != low
    return [(bottom, low)] * (max(bottom, 0) < low) + [(high, top)] * (has_ceiling and high < top)


def _draw(replay: Replay, checks: Sequence[TallyCheck], across: int, figure: "Figure") -> None:
    looks, settle = replay.looks, replay.settings.settle
    by_name = {
        course: [{own.name: own.value for own in look} for look in replay.courses[course].looks]
        for course in _STYLES
        if course in replay.courses
    }
    for place, check in enumerate(checks, 1):
        assert check.required is not None
        axes = figure.add_subplot(math.ceil(len(checks) / across), across, place)
        for course, figures in by_name.items():
            values = [look.get(check.name, math.nan) for look in figures]
            marker = "." if len(looks) < 3 else None
            axes.plot(looks, values, label=course.capitalize(), marker=marker, **_STYLES[course])
        axes.axhline(check.required, color=COLORS[-1], linestyle="--", linewidth=0.8)
        bottom, top = map(float, axes.get_ylim())
        for low, high in _outside(check, bottom, top) if settle < looks[-1] else ():
            axes.fill_between([settle, looks[-1]], low, high, color="#fbe9e0", zorder=0)
        axes.set(xlim=(0, looks[-1]), ylim=(bottom, top))
        axes.set_title(
            printable(check_label(check), keep="")[: 96 // across], loc="left", fontsize=10
        )
        axes.locator_params(nbins=8 // across + 1)
        axes.xaxis.set_major_formatter("{x:,.7g}")
        axes.tick_params(labelsize=9)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside upper center", ncols=len(labels))
    figure.supxlabel("Lists answered", fontsize=10)
