"""Replay a log through the live re-ranker, and compare it with three other ways of choosing.

Those are the original order, offsets that were fitted to the start of the log and then frozen, and
a batch fit to the whole log (hindsight). Each is judged by the same running totals, at the same
checkpoints. A checkpoint is called a *look*.
"""

import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.data.scores import turned
from evenrank.errors import EvenrankWarning, InputError, TargetMissedWarning
from evenrank.evaluation.accrued_shares import with_accrued_shares
from evenrank.fairness.checks import Check, all_pass
from evenrank.fairness.hidden_gaps import with_gaps_in_chosen
from evenrank.fairness.target import Target
from evenrank.models.live.judging.checks import judge_totals
from evenrank.models.live.judging.verdict import LiveChecks
from evenrank.models.live.lists.list_times import time_column
from evenrank.models.live.lists.stream import Stream, read_stream, take_in_sides
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.reranker.cost.accounting import named_providers, solved_parts
from evenrank.models.reranker.cost.figures import CostTotals
from evenrank.models.reranker.cost.ledger import Ledger
from evenrank.models.reranker.cost.of_lists import ListCosts
from evenrank.models.reranker.cost.plain_top import PlainTop
from evenrank.models.reranker.effective_score import goes_by_rank, with_effective_scores
from evenrank.models.reranker.fitted import in_market, with_reported_groups
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import meet_target
from evenrank.models.reranker.slots import slot_weights
from evenrank.models.reranker.tallies import Chosen

LIVE, ORIGINAL, FROZEN, HINDSIGHT = "live", "original", "frozen offsets", "hindsight"
_MOST_LOOKS, _FEWEST_LOOKS, _CHECKS_IN_ALL = 100, 10, 20_000


class ReplayTrace(NamedTuple):
    """The record of one way of choosing.

    Attributes:
        looks: Its checks at each look.
        score: The mean score of its chosen rows, weighted by position if the target is.
        cost: What those gave up. None for the original order.
    """

    looks: list[tuple[Check, ...]]
    score: float
    cost: CostTotals | None

    @property
    def checks(self) -> tuple[Check, ...]:
        """Its checks at the end of the log."""
        return self.looks[-1]


@dataclass(frozen=True, kw_only=True)
class Replay:
    """The result of `replay`.

    Attributes:
        rows: The candidates that the live re-ranker chose.
        ranks: Their ranks, from 1.
        state: The live state at the end of the log.
        standing: The checks of that state.
        looks: The number of lists that had been answered at each look.
        courses: The trace of each way of choosing, under LIVE, ORIGINAL, FROZEN and HINDSIGHT.
            The last two are absent if the lists allow no fit, or capacities renew during the log.
        ledger: What each live list gave up. Its parts are fits to the whole log, if there is one.
        candidates: The number of rows in the log.
        from_ranks: Whether the log had only ranks to go by. Scores are then minus the ranks.
    """

    rows: np.ndarray
    ranks: np.ndarray
    state: LiveState
    standing: LiveChecks
    looks: list[int]
    courses: dict[str, ReplayTrace]
    ledger: Ledger
    candidates: int
    from_ranks: bool

    @property
    def settings(self) -> LiveSettings:
        return self.state.settings

    @property
    def lower_is_better(self) -> bool | None:
        """Whether the traces' scores are minus the user's. None if the log went by its ranks."""
        return None if self.from_ranks else bool(self.settings.roles.lower_is_better)

    @property
    def satisfied(self) -> bool:
        return all_pass(self.standing.checks)

    @property
    def lists_raised(self) -> int:
        """The live lists in which the limit on changes rose, for a bound that was running short."""
        return self.state.lists_over_limit["raised"]

    def held(self, course: str) -> tuple[int, int]:
        """How many of the looks from list `settle` on found the target met, and out of how many."""
        looks = zip(self.looks, self.courses[course].looks, strict=True)
        met = [all_pass(checks) for lists, checks in looks if lists >= self.settings.settle]
        return sum(met), len(met)

    def to_dict(self) -> dict[str, object]:
        """Everything but the rows, ready for JSON."""
        return {
            "target": self.settings.target.to_dict(),
            **self.settings.timing,
            **({} if self.from_ranks else {"lower_is_better": self.lower_is_better}),
            "satisfied": self.satisfied,
            "checks": [check.record() for check in self.standing.checks],
            "out_of_reach": [check.record() for check in self.standing.out_of_reach],
            "lists": self.looks[-1],
            "cost": self.ledger.cost.to_dict(),
            "lists_raised": self.lists_raised,
            "looks": self.looks,
            "courses": {
                name: {
                    "satisfied": all_pass(course.checks),
                    "score": turned(course.score, self.lower_is_better),
                    "cost": course.cost and asdict(course.cost),
                    "checks": [check.record() for check in course.checks],
                    "met": [all_pass(checks) for checks in course.looks],
                }
                for name, course in self.courses.items()
            },
        }


