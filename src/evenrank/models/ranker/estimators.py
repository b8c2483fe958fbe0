"""`FairRanker` and `FairRegressor`: the public estimators, in scikit-learn's conventions."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags

from evenrank.data.candidates import Candidates
from evenrank.data.columns import find_column, with_fields
from evenrank.data.decimal_commas import check_points, comma_columns
from evenrank.data.frames import TableLike, is_frame, to_polars
from evenrank.data.labels import read_held_out_labels
from evenrank.data.parsing.values import numbers
from evenrank.data.readers.sources import with_sheet
from evenrank.data.roles import Outcomes
from evenrank.data.sql.tables import Rewriter, feeding
from evenrank.errors import InputError, note, option
from evenrank.fairness.target import Target, TargetLike
from evenrank.metrics.measurement import MetricSettings
from evenrank.metrics.pair_index import PairIndex
from evenrank.metrics.pairwise import error_rate
from evenrank.models.base import fitted_state
from evenrank.models.certified import Certifiable
from evenrank.models.ranker.arguments import (
    ColumnLike,
    ColumnsLike,
    FeaturesLike,
    RowArguments,
    RowCount,
    has_column,
    keep_columns,
    length_of,
    take_named_columns,
)
from evenrank.models.ranker.arrays import read_arrays, read_validation
from evenrank.models.ranker.certifying import fit_certified
from evenrank.models.ranker.feature_weights import is_linear, term_names, unscaled_weights
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.fitting import fit_models
from evenrank.models.ranker.parameters import AUTO, MonotoneSigns, RankerParameters
from evenrank.models.ranker.results import TRAIN, judged_set
from evenrank.models.ranker.settings import check_settings
from evenrank.models.ranker.small_groups import without_small_groups
from evenrank.models.ranker.stated_target import StatedTarget, state_target
from evenrank.models.ranker.tables import TrainingTables, as_table
from evenrank.models.ranker.training_data import query_codes, select_columns
from evenrank.models.ranker.watched_attributes import compare_watched, harm_warnings

_LONGEST_UNNAMED_LIST = 1_000  # More rows with no query are not taken for one list.

_ARGS_AND_ATTRIBUTES = """
    Args:
        target: A `Target`, or the path of a TOML file or a saved model. It gives the defaults of
            `constraint`, `tolerance`, `min_impact`, `min_group_share` and `k`, and of the columns
            in `fit`. What a ranker cannot hold, such as a floor for providers, is an error.
        constraint: None, or one or a list of "marginal", "cross_group", "in_group", "parity",
            "symmetric", "user_group" and "continuous". "auto" is what the target states. With
            none stated, it is cross_group for a group, user_group for a user group and continuous
            for an attribute, whichever `fit` is given.
        tolerance: The largest gap allowed between a constraint's rates. By default 0.01.
        min_impact: For a ranker: the least ratio of any group's rate of reaching the top `k` to the
            highest. The group may then be no feature, and "auto" adds no constraint.
        min_group_share: Groups under this share of the training rows take no part in the target.
        whole_pool: Your word that each query holds all its candidates, for `min_impact`.
        confidence: Such as 0.95, to certify the target for the population. Half of the queries are
            then held out, and `certified_` or `queries_needed_` gives the outcome.
        monotone: 1 or -1 by a feature's name: the score may only rise, or only fall, with it.
        trust_features: Vouches that every feature is known before the label is. Without it, no
            check passes if the label can nearly be read from the features.
        k: The top k of `min_impact` and of watched attributes. By default 10, or a tenth of a
            single list.
        model: "linear" or "trees".
        solver: "auto", or "proxy_lagrangian" for the method of Narasimhan et al. (2020).
        robust: For a ranker: constraints whose largest rate is minimised, if it is above the
            overall error.
        mixture: Allow a seeded random mixture of models, one of which is drawn for each query.
        n_rounds: The most rounds of trees (1,000), or the rounds of the proxy-Lagrangian (500).
        learning_rate: For trees, by default set by the data's size, and the proxy-Lagrangian (1).
        max_leaves: Of each tree.
        n_jobs: Threads, by default one for each core. The result does not depend on it.
        random_state: Seeds the trees' folds, a certificate's split and a mixture's draws.

    Attributes:
        target_: The `Target` of the fit, with the keywords applied and "auto" filled in.
        satisfied_: Whether the target is met on the data that judged the fit: the validation set,
            a certificate's half, the trees' held-out folds, or else the training rows. None if
            there is no constraint.
        gaps_: Each constraint's gap on that data.
        impact_ratio_: The lowest impact ratio there, or None without `min_impact`.
        gap_bounds_: By constraint, the most that its gap may be on new queries, at 95% confidence
            or a certificate's; None where the data supports no limit. It is None as a whole for
            `baseline_`, and for a model file that has no limits.
        impact_bound_: Likewise the least that the impact ratio may be, or None.
        results_: For each data set by name, its pairwise error, gaps and rates.
        baseline_: The same estimator, fitted without constraints. It is not saved.
        set_aside_: The `role` and `group` of each group under `min_group_share`.
        term_changes_: Each term's weight or importance, before and after. It is not saved.
        watched_: Each figure of the watched attributes, before and after. It is not saved.
        history_: The `loss`, `error` and worst `gap` of every model tried, as arrays.
        shares_: The probability of each model of a mixture, and else `[1.0]`.
        n_features_in_, feature_names_in_: As in scikit-learn.
