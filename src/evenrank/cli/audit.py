"""`evenrank audit`."""

from pathlib import Path
from typing import Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import app
from evenrank.cli.options import option
from evenrank.cli.show import Showing
from evenrank.errors import InputError


@app.command(
    "audit", epilog="Example: evenrank audit applicants.csv --group gender --report report.html"
)
def audit_command(
    context: typer.Context,
    table: options.Table,
    *,
    tables: options.ScoredTables,
    k: options.K = 10,
    selected: Annotated[
        str | None,
        option("Who was selected, or with --count how many. Replaces the top k.", "COLUMN"),
    ] = None,
    cutoff: Annotated[float | None, option("Scores of at least X are selected.", "X")] = None,
    count: Annotated[str | None, option("How many people each row stands for.", "COLUMN")] = None,
    baseline: Annotated[
        Path | None, option("Another system's lists, to compare with.", "TABLE")
    ] = None,
    pool: options.Pool = None,
    test: options.Test = None,
    history: Annotated[
        Path | None, option("Past interactions, for each group's own tastes.", "TABLE")
    ] = None,
    person: options.Person = None,
    position: options.Position = None,
    propensity: options.Propensity = None,
    impression: options.Impression = None,
    protected: options.Protected = None,
    checks: options.Checks = None,
    reference: Annotated[
        list[str] | None,
        option("Compare with this group, not the highest. One for each column.", "GROUP"),
    ] = None,
    min_group_share: options.MinGroupShare = None,
    layout: Annotated[
        str | None,
        option("nyc-ll144: the tables of New York City's bias audit, by sex and race.", "NAME"),
    ] = None,
    filing: Annotated[
        list[str] | None,
        option("Fill in a field of the layout, such as auditor. Repeatable.", "FIELD=TEXT"),
    ] = None,
    min_impact: options.MinImpact = 0.8,
    min_exposure: options.MinExposure = 0.8,
    min_accuracy: options.MinAccuracy = 0.8,
    equity: options.Equity = 0.25,
    tolerance: options.Tolerance = 0.05,
    market: options.Market,
    gate: options.Gate,
    showing: Showing,
    output: Annotated[
        Path | None, option("Write the findings as CSV or Parquet.", "FILE", "-o", "--output")
    ] = None,
    gain: options.Gain = "linear",
    confidence: Annotated[float, option("The level of the intervals.", "X")] = 0.95,
    resamples: Annotated[int, option("Bootstrap resamples.", "N")] = 1000,
    running: options.Running,
) -> None:
    """Say whether any system's rankings or recommendations are fair, and how sure that is."""
    from evenrank.api.auditing import audit, document_of
    from evenrank.data.files import write_table

    # The other options are named as the arguments are.
    same = {name: own for name, own in context.params.items() if name in audit.__annotations__}
    same = {name: own for name, own in same.items() if name not in vars(market)} | market.stated()
    tables = tables.with_sides_of(table)
    same |= {"users": tables.users, "items": tables.items}
    same["checks"] = ",".join(checks) if checks else None
    same["filing"] = _fields(filing or [])
    if getattr(context.get_parameter_source("k"), "name", None) == "DEFAULT":
        del same["k"]  # A layout tells the default from a 10 that was given.
    for name in ("table", "baseline", "pool", "test", "history"):
        same[name] = tables.source(same[name])
    result = audit(**same, random_state=running.seed, n_jobs=running.jobs)
    if output is not None:
        write_table(result.to_frame(), output)
    showing.show(document_of(result), result.to_dict())
    gate.close(result.verdict)


def _fields(values: list[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals:
            raise InputError(f"--filing takes a field and its text, as in tool=NAME; got {value!r}")
        if name in fields:
            raise InputError(f"--filing names {name!r} twice")
        fields[name] = text
    return fields
