"""Signs of life on standard error, drawn only when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Step = TypeVar("Step")
_display: ContextVar[Any] = ContextVar("display", default=None)


def counted(steps: Iterator[Step], label: str, total: int) -> Iterator[Step]:
    """The same steps, under a bar."""
    if not sys.stderr.isatty() or _display.get() is not None:
        return steps
    from rich.console import Console
    from rich.progress import track

    return iter(track(steps, label, total, console=Console(stderr=True), transient=True))


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Name work of unknown length, with the time that it has taken. Stages may be nested."""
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
