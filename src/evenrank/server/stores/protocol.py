"""What a server and its store send to each other: additive totals, by name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from evenrank.errors import EvenrankError, InputError

STORED_ANSWERS = 5_000


class TotalsDelta(NamedTuple):
    """What some requests added, the `answers` to keep for retries, and totals now `obsolete`."""

    requests: int
    amounts: Mapping[str, float]
    answers: Sequence[str] = ()
    obsolete: Sequence[str] = ()


class Update(NamedTuple):
    """The totals that changed, or all of them if `is_whole`, and the answers that are new."""

    amounts: Mapping[str, float]
    answers: Sequence[str] = ()
    is_whole: bool = False
    replicas: int = 1


class StoreDownError(EvenrankError):
    """The store cannot be used now, and may be later."""


class Store(Protocol):
    """`name` is fit for a log. One thread uses a store at a time."""

    name: str
    is_shared: bool

    def add(self, batch: TotalsDelta) -> None:
        """Queue a batch. It is counted once, however many exchanges fail."""

    def exchange(self) -> Update:
        """Write what is queued, and tell what changed since the last exchange that succeeded."""

    def close(self) -> None: ...


def counts_lists(names: Iterable[str]) -> bool:
    """Whether these totals are of any traffic. An idle server still stores what it knows."""
    return any(name.startswith('["traffic",') for name in names)


def other_target(store: str) -> InputError:
    return InputError(
        f"{store} holds the totals of another target, or of other columns or another window. "
        "Give this one its own --state"
    )
