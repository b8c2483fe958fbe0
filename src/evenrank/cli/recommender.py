"""`evenrank train recommender` and `evenrank recommend`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli import recommender_options as own
from evenrank.cli.app import TARGET_MISSED, app, train
from evenrank.errors import InputError


@train.command(
    "recommender",
    epilog="Example: evenrank train recommender ratings.csv --users people.csv "
    "--user-group gender -o model",
)
def train_recommender(
    data: own.Data,
    output: options.ModelOutput,
    user_group: options.UserGroup = None,
    group: options.Group = None,
    users: options.Users = None,
    items: options.Items = None,
    neighbors: own.Neighbors = None,
    l1: own.L1 = None,
    l2: own.L2 = None,
    balance: own.Balance = None,
    shares: own.Shares = "equal",
    balance_for: own.BalanceFor = None,
    use_ratings: own.UseRatings = False,
    min_rating: own.MinRating = None,
    equity: options.Equity = None,
    min_impact: options.MinImpact = None,
    min_exposure: options.MinExposure = None,
    k: options.K = 10,
    category: options.Category = None,
    only_category: options.OnlyCategories = None,
    pool: own.Pool = None,
    protected: options.Protected = None,
    max_neighbors: own.MaxNeighbors = None,
    tol: own.Tol = None,
    memory_budget: own.MemoryBudget = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep finished blocks here, and resume from them."),
    ] = None,
    scheduler: options.Scheduler = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    rating: options.RatingColumn = None,
    as_json: options.Json = False,
    report: options.Report = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Train a balanced-neighbourhood recommender; without groups, plain SLIM.

    With a target, the model's lists meet it, and are audited before and after; if they cannot,
    the exit status is 3. The model file holds users' histories and groups.
    """
    from evenrank.cli.show import show
    from evenrank.cli.stray import stray_output_dropped
    from evenrank.kernels.blocks import connect
    from evenrank.models.reranker import Target
    from evenrank.models.slim.correction import check_target, pool_size
    from evenrank.report.recommender_training import training_document, training_summary

    model = own.build_model(
        neighbors=neighbors,
        l1=l1,
        l2=l2,
        balance=balance,
        shares=own.parse_shares(shares),
        balance_for=balance_for,
        use_ratings=use_ratings,
        min_rating=min_rating,
        max_neighbors=max_neighbors,
        tol=tol,
        memory_budget=memory_budget,
        n_jobs=jobs,
        random_state=seed,
    )
    bounds = {"equity": equity, "min_impact": min_impact, "min_exposure": min_exposure}
    target = None
    if only_category or pool is not None or any(bound is not None for bound in bounds.values()):
        target = Target(k=k, categories=only_category, **bounds)
        pool_size(pool, k)
    auditor = own.read_data(
        data,
        model,
        k=k,
        user_group=user_group,
        group=group,
        category=category,
        use_genres=equity is not None,
        protected=protected,
        users=users,
        items=items,
        user=user,
        item=item,
        rating=rating,
        encoding=encoding,
    )
    interactions = auditor.data
    if target is not None:
        check_target(
            target, interactions.user_groups, interactions.item_groups, interactions.categories
        )
    with connect(scheduler) as client, stray_output_dropped():
        model.fit(interactions, client=client, checkpoint=checkpoint)
        if target is not None:
            model.meet(
                k=k,
                categories=interactions.categories,
                only_categories=only_category,
                pool=pool,
                client=client,
                **bounds,
            )
        model.save(output)
        audit = None
        if target is not None or interactions.categories is not None:
            audit = auditor.fitted_lists(model._fitted, model._correction, client)
    summary, fix = training_summary(model._fitted), model.fix_
    result = {**summary, "fix": fix and fix.to_dict(), "audit": audit and audit.to_dict()}
    show(training_document(summary, fix, audit, data.name), result, as_json=as_json, report=report)
    typer.echo(f"Saved {output}. It holds users' histories: treat it as personal data.", err=True)
    if model.satisfied_ is False:
        raise typer.Exit(TARGET_MISSED)


def _table(text: str) -> Any:
    return typer.Option(metavar="TABLE", help=text)


@app.command(epilog="Example: evenrank recommend model -k 10 -o lists.csv")
def recommend(
    model: options.Model,
    output: options.Output = None,
    k: Annotated[
        int | None,
        typer.Option(
            "-k", metavar="N", help="The length of a list. By default the target's, or 10."
        ),
    ] = None,
    user_ids: Annotated[
        list[str] | None, typer.Option("--for", metavar="ID", help="Only this user. Repeatable.")
    ] = None,
    users: Annotated[
        Path | None, _table("Only these users; with --history, the side table of their groups.")
    ] = None,
    allow: Annotated[Path | None, _table("Recommend only these items.")] = None,
    bar: Annotated[Path | None, _table("Never recommend these items.")] = None,
    unknown: Annotated[
        str,
        typer.Option(
            metavar="RULE", help="popular (marked as a fallback) or error, for unknown ids."
        ),
    ] = "popular",
    history: Annotated[
        Path | None, _table("Serve new users from these interactions, or one from a list of items.")
    ] = None,
    user_group: options.UserGroup = None,
    as_group: Annotated[
        str | None, typer.Option(metavar="GROUP", help="The group of everyone in --history.")
    ] = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    rating: options.RatingColumn = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    jobs: options.Jobs = None,
) -> None:
    """Write each user's best unseen items: user, item, rank and score.

    Serves every user of the training data unless some are named, and streams its output.
    """
    from evenrank.data.columns import require_column
    from evenrank.data.files import write_table
    from evenrank.data.interactions import read_interactions
    from evenrank.data.tables import read_table
    from evenrank.errors import about_file
    from evenrank.kernels.blocks import connect
    from evenrank.models.loading import load_kind
    from evenrank.models.slim.batches import with_user_column

    def read_ids(path: Path | None, role: str, name: str | None) -> Any:
        if path is None:
            return None
        table = read_table(path, encoding=encoding, ids=[name], allow_empty=True)
        with about_file(path):
            return table[require_column(table, role, name)]

    if history is None and (user_group or as_group):
        raise InputError("--user-group and --as-group are for new users; give --history too")
    if history is not None and users is not None and not user_group:
        raise InputError("with --history, --users holds groups: name the column with --user-group")
    if (user_ids and (users or history)) or (user_group and as_group):
        clash = "--for, or --users or --history" if user_ids else "--user-group or --as-group"
        raise InputError(f"give {clash}, but not both")
    recommender = load_kind(model, "recommender").set_params(n_jobs=jobs)
    request = {"allowed": read_ids(allow, "item", item), "barred": read_ids(bar, "item", item)}
    if history is None:
        request["users"] = user_ids or read_ids(users, "user", user)
    else:
        table = with_user_column(read_table(history, encoding=encoding, ids=[user, item]), user)
        columns: dict[str, Any] = {"user": user, "item": item, "rating": rating}
        request["group"] = as_group
        request["history"] = read_interactions(
            table, user_groups=user_group, users=users, min_groups=1, encoding=encoding, **columns
        )
    with connect(scheduler) as client:
        batches = recommender.recommend_batches(k=k, unknown=unknown, client=client, **request)
        write_table(batches, output)
