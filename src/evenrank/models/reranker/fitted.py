"""The state of a fitted re-ranker, and the steps from a user's table to lists that it can solve."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from evenrank import reasons
from evenrank.data.activity import History
from evenrank.data.candidate_table import CandidateTable, TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.categories import is_spaced
from evenrank.data.columns import named_column
from evenrank.data.frames import TableLike
from evenrank.data.groups import (
    UNKNOWN,
    Groups,
    check_named_group,
    check_segments_named,
    match_names,
)
from evenrank.data.names import name_key
from evenrank.data.roles import ListColumns, Roles
from evenrank.data.scores import mask_score, masks_note
from evenrank.data.truncation import with_cuts
from evenrank.data.users import QueriesOfUsers
from evenrank.errors import InputError, listing, note
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.chance import misses_beyond_chance
from evenrank.fairness.checks import Check
from evenrank.fairness.constraints import Capacity, Equity
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.positions import ranks_as_positions
from evenrank.models.reranker.certifying import certifiable, with_certificate
from evenrank.models.reranker.cost.accounting import named_providers, with_cost
from evenrank.models.reranker.cost.figures import Cost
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
from evenrank.models.reranker.score_more.fit import check_widens, meet_by_scoring_more
from evenrank.models.reranker.score_more.user_model import ScoreMore
from evenrank.models.reranker.small_groups import with_small_aside
from evenrank.models.reranker.tallies import Chosen
from evenrank.models.reranker.unserved import Unserved
from evenrank.runtime.progress import stage

_FEWEST_SLOTS_TO_JUDGE = 100


@dataclass(frozen=True)
class FittedReranker:
    """All that a `Reranker` learns, and saves.

    Attributes:
        offsets: The model for new lists, with its target.
        roles: The columns that new lists need.
        by_rank: Whether it was fitted to ranks, and not to scores.
        outcomes: The checks of the fitted lists.
        held_out: The checks of half of them, under offsets fitted to the other half.
        unserved: Who was left outside a target that was out of reach.
        certificate: The test of the offsets on held-out lists, if one was asked for.
        was_given_target: Whether the target came as `target=`, and not as keywords alone.
        comma_columns: The columns that it needs and that were text with decimal commas.
        has_spaced_categories: Whether spaces separated its categories, and so do in new lists.
        cost: What the fitted lists gave up. None from a file of an earlier release.
        pairs_scored: The pairs that `score_more` was asked for.
    """

    offsets: Offsets
    roles: Roles
    by_rank: bool
    outcomes: tuple[Check, ...]
    held_out: tuple[Check, ...]
    unserved: tuple[Unserved, ...] = ()
    certificate: Certificate | None = None
    was_given_target: bool = False
    comma_columns: tuple[str, ...] = ()
    has_spaced_categories: bool = False
    cost: Cost | None = None
    pairs_scored: int = 0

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
        *,
        intervals: MetricSettings | None = None,
        history: History | None = None,
        solves_parts: bool = False,
        score_more: ScoreMore | None = None,
    ) -> tuple["FittedReranker", Reranking]:
        """Fit to a table, and return the state with the table's own re-ranked lists.

        With `intervals`, the held-out half is also checked with confidence intervals.
        `solves_parts` is as for `with_cost`. `score_more` widens the pools with pairs that are not
        in the `history`, and the result's `offered` then go on beyond the table's rows.
        """
        if confidence is not None:
            certifiable(target, confidence)
        roles, by_rank = needed_roles(table.reader.roles, target), goes_by_rank(table.candidates)
        meet: Callable[..., Reranking] = meet_target
        if score_more is not None:
            check_widens(score_more, table, target, by_rank)
            meet = partial(meet_by_scoring_more, score_more, table, history)
        lists = with_effective_scores(in_market(table, roles, target), table, by_rank, seed)
        check_segments_named(lists.segments)
        _note_unknown(lists)
        lists = with_reported_groups(with_small_aside(lists, target), table)
        for name in target.policy.reference or ():  # An audit under this target would refuse it.
            check_named_group(name, lists.user_groups, lists.groups, argument="reference")
        if lists.masked is not None:
            if lists.masked.all():
                mask = mask_score(lists.lower_is_better)
                raise InputError(f"every score is {mask}, so there is no row to choose")
            note(masks_note(lists.masked, lists.lower_is_better))
        if ranks_as_positions(table.candidates, target.k) is not None:
            note(str(reasons.RANK_GAPS))
        lists = _with_cuts(lists, table, target)
        if confidence is None:
            lists = lists if intervals is None else _with_users(lists, table)
            result = rerank(
                lists,
                target,
                seed=seed,
                n_jobs=n_jobs,
                intervals=intervals,
                list_ids=table.query_ids,
                meet=meet,
            )
        else:
            result = meet(lists, target, seed=seed, n_jobs=n_jobs, list_ids=table.query_ids)
        result = with_cost(
            result,
            activity=history and history.activity,
            providers=named_providers(table, result.offered),
            solves_parts=solves_parts,
            n_jobs=n_jobs,
        )
        if confidence is not None:
            result = _certified(result, lists, table, n_jobs, confidence)
        state = cls(
            offsets=result.offsets,
            roles=roles,
            by_rank=by_rank,
            outcomes=result.outcomes,
            held_out=result.held_out,
            unserved=result.unserved,
            certificate=result.certificate,
            comma_columns=table.reader.comma_columns(
                [*roles.attributes, *filter(None, [table.roles.score, table.roles.rank])]
            ),
            has_spaced_categories=has_spaced_categories(table, roles),
            cost=result.cost,
            pairs_scored=result.pairs_scored or 0,
        )
        return state, state._with_order(result)

    def reader(
        self, roles: Roles, users: TableLike | None = None, items: TableLike | None = None
    ) -> TableReader:
        """A reader of new lists with these columns, which reads their cells as the fit did."""
        reader = TableReader(roles, users, items, reads_requests=True)
        reader.chooses_order = self.by_rank
        reader.has_spaced_categories = self.has_spaced_categories
        reader.expect_commas(self.comma_columns)
        return reader

    def apply(
        self, table: CandidateTable, n_jobs: int | None, activity: np.ndarray | None = None
    ) -> Reranking:
        """Re-rank new lists with the offsets, and measure all that this reaches and costs."""
        lists = with_reported_groups(self.new_lists(table), table)
        lists = _with_cuts(lists, table, self.offsets.target)
        result = apply_offsets(lists, self.offsets, n_jobs)
        providers = named_providers(table, result.offered)
        result = with_cost(result, activity=activity, providers=providers)
        missed = self._missed(lists, (result.rows, result.ranks), result.outcomes, n_jobs)
        warn_of_shortfall(result.outcomes, missed)
        return self._with_order(replace(result, missed=missed))

    def _with_order(self, result: Reranking) -> Reranking:
        """The result, with what the lists were ordered by."""
        lower_is_better = None if self.by_rank else bool(self.roles.lower_is_better)
        return replace(result, from_ranks=self.by_rank, lower_is_better=lower_is_better)

    def choose(self, table: CandidateTable, n_jobs: int | None) -> Chosen:
        """As `apply`, but only the rows and ranks.

        Rates mean little in a small batch, so there only a broken capacity is warned of. A single
        list is never judged.
        """
        lists, target = self.new_lists(table), self.offsets.target
        rows, ranks = self.offsets.apply(lists, n_jobs=n_jobs)
        is_large, capacity = len(rows) >= _FEWEST_SLOTS_TO_JUDGE, target.find(Capacity)
        if lists.n_queries > 1 and (is_large or capacity):
            lists = _with_cuts(lists, table, target)
            checks = check_lists(in_fitted_terms(lists, self.offsets), target, rows, ranks)
            if capacity and not is_large:
                checks = tuple(check for check in checks if check.metric == capacity.metric)
            warn_of_shortfall(checks, self._missed(lists, (rows, ranks), checks, n_jobs))
        return rows, ranks

    def _missed(
        self, lists: Candidates, chosen: Chosen, checks: tuple[Check, ...], n_jobs: int | None
    ) -> tuple[Check, ...]:
        """Those of the `checks` of new lists that the `chosen` rows miss beyond chance."""
        lists = in_fitted_terms(lists, self.offsets)
        return misses_beyond_chance(lists, *chosen, self.offsets.target, checks, n_jobs)

    def vouched_for(self) -> "FittedReranker":
        """The same offsets, for new lists that the user says are whole."""
        target = self.offsets.target.replace(whole_pool=True)
        return replace(self, offsets=replace(self.offsets, target=target))

    def new_lists(self, table: CandidateTable) -> Candidates:
        """A new table's lists, with their groups under the fit's names. New names get a note."""
        offsets, target = self.offsets, self.offsets.target
        is_turned = table.candidates.lower_is_better != bool(self.roles.lower_is_better)
        if is_turned and not self.by_rank:
            raise InputError(
                "the offsets were fitted with the other end of the scores as the best; fit again"
            )
        lists = in_market(table, needed_roles(table.roles, target), target, min_groups=0)
        lists = replace(
            with_effective_scores(lists, table, self.by_rank, offsets.seed),
            groups=_under_fitted_names(lists.groups, offsets.groups),
            user_groups=_under_fitted_names(lists.user_groups, offsets.user_groups),
            segments=lists.segments and lists.segments.spelt_as(offsets.segments),
        )
        _note_unknown(lists)
        if lists.segments is not None:
            _note_unseen("segments", lists.segments.names, offsets.segments)
        equity = target.find(Equity)
        if lists.categories is not None and not (equity and equity.only_categories):
            _note_unseen("categories", lists.categories.names, offsets.categories)
        return with_small_aside(lists, target, offsets.set_aside)


def _certified(
    result: Reranking,
    lists: Candidates,
    table: CandidateTable,
    n_jobs: int | None,
    confidence: float,
) -> Reranking:
    """What `meet_target` gave, with offsets that are certified for new lists if they can be."""
    with stage("Certifying the offsets"):
        result = with_certificate(result, _with_users(lists, table), confidence, n_jobs)
    warn_of_misses(result, is_batch=True)
    for warning in result.certificate.warnings if result.certificate else ():
        warnings.warn(warning, stacklevel=5)
    return result


def _with_users(lists: Candidates, table: CandidateTable) -> Candidates:
    """With each list's user, as one user's lists are not independent of each other."""
    if queries_of_users := QueriesOfUsers.of(table):
        return replace(lists, users=queries_of_users.by_query(table.query_ids))
    return lists


def has_spaced_categories(table: CandidateTable, roles: Roles) -> bool:
    """Whether `roles` has categories, and the table's column of them is separated by spaces."""
    return bool(roles.category and is_spaced(named_column(table.frame, roles.category)))


