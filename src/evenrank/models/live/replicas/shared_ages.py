"""What replicas tell each other, so that they forget alike, and nothing that one of them sees."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evenrank.models.live.id_names import IdNames
from evenrank.models.live.market.ages import ID_AXES, TABLE, UNDATED, UPDATE, Departed
from evenrank.models.live.market.compaction import NewCodes, compact
from evenrank.models.live.market.expiry import follow, round_of_next, sweep
from evenrank.models.live.replicas.facts import Codes, Facts, Latest, Parts, Rank, is_stamp
from evenrank.models.live.replicas.shared_keys import as_key
from evenrank.models.live.state import LiveState

_IDS_A_KEY = 500
_SEEN, _FADED, _FORGOTTEN = "seen", "faded", "forgotten"


class Outdated(NamedTuple):
    """What a sweep leaves a replica to do, once it has let go of the lock.

    Attributes:
        faded, items, providers: The keys of the names in its `Swept`.
        reports: The store's keys of the `Sightings` from before the last round.
        codes: The new codes, if they were compacted.
    """

    faded: list[str]
    items: list[str]
    providers: list[str]
    reports: list[str]
    codes: NewCodes | None

    def keys(self, latest: Latest) -> list[str]:
        """The store's keys of the facts that are outdated, which are taken out of `latest`."""
        if not (self.faded or self.items or self.providers):
            return self.reports
        items, providers, disowned = {*self.items}, {*self.providers}, {*self.faded, *self.items}
        by_kind = {"due": providers, "limit": items, "restock": items}

        def is_outdated(kind: str, subject: Any) -> bool:
            if kind == "owner":
                return subject[0] in disowned or subject[1] in providers
            return subject[0] in items if kind == "update" else subject in by_kind.get(kind, ())

        outdated = [about for about in latest if is_outdated(*about)]
        return self.reports + [latest.pop(about)[1] for about in outdated]


