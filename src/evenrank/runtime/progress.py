"""Progress bars and spinners on standard error, drawn only when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Step = TypeVar("Step")
# The display of the outermost running stage. Rich can draw only one at a time.
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


def counted(steps: Iterator[Step], label: str, total: int) -> Iterator[Step]:
    """Pass on `steps` under a bar that fills after `total` of them, unless a stage is running."""
    if not sys.stderr.isatty() or _display.get() is not None:
        return steps
    from rich.console import Console
    from rich.progress import track

    return iter(track(steps, label, total, console=Console(stderr=True), transient=True))


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Show a spinner, `label` and the elapsed time while the block runs. Stages may be nested."""
    if (display := _display.get()) is not None:
        task = display.add_task(label, total=None)
        try:
            yield
        finally:
            display.remove_task(task)
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        display = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        token = _display.set(display)
        try:
            with display, stage(label):
                yield
        finally:
            _display.reset(token)
    else:
        yield
