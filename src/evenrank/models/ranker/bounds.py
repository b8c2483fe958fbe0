"""The limits that a fit's data supports for new queries: `gap_bounds_` and `impact_bound_`.

A limit is the far end of the audit's interval, on scores that are not fitted to their rows:
those of a validation set, or the trees' out-of-fold ones. A linear model with few terms fits its
rows too loosely to matter. One with many is fitted again to each half, and scores the other.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from evenrank.data.audit_data import AuditData
from evenrank.data.candidates import Candidates
from evenrank.data.dependence import are_enough, joined, list_copies, row_copies
from evenrank.data.features import row_keys
from evenrank.data.truncation import Truncation
from evenrank.fairness.certificate import Certificate
from evenrank.fairness.checks import Check
from evenrank.metrics.measurement import Measurement, MetricSettings
from evenrank.metrics.record import MetricResult
from evenrank.models.ranker.folds import sampling_keys
from evenrank.models.ranker.impact import IMPACT
from evenrank.models.ranker.problem import Sample, SolverSettings, TrainingProblem
from evenrank.models.ranker.rates import HELD_BY_COLUMN
from evenrank.models.ranker.scorer import Scorer
from evenrank.models.ranker.trainer import Fit, Trainer
from evenrank.models.ranker.verdict import may_be_biased

# By constraint, the most that its gap may be, and under `IMPACT` the least that the ratio may be.
# None where the data supports no limit.
Bounds: TypeAlias = dict[str, float | None]

_CONFIDENCE, _RESAMPLES = 0.95, 400
# The mean of the folds' trees selects a little less evenly than each, so a ratio needs more room.
_RATIO_CONFIDENCE = 0.99
# Fitting flatters a figure by a share of its interval that grows with the number of free terms
# times that interval's reach. Under this product, the share is too small to harm the coverage.
_HARMLESS_FITTING = 0.15
# A fit to half of the rows is flattered about twice as much, so only this share of that is added.
_SHARE_OF_HALVES = 0.6


def supported_bounds(
    problem: TrainingProblem, checks: Sequence[Check], estimate: Callable[[], Bounds]
) -> Bounds:
    """The limits that `estimate` gives, without those whose `checks` may be biased.

    It is not called if that leaves none, or if the queries are too few to support any.
    """
    names = _bound_names(problem)
    biased = {check.metric.removesuffix("_gap") for check in checks if may_be_biased(check)}
    if biased.issuperset(names) or not _has_enough_lists(problem):
        return dict.fromkeys(names)
    return {name: None if name in biased else bound for name, bound in estimate().items()}


def _bound_names(problem: TrainingProblem) -> list[str]:
    """The keys of a problem's `Bounds`."""
    return [*problem.constraints, *([] if problem.min_impact is None else [IMPACT])]


def fit_bounds(problem: TrainingProblem, solver: SolverSettings, fit: Fit) -> Bounds:
    """The limits for a `fit`. The `problem` has the tolerance that it was trained for."""
    sample = problem.judging_sample
    scores = _drawn(fit.scorer, fit.judged_scores, sample, solver.seed)
    bounds = sample_bounds(problem, sample, scores, solver.seed)
    reached = fit.judged.gaps | {IMPACT: fit.judged.impact}
    known = {name: bound for name, bound in bounds.items() if bound is not None}
    reach = max((abs(bound - reached[name]) for name, bound in known.items()), default=0)
    if sample is problem.train and (sample.features.shape[1] - 1) * reach > _HARMLESS_FITTING:
        of_halves = _wider(bounds, _cross_fitted_bounds(problem, solver))
        for name, bound in known.items():
            far = of_halves[name]
            bounds[name] = None if far is None else bound + _SHARE_OF_HALVES * (far - bound)
    # A mixture's figures are expected ones, which its draws can happen to beat.
    return _wider(bounds, reached)


def sample_bounds(
    problem: TrainingProblem, sample: Sample, scores: np.ndarray, seed: int
) -> Bounds:
    """The limits from the `scores` [row] of a sample, taken as independent of its labels."""
    table, k = sample.table, sample.table.top.k if sample.table.top else 1
    lists = _with_copies_joined(sample).with_scores(scores)
    if lists.groups and not set(problem.constraints) & set(HELD_BY_COLUMN):
        lists = replace(lists, groups=replace(lists.groups, parts=()))
    settings = MetricSettings(resamples=_RESAMPLES, random_state=seed, n_jobs=table.n_jobs)
    # Whether the lists are whole is for the fit's checks to say.
    pool = Truncation.of(lists, k, vouched=True) if table.top else None
    m = Measurement.of(AuditData(lists, pool=pool), k, settings)
    bounds = {name: _upper_limit(m.figures(f"{name}_gap")) for name in problem.constraints}
    if problem.min_impact is not None:
        # One list has no others like it, and the parts of a split list have a smaller top k.
        is_whole = table.top is not None and lists.n_queries > 1 and (table.top.ks == k).all()
        bounds[IMPACT] = _lower_limit(m.figures(IMPACT)) if is_whole else None
    return bounds


