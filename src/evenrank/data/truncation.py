"""The one rule for lists that may have been truncated to their top k before we saw them.

A selection rate divides by all the candidates. A truncated list has lost those who were passed
over, so it looks fair whatever the system did. It also hides the providers that got nothing.

A list is *complete* if some candidate has no chance of its top k, not even through a tie, or if
the user vouches for it. Any other list is *suspect*: it may be short, or it may be truncated.
`Truncation` counts the suspect lists, and `Truncation.doubt` says whether they withhold a pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.reasons import Reason

# Selection rates need more than this share of the rows to be in lists that pass someone over, or
# else more than the second to be in lists that are longer than k.
_ROWS_IN_LOSING_LISTS, _ROWS_IN_LONG_LISTS = 0.1, 0.5
# Shares of the places in the top k that suspect lists hold. The first cannot move a ratio by more
# than a few thousandths.
_HARMLESS, _NOTABLE, _MOST = 0.02, 0.1, 0.5
# How a list shows that it passes someone over: 0 if it does not.
_BY_GAP_OR_MASK, _BY_A_CANDIDATE = 1, 2

# Who asks for a doubt. "rerank" stands for batch and live re-ranking, and for any certificate.
Caller = Literal["audit", "monitor", "rerank", "ranker"]


class Needs(Protocol):
    """What a figure needs that truncation can hide. A `Metric` of the registry has both fields."""

    @property
    def needs_pool(self) -> bool:
        """Whether it divides by all the candidates."""

    @property
    def needs_catalogue(self) -> bool:
        """Whether it has to know every provider, also those that got nothing."""


@dataclass(frozen=True)
class Truncation:
    """How much of a set of lists may be truncated.

    Attributes:
        complete: bool[lists], whether each is complete. Empty if built from running totals.
        has_rates: Whether enough rows could lose for a selection rate to mean anything.
        suspect_lists: The number of lists that are not complete.
        suspect_share: Their share of all the places in the top k.
        has_spike: Whether far more lists end exactly at k than at k − 1 or k + 1.
    """

    complete: np.ndarray
    has_rates: bool
    suspect_lists: int
    suspect_share: float
    has_spike: bool

    @classmethod
    def of(
        cls,
        lists: Candidates,
        k: int,
        sources: Sequence[Candidates] = (),
        vouched: np.ndarray | bool = False,
    ) -> "Truncation":
        """Inspect ordered lists.

        Args:
            lists: The candidates, with scores, ranks or positions.
            k: The number of places that count.
            sources: If `lists` merges several tables, those that show who was a candidate. A list
                is complete if it is so in any of them.
            vouched: Whether the user says that the lists are complete: for all, or bool[lists].
        """
        if not lists.has_top:  # A decision shows who was passed over, whatever the list's length.
            return cls(np.ones(lists.n_queries, bool), True, 0, 0.0, False)
        shapes = [_shapes(source, k) for source in sources or [lists]]
        sizes, places, passes_over = (np.max(each, axis=0) for each in zip(*shapes, strict=True))
        rows = np.where(places > 0, sizes, 0)
        all_rows = max(rows.sum(), 1)
        has_rates = (
            rows[passes_over > 0].sum() / all_rows > _ROWS_IN_LOSING_LISTS
            or rows[sizes > k].sum() / all_rows > _ROWS_IN_LONG_LISTS
        )
        # Positions with gaps can put a row beyond k in a list that was truncated all the same.
        complete = (passes_over == _BY_A_CANDIDATE) | vouched | (places == 0)
        just_over = np.count_nonzero(complete & (rows == k + 1))
        just_under = np.count_nonzero(rows == k - 1) if k > 1 else 0
        full = np.count_nonzero(~complete & (sizes >= k))
        spike = _is_spike(int(full), int(max(just_over, just_under)))
        return cls(complete, bool(has_rates), *_suspects(complete, places), spike)

    @classmethod
    def from_totals(
        cls,
        *,
        suspect_lists: float,
        suspect_share: float,
        full: float,
        beside: float,
        vouched: bool = False,
    ) -> "Truncation":
        """From a live state's running totals, which fade and so need not be whole numbers.

        Args:
            suspect_lists: The lists that passed nobody over.
            suspect_share: Their share of all the places in the top k.
            full: The suspect lists with k rows or more.
            beside: The lists with k + 1 rows, or those with k − 1, whichever are more.
            vouched: Whether the user says that all lists are complete.
        """
        if vouched:
            return cls(np.zeros(0, bool), True, 0, 0.0, False)
        spike = _is_spike(full, beside)
        return cls(np.zeros(0, bool), True, round(suspect_lists), float(suspect_share), spike)

    @classmethod
    def by_segment(
        cls, lists: Candidates, k: int, *, vouched: bool = False
    ) -> dict[str | None, "Truncation"]:
        """That of all the lists, under None, and that of the lists with rows in each segment."""
        found: dict[str | None, Truncation] = {None: cls.of(lists, k, vouched=vouched)}
        if lists.segments is None or not lists.segments.names:
            return found
        # Only the order matters here, so no other column is copied for each segment.
        bare = Candidates(
            queries=lists.queries,
            n_queries=lists.n_queries,
            masked=lists.masked,
            scores=lists.order,
        )
        for code, name in enumerate(lists.segments.names):
            queries = lists.queries[lists.segments.codes == code]
            is_held = np.bincount(queries, minlength=lists.n_queries) > 0
            found[name] = cls.of(bare.take_lists(is_held), k, vouched=vouched)
        return found

    def with_complete(self, complete: np.ndarray, places: np.ndarray) -> "Truncation":
        """With other lists taken as `complete`. `places` has each list's places in the top k."""
        suspect_lists, suspect_share = _suspects(complete, places)
        return replace(
            self, complete=complete, suspect_lists=suspect_lists, suspect_share=suspect_share
        )

    def vouched_for(self) -> "Truncation":
        """With every list taken as complete, on the user's word."""
        complete = np.ones_like(self.complete)
        return replace(self, complete=complete, suspect_lists=0, suspect_share=0.0)

    @property
    def needs_retest(self) -> bool:
        """Whether a ratio also has to hold among the complete lists alone."""
        return self.suspect_share > _HARMLESS

    @property
    def looks_truncated(self) -> bool:
        """Whether a figure over all the lists is void, if it is not retested without suspects."""
        return self.suspect_share > (_HARMLESS if self.has_spike else _MOST)

    @property
    def caveat(self) -> str | None:
        """Words to follow "in", if there are enough suspect lists to mention."""
        if self.suspect_share <= _NOTABLE:
            return None
        return (
            f"{self.suspect_lists:,} of the lists every candidate is in the top k or tied with it"
        )

    def doubt(
        self,
        metric: Needs,
        caller: Caller,
        *,
        has_catalogue: bool = True,
        passes_retest: bool = True,
    ) -> Reason | None:
        """Why a check of this metric cannot pass on these lists, or None if it can.

        The audit and the monitor measure ratios, so they need enough losers to measure; the audit
        also measures again without the suspect lists. A figure that is only counted over all the
        lists, as a re-ranker's, a certificate's or any provider's is, gets the coarser test of
        `looks_truncated`.

        Args:
            metric: What the figure needs.
            caller: The job that asks. The reason names a remedy that this job offers.
            has_catalogue: Whether a table of items lists every provider.
            passes_retest: For an audit, whether the check passes on the complete lists alone.
        """
        is_measured = caller in ("audit", "monitor")
        if metric.needs_pool and is_measured:
            if not self.has_rates:
                return reasons.NO_POOL if caller == "audit" else reasons.NO_POOL_IN_LATEST_LISTS
            if self.needs_retest and not passes_retest:
                return reasons.not_shown_in_complete_lists(self.suspect_lists)
            return None
        is_exposed = metric.needs_pool or (metric.needs_catalogue and not has_catalogue)
        if not (is_exposed and self.looks_truncated):
            return None
        if is_measured:
            return reasons.PROVIDERS_HIDDEN
        if caller == "ranker":
            return reasons.MANY_LISTS_TRUNCATED
        return reasons.looks_truncated(self.suspect_lists)


