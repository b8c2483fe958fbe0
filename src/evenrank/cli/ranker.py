"""The commands of the rankers and regressors: train, evaluate, score and reproduce."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app, evaluate, reproduce, train
from evenrank.cli.options import option
from evenrank.cli.ranker_options import RankerOptions, RankerTables, UnscoredTables, WatchedTables
from evenrank.cli.show import OutputFlags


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
    tolerance: Annotated[
        float | None, option("The largest gap allowed.  [default: 0.01]", "GAP")
    ] = None,
    confidence: options.Certifying = None,
    ranker: RankerOptions,
    tables: WatchedTables,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    from evenrank.evaluation.ranker.training import audit_training
    from evenrank.models.ranker.estimators import fit_examples, parameters_of
    from evenrank.models.ranker.stated_target import state_target
    from evenrank.models.ranker.tables import TrainingTables
    from evenrank.report.ranker import training_document

    estimator = ranker.estimator(context.command.name, running)
    estimator.set_params(tolerance=tolerance, confidence=confidence)
    stated, sides = (
        state_target(
            parameters_of(estimator), tables.roles, regression=estimator.kind == "regressor"
        ),
        tables.with_sides_of(table),
    )
    reader = TrainingTables(
        stated, tables.side(sides.users), tables.side(sides.items), tables.encoding
    )
    examples = reader.training(tables.source(table))
    validation = reader.held_out(tables.optional_source(ranker.validation), examples)
    fit_examples(estimator, stated, examples, validation, reader.comma_columns(examples))
    estimator.save(save)
    training = audit_training(estimator, validation or examples, stated.tolerance)
    document = training_document(training, table.name, reader.rewriting)
    showing.show(document, training.to_dict() | reader.rewriting.to_dict())
    if estimator.satisfied_ is False:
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
    tables: RankerTables,
    showing: OutputFlags,
    running: options.RunFlags,
    gate: options.Gate,
    scheduler: options.Scheduler = None,
) -> None:
    from evenrank.evaluation.ranker import evaluate_ranker
    from evenrank.report.ranker import evaluation_document
    from evenrank.runtime.blocks import connect

    tolerances, roles = options.number_list("--tolerance", tolerance), tables.roles
    with connect(scheduler) as client:
        evaluation = evaluate_ranker(
            ranker.estimator(context.command.name, running),
            tables.source(table),
            tolerance=tolerances,
            folds=folds,
            test=tables.optional_source(test),
            validation=tables.optional_source(ranker.validation),
            users=tables.side(tables.users),
            items=tables.side(tables.items),
            encoding=tables.encoding,
            client=client,
            query=roles.query,
            user=roles.user,
            item=roles.item,
            label=roles.label,
            favorable=roles.favorable or None,
            group=roles.group,
            user_group=roles.user_group,
            attribute=roles.attribute,
            unknown=roles.unknown,
            features=roles.features,
            drop=roles.drop,
            position=roles.position,
            propensity=roles.propensity,
            impression=roles.impression,
            where=roles.where,
            derive=dict(roles.derive),
            timezone=roles.timezone,
        )
    document = evaluation_document(evaluation, table.name)
    showing.show(document, evaluation.to_dict())
    if evaluation.satisfied is False:
        raise typer.Exit(TARGET_MISSED)
    gate.close(evaluation.headline.verdict)


@app.command(epilog="Example: evenrank score model applicants.csv -o scored.csv")
def score(
    model: options.Model,
    table: options.Table,
    output: options.Output = None,
    *,
    tables: UnscoredTables,
    jobs: options.Jobs = None,
) -> None:
    """Score a table's rows with a ranker or a regressor.

    Writes the table with a score column. A score or a rank that it already has is kept as
    original_score or original_rank. The model's derived features are worked out, and not written.
    Only --where leaves rows out, and not the condition that the model was trained under.
    """
    from evenrank.data.columns import find_column, lookup_column, with_fields
    from evenrank.data.fields import without_fields
    from evenrank.data.files import check_table_output, write_table
    from evenrank.data.sql.tables import feeding
    from evenrank.errors import note
    from evenrank.models.base import fitted_state
    from evenrank.models.loading import load_kind
    from evenrank.models.ranker.estimators import predict_derived
    from evenrank.models.ranker.tables import with_features, with_scores

    estimator = load_kind(model, "ranker", "regressor").set_params(n_jobs=jobs)
    features = list(getattr(estimator, "feature_names_in_", ()))
    trained, flagged = estimator.target_.roles, tables.roles
    derived = feeding(trained, [*features, *flagged.sql_columns, trained.query or "query", "score"])
    roles = derived.only(["derive"]).overridden({**flagged.stated(), "features": features})
    reader = tables.with_sides_of(table).reader(roles, reads_requests=True)
    reader.expect_commas(fitted_state(estimator).comma_columns)
    saved = reader.frame(tables.source(table))
    frame = with_features(reader, reader.rewritten(saved), roles)
    check_table_output(output, frame)
    lists = find_column(frame, "query", reader.roles.query or reader.roles.user)
    if lists is None:
        trained_query = estimator.target_.roles.query or ""
        frame = with_fields(frame, [trained_query])
        lists = lookup_column(frame, trained_query)
    scores = predict_derived(estimator, frame, frame[lists] if lists else None)
    if lists is None and len(estimator.shares_) > 1:
        note("with no query column (--query), one model of the mixture scores every row")
    if reader.rewriter is not None:
        frame = reader.rewriter.own_cells(saved, "score")
    write_table(
        with_scores(without_fields(frame), scores),
        output,
        reader.roles.ids,
        encoding=tables.encoding,
    )


@reproduce.command(
    "pairwise-fairness", epilog="Example: evenrank reproduce pairwise-fairness --report pairs.html"
)
def pairwise_fairness(showing: OutputFlags) -> None:
    """Run the pairwise-fairness notebook's three experiments, by its method and by ours.

    The data is generated, so this needs no network. The report has the plots.
    """
    from evenrank.examples.pairwise_fairness.page import pairwise_fairness_document
    from evenrank.examples.pairwise_fairness.run import reproduce_pairwise_fairness

    result = reproduce_pairwise_fairness()
    showing.show(pairwise_fairness_document(result), result.to_dict())
