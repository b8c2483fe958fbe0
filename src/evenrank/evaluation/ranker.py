"""Rankers and regressors beside the unconstrained model, on rows that neither has seen."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import joined, kept_together, row_copies
from evenrank.data.splits import random_folds
from evenrank.errors import EvenrankWarning, InputError, TargetMissedWarning
from evenrank.evaluation.frontier import Axis, Point, Tradeoff
from evenrank.evaluation.headline import Headline
from evenrank.fairness.checks import SEVERITY
from evenrank.fairness.judging import check_target
from evenrank.fairness.target import Target
from evenrank.metrics.accuracy import mean_dcg, mean_ndcg
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.base import fitted_state
from evenrank.models.ranker.estimators import FairModel
from evenrank.models.ranker.examples import content_columns, list_length, no_pairs
from evenrank.models.ranker.fitting import fit_models
from evenrank.models.ranker.impact import refuse_short_lists
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.selection import is_stretched
from evenrank.models.ranker.settings import check_settings
from evenrank.models.ranker.small_groups import without_small_groups
from evenrank.models.ranker.verdict import ranker_target
from evenrank.models.set_aside import SetAside, set_aside_sentence
from evenrank.runtime.blocks import run_blocks


@dataclass(frozen=True)
class RankerEvaluation:
    """Held-out figures, pooled over the folds. `audit` is of the tightest tolerance.

    The `headline` is of the tightest one that holds on the held-out data, or else comes nearest.
    """

    kind: str
    features: list[str]
    folds: int
    k: int
    unconstrained: dict[str, Any]
    settings: list[dict[str, Any]]  # one for each tolerance, the tightest first
    audit: Audit
    headline: Headline
    min_impact: float | None = None
    set_aside: Sequence[SetAside] = ()

    @property
    def satisfied(self) -> bool:
        """Whether some tolerance was met in the training of every fold."""
        return any(setting["folds_met"] == self.folds for setting in self.settings)

    @property
    def tradeoff(self) -> Tradeoff:
        name, key = ("MSE", "mse") if self.kind == "regressor" else ("Pairwise error", "error")
        labelled = [("unconstrained", self.unconstrained)]
        labelled += [(f"tolerance {own['tolerance']:g}", own) for own in self.settings]
        points = [
            Point(label, own[key], float(np.max(np.array([0, *own["gaps"].values()], float))))
            for label, own in labelled
        ]
        return Tradeoff(
            accuracy=Axis(name, False), fairness=Axis("Worst gap", False), points=points
        )

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "headline"}
        return figures | {
            **self.headline._asdict(),
            "set_aside": [own._asdict() for own in self.set_aside],
            "satisfied": self.satisfied,
            "tradeoff": self.tradeoff.to_dict(),
            "audit": self.audit.to_dict(),
        }


class _Job(NamedTuple):
    parameters: dict[str, Any]
    regression: bool
    examples: Candidates
    validation: Candidates | None
    test: Candidates | None
    folds: np.ndarray  # of each row that is scored


class _Scored(NamedTuple):
    scores: np.ndarray
    satisfied: bool
    warnings: Sequence[EvenrankWarning]


def evaluate_ranker(
    model: FairModel,
    examples: Candidates,
    tolerances: Sequence[float],
    *,
    folds: int = 5,
    test: Candidates | None = None,
    validation: Candidates | None = None,
    k: int | None = None,
    client: Any = None,
) -> RankerEvaluation:
    """Cross-validate `model` at each tolerance, or train on all examples and score `test`.

    Folds keep dependent queries together. A single list splits by row, into a list a fold.
    Rows that `read_training` gave are in content order, so the table's own order plays no part.
    """
    parameters, regression = model.get_params(), model.kind == "regressor"
    as_given = test or examples
    aside, examples, (test, validation) = without_small_groups(
        parameters, examples, test, validation
    )
    settings = check_settings(parameters, examples, regression)
    tolerances = sorted(set(tolerances))
    if len(tolerances) > 1 and not settings.constraints:
        lacking = "--constraint" if settings.has_target else "--group"
        raise InputError(f"several tolerances need a constraint to apply to: give {lacking}")
    if test is None:
        fold_of_row, held_out = _split(examples, folds, model.random_state)
    else:
        folds, fold_of_row, held_out = 1, np.zeros(len(test), int), test
    is_stated = k is not None
    k, min_impact = list_length(k, test or examples, folds), settings.min_impact
    if is_stated and min_impact is not None and held_out.n_queries > (test or examples).n_queries:
        k = _of_each_fold(k, folds)
    table = RateTable(settings.watched, held_out, 1, None if min_impact is None else k)
    refuse_short_lists(table.top, "held-out")
    if table.top and examples.n_queries == 1:  # Training takes the same share of its one list.
        fitted_rows = len(examples) * (1 if test else 1 - 1 / folds)
        parameters["k"] = max(round(k * fitted_rows * held_out.n_queries / len(held_out)), 1)
    if not table.n_pairs:
        raise no_pairs("held-out", held_out)
    # One machine fits each fold's unconstrained model once. A cluster has workers to spare.
    sweeps = [tolerances] if client is None else [[tolerance] for tolerance in tolerances]
    blocks = [(fold, sweep) for fold in range(folds) for sweep in sweeps]
    if len(blocks) > 1:
        parameters["n_jobs"] = 1
    job = _Job(parameters, regression, examples, validation, test, fold_of_row)
    results = run_blocks(
        _score_fold, job, blocks, n_jobs=model.n_jobs, client=client, progress="Training"
    )
    scored: dict[float | None, dict[int, _Scored]] = {}
    for (fold, sweep), models in zip(blocks, results, strict=True):
        for tolerance, own in zip([None, *sweep], models, strict=True):
            scored.setdefault(tolerance, {})[fold] = own

    def pooled(tolerance: float | None) -> np.ndarray:
        scores = np.empty(len(fold_of_row))
        for fold, own in scored[tolerance].items():
            scores[fold_of_row == fold] = own.scores
        return scores

    def figures(tolerance: float | None) -> dict[str, Any]:
        scores = pooled(tolerance)
        rates, tied = table.count(scores)
        return table.describe(rates, settings.constraints, min_impact) | {
            "tied": tied,
            **_accuracy(held_out, scores, regression, k),
        }

    target = _target(model, settings.constraints, tolerances[0], k)
    # The audit still shows the groups that were set aside.
    audited = replace(held_out, groups=as_given.groups, user_groups=as_given.user_groups)
    result = _audit_scores(model, audited, pooled(None), pooled(tolerances[0]), target)
    lists = "one list" if held_out.n_queries == 1 else f"{held_out.n_queries:,} lists"
    pairs = "pairs, estimated from weighted clicks," if held_out.propensities else "pairs"
    where = f"On the held-out data ({table.n_pairs:,} {pairs} in {lists})"
    where += f", at the tightest of {len(tolerances)} tolerances that did best" * (
        len(tolerances) > 1
    )

    def headline(tolerance: float, met: int) -> Headline:
        if not settings.has_target:
            return Headline(result.verdict, f"Held out, with no target. {result.summary}")
        evidence = AuditData(replace(held_out, features=()).with_scores(pooled(tolerance)))
        checks = check_target(
            evidence, target.replace(tolerance=tolerance), _metric_settings(model)
        )
        own = Headline.of(checks, k, where, "it was missed in training" if met < folds else None)
        left_out = set_aside_sentence(aside, model.min_group_share)
        return own._replace(summary=own.summary + left_out)

    outcomes, headlines = [], []
    for tolerance in tolerances:
        met = sum(own.satisfied for own in scored[tolerance].values())
        headlines.append(headline(tolerance, met))
        outcome = {"tolerance": tolerance, "folds_met": met, "verdict": headlines[-1].verdict}
        outcomes.append(outcome | figures(tolerance))
        _warn_once(list(scored[tolerance].values()))
    best = max(headlines, key=lambda own: SEVERITY[own.verdict])
    features = [column.name for column in examples.features]
    return RankerEvaluation(
        model.kind, features, folds, k, figures(None), outcomes, result, best, min_impact, aside
    )


def _accuracy(examples: Candidates, scores: np.ndarray, regression: bool, k: int) -> dict[str, Any]:
    """A ranker's NDCG@k (DCG@k of clicks), or a regressor's squared error, also by group."""
    assert examples.labels is not None
    if examples.propensities and not regression:
        return {"dcg": mean_dcg(examples.queries, examples.labels, scores, k)}
    if not regression:
        return {"ndcg": mean_ndcg(examples.queries, examples.labels, scores, k)}
    squares, groups = (scores - examples.labels) ** 2, examples.groups_or_unknown
    by_group = {
        name: float(squares[groups.codes == code].mean()) if groups.sizes[code] else None
        for code, name in enumerate(groups.names)
    }
    return {"mse": float(squares.mean()), "mse_by_group": by_group}


def audit_fit(model: FairModel, examples: Candidates, k: int) -> Audit:
    """The audit of a newly fitted model on `examples`, beside its unconstrained baseline."""
    before, after = (
        fitted_state(own).predict(examples.features, examples.queries, model.n_jobs, False)
        for own in (model.baseline_, model)
    )
    target = _target(model, list(model.gaps_), model.tolerance, k)
    return _audit_scores(model, examples, before, after, target)


def _target(model: FairModel, constraints: Sequence[str], tolerance: float, k: int) -> Target:
    """With no constraint there is no target of the user's, so the audit's own stands in."""
    target = ranker_target(constraints, tolerance, model.min_impact, k)
    return target if target.metrics else target.for_audit()


def _audit_scores(
    model: FairModel, examples: Candidates, before: np.ndarray, after: np.ndarray, target: Target
) -> Audit:
    rows = replace(examples, features=())
    evidence = AuditData(rows.with_scores(after), rows.with_scores(before))
    target = target.replace(min_group_share=model.min_group_share)
    return judge(evidence, target, _metric_settings(model))


def _metric_settings(model: FairModel) -> MetricSettings:
    return MetricSettings(random_state=model.random_state, n_jobs=model.n_jobs)


def _split(examples: Candidates, folds: int, seed: int) -> tuple[np.ndarray, Candidates]:
    """Each row's fold, and the examples with their held-out queries."""
    content = content_columns(examples)
    units = kept_together(examples, content)
    if units.any():
        of_list = np.zeros(examples.n_queries, units.dtype)
        of_list[examples.queries] = units
        if examples.searches is None and units.max() + 1 < len(np.unique(examples.queries)):
            examples = replace(examples, searches=of_list)  # so that intervals count copies once
        return random_folds(int(units.max()) + 1, folds, seed)[units], examples
    units = joined(row_copies(content))
    fold_of_row = random_folds(int(units.max()) + 1, folds, seed)[units]
    return fold_of_row, replace(examples, queries=fold_of_row, n_queries=folds, searches=None)


