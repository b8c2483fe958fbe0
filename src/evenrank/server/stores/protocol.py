"""The interface between a live server and its store.

A store knows nothing of fairness. It keeps a number under each key, adds to those numbers, and
keeps the latest answers so that retries are recognised. `models.live.replicas` makes the keys.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from evenrank.errors import EvenrankError, InputError

STORED_ANSWERS = 5_000
ID_LENGTH = 32  # A stored answer begins with so many characters that identify its request.


class TotalsDelta(NamedTuple):
    """What some requests added to the totals.

    Attributes:
        requests: How many requests it covers.
        amounts: The amount to add under each key.
        answers: Their answers, to keep for retries.
        obsolete: Keys that the store may delete.
    """

    requests: int
    amounts: Mapping[str, float]
    answers: Sequence[str] = ()
    obsolete: Sequence[str] = ()


class Update(NamedTuple):
    """What a store reports after an exchange.

    Attributes:
        amounts: The present total under each key that changed.
        answers: The stored answers that this replica has not yet been told of.
        is_complete: `amounts` has every key, so a key that it lacks has a total of 0.
        running: The `Store.replica` of each server that shares the store. Empty for a file.
        forerunners: The answers that another replica had stored first, under the ids of answers
            that this one has sent. Each is reported once.
        lacking: The store has lost at most so many requests, which no replica has put back.
    """

    amounts: Mapping[str, float]
    answers: Sequence[str] = ()
    is_complete: bool = False
    running: Collection[str] = ()
    forerunners: Sequence[str] = ()
    lacking: int = 0

    @property
    def replicas(self) -> int:
        """How many servers share the store."""
        return max(len(self.running), 1)


class StoreDownError(EvenrankError):
    """The store cannot be used at the moment. A later exchange may succeed."""


class Store(Protocol):
    """A place for running totals. Only one thread may use it at a time.

    Attributes:
        name: Its path or address, with no password, so that it can be logged.
        is_shared: Whether other replicas may add to it too.
        replica: The name under which it knows this process. No other ever has it.
    """

    name: str
    is_shared: bool
    replica: str

    def add(self, batch: TotalsDelta) -> None:
        """Queue a batch. It is counted exactly once, however many exchanges fail."""

    def exchange(self) -> Update:
        """Write the queued batches, and report what changed since the last successful exchange."""

    def keep_alive(self) -> None:
        """Tell the other replicas that this one is running. Any thread may call it at any time."""

    def close(self) -> None:
        """Release the file or the connection. Queued batches are not written."""


def counts_lists(names: Iterable[str]) -> bool:
    """Whether a store with these keys has counted a list. An idle server stores only names."""
    return any(name.startswith('["traffic",') for name in names)


def other_target(store: str) -> InputError:
    """The error for a store whose fingerprint is not this server's."""
    return InputError(
        f"{store} holds the totals of another target, or of other columns or another window. "
        "Give this one its own --state"
    )
