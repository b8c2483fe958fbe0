"""`evenrank rerank`: meet an outcome target, then audit before and after."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenrank.cli import options
from evenrank.cli.app import TARGET_MISSED, app
from evenrank.errors import InputError, note

if TYPE_CHECKING:
    from evenrank.auditing.result import AuditResult
    from evenrank.data.candidates import Candidates
    from evenrank.models.reranker import Fix
    from evenrank.models.reranker.table import Table

_DEFAULT_K = 10


@app.command(
    epilog="Example: evenrank rerank applicants.csv --group gender -k 5 --min-impact 0.9 "
    "-o fixed.csv"
)
def rerank(
    table: options.Table,
    output: options.Output = None,
    k: Annotated[
        int | None,
        typer.Option("-k", metavar="N", help=f"The length of a list.  [default: {_DEFAULT_K}]"),
    ] = None,
    min_impact: options.MinImpact = None,
    min_exposure: options.MinExposure = None,
    equity: options.Equity = None,
    only_category: options.OnlyCategories = None,
    group: options.Group = None,
    user_group: options.UserGroup = None,
    category: options.Category = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the fitted offsets.")
    ] = None,
    offsets: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Apply saved offsets instead of fitting.")
    ] = None,
    users: options.Users = None,
    items: options.Items = None,
    query: Annotated[
        str | None,
        typer.Option(
            "--query",
            "--user",
            metavar="COLUMN",
            help="The column of list ids, if not found by name.",
        ),
    ] = None,
    item: options.ItemColumn = None,
    score: options.ScoreColumn = None,
    rank: options.RankColumn = None,
    label: options.LabelColumn = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Held-out interactions, to give the cost in NDCG."),
    ] = None,
    as_json: options.Json = False,
    report: options.Report = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Choose the most relevant lists that meet an outcome target.

    Writes each list's chosen rows with a rank, then audits them beside the original lists.
    Exits with status 3 if the candidates cannot meet the target.
    """
    from evenrank.cli.stray import stray_output_dropped
    from evenrank.data.files import write_table
    from evenrank.models.loading import load_kind
    from evenrank.models.reranker import Reranker
    from evenrank.models.reranker.table import Columns, Table

    if as_json and output is None:
        raise InputError("--json and the lists cannot share standard output; give -o FILE")
    target: dict[str, Any] = _given(
        k=k,
        min_impact=min_impact,
        min_exposure=min_exposure,
        equity=equity,
        categories=only_category,
    )
    named = _given(group=group, user_group=user_group, category=category)
    named |= _given(query=query, item=item, score=score, rank=rank)
    sides: dict[str, Any] = {"users": users, "items": items, "encoding": encoding}
    if offsets is None:
        model = Reranker(**{"k": _DEFAULT_K, **target}, n_jobs=jobs, random_state=seed)
        candidates = Table(table, Columns(**named), **sides)
    elif target or save:
        raise InputError("--offsets brings its own k and target: leave those and --save out")
    else:
        model = load_kind(offsets, "reranker")
        model.n_jobs = jobs
        candidates = Table(table, replace(model._fitted_columns(), **named), **sides)
    before = _with_labels(candidates.candidates, label)
    with stray_output_dropped():
        fix = model._apply_table(candidates) if offsets else model._fit_table(candidates)
    result = _audit(candidates, before, fix, test=test, random_state=seed, n_jobs=jobs, **sides)
    write_table(candidates.ranked(fix.rows, fix.ranks), output)
    if save is not None:
        model.save(save)
    _show(fix, result, table, as_json=as_json, report=report, to_stderr=output is None)
    if fix.fitted and not fix.satisfied:
        raise typer.Exit(TARGET_MISSED)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _with_labels(candidates: "Candidates", name: str | None) -> "Candidates":
    """Only the audit uses labels, so a column that was not asked for must not stop the command."""
    from evenrank.data.columns import find_column
    from evenrank.data.values import numbers

    column = find_column(candidates.frame, "label", name)
    if column is None:
        return candidates
    try:
        labels = numbers(candidates.frame[column])
    except InputError as error:
        if name is not None:
            raise
        note(f"the audit does without labels: {error}")
        return candidates
    return replace(candidates, labels=labels, columns={**candidates.columns, "label": column})


def _audit(
    table: "Table", before: "Candidates", fix: "Fix", **settings: Any
) -> "AuditResult | None":
    import numpy as np

    from evenrank.auditing.run import audit

    columns = table.columns
    attributes: dict[str, Any] = {"group": columns.group, "user_group": columns.user_group}
    if not fix.fitted:
        # A few new lists may hold only one group, which leaves nothing to compare.
        found = {role: table.groups(names, min_groups=0) for role, names in attributes.items()}
        attributes = {
            role: attributes[role] for role, groups in found.items() if groups and groups.names[1:]
        }
        if not attributes:
            return None
    ranks = np.full(len(before.rows), np.inf)
    ranks[fix.rows] = fix.ranks
    return audit(
        before.with_ranks(ranks),
        baseline=before,
        category=columns.category if "user_group" in attributes else None,
        k=fix.offsets.target.k,
        **attributes,
        **settings,
    )


def _show(fix: "Fix", result: "AuditResult | None", table: Path, **destination: Any) -> None:
    from evenrank.cli.show import show
    from evenrank.report.document import Document, Text
    from evenrank.report.fix import add_fix

    data = {**fix.to_dict(), "audit": result and result.to_dict()}
    document = Document("Re-ranking", table.name)
    add_fix(document, fix, result)
    advice = f"The output holds only the chosen rows: to audit it later, add --pool {table}"
    document.add(Text(advice, quiet=True), only="terminal")
    show(document, data, **destination)
