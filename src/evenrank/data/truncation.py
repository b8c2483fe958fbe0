"""The one rule for lists that may have been truncated before we saw them.

A selection rate divides by all the candidates. A truncated list has lost those who were passed
over, so it looks fair whatever the system did. It also hides the providers that got nothing.

A list is *complete* if some candidate has no chance of its top k, not even through a tie, or if
the user vouches for it. Any other list is *suspect*: it may be short, or it may be truncated.
`Truncation` counts the suspect lists, and `Truncation.doubt` says whether they withhold a pass.

A list can also have been *cut* a little below its top k, as in a log of each top 20. It passes some
over, and still hides most. That shows only in ranked lists that pile up at one length.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.columns import lookup_column, usual_columns
from evenrank.data.parsing.values import numbers
from evenrank.data.places import unnamed_positions
from evenrank.errors import InputError
from evenrank.reasons import Reason

# Selection rates need more than this share of the rows to be in lists that pass someone over, or
# else more than the second to be in lists that are longer than k.
_ROWS_IN_LOSING_LISTS, _ROWS_IN_LONG_LISTS = 0.1, 0.5
# Shares of the places in the top k that suspect lists hold. The first cannot move a ratio by more
# than a few thousandths.
_HARMLESS, _NOTABLE, _MOST = 0.02, 0.1, 0.5
# In multiples of k. Longer lists of one length are taken for what a first stage retrieved.
LONGEST_CUT = 3
_ROUNDING = 1e-6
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


def is_flattered(metric: Needs, has_catalogue: bool) -> bool:
    """Whether truncated lists would make a metric look better than it is."""
    return metric.needs_pool or (metric.needs_catalogue and not has_catalogue)


@dataclass(frozen=True)
class Truncation:
    """How much of a set of lists may be truncated.

    Attributes:
        complete: bool[lists], whether each is complete. Empty if built from running totals.
        has_rates: Whether enough rows could lose for a selection rate to mean anything.
        suspect_lists: The number of lists that are not complete.
        suspect_share: Their share of all the places in the top k.
        has_spike: Whether far more lists end exactly at k than at k − 1 or k + 1.
        cut_length: The length beyond k at which most of the lists seem to have been cut, or 0.
        has_added_rows: Whether `score_more` added listed rows that the pool lacks. It then also
            lacks the pairs that were scored beside them, and passed over.
    """

    complete: np.ndarray
    has_rates: bool
    suspect_lists: int
    suspect_share: float
    has_spike: bool
    cut_length: int = 0
    has_added_rows: bool = False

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
                In the second case, those lists' `cut_at` has to be 0.
        """
        # A decision, or a count of the eligible, shows who was passed over at any length.
        if not lists.has_top or lists.eligible is not None:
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
        spike = is_spike(int(full), int(max(just_over, just_under)))
        cut_length = 0 if vouched is True else common_cut(lists.cut_at, rows)
        return cls(complete, bool(has_rates), *_suspects(complete, places), spike, cut_length)

    @classmethod
    def from_totals(
        cls,
        *,
        suspect_lists: float,
        suspect_share: float,
        full: float,
        beside: float,
        ranked_length: float = 0,
        k: int = 0,
        vouched: bool = False,
    ) -> "Truncation":
        """From a live state's running totals, which fade and so need not be whole numbers.

        Args:
            suspect_lists: The lists that passed nobody over.
            suspect_share: Their share of all the places in the top k.
            full: The suspect lists with k rows or more.
            beside: The lists with k + 1 rows, or those with k − 1, whichever are more.
            ranked_length: The mean length of the lists, if they are many and known to be ranked.
                Totals keep no spread, so a whole number is the only sign of one length.
            k: The number of places that count.
            vouched: Whether the user says that all lists are complete.
        """
        if vouched:
            return cls(np.zeros(0, bool), True, 0, 0.0, False)
        spike = is_spike(full, beside)
        length = round(ranked_length)
        is_cut = k < length <= LONGEST_CUT * k and abs(ranked_length - length) < _ROUNDING
        suspects = round(suspect_lists), float(suspect_share)
        return cls(np.zeros(0, bool), True, *suspects, spike, length * is_cut)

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
            cut_at=lists.cut_at,
            eligible=lists.eligible,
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
        return replace(self, complete=complete, suspect_lists=0, suspect_share=0.0, cut_length=0)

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

        The audit and the monitor measure ratios, so they need enough losers to measure. A figure
        that is only counted, as a re-ranker's, a certificate's or any provider's is, gets the
        coarser test of `looks_truncated`. Every ratio also has to hold without the suspect lists.

        Args:
            metric: What the figure needs.
            caller: The job that asks. The reason names a remedy that this job offers.
            has_catalogue: Whether a table of items lists every provider.
            passes_retest: Whether the check passes on the complete lists alone.
        """
        if not is_flattered(metric, has_catalogue):
            return None
        if metric.needs_pool and self.has_added_rows:
            return reasons.ROWS_WERE_ADDED
        takes_pool = caller in ("audit", "monitor")
        if metric.needs_pool and takes_pool:
            if not self.has_rates:
                return reasons.NO_POOL if caller == "audit" else reasons.NO_POOL_IN_LATEST_LISTS
        elif self.looks_truncated:
            if takes_pool:
                return reasons.PROVIDERS_HIDDEN
            if caller == "ranker":
                return reasons.MANY_LISTS_TRUNCATED
            return reasons.looks_truncated(self.suspect_lists)
        if self.cut_length:
            if not metric.needs_pool:
                return reasons.cut_hides_providers(self.cut_length)
            return reasons.cut_hides_pool(self.cut_length, takes_pool)
        if metric.needs_pool and self.needs_retest and not passes_retest:
            return reasons.not_shown_in_complete_lists(self.suspect_lists, takes_pool)
        return None


def with_cuts(
    lists: Candidates, k: int, frame: pl.DataFrame, attributes: Collection[str] = ()
) -> Candidates:
    """The lists with `cut_at`: where each one's ranks end, if that could be where it was cut.

    It could be from k + 1 to 3k. A re-ranker's output is a top list at any length. A list that has
    a row with no rank shows its pool, and so does a table with no ranks at all.

    Args:
        lists: As they were read, before any job has reordered them.
        k: The number of places that count.
        frame: Their table, with a row for each of theirs. Its ranks count even if the user chose
            to order it by score.
        attributes: Its columns of groups and the like, which hold no ranks whatever their names.
    """
    queries, count = lists.queries, lists.n_queries
    if not lists.has_top or count < 2:
        return lists
    longest = np.inf if lookup_column(frame, "original_rank") else LONGEST_CUT * k
    ranks = _given_ranks(lists, frame, attributes)
    if ranks is None:
        return lists
    if lists.masked is not None:
        queries, ranks = queries[~lists.masked], ranks[~lists.masked]
    sizes = np.bincount(queries, minlength=count)
    if sizes.min() > longest:
        return lists
    last = np.zeros(count)
    np.maximum.at(last, queries, ranks)
    # Rows may have been dropped since the cut. But prices, or ranks over the whole table, are no
    # places, and grades that many rows share are no ranks.
    ends = np.where(last <= 2 * sizes, np.maximum(last, sizes), sizes)
    is_ranked = np.isfinite(last) & (2 * last >= sizes)
    return replace(lists, cut_at=(ends * (is_ranked & (k < ends) & (ends <= longest))).astype(int))


def _given_ranks(
    lists: Candidates, frame: pl.DataFrame, attributes: Collection[str]
) -> np.ndarray | None:
    """[row], the table's positions or ranks, infinite for a row that has none."""
    for places in (lists.positions, lists.ranks, lists.shown_at):
        if places is not None:
            return places
    taken = {lookup_column(frame, name) for name in attributes}
    for column in usual_columns(frame, "rank"):
        if column not in taken:
            with suppress(InputError):
                return np.nan_to_num(numbers(frame[column], allow_missing=True), nan=np.inf)
    return unnamed_positions(frame, lists, taken)


def common_cut(cut_at: np.ndarray | None, sizes: np.ndarray) -> int:
    """The length at which over half of the lists may have been cut, if they pile up there, or 0."""
    if cut_at is None or not (cut_at := cut_at * (sizes > 0)).any():
        return 0
    length = int(np.bincount(cut_at[cut_at > 0]).argmax())
    ends = np.where(cut_at > 0, cut_at, sizes)
    at_length = np.count_nonzero(cut_at == length)
    beside = max(np.count_nonzero(ends == length + step) for step in (-1, 1))
    is_most = at_length > _MOST * np.count_nonzero(sizes)
    return length if is_most and is_spike(int(at_length), int(beside)) else 0


def _suspects(complete: np.ndarray, places: np.ndarray) -> tuple[int, float]:
    """The number of suspect lists, and their share of the places."""
    share = places[~complete].sum() / max(places.sum(), 1)
    return int(np.count_nonzero(~complete)), float(share)


def is_spike(at_k: float, beside: float) -> bool:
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
