"""Prints a document as text, with Rich. Only a terminal gets colours and tables folded to fit."""

import io
import shutil
from collections.abc import Iterator
from typing import TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text as Styled

from evenrank.errors import printable
from evenrank.report.document import (
    Block,
    Bullets,
    Code,
    Definitions,
    Document,
    Form,
    Heading,
    Table,
    Text,
    Verdict,
    cell_text,
    is_numeric,
)

_COLORS = {"pass": "green", "met": "cyan", "fail": "red", "inconclusive": "yellow"}
_PROSE_WIDTH = 100
_UNLIMITED = 10_000
_BLANK = "_" * 16


def print_document(document: Document, stream: TextIO) -> None:
    """Write the blocks that have a text form, without the title."""
    terminal = stream.isatty()
    # In a file or a pipe, a table is never folded to fit.
    width = shutil.get_terminal_size().columns if terminal else _UNLIMITED
    page = io.StringIO()
    console = Console(file=page, width=width, force_terminal=terminal, force_jupyter=False)
    previous: Block | None = None
    for block in document.blocks("terminal"):
        parts = list(_render(block))
        if not parts:
            continue
        if previous is not None and not _belong_together(previous, block):
            console.print()
        wraps = not isinstance(block, Table | Code)
        for part in parts:
            limit = min(width, _PROSE_WIDTH) if wraps else None
            console.print(part, width=limit, soft_wrap=isinstance(block, Code))
        previous = block
    text = "".join(f"{line.rstrip()}\n" for line in page.getvalue().splitlines())
    # A narrow encoding, such as a Windows pipe's, must not turn a result into an error.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.replace("─", "-").encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def _belong_together(previous: Block, block: Block) -> bool:
    """Whether no blank line parts them, as in a run of verdicts or after a heading."""
    if isinstance(previous, Verdict) and isinstance(block, Verdict):
        return not (previous.headline or block.headline)
    return isinstance(previous, Heading)


def _styled(text: str, style: str = "") -> Styled:
    # A line break in a name could forge a line of the result.
    return Styled(printable(text, keep=""), style=style)


def _badge(verdict: object) -> Styled:
    name = str(verdict or "")
    return _styled(name.upper(), f"bold {_COLORS.get(name, '')}")


def _hanging(lead: Styled, text: Styled) -> Grid:
    """Text that wraps beside its `lead`, and not under it."""
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(lead, text)
    return grid


def _render(block: Block) -> Iterator[RenderableType]:
    """A block's lines and tables. Plots and heat maps have none."""
    match block:
        case Heading():
            yield _styled(block.text, "bold underline" if block.level == 1 else "bold")
        case Text():
            yield _styled(block.text, "dim" if block.quiet else "")
        case Code():
            yield from (_styled(f"  {line}", "cyan") for line in block.text.splitlines())
        case Bullets():
            yield from (_hanging(Styled("-"), _styled(line)) for line in block.lines)
        case Definitions():
            yield from (_styled(f"{term}: {meaning}") for term, meaning in block.entries)
        case Form():
            for field in block.fields:
                yield _styled(f"{field.label}: {field.value or _BLANK}")
        case Verdict():
            text = _styled(block.text, "bold" if block.headline else "")
            yield _hanging(_badge(block.verdict).append(":"), text) if block.verdict else text
        case Table():
            if block.caption:
                yield _styled(block.caption, "bold")
            yield _grid(block)
            if block.note:
                yield _styled(block.note, "dim")


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(table.columns):
        numeric = is_numeric(row[place] for row in table.rows)
        grid.add_column(_styled(name), justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        cells = zip(table.columns, row, strict=True)
        grid.add_row(
            *(
                _badge(cell) if name == "Verdict" else _styled(cell_text(cell))
                for name, cell in cells
            )
        )
    return grid
