"""From checked examples to fitted models, for one tolerance or several."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenrank.data.candidates import Candidates
from evenrank.data.features import Feature, encode_features, learn_features
from evenrank.errors import DataWarning, EvenrankWarning, InputError, check_number, listing, option
from evenrank.fairness.checks import Check, all_pass
from evenrank.limits import check_limit
from evenrank.models.ranker import verdict
from evenrank.models.ranker.examples import encode_sample
from evenrank.models.ranker.problem import Sample, TrainingProblem
from evenrank.models.ranker.rates import ERROR
from evenrank.models.ranker.scorer import Scorer
from evenrank.models.ranker.settings import RankerSettings, check_settings
from evenrank.models.ranker.training import Fit, Trainer
from evenrank.runtime.blas import one_blas_thread
from evenrank.runtime.blocks import run_blocks, spans
from evenrank.runtime.memory import GB, allowed_bytes

MAX_LINEAR_TERMS = 2_000
_PREDICT_ROWS = 16_384


@dataclass(frozen=True)
class FittedRanker:
    """All that a fitted estimator knows."""

    features: list[Feature]
    named: bool
    scorer: Scorer
    label_mean: float
    label_scale: float
    seed: int
    checks: Sequence[Check]
    results: dict[str, dict[str, Any]]
    history: np.ndarray  # [model tried, (loss, pairwise error, worst gap)]
    by_query: bool  # whether it was trained on more than one list
    parameters: dict[str, Any]  # the estimator's, as they were at the fit
    warnings: Sequence[EvenrankWarning] = ()

    @property
    def satisfied(self) -> bool:
        return all_pass(self.checks)

    def predict(
        self,
        columns: Sequence[pl.Series],
        queries: np.ndarray,
        n_jobs: int | None,
        are_new: bool = True,
    ) -> np.ndarray:
        matrix = encode_features(self.features, columns, are_new=are_new)
        scores = np.zeros(len(matrix))
        if len(self.scorer.shares) == 1:
            scores = self._scores(matrix, 0, n_jobs)
        elif len(matrix):
            members = self.scorer.draw(matrix, queries, self.seed)
            for member in np.unique(members):
                scores[members == member] = self._scores(matrix[members == member], member, n_jobs)
        return self.label_mean + self.label_scale * scores

    def _scores(self, matrix: np.ndarray, member: int, n_jobs: int | None) -> np.ndarray:
        blocks = [matrix[start:stop] for start, stop in spans(len(matrix), _PREDICT_ROWS)]
        parts = run_blocks(
            lambda scorer, block: scorer.scores(block, member),
            self.scorer,
            blocks,
            n_jobs=n_jobs if len(blocks) > 1 else 1,
        )
        return np.concatenate([np.zeros(0), *parts])


def fit_models(
    parameters: Mapping[str, Any],
    tolerances: Sequence[float],
    examples: Candidates,
    validation: Candidates | None,
    regression: bool,
) -> list[FittedRanker]:
    """The unconstrained model, then one for each tolerance. They share all that they can."""
    settings = check_settings(parameters, examples, regression)
    tolerances = [check_number("tolerance", tolerance, 0, 1) for tolerance in tolerances]
    groups = examples.groups_or_unknown
    new = [
        name
        for side in ("groups", "user_groups")
        if (own := getattr(validation, side, None))
        for name in own.names[len(getattr(examples, side).names) :]
    ]
    if new:
        raise InputError(
            f"the validation set has groups that the training set lacks: {listing(new)}. "
            "Spell them alike, or train on rows of every group"
        )
    features = learn_features(examples.features)
    _check_size(features, len(examples), settings)
    train = _sample(examples, features, settings, "training")
    held_out = _sample(validation, features, settings, "validation") if validation else None
    mean, scale = _label_moments(train.labels) if regression else (0.0, 1.0)
    train = train._replace(labels=(train.labels - mean) / scale)
    held_out = held_out and held_out._replace(labels=(held_out.labels - mean) / scale)
    problem = TrainingProblem(
        train, held_out, regression, settings.constraints, settings.robust, 1.0
    )
    with one_blas_thread():
        trainer = Trainer(problem, settings.method)
        fits = [trainer.fit(tolerance) for tolerance in tolerances]
    notes = []
    if groups.names and (unknown := int((groups.codes < 0).sum())):
        notes.append(f"{unknown:,} rows have no group; they count in no group's own rate")
    if examples.user_groups and (unknown := int((examples.user_groups.codes < 0).sum())):
        notes.append(f"{unknown:,} queries have no user group; they count in no group's own rate")
    if not settings.watched and str(parameters["constraint"]) == "auto":
        notes.append(
            f"no {option('group')} was given, so the model has no fairness constraint; if that is "
            f"meant, say {option('constraint', None)}"
        )

    attributes = verdict.attribute_names(examples, settings.constraints)

    def describe(fit: Fit, tolerance: float) -> FittedRanker:
        cautions = verdict.cautions(problem, settings.method, fit, trainer.baseline, tolerance)
        results = {
            name: problem.samples[name].table.describe(own.rates, problem.constraints)
            | {"tied": own.tied, "mse": own.loss * scale**2 if regression else None}
            for name, own in fit.performances.items()
        }
        checks = verdict.gap_checks(results, tolerance, attributes, useful=fit.useful)
        missed = verdict.miss(problem, settings.method, checks, tolerance)
        history = [(own.loss * scale**2, own.rates[ERROR], own.worst_gap) for own in fit.history]
        return FittedRanker(
            features=features,
            named=examples.named_features,
            scorer=fit.scorer,
            label_mean=mean,
            label_scale=scale,
            seed=settings.method.seed,
            checks=checks,
            by_query=examples.n_queries > 1,
            parameters=deepcopy(dict(parameters)),
            results=results,
            history=np.array(history),
            warnings=[*map(DataWarning, [*notes, *cautions]), *filter(None, [missed])],
        )

    return [describe(trainer.baseline, max(tolerances)), *map(describe, fits, tolerances)]


def _sample(
    examples: Candidates, features: list[Feature], settings: RankerSettings, role: str
) -> Sample:
    sample = encode_sample(
        examples, features, settings.watched, settings.n_jobs, role != "training"
    )
    if not sample.table.n_pairs:
        raise InputError(
            f"the {role} data has no pairs: no query holds two rows with different labels. "
            "Check the label and the query columns"
        )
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
        raise InputError("no feature is of use: each is text whose values never repeat")
    if settings.method.kind == "linear":
        check_limit("terms for a linear model", n_terms, MAX_LINEAR_TERMS, "Use trees, or fewer.")
    # Two copies of the matrix while it is sorted, and the pair index's own arrays.
    needed, allowed = n_rows * (16 * n_terms + 200), allowed_bytes()
    if needed > allowed:
        raise InputError(
            f"{n_rows:,} rows of {n_terms:,} terms need about {needed / GB:.1f} GB, and "
            f"{allowed / GB:.1f} GB is allowed. Train on fewer queries or fewer features"
        )
