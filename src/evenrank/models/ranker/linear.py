"""The default solver for linear models: sequential quadratic programming (SQP) on surrogate rates.

Pairwise rates depend only on the direction of the weights, so scores are held at unit variance and
cannot meet a target by shrinking. SQP minimises the loss with each 0/1 rate replaced by a linear
ramp. Between rounds, every surrogate rate is shifted to agree with its exact rate. A line search on
the exact rates alone then settles the last few pairs.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize, nnls

from evenrank.models.ranker.epigraph import epigraph_of
from evenrank.models.ranker.problem import ModelTrial, Search, TrainingProblem
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.scorer import linear_scores
from evenrank.runtime.blocks import spans

_RANKING_RIDGE, _REGRESSION_RIDGE = 1.0, 0.1  # the L2 penalty, in units of terms / rows
_WIDEST, _NARROWEST = 1.0, 0.2  # the ramp's half-width, in standard deviations of the scores
_SQP_STEPS = 60
_ROWS_FOR_A_MEDIAN = 32_768
_NEGLIGIBLE = 1e-7  # a monotone term's weight, times its spread, below which it is 0
# For each round, the share of the tolerance to aim at and the factor by which to narrow the ramp.
# The rounds end at the first whose exact gaps are within the tolerance.
_ROUNDS = [
    (0.98, 1),
    (0.95, 1),
    (0.9, 2),
    (0.85, 2),
    (0.8, 4),
    (0.75, 4),
    (0.7, 8),
    (0.5, 8),
    (0, 2),
]
_SEARCH_ANGLES = (0.12, 0.025, 0.005)  # radians either way, of each pass of the line search
# The exact rates are step functions. The steps matter on small data, where they are also cheap to
# count, so a pass of the line search tries as many points as this budget of rows allows.
_MOST_POINTS, _ROWS_A_PASS = 18, 200_000


class LinearSpace:
    """The solver's parametrisation: a linear model is a unit vector in whitened feature space.

    Features are whitened by their within-query covariance, so every unit direction gives scores of
    unit variance. Constant and collinear terms are dropped on the way.

    Args:
        problem: Gives the training rows.
        monotone: For each term, the sign that its weight must keep, or 0. Empty if all are free.

    Attributes:
        cone_normals: [signed term, dimension]. The directions that keep the signs are those with
            `cone_normals @ direction >= 0`.
        width: The half-width of the ramp that suits this much data.
    """

    def __init__(self, problem: TrainingProblem, monotone: Sequence[int] = ()) -> None:
        self._train = train = problem.train
        self._regression = problem.regression
        n_rows, n_features = train.features.shape
        # Only differences within a query order its rows, but a regression also needs the rest.
        opens_list = train.queries[1:] != train.queries[:-1]
        starts = np.flatnonzero(np.r_[True, opens_list & (not problem.regression)])
        sizes = np.diff(starts, append=n_rows)
        sums, lists = np.add.reduceat(train.features, starts), np.arange(len(sizes)).repeat(sizes)
        self._mean, self._list_means = sums.sum(axis=0) / n_rows, sums / sizes[:, None]
        covariance = _covariance(train.features, lists, self._list_means)
        rows = np.arange(min(n_rows, _ROWS_FOR_A_MEDIAN))
        if n_rows > len(rows):
            rows = np.sort(np.random.default_rng(0).integers(n_rows, size=len(rows)))
        self._typical_rows, self._their_lists = rows, lists[rows]
        self._spread = spread = np.sqrt(np.diag(covariance))
        inverse = np.divide(1, spread, out=np.zeros(n_features), where=spread > 1e-9)
        variances, axes = np.linalg.eigh(covariance * inverse * inverse[:, None])
        kept = variances > 1e-9
        self._basis = inverse[:, None] * axes[:, kept] / np.sqrt(variances[kept])
        self._signs = np.array(monotone or [0] * n_features)
        cone_normals = (self._signs * spread)[:, None] * self._basis
        self.cone_normals = cone_normals[cone_normals.any(axis=1)]
        density = kept.sum() / n_rows
        strength = _REGRESSION_RIDGE if problem.regression else _RANKING_RIDGE
        self._ridge = strength * density / variances[kept]
        # A narrow ramp follows the true rates closely, but overfits when rows are few.
        self.width = float(np.clip(2 * density ** (1 / 3), _NARROWEST, _WIDEST))
        self._correlations = train.labels @ train.features @ self._basis / n_rows

    def start(self) -> np.ndarray:
        """The first direction: ridge least squares, on the labels or on the pairs' order."""
        moments = self._correlations
        if not self._regression:
            table, features = self._train.table, self._train.features
            differences = table.window_sums(features, np.zeros_like(self._mean), 0, 0)[2]
            moments = table.matrix[ERROR] @ differences @ self._basis
        direction = moments / (1 + self._ridge)
        return _unit(direction if direction.any() else np.ones_like(direction))

    def coefficients(self, direction: np.ndarray) -> np.ndarray:
        """A direction's weights on the encoded terms, followed by the intercept: [term + 1].

        A regression's weights are scaled to the least squared error.
        """
        weights = self._basis @ direction
        if len(self.cone_normals):
            # Rounding leaves a weight that is held at 0 on either side of it.
            weights[(self._signs != 0) & (self._signs * self._spread * weights < _NEGLIGIBLE)] = 0
        if self._regression:
            weights = weights * max(self._correlations @ direction, 0)
        return np.append(weights, -self._mean @ weights)

    def try_direction(self, search: Search, direction: np.ndarray) -> ModelTrial:
        """Make a direction monotone and of unit length, and add its model to the search."""
        if (self.cone_normals @ direction < 0).any():  # Project onto the monotone cone.
            direction = direction + nnls(self.cone_normals.T, -direction)[0] @ self.cone_normals
            direction = direction * (np.linalg.norm(direction) > _NEGLIGIBLE)
        direction = _unit(direction)
        scores = linear_scores(search.problem.judging_sample.features, self.coefficients(direction))
        return search.add(scores, weights=direction)

    def smooth(
        self, near: np.ndarray, width: float
    ) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The surrogate problem around the direction `near`, as a function of a direction.

        The function returns the values [1 + rate] and their Jacobian [1 + rate, dimension]. The
        first value is the part of the loss that is no rate: the ridge penalty, and a regression's
        squared error. The rest are the ramp rates. `width` is in robust standard deviations of the
        scores at `near`, so that outliers do not move it.
        """
        weights = self._basis @ near
        scores = self._train.features.take(self._typical_rows, axis=0) @ weights
        deviations = np.abs(scores - (self._list_means @ weights)[self._their_lists])
        deviations = deviations[deviations > 1e-12]
        # The median absolute deviation over 0.6745 estimates a standard deviation.
        width *= float(np.median(deviations)) / 0.6745 if len(deviations) else 1

        @lru_cache(maxsize=2)
        def evaluate(key: bytes) -> tuple[np.ndarray, np.ndarray]:
            point = np.frombuffer(key)
            unit = _unit(point)
            rates, slopes = self._train.table.ramp(self._train.features, self._basis @ unit, width)
            loss, gradient = self._ridge @ unit**2, 2 * self._ridge * unit
            if self._regression:
                # The squared error is 1 − correlation². Its tangent at the best fit has the same
                # constrained minimum, and keeps a slope where the correlation is 0.
                slope = 2 * np.linalg.norm(self._correlations)
                loss = slope * (loss - self._correlations @ unit)
                gradient = slope * (gradient - self._correlations)
            jacobian = np.vstack([gradient, slopes @ self._basis])
            jacobian -= np.outer(jacobian @ unit, unit)  # The length of `point` changes nothing.
            return np.append(loss, rates), jacobian / np.linalg.norm(point)

        # SciPy asks for the objective, the constraints and their derivatives in separate calls.
        return lambda point: evaluate(point.tobytes())


def _covariance(features: np.ndarray, lists: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The within-list covariance [term, term], given each row's list and the lists' `means`."""
    total = np.zeros((features.shape[1],) * 2)
    for start, stop in spans(len(features), 32_768):
        centred = features[start:stop] - means.take(lists[start:stop], axis=0)
        total += centred.T @ centred
    return total / len(features)