def _of_each_fold(k: int, folds: int) -> int:
    """The top k of a list is the same share of each of its folds."""
    places = max(round(k / folds), 1)
    if is_stretched(places * folds, k):
        raise InputError(
            f"{folds} folds of one list cannot share its top {k}; give --folds that divide it, or "
            "--test"
        )
    return places


def _score_fold(job: _Job, block: tuple[int, list[float]]) -> list[_Scored]:
    fold, tolerances = block
    train, test = job.examples, job.test
    if test is None:
        train, test = (
            train.take(np.flatnonzero(s)) for s in (job.folds != fold, job.folds == fold)
        )
    return [
        _Scored(
            fitted.predict(test.features, test.queries, 1, job.test is not None),
            fitted.satisfied,
            fitted.warnings,
        )
        for fitted in fit_models(job.parameters, tolerances, train, job.validation, job.regression)
    ]


def _warn_once(folds: list[_Scored]) -> None:
    """Pass on one fold's warnings, from a fold that missed its target if any did."""
    missed = [own for own in folds if not own.satisfied]
    for warning in (missed or folds)[0].warnings:
        place = "in one fold, " if len(folds) > 1 else ""
        if place and isinstance(warning, TargetMissedWarning):
            place = f"{len(missed)} of {len(folds)} folds missed the target. In the first, "
        warnings.warn(f"{place}{warning}", type(warning), stacklevel=3)
