"""`FairObjective`: the Lagrangian of our trees, as a custom objective for the user's own model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.parsing.values import numbers
from evenrank.data.roles import Outcomes
from evenrank.errors import InputError, check_number, note
from evenrank.fairness.target import TargetLike
from evenrank.models.ranker.arguments import (
    ColumnLike,
    ColumnsLike,
    RowArguments,
    RowCount,
    check_aligned,
    check_scores_aligned,
    row_index,
)
from evenrank.models.ranker.bounds import sample_bounds, supported_bounds
from evenrank.models.ranker.callback import (
    BoosterDataset,
    RoundCounter,
    as_scores,
    check_labels,
    check_queries,
    is_dataset,
    refuse_weights,
)
from evenrank.models.ranker.cautions import data_notes
from evenrank.models.ranker.click_noise import click_errors
from evenrank.models.ranker.folds import sampling_keys
from evenrank.models.ranker.impact import gap_within_lists, refuse_short_lists
from evenrank.models.ranker.lagrangian import Lagrangian
from evenrank.models.ranker.losses import Gradients
from evenrank.models.ranker.multipliers import TOLERANCE_SHARE, Multipliers
from evenrank.models.ranker.parameters import AUTO, RankerParameters
from evenrank.models.ranker.problem import ModelTrial, Sample, Search, TrainingProblem
from evenrank.models.ranker.rates import ERROR, RateTable
from evenrank.models.ranker.results import HELD_OUT, TRAIN
from evenrank.models.ranker.settings import check_settings
from evenrank.models.ranker.small_groups import without_small_groups
from evenrank.models.ranker.stated_target import StatedTarget, state_target
from evenrank.models.ranker.training_data import no_pairs, read_rows
from evenrank.models.ranker.unknown_rows import add_unknown
from evenrank.models.ranker.verdict import attribute_names, satisfied, target_checks
from evenrank.reasons import Reason

_HELD_OUT_HESSIAN = 1e-12  # as good as none, but above 0, since a caller may divide by it
_TRAINED_ERROR = 0.4  # first scores that misorder fewer pairs come from a trained model
_PICKLED = ("target_", "set_aside_", "satisfied_", "checks_", "gap_bounds_", "_best")


class FairObjective:
    """A ranking loss under fairness constraints, for LightGBM, XGBoost or any gradient method.

    Call it once a round with the scores of all rows. It measures their gaps, updates its Lagrange
    multipliers, and returns the gradient and the Hessian's diagonal. Afterwards, keep the model's
    first `best_round_` rounds, and give that model's scores to `judge` for a verdict.

    A pickle of it, or of a model that holds it, has its results and none of its rows.

    Args:
        y: The labels [row], in the order of the model's rows.
        target: As for `FairRanker`. An objective sees no table, so the columns that the target
            names have to be given as values.
        query, group, user_group, attribute, unknown: As for `FairRanker.fit`, as values.
        favorable: The good values of `y`. The model's own labels have to be 1 for those and 0 for
            the rest, since its metrics and early stopping take the higher label as the better.
        item, position, propensity, impression: The same, for a click log. No rows are merged.
        constraint, tolerance, min_impact, k, min_group_share, whole_pool, n_jobs: As for
            `FairRanker`. Keeping the group out of the features is up to you.
        trust_features: Your word that no feature is derived from the label. Without it, scores
            that order nearly every pair rightly cannot pass.
        held_out: Rows that get no gradient, as a share of the queries or a mask [row]. They update
            the multipliers, choose `best_round_` and are judged. With 0 the training rows are,
            on which a booster cannot pass.
        random_state: Seeds the choice of held-out queries.

    Attributes:
        target_: The `Target`, with the keywords applied and "auto" filled in.
        set_aside_: The `role` and `group` of each group under `min_group_share`.
        satisfied_: Whether the model that `judge` saw meets the target. It is None before that,
            again once training goes on, and if there is no constraint.
        checks_: As `FairRanker.checks_`, each with the `rows` that it is about: "held_out" or
            "train". It is empty while `satisfied_` is None.
        gap_bounds_: As `FairRanker.gap_bounds_`, from the held-out rows that `judge` saw.

    Example:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X, sex = rng.normal(size=(2000, 3)), rng.choice(["f", "m"], 2000)
        >>> y = X[:, 0] + rng.normal(size=2000) > 0
        >>> objective = FairObjective(y, query=np.arange(2000) // 20, group=sex, tolerance=0.05)
        >>> weights = [np.zeros(3)]
        >>> for _ in range(20):
        ...     gradient, hessian = objective(X @ weights[-1])
        ...     weights.append(weights[-1] - X.T @ gradient / len(X))
        >>> objective.judge(X @ weights[objective.best_round_])
        True
    """

    satisfied_: bool | None
    checks_: list[dict[str, Any]]
    gap_bounds_: dict[str, float | None]

    def __init__(
        self,
        y: ArrayLike,
        *,
        target: TargetLike | None = None,
        query: ColumnLike | None = None,
        group: ColumnsLike | None = None,
        constraint: str | Sequence[str] | None = AUTO,
        tolerance: float | None = None,
        min_impact: float | None = None,
        k: int | None = None,
        min_group_share: float | None = None,
        whole_pool: bool | None = None,
        trust_features: bool = False,
        unknown: str | int | Sequence[str | int] | None = None,
        favorable: Outcomes | None = None,
        user_group: ColumnsLike | None = None,
        attribute: ColumnLike | None = None,
        item: ColumnLike | None = None,
        position: ColumnLike | None = None,
        propensity: ColumnLike | None = None,
        impression: ColumnLike | None = None,
        held_out: float | ArrayLike = 0.2,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        parameters = RankerParameters(
            target=target,
            constraint=constraint,
            tolerance=tolerance,
            min_impact=min_impact,
            k=k,
            min_group_share=min_group_share,
            whole_pool=whole_pool,
            trust_features=trust_features,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        arguments = RowArguments(
            y=y,
            query=query,
            group=group,
            user_group=user_group,
            attribute=attribute,
            item=item,
            position=position,
            propensity=propensity,
            impression=impression,
        )
        if not np.ndim(y):
            raise InputError("y must hold a label for each row")
        by_row = arguments.by_row() | {"held_out": held_out}
        check_aligned(by_row)
        self._row_index = row_index(by_row)
        count = RowCount(np.shape(y)[0], "y")
        named = arguments.roles(y).overridden({"unknown": unknown, "favorable": favorable})
        stated = state_target(
            parameters, named, arguments.given_roles(), label_name=arguments.label_name
        )
        examples = _read(arguments, count, stated)
        labels = stated.labels(count.column(y, "y"))[0]
        self._labels = np.nan_to_num(numbers(labels, allow_missing=True))
        stated.refuse_expressions(
            "prepare the rows first, and give target.replace(where=None, derive=None)"
        )
        set_aside, examples, _ = without_small_groups(stated.target, examples)
        settings = check_settings(parameters, stated, examples, regression=False)
        self.target_, self.set_aside_ = settings.target, [entry._asdict() for entry in set_aside]
        self._examples, self._seed = examples, settings.solver.seed
        self._trust_features = settings.trust_features
        # The losses need rows sorted by query and label. `_order` takes the user's rows there.
        self._order = np.lexsort((np.asarray(examples.labels), examples.queries))
        self._table = settings.rate_table(examples.take(self._order))
        refuse_short_lists(self._table.top, "training")
        self._is_held_out = _held_out_rows(held_out, self._table, self._order, self._seed)
        self._has_user_mask = not isinstance(held_out, Real)
        train, validation = _sample(self._table, ~self._is_held_out, "training"), None
        if self._has_user_mask or held_out != 0:
            validation = _sample(self._table, self._is_held_out, "held-out")
        problem = TrainingProblem(
            train=train,
            validation=validation,
            regression=False,
            constraints=settings.constraints,
            robust=(),
            tolerance=stated.tolerance,
            min_impact=settings.min_impact,
        )
        self._search = Search(problem, tolerance_share=TOLERANCE_SHARE)
        self._search_with_margin = Search(problem.with_margin(), tolerance_share=TOLERANCE_SHARE)
        self._best: ModelTrial | None = None
        self._rounds = RoundCounter(len(examples))
        self._doubt: Reason | None = None if self._has_user_mask else reasons.NO_ROUND_SEEN
        self._restart()
        self._forget_verdict()
        for message in data_notes(settings, examples):
            note(message)

    def __call__(
        self,
        scores: ArrayLike,
        data: BoosterDataset | ArrayLike | None = None,
        # LightGBM's wrapper passes these only to four parameters, and XGBoost's only to this name.
        sample_weight: ArrayLike | None = None,
        query_sizes: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run one round: measure the scores, update the multipliers, and differentiate.

        Args:
            scores: The model's present scores [row] of all rows, in the order of `y`.
            data: The booster's dataset, which is checked against `y` and `query`. The boosters'
                scikit-learn wrappers pass (labels, scores) instead, which works too.
            sample_weight: A wrapper's row weights. They are refused unless all are equal.
            query_sizes: A wrapper's queries, which are checked against `query`.

        Returns:
            The gradient [row] and the Hessian's diagonal [row]. Held-out rows have no gradient.

        Example:
            >>> import numpy as np
            >>> objective = FairObjective([1, 0], constraint=None, held_out=0)
            >>> gradient, hessian = objective([0.0, 0.0])
            >>> np.sign(gradient)
            array([-1.,  1.])
        """
        self._require_rows()
        self._forget_verdict()
        n_rows = len(self._order)
        if is_dataset(data):
            checked = as_scores(scores, n_rows)
            check_labels(data.get_label(), self._labels, self._examples.outcomes)
            sample_weight, query_sizes = data.get_weight(), data.get_group()
        elif data is None:
            checked = as_scores(scores, n_rows)
            check_scores_aligned(scores, self._row_index)
        else:
            check_labels(as_scores(scores, n_rows), self._labels, self._examples.outcomes)
            checked = as_scores(data, n_rows)
        check_queries(query_sizes, self._examples)
        refuse_weights(sample_weight)
        rounds = self._rounds.count(checked, data)
        sorted_scores = checked[self._order].astype(float, copy=False)
        trial = self._record_round(sorted_scores, rounds, is_booster=data is not None)
        self._multipliers.update(trial.performance.rates)
        is_fitted = ~self._is_held_out
        gradients = self._lagrangian.gradients(sorted_scores[is_fitted], self._multipliers)
        return _scatter(gradients, self._order[is_fitted], n_rows)

    def batch(self, scores: ArrayLike, rows: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate a mini-batch, at the multipliers of the last full call.

        Args:
            scores: The scores of the batch's rows.
            rows: Their indices in `y`. A batch should hold whole queries.

        Returns:
            The gradient and the Hessian's diagonal, in the order of `rows`.

        Example:
            >>> import numpy as np
            >>> y, query = [1, 0, 0, 1], [1, 1, 2, 2]
            >>> objective = FairObjective(y, query=query, constraint=None, held_out=0)
            >>> np.sign(objective.batch([0.0, 0.0], rows=[2, 3])[0])
            array([ 1., -1.])
        """
        self._require_rows()
        self._forget_verdict()
        indices, n_rows = np.asarray(rows), len(self._order)
        is_valid = indices.ndim == 1 and indices.dtype.kind in "iu" and len(indices)
        if not (is_valid and indices.min() >= 0 and indices.max() < n_rows):
            raise InputError(f"rows must be a list of row numbers from 0 to {n_rows - 1:,}")
        checked, places = as_scores(scores, len(indices)).astype(float), self._places[indices]
        order = np.argsort(places)
        order = order[~self._is_held_out[places[order]]]
        gradients = Gradients(np.zeros(0), np.zeros(0))
        if len(order):
            lagrangian = Lagrangian(self._table.of_parts([places[order]]), self._seed)
            gradients = lagrangian.gradients(checked[order], self._multipliers)
        if self._doubt == reasons.NO_ROUND_SEEN:
            self._doubt = None
        return _scatter(gradients, order, len(indices))

    def judge(self, scores: ArrayLike) -> bool | None:
        """Judge the model that you keep, on the held-out rows, and set `satisfied_` and `checks_`.

        The rounds of a training cannot tell which model that is: early stopping drops some, and
        DART shows each with trees left out.

        Args:
            scores: That model's scores [row] of all rows, in the order of `y`.

        Returns:
            `satisfied_`.

        Example:
            >>> import numpy as np
            >>> rng = np.random.default_rng(0)
            >>> skill, sex = rng.normal(size=2000), rng.choice(["f", "m"], 2000)
            >>> y, query = skill + rng.normal(size=2000) > 0, np.arange(2000) // 20
            >>> objective = FairObjective(y, query=query, group=sex, held_out=query < 50)
            >>> objective.judge(skill + (sex == "m"))
            False
            >>> [(check["metric"], check["verdict"], check["rows"]) for check in objective.checks_]
            [('cross_group_gap', 'fail', 'held_out')]
        """
        self._require_rows()
        self._forget_verdict()
        problem = self._search.problem
        judged = self._judged(as_scores(scores, len(self._order))[self._order].astype(float))
        check_scores_aligned(scores, self._row_index)
        performance = problem.assess(problem.judging_sample, judged)
        table = problem.judging_sample.table
        result = table.describe(performance.rates, problem.constraints, problem.min_impact)
        if table.examples.propensities:
            result["click_errors"] = click_errors(table, judged, problem.constraints)
        add_unknown(result, table, judged)
        checks = target_checks(
            {TRAIN: result},
            self.target_,
            attribute_names(self._examples, problem.constraints),
            useful=self._search.is_useful(performance),
            trust_features=self._trust_features,
            doubt=self._doubt or gap_within_lists(table, judged, problem.min_impact),
        )
        self.gap_bounds_ = dict.fromkeys(problem.constraints)
        if problem.validation:  # Fitted rows support no limit.
            of_gaps = replace(problem, min_impact=None)
            estimate = partial(sample_bounds, of_gaps, problem.validation, judged, self._seed)
            self.gap_bounds_ = supported_bounds(of_gaps, checks, estimate)
        rows = HELD_OUT if problem.validation else TRAIN
        self.checks_ = [check.record() | {"rows": rows} for check in checks]
        self.satisfied_ = satisfied(checks)
        return self.satisfied_

    def __deepcopy__(self, memo: object) -> Self:
        """LightGBM copies its parameters, and the caller has to see what the training did."""
        return self

    def __getstate__(self) -> dict[str, object]:
        """A scikit-learn wrapper keeps its objective, whose rows must not travel with the model."""
        return {name: getattr(self, name, None) for name in _PICKLED}

    @property
    def best_round_(self) -> int:
        """The round of this training whose model did best on the judging rows.

        Returns:
            How many rounds to keep. It is 0 until the scores after a round have been seen.

        Example:
            >>> objective = FairObjective([1, 0], constraint=None, held_out=0)
            >>> for scores in ([0.0, 0.0], [1.0, 0.0], [0.0, 1.0]):
            ...     _ = objective(scores)
            >>> objective.best_round_
            1
        """
        return self._best.n_rounds if self._best else 0

    @property
    def held_out_(self) -> np.ndarray:
        """The rows that get no gradient.

        Returns:
            A mask [row], which another objective takes as `held_out` to go on with the same model.

        Example:
            >>> FairObjective([1, 0], constraint=None, held_out=0).held_out_
            array([False, False])
        """
        self._require_rows()
        return self._is_held_out[self._places]

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each of the user's rows is among the sorted ones."""
        return np.argsort(self._order)

    def _judged(self, sorted_scores: np.ndarray) -> np.ndarray:
        """The scores of the judging sample, from those of all rows."""
        return (
            sorted_scores[self._is_held_out] if self._search.problem.validation else sorted_scores
        )

    def _record_round(self, sorted_scores: np.ndarray, rounds: int, is_booster: bool) -> ModelTrial:
        """Measure the model of this many `rounds`, and keep it if it is the best so far."""
        problem = self._search.problem
        judged = self._judged(sorted_scores)
        trial = ModelTrial(problem.assess(problem.judging_sample, judged), n_rounds=rounds)
        if rounds == 0:
            self._restart()
            self._doubt = self._fitted_rows_doubt(trial) if is_booster else None
        # Both libraries read 0 rounds as all of them, so the start is kept only until a round ends.
        earlier = [self._best] if self._best and 0 < self._best.n_rounds <= rounds else []
        self._best = min([*earlier, trial], key=self._sort_key)
        return trial

    def _sort_key(self, trial: ModelTrial) -> tuple[int, int, float]:
        """Meeting the target comes first, then meeting it with a safety margin, then the loss."""
        return self._search.sort_key(trial)[0], *self._search_with_margin.sort_key(trial)

    def _restart(self) -> None:
        self._multipliers = Multipliers(self._search_with_margin.problem)
        self._lagrangian = Lagrangian(self._search.problem.train.table, self._seed)

    def _fitted_rows_doubt(self, start: ModelTrial) -> Reason | None:
        """Why a booster that has these first scores may have fitted the rows that judge it."""
        if not self._search.problem.validation:
            return reasons.NOTHING_HELD_OUT
        is_trained = start.performance.rates[ERROR] < _TRAINED_ERROR
        return reasons.STARTED_TRAINED if is_trained and not self._has_user_mask else None

    def _forget_verdict(self) -> None:
        self.satisfied_, self.checks_, self.gap_bounds_ = None, [], {}

    def _require_rows(self) -> None:
        if "_examples" not in vars(self):
            raise InputError(
                "this FairObjective was pickled, which leaves out its rows since they are personal "
                "data; make a new one, in the process that trains"
            )


def _read(arguments: RowArguments, count: RowCount, stated: StatedTarget) -> Candidates:
    """The rows in the model's order, which rules out merging an item that repeats."""
    if not count.n_rows:
        raise InputError("y has no rows")
    roles = stated.read_roles
    if stated.given:
        # An objective takes no users, so a target's column of users stands for its queries.
        roles = roles.overridden({"query": roles.query or roles.user}).without("user")
        arguments = arguments.filled_from(roles, None)
    examples = read_rows(arguments, count, stated)
    if examples.items is not None and not np.diff(np.sort(examples.pairs)).all():
        raise InputError(
            "an item repeats within a query; tell apart the times that its list was shown with "
            "impression=, and give a click on the row of its impression"
        )
    return stated.with_cuts(replace(examples, items=None))


def _held_out_rows(held_out: object, table: RateTable, order: np.ndarray, seed: int) -> np.ndarray:
    """A mask of the table's rows, which are the user's in this `order`."""
    if isinstance(held_out, Real):
        return sampling_keys(table, seed) < check_number("held_out", held_out, 0, 0.9)
    mask = np.asarray(held_out)
    if mask.dtype != bool or mask.shape != order.shape:
        raise InputError("held_out must be a share, or true or false for each row")
    return mask[order]


def _sample(table: RateTable, mask: np.ndarray, data_name: str) -> Sample:
    """Some of the table's rows. They have no features, which only the user's model sees."""
    part = table.of_parts([np.flatnonzero(mask)]) if mask.any() else None
    if not (part and part.n_pairs):
        raise InputError(f"{no_pairs(data_name, table.examples)}; see held_out= too")
    rows = part.examples
    return Sample(np.zeros((len(rows), 0)), np.asarray(rows.labels), rows.queries, part)


def _scatter(gradients: Gradients, rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Place the derivatives at these `rows` of arrays [n_rows]. The other rows are held out."""
    gradient, hessian = np.zeros(n_rows), np.full(n_rows, _HELD_OUT_HESSIAN)
    gradient[rows], hessian[rows] = gradients
    return gradient, hessian
