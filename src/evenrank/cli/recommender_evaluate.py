"""`evenrank evaluate recommender` and `evenrank reproduce balanced-neighborhoods`."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, evaluate, reproduce
from evenrank.cli.options import option
from evenrank.cli.recommender_options import (
    BalanceValues,
    Data,
    InteractionOptions,
    L1Values,
    L2Values,
    SlimOptions,
)
from evenrank.cli.show import OutputFlags
from evenrank.cli.target_options import SweptOutcomeFlags


@evaluate.command(
    "recommender",
    epilog="Example: evenrank evaluate recommender ml-1m --user-group gender --balance 1,25 "
    "--report report.html",
)
def evaluate_command(
    data: Data,
    *,
    interactions: InteractionOptions,
    split: Annotated[
        str | None,
        option(
            "time, the latest interactions; user-time, each user's latest; or random folds. By "
            "default time, if the log has times that differ.",
            "METHOD",
        ),
    ] = None,
    folds: Annotated[
        int | None, option("Split at random, into this many folds.  [default: 5]", "N")
    ] = None,
    test_share: Annotated[
        float | None, option("The share that a split by time holds out.  [default: 0.2]", "X")
    ] = None,
    test: Annotated[
        Path | None, option("Held-out interactions, in place of a split.", "TABLE")
    ] = None,
    l1: L1Values = None,
    l2: L2Values = None,
    balance: BalanceValues = None,
    slim: SlimOptions,
    outcomes: SweptOutcomeFlags,
    scheduler: options.Scheduler = None,
    gate: options.Gate,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """Compare the recommender with its unbalanced form and with the most popular items.

    Several values of --balance, --l1, --l2 or a target give the trade-off between accuracy and
    fairness, and the best is audited. Exits with status 3 if the fitted lists miss a target.
    --check and --strict go by the held-out data.
    """
    from evenrank.evaluation.recommender.run import evaluate_recommender
    from evenrank.report.recommender import evaluation_document
    from evenrank.runtime.blocks import connect
    from evenrank.runtime.native_output import native_output_dropped

    roles = interactions.roles
    with connect(scheduler) as client, native_output_dropped():
        evaluation = evaluate_recommender(
            slim.model(running),
            interactions.source(data),
            target=outcomes.target,
            k=outcomes.k,
            split=split,
            folds=folds,
            test_share=test_share,
            test=interactions.optional_source(test),
            l1=options.number_list("--l1", l1) or None,
            l2=options.number_list("--l2", l2) or None,
            balance=options.number_list("--balance", balance) or None,
            pool=interactions.pool,
            users=interactions.side(interactions.users),
            items=interactions.side(interactions.items),
            group=roles.group or None,
            user_group=roles.user_group or None,
            category=roles.category,
            provider=roles.provider,
            by=roles.by or None,
            unknown=roles.unknown or None,
            protected=interactions.protected,
            user=roles.user,
            item=roles.item,
            rating=roles.rating,
            favorable=roles.favorable or None,
            timestamp=roles.timestamp,
            timezone=roles.timezone,
            where=roles.where,
            derive=dict(roles.derive),
            columns=interactions.columns,
            encoding=interactions.encoding,
            client=client,
            **outcomes.swept_keywords(),
        )
    showing.show(evaluation_document(evaluation, data.name), evaluation.to_dict())
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)
    gate.close(evaluation.headline.verdict)


@reproduce.command(
    "balanced-neighborhoods",
    epilog="Example: evenrank reproduce balanced-neighborhoods --data ml-1m --report paper.html",
)
def balanced_neighborhoods(
    data: Annotated[
        Path | None,
        option(
            "A MovieLens 1M folder or zip. By default it is downloaded, after its terms.", "PATH"
        ),
    ] = None,
    *,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """SLIM-U and BN-SLIM on MovieLens 1M, beside the figures of Burke and others (2017).

    Five random folds, with women as the protected group. The report has the two bar charts.
    """
    from evenrank.examples.balanced_neighborhoods.download import fetch_movielens_1m
    from evenrank.examples.balanced_neighborhoods.page import reproduction_document
    from evenrank.examples.balanced_neighborhoods.run import reproduce_balanced_neighborhoods

    source = data or fetch_movielens_1m()
    result = reproduce_balanced_neighborhoods(source, seed=running.seed, n_jobs=running.jobs)
    showing.show(reproduction_document(result, source.name), result.to_dict())
