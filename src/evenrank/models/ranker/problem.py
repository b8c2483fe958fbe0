"""The constrained optimisation problem of a fit, and the choice among the models tried for it.

Every solver works the same way: it proposes models, `Search.add` measures each one exactly (0/1
rates, no smoothing), and `Search.best` picks the one to keep. A solver therefore cannot claim more
than its model reaches.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenrank.models.ranker.rates import ERROR, RateTable
from evenrank.models.ranker.results import OUT_OF_FOLD, TRAIN, VALIDATION
from evenrank.models.ranker.top_k import ALL_LISTS, SCOPES

# Among models that miss the target, one unit of excess gap costs this many units of loss.
MISS_PENALTY = 20.0
# The share of pairs that a useful model may tie: in all, and beyond the unconstrained model's.
_MOST_TIES, _EXTRA_TIES = 0.5, 0.05
_ROUNDING = 1e-13
MEETS_TARGET, MISSES_TARGET, NOT_USEFUL = range(3)  # the tiers of `Search.sort_key`
_NO_WEIGHTS = np.zeros(0)


class SolverSettings(NamedTuple):
    """Which solver runs, and its hyperparameters."""

    kind: str  # "linear", "trees" or "proxy_lagrangian"
    mixture: bool
    rounds: int
    learning_rate: float  # 0 lets trees set it by the number of rows
    max_leaves: int
    seed: int
    monotone: tuple[int, ...] = ()  # a sign for each encoded term, or empty


class Sample(NamedTuple):
    """A data set encoded for a solver, with its rows sorted by query and then by label."""

    features: np.ndarray  # [row, term]
    labels: np.ndarray  # [row]
    queries: np.ndarray  # [row]
    table: RateTable  # measures the rates of any scores of these rows


class Performance(NamedTuple):
    """The exact figures of one model on one sample."""

    loss: float  # pairwise error, the worst robust rate, or squared error over the label's variance
    rates: np.ndarray  # in the order of `RateTable.names`
    gaps: dict[str, float]  # by constraint; NaN where undefined
    tied: float  # the share of pairs with equal scores
    impact: float  # the lowest impact ratio; see `RateTable.impact`

    @property
    def worst_gap(self) -> float:
        """The largest defined gap, or 0 if there is none."""
        return max((value for value in self.gaps.values() if not np.isnan(value)), default=0.0)


@dataclass(frozen=True)
class TrainingProblem:
    """Minimise the loss on `train`, subject to fairness constraints on `judging_sample`.

    Attributes:
        train: The rows that give the gradients. A regression's labels are standardised.
        validation: The user's held-out rows, if any.
        regression: Whether the loss is squared error and not pairwise error.
        constraints: The pairwise constraints whose gaps must be at most `tolerance`.
        robust: The constraints whose largest rate a ranker minimises, beside the overall error.
        out_of_fold: Rows of `train`, each scored by trees that did not fit it.
        min_impact: The lower bound on every group's top-k impact ratio, if any.
    """

    train: Sample
    validation: Sample | None
    regression: bool
    constraints: tuple[str, ...]
    robust: tuple[str, ...]
    tolerance: float
    out_of_fold: Sample | None = None
    min_impact: float | None = None

    @property
    def judging_sample(self) -> Sample:
        """The rows that steer the fit and decide its verdict: held-out ones if there are any."""
        return self.validation or self.out_of_fold or self.train

    @property
    def samples(self) -> dict[str, Sample]:
        """The samples by their names in `results_`. The judging sample is the last."""
        named = {TRAIN: self.train, OUT_OF_FOLD: self.out_of_fold, VALIDATION: self.validation}
        return {name: sample for name, sample in named.items() if sample}

    @property
    def can_mix(self) -> bool:
        """Whether there are several queries. A mixture draws one of its models for each."""
        queries = (self.validation or self.train).queries
        return bool(queries[0] != queries[-1])

    @cached_property
    def gap_families(self) -> list[np.ndarray]:
        """For each gap between two or more defined rates, their positions among all rates."""
        families = [
            self._defined_rates(name, column)
            for name in self.constraints
            for column in self.train.table.columns(name)
        ]
        return [rates for rates in families if len(rates) > 1]

    @cached_property
    def ratio_families(self) -> list[np.ndarray]:
        """The positions of the selection rates whose ratios `min_impact` bounds.

        One family is over all lists. If some may be truncated, a second is over the complete ones.
        """
        if not (self.min_impact and (top := self.judging_sample.table.top)):
            return []
        scopes = SCOPES if top.truncation.needs_retest else [ALL_LISTS]
        return [rates for rates in map(self._defined_rates, scopes) if len(rates) > 1]

    @cached_property
    def robust_rates(self) -> np.ndarray:
        """The positions of the rates whose largest is a ranker's loss."""
        return np.concatenate([[ERROR], *map(self._defined_rates, self.robust)]).astype(int)

    def with_margin(self) -> "TrainingProblem":
        """The problem with `min_impact` raised by a standard error, but at most halfway to 1.

        A ratio that is fitted exactly to its bound is usually under the bound on new lists.
        """
        if not (self.min_impact and (top := self.judging_sample.table.top)):
            return self
        raised = min(self.min_impact + top.standard_error, self.least_ratio(0.5))
        return replace(self, min_impact=raised)

    def least_ratio(self, tolerance_share: float) -> float:
        """The impact ratio that lies this share of the way from 1 down to `min_impact`."""
        return 1 - tolerance_share * (1 - (self.min_impact or 0))

    def shortfall(self, performance: Performance) -> float:
        """How far the impact ratio is under its bound, or 0."""
        return max((self.min_impact or 0) - performance.impact, 0)

    def is_met_by(self, performance: Performance) -> bool:
        """Whether every gap and the impact ratio are within their bounds."""
        return performance.worst_gap <= self.tolerance and self.shortfall(performance) < _ROUNDING

    def assess(self, sample: Sample, scores: np.ndarray) -> Performance:
        """Measure the `scores` [row] of a sample."""
        rates, tied = sample.table.count(scores)
        loss = float(np.mean((scores - sample.labels) ** 2)) if self.regression else None
        return self.performance(sample, loss, rates, tied)

    def performance(
        self, sample: Sample, loss: float | None, rates: np.ndarray, tied: float
    ) -> Performance:
        """Derive gaps and impact ratio from `rates`. `loss` defaults to the worst robust rate."""
        loss = float(rates[self.robust_rates].max()) if loss is None else loss
        gaps = sample.table.gaps(rates, self.constraints)
        return Performance(loss, rates, gaps, tied, sample.table.impact(rates))

    def _defined_rates(self, constraint: str, column: str | None = None) -> np.ndarray:
        """A solver can only act on a rate that has pairs in both the samples that it uses."""
        in_training = self.train.table.defined(constraint, column)
        return np.intersect1d(in_training, self.judging_sample.table.defined(constraint, column))