def certified_bounds(certificate: Certificate) -> Bounds:
    """The limits under a certificate: those that it certifies, or else its intervals' far ends.

    A certified model was chosen for its intervals, so nothing tighter than the target is shown.
    """
    bounds: Bounds = {}
    for check in certificate.checks:
        name, limit = check.metric.removesuffix("_gap"), check.required
        if not certificate.certified:
            limit = check.finding.low if name == IMPACT else check.finding.high
        found = {name: None if check.doubt else limit}
        bounds |= _wider(found, bounds) if name in bounds else found
    return bounds


def _upper_limit(figures: list[MetricResult]) -> float | None:
    """The highest upper end of some gaps' intervals. None if one is open or in doubt."""
    if not figures or any(figure.doubt for figure in figures):
        return None
    limit = max(figure.estimate.interval(_CONFIDENCE)[1].max() for figure in figures)
    return float(limit) if limit < 1 else None


def _lower_limit(figures: list[MetricResult]) -> float | None:
    """The lowest lower end of some ratios' intervals. None if one reaches 0."""
    judged = [figure.estimate for figure in figures if figure.judged]
    ends = [estimate.interval(_RATIO_CONFIDENCE)[0].min() for estimate in judged]
    return float(min(ends)) if ends and min(ends) > 0 else None


def _wider(bounds: Bounds, others: Mapping[str, float | None]) -> Bounds:
    """Each of `bounds`, or its counterpart in `others` if that claims less."""
    wider: Bounds = {}
    for name, bound in bounds.items():
        other, looser = others[name], min if name == IMPACT else max
        wider[name] = None if bound is None or other is None else looser(bound, other)
    return wider


def _has_enough_lists(problem: TrainingProblem) -> bool:
    """A handful of queries cannot show how queries vary. A fit to one list is about rows."""
    judged = problem.validation or problem.train
    is_one_list = not (np.ptp(problem.train.queries) or np.ptp(judged.queries))
    rows = judged.table.examples
    # Each showing in a click log adds evidence, and a snapshot of a search adds none.
    is_by_list = rows.searches is None or rows.propensities is not None
    units = judged.queries if is_by_list else np.asarray(rows.searches)[rows.queries]
    return is_one_list or are_enough(np.bincount(units))


def _with_copies_joined(sample: Sample) -> Candidates:
    """The sample's rows, marked so that copies of a list, or of a row, are resampled as one."""
    rows = sample.table.examples
    if not sample.features.shape[1]:
        return rows
    content = [*sample.features.T, sample.labels]
    if not are_enough(np.bincount(rows.queries)):
        has_copies = not np.diff(np.sort(row_keys(content))).all()
        return replace(rows, persons=row_copies(content)) if has_copies else rows
    copies = list_copies(rows, content)
    if copies.max() + 1 == rows.n_queries:
        return rows
    return replace(rows, searches=joined(copies, rows.searches))


def _drawn(scorer: Scorer, scores: Sequence[np.ndarray], sample: Sample, seed: int) -> np.ndarray:
    """From each member's `scores` [row] of a sample, those of the one drawn for each query."""
    if len(scores) == 1:
        return scores[0]
    members = scorer.draw(sample.features, sample.queries, seed)
    return np.array(scores)[members, np.arange(len(members))]


def _cross_fitted_bounds(problem: TrainingProblem, solver: SolverSettings) -> Bounds:
    """The limits from scores that each half of the training rows gets from a fit to the other."""
    train = problem.train
    is_first = sampling_keys(train.table, solver.seed, list(train.features.T)) < 0.5
    halves = [np.flatnonzero(is_first), np.flatnonzero(~is_first)]
    parts = [_part(train, [rows]) for rows in halves if len(rows)]
    if len(parts) < 2 or not all(part.table.n_pairs for part in parts):
        return dict.fromkeys(_bound_names(problem))
    scores = []
    for unseen, fitted in (parts, parts[::-1]):
        trainer = Trainer(replace(problem, train=fitted), solver)
        scorer = trainer.fit(problem.tolerance, problem.min_impact).scorer
        each = [scorer.scores(unseen.features, member) for member in range(len(scorer.shares))]
        scores.append(_drawn(scorer, each, unseen, solver.seed))
    return sample_bounds(problem, _part(train, halves), np.concatenate(scores), solver.seed)


def _part(sample: Sample, parts: list[np.ndarray]) -> Sample:
    """Subsets of a sample's rows, laid end to end. No pair joins two of them."""
    rows, table = np.concatenate(parts), sample.table.of_parts(parts)
    return Sample(sample.features[rows], sample.labels[rows], table.examples.queries, table)
