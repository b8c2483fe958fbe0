"""The server's log, on standard error. It never holds anything from a request."""

import sys
from contextlib import suppress

from evenrank.errors import EvenrankError, printable


def say(line: str) -> None:
    """Write one line, with control characters spelled out."""
    # The terminal may be closed: its SIGHUP reloads the server, and does not stop it.
    with suppress(OSError, ValueError):
        print(printable(line), file=sys.stderr, flush=True)


def reason(error: Exception) -> str:
    """The cause of an error, for the log.

    Only evenrank's messages are repeated. Another library's might quote a request or a password.
    """
    if isinstance(error, EvenrankError):
        return str(error)
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
