"""A lone server's showings, written beside its state file before they are made.

The totals are stored a moment after a list is answered. So that a kill in between forgets no use of
a capacity, each list first appends a line to a log. That is not synced to the disk, which would
take a hundred times as long, so it outlasts the process but not always a power cut.
"""

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from evenrank.data.files import OWNER_ONLY
from evenrank.errors import InputError
from evenrank.kernels.live.stock import HELD_TO
from evenrank.kernels.live.totals import UNSENT
from evenrank.models.live.state import LiveState
from evenrank.server.leases.guard import CapacityGuard
from evenrank.server.log import say

_NO_ALLOWANCES = np.zeros(0, np.int8)
# An item's period, the number of its stock, that stock's showings so far, and its size.
_Entry = tuple[int, int, float, float]


class WriteAhead(CapacityGuard):
    """The `StockGate` of a server with a state file, whose lock also covers the log.

    The log is two files. One takes new lines, while the other is emptied as soon as the totals that
    count its lines are stored. A line has totals and not increments, so reading it twice is safe.

    Args:
        state: The totals, as they were stored. The showings that they lack are added.
        path: The state file.
        is_new: Whether that file has just been created, so that any log is of an earlier one.
    """

    def __init__(self, state: LiveState, path: str, *, is_new: bool) -> None:
        self._state, self._has_failed = state, False
        self._paths = [Path(f"{path}-shown{number}").absolute() for number in (1, 2)]
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if is_new else 0)
        try:
            self._files = [os.open(each, flags, OWNER_ONLY) for each in self._paths]
            lines = [
                line for each in self._paths for line in each.read_bytes().splitlines() if line
            ]
        except OSError as error:
            raise InputError(f"cannot open {error.filename}: {error.strerror}") from None
        self._has_lines = [bool(lines)] * 2
        with state.lock:
            self._recover(_latest(lines, path))
            state.gate = self

    def allowances(self, items: np.ndarray) -> np.ndarray:
        return _NO_ALLOWANCES

    def lack(self, items: np.ndarray) -> None:
        raise AssertionError("without allowances, no list lacks one")

    def refund(self, items: np.ndarray) -> None:
        """A lone server counts nothing twice."""

    def is_leased(self, items: np.ndarray) -> np.ndarray:
        return np.zeros(len(items), bool)

    def forget(self, keys: Sequence[str]) -> None:
        """The log has only the latest lists."""

    def barred(self, items: np.ndarray) -> np.ndarray:
        return np.zeros(len(items), bool)

    def spend(self, items: np.ndarray) -> None:
        capacities, keys = self._state.catalogue.capacities, self._state.items.keys
        columns = (
            capacities.stocks["number"][items],
            capacities.shown(items),
            capacities.limits[items],
        )
        named = [keys[item] for item in items.tolist()]
        text = json.dumps([capacities.period, named, *(column.tolist() for column in columns)])
        # The break comes first, so that a line which was cut short does not spoil the next.
        line = b"\n%08x%s" % (zlib.crc32(content := text.encode()), content)
        self._has_lines[0] = True
        try:
            has_failed = os.write(self._files[0], line) < len(line)
        except OSError:
            has_failed = True
        if has_failed and not self._has_failed:
            say(f"warning: cannot write {self._paths[0]}, so a kill could overspend a capacity")
        self._has_failed = has_failed

    def turn(self) -> None:
        for pair in self._paths, self._files, self._has_lines:
            pair.reverse()

    def confirm(self) -> None:
        if self._has_lines[1]:
            os.ftruncate(self._files[1], 0)
            self._has_lines[1] = False

    def close(self, *, is_stored: bool) -> None:
        """Close the log, and delete it if the state file has all of it."""
        for path, file in zip(self._paths, self._files, strict=True):
            os.close(file)
            if is_stored:
                with suppress(OSError):
                    path.unlink()

    def _recover(self, entries: dict[str, _Entry]) -> None:
        """Add the showings that the stored totals lack, and any period or restock that they do."""
        if not entries:
            return
        items, catalogue = self._state.encode("item", list(entries)).codes, self._state.catalogue
        periods, numbers, shown, limits = map(np.array, zip(*entries.values(), strict=True))
        capacities = catalogue.capacities
        if capacities.renews:
            capacities.renew(int(periods.max()))
        known = capacities.stocks["number"][items]
        is_later = numbers > known
        capacities.recover_stocks(items[is_later], numbers[is_later], limits[is_later])
        lost = shown - capacities.shown(items)
        is_lost = (periods == capacities.period) & (numbers >= known) & (lost > 0)
        capacities.ledger[items[is_lost], UNSENT] += lost[is_lost]
        capacities.ledger[items[is_lost], HELD_TO] = limits[is_lost]
        catalogue.refresh_offer(items)
        if journal := self._state.journal:
            journal.items.add(items, len(self._state.items))


def _latest(lines: list[bytes], path: str) -> dict[str, _Entry]:
    """Each item's latest entry, by its key."""
    entries: dict[str, _Entry] = {}
    sound = [line[8:] for line in lines if line[:8] == b"%08x" % zlib.crc32(line[8:])]
    if len(sound) < len(lines):
        say(f"warning: {path} may lack the showings of a few lists, as their log is damaged")
    for period, keys, *columns in map(json.loads, sound):
        for key, number, shown, limit in zip(keys, *columns, strict=True):
            entry = period, number, shown, limit
            entries[key] = max(entries.get(key, entry), entry)
    return entries
