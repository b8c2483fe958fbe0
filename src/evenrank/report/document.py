"""`Document`: a result as a list of neutral blocks, for the terminal and the HTML report alike.

Every string is plain text, which the renderers escape. A new kind of block needs a case in
`terminal.py`, if it has a text form, and a macro in `templates/blocks.html`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from _typeshed import SupportsRichComparison
    from matplotlib.figure import Figure

Entry = TypeVar("Entry")


class Heading(NamedTuple):
    """The title of a section."""

    text: str
    level: int = 1  # 1 starts a section, 2 a part of one
    new_page: bool = False  # on paper


class Text(NamedTuple):
    """A paragraph. A `quiet` one is set small or dim."""

    text: str
    quiet: bool = False


class Code(NamedTuple):
    """Lines that are never wrapped in the terminal, such as a command to copy."""

    text: str


class Bullets(NamedTuple):
    """A list. With no lines, nothing is shown."""

    lines: Sequence[str]


class Verdict(NamedTuple):
    """A statement led by pass, fail or inconclusive. A `headline` is set large."""

    verdict: str | None
    text: str
    headline: bool = False
    detail: str = ""  # small print, in the report only


class Table(NamedTuple):
    """Cells are text, numbers (see `cell_text`) or None. A column named Verdict gets badges."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    note: str = ""  # small print, which stays with the table


class Definitions(NamedTuple):
    """Terms, each with its meaning."""

    entries: Sequence[tuple[str, str]]


class Field(NamedTuple):
    """An entry of a `Form`. With no `value` it is a ruled blank: several lines if `is_long`."""

    label: str
    value: str | None
    is_long: bool = False


class Form(NamedTuple):
    """Fields to be filled in, on the screen or on paper."""

    fields: Sequence[Field]


class Plot(NamedTuple):
    """`draw` fills an empty Matplotlib figure of `size` inches. It runs only for a report."""

    draw: Callable[["Figure"], object]
    caption: str
    size: tuple[float, float] = (7.0, 3.4)


class Interval(NamedTuple):
    """One line of an interval plot. With one bound missing it is open, and with both a dot.

    `before` is the value in a baseline.
    """

    label: str
    detail: str
    value: float | None
    low: float | None
    high: float | None
    verdict: str | None = None
    before: float | None = None


class IntervalPlot(NamedTuple):
    """Values with their intervals on one axis. `band` is the range that passes."""

    caption: str
    lines: Sequence[Interval]
    band: tuple[float, float] | None = None
    log_scale: bool = False


class HeatMap(NamedTuple):
    """A table of rates, shaded by value."""

    caption: str
    row_title: str
    column_title: str
    row_names: Sequence[str]
    column_names: Sequence[str]
    cells: Sequence[Sequence[Interval]]


_Words = Heading | Text | Code | Bullets | Verdict | Table | Definitions | Form
Block = _Words | Plot | IntervalPlot | HeatMap
Medium = Literal["terminal", "report"]


@dataclass
class Document:
    """Blocks in reading order. Plots and heat maps appear in the report alone."""

    title: str
    subtitle: str = ""
    _entries: list[tuple[Block, Medium | None]] = field(default_factory=list, init=False)

    def add(self, *blocks: Block, only: Medium | None = None) -> "Document":
        """Append blocks, for both media or `only` one."""
        self._entries += [(block, only) for block in blocks]
        return self

    def blocks(self, medium: Medium) -> list[Block]:
        """The blocks for one medium, in order."""
        return [block for block, only in self._entries if only in (None, medium)]


def cell_text(value: object) -> str:
    """Three decimals for a float, separators for an integer, a dash for what is undefined."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if 0 < abs(value) < 0.01:
            return f"{value:.4f}" if abs(value) >= 0.0005 else f"{value:.1e}"
        return f"{value + 0:,.3f}"  # Adding 0 turns −0 into 0.
    return f"{value:,}" if isinstance(value, int) else str(value)


def whole_if_possible(count: float | None) -> float | None:
    """An int if the count is whole, so that `cell_text` shows it without decimals."""
    return int(count) if count is not None and count % 1 == 0 else count


def range_text(low: float | None, high: float | None) -> str:
    """An interval in words, which may be open at either end."""
    if low is None:
        return "–" if high is None else f"up to {cell_text(high)}"
    return f"{cell_text(low)} or more" if high is None else f"{cell_text(low)} to {cell_text(high)}"


def worst_rows(
    entries: Sequence[Entry],
    most: int,
    key: Callable[[Entry], "SupportsRichComparison"],
    word: str = "worst",
) -> tuple[list[Entry], list[Block]]:
    """The entries or, if there are over `most`, the first by `key` and a line that says so."""
    if len(entries) <= most:
        return list(entries), []
    rest = f"These are the {word} {most} of {len(entries):,} rows; the JSON has them all."
    return sorted(entries, key=key)[:most], [Text(rest, quiet=True)]


def is_numeric(cells: Iterable[object]) -> bool:
    """Whether a column reads as figures, and so is set flush right."""
    return all(cell_text(cell).lstrip("+-−±")[:1] in "0123456789–" for cell in cells)
