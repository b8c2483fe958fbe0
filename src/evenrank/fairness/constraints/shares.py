"""Shares: a named group gets at least, or at most, a part of all the slots or of the exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Self

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.names import name_key, one_as_text
from evenrank.errors import InputError, check_choice, check_number, option
from evenrank.fairness.bound import SHARE_METRICS, Bound
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints.base import (
    NEEDS_WHOLE_SELECTION,
    TIGHTENED_TOLERANCE,
    Figures,
    OffsetTable,
    SweepAxis,
    TalliedConstraint,
    Tally,
    by_codes,
)
from evenrank.fairness.constraints.ratios import NEEDS_GROUP
from evenrank.fairness.counts import Counts
from evenrank.metrics.market import at_least, at_most

# A tightened bound moves by at most this part of its distance to 0 or 1, whichever is nearer.
_TIGHTENED_MARGIN = 0.25


@dataclass(frozen=True, kw_only=True)
class GroupShares(TalliedConstraint):
    """`min_share` and `max_share` map groups to parts of what `share_of` names."""

    min_share: Mapping[str, float] | None = None
    max_share: Mapping[str, float] | None = None
    share_of: str = "slots"

    thresholds = ("min_share", "max_share")
    roles = ("group",)
    missing_roles = NEEDS_GROUP
    refusals = NEEDS_WHOLE_SELECTION
    needs_whole_lists = limits_changes = True

    def __post_init__(self) -> None:
        self._set("share_of", check_choice("share_of", self.share_of, SHARE_METRICS))
        self._set("min_share", _checked_shares("min_share", self.min_share))
        self._set("max_share", _checked_shares("max_share", self.max_share))
        for group, bound in self.by_group.items():
            if bound.low > bound.high:
                raise InputError(f"the least share of {group!r} is above its greatest")
        if (total := sum(bound.low for bound in self.bounds)) > 1 + 1e-12:
            raise InputError(f"the shares of {option('min_share')} add up to {total:g}, above 1")

    @property
    def by_group(self) -> dict[str, Bound]:
        """The bound of each group that is named, under its first spelling."""
        least, most = self.min_share or {}, self.max_share or {}
        lows = {name_key(group): share for group, share in least.items()}
        highs = {name_key(group): share for group, share in most.items()}
        spellings = {name_key(group): group for group in [*most, *least]}
        return {
            spellings[key]: Bound(self.metric, lows.get(key, 0.0), highs.get(key, 1.0))
            for key in lows | highs
        }

    @property
    def metrics(self) -> tuple[str, ...]:
        return (SHARE_METRICS[self.share_of],)

    @property
    def bounds(self) -> tuple[Bound, ...]:
        return tuple(self.by_group.values())

    @property
    def by_position(self) -> bool:
        return self.share_of == "exposure"

    @property
    def table(self) -> OffsetTable:
        return "exposure" if self.by_position else "group"

    @property
    def axis(self) -> SweepAxis:
        group = next(iter(self.min_share or self.max_share or {}))
        label = f"Share of the {self.share_of} for {group}"
        return SweepAxis(label, self.metric, higher_is_better=bool(self.min_share), group=group)

    def varied_part(self, others: Sequence[Self | None]) -> Self:
        least, most = (
            {
                group: share
                for group, share in (getattr(self, name) or {}).items()
                if any((getattr(other, name, None) or {}).get(group) != share for other in others)
            }
            for name in self.thresholds
        )
        return replace(self, min_share=least, max_share=most) if least or most else self

    @property
    def strictness(self) -> float:
        return sum(1 - (bound.high - bound.low) for bound in self.bounds)

    @property
    def brief(self) -> str:
        return ", ".join(
            f"{group} {sign} {share:g}"
            for sign, shares in [("≥", self.min_share), ("≤", self.max_share)]
            for group, share in (shares or {}).items()
        )

    def applies_to(self, metric: str) -> bool:
        return metric == self.metric

    def bound(self, metric: str, group: str | None = None) -> Bound | None:
        if group is None:
            return None
        key = name_key(group)
        return next((bound for name, bound in self.by_group.items() if name_key(name) == key), None)

    def clauses(self, k: int) -> list[str]:
        return [
            f"at {end} {100 * share:g}% of the {self.share_of} for {group!r}"
            for end, shares in [("least", self.min_share), ("most", self.max_share)]
            for group, share in (shares or {}).items()
        ]

    def tally(self, lists: Candidates) -> Tally:
        groups = lists.groups
        assert groups is not None
        names = [groups.names[groups.index(group)] for group in self.by_group]
        codes = groups.recode(names).codes
        return Tally(tuple(names), np.ones(1), by_codes(codes), groups.attribute)

    def limits(self, sizes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = np.array([(bound.low, bound.high) for bound in self.bounds]).T
        available = sizes * totals
        least, most = lows * available, np.where(highs < 1, highs * available, np.inf)
        return (least, most) if self.by_position else (at_least(least), at_most(most))

    def _figures(self, counts: Counts) -> Figures:
        bounds, segments = self.bounds, range(len(counts.segments))
        totals = np.array([counts.total(segment, self.by_position) or nan for segment in segments])
        shares = counts.tallies / totals[:, None, None]
        # Any lists would keep a ceiling on a group whose name is misspelt.
        is_absent = np.zeros(len(bounds), bool) if counts.offered is None else counts.offered == 0

        def checks(blank: Check, segment: int, category: int) -> list[Check]:
            found, slots = [], int(counts.total(segment))
            for code, share in enumerate(shares[segment, category].tolist()):
                group = counts.name(code)
                check = replace(blank, bound=bounds[code], group=group, value=share, n=slots)
                if is_absent[code]:
                    check = replace(check, doubt=reasons.got_nothing([str(group)], are_ranked=True))
                found.append(check)
            return found

        return Figures(checks, shares, is_absent)

    def tightened(self) -> Self:
        bounds = self.by_group
        spare = (1 - sum(bound.low for bound in bounds.values())) / (2 * len(bounds))
        least, most = {}, {}
        for group, (_, low, high) in bounds.items():
            widest_move = (1 - TIGHTENED_TOLERANCE) * (high - low) / 2
            least[group] = low + min(_TIGHTENED_MARGIN * min(low, 1 - low), widest_move, spare)
            most[group] = high - min(_TIGHTENED_MARGIN * min(high, 1 - high), widest_move)
        return replace(self, min_share=least, max_share=most)


def _checked_shares(keyword: str, given: object) -> dict[str, float] | None:
    """A mapping or a pandas Series of shares, with its groups written as groups' names are."""
    if given is None:
        return None
    if not hasattr(given, "items"):
        example = "{'small': 0.2}"
        raise InputError(f"{option(keyword)} takes a share for each group, such as {example}")
    stated = [(one_as_text(group), share) for group, share in given.items()]
    if len({name_key(group) for group, _ in stated}) < len(stated):
        raise InputError(f"{option(keyword)} names a group twice")
    return {group: check_number(keyword, share, 0, 1) for group, share in stated} or None
