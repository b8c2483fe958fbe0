"""Choosing a recommender's side, penalties and half-life by coordinate search on held-out NDCG.

The latest fifth of the log is held out, or a random fifth if it has no times. For each side, the
search starts from the defaults, then scales l2, then l1. Each model is tried at every half-life.

The best of many trials would overstate its own NDCG. So the reported figures are cross-fitted: each
user is scored under the trial that is best for the other four fifths of the users.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from evenrank.data.interactions import Interactions
from evenrank.data.parsing.zones import DAY
from evenrank.data.splits import random_folds
from evenrank.errors import DataWarning, InputError, note, option
from evenrank.metrics.accuracy import ndcg
from evenrank.metrics.positions import Placement
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.settings import SlimParams
from evenrank.models.slim.splits import Split, has_timeline, random_split, time_split
from evenrank.models.slim.top_k import TopKRecommender
from evenrank.models.slim.workers import Workers

_FOLDS = 5
_HALF_LIVES = (0.01, 0.04, 0.25, 1.0, 3.0, 7.0, 14.0, 30.0, 90.0, 365.0)  # days
_LONGEST_LOG = 500  # in half-lives
_L2_FACTORS, _L1_FACTORS = (0.1, 10), (0.25, 4)
_SLOW_SIDE = 30_000  # rows, as the time grows with their square
_FEWEST_USERS = 20


class TunedSettings(NamedTuple):
    """Values for the four parameters that tuning chooses."""

    neighbors: str
    l1: float
    l2: float
    half_life: float | None

    def applied_to(self, params: SlimParams) -> SlimParams:
        """A copy of `params` with these values."""
        return replace(
            params, neighbors=self.neighbors, l1=self.l1, l2=self.l2, half_life=self.half_life
        )


class Trial(NamedTuple):
    """Some settings, and their NDCG for each user who has held-out likings; float[users]."""

    settings: TunedSettings
    ndcgs: np.ndarray


class Tuning(NamedTuple):
    """What `BalancedSLIM.fit(..., tune=True)` found, as its `tuning_`.

    Attributes:
        settings: The best `neighbors`, `l1`, `l2` and `half_life`.
        split: What was held out, in words.
        k: The length of the lists that were scored.
        users: How many users have held-out likings.
        ndcg: The tuned model's mean NDCG@k, on users who had no part in the choice.
        untuned_ndcg: That of the model that the search started from.
        popular_ndcg: That of the most popular items, with their half-life tuned in the same way.
        popular_half_life: That half-life in days, or None for all-time popularity.
        lead: The paired 95% t-interval of `ndcg - popular_ndcg`.
        trials: The settings of every model that was tried, each with its plain mean NDCG@k.

    Example:
        >>> import polars as pl
        >>> from evenrank import BalancedSLIM
        >>> pairs = [(user, user % 4 * 10 + item) for user in range(60) for item in range(10)]
        >>> log = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
        >>> tuning = BalancedSLIM().fit(log, tune=True).tuning_
        >>> tuning.ndcg > tuning.popular_ndcg, tuning.to_dict()["split"]
        (True, 'a random fifth of the interactions')
    """

    settings: TunedSettings
    split: str
    k: int
    users: int
    ndcg: float
    untuned_ndcg: float
    popular_ndcg: float
    popular_half_life: float | None
    lead: tuple[float, float]
    trials: list[tuple[TunedSettings, float]]

    def to_dict(self) -> dict[str, object]:
        """Give the attributes as plain values.

        Returns:
            What `evenrank train recommender --tune --json` prints under `tuning`.
        """
        trials = [settings._asdict() | {"ndcg": mean} for settings, mean in self.trials]
        plain = {"settings": self.settings._asdict(), "lead": list(self.lead), "trials": trials}
        return self._asdict() | plain


def times_to_read(params: SlimParams, tune: bool) -> tuple[bool | None, bool | None]:
    """`read_interactions`' `timed` and `dated` for a fit. None reads them if there are any."""
    for_tuning = None if tune else False
    return for_tuning, True if params.half_life is not None else for_tuning


def tune_settings(data: Interactions, params: SlimParams, k: int, workers: Workers) -> Tuning:
    """Search those of the four tuned parameters that `params` leaves as None."""
    if not has_timeline(data, params.repeats):
        data = data.rated_until()
        if not params.repeats:
            note(
                "found no times that differ, so tuning holds out a random fifth, which flatters "
                f"a model; if the log has times, name them with {option('timestamp')}"
            )
    split = _split(data, params)
    search = _Search(data, split, params, k, workers)
    with warnings.catch_warnings():
        # The fit that follows warns of what still applies to the chosen settings.
        warnings.simplefilter("ignore", DataWarning)
        trials = [trial for side in search.sides() for trial in search.trials(side)]
    folds = random_folds(len(search.users), _FOLDS, params.random_state)
    tuned = cross_fitted([trial.ndcgs for trial in trials], folds)
    popular = cross_fitted(list(search.popular.values()), folds)
    leads = tuned - popular
    margin = stdtrit(len(leads) - 1, 0.975) * leads.std(ddof=1) / np.sqrt(len(leads))
    return Tuning(
        settings=_best(trials),
        split=split.description,
        k=k,
        users=len(leads),
        ndcg=float(tuned.mean()),
        untuned_ndcg=float(trials[0].ndcgs.mean()),
        popular_ndcg=float(popular.mean()),
        popular_half_life=max(search.popular, key=lambda days: search.popular[days].mean()),
        lead=(float(leads.mean() - margin), float(leads.mean() + margin)),
        trials=[(trial.settings, float(trial.ndcgs.mean())) for trial in trials],
    )


