"""`audit`, whose result can show itself, and so stands above both the audit and the report."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenrank.auditing.filing.request import filing_request
from evenrank.auditing.filing.summary import Filing, summarise
from evenrank.auditing.reading import check_decisions, read_evidence
from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.audit_data import AuditData
from evenrank.data.candidate_table import TableReader
from evenrank.data.frames import frame_kind
from evenrank.data.groups import Groups, check_named_group, match_names
from evenrank.data.readers.sources import is_path, with_header
from evenrank.data.roles import PLACES, Roles
from evenrank.errors import InputError, listing, option
from evenrank.fairness.target import Target
from evenrank.metrics.measurement import MetricSettings
from evenrank.report.audit import audit_document
from evenrank.report.display import Displayed
from evenrank.report.document import Document
from evenrank.report.filing import filing_document


class _Default(int):
    """A layout takes the top k for a selection only if k was given, even as the usual number."""


DEFAULT_K = _Default(10)


@dataclass(frozen=True, repr=False, kw_only=True)
class AuditResult(Displayed, Audit):
    """Findings with their intervals and verdicts, as text at a prompt and as HTML in a notebook.

    With a layout, `filing` holds its fields and tables as plain values, and is what is shown.
    """

    filing: Filing | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `evenrank audit --json` prints them."""
        return super().to_dict() | ({} if self.filing is None else {"filing": self.filing})

    def _document(self) -> Document:
        return document_of(self)


def document_of(result: AuditResult) -> Document:
    if result.filing is None:
        return audit_document(result)
    return filing_document(result, result.filing)


