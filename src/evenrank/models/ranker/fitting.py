"""A fit from checked rows to `FittedRanker`s: encode the rows, train, and judge the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenrank import reasons
from evenrank.data.candidates import Candidates
from evenrank.data.features import Feature, learn_features
from evenrank.errors import DataWarning, EvenrankWarning, InputError, listing
from evenrank.fairness.checks import Check
from evenrank.limits import check_limit
from evenrank.models.ranker.bounds import Bounds, fit_bounds, supported_bounds
from evenrank.models.ranker.cautions import data_notes, fit_cautions
from evenrank.models.ranker.click_noise import click_errors
from evenrank.models.ranker.encoding import encode_sample
from evenrank.models.ranker.feature_weights import sign_warning, term_changes
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.impact import gap_within_lists, refuse_short_lists
from evenrank.models.ranker.leakage import leak_doubt
from evenrank.models.ranker.overlap import overlap_doubt
from evenrank.models.ranker.problem import Performance, Sample, TrainingProblem
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.results import SampleResult, judged_set
from evenrank.models.ranker.settings import RankerSettings, list_length, monotone_signs
from evenrank.models.ranker.stated_target import with_tolerance
from evenrank.models.ranker.trainer import Fit, Trainer
from evenrank.models.ranker.training_data import no_pairs
from evenrank.models.ranker.unknown_rows import add_unknown
from evenrank.models.ranker.verdict import attribute_names, miss_warning, target_checks
from evenrank.reasons import Reason
from evenrank.runtime.blas import one_blas_thread
from evenrank.runtime.memory import GB, allowed_bytes

MAX_LINEAR_TERMS = 2_000


def fit_models(
    settings: RankerSettings,
    tolerances: Sequence[float],
    examples: Candidates,
    validation: Candidates | None,
    *,
    with_bounds: bool = False,
) -> list[FittedRanker]:
    """The unconstrained model, followed by a constrained one for each of the `tolerances`.

    They share the encoded rows, and each starts from the unconstrained model. `with_bounds` gives
    the constrained ones their limits for new queries.
    """
    with one_blas_thread():
        run = TrainingSetup(settings, examples, validation)
        fits = [run.trainer.fit(tolerance, settings.min_impact) for tolerance in tolerances]
    notes = list(data_notes(settings, examples))
    models = [run.fitted(run.trainer.baseline, max(tolerances), notes)]
    for fit, tolerance in zip(fits, tolerances, strict=True):
        model = run.fitted(fit, tolerance, notes)
        if with_bounds:
            model = replace(model, bounds=run.bounds(fit, tolerance, model.checks))
        models.append(model)
    return models


class TrainingSetup:
    """One training set, encoded, with its unconstrained model already fitted.

    Attributes:
        features: The encoding that was learnt from the training rows.
        trainer: Fits constrained models.
        problem: The trainer's.
        leak: The doubt, if any, that a feature gives the label away.
    """

    def __init__(
        self, settings: RankerSettings, examples: Candidates, validation: Candidates | None
    ) -> None:
        if validation:
            _check_no_new_groups(examples, validation)
        self._examples = examples
        self._target = settings.target.replace(k=list_length(settings.k, validation or examples))
        self.features = features = learn_features(examples.features, examples.queries)
        _check_size(features, len(examples), settings)
        self._solver = settings.solver._replace(
            monotone=monotone_signs(settings.monotone, features)
        )
        train = _sample(examples, features, settings, "training")
        held_out = _sample(validation, features, settings, "validation") if validation else None
        self._mean, self._scale = 0.0, 1.0
        if settings.regression:
            self._mean, self._scale = _label_moments(train.labels)
        problem = TrainingProblem(
            train=self.standardised(train),
            validation=self.standardised(held_out) if held_out else None,
            regression=settings.regression,
            constraints=settings.constraints,
            robust=settings.robust,
            tolerance=1.0,  # `Trainer.fit` sets it.
            min_impact=settings.min_impact,
        )
        self._overlap = overlap_doubt(validation, examples) if validation else None
        self.trainer = Trainer(problem, self._solver)
        self.problem = self.trainer.problem
        self._trust_features, self.leak = settings.trust_features, None
        if not settings.trust_features:
            self.leak = leak_doubt(self.trainer.baseline, self.problem.judging_sample, features)

    def standardised(self, sample: Sample) -> Sample:
        """For a regression, the sample with its labels in the training labels' standard units."""
        return sample._replace(labels=(sample.labels - self._mean) / self._scale)

    def result(self, sample: Sample, performance: Performance) -> SampleResult:
        """An entry of `results_`."""
        problem = self.problem
        result = sample.table.describe(performance.rates, problem.constraints, problem.min_impact)
        if sample is problem.out_of_fold:
            result["lists"] = sample.table.examples.n_queries
        result["tied"] = performance.tied
        result["mse"] = performance.loss * self._scale**2 if problem.regression else None
        return result

    def fitted(self, fit: Fit, tolerance: float, notes: Sequence[str]) -> FittedRanker:
        """A trainer's `fit` with its checks at this tolerance, and its warnings after `notes`."""
        problem, solver, baseline = self.problem, self._solver, self.trainer.baseline
        target = with_tolerance(self._target, tolerance)
        results = {
            name: self.result(problem.samples[name], performance)
            for name, performance in fit.performances.items()
        }
        judged, table = results[judged_set(results)], problem.judging_sample.table
        if table.examples.propensities:
            judged["click_errors"] = click_errors(table, fit.judged_scores[0], problem.constraints)
        add_unknown(judged, table, fit.judged_scores[0])
        attributes = attribute_names(self._examples, problem.constraints)
        doubt = self._doubt(fit)
        checks = target_checks(
            results,
            target,
            attributes,
            useful=fit.useful,
            trust_features=self._trust_features,
            doubt=doubt,
        )
        terms = term_changes(
            baseline.scorer, fit.scorer, self.features, self._scale, problem.train.features
        )
        cautions = [*notes, *fit_cautions(problem, solver, fit, baseline)]
        warnings: list[EvenrankWarning] = [DataWarning(caution) for caution in cautions]
        if reversal := sign_warning(terms, self.features):
            warnings.append(reversal)
        if missed := miss_warning(problem, solver, target, checks):
            warnings.append(missed)
        history = [
            (step.loss * self._scale**2, step.rates[ERROR], step.worst_gap) for step in fit.history
        ]
        return FittedRanker(
            target=target,
            features=self.features,
            named=self._examples.named_features,
            scorer=fit.scorer,
            label_mean=self._mean,
            label_scale=self._scale,
            seed=solver.seed,
            checks=checks,
            by_query=self._examples.n_queries > 1,
            results=results,
            history=np.array(history),
            doubt=doubt,
            terms=terms,
            warnings=warnings,
        )

    def bounds(self, fit: Fit, tolerance: float, checks: Sequence[Check]) -> Bounds:
        """The limits for new queries of a trainer's `fit`, which has these `checks`."""
        problem = replace(self.problem, tolerance=tolerance)
        with one_blas_thread():
            return supported_bounds(problem, checks, lambda: fit_bounds(problem, self._solver, fit))

    def _doubt(self, fit: Fit) -> Reason | None:
        """Why no check of a fit can pass, whatever its figures."""
        if not fit.useful:
            return reasons.USELESS
        if self._solver.kind == "trees" and self.problem.judging_sample is self.problem.train:
            return reasons.TREES_SAW_EVERY_ROW
        if self.leak or self._overlap or self.problem.min_impact is None:
            return self.leak or self._overlap
        table = self.problem.judging_sample.table
        return gap_within_lists(table, fit.judged_scores[0], self.problem.min_impact)


