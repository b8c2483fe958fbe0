"""`evenrank train recommender` and `evenrank recommend`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app, train
from evenrank.cli.column_options import FileFlags, with_role_flags
from evenrank.cli.options import option
from evenrank.cli.recommender_options import L1, L2, Balance, Data, InteractionOptions, SlimOptions
from evenrank.cli.show import OutputFlags, tell
from evenrank.cli.target_options import OutcomeFlags
from evenrank.errors import InputError, about_file

if TYPE_CHECKING:
    import polars as pl

    from evenrank.data.interactions import Interactions
    from evenrank.models.slim.fitted import SlimProblem


@train.command(
    "recommender",
    epilog="Example: evenrank train recommender ratings.csv --users people.csv "
    "--user-group gender -o model",
)
def train_recommender(
    data: Data,
    save: options.ModelOutput,
    *,
    interactions: InteractionOptions,
    l1: L1 = None,
    l2: L2 = None,
    balance: Balance = None,
    slim: SlimOptions,
    outcome: OutcomeFlags,
    checkpoint: Annotated[
        Path | None, option("Keep finished blocks here, and resume from them.", "DIR")
    ] = None,
    tune: Annotated[
        bool,
        option(
            "Choose the side, l1, l2 and half-life on held-out data, unless given.", None, "--tune"
        ),
    ] = False,
    scheduler: options.Scheduler = None,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """Train a balanced-neighbourhood recommender; without groups, plain SLIM.

    With a target, the model's lists meet it, and are audited before and after; if they cannot,
    the exit status is 3. The model file holds users' histories and groups.
    """
    from evenrank.evaluation.recommender.reading import Sources
    from evenrank.evaluation.recommender.training import RecommenderTraining
    from evenrank.models.base import fitted_state
    from evenrank.models.slim.market import MarketColumns, stated_target
    from evenrank.report.recommender_training import TrainingReport
    from evenrank.runtime.blocks import connect
    from evenrank.runtime.native_output import native_output_dropped

    model = slim.model(running, l1, l2, balance)
    columns, target = MarketColumns.of(interactions.roles), None
    if outcome.states_target or interactions.pool is not None:
        target = stated_target(outcome.target, outcome.k, outcome.keywords(), columns)
    sources = Sources(
        interactions=interactions.source(data),
        users=interactions.side(interactions.users),
        items=interactions.side(interactions.items),
        roles=interactions.roles.only(
            ["user", "item", "rating", "favorable", "timestamp", "timezone", "where", "derive"]
        ),
        header=interactions.columns,
        encoding=interactions.encoding,
    )
    run = RecommenderTraining(
        model,
        sources,
        columns,
        target,
        k=outcome.k,
        pool=interactions.pool,
        protected=interactions.protected,
        tune=tune,
    )
    with connect(scheduler) as client, native_output_dropped():
        run.train(client, checkpoint)
        model.save(save)
        audit = run.audit(client)
    report = TrainingReport(fitted_state(model), audit, run.timezone, run.rewriting)
    showing.show(report.document(data.name), report.to_dict())
    tell(f"Saved {save}. It holds users' histories: treat it as personal data.")
    if model.satisfied_ is False:
        raise typer.Exit(TARGET_MISSED)


@dataclass
@with_role_flags("user_group", "user", "item", "rating")
class RequestTables(FileFlags):
    """How `recommend` reads its tables of users, items and histories."""

    def ids(self, path: Path | None, role: str, trained: "SlimProblem") -> "pl.Series | None":
        """A table's column of user or item ids."""
        from evenrank.data.readers.tables import read_table
        from evenrank.data.sql.logs import later_column

        if path is None:
            return None
        names = [getattr(roles, role) for roles in (self.roles, trained.log_roles)]
        table = read_table(self.side(path), encoding=self.encoding, ids=names, allow_empty=True)
        with about_file(path):
            return table[later_column(table, role, *names)]

    def history(self, path: Path, users: Path | None, trained: "SlimProblem") -> "Interactions":
        """New users' interactions, with their groups from that table or from `users`.

        They are read as the `trained` ones were, under --favorable, --derive and --where.
        """
        from evenrank.data.entity_reader import side_source
        from evenrank.data.interaction_table import read_interactions
        from evenrank.models.slim.batches import history_table

        table, roles = history_table(self.source(path), self.roles, trained, self.encoding)
        return read_interactions(
            table,
            roles.without("user_group"),
            user_groups=roles.user_group or None,
            users=side_source(self.side(users), path, "user"),
            min_groups=1,
            trained=trained.outcome,
            expressions=trained.log_roles,
            encoding=self.encoding,
        )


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
    as_group: Annotated[str | None, option("The group of everyone in --history.", "GROUP")] = None,
    *,
    tables: RequestTables,
    scheduler: options.Scheduler = None,
    jobs: options.Jobs = None,
) -> None:
    """Write each user's best unseen items: user, item, rank and score.

    Serves every user of the training data unless some are named, and streams its output. If the
    lists of all users miss the model's target beyond chance, the exit status is 3.
    """
    from evenrank.data.files import write_table
    from evenrank.models.base import fitted_state
    from evenrank.models.loading import load_kind
    from evenrank.runtime.blocks import connect

    user_group = tables.roles.user_group
    if history is None and (user_group or as_group):
        raise InputError("--user-group and --as-group are for new users; give --history too")
    if history is not None and users is not None and not user_group:
        raise InputError("with --history, --users holds groups: name the column with --user-group")
    if user_ids and (users or history):
        raise InputError("give --for, or --users or --history, but not both")
    if user_group and as_group:
        raise InputError("give --user-group or --as-group, but not both")
    recommender = load_kind(model, "recommender").set_params(n_jobs=jobs)
    trained = fitted_state(recommender).fitted.problem
    allowed, barred = tables.ids(allow, "item", trained), tables.ids(bar, "item", trained)
    known = (user_ids or tables.ids(users, "user", trained)) if history is None else None
    new = None if history is None else tables.history(history, users, trained)
    with connect(scheduler) as client:
        batches = recommender.recommend_batches(
            known,
            k,
            history=new,
            group=as_group,
            allowed=allowed,
            barred=barred,
            unknown=unknown,
            client=client,
        )
        write_table(batches, output, encoding=tables.encoding)
    if batches.missed:
        raise typer.Exit(TARGET_MISSED)
