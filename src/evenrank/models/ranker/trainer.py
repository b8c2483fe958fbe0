"""Runs a solver: first without constraints, then with them, warm-started from that model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenrank.models.ranker import linear
from evenrank.models.ranker.mixture import best_mixture
from evenrank.models.ranker.multipliers import TOLERANCE_SHARE
from evenrank.models.ranker.problem import (
    ModelTrial,
    Performance,
    Sample,
    Search,
    SolverSettings,
    TrainingProblem,
)
from evenrank.models.ranker.proxy_lagrangian import run_proxy_lagrangian
from evenrank.models.ranker.scorer import Forest, Scorer
from evenrank.models.ranker.trees import Booster, Round, mean_trees

# Column generation stops after this many rounds, or at one that lowers the cost by less than this.
_NEW_MEMBER_ROUNDS, _LEAST_GAIN = 20, 2e-4


class Fit(NamedTuple):
    """The model that a solver chose, and what was measured of it."""

    scorer: Scorer
    performances: dict[str, Performance]  # on each of the problem's samples, the judging one last
    history: list[Performance]  # of every model tried, in order
    useful: bool  # see `Search.is_useful`
    judged_scores: Sequence[np.ndarray] = ()  # each mixture member's, on the judging sample

    @property
    def judged(self) -> Performance:
        """The performance on the judging sample."""
        return [*self.performances.values()][-1]


class Trainer:
    """Fits the unconstrained model when it is made, and a constrained one at each call of `fit`.

    Attributes:
        problem: The problem that was given, plus any out-of-fold sample that trees hold out.
        baseline: The unconstrained model.
    """

    def __init__(self, problem: TrainingProblem, solver: SolverSettings) -> None:
        if solver.kind == "trees":
            self._booster = Booster(problem, solver)
            problem = self._booster.problem
        self.problem, self._solver = problem, solver
        self._rounds: list[Round] = []
        search = Search(replace(problem, constraints=(), robust=(), min_impact=None))
        if solver.kind == "linear":
            self._space = linear.LinearSpace(problem, solver.monotone)
            linear.fit_unconstrained(self._space, search)
        elif solver.kind == "trees":
            self._rounds = self._booster.grow(search, [])[: search.best().n_rounds]
        else:
            run_proxy_lagrangian(search, solver)
        self._start = self._choose(search)
        baseline = self._finish(search, [self._start], np.ones(1), self._rounds)
        # Its search had no constraints, so the gaps of its history are filled in afterwards.
        history = [
            problem.performance(problem.judging_sample, step.loss, step.rates, step.tied)
            for step in baseline.history
        ]
        self.baseline = baseline._replace(history=history)

    def fit(self, tolerance: float, min_impact: float | None = None) -> Fit:
        """The best model found within these bounds. It is `baseline` if that already meets them."""
        problem = replace(self.problem, tolerance=tolerance, min_impact=min_impact)
        solver = self._solver
        start = self._start._replace(performance=self.baseline.judged)
        search, rounds = Search(problem.with_margin(), start, [start]), self._rounds
        if not problem.robust and problem.is_met_by(start.performance):
            return self.baseline
        if solver.kind == "linear":
            linear.fit_constrained(self._space, search)
        elif solver.kind == "trees":
            search.tolerance_share = TOLERANCE_SHARE
            rounds = self._booster.grow(search, rounds)
        else:
            search.trials.clear()
            run_proxy_lagrangian(search, solver)
        if search.problem is not problem and not search.meets_target(search.best().performance):
            # The safety margin is out of reach, so settle for the bound itself.
            search.problem = problem
            if solver.kind == "linear":
                linear.fit_constrained(self._space, search)
        if solver.mixture and not problem.can_mix:
            return self._finish(search, [search.best()], np.ones(1), rounds)
        if solver.mixture and solver.kind == "linear":
            self._generate_members(search)
        if solver.mixture and (mixture := best_mixture(search)):
            return self._finish(search, mixture.members, mixture.shares, rounds)
        return self._finish(search, [self._choose(search)], np.ones(1), rounds)

    def _choose(self, search: Search) -> ModelTrial:
        """The best trial. The proxy-Lagrangian keeps its last, as its paper's notebook does."""
        return search.trials[-1] if self._solver.kind == "proxy_lagrangian" else search.best()

    def _generate_members(self, search: Search) -> None:
        """Column generation: add the linear models that the mixture's dual values favour."""
        cost = np.inf
        for _ in range(_NEW_MEMBER_ROUNDS):
            if (mixture := best_mixture(search)) is None or mixture.cost > cost - _LEAST_GAIN:
                return
            cost = mixture.cost
            for member in mixture.members:
                found = linear.minimise_lagrangian(self._space, member.weights, mixture.multipliers)
                self._space.try_direction(search, found)

    def _finish(
        self, search: Search, members: list[ModelTrial], shares: np.ndarray, rounds: list[Round]
    ) -> Fit:
        """Build the scoring function of the chosen trials, and measure it on every sample."""
        scorer, samples = self._scorer(members, shares, rounds), self.problem.samples
        # Figures are those of the saved scoring function itself, whatever the solver believed.
        scores = {
            name: [
                self._booster.judged_scores(rounds[: trial.n_rounds])
                if sample is self.problem.out_of_fold
                else scorer.scores(sample.features, member)
                for member, trial in enumerate(members)
            ]
            for name, sample in samples.items()
        }
        return Fit(
            scorer,
            {name: self._expected(samples[name], scores[name], shares) for name in samples},
            [trial.performance for trial in search.trials],
            all(search.is_useful(member.performance) for member in members),
            [*scores.values()][-1],
        )

    def _scorer(self, members: list[ModelTrial], shares: np.ndarray, rounds: list[Round]) -> Scorer:
        n_trees, forest = np.zeros(len(members), np.int64), Forest.join([])
        coefficients = np.zeros((len(members), self.problem.train.features.shape[1] + 1))
        if self._solver.kind == "trees":
            n_trees[:] = [len(mean_trees(rounds[: trial.n_rounds])) for trial in members]
            forest = Forest.join(mean_trees(rounds[: max(trial.n_rounds for trial in members)]))
        elif self._solver.kind == "linear":
            coefficients[:] = [self._space.coefficients(trial.weights) for trial in members]
        else:
            coefficients[:] = [trial.weights for trial in members]
        return Scorer(shares, coefficients, n_trees, forest)

    def _expected(
        self, sample: Sample, scores: list[np.ndarray], shares: np.ndarray
    ) -> Performance:
        """A mixture's expected performance, from each member's `scores` [row]."""
        members = [self.problem.assess(sample, member_scores) for member_scores in scores]
        rates = shares @ np.array([member.rates for member in members])
        tied = float(shares @ np.array([member.tied for member in members]))
        loss = None
        if self.problem.regression:
            loss = float(shares @ np.array([member.loss for member in members]))
        return self.problem.performance(sample, loss, rates, tied)
