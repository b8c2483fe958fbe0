"""The entry point: turns errors and warnings into plain lines and exit statuses."""

import atexit
import gc
import logging
import os
import sys
import warnings
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from evenrank import __version__
from evenrank.cli.app import app
from evenrank.errors import EvenrankError, EvenrankWarning, log, naming_flags, printable
from evenrank.keywords import KEYWORDS
from evenrank.runtime.interrupt import ending_on_interrupt

BAD_INPUT = 2
_IRREGULAR_FLAGS = {
    "k": "-k",
    "n_jobs": "--jobs",
    "n_rounds": "--rounds",
    "random_state": "--seed",
    **{name: keyword.flag for name, keyword in KEYWORDS.items() if keyword.flag},
}
_COMMAND_MODULES = [
    "demo",
    "audit",
    "monitor",
    "rerank",
    "recommender",
    "recommender_evaluate",
    "ranker",
    "rerank_evaluate",
    "inspect_model",
    "serve",
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evenrank {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Ends by raising SystemExit, unless Ctrl-C ends the process."""
    if arguments is not None:
        _run(arguments)
    # The process is ours. Searching the libraries' objects for cycles, while importing and
    # again at exit, would take a quarter of a short command's time.
    # A server collects more often, as a search of that many would stall its requests.
    gc.set_threshold(100_000 if sys.argv[1:2] == ["serve"] else 500_000)
    atexit.register(gc.freeze)
    with ending_on_interrupt():
        _run(None)


def _run(arguments: list[str] | None) -> NoReturn:
    """Run a command, and print each distinct warning and any error on standard error."""
    for module in _COMMAND_MODULES:
        import_module(f"evenrank.cli.{module}")
    said: set[str] = set()

    def say_once(message: Warning | str, *_: object, kind: str = "warning", **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say(kind, message)

    def say_note(record: logging.LogRecord) -> bool:
        say_once(record.getMessage(), kind="note")
        return False

    with warnings.catch_warnings(), naming_flags(_IRREGULAR_FLAGS), ExitStack() as undo:
        undo.callback(log.setLevel, log.level)
        undo.callback(log.removeFilter, say_note)
        log.setLevel(logging.INFO)
        log.addFilter(say_note)
        warnings.simplefilter("always", EvenrankWarning)
        warnings.showwarning = say_once
        try:
            app(arguments, prog_name="evenrank")
        except EvenrankError as error:
            _say("error", error)
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            _say("error", f"{place}{error.strerror or error}")
        except MemoryError as error:
            _say("error", f"out of memory. {error}")
    sys.exit(BAD_INPUT)


def _say(kind: str, message: object) -> None:
    # Messages quote users' text, which must not carry escape codes to the terminal.
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)
