"""The facts by which replicas share a catalogue that changes: updates, and the providers' dues."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from evenrank.kernels.live.totals import SHARED, SLOTS
from evenrank.models.live.market.dues import fair_slots_of_all_lists
from evenrank.models.live.market.update_log import REMOVED, Statement
from evenrank.models.live.market.updates import apply_statements
from evenrank.models.live.replicas.facts import Codes, Facts, Parts, Rank, is_stamp
from evenrank.models.live.state import LiveState

# The stamp of the dues with which a store starts. Any change outranks them.
_AT_THE_START = 1


class Updates(Facts):
    """`[item, column, stamp, value]`: a `Statement` of an update."""

    kind, n_parts = "update", 4

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        # Those of a saved model have no stamp, and every replica has them from its file.
        log = state.catalogue.updates
        log.unshared = [statement for statement in log.statements() if statement.stamp]
        self._received: dict[tuple[str, str], Statement] = {}

    def unsent(self) -> Iterable[Parts]:
        log = self.state.catalogue.updates
        statements, log.unshared = log.unshared or [], []
        return statements

    def is_sound(self, parts: Parts) -> bool:
        item, column, stamp, value = parts
        texts = [item, column, *value] if isinstance(value, list) else [item, column]
        if column == REMOVED:
            fits = isinstance(value, bool)
        elif column == self.state.settings.roles.provider:
            fits = isinstance(value, list) and len(value) > 0
        else:
            fits = isinstance(value, str)
        return fits and is_stamp(stamp) and all(isinstance(text, str) for text in texts)

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        items = self.state.items.codes([parts[0] for parts in facts]).tolist()
        owners = [value if isinstance(value, list) else [] for *_, value in facts]
        return [
            (item, *map(self.state.providers.code, ids))
            for item, ids in zip(items, owners, strict=True)
        ]

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return (parts[0], parts[1]), _statement(parts).precedence

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        for named, statement in zip(codes, map(_statement, facts), strict=True):
            if min(named) >= 0 and self.state.catalogue.updates.is_news(statement):
                self._received[statement[:2]] = statement

    def after_receiving(self) -> None:
        statements, self._received = list(self._received.values()), {}
        apply_statements(self.state, statements)
        self.state.catalogue.updates.record(statements)


class SettledDues(Facts):
    """`[provider, stamp, rate, era, settled]`: a provider's rate, and what was settled before it.

    `settled` has the amounts by segment, and under "" for all lists, in the weights of the `era`.
    A replica that joins takes the store's dues, and then settles where its catalogue differs.
    """

    kind, n_parts = "due", 5

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._has_joined, self._received = False, dict[int, Parts]()
        if state.params.floor and self._table("scopes")[0, SLOTS, 0]:
            self._offer_as_start()

    def unsent(self) -> Iterable[Parts]:
        state, dues = self.state, self.state.catalogue.dues
        if not dues.unshared:
            return []
        providers, dues.unshared = list(dues.unshared), set()
        scopes, era = ["", *state.names["segment"].keys], int(state.totals.era[0])
        settled = state.totals.table("settled", state.extent)[SHARED, :, 0][:, providers]
        return [
            (
                state.providers.keys[code],
                int(dues.stamps[code]),
                int(dues.rates[code]),
                era,
                {scope: amount for scope, amount in zip(scopes, amounts, strict=True) if amount},
            )
            for code, amounts in zip(providers, settled.T.tolist(), strict=True)
        ]

    def is_sound(self, parts: Parts) -> bool:
        _, stamp, rate, era, settled = parts
        is_counted = all(map(is_stamp, (stamp, rate, era))) and rate < 2**40
        return (
            is_counted and isinstance(settled, dict) and all(map(math.isfinite, settled.values()))
        )

    def codes(self, facts: Sequence[Parts]) -> list[Codes]:
        self.state.names["segment"].codes([segment for parts in facts for segment in parts[4]])
        return list(zip(self.state.providers.codes([parts[0] for parts in facts]).tolist()))

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return parts[0], (parts[1], parts[2])

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        pairs = zip(codes, facts, strict=True)
        self._received |= {provider: parts for (provider,), parts in pairs if provider >= 0}

    def after_receiving(self) -> None:
        state, received, self._received = self.state, self._received, {}
        if not state.params.floor:
            return
        is_joining, self._has_joined = not self._has_joined, True
        if is_joining and (received or not self._table("accrued").any()):
            self._start_again(has_stored_dues=bool(received))
        self._adopt(received)
        state.settle_dues()
        if is_joining and not received:
            self._offer_as_start()

    def _start_again(self, *, has_stored_dues: bool) -> None:
        """Drop the dues that the state came with, as its totals are now the store's."""
        state, catalogue = self.state, self.state.catalogue
        dues, settled = catalogue.dues, state.totals.table("settled", state.extent)[SHARED]
        dues.rates[:], dues.stamps[:], dues.rate_total, dues.unshared = 0, 0, 0, set()
        settled[:], catalogue.offer.is_stale = 0, True
        if not has_stored_dues:
            is_equal = state.params.has_equal_shares
            settled[:] = fair_slots_of_all_lists(self._table, catalogue, is_equal)

    def _offer_as_start(self) -> None:
        """Have every provider's dues sent, for a store that has none."""
        dues, count = self.state.catalogue.dues, self.state.extent.provider
        dues.stamps[:count], dues.unshared = _AT_THE_START, set(range(count))

    def _adopt(self, received: dict[int, Parts]) -> None:
        """Take the facts about these providers, unless this replica has settled them since."""
        state, dues = self.state, self.state.catalogue.dues
        later = {code: parts for code, parts in received.items() if parts[1] >= dues.stamps[code]}
        providers, settled = np.fromiter(later, np.int64), state.totals.table("settled")[SHARED]
        dues.set_rates(providers, np.array([parts[2] for parts in later.values()], np.int64))
        dues.stamps[providers] = [parts[1] for parts in later.values()]
        settled[..., providers] = 0
        present, step = int(state.totals.era[0]), state.params.era_length * state.params.fading
        for code, (*_, era, amounts) in later.items():
            for segment, amount in amounts.items():
                scope = 1 + state.names["segment"].code(segment)
                settled[scope, 0, code] = amount * math.exp(min(era - present, 1) * step)

    def _table(self, name: str) -> np.ndarray:
        return self.state.totals.table(name, self.state.extent).sum(axis=0)


def _statement(parts: Parts) -> Statement:
    item, column, stamp, value = parts
    return Statement(item, column, stamp, tuple(value) if isinstance(value, list) else value)
