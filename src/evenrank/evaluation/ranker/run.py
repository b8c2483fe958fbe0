"""`evenrank evaluate ranker`: cross-validate a ranker or regressor at one or several tolerances."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from evenrank.auditing.outcome_words import with_good_outcome
from evenrank.data.candidates import Candidates
from evenrank.data.entity_reader import side_source
from evenrank.data.frames import TableLike
from evenrank.data.label_reach import reach_of
from evenrank.data.roles import Expressions, Outcomes, Roles
from evenrank.errors import InputError, check_number, option, plural
from evenrank.evaluation.headline import Headline
from evenrank.evaluation.ranker.audits import audit_scores, check_scores
from evenrank.evaluation.ranker.cross_validation import (
    FoldSplit,
    score_held_out,
    split_in_folds,
    warn_once,
    with_test_table,
)
from evenrank.evaluation.ranker.result import RankerEvaluation, ToleranceResult
from evenrank.evaluation.sweep import shared_among
from evenrank.fairness.checks import INCONCLUSIVE, PASS, SEVERITY
from evenrank.fairness.target import TargetLike
from evenrank.keywords import check_keywords
from evenrank.metrics.accuracy import mean_dcg, mean_ndcg
from evenrank.metrics.measurement import MetricSettings
from evenrank.models.ranker.estimators import FairModel, parameters_of
from evenrank.models.ranker.impact import refuse_short_lists
from evenrank.models.ranker.overlap import overlap_doubt
from evenrank.models.ranker.parameters import RankerParameters
from evenrank.models.ranker.rates import RateTable
from evenrank.models.ranker.results import SampleResult
from evenrank.models.ranker.settings import RankerSettings, check_settings, list_length
from evenrank.models.ranker.small_groups import without_small_groups
from evenrank.models.ranker.stated_target import state_target, with_tolerance
from evenrank.models.ranker.tables import TrainingTables
from evenrank.models.ranker.top_k import is_stretched
from evenrank.models.ranker.training_data import no_pairs
from evenrank.models.set_aside import set_aside_sentence

if TYPE_CHECKING:
    from distributed import Client

DEFAULT_FOLDS = 5


class RankerColumns(Expressions, total=False):
    """The roles that a ranker reads from a table."""

    query: str | None
    user: str | None
    item: str | None
    label: str | None
    favorable: Outcomes | None
    group: str | Sequence[str] | None
    user_group: str | Sequence[str] | None
    attribute: str | None
    unknown: str | Sequence[str] | None
    features: str | Sequence[str] | None
    drop: str | Sequence[str] | None
    position: str | None
    propensity: str | Sequence[float] | None
    impression: str | None


class RankerEvaluationKeywords(RankerColumns, total=False):
    """The columns, and the keywords that `evaluate_ranker` describes."""

    tolerance: float | Sequence[float] | None
    constraint: str | Sequence[str] | None
    min_impact: float | None
    min_group_share: float | None
    whole_pool: bool | None
    folds: int
    test: TableLike | None
    validation: TableLike | None
    users: TableLike | None
    items: TableLike | None
    encoding: str | None
    client: "Client | None"


def evaluate_ranker(
    model: FairModel,
    table: TableLike,
    *,
    target: TargetLike | None = None,
    k: int | None = None,
    **keywords: Unpack[RankerEvaluationKeywords],
) -> RankerEvaluation:
    """Train models like `model` on parts of a table, and measure them on the rest.

    Args:
        model: Gives the parameters. It is neither fitted nor changed.
        table: The labelled rows, as a frame or a path.
        target: Replaces the model's target. The model's other parameters still override it.
        k: Overrides the model's and the target's.
        **keywords: The columns, as in `RankerColumns`.
            `constraint`, `min_impact`, `min_group_share` and `whole_pool` override as `k` does.
            So does `tolerance`, which may be a list of several to compare.
            `folds` is their number, unless `test` is a table to score in their place.
            `validation` is a table that steers each fit.
            `users` and `items` are side tables, and `encoding` is that of text files.
            `client` spreads the folds and tolerances over a Dask cluster.
    """
    check_keywords("evaluate", keywords, RankerEvaluationKeywords)
    if model.confidence is not None:
        raise InputError(
            f"an evaluation holds out folds of its own, and certifies nothing; leave out "
            f"{option('confidence')}"
        )
    swept = _tolerances(keywords.get("tolerance"))
    parameters = _overridden(parameters_of(model), target, k, swept, keywords)
    regression = model.kind == "regressor"
    stated = state_target(parameters, Roles().overridden(keywords), regression=regression)
    tolerances = swept or [stated.tolerance]
    users = side_source(keywords.get("users"), table, "user")
    items = side_source(keywords.get("items"), table, "item")
    tables = TrainingTables(stated, users, items, keywords.get("encoding"))
    examples = tables.training(table)
    test = tables.held_out(keywords.get("test"), examples)
    validation = tables.held_out(keywords.get("validation"), examples)
    as_read = test or examples
    set_aside, examples, (test, validation) = without_small_groups(
        stated.target, examples, test, validation
    )
    settings = check_settings(parameters, stated, examples, regression)
    if len(tolerances) > 1 and not settings.constraints:
        lacking = option("constraint" if settings.target.constraints else "group")
        raise InputError(f"several tolerances need a constraint to apply to: give {lacking}")
    if test is None:
        split = split_in_folds(examples, keywords.get("folds", DEFAULT_FOLDS), settings.solver.seed)
    else:
        split = with_test_table(examples, test)

    held_out, k = split.held_out, _held_out_k(settings, split)
    rates = replace(settings, k=k, n_jobs=1).rate_table(held_out)
    refuse_short_lists(rates.top, "held-out")
    if not rates.n_pairs:
        raise InputError(no_pairs("held-out", held_out))
    in_training = replace(settings, k=_training_k(settings, split, k))
    outcomes = score_held_out(in_training, tolerances, split, validation, keywords.get("client"))

    options = MetricSettings(random_state=parameters.random_state, n_jobs=parameters.n_jobs)
    targets = [with_tolerance(settings.target.replace(k=k), value) for value in tolerances]
    # The audit still shows the groups that were set aside.
    audited = replace(held_out, groups=as_read.groups, user_groups=as_read.user_groups)
    before, tightest = outcomes[None].scores, outcomes[tolerances[0]].scores
    audit = audit_scores(audited, before, tightest, targets[0], tolerances[0], options)
    where = _where(rates, len(tolerances))
    left_out = set_aside_sentence(set_aside, settings.target.policy.min_group_share)
    overlap = overlap_doubt(test, examples, validation) if test else None
    outcome, results = next(iter(examples.outcomes), None), []
    for tolerance, held_to in zip(tolerances, targets, strict=True):
        scores, folds = outcomes[tolerance]
        folds_met = sum(fold.satisfied is True for fold in folds)
        headline = Headline(audit.verdict, f"Held out, with no target. {audit.summary}")
        doubt = next((f"in training {fold.doubt}" for fold in folds if fold.doubt), None)
        doubt = str(overlap) if overlap else doubt
        if doubt and headline.verdict == PASS:
            headline = Headline(INCONCLUSIVE, f"{headline.summary} But {doubt}.")
        if held_to.constraints:
            if folds_met < split.n_folds:
                doubt = doubt or "it was missed in training"
            checks = check_scores(held_out, scores, held_to, shared_among(options, len(tolerances)))
            headline = Headline.of(checks, k, where, doubt)
            summary = with_good_outcome(headline.summary + left_out, outcome)
            headline = Headline(headline.verdict, summary)
        figures = _figures(rates, scores, settings, k)
        results.append(
            ToleranceResult(
                tolerance=tolerance, folds_met=folds_met, headline=headline, figures=figures
            )
        )
        warn_once(folds)
    best = max(results, key=lambda result: SEVERITY[result.headline.verdict])
    return RankerEvaluation(
        kind=model.kind,
        features=[column.name for column in examples.features],
        folds=split.n_folds,
        k=k,
        unconstrained=_figures(rates, before, settings, k),
        settings=results,
        audit=audit,
        headline=best.headline,
        min_impact=settings.min_impact,
        set_aside=set_aside,
        rewriting=tables.rewriting,
    )


def _tolerances(given: float | Sequence[float] | None) -> list[float]:
    """The distinct tolerances of a sweep, the tightest first. Empty if none was given."""
    if given is None:
        return []
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return sorted({check_number("tolerance", value, 0, 1) for value in values})


def _overridden(
    parameters: RankerParameters,
    target: TargetLike | None,
    k: int | None,
    tolerances: Sequence[float],
    keywords: RankerEvaluationKeywords,
) -> RankerParameters:
    """The model's parameters, with each that the call gives in its place."""
    constraint, min_impact = keywords.get("constraint"), keywords.get("min_impact")
    least_share, whole_pool = keywords.get("min_group_share"), keywords.get("whole_pool")
    return replace(
        parameters,
        target=parameters.target if target is None else target,
        k=parameters.k if k is None else k,
        tolerance=tolerances[0] if tolerances else parameters.tolerance,
        constraint=parameters.constraint if constraint is None else constraint,
        min_impact=parameters.min_impact if min_impact is None else min_impact,
        min_group_share=parameters.min_group_share if least_share is None else least_share,
        whole_pool=parameters.whole_pool if whole_pool is None else whole_pool,
    )