def _check_no_new_groups(examples: Candidates, validation: Candidates) -> None:
    """Held-out rows list the training set's groups first, so any that follow are new."""
    new: list[str] = []
    for known, held_out in [
        (examples.groups, validation.groups),
        (examples.user_groups, validation.user_groups),
    ]:
        if known and held_out:
            new += held_out.names[len(known.names) :]
    if new:
        raise InputError(
            f"the validation set has groups that the training set lacks: {listing(new)}. "
            "Spell them alike, or train on rows of every group"
        )


def _sample(
    examples: Candidates, features: list[Feature], settings: RankerSettings, data_name: str
) -> Sample:
    sample = encode_sample(examples, features, settings, are_new=data_name != "training")
    if not sample.table.n_pairs:
        raise InputError(no_pairs(data_name, examples))
    refuse_short_lists(sample.table.top, data_name)
    return sample


def _label_moments(labels: np.ndarray) -> tuple[float, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        mean, scale = float(labels.mean()), float(labels.std())
    if not 1e-150 < scale < 1e150:
        raise InputError("the labels are too large or too small to square; rescale them")
    return mean, scale


def _check_size(features: list[Feature], n_rows: int, settings: RankerSettings) -> None:
    n_terms = sum(len(feature.terms) for feature in features)
    if not n_terms:
        raise InputError("no feature is of use: each is text whose values are all rare")
    if settings.solver.kind == "linear":
        check_limit("terms for a linear model", n_terms, MAX_LINEAR_TERMS, "Use trees, or fewer.")
    # Two copies of the matrix while it is sorted, and the pair index's arrays.
    needed, allowed = n_rows * (16 * n_terms + 200), allowed_bytes()
    if needed > allowed:
        raise InputError(
            f"{n_rows:,} rows of {n_terms:,} terms need about {needed / GB:.1f} GB, and "
            f"{allowed / GB:.1f} GB is allowed. Train on fewer queries or fewer features"
        )
