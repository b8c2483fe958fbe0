"""The place where a server's store has a say in what is shown, so that a capacity holds."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class StockGate(Protocol):
    """What `run_lists` asks around each list, under the lock. Items are given as codes."""

    def allowances(self, items: np.ndarray) -> np.ndarray:
        """`ItemFacts.allowances`, for a list of these items."""

    def lack(self, items: np.ndarray) -> None:
        """The list was not counted, as it would show these items and some are not leased.

        Unless this raises an error, the list is tried again with new `allowances`.
        """

    def spend(self, items: np.ndarray) -> None:
        """The list was counted, and will show these items."""

    def refund(self, items: np.ndarray) -> None:
        """A showing of each of these items' current stock has turned out to be counted twice."""

    def is_leased(self, items: np.ndarray) -> np.ndarray:
        """bool[items], for those of whose current stock some replica has taken a part."""

    def forget(self, keys: Sequence[str]) -> None:
        """The items with these keys have been forgotten."""

    def barred(self, items: np.ndarray) -> np.ndarray:
        """bool[items], for those that this process cannot show now, whatever stock they have."""
