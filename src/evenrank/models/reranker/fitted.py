"""A fitted re-ranker: its offsets, the columns that they speak of, and what they reached."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.files import PathLike
from evenrank.data.groups import UNKNOWN, Groups, match_names
from evenrank.data.pool import Pool
from evenrank.data.roles import Roles
from evenrank.data.scores import masks_note
from evenrank.errors import InputError, listing, note
from evenrank.fairness.checks import all_pass
from evenrank.fairness.judging import rank_gaps_doubt
from evenrank.fairness.target import Target
from evenrank.metrics.positions import ranks_as_positions
from evenrank.models.file import Stored, save_model
from evenrank.models.reranker.merit import goes_by_rank, with_merit
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.ratios import RatioCheck, stored_checks
from evenrank.models.reranker.reranking import (
    Reranking,
    apply_offsets,
    check_lists,
    in_fitted_categories,
    rerank,
    warn_of_shortfall,
)

_FEWEST_SLOTS_TO_JUDGE = 100
_SINGLE_ROLES = ("category", "query", "user", "item", "score", "rank")


@dataclass(frozen=True)
class FittedReranker:
    """`roles` has the columns that the user named, of those that the target needs."""

    offsets: Offsets
    roles: Roles
    by_rank: bool
    checks: tuple[RatioCheck, ...]
    held_out: tuple[RatioCheck, ...]

    @classmethod
    def fit(
        cls, table: CandidateTable, target: Target, seed: int, n_jobs: int | None
    ) -> tuple["FittedReranker", Reranking]:
        roles, by_rank = _needed(table.reader.roles, target), goes_by_rank(table.candidates)
        lists = with_merit(table.grouped(roles), table, by_rank, seed)
        _note_unknown(lists)
        if lists.masked is not None:
            if lists.masked.all():
                raise InputError("every score is -inf, so there is no row to choose")
            note(masks_note(lists.masked))
        _note_cut_lists(table.candidates, lists, target)
        result = replace(rerank(lists, target, seed=seed, n_jobs=n_jobs), from_ranks=by_rank)
        return cls(result.offsets, roles, by_rank, result.outcomes, result.held_out), result

    def apply(self, table: CandidateTable, n_jobs: int | None) -> Reranking:
        """Re-rank new lists, and measure what that reaches."""
        result = apply_offsets(self.new_lists(table), self.offsets, n_jobs)
        warn_of_shortfall(result.outcomes)
        return replace(result, from_ranks=self.by_rank)

    def choose(self, table: CandidateTable, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows and their ranks. A batch that is large enough to judge is judged."""
        lists = self.new_lists(table)
        rows, ranks = self.offsets.apply(lists, n_jobs=n_jobs)
        if len(rows) >= _FEWEST_SLOTS_TO_JUDGE:
            warn_of_shortfall(
                check_lists(
                    in_fitted_categories(lists, self.offsets), self.offsets.target, rows, ranks
                )
            )
        return rows, ranks

    def new_lists(self, table: CandidateTable) -> Candidates:
        offsets = self.offsets
        lists = table.grouped(_needed(table.roles, offsets.target), min_groups=0)
        lists = replace(
            with_merit(lists, table, self.by_rank, offsets.seed),
            groups=_under_fitted_names(lists.groups, offsets.groups),
            user_groups=_under_fitted_names(lists.user_groups, offsets.user_groups),
        )
        _note_unknown(lists)
        if lists.categories is not None and offsets.target.categories is None:
            names = lists.categories.names
            if unseen := list(compress(names, match_names(names, offsets.categories) == UNKNOWN)):
                note(f"categories that were not seen in fitting get no offset: {listing(unseen)}")
        return lists

    def save(self, path: PathLike) -> None:
        fields, arrays = self.offsets.to_stored()
        fields |= {
            **{role: getattr(self.roles, role) for role in ("group", "user_group", *_SINGLE_ROLES)},
            "by_rank": self.by_rank,
            "satisfied": all_pass(self.checks),
            "outcomes": [check.to_stored() for check in self.checks],
            "held_out": [check.to_stored() for check in self.held_out],
        }
        save_model(path, "reranker", fields, arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> "FittedReranker":
        offsets = Offsets.from_stored(stored)
        roles = Roles(
            group=stored.names("group"),
            user_group=stored.names("user_group"),
            **{role: stored.field(role, str, None) for role in _SINGLE_ROLES},
        )
        checks = (stored_checks(stored, name, offsets.target) for name in ("outcomes", "held_out"))
        return cls(offsets, roles, stored.field("by_rank", bool), *checks)


def _needed(roles: Roles, target: Target) -> Roles:
    """Without the attributes that the target does not use, so that new lists need not have them."""
    if target.group_ratio is None:
        roles = replace(roles, group=())
    if target.equity is None:
        roles = replace(roles, user_group=(), category=None)
    return roles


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
