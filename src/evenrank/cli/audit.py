"""`evenrank audit`: turns its flags into a call of `evenrank.audit`, and shows the result."""

from pathlib import Path
from typing import Annotated

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.cli.column_options import AuditTables
from evenrank.cli.options import option
from evenrank.cli.show import OutputFlags
from evenrank.cli.target_options import AuditFlags
from evenrank.errors import InputError


@app.command(
    "audit", epilog="Example: evenrank audit applicants.csv --group gender --report report.html"
)
def audit_command(
    table: options.Table,
    *,
    tables: AuditTables,
    flags: AuditFlags,
    exact: Annotated[
        bool, option("Judge these very lists, with no intervals.", None, "--exact")
    ] = False,
    baseline: Annotated[
        Path | None, option("Another system's lists, to compare with.", "TABLE")
    ] = None,
    pool: options.Pool = None,
    test: options.Test = None,
    history: Annotated[
        Path | None, option("Past interactions, for each group's own tastes.", "TABLE")
    ] = None,
    protected: options.Protected = None,
    layout: Annotated[
        str | None,
        option("nyc-ll144: the tables of New York City's bias audit, by sex and race.", "NAME"),
    ] = None,
    filing: Annotated[
        list[str] | None,
        option("Fill in a field of the layout, such as auditor. Repeatable.", "FIELD=TEXT"),
    ] = None,
    gate: options.Gate,
    showing: OutputFlags,
    output: Annotated[
        Path | None, option("Write the findings as CSV or Parquet.", "FILE", "-o", "--output")
    ] = None,
    gain: options.Gain = "linear",
    confidence: Annotated[float, option("The level of the intervals.", "X")] = 0.95,
    resamples: Annotated[int, option("Bootstrap resamples.", "N")] = 1000,
    running: options.RunFlags,
) -> None:
    """Say whether any system's rankings or recommendations are fair, and how sure that is.

    With --target, the verdict is about that target alone. Without it, --min-impact, --min-exposure
    and --min-accuracy are 0.8, --equity is 0.25 and --tolerance is 0.05, unless they are given.
    """
    from evenrank.api.auditing import audit, document_of
    from evenrank.data.files import write_table

    tables = tables.with_sides_of(table)
    result = audit(
        table,
        target=flags.target,
        exact=exact,
        k=flags.k,
        baseline=baseline,
        pool=pool,
        test=test,
        history=history,
        users=tables.users,
        items=tables.items,
        protected=protected,
        layout=layout,
        filing=_fields(filing or []),
        gain=gain,
        confidence=confidence,
        resamples=resamples,
        random_state=running.seed,
        n_jobs=running.jobs,
        encoding=tables.encoding,
        sheet=tables.sheet,
        columns=tables.columns,
        **flags.keywords(),
        **tables.audit_columns(),
    )
    if output is not None:
        write_table(result.to_frame(), output, private=False)
    showing.show(document_of(result), result.to_dict())
    gate.close(result.verdict)


def _fields(values: list[str]) -> dict[str, str]:
    """The values of --filing, each FIELD=TEXT, as a dict."""
    fields: dict[str, str] = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals:
            raise InputError(f"--filing takes a field and its text, as in tool=NAME; got {value!r}")
        if name in fields:
            raise InputError(f"--filing names {name!r} twice")
        fields[name] = text
    return fields
