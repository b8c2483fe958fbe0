"""Constraints on providers: a floor over all lists, and a cap within each."""

from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import UNKNOWN, translate
from evenrank.errors import check_choice, check_count, check_number
from evenrank.fairness.bound import Bound
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints.base import (
    LARGEST_COUNT,
    NEEDS_WHOLE_SELECTION,
    Constraint,
    Job,
    OffsetTable,
    SweepAxis,
    TalliedConstraint,
    Tally,
    by_codes,
    refused_by,
)
from evenrank.fairness.counts import Counts
from evenrank.metrics.market import at_least, rows_of_providers, served, unowned_fall_short

NEEDS_PROVIDER = "this target needs each item's provider: {provider}"
BOUNDS_TOTALS = refused_by(
    Job.CERTIFICATE,
    because="it certifies rates, and this bounds totals, which fixed offsets cannot hold on new "
    "lists; live re-ranking can",
)


@dataclass(frozen=True, kw_only=True)
class ProviderFloor(TalliedConstraint):
    """Each provider gets at least `provider_floor` times its fair share of all the slots.

    A fair share is the provider's part of the items on offer, or an equal part. A provider with
    nothing on offer has none, and is in no check.
    """

    provider_floor: float
    provider_shares: str = "catalogue"

    thresholds = ("provider_floor",)
    roles = ("provider",)
    missing_roles = NEEDS_PROVIDER
    refusals = NEEDS_WHOLE_SELECTION | BOUNDS_TOTALS
    subject = "provider"
    limits_changes = True
    needs_whole_lists = True

    def __post_init__(self) -> None:
        self._set("provider_floor", check_number("provider_floor", self.provider_floor, 0, 1))
        rule = check_choice("provider_shares", self.provider_shares, ("catalogue", "equal"))
        self._set("provider_shares", rule)

    @property
    def floor(self) -> float:
        """The part of its fair share that each provider is owed."""
        return self.provider_floor

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("provider_floor",)

    @property
    def table(self) -> OffsetTable:
        return "provider"

    @property
    def axis(self) -> SweepAxis:
        return SweepAxis(
            "Fair share of the worst-served provider", self.metric, higher_is_better=True
        )

    @property
    def brief(self) -> str:
        return f"floor {self.floor:g}"

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, self.floor, inf)

    def clauses(self, k: int) -> list[str]:
        share = "an equal share" if self.provider_shares == "equal" else "its catalogue share"
        return [f"{self.floor:g} of {share} for each provider"]

    def tally(self, lists: Candidates) -> Tally:
        catalogue = lists.catalogue
        assert catalogue is not None
        shares = catalogue.shares(self.provider_shares)
        return Tally(catalogue.provider_ids, shares, by_codes(lists.providers), catalogue.attribute)

    def limits(self, sizes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return at_least(self.floor * (sizes * totals)), np.full(sizes.shape, inf)

    def doubt(self, lists: Candidates, rows: np.ndarray, k: int) -> reasons.Reason | None:
        if lists.catalogue is None or lists.items is None:
            return None
        if lists.catalogue.unplaced:
            return reasons.unplaced_items(lists.catalogue.attribute, lists.catalogue.unplaced)
        if lists.catalogue.is_guessed:
            return reasons.GUESSED_DUES
        is_contradicted = lists.catalogue.is_sold_out(lists.items[rows]).any()
        return reasons.SOLD_OUT_SHOWN if is_contradicted else None

    def _checks(self, blank: Check, counts: Counts, segment: int, category: int) -> list[Check]:
        slots, total = counts.tallies[segment, category], counts.total(segment)
        if not total:
            return [blank]
        if not len(slots):
            return [replace(blank, undefined=reasons.NO_ITEM_HAS_PROVIDER)]
        shares = counts.sizes_at(segment, category)
        has_left = counts.set_aside_at(segment, category)
        # Not by `at_least`, as slots that fade under a window are no whole numbers.
        is_short = slots < self.floor * shares * total * (1 - 1e-13)
        left_short, of_all = int(np.count_nonzero(is_short & has_left)), (slots, shares)
        if counts.departed is not None:
            got, fair, were_short = counts.departed[segment]
            of_all = np.append(slots, got), np.append(shares, fair / total)
            left_short += int(were_short)
        blank = replace(blank, left_short=left_short)
        if not blank.doubt and unowned_fall_short(*of_all, total, self.floor):
            blank = replace(blank, doubt=reasons.UNOWNED_FALL_SHORT)
        shares = np.where(has_left, 0, shares)
        if not shares.any():
            return [replace(blank, undefined=reasons.NO_PROVIDER_ON_OFFER)]
        rates = served(slots, shares, total)
        worst = int(rates.argmin())
        short = int(np.count_nonzero(is_short & ~has_left))
        return [
            replace(
                blank,
                value=float(rates[worst]),
                group=counts.name(worst),
                n=int(np.count_nonzero(shares)),
                outside=short,
            )
        ]


@dataclass(frozen=True, kw_only=True)
class ProviderCap(Constraint):
    """No list has more than `max_per_provider` rows of one provider in its top k.

    It needs no offsets: each list is filled under the cap.
    """

    max_per_provider: int

    thresholds = ("max_per_provider",)
    roles = ("provider",)
    missing_roles = NEEDS_PROVIDER
    refusals = NEEDS_WHOLE_SELECTION
    subject = "list"
    is_hard = True

    def __post_init__(self) -> None:
        most = check_count("max_per_provider", self.max_per_provider, 1, LARGEST_COUNT)
        self._set("max_per_provider", most)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rows_per_provider",)

    @property
    def axis(self) -> SweepAxis:
        return SweepAxis(
            "Most of a list from one provider", self.metrics[0], higher_is_better=False
        )

    @property
    def brief(self) -> str:
        return f"{self.max_per_provider:g} per provider"

    def bound(self, metric: str, group: str | None = None) -> Bound:
        return Bound(metric, 0, self.max_per_provider)

    def clauses(self, k: int) -> list[str]:
        return [f"at most {self.max_per_provider:,} of a list from one provider"]

    def could_be_broken(self, most_known: np.ndarray, unknown: np.ndarray, k: int) -> np.ndarray:
        """By list: whether its chosen rows of unknown provider could take it over the cap.

        At worst, all `unknown` rows are of the provider that has the `most_known` rows there.
        """
        at_worst = np.minimum(most_known + unknown, k)  # Ties at the cut can mark more than k rows.
        return (unknown > 0) & (at_worst > self.max_per_provider)

    def doubt(self, lists: Candidates, rows: np.ndarray, k: int) -> reasons.Reason | None:
        if lists.providers is None or lists.catalogue is None:
            return None
        queries, providers = lists.queries[rows], lists.providers[rows]
        if (is_unknown := providers == UNKNOWN).any():
            unknown = np.bincount(queries, is_unknown)
            if self.could_be_broken(_most_rows(queries, providers), unknown, k).any():
                return reasons.UNKNOWN_PROVIDERS
        if len(self.broken_by_lookalikes(lists.catalogue, queries, providers, k)):
            return reasons.LOOKALIKE_PROVIDERS
        return None

    def broken_by_lookalikes(
        self, catalogue: Catalogue, queries: np.ndarray, providers: np.ndarray, k: int
    ) -> np.ndarray:
        """The lists that would break it if ids such as `Acme` and `acme ` were one provider.

        Or if an id such as `N/A` stood for an unknown one.

        `queries` and `providers` have the list and the provider of each chosen row.
        """
        if catalogue.lookalikes is None:
            return np.zeros(0, np.int64)
        apart = _most_rows(queries, providers)
        meant = translate(providers, catalogue.lookalikes)
        at_worst = _most_rows(queries, meant) + np.bincount(queries, meant == UNKNOWN)
        return np.flatnonzero(self.could_be_broken(apart, at_worst - apart, k))

    def judge(self, counts: Counts) -> list[Check]:
        """Its one check, from counts that have `lists` and `lists_outside`.

        The one tally, if any chosen row has a provider, is the most rows that a provider has in a
        list. Its name is that provider, or None if that is not known.
        """
        has_rows = bool(counts.tallies.size)
        check = Check(
            metric=self.metrics[0],
            bound=self.bounds[0],
            value=float(counts.tallies.max()) if has_rows else nan,
            group=counts.name(0) if has_rows else None,
            attribute=counts.attribute,
            n=counts.lists,
            outside=counts.lists_outside,
            undefined=reasons.NO_CHOSEN_PROVIDER,
            doubt=counts.doubt,
        )
        return [check]


def _most_rows(queries: np.ndarray, providers: np.ndarray) -> np.ndarray:
    """[list], the most rows that a known provider has in it, from each row's list and provider."""
    most = np.zeros(queries.max(initial=-1) + 1)
    pair_queries, _, pair_rows = rows_of_providers(queries, providers)
    np.maximum.at(most, pair_queries, pair_rows)
    return most
