"""Provider floors: an alarm once a provider's running total is short by more than chance.

Each provider has the e-process of `shortfall`, and an equal part of the false-alarm rate.

A floor is a promise about a total, and not about each period: a re-ranker may give a provider all
its slots late in the log, and live re-ranking starts gently. So a provider's alarm is withdrawn if
its running total later reaches the floor. A note then says that it had been raised.
"""

import math
from collections.abc import Iterator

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
from evenrank.auditing.monitor.scopes import FEWEST_OWNERS, Scope
from evenrank.auditing.monitor.shortfall import RunningTotals
from evenrank.auditing.monitor.slots import SlotCounter
from evenrank.auditing.monitor.track import ErrorBudget, Step, Track
from evenrank.auditing.monitor.wording import FEW_OWNERS, periods_text, unseen_slip
from evenrank.data.ids import id_text
from evenrank.data.parsing.periods import period_text
from evenrank.errors import listing, plural
from evenrank.metrics.market import served
from evenrank.metrics.record import METRICS
from evenrank.reasons import group_name, within

_NO_ALARM = -1
_MOST_NAMED = 4
# Evidence that is surely under this part of the threshold is reported as 0.
_NEGLIGIBLE = 1e-4


def watch_floor(scope: Scope, counter: SlotCounter, plan: Plan, budget: ErrorBudget) -> Track:
    """Test every provider of the catalogue after each window of the scope."""
    return _FloorWatch(scope, counter, plan, budget).run()


class _FloorWatch:
    """The state of one scope's floor, from which `run` makes its track."""

    def __init__(self, scope: Scope, counter: SlotCounter, plan: Plan, budget: ErrorBudget) -> None:
        candidates, floor, k = scope.log.data.lists, plan.floor, plan.target.k
        catalogue = candidates.catalogue
        assert candidates.providers is not None and catalogue is not None and floor is not None
        self._scope, self._k, self._bound = scope, k, floor.bounds[0]
        self._ids, self._attribute = catalogue.provider_ids, catalogue.attribute
        self._title = METRICS[self._bound.metric].titled(k, mid_sentence=True)
        self._shares = catalogue.shares(floor.provider_shares)
        self._owed = floor.floor * self._shares  # each provider's part of all slots
        n_providers = len(self._ids)
        self._budget = budget.part(1 / max(n_providers, 1))
        self._log_threshold = math.log(self._budget.threshold)
        self._entries = counter.count(scope, candidates.providers)
        self._has_few_owners = scope.owners.max(initial=-1) + 1 < FEWEST_OWNERS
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
        for number, window in enumerate(scope.windows):
            self._totals.advance(window.lists.stop)
            track.steps.append(self._test(number, window.last))
        # The lists after the last window cannot raise an alarm yet, but they count toward a floor.
        self._totals.advance(len(scope.lists))
        short = self._find_short()
        compared = np.flatnonzero(self._raised_in != _NO_ALARM)
        quiet = short[self._raised_in[short] == _NO_ALARM]
        if len(compared):
            track.causes.append(self._cause(compared))
        track.blind_spots += self._blind_spots(quiet)
        track.notes += self._notes(compared, track.steps)
        track.checks.append(self._check(ALARM if len(compared) else NO_ALARM))
        due = math.ceil(self._totals.due_for_an_alarm(self._log_threshold))
        track.sensitivity = (
            f"At this traffic, a provider that gets nothing raises an alarm once it is due about "
            f"{plural(due, 'slot')}."
        )
        return track

    def _find_short(self) -> np.ndarray:
        """The providers that are under their floors. The others' alarms are withdrawn."""
        is_short = self._totals.slots < self._owed * self._totals.filled * (1 - 1e-12)
        self._raised_in[~is_short] = _NO_ALARM
        return np.flatnonzero(is_short)

    def _test(self, window: int, period: int) -> Step:
        totals, short = self._totals, self._find_short()
        self._filled_by_window.append(totals.filled)
        # An e-value is at most e to the slots that are lacking, so most providers need none.
        lacking = self._owed[short] * totals.filled - totals.slots[short]
        short = short[lacking >= self._log_threshold + math.log(_NEGLIGIBLE)]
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
            values = served(self._totals.slots, self._shares, self._totals.filled)
            lowest = np.flatnonzero(values == values.min())
            worst = int(lowest[self._shares[lowest].argmax()])
            provider, value = id_text(self._ids, worst), float(values[worst])
        metric, segment = self._bound.metric, self._scope.name
        return Reading(metric, self._attribute, provider, None, None, value, segment)

    def _neediest(self, providers: np.ndarray) -> list[int]:
        """The first few of these providers, by the slots that they lack."""
        surplus = self._totals.slots[providers] - self._owed[providers] * self._totals.filled
        order = np.lexsort([-self._shares[providers], surplus])
        return providers[order[:_MOST_NAMED]].tolist()

    def _names(self, providers: np.ndarray) -> str:
        named = listing([id_text(self._ids, provider) for provider in self._neediest(providers)])
        more = len(providers) - _MOST_NAMED
        return f"{named} and {more:,} more" if more > 0 else named

    def _cause(self, compared: np.ndarray) -> Cause:
        """That of the earliest alarm that stands. Of several, the provider that lacked most."""
        scope, window = self._scope, self._raised_in[compared].min()
        first, filled = (
            compared[self._raised_in[compared] == window],
            self._filled_by_window[window],
        )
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
        smallest = int(self._shares.argmin())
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
        with_nothing = totals.log_e_values(quiet, self._owed[quiet], 0.0)
        if len(too_small := quiet[with_nothing < self._log_threshold]):
            yield unseen_slip(
                [self._title],
                "some providers are under it and are due too few slots so far to tell even none "
                f"from chance: {self._names(too_small)}",
            )
        fewest = np.bincount(counts.owners, counts.fewest, len(self._ids))
        tied = np.flatnonzero((fewest < totals.slots - 1e-9) & (self._raised_in == _NO_ALARM))
        at_worst = totals.log_e_values(tied, self._owed[tied], fewest[tied])
        if len(at_risk := tied[at_worst >= self._log_threshold]):
            yield unseen_slip(
                [self._title],
                f"the slots of {self._names(at_risk)} depend on how the ties at the cut were "
                "broken: give each list a strict order",
            )

    def _notes(self, compared: np.ndarray, steps: list[Step]) -> Iterator[str]:
        if len(compared) > 1:
            yield f"Short of the floor by more than chance: {self._names(compared)}."
        if len(made_up := np.flatnonzero(self._was_raised & (self._raised_in == _NO_ALARM))):
            alarmed = [
                (window.first, window.last)
                for window, step in zip(self._scope.windows, steps, strict=True)
                if step.alarm
            ]
            when = "" if len(compared) else f" in {periods_text(alarmed, self._scope.log.periods)}"
            yield (
                f"Short of the floor by more than chance{when}, but made up since, so that no "
                f"alarm stands for them: {self._names(made_up)}."
            )
        if self._has_few_owners:
            yield FEW_OWNERS
