"""A re-ranker's evaluation from start to finish: read once, fit each target, and pick the best."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from evenrank.data.activity import read_history
from evenrank.data.candidate_table import TableReader
from evenrank.data.entity_reader import side_source
from evenrank.data.frames import TableLike
from evenrank.data.readers.sources import with_header
from evenrank.data.roles import ListColumns, Outcomes
from evenrank.errors import InputError, TargetMissedWarning, option
from evenrank.evaluation.reranker import (
    audit_reranking,
    check_has_outcomes,
    labelled_roles,
    read_lists,
)
from evenrank.evaluation.reranker_cost import with_ndcg
from evenrank.evaluation.reranker_sweep.results import RerankerEvaluation, Setting
from evenrank.evaluation.sweep import shared_among, swept_targets, target_label
from evenrank.fairness.constraints import Job
from evenrank.fairness.target import Target, TargetLike, resolve_target
from evenrank.keywords import KEYWORDS, RerankKeywords, check_keywords
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.reranker.cost.accounting import named_providers, with_cost
from evenrank.models.reranker.estimator import Reranker, target_keywords
from evenrank.models.reranker.fitted import FittedReranker
from evenrank.models.reranker.result import Reranking
from evenrank.models.reranker.score_more.remembered import RememberedScores
from evenrank.models.reranker.score_more.user_model import ScoreMore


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
    past = read_history(table, with_header(history, columns))
    measuring = MetricSettings(random_state=model.random_state, n_jobs=model.n_jobs)
    fit = partial(
        FittedReranker.fit,
        table,
        seed=model.random_state,
        n_jobs=model.n_jobs,
        intervals=shared_among(measuring, len(targets)),
        history=past,
        score_more=RememberedScores(score_more, table) if callable(score_more) else score_more,
    )

    def measured(fix: Reranking) -> Reranking:
        # An added row has no label, and a setting that adds none is measured as the others are.
        return with_ndcg(table, fix, relevant) if relevant or score_more is None else fix

    settings: list[Setting] = []
    with _each_note_once():
        for swept in targets:
            fix = measured(fit(swept)[1])
            setting = Setting.of(fix, target_label(swept, targets), swept)
            if all(setting.preference > other.preference for other in settings):
                tested, reranking = setting, fix
            settings.append(setting)
    for setting in settings:
        if not setting.satisfied:
            warnings.warn(f"the target is {setting.miss}", TargetMissedWarning, stacklevel=3)
    if len(tested.target.constraints) > 1:  # Each part takes a fit, so only the best gets them.
        providers = named_providers(table, reranking.offered)
        reranking = with_cost(
            reranking,
            activity=past and past.activity,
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


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Around fits to one table. It drops their warnings of a miss, which name no setting."""
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("ignore", TargetMissedWarning)
            yield
    finally:
        for warning in {str(note.message): note.message for note in notes}.values():
            warnings.warn(warning, stacklevel=5)
