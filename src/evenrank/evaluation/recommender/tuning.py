"""Choosing a recommender's side, penalties and half-life on held-out interactions."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from evenrank.data.interactions import Interactions
from evenrank.data.parsing.times import DAY
from evenrank.data.splits import random_folds
from evenrank.errors import DataWarning, InputError
from evenrank.evaluation.recommender.splits import Split, random_split, time_split, wanted_in
from evenrank.metrics.accuracy import ndcg
from evenrank.metrics.positions import Placement
from evenrank.models.slim.fitted import FittedSlim, SlimProblem
from evenrank.models.slim.top_k import TopKRecommender

TUNED = ("neighbors", "l1", "l2", "half_life")
_FOLDS = 5
_HALF_LIVES = (0.01, 0.04, 0.25, 1.0, 3.0, 7.0, 14.0, 30.0, 90.0, 365.0)
_LONGEST_LOG = 500  # in half-lives
_FACTORS = {"l2": (0.1, 10), "l1": (0.25, 4)}
_SLOW_SIDE = 30_000  # rows, as the time grows with their square
_FEWEST_USERS = 20


class Trial(NamedTuple):
    """Some of the `TUNED` settings, and the NDCG of each user who has held-out likings."""

    settings: dict[str, Any]
    ndcgs: np.ndarray


class Tuning(NamedTuple):
    """The `settings` of the best model, and the half-life of the best `popular` list.

    The figures are for users who had no part in the choice, so trying more does not flatter them.
    """

    settings: dict[str, Any]
    split: str
    k: int
    users: int
    ndcg: float
    untuned_ndcg: float
    popular_ndcg: float
    popular_half_life: float | None
    lead: tuple[float, float]  # the 95% interval of ndcg − popular_ndcg
    trials: list[dict[str, Any]]


def tune(data: Interactions, params: Mapping[str, Any], k: int, client: Any = None) -> Tuning:
    """Those of the `TUNED` settings that `params` gives are kept."""
    split = _split(data, params)
    search = _Search(data, split, params, k, client)
    with warnings.catch_warnings():
        # The fit that follows warns of what still applies to the chosen settings.
        warnings.simplefilter("ignore", DataWarning)
        models = [own for side in _sides(search.problem(), params) for own in search.trials(side)]
    folds = random_folds(len(search.users), _FOLDS, params["random_state"])
    chosen, popular = (_chosen_by_others(own, folds) for own in (models, search.popular))
    leads = chosen - popular
    reach = stdtrit(len(leads) - 1, 0.975) * leads.std(ddof=1) / np.sqrt(len(leads))
    return Tuning(
        settings=_best(models).settings,
        split=split.description,
        k=k,
        users=len(leads),
        ndcg=float(chosen.mean()),
        untuned_ndcg=float(models[0].ndcgs.mean()),
        popular_ndcg=float(popular.mean()),
        popular_half_life=_best(search.popular).settings["half_life"],
        lead=(float(leads.mean() - reach), float(leads.mean() + reach)),
        trials=[own.settings | {"ndcg": float(own.ndcgs.mean())} for own in models],
    )


class _Search:
    def __init__(
        self, data: Interactions, split: Split, params: Mapping[str, Any], k: int, client: Any
    ) -> None:
        wanted = wanted_in(data, split, params)[0]
        data = data if split.rated_until is None else data.rated_until(split.rated_until)
        self._training, self._wanted = data.take(~split.folds[0]), data.take(wanted)
        self.users, self._owners = np.unique(self._wanted.user_codes, return_inverse=True)
        if len(self.users) < _FEWEST_USERS:
            raise InputError(
                f"tuning needs held-out likings of {_FEWEST_USERS} users, and {split.description} "
                f"hold those of {len(self.users)}"
            )
        self._params, self._k = params, k
        self._how = {"n_jobs": params["n_jobs"], "client": client}
        self._half_lives: list[float | None] = [None]
        if (dates := self._training.dates) is not None and np.isfinite(dates).any():
            days = np.ptp(dates[np.isfinite(dates)]) / DAY
            shortest = min(days / _LONGEST_LOG, 1)
            self._half_lives += [own for own in _HALF_LIVES if shortest <= own < days]
        self.popular: list[Trial] = []

    def problem(self, **changes: Any) -> SlimProblem:
        return SlimProblem.of(self._training, {**self._params, **changes})

    def trials(self, side: str) -> list[Trial]:
        """From the defaults, one penalty at a time."""
        found = list(self._fit({"neighbors": side}))
        for name, factors in _FACTORS.items():
            best = _best(found).settings
            for factor in factors if self._params[name] is None else ():
                found += self._fit(best | {name: best[name] * factor})
        return found

    def _fit(self, settings: dict[str, Any]) -> Iterator[Trial]:
        """The weights do not depend on the half-life, so one solve serves them all."""
        budget = self._params["memory_budget"]
        solution = self.problem(**settings).solve(memory_budget=budget, **self._how).solution
        given = self._params["half_life"]

        def fitted(half_life: float | None) -> FittedSlim:
            return FittedSlim(self.problem(**settings | {"half_life": half_life}), solution)

        self.popular = self.popular or [
            Trial({"half_life": own}, self._ndcgs(TopKRecommender.of(fitted(own)).without_scores()))
            for own in dict.fromkeys([*self._half_lives, given])
        ]
        for model in map(fitted, self._half_lives if given is None else [given]):
            tried = {name: getattr(model.problem.settings, name) for name in TUNED}
            yield Trial(tried, self._ndcgs(TopKRecommender.of(model)))

    def _ndcgs(self, lister: TopKRecommender) -> np.ndarray:
        lists = lister.of_users(self.users, self._k, **self._how)
        owners, places = lists.cells()
        pairs = self.users[owners].astype(np.int64) * len(self._wanted.items)
        pairs += lists.items[owners, places]
        is_hit, is_missed = np.isin(pairs, self._wanted.pairs), ~np.isin(self._wanted.pairs, pairs)
        queries = np.append(owners[is_hit], self._owners[is_missed])
        positions = np.append(places[is_hit] + 1.0, np.full(is_missed.sum(), np.inf))
        placement = Placement(queries, -positions, len(self.users), positional=True)
        return ndcg(placement, np.ones(len(queries)), self._k).per_query()


def _split(data: Interactions, params: Mapping[str, Any]) -> Split:
    if data.times is not None and (params["repeats"] or np.ptp(data.times)):
        return time_split(data, 1 / _FOLDS, per_user=False, repeats=params["repeats"])
    fifth = random_split(data, _FOLDS, params["random_state"]).folds[:1]
    return Split(fifth, "a random fifth of the interactions")


def _sides(problem: SlimProblem, params: Mapping[str, Any]) -> list[str]:
    """The default first. A side is not given up if it is the one that is balanced."""
    usual, sizes = problem.settings.neighbors, {"users": problem.users, "items": problem.items}
    other = "items" if problem.on_users else "users"
    is_balanced = problem.groups is not None and problem.settings.balance
    is_slow = len(sizes[other]) > max(_SLOW_SIDE, len(sizes[usual]))
    return [usual] if params["neighbors"] or is_balanced or is_slow else [usual, other]


def _best(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda own: own.ndcgs.mean())


def _chosen_by_others(trials: list[Trial], folds: np.ndarray) -> np.ndarray:
    """Each user's NDCG under the trial that is best for the users of the other folds."""
    table = np.array([own.ndcgs for own in trials])
    picks = np.array([table[:, folds != fold].mean(axis=1).argmax() for fold in range(_FOLDS)])
    return table[picks[folds], np.arange(len(folds))]