class ModelTrial(NamedTuple):
    """A model that a solver tried, with its performance on the judging sample."""

    performance: Performance
    # A linear model: a unit direction in `LinearSpace`, or the proxy-Lagrangian's coefficients.
    weights: np.ndarray = _NO_WEIGHTS
    n_rounds: int = 0  # a boosted model: how many rounds it consists of


@dataclass
class Search:
    """The models tried for one problem, and the rule that picks the best of them.

    Attributes:
        baseline: The unconstrained model, or None while that is being fitted.
        tolerance_share: Among models that meet the target, any gap above this share of the
            tolerance is added to the loss. Below 1, that favours models with a safety margin.
    """

    problem: TrainingProblem
    baseline: ModelTrial | None = None
    trials: list[ModelTrial] = field(default_factory=list)
    tolerance_share: float = 1.0

    def add(
        self, scores: np.ndarray, *, weights: np.ndarray = _NO_WEIGHTS, n_rounds: int = 0
    ) -> ModelTrial:
        """Measure and record a model, given its `scores` [row] on the judging sample."""
        performance = self.problem.assess(self.problem.judging_sample, scores)
        self.trials.append(ModelTrial(performance, weights, n_rounds))
        return self.trials[-1]

    def best(self) -> ModelTrial:
        """The trial with the lowest `sort_key`."""
        return min(self.trials, key=self.sort_key)

    def is_useful(self, performance: Performance) -> bool:
        """Whether a model beats chance without many ties. Equal scores meet any constraint."""
        most_tied = self.baseline.performance.tied + _EXTRA_TIES if self.baseline else 1
        beats_chance = performance.rates[ERROR] < 0.5 - 1e-9
        return bool(beats_chance and performance.tied <= min(most_tied, _MOST_TIES))

    def meets_target(self, performance: Performance) -> bool:
        """Whether a model is useful and within every bound."""
        return self.is_useful(performance) and self.problem.is_met_by(performance)

    def sort_key(self, trial: ModelTrial) -> tuple[int, float]:
        """A trial's (tier, penalised loss). Lower is better.

        Models that meet the target come first, by loss. Useful ones that miss it follow, mostly by
        how far they miss. Models that are of no use come last.
        """
        performance = trial.performance
        if self.meets_target(performance):
            beyond = performance.worst_gap - self.tolerance_share * self.problem.tolerance
            return MEETS_TARGET, performance.loss + max(beyond, 0)
        if self.is_useful(performance):
            missed = performance.worst_gap
            if shortfall := self.problem.shortfall(performance):
                missed = max(missed, self.problem.tolerance) + shortfall
            return MISSES_TARGET, performance.loss + MISS_PENALTY * missed
        return NOT_USEFUL, performance.loss
