"""The report of `rerank --live`: a verdict, two tables, and plots of each check over time."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from evenrank.data.scores import good_end
from evenrank.errors import option, plural, printable
from evenrank.evaluation.live import FROZEN, HINDSIGHT, LIVE, ORIGINAL, Replay
from evenrank.fairness.certificate import required_text
from evenrank.fairness.checks import Check, all_pass, severity
from evenrank.models.reranker.outcomes import is_missed, outcome_name
from evenrank.report.cost import changed_share, cost_text, parts_blocks, payer_blocks, percent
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


class _LineStyle(NamedTuple):
    color: str
    width: float
    dashes: str = "-"


# In drawing order, so that the live line is on top.
_STYLES = {
    ORIGINAL: _LineStyle("#a9b0b9", 1.0),
    HINDSIGHT: _LineStyle(COLORS[2], 1.1, ":"),
    FROZEN: _LineStyle(COLORS[1], 1.1, "-."),
    LIVE: _LineStyle(COLORS[0], 1.8),
}


def replay_document(replay: Replay, name: str) -> Document:
    """The document for a replay of the log called `name`. Only the HTML report has the plots."""
    document = Document("Live re-ranking", name)
    cost = replay.ledger.cost
    document.add(_headline(replay), cost_text(cost, replay.settings.target.k))
    document.add(*_raised(replay), *_courses(replay), *_figures(replay))
    document.add(*parts_blocks(cost, "Each part alone, in hindsight"), *payer_blocks(cost))
    return document.add(*_plots(replay), only="report")


def _headline(replay: Replay) -> Verdict:
    """The verdict on the live totals at the end of the log."""
    settings, checks, count = replay.settings, replay.standing.checks, replay.looks[-1]
    target = str(settings.target)
    if segments := {check.segment for check in checks} - {None}:
        target += f", overall and in each of {len(segments):,} segments"
    how = f" and weighted toward the latest {settings.window:,}" if settings.window else ""
    if count > 1:
        how = f", answered one at a time{how},"
    verdict, text = outcome_of(checks, count, target, how)
    denominators = []
    if settings.target.has_group_ratio:
        denominators.append("its candidates")
    if settings.target.needs("user_group"):
        denominators.append("its lists")
    if settings.renewal:
        text += f" Capacities renew {settings.renewal}."
    if denominators:
        text += f" A group’s rate is over {', or over '.join(denominators)}."
    if replay.lower_is_better is not None:
        text += f" {good_end(replay.lower_is_better)}"
    if left_short := max(check.left_short for check in checks):
        counted = plural(left_short, "provider that was", "providers that were")
        text += f" The floor leaves out {counted} short of it when nothing was left on offer."
    if count < settings.settle:
        text += f" The log ends before list {settings.settle:,}, from which the target is to hold."
    return Verdict(verdict, text, headline=True)


def _raised(replay: Replay) -> list[Block]:
    """A sentence on the lists in which the limit on changes rose, if there are any."""
    if not replay.lists_raised:
        return []
    lists, limit = plural(replay.lists_raised, "list"), replay.settings.max_changed
    reason = "for providers or groups that were running short"
    return [Text(f"{lists} went over {option('max_changed', limit)}, {reason}.")]


def _names(replay: Replay) -> list[str]:
    """The ways of choosing that the replay has, in the order in which they are shown."""
    return [name for name in (ORIGINAL, LIVE, FROZEN, HINDSIGHT) if name in replay.courses]


def _courses(replay: Replay) -> list[Block]:
    """A table with a row for each way of choosing: how often it met the target, and its cost."""
    settle = replay.settings.settle
    rows = [
        [
            name.capitalize(),
            all_pass(replay.courses[name].checks),
            "{:,} of {:,}".format(*replay.held(name)),
            (cost := replay.courses[name].cost) and changed_share(cost),
            cost and percent(cost.loss),
        ]
        for name in _names(replay)
    ]
    columns = ["Lists", "Met at the end", f"Looks met from list {settle:,}", "Rows changed", "Loss"]
    notes = {
        FROZEN: f"Frozen offsets were fitted to the first {settle:,} lists, and applied to all.",
        HINDSIGHT: "Hindsight is a fit to the whole log, which no live system can have.",
    }
    blocks: list[Block] = [Table(columns, rows)]
    if said := " ".join(text for name, text in notes.items() if name in replay.courses):
        blocks.append(Text(said, quiet=True))
    return blocks


def _value(checks: Sequence[Check], name: str) -> float:
    """The value of the check with this name, or NaN."""
    return next((check.value for check in checks if outcome_name(check) == name), math.nan)


def _figures(replay: Replay) -> list[Block]:
    """A table of the worst checks, with their final value under each way of choosing."""
    checks, rest = worst_rows(replay.standing.checks, _MOST_ROWS, severity)
    names = _names(replay)
    rows = [
        [
            check_label(check),
            required_text(check),
            *(_value(replay.courses[name].checks, outcome_name(check)) for name in names),
            "out of reach" if check in replay.standing.out_of_reach else not is_missed(check),
        ]
        for check in checks
    ]
    figure = "Figure" if replay.settings.target.market_metrics else "Lowest over highest rate"
    table = Table([figure, "Required", *map(str.capitalize, names), "Met live"], rows)
    return [table, *rest]


def _plots(replay: Replay) -> list[Block]:
    """A figure with a panel for each of the worst checks."""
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


def _outside(check: Check, bottom: float, top: float) -> list[tuple[float, float]]:
    """The ranges of the y axis to shade: those that miss the bound and that a value can be in."""
    assert check.bound is not None
    low, high = check.bound.low, check.bound.high
    has_ceiling = high < 1 if check.bound.is_share else check.required == high != low
    ranges = []
    if max(bottom, 0) < low:
        ranges.append((bottom, low))
    if has_ceiling and high < top:
        ranges.append((high, top))
    return ranges


def _draw(replay: Replay, checks: Sequence[Check], across: int, figure: "Figure") -> None:
    """Plot each check's value against the lists answered, with `across` panels in a row."""
    looks, settle = replay.looks, replay.settings.settle
    by_name = {
        course: [
            {outcome_name(check): check.value for check in look}
            for look in replay.courses[course].looks
        ]
        for course in _STYLES
        if course in replay.courses
    }
    for place, check in enumerate(checks, 1):
        assert check.required is not None
        axes = figure.add_subplot(math.ceil(len(checks) / across), across, place)
        for course, figures in by_name.items():
            values = [look.get(outcome_name(check), math.nan) for look in figures]
            marker = "." if len(looks) < 3 else None
            style = _STYLES[course]
            axes.plot(
                looks,
                values,
                label=course.capitalize(),
                marker=marker,
                color=style.color,
                linewidth=style.width,
                linestyle=style.dashes,
            )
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
