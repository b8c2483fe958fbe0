"""FairRanker and FairRegressor, in scikit-learn's conventions."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags

from evenrank.data.candidates import Candidates
from evenrank.data.features import NumberFeature
from evenrank.data.files import PathLike
from evenrank.data.values import numbers
from evenrank.errors import InputError, about_file, listing
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import error_rate
from evenrank.models.base import Estimator, fitted_state
from evenrank.models.file import Stored, save_model
from evenrank.models.ranker import storage
from evenrank.models.ranker.examples import (
    as_column,
    query_codes,
    read_examples,
    select_columns,
)
from evenrank.models.ranker.fitting import FittedRanker, fit_models

_VALIDATION_KEYS = ("X", "y", "query", "groups", "attribute")


class FairModel(Estimator[FittedRanker], BaseEstimator):
    """A scoring function trained under pairwise fairness constraints.

    constraint: None, or one or a list of "marginal", "cross_group", "in_group", "parity",
        "symmetric" and "continuous". "auto" is cross_group for groups and continuous for an
        attribute, whichever `fit` is given.
    tolerance: the largest gap allowed between a constraint's rates.
    model: "linear" or "trees".
    solver: "auto", or the notebook's "proxy_lagrangian".
    robust: constraints whose largest rate, or else the overall error, a ranker minimises.
    mixture: allow a seeded random mixture of models, one of which is drawn for each query.
    n_rounds, learning_rate: for trees (100, 0.1) and the proxy-Lagrangian (500, 1.0).
    max_leaves: of each tree.
    """

    def __init__(
        self,
        *,
        constraint: str | Sequence[str] | None = "auto",
        tolerance: float = 0.01,
        model: str = "linear",
        solver: str = "auto",
        robust: str | Sequence[str] | None = None,
        mixture: bool = False,
        n_rounds: int | None = None,
        learning_rate: float | None = None,
        max_leaves: int = 8,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.constraint = constraint
        self.tolerance = tolerance
        self.model = model
        self.solver = solver
        self.robust = robust
        self.mixture = mixture
        self.n_rounds = n_rounds
        self.learning_rate = learning_rate
        self.max_leaves = max_leaves
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        query: Any = None,
        groups: Any = None,
        attribute: Any = None,
        validation: Any = None,
    ) -> Self:
        """Train on the features X [row, feature] and labels y, in any row order.

        `query`, `groups` and the continuous `attribute` have one value a row; `groups` may have
        several columns, which are crossed. `validation` maps these same argument names to
        held-out data, whose gaps then steer the fit and decide `satisfied_`.
        """
        if isinstance(X, Candidates):
            return self._fit_examples(X, validation)
        examples = read_examples(X, y, query, groups, attribute)
        if validation is None:
            return self._fit_examples(examples, None)
        keys = set(validation) if isinstance(validation, Mapping) else set()
        if not {"X", "y"} <= keys <= set(_VALIDATION_KEYS):
            raise InputError(f"validation must be a dict with keys of {listing(_VALIDATION_KEYS)}")
        if (query is None) != (validation.get("query") is None):
            raise InputError(
                "give a query for both the training and the validation set, or neither"
            )
        with about_file("validation"):
            held_out = read_examples(**validation, like=examples)
        return self._fit_examples(examples, held_out)

    def predict(self, X: Any, *, query: Any = None) -> np.ndarray:
        """Each row's score. Only a mixture uses `query`: without it, X is one list."""
        fitted = fitted_state(self)
        columns = select_columns(X, [feature.name for feature in fitted.features], fitted.named)
        queries = query_codes(query if len(self.shares_) > 1 else None, len(columns[0]))
        return fitted.predict(columns, queries, self.n_jobs)

    def save(self, path: PathLike) -> None:
        """Write the model as data only; `evenrank.load` reads it."""
        fields, arrays = storage.to_stored(fitted_state(self))
        parameters = {
            name: sorted(value) if isinstance(value, set | frozenset) else value
            for name, value in self.get_params().items()
            if name != "n_jobs"
        }
        save_model(path, self.kind, fields | {"parameters": parameters}, arrays)

    @property
    def terms_(self) -> list[str]:
        """The encoded features: each number, each category of a text, each missing-value flag."""
        return [term for feature in fitted_state(self).features for term in feature.terms]

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's weight for each of `terms_`, in the features' own units."""
        fitted = fitted_state(self)
        if len(fitted.scorer.forest.roots) or len(self.shares_) > 1:
            raise AttributeError("only a single linear model has coef_")
        scales = [
            feature.scale if isinstance(feature, NumberFeature) and not position else 1.0
            for feature in fitted.features
            for position in range(len(feature.terms))
        ]
        return fitted.scorer.coefficients[0, :-1] * fitted.label_scale / scales

    @classmethod
    def _from_stored(cls, stored: Stored) -> Self:
        parameters = stored.field("parameters", dict)
        if not set(parameters) <= set(cls().get_params()) - {"n_jobs"}:
            stored.refuse("it has parameters that this release does not know")
        return cls(**parameters)._adopt(storage.from_stored(stored))

    def _fit_examples(self, examples: Candidates, validation: Candidates | None) -> Self:
        baseline, fitted = fit_models(
            self.get_params(), [self.tolerance], examples, validation, self.kind == "regressor"
        )
        unconstrained = clone(self).set_params(constraint=None, robust=None, mixture=False)
        self.baseline_ = unconstrained._adopt(baseline)
        self._adopt(fitted)
        for warning in fitted.warnings:
            warnings.warn(warning, stacklevel=3)
        return self

    def _adopt(self, fitted: FittedRanker) -> Self:
        self._state = fitted
        self.satisfied_ = fitted.satisfied
        self.results_ = fitted.results
        self.gaps_ = fitted.results.get("validation", fitted.results["train"])["gaps"]
        self.history_ = dict(zip(("loss", "error", "gap"), fitted.history.T, strict=True))
        self.shares_ = fitted.scorer.shares
        self.n_features_in_ = len(fitted.features)
        self.feature_names_in_ = np.array([own.name for own in fitted.features], dtype=object)
        if not fitted.named:
            del self.feature_names_in_
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class FairRanker(FairModel):
    """Minimises the share of pairs in the wrong order, with each fairness gap within a tolerance.

    A pair is two rows of one query with different labels. `FairModel` lists the parameters.
    """

    kind = "ranker"

    def score(self, X: Any, y: Any, *, query: Any = None) -> float:
        """The share of pairs in the right order; a tie counts ½."""
        scores = self.predict(X, query=query)
        n_rows = len(scores)
        labels = numbers(as_column(y, "y", n_rows))
        index = PairIndex(query_codes(query, n_rows), labels, np.full(n_rows, -1), 0)
        return 1 - float(error_rate(index.count(scores)))


class FairRegressor(RegressorMixin, FairModel):
    """Minimises squared error, with each pairwise fairness gap within a tolerance.

    `FairModel` lists the parameters.
    """

    kind = "regressor"
