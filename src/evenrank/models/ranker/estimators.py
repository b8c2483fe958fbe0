"""FairRanker and FairRegressor, in scikit-learn's conventions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags

from evenrank.data.candidate_table import TableReader
from evenrank.data.candidates import Candidates
from evenrank.data.frames import is_frame
from evenrank.data.groups import as_names
from evenrank.data.parsing.values import numbers
from evenrank.data.propensities import BY_POSITION, ESTIMATE
from evenrank.data.roles import Roles
from evenrank.errors import InputError, about_file, listing, note
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import error_rate
from evenrank.models.base import fitted_state
from evenrank.models.certified import Certifiable
from evenrank.models.ranker.arguments import column_names, follow_rows, with_named_columns
from evenrank.models.ranker.certifying import fit_certified
from evenrank.models.ranker.examples import (
    as_column,
    list_length,
    query_codes,
    read_examples,
    select_columns,
    without_repeats,
)
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.fitting import fit_models
from evenrank.models.ranker.logs import LogColumns
from evenrank.models.ranker.settings import DEFAULT_TOLERANCE
from evenrank.models.ranker.small_groups import without_small_groups
from evenrank.models.ranker.tables import read_held_out, read_training
from evenrank.models.ranker.terms import is_linear, own_weights, term_names
from evenrank.models.ranker.verdict import judged_set
from evenrank.models.ranker.watching import harm_warnings, watch

_VALIDATION_KEYS = (
    "X",
    "y",
    "query",
    "attribute",
    "group",
    "user_group",
    *LogColumns._fields,
)
_PARAMETERS = """
    Args:
        constraint: None, or one or a list of "marginal", "cross_group", "in_group", "parity",
            "symmetric", "user_group" and "continuous". "auto" is cross_group for a group,
            user_group for a user group and continuous for an attribute, whichever `fit` is given.
        tolerance: The largest gap allowed between a constraint's rates.
        min_impact: For a ranker: the least ratio of any group's rate of reaching the top `k` to the
            highest. The group may then be no feature, and "auto" adds no constraint.
        min_group_share: Groups under this share of the training rows take no part in the target,
            and are named in `set_aside_`.
        confidence: Such as 0.95, to certify the target for the population. Half of the queries are
            then held out, and `certified_` or `queries_needed_` gives the outcome.
        monotone: 1 or -1 by a feature's name: the score may only rise, or only fall, with it.
        k: The top k of `min_impact` and of watched attributes: 10, or a tenth of a single list.
        model: "linear" or "trees".
        solver: "auto", or the notebook's "proxy_lagrangian".
        robust: Constraints whose largest rate, or else the overall error, a ranker minimises.
        mixture: Allow a seeded random mixture of models, one of which is drawn for each query.
        n_rounds, learning_rate: For the proxy-Lagrangian (500, 1.0), and for trees, which
            suit both to the data by default.
        max_leaves: Of each tree.

    Fitting sets `satisfied_`, `checks_`, `gaps_`, `results_` and the unconstrained `baseline_`.
    """


class FairModel(Certifiable[FittedRanker], BaseEstimator):
    """What FairRanker and FairRegressor share."""

    def __init__(
        self,
        *,
        constraint: str | Sequence[str] | None = "auto",
        tolerance: float = DEFAULT_TOLERANCE,
        min_impact: float | None = None,
        min_group_share: float | None = None,
        confidence: float | None = None,
        monotone: Mapping[Any, int] | None = None,
        k: int | None = None,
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
        self.min_impact = min_impact
        self.min_group_share = min_group_share
        self.confidence = confidence
        self.monotone = monotone
        self.k = k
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
        attribute: Any = None,
        validation: Any = None,
        group: Any = None,
        user_group: Any = None,
        user: Any = None,
        watch: Any = None,
        unknown: Any = None,
        item: Any = None,
        position: Any = None,
        propensity: Any = None,
        impression: Any = None,
    ) -> Self:
        """Train on the features X [rows, features] and the labels y [rows], in any row order.

        `query`, `group`, `user_group` and the continuous `attribute` are [rows] too;
        groups may be [rows, columns] or a dict of columns, which are crossed. Each, and y, may
        instead name columns of a frame X, which are then no features. If all are names, X is a
        whole table or a path: its query is also found by its usual name, and its item, score and
        rank are no features.

        `user` says who made each query, where one makes several. `watch` has other attributes,
        each audited before and after, with a warning if it gets worse. Both can be names too.
        `unknown` has the values, such as "Declined", that name no group in any of these columns.

        With a `propensity`, y holds clicks. It is the chance that a row was seen: a value for each
        row, one for each `position`, or "estimate", from each `item` that changes position. An
        `impression` tells apart the times that one query's list was shown.

        `validation` maps these same argument names to held-out data, or is another whole table.
        Its gaps then steer the fit and decide `satisfied_`.
        """
        if isinstance(X, Candidates):
            return self._fit_examples(X, validation)
        given = {"y": y, "query": query, "attribute": attribute, "user_group": user_group}
        given["group"] = group
        log = LogColumns(item, position, propensity, impression)._asdict()
        every = given | log | {"user": user, "watch": watch}
        names: Any = {role: column_names(X, own) for role, own in follow_rows(every).items()}
        is_by_row = is_frame(X) and np.shape(propensity)[:1] == (len(X),)
        reader, unknown = None, as_names("unknown", unknown)
        if isinstance(y, str) and all(names.values()) and not is_by_row:
            single = {"label": y, "query": query, "attribute": attribute, "user": user} | log
            several = {role: names.get(role) for role in ("user_group", "watch")}
            reader = TableReader(
                Roles(group=names.get("group"), unknown=unknown, **single, **several)
            )
        examples = read_training(reader, X) if reader else _read_arguments(X, every, unknown)
        if reader and not isinstance(validation, Mapping):
            return self._fit_examples(examples, read_held_out(reader, validation, examples))
        if validation is None:
            return self._fit_examples(examples, None)
        keys = set(validation) if isinstance(validation, Mapping) else set()
        if not {"X", "y"} <= keys <= set(_VALIDATION_KEYS):
            raise InputError(
                f"validation must be a dict with keys of {listing(_VALIDATION_KEYS, 12)}"
            )
        is_one_list = validation.get("query") is None and validation.get("impression") is None
        if (query is None and examples.n_queries == 1) != is_one_list:
            raise InputError(
                "give a query for both the training and the validation set, or neither"
            )
        given = {role: validation.get(role) for role in given | log}
        if examples.propensities and "propensity" not in validation:
            if given["position"] is None or examples.propensities.source not in BY_POSITION:
                raise InputError(
                    "the validation set needs a position or a propensity, as the training set has; "
                    "if its labels are no clicks, say 'propensity': None"
                )
            is_estimate = examples.propensities.source == ESTIMATE
            given["propensity"] = examples.propensities if is_estimate else propensity
        with about_file("validation"):
            held_out = _read_arguments(validation["X"], given, unknown, examples)
        return self._fit_examples(examples, held_out)

    def predict(self, X: Any, *, query: Any = None) -> np.ndarray:
        """The scores [rows] of X [rows, features]. A frame's columns are found by name.

        Only a mixture uses `query`: without it, X is one list.
        """
        fitted = fitted_state(self)
        columns = select_columns(X, [feature.name for feature in fitted.features], fitted.named)
        query = with_named_columns(X, query=query)[1]["query"] if len(self.shares_) > 1 else None
        return fitted.predict(columns, query_codes(query, len(columns[0]))[0], self.n_jobs)

    @property
    def terms_(self) -> list[str]:
        """The encoded features: each number, each category of a text, each missing-value flag."""
        return term_names(fitted_state(self).features)

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's weight for each of `terms_`, in the features' own units."""
        fitted = fitted_state(self)
        if not is_linear(fitted.scorer):
            raise AttributeError("only a single linear model has coef_")
        return own_weights(fitted.scorer, fitted.features, fitted.label_scale)

    @classmethod
    def _from_state(cls, state: FittedRanker) -> Self:
        if not set(state.parameters) <= set(cls().get_params()) - {"n_jobs"}:
            raise InputError("it has parameters that this release does not know")
        return cls(**state.parameters)._adopt(state)

    def _fit_examples(self, examples: Candidates, validation: Candidates | None) -> Self:
        parameters, regression = self.get_params(), self.kind == "regressor"
        k = list_length(self.k, examples)
        aside, examples, (validation,) = without_small_groups(parameters, examples, validation)
        if self.confidence is None:
            models = fit_models(parameters, [self.tolerance], examples, validation, regression)
        else:
            models = fit_certified(parameters, examples, validation, regression)
        baseline, fitted = (replace(own, set_aside=aside) for own in models)
        if examples.watched:
            rows = examples.features, examples.queries, self.n_jobs, False
            settings = MetricSettings(random_state=self.random_state, n_jobs=self.n_jobs)
            scores = [own.predict(*rows) for own in models]
            figures = list(watch(examples, scores, fitted.results["train"]["gaps"], k, settings))
            harms = harm_warnings(figures)
            fitted = replace(fitted, watched=figures, warnings=[*harms, *fitted.warnings])
        unconstrained = clone(self).set_params(
            constraint=None, robust=None, mixture=False, confidence=None, min_impact=None
        )
        self.baseline_ = unconstrained._adopt(
            replace(baseline, parameters=unconstrained.get_params())
        )
        self._adopt(fitted)
        for warning in fitted.warnings:
            warnings.warn(warning, stacklevel=3)
        return self

    def _adopt(self, fitted: FittedRanker) -> Self:
        self._state = fitted
        self.satisfied_ = fitted.satisfied
        self.results_ = fitted.results
        judged = fitted.results[judged_set(fitted.results)]
        self.gaps_ = judged["gaps"]
        self.impact_ratio_ = judged.get("impact", {}).get("ratio")
        self.set_aside_ = [own._asdict() for own in fitted.set_aside]
        self.term_changes_ = [own._asdict() for own in fitted.terms]
        self.watched_ = [own._asdict() for own in fitted.watched]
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
    __doc__ = f"""Minimises the share of pairs in the wrong order, with each gap within a tolerance.

    A pair is two rows of one query with different labels.
    {_PARAMETERS}
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X, sex = rng.normal(size=(600, 3)), rng.choice(["f", "m"], 600)
    >>> y = X[:, 0] + rng.normal(size=600) > 0
    >>> ranker = FairRanker(tolerance=0.05).fit(X, y, query=np.arange(600) // 20, group=sex)
    >>> ranker.satisfied_, ranker.predict(X).shape
    (True, (600,))
    """

    kind = "ranker"

    def score(self, X: Any, y: Any, *, query: Any = None, sample_weight: None = None) -> float:
        """The share of pairs in the right order; a tie counts ½. y and `query` are as in `fit`.

        A pipeline passes `sample_weight`, which has to be None.
        """
        if sample_weight is not None:
            raise InputError("pairs are not weighted, so sample_weight has to be None")
        if query is None and fitted_state(self).by_query:
            note(
                "this ranker was trained on queries, and without query= all rows are scored as one "
                "list; under metadata routing, ask for it with set_score_request(query=True)"
            )
        if "propensities" in self.results_["train"]:
            note("this ranker was trained on weighted clicks, but score takes y for true labels")
        given = with_named_columns(X, y=y, query=query)[1]
        scores = self.predict(X, query=given["query"])
        labels = numbers(as_column(given["y"], "y", n_rows := len(scores)))
        index = PairIndex(query_codes(given["query"], n_rows)[0], labels, np.full(n_rows, -1), 0)
        return 1 - float(error_rate(index.count(scores)))


class FairRegressor(RegressorMixin, FairModel):
    __doc__ = f"""Minimises squared error, with each pairwise gap within a tolerance.
    {_PARAMETERS}
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X, sex = rng.normal(size=(600, 3)), rng.choice(["f", "m"], 600)
    >>> y = X[:, 0] + rng.normal(size=600)
    >>> FairRegressor(tolerance=0.05).fit(X, y, group=sex).predict(X).shape
    (600,)
    """

    kind = "regressor"


def _read_arguments(
    X: Any, given: dict[str, Any], unknown: Sequence[str], like: Candidates | None = None
) -> Candidates:
    features, given = with_named_columns(X, **given)
    log = LogColumns(*(given.pop(role) for role in LogColumns._fields))
    X = features if like is None else X
    examples = read_examples(X, **given, log=log, unknown=unknown, like=like)
    return examples if log.item is None else without_repeats(examples, examples.n_queries > 1)
