"""A log replayed through the live re-ranker, beside what else could have been done with it."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evenrank.data.candidate_table import CandidateTable
from evenrank.data.candidates import Candidates
from evenrank.errors import EvenrankWarning, InputError, TargetMissedWarning
from evenrank.fairness.checks import all_pass
from evenrank.fairness.target import Target
from evenrank.models.live.checks import Standing, standing
from evenrank.models.live.estimator import shortfall
from evenrank.models.live.settings import LiveSettings
from evenrank.models.live.state import LiveState
from evenrank.models.live.stream import Stream, read_stream, take_in_sides
from evenrank.models.reranker.checks import TallyCheck
from evenrank.models.reranker.effective_score import goes_by_rank, with_effective_scores
from evenrank.models.reranker.fitted import in_market
from evenrank.models.reranker.offsets import Offsets
from evenrank.models.reranker.reranking import meet_target
from evenrank.models.reranker.result import Chosen
from evenrank.models.reranker.slots import slot_weights

LIVE, ORIGINAL, FROZEN, HINDSIGHT = "live", "original", "frozen offsets", "hindsight"
_MOST_LOOKS, _FEWEST_LOOKS, _CHECKS_IN_ALL = 100, 10, 20_000


class ReplayTrace(NamedTuple):
    """One way of choosing: its checks at each look, and the mean score of its rows."""

    looks: list[tuple[TallyCheck, ...]]
    score: float

    @property
    def checks(self) -> tuple[TallyCheck, ...]:
        return self.looks[-1]


@dataclass(frozen=True, kw_only=True)
class Replay:
    """The live lists, as `rows` of the candidates with their `ranks`, and the `state` they left.

    Each of the `courses` was looked at after the numbers of lists in `looks`. Scores are minus the
    ranks if `from_ranks`.
    """

    rows: np.ndarray
    ranks: np.ndarray
    state: LiveState
    standing: Standing
    looks: list[int]
    courses: dict[str, ReplayTrace]
    candidates: int
    from_ranks: bool

    @property
    def settings(self) -> LiveSettings:
        return self.state.settings

    @property
    def satisfied(self) -> bool:
        return all_pass(self.standing.checks)

    def held(self, course: str) -> tuple[int, int]:
        """How many of the looks from list `settle` on found the target met, and their number."""
        looks = zip(self.looks, self.courses[course].looks, strict=True)
        met = [all_pass(checks) for lists, checks in looks if lists >= self.settings.settle]
        return sum(met), len(met)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows, ready for JSON."""
        return {
            "target": self.settings.target.to_dict(),
            "settle": self.settings.settle,
            "window": self.settings.window,
            "satisfied": self.satisfied,
            "checks": [check.record() for check in self.standing.checks],
            "out_of_reach": [check.record() for check in self.standing.out_of_reach],
            "lists": self.looks[-1],
            "looks": self.looks,
            "courses": {
                name: {
                    "satisfied": all_pass(course.checks),
                    "score": course.score,
                    "checks": [check.record() for check in course.checks],
                    "met": [all_pass(checks) for checks in course.looks],
                }
                for name, course in self.courses.items()
            },
        }


def replay(table: CandidateTable, settings: LiveSettings, n_jobs: int | None) -> Replay:
    """Answer the lists in order. Frozen offsets are fitted to the first `settle` of them."""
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
        lists = with_effective_scores(
            in_market(table, settings.roles, target, 0), table, by_rank, settings.seed
        )

        def course(own: Chosen, seen: list[tuple[TallyCheck, ...]]) -> ReplayTrace:
            weights = slot_weights(own[1], target)
            return ReplayTrace(
                seen, float(lists.order[own[0]] @ weights / (weights.sum() or np.nan))
            )

        courses = {LIVE: course(chosen, seen)}
        for name, own in _others(lists, stream, settings, n_jobs).items():
            counter, same = _start(table, settings)
            given = np.zeros(len(lists), np.int32)
            given[own[0]] = own[1]
            same = replace(same, rows=same.rows._replace(given=given[same.order]))
            courses[name] = course(own, _follow(counter, same, looks)[1])
    found = standing(state.snapshot())
    if not all_pass(found.checks):
        warnings.warn(shortfall(found, count), TargetMissedWarning, stacklevel=2)
    return Replay(
        rows=chosen[0],
        ranks=chosen[1],
        state=state,
        standing=found,
        looks=looks,
        courses=courses,
        candidates=len(lists),
        from_ranks=by_rank,
    )


def _start(table: CandidateTable, settings: LiveSettings) -> tuple[LiveState, Stream]:
    state = LiveState(settings)
    take_in_sides(state, table.reader)
    return state, read_stream(state, table)


def _most_checks(state: LiveState) -> int:
    return state.extent.scope * (1 + state.extent.category)


def _follow(
    state: LiveState, stream: Stream, looks: list[int]
) -> tuple[Chosen, list[tuple[TallyCheck, ...]]]:
    parts, seen = [], []
    for first, stop in pairwise([0, *looks]):
        parts.append(stream.answered(state, first, stop))
        seen.append(state.checks)
    rows, ranks = map(np.concatenate, zip(*parts, strict=True))
    return (rows, ranks), seen


def _others(
    lists: Candidates, stream: Stream, settings: LiveSettings, n_jobs: int | None
) -> dict[str, Chosen]:
    """A fit that the data do not allow, as when a group is yet to come, is left out."""
    target, seed = settings.target, settings.seed
    nothing = Offsets(target=Target(k=target.k), tables={}, seed=seed)
    found = {ORIGINAL: nothing.apply(lists, n_jobs=n_jobs)}
    if settings.settle < len(stream):
        is_early = np.zeros(lists.n_queries, bool)
        is_early[lists.queries[stream.order[: stream.rows.starts[settings.settle]]]] = True
        early, part = lists.take_lists(is_early), settings.settle / len(stream)
        if early.catalogue is not None:
            # Offsets that let the first lists use up every item would be no fair rival.
            early = replace(early, catalogue=early.catalogue.for_part(target.capacity, part))
        with suppress(InputError):
            offsets = meet_target(early, target, seed=seed, n_jobs=n_jobs).offsets
            found[FROZEN] = offsets.apply(lists, n_jobs=n_jobs)
    with suppress(InputError):
        best = meet_target(lists, target, seed=seed, n_jobs=n_jobs)
        found[HINDSIGHT] = best.rows, best.ranks
    return found
