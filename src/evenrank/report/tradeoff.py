"""A sweep's accuracy against its fairness, as a table and a plot with the frontier marked."""

import math
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.report.document import Block, Heading, Plot, Table
from evenrank.report.plots import COLORS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In shares of an axis' length: numbers for points this close are written as one label.
_CROWDED = 0.03


def tradeoff_blocks(tradeoff: Tradeoff, source: str = "Held-out figures.") -> list[Block]:
    """A heading, the table of settings under its `source` and, if any is defined, their plot."""
    marked = zip(tradeoff.points, tradeoff.on_frontier, strict=True)
    are_all_met = all(point.satisfied for point in tradeoff.points)
    unmet = "" if are_all_met else " Those that are not met take no part."
    blocks: list[Block] = [
        Heading("Accuracy against fairness"),
        Table(
            ["No.", "Setting", tradeoff.accuracy.name, tradeoff.fairness.name, "Frontier"],
            [
                [number, point.label, *_figures(point), _mark(point, on_frontier)]
                for number, (point, on_frontier) in enumerate(marked, 1)
            ],
            f"{source} A setting is on the frontier if no other is as good on both "
            f"measures and better on one.{unmet}",
        ),
    ]
    if any(point.defined for point in tradeoff.points):
        caption = "The settings, numbered as in the table. Up and to the right is better."
        blocks.append(Plot(partial(_draw, tradeoff), caption, (7.0, 4.0)))
    return blocks


def _mark(point: Point, on_frontier: bool) -> str:
    if not point.satisfied:
        return "not met"
    return "yes" if on_frontier else ""


def _figures(point: Point) -> list[str | None]:
    """Four decimals, since neighbouring settings often differ only in the last."""
    values = point.accuracy, point.fairness
    return [f"{value:,.4f}" if math.isfinite(value) else None for value in values]


def _draw(tradeoff: Tradeoff, figure: "Figure") -> None:
    axes = figure.subplots()
    best = list(compress(tradeoff.points, tradeoff.on_frontier))
    others = [point for point in tradeoff.points if point.defined and point not in best]
    beaten = [point for point in others if point.satisfied]
    unmet = [point for point in others if not point.satisfied]
    if best:
        axes.plot(*_coordinates(best), "o-", markersize=7, label="On the frontier", color=COLORS[0])
    if beaten:
        x, y = _coordinates(beaten)
        axes.plot(x, y, "o", markersize=7, label="Beaten", color=COLORS[-1], fillstyle="none")
    if unmet:
        axes.plot(*_coordinates(unmet), "x", markersize=9, label="Target not met", color=COLORS[1])
    axes.margins(0.1)
    axes.set(xlabel=_title(tradeoff.fairness), ylabel=_title(tradeoff.accuracy))
    axes.xaxis.set_inverted(not tradeoff.fairness.higher_is_better)
    axes.yaxis.set_inverted(not tradeoff.accuracy.higher_is_better)
    axes.ticklabel_format(useOffset=False)
    axes.grid()
    figure.legend(loc="outside upper right", ncols=3)
    reach = [_CROWDED * abs(stop - start) for start, stop in (axes.get_xlim(), axes.get_ylim())]
    for place, numbers in _labels(tradeoff, *reach).items():
        axes.annotate(", ".join(numbers), place, xytext=(6, 6), textcoords="offset points")


def _coordinates(points: list[Point]) -> tuple[list[float], list[float]]:
    """The points' fairness and their accuracy, from left to right."""
    places = sorted((point.fairness, point.accuracy) for point in points)
    return [fairness for fairness, _ in places], [accuracy for _, accuracy in places]


def _labels(
    tradeoff: Tradeoff, across: float, upward: float
) -> dict[tuple[float, float], list[str]]:
    """The points' numbers by the place to write them. Points within these distances share one."""
    labels: dict[tuple[float, float], list[str]] = {}
    for number, point in enumerate(tradeoff.points, 1):
        if point.defined:
            near = (
                place
                for place in labels
                if abs(place[0] - point.fairness) < across
                and abs(place[1] - point.accuracy) < upward
            )
            labels.setdefault(next(near, (point.fairness, point.accuracy)), []).append(str(number))
    return labels


def _title(axis: Axis) -> str:
    return f"{axis.name} ({'higher' if axis.higher_is_better else 'lower'} is better)"
