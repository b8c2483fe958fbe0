"""`evenrank audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app


def _table(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="TABLE", help=text)


def _number(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="X", help=text)


@app.command(
    "audit", epilog="Example: evenrank audit applicants.csv --group gender --report report.html"
)
def audit_command(
    table: options.Table,
    group: options.Group = None,
    user_group: options.UserGroup = None,
    category: options.Category = None,
    k: options.K = 10,
    baseline: Annotated[
        Path | None, _table("--baseline", "Another system's lists, to compare with.")
    ] = None,
    pool: Annotated[
        Path | None, _table("--pool", "All candidates, when TABLE holds only the top of each list.")
    ] = None,
    test: Annotated[Path | None, _table("--test", "Held-out interactions, for accuracy.")] = None,
    history: Annotated[
        Path | None, _table("--history", "Past interactions, for each group's own tastes.")
    ] = None,
    users: options.Users = None,
    items: options.Items = None,
    person: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="People in many lists count once.")
    ] = None,
    protected: options.Protected = None,
    min_impact: Annotated[float, _number("--min-impact", "The least impact ratio.")] = 0.8,
    min_exposure: Annotated[float, _number("--min-exposure", "The least exposure ratio.")] = 0.8,
    min_accuracy: Annotated[
        float, _number("--min-accuracy", "The least ratio of two user groups' NDCG.")
    ] = 0.8,
    equity: Annotated[float, _number("--equity", "E@k must lie from 1/(1+X) to 1+X.")] = 0.25,
    tolerance: Annotated[float, _number("--tolerance", "The widest pairwise gap.")] = 0.05,
    check: Annotated[bool, typer.Option("--check", help="Exit 3 if the verdict is fail.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="As --check, and exit 3 if inconclusive too.")
    ] = False,
    as_json: options.Json = False,
    report: options.Report = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="Write the findings as CSV or Parquet."
        ),
    ] = None,
    gain: Annotated[
        str, typer.Option(metavar="KIND", help="NDCG's gain: linear or exponential.")
    ] = "linear",
    confidence: Annotated[float, _number("--confidence", "The level of the intervals.")] = 0.95,
    resamples: Annotated[int, typer.Option(metavar="N", help="Bootstrap resamples.")] = 1000,
    query: options.QueryColumn = None,
    user: options.UserColumn = None,
    item: options.ItemColumn = None,
    score: options.ScoreColumn = None,
    rank: options.RankColumn = None,
    label: options.LabelColumn = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Say whether any system's rankings or recommendations are fair, and how sure that is."""
    from evenrank.auditing.figures import FAIL, PASS
    from evenrank.auditing.run import audit
    from evenrank.cli.show import show
    from evenrank.data.files import write_table
    from evenrank.report.audit import audit_document

    result = audit(
        table,
        group=group,
        user_group=user_group,
        category=category,
        k=k,
        baseline=baseline,
        pool=pool,
        test=test,
        history=history,
        users=users,
        items=items,
        person=person,
        protected=protected,
        query=query or user,
        item=item,
        score=score,
        rank=rank,
        label=label,
        min_impact=min_impact,
        min_exposure=min_exposure,
        min_accuracy=min_accuracy,
        equity=equity,
        tolerance=tolerance,
        gain=gain,
        confidence=confidence,
        resamples=resamples,
        random_state=seed,
        n_jobs=jobs,
        encoding=encoding,
    )
    if output is not None:
        write_table(result.to_frame(), output)
    show(audit_document(result), result.to_dict(), as_json=as_json, report=report)
    if (check and result.verdict == FAIL) or (strict and result.verdict != PASS):
        raise typer.Exit(TARGET_MISSED)