class Sightings(Facts):
    """`[round, news, axis, ids]`: that these were seen, have faded, or were forgotten.

    Each name is reported as seen once in a round. A lone server reports no sighting, since a
    replica that joins takes all it finds to have just been seen. The keys last for two rounds.
    """

    kind, n_parts = "ages", 4

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._has_joined = False
        self._unsent: list[Parts] = []
        self._told: list[Parts] = []
        self._keys_by_round: dict[int, list[str]] = {}
        # By axis, the keys that any replica has reported in this round, and in the one before.
        self._reported: list[dict[str, set[str]]] = [_no_keys(), _no_keys()]

    def unsent(self) -> Iterable[Parts]:
        journal = self.state.journal
        assert journal is not None
        if self.state.replicas > 1 and not self.state.keeps_ids:
            catalogue, items = self.state.catalogue, journal.shown
            # An item that is listed and not removed is never forgotten.
            is_unlisted = catalogue.ages.sources[items] & (TABLE | UPDATE) == 0
            items = items[is_unlisted | catalogue.offer.is_removed[items]]
            for axis, codes in zip(ID_AXES, (items, journal.offering), strict=True):
                keys = {*self._keys(axis, codes)} - self._reported[0][axis]
                self._reported[0][axis] |= keys
                self._report(_SEEN, axis, sorted(keys))
        unsent, self._unsent = self._unsent, []
        return unsent

    def is_sound(self, parts: Parts) -> bool:
        number, news, axis, ids = parts
        are_ids = isinstance(ids, list) and all(isinstance(key, str) for key in ids)
        return (
            is_stamp(number) and news in (_SEEN, _FADED, _FORGOTTEN) and axis in ID_AXES and are_ids
        )

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        for parts in facts:
            self._keys_by_round.setdefault(parts[0], []).append(as_key([self.kind, None, *parts]))
            number, news, axis, ids = parts
            ages = self.state.catalogue.ages
            if news == _SEEN:
                self._reported[number != ages.round][axis].update(ids)
                seen, items = ages.seen[axis], self._coder(axis).find(ids)
                # The other replica may be on the other side of a round's end.
                when = min(max(number, ages.round - 1), ages.round + 1)
                seen[items[items >= 0]] = np.maximum(seen[items[items >= 0]], when)
            elif self._has_joined:  # The store has already lost what was forgotten earlier.
                self._told.append(parts)

    def after_receiving(self) -> None:
        if not self._has_joined:
            ages, self._has_joined = self.state.catalogue.ages, True
            ages.round = round_of_next(self.state)[0]
            for seen in ages.seen.values():
                seen[:] = UNDATED

    def sweep(self) -> Outdated | None:
        """Sweep if a round has begun, or else follow what others have forgotten, and compact."""
        state, told, now = self.state, self._told, round_of_next(self.state)[0]
        # A new round comes first, or this batch's sightings would be dated in the last one.
        if is_own := self._has_joined and now > state.catalogue.ages.round:
            swept, self._reported = sweep(state, now), [_no_keys(), self._reported[0]]
        elif told:
            named = {axis: self._unseen(told, _FORGOTTEN, axis) for axis in ID_AXES}
            swept, self._told = follow(state, named, self._unseen(told, _FADED, "item")), []
        else:
            return None
        faded, items, providers = map(self._keys, ("item", *ID_AXES), swept)
        if state.replicas > 1 and is_own:
            self._report(_FADED, "item", faded)
            self._report(_FORGOTTEN, "item", items)
            self._report(_FORGOTTEN, "provider", providers)
        old = [number for number in self._keys_by_round if number < now - 1]
        reports = [key for number in old for key in self._keys_by_round.pop(number)]
        codes = compact(state) if state.catalogue.ages.is_loose else None
        if codes and state.journal:
            state.journal.renumber(*codes)
        return Outdated(faded, items, providers, reports, codes)

    def _unseen(self, told: Sequence[Parts], news: str, axis: str) -> np.ndarray:
        """The codes that these facts name with such news, but for any that were lately seen."""
        ids = {key for parts in told if [*parts[1:3]] == [news, axis] for key in parts[3]}
        ids = ids.difference(*(reported[axis] for reported in self._reported))
        codes = np.sort(self._coder(axis).find(list(ids)))
        ages = self.state.catalogue.ages
        return codes[(codes >= 0) & (ages.seen[axis][codes] < ages.round)]

    def _report(self, news: str, axis: str, keys: list[str]) -> None:
        now = self.state.catalogue.ages.round
        starts = range(0, len(keys), _IDS_A_KEY)
        self._unsent += [(now, news, axis, keys[at : at + _IDS_A_KEY]) for at in starts]

    def _keys(self, axis: str, codes: np.ndarray) -> list[str]:
        return list(map(self._coder(axis).keys.__getitem__, codes.tolist()))

    def _coder(self, axis: str) -> IdNames:
        return self.state.items if axis == "item" else self.state.providers


class DepartedSums(Facts):
    """`[departed]`: the sums of all providers that are forgotten, as in `Ages`. The largest hold.

    Each replica forgets a provider for itself, so only one that joins takes these from the store.
    """

    kind, n_parts = "departed", 1

    def __init__(self, state: LiveState) -> None:
        super().__init__(state)
        self._has_joined, self._sent = False, dict[str, Departed]()

    def unsent(self) -> Iterable[Parts]:
        sent, self._sent = self._sent, self.state.catalogue.ages.departed
        return [] if sent == self._sent else [(self._sent,)]

    def is_sound(self, parts: Parts) -> bool:
        return isinstance(parts[0], dict) and all(
            0 <= amount < np.inf for sums in parts[0].values() for amount in Departed(*sums)
        )

    def rank(self, codes: Codes, parts: Parts) -> Rank | None:
        return None, Departed(*parts[0].get("", ()))

    def apply(self, codes: Sequence[Codes], facts: Sequence[Parts]) -> None:
        if facts and not self._has_joined:
            departed = {scope: Departed(*sums) for scope, sums in facts[-1][0].items()}
            self._sent = self.state.catalogue.ages.departed = departed

    def after_receiving(self) -> None:
        self._has_joined = True


def _no_keys() -> dict[str, set[str]]:
    return {axis: set() for axis in ID_AXES}