def list_roles(target: Target) -> Roles:
    """Those of a target's columns that a table of scored candidates has: no labels or clicks.

    Beside impressions, the search stands in for any user who is not named.
    """
    roles = target.roles
    if roles.impression:
        roles = roles.overridden({"user": roles.user or roles.query})
    return roles.only([*ListColumns.__annotations__, "impression", "capacity"])


def needed_roles(roles: Roles, target: Target) -> Roles:
    """Without the attributes that the target does not use, so that new lists need not have them."""
    attributes = "group", "user_group", "category", "provider"
    unused = [role for role in attributes if not target.needs(role)]
    return roles.without(*unused, "capacity").overridden({"capacity": target.roles.capacity})


def in_market(
    table: CandidateTable, roles: Roles, target: Target, min_groups: int = 2
) -> Candidates:
    """The table's lists with the groups of `roles`, and a catalogue if the target bounds items."""
    return table.grouped(roles, min_groups, needs_catalogue=target.needs("item"))


def with_reported_groups(lists: Candidates, table: CandidateTable) -> Candidates:
    """With groups that were named and that the target does not use, to show how they fare."""
    named = table.reader.roles
    if lists.groups is None and named.group:
        with suppress(InputError):
            lists = replace(lists, groups=table.grouped(Roles(group=named.group), 0).groups)
    if lists.user_groups is None and named.user_group:
        with suppress(InputError):
            found = table.grouped(Roles(user_group=named.user_group), 0)
            lists = replace(lists, user_groups=found.user_groups)
    return lists


