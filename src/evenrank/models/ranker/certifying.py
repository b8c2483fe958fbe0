"""A fit under `confidence`, whose target is to hold on new queries too.

Half of the data trains a model under a tightened target. Blends of that model and the unconstrained
one are then tested on the other half, from the fairest on, by `fairness.certifying.certify`. The
last blend to pass is kept.
"""

from dataclasses import replace
from itertools import islice

from evenrank import reasons
from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.features import encode_features
from evenrank.data.truncation import Truncation
from evenrank.errors import InputError, TargetMissedWarning, option
from evenrank.fairness.certificate import STEPS
from evenrank.fairness.certifying import certify
from evenrank.fairness.checks import severity
from evenrank.fairness.halves import split_in_halves
from evenrank.metrics.measurement import check_confidence
from evenrank.metrics.record import METRICS
from evenrank.models.ranker.blending import Blends
from evenrank.models.ranker.bounds import certified_bounds
from evenrank.models.ranker.cautions import data_notes
from evenrank.models.ranker.encoding import content_columns, encode_sample
from evenrank.models.ranker.fitted import FittedRanker
from evenrank.models.ranker.fitting import TrainingSetup
from evenrank.models.ranker.impact import IMPACT
from evenrank.models.ranker.problem import Sample
from evenrank.models.ranker.results import HELD_OUT, TRAIN
from evenrank.models.ranker.settings import RankerSettings
from evenrank.models.ranker.stated_target import min_impact_of, role_of, tolerance_of
from evenrank.models.ranker.trainer import Fit
from evenrank.reasons import Reason
from evenrank.runtime.blas import one_blas_thread


def fit_certified(
    settings: RankerSettings, confidence: float, examples: Candidates, validation: Candidates | None
) -> list[FittedRanker]:
    """The unconstrained model and the certified one. Neither learns anything from the test half."""
    confidence = check_confidence(confidence)
    _refuse_conflicts(settings, examples, validation)
    target, tolerance = settings.target, tolerance_of(settings.target)
    settings = replace(settings, k=target.k)
    # The split hashes the rows, and must not depend on the order of the columns.
    by_name = replace(examples, features=sorted(examples.features, key=lambda column: column.name))
    halves = split_in_halves(examples, content_columns(by_name), settings.solver.seed)
    notes, test_rows = list(data_notes(settings, examples)), replace(halves.testing, features=())
    with one_blas_thread():
        run = TrainingSetup(settings, halves.fitting, None)
        problem, trainer, tight = run.problem, run.trainer, target.tightened()
        fairest = trainer.fit(
            tolerance_of(tight) if settings.constraints else 0, min_impact_of(tight)
        )
        # A robust objective is kept at both ends of the path.
        loosest = trainer.fit(1) if settings.robust else trainer.baseline
        blends = Blends(fairest.scorer, loosest.scorer, problem.train)
        test_features = encode_features(run.features, halves.testing.features, are_new=True)
        test = run.standardised(
            encode_sample(halves.testing, run.features, settings, are_new=False)
        )
        n_steps = min(_steps_to_try(blends, sample, settings) for sample in (problem.train, test))
        first_lists = test_rows.with_scores(fairest.scorer.scores(test_features, 0))
        path = islice(blends.scores(test_features), max(n_steps, 1))
        certificate = certify(
            (AuditData(test_rows.with_scores(scores)) for scores in path),
            halves,
            target.replace(min_group_share=None),  # Small groups have already been taken out.
            confidence,
            # Of several checks of one metric, the last is read, so the worst goes last.
            fitted=sorted(run.fitted(fairest, tolerance, ()).checks, key=severity, reverse=True),
            doubt=_absent_groups(examples, settings)
            or _doubt(fairest, n_steps, first_lists, settings)
            or run.leak,
            n_jobs=settings.n_jobs,
        )

    def with_test_results(fit: Fit) -> FittedRanker:
        fitted = run.fitted(fit, tolerance, notes)
        if not test.table.n_pairs:
            return fitted
        performance = problem.assess(test, fit.scorer.scores(test.features, 0))
        return replace(fitted, results=fitted.results | {HELD_OUT: run.result(test, performance)})

    scorer = blends.scorer(certificate.step)
    in_training = problem.assess(problem.train, scorer.scores(problem.train.features, 0))
    blend = with_test_results(fairest._replace(scorer=scorer, performances={TRAIN: in_training}))
    # The certificate gives the verdict, so a miss on the training half is not reported.
    kept = [warning for warning in blend.warnings if not isinstance(warning, TargetMissedWarning)]
    certified = replace(
        blend,
        checks=certificate.checks,
        certificate=certificate,
        bounds=certified_bounds(certificate),
        by_query=not halves.by_row,
        warnings=[*kept, *certificate.warnings],
    )
    return [with_test_results(trainer.baseline), certified]


def _steps_to_try(blends: Blends, sample: Sample, settings: RankerSettings) -> int:
    """How many blends come before the first that misses `min_impact` in the complete lists.

    The certificate tests the ratio over all lists, which lists of at most k rows would inflate.
    """
    min_impact, top = settings.min_impact, sample.table.top
    if min_impact and top and top.truncation.needs_retest:
        for step, scores in enumerate(blends.scores(sample.features)):
            in_complete = top.describe(top.count(scores), min_impact)["ratio_in_whole_lists"]
            if (in_complete or 0) < min_impact:
                return step
    return STEPS + 1


def _doubt(
    fairest: Fit, n_steps: int, first_lists: Candidates, settings: RankerSettings
) -> Reason | None:
    """Why no blend can be certified. `first_lists` is the test half as `fairest` orders it."""
    if not fairest.useful:
        return reasons.USELESS
    if not n_steps:
        return reasons.MISSED_IN_COMPLETE_LISTS
    if settings.min_impact is None:
        return None
    target = settings.target
    truncation = Truncation.of(first_lists, target.k, vouched=target.policy.whole_pool)
    return truncation.doubt(METRICS[IMPACT], "ranker")


def _absent_groups(examples: Candidates, settings: RankerSettings) -> Reason | None:
    """A group that only a side table names got nothing, so the target cannot be certified."""
    roles = set(map(role_of, settings.constraints))
    is_on_groups = "group" in roles or settings.min_impact is not None
    if is_on_groups and examples.groups and examples.groups.empty:
        return reasons.got_nothing(examples.groups.empty, are_ranked=True)
    if "user_group" in roles and examples.user_groups and examples.user_groups.empty:
        return reasons.got_nothing(examples.user_groups.empty, are_ranked=False)
    return None


def _refuse_conflicts(
    settings: RankerSettings, examples: Candidates, validation: Candidates | None
) -> None:
    confidence = option("confidence")
    if settings.min_impact is not None and examples.n_queries == 1:
        raise InputError(
            f"{confidence} certifies an impact ratio for new lists, and this is one list: give "
            f"{option('query')}"
        )
    if not settings.target.constraints:
        raise InputError(f"{confidence} needs a constraint to certify: give {option('group')}")
    if validation is not None:
        raise InputError(
            f"{option('validation')} steers the fit, so it can certify nothing; add its rows to "
            f"the training data, of which {confidence} holds out half"
        )
    if settings.solver.mixture:
        raise InputError(f"{confidence} certifies a single model; leave out {option('mixture')}")
