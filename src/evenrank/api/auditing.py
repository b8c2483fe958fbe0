"""`audit`. Its result can display itself, so it stands in a layer above the reports."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from evenrank.auditing.arguments import OF_TOP_LISTS, check_decisions
from evenrank.auditing.description import FileDigest
from evenrank.auditing.filing.request import filing_request
from evenrank.auditing.filing.summary import Filing, summarise
from evenrank.auditing.request import AuditRequest
from evenrank.auditing.result import Audit
from evenrank.auditing.run import judge
from evenrank.data.frames import FrameKind, TableLike, frame_kind
from evenrank.data.readers.sources import is_path, sheet_names, with_header, with_sheet
from evenrank.data.roles import AuditColumns
from evenrank.data.sql.tables import feeding
from evenrank.fairness.target import TargetLike
from evenrank.keywords import TargetKeywords, check_keywords
from evenrank.metrics.measurement import MetricSettings
from evenrank.report.audit import audit_document
from evenrank.report.display import Displayed
from evenrank.report.document import Document
from evenrank.report.filing import filing_document


class AuditKeywords(TargetKeywords, AuditColumns, total=False):
    """The keywords of `audit` that a target can hold too."""


@dataclass(frozen=True, repr=False, kw_only=True)
class AuditResult(Displayed, Audit):
    """What `audit` returns. It shows itself as text at a prompt, and as HTML in a notebook.

    Attributes:
        verdict: "pass", "fail" or "inconclusive".
        summary: The headline.
        findings: Every figure. `find` and `select` look them up.
        target: The target that was given as `target=`, with any keywords beside it.
        baseline: The baseline's own result, if there is one.
        changes: Each figure less the baseline's, with a paired interval.
        leveled_down: A sentence for each gap that narrowed at nobody's gain.
        providers: The Lorenz curve and the worst-served providers, if providers were named.
        notes: Caveats about the data.
        hints: What another column or table would add.
        data: The counts, groups, columns and hashes of what was audited.
        settings: The thresholds and options.
        filing: With a `layout`, its fields and tables as plain values. That is then what is shown.

    Example:
        >>> import polars as pl
        >>> table = pl.DataFrame({"sex": ["f", "m"] * 200, "hired": [1, 1, 0, 1] * 100})
        >>> result = audit(table, group="sex", selected="hired")
        >>> result.verdict, result.data["selected"]
        ('fail', 300)
    """

    filing: Filing | None = None

    def to_dict(self) -> dict[str, Any]:
        """The result as `evenrank audit --json` prints it.

        Returns:
            Plain values under "verdict", "summary", "findings", "baseline", "notes", "hints",
            "data" and "settings", and under "providers" and "filing" where they apply.

        Example:
            >>> import polars as pl
            >>> table = pl.DataFrame({"sex": ["f", "m"] * 200, "hired": [1, 1, 0, 1] * 100})
            >>> audit(table, group="sex", selected="hired").to_dict()["verdict"]
            'fail'
        """
        values = super().to_dict()
        return values if self.filing is None else values | {"filing": self.filing}

    def _document(self) -> Document:
        return document_of(self)


def document_of(result: AuditResult) -> Document:
    """The document that shows a result: its filing if it has one, and else the audit's report."""
    if result.filing is None:
        return audit_document(result)
    return filing_document(result, result.filing)


