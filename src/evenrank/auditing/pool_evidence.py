"""What an audit's tables show of the candidates that its lists were chosen from.

One target serves the re-ranker, which reads candidates, and the audit, which may be given only the
re-ranker's output. So the target's `whole_pool` vouches for the candidates, and never for a table
that holds only top lists. Where another table has the candidates, they say how many rows each list
could have had, and whether they look truncated themselves.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from evenrank.auditing.matching import MatchedTables
from evenrank.auditing.ordering import OrderRule
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_rows import unread_masks
from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.columns import find_column, lookup_column
from evenrank.data.groups import UNKNOWN
from evenrank.data.role_columns import without_absent
from evenrank.data.scores import oriented_scores
from evenrank.data.sql.dropped import Dropped
from evenrank.data.truncation import Truncation
from evenrank.errors import InputError
from evenrank.fairness.constraints import ProviderCap
from evenrank.fairness.target import Target
from evenrank.metrics.market import rows_of_providers

_LAST = np.finfo(float).min  # Below every score, and unlike −inf still a row that can be chosen.


@dataclass(frozen=True, kw_only=True)
class PoolEvidence:
    """What is known of the candidates. The defaults take the audited table for them.

    Attributes:
        is_hidden: Whether the audited table holds only top lists, and no table their candidates.
        can_vouch: Whether every list's candidates are at hand, for `whole_pool` to speak of.
        usable_rows: [list], the most rows that its top k could hold, given the masks and any cap.
            None unless the target is stated and another table has the candidates.
        truncation: By segment, that of those candidates in their own order, for an exact audit.
        dropped: The counts of the audited table's rows that `where` left out, if there is one.
    """

    is_hidden: bool = False
    can_vouch: bool = True
    usable_rows: np.ndarray | None = None
    truncation: dict[str | None, Truncation] | None = None
    dropped: Dropped | None = None

    @classmethod
    def of(
        cls,
        data: AuditData,
        matched: MatchedTables,
        target: Target,
        order_rule: OrderRule | None,
        *,
        exact: bool = False,
    ) -> "PoolEvidence":
        """Inspect the `matched` tables, from which `data` was joined.

        Only a call that may be about a re-ranker's output is looked into: one with `whole_pool`,
        or with an `order_rule`, which also knows how long a list the re-ranker would have written.
        """
        if not (data.lists.has_top and (order_rule or target.policy.whole_pool)):
            return cls()
        tables, k = matched.tables, target.k
        longest = order_rule.k if order_rule and not target.every_metric else k
        source = "pool"
        if source not in tables:
            if not _holds_only_tops(tables["table"], k, longest):
                return cls()
            source = "baseline"
            if source not in tables or _holds_only_tops(tables[source], k, longest):
                return cls(is_hidden=True, can_vouch=False)
        assert data.pool is not None
        can_vouch = bool(data.pool.complete.all())
        if target.every_metric:
            return cls(can_vouch=can_vouch)
        candidates = _candidates(data.lists, matched, source)
        if exact:
            candidates = replace(candidates, cut_at=matched.cut_at(source, k))
        return cls(
            can_vouch=can_vouch,
            usable_rows=np.minimum(_usable_rows(candidates, target.find(ProviderCap)), k),
            truncation=Truncation.by_segment(candidates, k) if exact else None,
        )

    def narrowed(self, target: Target) -> Target:
        """The target, without a `whole_pool` that would vouch for lists and not for candidates."""
        if self.can_vouch or not target.policy.whole_pool:
            return target
        return target.replace(whole_pool=False)

    def applied_to(self, data: AuditData) -> AuditData:
        """The data, with every list taken as truncated if the candidates are hidden."""
        if not self.is_hidden:
            return data
        count = data.lists.n_queries
        return replace(data, pool=Truncation(np.zeros(count, bool), False, count, 1.0, True))


def _holds_only_tops(table: CandidateTable, k: int, longest: int) -> bool:
    """Whether no row at all was passed over, or the table looks like a re-ranker's output."""
    lists = table.candidates
    if lists.masked is not None or not lists.is_complete:
        return False
    size = np.bincount(lists.queries).max(initial=0)
    if size <= k and (lists.positions is None or lists.positions.max(initial=0) <= k):
        return True
    if lookup_column(table.frame, "rank") is None or table.roles.rank is None:
        return False
    return bool(size <= longest) or lookup_column(table.frame, "original_rank") is not None


