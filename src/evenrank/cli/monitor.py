"""`evenrank monitor`."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app
from evenrank.cli.options import option
from evenrank.cli.show import Showing


@app.command(
    "monitor", epilog="Example: evenrank monitor log.csv --period week --group gender -k 5 --check"
)
def monitor_command(
    context: typer.Context,
    table: options.Table,
    *,
    period: Annotated[str, option("The column of periods, or of times with --every.", "COLUMN")],
    every: Annotated[str | None, option("Cut times into spans: 6h, 1d, 1w, 1mo.", "SPAN")] = None,
    skip_last: Annotated[
        bool, option("Leave out the last period, as it is still running.", None, "--skip-last")
    ] = False,
    checks: options.Checks = None,
    group: options.Group = None,
    user_group: options.UserGroup = None,
    category: options.Category = None,
    unknown: options.Unknown = None,
    k: options.K = 10,
    tables: options.ListTables,
    score: options.ScoreColumn = None,
    rank: options.RankColumn = None,
    position: options.Position = None,
    propensity: options.Propensity = None,
    impression: options.Impression = None,
    label: options.LabelColumn = None,
    pool: options.Pool = None,
    test: options.Test = None,
    person: options.Person = None,
    protected: Annotated[str | None, option("Watch E@k only for this group.", "GROUP")] = None,
    min_impact: options.MinImpact = 0.8,
    min_exposure: options.MinExposure = 0.8,
    min_accuracy: options.MinAccuracy = 0.8,
    equity: options.Equity = 0.25,
    tolerance: options.Tolerance = 0.05,
    min_share: Annotated[
        list[str] | None, option("A group's least share. Repeatable.", "GROUP=X")
    ] = None,
    max_share: Annotated[
        list[str] | None, option("A group's greatest share. Repeatable.", "GROUP=X")
    ] = None,
    share_of: Annotated[
        str, option("What those are shares of: slots or exposure.", "WHAT")
    ] = "slots",
    check: Annotated[bool, option("Exit 3 on an alarm.", None, "--check")] = False,
    strict: Annotated[
        bool, option("As --check, and exit 3 if anything is not watched.", None, "--strict")
    ] = False,
    showing: Showing,
    output: Annotated[
        Path | None,
        option("Write each period's figures as CSV or Parquet.", "FILE", "-o", "--output"),
    ] = None,
    gain: options.Gain = "linear",
    confidence: Annotated[float, option("The chance of never a false alarm.", "X")] = 0.95,
    jobs: options.Jobs = None,
) -> None:
    """Watch any system's log, period by period, and raise an alarm when fairness slips."""
    from evenrank.api.monitoring import monitor
    from evenrank.data.files import write_table
    from evenrank.report.monitor import monitor_document

    # The other options are named as the arguments are.
    same = {name: own for name, own in context.params.items() if name in monitor.__annotations__}
    tables = tables.with_sides_of(table)
    same |= {
        "users": tables.users,
        "items": tables.items,
        "checks": ",".join(checks) if checks else None,
    }
    same |= {"min_share": None, "max_share": None}
    same |= options.Market(min_share or None, max_share or None).stated()
    result = monitor(table, **same, n_jobs=jobs)
    if output is not None:
        write_table(result.to_frame(), output)
    showing.show(monitor_document(result), result.to_dict())
    if ((check or strict) and result.alarm is not None) or (strict and result.blind_spots):
        raise typer.Exit(TARGET_MISSED)
