"""The report's section on position bias: the propensities by which clicks were weighted."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from evenrank.data.roles import ESTIMATE
from evenrank.report.document import Block, Heading, Plot, Table, Text, range_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 10
Position = Mapping[str, float | None]  # one of `Propensities.records`


def propensity_section(described: Mapping[str, Any], level: str) -> Iterator[Block]:
    """A plot and a table of each position's propensity. Nothing if there is only one position.

    Args:
        described: The propensities in an audit's JSON: their `source`, and their `positions`.
        level: The intervals' confidence level in words, such as "95%".
    """
    positions: Sequence[Position] = described["positions"]
    is_estimate = described["source"] == ESTIMATE
    if len(positions) < 2:
        return
    yield Heading("How often each position is seen")
    origin = "estimated from items that changed position" if is_estimate else "as you gave it"
    yield Text(f"Each click counts as one over its position’s propensity, {origin}.", quiet=True)
    yield Plot(
        partial(_draw, positions, level),
        "Propensity, beside the click rate that it explains in part",
    )
    rows = []
    for position in positions[:_MOST_ROWS]:
        row: list[object] = [
            position[name] for name in ("position", "shown", "clicks", "propensity")
        ]
        if is_estimate:
            row.append(range_text(position["low"], position["high"]))
        rows.append(row)
    more = len(positions) - len(rows)
    first = f"Position: first {len(rows)}, {more:,} left out" if more else "Position"
    columns = [first, "Shown", "Clicks", "Propensity"]
    if is_estimate:
        columns.append(f"{level} interval")
    yield Table(columns, rows)


def _draw(positions: Sequence[Position], level: str, figure: "Figure") -> None:
    """The propensities with their intervals, and the raw click rate scaled to a peak of 1."""
    from matplotlib.ticker import AutoLocator

    places, shown, clicks, values, low, high = (
        np.array([position[name] for position in positions], float)
        for name in ("position", "shown", "clicks", "propensity", "low", "high")
    )
    axes, rates, ticks = figure.subplots(), clicks / shown, AutoLocator()
    axes.plot(places, values, marker="o", markersize=4, label="Propensity")
    if np.isfinite(low).any():
        axes.fill_between(places, low, high, alpha=0.25, linewidth=0, label=f"{level} interval")
    axes.plot(places, rates / rates.max(), linestyle="--", label="Click rate, over the highest")
    axes.set(xlabel="Position", ylim=(0, 1.05))
    ticks.set_params(integer=True)
    axes.xaxis.set_major_locator(ticks)
    axes.grid()
    axes.legend()
