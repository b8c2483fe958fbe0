"""`evenrank evaluate recommender` and `evenrank reproduce balanced-neighborhoods`."""

from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli import recommender_options as own
from evenrank.cli.app import TARGET_MISSED, evaluate, reproduce
from evenrank.cli.rerank import OnlyCategories
from evenrank.errors import InputError, check_choice


@evaluate.command(
    "recommender",
    epilog="Example: evenrank evaluate recommender ml-1m --user-group gender --balance 1,25 "
    "--report report.html",
)
def evaluate_recommender(
    data: own.Data,
    user_group: options.UserGroup = None,
    group: options.Group = None,
    category: options.Category = None,
    users: options.Users = None,
    items: options.Items = None,
    k: options.K = 10,
    split: Annotated[
        str,
        typer.Option(
            metavar="METHOD",
            help="random folds; time, the latest interactions; or user-time, each user's latest.",
        ),
    ] = "random",
    folds: options.Folds = 5,
    test_share: Annotated[
        float, typer.Option(metavar="X", help="The share that a split by time holds out.")
    ] = 0.2,
    test: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Held-out interactions, in place of a split."),
    ] = None,
    neighbors: own.Neighbors = None,
    l1: own.L1Values = None,
    l2: own.L2Values = None,
    balance: own.BalanceValues = None,
    shares: own.Shares = "equal",
    balance_for: own.BalanceFor = None,
    use_ratings: own.UseRatings = False,
    min_rating: own.MinRating = None,
    equity: Annotated[
        list[str] | None, own.sweep("Target: each category's E@k is from 1/(1+X) to 1+X.")
    ] = None,
    min_impact: Annotated[
        list[str] | None, own.sweep("Target: every item group's impact ratio is at least X.")
    ] = None,
    min_exposure: Annotated[
        list[str] | None, own.sweep("Target: the same for position-weighted exposure.")
    ] = None,
    only_category: OnlyCategories = None,
    pool: own.Pool = None,
    protected: options.Protected = None,
    max_neighbors: own.MaxNeighbors = None,
    tol: own.Tol = None,
    memory_budget: own.MemoryBudget = None,
    scheduler: options.Scheduler = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    rating: options.RatingColumn = None,
    timestamp: options.TimestampColumn = None,
    as_json: options.Json = False,
    report: options.Report = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Compare the recommender with its unbalanced form and with the most popular items.

    Several values of --balance, --l1, --l2 or a target give the trade-off between accuracy and
    fairness, and the last in its table is audited. Exits with status 3 if a target is missed.
    """
    given = locals()
    from evenrank.cli.show import show
    from evenrank.data.files import check_writable
    from evenrank.evaluate.recommender import run, splits
    from evenrank.evaluate.recommender.systems import Plan
    from evenrank.kernels.blocks import connect
    from evenrank.models.reranker import Target
    from evenrank.report.recommender import evaluation_document

    def values(name: str) -> list[Any]:
        return list(dict.fromkeys(options.number_list(f"--{name.replace('_', '-')}", given[name])))

    check_writable(report)
    method = check_choice("--split", split, splits.METHODS)
    if test is not None and method != "random":
        raise InputError("give --test or --split, but not both")
    bounds = product(*(values(name) or [None] for name in ("equity", "min_impact", "min_exposure")))
    targets = [
        Target(
            k=k, equity=equal, min_impact=impact, min_exposure=exposure, categories=only_category
        )
        for equal, impact, exposure in bounds
        if equity or min_impact or min_exposure or only_category or pool is not None
    ]
    penalties = {name: values(name) for name in ("l1", "l2", "balance")}
    params = own.build_model(given).get_params()
    auditor = own.read_data(
        given, use_genres=True, timestamp=timestamp, timed=method != "random", test=test
    )
    if test is not None:
        held_out = splits.given_split(auditor.data)
    elif method == "random":
        held_out = splits.random_split(auditor.data, folds, seed)
    else:
        held_out = splits.time_split(auditor.data, test_share, per_user=method == "user-time")
    with connect(scheduler) as client:
        plan = Plan(params=params, k=k, targets=targets, pool=pool, client=client, **penalties)
        evaluation = run.evaluate(held_out, plan, auditor)
    document = evaluation_document(evaluation, data.name)
    show(document, evaluation.to_dict(), as_json=as_json, report=report)
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)


@reproduce.command(
    "balanced-neighborhoods",
    epilog="Example: evenrank reproduce balanced-neighborhoods --data ml-1m --report paper.html",
)
def balanced_neighborhoods(
    data: Annotated[
        Path | None,
        typer.Option(
            "--data",
            metavar="PATH",
            help="A MovieLens 1M folder or zip. By default it is downloaded, after its terms.",
        ),
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """SLIM-U and BN-SLIM on MovieLens 1M, beside the figures of Burke and others (2017).

    Five random folds, with women as the protected group. The report has the two bar charts.
    """
    from evenrank.cli.show import show
    from evenrank.data.download import fetch_movielens_1m
    from evenrank.data.files import check_writable
    from evenrank.report.balanced_neighborhoods import reproduction_document
    from evenrank.reproduce.balanced_neighborhoods import reproduce_balanced_neighborhoods

    check_writable(report)
    source = data or fetch_movielens_1m()
    result = reproduce_balanced_neighborhoods(source, seed=seed, n_jobs=jobs)
    show(
        reproduction_document(result, source.name), result.to_dict(), as_json=as_json, report=report
    )
