"""What a server does, beside storing its totals, so that a capacity holds across processes."""

from collections.abc import Callable, Iterable

from prometheus_client.core import Metric


class CapacityGuard:
    """The base of `LeaseKeeper` and `WriteAhead`. With no capacity or no store, it does nothing.

    Attributes:
        may_have_lost_leases: Whether some showings may have been leased twice, and counted once.
    """

    may_have_lost_leases = False

    async def answer(self, once: Callable[[], str]) -> str:
        """The result of `once`, which answers and counts a list."""
        return once()

    def turn(self) -> None:
        """All showings so far are in the batch that is being stored. The caller holds the lock."""

    def confirm(self) -> None:
        """That batch has been stored, and the store's totals have been taken in."""

    def metrics(self) -> Iterable[Metric]:
        """Its figures for Prometheus."""
        return ()

    def close(self, *, is_stored: bool) -> None:
        """All requests have ended. `is_stored` tells whether the store has counted them all."""
