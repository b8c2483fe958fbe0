"""The command `evenrank monitor`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import INCONCLUSIVE, TARGET_MISSED, app
from evenrank.cli.column_options import AuditTables, with_role_flags
from evenrank.cli.options import option
from evenrank.cli.show import OutputFlags
from evenrank.cli.target_options import AuditFlags


@dataclass
@with_role_flags("period")
class MonitorTables(AuditTables):
    """The audit's columns and side tables, and the column of periods."""


@app.command(
    "monitor", epilog="Example: evenrank monitor log.csv --period week --group gender -k 5 --check"
)
def monitor_command(
    table: options.Table,
    *,
    target: AuditFlags,
    tables: MonitorTables,
    every: Annotated[str | None, option("Cut times into spans: 6h, 1d, 1w, 1mo.", "SPAN")] = None,
    skip_last: Annotated[
        bool, option("Leave out the last period, as it is still running.", None, "--skip-last")
    ] = False,
    pool: options.Pool = None,
    test: options.Test = None,
    protected: Annotated[str | None, option("Watch E@k only for this group.", "GROUP")] = None,
    check: Annotated[
        bool, option("Exit 3 on an alarm, and 4 if nothing is watched.", None, "--check")
    ] = False,
    strict: Annotated[
        bool, option("Exit 3 on an alarm, or if anything is not watched.", None, "--strict")
    ] = False,
    showing: OutputFlags,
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
    from evenrank.auditing.monitor.result import NOT_WATCHED
    from evenrank.data.files import write_table
    from evenrank.report.monitor import monitor_document

    tables = tables.with_sides_of(table)
    result = monitor(
        table,
        target=target.target,
        k=target.k,
        period=tables.roles.period,
        every=every,
        skip_last=skip_last,
        pool=pool,
        test=test,
        users=tables.users,
        items=tables.items,
        protected=protected,
        gain=gain,
        confidence=confidence,
        n_jobs=jobs,
        encoding=tables.encoding,
        sheet=tables.sheet,
        columns=tables.columns,
        **target.keywords(),
        **tables.audit_columns(),
    )
    if output is not None:
        write_table(result.to_frame(), output, private=False)
    showing.show(monitor_document(result), result.to_dict())
    if ((check or strict) and result.alarm is not None) or (strict and result.blind_spots):
        raise typer.Exit(TARGET_MISSED)
    if check and result.status == NOT_WATCHED:
        raise typer.Exit(INCONCLUSIVE)