def audit(
    table: Any,
    *,
    group: str | Sequence[str] | None = None,
    user_group: str | Sequence[str] | None = None,
    category: str | None = None,
    provider: str | None = None,
    by: str | Sequence[str] | None = None,
    k: int = DEFAULT_K,
    selected: str | None = None,
    cutoff: float | None = None,
    count: str | None = None,
    checks: str | Sequence[str] | None = None,
    reference: str | Sequence[str] | None = None,
    min_group_share: float | None = None,
    unknown: str | Sequence[str] | None = None,
    layout: str | None = None,
    filing: Mapping[str, object] | None = None,
    baseline: Any = None,
    pool: Any = None,
    test: Any = None,
    history: Any = None,
    users: Any = None,
    items: Any = None,
    person: str | None = None,
    protected: str | None = None,
    query: str | None = None,
    user: str | None = None,
    item: str | None = None,
    score: str | None = None,
    rank: str | None = None,
    position: str | None = None,
    label: str | None = None,
    propensity: str | Sequence[float] | None = None,
    impression: str | None = None,
    min_impact: float = 0.8,
    min_exposure: float = 0.8,
    min_accuracy: float = 0.8,
    equity: float = 0.25,
    tolerance: float = 0.05,
    min_share: Mapping[str, float] | None = None,
    max_share: Mapping[str, float] | None = None,
    share_of: str = "slots",
    provider_floor: float | None = None,
    provider_shares: str = "catalogue",
    capacity: int | str | None = None,
    max_per_provider: int | None = None,
    gain: str = "linear",
    confidence: float = 0.95,
    resamples: int = 1000,
    random_state: int = 0,
    n_jobs: int | None = None,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> AuditResult:
    """Measure how a system's lists treat each group, with intervals and verdicts.

    `table` has one row for each candidate of each query, with a score, a rank or a `position`. It
    and the other tables are pandas or Polars frames, or paths. `group` names the protected column
    of what is ranked and `user_group` that of who gets the lists; several are audited alone and
    crossed. `query` tells lists apart, and `user` is the key to `users`.

    `baseline` is another system's table to compare with, `pool` all the candidates behind a table
    of top-k lists, `test` held-out interactions, and `history` past ones. `users` and `items` are
    side tables that hold group or category columns. People named by `person` count once.
    `columns` are the names for a file with no header, other than a side table.

    A decision takes the place of the top k: `selected` names its column, or scores of at least
    `cutoff` are selected. With `count`, each row stands for that many people, and `selected` may
    be how many of them were.

    If the labels are clicks, `propensity` is the chance that each `position` is seen: a list, a
    column, or "estimate". `impression` tells apart the times that one query's list was shown.

    `checks` names the metrics that decide the verdict. Ratios are against the `reference` group, or
    else the highest. Groups under `min_group_share` are shown and not judged, and the values in
    `unknown` name no group.

    `layout="nyc-ll144"` shows the result as the summary of a bias audit under New York City's Local
    Law 144. `group` is then sex and race, and `filing` fills in fields such as the `auditor`.

    A finding passes if its whole interval meets the threshold, and fails if none of it does.
    Impact, exposure and NDCG ratios must reach `min_impact`, `min_exposure` and `min_accuracy`,
    E@k must lie from 1 / (1 + equity) to 1 + equity, and pairwise gaps within `tolerance`.

    `provider` names who owns each item, and adds figures against the catalogue: `items`, or else
    the candidates. A market's targets are judged only if they are given: `min_share` and
    `max_share` by group, `provider_floor`, `max_per_provider`, and `capacity`, a number of lists or
    a column. With `by`, the checks must also hold within each segment of those columns.

    The result has `verdict`, `summary`, `findings`, `find`, `to_frame` and `save_report`.

    >>> import polars as pl
    >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.4, 0.7]}
    >>> audit(pl.DataFrame(rows), group="sex", k=1).find("impact_ratio", "f").value
    0.0
    """
    policy: Any = {"checks": checks, "reference": reference, "min_group_share": min_group_share}
    target = (
        Target()
        .for_audit()
        .replace(
            k=int(k) if k is DEFAULT_K else k,
            min_impact=min_impact,
            min_exposure=min_exposure,
            min_accuracy=min_accuracy,
            equity=equity,
            tolerance=tolerance,
            min_share=min_share,
            max_share=max_share,
            share_of=share_of,
            provider_floor=provider_floor,
            provider_shares=provider_shares,
            capacity=capacity,
            max_per_provider=max_per_provider,
            **policy,
        )
    )
    settings = MetricSettings(protected, gain, confidence, resamples, random_state, n_jobs)
    named: dict[str, Any] = {"group": group, "user_group": user_group, "category": category}
    named |= {"query": query, "user": user, "item": item, "person": person}
    named |= {"provider": provider, "by": by, "unknown": unknown}
    named |= {"selected": selected, "cutoff": cutoff, "count": count}
    named["capacity"] = target.capacity_column
    named |= {"propensity": propensity, "impression": impression}
    roles = Roles(score=score, rank=rank, position=position, label=label, **named)
    others = {"baseline": baseline, "pool": pool, "test": test, "history": history}
    request = filing_request(layout, filing, roles, target, others, has_k=k is not DEFAULT_K)
    if not roles.has_top:
        check_decisions(roles, target, others)
    table = with_header(table, columns)
    others = {name: with_header(source, columns) for name, source in others.items()}
    sources: dict[str, Any] = {}

    # Apart, so that the tables are freed before judging: ten million rows leave no room for them.
    def read() -> AuditData:
        main = TableReader(roles, users, items, encoding).read(table, [*PLACES, "label"])
        sources["columns"] = main.roles.columns()
        target.check_market(provider, main.item_ids)
        evidence = read_evidence(main, target.k, **others)
        check_shared_groups(target, evidence.lists.groups)
        return evidence

    if request is None:
        result, filed = judge(read(), target, settings), None
    else:
        settled = request.settled(read(), target)
        result, filed = judge(*settled, settings), summarise(request, *settled, settings)
    result.data.update(sources, files=_digests(users=users, items=items, table=table, **others))
    stated = {"cutoff": roles.cutoff, "unknown": list(roles.unknown) or None}
    result.settings.update({name: own for name, own in stated.items() if own is not None})
    return replace(_displayed(result, frame_kind(table)), filing=filed)


def check_shared_groups(target: Target, groups: Groups | None) -> None:
    """A group whose share is stated is a value of one column, or a crossing of them all."""
    for name in target.shares:
        if groups is None:
            raise InputError(f"a share is that of a group of what is ranked: {option('group')}")
        check_named_group(name, groups)
        columns = [own.attribute for own in groups.parts if match_names([name], own.names)[0] >= 0]
        if len(columns) > 1:
            raise InputError(
                f"{name!r} is a group of each of {listing(columns)}; for its share, audit one "
                "column at a time"
            )


def _displayed(result: Audit, kind: str) -> AuditResult:
    baseline = result.baseline and _displayed(result.baseline, kind)
    return AuditResult(**vars(replace(result, baseline=baseline, frame_kind=kind)))


def _digests(**sources: Any) -> list[dict[str, str]]:
    files = []
    for role, source in sources.items():
        if is_path(source) and Path(source).is_file():
            with Path(source).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            files.append({"role": role, "name": Path(source).name, "sha256": digest})
    return files
