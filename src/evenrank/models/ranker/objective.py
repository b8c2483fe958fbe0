"""FairObjective: the loss and the prices of our trees, for a model that the user trains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from evenrank.data.candidates import Candidates
from evenrank.data.groups import as_names
from evenrank.data.parsing.values import numbers
from evenrank.errors import InputError, check_number, note
from evenrank.fairness.checks import Check, all_pass
from evenrank.models.ranker import verdict
from evenrank.models.ranker.caller import RoundCounter, as_scores, check_dataset, check_labels
from evenrank.models.ranker.estimators import FairRanker
from evenrank.models.ranker.examples import as_column, no_pairs, read_examples
from evenrank.models.ranker.fitting import data_notes
from evenrank.models.ranker.holdout import draw_lots
from evenrank.models.ranker.impact import refuse_short_lists
from evenrank.models.ranker.lagrangian import Lagrangian
from evenrank.models.ranker.logs import LogColumns
from evenrank.models.ranker.prices import AIM, Prices
from evenrank.models.ranker.problem import Attempt, Sample, Search, TrainingProblem
from evenrank.models.ranker.rates import ERROR, RateTable
from evenrank.models.ranker.settings import DEFAULT_TOLERANCE, check_settings
from evenrank.models.ranker.small_groups import without_small_groups

_NO_WEIGHT = 1e-12  # the curvature of a row that is held out: above 0, which a caller may divide by
_TRAINED_ERROR = 0.4  # first scores that misorder fewer pairs come from a trained model


class FairObjective:
    """A ranking loss under pairwise constraints, for LightGBM, XGBoost or any gradient method.

    Call it once a round with the scores [rows] of all rows, in the order of `y`. It judges them,
    moves its prices, and returns the gradient and the Hessian's diagonal, both [rows].

    Args:
        y, query, group, user_group, attribute, unknown: As for `FairRanker.fit`.
        item, position, propensity, impression: The same, for a log of clicks. No rows are merged.
        constraint, tolerance, min_impact, k, min_group_share: As for `FairRanker`. Keeping the
            group out of the features is up to you.
        held_out: Rows that get no gradient, as a share of the queries or a mask [rows]. They move
            the prices, choose `best_round_` and decide `satisfied_`. With 0, the training rows do.
        random_state: Seeds the choice of held-out queries.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X, sex = rng.normal(size=(2000, 3)), rng.choice(["f", "m"], 2000)
    >>> y = X[:, 0] + rng.normal(size=2000) > 0
    >>> objective = FairObjective(y, query=np.arange(2000) // 20, group=sex, tolerance=0.05)
    >>> weights = [np.zeros(3)]
    >>> for _ in range(20):
    ...     gradient, hessian = objective(X @ weights[-1])
    ...     weights.append(weights[-1] - X.T @ gradient / len(X))
    >>> objective.satisfied_, weights[objective.best_round_].shape
    (True, (3,))
    """

    def __init__(
        self,
        y: Any,
        *,
        query: Any = None,
        constraint: str | Sequence[str] | None = "auto",
        tolerance: float = DEFAULT_TOLERANCE,
        min_impact: float | None = None,
        k: int | None = None,
        min_group_share: float | None = None,
        unknown: Any = None,
        group: Any = None,
        user_group: Any = None,
        attribute: Any = None,
        item: Any = None,
        position: Any = None,
        propensity: Any = None,
        impression: Any = None,
        held_out: Any = 0.2,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        log = LogColumns(item, position, propensity, impression)
        unknown = as_names("unknown", unknown)
        examples = _read(y, log, unknown, query, group, attribute, user_group)
        self._labels = np.nan_to_num(numbers(as_column(y, "y", len(y)), allow_missing=True))
        ranker = FairRanker(
            constraint=constraint,
            tolerance=tolerance,
            min_impact=min_impact,
            k=k,
            min_group_share=min_group_share,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        aside, examples, _ = without_small_groups(ranker.get_params(), examples)
        self._examples, self.set_aside_ = examples, [own._asdict() for own in aside]
        settings = check_settings(ranker.get_params(), examples, regression=False)
        constraints, self._seed = settings.constraints, settings.method.seed
        tolerance = check_number("tolerance", tolerance, 0, 1)
        self._order = np.lexsort((np.asarray(examples.labels), examples.queries))
        rows, top = examples.take(self._order), settings.top_of(examples)
        self._table = RateTable(constraints, rows, settings.n_jobs, top)
        refuse_short_lists(self._table.top, "training")
        self._is_unseen = _unseen_rows(held_out, self._table, self._order, self._seed)
        self._knows_unseen = not isinstance(held_out, Real)
        train = _sample(self._table, ~self._is_unseen, "training")
        is_held = self._knows_unseen or held_out > 0
        unseen = _sample(self._table, self._is_unseen, "held-out") if is_held else None
        problem = TrainingProblem(
            train, unseen, False, constraints, (), tolerance, min_impact=settings.min_impact
        )
        self._search = Search(problem, aim=AIM)
        self._inside = Search(problem.with_margin(), aim=AIM)
        self._kept: Attempt | None = None  # its model is its number of rounds
        self._rounds = RoundCounter(len(examples))
        self._begin()
        for message in data_notes(ranker.get_params(), settings, examples):
            note(message)

    def __call__(self, scores: Any, data: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """`data` is a booster's dataset. Its scikit-learn wrapper passes (labels, scores)."""
        is_dataset = hasattr(data, "get_label")
        if data is not None and not is_dataset:
            labels, scores = scores, data
            check_labels(as_scores(labels, len(self._order)), self._labels)
        scores = as_scores(scores, len(self._order))
        if is_dataset:
            check_dataset(data, self._labels, self._examples)
        rounds = self._rounds.count(scores, data)
        scores = scores[self._order].astype(float, copy=False)
        problem = self._search.problem
        judged = scores[self._is_unseen] if problem.validation else scores
        attempt = Attempt(rounds, problem.assess(problem.judge, judged))
        if not rounds:
            self._begin()
            for message in self._cautions(attempt) if data is not None else ():
                note(message)
        elif rounds == 1 and (noise := verdict.click_noise(problem, judged, problem.tolerance)):
            note(noise)
        # Both libraries read 0 rounds as all of them, so the start is kept only until a round ends.
        earlier = [self._kept] if self._kept and 0 < self._kept.model <= rounds else []
        self._kept = min([*earlier, attempt], key=self._merit)
        self._prices.move(attempt.performance.rates)
        fitted = ~self._is_unseen
        parts = self._lagrangian.gradients(scores[fitted], self._prices)
        return _spread(parts, self._order[fitted], len(scores))

    def batch(self, scores: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Hessian of some whole queries, at the prices of the last full call.

        `rows` are their numbers in `y`, and `scores` theirs. Nothing is judged.
        """
        rows, n_rows = np.asarray(rows), len(self._order)
        is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows)
        if not (is_valid and rows.min() >= 0 and rows.max() < n_rows):
            raise InputError(f"rows must be a list of row numbers from 0 to {n_rows - 1:,}")
        scores, places = as_scores(scores, len(rows)).astype(float), self._places[rows]
        order = np.argsort(places)
        order = order[~self._is_unseen[places[order]]]
        if not len(order):
            return _spread(np.zeros((2, 0)), order, len(rows))
        lagrangian = Lagrangian(self._table.of_parts([places[order]]), self._seed)
        return _spread(lagrangian.gradients(scores[order], self._prices), order, len(rows))

    def __deepcopy__(self, memo: Any) -> Self:
        """LightGBM copies its parameters, and the caller has to see what the training did."""
        return self

    @property
    def best_round_(self) -> int:
        """How many of this training's rounds to keep."""
        return int(self._kept.model) if self._kept else 0

    @property
    def satisfied_(self) -> bool:
        """Whether the model of `best_round_` rounds is shown to meet the target."""
        return self.best_round_ > 0 and all_pass(self._judged_checks())

    @property
    def checks_(self) -> list[dict[str, Any]]:
        """Each check at `best_round_`. Its `rows` are "held_out" or "train"."""
        rows = "held_out" if self._search.problem.validation else "train"
        return [check.record() | {"rows": rows} for check in self._judged_checks()]

    @cached_property
    def _places(self) -> np.ndarray:
        return np.argsort(self._order)

    def _merit(self, attempt: Attempt) -> tuple[int, int, float]:
        return self._search.merit(attempt)[0], *self._inside.merit(attempt)

    def _begin(self) -> None:
        self._prices = Prices(self._inside.problem)
        self._lagrangian = Lagrangian(self._search.problem.train.table, self._seed)

    def _cautions(self, start: Attempt) -> Iterator[str]:
        """What a booster's user has to know to read the verdict rightly."""
        if start.performance.rates[ERROR] < _TRAINED_ERROR and not self._knows_unseen:
            yield (
                "training starts from a model's scores, so best_round_ counts only the rounds that "
                "are added. If that model was fitted to these rows, its gaps on new ones may be "
                "wider than satisfied_ says: pass held_out= a mask of rows that it has not seen"
            )
        elif not self._search.problem.validation:
            yield (
                "with held_out=0, satisfied_ is about the training rows, which trees can learn by "
                "heart; audit the model on new ones"
            )

    def _judged_checks(self) -> list[Check]:
        if not self._kept:
            return []
        problem, (rounds, performance) = self._search.problem, self._kept
        target = problem.constraints, problem.min_impact
        checks = verdict.target_checks(
            {"train": problem.judge.table.describe(performance.rates, *target)},
            problem.tolerance,
            verdict.attribute_names(self._examples, problem.constraints),
            useful=self._search.is_useful(performance),
        )
        doubt = None if rounds else "the scores after a round have not been seen"
        return [replace(own, doubt=own.doubt or doubt) for own in checks]


def _unseen_rows(held_out: Any, table: RateTable, order: np.ndarray, seed: int) -> np.ndarray:
    """A mask of the table's rows, which are the user's in this `order`."""
    if isinstance(held_out, Real):
        return draw_lots(table, seed) < check_number("held_out", held_out, 0, 0.9)
    mask = np.asarray(held_out)
    if mask.dtype != bool or mask.shape != order.shape:
        raise InputError("held_out must be a share, or true or false for each row")
    return mask[order]


def _sample(table: RateTable, rows: np.ndarray, role: str) -> Sample:
    """Without features, which only the user's model sees."""
    part = table.of_parts([np.flatnonzero(rows)]) if rows.any() else None
    if not (part and part.n_pairs):
        raise InputError(f"{no_pairs(role, table.examples)}; see held_out= too")
    own = part.examples
    return Sample(np.zeros((len(own), 0)), np.asarray(own.labels), own.queries, part)


def _read(y: Any, log: LogColumns, unknown: Sequence[str], *others: Any) -> Candidates:
    if not np.ndim(y):
        raise InputError("y must hold a label for each row")
    try:
        examples = read_examples(np.zeros((len(y), 1)), y, *others, log=log, unknown=unknown)
    except InputError as error:  # It speaks of the features, for which zeros stand in.
        raise InputError(str(error).replace("X has", "y has")) from None
    if examples.items is not None and not np.diff(np.sort(examples.pairs)).all():
        raise InputError(
            "an item repeats within a query; tell apart the times that its list was shown with "
            "impression="
        )
    return replace(examples, features=(), items=None)


def _spread(parts: Any, rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    gradient, hessian = np.zeros(n_rows), np.full(n_rows, _NO_WEIGHT)
    gradient[rows], hessian[rows] = parts
    return gradient, hessian
