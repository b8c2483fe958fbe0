"""What the HTML report draws with: Matplotlib figures as inline SVG, and an interval plot's axis.

Interval plots are drawn by the template itself, so an audit's report seldom imports Matplotlib.
"""

import io
import math
import warnings
from typing import Any, NamedTuple

from evenrank.report.document import IntervalPlot, Plot

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
# Matplotlib types these keys as a private Literal, whose name differs between its versions.
_STYLE: dict[Any, object] = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "evenrank",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a939f",
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "grid.color": "#e3e7ec",
    "legend.frameon": False,
}
_WIDEST_RATIO = 16.0  # A logarithmic axis reaches no further from 1.


def plot_svg(plot: Plot) -> str:
    """Draw a plot in the report's style, with no pyplot state and no screen."""
    from matplotlib import rc_context, rcsetup
    from matplotlib.figure import Figure

    style = {**_STYLE, "axes.prop_cycle": rcsetup.cycler(color=COLORS)}
    page = io.StringIO()
    with rc_context(style), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=plot.size, layout="constrained")
        plot.draw(figure)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(page, format="svg", metadata=no_metadata)
    svg = page.getvalue()
    return svg[svg.index("<svg") :]


class Scale(NamedTuple):
    """The horizontal axis of an interval plot, which runs from its first tick to its last."""

    ticks: list[float]
    log_scale: bool

    def place(self, value: float) -> float:
        """A value's place, in percent of the width. What lies outside is held at the edge."""
        start, stop = self.ticks[0], self.ticks[-1]
        value = min(max(value, start), stop)
        if self.log_scale:
            return round(100 * math.log(value / start) / math.log(stop / start), 2)
        return round(100 * (value - start) / (stop - start), 2)


def interval_axis(plot: IntervalPlot) -> Scale:
    """Round ticks that take in the plot's values, bounds and passing band."""
    return _log_axis(plot) if plot.log_scale else _linear_axis(plot)


def _log_axis(plot: IntervalPlot) -> Scale:
    """Powers of two, as far on either side of 1."""
    # One rare category's wide interval must not squeeze the others: it runs to the edge.
    values = [mark for line in plot.lines for mark in (line.value, line.before)]
    reach = max([2.0, *(max(mark, 1 / mark) for mark in [*values, *(plot.band or ())] if mark)])
    doublings = math.ceil(math.log2(min(reach, _WIDEST_RATIO)))
    stride = 2 if doublings > 3 else 1
    return Scale([2.0**power for power in range(-doublings, doublings + 1, stride)], log_scale=True)


def _linear_axis(plot: IntervalPlot) -> Scale:
    """About five steps of 1, 2 or 5 times a power of ten. They include 0."""
    marks = [mark for line in plot.lines for mark in (line.value, line.low, line.high, line.before)]
    known = [mark for mark in [*marks, *(plot.band or ())] if mark is not None and mark < math.inf]
    start, stop = min([0.0, *known]), max([0.0, *known])
    span = stop - start or 1.0
    decade = 10.0 ** math.floor(math.log10(span / 5))
    step = next(decade * size for size in (1, 2, 5, 10) if span <= 5.001 * decade * size)
    first = math.floor(start / step + 1e-9)
    last = max(math.ceil(stop / step - 1e-9), first + 1)
    return Scale([round(index * step, 12) for index in range(first, last + 1)], log_scale=False)