def _suspects(complete: np.ndarray, places: np.ndarray) -> tuple[int, float]:
    """The number of suspect lists, and their share of the places."""
    share = places[~complete].sum() / max(places.sum(), 1)
    return int(np.count_nonzero(~complete)), float(share)


def _is_spike(at_k: float, beside: float) -> bool:
    """Lists that are merely short have a smooth spread of lengths; truncated ones pile up at k."""
    return bool(at_k > 3 * beside + 5)


class _Shapes(NamedTuple):
    """For each list: its rows, its places in the top k, and how it passes someone over."""

    sizes: np.ndarray
    places: np.ndarray
    passes_over: np.ndarray


def _shapes(lists: Candidates, k: int) -> _Shapes:
    if lists.masked is not None:
        # A masked row shows no more than a gap does: it may be the padding of a truncated list.
        unmasked = _shapes(replace(lists.take(np.flatnonzero(~lists.masked)), masked=None), k)
        masks = np.bincount(lists.queries, lists.masked, lists.n_queries)
        passes_over = np.maximum(unmasked.passes_over, np.where(masks > 0, _BY_GAP_OR_MASK, 0))
        return _Shapes(unmasked.sizes + masks, unmasked.places, passes_over)
    queries, order, count = lists.queries, lists.order, lists.n_queries
    last = np.full(count, np.inf)
    np.minimum.at(last, queries, order)
    sizes = np.bincount(queries, minlength=count)
    ahead_of_last = np.bincount(queries, order > last[queries], count)
    has_unranked = last == -np.inf
    places = np.minimum(np.where(has_unranked, ahead_of_last, sizes), k)
    passes_over = np.where((ahead_of_last >= k) | has_unranked, _BY_A_CANDIDATE, 0)
    if lists.positions is not None:  # The order is minus the position.
        passes_over = np.maximum(passes_over, np.where(last < -k, _BY_GAP_OR_MASK, 0))
    return _Shapes(sizes, places, passes_over)
