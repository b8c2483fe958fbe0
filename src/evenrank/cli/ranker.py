"""Train, score with, evaluate and reproduce the pairwise-fair rankers and regressors."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app, evaluate, reproduce, train
from evenrank.cli.options import option
from evenrank.cli.ranker_options import RankerOptions
from evenrank.cli.show import Showing

_DEFAULT_TOLERANCE = 0.01


@train.command(
    "regressor",
    help="Train a regressor whose pairwise gaps are within a tolerance.\n\n"
    "Exits with status 3 if the target is missed; the closest useful model is still saved.",
    epilog="Example: evenrank train regressor students.csv --label gpa --group sex -o model",
)
@train.command(
    "ranker",
    help="Train a ranker whose pairwise gaps are within a tolerance, or whose top k meets an "
    "impact ratio.\n\n"
    "Exits with status 3 if the target is missed; the closest useful model is still saved.",
    epilog="Example: evenrank train ranker applicants.csv --group gender --constraint cross_group "
    "--tolerance 0.01 -o model",
)
def train_model(
    context: typer.Context,
    table: options.Table,
    save: options.ModelOutput,
    *,
    tolerance: Annotated[float, option("The largest gap allowed.", "GAP")] = _DEFAULT_TOLERANCE,
    confidence: options.Certifying = None,
    watch: Annotated[
        list[str] | None, option("Other attributes, to audit before and after.", "COLUMNS")
    ] = None,
    ranker: RankerOptions,
    tables: options.ListTables,
    showing: Showing,
    running: options.Running,
) -> None:
    from evenrank.evaluation.ranker import audit_fit
    from evenrank.models.ranker.examples import list_length
    from evenrank.models.ranker.tables import read_held_out, read_training
    from evenrank.report.ranker import training_document

    estimator = ranker.estimator(context.command.name, running)
    estimator.set_params(tolerance=tolerance, confidence=confidence)
    reader = ranker.reader(tables.with_sides_of(table), watch)
    examples = read_training(reader, tables.source(table))
    held_out = read_held_out(reader, tables.source(ranker.validation), examples)
    k = list_length(ranker.k, held_out or examples)
    estimator.fit(examples, examples.labels, validation=held_out).save(save)
    result = audit_fit(estimator, held_out or examples, k)
    data = {
        "satisfied": estimator.satisfied_,
        "tolerance": tolerance,
        "checks": estimator.checks_,
        "gaps": estimator.gaps_,
        "min_impact": ranker.min_impact,
        "impact_ratio": estimator.impact_ratio_,
        "set_aside": estimator.set_aside_,
        "features": estimator.feature_names_in_,
        "terms": estimator.term_changes_,
        "watched": estimator.watched_,
        **({} if confidence is None else {"certificate": estimator.certificate_}),
        "shares": estimator.shares_,
        "results": estimator.results_,
        "unconstrained": estimator.baseline_.results_,
        "audit": result.to_dict(),
    }
    showing.show(training_document(estimator, result, table.name), data)
    if not estimator.satisfied_:
        raise typer.Exit(TARGET_MISSED)


@evaluate.command(
    "regressor",
    help="Cross-validate a regressor beside the unconstrained one.\n\n"
    "Exits with status 3 unless some tolerance is met in the training of every fold. --check and "
    "--strict go by the held-out data.",
    epilog="Example: evenrank evaluate regressor students.csv --label gpa --group sex",
)
@evaluate.command(
    "ranker",
    help="Cross-validate a ranker beside the unconstrained one. Folds split by query.\n\n"
    "Exits with status 3 unless some tolerance is met in the training of every fold. --check and "
    "--strict go by the held-out data.",
    epilog="Example: evenrank evaluate ranker applicants.csv --group gender "
    "--tolerance 0.01,0.05,0.1",
)
def evaluate_model(
    context: typer.Context,
    table: options.Table,
    *,
    tolerance: Annotated[
        list[str] | None,
        option("The largest gap allowed, or several to compare.  [default: 0.01]", "GAPS"),
    ] = None,
    folds: options.Folds = 5,
    test: Annotated[Path | None, option("Score this table instead of folds.", "TABLE")] = None,
    ranker: RankerOptions,
    tables: options.ListTables,
    showing: Showing,
    running: options.Running,
    gate: options.Gate,
    scheduler: options.Scheduler = None,
) -> None:
    from evenrank.evaluation.ranker import evaluate_ranker
    from evenrank.models.ranker.tables import read_held_out, read_training
    from evenrank.report.ranker import evaluation_document
    from evenrank.runtime.blocks import connect

    tolerances = options.number_list("--tolerance", tolerance) or [_DEFAULT_TOLERANCE]
    reader = ranker.reader(tables.with_sides_of(table))
    examples = read_training(reader, tables.source(table))
    with connect(scheduler) as client:
        evaluation = evaluate_ranker(
            ranker.estimator(context.command.name, running),
            examples,
            tolerances,
            folds=folds,
            test=read_held_out(reader, tables.source(test), examples),
            validation=read_held_out(reader, tables.source(ranker.validation), examples),
            k=ranker.k,
            client=client,
        )
    document = evaluation_document(evaluation, table.name)
    showing.show(document, evaluation.to_dict())
    gate.close(evaluation.headline.verdict)
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)


@app.command(epilog="Example: evenrank score model applicants.csv -o scored.csv")
def score(
    model: options.Model,
    table: options.Table,
    output: options.Output = None,
    *,
    tables: options.ListTables,
    jobs: options.Jobs = None,
) -> None:
    """Score a table's rows with a ranker or a regressor.

    Writes the table with a score column. A score or a rank that it already has is kept as
    original_score or original_rank.
    """
    from evenrank.data.columns import find_column
    from evenrank.data.files import check_table_output, write_table
    from evenrank.errors import note
    from evenrank.models.loading import load_kind
    from evenrank.models.ranker.tables import read_features, with_scores

    estimator = load_kind(model, "ranker", "regressor").set_params(n_jobs=jobs)
    features = list(getattr(estimator, "feature_names_in_", ()))
    reader = tables.with_sides_of(table).reader(features=features)
    frame = read_features(reader, tables.source(table), reader.roles)
    check_table_output(output, frame)
    lists = find_column(frame, "query", tables.query or tables.user)
    if lists is None and len(estimator.shares_) > 1:
        note("with no query column (--query), one model of the mixture scores every row")
    scores = estimator.predict(frame, query=frame[lists] if lists else None)
    write_table(with_scores(frame, scores), output, reader.roles.ids)


@reproduce.command(
    "pairwise-fairness", epilog="Example: evenrank reproduce pairwise-fairness --report pairs.html"
)
def pairwise_fairness(showing: Showing) -> None:
    """Run the pairwise-fairness notebook's three experiments, by its method and by ours.

    The data is generated, so this needs no network. The report has the plots.
    """
    from evenrank.examples.pairwise_fairness.page import pairwise_fairness_document
    from evenrank.examples.pairwise_fairness.run import reproduce_pairwise_fairness

    result = reproduce_pairwise_fairness()
    showing.show(pairwise_fairness_document(result), result.to_dict())