def _held_out_k(settings: RankerSettings, split: FoldSplit) -> int:
    """The k of each held-out list. The folds of a single list share a stated k of `min_impact`."""
    scored = split.held_out if split.is_test_table else split.training
    k = list_length(settings.k, scored, split.n_folds)
    is_list_split = split.held_out.n_queries > scored.n_queries
    if settings.k is None or settings.min_impact is None or not is_list_split:
        return k
    places = max(round(k / split.n_folds), 1)
    if is_stretched(places * split.n_folds, k):
        raise InputError(
            f"{split.n_folds} folds of one list cannot share its top {k}; give {option('folds')} "
            f"that divide it, or {option('test')}"
        )
    return places


def _training_k(settings: RankerSettings, split: FoldSplit, held_out_k: int) -> int | None:
    """The k to train for. On a single list, it selects the same share as is held out."""
    if settings.min_impact is None or split.training.n_queries > 1:
        return settings.k
    n_rows = len(split.training) * (1 if split.is_test_table else 1 - 1 / split.n_folds)
    return max(round(held_out_k * n_rows * split.held_out.n_queries / len(split.held_out)), 1)


def _where(rates: RateTable, n_tolerances: int) -> str:
    """The opening of the headline, which says what it is about."""
    rows = rates.examples
    lists = "one list" if rows.n_queries == 1 else plural(rows.n_queries, "list")
    pairs = "pairs, estimated from weighted clicks," if rows.propensities else "pairs"
    where = f"On the held-out data ({rates.n_pairs:,} {pairs} in {lists})"
    if n_tolerances > 1:
        where += f", at the tightest of {n_tolerances} tolerances that did best"
    return where


def _figures(
    table: RateTable, scores: np.ndarray, settings: RankerSettings, k: int
) -> SampleResult:
    """The rates of `scores` [row], with NDCG@k, DCG@k for clicks, or a regressor's MSE."""
    rates, tied = table.count(scores)
    figures = table.describe(rates, settings.constraints, settings.min_impact)
    figures["tied"] = tied
    rows, labels = table.examples, np.asarray(table.examples.labels)
    if settings.regression:
        squares = (scores - labels) ** 2
        figures["mse"] = float(squares.mean())
        figures["mse_by_group"] = _mean_by_group(rows, squares)
    elif rows.propensities:
        figures["dcg"] = mean_dcg(rows.queries, labels, scores, k)
    else:
        reach = reach_of(rows, k, vouched=settings.target.policy.whole_pool)
        figures["ndcg"] = mean_ndcg(rows.queries, labels, scores, k, reach)
    return figures


def _mean_by_group(rows: Candidates, values: np.ndarray) -> dict[str, float | None]:
    groups = rows.groups_or_unknown
    return {
        name: float(values[groups.codes == code].mean()) if groups.sizes[code] else None
        for code, name in enumerate(groups.names)
    }
