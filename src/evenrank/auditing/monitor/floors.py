"""Provider floors: an alarm once a provider's running total is short by more than chance.

Each provider has the e-process of `shortfall`, and an equal part of the false-alarm rate.

A floor is a promise about a total, and not about each period: a re-ranker may give a provider all
its slots late in the log, and live re-ranking starts gently. So a provider's alarm is withdrawn if
its running total later reaches the floor. A note then says that it had been raised.

An e-value is at most e to the slots that a provider is due. So a window tests only the providers
that are due enough, and a long tail of small ones costs it nothing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.result import (
    ALARM,
    NO_ALARM,
    NOT_WATCHED,
    Cause,
    Reading,
    WatchedCheck,
)
from evenrank.auditing.monitor.scopes import FEWEST_OWNERS, MOST_UNKNOWN, Scope
from evenrank.auditing.monitor.shortfall import RunningTotals
from evenrank.auditing.monitor.slots import SlotCounter
from evenrank.auditing.monitor.track import ErrorBudget, Step, Track
from evenrank.auditing.monitor.wording import FEW_OWNERS, periods_text, unseen_slip
from evenrank.data.candidates import Candidates
from evenrank.data.ids import id_text
from evenrank.data.parsing.periods import period_text
from evenrank.errors import listing, plural
from evenrank.fairness.constraints import ProviderFloor
from evenrank.metrics.market import served, unowned_fall_short
from evenrank.metrics.record import METRICS
from evenrank.reasons import NO_PROVIDER_ON_OFFER, UNOWNED_FALL_SHORT, group_name, within

_NO_ALARM = -1
_MOST_NAMED = 4
# Evidence that is surely under this part of the threshold is reported as 0.
_NEGLIGIBLE = 1e-4


class FairShares(NamedTuple):
    """The providers' shares, which are the same in every scope.

    Attributes:
        shares: float[providers], each one's fair share of the slots.
        owed: float[providers], the part of all slots that its floor gives it.
        largest_first: int[providers], by descending share, and then by code.
        owed_ascending: `owed`, sorted.
    """

    shares: np.ndarray
    owed: np.ndarray
    largest_first: np.ndarray
    owed_ascending: np.ndarray

    @classmethod
    def of(cls, candidates: Candidates, floor: ProviderFloor) -> "FairShares":
        assert candidates.catalogue is not None
        shares = candidates.catalogue.shares(floor.provider_shares)
        owed = floor.floor * shares
        return cls(shares, owed, np.argsort(-shares, kind="stable"), np.sort(owed))

    def due_at_least(self, slots: float, filled: float) -> np.ndarray:
        """The providers that are due so many `slots`, of the `filled` ones."""
        if not filled:
            return self.largest_first[:0]
        n_smaller = np.searchsorted(self.owed_ascending, slots / filled)
        return self.largest_first[: len(self.owed) - n_smaller]


def watch_floor(
    scope: Scope, counter: SlotCounter, plan: Plan, fair: FairShares, budget: ErrorBudget
) -> Track:
    """Test every provider with an item on offer after each window of the scope."""
    return _FloorWatch(scope, counter, plan, fair, budget).run()


class _FloorWatch:
    """The state of one scope's floor, from which `run` makes its track."""

    def __init__(
        self, scope: Scope, counter: SlotCounter, plan: Plan, fair: FairShares, budget: ErrorBudget
    ) -> None:
        candidates, floor, k = scope.log.data.lists, plan.floor, plan.target.k
        catalogue = candidates.catalogue
        assert candidates.providers is not None and catalogue is not None and floor is not None
        self._scope, self._k, self._bound = scope, k, floor.bounds[0]
        self._ids, self._attribute = catalogue.provider_ids, catalogue.attribute
        self._title = METRICS[self._bound.metric].titled(k, mid_sentence=True)
        self._fair, self._shares, self._owed = fair, fair.shares, fair.owed
        self._n_largest_shown = 0  # So many at the start of `largest_first` have had a slot.
        n_providers = len(self._ids)
        self._on_offer = np.flatnonzero(catalogue.has_offer)
        self._budget = budget.part(1 / max(len(self._on_offer), 1))
        self._log_threshold = math.log(self._budget.threshold)
        self._entries = counter.count(scope, candidates.providers)
        self._doubt = floor.doubt(candidates, counter.shown_rows(scope), k)
        self._has_few_owners = scope.n_owners < FEWEST_OWNERS
        owners = np.arange(len(scope.lists)) if self._has_few_owners else scope.owners
        # A provider might be the only one to fill whole lists, and not have been shown yet. With
        # this part of its largest possible clump, its test would still keep the whole budget.
        most_in_a_list = min(k, plan.cap.max_per_provider) if plan.cap else k
        part = math.log(budget.threshold) / self._log_threshold
        least_clumps = part * np.minimum(catalogue.provider_sizes, most_in_a_list)
        self._totals = RunningTotals(self._entries, owners, least_clumps)
        # For each provider whose alarm stands: the window that raised it, and its slots then.
        self._raised_in = np.full(n_providers, _NO_ALARM)
        self._slots_then = np.zeros(n_providers)
        self._was_raised = np.zeros(n_providers, bool)
        self._filled_by_window: list[float] = []

    def run(self) -> Track:
        scope, track = self._scope, Track()
        if not scope.windows:
            track.blind_spots.append(scope.too_few_sentence())
            return track
        if not (len(self._ids) and self._entries.filled[: scope.windows[-1].lists.stop].any()):
            why = METRICS[self._bound.metric].undefined
            track.blind_spots.append(unseen_slip([self._title], why))
            return track
        if not len(self._on_offer):
            track.blind_spots.append(unseen_slip([self._title], NO_PROVIDER_ON_OFFER))
            return track
        for number, window in enumerate(scope.windows):
            self._totals.advance(window.lists.stop)
            track.steps.append(self._test(number, window.last))
        # The lists after the last window cannot raise an alarm yet, but they count toward a floor.
        self._totals.advance(len(scope.lists))
        short = self._find_short(np.arange(len(self._ids)))
        alarmed = np.flatnonzero(self._raised_in != _NO_ALARM)
        quiet = short[self._raised_in[short] == _NO_ALARM]
        if len(alarmed):
            track.causes.append(self._cause(alarmed))
        track.blind_spots += self._blind_spots(quiet)
        track.blind_spots += self._unowned_slots(alarmed)
        track.notes += self._notes(alarmed, track.steps)
        track.checks.append(self._check(ALARM if len(alarmed) else NO_ALARM))
        due = math.ceil(self._totals.due_for_an_alarm(self._log_threshold))
        track.sensitivity = (
            f"At this traffic, a provider that gets nothing raises an alarm once it is due about "
            f"{plural(due, 'slot')}."
        )
        return track

    def _find_short(self, providers: np.ndarray) -> np.ndarray:
        """Which of these providers are under their floors. The others' alarms are withdrawn."""
        due = self._owed[providers] * self._totals.filled
        is_short = self._totals.slots[providers] < due * (1 - 1e-12)
        self._raised_in[providers[~is_short]] = _NO_ALARM
        return providers[is_short]

    def _test(self, window: int, period: int) -> Step:
        # An e-value is at most e to the slots that are lacking, so most providers need none.
        totals, least = self._totals, self._log_threshold + math.log(_NEGLIGIBLE)
        short = self._find_short(self._fair.due_at_least(least, totals.filled))
        self._filled_by_window.append(totals.filled)
        lacking = self._owed[short] * totals.filled - totals.slots[short]
        short = short[lacking >= least]
        logs = totals.log_e_values(short, self._owed[short], totals.slots[short])
        alarming = short[logs >= self._log_threshold]
        new = alarming[self._raised_in[alarming] == _NO_ALARM]
        self._raised_in[new], self._slots_then[new] = window, totals.slots[new]
        self._was_raised[new] = True
        evidence = self._budget.evidence(logs.max(initial=-math.inf))
        return Step(period, evidence, bool(len(alarming)), (self._reading(),))

    def _reading(self) -> Reading:
        provider, value = None, None
        if self._totals.filled:
            worst = self._worst_served()
            value = float(
                served(self._totals.slots[worst], self._shares[worst], self._totals.filled)
            )
            provider = id_text(self._ids, worst)
        metric, segment = self._bound.metric, self._scope.name
        return Reading(metric, self._attribute, provider, None, None, value, segment)

    def _worst_served(self) -> int:
        """The provider with the least of its fair share. Of several, the largest."""
        slots, largest_first = self._totals.slots, self._fair.largest_first
        for provider in largest_first[self._n_largest_shown :]:
            if not slots[provider] and self._shares[provider]:
                return int(provider)
            self._n_largest_shown += 1
        values = served(slots, self._shares, self._totals.filled)
        lowest = np.flatnonzero(values == values.min())
        return int(lowest[self._shares[lowest].argmax()])

    def _neediest(self, providers: np.ndarray) -> list[int]:
        """The first few of these providers, by the slots that they lack."""
        surplus = self._totals.slots[providers] - self._owed[providers] * self._totals.filled
        order = np.lexsort([-self._shares[providers], surplus])
        return providers[order[:_MOST_NAMED]].tolist()

    def _names(self, providers: np.ndarray) -> str:
        named = listing([id_text(self._ids, provider) for provider in self._neediest(providers)])
        more = len(providers) - _MOST_NAMED
        return f"{named} and {more:,} more" if more > 0 else named

    def _cause(self, alarmed: np.ndarray) -> Cause:
        """That of the earliest alarm that stands. Of several, the provider that lacked most."""
        scope, window = self._scope, self._raised_in[alarmed].min()
        first, filled = alarmed[self._raised_in[alarmed] == window], self._filled_by_window[window]
        provider = int(first[(self._slots_then[first] - self._owed[first] * filled).argmin()])
        slots, name = self._slots_then[provider], id_text(self._ids, provider)
        value = float(slots / (self._shares[provider] * filled))
        since = scope.log.periods[scope.windows[0].first]
        due = math.ceil(self._owed[provider] * filled * (1 - 1e-12))
        sentence = (
            f"from period {period_text(since)} on, {group_name(name, self._attribute)} got "
            f"{plural(round(slots), 'slot')} in the top {self._k}{within(scope.name)} and was due "
            f"{due:,}: that is {value:.3f} times its fair share, which needs to be {self._bound}"
        )
        return Cause(
            period=scope.log.periods[scope.windows[window].last],
            since=since,
            metric=self._bound.metric,
            attribute=self._attribute,
            group=name,
            versus=None,
            category=None,
            value=value,
            sentence=sentence,
            segment=scope.name,
        )

    def _check(self, status: str) -> WatchedCheck:
        smallest = int(self._on_offer[self._shares[self._on_offer].argmin()])
        slots = self._totals.alarming_slots(smallest, self._owed[smallest], self._log_threshold)
        reveals = float(slots / (self._shares[smallest] * self._totals.filled))
        if not self._bound.low:
            status = NOT_WATCHED
        return WatchedCheck(
            metric=self._bound.metric,
            attribute=self._attribute,
            status=status,
            needs=str(self._bound),
            limits=(self._bound.low,),
            reveals=reveals if reveals >= 0 else None,
            segment=self._scope.name,
        )

    def _blind_spots(self, quiet: np.ndarray) -> Iterator[str]:
        """`quiet` has the providers that are short and have raised no alarm."""
        totals, counts = self._totals, self._entries.counts
        if not self._bound.low:
            yield unseen_slip([self._title], "no value can break its bound")
        if self._doubt:
            yield unseen_slip([self._title], self._doubt)
        can_alarm = self._owed[quiet] * totals.filled >= self._log_threshold
        large = quiet[can_alarm]
        can_alarm[np.flatnonzero(can_alarm)] = (
            totals.log_e_values(large, self._owed[large], 0.0) >= self._log_threshold
        )
        if len(too_small := quiet[~can_alarm]):
            yield unseen_slip(
                [self._title],
                "some providers are under it and are due too few slots so far to tell even none "
                f"from chance: {self._names(too_small)}",
            )
        fewest = np.bincount(counts.owners, counts.fewest, len(self._ids))
        is_tied = (fewest < totals.slots - 1e-9) & (self._shares > 0)
        tied = np.flatnonzero(is_tied & (self._raised_in == _NO_ALARM))
        at_worst = totals.log_e_values(tied, self._owed[tied], fewest[tied])
        if len(at_risk := tied[at_worst >= self._log_threshold]):
            yield unseen_slip(
                [self._title],
                f"the slots of {self._names(at_risk)} depend on how the ties at the cut were "
                "broken: give each list a strict order",
            )

    def _unowned_slots(self, alarmed: np.ndarray) -> Iterator[str]:
        """Slots of no known provider count against all, as in an audit, but may be anyone's."""
        totals = self._totals
        unowned = totals.filled - totals.slots.sum()
        lacking = self._owed[alarmed] * totals.filled - totals.slots[alarmed]
        if unowned > MOST_UNKNOWN * totals.filled:
            yield unseen_slip(
                [self._title],
                f"over {MOST_UNKNOWN:.0%} of the slots went to rows of unknown {self._attribute}",
            )
        elif unowned_fall_short(totals.slots, self._shares, totals.filled, self._bound.low):
            yield unseen_slip([self._title], UNOWNED_FALL_SHORT)
        if len(doubtful := alarmed[lacking <= unowned]):
            yield (
                f"The slots of unknown {self._attribute} would make up the floor of "
                f"{self._names(doubtful)}, if they were theirs: give each item's {self._attribute}."
            )

    def _notes(self, alarmed: np.ndarray, steps: list[Step]) -> Iterator[str]:
        if len(alarmed) > 1:
            yield f"Short of the floor by more than chance: {self._names(alarmed)}."
        if len(made_up := np.flatnonzero(self._was_raised & (self._raised_in == _NO_ALARM))):
            spans = [
                (window.first, window.last)
                for window, step in zip(self._scope.windows, steps, strict=True)
                if step.alarm
            ]
            when = "" if len(alarmed) else f" in {periods_text(spans, self._scope.log.periods)}"
            yield (
                f"Short of the floor by more than chance{when}, but made up since, so that no "
                f"alarm stands for them: {self._names(made_up)}."
            )
        if self._has_few_owners:
            yield FEW_OWNERS