def audit(
    table: TableLike,
    *,
    target: TargetLike | None = None,
    exact: bool = False,
    k: int | None = None,
    baseline: TableLike | None = None,
    pool: TableLike | None = None,
    test: TableLike | None = None,
    history: TableLike | None = None,
    users: TableLike | None = None,
    items: TableLike | None = None,
    protected: str | None = None,
    layout: str | None = None,
    filing: Mapping[str, object] | None = None,
    gain: str = "linear",
    confidence: float = 0.95,
    resamples: int = 1000,
    random_state: int = 0,
    n_jobs: int | None = None,
    encoding: str | None = None,
    sheet: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    **keywords: Unpack[AuditKeywords],
) -> AuditResult:
    """Measure how a system's lists or decisions treat each group, and give a verdict.

    A check passes if its whole interval meets the threshold, and fails if none of it does.
    Otherwise it is inconclusive. Tables are pandas or Polars frames, or paths.

    Args:
        table: A row for each candidate of each query, with a score, a rank or a position.
        target: A `Target`, or the path of a target file or a saved model. The verdict is then about
            that target alone, and other figures are shown as not chosen. Without it, every figure
            is held to a default: 0.8 for `min_impact`, `min_exposure` and `min_accuracy`, 0.25 for
            `equity` and 0.05 for `tolerance`. Shares, floors, capacities and caps have no default.
        exact: Judge these very lists, with no intervals, and not the system that made them. With
            the candidates as `pool`, this checks what a `Reranker` wrote for the same target.
        k: The length of a list. By default the target's, or else 10.
        baseline: Another system's table, to compare with.
        pool: All the candidates, if `table` holds only the top of each list.
        test: Held-out interactions, for accuracy.
        history: Past interactions, to show each user group's own tastes beside E@k.
        users: A side table of users, which may hold their groups.
        items: A side table of items, which may hold their groups, categories and providers. It is
            also the catalogue, so a provider with no candidates counts.
        protected: The group in the numerator of E@k. By default the smaller.
        layout: "nyc-ll144" shows the result as the summary of a bias audit under New York City's
            Local Law 144. `group` is then sex and race.
        filing: Text for the layout's fields, such as "auditor".
        gain: NDCG's gain: "linear" or "exponential".
        confidence: The level of the intervals.
        resamples: The number of bootstrap resamples.
        random_state: The seed of the bootstrap.
        n_jobs: The number of threads. By default all cores.
        encoding: That of text files which are not in UTF-8, UTF-16 or Windows-1252.
        sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each workbook.
        columns: The column names of a file with no header, other than a side table.
        **keywords: Target's keywords, and the columns. Each overrides the `target`'s.
            `group` is the protected column of what is ranked, and `user_group` that of who gets
            the lists; several are audited alone and crossed. `unknown` has values that name no
            group. `category` and `provider` describe items. With `by`, the checks must also hold
            within each segment of those columns. People named by `person` count once.
            `query` tells lists apart, and `user` is the key to `users`. They, `item`, `score`,
            `rank` and `label` are found by their usual names; `position` has to be named.
            A decision takes the place of the top k: `selected` names its column, or scores of at
            least `cutoff` are selected, or with `lower_is_better` those of at most that.
            With `count`, each row stands for that many people, and `selected` may be how many of
            them were. `favorable` names the good values of `selected`, or without it of the label:
            0 for a column of rejections.
            `derive` maps the name of a new or replaced column to an SQL expression, and `where`
            is an SQL condition that rows must meet. Their dates are those of any `timezone`.
            If the labels are clicks, `propensity` is the chance that each `position` is seen: a
            list, a column, "estimate", or "none" to vouch for them as they are. `impression` tells
            apart the times that one query's list was shown.

    Returns:
        The findings and the verdict.

    Example:
        >>> import polars as pl
        >>> from evenrank import Target
        >>> rows = {"query": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "score": [0.2, 0.9, 0.7, 0.4]}
        >>> audit(pl.DataFrame(rows), group="sex", k=1).verdict
        'inconclusive'
        >>> target = Target(k=1, min_impact=0.9, columns={"group": "sex"})
        >>> audit(pl.DataFrame(rows), target=target, exact=True).verdict
        'pass'
    """
    check_keywords("audit", keywords, AuditKeywords)
    settings = MetricSettings(protected, gain, confidence, resamples, random_state, n_jobs, exact)
    table = with_sheet(with_header(table, columns), sheet, is_main=True)
    users, items = with_sheet(users, sheet), with_sheet(items, sheet)
    given = {"baseline": baseline, "pool": pool, "test": test, "history": history}
    others = {
        name: with_sheet(with_header(source, columns), sheet)
        for name, source in given.items()
        if source is not None
    }
    request = AuditRequest.of(target, k, keywords, others, exact=settings.exact)
    if layout is not None:
        request = replace(request.without_spare(OF_TOP_LISTS), ranks_scores=request.has_k)
    form = filing_request(layout, filing, request)
    if not request.roles.has_top:
        check_decisions(request.roles, request.target, others)
    audit_data, found, evidence = request.read(table, users, items, encoding)
    judged, is_stated, filed = request.target, request.is_stated, None
    if form is None:
        # Nothing here may hold on to the data, so that `judge` can free it.
        handed_over = [audit_data]
        del audit_data
        result = judge(handed_over.pop(), judged, settings, is_stated=is_stated, evidence=evidence)
    else:
        audit_data, judged = form.settled(audit_data, judged)
        result = judge(audit_data, judged, settings, is_stated=is_stated, evidence=evidence)
        filed = summarise(form, audit_data, evidence.narrowed(judged), settings)

    result.data["columns"] = found.columns()
    result.data["files"] = _digests({"users": users, "items": items, "table": table, **others})
    roles = request.roles
    if form is not None:  # It is published, and a shared target may derive what is no part of it.
        used = [*found.column_names, *roles.only(["where"]).sql_columns]
        roles = feeding(roles, used).overridden({"where": roles.where})
    result.settings.update(roles.only(["favorable", "unknown", "where", "derive"]).stated())
    if found.cutoff is not None:
        result.settings["cutoff"] = found.cutoff_number
    if found.score:
        result.settings["lower_is_better"] = bool(found.lower_is_better)
    if sheet:
        result.settings["sheet"] = list(sheet_names(sheet))
    if is_stated:
        result.settings["target"] = request.target.to_keywords()
    return replace(_displayed(result, frame_kind(table)), filing=filed)


def _displayed(result: Audit, kind: FrameKind) -> AuditResult:
    """The result, and its baseline's, as one that can show itself."""
    baseline = None if result.baseline is None else _displayed(result.baseline, kind)
    return AuditResult(**vars(replace(result, baseline=baseline, frame_kind=kind)))


def _digests(sources: Mapping[str, TableLike | None]) -> list[FileDigest]:
    """The SHA-256 of each source that is a regular file."""
    digests = []
    for role, source in sources.items():
        if is_path(source) and Path(source).is_file():
            with Path(source).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            digests.append(FileDigest(role=role, name=Path(source).name, sha256=digest))
    return digests