def _candidates(lists: Candidates, matched: MatchedTables, source: str) -> Candidates:
    """The rows of `lists` that are listed or in table `source`, ordered and masked as there."""
    overlay = matched.overlay
    scores, ranks = (joined_column(matched, source, role) for role in ("score", "rank"))
    masked = masked_in(matched, source, lists)
    if scores is not None:
        scores = np.fmax(scores, _LAST)
    if ranks is not None:
        ranks = np.fmin(ranks, -_LAST)
        if scores is None or _contradict(replace(lists, scores=scores, ranks=ranks)):
            scores = -ranks
    if scores is None:  # With no order, only the number of each list's candidates can tell.
        scores = np.arange(len(lists), 0.0, -1)
    if masked is not None:
        scores[masked] = -np.inf
    is_candidate = overlay.holds("table", source)[overlay.in_pool]
    ordered = replace(lists.with_scores(scores), masked=masked)
    return ordered if is_candidate.all() else ordered.take(np.flatnonzero(is_candidate))


def _contradict(lists: Candidates) -> bool:
    """Whether the ranks contradict the scores, in which case a re-ranker goes by the ranks."""
    # Imported here, so that other audits do not wait for the re-ranker's kernels to load.
    from evenrank.models.reranker.effective_score import contradicted_lists

    return bool(contradicted_lists(lists).any())


def with_original_orders(lists: Candidates, matched: MatchedTables) -> Candidates:
    """With the orders that they may have been re-ranked from: the pool's, and unread scores."""
    if "pool" in matched.tables:
        lists = replace(lists, pool_order=_pool_order(matched))
    if lists.has_top and lists.scores is None:
        scores = joined_column(matched, "table", "score", any_named=True)
        if scores is not None and not np.isnan(scores).any():
            lists = replace(lists, spare_scores=scores)
    return lists


def _pool_order(matched: MatchedTables) -> np.ndarray | None:
    """float[candidates], a sort key from the pool's scores, or else its ranks, if it has either."""
    if (order := joined_column(matched, "pool", "score", any_named=True)) is None:
        if (ranks := joined_column(matched, "pool", "rank", any_named=True)) is None:
            return None
        order = -ranks
    return np.where(np.isnan(order), -np.inf, order)


def joined_column(
    matched: MatchedTables, source: str, role: str, *, any_named: bool = False
) -> np.ndarray | None:
    """float[candidates]: the "score" or "rank" that table `source` gives each, or NaN.

    None if it has no such column of numbers, or unless `any_named`, if the user named only the
    other of the two.
    """
    table, overlay = matched.tables[source], matched.overlay
    named = without_absent(table.frame, table.reader.roles, "score", "rank")
    name = getattr(named, role)
    if name is None and (named.score or named.rank) and not any_named:
        return None
    with suppress(InputError):  # A pool needs no order.
        if column := find_column(table.frame, role, name):
            is_turned = role == "score" and named.lower_is_better
            if is_turned and not table.reader.roles.is_direction_of(column):
                return None  # Nothing says which way these other scores run.
            values = np.full(len(overlay.rows), np.nan)
            values[overlay.places[source]] = oriented_scores(
                table.frame[column], is_turned, allow_missing=True
            )
            return values[overlay.in_pool]
    return None


def masked_in(matched: MatchedTables, source: str, lists: Candidates) -> np.ndarray | None:
    """The masks of `lists`, and also the unlisted rows that table `source` scores −inf."""
    overlay, table = matched.overlay, matched.tables[source]
    if (scores := joined_column(matched, source, "score")) is not None:
        is_masked = scores == -np.inf
    elif (unread := unread_masks(table.frame, table.roles.lower_is_better)) is not None:
        is_masked = np.zeros(len(overlay.rows), bool)
        is_masked[overlay.places[source]] = unread
        is_masked = is_masked[overlay.in_pool]
    else:
        return lists.masked
    is_masked &= lists.order == -np.inf
    if not is_masked.any():
        return lists.masked
    return is_masked if lists.masked is None else is_masked | lists.masked


def _usable_rows(lists: Candidates, cap: ProviderCap | None) -> np.ndarray:
    """[list], the most rows that it could show: those on offer and not masked, within any cap."""
    is_barred = lists.is_sold_out if lists.masked is None else lists.is_sold_out | lists.masked
    rows = np.flatnonzero(~is_barred)
    queries = lists.queries[rows]
    if cap is None or lists.providers is None:
        return np.bincount(queries, minlength=lists.n_queries)
    providers = lists.providers[rows]
    owners, _, counts = rows_of_providers(queries, providers)
    capped = np.bincount(owners, np.minimum(counts, cap.max_per_provider), lists.n_queries)
    return capped + np.bincount(queries[providers == UNKNOWN], minlength=lists.n_queries)
