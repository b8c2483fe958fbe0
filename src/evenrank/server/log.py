"""The server's few lines for whoever runs it."""

import sys
from contextlib import suppress

from evenrank.errors import EvenrankError, printable


def say(line: str) -> None:
    # A server outlives its terminal, since a hang-up only reloads it.
    with suppress(OSError, ValueError):
        print(printable(line), file=sys.stderr, flush=True)


def reason(error: Exception) -> str:
    """Why something failed. Another library's message might quote a request or a password."""
    if isinstance(error, EvenrankError):
        return str(error)
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
