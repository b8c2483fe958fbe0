"""A fitted re-ranker: its offsets, the columns that they speak of, and what they reached."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.catalogue import Catalogue
from evenrank.data.groups import UNKNOWN, Groups, check_segments_named, match_names
from evenrank.data.pool import Pool
from evenrank.data.roles import Roles
from evenrank.data.scores import masks_note
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, listing, note
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import Check
from evenrank.fairness.judging import rank_gaps_doubt
from evenrank.fairness.target import Target
from evenrank.metrics.positions import ranks_as_positions
from evenrank.models.reranker.certifying import certifiable, with_certificate
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.effective_score import goes_by_rank, with_effective_scores
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import (
    apply_offsets,
    check_lists,
    in_fitted_terms,
    meet_target,
    rerank,
    warn_of_misses,
    warn_of_shortfall,
)
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.unserved import Unserved
from evenrank.runtime.progress import stage

_FEWEST_SLOTS_TO_JUDGE = 100


@dataclass(frozen=True)
class FittedReranker:
    """`roles` has the columns that the user named, of those that the target needs."""

    offsets: Offsets
    roles: Roles
    by_rank: bool
    outcomes: tuple[TallyCheck, ...]
    held_out: tuple[TallyCheck, ...]
    unserved: tuple[Unserved, ...] = ()
    certificate: Certificate | None = None

    @property
    def checks(self) -> tuple[Check, ...]:
        """Those of the fitted lists, and then those of any certificate."""
        return (*self.outcomes, *(self.certificate.checks if self.certificate else ()))

    @classmethod
    def fit(
        cls,
        table: CandidateTable,
        target: Target,
        seed: int,
        n_jobs: int | None,
        confidence: float | None = None,
    ) -> tuple["FittedReranker", Reranking]:
        if confidence is not None:
            certifiable(target, confidence)
        roles, by_rank = needed_roles(table.reader.roles, target), goes_by_rank(table.candidates)
        lists = with_effective_scores(in_market(table, roles, target), table, by_rank, seed)
        check_segments_named(lists.segments)
        _note_unknown(lists)
        lists = _with_onlookers(with_small_aside(lists, target), table)
        if lists.masked is not None:
            if lists.masked.all():
                raise InputError("every score is -inf, so there is no row to choose")
            note(masks_note(lists.masked))
        _note_cut_lists(table.candidates, lists, target)
        if confidence is None:
            result = rerank(lists, target, seed=seed, n_jobs=n_jobs, list_ids=table.query_ids)
        else:
            result = _certified(lists, table, target, seed, n_jobs, confidence)
        reached = result.outcomes, result.held_out, result.unserved, result.certificate
        return cls(result.offsets, roles, by_rank, *reached), replace(result, from_ranks=by_rank)

    def apply(self, table: CandidateTable, n_jobs: int | None) -> Reranking:
        """Re-rank new lists, and measure what that reaches."""
        result = apply_offsets(_with_onlookers(self.new_lists(table), table), self.offsets, n_jobs)
        warn_of_shortfall(result.outcomes)
        return replace(result, from_ranks=self.by_rank)

    def choose(self, table: CandidateTable, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows and their ranks. A batch that is large enough to judge is judged."""
        lists = self.new_lists(table)
        rows, ranks = self.offsets.apply(lists, n_jobs=n_jobs)
        target, is_large = self.offsets.target, len(rows) >= _FEWEST_SLOTS_TO_JUDGE
        if is_large or (target.capacity is not None and lists.n_queries > 1):
            checks = check_lists(in_fitted_terms(lists, self.offsets), target, rows, ranks)
            warn_of_shortfall([own for own in checks if is_large or own.metric == "capacity_used"])
        return rows, ranks

    def new_lists(self, table: CandidateTable) -> Candidates:
        offsets = self.offsets
        lists = in_market(table, needed_roles(table.roles, offsets.target), offsets.target, 0)
        lists = replace(
            with_effective_scores(lists, table, self.by_rank, offsets.seed),
            groups=_under_fitted_names(lists.groups, offsets.groups),
            user_groups=_under_fitted_names(lists.user_groups, offsets.user_groups),
        )
        _note_unknown(lists)
        if lists.segments is not None:
            names = lists.segments.names
            if unseen := list(compress(names, match_names(names, offsets.segments) == UNKNOWN)):
                note(f"segments that were not seen in fitting get no offset: {listing(unseen)}")
        if lists.categories is not None and offsets.target.categories is None:
            names = lists.categories.names
            if unseen := list(compress(names, match_names(names, offsets.categories) == UNKNOWN)):
                note(f"categories that were not seen in fitting get no offset: {listing(unseen)}")
        return with_small_aside(lists, offsets.target, offsets.set_aside)


