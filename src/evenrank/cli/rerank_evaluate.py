"""`evenrank evaluate reranker`."""

from typing import Any

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, evaluate
from evenrank.cli.column_options import ScoredTables
from evenrank.cli.show import OutputFlags
from evenrank.cli.target_options import SweptRerankFlags


@evaluate.command(
    "reranker",
    epilog="Example: evenrank evaluate reranker applicants.csv --group gender -k 5 "
    "--min-impact 0.8,0.9,0.95",
)
def evaluate_command(
    table: options.Table,
    *,
    stated: SweptRerankFlags,
    tables: ScoredTables,
    test: options.Test = None,
    history: options.Activity = None,
    gate: options.Gate,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """Compare what several targets reach and cost on the same candidates.

    Give several values of a target or of --max-changed. The best setting is shown in full, and no
    lists are written. Exits with status 3 if the fitted lists miss a target. --check and --strict
    go by the held-out half of the lists.
    """
    from evenrank.evaluation.reranker_sweep.run import evaluate_reranker
    from evenrank.models.reranker.estimator import Reranker
    from evenrank.report.reranker_sweep import evaluation_document
    from evenrank.runtime.native_output import native_output_dropped

    keywords: dict[str, Any] = tables.roles.stated() | stated.swept_keywords()
    with native_output_dropped():
        evaluation = evaluate_reranker(
            Reranker(n_jobs=running.jobs, random_state=running.seed),
            tables.source(table),
            target=stated.target,
            k=stated.k,
            test=tables.optional_source(test),
            history=tables.optional_source(history),
            users=tables.side(tables.users),
            items=tables.side(tables.items),
            encoding=tables.encoding,
            **keywords,
        )
    showing.show(evaluation_document(evaluation, table.name), evaluation.to_dict())
    if not evaluation.satisfied:
        raise typer.Exit(TARGET_MISSED)
    gate.close(evaluation.headline.verdict)
