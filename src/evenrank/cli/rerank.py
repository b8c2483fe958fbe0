"""`evenrank rerank`: meet a target, write the lists, and audit them beside the original ones."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app
from evenrank.cli.column_options import ScoredTables
from evenrank.cli.options import option
from evenrank.cli.replay import ReplayFlags, replay_log
from evenrank.cli.show import OutputFlags
from evenrank.cli.target_options import RerankFlags
from evenrank.errors import InputError

if TYPE_CHECKING:
    from evenrank.data.candidate_table import CandidateTable
    from evenrank.fairness.target import Target


@app.command(
    epilog="Example: evenrank rerank applicants.csv --group gender -k 5 --min-impact 0.9 "
    "-o fixed.csv"
)
def rerank(
    table: options.Table,
    output: options.Output = None,
    *,
    stated: RerankFlags,
    confidence: options.Certifying = None,
    save: Annotated[
        Path | None, option("Save the fitted offsets, or the live totals.", "MODEL")
    ] = None,
    offsets: Annotated[
        Path | None, option("Apply saved offsets instead of fitting.", "MODEL")
    ] = None,
    replaying: ReplayFlags,
    tables: ScoredTables,
    test: options.Test = None,
    history: options.Activity = None,
    showing: OutputFlags,
    running: options.RunFlags,
) -> None:
    """Choose the most relevant lists that meet a target.

    Writes each list's chosen rows with a rank, shows what that costs, and audits the new lists.
    With --live it replays a log instead, and shows each figure beside frozen offsets and hindsight.
    Exits with status 3 if the candidates cannot meet the target, if --confidence is not reached,
    or if the lists miss the target of --offsets beyond chance.
    """
    from evenrank.data.activity import read_history
    from evenrank.data.files import check_table_output, write_table
    from evenrank.evaluation.reranker import (
        OF_LABELS,
        audit_reranking,
        check_has_outcomes,
        labelled_roles,
        read_lists,
    )
    from evenrank.evaluation.reranker_cost import with_ndcg
    from evenrank.fairness.constraints import Job
    from evenrank.fairness.target import resolve_target
    from evenrank.metrics.measurement import MetricSettings
    from evenrank.models.loading import load_state
    from evenrank.models.reranker.fitted import FittedReranker
    from evenrank.report.document import Document, Text
    from evenrank.report.reranking import add_reranking
    from evenrank.runtime.native_output import native_output_dropped

    if showing.as_json and output is None:
        raise InputError("--json and the lists cannot share standard output; give -o FILE")
    of_labels = tables.roles.only(OF_LABELS).stated()
    replaying.check(offsets=offsets, test=test, confidence=confidence, **of_labels)
    tables, flagged = tables.with_sides_of(table), tables.roles.stated()
    if offsets is None:
        target = stated.resolved(flagged).for_job(Job.LIVE if replaying.live else Job.BATCH)
        if replaying.live:
            return replay_log(
                table,
                output,
                save,
                target,
                history=history,
                replaying=replaying,
                tables=tables,
                showing=showing,
                running=running,
            )
        roles = labelled_roles(target)
    elif (
        stated.target
        or stated.keywords().keys() - {"whole_pool"}
        or stated.k is not None
        or save
        or confidence is not None
    ):
        raise InputError("--offsets brings its own k and target: leave those and --save out")
    else:
        fitted = load_state(offsets, "reranker")
        if stated.keywords().get("whole_pool"):
            fitted = fitted.vouched_for()
        unknown = [*fitted.roles.unknown, *tables.roles.unknown]
        saved = resolve_target(fitted.offsets.target, of_labels).roles.only(OF_LABELS).stated()
        # The model's own condition was for its fit, and leaves out none of these candidates.
        fitted = replace(fitted, roles=fitted.roles.without("where"))
        roles = fitted.roles.for_score(flagged).overridden({**saved, **flagged, "unknown": unknown})
    reader = tables.reader(roles)
    if offsets is not None:
        reader.expect_commas(fitted.comma_columns)
        reader.has_spaced_categories = fitted.has_spaced_categories
    lists, held_out = read_lists(reader, tables.source(table), tables.optional_source(test))
    check_table_output(output, lists.source)
    past = read_history(lists, tables.optional_source(history))
    if offsets is None:
        with native_output_dropped():
            fitted, result = FittedReranker.fit(
                lists,
                target,
                running.seed,
                running.jobs,
                confidence,
                history=past,
                solves_parts=True,
            )
    else:
        result = fitted.apply(lists, running.jobs, past and past.activity)
    settings = MetricSettings(random_state=running.seed, n_jobs=running.jobs)
    audit = audit_reranking(lists, result, held_out, settings)
    if tables.roles.favorable:
        check_has_outcomes(audit)
    result = with_ndcg(lists, result, held_out)
    keys = [*lists.roles.ids, *lists.roles.attributes]
    write_table(lists.ranked(result.rows, result.ranks), output, keys, encoding=tables.encoding)
    if save is not None:
        from evenrank.models.storage.kinds import write_model

        fitted = replace(fitted, was_given_target=stated.target is not None, cost=result.cost)
        write_model(save, "reranker", fitted)
    document = Document("Re-ranking", table.name)
    add_reranking(document, result, audit)
    document.add(*map(Text, lists.reader.rewriting.sentences()))
    advice = "The output holds only the chosen rows: to audit it later, "
    if stated.target is None:
        advice += f"add {shlex.join(_flags_to_audit(table, lists, result.offsets.target))}"
    else:
        advice += "give the same flags for the target, the columns and the side tables, and add "
        advice += shlex.join(["--pool", str(table), "--exact"])
    document.add(Text(advice, quiet=True), only="terminal")
    data = {
        **result.to_dict(),
        **lists.reader.rewriting.to_dict(),
        "audit": audit and audit.to_dict(),
    }
    showing.show(document, data, to_stderr=output is None)
    if result.missed or (result.fitted and not result.satisfied):
        raise typer.Exit(TARGET_MISSED)


def _flags_to_audit(table: Path, lists: "CandidateTable", target: "Target") -> list[str]:
    """What `evenrank audit` needs to read the output as this command wrote it."""
    flags = ["--pool", str(table)]
    for value in lists.roles.unknown:
        flags += ["--unknown", value]
    if least_share := target.policy.min_group_share:
        flags += ["--min-group-share", f"{least_share:g}"]
    if lists.reader.roles.score or lists.roles.rank not in (None, "rank"):
        flags += ["--rank", "rank"]  # Or else the same flags would order by the old column.
    return flags
