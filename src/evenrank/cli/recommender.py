"""`evenrank train recommender` and `evenrank recommend`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli import recommender_options as own
from evenrank.cli.app import TARGET_MISSED, app, train
from evenrank.cli.options import option
from evenrank.cli.show import Showing, tell
from evenrank.errors import InputError


@train.command(
    "recommender",
    epilog="Example: evenrank train recommender ratings.csv --users people.csv "
    "--user-group gender -o model",
)
def train_recommender(
    data: own.Data,
    save: options.ModelOutput,
    *,
    interactions: own.InteractionOptions,
    l1: own.L1 = None,
    l2: own.L2 = None,
    balance: own.Balance = None,
    slim: own.SlimOptions,
    outcome: options.Outcome,
    checkpoint: Annotated[
        Path | None, option("Keep finished blocks here, and resume from them.", "DIR")
    ] = None,
    tune: Annotated[
        bool,
        option(
            "Choose the side, l1, l2 and half-life on held-out data, unless given.", None, "--tune"
        ),
    ] = False,
    timestamp: options.TimestampColumn = None,
    scheduler: options.Scheduler = None,
    showing: Showing,
    running: options.Running,
) -> None:
    """Train a balanced-neighbourhood recommender; without groups, plain SLIM.

    With a target, the model's lists meet it, and are audited before and after; if they cannot,
    the exit status is 3. The model file holds users' histories and groups.
    """
    from evenrank.evaluation.recommender import tuning
    from evenrank.models.slim.correction import pool_size
    from evenrank.models.slim.fit_target import check_market
    from evenrank.report.recommender_training import training_document, training_summary
    from evenrank.runtime.blocks import connect
    from evenrank.runtime.native_output import native_output_dropped

    model = slim.model(running, l1=l1, l2=l2, balance=balance)
    k, pool, target = interactions.k, interactions.pool, None
    if options.given(outcome) or pool is not None:
        target = outcome.target(k)
        pool_size(pool, k)
    if_any = None if tune else False
    times: Any = {
        "timestamp": timestamp,
        "timed": if_any,
        "dated": slim.half_life is not None or if_any,
    }
    auditor = interactions.read(
        data, running, target, use_genres=outcome.equity is not None, **times
    )
    timed, known, audit, tuned = auditor.data, auditor.data.rated_until(), None, None
    auditor = replace(auditor, data=known)
    if target is not None:
        check_market(auditor.market, target)
    with connect(scheduler) as client, native_output_dropped():
        if tune:
            tuned = tuning.tune(timed, model.get_params(), k, client)
            model.set_params(**tuned.settings)
        model.fit(known, client=client, checkpoint=checkpoint)
        if target is not None:
            model.meet(k=k, items=auditor.market, pool=pool, client=client, **outcome.stated())
        model.save(save)
        if target is not None or known.categories is not None or interactions.provider:
            audit = auditor.fitted_lists(model, client)
    summary, fix = training_summary(model), model.fix_
    result = {**summary, "fix": fix and fix.to_dict(), "audit": audit and audit.to_dict()}
    result |= {"tuning": tuned._asdict()} if tuned else {}
    showing.show(training_document(summary, fix, audit, data.name, tuned), result)
    tell(f"Saved {save}. It holds users' histories: treat it as personal data.")
    if model.satisfied_ is False:
        raise typer.Exit(TARGET_MISSED)


@app.command(epilog="Example: evenrank recommend model -k 10 -o lists.csv")
def recommend(
    model: options.Model,
    output: options.Output = None,
    k: Annotated[
        int | None, option("The length of a list. By default the target's, or 10.", "N", "-k")
    ] = None,
    user_ids: Annotated[
        list[str] | None, option("Only this user. Repeatable.", "ID", "--for")
    ] = None,
    users: Annotated[
        Path | None,
        option("Only these users; with --history, the side table of their groups.", "TABLE"),
    ] = None,
    allow: Annotated[Path | None, option("Recommend only these items.", "TABLE")] = None,
    bar: Annotated[Path | None, option("Never recommend these items.", "TABLE")] = None,
    unknown: Annotated[
        str, option("popular (marked as a fallback) or error, for unknown ids.", "RULE")
    ] = "popular",
    history: Annotated[
        Path | None,
        option("Serve new users from these interactions, or one from a list of items.", "TABLE"),
    ] = None,
    user_group: options.UserGroup = None,
    as_group: Annotated[str | None, option("The group of everyone in --history.", "GROUP")] = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    rating: options.RatingColumn = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    columns: options.Columns = None,
    jobs: options.Jobs = None,
) -> None:
    """Write each user's best unseen items: user, item, rank and score.

    Serves every user of the training data unless some are named, and streams its output.
    """
    from evenrank.data.columns import require_column
    from evenrank.data.files import write_table
    from evenrank.data.interaction_table import read_interactions
    from evenrank.data.readers.tables import read_table
    from evenrank.data.roles import Roles
    from evenrank.errors import about_file
    from evenrank.models.loading import load_kind
    from evenrank.models.slim.batches import with_user_column
    from evenrank.runtime.blocks import connect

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
        tables = options.Tables(users=users, columns=columns).with_sides_of(history)
        table = read_table(tables.source(history), encoding=encoding, ids=[user, item])
        roles = Roles(user=user, item=item, rating=rating)
        request["group"] = as_group
        request["history"] = read_interactions(
            with_user_column(table, user),
            roles,
            user_groups=user_group,
            users=tables.users,
            min_groups=1,
            encoding=encoding,
        )
    with connect(scheduler) as client:
        batches = recommender.recommend_batches(k=k, unknown=unknown, client=client, **request)
        write_table(batches, output)