def replay(
    table: CandidateTable,
    settings: LiveSettings,
    n_jobs: int | None,
    activity: np.ndarray | None = None,
) -> Replay:
    """Answer the table's lists in order, and trace the alternatives on the same lists.

    `activity` has the size of each list's user's history, to tell who pays.

    Warns with `TargetMissedWarning` if the live totals miss the target at the end.
    """
    state, stream = _start(table, settings)
    count, target = len(stream), settings.target
    most = np.clip(_CHECKS_IN_ALL // _most_checks(state), _FEWEST_LOOKS, _MOST_LOOKS)
    marks = {*np.linspace(0, count, most + 1).round().astype(int).tolist(), settings.settle}
    looks = sorted(mark for mark in marks if 0 < mark <= count)
    chosen, seen = _follow(state, stream, looks)
    with warnings.catch_warnings():
        # Reading the stream has said all that there is to say about the data.
        warnings.simplefilter("ignore", EvenrankWarning)
        by_rank = goes_by_rank(table.candidates)
        market, can_be_fitted = _in_market(table, settings)
        lists = with_effective_scores(market, table, by_rank, settings.seed)
        plain = _plain_top(lists, stream, settings, can_be_fitted)
        reported, providers = with_reported_groups(lists, table), named_providers(table, lists)
        live_top = _live_top(plain, stream, chosen)
        ledger = replace(
            Ledger.of(reported, live_top, chosen, target, activity, providers),
            max_changed=settings.max_changed,
            lists_forced=state.lists_over_limit["forced"],
        )
        live_score = _mean_score(lists, chosen, target)
        courses = {LIVE: ReplayTrace(seen, live_score, ledger.costs.totals())}
        others = (
            _others(lists, stream, state, n_jobs)
            if can_be_fitted
            else _original(lists, settings, n_jobs)
        )
        for name, other in others.items():
            seen = _checks_of_given(table, settings, other, looks)
            cost = None if name == ORIGINAL else ListCosts.of(lists, plain, other, target).totals()
            courses[name] = ReplayTrace(seen, _mean_score(lists, other, target), cost)
        if HINDSIGHT in others and len(target.constraints) > 1:
            with suppress(InputError):
                parts = solved_parts(lists, plain, target, settings.seed, n_jobs)
                ledger = replace(ledger, parts=parts)
    found = judge_totals(state.snapshot())
    if state.extent.group > state.extent.paired:
        # The totals do not pair so many groups, but the log has the lists one by one.
        found = found.with_checks(with_gaps_in_chosen(found.checks, lists, *chosen))
    if not all_pass(found.checks):
        warnings.warn(found.describe_miss(count), TargetMissedWarning, stacklevel=2)
    return Replay(
        rows=chosen[0],
        ranks=chosen[1],
        state=state,
        standing=found,
        looks=looks,
        courses=courses,
        ledger=ledger,
        candidates=len(lists),
        from_ranks=by_rank,
    )


def _start(table: CandidateTable, settings: LiveSettings) -> tuple[LiveState, Stream]:
    """A state with no totals, and the table's lists in its codes."""
    state = LiveState(settings)
    if settings.renewal and settings.renewal.span:  # Even one list is a log, and not of today.
        time_column(settings, table, is_log=True)
    take_in_sides(state, table.reader)
    return state, read_stream(state, table)


def _in_market(table: CandidateTable, settings: LiveSettings) -> tuple[Candidates, bool]:
    """The lists as a fit reads them, and whether it can: not if a capacity changes in them."""
    try:
        return in_market(table, settings.roles, settings.target, 0), True
    except InputError:
        return table.grouped(replace(settings.roles, capacity=None), 0), False


def _plain_top(
    lists: Candidates, stream: Stream, settings: LiveSettings, can_be_fitted: bool
) -> PlainTop:
    """What costs are measured against. If capacities change, a row that states 0 is sold out."""
    target, stated = settings.target, stream.rows.capacities
    if not can_be_fitted:
        masked = np.zeros(len(lists), bool) if lists.masked is None else lists.masked.copy()
        masked[stream.order[np.flatnonzero(stated == 0)]] = True
        lists, target = replace(lists, masked=masked), Target(k=target.k)
    return PlainTop.of(lists, target, settings.seed)


def _live_top(plain: PlainTop, stream: Stream, chosen: Chosen) -> PlainTop:
    """The plain top k with ties settled as live lists settle them, so that a draw is no change.

    Where the kernel made the draws itself, the `chosen` rows are taken to have won them.
    """
    places = np.empty_like(stream.order)
    places[stream.order] = np.arange(len(places))
    rows, draws = places[plain.pool], stream.rows.draws
    draws = draws[rows] if len(draws) else np.isin(plain.pool, chosen[0]).astype(float)
    top = plain.slots.fill(stream.rows.scores[rows], draws)
    return plain._replace(rows=plain.pool[top])


def _most_checks(state: LiveState) -> int:
    """A rough count of the checks at one look, by which the number of looks is limited."""
    return state.extent.scope * (1 + state.extent.category)


def _follow(
    state: LiveState, stream: Stream, looks: list[int]
) -> tuple[Chosen, list[tuple[Check, ...]]]:
    """Run the whole stream. Returns the chosen rows with their ranks, and each look's checks."""
    parts, seen = [], []
    for first, stop in pairwise([0, *looks]):
        parts.append(stream.answered(state, first, stop))
        seen.append(state.checks)
    rows, ranks = map(np.concatenate, zip(*parts, strict=True))
    return (rows, ranks), seen


def _checks_of_given(
    table: CandidateTable, settings: LiveSettings, chosen: Chosen, looks: list[int]
) -> list[tuple[Check, ...]]:
    """Each look's checks of rows that were chosen elsewhere. The kernel only counts them."""
    state, stream = _start(table, settings)
    rows, ranks = chosen
    given = np.zeros(len(table.candidates), np.int32)
    given[rows] = ranks
    stream = replace(stream, rows=stream.rows._replace(given=given[stream.order]))
    return _follow(state, stream, looks)[1]


def _mean_score(lists: Candidates, chosen: Chosen, target: Target) -> float:
    """The mean score of the chosen rows, weighted by position if the target is. NaN for none."""
    rows, ranks = chosen
    weights = slot_weights(ranks, target)
    return float(lists.order[rows] @ weights / (weights.sum() or np.nan))


def _original(lists: Candidates, settings: LiveSettings, n_jobs: int | None) -> dict[str, Chosen]:
    """The top k of each list as it came, under ORIGINAL."""
    nothing = Offsets(target=Target(k=settings.target.k), tables={}, seed=settings.seed)
    return {ORIGINAL: nothing.apply(lists, n_jobs=n_jobs)}


def _others(
    lists: Candidates, stream: Stream, state: LiveState, n_jobs: int | None
) -> dict[str, Chosen]:
    """The rows that each alternative chooses, with their ranks.

    A fit that the data do not allow, as when a group has not yet appeared, is left out. So are
    both fits if capacities renew during the log, since a fit has only one stock of each item.
    """
    settings = state.settings
    target, seed, found = settings.target, settings.seed, _original(lists, settings, n_jobs)
    if renewal := settings.renewal:
        first = renewal.period_of_next(0, stream.rows.moments)
        if renewal.period_of_next(len(stream) - 1, stream.rows.moments[-1:]) > first:
            return found
    if settings.settle < len(stream):
        is_early = np.zeros(lists.n_queries, bool)
        is_early[lists.queries[stream.order[: stream.rows.starts[settings.settle]]]] = True
        early, part = lists.take_lists(is_early), settings.settle / len(stream)
        if early.catalogue is not None:
            # The first lists get only their part of each capacity, or the fit would ignore it.
            early = replace(early, catalogue=early.catalogue.for_part(target.capacity, part))
        with suppress(InputError):
            offsets = meet_target(early, target, seed=seed, n_jobs=n_jobs).offsets
            found[FROZEN] = offsets.apply(lists, n_jobs=n_jobs)
    with suppress(InputError):
        best = meet_target(*with_accrued_shares(lists, target, state), seed=seed, n_jobs=n_jobs)
        found[HINDSIGHT] = best.rows, best.ranks
    return found
