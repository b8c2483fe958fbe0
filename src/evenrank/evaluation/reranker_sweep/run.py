"""A re-ranker's evaluation from start to finish: read once, fit each target, and pick the best."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evenrank.data.activity import read_activity
from evenrank.data.candidate_table import TableReader
from evenrank.data.entity_reader import side_source
from evenrank.data.frames import TableLike
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import ListColumns, Outcomes
from evenrank.errors import InputError, TargetMissedWarning, option
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.reranker import (
    audit_reranking,
    check_has_outcomes,
    labelled_roles,
    read_lists,
)
from evenrank.evaluation.reranker_cost import with_ndcg
from evenrank.evaluation.reranker_sweep.results import RerankerEvaluation, Setting
from evenrank.evaluation.sweep import swept_targets, target_label
from evenrank.fairness.checks import FAIL, INCONCLUSIVE, PASS, overall_verdict
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target, TargetLike, resolve_target
from evenrank.keywords import KEYWORDS, RerankKeywords, check_keywords
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.cost.accounting import named_providers, with_cost
from evenrank.models.reranker.estimator import Reranker, target_keywords
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.outcomes import describe_misses
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.remembered import RememberedScores
from evenrank.models.reranker.score_more.user_model import ScoreMore

_OF_FITTED_LISTS = {PASS: "meet", FAIL: "miss", INCONCLUSIVE: "cannot be shown to meet"}


class _Keywords(RerankKeywords, ListColumns, total=False):
    label: str | None
    favorable: Outcomes | None


def evaluate_reranker(
    model: Reranker,
    candidates: TableLike,
    *,
    target: TargetLike | None = None,
    k: int | None = None,
    test: TableLike | None = None,
    history: TableLike | None = None,
    score_more: ScoreMore | None = None,
    users: TableLike | None = None,
    items: TableLike | None = None,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    **keywords: Any,
) -> RerankerEvaluation:
    """`evenrank.evaluate` for a re-ranker, which documents the arguments.

    `keywords` are the columns, and a target's keywords, each as one value or as a list to sweep.
    """
    check_keywords("evaluate", keywords, _Keywords)
    if model.confidence is not None:
        raise InputError(
            f"an evaluation holds out lists of its own, and certifies nothing; leave out "
            f"{option('confidence')}"
        )
    targets = _targets(model, target, k, keywords)
    users, items = side_source(users, candidates, "user"), side_source(items, candidates, "item")
    reader = TableReader(labelled_roles(targets[0]), users, items, encoding)
    table, relevant = read_lists(
        reader, with_header(candidates, columns), with_header(test, columns)
    )
    activity = read_activity(table, with_header(history, columns))
    measuring = MetricSettings(random_state=model.random_state, n_jobs=model.n_jobs)
    # The best setting gives the verdict, so they all share the chance of an error (Bonferroni).
    intervals = replace(measuring, confidence=1 - (1 - measuring.confidence) / len(targets))
    fit = partial(
        FittedReranker.fit,
        table,
        seed=model.random_state,
        n_jobs=model.n_jobs,
        intervals=intervals,
        activity=activity,
        score_more=RememberedScores(score_more, table) if callable(score_more) else score_more,
    )

    def measured(fix: Reranking) -> Reranking:
        # An added row has no label, and a setting that adds none is measured as the others are.
        return with_ndcg(table, fix, relevant) if relevant or score_more is None else fix

    settings: list[Setting] = []
    for swept in targets:
        name = target_label(swept, targets)
        fix = measured(_fitted(fit, swept, name))
        setting = Setting(
            name=name,
            target=swept,
            outcomes=fix.outcomes,
            held_out=fix.held_out,
            headline=_headline(fix, name),
            cost=fix.cost,
            pairs_scored=fix.pairs_scored,
        )
        if all(setting.preference > other.preference for other in settings):
            tested, reranking = setting, fix
        settings.append(setting)
    if len(tested.target.constraints) > 1:  # Each part takes a fit, so only the best gets them.
        providers = named_providers(table, reranking.offered)
        reranking = with_cost(
            reranking,
            activity=activity,
            providers=providers,
            solves_parts=True,
            n_jobs=model.n_jobs,
        )
        reranking = measured(reranking)
    audit = None
    if len(reranking.offered) == len(table.candidates):  # An audit sees only the table's own rows.
        audit = audit_reranking(table, reranking, relevant, measuring)
    if keywords.get("favorable") is not None:
        check_has_outcomes(audit)
    return RerankerEvaluation(
        settings=settings,
        tested=tested,
        reranking=reranking,
        audit=audit,
        rewriting=reader.rewriting,
    )


def _targets(
    model: Reranker, target: TargetLike | None, k: int | None, keywords: Mapping[str, object]
) -> list[Target]:
    """The model's target under each combination of the keywords. A fitted one has its columns."""
    base = resolve_target(model.target if target is None else target, target_keywords(model))
    if target is None and hasattr(model, "target_"):
        base = base.with_roles(model.target_.roles)
    roles = {name: value for name, value in keywords.items() if name not in KEYWORDS}
    base = resolve_target(base, {**roles, "k": k})
    return swept_targets(
        {name: value for name, value in keywords.items() if name in KEYWORDS},
        lambda chosen: resolve_target(base, chosen).for_job(Job.BATCH),
    )


def _fitted(
    fit: Callable[[Target], tuple[FittedReranker, Reranking]], target: Target, name: str
) -> Reranking:
    """One setting's fit. The warning of a miss has its `name`, which the fit's own would lack."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TargetMissedWarning)
        _, fix = fit(target)
    if not fix.satisfied:
        message = f"the target is not met at {name}: {describe_misses(fix.outcomes)}"
        warnings.warn(message, TargetMissedWarning, stacklevel=4)
    return fix


def _headline(fix: Reranking, name: str) -> Headline:
    """The verdict on the held-out half, and then a sentence on the fitted lists."""
    verdict, summary = INCONCLUSIVE, f"For {name}, there are too few lists to hold any out."
    if fix.held_out_intervals:
        where = f"For {name}, on the half of the lists that its offsets were not fitted to"
        verdict, summary = Headline.of_fixes([fix], where)
    outcome = _OF_FITTED_LISTS[overall_verdict(check.verdict for check in fix.outcomes)]
    return Headline(verdict, f"{summary} The fitted lists {outcome} this target.")
