"""Ending a command promptly and without a traceback on Ctrl-C, even inside compiled code."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

INTERRUPTED = 130  # The exit status that shells give for SIGINT.
_SECONDS_TO_UNWIND = 1.0
_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h"
_scratch_files: set[Path] = set()


@contextmanager
def scratch_file(path: Path) -> Iterator[Path]:
    """Remove `path` after the block, even if Ctrl-C has to end the process from within it."""
    _scratch_files.add(path)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
        _scratch_files.discard(path)


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Give the block a second to unwind after Ctrl-C, and then end the process.

    This acts on the whole process for the rest of its life, so it is for commands and not for
    the library.
    """
    is_main = threading.current_thread() is threading.main_thread()
    # A shell starts its background jobs with the signal ignored.
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    watch = _Watch()
    try:
        yield
    except BaseException as error:
        # A library may have turned the KeyboardInterrupt into an error of its own.
        if watch.interrupted:
            succeeded = isinstance(error, SystemExit) and not error.code
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
            # A normal exit would wait for the threads that are still in a kernel.
            watch.end(0 if succeeded else INTERRUPTED)
        raise


class _Watch:
    """A SIGINT handler, and a watchdog thread that ends the process a second after the signal.

    Python runs a handler only between bytecodes, so a long kernel would delay it. The watchdog
    learns of the signal at once, through `signal.set_wakeup_fd`.
    """

    def __init__(self) -> None:
        self.interrupted = False
        self._terminal = os.dup(_STDERR) if os.isatty(_STDERR) else None
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGINT, self._unwind)
        threading.Thread(target=self._keep_time, name="evenrank-interrupt", daemon=True).start()

    def end(self, status: int) -> NoReturn:
        """Delete the scratch files, restore the cursor, and exit without waiting for any thread."""
        for path in _scratch_files.copy():
            with suppress(OSError):
                path.unlink()
        if self._terminal is not None:
            with suppress(OSError):  # A progress bar hides the cursor.
                os.write(self._terminal, _SHOW_CURSOR + b"\n")
        os._exit(status)

    def _unwind(self, *_: object) -> None:
        """The signal handler: silence standard error, and raise KeyboardInterrupt once."""
        if self.interrupted:  # A second exception would cut the cleaning up short.
            return
        self.interrupted = True
        sys.unraisablehook = self._end_if_swallowed
        # Libraries print tracebacks when they are interrupted in an import or a callback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        raise KeyboardInterrupt

    def _end_if_swallowed(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Exit if the KeyboardInterrupt was raised where Python can only ignore it."""
        # LLVM, for one, would go on without the answer of the callback that was interrupted.
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            self.end(INTERRUPTED)

    def _keep_time(self) -> None:
        """The watchdog: wait for SIGINT, give the main thread time to unwind, and then exit."""
        while signal.SIGINT not in self._signals.recv(64):
            pass
        # A server puts in a handler of its own, since Ctrl-C is its normal way to stop.
        is_normal_stop = signal.getsignal(signal.SIGINT) != self._unwind and not self.interrupted
        time.sleep(_SECONDS_TO_UNWIND)
        self.end(0 if is_normal_stop else INTERRUPTED)