"""


class FairModel(Certifiable[FittedRanker], BaseEstimator):
    """Base class of `FairRanker` and `FairRegressor`, which differ in their loss alone."""

    baseline_: Self

    def __init__(
        self,
        *,
        target: TargetLike | None = None,
        constraint: str | Sequence[str] | None = AUTO,
        tolerance: float | None = None,
        min_impact: float | None = None,
        min_group_share: float | None = None,
        whole_pool: bool | None = None,
        confidence: float | None = None,
        monotone: MonotoneSigns | None = None,
        trust_features: bool = False,
        k: int | None = None,
        model: str = "linear",
        solver: str = AUTO,
        robust: str | Sequence[str] | None = None,
        mixture: bool = False,
        n_rounds: int | None = None,
        learning_rate: float | None = None,
        max_leaves: int = 8,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.target = target
        self.constraint = constraint
        self.tolerance = tolerance
        self.min_impact = min_impact
        self.min_group_share = min_group_share
        self.whole_pool = whole_pool
        self.confidence = confidence
        self.monotone = monotone
        self.trust_features = trust_features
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
        X: FeaturesLike,
        y: ColumnLike | None = None,
        *,
        query: ColumnLike | None = None,
        group: ColumnsLike | None = None,
        user_group: ColumnsLike | None = None,
        attribute: ColumnLike | None = None,
        validation: Mapping[str, object] | TableLike | None = None,
        user: ColumnLike | None = None,
        watch: ColumnsLike | None = None,
        unknown: str | int | Sequence[str | int] | None = None,
        favorable: Outcomes | None = None,
        item: ColumnLike | None = None,
        position: ColumnLike | None = None,
        propensity: ColumnLike | None = None,
        impression: ColumnLike | None = None,
        where: str | None = None,
        derive: Mapping[str, str] | None = None,
        timezone: str | None = None,
        sheet: str | Sequence[str] | None = None,
    ) -> Self:
        """Train the model. The order of the rows plays no part.

        Each argument that has a value for every row may instead name a column of a frame X, which
        is then no feature. One that is left out is the column that the target names for it. If all
        are names, X is a whole table or a path: its query is also found by its usual name, and its
        item, score and rank are no features.

        Args:
            X: The features [row, feature]: a frame, an array or a sparse matrix.
            y: The labels [row]; higher is better. Under `propensity`, the clicks. With a target it
                may be left out, for the target's label column or the one called "label".
            query: The list that each row is in. Without it, all rows are one list.
            group: The protected group of each row. Several columns, as a frame, a dict or
                [row, column], are crossed.
            user_group: The protected group of whoever gets the list, in the same forms.
            attribute: A continuous protected value, such as age.
            validation: Held-out data, whose gaps then steer the fit and decide `satisfied_`. It is
                a dict of these same arguments or, if X is a whole table, another table.
            user: Who made each query, where one user makes several.
            watch: Other attributes. Each is audited before and after, with a warning if it gets
                worse.
            unknown: The values, such as "Declined", that name no group in any of these columns.
            favorable: The good values of `y`, such as "Repaid", or 0 in a column of defaults. They
                become the label 1 and the rest 0, also in `validation` and in `score`.
            item: The item in each row. One that a list holds twice gets the mean of its labels.
            position: Where each row of a click log was shown.
            propensity: The chance that a row was seen: a value for each row, one for each
                `position`, or "estimate" to infer it from each `item` that changes position.
                "none" vouches that clicks need no correction.
            impression: Tells apart the times that one query's list was shown.
            where: If X is a whole table, an SQL condition that the rows to train on must meet.
            derive: Likewise an SQL expression for each column to add or replace, by its name.
                `predict` works out the derived features of a frame in the same way.
            timezone: The zone whose dates those expressions read, such as "America/New_York".
            sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each
                workbook.

        Returns:
            The estimator. If the target is missed, it warns and holds the closest useful model.

        Example:
            >>> import numpy as np, polars as pl
            >>> from evenrank import FairRanker
            >>> skill, noise = np.random.default_rng(0).normal(size=(2, 600))
            >>> table = pl.DataFrame({"skill": skill, "hired": skill + noise > 0})
            >>> table = table.with_columns(query=np.arange(600) // 20, sex=np.arange(600) % 2)
            >>> FairRanker(tolerance=0.1).fit(table, "hired", group="sex").feature_names_in_
            array(['skill'], dtype=object)
        """
        arguments = RowArguments(
            y=y,
            query=query,
            group=group,
            user_group=user_group,
            attribute=attribute,
            user=user,
            watch=watch,
            item=item,
            position=position,
            propensity=propensity,
            impression=impression,
        )
        named = arguments.roles(X).overridden({"unknown": unknown, "favorable": favorable})
        named = named.overridden({"where": where, "derive": derive, "timezone": timezone})
        stated = state_target(
            parameters_of(self),
            named,
            arguments.given_roles(),
            label_name=arguments.label_name,
            regression=self.kind == "regressor",
        )
        is_label_named = isinstance(y, str) or (y is None and stated.given is not None)
        if is_label_named and arguments.are_all_names(X) and (table := as_table(X)) is not None:
            tables = TrainingTables(stated)
            examples = tables.training(with_sheet(table, sheet, is_main=True))
            commas = tables.comma_columns(examples)
            if not isinstance(validation, Mapping):
                held_out = tables.held_out(with_sheet(validation, sheet), examples)
                return self._fit(stated, examples, held_out, commas)
            stated.refuse_expressions("give validation as a table too")
        else:
            stated.refuse_expressions("give a whole table as X, and name its columns, y's too")
            examples = read_arrays(X, arguments, stated)
            numeric = {column.name for column in examples.features if column.dtype.is_numeric()}
            cells = to_polars(keep_columns(X, numeric.__contains__)) if is_frame(X) else ()
            commas = comma_columns(cells)
        if validation is None:
            return self._fit(stated, examples, None, commas)
        held_out = read_validation(validation, arguments, stated, examples)
        return self._fit(stated, examples, held_out, commas)

    def predict(self, X: FeaturesLike, *, query: ColumnLike | None = None) -> np.ndarray:
        """Score rows. No protected attribute is needed, unless it is a feature.

        Args:
            X: The features [row, feature]. A frame's are found by name, and its others ignored.
            query: The list of each row. Only a mixture uses it, to draw one model for each list.
                By default a frame's column of queries. With none, up to 1,000 rows are one list.

        Returns:
            The scores [row]. A regressor's are in the label's units.

        Example:
            >>> import numpy as np
            >>> from evenrank import FairRanker
            >>> X = np.arange(6.0).reshape(-1, 1)
            >>> FairRanker(constraint=None).fit(X, [0, 0, 1, 1, 2, 2]).predict(X).argmax().item()
            5
        """
        features = [feature.name for feature in fitted_state(self).features]
        return self._predict(self._derived(X, [*features, query]), query)

    def _derived(self, X: FeaturesLike, wanted: Sequence[object]) -> FeaturesLike:
        """X with the derived ones of the `wanted` columns. Those that are no names are ignored."""
        roles, commas = fitted_state(self).target.roles, fitted_state(self).comma_columns
        if commas and is_frame(X):
            check_points([with_fields(to_polars(X), commas)], commas)
        names = [name for name in wanted if isinstance(name, str)]
        rewriter = Rewriter.of(feeding(roles, [*names, roles.query or "query"]), is_request=True)
        if rewriter is None:
            return X
        if not is_frame(X):
            raise InputError("this model derives some of its columns, so X has to be a frame")
        frame = rewriter.derived(with_fields(to_polars(X), rewriter.roles.sql_columns))
        rewriter.check_made(names, frame)
        return frame

    def _predict(self, X: FeaturesLike, query: ColumnLike | None) -> np.ndarray:
        fitted = fitted_state(self)
        columns = select_columns(X, [feature.name for feature in fitted.features], fitted.named)
        lists, n_rows = None, len(columns[0])
        if len(fitted.scorer.shares) > 1:
            lists = take_named_columns(X, RowArguments(query=self._query_in(X, query)))[1].query
            if lists is None and n_rows > _LONGEST_UNNAMED_LIST:
                raise InputError(
                    "a mixture meets its target only if it draws a model for each list: give "
                    f"{option('query')}, with a single value if these {n_rows:,} rows are one list"
                )
        return fitted.predict(columns, query_codes(lists, n_rows), self.n_jobs)

    @property
    def terms_(self) -> list[str]:
        """The encoded features.

        Returns:
            A name for each number, each category of a text, and each flag for missing values.

        Example:
            >>> import polars as pl
            >>> from evenrank import FairRanker
            >>> X = pl.DataFrame({"years": [1, 5, 2, 8], "degree": ["BA", "MA", "BA", "MA"]})
            >>> FairRanker(constraint=None).fit(X, [0, 1, 0, 1]).terms_
            ['years', 'degree = ba', 'degree = ma']
        """
        return term_names(fitted_state(self).features)

    @property
    def coef_(self) -> np.ndarray:
        """A single linear model's weights. Trees and mixtures have no such attribute.

        Returns:
            The weight of each of `terms_`, in the features' units.

        Example:
            >>> import numpy as np
            >>> from evenrank import FairRegressor
            >>> X = np.arange(100.0).reshape(-1, 1)
            >>> FairRegressor(constraint=None).fit(X, 3 * X[:, 0]).coef_.round(3)
            array([3.])
        """
        fitted = fitted_state(self)
        if not is_linear(fitted.scorer):
            raise AttributeError("only a single linear model has coef_")
        return unscaled_weights(fitted.scorer, fitted.features, fitted.label_scale)

    def _query_in(self, X: FeaturesLike, query: ColumnLike | None) -> ColumnLike | None:
        """`query`, or else X's column of queries: the one of the fit, or one of a usual name."""
        fitted = fitted_state(self)
        if query is not None or not (fitted.by_query and is_frame(X)):
            return query
        features = {feature.name for feature in fitted.features}
        header = pl.DataFrame(schema=[str(name) for name in X.columns if name not in features])
        trained = fitted.target.roles.query or ""
        if trained not in features and has_column(X, trained):
            return trained
        return find_column(header, "query")

    def _as_trained(self, y: object, n_rows: int) -> pl.Series:
        """The labels [row] of new rows, with the good ones told as they were in training."""
        fitted, labels = fitted_state(self), RowCount(n_rows).column(y, "y")
        if fitted.outcome is None:
            return labels
        return read_held_out_labels(labels, fitted.target.roles)[0]

    def _fit(
        self,
        stated: StatedTarget,
        examples: Candidates,
        validation: Candidates | None,
        commas: tuple[str, ...],
    ) -> Self:
        examples = stated.with_cuts(examples)
        validation = None if validation is None else stated.with_cuts(validation)
        set_aside, examples, (validation,) = without_small_groups(
            stated.target, examples, validation
        )
        settings = check_settings(parameters_of(self), stated, examples, self.kind == "regressor")
        if self.confidence is None:
            baseline, fitted = fit_models(
                settings, [stated.tolerance], examples, validation, with_bounds=True
            )
        else:
            baseline, fitted = fit_certified(settings, self.confidence, examples, validation)
        if examples.watched:
            before, after = (model.scores_of(examples, self.n_jobs) for model in (baseline, fitted))
            options = MetricSettings(random_state=self.random_state, n_jobs=self.n_jobs)
            figures = compare_watched(examples, before, after, settings.target, options)
            harms = harm_warnings(figures)
            fitted = replace(fitted, watched=figures, warnings=[*harms, *fitted.warnings])
        baseline, fitted = (replace(model, comma_columns=commas) for model in (baseline, fitted))
        columns_only = stated.given.with_constraints([]) if stated.given else None
        unconstrained = clone(self).set_params(
            target=columns_only,
            constraint=None,
            robust=None,
            mixture=False,
            confidence=None,
            min_impact=None,
        )
        recorded = unconstrained._recorded_parameters(columns_only)
        outcome = next(iter(examples.outcomes), None)
        self.baseline_ = unconstrained._adopt(
            replace(baseline, set_aside=set_aside, parameters=recorded, outcome=outcome)
        )
        recorded = self._recorded_parameters(stated.given)
        self._adopt(replace(fitted, set_aside=set_aside, parameters=recorded, outcome=outcome))
        for warning in fitted.warnings:
            warnings.warn(warning, stacklevel=3)
        return self

    def _recorded_parameters(self, target: Target | None) -> dict[str, object]:
        """The parameters as they are at a fit, with the `target` spelt out, as its file may go."""
        recorded: dict[str, object] = self.get_params()
        recorded["target"] = None if target is None else target.to_keywords()
        return deepcopy(recorded)

    @classmethod
    def _from_state(cls, state: FittedRanker) -> Self:
        model, parameters = cls(), dict(state.parameters)
        if not parameters.keys() <= model.get_params().keys() - {"n_jobs"}:
            raise InputError("it has parameters that this release does not know")
        if isinstance(target := parameters.get("target"), Mapping):
            parameters["target"] = Target.from_keywords(target)
        elif target is not None:  # Text would be taken for the path of a file to read.
            raise InputError("its parameter target is no target")
        return model.set_params(**parameters)._adopt(state)

    def _adopt(self, fitted: FittedRanker) -> Self:
        """Take `fitted` as the state, and set the public attributes from it."""
        self._state = fitted
        self.target_ = fitted.target
        self.satisfied_ = fitted.satisfied
        self.results_ = fitted.results
        judged = fitted.results[judged_set(fitted.results)]
        self.gaps_ = judged["gaps"]
        self.gap_bounds_, self.impact_bound_ = fitted.gap_bounds, fitted.impact_bound
        self.impact_ratio_ = judged["impact"]["ratio"] if "impact" in judged else None
        self.set_aside_ = [group._asdict() for group in fitted.set_aside]
        self.term_changes_ = [term._asdict() for term in fitted.terms]
        self.watched_ = [figure._asdict() for figure in fitted.watched]
        self.history_ = dict(zip(("loss", "error", "gap"), fitted.history.T, strict=True))
        self.shares_ = fitted.scorer.shares
        self.n_features_in_ = len(fitted.features)
        names = [feature.name for feature in fitted.features]
        self.feature_names_in_ = np.array(names, dtype=object)
        if not fitted.named:
            del self.feature_names_in_
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class FairRanker(FairModel):
    __doc__ = f"""Learns to rank, with each pairwise fairness gap within a tolerance.

    It minimises the share of pairs in the wrong order, where a pair is two rows of one query with
    different labels. The constraints are those of Narasimhan, Cotter, Gupta and Wang, "Pairwise
    Fairness for Ranking and Regression" (AAAI 2020), and a bound on the top k's impact ratio.
    {_ARGS_AND_ATTRIBUTES}
    Example:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X, sex = rng.normal(size=(600, 3)), rng.choice(["f", "m"], 600)
        >>> y = X[:, 0] + rng.normal(size=600) > 0
        >>> ranker = FairRanker(tolerance=0.05).fit(X, y, query=np.arange(600) // 20, group=sex)
        >>> ranker.satisfied_, ranker.predict(X).shape
        (True, (600,))
    """

    kind = "ranker"

    def score(
        self,
        X: FeaturesLike,
        y: ColumnLike,
        *,
        query: ColumnLike | None = None,
        sample_weight: None = None,
    ) -> float:
        """Measure pairwise accuracy.

        Args:
            X: The features, as in `predict`.
            y: The labels [row], or their column.
            query: The list of each row, or its column. By default a frame's column of queries.
                A ranker that was trained on queries needs it.
            sample_weight: Has to be None. A pipeline passes it, but pairs are not weighted.

        Returns:
            The share of pairs in the right order. A tie counts ½.

        Example:
            >>> import numpy as np
            >>> X, y = np.arange(6.0).reshape(-1, 1), [0, 0, 1, 1, 2, 2]
            >>> FairRanker(constraint=None).fit(X, y).score(X, y)
            1.0
        """
        if sample_weight is not None:
            raise InputError("pairs are not weighted, so sample_weight has to be None")
        query = self._query_in(X, query)
        if query is None and fitted_state(self).by_query:
            raise InputError(
                "this ranker was trained on queries, and without query= it would be scored on "
                "pairs across lists; in a search, turn on metadata routing and ask for it with "
                "set_score_request(query=True)"
            )
        if "propensities" in self.results_[TRAIN]:
            note("this ranker was trained on weighted clicks, but score takes y for true labels")
        given = take_named_columns(self._derived(X, [y, query]), RowArguments(y=y, query=query))[1]
        scores = self.predict(X, query=query)
        n_rows = len(scores)
        labels = numbers(self._as_trained(given.y, n_rows))
        index = PairIndex(query_codes(given.query, n_rows), labels, np.full(n_rows, -1), 0)
        return 1 - float(error_rate(index.count(scores)))


class FairRegressor(RegressorMixin, FairModel):
    __doc__ = f"""Minimises squared error, with each pairwise fairness gap within a tolerance.

    The gaps are those of `FairRanker`: they compare how often groups' pairs of rows are predicted
    in the wrong order.
    {_ARGS_AND_ATTRIBUTES}
    Example:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X, sex = rng.normal(size=(600, 3)), rng.choice(["f", "m"], 600)
        >>> y = X[:, 0] + rng.normal(size=600)
        >>> FairRegressor(tolerance=0.05).fit(X, y, group=sex).predict(X).shape
        (600,)
    """

    kind = "regressor"

    def score(
        self, X: FeaturesLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> float:
        """Measure R², as scikit-learn's regressors do.

        Args:
            X: The features, as in `predict`.
            y: The labels [row]. Under `favorable` they are read as they were in training.
            sample_weight: The weight of each row.

        Returns:
            The share of the labels' variance that the predictions explain.

        Example:
            >>> import numpy as np
            >>> X = np.arange(100.0).reshape(-1, 1)
            >>> round(FairRegressor(constraint=None).fit(X, 3 * X[:, 0]).score(X, 3 * X[:, 0]), 3)
            1.0
        """
        if fitted_state(self).outcome:
            y = numbers(self._as_trained(y, length_of(X) or 0))
        return float(super().score(X, y, sample_weight))


def parameters_of(model: FairModel) -> RankerParameters:
    """An estimator's parameters as they are now."""
    return RankerParameters(
        target=model.target,
        constraint=model.constraint,
        tolerance=model.tolerance,
        min_impact=model.min_impact,
        min_group_share=model.min_group_share,
        whole_pool=model.whole_pool,
        monotone=model.monotone,
        trust_features=model.trust_features,
        k=model.k,
        model=model.model,
        solver=model.solver,
        robust=model.robust,
        mixture=model.mixture,
        n_rounds=model.n_rounds,
        learning_rate=model.learning_rate,
        max_leaves=model.max_leaves,
        n_jobs=model.n_jobs,
        random_state=model.random_state,
    )


def fit_examples(
    model: FairModel,
    stated: StatedTarget,
    examples: Candidates,
    validation: Candidates | None,
    commas: tuple[str, ...],
) -> None:
    """Fit `model` on rows that another layer has read, as with side tables."""
    model._fit(stated, examples, validation, commas)


def predict_derived(model: FairModel, frame: pl.DataFrame, query: pl.Series | None) -> np.ndarray:
    """`model.predict`, for a table whose columns another layer has already derived."""
    return model._predict(frame, query)