def _with_cuts(lists: Candidates, table: CandidateTable, target: Target) -> Candidates:
    """The table's `lists`, marked where it may have cut them, unless the user vouches for them."""
    if target.policy.whole_pool:
        return lists
    given = with_cuts(table.candidates, target.k, table.frame, table.roles.attributes)
    return replace(lists, cut_at=given.cut_at)


def _under_fitted_names(groups: Groups | None, fitted: tuple[str, ...]) -> Groups | None:
    """Recoded with the fit's names first. A new group gets no offset, but counts in the target."""
    if groups is None:
        return None
    groups = groups.spelt_as(fitted)
    # Of a saved model's `woman` and `woman.`, the one that is not used here is no absent group.
    used = [fitted[code] for code in match_names(groups.names, fitted) if code != UNKNOWN]
    fitted = tuple({name_key(name): name for name in [*fitted, *used]}.values())
    names = replace(groups, names=fitted).including(groups.names).names
    if new := names[len(fitted) :]:
        note(f"groups that were not seen in fitting get no offset: {listing(new)}")
    return groups.recode(names)


def _note_unseen(what: str, names: tuple[str, ...], fitted: tuple[str, ...]) -> None:
    if unseen := list(compress(names, match_names(names, fitted) == UNKNOWN)):
        note(f"{what} that were not seen in fitting get no offset: {listing(unseen)}")


def _note_unknown(lists: Candidates) -> None:
    for groups, units in [(lists.groups, "rows"), (lists.user_groups, "users")]:
        if groups is not None and (count := np.count_nonzero(groups.codes == UNKNOWN)):
            note(f"{count:,} {units} have no group, and count in no rate")
    if lists.segments and (count := np.count_nonzero(lists.segments.codes == UNKNOWN)):
        note(f"{count:,} rows have no {lists.segments.attribute!r}, and count only overall")