def fit_unconstrained(space: LinearSpace, search: Search) -> None:
    """Add the least-squares model to the search and, for a ranker, the one of least ramp error."""
    direction = space.try_direction(search, space.start()).weights
    if not search.problem.regression and len(direction) > 1 and direction.any():
        space.try_direction(
            search, _solve_smooth(space, search.problem, direction, space.width, None, 0)
        )


def fit_constrained(space: LinearSpace, search: Search) -> None:
    """Add constrained models to a search whose first trial is the unconstrained model."""
    problem, origin = search.problem, search.trials[0].weights
    if len(origin) < 2 or not origin.any():
        return
    # A wide ramp has few local minima, so it goes first.
    current = space.try_direction(search, _solve_smooth(space, problem, origin, _WIDEST, None, 1))
    for tolerance_share, narrowing in _ROUNDS:
        width = space.width / narrowing
        direction = _solve_smooth(space, problem, current.weights, width, current, tolerance_share)
        current = space.try_direction(search, direction)
        if search.meets_target(current.performance):
            break
    _search_line(space, search, origin)


def minimise_lagrangian(
    space: LinearSpace, start: np.ndarray, multipliers: np.ndarray
) -> np.ndarray:
    """The direction near `start` that minimises the surrogate loss + `multipliers` · rates."""
    smooth, weights = space.smooth(start, space.width), np.append(1, multipliers)

    def lagrangian(point: np.ndarray) -> tuple[float, np.ndarray]:
        values, jacobian = smooth(point)
        return weights @ values, weights @ jacobian

    return minimize(
        lagrangian, start, jac=True, method="L-BFGS-B", options={"maxfun": _SQP_STEPS}
    ).x


