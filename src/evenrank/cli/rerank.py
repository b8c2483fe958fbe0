"""`evenrank rerank`: meet an outcome target, then audit before and after."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app
from evenrank.cli.options import option
from evenrank.cli.replay import Replaying, replay_log
from evenrank.cli.show import Showing
from evenrank.errors import InputError

_DEFAULT_K = 10


@app.command(
    epilog="Example: evenrank rerank applicants.csv --group gender -k 5 --min-impact 0.9 "
    "-o fixed.csv"
)
def rerank(
    table: options.Table,
    output: options.Output = None,
    k: Annotated[
        int | None, option(f"The length of a list.  [default: {_DEFAULT_K}]", "N", "-k")
    ] = None,
    *,
    outcome: options.Outcome,
    whole_pool: Annotated[
        bool, option("Lists of about k rows were not cut short, so may pass.", None, "--whole-pool")
    ] = False,
    confidence: options.Certifying = None,
    save: Annotated[
        Path | None, option("Save the fitted offsets, or the live totals.", "MODEL")
    ] = None,
    offsets: Annotated[
        Path | None, option("Apply saved offsets instead of fitting.", "MODEL")
    ] = None,
    replaying: Replaying,
    tables: options.ScoredTables,
    test: options.Test = None,
    showing: Showing,
    running: options.Running,
) -> None:
    """Choose the most relevant lists that meet an outcome target.

    Writes each list's chosen rows with a rank, then audits them beside the original lists.
    With --live it replays a log instead, and shows each figure beside frozen offsets and hindsight.
    Exits with status 3 if the candidates cannot meet the target, or --confidence is not reached.
    """
    from evenrank.data.files import check_table_output, write_table
    from evenrank.evaluation.reranker import audit_reranking, read_lists
    from evenrank.metrics.measurement import MetricSettings
    from evenrank.models.loading import load_state
    from evenrank.models.reranker.fitted import FittedReranker
    from evenrank.report.document import Document, Text
    from evenrank.report.reranking import add_reranking
    from evenrank.runtime.native_output import native_output_dropped

    if showing.as_json and output is None:
        raise InputError("--json and the lists cannot share standard output; give -o FILE")
    replaying.check(offsets=offsets, test=test, label=tables.label, confidence=confidence)
    tables = tables.with_sides_of(table)
    if offsets is None:
        target = outcome.target(_DEFAULT_K if k is None else k).replace(whole_pool=whole_pool)
        if replaying.live:
            common: Any = {"tables": tables, "showing": showing, "running": running}
            return replay_log(table, output, save, target, replaying=replaying, **common)
        reader = tables.reader(capacity=target.capacity_column)
    elif options.given(outcome) or k is not None or save or whole_pool or confidence is not None:
        raise InputError("--offsets brings its own k and target: leave those and --save out")
    else:
        fitted = load_state(offsets, "reranker")
        unknown = [*fitted.roles.unknown, *(tables.unknown or ())]
        reader = tables.reader(fitted.roles, unknown=unknown)
    lists, held_out = read_lists(reader, tables.source(table), tables.source(test))
    check_table_output(output, lists.source)
    if offsets is None:
        with native_output_dropped():
            fitted, result = FittedReranker.fit(
                lists, target, running.seed, running.jobs, confidence
            )
    else:
        result = fitted.apply(lists, running.jobs)
    settings = MetricSettings(random_state=running.seed, n_jobs=running.jobs)
    audit = audit_reranking(lists, result, held_out, settings)
    keys = [*lists.roles.ids, *lists.roles.attributes]
    write_table(lists.ranked(result.rows, result.ranks), output, keys)
    if save is not None:
        fitted.save(save)
    document = Document("Re-ranking", table.name)
    add_reranking(document, result, audit)
    advice = "The output holds only the chosen rows: to audit it later, add "
    advice += f"--pool {shlex.quote(str(table))}"
    advice += "".join(f" --unknown {shlex.quote(own)}" for own in lists.roles.unknown)
    if least := result.offsets.target.min_group_share:
        advice += f" --min-group-share {least:g}"
    if tables.score or lists.roles.rank not in (None, "rank"):
        advice += " --rank rank"  # Or else the same flags would order by the old column.
    document.add(Text(advice, quiet=True), only="terminal")
    data = {**result.to_dict(), "audit": audit and audit.to_dict()}
    showing.show(document, data, to_stderr=output is None)
    if result.fitted and not result.satisfied:
        raise typer.Exit(TARGET_MISSED)
