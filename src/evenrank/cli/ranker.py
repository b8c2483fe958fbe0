"""Train, score with, evaluate and reproduce the pairwise-fair rankers and regressors."""

import typer

from evenrank.cli import options
from evenrank.cli import ranker_options as shared
from evenrank.cli.app import TARGET_MISSED, app, evaluate, reproduce, train

_DEFAULT_TOLERANCE = 0.01


@train.command(
    "regressor",
    help="Train a regressor whose pairwise gaps are within a tolerance.\n\n"
    "Exits with status 3 if the target is missed; the closest useful model is still saved.",
    epilog="Example: evenrank train regressor students.csv --label gpa --group sex -o model",
)
@train.command(
    "ranker",
    help="Train a ranker whose pairwise gaps are within a tolerance.\n\n"
    "Exits with status 3 if the target is missed; the closest useful model is still saved.",
    epilog="Example: evenrank train ranker applicants.csv --group gender --constraint cross_group "
    "--tolerance 0.01 -o model",
)
def train_model(
    context: typer.Context,
    table: options.Table,
    output: options.ModelOutput,
    group: options.Group = None,
    group_feature: shared.GroupFeature = None,
    attribute: shared.Attribute = None,
    constraint: shared.Constraint = None,
    tolerance: shared.Tolerance = _DEFAULT_TOLERANCE,
    robust: shared.Robust = None,
    validation: shared.Validation = None,
    features: shared.Features = None,
    drop: shared.Drop = None,
    model: shared.Family = "linear",
    solver: shared.Solver = "auto",
    mixture: shared.Mixture = False,
    rounds: shared.Rounds = None,
    learning_rate: shared.LearningRate = None,
    max_leaves: shared.MaxLeaves = 8,
    k: shared.K = None,
    label: options.LabelColumn = None,
    query: options.QueryColumn = None,
    item: options.ItemColumn = None,
    users: options.Users = None,
    items: options.Items = None,
    as_json: options.Json = False,
    report: options.Report = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    from evenrank.cli.show import show
    from evenrank.evaluate.ranker import audit_fit, list_length
    from evenrank.report.ranker import training_document

    estimator = shared.make_model(context).set_params(tolerance=tolerance)
    layout = shared.make_layout(context)
    examples = layout.read(table)
    held_out = layout.read_like(validation, examples)
    k = list_length(k, held_out or examples)
    estimator._fit_examples(examples, held_out).save(output)
    result = audit_fit(estimator, held_out or examples, k, layout.group_name)
    data = {
        "satisfied": estimator.satisfied_,
        "tolerance": tolerance,
        "gaps": estimator.gaps_,
        "features": estimator.feature_names_in_,
        "shares": estimator.shares_,
        "results": estimator.results_,
        "unconstrained": estimator.baseline_.results_,
        "audit": result.to_dict(),
    }
    show(training_document(estimator, result, table.name), data, as_json=as_json, report=report)
    if not estimator.satisfied_:
        raise typer.Exit(TARGET_MISSED)


@evaluate.command(
    "regressor",
    help="Cross-validate a regressor beside the unconstrained one.\n\n"
    "Exits with status 3 unless some tolerance is met in the training of every fold.",
    epilog="Example: evenrank evaluate regressor students.csv --label gpa --group sex",
)
@evaluate.command(
    "ranker",
    help="Cross-validate a ranker beside the unconstrained one. Folds split by query.\n\n"
    "Exits with status 3 unless some tolerance is met in the training of every fold.",
    epilog="Example: evenrank evaluate ranker applicants.csv --group gender "
    "--tolerance 0.01,0.05,0.1",
)
def evaluate_model(
    context: typer.Context,
    table: options.Table,
    group: options.Group = None,
    group_feature: shared.GroupFeature = None,
    attribute: shared.Attribute = None,
    constraint: shared.Constraint = None,
    tolerance: shared.Tolerances = None,
    robust: shared.Robust = None,
    folds: options.Folds = 5,
    test: shared.Test = None,
    validation: shared.Validation = None,
    features: shared.Features = None,
    drop: shared.Drop = None,
    model: shared.Family = "linear",
    solver: shared.Solver = "auto",
    mixture: shared.Mixture = False,
    rounds: shared.Rounds = None,
    learning_rate: shared.LearningRate = None,
    max_leaves: shared.MaxLeaves = 8,
    k: shared.K = None,
    label: options.LabelColumn = None,
    query: options.QueryColumn = None,
    item: options.ItemColumn = None,
    users: options.Users = None,
    items: options.Items = None,
    as_json: options.Json = False,
    report: options.Report = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    from evenrank.cli.show import show
    from evenrank.evaluate.ranker import evaluate_ranker
    from evenrank.kernels.blocks import connect
    from evenrank.report.ranker import evaluation_document

    tolerances = options.number_list("--tolerance", tolerance) or [_DEFAULT_TOLERANCE]
    layout = shared.make_layout(context)
    examples = layout.read(table)
    with connect(scheduler) as client:
        evaluation = evaluate_ranker(
            shared.make_model(context),
            examples,
            tolerances,
            folds=folds,
            test=layout.read_like(test, examples),
            validation=layout.read_like(validation, examples),
            k=k,
            group_name=layout.group_name,
            client=client,
        )
    document = evaluation_document(evaluation, table.name)
    show(document, evaluation.to_dict(), as_json=as_json, report=report)
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)


@app.command(epilog="Example: evenrank score model applicants.csv -o scored.csv")
def score(
    model: options.Model,
    table: options.Table,
    output: options.Output = None,
    query: options.QueryColumn = None,
    item: options.ItemColumn = None,
    users: options.Users = None,
    items: options.Items = None,
    encoding: options.Encoding = None,
    jobs: options.Jobs = None,
) -> None:
    """Score a table's rows with a ranker or a regressor.

    Writes the table with a score column. A score or a rank that it already has is kept as
    original_score or original_rank.
    """
    from evenrank.data.columns import find_column
    from evenrank.data.files import write_table
    from evenrank.errors import note
    from evenrank.models.loading import load_kind
    from evenrank.models.ranker.tables import Layout, with_scores

    estimator = load_kind(model, "ranker", "regressor").set_params(n_jobs=jobs)
    layout = Layout(
        features=list(getattr(estimator, "feature_names_in_", ())),
        query=query,
        item=item,
        users=users,
        items=items,
        encoding=encoding,
    )
    frame = layout.read_frame(table)
    lists = find_column(frame, "query", query)
    if lists is None and len(estimator.shares_) > 1:
        note("with no query column (--query), one model of the mixture scores every row")
    scores = estimator.predict(frame, query=frame[lists] if lists else None)
    write_table(with_scores(frame, scores), output)


@reproduce.command(
    "pairwise-fairness", epilog="Example: evenrank reproduce pairwise-fairness --report pairs.html"
)
def pairwise_fairness(as_json: options.Json = False, report: options.Report = None) -> None:
    """Run the pairwise-fairness notebook's three experiments, by its method and by ours.

    The data is generated, so this needs no network. The report has the plots.
    """
    from evenrank.cli.show import show
    from evenrank.report.pairwise_fairness import pairwise_fairness_document
    from evenrank.reproduce.pairwise_fairness import reproduce_pairwise_fairness

    result = reproduce_pairwise_fairness()
    show(pairwise_fairness_document(result), result.to_dict(), as_json=as_json, report=report)
