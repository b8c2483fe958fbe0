"""The public `monitor`. Its result displays itself, so it lies in a layer above the reports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenrank.auditing.arguments import check_decisions, check_references, check_shared_groups
from evenrank.auditing.monitor.plan import Plan
from evenrank.auditing.monitor.reading import read_log
from evenrank.auditing.monitor.result import Monitoring
from evenrank.auditing.monitor.run import watch_log
from evenrank.auditing.request import AuditRequest
from evenrank.data.candidate_table import TableReader
from evenrank.data.frames import TableLike, frame_kind
from evenrank.data.groups import check_named_group
from evenrank.data.parsing.spans import Span
from evenrank.data.readers.sources import sheet_names, with_header, with_sheet
from evenrank.data.roles import AuditColumns, Roles
from evenrank.errors import InputError, option
from evenrank.fairness.target import TargetLike
from evenrank.keywords import TargetKeywords, check_keywords
from evenrank.metrics.measurement import MetricSettings
from evenrank.report.display import Displayed
from evenrank.report.document import Document
from evenrank.report.monitor import monitor_document


class MonitorKeywords(TargetKeywords, AuditColumns, total=False):
    """The target keywords and column roles that `monitor` takes."""


class MonitorResult(Displayed, Monitoring):
    """A log's figures and alarm, shown as text at a prompt and as HTML in a notebook.

    Attributes:
        alarm: The first period that raised an alarm, or None.
        status: "alarm", "no alarm" or "not watched".
        summary: The headline.
        causes: Each check that raised an alarm, with its groups, its value and its likeliest start.
        blind_spots: Sentences on what could not raise an alarm.
        sensitivity: How large a slip this traffic can reveal.
        checks: Each check's state, and the value that it would reveal within `horizon` periods.
        periods: Each period's readings and evidence.
        notes: Sentences on how the log was read.

    Example:
        >>> import polars as pl
        >>> log = pl.DataFrame({"week": [1, 2], "query": [1, 2], "item": "a", "rank": 1})
        >>> result = monitor(log, period="week", capacity=1)
        >>> result.status, result.causes[0].group
        ('alarm', 'a')
    """

    def _document(self) -> Document:
        return monitor_document(self)


def monitor(
    log: TableLike,
    *,
    target: TargetLike | None = None,
    k: int | None = None,
    period: str | None = None,
    every: str | None = None,
    skip_last: bool = False,
    pool: TableLike | None = None,
    test: TableLike | None = None,
    users: TableLike | None = None,
    items: TableLike | None = None,
    protected: str | None = None,
    gain: str = "linear",
    confidence: float = 0.95,
    n_jobs: int | None = None,
    encoding: str | None = None,
    sheet: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    **keywords: Unpack[MonitorKeywords],
) -> MonitorResult:
    """Watch a system's log period by period, and raise an alarm when its target is broken.

    If the target holds throughout, the chance of ever raising an alarm is at most about
    1 − `confidence`, however often this is run. No alarm is not a pass: the result's `sensitivity`
    says how large a slip the traffic can reveal, and its `blind_spots` what cannot be watched.

    Args:
        log: A table as `audit` takes it, with a column of periods.
        target: A `Target`, or the path of one. Only that target is then watched. Without one,
            every ratio and gap is watched at the audit's default threshold.
        k: The length of a list: the target's, or else 10.
        period: The column of periods, or of times if `every` is given. By default, the target's.
        every: A span into which times are cut, such as "1w".
        skip_last: Whether to leave out the last period, as it is still running.
        pool: All the candidates behind a log of top-k lists.
        test: Held-out interactions.
        users: A side table of users.
        items: A side table of items. It is the catalogue that providers' floors are measured on.
        protected: The one group for which to watch E@k.
        gain: How NDCG turns labels into gains: "linear" or "exponential".
        confidence: The chance of never raising a false alarm.
        n_jobs: The number of threads.
        encoding: That of text files.
        sheet: A workbook's sheet, a pattern such as "Q*" to join sheets, or one for each workbook.
        columns: The names of the columns of a file that has no header.
        **keywords: The keywords of `Target`, and the column roles of `audit`, such as `group` or
            `by`. Each overrides the target's. `timezone`, such as "America/New_York", is the zone
            by whose clock times are cut, by default their own. Times with no zone are in it.

    Returns:
        The alarm and its causes, each period's figures, and the blind spots.

    Example:
        >>> import polars as pl
        >>> rows = [
        ...     (week, query, sex, int((sex == "f") == (week < 3 and query % 2 == 0)))
        ...     for week in (1, 2, 3, 4) for query in range(100) for sex in "fm"
        ... ]
        >>> log = pl.DataFrame(rows, ["week", "query", "sex", "score"], orient="row")
        >>> monitor(log, period="week", group="sex", k=1).alarm  # men always win from week 3
        3
    """
    check_keywords("monitor", keywords, MonitorKeywords)
    given = {"pool": pool, "test": test}
    others = {
        name: with_sheet(with_header(source, columns), sheet)
        for name, source in given.items()
        if source is not None
    }
    request = AuditRequest.of(target, k, {"period": period, **keywords}, others, exact=False)
    plan, stated = Plan.of(request.target), request.target.roles
    if keywords.get("timezone") and every is None and not (stated.where or stated.derive):
        raise InputError(f"{option('timezone')} goes with {option('every')}, which cuts times")
    settings = MetricSettings(protected, gain, confidence, n_jobs=n_jobs)
    if plan.target.policy.reference is None and protected is None:
        # No test reads these columns, so the log need not have them.
        request = request.without_spare(request.spare_roles)
    roles = replace(request.roles, period=plan.target.roles.period)
    _check_roles(plan, roles)
    if not roles.has_top:
        check_decisions(roles, plan.target, others)
    span = None if every is None else Span.of(every)
    reader = TableReader(roles, with_sheet(users, sheet), with_sheet(items, sheet), encoding)
    log = with_sheet(with_header(log, columns), sheet, is_main=True)
    read = read_log(reader, log, others, span, plan, request.order_rule)
    lists = read.data.lists
    request.check_derived(reader)
    request.check_favorable_read(lists)
    plan.target.check_roles(item=lists.items)
    check_named_group(settings.protected, lists.user_groups, lists.groups)
    check_shared_groups(plan.target, lists.groups)
    check_references(plan.target.policy.reference or (), lists)
    result = watch_log(read, plan, settings, bool(skip_last))
    if span is not None:
        of_cuts = {"every": every, "timezone": read.timezone}
        result = replace(result, settings=result.settings | of_cuts)
    if sheet:
        result = replace(result, settings={**result.settings, "sheet": list(sheet_names(sheet))})
    return MonitorResult(**vars(replace(result, frame_kind=frame_kind(log))))


def _check_roles(plan: Plan, roles: Roles) -> None:
    """Refuse a lack of the columns that the plan needs, before a long read."""
    if roles.period is None:
        raise InputError(f"name the column of periods, or of times, with {option('period')}")
    plan.target.check_roles(provider=roles.provider)
    if not plan.target.every_metric:
        plan.target.check_roles(
            group=roles.group or None, user_group=roles.user_group or None, category=roles.category
        )
    if not (roles.group or roles.user_group or plan.counts_slots):
        raise InputError(
            f"name the groups to watch, with {option('group')} or {option('user_group')}"
        )
