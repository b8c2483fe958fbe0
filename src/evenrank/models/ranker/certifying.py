"""A fit whose target is to hold on the population: half of the data fits, and half certifies."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.features import encode_features
from evenrank.data.pool import Pool
from evenrank.errors import InputError, TargetMissedWarning, check_number, option
from evenrank.fairness.certificate import STEPS
from evenrank.fairness.certifying import centre_of, certify
from evenrank.fairness.checks import got_nothing, severity
from evenrank.fairness.halves import split_in_halves
from evenrank.metrics.measurement import check_confidence
from evenrank.models.ranker.blending import Blends
from evenrank.models.ranker.examples import content_columns, encode_sample
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.fitting import TrainingRun, data_notes
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.rates import CONTINUOUS, USER_GROUP
from evenrank.models.ranker.settings import RankerSettings, check_settings
from evenrank.models.ranker.training import Fit
from evenrank.models.ranker.verdict import HELD_OUT, USELESS, ranker_target
from evenrank.runtime.blas import one_blas_thread


def fit_certified(
    parameters: Mapping[str, Any],
    examples: Candidates,
    validation: Candidates | None,
    regression: bool,
) -> list[FittedRanker]:
    """The unconstrained model and the certified one. Neither learns anything from the test half."""
    settings = check_settings(parameters, examples, regression)
    confidence = check_confidence(parameters["confidence"])
    tolerance = check_number("tolerance", parameters["tolerance"], 0, 1)
    _refuse_conflicts(settings, examples, validation)
    k = settings.top_of(examples)
    settings = settings._replace(k=k)
    target = ranker_target(settings.constraints, tolerance, settings.min_impact, k or 10)
    by_name = replace(examples, features=sorted(examples.features, key=lambda own: own.name))
    halves = split_in_halves(examples, content_columns(by_name), settings.method.seed)
    notes, tested = data_notes(parameters, settings, examples), halves.testing
    with one_blas_thread():
        run = TrainingRun(parameters, settings, halves.fitting, None, regression)
        problem, trainer = run.problem, run.trainer
        strict = centre_of(target)
        centre = trainer.fit(strict.tolerance or 0, strict.min_impact)
        # A robust objective is kept at both ends of the path.
        loose = trainer.fit(1) if settings.robust else trainer.baseline
        blends = Blends(centre.scorer, loose.scorer, problem.train)
        rows = replace(tested, features=())
        features = encode_features(run.features, tested.features, are_new=True)
        sample = encode_sample(tested, run.features, settings.watched, settings.n_jobs, False, k)
        sample = run.standardised(sample)
        steps = min(
            _steps_to_try(blends, own, target.min_impact) for own in (problem.train, sample)
        )
        path = islice(blends.scores(features), max(steps, 1))
        doubt = _absent(examples, settings) or (None if centre.useful else USELESS)
        if not steps:
            doubt = doubt or "in the lists that pass someone over, the ratio is missed"
        if k and Pool.of(rows.with_scores(centre.scorer.scores(features, 0)), k).looks_cut:
            doubt = doubt or (
                "in many lists every candidate is in the top k or tied with it; give all the "
                f"candidates, or a smaller {option('k')}"
            )
        certificate = certify(
            (AuditData(rows.with_scores(scores)) for scores in path),
            halves,
            target,
            confidence,
            # Of several checks of one metric, the last is read.
            fitted=sorted(run.fitted(centre, tolerance, ()).checks, key=severity, reverse=True),
            doubt=doubt,
            n_jobs=settings.n_jobs,
        )

    def described(fit: Fit) -> FittedRanker:
        fitted = run.fitted(fit, tolerance, notes)
        if not sample.table.n_pairs:
            return fitted
        performance = problem.assess(sample, fit.scorer.scores(sample.features, 0))
        return replace(
            fitted, results=fitted.results | {HELD_OUT: run.figures(sample, performance)}
        )

    scorer = blends.scorer(certificate.step)
    in_training = problem.assess(problem.train, scorer.scores(problem.train.features, 0))
    fitted = described(centre._replace(scorer=scorer, performances={"train": in_training}))
    warnings = [own for own in fitted.warnings if not isinstance(own, TargetMissedWarning)]
    certified = replace(
        fitted,
        checks=certificate.checks,
        certificate=certificate,
        by_query=not halves.by_row,
        warnings=[*warnings, *certificate.warnings],
    )
    return [described(trainer.baseline), certified]


def _steps_to_try(blends: Blends, sample: Sample, min_impact: float | None) -> int:
    """Short lists lift the ratio that is certified, so the path ends where the others miss it."""
    if min_impact and (top := sample.table.top) and top.pool.is_in_doubt:
        for step, scores in enumerate(blends.scores(sample.features)):
            if not (top.describe(top.count(scores))["ratio_in_whole_lists"] or 0) >= min_impact:
                return step
    return STEPS + 1


def _refuse_conflicts(
    settings: RankerSettings, examples: Candidates, validation: Candidates | None
) -> None:
    confidence = option("confidence")
    if settings.min_impact is not None and examples.n_queries == 1:
        raise InputError(
            f"{confidence} certifies an impact ratio for new lists, and this is one list: give "
            f"{option('query')}"
        )
    if not settings.has_target:
        raise InputError(f"{confidence} needs a constraint to certify: give {option('group')}")
    if validation is not None:
        raise InputError(
            f"{option('validation')} steers the fit, so it can certify nothing; add its rows to "
            f"the training data, of which {confidence} holds out half"
        )
    if settings.method.mixture:
        raise InputError(f"{confidence} certifies a single model; leave out {option('mixture')}")


def _absent(examples: Candidates, settings: RankerSettings) -> str | None:
    """A group that only a side table names."""
    of_rows = {*settings.constraints} - {USER_GROUP, CONTINUOUS}
    sides = [(examples.groups, True)] * (bool(of_rows) or settings.min_impact is not None)
    sides += [(examples.user_groups, False)] * (USER_GROUP in settings.constraints)
    for groups, are_ranked in sides:
        assert groups is not None
        if names := groups.empty:
            return got_nothing(names, are_ranked)
    return None
