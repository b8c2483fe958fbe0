"""`evenrank evaluate recommender` and `evenrank reproduce balanced-neighborhoods`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli import recommender_options as own
from evenrank.cli.app import TARGET_MISSED, evaluate, reproduce
from evenrank.cli.options import option
from evenrank.cli.show import Showing
from evenrank.errors import InputError, check_choice

_TEST_SHARE = 0.2


@evaluate.command(
    "recommender",
    epilog="Example: evenrank evaluate recommender ml-1m --user-group gender --balance 1,25 "
    "--report report.html",
)
def evaluate_recommender(
    data: own.Data,
    *,
    interactions: own.InteractionOptions,
    split: Annotated[
        str,
        option(
            "random folds; time, the latest interactions; or user-time, each user's latest.",
            "METHOD",
        ),
    ] = "random",
    folds: options.Folds = 5,
    test_share: Annotated[
        float, option("The share that a split by time holds out.", "X")
    ] = _TEST_SHARE,
    test: Annotated[
        Path | None, option("Held-out interactions, in place of a split.", "TABLE")
    ] = None,
    l1: own.L1Values = None,
    l2: own.L2Values = None,
    balance: own.BalanceValues = None,
    slim: own.SlimOptions,
    outcomes: own.Outcomes,
    scheduler: options.Scheduler = None,
    gate: options.Gate,
    timestamp: options.TimestampColumn = None,
    showing: Showing,
    running: options.Running,
) -> None:
    """Compare the recommender with its unbalanced form and with the most popular items.

    Several values of --balance, --l1, --l2 or a target give the trade-off between accuracy and
    fairness, and the best is audited. Exits with status 3 if the fitted lists miss a target.
    --check and --strict go by the held-out data.
    """
    from evenrank.evaluation.recommender import run, splits
    from evenrank.evaluation.recommender.systems import Plan
    from evenrank.report.recommender import evaluation_document
    from evenrank.runtime.blocks import connect
    from evenrank.runtime.native_output import native_output_dropped

    def values(flag: str, given: list[str] | None) -> list[Any]:
        return list(dict.fromkeys(options.number_list(flag, given)))

    method = check_choice("--split", split, splits.METHODS)
    if test is not None and method != "random":
        raise InputError("give --test or --split, but not both")
    if test_share != _TEST_SHARE and method == "random":
        raise InputError("--test-share goes with --split time or --split user-time")
    k, pool = interactions.k, interactions.pool
    targets = outcomes.targets(k) if options.given(outcomes) or pool is not None else []
    penalties = {
        "l1": values("--l1", l1),
        "l2": values("--l2", l2),
        "balance": values("--balance", balance),
    }
    params = slim.model(running).get_params()
    auditor = interactions.read(
        data,
        running,
        next(iter(targets), None),
        use_genres=True,
        timestamp=timestamp,
        timed=method != "random",
        dated=slim.half_life is not None,
        repeats=slim.repeats,
        test=interactions.source(test),
    )
    if test is not None:
        held_out = splits.given_split(auditor.data)
    elif method == "random":
        held_out = splits.random_split(auditor.data, folds, running.seed)
    else:
        held_out = splits.time_split(
            auditor.data, test_share, per_user=method == "user-time", repeats=slim.repeats
        )
    with connect(scheduler) as client, native_output_dropped():
        plan = Plan(params=params, k=k, targets=targets, pool=pool, client=client, **penalties)
        evaluation = run.evaluate(held_out, plan, auditor)
    document = evaluation_document(evaluation, data.name)
    showing.show(document, evaluation.to_dict())
    gate.close(evaluation.tested.headline.verdict)
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)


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
    showing: Showing,
    running: options.Running,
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
