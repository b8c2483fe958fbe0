"""`evenrank evaluate recommender` and `evenrank reproduce balanced-neighborhoods`."""

from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli import recommender_options as own
from evenrank.cli.app import TARGET_MISSED, evaluate, reproduce
from evenrank.errors import InputError, check_choice

_TEST_SHARE = 0.2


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
    ] = _TEST_SHARE,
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
    only_category: options.OnlyCategories = None,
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
    from evenrank.cli.show import show
    from evenrank.cli.stray import stray_output_dropped
    from evenrank.evaluate.recommender import run, splits
    from evenrank.evaluate.recommender.systems import Plan
    from evenrank.kernels.blocks import connect
    from evenrank.models.reranker import Target
    from evenrank.report.recommender import evaluation_document

    def values(flag: str, given: list[str] | None) -> list[Any]:
        return list(dict.fromkeys(options.number_list(flag, given)))

    method = check_choice("--split", split, splits.METHODS)
    if test is not None and method != "random":
        raise InputError("give --test or --split, but not both")
    if test_share != _TEST_SHARE and method == "random":
        raise InputError("--test-share goes with --split time or --split user-time")
    bounds = product(
        values("--equity", equity) or [None],
        values("--min-impact", min_impact) or [None],
        values("--min-exposure", min_exposure) or [None],
    )
    targets = [
        Target(
            k=k, equity=equal, min_impact=impact, min_exposure=exposure, categories=only_category
        )
        for equal, impact, exposure in bounds
        if equity or min_impact or min_exposure or only_category or pool is not None
    ]
    penalties = {
        "l1": values("--l1", l1),
        "l2": values("--l2", l2),
        "balance": values("--balance", balance),
    }
    model = own.build_model(
        neighbors=neighbors,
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
    auditor = own.read_data(
        data,
        model,
        k=k,
        user_group=user_group,
        group=group,
        category=category,
        use_genres=True,
        protected=protected,
        users=users,
        items=items,
        user=user,
        item=item,
        rating=rating,
        encoding=encoding,
        timestamp=timestamp,
        timed=method != "random",
        test=test,
    )
    params = model.get_params()
    if test is not None:
        held_out = splits.given_split(auditor.data)
    elif method == "random":
        held_out = splits.random_split(auditor.data, folds, seed)
    else:
        held_out = splits.time_split(auditor.data, test_share, per_user=method == "user-time")
    with connect(scheduler) as client, stray_output_dropped():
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
    from evenrank.report.balanced_neighborhoods import reproduction_document
    from evenrank.reproduce.balanced_neighborhoods import reproduce_balanced_neighborhoods

    source = data or fetch_movielens_1m()
    result = reproduce_balanced_neighborhoods(source, seed=seed, n_jobs=jobs)
    show(
        reproduction_document(result, source.name), result.to_dict(), as_json=as_json, report=report
    )