def _certified(
    lists: Candidates,
    table: CandidateTable,
    target: Target,
    seed: int,
    n_jobs: int | None,
    confidence: float,
) -> Reranking:
    result = meet_target(lists, target, seed=seed, n_jobs=n_jobs, list_ids=table.query_ids)
    if makers := QueriesOfUsers.of(table):
        lists = replace(lists, users=makers.by_query(table.query_ids))
    with stage("Certifying the offsets"):
        result = with_certificate(result, lists, confidence, n_jobs)
    warn_of_misses(result)
    for warning in result.certificate.warnings if result.certificate else ():
        warnings.warn(warning, stacklevel=5)
    return result


def needed_roles(roles: Roles, target: Target) -> Roles:
    """Without the attributes that the target does not use, so that new lists need not have them."""
    if not target.is_on_groups:
        roles = replace(roles, group=())
    if target.equity is None:
        roles = replace(roles, user_group=(), category=None)
    return replace(
        roles,
        provider=roles.provider if target.is_on_providers else None,
        capacity=target.capacity_column,
    )


def in_market(
    table: CandidateTable, roles: Roles, target: Target, min_groups: int = 2
) -> Candidates:
    """The table's lists, with a catalogue wherever the target speaks of items."""
    lists = table.grouped(roles, min_groups)
    if lists.catalogue is None and target.capacity is not None and table.item_ids is not None:
        return replace(
            lists, catalogue=Catalogue(size=len(table.item_ids), item_ids=table.item_ids)
        )
    return lists


def _with_onlookers(lists: Candidates, table: CandidateTable) -> Candidates:
    """With groups that were named and that the target does not use, to show how they fare."""
    for role, field in [("group", "groups"), ("user_group", "user_groups")]:
        if getattr(lists, field) is None and (named := getattr(table.reader.roles, role)):
            with suppress(InputError):
                found = getattr(table.grouped(Roles(**{role: named}), 0), field)
                lists = replace(lists, **{field: found})
    return lists


def _note_cut_lists(given: Candidates, lists: Candidates, target: Target) -> None:
    if ranks_as_positions(given, target.k) is not None:
        note(rank_gaps_doubt())
    if target.group_ratio is not None and not target.whole_pool:
        pool = Pool.of(lists, target.k)
        if pool.caveat and not pool.looks_cut:
            note(f"in {pool.caveat}; if they were cut short, the ratio looks fairer than it is")


def _under_fitted_names(groups: Groups | None, fitted: tuple[str, ...]) -> Groups | None:
    """A group that is new gets no offset, and still counts in the target."""
    if groups is None:
        return None
    names = replace(groups, names=fitted).including(groups.names).names
    if new := names[len(fitted) :]:
        note(f"groups that were not seen in fitting get no offset: {listing(new)}")
    return groups.recode(names)


def _note_unknown(lists: Candidates) -> None:
    for groups, units in [(lists.groups, "rows"), (lists.user_groups, "users")]:
        if groups is not None and (count := np.count_nonzero(groups.codes == UNKNOWN)):
            note(f"{count:,} {units} have no group: they get no offset and count in no rate")
    if lists.segments and (count := np.count_nonzero(lists.segments.codes == UNKNOWN)):
        note(f"{count:,} rows have no {lists.segments.attribute!r}, and count only overall")