def _solve_smooth(
    space: LinearSpace,
    problem: TrainingProblem,
    start: np.ndarray,
    width: float,
    anchor: ModelTrial | None,
    tolerance_share: float,
) -> np.ndarray:
    """Run SQP from `start` on the surrogate problem, and return the direction that it finds.

    Each surrogate rate is shifted to equal the `anchor`'s exact rate at `start`. If SQP breaks
    down, the result is `start`.
    """
    smooth, size = space.smooth(start, width), len(start)
    epigraph = epigraph_of(problem, tolerance_share)
    rates = smooth(start)[0][1:]
    shift = np.zeros_like(rates) if anchor is None else anchor.performance.rates - rates
    slack = epigraph.slack + epigraph.on_rates @ shift
    rates, tolerance = rates + shift, tolerance_share * problem.tolerance
    excess = max([0.0, *(np.ptp(rates[family]) - tolerance for family in problem.gap_families)])
    centres = [(rates[family].max() + rates[family].min()) / 2 for family in problem.gap_families]
    for family in problem.ratio_families:
        centres.append(rates[family].max())
        excess = max(
            excess, problem.least_ratio(tolerance_share) * centres[-1] - rates[family].min()
        )

    def margins(point: np.ndarray) -> np.ndarray:
        return (
            epigraph.on_rates @ smooth(point[:size])[0][1:]
            + epigraph.on_auxiliary @ point[size:]
            + slack
        )

    def margin_slopes(point: np.ndarray) -> np.ndarray:
        return np.hstack([epigraph.on_rates @ smooth(point[:size])[1][1:], epigraph.on_auxiliary])

    inequalities = [{"type": "ineq", "fun": margins, "jac": margin_slopes}]
    if len(space.cone_normals):
        cone_normals = np.pad(space.cone_normals, ((0, 0), (0, len(epigraph.cost))))
        inequalities.append(
            {"type": "ineq", "fun": cone_normals.dot, "jac": lambda _: cone_normals}
        )
    solution = minimize(
        lambda point: smooth(point[:size])[0][0] + epigraph.cost @ point[size:],
        np.r_[start, excess, rates[problem.robust_rates].max(), centres],
        jac=lambda point: np.append(smooth(point[:size])[1][0], epigraph.cost),
        method="SLSQP",
        bounds=[(None, None)] * size + epigraph.bounds,
        constraints=inequalities,
        options={"maxiter": _SQP_STEPS, "ftol": 1e-5},
    ).x[:size]
    return (
        solution
        if np.isfinite(solution).all() and np.linalg.norm(solution) > _NEGLIGIBLE
        else start
    )


def _search_line(space: LinearSpace, search: Search, origin: np.ndarray) -> None:
    """Grid search, on exact rates, along the great circle through the best model and `origin`.

    `origin` is the unconstrained direction. Each pass is narrower, around the best angle so far.
    """
    n_points = min(_ROWS_A_PASS // len(search.problem.judging_sample.labels), _MOST_POINTS) // 2 * 2
    centre, best = search.best().weights, search.sort_key(search.best())
    reaches = list(_SEARCH_ANGLES)
    if not search.meets_target(search.best().performance):
        n_points, reaches = max(2 * n_points, 6), [0.5, *_SEARCH_ANGLES]
    across = origin - (origin @ centre) * centre
    if n_points < 4 or np.linalg.norm(across) < 1e-9:
        return
    across, best_angle = _unit(across), 0.0
    for reach in reaches:
        for angle in best_angle + np.linspace(-reach, reach, n_points):
            turned = np.cos(angle) * centre + np.sin(angle) * across
            if (sort_key := search.sort_key(space.try_direction(search, turned))) < best:
                best_angle, best = angle, sort_key


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)