def cross_fitted(ndcgs: list[np.ndarray], folds: np.ndarray) -> np.ndarray:
    """Each user's NDCG under the trial that is best for the users of the other folds.

    `ndcgs` has a float[users] for each trial, and `folds` is each user's fold.
    """
    table = np.array(ndcgs)
    picks = np.array([table[:, folds != fold].mean(axis=1).argmax() for fold in range(_FOLDS)])
    return table[picks[folds], np.arange(len(folds))]


class _Search:
    """Trains and scores trials on one split.

    Attributes:
        users: The codes of the users who have held-out likings.
        popular: The popularity baseline's NDCG for each of them, by half-life. The first trial
            fills it.
    """

    def __init__(
        self, data: Interactions, split: Split, params: SlimParams, k: int, workers: Workers
    ) -> None:
        (is_relevant,) = split.relevant(data, params.min_rating, params.repeats)
        data = split.visible(data)
        self._training, self._relevant = data.take(~split.folds[0]), data.take(is_relevant)
        self.users, self._user_of_relevant = np.unique(
            self._relevant.user_codes, return_inverse=True
        )
        if len(self.users) < _FEWEST_USERS:
            raise InputError(
                f"tuning needs held-out likings of {_FEWEST_USERS} users, and {split.description} "
                f"hold those of {len(self.users)}"
            )
        self._params, self._k, self._workers = params, k, workers
        self._half_lives = [None, *_half_lives_for(self._training.dates)]
        self.popular: dict[float | None, np.ndarray] = {}

    def sides(self) -> list[str]:
        """The default side, and then the other unless that would lose the balance or be slow."""
        problem = SlimProblem.of(self._training, self._params)
        usual, other = ("users", "items") if problem.on_users else ("items", "users")
        sizes = {"users": len(problem.users), "items": len(problem.items)}
        is_balanced = problem.groups is not None and problem.settings.balance
        is_slow = sizes[other] > max(_SLOW_SIDE, sizes[usual])
        return [usual] if self._params.neighbors or is_balanced or is_slow else [usual, other]

    def trials(self, side: str) -> list[Trial]:
        """Search one side from its defaults, one penalty at a time."""
        found = list(self._fit(replace(self._params, neighbors=side)))
        if self._params.l2 is None:
            best = _best(found)
            for factor in _L2_FACTORS:
                found += self._fit(best._replace(l2=best.l2 * factor).applied_to(self._params))
        if self._params.l1 is None:
            best = _best(found)
            for factor in _L1_FACTORS:
                found += self._fit(best._replace(l1=best.l1 * factor).applied_to(self._params))
        return found

    def _fit(self, params: SlimParams) -> Iterator[Trial]:
        """A trial for each half-life. The weights do not depend on it, so one solve serves all."""
        problem = SlimProblem.of(self._training, params)
        solution = problem.solve(self._workers, memory_budget=params.memory_budget).solution

        def with_half_life(days: float | None) -> FittedSlim:
            dated = SlimProblem.of(self._training, replace(params, half_life=days))
            return FittedSlim(dated, solution)

        given = self._params.half_life
        if not self.popular:
            for days in dict.fromkeys([*self._half_lives, given]):
                baseline = TopKRecommender.of(with_half_life(days)).by_popularity()
                self.popular[days] = self._ndcgs(baseline)
        for fitted in map(with_half_life, self._half_lives if given is None else [given]):
            used = fitted.problem.settings
            settings = TunedSettings(used.neighbors, used.l1, used.l2, used.half_life)
            yield Trial(settings, self._ndcgs(TopKRecommender.of(fitted)))

    def _ndcgs(self, recommender: TopKRecommender) -> np.ndarray:
        """NDCG@k for each of `users`, with a relevance of 1 for each held-out liking."""
        lists = recommender.for_users(self.users, self._k, self._workers)
        rows, places = lists.cells()
        shown = self.users[rows].astype(np.int64) * len(self._relevant.items)
        shown += lists.items[rows, places]
        relevant = self._relevant.pairs
        is_hit, is_missed = np.isin(shown, relevant), ~np.isin(relevant, shown)
        # A missed item stands at an infinite position, where it counts only toward the ideal DCG.
        queries = np.append(rows[is_hit], self._user_of_relevant[is_missed])
        positions = np.append(places[is_hit] + 1.0, np.full(is_missed.sum(), np.inf))
        placement = Placement(queries, -positions, len(self.users), positional=True)
        return ndcg(placement, np.ones(len(queries)), self._k).per_query()


def _split(data: Interactions, params: SlimParams) -> Split:
    if has_timeline(data, params.repeats):
        return time_split(data, None, per_user=False, repeats=params.repeats)
    fifth = random_split(data, _FOLDS, params.random_state).folds[:1]
    return Split(fifth, "a random fifth of the interactions")


def _half_lives_for(dates: np.ndarray | None) -> list[float]:
    """Those that suit the log's length: shorter than it, and not a tiny part of it."""
    if dates is None or not np.isfinite(dates).any():
        return []
    days = np.ptp(dates[np.isfinite(dates)]) / DAY
    shortest = min(days / _LONGEST_LOG, 1)
    return [half_life for half_life in _HALF_LIVES if shortest <= half_life < days]


def _best(trials: list[Trial]) -> TunedSettings:
    return max(trials, key=lambda trial: trial.ndcgs.mean()).settings
